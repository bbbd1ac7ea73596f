"""Emits the loops around the kernel: one task of a plan, and the sum of staged results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from algrad.compiler.llvm.ir import Element, Function, Operand, Register, minimum, offset, store
from algrad.compiler.llvm.products.kernels import Block, Microkernel
from algrad.compiler.llvm.products.matrices import MatrixRef, Piece, pieces, steps
from algrad.compiler.llvm.products.packing import pack
from algrad.compiler.llvm.products.plan import ProductPlan, ceil_div
from algrad.compiler.llvm.products.problem import ProductProblem, Strides


@dataclass(frozen=True)
class Range:
    """One of the parts, of at most `size` each, into which an axis is cut."""

    start: Register
    length: Register

    @staticmethod
    def part(index: Register, size: int, total: int) -> "Range":
        f, start = index.function, index * size
        if size >= total:
            return Range(f.constant(0), f.constant(total))
        return Range(start, minimum(total - start, size) if total % size else f.constant(size))


@dataclass(frozen=True)
class Task:
    """Writes the body of a task. `c` is the scratch memory if the plan is staged."""

    f: Function
    plan: ProductPlan
    element: Element
    accumulate: bool
    zero_wins: bool

    def emit(self, a: Register, b: Register, c: Register, index: Register) -> None:
        plan, p = self.plan, self.plan.problem
        group, split, down, across = unravel(index, plan.grid)
        matrices = Range.part(group, plan.matrices, p.count)
        terms = Range.part(split, plan.span, p.k)
        rows, columns = Range.part(down, plan.rows, p.m), Range.part(across, plan.columns, p.n)
        with steps(matrices.length) as matrix:
            matrix = matrices.start + matrix
            left, right, result = operands(p, self.element, matrix, a, b, c)
            if plan.staged:
                result = stage(plan, self.element, c, matrix, split)
            left, right = left.at(rows.start, terms.start), right.at(terms.start, columns.start)
            result = result.at(rows.start, columns.start)
            self._span(left, right, result, rows.length, columns.length, terms.length)

    def _span(
        self,
        a: MatrixRef,
        b: MatrixRef,
        c: MatrixRef,
        rows: Register,
        width: Register,
        length: Register,
    ) -> None:
        f, plan, kernel = self.f, self.plan, Microkernel.of(self.plan, self.zero_wins)
        always_adds = self.accumulate and not plan.staged
        with steps(length, plan.depth, most=plan.span) as term:
            depth = length if plan.depth >= plan.span else minimum(length - term, plan.depth)
            if length.number is not None and length.number % plan.depth == 0:
                depth = f.constant(plan.depth)
            adds = f.constant(1) if always_adds else term
            b = self._packed(b.at(term), depth, width) if plan.packs else b.at(term)
            block = Block(a.at(0, term), b, c, rows, width, depth, adds)
            (kernel.call if plan.shares else kernel.emit)(block)

    def _packed(self, b: MatrixRef, depth: Register, width: Register) -> MatrixRef:
        lanes = self.plan.tile.lanes
        stride = ceil_div(self.plan.columns, lanes) * lanes
        room = self.f.alloca(self.element, self.plan.depth * stride)
        packed = MatrixRef(room, self.element, Strides(stride, 1))
        pack(b, self.plan.problem, packed, depth, width)
        return packed


def add_stages(
    plan: ProductPlan, element: Element, scratch: Register, c: Register, accumulate: bool
) -> None:
    """Add up the results of the spans, always in the same order, and put the totals in `c`."""
    f, p = c.function, plan.problem
    lanes = f.module.target.lanes(element.bits) if p.c.column == 1 else 1
    with steps(f.constant(p.count)) as matrix, steps(f.constant(p.m)) as row:
        result = operands(p, element, matrix, c, c, c)[2].at(row)
        first = stage(plan, element, scratch, matrix, f.constant(0)).at(row)
        size = p.m * p.n

        def add(piece: Piece, column: Operand) -> None:
            source, target = first.at(0, column).address, result.at(0, column).address
            with f.loop(1, plan.splits, carried=[piece.load(source, element)]) as split:
                split.carry(split.carried[0] + piece.load(source, element, split.index * size))
            (total,) = split.results
            piece.store(target, total + piece.load(target, element) if accumulate else total)

        with f.loop(0, p.n - p.n % lanes, lanes) as loop:
            add(Piece(0, lanes, lanes), loop.index)
        for piece in pieces(p.n % lanes, lanes):
            add(piece, p.n - piece.size)


def clear(p: ProductProblem, element: Element, c: Register) -> None:
    """Write the result of an empty sum."""
    f = c.function
    with f.loop(0, p.count) as matrix, f.loop(0, p.m) as row, f.loop(0, p.n) as column:
        result = operands(p, element, matrix.index, c, c, c)[2]
        store(result.at(row.index, column.index).address, f.constant(0, element))


def operands(
    p: ProductProblem, element: Element, matrix: Register, *addresses: Register
) -> list[MatrixRef]:
    """`a`, `b` and `c` at a flat index of the batch."""
    indices = unravel(matrix, [axis.size for axis in p.batch])
    matrices = []
    for which, (address, strides) in enumerate(zip(addresses, (p.a, p.b, p.c)), 1):
        at = sum(index * axis[which] for index, axis in zip(indices, p.batch))
        matrices.append(MatrixRef(offset(address, at, element), element, strides))
    return matrices


def stage(
    plan: ProductPlan, element: Element, scratch: Register, matrix: Register, split: Register
) -> MatrixRef:
    """Where one span of one matrix leaves its result."""
    p = plan.problem
    return MatrixRef(scratch, element, Strides(p.n, 1)).at((matrix * plan.splits + split) * p.m)


def unravel(index: Register, sizes: Sequence[int]) -> list[Register]:
    """As `np.unravel_index`."""
    indices = []
    for axis in reversed(range(len(sizes))):
        if sizes[axis] == 1:
            indices.append(index.like(0))
        elif math.prod(sizes[:axis]) == 1:
            indices.append(index)
        else:
            index, position = divmod(index, sizes[axis])
            indices.append(position)
    return indices[::-1]
