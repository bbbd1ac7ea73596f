"""Makes the nodes of one routine, and keeps track of who has read and written each buffer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, DType
from algrad.algebra.operations.layout import Broadcast
from algrad.algebra.program import Var
from algrad.compiler.emit.formulas import NATIVE, identity
from algrad.compiler.nodes import Access, Call, Host, Index, Map, Node, Write
from algrad.compiler.views import Buffer, Sizes, View, new_view, solid

# An index array over a view's shape, with the stride and the size of the axis that it picks from.
Picks = Sequence[tuple[View, int, int]]


class Dataflow:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._constants: dict[object, View] = {}

    def constant(self, x: Data, dtype: DType) -> View:
        key = id(x) if isinstance(x, np.ndarray) else (type(x), x or repr(x), dtype)
        if (view := self._constants.get(key)) is None:
            with np.errstate(over="ignore"):
                data = np.require(x, dtype, ["C", "A"])
            view = self._constants[key] = new_view(dtype, data.shape, data=data, writable=False)
        return view

    def map(
        self,
        name: str,
        operands: Sequence[View],
        shape: Sizes,
        dtype: DType,
        dtypes: tuple[DType, ...] | None = None,
        picks: Picks = (),
    ) -> View:
        """A new array. The operands are first converted to `dtypes`: by default, to the result's."""
        result = new_view(dtype, shape)
        if result.buffer.size:
            accesses = [_access(view.broadcast(shape), picks) for view in operands]
            reads = accesses + [index.source for index in accesses[0].indices]
            dtypes = dtypes or (dtype,) * len(operands)
            node = Map(reads, solid(shape, shape), name, accesses, dtypes, result.buffer)
            self._add(node, [result.buffer])
        return result

    def copy(self, view: View, dtype: DType | None = None) -> View:
        """A new contiguous array."""
        dtype = dtype or view.buffer.dtype
        if dtype in NATIVE:
            return self.map("copy", [view], view.shape, dtype)
        result, args = new_view(dtype, view.shape), [Var(ArrayType(view.shape, dtype))]
        self.call(Host([], Broadcast(view.shape), [view], [result], args=args))
        return result

    def contiguous(self, view: View) -> View:
        return view if view.is_contiguous else self.copy(view)

    def write(
        self,
        target: View,
        value: View,
        combine: str | None = None,
        picks: Picks = (),
        *,
        fresh: bool = False,
        disjoint: bool = False,
    ) -> None:
        """Change `target` in place. It is `disjoint` if no other write touches the same elements."""
        if not target.size:
            return
        place, source = _access(target, picks), _access(value.broadcast(target.shape))
        last = place.writer
        both_add = isinstance(last, Write) and combine == last.combine == "add"
        scatters = both_add and all(
            each.indices and each.strides == place.strides
            for each in (place, last.target)  # type: ignore[union-attr]
        )
        reads = [source, *(index.source for index in place.indices)]
        domain, readers = solid(target.shape, target.shape), list(target.buffer.readers)
        node = Write(
            reads, domain, place, source, combine, fresh, disjoint or scatters, after=readers
        )
        self._add(node, [target.buffer])

    def reduce(self, combine: str, x: View, axes: Sizes, dtype: DType) -> View:
        """The reduction, with its axes kept as 1s."""
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
        if shape == x.shape:
            return self.copy(x, dtype)
        reduced = solid(tuple(axis in axes for axis in range(len(shape))), x.shape)
        fresh = list(reduced) == sorted(reduced) and x.size > 0
        if fresh:
            result = new_view(dtype, shape)
        else:
            result = self.copy(self.constant(identity(combine, dtype), dtype).broadcast(shape))
        self.write(result.broadcast(x.shape), x, combine, fresh=fresh)
        return result

    def call(self, node: Call) -> None:
        node.reads = [_access(view) for view in node.operands]
        self._add(node, [view.buffer for view in node.results])

    def _add(self, node: Node, written: list[Buffer]) -> None:
        for access in node.reads:
            if access.buffer.writable:
                access.buffer.readers.append(node)
        for buffer in written:
            buffer.writer, buffer.readers = node, []
        self.nodes.append(node)


def _access(view: View, picks: Picks = ()) -> Access:
    buffer, shape, strides, offset = view
    indices = []
    for positions, stride, size in picks:
        data = positions.buffer.data
        if data is not None and data.size == 1 and -size <= data.item() < size:
            offset += data.item() % size * stride
        else:
            indices.append(Index(_access(positions.broadcast(shape)), stride, size))
    return Access(buffer, buffer.writer, offset, solid(strides, shape), tuple(indices))
