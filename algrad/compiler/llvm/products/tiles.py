"""Emits the innermost loop of a product, which sums one tile of `c` in registers."""

import functools
import operator
from typing import NamedTuple

from algrad.compiler.llvm.ir import BOOL, Register, fma, load, reduce
from algrad.compiler.llvm.products.matrices import MatrixRef, Piece, opaque, pieces
from algrad.compiler.llvm.products.plan import Tile, power_of_two

Sums = list[Register]
"""The vectors of a tile, row by row."""


class Unrolling(NamedTuple):
    """The loop adds `stride` terms at a time (0 for no loop), and a remainder adds `rest`."""

    stride: int
    chains: int
    rest: int


def multiply(tile: Tile, unrolling: Unrolling, a: MatrixRef, b: MatrixRef, depth: Register) -> Sums:
    """The picked rows of `a[:, :depth] @ b[:depth, :columns]`, in vectors as `row_pieces` says."""
    f, (stride, chains, rest) = depth.function, unrolling
    widths = [tile.lanes] * tile.columns if tile.dots else [p.lanes for p in row_pieces(tile)]
    sums = [f.constant(0, a.element, lanes) for lanes in widths] * (tile.rows * chains)

    if stride:
        with f.loop(stride, depth + 1, stride, [a.address, b.address, *sums]) as loop:
            a_address, b_address, *current = loop.carried
            here, there = a.moved(opaque(a_address)), b.moved(opaque(b_address))
            current = _steps(tile, here, there, stride, current)
            loop.carry(here.at(0, stride).address, there.at(stride, 0).address, *current)
        sums = loop.results[2:]
    else:
        sums = _steps(tile, a, b, rest, sums)

    if stride and rest:
        before = sums

        def finish() -> Sums:
            return _steps(tile, a.at(0, depth - rest), b.at(depth - rest, 0), rest, before)

        last = depth % stride != 0
        sums = finish() if last.number else f.choose(last, finish, lambda: before)

    sums = [_total(sums[i :: tile.sums]) for i in range(tile.sums)]
    return _across_lanes(tile, sums) if tile.dots else sums


def write(tile: Tile, sums: Sums, c: MatrixRef, adds: Register) -> None:
    """Store a tile in the picked rows of `c`, or add it to them if `adds` is true."""
    places = [(piece, row) for row in c.picked for piece in row_pieces(tile)]

    def added() -> Sums:  # Every load comes before any store, since a row may be picked twice.
        return [x + piece.load(c.address, c.element, row) for x, (piece, row) in zip(sums, places)]

    if adds.number is None:
        totals = adds.function.choose(adds, added, lambda: sums)
    else:
        totals = added() if adds.number else sums
    for total, (piece, row) in zip(totals, places):
        piece.store(c.address, total, row)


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


def _steps(tile: Tile, a: MatrixRef, b: MatrixRef, terms: int, sums: Sums) -> Sums:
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
        column = a.address if tile.dots else a.at(0, start).address
        for row in a.picked:
            if tile.dots:
                left = piece.load(column, a.element, row, a.strides[1])
            else:
                left = load(column, a.element, row).splat(right[0].lanes)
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
