"""Faster ways to evaluate some operations on NumPy, for the layouts where its own call is slow.

A kernel takes the operation and its arguments, and calls `op.evaluate` where it has no advantage.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from algrad.algebra.arraytype import Data, count
from algrad.algebra.operation import Operation
from algrad.algebra.operations import analytic
from algrad.algebra.operations.indexing import Gather, Scatter
from algrad.algebra.operations.reductions import Extreme, Max, Min, Sum
from algrad.backends.fast_path import threads

FLOATS = np.dtype("f4"), np.dtype("f8")


def _on_threads(op: Operation, x: Data) -> Data:
    """A transcendental function is slow enough to share a large array among threads."""
    if type(x) is ndarray and x.nbytes >= threads.SMALLEST and x.dtype in FLOATS:
        return threads.elementwise(getattr(np, op.name), x)
    return getattr(np, op.name)(x)


def _sum_by_product(op: Sum, x: Data) -> Data:
    """NumPy's sum is slow where its inner loop is short, and a product with ones is not."""
    if type(x) is ndarray and x.size >= 2048 and op.axes and x.dtype in FLOATS:
        first, stop = op.axes[0], op.axes[-1] + 1
        if stop - first == len(op.axes) and x.flags.c_contiguous:
            summed, after = count(x.shape[first:stop]), count(x.shape[stop:])
            if after == 1 and summed <= 128:
                y = x.reshape(-1, summed) @ np.ones(summed, x.dtype)
                return y.reshape(op.result_shape(x))
            if 1 < after <= 128 <= summed:
                y = np.ones(summed, x.dtype) @ x.reshape(-1, summed, after)
                return y.reshape(op.result_shape(x))
    return op.evaluate(np, x)


def _extreme_by_columns(op: Extreme, x: Data) -> Data:
    """The maxima or minima of many short rows are quicker after a transposing copy."""
    if type(x) is ndarray and x.size >= 2048 and op.axes == (x.ndim - 1,) and x.shape[-1] <= 32:
        return op.ufunc.reduce(np.moveaxis(x, -1, 0).copy()).reshape(op.result_shape(x))
    return op.evaluate(np, x)


def _picks_many_short_rows(axis: int, x: Data, indices: tuple[Data, ...]) -> bool:
    if axis or len(indices) != 1 or type(x) is not ndarray or x.ndim != 2 or not x.size:
        return False
    return x.shape[1] <= 16 and np.ndim(indices[0]) == 1 and len(indices[0]) >= max(1024, len(x))


def _gather_by_columns(op: Gather, x: Data, *indices: Data) -> Data:
    """The result has each column in one piece, which speeds up the arithmetic that follows."""
    if _picks_many_short_rows(op.axis, x, indices):
        return x.T.take(indices[0], axis=1).T
    return op.evaluate(np, x, *indices)


def _scatter_on_one_axis(op: Scatter, x: Data, v: Data, *indices: Data) -> Data:
    """`np.add.at` is an order of magnitude quicker on an array with one axis."""
    y = op.target(x)
    if op.add and _picks_many_short_rows(op.axis, y, indices):
        for column, terms in zip(y.T, np.broadcast_to(v, (len(indices[0]), y.shape[1])).T):
            np.add.at(column, indices[0], terms)
    elif op.add and y.ndim > 1 and y.flags.c_contiguous and np.size(v) >= max(y.size, 1024):
        places = np.arange(y.size).reshape(y.shape)[(slice(None),) * op.axis + indices]
        np.add.at(y.reshape(-1), places.ravel(), np.broadcast_to(v, places.shape).ravel())
    else:
        op.write(y, v, *indices)
    return y


TRANSCENDENTAL = (
    *(analytic.Exp, analytic.Expm1, analytic.Log, analytic.Log1p),
    *(analytic.Sin, analytic.Cos, analytic.Sinh, analytic.Cosh, analytic.Tanh),
)
KERNELS: dict[type[Operation], Callable[..., Data]] = {
    **dict.fromkeys(TRANSCENDENTAL, _on_threads),
    Sum: _sum_by_product,
    Max: _extreme_by_columns,
    Min: _extreme_by_columns,
    Gather: _gather_by_columns,
    Scatter: _scatter_on_one_axis,
}


def evaluate(op: Operation, *args: Data) -> Data:
    """What `op.evaluate(np, *args)` gives."""
    kernel = KERNELS.get(type(op))
    return kernel(op, *args) if kernel else op.evaluate(np, *args)


def flushed_product(a: Data, b: Data) -> Data:
    """`a @ b` in a derivative. In a large one, a factor's many subnormal numbers count as zero.

    Some processors take over a hundred cycles for each multiplication that meets one.
    """
    if a.ndim < 2 or b.ndim < 2 or a.size * b.shape[-1] < 256**3 or a.dtype not in FLOATS:
        return a @ b
    return _without_subnormals(a) @ _without_subnormals(b)


def _without_subnormals(x: Data) -> Data:
    if x.dtype not in FLOATS:
        return x
    tiny = np.finfo(x.dtype).tiny
    sample = abs(x[..., :: 1 + x.shape[-2] // 16, :: 1 + x.shape[-1] // 64])
    return np.where(abs(x) < tiny, 0, x) if sample[sample < tiny].any() else x
