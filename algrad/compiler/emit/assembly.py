"""The last pass: emits each distinct step once, and gives each routine an arena and a schedule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.accumulations import AlongLastAxis
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.linalg.matrices import Stacked
from algrad.algebra.operations.products import Matmul
from algrad.compiler.emit import calls, dense, host, scans, schedule, tasks
from algrad.compiler.llvm import engine, ir, signals
from algrad.compiler.llvm.ir import I32, PTR, Module
from algrad.compiler.llvm.trampoline import FIRST_EXIT
from algrad.compiler.lowering import arena
from algrad.compiler.lowering.kernels import Kernel, Load, Pointer, kernel_of
from algrad.compiler.lowering.nodes import CallNode, DenseCall, FusedLoop, HostCall, Routine
from algrad.compiler.lowering.views import ArrayBuffer
from algrad.compiler.passes.scalars import Scalars

BYTE = np.dtype(np.int8)
# BLAS has threads of its own, which spin between calls. Less work than this stays serial.
_THREADED_BESIDE_BLAS = 20_000_000
_WORK_BETWEEN_POLLS = 100_000_000  # in a schedule: some tens of milliseconds
_WORK_OF_A_STEP = 20  # calling it, whatever it does


@dataclass(eq=False)
class Schedule:
    """A routine's steps before linking, each a function's name and its pointer operands."""

    slots: int
    entries: list[tuple[str, list[Operand]]]
    offsets: dict[ArrayBuffer, int]
    arena_bytes: int


Operand: TypeAlias = Pointer | Schedule | int | Literal["timer"]  # an integer is an address


class Assembly:
    """The module for a fused routine.

    `work` is a rough count of its instructions, in which a scan or while loop counts once.
    """

    def __init__(self, routine: Routine) -> None:
        self.module, self.work = Module(), 0
        self.kept: list[object] = []  # keeps alive whatever the schedules point to
        self.guards: list[Guard] = []  # in the order of their exits
        self._loops = {
            step: kernel_of(step) for step in all_steps(routine) if isinstance(step, FusedLoop)
        }
        uses_blas = any(
            isinstance(step, HostCall) and isinstance(step.op, Matmul | Stacked)
            for step in all_steps(routine)
        )
        self._least_threaded = _THREADED_BESIDE_BLAS if uses_blas else 0
        self.has_control_flow = any(
            isinstance(step, CallNode) and step.routines for step in all_steps(routine)
        )
        self._functions = self._kernel_functions()
        self.schedule = self._schedule(routine)
        main = self.module.function("main", {"frame": PTR}, I32)
        frame, timer_slot = main["frame"], routine.slots + schedule.TIMER
        ir.store(frame, signals.new_timer(main), timer_slot)
        schedule.run(main, frame, ir.load(frame, PTR, timer_slot + 1))
        main.ret(0)

    def load(self) -> tuple[engine.Code, int]:
        """Compile and link. Return the code, and the address of the outermost schedule."""
        code = engine.compile(self.module)
        return code, self._link(self.schedule, code)

    def _kernel_functions(self) -> dict[FusedLoop, tuple[str, int, int]]:
        """For each loop: the name of its function, its scratch bytes and its work."""
        groups: dict[Kernel, list[FusedLoop]] = defaultdict(list)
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
            functions.update(dict.fromkeys(loops, (*found, work)))
        return functions

    def _schedule(self, routine: Routine) -> Schedule:
        found: list[tuple[str, list[Operand]]] = []
        polled = self.work
        for step in routine.steps:
            if self.work - polled > _WORK_BETWEEN_POLLS:
                found.append((calls.poll_step(self.module), ["timer"]))
                polled = self.work
            found.append(self._entry(step))
        touched = [
            [
                x[0]
                for x in operands
                if isinstance(x, tuple) and x[0].slot is None and x[0].data is None
            ]
            for _, operands in found
        ]
        return Schedule(routine.slots, found, *arena.plan(touched))

    def _entry(self, step: FusedLoop | CallNode) -> tuple[str, list[Operand]]:
        if isinstance(step, FusedLoop):
            name, scratch, work = self._functions[step]
            self.work += work
            return name, [*self._loops[step][1], _scratch(scratch), "timer"]
        operands = _pointers(step)
        if isinstance(step, HostCall):
            return host.host_step(self.module, len(operands)), self._callback(step)
        if isinstance(step, DenseCall):
            self.work += (work := dense.work(step))
            name, scratch = dense.dense_step(self.module, step, work >= self._least_threaded)
            otherwise = self._callback(step.host) if step.host else []
            return name, [*operands, _scratch(scratch), *otherwise]
        if isinstance(step.op, AlongLastAxis):
            self.work += (work := 4 * step.results[0].size)
            return scans.prefix_scan_step(self.module, step, work >= self._least_threaded), operands
        if isinstance(step.op, Guard):
            self.guards.append(step.op)
            return calls.guard_step(self.module), [*operands, FIRST_EXIT + len(self.guards) - 1]
        if isinstance(step.op, Scalars):
            self.work += len(step.op.dtypes)
            return calls.scalars_step(self.module, step.op), operands
        if step.routines:
            before = self.work
            inner = [self._schedule(routine) for routine in step.routines]
            self.work += _WORK_OF_A_STEP * (1 + sum(len(each.entries) for each in inner))
            scratch = max(each.arena_bytes for each in inner)
            name = calls.control_step(self.module, step, self.work - before)
            return name, [*operands, *inner, _scratch(scratch), "timer"]
        work = step.results[0].size * step.operands[0].shape[-1]
        self.work += work
        name, scratch = calls.product_step(self.module, step, work >= self._least_threaded)
        return name, [*operands, _scratch(scratch)]

    def _callback(self, step: HostCall) -> list[Operand]:
        self.kept.append(function := host.callback(step))
        return [id(function), *_pointers(step)]

    def _link(self, unlinked: Schedule, code: engine.Code) -> int:
        words: list[int] = []
        functions = {name: code.address(name) for name in {name for name, _ in unlinked.entries}}
        for name, operands in unlinked.entries:
            words += functions[name], schedule.HEADER + 2 * len(operands)
            for operand in operands:
                words += self._slot_and_offset(operand, unlinked, code)
        return self._address(np.array([*words, 0], np.int64))

    def _slot_and_offset(
        self, operand: Operand, unlinked: Schedule, code: engine.Code
    ) -> tuple[int, int]:
        in_arena, absolute = unlinked.slots + schedule.ARENA, unlinked.slots + schedule.NULL
        if isinstance(operand, str):
            return unlinked.slots + schedule.TIMER, 0
        if not isinstance(operand, tuple):
            return absolute, self._link(operand, code) if isinstance(operand, Schedule) else operand
        buffer, offset = operand[0], operand[1] * operand[0].dtype.itemsize
        if buffer.data is not None:
            return absolute, self._address(buffer.data) + offset
        if buffer.slot is None:
            return in_arena, unlinked.offsets[buffer] + offset
        return buffer.slot, offset

    def _address(self, array: Data) -> int:
        self.kept.append(array)
        return int(array.__array_interface__["data"][0])


def all_steps(routine: Routine) -> Iterator[FusedLoop | CallNode]:
    for step in routine.steps:
        yield step
        if isinstance(step, CallNode):
            for inner in step.routines:
                yield from all_steps(inner)


def _pointers(step: CallNode) -> list[Operand]:
    return [(view.buffer, view.offset) for view in step.operands + step.results]


def _scratch(size: int) -> Operand:
    return (ArrayBuffer(BYTE, size), 0) if size else 0


def _common_constants(kernel: Kernel, uses: list[list[Pointer]]) -> dict[int, Data]:
    """Find the pointers that lead to one and the same constant in every use of the kernel."""
    places = [x.place for x in kernel.body if isinstance(x, Load)]
    varying = {
        place.pointer for place in places if any(place.strides) or place.indices or place.offset
    }
    numbers = {}
    for i in {place.pointer for place in places} - varying:
        pointers = {use[i] for use in uses}
        if all(buffer.data is not None for buffer, _ in pointers):
            found = [buffer.data.item(offset) for buffer, offset in pointers]
            if len(set(map(repr, found))) == 1:
                numbers[i] = found[0]
    return numbers
