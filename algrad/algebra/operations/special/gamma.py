"""The gamma function and its relatives."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import V, dtype_of
from algrad.algebra.operation import RESULT, Args
from algrad.algebra.operations.arithmetic import REMAINDER
from algrad.algebra.operations.digits import RINT
from algrad.algebra.operations.special.family import DoublePrecision, Floats, Special

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


def _sin_cos_pi(g: Algebra[V], x: V) -> tuple[V, V]:
    """`sin(pi x)` and `cos(pi x)`. Reducing `x` first keeps them accurate near the integers."""
    nearest = g.bind(RINT, g.real(x))
    sign = g.subtract(1, g.multiply(2, g.bind(REMAINDER, nearest, 2)))
    angle = g.multiply(math.pi, g.subtract(x, nearest))
    return g.multiply(sign, g.sin(angle)), g.multiply(sign, g.cos(angle))


class Gamma(Special):
    reads = ((0, RESULT),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.multiply(y, g.bind(DIGAMMA, x))


class Rgamma(Special):
    """`1 / gamma(x)`."""

    reads = ((0, RESULT),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        # At a pole of gamma the plain rule is 0 times infinity, so reflect x to 1 - x.
        (sin, cos), mirror = _sin_cos_pi(g, x), g.subtract(1, x)
        inner = g.multiply(g.divide(sin, math.pi), g.bind(DIGAMMA, mirror))
        reflected = g.multiply(g.bind(GAMMA, mirror), g.subtract(cos, inner))
        return g.where(g.less(g.real(x), 0.5), reflected, g.negative(GAMMA.slope(g, x, y)))


class Gammaln(Special):
    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.bind(DIGAMMA, x)


class Loggamma(Gammaln): ...


class Gammasgn(Special):
    differentiable = False


class Digamma(Special):
    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.bind(ZETA, 2, x) if dtype_of(x).kind == "c" else g.bind(Polygamma(1), x)


class Zeta(Special):
    """Hurwitz's function: the sum of `(k + q) ** -s`. Each polygamma is a multiple of one."""

    reads = (), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        if i == 0:
            raise self._no_derivative_in("exponent")
        s, q = args
        return g.multiply(g.negative(s), g.bind(self, g.add(s, 1), q))


@dataclass(unsafe_hash=True)
class Polygamma(DoublePrecision):
    """A derivative of `digamma`, which is itself of order 0."""

    order: int
    reads = ((0,),)

    def compute(self, x: Floats) -> Floats:
        from scipy import special

        if self.order == 0:
            return np.asarray(special.digamma(x))
        # SciPy's zeta takes one step for each unit by which x is negative, so reflect x.
        s, far = self.order + 1, x < -100
        y = np.array(special.zeta(s, np.where(far, 1 - x, x)))
        fraction = x[far] % 1
        y[far] = special.zeta(s, fraction) + (-1) ** s * (special.zeta(s, 1 - fraction) - y[far])
        return np.asarray(self.factor * y)

    @property
    def factor(self) -> float:
        """Its ratio to Hurwitz's function."""
        return -math.prod(range(-self.order, 0))

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.bind(Polygamma(self.order + 1), x)

    def expand(self, g: Algebra[V], x: V) -> V:
        if self.order == 0:
            return g.bind(DIGAMMA, x)
        return g.multiply(self.factor, g.bind(ZETA, self.order + 1, x))


@dataclass(unsafe_hash=True)
class PolygammaDifference(DoublePrecision):
    """`polygamma(order, a + b) - polygamma(order, a)`, accurate even where `a` dwarfs `b`."""

    order: int
    reads = (0, 1), (0, 1)

    def compute(self, a: Floats, b: Floats) -> Floats:
        from scipy import special

        n, psi = self.order, Polygamma(self.order)
        y, close = np.array(psi.compute(np.asarray(a + b)) - psi.compute(a)), abs(b) < a / 100
        a, b = (x[close] for x in np.broadcast_arrays(a, b))
        # Take out the pole at 0 exactly, and integrate the slope of the rest by Gauss's rule.
        pole = -np.expm1(-(n + 1) * np.log1p(b / a)) / a ** (n + 1)
        nodes = a + 1 + b * (0.5 + math.sqrt(0.15) * np.array([[-1], [0], [1]]))
        mean = np.array([5, 8, 5]) / 18 @ special.zeta(n + 2, nodes)
        y[close] = -psi.factor * (pole + (n + 1) * b * mean)
        return y

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        n = self.order + 1
        return g.bind(Polygamma(n), g.add(*args)) if i else g.bind(PolygammaDifference(n), *args)

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        psi = Polygamma(self.order)
        return g.subtract(g.bind(psi, g.add(a, b)), g.bind(psi, a))


class Betaln(Special):
    reads = (0, 1), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.negative(g.bind(PolygammaDifference(0), args[i], args[1 - i]))

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        first, second, both = (g.bind(GAMMALN, x) for x in (a, b, g.add(a, b)))
        return g.subtract(g.add(first, second), both)


class Beta(Special):
    reads = (0, 1, RESULT), (0, 1, RESULT)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.multiply(y, BETALN.partial(g, i, args, y))


GAMMA, RGAMMA, GAMMALN, LOGGAMMA, GAMMASGN = Gamma(), Rgamma(), Gammaln(), Loggamma(), Gammasgn()
DIGAMMA, ZETA, BETALN, BETA = Digamma(), Zeta(), Betaln(), Beta()
