"""NumPy's scalar types, such as `np.int64`, as conversions that take values.

A stand-in for the class would fail `x.dtype.type is np.int64`. So code gets the conversion only
where it calls the name, and NumPy's own class everywhere else.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.numpy.operands import cast, operand
from algrad.numpy.registry import Function, involves_algrad


def is_scalar_type(x: object) -> bool:
    return isinstance(x, type) and issubclass(x, np.number | np.bool_)


def conversion_to(kind: Data) -> Function:
    """What calling the scalar type `kind` does, for values too."""
    return partial(_converted, kind)


def _converted(kind: Data, /, *args: Data, **options: Data) -> Data:
    if len(args) != 1 or options or not involves_algrad(args):
        return kind(*args, **options)
    y = cast(operand(args[0]), np.dtype(kind))
    return y[()] if is_value(y) and not y.shape else y
