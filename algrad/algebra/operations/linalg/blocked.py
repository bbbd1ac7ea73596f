"""Triangular algorithms that NumPy lacks, arranged so that its matrix product does the work.

SciPy has some of them, on a second BLAS whose threads fight those of NumPy's.
"""

import numpy as np

from algrad.algebra.arraytype import Data

BLOCK = 48


def substitute(a: Data, b: Data, lower: bool, unit: bool = False) -> Data:
    """The solution of `a @ x == b`, from one triangle of `a`."""
    if a.shape[-1] <= BLOCK:
        return _substitute_block(a, b, lower, unit)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    x = np.empty((*stack, *b.shape[-2:]), np.result_type(a, b))
    x[...] = b
    _substitute_in_place(a, x, lower, unit)
    return x


def _substitute_in_place(a: Data, x: Data, lower: bool, unit: bool) -> None:
    n = a.shape[-1]
    if n <= BLOCK:
        x[...] = _substitute_block(a, x, lower, unit)
        return
    halves = slice(n // 2), slice(n // 2, n)
    first, second = halves if lower else halves[::-1]
    _substitute_in_place(a[..., first, first], x[..., first, :], lower, unit)
    x[..., second, :] -= a[..., second, first] @ x[..., first, :]
    _substitute_in_place(a[..., second, second], x[..., second, :], lower, unit)


def _substitute_block(a: Data, b: Data, lower: bool, unit: bool) -> Data:
    # Elimination finds nothing to pivot in an upper triangle, so `solve` only substitutes.
    if lower:
        return _substitute_block(a[..., ::-1, ::-1], b[..., ::-1, :], False, unit)[..., ::-1, :]
    n = a.shape[-1]
    upper = np.triu(a, 1) + np.eye(n, dtype=a.dtype) if unit else np.triu(a)
    return np.linalg.inv(upper) @ b if b.shape[-1] > 2 * BLOCK else np.linalg.solve(upper, b)


def pull_cholesky(low: Data, cotangent: Data) -> Data:
    """The gradient for the lower triangle of `low @ low.H`, from that for `low`.

    It undoes the blocked factorisation, from the last block to the first, with a sixth of the
    arithmetic of the closed form. `s` is the gradient among Hermitian matrices, doubled.
    """
    n = low.shape[-1]
    s = np.empty(np.broadcast_shapes(low.shape, cotangent.shape), low.dtype)
    for start in reversed(range(0, n, 2 * BLOCK)):
        block, rest = slice(start, start + 2 * BLOCK), slice(start + 2 * BLOCK, n)
        corner, below = low[..., block, block], low[..., rest, block]
        inverse = substitute(corner, np.eye(corner.shape[-1], dtype=low.dtype), lower=True)
        inside = cotangent[..., block, block]
        if below.size:
            side = (cotangent[..., rest, block] - s[..., rest, rest] @ below) @ inverse
            s[..., rest, block], s[..., block, rest] = side, side.conj().mT
            inside = inside - side.conj().mT @ below
        half = _halve_diagonal(np.tril(corner.conj().mT @ np.tril(inside)))
        s[..., block, block] = inverse.conj().mT @ (half + half.conj().mT) @ inverse
    for start in range(0, n, 2 * BLOCK):
        block = slice(start, start + 2 * BLOCK)
        s[..., block, block] = np.tril(s[..., block, block])
        s[..., block, start + 2 * BLOCK :] = 0
    return _halve_diagonal(s)


def _halve_diagonal(x: Data) -> Data:
    np.einsum("...ii->...i", x)[...] /= 2
    return x


def is_lower_triangular(a: Data) -> bool:
    n = a.shape[-1]
    if n <= 2 * BLOCK:
        return not np.triu(a, 1).any()
    first, second = slice(n // 2), slice(n // 2, n)
    if a[..., 0, 1:].any() or a[..., first, second].any():
        return False
    return is_lower_triangular(a[..., first, first]) and is_lower_triangular(a[..., second, second])
