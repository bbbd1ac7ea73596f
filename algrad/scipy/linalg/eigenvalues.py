"""Eigenvalues and eigenvectors, of one matrix or of a pair."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.linalg.choices import EIG_AS_GIVEN, EIGENSYSTEM
from algrad.algebra.operations.linalg.matrices import mirrored, square_stack
from algrad.algebra.operations.linalg.solving import SolveTriangular
from algrad.errors import ArgumentError, UnsupportedError
from algrad.numpy import linalg as la
from algrad.numpy.linalg.arguments import (
    as_lapack_dtype,
    as_matrix,
    bind_solver,
    conjugate_transpose,
    has_contents,
)
from algrad.numpy.operands import cast, iota, operand, owner
from algrad.numpy.registry import implements
from algrad.scipy.branches import differentiated_as
from algrad.scipy.linalg.solving import finite_operand
from algrad.shapes.constraints import at_most

# The rotations of a pair of matrices to choose from. They avoid round numbers, except for zero.
_ANGLES = np.arange(7) * 0.44


@implements(scipy.linalg.eigh)
def eigh(
    a: Data,
    b: Data = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    driver: str | None = None,
) -> Data:
    """The solutions of `a @ v == w * (b @ v)`. A vector's sign may differ from SciPy's."""
    if type != 1 or driver is not None:  # SciPy knows which of its options go together
        scipy.linalg.eigh(np.eye(2), None if b is None else np.eye(2), type=type, driver=driver)
    a = as_matrix(finite_operand(a, check_finite), "eigh")
    a = a if lower else conjugate_transpose(a)
    if b is not None:  # in the basis where b is the identity
        b = finite_operand(b, check_finite)
        low, a = la.cholesky(b if lower else conjugate_transpose(b)), mirrored(owner(a), a)
        if type == 1:
            half = bind_solver(SolveTriangular(), low, a)
            a = bind_solver(SolveTriangular(), low, conjugate_transpose(half))
        else:
            a = conjugate_transpose(low) @ a @ low
    w, v = (la.eigvalsh(a), None) if eigvals_only else la.eigh(a)
    chosen = ..., _subset(w, subset_by_index, subset_by_value)
    if v is None:
        return w[chosen]
    v = v[chosen]
    if b is not None and type == 3:
        v = low @ v
    elif b is not None:
        v = bind_solver(SolveTriangular(lower=False), conjugate_transpose(low), v)
    return w[chosen], v


def _subset(w: Data, by_index: Sequence[int] | None, by_value: Sequence[float] | None) -> Data:
    """The index of the chosen eigenvalues among all of them."""
    if by_index is not None and by_value is not None:
        raise ArgumentError("eigh takes subset_by_index or subset_by_value, and not both")
    if by_value is not None:
        low, high = by_value
        if not low < high or w.ndim > 1:
            raise ArgumentError("subset_by_value needs one matrix, and limits with low < high")
        return (w > low) & (w <= high)
    if by_index is None:
        return slice(None)
    first, last = map(int, by_index)
    if not 0 <= first <= last:
        raise ArgumentError(f"subset_by_index needs 0 <= first <= last, not {first} and {last}")
    at_most(last + 1, w.shape[-1], "subset_by_index needs {a} eigenvalues, but there are {b}")
    return slice(first, last + 1)


@implements(scipy.linalg.eigvalsh)
def eigvalsh(a: Data, b: Data = None, **options: Data) -> Data:
    """The eigenvalues of `eigh`, which has the same options."""
    return eigh(a, b, eigvals_only=True, **options)


@implements(scipy.linalg.eig)
def eig(
    a: Data,
    b: Data = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Data:
    """The complex `w` and the vectors for which `a @ v == w * (b @ v)`. `b` may be singular."""
    if homogeneous_eigvals and b is not None:
        raise UnsupportedError(
            "the homogeneous eigenvalues of a pair have an arbitrary scale, and so no derivative",
            "Leave homogeneous_eigvals out, which gives their ratio.",
        )
    matrices = as_lapack_dtype(*(finite_operand(x, check_finite) for x in (a, b) if x is not None))
    if b is None and not left:
        w, v = la.eig(*matrices)
        w, vectors = cast(w, np.result_type(w.dtype, 1j)), [v] if right else []
    else:
        w, *vectors = _eigensystem(matrices, left, right)
        if matrices[0].dtype.kind == "f" and has_contents(w) and not np.any(np.imag(w) != 0):
            vectors = [np.real(v) for v in vectors]
    if homogeneous_eigvals:
        w = np.stack([w, np.ones_like(w)], -2)
    return (w, *vectors) if vectors else w


@implements(scipy.linalg.eigvals)
def eigvals(
    a: Data,
    b: Data = None,
    overwrite_a: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Data:
    """The eigenvalues of `eig`."""
    return eig(a, b, False, False, False, False, check_finite, homogeneous_eigvals)


def _eigensystem(matrices: list[Data], left: bool, right: bool) -> list[Data]:
    """LAPACK's eigenvalues and vectors, with the derivatives of an ordinary eigenproblem.

    That is the problem of `solve(b, a)`, once the pair is rotated so that `b` is not singular.
    """
    square_stack("eig", *matrices)
    g = owner(*matrices)
    homogeneous, on_left, on_right = g.bind(EIGENSYSTEM, *map(g.stop_gradient, matrices))
    alpha, beta = homogeneous[..., 0, :], homogeneous[..., 1, :]
    if len(matrices) == 1:
        w, v = _as_given(matrices[0], alpha, on_right)
        adjoint, ratios = conjugate_transpose(matrices[0]), alpha
    else:
        mix = _rotation(g.stop_gradient(matrices[0]), g.stop_gradient(matrices[1]), alpha, beta)
        p, q, r, s = (x[..., None] for x in mix)
        a, b = (
            x[..., None] * matrices[0] + y[..., None] * matrices[1] for x, y in [(p, q), (r, s)]
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = (p * alpha + q * beta) / (r * alpha + s * beta)
            w, v = _as_given(la.solve(b, a), ratios, on_right)
            is_finite = beta != 0
            exact = np.where(alpha == 0, np.nan, np.inf).astype(alpha.real.dtype)
            exact = np.where(is_finite, alpha / np.where(is_finite, beta, 1), exact)
            w = differentiated_as(exact, (s * w - q) / np.where(is_finite, p - r * w, 1))
            w = np.where(is_finite, w, exact)
        adjoint = la.solve(conjugate_transpose(b), conjugate_transpose(a)) if left else None
    found = [_as_given(adjoint, np.conj(ratios), on_left)[1]] if left else []
    return [w, *found, v] if right else [w, *found]


def _rotation(a: Data, b: Data, alpha: Data, beta: Data) -> list[Data]:
    """Scalars for which `(p a + q b, r a + s b)` has its eigenvalues furthest from infinity."""
    sizes = (la.norm(x, axis=(-2, -1)) for x in (a, b))
    size_a, size_b = (np.where(size == 0, 1, size) for size in sizes)
    alpha, beta = (alpha / size_a[..., None])[..., None], (beta / size_b[..., None])[..., None]
    angles = _ANGLES.astype(size_a.dtype)
    with np.errstate(invalid="ignore"):
        gaps = abs(np.sin(angles) * alpha + np.cos(angles) * beta) / np.hypot(abs(alpha), abs(beta))
    angle = np.argmax(np.min(gaps, -2), -1)
    angle = owner(angle).getitem(angles, angle)
    cos, sin = operand(np.cos(angle)), operand(np.sin(angle))
    return [cos / size_a, -sin / size_b, sin / size_a, cos / size_b]


def _as_given(a: Data, w: Data, v: Data) -> tuple[Data, Data]:
    """The constants `w` and `v`, which solve the eigenproblem of `a`, as functions of `a`."""
    # The rule keeps the largest entry of each vector real, so its phase is set aside.
    is_largest = iota(v.shape[-1], v)[:, None] == np.argmax(abs(v), -2, keepdims=True)
    largest = np.sum(np.where(is_largest, v, 0), -2, keepdims=True)
    phase = largest / abs(largest)
    w, v = EIG_AS_GIVEN(a, w[..., None, :], np.where(is_largest, abs(v), v * np.conj(phase)))
    return w, v * phase
