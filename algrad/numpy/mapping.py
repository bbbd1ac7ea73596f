"""Calling a Python function for each row or element. As in NumPy, these are loops."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import wraps

import numpy as np

from algrad.algebra.arraytype import Data, normal_axis
from algrad.backends.plain import running
from algrad.errors import ShapeError
from algrad.numpy.creation import array
from algrad.numpy.joining import stack
from algrad.numpy.layout import broadcast_arrays, expand_dims, moveaxis, ravel
from algrad.numpy.operands import DTypeArg, ShapeLike, cast, operand, require_option
from algrad.numpy.registry import Function, implements, involves_algrad
from algrad.shapes.constraints import at_most


@implements(np.apply_along_axis, calls=True)
def apply_along_axis(func1d: Function, axis: int, arr: Data, *args: Data, **kwargs: Data) -> Data:
    """`func1d` of each row along `axis`. `ag.vmap` does the same without a loop."""
    x = operand(arr)
    axis = normal_axis(axis, x.ndim)
    *others, n = (rows := moveaxis(x, axis, -1)).shape
    y = stack([operand(func1d(row, *args, **kwargs)) for row in rows.reshape(-1, n)])
    new = range(len(others), len(others) + y.ndim - 1)
    return moveaxis(y.reshape((*others, *y.shape[1:])), new, range(axis, axis + len(new)))


@implements(np.apply_over_axes)
def apply_over_axes(func: Function, a: Data, axes: int | Sequence[int]) -> Data:
    """`func(a, axis)` for one axis after another, each of which is kept with size 1."""
    x = operand(a)
    for axis in np.ravel(axes).tolist():
        y = func(x, normal_axis(axis, x.ndim))
        if y.ndim not in (x.ndim, x.ndim - 1):
            raise ShapeError(f"the function took {x.ndim} axes and gave {y.ndim}")
        x = y if y.ndim == x.ndim else expand_dims(y, axis)
    return x


def fromiter(iter: Iterable[Data], dtype: DTypeArg, count: int = -1) -> Data:
    """A vector of the items, or of the first `count`."""
    items = list(itertools.islice(iter, None if count < 0 else count))
    if not involves_algrad(items):
        return array(np.fromiter(items, dtype, count))
    at_most(count, len(items), "fromiter needs {a} items, but there are {b}")
    return array(items, dtype)


def vectorize(pyfunc: Function, otypes: Data = None, **options: Data) -> Callable[..., Data]:
    """A function of scalars as one of arrays. `ag.vmap` does the same without a loop."""
    plain = np.vectorize(pyfunc, otypes, **options)

    @wraps(pyfunc)
    def vectorized(*args: Data, **kwargs: Data) -> Data:
        given = [*args, *kwargs.values()]
        tracked = involves_algrad(given)
        if not tracked and (not running() or plain.signature):
            return plain(*args, **kwargs)
        require_option("numpy.vectorize", "signature", plain.signature, None)
        names = [*range(len(args)), *kwargs]
        mapped = [i for i, name in enumerate(names) if name not in plain.excluded]
        arrays = broadcast_arrays(*(given[i] for i in mapped))
        results = []
        for elements in zip(*map(ravel, arrays)):
            for i, element in zip(mapped, elements):
                given[i] = element
            results.append(pyfunc(*given[: len(args)], **dict(zip(kwargs, given[len(args) :]))))
        return _assemble_outputs(results, arrays[0].shape, plain.otypes)

    return vectorized


def _assemble_outputs(results: list[Data], shape: ShapeLike, otypes: Data) -> Data:
    several = bool(results) and isinstance(results[0], tuple)
    columns = list(zip(*results)) if several else [results]
    dtypes = otypes or [operand(c[0]).dtype if c else None for c in columns]  # as NumPy chooses
    ys = [cast(operand(list(c)), dtype).reshape(shape) for c, dtype in zip(columns, dtypes)]
    return tuple(ys) if several else ys[0]
