"""Operations that move elements without changing them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import (
    INT,
    ArrayType,
    Data,
    Namespace,
    V,
    check_broadcasts,
    padded,
    result_dtype,
    shape_of,
)
from algrad.algebra.indices import Span, whole
from algrad.algebra.operation import (
    Args,
    Cotangents,
    Flags,
    Linear,
    Operation,
    all_batched,
)
from algrad.algebra.operations.indexing import Slice
from algrad.errors import ShapeError
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Dim, Shape

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


@dataclass(unsafe_hash=True)
class Reshape(Linear):
    shape: Shape

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return x.reshape(self.shape) if type(x) is np.ndarray else xp.reshape(x, self.shape)

    def infer(self, x: ArrayType) -> ArrayType:
        wanted = ArrayType(self.shape, x.dtype)
        message = f"reshape to {wanted} must keep every element, but {{a}} is not {{b}}"
        unify(x.size, wanted.size, message)
        return wanted

    def transpose(self, g: Algebra[V], cotangent: V, x: V) -> V:
        return g.bind(Reshape(shape_of(x)), cotangent)

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(Reshape((shape_of(args[0])[0], *self.shape)), *args)


@dataclass(unsafe_hash=True)
class Permute(Linear):
    axes: tuple[int, ...]

    @property
    def inverse(self) -> Permute:
        return Permute(tuple(map(self.axes.index, range(len(self.axes)))))

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return x.transpose(self.axes) if type(x) is np.ndarray else xp.permute_dims(x, self.axes)

    def infer(self, x: ArrayType) -> ArrayType:
        if len(self.axes) != x.ndim:
            raise ShapeError(f"a transpose must name all {x.ndim} axes, but it names {self.axes}")
        return ArrayType(tuple(x.shape[axis] for axis in self.axes), x.dtype)

    def transpose(self, g: Algebra[V], cotangent: V, x: V) -> V:
        return g.bind(self.inverse, cotangent)

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(Permute((0, *(axis + 1 for axis in self.axes))), *args)


@dataclass(unsafe_hash=True)
class Broadcast(Linear):
    shape: Shape

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return xp.broadcast_to(x, self.shape)

    def infer(self, x: ArrayType) -> ArrayType:
        wanted = ArrayType(self.shape, x.dtype)
        check_broadcasts(x.shape, self.shape, f"broadcasting to {wanted}")
        return wanted

    def transpose(self, g: Algebra[V], cotangent: V, x: V) -> V:
        return g.unbroadcast(cotangent, shape_of(x))

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        size, *rest = shape_of(args[0])
        x = g.reshape(args[0], (size, *padded(tuple(rest), len(self.shape))))
        return g.bind(Broadcast((size, *self.shape)), x)


@dataclass(unsafe_hash=True)
class Concat(Linear):
    axis: int

    def evaluate(self, xp: Namespace, *xs: Data) -> Data:
        return xp.concat(xs, axis=self.axis)

    def infer(self, *xs: ArrayType) -> ArrayType:
        shape = list(xs[0].shape)
        for x in xs[1:]:
            if x.ndim != len(shape):
                raise ShapeError(f"joining needs equal ranks, but {x.ndim} is not {len(shape)}")
            for axis, n in enumerate(x.shape):
                message = (
                    f"joining along axis {self.axis} needs equal sizes on axis {axis}, "
                    "but {a} is not {b}"
                )
                joined = axis == self.axis
                shape[axis] = shape[axis] + n if joined else unify(shape[axis], n, message)
        return ArrayType(tuple(shape), result_dtype(*xs))

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        parts = self.parts(*map(shape_of, args))
        return [g.bind(part, cotangent) if flag else None for part, flag in zip(parts, wanted)]

    def parts(self, *shapes: Shape) -> list[Slice]:
        """The slices that take arrays of these shapes out of the joined one."""
        index, parts = list(whole(shapes[0])), []
        start: Dim = 0
        for shape in shapes:
            index[self.axis] = Span(start, 1, shape[self.axis])
            parts.append(Slice(tuple(index)))
            start += shape[self.axis]
        return parts

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(Concat(self.axis + 1), *all_batched(g, args, batched))


@dataclass(unsafe_hash=True)
class Arange(Operation):
    """The integers below `length`, which may be a named size."""

    length: Dim
    differentiable = False

    def evaluate(self, xp: Namespace) -> Data:
        return xp.arange(self.length, dtype=xp.int64)

    def infer(self) -> ArrayType:
        return ArrayType((self.length,), INT)
