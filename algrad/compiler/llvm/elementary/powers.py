"""Powers, as `exp(y log|x|)`.

The exponential turns the absolute error of that product into a relative one, so the product
needs ten bits more than the result: floats use doubles, and doubles use pairs of doubles.
"""

import math
from collections.abc import Callable
from fractions import Fraction

from algrad.compiler.llvm.elementary.exponential import LOG2_PARTS, cap, floor, scaled_exp
from algrad.compiler.llvm.elementary.floats import bits, exact_product, exact_sum, flip_sign, split
from algrad.compiler.llvm.elementary.logarithm import (
    LARGEST_SQUARE,
    assemble,
    decompose,
    with_limits,
)
from algrad.compiler.llvm.elementary.polynomials import economise, polynomial
from algrad.compiler.llvm.elements import F32, F64
from algrad.compiler.llvm.registers import Register, fma, intrinsic, select, unify

_TWO_THIRDS = split(Fraction(2, 3), 53, 53)


def power(x: Register, y: Register) -> Register:
    """`x**y`."""
    x, y = unify(x, y)
    return power_of(x)(y)


def power_of(x: Register) -> Callable[[Register], Register]:
    """`y -> x**y`. The logarithm is taken here, so a loop over exponents can leave it outside."""
    base = abs(x)
    raised = (_of_floats if x.element is F32 else _of_doubles)(base)
    is_one, is_negative = base == 1, (x < 0) & (x > -math.inf)

    def to_the(y: Register) -> Register:
        y = y.splat(max(x.lanes, y.lanes))
        magnitude = select((y == 0) | is_one, 1, raised(y))
        whole, half = intrinsic("trunc", y), y * 0.5
        odd = (whole == y) & (intrinsic("trunc", half) != half)
        signed = flip_sign(magnitude, bits(select(odd, x, 0)))
        return select(is_negative & (whole != y), math.nan, signed)

    return to_the


def _of_floats(x: Register) -> Callable[[Register], Register]:
    x = x.convert(F64)
    logarithm = with_limits(x, assemble(*decompose(x, denormals=False), terms=4))
    return lambda y: scaled_exp(cap(floor(y.convert(F64) * logarithm)), terms=5).convert(F32)


def _of_doubles(x: Register) -> Callable[[Register], Register]:
    high, low = _long_log(x)
    high = with_limits(x, high)

    def raised(y: Register) -> Register:
        product, error = exact_product(y, high)
        bounded = cap(floor(product))
        return scaled_exp(bounded, tail=select(bounded == product, fma(y, low, error), 0))

    return raised


def _long_log(x: Register) -> tuple[Register, Register]:
    """Two doubles whose sum is `log(x)` to about 64 bits: `k log 2 + 2s + 2s**3/3 + ...`."""
    k, f = decompose(x)
    divisor, divisor_error = exact_sum(f.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    back, back_error = exact_product(s, divisor)
    s_error = ((f - back) - fma(s, divisor_error, back_error)) * inverse

    square, square_error = exact_product(s, s)
    cube, cube_error = exact_product(square, s)
    series = polynomial(square, economise(_series, 0, LARGEST_SQUARE, 8))
    factor, factor_error = exact_sum(s.like(_TWO_THIRDS[0]), fma(square, series, _TWO_THIRDS[1]))
    rest, error = exact_product(cube, factor)
    error = fma(cube, factor_error, fma(fma(square_error, s, cube_error), factor, error))
    slope = fma(square, fma(square, 2, 2), 2)  # Of the whole series: 2 / (1 - s**2).
    error = fma(k, LOG2_PARTS[F64][1], fma(s_error, slope, error))

    total, first_error = exact_sum(k * LOG2_PARTS[F64][0], s + s)
    total, second_error = exact_sum(total, rest)
    return total, (first_error + second_error) + error


def _series(k: int) -> float:
    """The series of `(2 atanh(s) - 2s - 2s**3/3) / s**5` in `s**2`."""
    return 2 / (2 * k + 5)
