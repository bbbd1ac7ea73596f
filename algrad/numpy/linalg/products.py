"""Powers and chains of matrices, and the Array API's names for other products."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cache

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.linalg.matrices import MatrixShapeError, side
from algrad.errors import ArgumentError, ShapeError
from algrad.numpy.einsum import estimated_size
from algrad.numpy.linalg.solving import inv
from algrad.numpy.operands import DTypeArg, cast, iota, operand, owner
from algrad.numpy.registry import implements
from algrad.shapes.constraints import unify


@implements(np.linalg.matrix_power, view=True)  # the first power is `a` itself
def matrix_power(a: Data, n: int) -> Data:
    """`a` multiplied by itself `n` times, by repeated squaring."""
    a, n = operand(a), operator.index(n)
    size = side(a, "matrix_power")
    if n == 0:
        steps = iota(size, a)
        identity = owner(a).broadcast_to(cast(steps[:, None] == steps, a.dtype), a.shape)
        return np.zeros_like(a) + identity
    y = base = a if n > 0 else inv(a)
    for bit in bin(abs(n))[3:]:
        y = y @ y @ base if bit == "1" else y @ y
    return y


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Data]) -> Data:
    """The product of a chain of matrices, in the cheapest order. Each end may be a vector."""
    xs = [operand(x) for x in arrays]
    if len(xs) < 2:
        raise ArgumentError("multi_dot needs at least two arrays")
    if len(xs) == 2:
        return np.dot(*xs)
    if any(x.ndim != 2 for x in xs[1:-1]) or {xs[0].ndim, xs[-1].ndim} - {1, 2}:
        raise MatrixShapeError(f"multi_dot needs matrices, not shapes {[x.shape for x in xs]}")
    inner = [x.shape[0] for x in xs[1:]]
    sizes = [estimated_size(n) for n in ((1, *xs[0].shape)[-2], *inner, (*xs[-1].shape, 1)[1])]

    @cache
    def best(start: int, stop: int) -> tuple[int, int]:
        """The least cost of multiplying `xs[start:stop]`, and where to split them for it."""
        costs = (
            (best(start, at)[0] + best(at, stop)[0] + sizes[start] * sizes[at] * sizes[stop], at)
            for at in range(start + 1, stop)
        )
        return min(costs, default=(0, start))

    def product(start: int, stop: int) -> Data:
        at = best(start, stop)[1]
        return xs[start] if at == start else product(start, at) @ product(at, stop)

    return product(0, len(xs))


@implements(np.linalg.matmul)
def matmul(x1: Data, x2: Data, /) -> Data:
    """`x1 @ x2`."""
    return operand(x1) @ operand(x2)


@implements(np.linalg.matrix_transpose, view=True)
def matrix_transpose(x: Data, /) -> Data:
    """A view with the last two axes swapped."""
    return np.matrix_transpose(operand(x))


@implements(np.linalg.tensordot)
def tensordot(x1: Data, x2: Data, /, *, axes: Data = 2) -> Data:
    """The sum of products over pairs of axes."""
    return np.tensordot(operand(x1), operand(x2), axes)


@implements(np.linalg.vecdot)
def vecdot(x1: Data, x2: Data, /, *, axis: int = -1) -> Data:
    """The inner products along an axis, conjugating the first."""
    return np.vecdot(*(np.moveaxis(operand(x), axis, -1) for x in (x1, x2)))


@implements(np.linalg.outer)
def outer(x1: Data, x2: Data, /) -> Data:
    """The matrix of all products of two vectors."""
    a, b = operand(x1), operand(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ShapeError(f"linalg.outer needs two vectors, not shapes {a.shape} and {b.shape}")
    return np.outer(a, b)


@implements(np.linalg.cross)
def cross(x1: Data, x2: Data, /, *, axis: int = -1) -> Data:
    """The cross product of vectors with three elements."""
    a, b = operand(x1), operand(x2)
    for x in (a, b):
        unify(np.size(x, axis), 3, "linalg.cross needs vectors of {b} elements, not of {a}")
    return np.cross(a, b, axis=axis)


@implements(np.linalg.diagonal, view=True)
def diagonal(x: Data, /, *, offset: int = 0) -> Data:
    """A diagonal of each matrix in a stack."""
    return np.diagonal(operand(x), offset, -2, -1)


@implements(np.linalg.trace)
def trace(x: Data, /, *, offset: int = 0, dtype: DTypeArg = None) -> Data:
    """The sum along a diagonal of each matrix in a stack."""
    return np.trace(operand(x), offset, -2, -1, dtype)
