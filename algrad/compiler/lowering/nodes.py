"""The lowered IR: elementwise maps, writes to buffers, and calls that cannot be fused."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from algrad.algebra.arraytype import DType
from algrad.algebra.operation import Args, Operation
from algrad.compiler.lowering.views import ArrayBuffer, Box, BufferView, Sizes
from algrad.errors import Location

if TYPE_CHECKING:
    from algrad.compiler.llvm.dense import routines, unrolled


class IndirectIndex(NamedTuple):
    """An integer read from memory, which picks one of `size` positions `stride` apart."""

    source: Access
    stride: int
    size: int


class Access(NamedTuple):
    """An element for each point of a node's domain, as `writer` left it."""

    buffer: ArrayBuffer
    writer: LoweredNode | None
    offset: int
    strides: Sizes
    indices: tuple[IndirectIndex, ...] = ()
    box: Box = ()


@dataclass(eq=False, repr=False, slots=True)
class LoweredNode:
    """One unit of work, with its dependencies on earlier nodes."""

    reads: list[Access]  # including the reads of index arrays
    # Anti-dependencies: the readers of what this node overwrites, which must run first.
    after: Sequence[LoweredNode] = field(default=(), kw_only=True)


@dataclass(eq=False, repr=False, slots=True)
class PointwiseNode(LoweredNode):
    """Work at each point of a `domain`, which has no axis of size 1."""

    domain: Sizes


@dataclass(eq=False, repr=False, slots=True)
class MapNode(PointwiseNode):
    """A function of `operands`, converted to `dtypes`. If fused, it may never be stored."""

    kind: type[Operation]
    operands: list[Access]
    dtypes: tuple[DType, ...]
    result: ArrayBuffer


@dataclass(eq=False, repr=False, slots=True)
class WriteNode(PointwiseNode):
    """Sets the `target`, or with `combine` accumulates into it. Reductions are writes too."""

    target: Access
    value: Access
    combine: str | None
    fresh: bool  # a reduction that finishes each result in one go, and so reads nothing from it
    commutes: bool  # with the write before it, so that the two may share a loop


@dataclass(eq=False, repr=False, slots=True)
class CallNode(LoweredNode):
    """An unfused operation: a product, a prefix scan, or a loop or branch over `routines`."""

    op: Operation
    operands: list[BufferView]
    results: list[BufferView]
    routines: list[Routine] = field(default_factory=list)

    @property
    def inputs(self) -> list[BufferView]:
        """Every view that the call may read."""
        return self.operands


@dataclass(eq=False, repr=False, slots=True)
class HostCall(CallNode):
    """A host callback, run by NumPy. Each `Var` in `args` stands for the next operand."""

    args: Args = ()
    several: bool = False
    location: Location | None = None
    complex: Sequence[bool] = ()  # for each operand and result, whether its last axis holds parts
    where: BufferView | None = None  # flags, if it is to do only some of a stack's matrices


class Blocked(NamedTuple):
    """How to call a routine of `llvm/dense` on matrices of `n` rows."""

    routine: routines.DenseRoutine
    n: int
    work: int  # multiplications for each matrix
    pitch: int = 0  # the row stride of its scratch matrix, if it takes one
    columns: int = 0  # the result's width, if it is computed a panel at a time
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


class Batched(NamedTuple):
    """How to call a routine of `llvm/dense` that takes a `Batch` of contiguous matrices.

    The last of the call's results flags the matrices that it gave up.
    """

    routine: routines.DenseRoutine
    options: Sizes
    work: int  # multiplications for each matrix
    scratch_bytes: int = 0
    lanes: int = 1  # matrices in one call
    most_callers: int | None = None  # at one time. It is 1 for a routine with threads of its own.

    @property
    def name(self) -> str:
        return self.routine.name


@dataclass(eq=False, repr=False, slots=True, kw_only=True)
class DenseCall(CallNode):
    """Linear algebra on stacks of matrices. If machine code gives up, `host` gives the results."""

    plan: Batched | Blocked | Unrolled
    host: HostCall | None = None

    @property
    def inputs(self) -> list[BufferView]:
        return self.operands + (self.host.operands if self.host else [])


@dataclass(eq=False, repr=False, slots=True)
class FusedLoop:
    """Nodes that run together at each point, in order. Only the `stored` maps reach memory."""

    domain: Sizes
    nodes: list[MapNode | WriteNode] = field(default_factory=list)
    stored: set[MapNode] = field(default_factory=set)


@dataclass(eq=False, repr=False)
class Routine:
    """A lowered program. Its frame has `slots` pointers, to its inputs and then its outputs."""

    inputs: int
    slots: int
    nodes: list[LoweredNode]
    carried: int = 0  # the first inputs, which it overwrites with its first outputs
    steps: list[FusedLoop | CallNode] = field(default_factory=list)  # once it is fused
