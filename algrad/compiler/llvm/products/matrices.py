"""Matrices in memory as the emitted code sees them, and the vectors that cover a row."""

from dataclasses import dataclass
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
from algrad.compiler.llvm.products.problem import Strides


@dataclass(frozen=True)
class Matrix:
    """The address of a first entry, and constant strides."""

    address: Register
    element: Element
    strides: Strides

    def at(self, row: Operand = 0, column: Operand = 0) -> "Matrix":
        """The part that starts at this entry."""
        return self.moved(offset(self.address, self.position(row, column), self.element))

    def moved(self, address: Register) -> "Matrix":
        return Matrix(address, self.element, self.strides)

    def position(self, row: Operand, column: Operand) -> Operand:
        return row * self.strides.row + column * self.strides.column

    def entry(self, row: Operand, column: Operand) -> Register:
        return load(self.address, self.element, self.position(row, column))


class Piece(NamedTuple):
    """`size` neighbours from `start` on, in a vector whose other lanes touch no memory."""

    start: int
    size: int
    lanes: int

    def load(
        self, address: Register, element: Element, at: Operand = 0, stride: int = 1
    ) -> Register:
        f, at = address.function, at + self.start * stride
        mask = None if self.size == self.lanes else self._mask(address)
        if stride == 1 or self.lanes == 1:
            return load(address, element, at, self.lanes, mask)
        positions = f.vector([lane * stride for lane in range(self.lanes)])
        return gather(offset(address, at, element), element, positions, mask)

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


def pieces(count: int, lanes: int) -> list[Piece]:
    """Whole vectors, and then the narrowest one that holds the rest."""
    counts = {start: min(lanes, count - start) for start in range(0, count, lanes)}
    return [Piece(start, n, power_of_two(n)) for start, n in counts.items()]
