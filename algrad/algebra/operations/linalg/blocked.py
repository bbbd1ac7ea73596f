"""Triangular algorithms that NumPy lacks, arranged so that its matrix product does the work.

SciPy has some of them, on a second BLAS whose threads fight those of NumPy's.
"""

from functools import cache

import numpy as np

from algrad.algebra.arraytype import Data

BLOCK = 64


@cache
def _lower(n: int) -> Data:
    """The lower-triangle mask, cached because `np.tril` spends most of its time making it."""
    return np.tri(n, dtype=bool)


def _tril(block: Data) -> Data:
    return np.where(_lower(block.shape[-1]), block, 0)


def _halves(n: int) -> tuple[slice, slice]:
    return slice(n // 2), slice(n // 2, n)


def substitute(a: Data, b: Data, lower: bool, unit: bool = False) -> Data:
    """The solution of `a @ x == b`, from one triangle of `a`."""
    if a.ndim == 2 and b.shape == (len(a), 1) and b.size and a.dtype == b.dtype == np.float64:
        return _substitute_vector(a, b[:, 0], lower, unit)[:, None]
    if a.shape[-1] <= BLOCK:
        return _substitute_block(a, b, lower, unit)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    x = np.empty((*stack, *b.shape[-2:]), np.result_type(a, b))
    x[...] = b
    _substitute_in_place(a, x, lower, unit)
    return x


def _substitute_vector(a: Data, b: Data, lower: bool, unit: bool) -> Data:
    from scipy.linalg.blas import dtrsv  # which OpenBLAS runs without threads

    if not unit and not a.diagonal().all():
        raise np.linalg.LinAlgError("Singular matrix")
    by_rows = a.flags.c_contiguous
    return dtrsv(a.T if by_rows else a, b, lower=lower != by_rows, trans=by_rows, diag=unit)


def _substitute_in_place(a: Data, x: Data, lower: bool, unit: bool) -> None:
    if a.shape[-1] <= BLOCK:
        x[...] = _substitute_block(a, x, lower, unit)
        return
    first, second = _halves(a.shape[-1])[:: 1 if lower else -1]
    _substitute_in_place(a[..., first, first], x[..., first, :], lower, unit)
    x[..., second, :] -= a[..., second, first] @ x[..., first, :]
    _substitute_in_place(a[..., second, second], x[..., second, :], lower, unit)


def _substitute_block(a: Data, b: Data, lower: bool, unit: bool) -> Data:
    # Elimination finds nothing to pivot in an upper triangle, so `solve` only substitutes.
    if lower:
        return _substitute_block(a[..., ::-1, ::-1], b[..., ::-1, :], False, unit)[..., ::-1, :]
    upper = _tril(a.mT).mT
    if unit:
        _diagonal(upper)[...] = 1
    return np.linalg.inv(upper) @ b if b.shape[-1] > 2 * BLOCK else np.linalg.solve(upper, b)


def _invert_block(low: Data) -> Data:
    return np.linalg.inv(_tril(low).mT).mT


def inverse_from_cholesky(low: Data) -> Data:
    """The inverse of the real matrix `low @ low.T`, grown from its last block to its first."""
    n, y = low.shape[-1], np.empty(low.shape, low.dtype)
    for start in reversed(range(0, n, BLOCK)):
        block, rest = slice(start, start + BLOCK), slice(start + BLOCK, n)
        inverse = _invert_block(low[..., block, block])
        scaled = low[..., rest, block] @ -inverse
        y[..., rest, block] = side = y[..., rest, rest] @ scaled
        y[..., block, rest] = side.mT
        y[..., block, block] = inverse.mT @ inverse + scaled.mT @ side
    return y


def pull_cholesky(low: Data, cotangent: Data) -> Data:
    """The gradient for the lower triangle of `low @ low.H`, from that for `low`.

    It undoes the blocked factorisation, from the last block to the first, with a sixth of the
    arithmetic of the closed form. `s` is the gradient among Hermitian matrices, doubled.
    """
    n, s = low.shape[-1], np.empty(np.broadcast(low, cotangent).shape, low.dtype)
    blocks = [(slice(i, i + BLOCK), slice(i + BLOCK, n)) for i in range(0, n, BLOCK)]
    for block, rest in reversed(blocks):
        corner, below = _tril(low[..., block, block]), low[..., rest, block]
        inverse, inside = _invert_block(corner), cotangent[..., block, block]
        if below.size:
            side = (cotangent[..., rest, block] - s[..., rest, rest] @ below) @ inverse
            s[..., rest, block], s[..., block, rest] = side, side.conj().mT
            inside = inside - side.conj().mT @ below
        half = _halve_diagonal(_tril(corner.conj().mT @ _tril(inside)))
        s[..., block, block] = inverse.conj().mT @ (half + half.conj().mT) @ inverse
    for block, rest in blocks:
        s[..., block, block], s[..., block, rest] = _tril(s[..., block, block]), 0
    return _halve_diagonal(s)


def _diagonal(x: Data) -> Data:
    return np.einsum("...ii->...i", x)


def _halve_diagonal(x: Data) -> Data:
    _diagonal(x)[...] /= 2
    return x


def is_lower_triangular(a: Data) -> bool:
    if a.shape[-1] <= BLOCK:
        return np.array_equal(a, _tril(a))
    first, second = _halves(a.shape[-1])
    if a[..., 0, 1:].any() or a[..., first, second].any():
        return False
    return is_lower_triangular(a[..., first, first]) and is_lower_triangular(a[..., second, second])
