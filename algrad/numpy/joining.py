"""Joining arrays, cutting them up, and repeating them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from algrad.algebra.arrays import as_shape
from algrad.algebra.arraytype import Axes, Data, count, normal_axis, padded
from algrad.algebra.operations.layout import Concat
from algrad.errors import ArgumentError, ShapeError, UsageError
from algrad.numpy.layout import atleast_1d, atleast_2d, atleast_3d, moveaxis, ravel
from algrad.numpy.operands import (
    Casting,
    DTypeArg,
    ShapeLike,
    algebra_for_constant,
    cast,
    concrete,
    index_axis,
    iota,
    lift_for_size,
    operand,
    owner,
)
from algrad.numpy.registry import implements
from algrad.shapes.constraints import at_most, divide_exactly, unify
from algrad.shapes.sizes import Shape, Size

_ALONG_ROWS = Concat(0)


def _operands(arrays: Data, dtype: DTypeArg, casting: Casting) -> list[Data]:
    xs = list(map(operand, arrays))
    if dtype is None and casting == "same_kind":
        return xs
    target = np.result_type(*(x.dtype for x in xs)) if dtype is None else np.dtype(dtype)
    for x in xs:
        if not np.can_cast(x.dtype, target, casting):
            raise UsageError(f"joining cannot cast {x.dtype} to {target} by the rule {casting!r}")
    return [cast(x, dtype) for x in xs]


@implements(np.concatenate, creates=True)
def concatenate(
    arrays: Data, /, axis: int | None = 0, *, dtype: DTypeArg = None, casting: Casting = "same_kind"
) -> Data:
    """The arrays joined along an existing axis."""
    xs = _operands(arrays, dtype, casting)
    if axis == 0 and xs and xs[0].shape:  # the usual case, with nothing to work out
        return owner(*xs).bind(_ALONG_ROWS, *xs)
    return owner(*xs).concat(map(ravel, xs) if axis is None else xs, axis or 0)


@implements(np.stack, creates=True)
def stack(
    arrays: Data, axis: int = 0, *, dtype: DTypeArg = None, casting: Casting = "same_kind"
) -> Data:
    """Arrays of one shape, joined along a new axis."""
    xs = _operands(arrays, dtype, casting)
    return owner(*xs).stack(xs, axis)


@implements(np.hstack, creates=True)
def hstack(tup: Data, *, dtype: DTypeArg = None, casting: Casting = "same_kind") -> Data:
    """The arrays side by side."""
    xs = [atleast_1d(x) for x in tup]
    return concatenate(xs, min(xs[0].ndim - 1, 1), dtype=dtype, casting=casting)


@implements(np.vstack, creates=True)
def vstack(tup: Data, *, dtype: DTypeArg = None, casting: Casting = "same_kind") -> Data:
    """The arrays one above another."""
    return concatenate([atleast_2d(x) for x in tup], dtype=dtype, casting=casting)


@implements(np.dstack, creates=True)
def dstack(tup: Data) -> Data:
    """The arrays joined along a third axis."""
    return concatenate([atleast_3d(x) for x in tup], 2)


@implements(np.column_stack, creates=True)
def column_stack(tup: Data) -> Data:
    """Vectors and matrices as the columns of one matrix."""
    xs = [operand(x) for x in tup]
    return concatenate([x if x.ndim > 1 else atleast_2d(x).T for x in xs], 1)


@implements(np.block, creates=True)
def block(arrays: Data) -> Data:
    """An array assembled from nested lists of blocks."""

    def depth(x: Data) -> int:
        if not isinstance(x, list):
            return 0
        depths = set(map(depth, x))
        if len(depths) != 1:
            raise ArgumentError("block needs lists that are not empty, and all nested equally deep")
        return 1 + depths.pop()

    def rank(x: Data) -> int:
        return max(map(rank, x)) if isinstance(x, list) else int(operand(x).ndim)

    def joined(x: Data, axis: int) -> Data:
        if axis:
            return concatenate([joined(item, axis + 1) for item in x], axis)
        return np.reshape(operand(x), padded(operand(x).shape, ndim))

    ndim = max(depth(arrays), rank(arrays))
    return joined(arrays, -depth(arrays))


@implements(np.append, creates=True)
def append(arr: Data, values: Data, axis: int | None = None) -> Data:
    """`arr` followed by `values`."""
    return concatenate([arr, values], axis)


@implements(np.array_split, view=True)
def array_split(ary: Data, indices_or_sections: Data, axis: int = 0) -> list[Data]:
    """Views of consecutive parts: cut at the given positions, or into nearly equal sections."""
    x, cuts = operand(ary), indices_or_sections
    axis = normal_axis(axis, x.ndim)
    if not isinstance(cuts, Sequence) and np.ndim(cuts) == 0:
        sections, n = int(cuts), x.shape[axis]
        if sections < 1:
            raise ArgumentError(f"an array cannot be split into {sections} sections")
        lengths = [(n + sections - 1 - i) // sections for i in range(sections - 1)]
        cuts = itertools.accumulate(lengths)
    bounds = itertools.pairwise([None, *cuts, None])
    return [x[(slice(None),) * axis + (slice(start, stop),)] for start, stop in bounds]


@implements(np.split, view=True)
def split(ary: Data, indices_or_sections: Data, axis: int = 0) -> list[Data]:
    """As `array_split`, but sections must be equal."""
    x, cuts = operand(ary), indices_or_sections
    if not isinstance(cuts, Sequence) and np.ndim(cuts) == 0:
        message = "split into equal sections needs {a} to be a multiple of {b}"
        length = divide_exactly(x.shape[normal_axis(axis, x.ndim)], int(cuts), message)
        cuts = [length * i for i in range(1, int(cuts))] if cuts > 0 else cuts
    return array_split(x, cuts, axis)


@implements(np.hsplit, view=True)
def hsplit(ary: Data, indices_or_sections: Data) -> list[Data]:
    """`split` into columns."""
    return split(ary, indices_or_sections, int(operand(ary).ndim > 1))


@implements(np.vsplit, view=True)
def vsplit(ary: Data, indices_or_sections: Data) -> list[Data]:
    """`split` into rows."""
    at_most(2, operand(ary).ndim, "vsplit needs at least {a} axes, but there are {b}")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit, view=True)
def dsplit(ary: Data, indices_or_sections: Data) -> list[Data]:
    """`split` along the third axis."""
    return split(ary, indices_or_sections, 2)


@implements(np.unstack, view=True)
def unstack(x: Data, /, *, axis: int = 0) -> tuple[Data, ...]:
    """The slices along an axis."""
    return tuple(moveaxis(x, axis, 0))


@implements(np.tile, creates=True)
def tile(A: Data, reps: ShapeLike) -> Data:
    """`A` repeated as a whole, `reps` times along each axis."""
    x, times = operand(A), as_shape(reps)
    for n in times:
        at_most(0, n, "tile cannot repeat an array {b} times")
    rank = max(x.ndim, len(times))
    pairs = list(zip(padded(times, rank), padded(x.shape, rank)))
    g = algebra_for_constant(x, sizes=times)
    once = g.reshape(x, [size for _, n in pairs for size in (1, n)])
    return g.reshape(g.broadcast_to(once, sum(pairs, ())), [k * n for k, n in pairs])


@implements(np.repeat, creates=True)
def repeat(a: Data, repeats: Data, axis: int | None = None) -> Data:
    """Each element repeated: all equally often, or each as `repeats` says."""
    x = ravel(a) if axis is None else atleast_1d(a)
    axis = normal_axis(axis or 0, x.ndim)
    before, n, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if not isinstance(repeats, Size):
        counts = concrete(repeats, "repeat, whose result's shape depends on the counts,")
        if counts.size != 1:
            unify(counts.size, n, "repeat needs a count for each of {b} elements, not {a}")
            return index_axis(x, axis, np.repeat(np.arange(counts.size), counts))
        repeats = int(counts.item())
    at_most(0, repeats, "repeat cannot repeat an element {b} times")
    g = algebra_for_constant(x, sizes=(repeats,))
    spread = g.broadcast_to(g.expand_dims(x, axis + 1), (*before, n, repeats, *after))
    return g.reshape(spread, (*before, n * repeats, *after))


@implements(np.resize, creates=True)
def resize(a: Data, new_shape: ShapeLike) -> Data:
    """The elements, over and over, until they fill a new shape."""
    x, shape = ravel(a), as_shape(new_shape)
    if x.size == 0:
        return np.zeros_like(x, shape=shape)
    return np.reshape(
        index_axis(x, 0, lift_for_size(iota(count(shape), x), x.size) % x.size), shape
    )


def repeat_to_fill(v: Data, shape: Shape) -> Data:
    """`v` repeated to fill `shape`, unless it is a scalar or has that shape already."""
    if v.shape in ((), shape):
        return v
    if count(shape) != 0:
        at_most(1, v.size, "there is no element to write")
    return resize(v, shape)


@implements(np.roll)
def roll(a: Data, shift: Data, axis: Axes = None) -> Data:
    """The elements shifted along axes, those that leave at one end coming in at the other."""
    x = operand(a)
    if axis is None:
        return roll(ravel(x), shift, 0).reshape(x.shape)
    shifts = list(shift) if isinstance(shift, Sequence) or np.ndim(shift) else [shift]
    axes = np.ravel(axis).tolist()
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ShapeError(f"roll has {len(shifts)} shifts for {len(axes)} axes")
    for i in range(max(len(shifts), len(axes))):
        x = _rolled(x, shifts[i % len(shifts)], normal_axis(axes[i % len(axes)], x.ndim))
    return x


def _rolled(x: Data, shift: Data, axis: int) -> Data:
    n = x.shape[axis]
    if n == 0:
        return x
    if isinstance(n, Size) or not isinstance(shift, int | np.integer):
        return index_axis(x, axis, (iota(n, x) - shift) % n)
    cut = -int(shift) % n
    return concatenate(
        [index_axis(x, axis, slice(cut, None)), index_axis(x, axis, slice(cut))], axis
    )


@implements(np.delete)
def delete(arr: Data, obj: Data, axis: int | None = None) -> Data:
    """`arr` without the slices at the given positions."""
    x = ravel(arr) if axis is None else operand(arr)
    axis = normal_axis(axis or 0, x.ndim)
    if type(obj) is int:
        index_axis(x, axis, obj)  # which checks the range
        after = slice(obj + 1, None) if obj != -1 else slice(0)
        return concatenate([index_axis(x, axis, slice(obj)), index_axis(x, axis, after)], axis)
    places = obj if isinstance(obj, slice | list | tuple) else concrete(obj, "delete")
    return index_axis(x, axis, np.delete(np.arange(x.shape[axis]), places))


@implements(np.insert)
def insert(arr: Data, obj: Data, values: Data, axis: int | None = None) -> Data:
    """`arr` with `values` put in before the given positions."""
    x = ravel(arr) if axis is None else operand(arr)
    axis, new = normal_axis(axis or 0, x.ndim), cast(operand(values), x.dtype)
    if type(obj) is int and obj in (0, x.shape[axis]) and not new.shape:
        new = np.broadcast_to(new, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        return concatenate([x, new] if obj else [new, x], axis)
    # Let NumPy do the insertion on flat indices, and then gather the elements by them.
    numbers = np.arange(x.size + new.size)
    old, added = numbers[: x.size].reshape(x.shape), numbers[x.size :].reshape(new.shape)
    places = obj if isinstance(obj, slice | list | tuple) else concrete(obj, "insert")
    return index_axis(concatenate([x, new], None), 0, np.insert(old, places, added, axis))
