"""A program in terms of memory: work on each element, writes, and calls that stay whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from algrad.algebra.arraytype import DType
from algrad.algebra.operation import Args, Operation
from algrad.compiler.lowering.views import Box, Buffer, Sizes, View
from algrad.errors import Location

if TYPE_CHECKING:
    from algrad.compiler.llvm.dense import routines, unrolled


class Index(NamedTuple):
    """An integer read from memory, which picks one of `size` positions `stride` apart."""

    source: Access
    stride: int
    size: int


class Access(NamedTuple):
    """An element for each point of a node's domain, as `writer` left it."""

    buffer: Buffer
    writer: Node | None
    offset: int
    strides: Sizes
    indices: tuple[Index, ...] = ()
    box: Box = ()


@dataclass(eq=False, repr=False, slots=True)
class Node:
    reads: list[Access]  # with those that indices make
    # What must be done first, though no value comes from it: readers of what this overwrites.
    after: Sequence[Node] = field(default=(), kw_only=True)


@dataclass(eq=False, repr=False, slots=True)
class Pointwise(Node):
    """Work at each point of a `domain`, which has no axis of size 1."""

    domain: Sizes


@dataclass(eq=False, repr=False, slots=True)
class Map(Pointwise):
    """A function of the `operands`, each converted to its dtype. It need never reach `result`."""

    kind: type[Operation]
    operands: list[Access]
    dtypes: tuple[DType, ...]
    result: Buffer


@dataclass(eq=False, repr=False, slots=True)
class Write(Pointwise):
    """Sets the `target`, or with `combine` accumulates into it. Reductions are writes too."""

    target: Access
    value: Access
    combine: str | None
    fresh: bool  # a reduction that finishes each result in one go, and so reads nothing from it
    commutes: bool  # with the write before it, so that the two may share a loop


@dataclass(eq=False, repr=False, slots=True)
class Call(Node):
    """One operation: a product, a loop or branch over `routines`, or anything that NumPy runs."""

    op: Operation
    operands: list[View]
    results: list[View]
    routines: list[Routine] = field(default_factory=list)

    @property
    def inputs(self) -> list[View]:
        """All that it may read."""
        return self.operands


@dataclass(eq=False, repr=False, slots=True)
class Host(Call):
    """Run by NumPy. `args` are the instruction's own: each `Var` stands for the next operand."""

    args: Args = ()
    several: bool = False
    location: Location | None = None


class Blocked(NamedTuple):
    """How to call a routine of `llvm/dense` on matrices of `n` rows."""

    routine: routines.Routine
    n: int
    work: int  # multiplications for each matrix
    pitch: int = 0  # of its scratch matrix, if it takes one
    columns: int = 0  # of the result, if it makes them a panel at a time
    options: Sizes = ()

    @property
    def name(self) -> str:
        return self.routine.name


class Unrolled(NamedTuple):
    """A function of `llvm/dense/unrolled.py`, and what it takes after its matrices."""

    formula: Callable[..., list[unrolled.Rows]]
    options: tuple[bool, ...] = ()

    @property
    def name(self) -> str:
        return self.formula.__name__


@dataclass(eq=False, repr=False, slots=True, kw_only=True)
class Dense(Call):
    """Linear algebra on stacks of matrices. If machine code gives up, `host` gives the results."""

    plan: Blocked | Unrolled
    host: Host | None = None

    @property
    def inputs(self) -> list[View]:
        return self.operands + (self.host.operands if self.host else [])


@dataclass(eq=False, repr=False, slots=True)
class Loop:
    """Nodes that run together at each point, in order. Only the `stored` maps reach memory."""

    domain: Sizes
    nodes: list[Map | Write] = field(default_factory=list)
    stored: set[Map] = field(default_factory=set)


@dataclass(eq=False, repr=False)
class Routine:
    """A lowered program. Its frame has `slots` pointers, to its inputs and then its outputs."""

    inputs: int
    slots: int
    nodes: list[Node]
    steps: list[Loop | Call] = field(default_factory=list)  # once it is fused
