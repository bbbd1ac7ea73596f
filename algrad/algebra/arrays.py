"""The `Array` protocol: moving, repeating, picking and summing elements."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import DTypeLike

from algrad.algebra import hooks, subscripts
from algrad.algebra.arraytype import (
    Axes,
    Data,
    Operand,
    V,
    count,
    dtype_of,
    normal_axes,
    normal_axis,
    padded,
    shape_of,
)
from algrad.algebra.core import Core
from algrad.algebra.dispatch import Handle, is_array_like, is_value
from algrad.algebra.operations.arithmetic import MULTIPLY, SQUARE
from algrad.algebra.operations.layout import Arange, Broadcast, Concat, Permute, Reshape
from algrad.algebra.operations.reductions import Max, Min, Reduction, Sum
from algrad.algebra.tables import is_table, is_tracked_table
from algrad.errors import ShapeError
from algrad.shapes.constraints import at_most, divide_exactly, unify
from algrad.shapes.sizes import Dim, Shape, Size

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

_INT = frozenset({int})


class Array(Core[V]):
    """Arrays of any rank, in row-major order. A method that would change nothing returns `x`."""

    def asarray(self, x: Data) -> Data:
        """Nested lists of numbers and values as one array; anything else as it is."""
        if type(x) is np.ndarray or isinstance(x, Handle):
            return x
        if isinstance(x, list | tuple) and holds_value(x):
            return self.stack([self.asarray(item) for item in x])
        if not is_array_like(x):
            return x
        return hooks.unlabelled(x) if is_table(x) else np.asarray(x)

    def full(self, shape: Shape, fill: Data, dtype: DTypeLike = float) -> V:
        """An array with `fill`, a Python number, in every element."""
        scalar = np.dtype(dtype).type(fill)
        return (
            self.bind(Broadcast(as_shape(shape)), scalar) if shape != () else self.constant(scalar)
        )

    def arange(self, n: Dim) -> V:
        """The integers from 0 to `n - 1`."""
        return self.bind(Arange(n))

    def reshape(self, x: V, shape: Dim | Sequence[Dim]) -> V:
        """The same elements in a new shape, in which one size may be -1."""
        target = resolved_shape(shape, shape_of(x))
        return x if target == getattr(x, "shape", None) else self.bind(Reshape(target), x)

    def expand_dims(self, x: Operand[V], axis: int) -> V:
        """`x` with a new axis of size 1."""
        shape = shape_of(x)
        at = normal_axis(axis, len(shape) + 1)
        return self.bind(Reshape((*shape[:at], 1, *shape[at:])), x)

    def permute_dims(self, x: V, axes: Sequence[int]) -> V:
        """`x` with its axes in the given order."""
        ndim = len(shape_of(x))
        order = normal_axes(axes, ndim)
        return x if order == tuple(range(ndim)) else self.bind(Permute(order), x)

    def moveaxis(self, x: V, source: int, destination: int) -> V:
        """`x` with one axis moved."""
        order = list(range(len(shape_of(x))))
        at = normal_axis(destination, len(order))
        order.insert(at, order.pop(normal_axis(source, len(order))))
        return self.permute_dims(x, order)

    def broadcast_to(self, x: V, shape: Shape) -> V:
        """`x` repeated along new axes and those of size 1."""
        return x if shape_of(x) == shape else self.bind(Broadcast(as_shape(shape)), x)

    def unbroadcast(self, x: V, shape: Shape) -> V:
        """The adjoint of `broadcast_to`: `x` summed down to `shape`."""
        source = shape_of(x)
        if source == shape:
            return x
        extra = len(source) - len(shape)
        if extra < 0:
            raise self._shape_error(f"a cotangent has too few axes for the shape {shape}", x)
        units = []
        for axis, (n, wanted) in enumerate(zip(source[extra:], shape), extra):
            if wanted != 1:
                unify(n, wanted, "a cotangent must have its value's shape, but {a} is not {b}")
            elif n != 1:
                units.append(axis)
        if extra or units:
            x = self.bind(Sum((*range(extra), *units), keepdims=not extra), x)
        return self.reshape(x, shape) if units else x

    def concat(self, xs: Iterable[V], axis: int = 0) -> V:
        """The arrays joined along an existing axis."""
        parts = [x if type(x) is np.ndarray or is_value(x) else self.asarray(x) for x in xs]
        if not parts:
            raise ShapeError("joining needs at least one array")
        return self.bind(Concat(normal_axis(axis, len(shape_of(parts[0])))), *parts)

    def stack(self, xs: Iterable[V], axis: int = 0) -> V:
        """Arrays of one shape, joined along a new axis."""
        return self.concat([self.expand_dims(self.asarray(x), axis) for x in xs], axis)

    def getitem(self, x: V, key: Data) -> V:
        """`x[key]`, for any of NumPy's indices."""
        return subscripts.read(cast("Algebra[V]", self), x, key)

    def setitem(self, x: V, key: Data, v: Operand[V]) -> V:
        """What `x` would be after `x[key] = v`; `x` itself is unchanged."""
        return subscripts.write(cast("Algebra[V]", self), x, key, v)

    def sum(self, x: V, axis: Axes = None, keepdims: bool = False) -> V:
        """The sum over the given axes, or all."""
        return reduce_axes(self, Sum, x, axis, keepdims)

    def max(self, x: V, axis: Axes = None, keepdims: bool = False) -> V:
        """The maximum over the given axes, or all."""
        return reduce_axes(self, Max, x, axis, keepdims)

    def min(self, x: V, axis: Axes = None, keepdims: bool = False) -> V:
        """The minimum over the given axes, or all."""
        return reduce_axes(self, Min, x, axis, keepdims)

    def flat(self, v: V) -> V:
        """`v` with one axis."""
        return self.reshape(v, (count(shape_of(v)),))

    def moddims(self, v: V, shape: Shape) -> V:
        """gad's name for `reshape`."""
        return self.reshape(v, shape)

    def tile_as(self, v: V, shape: Shape) -> V:
        """`v` repeated as by `np.tile`; each size in `shape` is a multiple of `v`'s."""
        tiles = _tiles("tile_as", shape_of(v), as_shape(shape))
        once = self.reshape(v, [size for _, n in tiles for size in (1, n)])
        tiled = self.broadcast_to(once, tuple(size for pair in tiles for size in pair))
        return self.copy(self.reshape(tiled, shape))

    def sum_as(self, v: V, shape: Shape) -> V:
        """The adjoint of `tile_as`: the sum of the tiles.

        >>> import algrad as ag, numpy as np
        >>> ag.Eval().sum_as(np.array([1.0, 2.0, 3.0, 4.0]), (2,))
        array([4., 6.])
        """
        tiles = _tiles("sum_as", as_shape(shape), shape_of(v))
        split = self.reshape(v, [size for pair in tiles for size in pair])
        return self.reshape(self.sum(split, range(0, 2 * len(tiles), 2)), shape)

    def constant_as(self, s: V, shape: Shape) -> V:
        """An array filled with the scalar `s`."""
        return self.copy(self.broadcast_to(self._scalar("constant_as", s), as_shape(shape)))

    def as_scalar(self, v: V) -> V:
        """The one element of `v`."""
        unify(count(shape_of(v)), 1, "as_scalar needs one element, but there are {a}")
        return self.getitem(v, (0,) * len(shape_of(v))) if shape_of(v) else v

    def scale(self, s: V, v: Operand[V]) -> V:
        """The scalar `s` times `v`."""
        return self.bind(MULTIPLY, self._scalar("scale", s), v)

    def dot(self, a: Operand[V], b: Operand[V]) -> V:
        """The sum of the products of two arrays of the same shape."""
        a, b = self.asarray(a), self.asarray(b)
        if len(shape_of(a)) != len(shape_of(b)):
            raise self._shape_error("dot needs two arrays of the same shape", a, b)
        for m, n in zip(shape_of(a), shape_of(b)):
            unify(m, n, f"dot needs equal shapes, not {shape_of(a)} and {shape_of(b)}")
        return self.sum(self.bind(MULTIPLY, a, b))

    def norm2(self, v: Operand[V]) -> V:
        """`dot(v, v)`: the *squared* norm."""
        return self.sum(self.bind(SQUARE, v))

    def _scalar(self, name: str, s: V) -> V:
        if shape_of(s):
            raise self._shape_error(f"{name} needs a scalar as its first argument", s)
        return s


