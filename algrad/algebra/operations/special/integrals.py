"""Functions defined by an integral or an equation, whose slopes are elementary."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from algrad.algebra.arraytype import Data, Namespace, Operand, V
from algrad.algebra.operation import RESULT, Args, Reads
from algrad.algebra.operations.special.family import STABILIZED, Special

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Exp1(Special):
    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.negative(g.divide(g.exp(g.negative(x)), x))


class Expi(Special):
    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.divide(g.exp(x), x)


class Hyp1f1(Special):
    """Kummer's function, of which `exprel`, the Boys functions and others are cases."""

    reads: ClassVar[Reads] = (), (), (0, 1, 2)

    def partial(self, g: Algebra[V], i: int, args: Sequence[Operand[V]], y: V) -> V:
        if i < len(args) - 1:
            raise self._no_derivative_in("parameters")
        *above, below, x = args
        # SciPy's hyp1f1 can be NaN or infinite below 1e-170, though it is right at 0.
        x = g.bind(STABILIZED, g.less(g.abs(x), 1e-100), g.subtract(x, g.stop_gradient(x)), x)
        weight = g.divide(math.prod(above), below)  # type: ignore[arg-type]  # with operators
        return g.chain(weight, g.bind(self, *(g.add(p, 1) for p in args[:-1]), x))


class Hyp2f1(Hyp1f1):
    reads = (), (), (), (0, 1, 2, 3)


class Exprel(Special):
    """`expm1(x) / x`."""

    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        # The quotient rule is 0 / 0 at 0, and cancels near it.
        return HYP1F1.partial(g, 2, (1, 2, x), y)


class Ellipk(Special):
    reads = ((0, RESULT),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        # The form in ellipe and ellipk is 0 / 0 at 0, and SciPy's hyp2f1 fails far to the left.
        series = g.multiply(math.pi / 2, HYP2F1.partial(g, 3, (0.5, 0.5, 1, x), y))
        excess = g.subtract(g.divide(g.bind(ELLIPE, x), g.subtract(1, x)), y)
        return g.bind(STABILIZED, g.less(x, -1), g.divide(excess, g.multiply(2, x)), series)


class Ellipe(Special):
    reads = ((0, RESULT),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        series = g.multiply(math.pi / 2, HYP2F1.partial(g, 3, (-0.5, 0.5, 1, x), y))
        excess = g.subtract(y, g.bind(ELLIPK, x))
        return g.bind(STABILIZED, g.less(x, -1), g.divide(excess, g.multiply(2, x)), series)


@dataclass(unsafe_hash=True)
class Lambertw(Special):
    """The `w` on the branch `k` for which `w * exp(w) == z`."""

    tol: float
    reads = ((RESULT,),)

    def evaluate(self, xp: Namespace, z: Data, k: Data) -> Data:
        return super().evaluate(xp, z, k, self.tol)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.divide(g.exp(g.negative(y)), g.add(1, y))


EXP1, EXPI, HYP1F1, HYP2F1, EXPREL = Exp1(), Expi(), Hyp1f1(), Hyp2f1(), Exprel()
ELLIPK, ELLIPE = Ellipk(), Ellipe()
