"""The fourth pass: gather nodes into loops, so that most values never reach memory.

It goes from the last node to the first, and puts each as late as it can go: into the loop of its
first user, if that reads it point by point. New steps go in front of all others.
"""

from __future__ import annotations

import math
from collections import defaultdict
from enum import Enum, auto
from typing import NamedTuple

from algrad.compiler.emit.formulas import cost
from algrad.compiler.nodes import Access, Call, Loop, Map, Node, Pointwise, Routine, Write
from algrad.compiler.views import Sizes, row_major

LARGE = 2048  # points from which memory traffic matters more than the size of the code
# The most instructions in one loop. Short ones recur, so an unrolled Python loop compiles quickly.
_ROOM_LARGE, _ROOM_SMALL, _ROOM_SCALAR = 1200, 100, 4000
_MOST_RECOMPUTED = 6  # the cost of a chain of maps that is repeated in each loop that needs it


class Need(Enum):
    REGISTER = auto()  # the value at the same point
    MEMORY = auto()  # the finished buffer
    ORDER = auto()  # only that the node is done first
    TURN = auto()  # only that it is not done later


class Use(NamedTuple):
    step: int  # counted from the end
    need: Need
    recomputed: int = 0  # the cost of the chain that is repeated, down to this user


def fuse(routine: Routine) -> None:
    """Give the routine, and those that it calls, their steps."""
    fusion = Fusion()
    for node in reversed(routine.nodes):
        fusion.place(node)
    routine.steps = fusion.steps[::-1]
    for step in routine.steps:
        if isinstance(step, Loop):
            step.nodes.reverse()
        else:
            for inner in step.routines:
                fuse(inner)


class Fusion:
    def __init__(self) -> None:
        self.steps: list[Loop | Call] = []
        self._uses: dict[Node, list[Use]] = defaultdict(list)
        self._room: dict[int, int] = {}
        self._first: dict[Sizes, int] = {}  # the earliest loop over each domain

    def place(self, node: Node) -> None:
        uses = self._uses.pop(node, [])
        if isinstance(node, Call):
            self.steps.append(node)
            return self._note(node, len(self.steps) - 1)
        assert isinstance(node, Map | Write)
        if isinstance(node, Map) and (chain := _recomputation(node, uses)):
            for step in sorted({use.step for use in uses}):
                self._join(node, step, chain)
            return
        step = self._choose(node, uses)
        loop = self._join(node, step, 0)
        if isinstance(node, Map) and (
            node.result.slot is not None
            or any(
                need is Need.MEMORY or (need is Need.REGISTER and at != step)
                for at, need, _ in uses
            )
        ):
            loop.stored.add(node)

    def _choose(self, node: Pointwise, uses: list[Use]) -> int:
        latest = max([use.step for use in uses], default=-1)
        user = self.steps[latest] if uses else None
        if isinstance(user, Loop) and user.domain == node.domain and self._room[latest] > 0:
            # With no axes there is one point, and nodes simply run in order.
            needs = {use.need for use in uses if use.step == latest}
            if not node.domain or needs <= {Need.REGISTER, Need.TURN}:
                return latest
        sibling = self._first.get(node.domain, -1)
        if sibling > latest and self._room[sibling] > 0:
            return sibling
        step, points = len(self.steps), math.prod(node.domain)
        self.steps.append(Loop(node.domain))
        self._first[node.domain] = step
        self._room[step] = (
            _ROOM_SCALAR if points == 1 else _ROOM_SMALL if points < LARGE else _ROOM_LARGE
        )
        return step

    def _join(self, node: Map | Write, step: int, recomputed: int) -> Loop:
        loop = self.steps[step]
        assert isinstance(loop, Loop)
        loop.nodes.append(node)
        self._room[step] -= cost(node.name) + 1 if isinstance(node, Map) else 4
        self._note(node, step, recomputed)
        return loop

    def _note(self, node: Node, step: int, recomputed: int = 0) -> None:
        for access in node.reads:
            if access.writer is not None:
                need = Need.REGISTER if is_pointwise(access, node) else Need.MEMORY
                self._uses[access.writer].append(Use(step, need, recomputed))
        for earlier in node.after:
            self._uses[earlier].append(Use(step, Need.ORDER))
        if isinstance(node, Write) and node.target.writer is not None:
            need = Need.TURN if node.commutes else Need.MEMORY
            self._uses[node.target.writer].append(Use(step, need))


def is_pointwise(access: Access, reader: Node) -> bool:
    """Whether the reader needs, at each point, just what a map gave at that point."""
    writer = access.writer
    return (
        type(writer) is Map
        and isinstance(reader, Pointwise)
        and writer.domain == reader.domain
        and not access.indices
        and access.strides == row_major(writer.domain)
    )


def _recomputation(node: Map, uses: list[Use]) -> int:
    """The cost of repeating a map in each of its users' loops, or 0 where storing it is better."""
    if len(uses) < 2 or node.result.slot is not None or math.prod(node.domain) < LARGE:
        return 0
    if any(use.need is not Need.REGISTER for use in uses) or len({use.step for use in uses}) < 2:
        return 0
    chain = cost(node.name) + max(use.recomputed for use in uses)
    full = {x.buffer for x in node.operands if 0 not in x.strides or x.indices}
    cheaper = sum(buffer.dtype.itemsize for buffer in full) <= node.result.dtype.itemsize
    return chain if cheaper and chain <= _MOST_RECOMPUTED else 0
