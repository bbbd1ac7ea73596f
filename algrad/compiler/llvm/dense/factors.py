"""The factors that solves share: a padded triangle, or both triangles of an LU factorisation.

Under the triangles of an LU, one more row holds the order of the rows, and the next starts with
the sign of that permutation. An unreliable factor has NaN as its first entry, which propagates to
all that is computed from it.
"""

from __future__ import annotations

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.blocks import BLOCK, PANEL, identity, padded, substitute, subtract
from algrad.compiler.llvm.dense.routines import DenseMatrix, DenseRoutine, finite, span
from algrad.compiler.llvm.ir import F64, I64, Function, Operand, Register

# A pivot this small relative to its terms might have been zero in another order of summation.
CANCELLED = 1e-11
SMALLEST = 1e-300
EXTRA_ROWS = 2


@DenseRoutine
def copy_lower(f: Function, a: DenseMatrix, y: DenseMatrix, n: Register) -> None:
    with span(f, 0, n) as i, span(f, 0, i + 1) as j:
        y.set(i, j, finite(a(i, j)))


@DenseRoutine
def triangle(f: Function, a: DenseMatrix, y: DenseMatrix, n: Register, unit: Register) -> None:
    """The lower triangle of `a`. With `unit`, the diagonal is not read."""
    y = y.dense
    identity(f, y, padded(n))
    _poison_unless(y, copy_lower(f, a.at(unit, 0), y.at(unit, 0), n - unit) == 0)


@DenseRoutine
def lu(f: Function, a: DenseMatrix, y: DenseMatrix, n: Register) -> None:
    """Crout's order with partial pivoting: a panel of columns of L, then its rows of U."""
    y, size = y.dense, padded(n)
    identity(f, y, size)
    with span(f, 0, n) as i:
        ir.store(_order(y, n), i, i)
        with span(f, 0, n) as j:
            y.set(i, j, a(i, j))
    y.set(size + 1, 0, 1)
    _crout(f, y, f.constant(0), size, n, PANEL)
    # Whatever is not finite reaches a pivot, by its row or by its column.
    with span(f, 0, n) as k:
        with f.loop(0, k + 1, carried=[f.constant(0, F64)]) as above:
            above.carry(above.carried[0] + abs(y(above.index, k)))
        _poison_unless(y, abs(y(k, k)) > CANCELLED * above.results[0] + SMALLEST)


def source_row(factor: DenseMatrix, i: Operand, n: Register) -> Register:
    """The row of the matrix that became row `i` of its LU."""
    return ir.load(_order(factor, n), I64, i)


def permutation_sign(factor: DenseMatrix, n: Register) -> Register:
    return factor(padded(n) + 1, 0)


def _order(factor: DenseMatrix, n: Register) -> Register:
    return factor.at(padded(n), 0).address


def _crout(
    f: Function, y: DenseMatrix, first: Register, stop: Register, n: Register, step: int
) -> None:
    """Factorise these columns by panels, and each panel by blocks."""
    with span(f, first, stop, step) as j:
        width, left = ir.minimum(stop - j, step), y.at(j, first)
        right = j + width
        subtract(f, y.at(j, j), left, y.at(first, j), padded(n) - j, j - first, width)
        if step == PANEL:
            _crout(f, y, j, right, n, BLOCK)
        else:
            with span(f, j, ir.minimum(right, n)) as k:
                _swap(f, y, k, _pivot_row(f, y, k, n), n)
                _eliminate(f, y, j, k, n)
        with f.when(right < stop):
            subtract(f, y.at(j, right), left, y.at(first, right), width, j - first, stop - right)
            substitute(f, y.at(j, right), y.at(j, j), width, stop - right, 1)


def _pivot_row(f: Function, y: DenseMatrix, k: Register, n: Register) -> Register:
    with f.loop(k + 1, n, carried=[k, abs(y(k, k))]) as loop:
        (row, largest), entry = loop.carried, abs(y(loop.index, k))
        larger = entry > largest
        loop.carry(ir.select(larger, loop.index, row), ir.select(larger, entry, largest))
    return loop.results[0]


def _swap(f: Function, y: DenseMatrix, k: Register, other: Register, n: Register) -> None:
    # A row swaps with itself too: in small matrices, a branch would be guessed wrong too often.
    with span(f, 0, padded(n), BLOCK) as j:
        for i, entries in zip((other, k), [y(k, j, BLOCK), y(other, j, BLOCK)]):
            y.set(i, j, entries)
    for i, source in zip((other, k), [source_row(y, k, n), source_row(y, other, n)]):
        ir.store(_order(y, n), source, i)
    y.set(padded(n) + 1, 0, permutation_sign(y, n) * ir.select(other == k, 1, -1).convert(F64))


def _eliminate(f: Function, y: DenseMatrix, j: Register, k: Register, n: Register) -> None:
    """Turn column `k` into multipliers, and apply them in the block of columns at `j`."""
    columns, pivot, top = f.iota(BLOCK) + j, y(k, k), y(k, j, BLOCK)
    later, own = columns > k, columns == k
    with span(f, k + 1, n) as i:
        row, multiplier = y(i, j, BLOCK), y(i, k) / pivot
        kept = ir.select(own, multiplier, row)
        y.set(i, j, ir.select(later, ir.fma(-multiplier, top, row), kept))


def _poison_unless(y: DenseMatrix, condition: Register) -> None:
    with condition.function.when(~condition, rare=True):
        y.set(0, 0, float("nan"))
        condition.function.ret(0)
