"""How SciPy's sparse arrays and algrad's values meet, with no change to SciPy.

SciPy's operators ignore `__array_ufunc__` and `__array_priority__`. They return NotImplemented only
for an operand that NumPy converts to a 0-d array of objects. So that is what a value converts to
when, and only when, such an operator asks. Python then calls the value's reflected operator.
This is not documented, and tests/scipy/sparse/test_constant.py holds it for every format.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import FrameType

import numpy as np

from algrad.algebra.arraytype import Data

_OPERATORS = frozenset({"__matmul__", "__mul__", "__truediv__", "__add__", "__sub__"})


def is_sparse(x: object) -> bool:
    """Whether `x` is a sparse array or matrix, SciPy's or algrad's. This imports neither."""
    return hasattr(type(x), "tocsr")


def sparse_callers(frame: FrameType | None) -> Iterator[str]:
    """The names of the functions of SciPy's sparse classes that led directly to this frame."""
    while frame and frame.f_globals.get("__name__", "").startswith("scipy.sparse._"):
        yield frame.f_code.co_name
        frame = frame.f_back


def is_in_sparse_operator(frame: FrameType | None) -> bool:
    """Whether the frame is that of one of SciPy's sparse operators, or of what that calls."""
    return not _OPERATORS.isdisjoint(sparse_callers(frame))


def as_opaque(x: object) -> Data:
    """The conversion of `x` that makes such an operator defer to it."""
    array = np.empty((), object)
    array[()] = [x]  # in a list, or NumPy would try to convert it again
    return array
