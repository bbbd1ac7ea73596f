"""Cholesky, QR, eigenvalues and singular values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value, refreshed
from algrad.algebra.operations.linalg.bases import COMPLEMENT
from algrad.algebra.operations.linalg.eig import EIG
from algrad.algebra.operations.linalg.eigh import Eigh
from algrad.algebra.operations.linalg.factors import CHOLESKY, Qr
from algrad.algebra.operations.linalg.matrices import mirrored
from algrad.algebra.operations.linalg.svd import Svd
from algrad.backends.forward import Forward
from algrad.backends.graph.record import Graph
from algrad.errors import ArgumentError
from algrad.numpy.linalg.arguments import as_matrix, conjugate_transpose, has_contents
from algrad.numpy.operands import full_constant, owner, require_option
from algrad.numpy.registry import implements
from algrad.shapes.constraints import smaller


class QRResult(NamedTuple):
    Q: Data
    R: Data


class EighResult(NamedTuple):
    eigenvalues: Data
    eigenvectors: Data


class EigResult(NamedTuple):
    eigenvalues: Data
    eigenvectors: Data


class SVDResult(NamedTuple):
    U: Data
    S: Data
    Vh: Data


@implements(np.linalg.cholesky)
def cholesky(a: Data, /, *, upper: bool = False) -> Data:
    """The triangular factor of a positive definite matrix, from that triangle of it alone."""
    a = as_matrix(a, "cholesky")
    return conjugate_transpose(CHOLESKY(conjugate_transpose(a))) if upper else CHOLESKY(a)


@implements(np.linalg.qr)
def qr(a: Data, mode: str = "reduced") -> Data:
    """Orthonormal columns and an upper triangle. Derivatives stop at a dependent column."""
    require_option("numpy.linalg.qr", "mode", mode, "reduced", "complete", "r")
    a = as_matrix(a, "qr")
    g, (m, n) = owner(a), a.shape[-2:]
    if smaller(m, n) == m != n:  # the leading square of a wide matrix decides q
        q, r = Qr()(a[..., :m])
        r = g.concat([r, conjugate_transpose(q) @ a[..., m:]], -1)
    elif mode == "complete" and m != n:
        q, r, rest = Qr(complete=True)(a)
        zeros = full_constant((*a.shape[:-2], rest.shape[-1], n), 0, a.dtype, a)
        q, r = _completed(q, rest), g.concat([r, zeros], -2)
    else:
        q, r = Qr()(a)
    return r if mode == "r" else QRResult(q, r)


def _completed(basis: Data, rest: Data) -> Data:
    if rest.shape[-1] == 0:
        return basis
    return owner(basis).concat([basis, COMPLEMENT(basis, rest)], -1)


def _derivative_modes(a: Data) -> Iterator[Literal["reverse", "forward"]]:
    """The mode of each derivative that is being taken of `a`, starting with the first."""
    while is_value(a):
        if isinstance(refreshed(a).algebra, Graph | Forward) and a.link is not None:
            yield "reverse" if isinstance(a.algebra, Graph) else "forward"
        a = a.payload


def _spectrum(kind: type[Eigh | Svd], a: Data) -> Data:
    # A backward pass or a second derivative needs the vectors, and the rule for tied values
    # depends on the mode.
    modes = list(_derivative_modes(a))
    return kind(vectors=modes not in ([], ["forward"]), mode=next(iter(modes), None))(a)[0]


def _is_upper(uplo: str) -> bool:
    if uplo.upper() not in ("L", "U"):
        raise ArgumentError(f"UPLO must be 'L' or 'U', not {uplo!r}")
    return uplo.upper() == "U"


@implements(np.linalg.eigh)
def eigh(a: Data, UPLO: str = "L") -> EighResult:
    """The ascending eigenvalues and the eigenvectors of a Hermitian matrix, from one triangle."""
    a = as_matrix(a, "eigh")
    return EighResult(*Eigh(upper=_is_upper(UPLO), mode=next(_derivative_modes(a), None))(a))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Data, UPLO: str = "L") -> Data:
    """The ascending eigenvalues of a Hermitian matrix, from one triangle."""
    a = as_matrix(a, "eigvalsh")
    return _spectrum(Eigh, conjugate_transpose(a) if _is_upper(UPLO) else a)


@implements(np.linalg.eig)
def eig(a: Data) -> EigResult:
    """The eigenvalues and eigenvectors of a square matrix.

    As in NumPy before 2.5 they are real if they can be, unless a transform hides the contents.
    """
    a = as_matrix(a, "eig")
    w, v = EIG(a)
    may_be_real = a.dtype.kind != "c" and np.lib.NumpyVersion(np.__version__) < "2.5.0"
    if may_be_real and has_contents(w) and not np.any(np.imag(w) != 0):
        return EigResult(owner(w).real(w), owner(v).real(v))
    return EigResult(w, v)


@implements(np.linalg.eigvals)
def eigvals(a: Data) -> Data:
    """The eigenvalues of a square matrix, with the dtype that `eig` gives."""
    return eig(a).eigenvalues


@implements(np.linalg.svd)
def svd(
    a: Data, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Data:
    """`U`, the descending singular values `S`, and `Vh`."""
    a = as_matrix(a, "svd")
    if hermitian:
        return _hermitian_svd(a) if compute_uv else svdvals(mirrored(owner(a), a))
    if not compute_uv:
        return svdvals(a)
    full = bool(full_matrices) and a.shape[-2] != a.shape[-1]
    s, u, v, *rest = Svd(full=full, mode=next(_derivative_modes(a), None))(a)
    if full:
        u, v = map(_completed, (u, v), rest)
    return SVDResult(u, s, conjugate_transpose(v))


def _hermitian_svd(a: Data) -> SVDResult:
    w, v = eigh(a)
    order = np.argsort(abs(w))[..., ::-1]
    w, u = np.take_along_axis(w, order, -1), np.take_along_axis(v, order[..., None, :], -1)
    return SVDResult(u, abs(w), conjugate_transpose(np.where(w[..., None, :] < 0, -u, u)))


@implements(np.linalg.svdvals)
def svdvals(x: Data, /) -> Data:
    """The singular values, in descending order."""
    return _spectrum(Svd, as_matrix(x, "svdvals"))
