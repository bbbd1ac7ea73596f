"""Products of vectors, matrices and tensors, in terms of the matrix product."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, count, normal_axes, padded
from algrad.errors import ShapeError
from algrad.numpy.layout import moveaxis, ravel
from algrad.numpy.operands import operand, owner
from algrad.numpy.registry import implements
from algrad.shapes.constraints import unify


@implements(np.dot)
def dot(a: Data, b: Data) -> Data:
    """The sum of products over `a`'s last axis and `b`'s last but one."""
    a, b = operand(a), operand(b)
    if not (a.shape and b.shape):
        return a * b
    return owner(a, b).matmul(a, b) if b.ndim <= 2 or a.ndim == 1 else tensordot(a, b, (-1, -2))


@implements(np.tensordot)
def tensordot(a: Data, b: Data, axes: Data = 2) -> Data:
    """The sum of products over pairs of axes."""
    a, b = operand(a), operand(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = normal_axes(left, a.ndim), normal_axes(right, b.ndim)
    unify(len(left), len(right), "tensordot needs axes in pairs, but has {a} and {b}")
    message = "tensordot needs equal sizes on paired axes, but {a} is not {b}"
    inner = count(unify(a.shape[i], b.shape[j], message) for i, j in zip(left, right))
    rows = [i for i in range(a.ndim) if i not in left]
    columns = [j for j in range(b.ndim) if j not in right]
    before, after = [a.shape[i] for i in rows], [b.shape[j] for j in columns]
    g = owner(a, b)
    a = g.reshape(g.permute_dims(a, [*rows, *left]), (count(before), inner))
    b = g.reshape(g.permute_dims(b, [*right, *columns]), (inner, count(after)))
    return g.reshape(g.matmul(a, b), [*before, *after])


@implements(np.inner)
def inner(a: Data, b: Data, /) -> Data:
    """The sum of products over the last axis of each."""
    a, b = operand(a), operand(b)
    return dot(a, b) if b.ndim <= 1 or not a.shape else tensordot(a, b, (-1, -1))


@implements(np.vdot)
def vdot(a: Data, b: Data, /) -> Data:
    """The inner product of the flattened arrays, conjugating the first."""
    return owner(a := ravel(a)).conj(a) @ ravel(b)


@implements(np.outer)
def outer(a: Data, b: Data) -> Data:
    """The matrix of all products."""
    return ravel(a)[:, None] * ravel(b)


@implements(np.kron)
def kron(a: Data, b: Data) -> Data:
    """The Kronecker product: a copy of `b` for each element of `a`, scaled by it."""
    a, b = operand(a), operand(b)
    rank, g = max(a.ndim, b.ndim), owner(a, b)
    left, right = padded(a.shape, rank), padded(b.shape, rank)
    a = g.reshape(a, [size for n in left for size in (n, 1)])
    b = g.reshape(b, [size for n in right for size in (1, n)])
    return g.reshape(a * b, [m * n for m, n in zip(left, right)])


@implements(np.cross)
def cross(
    a: Data, b: Data, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Data:
    """The cross product of vectors with three elements; of two with two, its last element."""
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = _components(a, axisa), _components(b, axisb)

    def minor(i: int, j: int) -> Data:
        if max(i, j) < min(len(u), len(v)):
            return u[i] * v[j] - u[j] * v[i]
        return u[i] * v[j] if i < len(u) and j < len(v) else -(u[j] * v[i])

    if len(u) == len(v) == 2:
        return minor(0, 1)
    parts = [minor(1, 2), minor(2, 0), minor(0, 1)]
    return owner(*parts).stack(parts, axisc)


def _components(vectors: Data, axis: int) -> list[Data]:
    x = operand(vectors)
    if not x.shape:
        raise ShapeError("cross needs vectors, but one side is a scalar")
    x = x if axis in (-1, x.ndim - 1) else moveaxis(x, axis, -1)
    if x.shape[-1] != 2:
        unify(x.shape[-1], 3, "cross needs vectors of {b} elements, not of {a}")
    return [x[..., i] for i in range(2 if x.shape[-1] == 2 else 3)]
