"""What a run notices, before it is sifted into the findings of a report."""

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
    # The choices made before it, which may be its real cause.
    pins: Point | None = None
    branches: Sequence[Condition] = ()

    @property
    def line(self) -> Line:
        return line_of(self.location)


def line_of(location: Location | None) -> Line:
    return (location.filename, location.lineno) if location else ("", 0)


def spelled(point: Point) -> str:
    """Such as "d = 10, n = 3"."""
    return ", ".join(f"{name} = {value}" for name, value in sorted(point.items()))
