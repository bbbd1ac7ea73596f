"""A fused routine as text: its loops, what they keep in memory, and what is left to NumPy."""

from __future__ import annotations

from algrad.algebra.program import describe
from algrad.compiler.lowering.nodes import (
    Access,
    CallNode,
    DenseCall,
    FusedLoop,
    HostCall,
    MapNode,
    Routine,
    WriteNode,
)
from algrad.compiler.lowering.views import ArrayBuffer, row_major

_ASSIGNMENTS = {None: "=", "add": "+=", "max": "max=", "min": "min=", "and": "&=", "or": "|="}


class Listing:
    """An operand reads `name[offset: strides]`, unless it is a whole array in its own order."""

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        self._names: dict[ArrayBuffer, str] = {}

    def lines(self) -> list[str]:
        lines: list[str] = []
        for step in self.routine.steps:
            lines += self._loop(step) if isinstance(step, FusedLoop) else self._call(step)
        return lines

    def _loop(self, loop: FusedLoop) -> list[str]:
        head = f"loop over {' x '.join(map(str, loop.domain))}:" if loop.domain else "once:"
        return [head, *(f"  {self._node(node, loop)}" for node in loop.nodes)]

    def _node(self, node: MapNode | WriteNode, loop: FusedLoop) -> str:
        if isinstance(node, WriteNode):
            target, value = (self._access(x, loop) for x in (node.target, node.value))
            return f"{target} {_ASSIGNMENTS[node.combine]} {value}"
        operands = ", ".join(self._access(x, loop) for x in node.operands)
        stored = "   # stored" if node in loop.stored else ""
        return f"{self._name(node.result)} = {node.kind.name}({operands}){stored}"

    def _call(self, call: CallNode) -> list[str]:
        operands, results = (
            ", ".join(self._name(view.buffer) for view in views)
            for views in (call.operands, call.results)
        )
        if isinstance(call, HostCall):
            place = f"   # {call.location}" if call.location else ""
            return [f"NumPy: {results} = {describe(call.op).splitlines()[0]}({operands}){place}"]
        name = call.plan.name if isinstance(call, DenseCall) else call.op.name
        lines = [f"{results} = {name}({operands})".removeprefix(" = ")]
        for routine in call.routines:
            lines += ["  routine:", *(f"    {line}" for line in Listing(routine).lines())]
        return lines

    def _access(self, x: Access, loop: FusedLoop) -> str:
        if x.buffer.data is not None and not any(x.strides) and not (x.indices or x.box):
            return str(x.buffer.data.item(x.offset))
        name = self._name(x.buffer)
        if (
            not (x.indices or x.box)
            and not x.offset
            and (x.strides == row_major(loop.domain) or x.buffer.size == 1)
        ):
            return name
        picks = "".join(f" + {i.stride}*{self._access(i.source, loop)}" for i in x.indices)
        strides = f": {', '.join(map(str, x.strides))}" if x.strides else ""
        box = "".join(f" if {start} <= i{axis} < {stop}" for axis, start, stop in x.box)
        return f"{name}[{x.offset}{picks}{strides}{box}]"

    def _name(self, buffer: ArrayBuffer) -> str:
        if buffer.slot is not None:
            inputs = self.routine.inputs
            return f"x{buffer.slot}" if buffer.slot < inputs else f"y{buffer.slot - inputs}"
        stem = "t" if buffer.data is None else "c"
        return self._names.setdefault(buffer, f"{stem}{len(self._names)}")