def reduce_axes(g: Array[V], kind: type[Reduction], x: V, axis: Axes, keepdims: bool) -> V:
    """Apply a reduction, with `axis` in any of the forms that NumPy takes."""
    x = g.asarray(x)
    ndim = len(shape_of(x))
    axes = tuple(range(ndim) if axis is None else sorted(normal_axes(axis, ndim)))
    if not axes and dtype_of(x).kind in "fc" and kind.differentiable:
        return g.copy(g.astype(x, dtype_of(x)))
    return g.bind(kind(axes, bool(keepdims)), x)


def holds_value(x: object) -> bool:
    """Whether `x` is a value, or nested lists with one inside."""
    if isinstance(x, list | tuple):
        return any(map(holds_value, x))
    return is_value(x) or is_tracked_table(x)


def as_shape(shape: Data) -> Shape:
    """A size or several, as a tuple of `int` and `Size`."""
    if type(shape) is tuple and _INT.issuperset(map(type, shape)):
        return shape
    sizes = shape if isinstance(shape, tuple | list) or shape_of(shape) else (shape,)
    return tuple([n if isinstance(n, Size) else operator.index(n) for n in sizes])


def resolved_shape(shape: Data, source: Shape) -> Shape:
    """The target shape of a reshape, with any -1 replaced by the size that it stands for."""
    target = as_shape(shape)
    unknown = [axis for axis, n in enumerate(target) if type(n) is int and n < 0]
    if not unknown:
        return target
    if len(unknown) > 1:
        raise ShapeError(f"reshape can work out only one size, but {target} leaves several open")
    before, after = target[: unknown[0]], target[unknown[0] + 1 :]
    message = f"reshape from {source} to {target} needs {{a}} to be a multiple of {{b}}"
    return (*before, divide_exactly(count(source), count(before + after), message), *after)


def _tiles(name: str, small: Shape, large: Shape) -> list[tuple[Dim, Dim]]:
    """For each axis, the number of tiles and the size of one."""
    at_most(len(small), len(large), f"{name} cannot fit {{a}} axes into {{b}}")
    message = f"{name} between {small} and {large} needs {{a}} to be a multiple of {{b}}"
    return [
        (1 if n == total == 0 else divide_exactly(total, n, message), n)
        for n, total in zip(padded(small, len(large)), large)
    ]
