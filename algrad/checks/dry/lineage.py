"""Where each value of a dry run came from, and each of its axes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data
from algrad.algebra.indices import Span
from algrad.algebra.operation import Elementwise, Operation
from algrad.algebra.operations.indexing import Gather, Slice
from algrad.algebra.operations.layout import Broadcast, Concat, Permute, Reshape
from algrad.algebra.operations.products import Matmul
from algrad.algebra.operations.reductions import Reduction
from algrad.algebra.program import Instruction, Program, Var
from algrad.checks.dry.diagnostics import Diagnostic
from algrad.checks.dry.memory import BufferToken
from algrad.errors import Location
from algrad.shapes.sizes import Dim, Shape, Size

UNTAINTED: frozenset[Diagnostic] = frozenset()
_MAX_MARKS = 8
_new_mark = count().__next__


class Axis(NamedTuple):
    """The identity of an axis. Two that share a mark index the same thing, even in a square."""

    marks: frozenset[int]
    inserted: Location | bool = False  # where the code inserted it, if it is such a unit axis
    parts: Shape = ()  # the sizes that a reshape has merged into it


def fresh_axis(inserted: Location | bool = False) -> Axis:
    return Axis(frozenset([_new_mark()]), inserted)


class LineageNode:
    """How one value was computed. It holds no buffer, so the history keeps no memory alive."""

    __slots__ = (
        "axes",
        "constant",
        "contents",
        "is_fixed",
        "location",
        "op",
        "reduced",
        "serial",
        "siblings",
        "sources",
        "taints",
        "type",
    )

    def __init__(
        self,
        of: ArrayType,
        op: Operation | None = None,
        sources: Sequence[LineageNode] = (),
        location: Location | None = None,
    ) -> None:
        self.type, self.op, self.sources, self.location = of, op, sources, location
        self.axes: Sequence[Axis] = ()
        self.constant: Data = None  # the contents, where they are known and small
        self.is_fixed = False  # whether it comes from stored arrays and constants alone
        self.contents: Data = None  # of such a value, once they are known
        self.serial = 0  # the number of its operation in the run
        self.siblings: Sequence[ArrayType] = ()  # with several results, the types of them all
        self.reduced: LineageNode | None = None  # the reduction that gave it its shape
        self.taints: frozenset[Diagnostic] = UNTAINTED  # those on it or on its sources

    @property
    def shape(self) -> Shape:
        return self.type.shape


class DryPayload(ArrayType):
    """The payload of a dry run's value. An input has no buffer: its memory is the caller's."""

    __slots__ = ("buffer", "node")

    def __init__(self, node: LineageNode, buffer: BufferToken | None) -> None:
        self.shape, self.dtype, self.weak = node.type.shape, node.type.dtype, node.type.weak
        self.node, self.buffer = node, buffer


def leaf_node(of: ArrayType, constant: Data = None) -> LineageNode:
    """The node of an input or a constant. A constant's axes of size 1 count as deliberate."""
    node = LineageNode(of)
    node.axes = [fresh_axis(constant is not None) for _ in of.shape]
    if constant is not None:
        small = not isinstance(constant, np.ndarray) or constant.size <= 1024
        node.constant = np.copy(constant) if small and of.shape else constant if small else node
        if small and isinstance(constant, np.ndarray | np.generic | int | float | complex):
            node.is_fixed, node.contents = True, node.constant
    return node


def stored_node(of: ArrayType, array: Data) -> LineageNode:
    """The node of an array that a model holds. As in an input, a unit axis may be an accident."""
    node = leaf_node(of, array)
    node.axes, node.is_fixed, node.contents = [fresh_axis() for _ in of.shape], True, array
    return node


def as_program(results: Sequence[LineageNode]) -> tuple[Program, dict[LineageNode, Data]]:
    """The operations that led to `results`, in order, and each node's variable or constant."""
    seen, pending = dict.fromkeys(results), list(results)
    while pending:
        new = dict.fromkeys(x for x in pending.pop().sources if x not in seen)
        seen |= new
        pending += new
    program, steps, found = Program([], [], []), dict[int, Instruction](), dict[LineageNode, Data]()
    for node in sorted(seen, key=lambda node: node.serial):
        if node.op is None and node.constant is not None and node.constant is not node:
            found[node] = node.constant
        elif node.op is None:
            found[node] = Var(node.type)
            program.inputs.append(found[node])
        else:
            if node.serial not in steps:
                args, ys = [found[x] for x in node.sources], map(Var, node.siblings or [node.type])
                steps[node.serial] = Instruction(
                    node.op, args, (*ys,), bool(node.siblings), node.location
                )
            found[node] = steps[node.serial].results[node.constant or 0]
    program.instructions, program.outputs = list(steps.values()), [found[x] for x in results]
    return program, found


def is_unit(size: Dim) -> bool:
    return not isinstance(size, Size) and size == 1


def same_size(a: Dim, b: Dim) -> bool:
    """Whether they are the same polynomial, whatever the `ShapeEnv` knows."""
    return a is b or (hash(a) == hash(b) and a == b)


def same_shape(a: Shape, b: Shape) -> bool:
    return a is b or (len(a) == len(b) and all(map(same_size, a, b)))


