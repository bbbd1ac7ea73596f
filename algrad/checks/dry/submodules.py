"""What each submodule of a PyTorch model has given, and at what cost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from algrad.algebra.arraytype import ArrayType
from algrad.checks.dry.line_stats import OpSummary
from algrad.shapes.sizes import Dim, total


@dataclass
class SubmoduleStats:
    kind: str
    parameters: int
    depth: int  # the number of calls of modules that it is inside
    types: dict[ArrayType, None] = field(default_factory=dict)
    counts: Counter[tuple[OpSummary, Dim]] = field(default_factory=Counter)

    @property
    def total_flops(self) -> Dim:
        return total([o.flops * repeats * times for (o, repeats), times in self.counts.items()])


class Submodules:
    """A module's cost includes that of the modules that it calls."""

    def __init__(self) -> None:
        self.stats: dict[str, SubmoduleStats] = {}
        self._running: list[str] = []

    def enter(self, name: str, kind: str, parameters: int) -> None:
        self.stats.setdefault(name, SubmoduleStats(kind, parameters, len(self._running)))
        self._running.append(name)

    def leave(self, results: Sequence[ArrayType]) -> None:
        if self._running:
            self.stats[self._running.pop()].types |= dict.fromkeys(results)

    def count(self, summary: OpSummary, repeats: Dim) -> None:
        for name in set(self._running):
            self.stats[name].counts[summary, repeats] += 1
