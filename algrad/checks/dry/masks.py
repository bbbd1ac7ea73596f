"""Lengths that depend on data. Masks that must select equally many elements share one."""

from __future__ import annotations

from collections import deque

from algrad.algebra.operations.layout import Permute, Reshape
from algrad.checks.dry.lineage import Step, same_contents
from algrad.shapes.constraints import unknown_length
from algrad.shapes.sizes import Dim

_REMEMBERED = 64
_NEGATIONS = "logical_not", "bitwise_invert"
# NaN aside, each pair selects every element once.
_OPPOSITES = {"less", "greater_equal"}, {"greater", "less_equal"}, {"equal", "not_equal"}


class Masks:
    def __init__(self) -> None:
        self._seen: deque[tuple[Step, Dim]] = deque(maxlen=_REMEMBERED)

    def hits(self, mask: Step) -> Dim:
        while isinstance(mask.op, Reshape | Permute):
            mask = mask.sources[0]
        if mask.op and mask.op.name in _NEGATIONS and mask.sources[0].type.dtype.kind == "b":
            return mask.type.size - self.hits(mask.sources[0])
        for other, length in self._seen:
            if same_contents(mask, other):
                return length
            if _are_opposite(mask, other):
                return mask.type.size - length
        length = unknown_length(mask.type.size)
        self._seen.appendleft((mask, length))
        return length


def _are_opposite(a: Step, b: Step) -> bool:
    compared = a.op and b.op and {a.op.name, b.op.name} in _OPPOSITES
    return bool(compared) and all(map(same_contents, a.sources, b.sources))
