"""Elementwise operations on complex numbers, written with real ones.

Each formula is traced once on scalars. The signs of zeros choose the side of a branch cut, so a
formula keeps every term that NumPy has, even one whose factor is zero for a real argument.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations import analytic, arithmetic, comparison, conversion, elementary
from algrad.algebra.operations.arithmetic import CHAIN, CHAIN_DIVIDE


class Pair(NamedTuple):
    re: Data
    im: Data


Formula: TypeAlias = Callable[..., Data]  # from pairs to a pair, or to a real or boolean value


def _add(a: Pair, b: Pair) -> Pair:
    return Pair(a.re + b.re, a.im + b.im)


def _subtract(a: Pair, b: Pair) -> Pair:
    return Pair(a.re - b.re, a.im - b.im)


def _multiply(a: Pair, b: Pair) -> Pair:
    return Pair(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


def _chain(a: Pair, b: Pair) -> Pair:
    return Pair(CHAIN(a.re, b.re) - CHAIN(a.im, b.im), CHAIN(a.re, b.im) + CHAIN(a.im, b.re))


def _divide(a: Pair, b: Pair) -> Pair:
    """Smith's method, as in NumPy, which never squares the divisor."""
    is_wide = abs(b.re) >= abs(b.im)
    large, small = np.where(is_wide, b.re, b.im), np.where(is_wide, b.im, b.re)
    is_zero = (b.re == 0) & (b.im == 0)
    ratio = np.where(is_zero, 0, np.divide(small, large))
    scale = np.reciprocal(np.where(is_zero, 0, large + small * ratio))
    re = np.where(is_wide, a.re + a.im * ratio, a.re * ratio + a.im)
    return Pair(re * scale, np.where(is_wide, a.im - a.re * ratio, a.im * ratio - a.re) * scale)


def _chain_divide(a: Pair, b: Pair) -> Pair:
    return _where(_is_zero(a) | _isinf(b), Pair(0, 0), _divide(a, b))


def _reciprocal(z: Pair) -> Pair:
    return _where(_is_zero(z), Pair(math.nan, math.nan), _divide(Pair(1, 0), z))


def _where(condition: Data, a: Pair, b: Pair) -> Pair:
    return Pair(np.where(condition, a.re, b.re), np.where(condition, a.im, b.im))


def _is_zero(z: Pair) -> Data:
    return (z.re == 0) & (z.im == 0)


def _isinf(z: Pair) -> Data:
    return np.isinf(z.re) | np.isinf(z.im)


def _abs(z: Pair) -> Data:
    return np.hypot(z.re, z.im)


def _sign(z: Pair) -> Pair:
    size = _abs(z)
    along = Pair(np.sign(z.re) * np.isinf(z.re), np.sign(z.im) * np.isinf(z.im))
    is_on_axis = np.isinf(z.re) != np.isinf(z.im)
    unit = _where(size == 0, Pair(0, 0), Pair(z.re / size, z.im / size))
    return _where(is_on_axis, along, unit)


def _times(a: Data, b: Data) -> Data:
    """A product in which zero wins, and keeps its sign where both factors are finite."""
    y = a * b
    return np.where((y != y) & ((a == 0) | (b == 0)), 0, y)


def _exp(z: Pair) -> Pair:
    # Just past the overflow of the modulus, both parts may still be finite.
    is_large = z.re > math.log(np.finfo(z.re.dtype).max) - 1
    size, rest = np.exp(np.where(is_large, z.re - 16, z.re)), np.where(is_large, math.exp(16), 1)
    rest = rest.astype(z.re.dtype)
    return Pair(_times(size, np.cos(z.im)) * rest, _times(size, np.sin(z.im)) * rest)


def _expm1(z: Pair) -> Pair:
    half = np.sin(z.im / 2)
    return Pair(np.expm1(z.re) * np.cos(z.im) - 2 * half * half, np.exp(z.re) * np.sin(z.im))


def _log(z: Pair) -> Pair:
    large, small = np.maximum(abs(z.re), abs(z.im)), np.minimum(abs(z.re), abs(z.im))
    # Near the unit circle, the logarithm of a rounded modulus would have few right digits.
    near = np.log1p((large - 1) * (large + 1) + small * small) / 2
    size = np.where((large > 0.7) & (large < 1.5), near, np.log(_abs(z)))
    return Pair(size, np.arctan2(z.im, z.re))


def _scaled(z: Pair, factor: float) -> Pair:
    return Pair(z.re * factor, z.im * factor)


