"""Emits the innermost loop of a product, which sums one tile of `c` in registers."""

import functools
import operator
from dataclasses import dataclass

from algrad.compiler.llvm.ir import BOOL, I32, Register, fma, reduce, select
from algrad.compiler.llvm.products.matrices import Matrix, Piece, opaque, pieces
from algrad.compiler.llvm.products.plan import Plan, Tile, power_of_two

Sums = list[Register]
"""The vectors of a tile, row by row."""


def multiply(plan: Plan, tile: Tile, a: Matrix, b: Matrix, depth: Register) -> Sums:
    """`a[:rows, :depth] @ b[:depth, :columns]`, as the vectors of `row_pieces(tile)`."""
    f, stride = depth.function, plan.unroll * tile.step
    widths = [tile.lanes] * tile.columns if tile.dots else [p.lanes for p in row_pieces(tile)]
    sums = [f.constant(0, a.element, lanes) for lanes in widths] * (tile.rows * plan.chains)

    if plan.problem.k == stride:
        sums = _steps(tile, a, b, stride, sums)
    elif plan.problem.k > stride:
        with f.loop(stride, depth + 1, stride, [a.address, b.address, *sums]) as loop:
            a_address, b_address, *current = loop.carried
            here, there = a.moved(opaque(a_address)), b.moved(opaque(b_address))
            current = _steps(tile, here, there, stride, current)
            if PF[0] and plan.problem.a.row == 1 and plan.problem.m > tile.rows and not tile.dots:
                for s in range(stride):
                    prefetch(here.at(tile.rows + 64 // a.element.bytes, s).address, PF[0])
            loop.carry(here.at(0, stride).address, there.at(stride, 0).address, *current)
        sums = loop.results[2:]

    if rest := plan.problem.k % stride:  # Every block but the last is a whole number of strides.
        before = sums

        def finish() -> Sums:
            return _steps(tile, a.at(0, depth - rest), b.at(depth - rest, 0), rest, before)

        last = depth % stride != 0
        sums = finish() if last.number else f.choose(last, finish, lambda: before)

    sums = [_total(sums[i :: tile.sums]) for i in range(tile.sums)]
    return _across_lanes(tile, sums) if tile.dots else sums


PF = [0, 0]


def prefetch(address, level):
    f = address.function
    f.call("llvm.prefetch.p0", [address, *(f.constant(n, I32) for n in (0, level, 1))])


def row_pieces(tile: Tile) -> list[Piece]:
    return pieces(tile.columns, tile.lanes)


def any_nan(sums: Sums) -> Register:
    """Whether any lane is NaN, at one comparison for two vectors."""
    clean = []
    for lanes in sorted({vector.lanes for vector in sums}):
        alike = [vector for vector in sums if vector.lanes == lanes]
        f = alike[0].function
        tests = [
            f.assign(f"fcmp ord {x}, {y.name}", BOOL, lanes)
            for x, y in zip(alike[::2], [*alike[1::2], alike[-1]])
        ]
        clean.append(reduce("and", functools.reduce(operator.and_, tests)))
    return ~functools.reduce(operator.and_, clean)


@dataclass(frozen=True)
class Destination:
    """Where a tile goes: over `c`, or onto it if `adds`.

    All tiles have the same rows, so the last one is `shifted` up to end with `c`. Its first
    `repeated` rows have then been done already.
    """

    c: Matrix
    adds: Register
    shifted: Register
    repeated: int

    def write(self, tile: Tile, sums: Sums) -> None:
        f, element, vectors = self.adds.function, self.c.element, iter(sums)
        for row in range(tile.rows):
            target = source = self.c.at(row).address
            if row < self.repeated:
                target = select(self.shifted, f.alloca(element, tile.columns), target)
            if self.adds.number is None:
                source = select(self.adds, source, f.table([0] * tile.columns, element))
            if row < self.repeated and self.adds.number != 0:
                source = select(self.shifted, f.table([0] * tile.columns, element), source)
            # A masked store would stall a load of the next piece, so the loads come first.
            values = [
                next(vectors) if self.adds.number == 0 else next(vectors) + p.load(source, element)
                for p in row_pieces(tile)
            ]
            for piece, value in zip(row_pieces(tile), values):
                piece.store(target, value)


def _steps(tile: Tile, a: Matrix, b: Matrix, terms: int, sums: Sums) -> Sums:
    """Add some terms. Each step takes the first chain of sums, and puts it last."""
    for start in range(0, terms, tile.step):
        if tile.dots:
            piece = Piece(start, min(tile.lanes, terms - start), tile.lanes)
            right = [
                piece.load(b.address, b.element, b.position(0, j)) for j in range(tile.columns)
            ]
        else:
            right = [p.load(b.address, b.element, b.position(start, 0)) for p in row_pieces(tile)]
        chain, sums = iter(sums[: tile.sums]), sums[tile.sums :]
        for row in range(tile.rows):
            if tile.dots:
                left = piece.load(a.address, a.element, a.position(row, 0), a.strides.column)
            else:
                left = a.entry(row, start).splat(right[0].lanes)
            sums += [fma(_narrowed(left, y.lanes), y, next(chain)) for y in right]
    return sums


def _narrowed(vector: Register, lanes: int) -> Register:
    return vector if vector.lanes == lanes else vector.shuffle(range(lanes))


def _total(vectors: Sums) -> Register:
    half = len(vectors) // 2
    return _total(vectors[:half]) + _total(vectors[half:]) if half else vectors[0]


def _across_lanes(tile: Tile, sums: Sums) -> Sums:
    """Add up the lanes of each vector, with the totals of neighbouring columns side by side."""
    return [
        _lane_totals(sums[first + piece.start :][: piece.size])
        for first in range(0, tile.sums, tile.columns)
        for piece in row_pieces(tile)
    ]


def _lane_totals(vectors: Sums) -> Register:
    lanes, count = vectors[0].lanes, power_of_two(len(vectors))
    vectors = vectors + [vectors[0].like(0)] * (count - len(vectors))
    even, odd = range(0, 2 * lanes, 2), range(1, 2 * lanes, 2)
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2])
        vectors = [x.shuffle(even, y) + x.shuffle(odd, y) for x, y in pairs]
    (totals,) = vectors
    while totals.lanes > count:
        totals = totals.shuffle(range(0, totals.lanes, 2)) + totals.shuffle(
            range(1, totals.lanes, 2)
        )
    return totals
