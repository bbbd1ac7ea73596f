"""`x.item()` and `x.tolist()` in adapted code, where like `float(x)` they keep the derivative."""

from __future__ import annotations

from types import FrameType

from algrad.algebra.arraytype import Data
from algrad.algebra.value import Value
from algrad.frontends.adapt import is_adapted
from algrad.numpy.python_numbers import converted, plain_numbers


def keeps_values(x: Value, caller: FrameType) -> bool:
    """Whether `caller` is adapted, and the bare numbers of `x` would not do."""
    return is_adapted(caller) and (plain_numbers(x) is None or _is_tracked(x))


def python_numbers(x: Data) -> Data:
    """`x.tolist()`, with values that stand for Python's numbers."""
    if x.shape:
        return list(map(python_numbers, x))
    return converted(x, type(x.dtype.type(1).item()))


def _is_tracked(x: Data) -> bool:
    return isinstance(x, Value) and (x.link is not None or _is_tracked(x.payload))
