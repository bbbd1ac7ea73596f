"""Emits a loop or branch, with all that is nested in it, as one function.

Its small kernels are inline, and its small arrays are on the stack. LLVM's optimiser then splits
those into registers (SROA), so a loop over scalars or tiny arrays runs as it would in C. Large
kernels, products and callbacks are calls of their steps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.guard import Guard
from algrad.compiler.emit import schedule
from algrad.compiler.emit.intrinsics import NATIVE
from algrad.compiler.emit.loops import LoopNest
from algrad.compiler.emit.schedule import ControlFlow, Operand, Schedule
from algrad.compiler.llvm import ir, signals, tapes
from algrad.compiler.llvm.ir import BOOL, I8, I32, I64, PTR, Function, Register
from algrad.compiler.lowering.kernels import Kernel
from algrad.compiler.lowering.nodes import CallNode
from algrad.compiler.lowering.views import ArrayBuffer, BufferView
from algrad.compiler.passes.tapes.operations import Push, Tape
from algrad.control.cond import Cond
from algrad.control.scan import Scan

SMALL = 32  # elements of an array on the stack
Tapes = dict[Tape, int]  # where each is in the context, in words


class ControlFunction:
    """Writes the step `f`. Its pointers are the operands, the results, an arena and the context."""

    def __init__(
        self, f: Function, places: Tapes, address: Callable[[Data], int], called_from: float
    ) -> None:
        self.f, self._places, self._address, self._called_from = f, places, address, called_from
        self._has_stack = f.level == 2
        self._tapes: dict[Tape, Register] = {}

    def emit(self, control: ControlFlow, used: Sequence[Tape], widest: int) -> None:
        """`used` are the tapes inside, and `widest` is the most pointers that a called step has."""
        f, call = self.f, control.call
        views = call.operands + call.results
        *given, arena, self._context = schedule.addresses(f["frame"], f["pointers"], len(views) + 2)
        self._frame, self._work_left = f.alloca(PTR, widest), f.alloca(I64)
        self._identity = f.table([word for i in range(widest) for word in (i, 0)] or [0], I64)
        ir.store(self._work_left, f.constant(signals.BUDGET))
        for tape in used:
            self._tapes[tape] = f.alloca(I64, tapes.WORDS)
            self._copy(self._tapes[tape], self._shared(tape), 8 * tapes.WORDS)
        own = {
            x: f.alloca(I8, _bytes(x) or 1) for x in views if self._has_stack and x.size <= SMALL
        }
        for x, at in zip(call.operands, given):
            if x in own:
                is_constant = x.buffer.data is not None and x.buffer.size <= SMALL
                self._copy(
                    own[x], self._constant(x.buffer, x.offset) if is_constant else at, _bytes(x)
                )
        self._control(control, [own.get(x, at) for x, at in zip(views, given)], arena)
        for x, at in zip(call.results, given[len(call.operands) :]):
            if x in own:
                self._copy(at, own[x], _bytes(x))
        f.ret(0)

    def _control(self, control: ControlFlow, pointers: list[Register], arena: Register) -> None:
        f, (call, schedules, work) = self.f, control
        op: Data = call.op
        n, carried = len(call.operands), schedules[-1].routine.carried
        operands, results = pointers[:n], pointers[n + carried :]
        if isinstance(op, Cond):
            carry, (test, *rest) = operands[:carried], operands[carried:]
            chosen, split = ir.load(test, BOOL), schedules[0].routine.inputs - carried

            def side(i: int, inputs: list[Register]) -> list[Register]:
                self._run(schedules[i], carry + inputs + results, arena)
                return []

            f.choose(chosen, lambda: side(0, rest[:split]), lambda: side(1, rest[split:]))
        elif isinstance(op, Scan):
            with self._rows(call, op, operands + results) as slots:
                self._run(schedules[0], slots, arena)
                self._charge(work)
        else:
            (carry, for_test, for_body), going = op.parts(operands), f.alloca(BOOL)

            def holds() -> Register:
                self._run(schedules[0], [*carry, *for_test, going], arena)
                return ir.load(going, BOOL)

            with f.loop_while(holds):
                self._run(schedules[1], carry + for_body, arena)
                self._charge(work)

    @contextmanager
    def _rows(self, call: CallNode, op: Scan, slots: list[Register]) -> Iterator[list[Register]]:
        """A loop that points at each row of the sequences and of the stacked results."""
        length, views = int(op.length), call.operands + call.results[op.carried :]
        stacked = {
            *range(op.carried, op.carried + op.sequences),
            *range(len(call.operands), len(slots)),
        }
        with self.f.loop(0, length) as loop:
            row = length - 1 - loop.index if op.reverse else loop.index
            yield [
                ir.offset(at, row * (_bytes(view) // (length or 1))) if i in stacked else at
                for i, (at, view) in enumerate(zip(slots, views))
            ]

    def _run(self, steps: Schedule, slots: list[Register], arena: Register) -> None:
        f = self.f
        stack: dict[Data, Data] = {}

        def pointer(operand: Operand) -> Register:
            if not isinstance(operand, tuple):
                return self._context if operand == "context" else f.constant(int(operand), PTR)
            buffer, at = operand
            if buffer.data is not None:
                return self._constant(buffer, at)
            if buffer.slot is not None:
                start = slots[buffer.slot]
            elif self._has_stack and buffer.size <= SMALL:
                start = stack[buffer] = (
                    stack[buffer] if buffer in stack else f.alloca(I8, buffer.bytes or 1)
                )
            else:
                start = ir.offset(arena, steps.offsets[buffer])
            return ir.offset(start, at * buffer.dtype.itemsize)

        for step, operands in steps.entries:
            pointers = list(map(pointer, operands))
            if isinstance(step, Kernel):
                LoopNest(f, step, pointers, None, self._called_from).emit()
            elif isinstance(step, ControlFlow):
                self._control(step, pointers[:-2], pointers[-2])
            elif isinstance(step, str):
                self._call(step, pointers)
            elif isinstance(step.op, Guard):
                with f.when(~ir.load(pointers[0], BOOL), rare=True):
                    f.ret(operands[1])  # type: ignore[arg-type]
            else:
                self._push_or_pop(step, pointers)

    def _call(self, name: str, pointers: list[Register]) -> None:
        for i, at in enumerate(pointers):
            ir.store(self._frame, at, i)
        status = self.f.call(name, [self._frame, self._identity], I32)
        with self.f.when(status != 0, rare=True):
            self.f.ret(status)

    def _push_or_pop(self, step: CallNode, pointers: list[Register]) -> None:
        op: Data = step.op
        f, tape, height = self.f, self._tapes[op.tape], ir.load(pointers[0], I64)
        pushes = isinstance(op, Push)
        views, places = (
            (step.operands[1:], pointers[1:-1]) if pushes else (step.results[1:], pointers[2:])
        )
        size = -(-sum(map(_bytes, views)) // 8) * 8
        after = height + size if pushes else height - size
        ir.store(pointers[-1 if pushes else 1], after)
        if pushes:
            with f.when(after > ir.load(tape, I64, 1), rare=True):
                tapes.reserve(self._shared(op.tape), after)
                self._copy(tape, self._shared(op.tape), 8 * tapes.WORDS)
        record = ir.offset(ir.load(tape, PTR), height if pushes else after)
        for view, at in zip(views, places):
            self._copy(*((record, at) if pushes else (at, record)), _bytes(view))
            record = ir.offset(record, _bytes(view))

    def _shared(self, tape: Tape) -> Register:
        return ir.offset(self._context, self._places[tape], I64)

    def _charge(self, work: int) -> None:
        """Count work towards the next poll for Ctrl-C. The count stays in a register."""
        left = ir.load(self._work_left, I64) - min(work, signals.BUDGET)
        ir.store(self._work_left, left)
        with self.f.when(left <= 0, rare=True):
            signals.charge(self._context, signals.BUDGET)
            ir.store(self._work_left, self.f.constant(signals.BUDGET))

    def _constant(self, buffer: ArrayBuffer, at: int) -> Register:
        """A small array is written into the IR, where the optimiser can fold it."""
        if buffer.size <= SMALL and buffer.dtype in NATIVE:
            start = self.f.table(buffer.data.ravel().tolist(), ir.element_of(buffer.dtype))
        else:
            start = self.f.constant(self._address(buffer.data), PTR)
        return ir.offset(start, at * buffer.dtype.itemsize)

    def _copy(self, target: Register, source: Register, size: int) -> None:
        arguments = [target, source, self.f.constant(size), self.f.constant(False, BOOL)]
        self.f.call("llvm.memcpy.p0.p0.i64", arguments)


def _bytes(view: BufferView) -> int:
    return view.size * view.buffer.dtype.itemsize
