"""Linear algebra and Fourier transforms."""

import numpy
import scipy.linalg

from algrad.algebra.operations.filtering import LINEAR_FILTER
from algrad.algebra.operations.fourier import Fft, Ifft, Irfft, Rfft
from algrad.algebra.operations.linalg.banded import SolveBanded
from algrad.algebra.operations.linalg.bases import COMPLEMENT
from algrad.algebra.operations.linalg.choices import EIG_AS_GIVEN, EIGENSYSTEM, QR_PIVOTS
from algrad.algebra.operations.linalg.definite import (
    DEFINITE_FACTOR,
    InvWithFactor,
    SlogdetWithFactor,
    SolveWithFactor,
)
from algrad.algebra.operations.linalg.determinants import COFACTORS, DET, SLOGDET
from algrad.algebra.operations.linalg.eig import EIG
from algrad.algebra.operations.linalg.eigh import Eigh
from algrad.algebra.operations.linalg.factors import CHOLESKY, CHOLESKY_PULLBACK, Qr
from algrad.algebra.operations.linalg.functions import (
    EXPM,
    EXPM_FRECHET,
    LOGM,
    SOLVE_SYLVESTER,
    SQRTM,
)
from algrad.algebra.operations.linalg.lu import LU, PERMUTATION
from algrad.algebra.operations.linalg.norm import Norm
from algrad.algebra.operations.linalg.resolvent import GENERAL, LEFT_VECTORS
from algrad.algebra.operations.linalg.solving import INV, SOLVE, Pinv, SolveTriangular
from algrad.algebra.operations.linalg.spectra import Recompose
from algrad.algebra.operations.linalg.svd import Svd
from algrad.algebra.operations.linalg.ties import TIED, AcrossTies, ShareTies, Untie
from algrad.compiler.passes.matrices import ComplexExpm, Relaxed
from operation_cases import Case, complex_, signed

A, Z = signed(2, 3, 3) + 5 * numpy.eye(3), complex_(3, 3) + 5 * numpy.eye(3)


def from_lower(np, a):
    return np.tril(a) + np.conj(np.tril(a, -1)).mT


def cofactors(np, a):
    return np.linalg.det(a)[..., None, None] * np.linalg.inv(a).mT


def cholesky_pullback(np, low, cotangent):
    def half(x):
        return np.tril(x) - np.diag(np.diag(x)) / 2

    inverse, middle = np.linalg.inv(np.tril(low)), half(np.tril(low).T @ cotangent)
    return half(inverse.T @ (middle + middle.T) @ inverse)


