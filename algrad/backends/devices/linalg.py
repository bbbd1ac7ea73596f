"""Rules for linear algebra, by the Array API's `linalg` extension.

Where eigenvalues tie, a derivative that needs work inside the tie is NaN here.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
from array_api_compat import is_cupy_namespace

from algrad.algebra.arraytype import INT, Data, dtype_of, shape_of
from algrad.algebra.operation import Operation
from algrad.algebra.operations.accumulations import CUMPROD, CUMSUM
from algrad.algebra.operations.linalg.bases import Complement
from algrad.algebra.operations.linalg.determinants import Cofactors, Det, Slogdet
from algrad.algebra.operations.linalg.eig import Eig
from algrad.algebra.operations.linalg.eigh import Eigh
from algrad.algebra.operations.linalg.factors import Cholesky, Qr
from algrad.algebra.operations.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    lapack_dtype,
    mirrored,
    on_diagonal,
    per_matrix,
)
from algrad.algebra.operations.linalg.norm import Norm
from algrad.algebra.operations.linalg.solving import Inv, Pinv, Solve
from algrad.algebra.operations.linalg.spectra import Recompose
from algrad.algebra.operations.linalg.svd import Svd
from algrad.algebra.operations.linalg.ties import (
    TIED,
    AcrossTies,
    ShareTies,
    Tied,
    Untie,
    nan_where,
    rounding_error,
    tolerance,
)
from algrad.algebra.operations.products import ChainMatmul, Matmul
from algrad.backends.devices.elementwise import Rule, Rules, evaluated
from algrad.backends.expansions import cofactor_derivative

if TYPE_CHECKING:
    from algrad.backends.devices.algebra import Device


def _raising(rule: Rule) -> Rule:
    """`rule`, made to raise where a factorisation fails. By default CuPy returns wrong numbers."""

    def checked(g: Device, op: Operation, *args: Data) -> Data:
        if not is_cupy_namespace(g.xp):
            return rule(g, op, *args)
        with import_module("cupyx").errstate(linalg="raise"):
            return rule(g, op, *args)

    return checked


def _inv(g: Device, op: Inv, a: Data) -> Data:
    """In a derivative rule, a singular matrix gives NaN, as it does on NumPy."""
    try:
        return _raising(evaluated)(g, op, a)
    except (np.linalg.LinAlgError, getattr(g.xp.linalg, "LinAlgError", np.linalg.LinAlgError)):
        if not op.chain:
            raise
    singular = per_matrix(g, g.equal(g.xp.linalg.slogdet(a)[0], 0))
    return g.where(singular, np.nan, g.bind(Inv(), g.where(singular, on_diagonal(g, a), a)))


def _eigh(g: Device, op: Eigh, a: Data) -> Data:
    """Mirrors the matrix first, since the standard does not say which triangle is read."""
    whole = mirrored(g, adjoint(g, a) if op.upper else a)
    if op.upper and op.vectors and dtype_of(a).kind == "c":
        return NotImplemented  # the derivative relies on phases that only UPLO="U" gives
    return evaluated(g, Eigh(op.vectors), whole)


def _eig(g: Device, op: Operation, a: Data) -> Data:
    if not hasattr(g.xp.linalg, "eig"):  # it came into the standard in 2025
        return NotImplemented
    return g.xp.linalg.eig(g.converted(a, lapack_dtype(a)))


def _cofactors(g: Device, op: Operation, a: Data, *directions: Data) -> Data:
    """By the SVD: each cofactor of a diagonal matrix is the product of the other entries."""
    if directions:
        return cofactor_derivative(g, a, *directions)
    s, u, v = g.bind(Svd(), a)
    vh = adjoint(g, v)
    others = g.bind(CUMPROD, g.where(on_diagonal(g, a), 1, as_row(g, s)))[..., -1]
    inner = g.matmul(g.multiply(g.conj(u), as_row(g, others)), g.conj(vh))
    return g.multiply(per_matrix(g, g.xp.linalg.det(u @ vh)), inner)


def _same_cluster(g: Device, w: Data, relative: bool) -> Data:
    """For each pair of positions, whether they are equal or in one of `ties.clusters(w)`."""
    if shape_of(w)[-1] < 2:
        return g.full((*shape_of(w), shape_of(w)[-1]), True, bool)
    limit = g.multiply(tolerance(w), g.abs(w))
    if not relative:
        largest = g.max(g.abs(w), -1, keepdims=True)
        limit = g.maximum(limit, g.multiply(rounding_error(w), largest))
    gaps = g.abs(g.subtract(w, g.xp.roll(w, 1, axis=-1)))
    apart = g.logical_not(g.less_equal(gaps, limit))
    cluster = g.bind(CUMSUM, g.astype(apart, INT))
    return g.equal(as_row(g, cluster), as_column(g, cluster))


def _tied(g: Device, op: Operation, w: Data) -> Data:
    together = _same_cluster(g, w, relative=False)
    return g.logical_and(together, g.logical_not(on_diagonal(g, together)))


def _share_ties(g: Device, op: ShareTies, w: Data, cotangent: Data) -> Data:
    together = _same_cluster(g, g.real(w), relative=True)
    total = g.sum(g.where(together, as_row(g, cotangent), 0), -1)
    shared = g.divide(total, g.sum(g.astype(together, dtype_of(w)), -1))
    return g.where(g.equal(w, 0), 0, shared) if op.singular else shared


def _nan_in_ties(g: Device, op: Operation, w: Data, *args: Data) -> Data:
    unknown = nan_where(g, g.bind(TIED, g.real(w)), args[-1])
    return g.broadcast_to(unknown, op.infer(*map(g.type_of, (w, *args))).shape)


def _untie(g: Device, op: Operation, w: Data, change: Data) -> Data:
    return g.add(_nan_in_ties(g, op, w, change), on_diagonal(g, change))


RULES: Rules = {
    **dict.fromkeys((Matmul, ChainMatmul, Det, Slogdet, Norm, Complement, Recompose), evaluated),
    **dict.fromkeys((Solve, Pinv, Qr), _raising(evaluated)),
    Cholesky: _raising(lambda g, op, a: evaluated(g, op, mirrored(g, a))),
    Svd: _raising(lambda g, op, a: evaluated(g, Svd(op.vectors, full=op.full), a)),
    Eigh: _raising(_eigh),
    Eig: _raising(_eig),
    Inv: _inv,
    Cofactors: _cofactors,
    Tied: _tied,
    ShareTies: _share_ties,
    Untie: _untie,
    AcrossTies: _nan_in_ties,
}
