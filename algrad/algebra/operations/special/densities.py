"""The gamma and beta densities, which are the slopes of their distribution functions.

Their textbook logarithms are differences of terms as large as `a log a`, so at a shape of 1e12
they have two digits left. These use Loader's saddle-point form, which has no such terms.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import Operand, V
from algrad.algebra.operation import RESULT, Args
from algrad.algebra.operations.special.family import STABILIZED, DoublePrecision, Floats
from algrad.algebra.operations.special.gamma import BETALN, DIGAMMA, GAMMALN
from algrad.algebra.operations.special.information import XLOG1PY, XLOGY

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

_LARGE_SHAPE = 100
# Below this, a density such as x**2 may underflow while its slope does not.
_NEAR_ZERO = 1e-30


def _log_gamma_pdf(a: Floats, x: Floats) -> Floats:
    from scipy import special

    k = a - 1
    y = special.xlogy(k, x) - x - special.gammaln(a)
    if np.any(a > _LARGE_SHAPE):
        v = (x - k) / (x + k)
        series = np.polyval(1 / np.arange(17, 2, -2), v * v)  # of (arctanh(v) - v) / v**3
        deviance = np.where(
            abs(v) < 0.1, v * (x - k - 2 * k * v * v * series), special.kl_div(k, x)
        )
        stirling = np.polyval([1 / 1260, -1 / 360, 1 / 12], 1 / k**2) / k
        y = np.where(a > _LARGE_SHAPE, -deviance - stirling - np.log(2 * math.pi * k) / 2, y)
    return np.where(x == math.inf, -math.inf, y)


class GammaPdf(DoublePrecision):
    """`x**(a - 1) * exp(-x) / gamma(a)`."""

    reads = (0, 1, RESULT), (0, 1, RESULT)

    def compute(self, a: Floats, x: Floats) -> Floats:
        return np.exp(_log_gamma_pdf(a, x))

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        a, x = args
        if i == 0:
            return g.chain(y, g.subtract(g.log(x), g.bind(DIGAMMA, a)))
        k = g.subtract(a, 1)
        at_edge = g.logical_and(g.less(x, _NEAR_ZERO), g.greater(k, 0))
        usual = g.chain(y, g.subtract(g.chain_divide(k, x), 1))
        return g.bind(STABILIZED, at_edge, g.subtract(g.bind(self, k, x), y), usual)

    def expand(self, g: Algebra[V], a: V, x: V) -> V:
        power = g.bind(XLOGY, g.subtract(a, 1), x)
        return g.exp(g.subtract(power, g.add(x, g.bind(GAMMALN, a))))


class BetaPdf(DoublePrecision):
    """`x**(a - 1) * (1 - x)**(b - 1) / beta(a, b)`."""

    reads = ((0, 1, 2, RESULT),) * 3

    def compute(self, a: Floats, b: Floats, x: Floats) -> Floats:
        from scipy import special

        n, y = a + b, special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)
        if np.any(n > _LARGE_SHAPE):
            parts = _log_gamma_pdf(a, n * x) + _log_gamma_pdf(b, n * (1 - x))
            y = np.where(n > _LARGE_SHAPE, np.log(n) + parts - _log_gamma_pdf(n, n), y)
        return np.asarray(np.exp(y))

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        a, b, x = args
        if i < 2:
            log = g.log1p(g.negative(x)) if i else g.log(x)
            return g.chain(y, g.subtract(log, BETALN.partial(g, i, (a, b), y)))
        j, k, rest = g.subtract(a, 1), g.subtract(b, 1), g.subtract(1, x)
        # At an end, the density over x or over 1 - x is 0 / 0, but is a density of a lower shape.
        left = g.logical_and(g.less(x, _NEAR_ZERO), g.greater(j, 0))
        right = g.logical_and(g.less(rest, _NEAR_ZERO), g.greater(k, 0))
        lower = g.multiply(g.add(j, b), g.bind(self, g.where(left, j, a), g.where(right, k, b), x))
        rising = g.bind(STABILIZED, left, lower, g.chain(y, g.chain_divide(j, x)))
        falling = g.bind(STABILIZED, right, lower, g.chain(y, g.chain_divide(k, rest)))
        return g.subtract(rising, falling)

    def expand(self, g: Algebra[V], a: V, b: V, x: V) -> V:
        left = g.bind(XLOGY, g.subtract(a, 1), x)
        right = g.bind(XLOG1PY, g.subtract(b, 1), g.negative(x))
        return g.exp(g.subtract(g.add(left, right), g.bind(BETALN, a, b)))


def log1p_square(g: Algebra[V], x: Operand[V]) -> V:
    """`log(1 + x**2)`, even where the square overflows."""
    huge = g.greater(g.abs(x), 1e15)
    return g.bind(STABILIZED, huge, g.multiply(2, g.log(g.abs(x))), g.log1p(g.square(x)))


def student_pdf(g: Algebra[V], df: V, t: V) -> V:
    """The density of Student's t."""
    df = g.minimum(df, 1e30)  # beyond that, it is the normal one
    power = g.multiply(g.divide(g.add(df, 1), -2), log1p_square(g, g.divide(t, g.sqrt(df))))
    return g.divide(g.exp(g.subtract(power, g.bind(BETALN, g.divide(df, 2), 0.5))), g.sqrt(df))


GAMMA_PDF, BETA_PDF = GammaPdf(), BetaPdf()
