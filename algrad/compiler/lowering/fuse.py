"""Loop fusion: groups nodes into loops, so that most values never reach memory.

Nodes are visited from last to first, and each is scheduled as late as possible: in the loop of its
first user, if that reads it point by point. A node that fits no loop starts a new, earlier one.
A cheap value with users in several loops is rematerialised in each, rather than stored.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TypeAlias

from algrad.compiler.emit.intrinsics import cost
from algrad.compiler.lowering.nodes import (
    Access,
    CallNode,
    FusedLoop,
    LoweredNode,
    MapNode,
    PointwiseNode,
    Routine,
    WriteNode,
)
from algrad.compiler.lowering.views import Sizes, row_major

LARGE = 2048  # points from which memory traffic matters more than the size of the code
# The instruction budget of one loop. Short loops tend to repeat and so share a kernel, which makes
# an unrolled Python loop compile quickly.
_BUDGET_LARGE, _BUDGET_SMALL, _BUDGET_SCALAR = 1200, 100, 150_000
# Without this limit, a sum over a long Python loop would keep all its terms live until the end.
_MOST_DELAYS = 3
_MOST_REMATERIALISED = 6  # the highest cost of a chain of maps that is recomputed in each loop


# The kinds of dependency: what a node needs of an earlier one.
REGISTER = "its value at the same point"
MEMORY = "its finished buffer"
ORDER = "only that it is done first"
NOT_LATER = "only that it is not done later"

# A use is the user's step (counted from the end), the kind of dependency, and the cost of the
# rematerialised chain that the user belongs to.
Use: TypeAlias = tuple[int, str, int]


def fuse(routine: Routine) -> None:
    """Fill in the `steps` of the routine and of every routine that it calls."""
    fusion = Fusion()
    for node in reversed(routine.nodes):
        fusion.place(node)
    routine.steps = fusion.steps[::-1]
    for step in routine.steps:
        if isinstance(step, FusedLoop):
            step.nodes.reverse()
        else:
            for inner in step.routines:
                fuse(inner)


class Fusion:
    """The steps so far, last first, and the uses of the nodes that are still to be placed."""

    def __init__(self) -> None:
        self.steps: list[FusedLoop | CallNode] = []
        self._uses: dict[LoweredNode, list[Use]] = defaultdict(list)
        self._budget: dict[int, int] = {}
        self._delays: dict[int, set[int]] = defaultdict(set)  # where a loop's nodes came from
        self._first: dict[Sizes, int] = {}  # the earliest loop over each domain

    def place(self, node: LoweredNode) -> None:
        uses = self._uses.pop(node, [])
        if isinstance(node, CallNode):
            self.steps.append(node)
            return self._add_uses(node, len(self.steps) - 1)
        assert isinstance(node, (MapNode, WriteNode))
        if node.domain and isinstance(node, MapNode) and (chain := _remat_cost(node, uses)):
            for step in sorted({step for step, _, _ in uses}):
                self._join(node, step, chain)
            return
        step = self._choose(node, uses)
        loop = self._join(node, step, 0)
        if isinstance(node, MapNode):
            for at, need, _ in uses:
                if need is MEMORY or (need is REGISTER and at != step):
                    loop.stored.add(node)
            if node.result.slot is not None:
                loop.stored.add(node)

    def _choose(self, node: PointwiseNode, uses: list[Use]) -> int:
        latest = max(uses)[0] if uses else -1
        user = self.steps[latest] if uses else None
        if isinstance(user, FusedLoop) and user.domain == node.domain:
            # With no axes there is one point, and nodes simply run in order.
            needs = (need for at, need, _ in uses if at == latest)
            fits = not node.domain or all(need in (REGISTER, NOT_LATER) for need in needs)
            if fits and self._admits(latest, node):
                return latest
        sibling = self._first.get(node.domain, -1)
        if sibling > latest and self._admits(sibling, node):
            return sibling
        step, points = len(self.steps), math.prod(node.domain)
        self.steps.append(FusedLoop(node.domain))
        self._first[node.domain] = step
        self._budget[step] = (
            _BUDGET_SCALAR if points == 1 else _BUDGET_SMALL if points < LARGE else _BUDGET_LARGE
        )
        return step

    def _admits(self, step: int, node: PointwiseNode) -> bool:
        """Whether the loop has budget left, and delaying the node keeps few arrays live."""
        if self._budget[step] <= 0:
            return False
        if node.domain and step != len(self.steps) - 1 and _held_arrays(node) > 1:
            self._delays[step].add(len(self.steps))
            return len(self._delays[step]) <= _MOST_DELAYS
        return True

    def _join(self, node: MapNode | WriteNode, step: int, recomputed: int) -> FusedLoop:
        loop = self.steps[step]
        assert isinstance(loop, FusedLoop)
        loop.nodes.append(node)
        self._budget[step] -= cost(node.kind) + 1 if isinstance(node, MapNode) else 4
        self._add_uses(node, step, recomputed)
        return loop

    def _add_uses(self, node: LoweredNode, step: int, recomputed: int = 0) -> None:
        for access in node.reads:
            if access.writer is not None:
                need = REGISTER if is_pointwise(access, node) else MEMORY
                self._uses[access.writer].append((step, need, recomputed))
        for earlier in node.after:
            self._uses[earlier].append((step, ORDER, 0))
        if isinstance(node, WriteNode) and node.target.writer is not None:
            need = NOT_LATER if node.commutes else MEMORY
            self._uses[node.target.writer].append((step, need, 0))


def is_pointwise(access: Access, reader: LoweredNode) -> bool:
    """Whether the reader needs, at each point, only the value that a map computed there."""
    writer = access.writer
    return (
        type(writer) is MapNode
        and isinstance(reader, PointwiseNode)
        and writer.domain == reader.domain
        and not (access.indices or access.box)
        and access.strides == row_major(writer.domain)
    )


def _held_arrays(node: PointwiseNode) -> int:
    """Count the large temporaries that a node reads, except those computed from broadcasts."""
    if math.prod(node.domain) < LARGE:
        return 0
    writers = [x.writer for x in node.reads if x.writer and all(x.strides)]
    return sum(not isinstance(w, MapNode) or any(all(x.strides) for x in w.reads) for w in writers)


def _remat_cost(node: MapNode, uses: list[Use]) -> int:
    """The cost of rematerialising a map in its users' loops, or 0 if storing it is better."""
    if len(uses) < 2 or node.result.slot is not None or math.prod(node.domain) < LARGE:
        return 0
    steps, needs, chains = zip(*uses)
    if set(needs) != {REGISTER} or len(set(steps)) < 2:
        return 0
    chain: int = cost(node.kind) + max(chains)
    full = {x.buffer for x in node.operands if 0 not in x.strides or x.indices}
    cheaper = sum(buffer.dtype.itemsize for buffer in full) <= node.result.dtype.itemsize
    return chain if cheaper and chain <= _MOST_REMATERIALISED else 0
