"""The Box-Cox transforms, which have rules of their own since the chain rule would cancel."""

from __future__ import annotations

from typing import TYPE_CHECKING

from algrad.algebra.arraytype import V
from algrad.algebra.operation import RESULT, Args
from algrad.algebra.operations.special.family import STABILIZED, Special
from algrad.algebra.operations.special.integrals import EXPREL

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Boxcox(Special):
    """`(x**p - 1) / p`, which is `log(x)` where `p` is 0."""

    reads = (0, 1), (0, 1, RESULT)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        log, p = self._log(g, args[0]), args[1]
        if i == 0:
            return g.exp(g.chain(g.subtract(p, 1), log))
        u = g.multiply(p, log)
        quotient_rule = g.divide(g.subtract(g.chain(log, g.exp(u)), y), p)
        near_zero = g.multiply(g.square(log), EXPREL.slope(g, u, y))
        return g.bind(STABILIZED, g.less(g.abs(u), 1), near_zero, quotient_rule)

    def expand(self, g: Algebra[V], x: V, p: V) -> V:
        log = self._log(g, x)
        return g.multiply(log, g.bind(EXPREL, g.multiply(p, log)))

    def _log(self, g: Algebra[V], x: V) -> V:
        return g.log(x)


class Boxcox1p(Boxcox):
    def _log(self, g: Algebra[V], x: V) -> V:
        return g.log1p(x)


BOXCOX, BOXCOX1P = Boxcox(), Boxcox1p()
