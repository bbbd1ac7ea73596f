"""The diagnostics of a single run, from which a report's findings are selected."""

from __future__ import annotations

import linecache
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, TypeAlias

from algrad.errors import Location
from algrad.shapes.conditions import Condition

Severity: TypeAlias = Literal["error", "requirement", "warning", "note"]
Line: TypeAlias = tuple[str, int]
Point: TypeAlias = Mapping[str, int]  # an integer for each name

_IGNORE = re.compile(r"#\s*algrad:\s*ignore\b")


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
    layer: str = ""  # the place in the model of the layer that was running
    path: str = ""  # the answers to branches on data that lead to it, unless all do
    fails_always: bool = False  # whether it is an error at every size
    is_about_examples: bool = False  # whether it is there because of `independent`

    @property
    def line(self) -> Line:
        return line_of(self.location)


def line_of(location: Location | None) -> Line:
    return (location.filename, location.lineno) if location else ("", 0)


def format_point(point: Point) -> str:
    """The point as text, such as "d = 10, n = 3"."""
    return ", ".join(f"{name} = {value}" for name, value in sorted(point.items()))


def is_ignored(location: Location | None) -> bool:
    """Whether any line of the expression has the comment `# algrad: ignore`."""
    if location is None:
        return False
    first, last, *_ = next(islice(location.code.co_positions(), location.offset // 2, None))
    lines = range(first or location.lineno, (last or location.lineno) + 1)
    return any(_IGNORE.search(linecache.getline(location.filename, i)) for i in lines)
