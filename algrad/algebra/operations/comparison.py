"""Comparisons, logic, and the functions with kinks that are built on them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from algrad.algebra.arraytype import Data, Namespace, V
from algrad.algebra.operation import RESULT, Args, Elementwise

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Stepwise(Elementwise):
    """A piecewise constant function, whose derivative is zero."""

    differentiable = False


class Less(Stepwise): ...


class LessEqual(Stepwise): ...


class Greater(Stepwise): ...


class GreaterEqual(Stepwise): ...


class Equal(Stepwise): ...


class NotEqual(Stepwise): ...


class LogicalAnd(Stepwise): ...


class LogicalOr(Stepwise): ...


class LogicalNot(Stepwise): ...


class BitwiseAnd(Stepwise): ...


class BitwiseOr(Stepwise): ...


class BitwiseXor(Stepwise): ...


class BitwiseInvert(Stepwise): ...


class Isnan(Stepwise): ...


class Isinf(Stepwise): ...


class Isfinite(Stepwise): ...


class Floor(Stepwise): ...


class Where(Elementwise):
    reads = (), (0,), (0,)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V | None:
        if i == 0:
            return None
        return g.where(args[0], t, 0) if i == 1 else g.where(args[0], 0, t)


class Maximum(Elementwise):
    reads = (0, 1), (0, 1)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return _share(g, t, loses=g.less(args[i], args[1 - i]), ties=g.equal(*args))

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.where(g.less(a, b), b, a)


class Minimum(Elementwise):
    reads = (0, 1), (0, 1)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return _share(g, t, loses=g.less(args[1 - i], args[i]), ties=g.equal(*args))

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.where(g.less(b, a), b, a)


def _share(g: Algebra[V], t: V, loses: V, ties: V) -> V:
    """One argument's share of `t`: none where it loses, and half where the two tie."""
    return g.where(loses, 0, g.where(ties, g.divide(t, 2), t))


class Relu(Elementwise):
    reads = ((RESULT,),)

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return xp.maximum(x, 0)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.where(g.less_equal(y, 0), 0, t)

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.maximum(x, 0)


class Abs(Elementwise):
    reads = ((0,),)

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return abs(x)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.conj(g.sign(x))


class Sign(Stepwise): ...


LESS = Less()
LESS_EQUAL = LessEqual()
GREATER = Greater()
GREATER_EQUAL = GreaterEqual()
EQUAL = Equal()
NOT_EQUAL = NotEqual()
LOGICAL_AND = LogicalAnd()
LOGICAL_OR = LogicalOr()
LOGICAL_NOT = LogicalNot()
BITWISE_AND = BitwiseAnd()
BITWISE_OR = BitwiseOr()
BITWISE_XOR = BitwiseXor()
BITWISE_INVERT = BitwiseInvert()
ISNAN = Isnan()
ISINF = Isinf()
ISFINITE = Isfinite()
FLOOR = Floor()
WHERE, MAXIMUM, MINIMUM, RELU, ABS, SIGN = Where(), Maximum(), Minimum(), Relu(), Abs(), Sign()
