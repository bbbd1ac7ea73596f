"""The logarithm of the gamma function, and its derivatives.

Each is a rational function with its zeros and poles factored out. From 8 up, the two that grow take
an asymptotic form with a fitted correction instead. A negative `x` is reflected to `1 - x`, in a
branch that a vector of positive numbers never takes.
"""

import math
from collections.abc import Callable
from fractions import Fraction

from algrad.compiler.llvm.elementary.floats import FORMATS, mended, split
from algrad.compiler.llvm.elementary.logarithm import assemble, decompose, log
from algrad.compiler.llvm.elements import F32, F64
from algrad.compiler.llvm.ir import Register, fma, intrinsic, minimum, select
from algrad.compiler.llvm.special.fits import either, fitted, quotient

FAR = 8
HALF_LOG_TAU = math.log(math.tau) / 2
_ZERO = Fraction("1.4616321449683623412626595423257213284681962040064")
_DIGAMMA_ZERO = {F32: split(_ZERO, 24, 24), F64: split(_ZERO, 53, 53)}


def gammaln(x: Register) -> Register:
    """`log(abs(gamma(x)))`."""

    def reflected(y: Register) -> Register:
        y = select(is_pole(x), math.inf, -log(abs(sine(x))) - y)
        return select(x == -math.inf, x, y)

    return _with_reflection(x, x <= 0, _gammaln, reflected)


def digamma(x: Register) -> Register:
    """The derivative of `gammaln`."""

    def reflected(y: Register) -> Register:
        return select(is_pole(x), math.nan, y - _cotangent(x))

    return _with_reflection(x, x < 0, _digamma, reflected)


def polygamma(order: int, x: Register) -> Register:
    """The first or second derivative of `digamma`."""

    def positive(x: Register) -> Register:
        t = 1 / x
        ratio = fitted(f"polygamma {order}", minimum(x, 1 / FORMATS[x.element].epsilon))
        return fma(ratio, t, ratio) * (t if order == 1 else t * t)

    def reflected(y: Register) -> Register:
        square = 1 / (sine(x) * sine(x))
        y = square - y if order == 1 else fma(square * -2, _cotangent(x), y)
        return select(is_pole(x) & (x > -math.inf), math.inf if order == 1 else -math.inf, y)

    return _with_reflection(x, x <= 0, positive, reflected)


def is_pole(x: Register) -> Register:
    """Whether `x` is 0, a negative integer or minus infinity."""
    return (x <= 0) & (intrinsic("rint", x) == x)


def sine(x: Register) -> Register:
    """`sin(pi x) / pi`, apart from a factor of -1 where the nearest integer is odd."""
    r = x - intrinsic("rint", x)
    return r * fitted("sine", r * r)


def _with_reflection(
    x: Register,
    left: Register,
    positive: Callable[[Register], Register],
    reflected: Callable[[Register], Register],
) -> Register:
    y = positive(select(left, 1 - x, x))
    return mended(left, y, lambda: reflected(y))


def _gammaln(x: Register) -> Register:
    logarithm, small, near = assemble(*decompose(x)), x < 0.5, x < FAR
    numerator, denominator = quotient("gammaln near", select(small, x + 1, x))
    zeros = (x - 1) * select(small, x, x - 2)
    ratio = either(near, (numerator, denominator), (x.like(1), x))
    correction = fma(ratio, fitted("gammaln far", ratio * ratio), HALF_LOG_TAU - 0.5)
    far = fma(x - 0.5, logarithm - 1, correction)
    return select(near, fma(zeros, ratio, select(small, -logarithm, 0)), far)


def _digamma(x: Register) -> Register:
    (high, low), near = _DIGAMMA_ZERO[x.element], x < FAR
    numerator, denominator = quotient("digamma near", x)
    ratio = either(near, (numerator * ((x - high) - low), denominator * x), (x.like(1), x))
    correction = ratio * fma(ratio, fitted("digamma far", ratio * ratio), 0.5)
    far = assemble(*decompose(x, denormals=False)) - correction
    return select(near, ratio, select(x < math.inf, far, x))


def _cotangent(x: Register) -> Register:
    """`pi / tan(pi x)`."""
    complement = 0.5 - abs(x - intrinsic("rint", x))
    return complement * fitted("sine", complement * complement) * math.pi / sine(x)
