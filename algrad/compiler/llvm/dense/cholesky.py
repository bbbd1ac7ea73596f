"""Cholesky's factorisation and its gradient. Both work on transposes, whose rows are vectors."""

from __future__ import annotations

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.blocks import (
    BLOCK,
    advance,
    divide,
    from_the_end,
    identity,
    padded,
    subtract,
)
from algrad.compiler.llvm.dense.factors import CANCELLED, SMALLEST, copy_lower
from algrad.compiler.llvm.dense.routines import Matrix, Routine, finite, require, span
from algrad.compiler.llvm.ir import Function, Register


@Routine
def cholesky(f: Function, a: Matrix, y: Matrix, work: Matrix, n: Register) -> None:
    upper, size = work.dense, padded(n)
    low = upper.transposed
    identity(f, upper, size)
    require(copy_lower(f, a, low, n) == 0)
    with span(f, 0, size, BLOCK) as i:
        with f.when(i > 0):
            subtract(f, upper.at(i, i), low.at(i, 0), upper.at(0, i), i, size - i)
        _factor_corner(low.at(i, i))
        divide(f, upper.at(i, i + BLOCK), low.at(i, i), size - i - BLOCK, 0)
    with span(f, 0, n) as i:
        require(low(i, i) * low(i, i) > CANCELLED * a(i, i) + SMALLEST)
    _give_lower(f, low, y, n)


def _factor_corner(low: Matrix) -> None:
    for i in range(BLOCK):
        for j in range(i + 1):
            rest = low(i, j)
            for k in range(j):
                rest = ir.fma(-low(i, k), low(j, k), rest)
            low.set(i, j, ir.intrinsic("sqrt", rest) if i == j else rest / low(j, j))


@Routine
def pull_cholesky(
    f: Function, factor: Matrix, cotangent: Matrix, y: Matrix, work: Matrix, n: Register
) -> None:
    """The gradient is half of the symmetric `s` for which `tril(s @ low) == tril(cotangent)`.

    Transposed, that is a triangular system, in which each finished row also gives a column.
    """
    s, upper, size = work.dense, factor.dense.transposed, padded(n)
    identity(f, s, size)
    require(copy_lower(f, cotangent, s.transposed, n) == 0)
    backward, low = from_the_end(s, upper, size)
    with span(f, 0, size, BLOCK) as done:
        rest = size - done
        i = rest - BLOCK
        with f.when(done > 0):
            advance(f, backward.at(0, rest), low, done, done)
            with span(f, rest, size) as j:
                for k in range(BLOCK):
                    s.set(j, i + k, s(i + k, j))
            subtract(f, s.at(i, i), upper.at(i, rest), s.at(rest, i), done, BLOCK)
        _pull_corner(s.at(i, i), upper.at(i, i))
    with span(f, 0, n) as i:
        s.set(i, i, s(i, i) * 0.5)
    _give_lower(f, s, y, n)


def _pull_corner(s: Matrix, upper: Matrix) -> None:
    for i in reversed(range(BLOCK)):
        for j in reversed(range(i, BLOCK)):
            rest = s(i, j)
            for k in range(i + 1, BLOCK):
                rest = ir.fma(-upper(i, k), s(k, j), rest)
            entry = rest / upper(i, i)
            s.set(i, j, entry)
            s.set(j, i, entry)


def _give_lower(f: Function, x: Matrix, y: Matrix, n: Register) -> None:
    with span(f, 0, n) as i:
        with span(f, 0, i + 1) as j:
            y.set(i, j, finite(x(i, j)))
        with span(f, i + 1, n) as j:
            y.set(i, j, 0)
