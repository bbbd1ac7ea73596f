"""Convolution and pooling over any number of trailing axes, from slices and matrix products."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from algrad.algebra.arraytype import Data, count, shape_of
from algrad.algebra.indices import Basic, Span, whole
from algrad.algebra.operations.indexing import Slice, Update
from algrad.backends.check import Check
from algrad.backends.plain import owner
from algrad.numpy.operands import algebra_for_constant, algebra_stack, full_constant
from algrad.shapes.constraints import at_most, divide_exactly, is_negative, larger, unify
from algrad.shapes.sizes import Dim, Shape

Padding = Sequence[tuple[Dim, Dim]]


def _along(shape: Shape, axis: int, span: Span) -> Basic:
    index = list(whole(shape))
    index[axis] = span
    return tuple(index)


def narrow(x: Data, axis: int, start: Dim, length: Dim, step: int = 1) -> Data:
    """`length` positions of an axis, which the caller knows to be in range."""
    g = algebra_for_constant(x, sizes=(start, length))
    return g.bind(Slice(_along(shape_of(x), axis, Span(start, step, length))), x)


def _block(x: Data, axis: int, length: Dim, fill: Data) -> Data:
    shape = list(x.shape)
    shape[axis] = length
    fill = owner(fill).astype(fill, x.dtype)
    return algebra_for_constant(x, sizes=shape).broadcast_to(fill, tuple(shape))


def pad(x: Data, padding: Padding, fill: Data = 0) -> Data:
    """`x` with a border on its last axes. A negative width crops."""
    for axis, (before, after) in enumerate(padding, x.ndim - len(padding)):
        start, cut = (-n if is_negative(n) else 0 for n in (before, after))
        if start != 0 or cut != 0:
            at_most(start + cut, x.shape[axis], "padding cannot take {a} elements off {b}")
            x = narrow(x, axis, start, x.shape[axis] - start - cut)
        head, tail = (
            [_block(x, axis, n, fill)] if n != 0 else [] for n in (before + start, after + cut)
        )
        if head or tail:
            x = owner(x, *head, *tail).concat([*head, x, *tail], axis)
    return x


def dilate(x: Data, factors: Sequence[int], fill: Data = 0) -> Data:
    """`x` with `factor - 1` new elements between each two, on its last axes."""
    for axis, factor in enumerate(factors, x.ndim - len(factors)):
        if factor != 1:
            n = x.shape[axis]
            canvas = _block(x, axis, larger((n - 1) * factor + 1, 0), fill)
            op = Update(_along(canvas.shape, axis, Span(0, factor, n)))
            x = owner(x, canvas).bind(op, canvas, x)
    return x


def windows(x: Data, sizes: Shape, strides: Sequence[int], dilations: Sequence[int]) -> Data:
    """Every window over the last axes of `x`: those count the windows, and new ones follow."""
    first = x.ndim - len(sizes)
    for axis, (size, stride, dilation) in enumerate(zip(sizes, strides, dilations), first):
        span = (size - 1) * dilation + 1
        at_most(span, x.shape[axis], "a window that spans {a} does not fit in an axis of {b}")
        places = (x.shape[axis] - span) // stride + 1
        cells = [narrow(x, axis, i * dilation, places, stride) for i in range(size)]
        x = owner(x).stack(cells, -1)
    return x


def first_maximum(cells: Data) -> Data:
    """The largest on the last axis. Of several that tie, the first gets the whole slope."""
    if any(isinstance(g, Check) for g in algebra_stack(cells)):  # where only the cost matters
        return np.max(cells, -1)
    return np.take_along_axis(cells, np.argmax(cells, -1, keepdims=True), -1)[..., 0]


def convolve(
    x: Data, weight: Data, strides: Sequence[int], dilations: Sequence[int], groups: Dim
) -> Data:
    """The cross-correlation of [batch in *space] with [out in//groups *window], as im2col."""
    n_out, n_in, *window = weight.shape
    unify(x.shape[1], n_in * groups, "this convolution takes {b} channels, but the input has {a}")
    g, rank, depth = owner(x, weight), len(window), count(weight.shape[1:])
    cells = windows(x, tuple(window), strides, dilations)
    places = x.shape[0], *cells.shape[2 : 2 + rank]
    rows = g.moveaxis(cells, 1, 1 + rank)
    if groups == 1:
        matrix = g.matrix_transpose(g.reshape(weight, (n_out, depth)))
        return g.moveaxis(g.matmul(g.reshape(rows, (*places, depth)), matrix), -1, 1)
    each = divide_exactly(n_out, groups, "{a} output channels cannot form {b} groups")
    rows = g.moveaxis(g.reshape(rows, (*places, groups, depth)), -2, 0)
    matrices = g.matrix_transpose(g.reshape(weight, (groups, *[1] * rank, each, depth)))
    y = g.moveaxis(g.matmul(rows, matrices), 0, -2)
    return g.moveaxis(g.reshape(y, (*places, n_out)), -1, 1)


def overlap_add(
    cells: Data, sizes: Shape, strides: Sequence[int], dilations: Sequence[int]
) -> Data:
    """The adjoint of `windows`, for an array whose last axes have these `sizes`."""
    g, first = owner(cells), cells.ndim - 2 * len(sizes)
    for k in reversed(range(len(sizes))):
        axis, shape = first + k, list(cells.shape[:-1])
        places, shape[axis] = shape[axis], sizes[k]
        total = full_constant(shape, 0, cells.dtype, cells)
        for i in range(cells.shape[-1]):
            index = _along(tuple(shape), axis, Span(i * dilations[k], strides[k], places))
            total = g.bind(Update(index, add=True), total, g.getitem(cells, (..., i)))
        cells = total
    return cells
