"""A loop as a list of instructions over numbered pointers. Equal loops share one kernel."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

from algrad.algebra.arraytype import Data, DType
from algrad.compiler.emit.intrinsics import Gate, Kind, cost
from algrad.compiler.lowering.fuse import is_pointwise
from algrad.compiler.lowering.gates import gate_of
from algrad.compiler.lowering.nodes import Access, FusedLoop, LoweredNode, MapNode
from algrad.compiler.lowering.views import ArrayBuffer, Box, Sizes, coalesced, row_major


class Place(NamedTuple):
    """The address of an element at each point of the loop.

    Each of `indices` is the instruction that gives an index, and its axis's stride and size.
    """

    pointer: int
    dtype: DType
    offset: int
    strides: Sizes
    indices: tuple[tuple[int, int, int], ...] = ()
    box: Box = ()


class Constant(NamedTuple):
    number: Data
    dtype: DType
    sign: float  # so that 0.0 and -0.0 make different kernels


class Load(NamedTuple):
    place: Place


class Apply(NamedTuple):
    kind: Kind
    operands: tuple[int, ...]  # earlier instructions
    dtypes: tuple[DType, ...]
    dtype: DType


class Store(NamedTuple):
    place: Place
    value: int
    combine: str | None = None
    fresh: bool = False
    extent: int = 0  # the buffer's size if several points may write one element, or else 0


Instruction: TypeAlias = Constant | Load | Apply | Store


class Kernel(NamedTuple):
    """A loop without its addresses: `body` runs at each point of `domain`."""

    domain: Sizes
    body: tuple[Instruction, ...]

    @property
    def cost(self) -> int:
        """Roughly, the instructions at each point."""
        return sum(map(_cost, self.body))

    @property
    def work(self) -> int:
        return self.cost * math.prod(self.domain)

    def with_constants(self, numbers: dict[int, Data]) -> Kernel:
        """The kernel with each load through one of these pointers replaced by its number."""
        body = [
            constant(numbers[x.place.pointer], x.place.dtype)
            if type(x) is Load and x.place.pointer in numbers and not x.place.box
            else x
            for x in self.body
        ]
        return Kernel(self.domain, tuple(body))


def constant(number: Data, dtype: DType) -> Constant:
    return Constant(number, dtype, math.copysign(1, number))


def _cost(x: Instruction) -> int:
    if isinstance(x, (Load, Store)):
        scattered = x.place.indices or x.place.strides[-1:] not in ((0,), (1,), ())
        return 6 if scattered else 4 if x.place.box else 2 if any(x.place.strides) else 1
    return cost(x.kind) if isinstance(x, Apply) else 0


Pointer: TypeAlias = tuple[ArrayBuffer, int]  # a buffer, and an offset in elements


def kernel_of(loop: FusedLoop) -> tuple[Kernel, list[Pointer]]:
    """The loop's kernel, and the buffer and offset that each numbered pointer stands for."""
    writer = _KernelWriter(loop)
    return writer.kernel(), list(writer.pointers)


class _KernelWriter:
    def __init__(self, loop: FusedLoop) -> None:
        self.loop = loop
        self.body: list[Instruction] = []
        self.pointers: dict[Pointer, int] = {}
        self._values: dict[object, int] = {}
        self._gate = gate_of(loop)
        self._origins: dict[ArrayBuffer, int] = {}

    def kernel(self) -> Kernel:
        domain = self.loop.domain
        for node in self.loop.nodes:
            if isinstance(node, MapNode):
                operands = tuple([self._value(x, node) for x in node.operands])
                value = self._add(Apply(node.kind, operands, node.dtypes, node.result.dtype))
                self._values[node] = value
                if node in self.loop.stored:
                    target = Access(node.result, None, 0, row_major(domain))
                    self._add(Store(self._place(target, node), value))
            else:
                value, target = self._value(node.value, node), node.target
                extent = target.buffer.size if target.indices or 0 in target.strides else 0
                place = self._place(target, node, whole=extent > 0)
                self._add(Store(place, value, node.combine, node.fresh, extent))
        return (
            _with_fewest_axes(domain, self.body)
            if len(domain) > 1
            else Kernel(domain, tuple(self.body))
        )

    def _add(self, instruction: Instruction) -> int:
        self.body.append(instruction)
        return len(self.body) - 1

    def _value(self, access: Access, reader: LoweredNode) -> int:
        value, dtype = self._read(access, reader), access.buffer.dtype
        if self._gate is None or access.writer is not self._gate:
            return value
        if Gate not in self._values:
            self._values[Gate] = self._add(Apply(Gate, (value,), (dtype,), dtype))
        return self._values[Gate]

    def _read(self, access: Access, reader: LoweredNode) -> int:
        known = self._values.get(access.writer)
        if known is not None and is_pointwise(access, reader):
            return known
        if access not in self._values:
            data = access.buffer.data
            if data is not None and not self.loop.domain and not access.indices:
                found: Instruction = constant(data.item(access.offset), data.dtype)
            else:
                found = Load(self._place(access, reader))
            self._values[access] = self._add(found)
        return self._values[access]

    def _place(self, access: Access, reader: LoweredNode, whole: bool = False) -> Place:
        buffer, _, offset, strides, indices, box = access
        if self.loop.domain:
            # With the offset in the pointer, loops over different rows are the same kernel.
            origin = 0 if whole else offset
        else:
            origin = self._origins.setdefault(buffer, offset)
        pointer = self.pointers.setdefault((buffer, origin), len(self.pointers))
        picks = tuple(
            [(self._value(source, reader), stride, size) for source, stride, size in indices]
        )
        return Place(pointer, buffer.dtype, offset - origin, strides, picks, box)


def _with_fewest_axes(domain: Sizes, body: list[Instruction]) -> Kernel:
    accesses = {i: x for i, x in enumerate(body) if isinstance(x, Load | Store)}
    # An axis that a box cuts must not be merged. A dummy stride along it alone prevents that.
    cut = sorted({axis for x in accesses.values() for axis, _, _ in x.place.box})
    marks = [tuple(int(i == axis) for i in range(len(domain))) for axis in cut]
    domain, strides = coalesced(domain, marks + [x.place.strides for x in accesses.values()])
    moved = {axis: mark.index(1) for axis, mark in zip(cut, strides)}
    for (i, x), each in zip(accesses.items(), strides[len(cut) :]):
        box = tuple((moved[axis], start, stop) for axis, start, stop in x.place.box)
        body[i] = x._replace(place=x.place._replace(strides=each, box=box))
    return Kernel(domain, tuple(body))
