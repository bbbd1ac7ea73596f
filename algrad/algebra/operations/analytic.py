"""Exponentials, logarithms, roots, and circular and hyperbolic functions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy import ndarray

from algrad.algebra.arraytype import ArrayType, Data, Namespace, V
from algrad.algebra.operation import RESULT, Args, Elementwise
from algrad.algebra.operations.arithmetic import Subtract, may_hold_nan

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Exp(Elementwise):
    reads = ((RESULT,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return y


class Expm1(Elementwise):
    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        # y + 1 loses every digit for very negative x.
        return g.exp(x)

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.subtract(g.exp(x), 1)


class Finite(Elementwise):
    """The identity, except that +inf becomes NaN.

    If `x` has overflowed, the true slope `1 / x` is tiny but not zero. A computed zero would win in
    `chain` against the huge slope before it, and `log(1 + exp(x))` would seem flat.
    """

    reads = ()

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        if xp is not np:
            return xp.where(x == math.inf, math.nan, x)
        top = np.maximum.reduce(x, None, initial=0) if type(x) is ndarray else x
        if top.real < math.inf:
            return x
        return math.nan if type(x) is float else np.where(x == math.inf, math.nan, x)[()]

    def infer(self, x: ArrayType) -> ArrayType:
        return x

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return t

    def expand(self, g: Algebra[V], x: V) -> V:
        return x


class Log(Elementwise):
    reads = ((0,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.chain_divide(t, g.bind(FINITE, args[0]))


class Log1p(Elementwise):
    reads = ((0,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.chain_divide(t, g.add(1, g.bind(FINITE, args[0])))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.log(g.add(1, x))


class Sqrt(Elementwise):
    reads = ((RESULT,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.chain_divide(t, g.multiply(2, g.bind(FINITE, y)))


class Sin(Elementwise):
    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.cos(x)


class Cos(Elementwise):
    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.negative(g.sin(x))


class Sinh(Elementwise):
    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.cosh(x)


class Cosh(Elementwise):
    reads = ((0,),)

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.sinh(x)


class Tanh(Elementwise):
    reads = ((0, RESULT),)  # the fast path reads the result

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        # 1 - y**2 loses every digit in the tails.
        return g.bind(SECH2, x)


class Sech2(Elementwise):
    """The slope of tanh."""

    reads = ((0, RESULT),)

    @np.errstate(all="ignore")
    def evaluate(self, xp: Namespace, x: Data) -> Data:
        y = 1 / xp.cosh(x)
        return y * y

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.multiply(g.multiply(-2, y), g.tanh(x))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.subtract(1, g.square(g.tanh(x)))


class Sigmoid(Elementwise):
    reads = ((0, RESULT),)

    @np.errstate(over="ignore")
    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return 1 / (1 + xp.exp(-1.0 * x))

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        # y * (1 - y) loses every digit for large x.
        return g.multiply(y, g.sigmoid(g.negative(x)))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.reciprocal(g.add(1, g.exp(g.negative(x))))


class Logaddexp(Elementwise):
    reads = (0, 1), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        # exp(x - y) is 1, not 1/2, for equal arguments so large that y rounds to them.
        return g.sigmoid(g.bind(GAP, args[i], args[1 - i]))

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.log(g.add(g.exp(a), g.exp(b)))


class Gap(Subtract):
    """A difference that is zero between equal infinities."""

    @np.errstate(invalid="ignore")
    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        y = xp.subtract(a, b)
        return xp.where(a == b, xp.zeros_like(y), y) if may_hold_nan(xp, y) else y

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.subtract(a, b)


EXP, EXPM1, LOG, LOG1P, SQRT = Exp(), Expm1(), Log(), Log1p(), Sqrt()
SIN, COS, SINH, COSH, TANH, SECH2 = Sin(), Cos(), Sinh(), Cosh(), Tanh(), Sech2()
SIGMOID, LOGADDEXP, GAP, FINITE = Sigmoid(), Logaddexp(), Gap(), Finite()
