"""Rules for linear algebra, by the Array API's `linalg` extension.

Where eigenvalues tie, a derivative that needs work inside the tie is NaN here.
"""

from __future__ import annotations

from functools import partial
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

_HEAVY = 2.0**40  # more than the terms of any product, and its square is finite in float32


def _raising(rule: Rule) -> Rule:
    """`rule`, made to raise where a factorisation fails. By default CuPy returns wrong numbers."""

    def checked(g: Device, op: Operation, *args: Data) -> Data:
        if not is_cupy_namespace(g.xp):
            return rule(g, op, *args)
        with import_module("cupyx").errstate(linalg="raise"):
            return rule(g, op, *args)

    return checked


def zero_winning_matmul(g: Device, a: Data, b: Data, y: Data, flags: Data) -> Data:
    """Correct `y = a @ b` so that each term with a zero factor is zero, with no branch.

    The finite terms are one product. Two more, in the floating dtype `flags`, find where a term is
    +inf and where one is -inf. A NaN counts as both, and their sum is then NaN too.
    """
    xp = g.xp

    def weights(x: Data, sign: int) -> Data:
        # A product of two weights is zero if a factor is, and heavy only if one is not finite.
        counts = x != 0 if dtype_of(x).kind == "c" else (sign * x > 0) | xp.isnan(x)
        ones = xp.astype(counts, flags)
        return xp.where(xp.isfinite(x), ones, ones * _HEAVY)

    def has_term(sign: int) -> Data:
        left = xp.concat([weights(a, 1), weights(a, -1)], axis=-1)
        right = xp.concat([weights(b, sign), weights(b, -sign)], axis=max(b.ndim - 2, 0))
        return xp.matmul(left, right) >= _HEAVY / 2

    total = xp.matmul(*(xp.where(xp.isfinite(x), x, 0) for x in (a, b)))
    if dtype_of(total).kind == "c":  # a complex infinity has no sign
        return xp.where(has_term(1), y, total)
    up, down = has_term(1), has_term(-1)
    return xp.where(up & down, np.nan, xp.where(up, np.inf, xp.where(down, -np.inf, total)))


def chain_with_vector(g: Device, a: Data, b: Data) -> Data:
    """The chain rule's product where one side is a vector, as a sum that a compiler can fuse."""
    if b.ndim == 1:
        return g.sum(g.chain(a, b), -1)
    return g.sum(g.chain(g.expand_dims(a, -1), b), -2)


def singular_error() -> Exception:
    return np.linalg.LinAlgError("Singular matrix")


def factorisations(solve: Rule, cholesky: Rule) -> Rules:
    """The rules for a library that does not raise where a factorisation fails.

    `solve(a, b)` and `cholesky(a)` give their result, and for each matrix whether it has failed.
    """

    def solution(g: Device, op: Solve, a: Data, b: Data) -> Data:
        stack = op.infer(g.type_of(a), g.type_of(b)).shape[:-2]
        x, singular = solve(*(g.broadcast_to(m, (*stack, *m.shape[-2:])) for m in (a, b)))
        g.require(~g.xp.any(singular), singular_error)
        return g.where(g.xp.any(b != 0, axis=-2, keepdims=True), x, 0) if op.chain else x

    def inverse(g: Device, op: Inv, a: Data) -> Data:
        identity = g.astype(g.broadcast_to(on_diagonal(g, a), shape_of(a)), dtype_of(a))
        x, singular = solve(a, g.converted(identity))
        if op.chain:
            return g.where(per_matrix(g, singular), np.nan, x)
        g.require(~g.xp.any(singular), singular_error)
        return x

    def factor(g: Device, op: Cholesky, a: Data) -> Data:
        low, failed = cholesky(mirrored(g, a))
        failed = failed & g.xp.all(g.xp.isfinite(g.xp.tril(a)), axis=(-2, -1))
        error = partial(np.linalg.LinAlgError, "Matrix is not positive definite")
        g.require(~g.xp.any(failed), error)
        return low

    return {Solve: solution, Inv: inverse, Cholesky: factor}


def _inv(g: Device, op: Inv, a: Data) -> Data:
    """In a derivative rule, a singular matrix gives NaN, as it does on NumPy."""
    try:
        return _raising(evaluated)(g, op, a)
    except (np.linalg.LinAlgError, getattr(g.xp.linalg, "LinAlgError", np.linalg.LinAlgError)):
        if not op.chain:
            raise
    singular = per_matrix(g, g.equal(g.xp.linalg.slogdet(a)[0], 0))
    return g.where(singular, np.nan, g.bind(Inv(), g.where(singular, on_diagonal(g, a), a)))


def _norm(g: Device, op: Norm, x: Data) -> Data:
    """Scaled, since the squares may overflow or vanish where the norm does not."""
    if 0 in shape_of(x) or not op.axes:
        return evaluated(g, op, x)
    top = g.max(g.abs(x), op.axes, keepdims=True)
    # A compiler may multiply by the reciprocal, which must therefore be a normal number too.
    tiny = float(np.finfo(dtype_of(x)).tiny)
    scale = g.minimum(g.maximum(top, tiny), 1 / tiny)
    y = evaluated(g, op, g.divide(x, scale))
    return g.multiply(y, g.reshape(scale, shape_of(y)))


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
    **dict.fromkeys((Matmul, ChainMatmul, Det, Slogdet, Complement, Recompose), evaluated),
    **dict.fromkeys((Solve, Pinv, Qr), _raising(evaluated)),
    Cholesky: _raising(lambda g, op, a: evaluated(g, op, mirrored(g, a))),
    Svd: _raising(lambda g, op, a: evaluated(g, Svd(op.vectors, full=op.full), a)),
    Eigh: _raising(_eigh),
    Eig: _raising(_eig),
    Inv: _inv,
    Norm: _norm,
    Cofactors: _cofactors,
    Tied: _tied,
    ShareTies: _share_ties,
    Untie: _untie,
    AcrossTies: _nan_in_ties,
}
