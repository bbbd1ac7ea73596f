"""Linear algebra and Fourier transforms."""

import numpy

from algrad.algebra.operations.fourier import Fft, Ifft, Irfft, Rfft
from algrad.algebra.operations.linalg.determinants import COFACTORS, DET, SLOGDET
from algrad.algebra.operations.linalg.eig import EIG
from algrad.algebra.operations.linalg.factors import CHOLESKY, CHOLESKY_PULLBACK, Qr
from algrad.algebra.operations.linalg.norm import Norm
from algrad.algebra.operations.linalg.solving import INV, SOLVE, Pinv, SolveTriangular
from algrad.algebra.operations.linalg.spectra import Eigh, Svd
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


CASES = [
    Case(SOLVE, [A, signed(3, 2)], lambda np, a, b: np.linalg.solve(a, b)),
    Case(SOLVE, [Z, complex_(2, 3, 1)], lambda np, a, b: np.linalg.solve(a, b)),
    Case(SolveTriangular(), [A, signed(3, 2)], lambda np, a, b: np.linalg.solve(np.tril(a), b)),
    Case(
        SolveTriangular(lower=False, unit=True),
        [Z, complex_(3, 2)],
        lambda np, a, b: np.linalg.solve(np.triu(a, 1) + np.eye(3), b),
    ),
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
