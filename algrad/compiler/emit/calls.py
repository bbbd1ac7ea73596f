"""Emits the steps that are not fused loops: products, scalar runs, and control flow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from algrad.algebra.operations.products import ChainMatmul
from algrad.algebra.program import Var
from algrad.compiler.emit import schedule
from algrad.compiler.emit.intrinsics import applied
from algrad.compiler.llvm import ir, signals
from algrad.compiler.llvm.ir import BOOL, Module, Register
from algrad.compiler.llvm.products import product
from algrad.compiler.lowering.nodes import CallNode
from algrad.compiler.passes.scalars import Scalars
from algrad.control.cond import Cond
from algrad.control.scan import Scan
from algrad.control.while_loop import WhileLoop


def product_step(module: Module, call: CallNode, threads: bool) -> tuple[str, int]:
    """Emit a step whose pointers are a, b, c and scratch. Return its name and scratch bytes."""
    (a, b), (c,) = call.operands, call.results
    *batch, m, k = a.shape
    strides, zero_wins = (a.strides, b.strides, c.strides), isinstance(call.op, ChainMatmul)
    callee = product(
        module,
        c.buffer.dtype,
        batch,
        m,
        b.shape[-1],
        k,
        *strides,
        threads=threads,
        zero_wins=zero_wins,
    )
    name = f"step.{callee.name}"
    if name not in module.functions:
        f = module.function(name, schedule.STEP, ir.I32)
        f.call(callee.name, schedule.addresses(f["frame"], f["pointers"], 4))
        f.ret(0)
    return name, callee.scratch_bytes


def scalars_step(module: Module, op: Scalars) -> str:
    """Emit a step whose pointers are the inputs and then the outputs. Return its name."""
    f, body = schedule.step_function(module, op.name, quick=True), op.body
    found = schedule.addresses(f["frame"], f["pointers"], len(body.inputs) + len(body.outputs))
    values = {x: ir.load(at, ir.ELEMENTS[x.dtype]) for x, at in zip(body.inputs, found)}
    for instruction, dtypes in zip(body.instructions, op.dtypes):
        operands = []
        for x, dtype in zip(instruction.args, dtypes):
            element = ir.ELEMENTS[dtype]
            operands.append(
                values[x].convert(element) if type(x) is Var else f.constant(x, element)
            )
        (y,) = instruction.results
        values[y] = applied(type(instruction.op), operands, y.dtype, called_from=2)
    for y, at in zip(body.outputs, found[len(body.inputs) :]):
        ir.store(at, values[y])
    f.ret(0)
    return f.name


def guard_step(module: Module) -> str:
    """Emit a step whose pointers are a boolean, and the status to return if that is false."""
    if "guard" not in module.functions:
        f = module.function("guard", schedule.STEP, ir.I32)
        holds, status = schedule.addresses(f["frame"], f["pointers"], 2)
        f.ret(ir.select(ir.load(holds, BOOL), 0, status.convert(ir.I64).convert(ir.I32)))
    return "guard"


def poll_step(module: Module) -> str:
    """Emit a step that polls for Ctrl-C. Its one pointer is the timer. Return its name."""
    if "poll" not in module.functions:
        f = module.function("poll", schedule.STEP, ir.I32)
        signals.charge(schedule.addresses(f["frame"], f["pointers"], 1)[0], signals.BUDGET)
        f.ret(0)
    return "poll"


def control_step(module: Module, call: CallNode, work: int) -> str:
    """Emit a scan, while loop or branch, and return the step's name.

    Its pointers are the operands, the results, each routine's schedule, their shared arena and the
    timer. Each iteration of a loop charges the timer with `work`.
    """
    f = schedule.step_function(module, call.op.name)
    n, m = len(call.operands), len(call.results)
    *found, arena, timer = schedule.addresses(
        f["frame"], f["pointers"], n + m + len(call.routines) + 2
    )
    operands, results, tables = found[:n], found[n : n + m], found[n + m :]
    if isinstance(call.op, Scan):
        slots = operands + results[call.op.carried :]
        frame = schedule.new_frame(f, slots, arena, timer)
        with _scan(frame, call, call.op, slots):
            schedule.run(f, frame, tables[0])
            signals.charge(timer, work)
    elif isinstance(call.op, WhileLoop):
        carry, for_test, for_body = call.op.parts(operands)
        going = f.alloca(BOOL)
        frames = [
            schedule.new_frame(f, s, arena, timer)
            for s in ([*carry, *for_test, going], carry + for_body)
        ]

        def test() -> Register:
            schedule.run(f, frames[0], tables[0])
            return ir.load(going, BOOL)

        with f.loop_while(test):
            schedule.run(f, frames[1], tables[1])
            signals.charge(timer, work)
    else:
        assert isinstance(call.op, Cond)
        chosen, split = ir.load(operands[0], BOOL), 1 + len(call.op.if_true.inputs)
        for side, inputs, table in zip(
            (chosen, ~chosen), (operands[1:split], operands[split:]), tables
        ):
            with f.when(side):
                schedule.run(f, schedule.new_frame(f, inputs + results, arena, timer), table)
    f.ret(0)
    return f.name


@contextmanager
def _scan(frame: Register, call: CallNode, op: Scan, slots: list[Register]) -> Iterator[None]:
    """A loop that points the frame at each row of the sequences and of the stacked results."""
    length, views = int(op.length), call.operands + call.results[op.carried :]
    stacked = [
        *range(op.carried, op.carried + op.sequences),
        *range(len(call.operands), len(slots)),
    ]
    with frame.function.loop(0, length) as loop:
        row = length - 1 - loop.index if op.reverse else loop.index
        for slot in stacked:
            row_bytes = views[slot].size // (length or 1) * views[slot].buffer.dtype.itemsize
            ir.store(frame, ir.offset(slots[slot], row * row_bytes), slot)
        yield