def _sqrt(z: Pair) -> Pair:
    # Powers of four keep the sum below from overflow, and from subnormal numbers.
    size, tiny = np.maximum(abs(z.re), abs(z.im)), float(np.finfo(z.re.dtype).tiny) ** 0.5
    factor = np.where(size < tiny, 2.0**30, 0.5).astype(z.re.dtype)
    x, y = z.re * (factor * factor), z.im * (factor * factor)
    larger = np.sqrt((abs(x) + np.hypot(x, y)) / 2) / factor
    smaller = CHAIN_DIVIDE(abs(z.im), 2 * larger)
    re, im = np.where(z.re >= 0, larger, smaller), np.where(z.re >= 0, smaller, larger)
    re, im = _where(np.isinf(z.im), Pair(math.inf, math.inf), Pair(re, im))
    return Pair(re, np.where(np.signbit(z.im), -im, im))


def _pow(a: Pair, b: Pair) -> Pair:
    at_zero = _where(b.re > 0, Pair(0 * a.re, 0 * a.re), Pair(math.nan, math.nan))
    y = _where(_is_zero(a), at_zero, _exp(_multiply(b, _log(a))))
    return _where(_is_zero(b), Pair(1, 0), y)


def _sinh(z: Pair) -> Pair:
    return Pair(_times(np.sinh(z.re), np.cos(z.im)), _times(np.cosh(z.re), np.sin(z.im)))


def _cosh(z: Pair) -> Pair:
    return Pair(_times(np.cosh(z.re), np.cos(z.im)), _times(np.sinh(z.re), np.sin(z.im)))


def _tanh(z: Pair) -> Pair:
    sinh, sin, cos = np.sinh(z.re), np.sin(z.im), np.cos(z.im)
    below = sinh * sinh + cos * cos
    far = Pair(np.sign(z.re), _times(4 * sin * cos, np.exp(-2 * abs(z.re))))
    return _where(abs(z.re) > 20, far, Pair(sinh * np.cosh(z.re) / below, sin * cos / below))


def _sech2(z: Pair) -> Pair:
    """From the exponential that does not overflow."""
    small = _exp(_where(z.re < 0, z, Pair(-z.re, -z.im)))
    sech = _divide(_scaled(small, 2), _add(Pair(1, 0), _multiply(small, small)))
    return _multiply(sech, sech)


def _circular(hyperbolic: Formula) -> Formula:
    """`f(i z) / i`."""

    def formula(z: Pair) -> Pair:
        y = hyperbolic(Pair(-z.im, z.re))
        return Pair(y.im, -y.re)

    return formula


FORMULAS: dict[type, Formula] = {
    arithmetic.Add: _add,
    arithmetic.Subtract: _subtract,
    arithmetic.Negative: lambda z: Pair(-z.re, -z.im),
    arithmetic.Multiply: _multiply,
    arithmetic.Chain: _chain,
    arithmetic.Square: lambda z: _multiply(z, z),
    arithmetic.Divide: _divide,
    arithmetic.ChainDivide: _chain_divide,
    arithmetic.Reciprocal: _reciprocal,
    arithmetic.Pow: _pow,
    conversion.Real: lambda z: z.re,
    conversion.Imag: lambda z: z.im,
    conversion.Conj: lambda z: Pair(z.re, -z.im),
    comparison.Abs: _abs,
    comparison.Sign: _sign,
    comparison.Equal: lambda a, b: (a.re == b.re) & (a.im == b.im),
    comparison.NotEqual: lambda a, b: (a.re != b.re) | (a.im != b.im),
    comparison.Isnan: lambda z: np.isnan(z.re) | np.isnan(z.im),
    comparison.Isinf: _isinf,
    comparison.Isfinite: lambda z: np.isfinite(z.re) & np.isfinite(z.im),
    analytic.Exp: _exp,
    analytic.Expm1: _expm1,
    analytic.Log: _log,
    analytic.Log1p: lambda z: _log(Pair(1 + z.re, z.im)),
    analytic.Sqrt: _sqrt,
    analytic.Sinh: _sinh,
    analytic.Cosh: _cosh,
    analytic.Tanh: _tanh,
    analytic.Sech2: _sech2,
    analytic.Sin: _circular(_sinh),
    analytic.Cos: lambda z: _cosh(Pair(-z.im, z.re)),
    elementary.Tan: _circular(_tanh),
    elementary.Exp2: lambda z: _exp(_scaled(z, math.log(2))),
    elementary.Log2: lambda z: _scaled(_log(z), 1 / math.log(2)),
    elementary.Log10: lambda z: _scaled(_log(z), 1 / math.log(10)),
}
