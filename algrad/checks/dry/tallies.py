"""What each line of the user's code has computed, and at what cost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from algrad.algebra.arraytype import ArrayType
from algrad.errors import Location
from algrad.shapes.sizes import Dim, total


@dataclass(slots=True, eq=False)
class Outcome:
    """All that follows from an operation and the types of its arguments. Layers share these."""

    types: Sequence[ArrayType]
    several: bool
    flops: Dim
    entries: Sequence[int]  # in the ledger, for the size of each result


class Tally:
    """One line: the types that its last expression gave, and every operation on it."""

    def __init__(self) -> None:
        self.last: Location | None = None
        self.types: dict[ArrayType, None] = {}
        self._latest: Sequence[ArrayType] = ()
        self._counts: Counter[tuple[Outcome, Dim]] = Counter()

    def add(self, location: Location | None, outcome: Outcome, repeats: Dim) -> None:
        self._counts[outcome, repeats] += 1
        if location and (self.last is None or location.offset >= self.last.offset):
            if self.last and location.offset > self.last.offset:
                self.types.clear()
            self.last, self._latest = location, outcome.types

    def close(self) -> None:
        """The run has moved on to another line."""
        self.types |= dict.fromkeys(self._latest)
        self._latest = ()

    @property
    def total_flops(self) -> Dim:
        return total([o.flops * repeats * times for (o, repeats), times in self._counts.items()])
