"""Norms of every order, and the rank and condition number that are read from them."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Axes, Data, normal_axes
from algrad.algebra.operations.linalg.norm import Norm
from algrad.algebra.operations.linalg.solving import Inv
from algrad.algebra.operations.special.family import STABILIZED
from algrad.algebra.roots import mark_as_root
from algrad.errors import ArgumentError, ShapeError
from algrad.numpy.linalg.arguments import as_matrix
from algrad.numpy.linalg.decompositions import svd, svdvals
from algrad.numpy.operands import cast, inexact, operand, owner
from algrad.numpy.registry import implements
from algrad.shapes.constraints import larger


@implements(np.linalg.norm)
def norm(
    x: Data, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Data:
    """A norm of vectors or of matrices. At zero its gradient is zero, and its square is smooth."""
    x = inexact(x)
    axes = normal_axes(axis, x.ndim)
    if ord is None and (axis is None or len(axes) in (1, 2)):
        return _euclidean(x, axes, keepdims)
    if len(axes) not in (1, 2):
        raise ShapeError(
            f"a norm of order {ord} is over one axis or two, not {len(axes)}",
            "Name them with axis=, or use np.linalg.vector_norm.",
        )
    return (_vector_norm if len(axes) == 1 else _matrix_norm)(x, ord, axes, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(
    x: Data, /, *, axis: Axes = None, keepdims: bool = False, ord: float | str | None = 2
) -> Data:
    """A norm of the elements along the given axes, or all."""
    x = inexact(x)
    return _vector_norm(x, ord, normal_axes(axis, x.ndim), keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Data, /, *, keepdims: bool = False, ord: float | str | None = "fro") -> Data:
    """A norm of each matrix in a stack."""
    return norm(x, ord, (-2, -1), keepdims)


def _euclidean(x: Data, axes: tuple[int, ...], keepdims: bool) -> Data:
    op = Norm(tuple(sorted(axes)), bool(keepdims))
    return mark_as_root(op(x), x, op, lambda x: op.square(x.algebra, x))


def _largest(x: Data, axis: Axes, keepdims: bool) -> Data:
    """The maximum of numbers that are not negative, of which there may be none."""
    return (np.sum if x.size == 0 else np.max)(x, axis, keepdims=keepdims)


def _vector_norm(x: Data, ord: float | str | None, axes: tuple[int, ...], keepdims: bool) -> Data:
    if isinstance(ord, str):
        raise ArgumentError(f"vectors have no norm of order {ord!r}")
    if ord is None or ord == 2:
        return _euclidean(x, axes, keepdims)
    g, sizes = owner(x), abs(x)
    if ord in (0, 1):
        return g.sum(sizes if ord else cast(sizes != 0, sizes.dtype), axes, keepdims)
    extreme = _largest if ord > 0 else g.min
    if abs(ord) == np.inf:
        return extreme(sizes, axes, keepdims)
    # Powers of the elements overflow long before the norm does.
    scale = extreme(g.stop_gradient(sizes), axes, True)
    scale = g.where((scale > 0) & (scale < np.inf), scale, 1)
    ord = float(ord) if isinstance(ord, np.number) else ord
    y = g.sum((sizes / scale) ** ord, axes, keepdims) ** (1 / ord)
    return y * g.reshape(scale, y.shape)


def _matrix_norm(x: Data, ord: float | str | None, axes: tuple[int, ...], keepdims: bool) -> Data:
    if ord in ("fro", "f"):
        return _euclidean(x, axes, keepdims)
    g, stack = owner(x), np.moveaxis(x, axes, (-2, -1))
    if ord == "nuc":
        s = svdvals(stack)
        # A singular value that is zero but for rounding is at its kink.
        is_zero = g.logical_not(s > _rank_tolerance(stack, s))
        y = g.sum(g.bind(STABILIZED, is_zero, g.stop_gradient(s), s), -1)
    elif ord in (2, -2, 1, -1, np.inf, -np.inf):
        sizes = svdvals(stack) if abs(ord) == 2 else g.sum(abs(stack), -2 if abs(ord) == 1 else -1)
        y = _largest(sizes, -1, False) if ord > 0 else g.min(sizes, -1)
    else:
        raise ArgumentError(f"matrices have no norm of order {ord!r}")
    return g.reshape(y, Norm(axes).kept_shape(x)) if keepdims else y


def _rank_tolerance(a: Data, s: Data) -> Data:
    """The size below which a singular value of `a` is rounding error."""
    return _largest(s, -1, True) * (larger(*a.shape[-2:]) * float(np.finfo(s.dtype).eps))


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Data, tol: Data = None, hermitian: bool = False, *, rtol: Data = None) -> Data:
    """The number of singular values above the tolerance."""
    if tol is not None and rtol is not None:
        raise ArgumentError("matrix_rank takes tol or rtol, not both")
    a = operand(A)
    if a.ndim < 2:
        return cast(np.any(a != 0), int)
    s = svd(owner(a).stop_gradient(a), compute_uv=False, hermitian=hermitian)
    if rtol is not None:
        tol = operand(rtol) * _largest(s, -1, False)
    return np.sum(s > (_rank_tolerance(a, s) if tol is None else operand(tol)[..., None]), -1)


@implements(np.linalg.cond)
def cond(x: Data, p: Data = None) -> Data:
    """The condition number in the norm of order `p`; infinite for a singular matrix."""
    x = as_matrix(x, "cond")
    with np.errstate(all="ignore"):
        if p is None or p in (2, -2):
            s = svdvals(x)
            y = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
        else:
            y = matrix_norm(x, ord=p) * matrix_norm(Inv(chain=True)(x), ord=p)
    return np.where(np.isnan(y) & ~np.any(np.isnan(x), (-2, -1)), np.inf, y)
