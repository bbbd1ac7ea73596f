"""Gathers nodes into loops, so that most values never reach memory.

It goes from the last node to the first, and puts each as late as it can go: into the loop of its
first user, if that reads it point by point. New steps go in front of all others.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TypeAlias

from algrad.compiler.emit.intrinsics import cost
from algrad.compiler.lowering.nodes import Access, Call, Loop, Map, Node, Pointwise, Routine, Write
from algrad.compiler.lowering.views import Sizes, row_major

LARGE = 2048  # points from which memory traffic matters more than the size of the code
# The most instructions in one loop. Short ones recur, so an unrolled Python loop compiles quickly.
_ROOM_LARGE, _ROOM_SMALL, _ROOM_SCALAR = 1200, 100, 150_000
_MOST_DELAYS = 3  # or a sum over a long Python loop would keep all its terms until the end
_MOST_RECOMPUTED = 6  # the cost of a chain of maps that is repeated in each loop that needs it


# What a node needs of an earlier one.
REGISTER = "its value at the same point"
MEMORY = "its finished buffer"
ORDER = "only that it is done first"
TURN = "only that it is not done later"

# The user's step, counted from the end; its need; the cost of the repeated chain that it ends.
Use: TypeAlias = tuple[int, str, int]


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
        self._delays: dict[int, set[int]] = defaultdict(set)  # where a loop's nodes came from
        self._first: dict[Sizes, int] = {}  # the earliest loop over each domain

    def place(self, node: Node) -> None:
        uses = self._uses.pop(node, [])
        if isinstance(node, Call):
            self.steps.append(node)
            return self._note(node, len(self.steps) - 1)
        assert isinstance(node, (Map, Write))
        if node.domain and isinstance(node, Map) and (chain := _recomputation(node, uses)):
            for step in sorted({step for step, _, _ in uses}):
                self._join(node, step, chain)
            return
        step = self._choose(node, uses)
        loop = self._join(node, step, 0)
        if isinstance(node, Map):
            for at, need, _ in uses:
                if need is MEMORY or (need is REGISTER and at != step):
                    loop.stored.add(node)
            if node.result.slot is not None:
                loop.stored.add(node)

    def _choose(self, node: Pointwise, uses: list[Use]) -> int:
        latest = max(uses)[0] if uses else -1
        user = self.steps[latest] if uses else None
        if isinstance(user, Loop) and user.domain == node.domain:
            # With no axes there is one point, and nodes simply run in order.
            needs = (need for at, need, _ in uses if at == latest)
            fits = not node.domain or all(need in (REGISTER, TURN) for need in needs)
            if fits and self._admits(latest, node):
                return latest
        sibling = self._first.get(node.domain, -1)
        if sibling > latest and self._admits(sibling, node):
            return sibling
        step, points = len(self.steps), math.prod(node.domain)
        self.steps.append(Loop(node.domain))
        self._first[node.domain] = step
        self._room[step] = (
            _ROOM_SCALAR if points == 1 else _ROOM_SMALL if points < LARGE else _ROOM_LARGE
        )
        return step

    def _admits(self, step: int, node: Pointwise) -> bool:
        """Whether the loop has room, and putting the node off until then holds few arrays alive."""
        if self._room[step] <= 0:
            return False
        if node.domain and step != len(self.steps) - 1 and _held_arrays(node) > 1:
            self._delays[step].add(len(self.steps))
            return len(self._delays[step]) <= _MOST_DELAYS
        return True

    def _join(self, node: Map | Write, step: int, recomputed: int) -> Loop:
        loop = self.steps[step]
        assert isinstance(loop, Loop)
        loop.nodes.append(node)
        self._room[step] -= cost(node.kind) + 1 if isinstance(node, Map) else 4
        self._note(node, step, recomputed)
        return loop

    def _note(self, node: Node, step: int, recomputed: int = 0) -> None:
        for access in node.reads:
            if access.writer is not None:
                need = REGISTER if is_pointwise(access, node) else MEMORY
                self._uses[access.writer].append((step, need, recomputed))
        for earlier in node.after:
            self._uses[earlier].append((step, ORDER, 0))
        if isinstance(node, Write) and node.target.writer is not None:
            need = TURN if node.commutes else MEMORY
            self._uses[node.target.writer].append((step, need, 0))


def is_pointwise(access: Access, reader: Node) -> bool:
    """Whether the reader needs, at each point, just what a map gave at that point."""
    writer = access.writer
    return (
        type(writer) is Map
        and isinstance(reader, Pointwise)
        and writer.domain == reader.domain
        and not (access.indices or access.box)
        and access.strides == row_major(writer.domain)
    )


def _held_arrays(node: Pointwise) -> int:
    """The large temporaries that a node reads, but for those made of broadcasts alone."""
    if math.prod(node.domain) < LARGE:
        return 0
    writers = [x.writer for x in node.reads if x.writer and all(x.strides)]
    return sum(not isinstance(w, Map) or any(all(x.strides) for x in w.reads) for w in writers)


def _recomputation(node: Map, uses: list[Use]) -> int:
    """The cost of repeating a map in each of its users' loops, or 0 where storing it is better."""
    if len(uses) < 2 or node.result.slot is not None or math.prod(node.domain) < LARGE:
        return 0
    steps, needs, chains = zip(*uses)
    if set(needs) != {REGISTER} or len(set(steps)) < 2:
        return 0
    chain: int = cost(node.kind) + max(chains)
    full = {x.buffer for x in node.operands if 0 not in x.strides or x.indices}
    cheaper = sum(buffer.dtype.itemsize for buffer in full) <= node.result.dtype.itemsize
    return chain if cheaper and chain <= _MOST_RECOMPUTED else 0
