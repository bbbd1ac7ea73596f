"""The steps that do nearly all the arithmetic, each on one block of four rows.

Matrices are padded to whole blocks with the identity, so no loop has a remainder.
"""

from __future__ import annotations

from typing import TypeVar

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.routines import Matrix, Routine, span
from algrad.compiler.llvm.ir import F64, Function, Register

BLOCK = 4  # rows of a block, and lanes of a vector
PANEL = 3 * BLOCK  # columns of the widest tile whose sums fit in 16 registers

Size = TypeVar("Size", int, Register)


def padded(n: Size) -> Size:
    return (n + (BLOCK - 1)) & -BLOCK


def pitch(n: int) -> int:
    """The distance between padded rows. An odd number of vectors spreads them over the cache."""
    return padded(n) | BLOCK if n > 16 else padded(n)


def identity(f: Function, x: Matrix, size: Register) -> None:
    with span(f, 0, size) as i:
        with span(f, 0, size, BLOCK) as j:
            x.set(i, j, f.constant(0, F64, BLOCK))
        x.set(i, i, 1)


@Routine
def subtract(
    f: Function, c: Matrix, a: Matrix, b: Matrix, depth: Register, width: Register
) -> None:
    """`c[:4, :width] -= a[:4, :depth] @ b[:depth, :width]`."""
    b, c = b.dense, c.dense
    with f.loop(0, width - (PANEL - 1), PANEL, [f.constant(0)]) as wide:
        _tile(f, c.at(0, wide.index), a, b.at(0, wide.index), depth, PANEL)
        wide.carry(wide.index + PANEL)
    with span(f, wide.results[0], width, BLOCK) as j:
        _tile(f, c.at(0, j), a, b.at(0, j), depth, BLOCK)


def _tile(f: Function, c: Matrix, a: Matrix, b: Matrix, depth: Register, width: int) -> None:
    rows, columns = range(BLOCK), range(0, width, BLOCK)
    places = [(i, j) for i in rows for j in columns]
    with f.loop(0, depth, carried=[c(i, j, BLOCK) for i, j in places]) as k:
        right, sums = [b(k.index, j, BLOCK) for j in columns], iter(k.carried)
        left = (-a(i, k.index).splat(BLOCK) for i in rows)
        k.carry(*[ir.fma(x, y, next(sums)) for x in left for y in right])
    for (i, j), total in zip(places, k.results):
        c.set(i, j, total)


@Routine
def divide(f: Function, x: Matrix, low: Matrix, width: Register, unit: Register) -> None:
    """`x[:4, :width] = inv(low[:4, :4]) @ x[:4, :width]`, by substitution in a lower triangle."""
    x = x.dense
    with span(f, 0, width, BLOCK) as j:
        done: list[Register] = []
        for i in range(BLOCK):
            rest = x(i, j, BLOCK)
            for k, known in enumerate(done):
                rest = ir.fma(-low(i, k), known, rest)
            done += f.choose(unit != 0, lambda y=rest: [y], lambda y=rest, i=i: [y / low(i, i)])  # type: ignore[misc]
            x.set(i, j, done[i])


def advance(
    f: Function, x: Matrix, low: Matrix, i: Register, width: ir.Operand, unit: ir.Operand = 0
) -> None:
    """Solve `low @ y == x` in place for the block at row `i`, given the rows above it."""
    with f.when(i > 0):
        subtract(f, x.at(i, 0), low.at(i, 0), x, i, width)
    divide(f, x.at(i, 0), low.at(i, i), width, unit)


def from_the_end(x: Matrix, upper: Matrix, size: Register) -> tuple[Matrix, Matrix]:
    """A system with its equations and unknowns in reverse, where an upper triangle is a lower."""
    last = size - 1
    return (
        Matrix(x.at(last, 0).address, -x.row),
        Matrix(upper.at(last, last).address, -upper.row, -upper.column),
    )
