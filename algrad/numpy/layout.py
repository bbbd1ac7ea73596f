"""The same elements in another arrangement. As in NumPy, the results are views."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from algrad.algebra import arraytype, views
from algrad.algebra.arrays import as_shape, resolved_shape
from algrad.algebra.arraytype import Axes, Data, normal_axes, normal_axis, padded
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.layout import Broadcast
from algrad.errors import ArgumentError, ShapeError
from algrad.numpy.operands import ShapeLike, algebra_for_constant, operand, require_option
from algrad.numpy.registry import implements
from algrad.shapes.constraints import might_be_one, unify
from algrad.shapes.sizes import Shape


def _reshaped(x: Data, shape: Shape) -> Data:
    return (
        views.reshaped(x, shape)
        if is_value(x)
        else algebra_for_constant(sizes=shape).reshape(x, shape)
    )


@implements(np.reshape, view=True)
def reshape(a: Data, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Data:
    """The elements in a new shape, in which one size may be -1."""
    require_option("numpy.reshape", "order", order, "C", "F", None)
    x = operand(a)
    target = resolved_shape(shape, x.shape)
    y = _reshaped(x.T, target[::-1]).T if order == "F" else _reshaped(x, target)
    return y.copy() if copy else y


@implements(np.ravel, view=True)
def ravel(a: Data, order: str = "C") -> Data:
    """The elements along one axis."""
    x = operand(a)
    # "A" and "K" follow the layout in memory, so they need it to be known, or not to matter.
    is_as_c = x.ndim < 2 or getattr(x, "origin", None) is views.CONTIGUOUS
    require_option("numpy.ravel", "order", order, "C", "F", None, *("A", "K") * is_as_c)
    return _reshaped(x.T if order == "F" else x, (x.size,))


@implements(np.transpose, view=True)
def transpose(a: Data, axes: Sequence[int] | None = None) -> Data:
    """The axes in the given order, or reversed."""
    x = operand(a)
    if axes is None:
        return x.T
    order = normal_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ShapeError(f"a transpose must name all {x.ndim} axes, but it names {order}")
    return views.permuted(x, order)


@implements(np.swapaxes, view=True)
def swapaxes(a: Data, axis1: int, axis2: int) -> Data:
    """Two axes exchanged."""
    x = operand(a)
    order = list(range(x.ndim))
    i, j = normal_axis(axis1, x.ndim), normal_axis(axis2, x.ndim)
    order[i], order[j] = j, i
    return views.permuted(x, tuple(order))


@implements(np.matrix_transpose, view=True)
def matrix_transpose(x: Data, /) -> Data:
    """The last two axes exchanged."""
    return swapaxes(x, -2, -1)


@implements(np.moveaxis, view=True)
def moveaxis(a: Data, source: Axes, destination: Axes) -> Data:
    """Some axes moved, and the others left in order."""
    x = operand(a)
    sources, places = normal_axes(source, x.ndim), normal_axes(destination, x.ndim)
    if len(sources) != len(places):
        raise ArgumentError(f"moveaxis has {len(sources)} sources but {len(places)} destinations")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources)):
        order.insert(place, axis)
    return views.permuted(x, tuple(order))


@implements(np.rollaxis, view=True)
def rollaxis(a: Data, axis: int, start: int = 0) -> Data:
    """One axis moved to stand before `start`."""
    x = operand(a)
    axis, start = normal_axis(axis, x.ndim), start + x.ndim if start < 0 else start
    return moveaxis(x, axis, start - (axis < start))


@implements(np.squeeze, view=True)
def squeeze(a: Data, axis: Axes = None) -> Data:
    """Without the given axes of size 1, or all of them."""
    x = operand(a)
    if axis is None:
        for n in x.shape:
            might_be_one(n)
        return _reshaped(x, tuple(n for n in x.shape if n != 1))
    axes = normal_axes(axis, x.ndim)
    for i in axes:
        unify(x.shape[i], 1, f"squeeze needs size 1 on axis {i}, but it is {{a}}")
    return _reshaped(x, tuple(n for i, n in enumerate(x.shape) if i not in axes))


@implements(np.expand_dims, view=True)
def expand_dims(a: Data, axis: int | Sequence[int] = 0) -> Data:
    """With new axes of size 1."""
    x = operand(a)
    rank = x.ndim + (len(axis) if isinstance(axis, Sequence) else 1)
    axes, sizes = normal_axes(axis, rank), iter(x.shape)
    return _reshaped(x, tuple(1 if i in axes else next(sizes) for i in range(rank)))


def _at_least(rank: int, arrays: Sequence[Data]) -> Data:
    def raised(x: Data) -> Data:
        if x.ndim >= rank:
            return x
        return _reshaped(x, (*padded(x.shape, 2), 1) if rank == 3 else padded(x.shape, rank))

    results = tuple(raised(operand(x)) for x in arrays)
    return results[0] if len(results) == 1 else results


@implements(np.atleast_1d, view=True)
def atleast_1d(*arys: Data) -> Data:
    """Each argument with at least one axis."""
    return _at_least(1, arys)


@implements(np.atleast_2d, view=True)
def atleast_2d(*arys: Data) -> Data:
    """Each argument with at least two axes."""
    return _at_least(2, arys)


@implements(np.atleast_3d, view=True)
def atleast_3d(*arys: Data) -> Data:
    """Each argument with at least three axes."""
    return _at_least(3, arys)


@implements(np.broadcast_to, view=True)
def broadcast_to(array: Data, shape: ShapeLike, subok: bool = False) -> Data:
    """A read-only view that repeats `array` to fill `shape`."""
    x, target = operand(array), as_shape(shape)
    if any(type(n) is int and n < 0 for n in target):
        raise ShapeError(f"a size cannot be negative, as in {target}")
    return views.read_only_view(
        x, lambda x: algebra_for_constant(x, sizes=target).bind(Broadcast(target), x)
    )


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Data) -> Shape:
    """The shape that arrays of the given shapes would broadcast to."""
    return arraytype.broadcast_shapes((), *map(as_shape, args))


@implements(np.broadcast_arrays, view=True)
def broadcast_arrays(*args: Data, subok: bool = False) -> tuple[Data, ...]:
    """The arguments, broadcast to one shape."""
    xs = [operand(x) for x in args]
    shape = broadcast_shapes(*(x.shape for x in xs))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in xs)


@implements(np.flip, view=True)
def flip(m: Data, axis: Axes = None) -> Data:
    """The given axes, or all, reversed."""
    x = operand(m)
    axes = normal_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


@implements(np.flipud, view=True)
def flipud(m: Data) -> Data:
    """The first axis reversed."""
    return flip(m, 0)


@implements(np.fliplr, view=True)
def fliplr(m: Data) -> Data:
    """The second axis reversed."""
    return flip(m, 1)


@implements(np.rot90, view=True)
def rot90(m: Data, k: int = 1, axes: Sequence[int] = (0, 1)) -> Data:
    """Turned by `k` quarters, from the first of `axes` towards the second."""
    x = operand(m)[...]
    first, second = normal_axes(axes, x.ndim)
    for _ in range(k % 4):
        x = swapaxes(flip(x, second), first, second)
    return x
