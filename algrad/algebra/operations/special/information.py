"""Logarithms of probabilities, in which 0 log 0 is 0."""

from __future__ import annotations

from typing import TYPE_CHECKING

from algrad.algebra.arraytype import V
from algrad.algebra.operation import Args
from algrad.algebra.operations.special.family import STABILIZED, Special

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Logit(Special):
    reads = ((0,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.chain_divide(t, g.multiply(args[0], g.subtract(1, args[0])))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.log(g.divide(x, g.subtract(1, x)))


class Xlogy(Special):
    reads = (1,), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.chain_divide(*args) if i else g.log(args[1])

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.chain(a, g.log(b))


class Xlog1py(Special):
    reads = (1,), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.chain_divide(args[0], g.add(1, args[1])) if i else g.log1p(args[1])

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.chain(a, g.log1p(b))


class Entr(Special):
    """`-x log x`."""

    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.subtract(-1, g.log(x))


def _log_ratio(g: Algebra[V], a: V, b: V) -> V:
    """`log(a / b)`, even where the ratio overflows or underflows."""
    near, far = g.log(g.chain_divide(a, b)), g.subtract(g.log(a), g.log(b))
    return g.bind(STABILIZED, g.greater(g.abs(far), 10), far, near)


class RelEntr(Special):
    """`a log(a / b)`."""

    reads = (0, 1), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.negative(g.chain_divide(*args)) if i else g.add(_log_ratio(g, *args), 1)


class KlDiv(Special):
    """`a log(a / b) - a + b`."""

    reads = (0, 1), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.subtract(1, g.chain_divide(*args)) if i else _log_ratio(g, *args)


LOGIT, XLOGY, XLOG1PY, ENTR, REL_ENTR, KL_DIV = (
    Logit(),
    Xlogy(),
    Xlog1py(),
    Entr(),
    RelEntr(),
    KlDiv(),
)
