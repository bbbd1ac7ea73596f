"""The incomplete gamma and beta functions, and Student's: three distribution functions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from algrad.algebra.arraytype import V
from algrad.algebra.operation import Args
from algrad.algebra.operations.special.densities import BETA_PDF, GAMMA_PDF, log1p_square
from algrad.algebra.operations.special.family import Special
from algrad.algebra.operations.special.gamma import BETALN

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Gammainc(Special):
    """The distribution function of a gamma variable with shape `a`."""

    reads = (), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        if i == 0:
            raise self._no_derivative_in("shape parameter")
        return g.bind(GAMMA_PDF, *args)


class Gammaincc(Gammainc):
    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.negative(super().partial(g, i, args, y))


class Betainc(Special):
    """The distribution function of a beta variable with shapes `a` and `b`."""

    reads = (), (), (0, 1, 2)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        if i < 2:
            raise self._no_derivative_in("shape parameters")
        return g.bind(BETA_PDF, *args)


class Betaincc(Betainc):
    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.negative(super().partial(g, i, args, y))

    def expand(self, g: Algebra[V], a: V, b: V, x: V) -> V:
        return g.bind(BETAINC, b, a, g.subtract(1, x))


class Stdtr(Special):
    """The distribution function of Student's t."""

    reads = (), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        if i == 0:
            raise self._no_derivative_in("degrees of freedom")
        df, t = g.minimum(args[0], 1e30), args[1]  # beyond that, the density is the normal one
        power = g.multiply(g.divide(g.add(df, 1), -2), log1p_square(g, g.divide(t, g.sqrt(df))))
        return g.divide(g.exp(g.subtract(power, g.bind(BETALN, g.divide(df, 2), 0.5))), g.sqrt(df))


GAMMAINC, GAMMAINCC, BETAINC, BETAINCC = Gammainc(), Gammaincc(), Betainc(), Betaincc()
STDTR = Stdtr()
