"""The logarithm of the beta function, and its derivatives.

Each is a difference of gamma functions that are nearly equal where one argument dwarfs the other,
so their large terms are cancelled on paper.
"""

import math

from algrad.compiler.llvm.elementary.exponential import LOG2
from algrad.compiler.llvm.elementary.floats import mended
from algrad.compiler.llvm.elementary.logarithm import assemble, decompose, log, log1p
from algrad.compiler.llvm.ir import Register, fma, intrinsic, maximum, minimum, reduce, select
from algrad.compiler.llvm.special.coefficients import FITS
from algrad.compiler.llvm.special.fits import quotient
from algrad.compiler.llvm.special.gamma import (
    FAR,
    HALF_LOG_TAU,
    digamma,
    is_pole,
    polygamma,
    sine,
)


def betaln(x: Register, y: Register) -> Register:
    """`log(abs(beta(x, y)))`."""
    a, b = minimum(x, y), maximum(x, y)
    usual = (a > 0) & (b < math.inf)
    *arguments, factor, term = a.function.choose(
        reduce("or", ~usual),
        lambda: [select(usual, *pair) for pair in zip(_as_given(a, b), _reflected(x, y))],
        lambda: _as_given(a, b),
        rare=True,
    )
    return fma(_betaln(*arguments), factor, term)


def polygamma_difference(order: int, a: Register, b: Register) -> Register:
    """`polygamma(order, a + b) - polygamma(order, a)`, for the orders 0 and 1."""
    total = a + b
    # The recurrence takes both arguments to where the asymptotic series holds.
    with a.function.loop(0, FAR, carried=[a.like(0), a, total]) as loop:
        y, low, high = loop.carried
        p, q = 1 / low, 1 / high
        gap = b * q * p  # p - q
        loop.carry(fma(gap, -(p + q), y) if order else y + gap, low + 1, high + 1)
    y, low, high = loop.results
    p, q = 1 / low, 1 / high
    fit = FITS["trigamma far" if order else "digamma far", a.element][0]
    slope = _divided_difference([0, 1, 0.5] if order else [0, 0.5], fit, p, q)
    y = fma(b * q * p, -slope, y) if order else fma(b * q * p, slope, y) + log1p(b * p)

    def plain() -> Register:
        both = total.shuffle(range(2 * a.lanes), a)  # as one vector, so that the code is shorter
        psi = polygamma(order, both) if order else digamma(both)
        return psi.shuffle(range(a.lanes)) - psi.shuffle(range(a.lanes, 2 * a.lanes))

    return mended(~((a > 0) & (b > a * -0.5) & (b < math.inf)), y, plain)


def _divided_difference(head: list[float], fit: list[float], p: Register, q: Register) -> Register:
    """`(f(p) - f(q)) / (p - q)`, where `f` goes on from `head` with `fit` in every other power."""
    *rest, last, _ = head + [c for term in fit for c in (term, 0.0)]
    value, slope = p.like(last), p.like(0)
    for coefficient in reversed(rest):
        value, slope = fma(value, p, coefficient), fma(slope, q, value)
    return slope


def _as_given(a: Register, b: Register) -> list[Register]:
    return [a, b, a.like(1), a.like(0)]


def _reflected(x: Register, y: Register) -> list[Register]:
    """Two positive arguments, and the factor and the term that turn their `betaln` into this."""
    a, b = minimum(x, y), maximum(x, y)
    total, both = a + b, b < 0
    inverted = both | (total > 0)
    first = select(inverted, 1 - a, 1 - total)
    second = select(both, 1 - b, select(inverted, total, b))
    above = select(total > 0, 1, sine(total))
    beside = select(both, sine(b) * (1 - total), select(inverted, b, 1))
    term = log(abs(above / beside)) - log(abs(sine(a)))
    # Poles cancel where both arguments are whole and their sum is a pole too.
    cancels = is_pole(a) & is_pole(total) & is_pole(-b) & (b > 0) & (a > -math.inf)
    limit = select(b == math.inf, select(a < b, intrinsic("copysign", b, -a), math.nan), term)
    term = select(cancels, 0, select(is_pole(x) | is_pole(y), math.inf, limit))
    low, high = (select(abs(term) < math.inf, z, 1) for z in (first, second))
    return [minimum(low, high), maximum(low, high), select(inverted, a.like(-1), 1), term]


def _betaln(a: Register, b: Register) -> Register:
    """For `0 < a <= b`, by Stirling's formula. An argument below 1 is first raised by 1."""
    a_is_small, b_is_small = a < 1, b < 1
    low, high = select(a_is_small, a + 1, a), select(b_is_small, b + 1, b)
    # Raising them divides the function by `high * factor / a`.
    factor = (1 + a / b) * select(b_is_small, (a + high) / high, 1)
    lift = select(a < 1e-30, a.like(2.0**64), 1)  # so that a subnormal quotient keeps its digits
    raised = select(a < 1e-30, a.like(64 * LOG2), 0) - _log(
        select(a_is_small, a * lift / factor, 1)
    )
    ratio = low / high
    grown = log1p(ratio)
    small = HALF_LOG_TAU + (_stirling(low) + (_stirling(high) - _stirling(low + high)))
    logarithm = _log(high)
    small = fma(select(a_is_small, -a, -0.5), logarithm, fma(-high, grown, small) + raised)
    y = fma(low - 0.5, _log(select(a_is_small, low, ratio)) - grown, small)
    return select(a == 1, -logarithm, y)  # so that the uniform density is exactly 1


def _stirling(x: Register) -> Register:
    """What Stirling's formula lacks of `gammaln(x)`."""
    t = 1 / x
    numerator, denominator = quotient("stirling", t)
    return t * numerator / denominator


def _log(x: Register) -> Register:
    return assemble(*decompose(x))
