"""Reading and writing parts of an array. A write gives a new array."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Generic

import numpy as np

from algrad.algebra.arraytype import (
    BOOL,
    INT,
    ArrayType,
    Data,
    Namespace,
    Operand,
    V,
    broadcast_shapes,
    check_broadcasts,
    count,
    dtype_of,
    padded,
    shape_of,
)
from algrad.algebra.indices import Basic, Span, numpy_key, selected_shape
from algrad.algebra.operation import (
    Args,
    Flags,
    Linear,
    Operation,
    Tangents,
    aligned,
    all_batched,
    batch_size,
    or_zeros,
)
from algrad.errors import IndexShapeError
from algrad.shapes.constraints import at_most, unknown_length
from algrad.shapes.sizes import Dim, Shape

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

_MOST_ARGUMENTS = 66  # an index for each of NumPy's 64 axes, a target and a value


@dataclass(unsafe_hash=True)
class Write(Operation):
    """Sets or adds to a part of its first argument, from its second, which has the same dtype."""

    add: bool = field(kw_only=True, default=False)
    # Set only by code that knows that nothing else can see the first argument's buffer.
    in_place: bool = field(kw_only=True, default=False, repr=False)

    def evaluate(self, xp: Namespace, x: Data, v: Data, *indices: Data) -> Data:
        y = self.target(x)
        self.write(y, v, *indices)
        return y

    def target(self, x: Data) -> Data:
        """The ndarray to write into: `x` itself where that is allowed, or else a copy."""
        reuse = self.in_place and type(x) is np.ndarray and x.flags.writeable
        return x if reuse else np.array(x, order="C")

    def write(self, y: Data, v: Data, *indices: Data) -> None:
        """Change the ndarray `y`."""
        raise NotImplementedError

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V | None:
        if self.add and tangents[1] is None:
            return tangents[0]
        x, v = (or_zeros(g, t, like) for t, like in zip(tangents[:2], args))
        return g.bind(self, x, v, *args[2:])


@dataclass(slots=True)
class Patch(Generic[V]):
    """A sparse cotangent: the write `op(target, *args)`, which the sweep makes in place if it can.

    With no `target`, it adds to the cotangent accumulated so far, so that the gradient of a loop
    over n elements costs O(n).
    """

    op: Write
    args: Sequence[Operand[V]]
    target: V | None = None


@dataclass(unsafe_hash=True)
class Slice(Linear):
    """Basic indexing. `copy` asks for a result that does not hold on to the argument's buffer."""

    index: Basic
    copy: bool = field(default=False, compare=False, repr=False)

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        y = (x if hasattr(x, "shape") else np.asarray(x))[numpy_key(self.index)]
        return y.copy() if self.copy and type(y) is np.ndarray else y

    def infer(self, x: ArrayType) -> ArrayType:
        return ArrayType(selected_shape(self.index), x.dtype)

    def transpose(self, g: Algebra[V], cotangent: V, x: V) -> Patch[V]:
        return Patch(Update(self.index, add=True), (cotangent,))

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(Slice((Span(0, 1, shape_of(args[0])[0]), *self.index), self.copy), *args)


@dataclass(unsafe_hash=True)
class Update(Write):
    """A write through a basic index."""

    index: Basic
    reads = ()

    def write(self, y: Data, v: Data, *indices: Data) -> None:
        if self.add:
            y[numpy_key(self.index)] += v
        else:
            y[numpy_key(self.index)] = v

    def infer(self, x: ArrayType, v: ArrayType) -> ArrayType:
        check_broadcasts(v.shape, selected_shape(self.index), "assignment")
        return ArrayType(x.shape, x.dtype)

    def vjp(
        self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags
    ) -> Sequence[V | Patch[V] | None]:
        part = g.bind(Slice(self.index, copy=True), cotangent) if wanted[1] else None
        if self.add:
            return cotangent, part
        return Patch(Update(self.index), (dtype_of(y).type(0),), cotangent), part

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        x, v = all_batched(g, args, batched)
        size, *rest = shape_of(v)
        v = g.reshape(v, (size, *padded(tuple(rest), len(selected_shape(self.index)))))
        return g.bind(replace(self, index=(Span(0, 1, size), *self.index)), x, v)


