"""Operations that combine the elements along axes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from algrad.algebra.arraytype import (
    BOOL,
    INT,
    ArrayType,
    Data,
    DType,
    Namespace,
    V,
    dtype_of,
    shape_of,
)
from algrad.algebra.operation import RESULT, Args, Cotangents, Flags, Linear, Operation
from algrad.shapes.constraints import at_most
from algrad.shapes.sizes import Shape

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


@dataclass(unsafe_hash=True)
class Reduction(Operation):
    """A reduction by `ufunc` over `axes`, which are sorted and not negative."""

    axes: tuple[int, ...]
    keepdims: bool = False

    ufunc: ClassVar[np.ufunc]
    has_identity: ClassVar[bool] = True

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        if xp is np:  # without the layers of Python that `np.sum` has
            return self.ufunc.reduce(x, self.axes, keepdims=self.keepdims)
        return getattr(xp, self.name)(x, axis=self.axes, keepdims=self.keepdims)

    def result_dtype(self, dtype: DType) -> DType:
        result: DType = self.ufunc.reduce(np.ones(1, dtype)).dtype
        return result

    def infer(self, x: ArrayType) -> ArrayType:
        if not self.has_identity:
            for axis in self.axes:
                message = f"{self.name} needs an element, but axis {axis} has {{b}}"
                at_most(1, x.shape[axis], message)
        return ArrayType(self.result_shape(x), self.result_dtype(x.dtype))

    def result_shape(self, x: object) -> Shape:
        if self.keepdims:
            return self.kept_shape(x)
        return tuple(n for axis, n in enumerate(shape_of(x)) if axis not in self.axes)

    def kept_shape(self, x: object) -> Shape:
        """The shape of the result if `keepdims` were set."""
        return tuple(1 if axis in self.axes else n for axis, n in enumerate(shape_of(x)))

    def restored(self, g: Algebra[V], y: V, x: V) -> V:
        """`y`, which has the result's shape, reshaped so that it broadcasts against `x`."""
        leading = not self.axes or self.axes[-1] == len(self.axes) - 1
        return y if self.keepdims or leading else g.reshape(y, self.kept_shape(x))

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(replace(self, axes=tuple(axis + 1 for axis in self.axes)), *args)


class Sum(Reduction, Linear):
    ufunc = np.add

    def transpose(self, g: Algebra[V], cotangent: V, x: V) -> V:
        return g.broadcast_to(self.restored(g, cotangent, x), shape_of(x))


class Extreme(Reduction):
    """The elements that tie for the extreme share its derivative equally."""

    has_identity = False
    reads = ((0, RESULT),)

    def loses(self, g: Algebra[V], x: V, y: V) -> V:
        """Where an element of `x` falls short of the extreme `y`."""
        raise NotImplementedError

    def _winners(self, g: Algebra[V], x: V, y: V) -> tuple[V, V]:
        """Which elements lose, and how many tie for each extreme."""
        # Where the extreme is NaN nothing loses and nothing wins, so the derivative is not finite.
        y = self.restored(g, y, x)
        ties = g.astype(g.equal(x, y), dtype_of(y))
        return self.loses(g, x, y), g.bind(Sum(self.axes, self.keepdims), ties)

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        loses, winners = self._winners(g, args[0], y)
        share = self.restored(g, g.chain_divide(cotangent, winners), args[0])
        return (g.where(loses, 0, share),)

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        loses, winners = self._winners(g, args[0], y)
        total = g.bind(Sum(self.axes, self.keepdims), g.where(loses, 0, tangents[0]))
        return g.chain_divide(total, winners)


class Max(Extreme):
    ufunc = np.maximum

    def loses(self, g: Algebra[V], x: V, y: V) -> V:
        return g.less(x, y)


class Min(Extreme):
    ufunc = np.minimum

    def loses(self, g: Algebra[V], x: V, y: V) -> V:
        return g.less(y, x)


class Any(Reduction):
    ufunc: ClassVar[np.ufunc] = np.logical_or
    differentiable = False

    def result_dtype(self, dtype: DType) -> DType:
        return BOOL


class All(Any):
    ufunc = np.logical_and


class Argmax(Reduction):
    """The position of the first maximum along one axis."""

    differentiable = False
    has_identity = False

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return getattr(xp, self.name)(x, axis=self.axes[0], keepdims=self.keepdims)

    def result_dtype(self, dtype: DType) -> DType:
        return INT


class Argmin(Argmax): ...
