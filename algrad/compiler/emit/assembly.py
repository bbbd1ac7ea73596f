"""The last pass: emits each distinct step once, and gives each routine an arena and a schedule."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.accumulations import AlongLastAxis
from algrad.algebra.operations.fourier import Fft
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.linalg.matrices import Stacked
from algrad.algebra.operations.products import Matmul
from algrad.compiler.emit import calls, dense, fourier, host, scans, schedule, tasks
from algrad.compiler.emit.control import ControlFunction, Tapes
from algrad.compiler.emit.intrinsics import LONG, cost
from algrad.compiler.emit.schedule import ControlFlow, Operand, Schedule
from algrad.compiler.llvm import engine, ir, signals, tapes
from algrad.compiler.llvm.ir import I32, PTR, Module
from algrad.compiler.llvm.trampoline import FIRST_EXIT
from algrad.compiler.lowering import arena
from algrad.compiler.lowering.kernels import Apply, Kernel, Load, Pointer, kernel_of
from algrad.compiler.lowering.nodes import CallNode, DenseCall, FusedLoop, HostCall, Routine
from algrad.compiler.lowering.views import ArrayBuffer
from algrad.compiler.passes.scalars import Scalars
from algrad.compiler.passes.tapes.operations import Pop, Push

BYTE = np.dtype(np.int8)
# BLAS has threads of its own, which spin between calls. Less work than this stays serial.
_THREADED_BESIDE_BLAS = 20_000_000
# Between serial steps, a short parallel one only moves their arrays from cache to cache.
_THREADED_IN_A_LOOP = 400_000
_WORK_BETWEEN_POLLS = 100_000_000  # in a schedule: some tens of milliseconds
_WORK_OF_A_STEP = 20  # calling it, whatever it does
_MOST_INLINE_POINTS = 128  # of a kernel that a loop or branch has inline
_MOST_OPTIMISED = 8000  # nodes in a loop or branch. A longer one only calls its steps.
_MOST_INLINE_FUNCTIONS = 12  # copies of exp, sin and the like in one loop or branch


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
        uses_blas = any(map(_uses_blas, all_steps(routine)))
        self._least_threaded = _THREADED_BESIDE_BLAS if uses_blas else 0
        self.has_control_flow = any(
            isinstance(step, CallNode) and step.routines for step in all_steps(routine)
        )
        self.tapes: Tapes = {}
        self._inline = {x for step in routine.steps for x in self._inline_loops(step)}
        self._functions = self._kernel_functions(set(routine.steps))
        self.schedule = self._schedule(routine, is_nested=False)
        self._emit_main(routine.slots + schedule.CONTEXT)

    def _emit_main(self, context_slot: int) -> None:
        steps = self.module.function("steps", {"frame": PTR}, I32)
        schedule.run(steps, steps["frame"], ir.load(steps["frame"], PTR, context_slot + 1))
        steps.ret(0)
        main = self.module.function("main", {"frame": PTR}, I32)
        words = signals.WORDS + tapes.WORDS * len(self.tapes)
        ir.store(main["frame"], context := main.alloca(ir.I64, words), context_slot)
        signals.start(context)
        for word in range(signals.WORDS, words):
            ir.store(context, main.constant(0), word)
        status = main.call("steps", [main["frame"]], I32)
        for word in self.tapes.values():
            tapes.release(ir.offset(context, word, ir.I64))
        main.ret(status)

    def _inline_loops(self, step: FusedLoop | CallNode) -> list[FusedLoop]:
        """The fused loops that a step has inline: none if it is too long for the optimiser."""
        inner = [] if isinstance(step, FusedLoop) else _steps_in(step)
        loops = [x for x in inner if isinstance(x, FusedLoop)]
        if len(inner) + sum(len(x.nodes) for x in loops) > _MOST_OPTIMISED:
            return []
        return [x for x in loops if math.prod(x.domain) <= _MOST_INLINE_POINTS]

    def load(self) -> tuple[engine.Code, int]:
        """Compile and link. Return the code, and the address of the outermost schedule."""
        code = engine.compile(self.module)
        return code, self._link(code)

    def _kernel_functions(
        self, outermost: set[FusedLoop | CallNode]
    ) -> dict[FusedLoop, tuple[str, int, int]]:
        """For each loop: the name of its function, its scratch bytes and its work."""
        groups: dict[Kernel, list[FusedLoop]] = defaultdict(list)
        for loop, (kernel, _) in self._loops.items():
            if loop not in self._inline:
                groups[kernel].append(loop)
        functions = {}
        for kernel, loops in groups.items():
            pointers = [self._loops[loop][1] for loop in loops]
            if kernel.domain:
                kernel = kernel.with_constants(_common_constants(kernel, pointers))
            work = kernel.work if kernel.domain else len(kernel.body)
            least = 0 if loops[0] in outermost else _THREADED_IN_A_LOOP
            threads = work >= max(least, self._least_threaded)
            found = tasks.loop_step(self.module, kernel, len(pointers[0]), threads)
            functions.update(dict.fromkeys(loops, (*found, work)))
        return functions

    def _schedule(self, routine: Routine, is_nested: bool = True) -> Schedule:
        found: list[tuple[Data, list[Operand]]] = []
        polled = self.work
        for step in routine.steps:
            if self.work - polled > _WORK_BETWEEN_POLLS:
                found.append((calls.poll_step(self.module), ["context"]))
                polled = self.work
            what, operands = self._entry(step)
            found.append((what if is_nested else self._as_function(what), operands))
        touched = [
            [
                x[0]
                for x in operands
                if isinstance(x, tuple) and x[0].slot is None and x[0].data is None
            ]
            for _, operands in found
        ]
        return Schedule(routine, found, *arena.plan(touched))

    def _as_function(self, step: str | CallNode | ControlFlow) -> str:
        if not isinstance(step, ControlFlow):
            return step if isinstance(step, str) else calls.guard_step(self.module)
        inner = _steps_in(step.call)
        kernels = [self._loops[x][0] for x in inner if x in self._inline]
        long = sum(isinstance(x, Apply) and cost(x.kind) >= LONG for k in kernels for x in k.body)
        name = f"{step.call.op.name}.{len(self.module.functions)}"
        f = self.module.function(
            name,
            schedule.STEP,
            I32,
            quick=len(inner) > 500 and not kernels,
            optimised=bool(kernels),
        )
        called_from = LONG if long > _MOST_INLINE_FUNCTIONS else math.inf
        ops: list[Data] = [x.op for x in inner if isinstance(x, CallNode)]
        used = list(dict.fromkeys(op.tape for op in ops if isinstance(op, Push | Pop)))
        ControlFunction(f, self.tapes, self._address, called_from).emit(step, used, _widest(step))
        return name

    def _entry(self, step: FusedLoop | CallNode) -> tuple[Data, list[Operand]]:
        if step in self._inline:
            kernel, pointers = self._loops[step]
            self.work += kernel.work
            return kernel, list(pointers)
        if isinstance(step, FusedLoop):
            name, scratch, work = self._functions[step]
            self.work += work
            return name, [*self._loops[step][1], _scratch(scratch), "context"]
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
        if isinstance(step.op, Fft):
            self.work += (work := fourier.work(step))
            return fourier.fourier_step(self.module, step, work >= self._least_threaded), operands
        if isinstance(step.op, Guard):
            self.guards.append(step.op)
            return step, [*operands, FIRST_EXIT + len(self.guards) - 1]
        if isinstance(step.op, Push | Pop):
            self.tapes.setdefault(step.op.tape, signals.WORDS + tapes.WORDS * len(self.tapes))
            return step, operands
        if isinstance(step.op, Scalars):
            self.work += len(step.op.dtypes)
            return calls.scalars_step(self.module, step.op), operands
        if step.routines:
            before = self.work
            inner = [self._schedule(routine) for routine in step.routines]
            self.work += _WORK_OF_A_STEP * (1 + sum(len(each.entries) for each in inner))
            scratch = max(each.arena_bytes for each in inner)
            control = ControlFlow(step, inner, self.work - before)
            return control, [*operands, _scratch(scratch), "context"]
        work = step.results[0].size * step.operands[0].shape[-1]
        self.work += work
        name, scratch = calls.product_step(self.module, step, work >= self._least_threaded)
        return name, [*operands, _scratch(scratch)]

    def _callback(self, step: HostCall) -> list[Operand]:
        self.kept.append(function := host.callback(step))
        return [id(function), *((view.buffer, view.offset) for view in host.passed(step))]

    def _link(self, code: engine.Code) -> int:
        words: list[int] = []
        functions = {x: code.address(str(x)) for x in {x for x, _ in self.schedule.entries}}
        for name, operands in self.schedule.entries:
            words += functions[name], schedule.HEADER + 2 * len(operands)
            for operand in operands:
                words += self._slot_and_offset(operand)
        return self._address(np.array([*words, 0], np.int64))

    def _slot_and_offset(self, operand: Operand) -> tuple[int, int]:
        slots = self.schedule.routine.slots
        if isinstance(operand, str):
            return slots + schedule.CONTEXT, 0
        if not isinstance(operand, tuple):
            return slots + schedule.NULL, operand
        buffer, offset = operand[0], operand[1] * operand[0].dtype.itemsize
        if buffer.data is not None:
            return slots + schedule.NULL, self._address(buffer.data) + offset
        if buffer.slot is None:
            return slots + schedule.ARENA, self.schedule.offsets[buffer] + offset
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


def _uses_blas(step: FusedLoop | CallNode) -> bool:
    if isinstance(step, DenseCall):
        return dense.has_threads(step)
    return isinstance(step, HostCall) and isinstance(step.op, Matmul | Stacked)


def _steps_in(step: CallNode) -> list[FusedLoop | CallNode]:
    return [x for routine in step.routines for x in all_steps(routine)]


def _widest(control: ControlFlow) -> int:
    """The most pointers that any step called from inside has."""
    entries = [entry for inner in control.schedules for entry in inner.entries]
    widths = [
        _widest(x) if isinstance(x, ControlFlow) else len(operands) * isinstance(x, str)
        for x, operands in entries
    ]
    return max(widths, default=0)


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
