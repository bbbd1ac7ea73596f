"""Linear systems, inverses, determinants and least squares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data, count, normal_axes
from algrad.algebra.operations.linalg.definite import (
    DEFINITE_FACTOR,
    InvWithFactor,
    SlogdetWithFactor,
    SolveWithFactor,
    repays_a_factor,
)
from algrad.algebra.operations.linalg.determinants import DET, SLOGDET
from algrad.algebra.operations.linalg.matrices import MatrixShapeError, mirrored
from algrad.algebra.operations.linalg.solving import INV, SOLVE, Pinv
from algrad.errors import ArgumentError
from algrad.numpy.linalg.arguments import (
    as_lapack_dtype,
    as_matrix,
    bind_solver,
    conjugate_transpose,
    has_contents,
)
from algrad.numpy.linalg.decompositions import svd, svdvals
from algrad.numpy.operands import cast, operand, owner
from algrad.numpy.registry import implements
from algrad.shapes.constraints import larger, smaller, unify

_ABSENT: Data = object()


class SlogdetResult(NamedTuple):
    sign: Data
    logabsdet: Data


@implements(np.linalg.solve)
def solve(a: Data, b: Data) -> Data:
    """The `x` for which `a @ x == b`."""
    a, b = as_lapack_dtype(a, b)
    if repays_a_factor(a):
        return bind_solver(SolveWithFactor(), a, b, DEFINITE_FACTOR(a))
    return bind_solver(SOLVE, a, b)


@implements(np.linalg.inv)
def inv(a: Data) -> Data:
    """The inverse."""
    (a,) = as_lapack_dtype(a)
    return InvWithFactor()(a, DEFINITE_FACTOR(a)) if repays_a_factor(a) else INV(a)


@implements(np.linalg.det)
def det(a: Data) -> Data:
    """The determinant. Its derivatives are right at singular matrices too."""
    return DET(*as_lapack_dtype(a))


@implements(np.linalg.slogdet)
def slogdet(a: Data) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its absolute value."""
    (a,) = as_lapack_dtype(a)
    if repays_a_factor(a):
        return SlogdetResult(*SlogdetWithFactor()(a, DEFINITE_FACTOR(a)))
    return SlogdetResult(*SLOGDET(a))


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Data, b: Data, axes: Sequence[int] | None = None) -> Data:
    """The `x` for which `tensordot(a, x, x.ndim) == b`, once `axes` are moved to the end."""
    a, b = as_lapack_dtype(a, b)
    g, last = owner(a, b), normal_axes(axes or (), a.ndim)
    a = g.permute_dims(a, [*(i for i in range(a.ndim) if i not in last), *last])
    shape = a.shape[b.ndim :]
    return g.reshape(
        solve(g.reshape(a, (count(a.shape[: b.ndim]), count(shape))), g.flat(b)), shape
    )


@implements(np.linalg.tensorinv)
def tensorinv(a: Data, ind: int = 2) -> Data:
    """The inverse under `tensordot` over `ind` axes."""
    if ind <= 0:
        raise ArgumentError(f"tensorinv needs a positive ind, not {ind}")
    a = operand(a)
    g, rows, columns = owner(a), a.shape[:ind], a.shape[ind:]
    return g.reshape(inv(g.reshape(a, (count(rows), count(columns)))), (*columns, *rows))


@implements(np.linalg.pinv)
def pinv(a: Data, rcond: Data = None, hermitian: bool = False, *, rtol: Data = _ABSENT) -> Data:
    """The pseudo-inverse. Its derivative is that among matrices of the same rank."""
    if rcond is not None and rtol is not _ABSENT:
        raise ArgumentError("pinv takes rcond or rtol, not both")
    a = as_matrix(a, "pinv")
    a = mirrored(owner(a), a) if hermitian else a
    if rtol is None:
        return _pseudo_inverse(a, None)
    return _pseudo_inverse(a, rtol if rtol is not _ABSENT else 1e-15 if rcond is None else rcond)


def _pseudo_inverse(a: Data, cutoff: Data) -> Data:
    eps = np.finfo(a.dtype).eps
    if cutoff is None or (isinstance(cutoff, int | float | np.floating) and cutoff < 1e4 * eps):
        return Pinv(None if cutoff is None else float(cutoff))(a)
    # A large cutoff drops real singular values, which `Pinv`'s derivative assumes to be zero.
    u, s, vh = svd(a, full_matrices=False)
    kept = s > operand(cutoff)[..., None] * s[..., :1]
    inverses = np.where(kept, 1 / np.where(kept, s, 1), 0)
    return (conjugate_transpose(vh) * inverses[..., None, :]) @ conjugate_transpose(u)


@implements(np.linalg.lstsq)
def lstsq(a: Data, b: Data, rcond: float | None = None) -> tuple[Data, Data, Data, Data]:
    """The least-squares solution of least norm, its squared residuals, the rank and `svdvals(a)`.

    NumPy leaves the residuals empty if `a` is rank deficient. A transform that hides the rank, such
    as `jit`, gives them for any tall matrix.
    """
    a, b = as_lapack_dtype(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise MatrixShapeError(
            f"lstsq needs one matrix and one vector or matrix, not shapes {a.shape} and {b.shape}",
            "For a stack of problems, use ag.vmap.",
        )
    (m, n), eps = a.shape, float(np.finfo(a.dtype).eps)
    message = "lstsq needs as many rows on each side, but {a} is not {b}"
    unify(m, b.shape[0], message, MatrixShapeError)
    rcond = eps if rcond is not None and rcond < 0 else rcond
    x, s = _pseudo_inverse(a, rcond) @ b, svdvals(a)
    cutoff = eps * larger(m, n) if rcond is None else rcond
    rank = cast(np.sum(s > cutoff * s[:1]), np.int32)
    if smaller(m, n) == m or (has_contents(rank) and rank < n):
        return x, np.empty(0, s.dtype), rank, s
    residual = a @ x - b
    return x, np.sum(abs(residual if b.ndim == 2 else residual[:, None]) ** 2, 0), rank, s
