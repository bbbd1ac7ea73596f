"""A short FFT of one row, written as array operations, for use inside a loop.

pocketfft vectorises only across rows, and makes a new plan on each call. Here the row is folded
into a matrix, whose columns are transformed side by side: Bailey's four steps, Stockham's passes.
"""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, count, dtype_of, shape_of
from algrad.algebra.operations.fourier import Fft, Ifft, Irfft, Rfft
from algrad.algebra.protocols import Algebra

_WIDTH = 16  # columns of the folded row
_SHORTEST, _LONGEST, _MOST_ROWS = 128, 8192, 3


def suits(op: Fft, x: Data) -> bool:
    n = int(op.n)
    is_short = _SHORTEST <= n <= _LONGEST and n.bit_count() == 1
    return is_short and 0 < int(count(shape_of(x)[:-1])) <= _MOST_ROWS


def transformed(g: Algebra, op: Fft, x: Data) -> Data:
    """`op(x)`, where `x` is complex."""
    n, rows, dtype = int(op.n), shape_of(x)[:-1], dtype_of(x)
    sign = 1 if type(op) in (Ifft, Irfft) else -1
    if type(op) is Irfft:  # the real part of a spectrum without its negative half
        weights = np.r_[1, np.full(n // 2 - 1, 2), 1].astype(np.finfo(dtype).dtype)
        x = g.concat([g.chain(x, weights), g.full((*rows, n // 2 - 1), 0, dtype)], -1)
    height = n // _WIDTH
    x = _down_columns(g, g.reshape(x, (*rows, height, _WIDTH)), sign)
    x = g.multiply(x, _roots(sign, np.outer(range(height), range(_WIDTH)), n, dtype))
    y = g.reshape(_down_columns(g, g.matrix_transpose(x), sign), (*rows, n))
    y = g.getitem(y, (..., slice(n // 2 + 1))) if type(op) is Rfft else y
    y = g.real(y) if type(op) is Irfft else y
    return y if op.scale(dtype) == 1 else g.chain(y, op.scale(dtype))


def _down_columns(g: Algebra, x: Data, sign: int) -> Data:
    """Each pass makes the transforms four times shorter, or two, and their rows that much wider."""
    shape = *rows, n, width = shape_of(x)
    while n > 1:
        radix = 4 if n % 4 == 0 else 2
        x, n = g.reshape(x, (*rows, radix, n // radix, width)), n // radix
        parts = [g.getitem(x, (..., i, slice(None), slice(None))) for i in range(radix)]
        parts = _butterfly(g, parts, sign)
        for k in range(1, radix) if n > 1 else ():
            turns = _roots(sign, k * np.arange(n)[:, None], n * radix, dtype_of(x))
            parts[k] = g.multiply(parts[k], turns)
        x, width = g.concat(parts, -1), width * radix
    return g.reshape(x, shape)


def _butterfly(g: Algebra, xs: list[Data], sign: int) -> list[Data]:
    if len(xs) == 2:
        return [g.add(*xs), g.subtract(*xs)]
    (a, b), (c, d) = _butterfly(g, xs[::2], sign), _butterfly(g, xs[1::2], sign)
    d = g.multiply(d, sign * 1j)
    return [g.add(a, c), g.add(b, d), g.subtract(a, c), g.subtract(b, d)]


def _roots(sign: int, powers: Data, n: int, dtype: Data) -> Data:
    return np.exp(sign * 2j * np.pi * powers / n).astype(dtype)
