"""Linear algebra by the standard's extension. Where eigenvalues tie, what is hard gives NaN."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import INT, Data, dtype_of, shape_of
from algrad.algebra.operation import Operation
from algrad.algebra.operations.accumulations import CUMPROD, CUMSUM
from algrad.algebra.operations.linalg.eigh import Eigh
from algrad.algebra.operations.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    lapack_dtype,
    mirrored,
    on_diagonal,
    per_matrix,
)
from algrad.algebra.operations.linalg.svd import Svd
from algrad.algebra.operations.linalg.ties import TIED, ShareTies, nan_where, tolerance
from algrad.backends.devices.elements import Form, evaluated
from algrad.backends.expansions import moved_cofactors

if TYPE_CHECKING:
    from algrad.backends.devices.algebra import Device


def _eigh(g: Device, op: Eigh, a: Data) -> Data:
    """The standard leaves open which triangle is read."""
    whole = mirrored(g, adjoint(g, a) if op.upper else a)
    if op.upper and op.vectors and dtype_of(a).kind == "c":
        raise g.lacks(op)  # its derivative counts on phases that only UPLO="U" gives
    return evaluated(g, Eigh(op.vectors), whole)


def _eig(g: Device, op: Operation, a: Data) -> Data:
    if not hasattr(g.xp.linalg, "eig"):  # it came into the standard in 2025
        raise g.lacks(op)
    return g.xp.linalg.eig(g.converted(a, lapack_dtype(a)))


def _cofactors(g: Device, op: Operation, a: Data, *directions: Data) -> Data:
    """Rotated to a diagonal matrix, each cofactor is the product of the other entries."""
    if directions:
        return moved_cofactors(g, a, *directions)
    u, s, vh = g.xp.linalg.svd(a)
    others = g.bind(CUMPROD, g.where(on_diagonal(g, a), 1, as_row(g, s)))[..., -1]
    inner = g.matmul(g.multiply(g.conj(u), as_row(g, others)), g.conj(vh))
    return g.multiply(per_matrix(g, g.xp.linalg.det(u @ vh)), inner)


def _together(g: Device, w: Data, relative: bool) -> Data:
    """Whether each two positions are in one of the `clusters` of `w`, or are the same."""
    if shape_of(w)[-1] < 2:
        return g.full((*shape_of(w), shape_of(w)[-1]), True, bool)
    limit = g.multiply(tolerance(w), g.abs(w))
    if not relative:
        rounding = float(max(4 * np.finfo(dtype_of(w)).eps, 256 * np.finfo(float).eps))
        limit = g.maximum(limit, g.multiply(rounding, g.max(g.abs(w), -1, keepdims=True)))
    gaps = g.abs(g.subtract(w, g.xp.roll(w, 1, axis=-1)))
    apart = g.logical_not(g.less_equal(gaps, limit))
    cluster = g.bind(CUMSUM, g.astype(apart, INT))
    return g.equal(as_row(g, cluster), as_column(g, cluster))


def _tied(g: Device, op: Operation, w: Data) -> Data:
    together = _together(g, w, relative=False)
    return g.logical_and(together, g.logical_not(on_diagonal(g, together)))


def _share_ties(g: Device, op: ShareTies, w: Data, cotangent: Data) -> Data:
    together = _together(g, g.real(w), relative=True)
    total = g.sum(g.where(together, as_row(g, cotangent), 0), -1)
    shared = g.divide(total, g.sum(g.astype(together, dtype_of(w)), -1))
    return g.where(g.equal(w, 0), 0, shared) if op.singular else shared


def _unknown_in_ties(g: Device, op: Operation, w: Data, *args: Data) -> Data:
    unknown = nan_where(g, g.bind(TIED, g.real(w)), args[-1])
    return g.broadcast_to(unknown, op.infer(*map(g.type_of, (w, *args))).shape)


def _untie(g: Device, op: Operation, w: Data, change: Data) -> Data:
    return g.add(_unknown_in_ties(g, op, w, change), on_diagonal(g, change))


_BY_THEMSELVES = "matmul chain_matmul solve inv pinv det slogdet qr norm complement recompose"

FORMS: dict[str, Form] = {
    **dict.fromkeys(_BY_THEMSELVES.split(), evaluated),
    "cholesky": lambda g, op, a: evaluated(g, op, mirrored(g, a)),
    "svd": lambda g, op, a: evaluated(g, Svd(op.vectors, full=op.full), a),
    "eigh": _eigh,
    "eig": _eig,
    "cofactors": _cofactors,
    "tied": _tied,
    "share_ties": _share_ties,
    "untie": _untie,
    "across_ties": _unknown_in_ties,
}
