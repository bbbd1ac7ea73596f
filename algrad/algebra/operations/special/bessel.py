"""Bessel functions. The slope of each comes from its neighbours in order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from algrad.algebra.arraytype import Operand, V, dtype_of
from algrad.algebra.operation import RESULT
from algrad.algebra.operations.special.family import STABILIZED, Special, polynomial

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Bessel(Special):
    """A Bessel function f(v, x), whose slope is (below * f(v - 1, x) + above * f(v + 1, x)) / 2."""

    below: ClassVar[int] = 1
    above: ClassVar[int] = -1
    reads = (), (0, 1, RESULT)

    def partial(self, g: Algebra[V], i: int, args: Sequence[Operand[V]], y: V) -> V:
        if i == 0:
            raise self._no_derivative_in("order")
        order, x = args
        lower, upper = (g.bind(self, g.add(order, step), x) for step in (-1.0, 1.0))
        return g.add(g.multiply(self.below / 2, lower), g.multiply(self.above / 2, upper))


class Jv(Bessel): ...


class Yv(Bessel): ...


class Iv(Bessel):
    above = 1


class Kv(Bessel):
    below = -1


def _is_far(g: Algebra[V], order: Operand[V], x: V) -> V:
    """Whether the recurrence for a scaled function's slope cancels, and its series converges."""
    return g.greater(x, g.multiply(300, g.add(1, g.abs(order))))


def _scaled_log_slope(g: Algebra[V], order: Operand[V], x: V) -> V:
    """The asymptotic series of `ive' / ive`. That of `kve' / kve` is minus this, at `-x`."""
    square = g.square(g.multiply(order, 1.0))
    c = g.subtract(g.divide(square, 2), 1 / 8)
    fourth = g.multiply(c, g.subtract(25 / 16, g.divide(square, 4)))
    fifth = g.multiply(c, g.subtract(13 / 4, square))
    return polynomial(g, (-0.5, c, c, fourth, fifth), g.reciprocal(x))


class Ive(Iv):
    """`iv(v, x) * exp(-abs(x))`, of a real `x`."""

    def partial(self, g: Algebra[V], i: int, args: Sequence[Operand[V]], y: V) -> V:
        if dtype_of(y).kind == "c":
            raise self._no_derivative_in("argument where that is complex")
        (order, x), sign = args, g.sign(args[1])
        near = g.subtract(super().partial(g, i, args, y), g.multiply(sign, y))
        far = g.multiply(g.multiply(sign, y), _scaled_log_slope(g, order, g.abs(x)))
        return g.bind(STABILIZED, _is_far(g, order, g.abs(x)), far, near)


class Kve(Kv):
    """`kv(v, x) * exp(x)`."""

    def partial(self, g: Algebra[V], i: int, args: Sequence[Operand[V]], y: V) -> V:
        (order, x), near = args, g.add(super().partial(g, i, args, y), y)
        mirror = g.negative(x)
        far = g.multiply(g.negative(y), _scaled_log_slope(g, order, mirror))
        return g.bind(STABILIZED, _is_far(g, order, g.negative(g.real(mirror))), far, near)


JV, YV, IV, KV, IVE, KVE = Jv(), Yv(), Iv(), Kv(), Ive(), Kve()


class OfOneOrder(Special):
    """A quicker evaluation of the `general` function, for one `order`."""

    general: ClassVar[Bessel]
    order: ClassVar[int]
    reads = ((0, RESULT),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return self.general.partial(g, 1, (self.order, x), y)


class J0(OfOneOrder):
    general, order = JV, 0


class J1(OfOneOrder):
    general, order = JV, 1


class Y0(OfOneOrder):
    general, order = YV, 0


class Y1(OfOneOrder):
    general, order = YV, 1


class I0(OfOneOrder):
    general, order = IV, 0

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.bind(I1(), x)  # SciPy's iv(1, x) is 0 below 1e-154


class I1(OfOneOrder):
    general, order = IV, 1


class K0(OfOneOrder):
    general, order = KV, 0


class K1(OfOneOrder):
    general, order = KV, 1


class I0e(OfOneOrder):
    general, order = IVE, 0


class I1e(OfOneOrder):
    general, order = IVE, 1


class K0e(OfOneOrder):
    general, order = KVE, 0


class K1e(OfOneOrder):
    general, order = KVE, 1
