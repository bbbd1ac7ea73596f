"""Cholesky's factorisation and its gradient. Both work on transposes, whose rows are vectors."""

from __future__ import annotations

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.blocks import (
    BLOCK,
    PANEL,
    identity,
    padded,
    reversed_system,
    substitute,
    subtract,
)
from algrad.compiler.llvm.dense.factors import CANCELLED, SMALLEST, copy_lower
from algrad.compiler.llvm.dense.routines import DenseMatrix, DenseRoutine, finite, require, span
from algrad.compiler.llvm.ir import Function, Register


@DenseRoutine
def cholesky(f: Function, a: DenseMatrix, y: DenseMatrix, work: DenseMatrix, n: Register) -> None:
    upper, size = work.dense, padded(n)
    low = upper.transposed
    identity(f, upper, size)
    require(copy_lower(f, a, low, n) == 0)
    _factor(f, upper, size, PANEL)
    with span(f, 0, n) as i:
        require(low(i, i) * low(i, i) > CANCELLED * a(i, i) + SMALLEST)
    _store_lower(f, low, y, n)


def _factor(f: Function, upper: DenseMatrix, size: Register, step: int) -> None:
    """Factorise by panels of rows, and each panel's diagonal corner by blocks."""
    low = upper.transposed
    with span(f, 0, size, step) as i:
        height = ir.minimum(size - i, step)
        subtract(f, upper.at(i, i), low.at(i, 0), upper.at(0, i), height, i, size - i)
        if step == PANEL:
            _factor(f, upper.at(i, i), height, BLOCK)
        else:
            _factor_corner(low.at(i, i))
        with f.when(i + height < size):
            substitute(f, upper.at(i, i + height), low.at(i, i), height, size - i - height, 0)


def _factor_corner(low: DenseMatrix) -> None:
    for i in range(BLOCK):
        for j in range(i + 1):
            rest = low(i, j)
            for k in range(j):
                rest = ir.fma(-low(i, k), low(j, k), rest)
            low.set(i, j, ir.intrinsic("sqrt", rest) if i == j else rest / low(j, j))


@DenseRoutine
def pull_cholesky(
    f: Function,
    factor: DenseMatrix,
    cotangent: DenseMatrix,
    y: DenseMatrix,
    work: DenseMatrix,
    n: Register,
) -> None:
    """The gradient is half of the symmetric `s` for which `tril(s @ low) == tril(cotangent)`.

    Transposed, that is a triangular system, in which each finished row also gives a column.
    """
    s, upper, size = work.dense, factor.dense.transposed, padded(n)
    identity(f, s, size)
    require(copy_lower(f, cotangent, s.transposed, n) == 0)
    _pullback(f, s, upper, size, PANEL)
    with span(f, 0, n) as i:
        s.set(i, i, s(i, i) * 0.5)
    _store_lower(f, s, y, n)


def _pullback(f: Function, s: DenseMatrix, upper: DenseMatrix, size: Register, step: int) -> None:
    """From the last panel of rows to the first, and the corner of each panel by blocks."""
    with span(f, 0, size, step) as done:
        rest = size - done
        height = ir.minimum(rest, step)
        i = rest - height
        with f.when(done > 0):
            side, beside = s.at(i, rest), upper.at(i, rest)
            subtract(f, side, beside, s.at(rest, rest), height, done, done)
            substitute(f, *reversed_system(side, upper.at(i, i), height), height, done, 0)
            with span(f, i, rest, BLOCK) as block, span(f, rest, size) as j:
                for k in range(BLOCK):
                    s.set(j, block + k, s(block + k, j))
            subtract(f, s.at(i, i), beside, s.at(rest, i), height, done, height)
        if step == PANEL:
            _pullback(f, s.at(i, i), upper.at(i, i), height, BLOCK)
        else:
            _pullback_corner(s.at(i, i), upper.at(i, i))


def _pullback_corner(s: DenseMatrix, upper: DenseMatrix) -> None:
    for i in reversed(range(BLOCK)):
        for j in reversed(range(i, BLOCK)):
            rest = s(i, j)
            for k in range(i + 1, BLOCK):
                rest = ir.fma(-upper(i, k), s(k, j), rest)
            entry = rest / upper(i, i)
            s.set(i, j, entry)
            s.set(j, i, entry)


def _store_lower(f: Function, x: DenseMatrix, y: DenseMatrix, n: Register) -> None:
    with span(f, 0, n) as i:
        with span(f, 0, i + 1) as j:
            y.set(i, j, finite(x(i, j)))
        with span(f, i + 1, n) as j:
            y.set(i, j, 0)
