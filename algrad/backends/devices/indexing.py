"""Rules for layout, and for reading and writing parts of an array with the Array API's indexing."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import INT, Data, count, shape_of
from algrad.algebra.indices import Basic, Span, selected_shape
from algrad.algebra.operation import Args
from algrad.algebra.operations.accumulations import RECURRENCE
from algrad.algebra.operations.indexing import Gather, LastWrite, Nonzero, Scatter, Slice, Update
from algrad.algebra.operations.layout import Arange, Broadcast, Concat, Permute, Reshape
from algrad.backends.devices.elementwise import Rules, evaluated
from algrad.errors import IndexShapeError
from algrad.shapes.sizes import Dim, Shape

if TYPE_CHECKING:
    from algrad.backends.devices.algebra import Device


def forward_key(index: Basic) -> tuple[tuple[Data, ...], tuple[int, ...]]:
    """A key that keeps every axis and has no negative step (PyTorch has none), and axes to flip."""
    key, backwards = [], []
    for axis, entry in enumerate(entry for entry in index if entry is not None):
        start, step, length = entry if isinstance(entry, Span) else (entry, 1, 1)
        first, last = sorted((start, start + step * (length - 1)))
        key.append(slice(first, last + 1, abs(step)) if length else slice(None, 0))
        if step < 0:
            backwards.append(axis)
    return (*key, ...), tuple(backwards)


def flipped(g: Device, x: Data, axes: tuple[int, ...]) -> Data:
    return g.xp.flip(x, axis=axes) if axes else x


def _slice(g: Device, op: Slice, x: Data) -> Data:
    key, backwards = forward_key(op.index)
    return g.xp.reshape(flipped(g, x[key], backwards), selected_shape(op.index))


def _update(g: Device, op: Update, x: Data, v: Data) -> Data:
    key, backwards = forward_key(op.index)
    v = g.xp.reshape(g.xp.broadcast_to(v, selected_shape(op.index)), shape_of(x[key]))
    y, v = g.copy(x), flipped(g, v, backwards)
    y[key] = g.add(x[key], v) if op.add else v
    return y


def checked_indices(g: Device, axis: int, sizes: Shape, indices: Args) -> list[Data]:
    """Indices into the axes from `axis` on, each counted from the start and within its bounds.

    The bounds are checked here, since CuPy wraps an index that is out of range and JAX clips it.
    """
    checked = []
    for i, (n, index) in enumerate(zip(sizes, indices), axis):
        xp = np if isinstance(index, np.ndarray | np.generic | int) else g.xp
        index = np.asarray(index, INT) if xp is np else g.converted(index, INT)
        outside = (index < -n) | (index >= n)
        if xp is not np or outside.any():
            holds = ~g.xp.any(g.converted(outside))
            g.require(holds, partial(_out_of_bounds, g, index, outside, i, n))
        # A compiled program goes on after a failed check, and must then stay within the array.
        index = xp.where(outside, 0, xp.where(index < 0, index + n, index))
        checked.append(g.converted(index))
    return checked


def _out_of_bounds(g: Device, index: Data, outside: Data, axis: int, n: Dim) -> Exception:
    which = (
        f"index {int(g.flat(index)[g.flat(outside)][0])}" if g.has_contents(index) else "an index"
    )
    return IndexShapeError(f"{which} is out of bounds for axis {axis} with size {n}")


def flat_indices(g: Device, axis: int, sizes: Shape, indices: Args) -> Data:
    """Indices into the axes from `axis` on as indices into their flattening."""
    places, *rest = checked_indices(g, axis, sizes, indices)
    for n, index in zip(sizes[1:], rest):
        places = places * n + index
    return places


def indexed_parts(x: Data, axis: int, indices: Args) -> tuple[Shape, Shape, Shape]:
    """The shape of `x` in three parts: before the indexed axes, those axes, and after them."""
    shape, stop = shape_of(x), axis + len(indices)
    return shape[:axis], shape[axis:stop], shape[stop:]


def _gather(g: Device, op: Gather, x: Data, *indices: Data) -> Data:
    before, sizes, after = indexed_parts(x, op.axis, indices)
    places = flat_indices(g, op.axis, sizes, indices)
    rows = g.reshape(x, (*before, count(sizes), *after))
    taken = g.xp.take(rows, g.flat(places), axis=op.axis)
    return g.reshape(taken, (*before, *shape_of(places), *after))


def _scatter(g: Device, op: Scatter, x: Data, v: Data, *indices: Data) -> Data:
    before, sizes, after = indexed_parts(x, op.axis, indices)
    places = flat_indices(g, op.axis, sizes, indices)
    if not count(shape_of(places)):
        return x

    def indexed_last(array: Data, middle: Shape) -> Data:
        array = g.broadcast_to(array, (*before, *middle, *after))
        return g.moveaxis(g.reshape(array, (*before, count(middle), *after)), op.axis, -1)

    y = _scatter_by_sorting(
        g,
        indexed_last(x, sizes),
        indexed_last(v, shape_of(places)),
        g.flat(places),
        op.add,
    )
    return g.reshape(g.moveaxis(y, -1, op.axis), shape_of(x))


def _scatter_by_sorting(g: Device, x: Data, v: Data, places: Data, add: bool) -> Data:
    """A scatter along the last axis, done as a gather: the standard cannot assign by index array.

    Once sorted by index, the writes to one element are adjacent, and the last holds the outcome.
    """
    xp, targets = g.xp, g.arange(shape_of(x)[-1])
    order = xp.argsort(places, stable=True)
    places, v = xp.take(places, order), xp.take(v, order, axis=v.ndim - 1)
    if add:
        v = segmented_cumsum(g, places, v)
    last = g.maximum(g.subtract(xp.searchsorted(places, targets, side="right"), 1), 0)
    written = xp.take(v, last, axis=v.ndim - 1)
    return g.where(
        g.equal(xp.take(places, last), targets), g.add(x, written) if add else written, x
    )


def segmented_cumsum(g: Device, keys: Data, v: Data) -> Data:
    """Running sums along the last axis that restart wherever the key changes."""
    continues = g.equal(keys, g.xp.roll(keys, 1, axis=-1))
    return g.bind(RECURRENCE, g.broadcast_to(continues, shape_of(v)), v)


def _last_write(g: Device, op: LastWrite, *indices: Data) -> Data:
    places = flat_indices(g, 0, op.sizes, indices)
    turns = g.reshape(g.arange(count(shape_of(places))), shape_of(places))
    winners = g.bind(Scatter(0), g.full((count(op.sizes),), 0, INT), turns, places)
    return g.equal(g.bind(Gather(0), winners, places), turns)


RULES: Rules = {
    **dict.fromkeys((Reshape, Permute, Broadcast, Concat, Nonzero), evaluated),
    Arange: lambda g, op: g.xp.arange(op.length, dtype=g.xp.int64, device=g.device),
    Slice: _slice,
    Update: _update,
    Gather: _gather,
    Scatter: _scatter,
    LastWrite: _last_write,
}
