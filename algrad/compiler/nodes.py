"""A program in terms of memory: work on each element, writes, and calls that stay whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from algrad.algebra.arraytype import DType
from algrad.algebra.errors import Location
from algrad.algebra.operation import Args, Operation
from algrad.compiler.views import Buffer, Sizes, View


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

    name: str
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


@dataclass(eq=False, repr=False, slots=True)
class Host(Call):
    """Run by NumPy. `args` are the instruction's own: each `Var` stands for the next operand."""

    args: Args = ()
    several: bool = False
    location: Location | None = None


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
