"""XLA's gathers, scatters and dynamic slices, as indexing by integer arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from jax.lax import GatherDimensionNumbers, GatherScatterMode

import algrad.numpy as anp
from algrad.algebra.arraytype import INT, Data, broadcast_shapes, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.indexing import Gather, Scatter
from algrad.backends.plain import owner
from algrad.frontends.jax.rules import Rule
from algrad.frontends.translation import windows
from algrad.numpy.operands import iota, lift_for_size, operand
from algrad.shapes.sizes import Dim, Shape


class Plan(NamedTuple):
    """Index the operand's axes `order[: len(indices)]`. The rest are taken whole."""

    order: list[int]
    indices: list[Data]
    shape: Shape  # of the indices, broadcast
    result_order: list[int]  # for each axis that indexing gives, its place in XLA's result
    is_valid: Data  # whether each slice lies inside the operand, before its start is clamped


def _clamped(start: Data, last: Dim) -> Data:
    start = lift_for_size(operand(start), last)
    return np.clip(owner(start).astype(start, INT), 0, last)


def _plan(shape: Shape, starts: Data, numbers: Data, sizes: Shape) -> Plan:
    batch, rank = shape_of(starts)[:-1], starts.ndim - 1 + len(numbers.offset_dims)
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    places = dict(zip((i for i in range(len(shape)) if i not in dropped), numbers.offset_dims))
    whole = [i for i in places if sizes[i] == shape[i]]
    partial = [i for i in places if i not in whole]
    indexed = [i for i in range(len(shape)) if i not in whole]

    def along(n: Dim, axis: int) -> Data:
        return iota(n).reshape(n, *[1] * (len(batch) + len(partial) - 1 - axis))

    terms: dict[int, list[Data]] = {i: [] for i in indexed}
    is_valid: Data = np.True_
    for k, i in enumerate(numbers.start_index_map):
        start = owner(starts).reshape(starts[..., k], (*batch, *[1] * len(partial)))
        clamped = _clamped(start, shape[i] - sizes[i])
        is_valid = is_valid & (clamped == start)
        terms.get(i, []).append(clamped)
    for i, j in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims):
        terms[i].append(along(shape[i], j))
    for k, i in enumerate(partial):
        terms[i].append(along(sizes[i], len(batch) + k))
    result_order = [i for i in range(rank) if i not in numbers.offset_dims]
    return Plan(
        indexed + whole,
        [reduce(np.add, terms[i] or [np.zeros((), INT)]) for i in indexed],
        (*batch, *(sizes[i] for i in partial)),
        result_order + [places[i] for i in partial + whole],
        is_valid,
    )


def _inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _spread(plan: Plan) -> list[Data]:
    """The indices, with the first broadcast to the shape that they must have together."""
    shape = broadcast_shapes(*map(shape_of, plan.indices))
    first, *others = plan.indices
    return plan.indices if shape == plan.shape else [anp.broadcast_to(first, plan.shape), *others]


def gather(
    x: Data,
    starts: Data,
    dimension_numbers: Data,
    slice_sizes: Shape,
    mode: Data,
    fill_value: Data,
    **_: Data,
) -> Data:
    numbers = dimension_numbers
    if starts.ndim == 1 and mode is not GatherScatterMode.FILL_OR_DROP and not is_value(starts):
        given = dict(zip(numbers.start_index_map, starts))
        y = dynamic_slice(x, *(given.get(i, 0) for i in range(x.ndim)), slice_sizes=slice_sizes)
        return np.squeeze(y, numbers.collapsed_slice_dims)
    plan = _plan(x.shape, starts, numbers, slice_sizes)
    if not plan.indices:
        return NotImplemented
    g = owner(x, *plan.indices)
    y = g.bind(Gather(0), g.permute_dims(x, plan.order), *_spread(plan))
    if mode is GatherScatterMode.FILL_OR_DROP:
        y = np.where(
            plan.is_valid[(..., *[None] * (x.ndim - len(plan.indices)))],
            y,
            y.dtype.type(fill_value),
        )
    return g.permute_dims(y, _inverse(plan.result_order))


def _scatter(sign: int) -> Rule:
    """The rule that sets if `sign` is 0, and otherwise adds or subtracts."""

    def scatter(
        x: Data, starts: Data, updates: Data, dimension_numbers: Data, mode: Data, **_: Data
    ) -> Data:
        numbers = GatherDimensionNumbers(*dimension_numbers)
        dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
        widths = (updates.shape[axis] for axis in numbers.offset_dims)
        sizes = tuple(1 if i in dropped else next(widths) for i in range(x.ndim))
        plan = _plan(x.shape, starts, numbers, sizes)
        g = owner(x, starts, updates, *plan.indices)
        if not plan.indices:
            is_once = starts.ndim == 1 and not numbers.start_index_map
            return (x + sign * updates if sign else updates) if is_once else NotImplemented
        x, indices = g.permute_dims(x, plan.order), _spread(plan)
        n, last = x.shape[len(indices) - 1], len(indices) - 1
        drops = mode is not GatherScatterMode.CLIP and (
            is_value(plan.is_valid) or not np.all(plan.is_valid)
        )
        if drops:  # what lies outside is written to a spare position
            x = windows.pad(x, [(0, 1), *[(0, 0)] * (x.ndim - 1 - last)])
            indices[last] = np.where(plan.is_valid, indices[last], operand(n))
        updates = g.permute_dims(-updates if sign < 0 else updates, plan.result_order)
        y = g.bind(Scatter(0, add=bool(sign)), x, updates, *indices)
        return g.permute_dims(windows.narrow(y, last, 0, n) if drops else y, _inverse(plan.order))

    return scatter


def dynamic_slice(x: Data, *starts: Data, slice_sizes: Shape) -> Data:
    for axis, (start, length) in enumerate(zip(starts, slice_sizes)):
        last = x.shape[axis] - length
        if last == 0:
            continue
        if is_value(start):
            x = owner(x, start).bind(Gather(axis), x, _clamped(start, last) + iota(length))
        else:
            first = max(int(start), 0)
            x = windows.narrow(
                x, axis, min(first, last) if isinstance(last, int) else first, length
            )
    return x


def dynamic_update_slice(x: Data, update: Data, *starts: Data) -> Data:
    axes = [i for i in range(x.ndim) if update.shape[i] != x.shape[i]]
    if not axes:
        return update
    indices = [
        _clamped(starts[i], x.shape[i] - update.shape[i])
        + iota(update.shape[i]).reshape(-1, *[1] * (len(axes) - 1 - k))
        for k, i in enumerate(axes)
    ]
    g, order = owner(x, update, *indices), axes + [i for i in range(x.ndim) if i not in axes]
    y = g.bind(Scatter(0), g.permute_dims(x, order), g.permute_dims(update, order), *indices)
    return g.permute_dims(y, _inverse(order))


RULES: dict[str, Rule] = {
    "gather": gather,
    "scatter": _scatter(0),
    "scatter-add": _scatter(1),
    "scatter-sub": _scatter(-1),
    "dynamic_slice": dynamic_slice,
    "dynamic_update_slice": dynamic_update_slice,
}
