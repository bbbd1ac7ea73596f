"""Any of NumPy's index expressions, in terms of slices, gathers and scatters."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data, V, check_broadcasts, dtype_of, shape_of
from algrad.algebra.dispatch import Handle
from algrad.algebra.indices import (
    Basic,
    basic_index,
    is_basic,
    position,
    selected_shape,
    whole,
    with_full_slices,
)
from algrad.algebra.operations.indexing import NONZERO, Gather, Scatter, Slice, Update
from algrad.algebra.operations.layout import Permute
from algrad.errors import IndexShapeError, UsageError
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Shape

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class IndexPlan(NamedTuple):
    """Slice by `region`, bring the indexed axes together by `order`, and gather from `axis`."""

    region: Basic | None
    order: Permute | None
    axis: int
    indices: list[Data]

    def source(self, g: Algebra[V], x: V) -> V:
        x = x if self.region is None else g.bind(Slice(self.region), x)
        return x if self.order is None else g.bind(self.order, x)


def entries_of(key: Data) -> tuple[Data, ...]:
    return key if isinstance(key, tuple) else (key,)


def read(g: Algebra[V], x: V, key: Data) -> V:
    """`x[key]`."""
    entries = entries_of(key)
    if all(map(is_basic, entries)):
        return g.bind(Slice(basic_index(entries, shape_of(x))), x)
    plan = _plan(g, [_entry(g, entry) for entry in entries], shape_of(x))
    return g.bind(Gather(plan.axis), plan.source(g, x), *plan.indices)


def write(g: Algebra[V], x: V, key: Data, v: Data, add: bool = False, reuse: bool = False) -> V:
    """`x` after `x[key] = v`, or after `np.add.at`; with `reuse`, in `x`'s own buffer."""
    entries = entries_of(key)
    if all(map(is_basic, entries)):
        index = basic_index(entries, shape_of(x))
        v = assignable(g, v, x, len(selected_shape(index)))
        return g.bind(Update(index, add=add, in_place=reuse), x, v)
    converted, v = [_entry(g, entry) for entry in entries], assignable(g, v, x)
    if not add and (masked := _write_by_mask(g, x, converted, v)) is not None:
        return masked
    plan = _plan(g, converted, shape_of(x))
    source = plan.source(g, x)
    rank = len(shape_of(source)) - len(plan.indices) + max(len(shape_of(i)) for i in plan.indices)
    scatter = Scatter(plan.axis, add=add, in_place=reuse and source is x)
    y = g.bind(scatter, source, assignable(g, v, x, rank), *plan.indices)
    y = y if plan.order is None else g.bind(plan.order.inverse, y)
    return y if plan.region is None else g.bind(Update(plan.region), x, y)


def assignable(g: Algebra[V], v: V, x: V, rank: int | None = None) -> V:
    """`v` in `x`'s dtype, and without the surplus leading 1s that NumPy's assignment forgives."""
    v = g.asarray(v)
    if dtype_of(v).kind == "c" and dtype_of(x).kind not in "cb":
        raise UsageError(
            "writing complex numbers into a real array would drop their imaginary parts",
            "Make the array complex, or write np.real of them.",
        )
    shape = shape_of(v)
    while rank is not None and len(shape) > rank and shape[0] == 1:
        shape = shape[1:]
    if len(shape) != len(shape_of(v)):
        v = g.reshape(v, shape)
    ready = dtype_of(v) == dtype_of(x) and isinstance(v, Handle)
    return v if ready else g.astype(v, dtype_of(x))


def _entry(g: Algebra, entry: Data) -> Data:
    if is_basic(entry):
        return entry
    if isinstance(entry, list | tuple) and not entry:
        return np.zeros(0, int)
    entry = np.asarray(entry) if isinstance(entry, bool) else g.asarray(entry)
    if dtype_of(entry).kind not in "biu":
        raise IndexShapeError(f"an index must be of integers or booleans, not of {dtype_of(entry)}")
    return entry


def _is_mask(entry: object) -> bool:
    return not is_basic(entry) and dtype_of(entry).kind == "b"


def _check_mask(mask: object, sizes: Shape) -> None:
    message = "a boolean index must match the axes that it covers, but {a} is not {b}"
    for m, n in zip(shape_of(mask), sizes):
        unify(m, n, message, error=IndexShapeError)


def _write_by_mask(g: Algebra[V], x: V, entries: list[Data], v: V) -> V | None:
    """`x[mask] = v` as a `where`, which needs no contents, if all selected places get one `v`."""
    masks = [entry for entry in entries if _is_mask(entry)]
    others = [entry for entry in entries if not _is_mask(entry)]
    if len(masks) != 1 or not all(
        e is ... or (type(e) is slice and e == slice(None)) for e in others
    ):
        return None
    shape, mask = shape_of(x), masks[0]
    explicit = [entry for entry in with_full_slices(entries, len(shape)) if entry is not ...]
    first = next(axis for axis, entry in enumerate(explicit) if entry is mask)
    after = shape[first + len(shape_of(mask)) :]
    if len(shape_of(v)) > len(after):
        return None
    _check_mask(mask, shape[first:])
    check_broadcasts(shape_of(v), after, "assignment")
    return g.where(g.reshape(mask, shape_of(mask) + (1,) * len(after)), v, x)


def _plan(g: Algebra, entries: list[Data], shape: Shape) -> IndexPlan:
    basic: list[Data] = []  # an entry for each axis of the region
    indices: dict[int, Data] = {}  # by axis of the region
    places = []
    for place, entry in enumerate(with_full_slices(entries, len(shape))):
        axis = sum(e is not None for e in basic)
        if entry is ...:
            continue
        if entry is None or type(entry) is slice:
            basic.append(entry)
            continue
        places.append(place)
        if _is_mask(entry):
            _check_mask(entry, shape[axis:])
            mask = entry if shape_of(entry) else entry.reshape(1)
            # A constant mask's true positions are known even if `g`'s values have no contents.
            for positions in (
                np.nonzero(mask) if type(mask) is np.ndarray else g.bind(NONZERO, mask)
            ):
                indices[len(basic)] = positions
                basic.append(slice(None) if shape_of(entry) else None)
        else:
            indices[len(basic)] = _in_range(entry, shape, axis)
            basic.append(slice(None))
    region = basic_index(basic, shape)
    kept = None if region == whole(shape) else region
    if places[-1] - places[0] == len(places) - 1:
        return IndexPlan(kept, None, min(indices), list(indices.values()))
    # NumPy puts the result's index axes first when the index arrays do not stand together.
    order = (*indices, *(axis for axis in range(len(basic)) if axis not in indices))
    return IndexPlan(kept, Permute(order), 0, list(indices.values()))


def _in_range(entry: Data, shape: Shape, axis: int) -> Data:
    if is_basic(entry):
        return position(entry, shape[axis], axis)
    if isinstance(entry, np.ndarray) and entry.size:
        position(entry.min(), shape[axis], axis)
        position(entry.max(), shape[axis], axis)
    return entry