def same_contents(a: LineageNode, b: LineageNode, depth: int = 8) -> bool:
    """Whether two values were computed alike from the same inputs, as `y > 0` is each time."""
    if a is b:
        return True
    if a.op is None or b.op is None:
        known = all(x.constant is not None and x.constant is not x for x in (a, b))
        return known and bool(np.array_equal(a.constant, b.constant))
    if not depth or a.op != b.op or a.constant != b.constant or len(a.sources) != len(b.sources):
        return False
    return all(same_contents(x, y, depth - 1) for x, y in zip(a.sources, b.sources))


def trace_axes(node: LineageNode) -> None:
    """Work out the axes of a new node from those of its sources."""
    op, shape, sources = node.op, node.shape, node.sources
    if not shape:
        return
    if isinstance(op, Elementwise | Broadcast):
        node.axes = _broadcast(shape, sources)
        node.reduced = next((x.reduced for x in sources if x.reduced and x.shape == shape), None)
    elif isinstance(op, Permute):
        node.axes = [sources[0].axes[axis] for axis in op.axes]
    elif isinstance(op, Reduction):
        axes = sources[0].axes
        if op.keepdims:
            node.axes = [fresh_axis() if i in op.axes else axis for i, axis in enumerate(axes)]
        else:
            node.axes = [axis for i, axis in enumerate(axes) if i not in op.axes]
        node.reduced = node
    elif isinstance(op, Slice | Reshape):
        node.axes = _sliced(node, op) if isinstance(op, Slice) else _reshaped(node)
        if non_unit_sizes(shape) == non_unit_sizes(sources[0].shape):
            node.reduced = sources[0].reduced
    else:
        node.axes = _distinct(_other_axes(node))


def _other_axes(node: LineageNode) -> Sequence[Axis]:
    """The axes of a product, a concatenation, a gather, or any operation without a rule."""
    op, shape, sources = node.op, node.shape, node.sources
    if isinstance(op, Matmul):
        a, b = sources
        own = [axis._replace(inserted=False) for axis in (*a.axes[-2:-1], *b.axes[1:][-1:])]
        return [*_broadcast(shape[: len(shape) - len(own)], sources, skip=2), *own]
    if isinstance(op, Concat):
        axes = list(sources[0].axes)
        axes[op.axis] = fresh_axis()
        return axes
    if isinstance(op, Gather):
        x, *indices = sources
        before, after = x.axes[: op.axis], x.axes[op.axis + len(indices) :]
        picked = _broadcast(shape[op.axis : len(shape) - len(after)], indices)
        if before or len(indices) > 1:  # picking one entry of each row makes a column by accident
            picked = [axis._replace(inserted=False) for axis in picked]
        return [*before, *picked, *after]
    alike = (x.axes for x in sources if same_shape(x.shape, shape))
    return next(alike, None) or [fresh_axis() for _ in shape]


def _broadcast(shape: Shape, sources: Sequence[LineageNode], skip: int = 0) -> Sequence[Axis]:
    """The axes of `shape`, aligned from the right with all but the last `skip` of each source."""
    sources = [x for x in sources if len(x.shape) > skip]
    if len(sources) == 1 and not skip and same_shape(sources[0].shape, shape):
        return sources[0].axes
    axes = []
    for back in range(len(shape), 0, -1):
        at, unit = -back - skip, is_unit(shape[-back])
        met = [
            x.axes[at]
            for x in sources
            if len(x.shape) >= -at and (unit or not is_unit(x.shape[at]))
        ]
        axis = met[0] if met else fresh_axis()
        for other in met[1:]:
            if other is not axis:
                marks = frozenset(sorted(axis.marks | other.marks)[-_MAX_MARKS:])
                axis = Axis(marks, axis.inserted or other.inserted, axis.parts or other.parts)
        axes.append(axis)
    return _distinct(axes)


def _distinct(axes: Sequence[Axis]) -> Sequence[Axis]:
    """The rows and the columns of `x @ x.T` are different axes, though they come from one."""
    seen: set[frozenset[int]] = set()
    result = []
    for axis in axes:
        result.append(axis._replace(marks=fresh_axis().marks) if axis.marks in seen else axis)
        seen.add(axis.marks)
    return result


def _sliced(node: LineageNode, op: Slice) -> list[Axis]:
    source = node.sources[0]
    old, axes = zip(source.axes, source.shape), []
    for entry in op.index:
        if entry is None:
            axes.append(_inserted(node))
            continue
        axis, size = next(old)
        if isinstance(entry, Span):
            axes.append(axis if same_size(entry.length, size) else Axis(axis.marks))
    return axes


def _reshaped(node: LineageNode) -> list[Axis]:
    """Axes that keep their size at either end stay as they are, and those between are new."""
    source = node.sources[0]
    old = [(axis, n) for axis, n in zip(source.axes, source.shape) if not is_unit(n)]
    places = [i for i, n in enumerate(node.shape) if not is_unit(n)]
    axes = [_inserted(node) if is_unit(n) else fresh_axis() for n in node.shape]
    for end in (0, -1):
        while old and places and same_size(old[end][1], node.shape[places[end]]):
            axes[places.pop(end)] = old.pop(end)[0]
    if len(places) == 1:
        parts = tuple(part for axis, n in old for part in axis.parts or (n,))
        axes[places[0]] = axes[places[0]]._replace(parts=parts)
    return axes


def _inserted(node: LineageNode) -> Axis:
    return fresh_axis(node.location or True)


def non_unit_sizes(shape: Shape) -> list[Dim]:
    """The sizes that are not 1."""
    return [n for n in shape if not is_unit(n)]
