"""Matrices in memory as the emitted code sees them, and the vectors that cover a row."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from algrad.compiler.llvm.ir import (
    BOOL,
    PTR,
    Element,
    Operand,
    Register,
    gather,
    load,
    offset,
    store,
)
from algrad.compiler.llvm.products.plan import power_of_two


class MatrixRef(NamedTuple):
    """The address of a first entry, and the strides from row to row and from column to column."""

    address: Register
    element: Element
    strides: tuple[Operand, Operand]
    picked: Sequence[Operand] = ()  # The positions of the rows that a tile covers.

    def at(self, row: Operand = 0, column: Operand = 0) -> "MatrixRef":
        """The part that starts at this entry."""
        return self.moved(offset(self.address, self.position(row, column), self.element))

    def moved(self, address: Register) -> "MatrixRef":
        return self._replace(address=address)

    def picking(self, rows: Sequence[Register]) -> "MatrixRef":
        return self._replace(picked=[self.position(row, 0) for row in rows])

    def position(self, row: Operand, column: Operand) -> Operand:
        return row * self.strides[0] + column * self.strides[1]


class Piece(NamedTuple):
    """`size` neighbours from `start` on, in a vector whose other lanes touch no memory."""

    start: int
    size: int
    lanes: int

    def load(
        self, address: Register, element: Element, at: Operand = 0, stride: Operand = 1
    ) -> Register:
        f, at = address.function, at + self.start * stride
        mask = None if self.size == self.lanes else self._mask(address)
        if f.index(stride).number == 1 or self.lanes == 1:
            return load(address, element, at, self.lanes, mask)
        return gather(offset(address, at, element), element, f.iota(self.lanes) * stride, mask)

    def store(self, address: Register, value: Register, at: Operand = 0) -> None:
        if self.size == self.lanes:
            store(address, value, at + self.start)
        elif address.function.module.target.has("avx512f"):
            store(address, value, at + self.start, self._mask(address))
        else:  # Elsewhere masked stores are slow, and this becomes a few narrower ones.
            store(address, value.shuffle(range(self.size)), at + self.start)

    def _mask(self, address: Register) -> Register:
        return address.function.vector([lane < self.size for lane in range(self.lanes)], BOOL)


def opaque(address: Register) -> Register:
    """The same address, hidden from LLVM's strength reduction of loops.

    That pass takes a third of the time to compile a product, and finds nothing to improve.
    """
    return address.function.assign(f"freeze {address}", PTR)


@contextmanager
def steps(stop: Register, step: int = 1, most: int | None = None) -> Iterator[Register]:
    """A loop from 0, or none if `stop`, which is positive and at `most` that, allows one pass."""
    bound = most if stop.number is None else stop.number
    if bound is not None and bound <= step:
        yield stop.like(0)
    else:
        with stop.function.loop(0, stop, step) as loop:
            yield loop.index


def pieces(count: int, lanes: int) -> list[Piece]:
    """Whole vectors, and then the narrowest one that holds the rest."""
    counts = {start: min(lanes, count - start) for start in range(0, count, lanes)}
    return [Piece(start, n, power_of_two(n)) for start, n in counts.items()]
