"""Matrices with a pattern."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from algrad.algebra.arraytype import Data, broadcast_shapes, result_dtype
from algrad.numpy.operands import full_constant, iota, operand, owner
from algrad.numpy.registry import implements


@implements(scipy.linalg.block_diag)
def block_diag(*arrs: Data) -> Data:
    """A matrix with these along its diagonal, and zeros elsewhere."""
    blocks = [np.atleast_2d(operand(x)) for x in arrs]
    g, dtype = owner(*blocks), result_dtype(*blocks)
    stack = broadcast_shapes(*(x.shape[:-2] for x in blocks))
    rows, before, width = [], 0, sum(x.shape[-1] for x in blocks)
    for x in blocks:
        height, after = x.shape[-2], width - before - x.shape[-1]
        left, right = (
            full_constant((*stack, height, n), 0, dtype, *blocks) for n in (before, after)
        )
        rows.append(g.concat([left, g.broadcast_to(x, (*stack, *x.shape[-2:])), right], -1))
        before += x.shape[-1]
    return g.concat(rows, -2)


@implements(scipy.linalg.toeplitz)
def toeplitz(c: Data, r: Data = None) -> Data:
    """The matrix with constant diagonals whose first column is `c`, and first row `r`."""
    c = np.atleast_1d(operand(c))
    r = np.conj(c) if r is None else np.atleast_1d(operand(r))
    g, m, n = owner(c, r), c.shape[-1], r.shape[-1]
    entries = g.concat([c[..., ::-1], r[..., 1:]], -1)
    return g.getitem(entries, (..., iota(n, entries) + (m - 1 - iota(m, entries))[:, None]))


@implements(scipy.linalg.circulant)
def circulant(c: Data) -> Data:
    """The matrix whose columns are the rotations of `c`."""
    c = np.atleast_1d(operand(c))
    return toeplitz(c, np.roll(c[..., ::-1], 1, -1))
