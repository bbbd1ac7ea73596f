"""The error function and the normal distribution, with slopes that hold in the tails."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from algrad.algebra.arraytype import V
from algrad.algebra.operation import RESULT, Args
from algrad.algebra.operations.special.family import STABILIZED, Special, polynomial

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
_DOUBLE_FACTORIALS = 1, 3, 15, 105, 945, 10395, 135135


class Erf(Special):
    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.multiply(_TWO_OVER_ROOT_PI, g.exp(g.negative(g.square(x))))


class Erfc(Special):
    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.negative(ERF.slope(g, x, y))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.subtract(1, g.bind(ERF, x))


class Erfcx(Special):
    """`exp(x**2) * erfc(x)`."""

    reads = ((0, RESULT),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        exact = g.subtract(g.multiply(g.multiply(2, x), y), _TWO_OVER_ROOT_PI)
        # That difference cancels for large x, where the asymptotic series has converged.
        series = polynomial(g, _DOUBLE_FACTORIALS, g.divide(-0.5, g.square(x)))
        is_far = g.logical_and(g.greater(g.abs(x), 30), g.greater_equal(g.real(x), 0))
        return g.bind(STABILIZED, is_far, g.multiply(_TWO_OVER_ROOT_PI, series), exact)


class Dawsn(Special):
    reads = ((0, RESULT),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        exact = g.subtract(1, g.multiply(g.multiply(2, x), y))
        # As for erfcx, that cancels for large x.
        series = polynomial(g, _DOUBLE_FACTORIALS, g.divide(0.5, g.square(x)))
        return g.bind(STABILIZED, g.greater(g.real(g.square(x)), 900), g.negative(series), exact)


class Erfinv(Special):
    reads = ((RESULT,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.divide(g.exp(g.square(y)), _TWO_OVER_ROOT_PI)


class Erfcinv(Special):
    reads = ((RESULT,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.negative(ERFINV.slope(g, x, y))


def _normal_pdf(g: Algebra[V], x: V) -> V:
    return g.divide(g.exp(g.multiply(-0.5, g.square(x))), math.sqrt(2 * math.pi))


class Ndtr(Special):
    """The standard normal distribution function."""

    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return _normal_pdf(g, x)

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.divide(g.bind(ERFC, g.divide(x, g.negative(g.sqrt(2)))), 2)


class LogNdtr(Special):
    reads = ((0, RESULT),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        # Far to the left, both the density and the distribution function underflow.
        left = g.divide(math.sqrt(2 / math.pi), g.bind(ERFCX, g.divide(x, -math.sqrt(2))))
        return g.bind(STABILIZED, g.less(g.real(x), 0), left, g.divide(_normal_pdf(g, x), g.exp(y)))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.log(g.bind(NDTR, x))


class Ndtri(Special):
    reads = ((RESULT,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.chain_divide(t, _normal_pdf(g, y))


class NdtriExp(Special):
    """The inverse of `log_ndtr`."""

    reads = ((0, RESULT),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.chain_divide(t, LOG_NDTR.slope(g, y, args[0]))


ERF, ERFC, ERFCX, DAWSN, ERFINV, ERFCINV = Erf(), Erfc(), Erfcx(), Dawsn(), Erfinv(), Erfcinv()
NDTR, LOG_NDTR, NDTRI, NDTRI_EXP = Ndtr(), LogNdtr(), Ndtri(), NdtriExp()
