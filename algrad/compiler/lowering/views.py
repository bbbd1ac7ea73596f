"""Blocks of memory, and strided views of them. Slices, transposes and broadcasts cost nothing."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from algrad.algebra.arraytype import Data, DType
from algrad.algebra.indices import Span

if TYPE_CHECKING:
    from algrad.compiler.lowering.nodes import LoweredNode

Sizes: TypeAlias = tuple[int, ...]
# The unpadded region of a padded load, as (axis, start, stop). Outside it a load gives -0.0.
Box: TypeAlias = tuple[tuple[int, int, int], ...]


@dataclass(eq=False, slots=True)
class ArrayBuffer:
    """A constant's `data`, the array at a `slot` of the caller's frame, or else a temporary."""

    dtype: DType
    size: int
    data: Data = None
    slot: int | None = None
    writable: bool = True
    # While a program is lowered: what last wrote to it, and what has read it since.
    writer: LoweredNode | None = None
    readers: list[LoweredNode] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


class BufferView(NamedTuple):
    """A strided view of a buffer. Strides and the offset count elements, not bytes."""

    buffer: ArrayBuffer
    shape: Sizes
    strides: Sizes
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return squeezed(self.strides, self.shape) == row_major(squeezed(self.shape, self.shape))

    @property
    def is_whole(self) -> bool:
        return self.size == self.buffer.size and self.is_contiguous

    def sliced(self, index: Data) -> BufferView:
        shape: list[Data] = []
        strides, offset, source = [], self.offset, iter(self.strides)
        for entry in index:
            stride = 0 if entry is None else next(source)
            if entry is None or type(entry) is Span:
                start, step, length = entry or (0, 1, 1)
                shape.append(length)
                strides.append(stride * step)
                offset += stride * start
            else:
                offset += stride * entry
        return BufferView(self.buffer, tuple(shape), tuple(strides), offset)

    def permuted(self, axes: Sizes) -> BufferView:
        shape, strides = (tuple(each[i] for i in axes) for each in (self.shape, self.strides))
        return BufferView(self.buffer, shape, strides, self.offset)

    def broadcast(self, shape: Sizes) -> BufferView:
        if shape == self.shape:
            return self
        kept = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides)]
        return BufferView(
            self.buffer, shape, (0,) * (len(shape) - len(kept)) + tuple(kept), self.offset
        )

    def reshaped(self, shape: Sizes) -> BufferView | None:
        """The view with a new shape, or None where the elements must be copied."""
        if self.is_contiguous or 0 in shape:
            return BufferView(self.buffer, shape, row_major(shape), self.offset)
        sizes, (steps,) = coalesced(self.shape, [self.strides])
        runs, strides = list(zip(sizes, steps)), []
        for n in reversed(shape):
            length, stride = runs.pop() if n != 1 else (1, 0)
            if length % n:
                return None
            strides.append(stride)
            if length > n:
                runs.append((length // n, stride * n))
        return BufferView(self.buffer, shape, tuple(strides[::-1]), self.offset)


def new_view(dtype: DType, shape: Sizes, **options: Data) -> BufferView:
    return BufferView(ArrayBuffer(dtype, math.prod(shape), **options), shape, row_major(shape))


@lru_cache(maxsize=1024)
def row_major(shape: Sizes) -> Sizes:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def squeezed(items: Sizes, shape: Sizes) -> Sizes:
    """The items for the axes whose size is not 1."""
    return tuple([item for item, n in zip(items, shape) if n != 1]) if 1 in shape else items


def memory_order(views: list[BufferView], shape: Sizes) -> Sizes | None:
    """The axes by falling stride, if the full-size views share an order other than C's."""
    orders = set()
    for view in views:
        if view.shape == shape and all(squeezed(view.strides, shape)):
            falling = sorted((-abs(stride), axis) for axis, stride in enumerate(view.strides))
            orders.add(tuple(axis for _, axis in falling if shape[axis] != 1))
    if len(orders) != 1 or list(order := orders.pop()) == sorted(order):
        return None
    return (*order, *(axis for axis, n in enumerate(shape) if n == 1))


def coalesced(shape: Sizes, strides: list[Sizes]) -> tuple[Sizes, list[Sizes]]:
    """Coalesce axes: merge neighbours wherever all `strides` allow, and drop those of size 1."""
    sizes: list[int] = []
    axes: list[int] = []
    for axis, n in enumerate(shape):
        if n == 1:
            continue
        if axes and all(each[axes[-1]] == each[axis] * n for each in strides):
            sizes[-1], axes[-1] = sizes[-1] * n, axis
        else:
            sizes.append(n)
            axes.append(axis)
    return tuple(sizes), [tuple([each[axis] for axis in axes]) for each in strides]
