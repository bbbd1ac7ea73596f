"""Orthogonal decompositions and norms."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from algrad.algebra.arraytype import Axes, Data
from algrad.algebra.operations.linalg.choices import QR_PIVOTS
from algrad.numpy import linalg as la
from algrad.numpy.linalg.arguments import as_matrix, conjugate_transpose
from algrad.numpy.operands import operand, require_option
from algrad.numpy.registry import implements
from algrad.scipy.linalg.solving import finite_operand

# Pickles of 0.1.0 look for these here.
from algrad.scipy.linalg.eigenvalues import eig, eigh, eigvals, eigvalsh  # noqa: F401  # isort: skip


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
    a: Data,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> Data:
    """Orthonormal columns and an upper triangle. Derivatives stop at a dependent column."""
    require_option("scipy.linalg.qr", "mode", mode, "full", "economic", "r")
    a = as_matrix(finite_operand(a, check_finite), "qr")
    order = [QR_PIVOTS(a)] if pivoting else []
    if pivoting:
        a = np.take_along_axis(a, order[0][..., None, :], -1)
    q, r = la.qr(a, "reduced" if mode == "economic" else "complete")
    return (r, *order) if mode == "r" else (q, r, *order)


@implements(scipy.linalg.svd)
def svd(
    a: Data,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Data:
    """As `numpy.linalg.svd`. With the driver "gesvd", a vector's sign may differ from SciPy's."""
    require_option("scipy.linalg.svd", "lapack_driver", lapack_driver, "gesdd", "gesvd")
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
