"""A recorded run: nodes in the order computed, grouped by the calls they ran in."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeAlias

from algrad.algebra.arraytype import ArrayType, Data, shape_of
from algrad.algebra.operation import Operation
from algrad.backends.graph import nodes
from algrad.display.notation import Math, format_operation, literal, row, symbol
from algrad.errors import Location, UsageError


@dataclass(eq=False, slots=True)
class TapeNode:
    """An input, a constant array, or one result of an operation."""

    index: int
    type: ArrayType
    summary: str
    data: Data = None  # kept only where it will be needed
    link: nodes.Node | None = None  # the graph's own node, if a derivative passes through here
    name: str = ""
    is_input: bool = False
    op: Operation | None = None
    operands: list[TapeNode | Data] = field(default_factory=list)  # a constant scalar has no node
    position: int | None = None  # its index, if the operation has several results
    location: Location | None = None
    site: Hashable = None  # the expression that made it; a loop comes back to the same one

    @property
    def parents(self) -> list[TapeNode]:
        return [x for x in self.operands if isinstance(x, TapeNode)]

    @property
    def source(self) -> str:
        """The user's line that made it, where that is known."""
        return self.location.text if self.location else ""

    def named_operands(self) -> list[Math]:
        return [symbol(x.name) if isinstance(x, TapeNode) else literal(x) for x in self.operands]

    def expression(self, operands: list[Math]) -> Math:
        """The operation, written out on the given operands."""
        assert self.op is not None
        shapes = [shape_of(x.type if isinstance(x, TapeNode) else x) for x in self.operands]
        whole = format_operation(self.op, operands, shapes)
        return whole if self.position is None else row(whole, symbol(f"[{self.position}]"))


@dataclass(eq=False, slots=True)
class Group:
    """Consecutive items of the run. A group with a title is a function call."""

    title: str
    items: list[Item] = field(default_factory=list)
    site: Hashable = None


@dataclass(eq=False)
class Fold:
    """Several nodes in one box."""

    title: str
    nodes: list[TapeNode]


Item: TypeAlias = TapeNode | Group | Fold


@dataclass
class RecordedRun:
    """One run: its `nodes` in the order computed, and the same grouped by call in `body`."""

    title: str
    nodes: list[TapeNode]
    body: Group
    results: list[TapeNode]

    @property
    def variables(self) -> list[TapeNode]:
        """The inputs that derivatives are taken with respect to."""
        return [node for node in self.nodes if node.is_input and node.link is not None]

    def only_result(self) -> TapeNode:
        """The result that a backward pass starts from."""
        if len(self.results) != 1:
            raise UsageError(
                f"a backward pass starts from one number or array, but {self.title} returns "
                f"{len(self.results)}",
                "Wrap it in a function that returns the one to differentiate.",
            )
        return self.results[0]
