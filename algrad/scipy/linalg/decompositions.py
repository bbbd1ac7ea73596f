"""Orthogonal decompositions, eigenvalues and norms."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from algrad.algebra.arraytype import Axes, Data
from algrad.algebra.operations.linalg.matrices import mirrored
from algrad.algebra.operations.linalg.solving import SolveTriangular
from algrad.numpy import linalg as la
from algrad.numpy.linalg.arguments import as_matrix, bind_solver, conjugate_transpose
from algrad.numpy.operands import cast, operand, owner, require_option
from algrad.numpy.registry import implements
from algrad.scipy.linalg.solving import finite_operand


@implements(scipy.linalg.norm)
def norm(
    a: Data,
    ord: float | str | None = None,
    axis: Axes = None,
    keepdims: bool = False,
    check_finite: bool = True,
) -> Data:
    """As `numpy.linalg.norm`."""
    return la.norm(finite_operand(a, check_finite), ord, axis, keepdims)


@implements(scipy.linalg.qr)
def qr(
    a: Data, *, overwrite_a: bool = False, mode: str = "full", check_finite: bool = True
) -> Data:
    """Orthonormal columns and an upper triangle. Derivatives stop at a dependent column."""
    require_option("scipy.linalg.qr", "mode", mode, "full", "economic", "r")
    q, r = la.qr(finite_operand(a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@implements(scipy.linalg.svd)
def svd(
    a: Data,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Data:
    """As `numpy.linalg.svd`."""
    return la.svd(finite_operand(a, check_finite), full_matrices, compute_uv)


@implements(scipy.linalg.svdvals)
def svdvals(a: Data, overwrite_a: bool = False, check_finite: bool = True) -> Data:
    """The singular values, in descending order."""
    return la.svdvals(finite_operand(a, check_finite))


@implements(scipy.linalg.polar)
def polar(a: Data, side: str = "right") -> tuple[Data, Data]:
    """A unitary factor, and a positive semidefinite one that goes on the given `side` of it."""
    require_option("scipy.linalg.polar", "side", side, "right", "left")
    a = operand(a)
    u, _, vh = la.svd(a, full_matrices=False)
    unitary = u @ vh
    return unitary, conjugate_transpose(
        unitary
    ) @ a if side == "right" else a @ conjugate_transpose(unitary)


@implements(scipy.linalg.eigh)
def eigh(
    a: Data,
    b: Data = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
) -> Data:
    """The solutions of `a @ v == w * (b @ v)`. A vector's sign may differ from SciPy's."""
    a = as_matrix(finite_operand(a, check_finite), "eigh")
    a = a if lower else conjugate_transpose(a)
    first, last = (0, None) if subset_by_index is None else subset_by_index
    chosen = ..., slice(first, None if last is None else last + 1)
    if b is not None:  # in the basis where b is the identity
        low = la.cholesky(
            finite_operand(b if lower else conjugate_transpose(operand(b)), check_finite)
        )
        half = bind_solver(SolveTriangular(), low, mirrored(owner(a), a))
        a = bind_solver(SolveTriangular(), low, conjugate_transpose(half))
    if eigvals_only:
        return la.eigvalsh(a)[chosen]
    w, v = (x[chosen] for x in la.eigh(a))
    return w, v if b is None else bind_solver(
        SolveTriangular(lower=False), conjugate_transpose(low), v
    )


@implements(scipy.linalg.eigvalsh)
def eigvalsh(a: Data, b: Data = None, **options: Data) -> Data:
    """The eigenvalues of `eigh`, which has the same options."""
    return eigh(a, b, eigvals_only=True, **options)


@implements(scipy.linalg.eig)
def eig(a: Data, *, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Data, Data]:
    """The eigenvalues, always complex, and the eigenvectors of a square matrix."""
    w, v = la.eig(finite_operand(a, check_finite))
    return cast(w, np.result_type(w.dtype, 1j)), v


@implements(scipy.linalg.eigvals)
def eigvals(a: Data, *, overwrite_a: bool = False, check_finite: bool = True) -> Data:
    """The eigenvalues of a square matrix, always complex."""
    return eig(a, check_finite=check_finite)[0]
