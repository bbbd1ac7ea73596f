"""The operations on a tape. They exist only inside the compiler, and only as machine code.

A tape is a stack of bytes. Its height is an integer that each operation takes and gives, so the
order of pushes and pops is ordinary data flow, which every pass keeps.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from algrad.algebra.arraytype import INT, ArrayType
from algrad.algebra.operation import Operation

HEIGHT = ArrayType((), INT)


class Tape:
    """The identity of one tape. Each run of its loop starts again from the bottom."""


@dataclass(eq=False)
class Push(Operation):
    """Takes the height and some arrays, and gives the new height."""

    tape: Tape = field(repr=False)

    def infer(self, *types: ArrayType) -> ArrayType:
        return HEIGHT


@dataclass(eq=False)
class Pop(Operation):
    """Takes the height. Gives the new height, and the arrays of the matching `Push`."""

    tape: Tape = field(repr=False)
    types: list[ArrayType] = field(repr=False)

    def infer(self, height: ArrayType) -> tuple[ArrayType, ...]:
        return HEIGHT, *self.types
