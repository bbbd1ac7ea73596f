"""The gamma function and its relatives."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from algrad.algebra.arraytype import V
from algrad.algebra.operation import RESULT, Args
from algrad.algebra.operations.special.family import Special
from algrad.algebra.operations.special.information import XLOG1PY, XLOGY

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Gamma(Special):
    reads = ((0, RESULT),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.multiply(y, g.bind(DIGAMMA, x))


class Rgamma(Special):
    """`1 / gamma(x)`."""

    reads = ((0, RESULT),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        # At a pole of gamma the plain rule is 0 times infinity, so reflect x to 1 - x.
        turn, mirror = g.multiply(math.pi, x), g.subtract(1, x)
        inner = g.multiply(g.divide(g.sin(turn), math.pi), g.bind(DIGAMMA, mirror))
        reflected = g.multiply(g.bind(GAMMA, mirror), g.subtract(g.cos(turn), inner))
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
        return g.bind(ZETA, 2, x)


class Zeta(Special):
    """Hurwitz's function: the sum of `(k + q) ** -s`. Each polygamma is a multiple of one."""

    reads = (), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        if i == 0:
            raise self._no_derivative_in("exponent")
        s, q = args
        return g.multiply(g.negative(s), g.bind(self, g.add(s, 1), q))


class Betaln(Special):
    reads = (0, 1), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        a, b = args[i], args[1 - i]
        total = g.add(a, b)
        plain = g.subtract(g.bind(DIGAMMA, a), g.bind(DIGAMMA, total))
        # For large a that cancels, and digamma(a) is log(a) - 1/(2a) - 1/(12a**2) + O(a**-4).
        p, q = g.reciprocal(a), g.reciprocal(total)
        small = g.multiply(g.multiply(g.multiply(b, q), p), g.add(0.5, g.divide(g.add(p, q), 12)))
        far = g.negative(g.add(g.log1p(g.multiply(b, p)), small))
        return g.where(g.greater(g.minimum(a, total), 1000), far, plain)

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        first, second, both = (g.bind(GAMMALN, x) for x in (a, b, g.add(a, b)))
        return g.subtract(g.add(first, second), both)


class Beta(Special):
    reads = (0, 1, RESULT), (0, 1, RESULT)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.multiply(y, BETALN.partial(g, i, args, y))


class Gammainc(Special):
    """The distribution function of a gamma variable with shape `a`."""

    reads = (), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        if i == 0:
            raise self._no_derivative_in("shape parameter")
        a, x = args
        power = g.bind(XLOGY, g.subtract(a, 1), x)
        return g.exp(g.subtract(power, g.add(x, g.bind(GAMMALN, a))))


class Gammaincc(Gammainc):
    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.negative(super().partial(g, i, args, y))


class Betainc(Special):
    """The distribution function of a beta variable with shapes `a` and `b`."""

    reads = (), (), (0, 1, 2)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        if i < 2:
            raise self._no_derivative_in("shape parameters")
        a, b, x = args
        left = g.bind(XLOGY, g.subtract(a, 1), x)
        right = g.bind(XLOG1PY, g.subtract(b, 1), g.negative(x))
        return g.exp(g.subtract(g.add(left, right), g.bind(BETALN, a, b)))


class Stdtr(Special):
    """The distribution function of Student's t."""

    reads = (), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        if i == 0:
            raise self._no_derivative_in("degrees of freedom")
        df, t = args
        power = g.multiply(g.divide(g.add(df, 1), -2), g.log1p(g.divide(g.square(t), df)))
        return g.divide(g.exp(g.subtract(power, g.bind(BETALN, g.divide(df, 2), 0.5))), g.sqrt(df))


GAMMA, RGAMMA, GAMMALN, LOGGAMMA, GAMMASGN = Gamma(), Rgamma(), Gammaln(), Loggamma(), Gammasgn()
DIGAMMA, ZETA, BETALN, BETA = Digamma(), Zeta(), Betaln(), Beta()
GAMMAINC, GAMMAINCC, BETAINC, STDTR = Gammainc(), Gammaincc(), Betainc(), Stdtr()
