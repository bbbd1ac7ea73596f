"""Running sums, products and extremes along the last axis, and the product of many elements.

The derivative of any running result obeys a linear recurrence, and so does that of a recurrence.
No rule divides by an element, so all are right at zeros, to every order.
"""

from __future__ import annotations

from itertools import accumulate
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from algrad.algebra.arraytype import (
    ArrayType,
    Data,
    Namespace,
    V,
    count,
    dtype_of,
    result_dtype,
    shape_of,
)
from algrad.algebra.operation import (
    RESULT,
    Args,
    Cotangents,
    Flags,
    Operation,
    Tangents,
    all_batched,
    or_zeros,
)
from algrad.algebra.operations.analytic import GAP
from algrad.algebra.operations.arithmetic import CHAIN
from algrad.algebra.operations.reductions import Reduction
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Shape

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


def backwards(g: Algebra[V], x: V) -> V:
    """`x` reversed along its last axis."""
    return g.getitem(x, (..., slice(None, None, -1)))


def _shifted(g: Algebra[V], x: V, first: int) -> V:
    """`x` shifted one place along its last axis, with `first` shifted in."""
    start = g.full((*shape_of(x)[:-1], 1), first, dtype_of(x))
    return g.getitem(g.concat([start, x], -1), (..., slice(None, -1)))


def _columns(g: Algebra[V], x: V) -> list[V]:
    return [g.getitem(x, (..., i)) for i in range(shape_of(x)[-1])]


def check_alike(name: str, first: Shape, *others: Shape) -> None:
    for shape in others:
        unify(len(first), len(shape), f"{name} needs equal ranks, but {{a}} is not {{b}}")
        for m, n in zip(first, shape):
            unify(m, n, f"{name} needs equal sizes, but {{a}} is not {{b}}")


class AlongLastAxis(Operation):
    """An operation on each row separately. Its arguments and its result all have one shape."""

    def infer(self, *types: ArrayType) -> ArrayType:
        check_alike(self.name, *(of.shape for of in types))
        return ArrayType(types[0].shape, result_dtype(*types))

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(self, *all_batched(g, args, batched))


class Recurrence(AlongLastAxis):
    """`y[i] = a[i] * y[i - 1] + b[i]`, from `y[0] = b[0]`. Zero wins in the products."""

    reads = (0, RESULT), (0,)

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        check_alike(self.name, a.shape, b.shape)
        # Two steps are again one step, so the odd elements obey a recurrence of half the length.
        y = xp.asarray(b, dtype=xp.result_type(a, b), copy=True)
        if b.shape[-1] > 1:
            odd, before_odd = (..., slice(1, None, 2)), (..., slice(0, -1, 2))
            even, before_even = (..., slice(2, None, 2)), (..., slice(1, -1, 2))
            carry = CHAIN.evaluate(xp, a[odd], a[before_odd])
            y[odd] = self.evaluate(xp, carry, CHAIN.evaluate(xp, a[odd], b[before_odd]) + b[odd])
            y[even] += CHAIN.evaluate(xp, a[even], y[before_even])
        return y

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        driven = or_zeros(g, tangents[1], y)
        if tangents[0] is not None:
            driven = g.add(driven, g.chain(tangents[0], _shifted(g, y, 0)))
        return g.bind(self, args[0], driven)

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        total = self.backward(g, args[0], cotangent)
        return g.chain(total, _shifted(g, y, 0)) if wanted[0] else None, total

    def backward(self, g: Algebra[V], a: V, b: V) -> V:
        """The transpose in `b`: `y[i] = a[i + 1] * y[i + 1] + b[i]`."""
        return backwards(g, g.bind(self, _shifted(g, backwards(g, a), 0), backwards(g, b)))

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        ys: list[V] = []
        for carry, term in zip(_columns(g, a), _columns(g, b)):
            ys.append(g.add(g.chain(carry, ys[-1]), term) if ys else term)
        return g.stack(ys, -1) if ys else b


