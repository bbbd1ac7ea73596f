"""Where release 0.1.0 had the classes of formulas. Its pickles still look for them here."""

import sys

from algrad.algebra import hooks

_OLD_MODULES = "explicit", "numbers", "objects", "pieces", "sums", "where"
_NEW_MODULES = "explicit", "numbers", "matrix_classes", "piecewise", "sum_classes", "let"
_NEW_NAMES = {"Named": "NamedMatrix", "Where": "Let", "MatrixWhere": "MatrixLet"}

sys.modules.update({f"{__name__}.{old}": sys.modules[__name__] for old in _OLD_MODULES})


def __getattr__(name: str) -> object:
    for module in () if name.startswith("_") else _NEW_MODULES:
        found = vars(hooks.load(f"algrad.symbolic.{module}")).get(_NEW_NAMES.get(name, name))
        if getattr(found, "__module__", None) == f"algrad.symbolic.{module}":
            return found
    raise AttributeError(name)
