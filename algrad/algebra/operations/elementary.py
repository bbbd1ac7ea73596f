"""The rest of the elementary functions: tangents, inverse functions and other bases.

Each slope is written so that nothing overflows or cancels before the derivative itself would.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import Data, Namespace, V, dtype_of
from algrad.algebra.operation import RESULT, Args, Elementwise
from algrad.algebra.operations.analytic import FINITE
from algrad.algebra.operations.arithmetic import CHAIN_DIVIDE

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Tan(Elementwise):
    reads = ((RESULT,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.add(1, g.square(y))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.divide(g.sin(x), g.cos(x))


class OneMinusSquare(Elementwise):
    """`1 - x**2`. That form loses digits near 1, and the slope of (1 - x) * (1 + x) does near 0."""

    reads = ((0,),)

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return (1 - x) * (1 + x)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.multiply(-2, x)

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.multiply(g.subtract(1, x), g.add(1, x))


class Arcsin(Elementwise):
    reads = ((0,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        root = g.sqrt(g.bind(ONE_MINUS_SQUARE, *args))
        if dtype_of(root).kind == "c":
            root = _on_the_side_of(g, root, g.cos(g.bind(self, *args)))
        return g.chain_divide(t, root)


def _on_the_side_of(g: Algebra[V], root: V, estimate: V) -> V:
    """`root` or its negative. On a branch cut, arithmetic loses the zero whose sign tells which."""
    is_opposite = g.less(g.real(g.multiply(root, g.conj(estimate))), 0)
    return g.where(is_opposite, g.negative(root), root)


class Arccos(Elementwise):
    reads = ((0,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.negative(ARCSIN.push(g, i, t, args, y))


class Arctan(Elementwise):
    reads = ((0,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.chain(t, g.bind(LORENTZIAN, *args))


class Lorentzian(Elementwise):
    """The slope of arctan. By the quotient rule, its own slope would underflow too soon."""

    reads = ((0, RESULT),)

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return 1 / (1 + x * x)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.multiply(g.chain(x, y), g.multiply(-2, y))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.divide(1, g.add(1, g.square(x)))


class Arcsinh(Elementwise):
    reads = ((0,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        (x,) = args
        if dtype_of(x).kind == "c":  # two roots, since the square may overflow
            ix = g.multiply(1j, x)
            root = g.multiply(g.sqrt(g.add(1, ix)), g.sqrt(g.subtract(1, ix)))
            return g.chain_divide(t, _on_the_side_of(g, root, g.cosh(g.bind(self, x))))
        return g.chain_divide(t, g.bind(HYPOT, x, 1))


class Arccosh(Elementwise):
    reads = ((0,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        # Two square roots avoid overflow, and give the right branch in the complex plane.
        (x,) = args
        return g.chain_divide(t, g.multiply(g.sqrt(g.subtract(x, 1)), g.sqrt(g.add(x, 1))))


class Arctanh(Elementwise):
    reads = ((0,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.chain_divide(t, g.bind(ONE_MINUS_SQUARE, *args))


class Hypot(Elementwise):
    """At the origin, where it has a kink, the slope is 0."""

    reads = (0, 1), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return g.bind(DIRECTION, args[i], args[1 - i])

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.sqrt(g.add(g.square(a), g.square(b)))


class Direction(Elementwise):
    """`a / hypot(a, b)`. By the quotient rule, its slope would cancel where `a` dwarfs `b`."""

    reads = (0, 1), (0, 1, RESULT)

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        with np.errstate(invalid="ignore"):
            return CHAIN_DIVIDE.evaluate(xp, a, xp.hypot(a, b))

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        sine = g.bind(self, *args[::-1])
        return g.multiply(g.divide(sine, g.bind(HYPOT, *args)), g.negative(y) if i else sine)

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.chain_divide(a, g.bind(HYPOT, a, b))


class Arctan2(Elementwise):
    reads = (0, 1), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        radius = g.bind(HYPOT, *args)
        slope = g.chain_divide(g.chain_divide(args[1 - i], radius), radius)
        return g.negative(slope) if i else slope


class Exp2(Elementwise):
    reads = ((RESULT,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.multiply(y, math.log(2))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.pow(2, x)


class Log2(Elementwise):
    reads = ((0,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.chain_divide(g.divide(t, math.log(2)), g.bind(FINITE, args[0]))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.divide(g.log(x), math.log(2))


class Log10(Elementwise):
    reads = ((0,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.chain_divide(g.divide(t, math.log(10)), g.bind(FINITE, args[0]))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.divide(g.log(x), math.log(10))


class Cbrt(Elementwise):
    reads = ((RESULT,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.chain_divide(t, g.multiply(3, g.square(y)))


@dataclass(unsafe_hash=True)
class Sinc(Elementwise):
    """The derivative of the given `order` of sin(pi x) / (pi x). Its slope is the next one."""

    order: int = 0
    reads = ((0,),)

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        if not self.order:
            return xp.sinc(x)
        # The closed form cancels near 0, over a wider range the higher the order.
        u = xp.asarray(x * math.pi)
        near = abs(u) < 1 + self.order / 2
        small, large = xp.where(near, u, 0), xp.where(near, 1, u)
        y = xp.where(near, self._series(small), self._closed_form(xp, large))
        return y * math.pi**self.order

    def _series(self, u: Data) -> Data:
        """The derivative's Taylor series, from sin(u) / u = the integral of cos(u s) on [0, 1]."""
        total, power = 0 * u, 1
        for k in range(20 + 2 * self.order):
            if (k + self.order) % 2 == 0:
                total = total + power * ((-1) ** ((k + self.order) // 2) / (k + self.order + 1))
            power = power * u / (k + 1)
        return total

    def _closed_form(self, xp: Namespace, u: Data) -> Data:
        """The derivative by the recurrence that differentiating u f(u) = sin(u) gives."""
        sine, cosine = xp.sin(u), xp.cos(u)
        y = sine / u
        for k in range(1, self.order + 1):
            sine, cosine = cosine, -sine
            y = (sine - k * y) / u
        return y

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.bind(Sinc(self.order + 1), x)


TAN, ARCSIN, ARCCOS, ARCTAN, ARCTAN2 = Tan(), Arcsin(), Arccos(), Arctan(), Arctan2()
ARCSINH, ARCCOSH, ARCTANH, HYPOT = Arcsinh(), Arccosh(), Arctanh(), Hypot()
EXP2, LOG2, LOG10, CBRT, SINC = Exp2(), Log2(), Log10(), Cbrt(), Sinc()
ONE_MINUS_SQUARE, LORENTZIAN, DIRECTION = OneMinusSquare(), Lorentzian(), Direction()
