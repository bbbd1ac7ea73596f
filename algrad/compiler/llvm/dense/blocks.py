"""The steps that do nearly all the arithmetic: a product, and substitution in a triangle.

Matrices are padded to whole blocks of four rows with the identity, so no loop has a remainder.
"""

from __future__ import annotations

from typing import TypeVar

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.routines import DenseMatrix, DenseRoutine, span
from algrad.compiler.llvm.ir import F64, Function, Operand, Register

BLOCK = 4  # rows of a block, and lanes of a vector
PANEL = 3 * BLOCK  # columns of the widest tile whose sums fit in 16 registers

Size = TypeVar("Size", int, Register)


def padded(n: Size) -> Size:
    return (n + (BLOCK - 1)) & -BLOCK


def pitch(n: int) -> int:
    """The row stride of a padded matrix. An odd number of vectors avoids cache conflicts."""
    return padded(n) | BLOCK if n > 16 else padded(n)


def identity(f: Function, x: DenseMatrix, size: Register) -> None:
    with span(f, 0, size) as i:
        with span(f, 0, size, BLOCK) as j:
            x.set(i, j, f.constant(0, F64, BLOCK))
        x.set(i, i, 1)


def subtract(
    f: Function,
    c: DenseMatrix,
    a: DenseMatrix,
    b: DenseMatrix,
    height: Operand,
    depth: Register,
    width: Operand,
) -> None:
    """`c[:height, :width] -= a[:height, :depth] @ b[:depth, :width]`."""
    with f.when(depth > 0):
        _subtract(f, c, a, b, height, depth, width)


@DenseRoutine
def _subtract(
    f: Function,
    c: DenseMatrix,
    a: DenseMatrix,
    b: DenseMatrix,
    height: Register,
    depth: Register,
    width: Register,
) -> None:
    start = f.constant(0)
    for step in PANEL, 2 * BLOCK, BLOCK:
        with f.loop(start, width - (step - 1), step, [start]) as j:
            with span(f, 0, height, BLOCK) as i:
                _tile(f, c.dense.at(i, j.index), a.at(i, 0), b.dense.at(0, j.index), depth, step)
            j.carry(j.index + step)
        (start,) = j.results


def _tile(
    f: Function, c: DenseMatrix, a: DenseMatrix, b: DenseMatrix, depth: Register, width: int
) -> None:
    rows, columns = range(BLOCK), range(0, width, BLOCK)
    places = [(i, j) for i in rows for j in columns]
    with f.loop(0, depth, carried=[c(i, j, BLOCK) for i, j in places]) as k:
        right, sums = [b(k.index, j, BLOCK) for j in columns], iter(k.carried)
        left = (-a(i, k.index).splat(BLOCK) for i in rows)
        k.carry(*[ir.fma(x, y, next(sums)) for x in left for y in right])
    for (i, j), total in zip(places, k.results):
        c.set(i, j, total)


@DenseRoutine
def substitute(
    f: Function, x: DenseMatrix, low: DenseMatrix, height: Register, width: Register, unit: Register
) -> None:
    """Solve `low @ y == x[:height, :width]` in place. With `unit`, the diagonal is taken as 1."""
    x = x.dense
    with span(f, 0, height, BLOCK) as i:
        subtract(f, x.at(i, 0), low.at(i, 0), x, BLOCK, i, width)
        block, corner = x.at(i, 0), low.at(i, i)
        with span(f, 0, width, BLOCK) as j:
            for row in range(BLOCK):
                rest = block(row, j, BLOCK)
                for k in range(row):
                    rest = ir.fma(-corner(row, k), block(k, j, BLOCK), rest)
                block.set(row, j, rest)
                with f.when(unit == 0):
                    block.set(row, j, rest / corner(row, row))


def reversed_system(
    x: DenseMatrix, upper: DenseMatrix, size: Register
) -> tuple[DenseMatrix, DenseMatrix]:
    """Reverse a system's equations and unknowns, which turns an upper triangle into a lower."""
    last = size - 1
    return (
        DenseMatrix(x.at(last, 0).address, -x.row),
        DenseMatrix(upper.at(last, last).address, -upper.row, -upper.column),
    )
