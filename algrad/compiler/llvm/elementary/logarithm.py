"""Logarithms: with `x = 2**k (1 + f)`, `log(x)` is `k log 2 + 2 atanh(f / (2 + f))`."""

import math

from algrad.compiler.llvm.elementary.exponential import LOG2_PARTS, floor, scaled_exp
from algrad.compiler.llvm.elementary.floats import FORMATS, bits, power_of_two
from algrad.compiler.llvm.elementary.polynomials import economise, polynomial
from algrad.compiler.llvm.elements import F32, F64
from algrad.compiler.llvm.registers import Register, binary, fma, intrinsic, maximum, select

LARGEST_SQUARE = 0.0295
"""A bound on `(f / (2 + f))**2`, since `1 + f` is within a factor `sqrt(2)` of 1."""

_TERMS = {F32: 3, F64: 7}


def log(x: Register) -> Register:
    """The natural logarithm."""
    return with_limits(x, assemble(*decompose(x)))


def log1p(x: Register) -> Register:
    """`log(1 + x)`."""
    # `1 + x` has lost digits, so it gives only `k`, and `f` comes from `x` itself.
    rounded = 1 + x
    exponent = _nearest_exponent(rounded)
    shrink = power_of_two(2 * FORMATS[x.element].bias + 2 - exponent, x.element) * 0.25
    result = assemble(_unbiased(exponent, x), fma(x, shrink, shrink - 1))
    return with_limits(rounded, intrinsic("copysign", result, x))


def logaddexp(a: Register, b: Register) -> Register:
    """`log(e**a + e**b)`."""
    gap = select(a == b, 0, -abs(a - b))  # Equal infinities have no difference.
    small = scaled_exp(floor(gap))
    halved = small > math.sqrt(2) - 1
    k = select(halved, small.like(1), 0)
    return maximum(a, b) + assemble(k, select(halved, fma(small, 0.5, -0.5), small))


def decompose(x: Register, denormals: bool = True) -> tuple[Register, Register]:
    """`k` and `f`, for a positive and finite number."""
    form = FORMATS[x.element]
    if denormals:
        tiny = x < 2.0 ** (1 - form.bias)
        k, f = decompose(select(tiny, x * (1 / form.epsilon), x), denormals=False)
        return k - select(tiny, x.like(form.fraction_bits), 0), f
    exponent = _nearest_exponent(x)
    mantissa = bits(x) - ((exponent - form.bias) << form.fraction_bits)
    return _unbiased(exponent, x), mantissa.bitcast(x.element) - 1


def assemble(k: Register, f: Register, terms: int | None = None) -> Register:
    """`k log 2 + log(1 + f)`, arranged so that only a small correction to `f` is inexact."""
    s = f / (2 + f)
    square = s * s
    coefficients = economise(_series, 0, LARGEST_SQUARE, terms or _TERMS[f.element])
    high, low = LOG2_PARTS[f.element]
    correction = fma(s, fma(square, polynomial(square, coefficients), -f), k * low)
    return fma(k, high, f + correction)


def with_limits(x: Register, logarithm: Register) -> Register:
    """The logarithm, corrected where `x` is not positive and finite."""
    limit = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), logarithm, limit)


def _nearest_exponent(x: Register) -> Register:
    """The biased exponent of `x * sqrt(2)`, as an integer."""
    width = FORMATS[x.element].fraction_bits
    return binary("lshr", bits(x) + round((2 - math.sqrt(2)) * 2**width), width)


def _unbiased(exponent: Register, x: Register) -> Register:
    """An exponent as a float like `x`. Before AVX-512, no instruction converts an i64 vector."""
    form = FORMATS[x.element]
    return (exponent | bits(x.like(form.rounder))).bitcast(x.element) - (form.rounder + form.bias)


def _series(k: int) -> float:
    """The series of `(2 atanh(s) - 2s) / s**3` in `s**2`."""
    return 2 / (2 * k + 3)
