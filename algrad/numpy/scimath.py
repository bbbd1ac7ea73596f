"""`numpy.emath`, whose functions turn complex outside their real domain, and so branch on data."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.numpy.operands import cast, operand
from algrad.numpy.registry import implements


def _complex_if(is_outside: Callable[[Data], Data], x: Data) -> Data:
    x = operand(x)
    if x.dtype.kind == "c" or not np.any(is_outside(x)):
        return x
    return cast(x, np.result_type(x.dtype, np.complex64))


def _is_negative(x: Data) -> Data:
    return x < 0


def _register(ufunc: np.ufunc, is_outside: Callable[[Data], Data]) -> None:
    implements(getattr(np.emath, ufunc.__name__))(lambda x: ufunc(_complex_if(is_outside, x)))


_ufunc: np.ufunc
for _ufunc in np.sqrt, np.log, np.log2, np.log10:
    _register(_ufunc, _is_negative)
for _ufunc in np.arccos, np.arcsin, np.arctanh:
    _register(_ufunc, lambda x: abs(x) > 1)


@implements(np.emath.logn)
def logn(n: Data, x: Data) -> Data:
    """The logarithm of `x` to the base `n`."""
    return np.emath.log(x) / np.emath.log(n)


@implements(np.emath.power)
def power(x: Data, p: Data) -> Data:
    """`x ** p`, which is complex if any of `x` is negative."""
    p = operand(p)
    is_reciprocal = p.dtype.kind == "i" and np.any(p < 0)
    return np.power(_complex_if(_is_negative, x), p * 1.0 if is_reciprocal else p)
