"""When `value * other` is left to `other.__rmul__`, as a number or an ndarray would leave it."""

from __future__ import annotations

from numbers import Number
from types import FunctionType

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle
from algrad.algebra.tables import is_table

# Operators test this first, for speed. `value.py` adds its own class.
NEVER_DEFERRED_TO: set[type] = {float, int, np.float64, np.ndarray}
_COMPUTED_WITH = "dtype", "free_symbols"  # arrays of any library, and SymPy's expressions


def defers_to(value: Handle, other: Data, reflected: str) -> bool:
    """Whether the `reflected` method of `other`, such as a quaternion, should decide."""
    kind = type(other)
    if not isinstance(getattr(kind, reflected, None), FunctionType) or not _is_of_numpy(value):
        return False
    if isinstance(other, Handle | Number) or is_table(other):
        return False
    if any(hasattr(other, name) for name in _COMPUTED_WITH):
        return False
    if value.weak:  # Python's numbers know only one another
        return True
    if hasattr(kind, "__array_ufunc__"):
        return kind.__array_ufunc__ is None
    if getattr(other, "__array_priority__", 0) > 0:
        return True
    return not (value.shape or hasattr(kind, "__array__") or hasattr(kind, "__len__"))


def _is_of_numpy(x: Data) -> bool:
    """Whether it stands for ordinary numbers, and not for those of some algebra's own."""
    while isinstance(x, Handle):
        if x.algebra.is_abstract:
            return True
        x = x.payload
    return isinstance(x, np.ndarray | np.generic | int | float | complex)
