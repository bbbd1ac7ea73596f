"""The bits of a float, and error-free transformations of sums and products."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from algrad.compiler.llvm.elements import F32, F64, I32, I64, Element
from algrad.compiler.llvm.registers import Operand, Register, fma, reduce, select


@dataclass(frozen=True)
class Format:
    """An IEEE format: a normal number is `1.fraction * 2**(exponent - bias)`."""

    integer: Element
    fraction_bits: int
    bias: int

    @property
    def epsilon(self) -> float:
        """The gap above 1."""
        return 2.0**-self.fraction_bits

    @property
    def rounder(self) -> float:
        """Added to a small number, it leaves the nearest integer in the sum's low bits."""
        return 1.5 / self.epsilon


FORMATS = {F32: Format(I32, 23, 127), F64: Format(I64, 52, 1023)}


def bits(x: Register) -> Register:
    """The bits of a float, as an integer."""
    return x.bitcast(FORMATS[x.element].integer)


def power_of_two(exponent: Register, element: Element) -> Register:
    """The float whose biased exponent is in the low bits of an integer."""
    return (exponent << FORMATS[element].fraction_bits).bitcast(element)


def flip_sign(x: Register, sign: Register) -> Register:
    """`-x` where the top bit of the integer `sign` is set, and `x` elsewhere."""
    return (bits(x) ^ (sign & (1 << (x.element.bits - 1)))).bitcast(x.element)


def split(number: Fraction, *widths: int) -> list[float]:
    """Floats of so many significant bits each, whose sum is as near as can be to a number."""
    parts = []
    for width in widths:
        unit = Fraction(2) ** (math.frexp(number)[1] - width)
        part = round(number / unit) * unit
        parts.append(float(part))
        number -= part
    return parts


def exact_sum(large: Register, small: Register) -> tuple[Register, Register]:
    """A rounded sum and its error. `large` is zero, or else the greater in magnitude."""
    total = large + small
    return total, (large - total) + small


def exact_product(a: Register, b: Operand) -> tuple[Register, Register]:
    """A rounded product and its error."""
    product = a * b
    if a.function.module.target.has_fma:
        return product, fma(a, b, -product)
    (a1, a2), (b1, b2) = _halves(a), _halves(product.like(b))
    return product, (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2


def _halves(x: Register) -> tuple[Register, Register]:
    high = (bits(x) & (-1 << (FORMATS[x.element].fraction_bits // 2 + 1))).bitcast(x.element)
    return high, x - high


def mended(where: Register, y: Register, mend: Callable[[], Register]) -> Register:
    """`select(where, mend(), y)`, which costs little if it holds in no lane."""
    return y.function.choose(
        reduce("or", where), lambda: [select(where, mend(), y)], lambda: [y], rare=True
    )[0]
