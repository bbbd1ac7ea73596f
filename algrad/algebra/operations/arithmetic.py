"""Sums, products, quotients and powers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from algrad.algebra.arraytype import (
    WEAK_TYPES,
    Data,
    Namespace,
    V,
    dtype_of,
    shape_of,
)
from algrad.algebra.operation import RESULT, Args, Cotangents, Elementwise, Flags

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

# For speed, the commonest of these write out the `vjp` that `Elementwise` would derive. They
# evaluate with Python's operators, which are fastest on NumPy's scalars and keep Python's weak.


class Add(Elementwise):
    reads = ()

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        return a + b

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return t

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return cotangent, cotangent


class Subtract(Elementwise):
    reads = ()

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        return a - b

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.negative(t) if i else t

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return cotangent, _negated(g, cotangent, args[1]) if wanted[1] else None


class Negative(Elementwise):
    reads = ()

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return -x

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.negative(t)

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.multiply(-1, x)


class Multiply(Elementwise):
    reads = (1,), (0,)

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        return a * b

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        return args[1 - i]

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return (
            g.chain(cotangent, args[1]) if wanted[0] else None,
            g.chain(cotangent, args[0]) if wanted[1] else None,
        )


class Divide(Elementwise):
    reads = (1,), (1, RESULT)

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        if type(a) in WEAK_TYPES and type(b) in WEAK_TYPES:
            return np.divide(a, b).item()  # an infinity, not ZeroDivisionError
        return a / b

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        # The textbook's b**2 overflows long before the derivative does.
        quotient = g.chain_divide(t, args[1])
        return g.negative(g.chain(quotient, y)) if i else quotient

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        quotient = g.chain_divide(cotangent, args[1])
        return quotient, _negated(g, g.chain(quotient, y), args[1]) if wanted[1] else None


class Chain(Multiply):
    """The product of the chain rule, in which zero times anything is zero."""

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        y = a * b
        if _is_finite_nonzero_number(b) or not may_hold_nan(xp, y):
            return y
        return _zero_where(xp, (a == 0) | (b == 0), y)

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.multiply(a, b)


class ChainDivide(Divide):
    """`chain(a, 1 / b)` with a single rounding."""

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        y = super().evaluate(xp, a, b)
        if _is_finite_nonzero_number(b) or not may_hold_nan(xp, y):
            return y
        return _zero_where(xp, (a == 0) | (abs(b) == math.inf), y)

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.divide(a, b)


class Square(Elementwise):
    reads = ((0,),)

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return x * x

    def slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.multiply(2, x)

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.multiply(x, x)


class Reciprocal(Elementwise):
    reads = ((RESULT,),)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.negative(g.chain(g.chain(t, y), y))

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.divide(1, x)


class Pow(Elementwise):
    reads = (0, 1), (0, RESULT)

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        if type(a) in WEAK_TYPES and type(b) in WEAK_TYPES:
            if isinstance(a, int) and isinstance(b, int) and (a or b >= 0):
                return a**b
            # A negative base gives NaN here, where Python would give a complex number.
            return np.power(1.0 * a, b).item()
        return a**b

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V | complex:
        # `chain` gives x**0 the slope 0 at x = 0, and 0**p the slope 0 in p.
        a, b = args
        if i == 1:
            return g.chain(y, g.log(g.astype(a, dtype_of(y))))
        if _is_python_number(b):
            # Where b - 1 would round, it is left to the algebra, which may have more digits.
            return b and g.chain(g.pow(a, b - 1 if b - 1 + 1 == b else g.subtract(b, 1)), b)
        b = g.astype(b, dtype_of(y))
        return g.chain(g.pow(a, g.subtract(b, 1)), b)


class FloorDivide(Elementwise):
    differentiable = False


class Remainder(Elementwise):
    reads = (), (0, 1)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.negative(g.chain(t, g.bind(FLOOR_DIVIDE, *args))) if i else t


def _negated(g: Algebra[V], cotangent: V, x: V) -> V:
    """Minus the cotangent of `x`, summed first: there are then fewer elements to negate."""
    if getattr(cotangent, "shape", ()) != getattr(x, "shape", ()):
        cotangent = g.unbroadcast(cotangent, shape_of(x))
    return g.negative(cotangent)


def may_hold_nan(xp: Namespace, y: Data) -> bool:
    """A cheap test for NaN. On another device it would have to synchronise, so it says yes."""
    if xp is not np:
        return True
    if type(y) is np.ndarray:
        # Both of these pass a NaN on, without the array of flags that `isnan` makes.
        y = np.vdot(y, y) if y.size < 4096 else y.max()
    return bool(y != y)


def with_zero_winning(
    xp: Namespace, product: Callable[[Data, Data], Data], a: Data, b: Data, y: Data
) -> Data:
    """Correct `y = product(a, b)`, a sum of products, so that each term with a zero factor is zero.

    Applied to arrays of flags, `product` counts the terms of each kind that an element has.
    """
    if not xp.any(xp.isnan(y)):
        return y

    def has_term(left: Data, right: Data) -> Data:
        return product(xp.astype(left, xp.float32), xp.astype(right, xp.float32)) > 0

    finite_a, finite_b = xp.isfinite(a), xp.isfinite(b)
    total = product(
        xp.where(finite_a, a, xp.zeros_like(a)), xp.where(finite_b, b, xp.zeros_like(b))
    )
    if xp.isdtype(y.dtype, "complex floating"):  # a complex infinity has no sign
        return xp.where(has_term(~finite_a, b != 0) | has_term(a != 0, ~finite_b), y, total)
    for sign in (1.0, -1.0):
        c = sign * b
        infinite = has_term(a == math.inf, c > 0) | has_term(a == -math.inf, c < 0)
        infinite = infinite | has_term(a > 0, c == math.inf) | has_term(a < 0, c == -math.inf)
        total = total + xp.where(infinite, xp.full_like(y, sign * math.inf), xp.zeros_like(y))
    return xp.where(has_term(a != a, b != 0) | has_term(a != 0, b != b), y, total)


def _is_python_number(x: object) -> TypeGuard[complex]:
    return type(x) in WEAK_TYPES


def _is_finite_nonzero_number(x: Data) -> bool:
    return type(x) in (int, float) and 0 < abs(x) < math.inf


def _zero_where(xp: Namespace, condition: Data, y: Data) -> Data:
    if type(y) in WEAK_TYPES:
        return type(y)(0) if condition else y
    return xp.where(condition, xp.zeros_like(y), y)


ADD, SUBTRACT, NEGATIVE, MULTIPLY, DIVIDE = Add(), Subtract(), Negative(), Multiply(), Divide()
CHAIN, CHAIN_DIVIDE = Chain(), ChainDivide()
SQUARE, RECIPROCAL, POW = Square(), Reciprocal(), Pow()
FLOOR_DIVIDE, REMAINDER = FloorDivide(), Remainder()
