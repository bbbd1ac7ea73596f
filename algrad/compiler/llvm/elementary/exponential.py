"""Exponentials: with `x = n log 2 + r`, `exp(x)` is `2**n` times a polynomial in `r`."""

import math
from fractions import Fraction

from algrad.compiler.llvm.elementary.floats import FORMATS, bits, power_of_two, split
from algrad.compiler.llvm.elementary.polynomials import economise, polynomial
from algrad.compiler.llvm.elements import F32, F64
from algrad.compiler.llvm.registers import Register, binary, fma, maximum, minimum, select

LOG2 = math.log(2)
_EXACT_LOG2 = Fraction("0.69314718055994530941723212145817656807550013436")
LOG2_PARTS = {F32: split(_EXACT_LOG2, 15, 24), F64: split(_EXACT_LOG2, 41, 53)}
"""The first part is short, so that its product with any exponent is exact."""

_TERMS = {F32: 5, F64: 10}


def exp(x: Register) -> Register:
    """`e**x`."""
    return scaled_exp(cap(floor(x)))


def expm1(x: Register) -> Register:
    """`e**x - 1`."""
    saturated = math.log(FORMATS[x.element].epsilon / 8)
    return unless_tiny(x, scaled_expm1(cap(maximum(x, saturated)), -3) * 8)


def sigmoid(x: Register) -> Register:
    """`1 / (1 + e**-x)`."""
    small = scaled_exp(floor(-abs(x)))
    return select(x < 0, small, 1) / (1 + small)


def cap(x: Register) -> Register:
    """`x`, or a smaller number if even half its exponential overflows."""
    return minimum(x, (FORMATS[x.element].bias + 3) * LOG2)


def floor(x: Register) -> Register:
    """`x`, or a greater number if even four times its exponential rounds to zero."""
    form = FORMATS[x.element]
    return maximum(x, -(form.bias + form.fraction_bits + 3) * LOG2)


def unless_tiny(x: Register, result: Register) -> Register:
    """For a function with slope 1 at 0: `x` where they agree, which keeps denormals and -0."""
    return select(abs(x) < FORMATS[x.element].epsilon / 4, x, result)


def scaled_exp(
    x: Register, power: int = 0, tail: Register | None = None, terms: int | None = None
) -> Register:
    """`2**power * e**(x + tail)`, for `x` between `floor` and `cap`."""
    # Two factors reach the denormals and infinity, which one exponent cannot.
    exponents, rest = _reduce(x, 2 * FORMATS[x.element].bias + power, tail, terms)
    half = binary("lshr", exponents, 1)
    first = power_of_two(half, x.element)
    return fma(rest, first, first) * power_of_two(exponents - half, x.element)


def scaled_expm1(x: Register, power: int = 0) -> Register:
    """`2**power * (e**x - 1)`, where `2**power * e**x` is near to a normal number."""
    exponent, rest = _reduce(x, FORMATS[x.element].bias + power)
    scale = power_of_two(exponent, x.element)
    return fma(scale, rest, scale - 2.0**power)


def _reduce(
    x: Register, bias: int, tail: Register | None = None, terms: int | None = None
) -> tuple[Register, Register]:
    """An integer with `n + bias` in its low bits, and `e**r - 1`."""
    rounder = FORMATS[x.element].rounder + bias
    rounded = fma(x, 1 / LOG2, rounder)
    n = rounded - rounder
    high, low = LOG2_PARTS[x.element]
    r = fma(n, -high, x)
    r = fma(n, -low, r) if tail is None else r + fma(n, -low, tail)
    coefficients = economise(_series, -0.347, 0.347, terms or _TERMS[x.element])
    return bits(rounded), fma(r * r, polynomial(r, coefficients), r)


def _series(k: int) -> float:
    """The series of `(e**r - 1 - r) / r**2`."""
    return 1 / math.factorial(k + 2)