class Accumulation(AlongLastAxis):
    """`ufunc.accumulate`, in the argument's dtype."""

    ufunc: ClassVar[np.ufunc]

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return self.ufunc.accumulate(x, -1, x.dtype)

    def infer(self, *types: ArrayType) -> ArrayType:
        (x,) = types
        return ArrayType(x.shape, self.evaluate(np, np.ones(1, x.dtype)).dtype)

    def slopes(self, g: Algebra[V], x: V, y: V) -> tuple[V, V]:
        """The derivatives of `y[i]` with respect to `y[i - 1]` and to `x[i]`."""
        raise NotImplementedError

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        carry, own = self.slopes(g, args[0], y)
        return g.bind(RECURRENCE, carry, g.chain(tangents[0], own))

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        carry, own = self.slopes(g, args[0], y)
        return (g.chain(RECURRENCE.backward(g, carry, cotangent), own),)

    def expand(self, g: Algebra[V], x: V) -> V:
        ys = list(accumulate(_columns(g, x), getattr(g, self.ufunc.__name__)))
        return g.stack(ys, -1) if ys else x


class Cumsum(Accumulation):
    ufunc = np.add
    reads = ()

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return super().evaluate(xp, x) if xp is np else xp.cumulative_sum(x, axis=-1)

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        return g.bind(self, *tangents)

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return (backwards(g, g.bind(self, backwards(g, cotangent))),)


class Cumprod(Accumulation):
    ufunc = np.multiply

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return super().evaluate(xp, x) if xp is np else xp.cumulative_prod(x, axis=-1)

    def slopes(self, g: Algebra[V], x: V, y: V) -> tuple[V, V]:
        return x, _shifted(g, y, 1)


class Cummax(Accumulation):
    """The elements that tie for a running extreme share its derivative equally."""

    ufunc: ClassVar[np.ufunc] = np.maximum

    def slopes(self, g: Algebra[V], x: V, y: V) -> tuple[V, V]:
        unchanged, ties = (g.astype(g.equal(y, z), dtype_of(y)) for z in (_shifted(g, y, 0), x))
        own = g.divide(ties, g.bind(RECURRENCE, unchanged, ties))
        return g.subtract(1, own), own


class Cummin(Cummax):
    ufunc = np.minimum


class Cumlogaddexp(Accumulation):
    ufunc = np.logaddexp

    def slopes(self, g: Algebra[V], x: V, y: V) -> tuple[V, V]:
        lead = g.bind(GAP, x, _shifted(g, y, 0))
        lead = g.setitem(lead, (..., slice(1)), np.inf)
        return g.sigmoid(g.negative(lead)), g.sigmoid(lead)


class Prod(Reduction):
    ufunc = np.multiply
    reads = ((0,),)

    def as_rows(self, g: Algebra[V], x: V) -> tuple[V, list[int]]:
        """`x` with the reduced axes made into one last axis, and the permutation that was used."""
        shape = shape_of(x)
        kept = [axis for axis in range(len(shape)) if axis not in self.axes]
        order = [*kept, *self.axes]
        target = (*(shape[axis] for axis in kept), count(shape[axis] for axis in self.axes))
        return g.reshape(g.permute_dims(x, order), target), order

    def _product_of_others(self, g: Algebra[V], x: V) -> V:
        """For each element, the product of those before it and those after it."""
        rows, order = self.as_rows(g, x)
        before = g.bind(CUMPROD, _shifted(g, rows, 1))
        after = backwards(g, g.bind(CUMPROD, _shifted(g, backwards(g, rows), 1)))
        others = g.reshape(g.chain(before, after), [shape_of(x)[axis] for axis in order])
        return g.permute_dims(others, [order.index(axis) for axis in range(len(order))])

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        return g.sum(
            g.chain(tangents[0], self._product_of_others(g, args[0])), self.axes, self.keepdims
        )

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return (g.chain(self.restored(g, cotangent, args[0]), self._product_of_others(g, args[0])),)

    def expand(self, g: Algebra[V], x: V) -> V:
        rows = self.as_rows(g, x)[0]
        y = g.full(shape_of(rows)[:-1], 1, dtype_of(x))
        for column in _columns(g, rows):
            y = g.multiply(y, column)
        return g.reshape(y, self.kept_shape(x)) if self.keepdims else y


RECURRENCE, CUMSUM, CUMPROD = Recurrence(), Cumsum(), Cumprod()
CUMMAX, CUMMIN, CUMLOGADDEXP = Cummax(), Cummin(), Cumlogaddexp()