@dataclass(unsafe_hash=True)
class Gather(Operation):
    """Indexing by integer arrays, one for each of the consecutive axes from `axis`."""

    axis: int
    reads = (range(1, _MOST_ARGUMENTS),)

    def evaluate(self, xp: Namespace, x: Data, *indices: Data) -> Data:
        if len(indices) == 1 and 0 not in x.shape:  # `take` does not check an empty array's indices
            return xp.take(x, indices[0], axis=self.axis)
        return x[(slice(None),) * self.axis + indices]

    def infer(self, x: ArrayType, *indices: ArrayType) -> ArrayType:
        return ArrayType(gathered_shape(x.shape, self.axis, indices), x.dtype)

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        return g.bind(self, tangents[0], *args[1:])

    def vjp(
        self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags
    ) -> Sequence[V | Patch[V] | None]:
        patch: Patch[V] = Patch(Scatter(self.axis, add=True), (cotangent, *args[1:]))
        return patch, *[None] * len(args[1:])

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        x, *indices = args
        if not any(batched[1:]):
            return g.bind(Gather(self.axis + 1), x, *indices)
        indices = aligned(g, indices, batched[1:])
        if batched[0]:
            indices.insert(0, _positions_in_batch(g, indices, shape_of(x)[0]))
            x = g.moveaxis(x, 0, self.axis)
        return g.moveaxis(g.bind(self, x, *indices), self.axis, 0)


@dataclass(unsafe_hash=True)
class Scatter(Write):
    """A write through the indices of a `Gather`. If an index repeats, the last set wins."""

    axis: int
    reads = (range(2, _MOST_ARGUMENTS),) * 2

    def write(self, y: Data, v: Data, *indices: Data) -> None:
        key: Data = (slice(None),) * self.axis + indices
        if self.add:
            np.add.at(y, key, v)
        else:
            y[key] = v

    def infer(self, x: ArrayType, v: ArrayType, *indices: ArrayType) -> ArrayType:
        check_broadcasts(v.shape, gathered_shape(x.shape, self.axis, indices), "assignment")
        return ArrayType(x.shape, x.dtype)

    def vjp(
        self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags
    ) -> Sequence[V | Patch[V] | None]:
        indices = args[2:]
        part = g.bind(Gather(self.axis), cotangent, *indices) if wanted[1] else None
        if self.add:
            return cotangent, part, *[None] * len(indices)
        if part is not None and any(map(shape_of, indices)):
            stop = self.axis + len(indices)
            last = g.bind(LastWrite(shape_of(y)[self.axis : stop]), *indices)
            part = g.where(
                g.reshape(last, shape_of(last) + (1,) * len(shape_of(y)[stop:])), part, 0
            )
        cleared = Patch(Scatter(self.axis), (dtype_of(y).type(0), *indices), cotangent)
        return cleared, part, *[None] * len(indices)

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        x, v = all_batched(g, args, batched)[:2]
        size, indices = shape_of(x)[0], args[2:]
        index_rank = max(len(shape_of(i)) - bool(flag) for i, flag in zip(indices, batched[2:]))
        rank = len(shape_of(x)) - 1 - len(indices) + index_rank
        v = g.reshape(v, (size, *padded(shape_of(v)[1:], rank)))
        if not any(batched[2:]):
            return g.bind(replace(self, axis=self.axis + 1), x, v, *indices)
        indices = aligned(g, indices, batched[2:])
        x, v = g.moveaxis(x, 0, self.axis), g.moveaxis(v, 0, self.axis)
        y = g.bind(self, x, v, _positions_in_batch(g, indices, size), *indices)
        return g.moveaxis(y, self.axis, 0)


@dataclass(unsafe_hash=True)
class LastWrite(Operation):
    """For each index into axes of the given `sizes`, whether it is the last of its duplicates."""

    sizes: Shape
    differentiable = False

    def evaluate(self, xp: Namespace, *indices: Data) -> Data:
        places = np.ravel_multi_index(indices, self.sizes, mode="wrap")
        last = np.zeros(places.size, bool)
        last[places.size - 1 - np.unique(places.ravel()[::-1], return_index=True)[1]] = True
        return last.reshape(places.shape)

    def infer(self, *indices: ArrayType) -> ArrayType:
        return ArrayType(broadcast_shapes(*(i.shape for i in indices)), BOOL)

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        size = batch_size(args, batched)
        indices = aligned(g, args, batched)
        return g.bind(
            LastWrite((size, *self.sizes)), _positions_in_batch(g, indices, size), *indices
        )


class Nonzero(Operation):
    """Where an array is not zero: a tuple of index arrays, whose length depends on the data."""

    differentiable = False

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return tuple(xp.nonzero(x))

    def infer(self, x: ArrayType) -> tuple[ArrayType, ...]:
        return (ArrayType((unknown_length(count(x.shape)),), INT),) * x.ndim


def gathered_shape(shape: Shape, axis: int, indices: Sequence[ArrayType]) -> Shape:
    middle = broadcast_shapes(*(i.shape for i in indices), name="indexing by several arrays")
    if count(middle) != 0:
        for n in shape[axis : axis + len(indices)]:
            at_most(1, n, "an axis of size {b} has nothing to index", error=IndexShapeError)
    return (*shape[:axis], *middle, *shape[axis + len(indices) :])


def _positions_in_batch(g: Algebra[V], indices: Args[V], size: Dim) -> V:
    rank = max(len(shape_of(i)) for i in indices)
    return g.reshape(g.arange(size), (size, *[1] * (rank - 1)))


NONZERO = Nonzero()
