"""Picking elements and setting them, by position or by condition."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from algrad.algebra import subscripts
from algrad.algebra.arrays import as_shape
from algrad.algebra.arraytype import Data, count, dtype_of, normal_axis, result_dtype
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.indexing import NONZERO
from algrad.errors import ArgumentError, ShapeError, UsageError
from algrad.numpy.elementwise import where
from algrad.numpy.joining import repeat_to_fill, stack
from algrad.numpy.layout import broadcast_arrays, broadcast_to, ravel, reshape
from algrad.numpy.operands import (
    Casting,
    ShapeLike,
    cast,
    concrete,
    index_axis,
    iota,
    lift_for_size,
    operand,
    owner,
    require_option,
    weak_operand,
)
from algrad.numpy.registry import implements, write_into
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Dim


def _indices(indices: Data, n: Dim, mode: str) -> Data:
    if mode not in ("raise", "wrap", "clip"):
        raise ArgumentError(f"mode is 'raise', 'wrap' or 'clip', not {mode!r}")
    i = operand(indices)
    i = cast(i, int) if i.dtype.kind == "b" or i.size == 0 else i
    if mode == "raise":
        return i
    return lift_for_size(i, n) % n if mode == "wrap" else np.clip(lift_for_size(i, n), 0, n - 1)


@implements(np.take)
def take(a: Data, indices: Data, axis: int | None = None, *, mode: str = "raise") -> Data:
    """The slices at the given positions. Under `jit`, this is how a value indexes an ndarray."""
    x = ravel(a) if axis is None else operand(a)
    axis = normal_axis(axis or 0, x.ndim)
    return index_axis(x, axis, _indices(indices, x.shape[axis], mode))


def _along_axis_key(x: Data, indices: Data, axis: int) -> tuple[Data, ...]:
    i, axis = operand(indices), normal_axis(axis, x.ndim)
    unify(i.ndim, x.ndim, "the indices need as many axes as the array, but {a} is not {b}")
    if i.dtype.kind not in "iu":
        raise ShapeError(f"the indices must be integers, not {i.dtype}")
    return tuple(
        i if k == axis else iota(n, x, i).reshape(n, *[1] * (x.ndim - 1 - k))
        for k, n in enumerate(x.shape)
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Data, indices: Data, axis: int | None = -1) -> Data:
    """From each row along `axis`, the elements that the same row of `indices` names."""
    x = ravel(arr) if axis is None else operand(arr)
    key = _along_axis_key(x, indices, axis or 0)
    return owner(x, *key).getitem(x, key)


def _assign(target: Data, key: Data, v: Data) -> None:
    if is_value(target):
        target[key] = v
    else:
        write_into(target, owner(v).setitem(target, key, v))


@implements(np.put_along_axis)
def put_along_axis(arr: Data, indices: Data, values: Data, axis: int | None) -> None:
    """Set the elements that `take_along_axis` would give."""
    if axis is None:
        return put(arr, indices, broadcast_to(values, operand(indices).shape))
    _assign(arr, _along_axis_key(arr, indices, axis), values)


@implements(np.put)
def put(a: Data, ind: Data, v: Data, mode: str = "raise") -> None:
    """Set elements by their positions in the flattened array, repeating `v` as needed."""
    places = ravel(_indices(ind, a.size, mode))
    v = repeat_to_fill(operand(v), places.shape)
    _assign(a, ..., owner(a, v).setitem(ravel(a), places, v).reshape(a.shape))


@implements(np.putmask)
def putmask(a: Data, /, mask: Data, values: Data) -> None:
    """Where `mask` holds, set the element of `values` with the same position."""
    v = repeat_to_fill(cast(operand(values), a.dtype), a.shape)
    _assign(a, ..., where(reshape(mask, a.shape), v, a))


@implements(np.place)
def place(arr: Data, mask: Data, vals: Data) -> None:
    """Where `mask` holds, set the elements of `vals` one after another."""
    ordinal = np.cumsum(cast(operand(mask), bool)) - 1
    putmask(arr, mask, reshape(take(vals, ordinal, mode="wrap"), arr.shape))


@implements(np.copyto)
def copyto(dst: Data, src: Data, casting: Casting = "same_kind", where: Data = True) -> None:
    """Set `dst`'s elements to `src`'s."""
    v = weak_operand(src)
    source = result_dtype(v, dst) if type(v) in (int, float) else dtype_of(v)
    if not np.can_cast(source, dst.dtype, casting):
        raise UsageError(f"copyto cannot cast {source} to {dst.dtype} by the rule {casting!r}")
    v = cast(v, dst.dtype)
    _assign(dst, ..., v if where is True else owner(where, v, dst).where(where, v, dst))


@implements(np.nonzero)
def nonzero(a: Data) -> tuple[Data, ...]:
    """For each axis, the positions of the elements that are not zero."""
    x = operand(a)
    if not x.shape:
        raise ShapeError("nonzero needs an array, not a scalar", "Use np.atleast_1d first.")
    return tuple(owner(x).bind(NONZERO, x))


@implements(np.flatnonzero)
def flatnonzero(a: Data) -> Data:
    """The positions in the flattened array of the elements that are not zero."""
    return nonzero(ravel(a))[0]


@implements(np.argwhere)
def argwhere(a: Data) -> Data:
    """A row with the position of each element that is not zero."""
    return stack(nonzero(a), 1)


@implements(np.compress)
def compress(condition: Data, a: Data, axis: int | None = None) -> Data:
    """The slices for which `condition` holds."""
    unify(operand(condition).ndim, 1, "compress needs a vector of conditions, not {a} axes")
    return take(a, flatnonzero(condition), axis)


@implements(np.extract)
def extract(condition: Data, arr: Data) -> Data:
    """The elements for which `condition` holds."""
    return take(arr, flatnonzero(condition))


@implements(np.trim_zeros, view=True)
def trim_zeros(filt: Data, trim: Literal["f", "b", "fb"] = "fb") -> Data:
    """A vector without the zeros at its front, its back, or both."""
    x = operand(filt)
    unify(x.ndim, 1, "trim_zeros needs a vector, not {a} axes")
    kept = np.trim_zeros(np.arange(1, x.size + 1) * (concrete(x, "trim_zeros") != 0), trim)
    if not kept.size:
        return x[:0]
    return x[kept[0] - 1 :][: kept.size] if "f" in trim.lower() else x[: kept.size]


@implements(np.choose)
def choose(a: Data, choices: Data, *, mode: str = "raise") -> Data:
    """Each element from the choice that `a` names."""
    i, *options = broadcast_arrays(a, *choices)
    return take_along_axis(stack(options), _indices(i, len(options), mode)[None], 0)[0]


@implements(np.select)
def select(condlist: Sequence[Data], choicelist: Sequence[Data], default: Data = 0) -> Data:
    """Each element from the first choice whose condition holds."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ArgumentError("select needs a choice for each condition, and at least one")
    choices = [weak_operand(x) for x in (*choicelist, default)]
    y = cast(choices[-1], result_dtype(*choices))
    for condition, choice in reversed(list(zip(condlist, choices))):
        y = where(condition, choice, y)
    return y


