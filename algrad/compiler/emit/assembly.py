"""The last pass: a function for each distinct step, an arena for each routine, and their tables."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.accumulations import AlongLastAxis
from algrad.algebra.operations.linalg.matrices import Stacked
from algrad.algebra.operations.products import Matmul
from algrad.compiler.emit import calls, dense, host, scans, schedule, tasks
from algrad.compiler.llvm import engine, ir
from algrad.compiler.llvm.ir import I32, PTR, Module
from algrad.compiler.lowering import arena
from algrad.compiler.lowering.kernels import Kernel, Load, Pointer, kernel_of
from algrad.compiler.lowering.nodes import Call, Dense, Host, Loop, Routine
from algrad.compiler.lowering.views import Buffer
from algrad.compiler.passes.scalars import Scalars

BYTE = np.dtype(np.int8)
# BLAS has threads of its own, which spin between calls. Only this much work is worth a fight.
_THREADED_BESIDE_BLAS = 20_000_000


@dataclass(eq=False)
class Table:
    """A routine's records, each a function's name and its pointers, before they have addresses."""

    slots: int
    records: list[tuple[str, list[Operand]]]
    offsets: dict[Buffer, int]
    arena_bytes: int


Operand: TypeAlias = Pointer | Table | int  # an integer is an address


class Assembly:
    """The module for a fused routine. `work` is a rough count of what one run does."""

    def __init__(self, routine: Routine) -> None:
        self.module, self.work = Module(), 0.0
        self.kept: list[object] = []  # what the tables point to
        self._loops = {
            step: kernel_of(step) for step in all_steps(routine) if isinstance(step, Loop)
        }
        uses_blas = any(
            isinstance(step, Host) and isinstance(step.op, Matmul | Stacked)
            for step in all_steps(routine)
        )
        self._least_threaded = _THREADED_BESIDE_BLAS if uses_blas else 0
        self._functions = self._kernel_functions()
        self.table = self._table(routine)
        main = self.module.function("main", {"frame": PTR}, I32)
        schedule.run(main, main["frame"], ir.load(main["frame"], PTR, routine.slots + 2))
        main.ret(0)

    def load(self) -> tuple[engine.Code, int]:
        """The machine code, and the address of the first table, for the frame's last slot."""
        code = engine.compile(self.module)
        return code, self._link(self.table, code)

    def _kernel_functions(self) -> dict[Loop, tuple[str, int]]:
        groups: dict[Kernel, list[Loop]] = defaultdict(list)
        for loop, (kernel, _) in self._loops.items():
            groups[kernel].append(loop)
        functions = {}
        for kernel, loops in groups.items():
            pointers = [self._loops[loop][1] for loop in loops]
            if kernel.domain:
                kernel = kernel.with_constants(_common_constants(kernel, pointers))
            work = kernel.work if kernel.domain else len(kernel.body)
            threads = work >= self._least_threaded
            found = tasks.loop_step(self.module, kernel, len(pointers[0]), threads)
            functions.update(dict.fromkeys(loops, found))
            self.work += work * len(loops)
        return functions

    def _table(self, routine: Routine) -> Table:
        found = [self._record(step) for step in routine.steps]
        touched = [
            [
                x[0]
                for x in operands
                if isinstance(x, tuple) and x[0].slot is None and x[0].data is None
            ]
            for _, operands in found
        ]
        return Table(routine.slots, found, *arena.plan(touched))

    def _record(self, step: Loop | Call) -> tuple[str, list[Operand]]:
        operands: list[Operand]
        if isinstance(step, Loop):
            (name, scratch), operands = self._functions[step], [*self._loops[step][1]]
            return name, [*operands, _scratch(scratch)]
        operands = _pointers(step)
        if isinstance(step, Host):
            return host.host_step(self.module, len(operands)), self._callback(step)
        if isinstance(step, Dense):
            self.work += (work := dense.work(step))
            name, scratch = dense.dense_step(self.module, step, work >= self._least_threaded)
            otherwise = self._callback(step.host) if step.host else []
            return name, [*operands, _scratch(scratch), *otherwise]
        if isinstance(step.op, AlongLastAxis):
            self.work += (work := 4 * step.results[0].size)
            return scans.running_step(self.module, step, work >= self._least_threaded), operands
        if isinstance(step.op, Scalars):
            self.work += len(step.op.dtypes)
            return calls.scalars_step(self.module, step.op), operands
        if step.routines:
            tables, self.work = [self._table(routine) for routine in step.routines], math.inf
            scratch = max(table.arena_bytes for table in tables)
            return calls.control_step(self.module, step), [*operands, *tables, _scratch(scratch)]
        work = step.results[0].size * step.operands[0].shape[-1]
        self.work += work
        name, scratch = calls.product_step(self.module, step, work >= self._least_threaded)
        return name, [*operands, _scratch(scratch)]

    def _callback(self, step: Host) -> list[Operand]:
        self.kept.append(function := host.callback(step))
        return [id(function), *_pointers(step)]

    def _link(self, table: Table, code: engine.Code) -> int:
        words: list[int] = []
        functions = {name: code.address(name) for name in {name for name, _ in table.records}}
        for name, operands in table.records:
            words += functions[name], schedule.HEADER + 2 * len(operands)
            for operand in operands:
                words += self._slot_and_offset(operand, table, code)
        return self._address(np.array([*words, 0], np.int64))

    def _slot_and_offset(
        self, operand: Operand, table: Table, code: engine.Code
    ) -> tuple[int, int]:
        in_arena, absolute = table.slots, table.slots + 1
        if not isinstance(operand, tuple):
            return absolute, self._link(operand, code) if isinstance(operand, Table) else operand
        buffer, offset = operand[0], operand[1] * operand[0].dtype.itemsize
        if buffer.data is not None:
            return absolute, self._address(buffer.data) + offset
        if buffer.slot is None:
            return in_arena, table.offsets[buffer] + offset
        return buffer.slot, offset

    def _address(self, array: Data) -> int:
        self.kept.append(array)
        return int(array.__array_interface__["data"][0])


def all_steps(routine: Routine) -> Iterator[Loop | Call]:
    for step in routine.steps:
        yield step
        if isinstance(step, Call):
            for inner in step.routines:
                yield from all_steps(inner)


def _pointers(step: Call) -> list[Operand]:
    return [(view.buffer, view.offset) for view in step.operands + step.results]


def _scratch(size: int) -> Operand:
    return (Buffer(BYTE, size), 0) if size else 0


def _common_constants(kernel: Kernel, uses: list[list[Pointer]]) -> dict[int, Data]:
    """The pointers that lead to the same one number wherever the kernel is used."""
    places = [x.place for x in kernel.body if isinstance(x, Load)]
    moving = {
        place.pointer for place in places if any(place.strides) or place.indices or place.offset
    }
    numbers = {}
    for i in {place.pointer for place in places} - moving:
        pointers = {use[i] for use in uses}
        if all(buffer.data is not None for buffer, _ in pointers):
            found = [buffer.data.item(offset) for buffer, offset in pointers]
            if len(set(map(repr, found))) == 1:
                numbers[i] = found[0]
    return numbers
