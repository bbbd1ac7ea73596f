"""What running code is about to do with a name that it loads: call it, compare it or pass it on.

`float` needs a drop-in where it is called, and must be itself as a dtype or after `is`. Each
instruction has the span of its expression in the source, and the next instruction whose span
encloses that one uses the result. So this needs no source, and knows little of any one version's
bytecode. Under `python -X no_debug_ranges` there are no spans, and no name counts as called.
"""

from __future__ import annotations

import dis
import weakref
from bisect import bisect_right
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Literal, NamedTuple

from algrad.introspection import nested_code

Role = Literal["called", "dotted", "compared", "passed"]
Point = tuple[int, int]


class Site(NamedTuple):
    """One instruction, and what becomes of its result."""

    instruction: dis.Instruction
    role: Role

    @property
    def loads_global(self) -> bool:
        return self.instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")


class _SiteTable(NamedTuple):
    offsets: list[int]
    sites: list[Site]


_TABLES: dict[int, _SiteTable] = {}  # by identity, since code objects are slow to hash


def site_at(frame: FrameType) -> Site:
    """The instruction that `frame` is running."""
    code = frame.f_code
    if (table := _TABLES.get(id(code))) is None:
        sites = _sites(code)
        table = _TABLES[id(code)] = _SiteTable([site.instruction.offset for site in sites], sites)
        weakref.finalize(code, _TABLES.pop, id(code), None)
    return table.sites[bisect_right(table.offsets, frame.f_lasti) - 1]


def names_compared(code: CodeType) -> Iterator[str]:
    """The variables and attributes that `code`, or code nested in it, puts beside an `is`."""
    for inner in nested_code(code):
        if dis.opmap["IS_OP"] not in inner.co_code[::2]:
            continue
        for instruction, role in _sites(inner):
            if role == "compared" and instruction.opname.startswith("LOAD_"):
                loaded = instruction.argval  # from Python 3.13, one instruction may load a pair
                yield from loaded if type(loaded) is tuple else [loaded]


def names_imported(frame: FrameType) -> list[str]:
    """The variables that are bound by the `import` statement that `frame` is running."""
    statement = site_at(frame).instruction.positions
    same = (x for x, _ in _TABLES[id(frame.f_code)].sites if x.positions == statement)
    return [x.argval for x in same if x.opname.startswith("STORE_")]


def callee_at(frame: FrameType) -> list[str]:
    """The parts of the dotted name that `frame` is calling. It is empty for any other code."""
    call = site_at(frame).instruction
    if "CALL" not in call.opname or (span := _span(call)) is None:
        return []
    parts = []
    for instruction, _ in _TABLES[id(frame.f_code)].sites:
        own = _span(instruction)
        if own and own[0] == span[0] and own[1] < span[1] and instruction.offset < call.offset:
            if instruction.opname.startswith("LOAD_") and type(instruction.argval) is str:
                parts.append(instruction.argval)
            elif instruction.opname not in ("PUSH_NULL", "EXTENDED_ARG"):
                return []
    return parts


def _span(instruction: dis.Instruction) -> tuple[Point, Point] | None:
    first, last, start, stop = instruction.positions or (None,) * 4
    if first is None or last is None or start is None or stop is None:
        return None
    return (first, start), (last, stop)


def _sites(code: CodeType) -> list[Site]:
    instructions = list(dis.get_instructions(code))
    spans = list(map(_span, instructions))
    calls = {span for x, span in zip(instructions, spans) if "CALL" in x.opname}
    tests = {span for x, span in zip(instructions, spans) if x.opname == "IS_OP"}
    roles: list[Role] = ["passed"] * len(instructions)
    waiting: list[tuple[int, tuple[Point, Point]]] = []  # results that nothing has used yet
    for i, span in enumerate(spans):
        if span is None:
            continue
        operands = []
        while waiting and _encloses(span, waiting[-1][1]):
            operands.append(waiting.pop())
        # `x is None` has the same answer for a stand-in as for the original.
        is_test = span in tests and all(instructions[j].opname != "LOAD_CONST" for j, _ in operands)
        for j, (start, _) in operands:
            if span in calls and start == span[0]:
                roles[j] = "called"
            elif instructions[i].opname in ("LOAD_ATTR", "LOAD_METHOD"):
                roles[j] = "dotted"
            elif is_test:
                roles[j] = "compared"
        waiting.append((i, span))
    return list(map(Site, instructions, roles))


def _encloses(outer: tuple[Point, Point], inner: tuple[Point, Point]) -> bool:
    return outer != inner and outer[0] <= inner[0] and inner[1] <= outer[1]