@implements(np.piecewise, calls=True)
def piecewise(x: Data, condlist: Data, funclist: Sequence[Data], *args: Data, **kw: Data) -> Data:
    """Each element by the last function whose condition holds; one more function is the default.

    Where the conditions lack contents, as under `jit`, every function is given all of `x`.
    """
    x = operand(x)
    several = isinstance(condlist, list | tuple) and (not x.shape or np.ndim(condlist[0]))
    conditions = list(condlist) if several or np.ndim(condlist) > x.ndim else [condlist]
    if len(funclist) - len(conditions) not in (0, 1):
        raise ArgumentError(
            f"piecewise has {len(conditions)} conditions, {len(funclist)} functions"
        )
    masks = [broadcast_to(cast(operand(condition), bool), x.shape) for condition in conditions]
    masks.append(~functools.reduce(np.logical_or, masks))
    y = np.zeros_like(x)
    for mask, f in zip(masks, funclist):
        if is_value(mask) or not callable(f):
            with np.errstate(all="ignore"):
                piece = f(x, *args, **kw) if callable(f) else f
            y = where(mask, cast(operand(piece), x.dtype), y)
        elif mask.any():
            piece = cast(operand(f(x[mask], *args, **kw)), x.dtype)
            y = subscripts.write(owner(y, piece), y, mask, piece)
    return y


@implements(np.unravel_index)
def unravel_index(indices: Data, shape: ShapeLike, order: str = "C") -> tuple[Data, ...]:
    """For positions in a flattened array, those along each axis."""
    i, sizes = cast(operand(indices), int), as_shape(shape)
    if order == "F":
        return unravel_index(i, sizes[::-1])[::-1]
    require_option("numpy.unravel_index", "order", order, "C", "F")
    i = lift_for_size(i, count(sizes))
    return tuple(i // count(sizes[axis + 1 :]) % n for axis, n in enumerate(sizes))


@implements(np.ravel_multi_index)
def ravel_multi_index(
    multi_index: Data, dims: ShapeLike, mode: str = "raise", order: str = "C"
) -> Data:
    """For positions along each axis, those in the flattened array."""
    require_option("numpy.ravel_multi_index", "order", order, "C", "F")
    indices, sizes = list(multi_index), as_shape(dims)
    unify(len(indices), len(sizes), "there are {a} indices for {b} axes")
    place: Data = 0
    for i, n in list(zip(indices, sizes))[:: 1 if order == "C" else -1]:
        place = place * n + take(iota(n), i, mode=mode)
    return place


@implements(np.ix_, view=True)
def ix_(*args: Data) -> tuple[Data, ...]:
    """An index that picks the block with the given rows, columns, and so on."""
    vectors = [flatnonzero(x) if x.dtype.kind == "b" else x for x in map(operand, args)]
    for x in vectors:
        unify(x.ndim, 1, "ix_ needs vectors, not {a} axes")
    return tuple(
        x[(None,) * i + (...,) + (None,) * (len(args) - 1 - i)] for i, x in enumerate(vectors)
    )
