"""Computes determinants, solutions and inverses from a factor, a panel of columns at a time."""

from __future__ import annotations

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.blocks import BLOCK, padded, reversed_system, substitute
from algrad.compiler.llvm.dense.factors import SMALLEST, permutation_sign, source_row
from algrad.compiler.llvm.dense.routines import DenseMatrix, DenseRoutine, finite, require, span
from algrad.compiler.llvm.elementary.logarithm import log
from algrad.compiler.llvm.ir import F64, Function, Register

# Bits that say how to solve with a factor.
PIVOTED, TRANSPOSED = 1, 2


@DenseRoutine
def solve(
    f: Function,
    factor: DenseMatrix,
    b: DenseMatrix,
    y: DenseMatrix,
    work: DenseMatrix,
    n: Register,
    first: Register,
    width: Register,
    how: Register,
) -> None:
    """`width` columns of the solution, from column `first` on."""
    x, b, y = work.dense, b.at(0, first), y.at(0, first)
    pivoted, transposed = how & PIVOTED != 0, how & TRANSPOSED != 0

    def row(i: Register, permuted: Register) -> Register:
        return f.choose(permuted, lambda: [source_row(factor, i, n)], lambda: [i])[0]

    _clear(f, x, n, width)
    with span(f, 0, n) as i:
        source = row(i, how == PIVOTED)
        with span(f, 0, width) as j:
            x.set(i, j, b(source, j))
    both = DenseMatrix(
        factor.address, *(ir.select(transposed, *s) for s in ((1, factor.row), (factor.row, 1)))
    )
    with f.when(how != TRANSPOSED):
        substitute(f, x, both, padded(n), padded(width), (how == PIVOTED).convert(ir.I64))
    with f.when(pivoted | transposed):
        unit = (pivoted & transposed).convert(ir.I64)
        substitute(f, *reversed_system(x, both, padded(n)), padded(n), padded(width), unit)
    with span(f, 0, n) as i:
        target = row(i, pivoted & transposed)
        with span(f, 0, width) as j:
            y.set(target, j, finite(x(i, j)))


@DenseRoutine
def invert(
    f: Function,
    factor: DenseMatrix,
    y: DenseMatrix,
    work: DenseMatrix,
    n: Register,
    first: Register,
    width: Register,
    adjugate: Register,
) -> None:
    """`width` columns of the inverse. Those of the `adjugate` are multiplied by the determinant."""
    x, factor, size = work.dense, factor.dense, padded(n)
    (scale,) = f.choose(
        adjugate != 0, lambda: [_product(f, factor, n)], lambda: [f.constant(1, F64)]
    )
    _clear(f, x, n, width)
    with span(f, 0, width) as j:
        x.set(first + j, j, 1)
    substitute(f, x.at(first, 0), factor.at(first, first), size - first, padded(width), 1)
    substitute(f, *reversed_system(x, factor, size), size, padded(width), 0)
    with span(f, 0, n) as i, span(f, 0, width) as j:
        y.set(i, source_row(factor, first + j, n), finite(x(i, j) * scale))


@DenseRoutine
def det(f: Function, factor: DenseMatrix, y: DenseMatrix, n: Register) -> None:
    y.set(0, 0, _product(f, factor.dense, n))


@DenseRoutine
def slogdet(
    f: Function, factor: DenseMatrix, sign: DenseMatrix, logarithm: DenseMatrix, n: Register
) -> None:
    """Pivots are multiplied for as long as that is safe, which saves most of the logarithms."""
    with f.loop(0, n, carried=[permutation_sign(factor, n), f.constant(0, F64)]) as loop:
        product, total = (
            _in_range(loop.carried[0] * factor(loop.index, loop.index)),
            loop.carried[1],
        )
        far = (abs(product) < 1e-100) | (abs(product) > 1e100) | (loop.index == n - 1)

        def taken() -> list[Register]:
            return [ir.intrinsic("copysign", 1, product), total + log(abs(product))]

        loop.carry(*f.choose(far, taken, lambda: [product, total]))
    sign.set(0, 0, loop.results[0])
    logarithm.set(0, 0, loop.results[1])


def _product(f: Function, factor: DenseMatrix, n: Register) -> Register:
    with f.loop(0, n, carried=[permutation_sign(factor, n)]) as loop:
        loop.carry(_in_range(loop.carried[0] * factor(loop.index, loop.index)))
    return loop.results[0]


def _in_range(x: Register) -> Register:
    require(abs(x) > SMALLEST)
    return finite(x)


def _clear(f: Function, x: DenseMatrix, n: Register, width: Register) -> None:
    with span(f, 0, width, BLOCK) as j, span(f, 0, padded(n), BLOCK) as i:
        for k in range(BLOCK):
            x.set(i + k, j, f.constant(0, F64, BLOCK))
