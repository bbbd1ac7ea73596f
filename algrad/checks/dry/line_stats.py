"""What each line of the user's code has computed, and at what cost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from algrad.algebra.arraytype import ArrayType
from algrad.errors import Location
from algrad.shapes.sizes import Dim, total


@dataclass(slots=True, eq=False)
class OpSummary:
    """The result types and cost of an operation, shared by its uses on equal argument types."""

    types: Sequence[ArrayType]
    several: bool
    flops: Dim
    entries: Sequence[int]  # in the ledger, for the size of each result


class LineStats:
    """The operations on one line, and the types that its last expression gave."""

    def __init__(self) -> None:
        self.last: Location | None = None
        self.types: dict[ArrayType, None] = {}
        self._latest: Sequence[ArrayType] = ()
        self._counts: Counter[tuple[OpSummary, Dim]] = Counter()

    def add(self, location: Location | None, summary: OpSummary, repeats: Dim) -> None:
        self._counts[summary, repeats] += 1
        if location and (self.last is None or location.offset >= self.last.offset):
            if self.last and location.offset > self.last.offset:
                self.types.clear()
            self.last, self._latest = location, summary.types

    def close(self) -> None:
        """Note that the run has moved on to another line."""
        self.types |= dict.fromkeys(self._latest)
        self._latest = ()

    @property
    def total_flops(self) -> Dim:
        return total([o.flops * repeats * times for (o, repeats), times in self._counts.items()])
