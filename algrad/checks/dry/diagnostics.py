"""The diagnostics of a single run, from which a report's findings are selected."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from algrad.errors import Location
from algrad.shapes.conditions import Condition

Severity: TypeAlias = Literal["error", "requirement", "warning", "note"]
Line: TypeAlias = tuple[str, int]
Point: TypeAlias = Mapping[str, int]  # an integer for each name


@dataclass(eq=False)
class Diagnostic:
    severity: Severity
    reason: str
    location: Location | None
    advice: str = ""
    operands: Sequence[str] = ()
    condition: Condition | None = None  # what would have had to hold
    counterexample: Point | None = None
    # The pins and branches that the run had chosen by then, which may be the real cause.
    pins: Point | None = None
    branches: Sequence[Condition] = ()

    @property
    def line(self) -> Line:
        return line_of(self.location)


def line_of(location: Location | None) -> Line:
    return (location.filename, location.lineno) if location else ("", 0)


def format_point(point: Point) -> str:
    """The point as text, such as "d = 10, n = 3"."""
    return ", ".join(f"{name} = {value}" for name, value in sorted(point.items()))