def svd(np, a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return s, u, np.conj(vh).mT


def from_bands(np, bands, upper):
    n = bands.shape[-1]
    return sum(np.eye(n, k=upper - i) * bands[..., i : i + 1, :] for i in range(bands.shape[-2]))


def filtered(np, b, a, x):
    def delays(c):
        return from_bands(np, c.mT * np.ones(x.shape[-1]), 0)

    return np.linalg.solve(delays(a), delays(b) @ x.mT).mT


def in_scipy(op, *args):
    return Case(op, args, lambda np, *xs: getattr(scipy.linalg, op.name)(*xs), jax=False, order=1)


def at_a_tie(op, args, answer):
    """These serve the rules of Eigh and Svd, and have a derivative only as part of those."""
    return Case(op, map(numpy.array, args), lambda np, *_: np.array(answer), order=0)


NO_FACTOR = numpy.zeros((3, 3), int)  # a true one is tested through np.linalg, on large matrices
TIE, (U, S, VH) = [1.0, 1.0, 2.0], numpy.linalg.svd(A[0])
OWN = numpy.eye(3, dtype=bool)
TURNING = [[2.0, 4, 9], [4, 6, 9], [9, 9, 9]]
CASES = [
    Case(
        SolveWithFactor(),
        [A[0], signed(3, 2), NO_FACTOR],
        lambda np, a, b, _: np.linalg.solve(a, b),
    ),
    Case(InvWithFactor(), [A[0], NO_FACTOR], lambda np, a, _: np.linalg.inv(a)),
    Case(SlogdetWithFactor(), [A[0], NO_FACTOR], lambda np, a, _: tuple(np.linalg.slogdet(a))),
    Case(DEFINITE_FACTOR, [A[0]], lambda np, a: 0 * a),
    Case(LU, [signed(3, 3)], lambda np, a: scipy.linalg.lu_factor(a), jax=False, order=1),
    Case(PERMUTATION, [numpy.array([2, 2, 2])], lambda np, _: np.eye(3, dtype=bool)[[2, 0, 1]]),
    in_scipy(EXPM, signed(3, 3)),
    Case(
        EXPM_FRECHET,
        [signed(3, 3), signed(3, 3, seed=1)],
        lambda np, a, t: scipy.linalg.expm_frechet(a, t, compute_expm=False),
        jax=False,
        order=1,
    ),
    Case(  # this and the next are the compiler's own, made after all derivatives have been taken
        ComplexExpm(),
        [Z.real, Z.imag],
        lambda np, x, y: tuple(part(scipy.linalg.expm(x + 1j * y)) for part in (np.real, np.imag)),
        order=0,
    ),
    Case(Relaxed(Eigh(), "signs"), [A[0]], lambda np, a: tuple(np.linalg.eigh(a)), order=0),
    in_scipy(LOGM, A[0]),
    in_scipy(SQRTM, Z),
    in_scipy(SOLVE_SYLVESTER, A[0], signed(2, 2), signed(3, 2)),
    at_a_tie(TIED, [TIE], [[False, True, False], [True, False, False], [False] * 3]),
    at_a_tie(ShareTies(singular=False), [TIE, [1.0, 0, 5]], [0.5, 0.5, 5]),
    at_a_tie(Untie(descending=True), [TIE, numpy.diag([1.0, 2, 3])], numpy.eye(3)[[1, 0, 2]]),
    at_a_tie(
        AcrossTies(trusted=True), [TIE, [1.0, 3, 7], TURNING], [[1.0, 2, 0], [2, 3, 0], [0, 0, 0]]
    ),
    Case(Recompose(hermitian=False), [A[0], S, U, VH.T, S], lambda np, a, *_: a, order=0),
    Case(
        GENERAL,
        [A[0], S[None], OWN, U, U.T, A[1], U.T @ A[1]],
        lambda np, a, w, own, v, _, b, c: (v @ (c / np.where(own, np.inf, w - w.T)),),
        order=0,
    ),
    Case(LEFT_VECTORS, [A[0], S[None], OWN, U, U], lambda np, *args: args[-1], order=0),
    Case(COMPLEMENT, [U[:, :2], U[:, 2:]], lambda np, basis, rest: rest, order=0),
    Case(SOLVE, [A, signed(3, 2)], lambda np, a, b: np.linalg.solve(a, b)),
    Case(SOLVE, [Z, complex_(2, 3, 1)], lambda np, a, b: np.linalg.solve(a, b)),
    Case(SolveTriangular(), [A, signed(3, 2)], lambda np, a, b: np.linalg.solve(np.tril(a), b)),
    Case(
        SolveTriangular(lower=False, unit=True),
        [Z, complex_(3, 2)],
        lambda np, a, b: np.linalg.solve(np.triu(a, 1) + np.eye(3), b),
    ),
    Case(
        SolveBanded(1, 2),
        [signed(2, 4, 5), signed(5, 2)],
        lambda np, a, b: np.linalg.solve(from_bands(np, a, 2), b),
    ),
    Case(LINEAR_FILTER, [signed(2, 1, 3), A[0, :1, :2], signed(2, 4)], filtered),
    Case(QR_PIVOTS, [numpy.diag([1.0, 3, 2])], lambda np, a: np.array([1, 2, 0], np.int32)),
    Case(
        EIGENSYSTEM,
        [numpy.diag([1.0, 3]), numpy.diag([2.0, 4])],
        lambda np, a, b: (np.array([[1, 3], [2, 4]]) + 0j, np.eye(2) + 0j, np.eye(2) + 0j),
        order=0,  # it is given constants
    ),
    Case(EIG_AS_GIVEN, [A[0], S[None], U], lambda np, a, w, v: (w[0] + 0j, v + 0j), order=0),
    Case(INV, [A], lambda np, a: np.linalg.inv(a)),
    Case(Pinv(1e-15), [complex_(2, 3)], lambda np, a: np.linalg.pinv(a)),
    Case(DET, [A], lambda np, a: np.linalg.det(a)),
    Case(COFACTORS, [A], cofactors),
    Case(SLOGDET, [Z], lambda np, a: tuple(np.linalg.slogdet(a))),
    Case(CHOLESKY, [A], lambda np, a: np.linalg.cholesky(from_lower(np, a))),
    Case(CHOLESKY_PULLBACK, [A[0], signed(3, 3)], cholesky_pullback),
    Case(Qr(), [signed(2, 3, 2)], lambda np, a: tuple(np.linalg.qr(a))),
    Case(Eigh(), [A], lambda np, a: tuple(np.linalg.eigh(from_lower(np, a)))),
    Case(Eigh(vectors=False), [A], lambda np, a: (np.linalg.eigvalsh(from_lower(np, a)),)),
    Case(Svd(), [signed(2, 3, 2)], svd),
    Case(Svd(vectors=False), [complex_(2, 3)], lambda np, a: (np.linalg.svdvals(a),)),
    Case(EIG, [Z], lambda np, a: tuple(np.linalg.eig(a)), jax=False),
    Case(Norm((0, 2)), [complex_(2, 3, 2)], lambda np, x: np.linalg.norm(x, axis=(0, 2))),
    Case(Fft(3), [complex_(2, 3)], lambda np, x: np.fft.fft(x)),
    Case(Ifft(3, "ortho"), [signed(3)], lambda np, x: np.fft.ifft(x, norm="ortho")),
    Case(Rfft(4), [signed(2, 4)], lambda np, x: np.fft.rfft(x)),
    Case(Irfft(5), [complex_(2, 3)], lambda np, x: np.fft.irfft(x, 5)),
]
