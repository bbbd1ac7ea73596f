"""Functions of each element that are not ufuncs."""

from __future__ import annotations

import math

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.elementary import SINC
from algrad.errors import ArgumentError
from algrad.numpy.operands import cast, inexact, operand, owner, weak_operand
from algrad.numpy.registry import implements


@implements(np.where)
def where(condition: Data, x: Data = None, y: Data = None, /) -> Data:
    """`x` where `condition` holds, else `y`. A NaN in the branch not taken does no harm."""
    if x is None and y is None:
        return np.nonzero(operand(condition))
    if x is None or y is None:
        raise ArgumentError("where needs both branches, or neither")
    args = cast(operand(condition), bool), weak_operand(x), weak_operand(y)
    return owner(*args).where(*args)


@implements(np.clip)
def clip(
    a: Data, a_min: Data = None, a_max: Data = None, *, min: Data = None, max: Data = None
) -> Data:
    """`a` kept between two bounds. On a bound, `a` and the bound share the derivative."""
    if not (a_min is None or min is None) or not (a_max is None or max is None):
        raise ArgumentError("clip was given a bound twice")
    y, low, high = operand(a), min if a_min is None else a_min, max if a_max is None else a_max
    if y.dtype.kind in "iu":  # as in NumPy, a Python integer may lie beyond the dtype's range
        low = None if type(low) is int and low <= np.iinfo(y.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(y.dtype).max else high
    y = y if low is None else np.maximum(y, low := weak_operand(low))
    y = y if high is None else np.minimum(y, high := weak_operand(high))
    if low is None or high is None:
        return y
    pinned = low == high  # there the result does not depend on `a`
    is_free = isinstance(pinned, bool | np.bool_ | np.ndarray) and not np.any(pinned)
    return y if is_free else where(pinned & (y == high), high, y)


@implements(np.round)
def round(a: Data, decimals: int = 0) -> Data:
    """Rounded to the given number of decimals, halves to even."""
    x = operand(a)
    if x.dtype.kind in "iu" and decimals >= 0:
        return x
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return cast(np.rint(x / scale) * scale, x.dtype)
    return np.rint(x * scale) / scale if decimals else np.rint(x)


around = implements(np.around)(round)


@implements(np.fix)
def fix(x: Data) -> Data:
    """Rounded towards zero."""
    return np.trunc(operand(x))


@implements(np.sinc)
def sinc(x: Data) -> Data:
    """`sin(pi x) / (pi x)`, with every derivative right at and near 0."""
    return owner(x := inexact(x)).bind(SINC, x)


@implements(np.i0)
def i0(x: Data) -> Data:
    """The modified Bessel function of the first kind, of order 0."""
    from scipy import special

    return special.i0(inexact(x))


@implements(np.nan_to_num, view=True)
def nan_to_num(
    x: Data, copy: bool = True, nan: Data = 0.0, posinf: Data = None, neginf: Data = None
) -> Data:
    """With finite numbers in place of NaN and infinities."""
    y = x = operand(x)
    if x.dtype.kind == "c":
        real, imag = (nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag))
        y = real + 1j * imag
    elif x.dtype.kind == "f":
        top = np.finfo(x.dtype).max
        high, low = top if posinf is None else posinf, -top if neginf is None else neginf
        for flags, v in (np.isnan(x), nan), (isposinf(x), high), (isneginf(x), low):
            y = where(flags, cast(weak_operand(v), x.dtype), y)
    if copy:
        return owner(y).copy(y)
    x[...] = y
    return x


@implements(np.isposinf)
def isposinf(x: Data) -> Data:
    """Whether each element is positive infinity."""
    return operand(x) == math.inf


@implements(np.isneginf)
def isneginf(x: Data) -> Data:
    """Whether each element is negative infinity."""
    return operand(x) == -math.inf


@implements(np.isclose)
def isclose(
    a: Data, b: Data, rtol: Data = 1e-5, atol: Data = 1e-8, equal_nan: bool = False
) -> Data:
    """Whether each pair agrees within the tolerances."""
    a, b = weak_operand(a), weak_operand(b) * 1.0
    with np.errstate(invalid="ignore"):
        close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements(np.allclose)
def allclose(
    a: Data, b: Data, rtol: Data = 1e-5, atol: Data = 1e-8, equal_nan: bool = False
) -> Data:
    """Whether all pairs agree within the tolerances."""
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Data, a2: Data, equal_nan: bool = False) -> Data:
    """Whether two arrays have the same shape and elements."""
    a, b = operand(a1), operand(a2)
    if a.shape != b.shape:
        return False
    return np.all((a == b) | (np.isnan(a) & np.isnan(b)) if equal_nan else a == b)


@implements(np.real, view=True)
def real(val: Data) -> Data:
    """A view of the real part."""
    return operand(val).real


@implements(np.imag, view=True)
def imag(val: Data) -> Data:
    """A view of the imaginary part."""
    return operand(val).imag


@implements(np.angle)
def angle(z: Data, deg: bool = False) -> Data:
    """The phase of each complex number."""
    z = operand(z)
    y = np.arctan2(z.imag, z.real) if z.dtype.kind == "c" else np.arctan2(0, z)
    return y * (180 / math.pi) if deg else y


@implements(np.isreal)
def isreal(x: Data) -> Data:
    """Whether each element's imaginary part is zero."""
    return imag(x) == 0


@implements(np.iscomplex)
def iscomplex(x: Data) -> Data:
    """Whether each element's imaginary part is not zero."""
    return imag(x) != 0


@implements(np.real_if_close, view=True)
def real_if_close(a: Data, tol: float = 100) -> Data:
    """The real part, if all imaginary parts are within `tol` rounding errors of zero."""
    x = operand(a)
    if x.dtype.kind != "c":
        return x
    return x.real if np.all(abs(x.imag) < (np.finfo(x.dtype).eps * tol if tol > 1 else tol)) else x
