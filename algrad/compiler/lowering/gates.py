"""Finds the loops that add nothing where a cotangent is zero, which it nearly always is.

The gradient of a `min` or `max` over many candidates reaches only the winners. A loop that takes it
further can test it first, and so costs little more than a scatter to those winners would.
"""

from __future__ import annotations

import math

from algrad.algebra.operations.arithmetic import Add, Chain, ChainDivide, Negative, Subtract
from algrad.algebra.operations.comparison import Greater, Less, Where
from algrad.compiler.emit.intrinsics import Copy
from algrad.compiler.lowering.nodes import Access, FusedLoop, LoweredNode, MapNode, WriteNode

_FEWEST_CANDIDATES = 32


def gate_of(loop: FusedLoop) -> LoweredNode | None:
    """The node that makes such a cotangent for this loop, if there is one."""
    writes = [x for x in loop.nodes if isinstance(x, WriteNode)]
    if loop.stored or not loop.domain or any(x.combine != "add" for x in writes):
        return None
    for read in (x for node in loop.nodes for x in node.reads if _reaches_only_winners(x)):
        zeros: set[LoweredNode | None] = set()
        for node in loop.nodes:
            if isinstance(node, MapNode):
                flags = [x == read or x.writer in zeros for x in node.operands]
                zeros |= {node} if _vanishes(node, flags) else set()
        reads = {x for node in loop.nodes for x in node.reads if x.writer is read.writer}
        if reads == {read} and all(x.value == read or x.value.writer in zeros for x in writes):
            return read.writer
    return None


def _vanishes(node: MapNode, are_zero: list[bool]) -> bool:
    if node.kind is Chain:
        return any(are_zero)
    if node.kind is ChainDivide:
        return are_zero[0]
    return node.kind in (Add, Subtract, Negative, Copy) and all(are_zero)


def _reaches_only_winners(x: Access) -> bool:
    """Whether this reads `where(loses, 0, share)`, where losing is to an extreme of many."""
    if not isinstance(x.writer, MapNode) or x.writer.kind is not Where:
        return False
    test = x.writer.operands[0].writer
    if not isinstance(test, MapNode) or test.kind not in (Less, Greater):
        return False
    return any(
        isinstance(y.writer, WriteNode)
        and y.writer.combine in ("min", "max")
        and math.prod(y.writer.domain) >= _FEWEST_CANDIDATES * y.buffer.size
        for y in test.operands
    )
