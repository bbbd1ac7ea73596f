"""Lengths that depend on data. Masks that must select equally many elements share one."""

from __future__ import annotations

from collections import deque

from algrad.algebra.operations.comparison import (
    BitwiseInvert,
    Equal,
    Greater,
    GreaterEqual,
    Less,
    LessEqual,
    LogicalNot,
    NotEqual,
)
from algrad.algebra.operations.layout import Permute, Reshape
from algrad.checks.dry.lineage import LineageNode, same_contents
from algrad.shapes.constraints import unknown_length
from algrad.shapes.sizes import Dim

_REMEMBERED = 64
_NEGATIONS = LogicalNot, BitwiseInvert
# Apart from NaN, each pair of comparisons selects complementary elements.
_OPPOSITES = {Less, GreaterEqual}, {Greater, LessEqual}, {Equal, NotEqual}


class Masks:
    def __init__(self) -> None:
        self._seen: deque[tuple[LineageNode, Dim]] = deque(maxlen=_REMEMBERED)

    def count_true(self, mask: LineageNode) -> Dim:
        """The number of true elements in `mask`, as a size."""
        while isinstance(mask.op, Reshape | Permute):
            mask = mask.sources[0]
        if type(mask.op) in _NEGATIONS and mask.sources[0].type.dtype.kind == "b":
            return mask.type.size - self.count_true(mask.sources[0])
        for other, length in self._seen:
            if same_contents(mask, other):
                return length
            if _are_opposite(mask, other):
                return mask.type.size - length
        length = unknown_length(mask.type.size)
        self._seen.appendleft((mask, length))
        return length


def _are_opposite(a: LineageNode, b: LineageNode) -> bool:
    compared = {type(a.op), type(b.op)} in _OPPOSITES
    return compared and all(map(same_contents, a.sources, b.sources))
