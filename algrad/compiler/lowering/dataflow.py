"""Builds the nodes of one routine, and tracks each buffer's readers and last writer."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from algrad.algebra.arraytype import FLOAT, ArrayType, Data, DType
from algrad.algebra.indices import Span
from algrad.algebra.operations.layout import Broadcast
from algrad.algebra.program import Var
from algrad.compiler.emit.intrinsics import NATIVE, Copy, Kind, identity
from algrad.compiler.lowering.nodes import (
    Access,
    CallNode,
    HostCall,
    IndirectIndex,
    LoweredNode,
    MapNode,
    WriteNode,
)
from algrad.compiler.lowering.views import (
    ArrayBuffer,
    BufferView,
    Sizes,
    memory_order,
    new_view,
    row_major,
    squeezed,
)

# For each index array of a gather or scatter: its view, and the indexed axis's stride and size.
Picks = Sequence[tuple[BufferView, int, int]]

_LONGEST_SINGLE_SUM = 4096  # a float32 sum of more terms is accumulated in float64


class Dataflow:
    """Appends nodes in program order, with the dependencies that loop fusion must respect."""

    def __init__(self) -> None:
        self.nodes: list[LoweredNode] = []
        self._constants: dict[object, BufferView] = {}

    def constant(self, x: Data, dtype: DType) -> BufferView:
        key = id(x) if isinstance(x, np.ndarray) else (type(x), x or repr(x), dtype)
        if (view := self._constants.get(key)) is None:
            with np.errstate(over="ignore"):
                data = np.require(x, dtype, ["C", "A"])
            view = self._constants[key] = new_view(dtype, data.shape, data=data, writable=False)
        return view

    def map(
        self,
        kind: Kind,
        operands: Sequence[BufferView],
        shape: Sizes,
        dtype: DType,
        dtypes: tuple[DType, ...] | None = None,
        picks: Picks = (),
    ) -> BufferView:
        """Apply `kind` elementwise, to operands converted to `dtypes` (by default, `dtype`)."""
        buffer = ArrayBuffer(dtype, math.prod(shape))
        if buffer.size:
            reads = accesses = [_access(view, shape, picks) for view in operands]
            if picks:
                reads = accesses + [index.source for index in accesses[0].indices]
            dtypes = dtypes or (dtype,) * len(operands)
            self._add(
                MapNode(reads, squeezed(shape, shape), kind, accesses, dtypes, buffer), [buffer]
            )
        return BufferView(buffer, shape, row_major(shape), 0)

    def copy(self, view: BufferView, dtype: DType | None = None) -> BufferView:
        """A new contiguous array."""
        dtype = dtype or view.buffer.dtype
        if dtype in NATIVE:
            return self.map(Copy, [view], view.shape, dtype)
        self.copy_through_numpy(view, result := new_view(dtype, view.shape))
        return result

    def copy_through_numpy(self, source: BufferView, target: BufferView) -> None:
        args = [Var(ArrayType(source.shape, source.buffer.dtype))]
        self.call(HostCall([], Broadcast(target.shape), [source], [target], args=args))

    def pad(self, x: BufferView, index: Sequence[Span], shape: Sizes) -> BufferView:
        """A new array of `shape`, with `x` in the box that `index` selects."""
        result, domain = new_view(x.buffer.dtype, shape), squeezed(shape, shape)
        spans = [(int(start), int(length)) for (start, _, length), n in zip(index, shape) if n != 1]
        # Along an axis where `x` has one element any stride will do, and 1 makes a vector load.
        strides = tuple(
            1 if n == 1 else step for (_, n), step in zip(spans, squeezed(x.strides, shape))
        )
        offset = x.offset - sum(start * stride for (start, _), stride in zip(spans, strides))
        box = tuple((axis, at, at + n) for axis, (at, n) in enumerate(spans) if n != domain[axis])
        reads = [Access(x.buffer, x.buffer.writer, offset, strides, (), box)]
        self._add(
            MapNode(reads, domain, Copy, reads, (x.buffer.dtype,), result.buffer), [result.buffer]
        )
        return result

    def contiguous(self, view: BufferView) -> BufferView:
        return view if view.is_contiguous else self.copy(view)

    def typed(self, view: BufferView, dtype: DType) -> BufferView:
        return view if view.buffer.dtype == dtype else self.copy(view, dtype)

    def write(
        self,
        target: BufferView,
        value: BufferView,
        combine: str | None = None,
        picks: Picks = (),
        *,
        fresh: bool = False,
        disjoint: bool = False,
    ) -> None:
        """Change `target` in place. It is `disjoint` if no other write has the same elements."""
        if not target.size:
            return
        place, source = _access(target, target.shape, picks), _access(value, target.shape)
        last = place.writer
        both_add = isinstance(last, WriteNode) and combine == last.combine == "add"
        scatters = both_add and all(
            each.indices and each.strides == place.strides
            for each in (place, last.target)  # type: ignore[union-attr]
        )
        reads = [source, *(index.source for index in place.indices)]
        domain, readers = squeezed(target.shape, target.shape), list(target.buffer.readers)
        node = WriteNode(
            reads, domain, place, source, combine, fresh, disjoint or scatters, after=readers
        )
        self._add(node, [target.buffer])

    def reduce(self, combine: str, x: BufferView, axes: Sizes, dtype: DType) -> BufferView:
        """Reduce over `axes`, which are kept with size 1."""
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
        if shape == x.shape:
            return self.copy(x, dtype)
        order = memory_order([x], x.shape) or tuple(range(len(shape)))
        reduced = [axis in axes for axis in order if x.shape[axis] != 1]
        fresh = reduced == sorted(reduced) and x.size > 0
        if fresh:
            result = new_view(dtype, shape)
        else:
            long = dtype == np.float32 and x.size > _LONGEST_SINGLE_SUM * math.prod(shape)
            kept = FLOAT if long and combine == "add" else dtype
            result = self.copy(self.constant(identity(combine, kept), kept).broadcast(shape))
        target = result.broadcast(x.shape)
        self.write(target.permuted(order), x.permuted(order), combine, fresh=fresh)
        return result if result.buffer.dtype == dtype else self.copy(result, dtype)

    def call(self, node: CallNode) -> None:
        node.reads = [_access(view, view.shape) for view in node.inputs]
        node.after = [reader for view in node.results for reader in view.buffer.readers]
        self._add(node, [view.buffer for view in node.results])

    def _add(self, node: LoweredNode, written: list[ArrayBuffer]) -> None:
        for access in node.reads:
            if access.buffer.writable:
                access.buffer.readers.append(node)
        for buffer in written:
            buffer.writer, buffer.readers = node, []
        self.nodes.append(node)


def _access(view: BufferView, shape: Sizes, picks: Picks = ()) -> Access:
    """The view's elements, broadcast to `shape`."""
    if not shape and not picks:
        return Access(view.buffer, view.buffer.writer, view.offset, (), ())
    buffer, _, strides, offset = view.broadcast(shape)
    indices = []
    for positions, stride, size in picks:
        data = positions.buffer.data
        if data is not None and data.size == 1 and -size <= data.item() < size:
            offset += data.item() % size * stride
        else:
            indices.append(IndirectIndex(_access(positions, shape), stride, size))
    return Access(buffer, buffer.writer, offset, squeezed(strides, shape), tuple(indices))
