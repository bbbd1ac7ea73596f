"""Diagonals and triangles."""

from __future__ import annotations

import numpy as np

from algrad.algebra import views
from algrad.algebra.arraytype import Data, normal_axes
from algrad.errors import ShapeError
from algrad.numpy.joining import concatenate, repeat_to_fill
from algrad.numpy.layout import ravel
from algrad.numpy.operands import DTypeArg, iota, operand, owner, require_option
from algrad.numpy.registry import implements, write_into
from algrad.shapes.constraints import at_most, larger, smaller, unify


@implements(np.diagonal, view=True)
def diagonal(a: Data, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Data:
    """A read-only view of a diagonal, which becomes the last axis."""
    array = operand(a)
    at_most(2, array.ndim, "a diagonal needs at least {a} axes, but there are {b}")
    pair = normal_axes((axis1, axis2), array.ndim)
    order = [axis for axis in range(array.ndim) if axis not in pair] + list(pair)
    top, left = max(-offset, 0), max(offset, 0)
    length = larger(smaller(array.shape[pair[0]] - top, array.shape[pair[1]] - left), 0)

    def read(x: Data) -> Data:
        i, g = iota(length, x), owner(x)
        return g.getitem(
            g.permute_dims(x, order), (..., i + top, i + left) if offset else (..., i, i)
        )

    return views.read_only_view(array, read)


@implements(np.trace)
def trace(a: Data, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeArg = None) -> Data:
    """The sum of a diagonal."""
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.diag, view=True, creates=True)
def diag(v: Data, k: int = 0) -> Data:
    """A matrix with the given diagonal, or a matrix's diagonal."""
    x = operand(v)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ShapeError(f"diag needs a vector or a matrix, not {x.ndim} axes")
    if k:
        zeros = np.zeros(abs(k), x.dtype)
        x = concatenate([zeros, x] if k > 0 else [x, zeros])
    i = iota(x.size, x)
    return owner(x).where(i[:, None] + k == i, x, x.dtype.type(0))


@implements(np.diagflat, creates=True)
def diagflat(v: Data, k: int = 0) -> Data:
    """A matrix with all of `v`'s elements on a diagonal."""
    return diag(ravel(v), k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Data, val: Data, wrap: bool = False) -> None:
    """Set the main diagonal, repeating `val` as needed."""
    require_option("numpy.fill_diagonal", "wrap", wrap, False)
    at_most(2, a.ndim, "a diagonal needs at least {a} axes, but there are {b}")
    for n in a.shape if a.ndim > 2 else ():
        unify(n, a.shape[0], "beyond a matrix, a diagonal needs equal sizes, but {a} is not {b}")
    i = iota(smaller(*a.shape[:2]), a)
    v = repeat_to_fill(operand(val), i.shape)
    write_into(a, owner(a, v).setitem(a, (i,) * a.ndim, v))


def _triangle(m: Data, k: int, lower: bool) -> Data:
    x = operand(m)
    at_most(1, x.ndim, "a triangle needs at least {a} axis, but there are {b}")
    rows, columns = iota(x.shape[-2:][0], x)[:, None] + k, iota(x.shape[-1], x)
    return owner(x).where(rows >= columns if lower else rows <= columns, x, x.dtype.type(0))


@implements(np.tril, creates=True)
def tril(m: Data, k: int = 0) -> Data:
    """With zeros above a diagonal."""
    return _triangle(m, k, lower=True)


@implements(np.triu, creates=True)
def triu(m: Data, k: int = 0) -> Data:
    """With zeros below a diagonal."""
    return _triangle(m, k, lower=False)


@implements(np.diag_indices_from)
def diag_indices_from(arr: Data) -> tuple[Data, ...]:
    """The index of a square array's main diagonal."""
    at_most(2, arr.ndim, "a diagonal needs at least {a} axes, but there are {b}")
    for n in arr.shape:
        unify(n, arr.shape[0], "diag_indices_from needs equal sizes, but {a} is not {b}")
    return (iota(arr.shape[0], arr),) * int(arr.ndim)


@implements(np.tril_indices_from)
def tril_indices_from(arr: Data, k: int = 0) -> tuple[Data, ...]:
    """The index of a matrix's lower triangle."""
    unify(arr.ndim, 2, "a triangle's indices need a matrix, not {a} axes")
    return np.tril_indices(int(arr.shape[0]), k, int(arr.shape[1]))


@implements(np.triu_indices_from)
def triu_indices_from(arr: Data, k: int = 0) -> tuple[Data, ...]:
    """The index of a matrix's upper triangle."""
    unify(arr.ndim, 2, "a triangle's indices need a matrix, not {a} axes")
    return np.triu_indices(int(arr.shape[0]), k, int(arr.shape[1]))
