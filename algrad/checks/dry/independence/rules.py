"""The labels of an operation's results, from those of its arguments."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data
from algrad.algebra.indices import Basic, Span, numpy_key, selected_shape
from algrad.algebra.operation import Elementwise, Operation
from algrad.algebra.operations.arithmetic import Multiply
from algrad.algebra.operations.comparison import Where
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.operations.indexing import Gather, Scatter, Slice, Update
from algrad.algebra.operations.layout import Broadcast, Concat, Permute, Reshape
from algrad.algebra.operations.products import Matmul
from algrad.algebra.operations.reductions import Reduction
from algrad.checks.dry.independence.labels import (
    LEAKED,
    MIXED,
    SHARED,
    ZERO,
    Labels,
    LostTrack,
    Sizes,
    as_lowest,
    between,
    check_size,
    is_mixed,
    join,
    join_along,
    spread,
    uniform,
    with_rank,
)

_UNKNOWN_ROWS = "the data choose the rows"


@dataclass(eq=False)
class Operand:
    """A value at integer sizes."""

    type: ArrayType
    labels: Labels
    contents: Data = None  # where they are small and need no data, as for `arange(batch)`
    has_examples: bool = False  # whether its shape depends on the size of the batch
    has_positions: bool = False  # whether it is integers made from positions in the batch

    @property
    def shape(self) -> Sizes:
        return self.type.shape  # type: ignore[return-value]


def result_labels(op: Operation, args: Sequence[Operand], shape: Sizes) -> Labels | None:
    """The labels of the result, which has `shape`. None if no rule here covers `op`."""
    x = args[0].labels
    match op:
        case Elementwise():
            return with_rank(_elementwise(op, args), len(shape))
        case Broadcast():
            return with_rank(x, len(shape))
        case Permute():
            return x.transpose(op.axes)
        case Reshape():
            return _reshaped(x, args[0].shape, shape)
        case Slice():
            return np.asarray(x[_key(op.index, x.shape)])
        case Concat():
            return _concatenated(args, op.axis)
        case Update():
            return _updated(op, *args)
        case Gather():
            return _gathered(op.axis, args[0], args[1:])
        case Scatter():
            return _scattered(op, args[0], args[1], args[2:])
        case Reduction():
            y = np.maximum(join_along(x, op.axes), SHARED)
            return np.asarray(y if op.keepdims else y.squeeze(op.axes))
        case Matmul():
            return _multiplied(x, args[1].labels)
    return None


def _elementwise(op: Elementwise, args: Sequence[Operand]) -> Labels:
    parts = [x.labels for x in args]
    if isinstance(op, Astype):
        return parts[0]
    if isinstance(op, Multiply):
        return _product(*parts)
    if isinstance(op, Where) and args[0].contents is not None:
        check_size(np.broadcast_shapes(args[0].shape, parts[1].shape, parts[2].shape))
        return np.where(args[0].contents, parts[1], parts[2])
    return np.asarray(np.maximum(join(parts), SHARED))


def _product(a: Labels, b: Labels) -> Labels:
    both = join([a, b])
    return np.where((a == ZERO) | (b == ZERO), ZERO, both)


def _multiplied(a: Labels, b: Labels) -> Labels:
    vectors = (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if min(a.shape[-1], b.shape[-2]) > 1 and ZERO in (a.min(), b.min()):
        # The zeros of `np.diag(w) @ x` keep the rows apart.
        y = join_along(_product(a[..., None], b[..., None, :, :]), [-2]).squeeze(-2)
    else:
        y = join([join_along(a, [-1]), join_along(b, [-2])])
    return np.asarray(np.maximum(y, SHARED)).squeeze(vectors)


def _reshaped(labels: Labels, before: Sizes, after: Sizes) -> Labels:
    """Only the runs of axes on which the labels vary are written out in full."""
    if labels.size == 1 or 0 in before:
        return uniform(labels.max(), len(after))
    old, new = [1] * len(before), [1] * len(after)
    for source, target in _runs(before, after):
        if math.prod(labels.shape[source]) > 1:
            old[source], new[target] = before[source], after[target]
    return spread(labels, old).reshape(new)


def _runs(before: Sizes, after: Sizes) -> Iterator[tuple[slice, slice]]:
    """The shortest runs of axes that hold the same elements in the two shapes."""
    ends = {math.prod(after[:j]): j for j in range(len(after) + 1)}
    i = j = 0
    for stop in range(1, len(before) + 1):
        if (end := ends.get(math.prod(before[:stop]))) is not None:
            yield slice(i, stop), slice(j, end)
            i, j = stop, end


def _key(index: Basic, sizes: Sizes) -> tuple[Data, ...]:
    """The index for labels that have these sizes."""
    rest = iter(sizes)
    return tuple(
        entry if entry is None or next(rest) > 1 else slice(None) if type(entry) is slice else 0
        for entry in numpy_key(index)
    )


def _concatenated(args: Sequence[Operand], axis: int) -> Labels:
    first = args[0].labels
    if first.shape[axis] == 1 and all(np.array_equal(x.labels, first) for x in args):
        return first
    sizes = np.max([x.labels.shape for x in args], axis=0).tolist()
    check_size([*sizes[:axis], sum(x.shape[axis] for x in args), *sizes[axis + 1 :]])
    shapes = ([*sizes[:axis], x.shape[axis], *sizes[axis + 1 :]] for x in args)
    return np.concatenate([spread(x.labels, s) for x, s in zip(args, shapes)], axis)


def _updated(op: Update, x: Operand, v: Operand) -> Labels:
    given = with_rank(v.labels, len(selected_shape(op.index)))
    rest, sizes = iter(given.shape), list[int]()
    for entry in op.index:
        varies = isinstance(entry, Span | None) and next(rest) > 1
        if entry is not None:
            n = x.shape[len(sizes)]
            is_whole = isinstance(entry, Span) and entry.length == n
            sizes.append(x.labels.shape[len(sizes)] if is_whole and not varies else n)
    y, key = spread(x.labels, sizes).copy(), _key(op.index, tuple(sizes))
    y[key] = join([y[key], given]) if op.add else given
    return y


def _is_own_data(index: Operand) -> bool:
    """Whether each example has computed its index alone, and so cannot know which row it is."""
    return not index.has_positions and SHARED < index.labels.max() < MIXED


def _index_labels(indices: Sequence[Operand], after: int) -> Labels:
    labels = np.maximum(join(i.labels for i in indices), SHARED)
    return np.reshape(labels, np.shape(labels) + (1,) * after)


def _gathered(axis: int, x: Operand, indices: Sequence[Operand]) -> Labels:
    labels, key = x.labels, []
    anywhere = np.zeros((1,) * max(i.type.ndim for i in indices), int)
    for at, index in enumerate(indices, axis):
        known = labels.shape[at] > 1 and index.contents is not None
        key.append(anywhere + index.contents if known else anywhere)
        labels = labels if known else join_along(labels, [at])
    if (is_mixed(labels) and not is_mixed(x.labels)) or _is_sorted_by_data(x, indices):
        _require_own_data(indices)
    middle, stop = np.broadcast_shapes(*map(np.shape, key)), axis + len(indices)
    check_size([*labels.shape[:axis], *middle, *labels.shape[stop:]])
    picked = labels[(*[slice(None)] * axis, *key)]
    return join([np.asarray(picked), _index_labels(indices, labels.ndim - stop)])


def _is_sorted_by_data(x: Operand, indices: Sequence[Operand]) -> bool:
    return x.has_examples and any(i.labels.max() == LEAKED for i in indices)


def _require_own_data(indices: Sequence[Operand]) -> None:
    """Rows that are shuffled or sorted may be put back later, so nothing is claimed of them."""
    if not all(_is_own_data(i) for i in indices if i.contents is None):
        raise LostTrack(_UNKNOWN_ROWS)


def _scattered(op: Scatter, x: Operand, v: Operand, indices: Sequence[Operand]) -> Labels:
    """An unknown index may write anywhere along its axis."""
    axis, stop = op.axis, op.axis + len(indices)
    rank, after = max(i.type.ndim for i in indices), x.type.ndim - stop
    given = with_rank(join([v.labels, _index_labels(indices, after)]), axis + rank + after)
    anywhere = np.zeros(given.shape[axis : axis + rank], int)
    key = [anywhere if i.contents is None else anywhere + i.contents for i in indices]
    places = [1 if i.contents is None else n for i, n in zip(indices, x.shape[axis:])]
    check_size(sizes := (*given.shape[:axis], *places, *given.shape[axis + rank :]))
    lowest, highest = np.full(sizes, LEAKED, np.int32), np.full(sizes, ZERO, np.int32)
    where: Data = (*[slice(None)] * axis, *key)
    np.minimum.at(lowest, where, as_lowest(given))
    np.maximum.at(highest, where, given)
    written = between(lowest, highest)
    is_new = is_mixed(written) and not is_mixed(given)
    if (x.has_examples and is_new) or _is_sorted_by_data(x, indices):
        _require_own_data(indices)
    both = join([x.labels, written])
    if op.add or any(i.contents is None for i in indices):
        return both
    return np.where(written == ZERO, both, written)
