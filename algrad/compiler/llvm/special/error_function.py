"""The error function, the normal distribution and their inverses.

One rational function gives `erfcx` on the whole half line. Each tail is that times a Gaussian,
whose exponent is kept in two floats, since the exponential would magnify its rounding.
"""

import math

from algrad.compiler.llvm.elementary.exponential import cap, exp, scaled_exp
from algrad.compiler.llvm.elementary.floats import FORMATS, exact_product
from algrad.compiler.llvm.elementary.logarithm import assemble, decompose
from algrad.compiler.llvm.ir import Register, fma, intrinsic, minimum, select
from algrad.compiler.llvm.special.fits import either, fitted, quotient

_ROOT_HALF = math.sqrt(0.5)


def erf(x: Register) -> Register:
    """The error function."""
    # The rounding of this exponent is lost beside 1, and a slope can share the exponential.
    square, size = x * x, minimum(abs(x), 6)
    far = intrinsic("copysign", fma(-exp(-square), fitted("erfcx", size), 1), x)
    return select(size < 0.75, fma(x, fitted("erf", square), x), far)


def erfc(x: Register) -> Register:
    """`1 - erf(x)`."""
    tail = _gaussian(x, -1) * _scaled_tail(abs(x))
    return select(x < 0, 2 - tail, tail)


def erfcx(x: Register) -> Register:
    """`exp(x**2) * erfc(x)`."""
    right = _scaled_tail(abs(x))
    square, error = exact_product(x, x)
    bounded = cap(square)
    doubled = scaled_exp(bounded, tail=select(bounded == square, error, 0)) * 2
    return select(x < 0, doubled - right, right)


def ndtr(x: Register) -> Register:
    """The standard normal distribution function."""
    tail = _gaussian(x, -0.5) * _mills(x)
    return select(x < 0, tail, 1 - tail)


def log_ndtr(x: Register) -> Register:
    """`log(ndtr(x))`."""
    left, scaled = x < 0, _mills(x)
    tail = _gaussian(x, -0.5) * scaled
    # On the right, `1 - tail` would lose the digits that the reduced argument needs.
    k, f = decompose(select(left, scaled, 1 - tail), denormals=False)
    f = select(left, f, select(k == 0, -tail, fma(tail, -2, 1)))
    return select(left, fma(x * -0.5, x, assemble(k, f)), assemble(k, f))


def erfinv(y: Register) -> Register:
    """The inverse of `erf`."""
    return _inverse(y, 1 - abs(y))


def erfcinv(y: Register) -> Register:
    """The inverse of `erfc`."""
    return _inverse(1 - y, minimum(y, 2 - y))


def ndtri(p: Register) -> Register:
    """The inverse of `ndtr`."""
    return _inverse(fma(p, 2, -1), minimum(p, 1 - p) * 2) * math.sqrt(2)


def _scaled_tail(x: Register) -> Register:
    """`erfcx` of a number that is not negative. Far out, the fit's powers would overflow."""
    far = x > FORMATS[x.element].epsilon ** -0.5
    return either(far, (x.like(math.pi**-0.5), x), quotient("erfcx", x))


def _mills(x: Register) -> Register:
    """`ndtr(-|x|) * exp(x**2 / 2)`, which is a multiple of Mills's ratio."""
    return _scaled_tail(abs(x) * _ROOT_HALF) * 0.5


def _gaussian(x: Register, factor: float) -> Register:
    """`exp(factor * x**2)`, where the factor is -1 or -1/2. A slope can share the exponential."""
    square, error = exact_product(x, x)
    y = exp(-square if factor == -1 else square * factor)
    return select(square < 1e4, fma(y, error * factor, y), y)


def _inverse(y: Register, rest: Register) -> Register:
    """`erfinv(y)`, given also `rest = 1 - |y|`, which holds the digits of the tails."""
    root = intrinsic("sqrt", -assemble(*decompose(rest)))
    central = abs(y) <= 7 / 8
    ratio = either(
        central,
        quotient("erfinv centre", (7 / 8 - y) * (7 / 8 + y)),
        quotient("erfinv tail", root - 1.25),
    )
    size = select(rest > 0, ratio * select(central, abs(y), root), math.inf)
    return select(rest >= 0, intrinsic("copysign", size, y), math.nan)
