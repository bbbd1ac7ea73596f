"""Sine and cosine: with `x = n pi/2 + r`, each is plus or minus the sine or cosine of `r`."""

import math
from fractions import Fraction

from algrad.compiler.llvm.elementary.floats import FORMATS, bits, flip_sign, mended, split
from algrad.compiler.llvm.elementary.library import libm
from algrad.compiler.llvm.elementary.polynomials import economise, polynomial
from algrad.compiler.llvm.elements import F32, F64
from algrad.compiler.llvm.registers import Register, fma, select

_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048747")

# By element and whether there is FMA: the largest argument, and the parts of pi/2 that reduce it.
# Without FMA the parts are short, so that their products with `n` are exact.
_REDUCTIONS = {
    (F32, True): (2.0**17, split(_HALF_PI, 24, 24, 24)),
    (F64, True): (2.0**30, split(_HALF_PI, 53, 53, 53)),
    (F32, False): (2.0**12, split(_HALF_PI, 12, 12, 12, 24)),
    (F64, False): (2.0**20, split(_HALF_PI, 33, 33, 33, 53)),
}
_TERMS = {F32: 3, F64: 6}
_LARGEST_SQUARE = 0.625


def sin(x: Register) -> Register:
    """The sine."""
    return _unless_huge("sin", x, flip_sign(_sine(abs(x), quarter_turns=0), bits(x)))


def cos(x: Register) -> Register:
    """The cosine."""
    return _unless_huge("cos", x, _sine(abs(x), quarter_turns=1))


def _sine(x: Register, quarter_turns: int) -> Register:
    """`sin(x + quarter_turns * pi/2)`. LLVM shares all but the last steps between the two."""
    rounder, terms = FORMATS[x.element].rounder, _TERMS[x.element]
    rounded = fma(x, 2 / math.pi, rounder)
    n, r = rounded - rounder, x
    for part in _reduction(x)[1]:
        r = fma(n, -part, r)
    square = r * r
    odd = polynomial(square, economise(_sine_series, 0, _LARGEST_SQUARE, terms))
    even = polynomial(square, economise(_cosine_series, 0, _LARGEST_SQUARE, terms))
    sine, cosine = fma(r * square, odd, r), fma(square, fma(square, even, -0.5), 1)
    quadrant, top = bits(rounded) + quarter_turns, x.element.bits - 1
    return flip_sign(select((quadrant << top) < 0, cosine, sine), quadrant << (top - 1))


def _unless_huge(name: str, x: Register, inline: Register) -> Register:
    return mended(abs(x) > _reduction(x)[0], inline, lambda: libm(name, x))


def _reduction(x: Register) -> tuple[float, list[float]]:
    return _REDUCTIONS[x.element, x.function.module.target.has_fma]


def _sine_series(k: int) -> float:
    """The series of `(sin(r) - r) / r**3` in `r**2`."""
    return (1 if k % 2 else -1) / math.factorial(2 * k + 3)


def _cosine_series(k: int) -> float:
    """The series of `(cos(r) - 1 + r**2/2) / r**4` in `r**2`."""
    return (-1 if k % 2 else 1) / math.factorial(2 * k + 4)
