"""Emits the steps that are not fused loops: products, scalar runs, guards and polls."""

from __future__ import annotations

from algrad.algebra.operations.analytic import Exp, Sigmoid
from algrad.algebra.operations.products import ChainMatmul
from algrad.algebra.program import Var
from algrad.compiler.emit import schedule
from algrad.compiler.emit.intrinsics import applied
from algrad.compiler.llvm import ir, signals
from algrad.compiler.llvm.ir import BOOL, Module
from algrad.compiler.llvm.products import product
from algrad.compiler.lowering.nodes import Access, CallNode, MapNode
from algrad.compiler.passes.scalars import Scalars

_LEAST_FLUSHED = 64**3  # multiplications. A smaller product keeps its subnormal numbers.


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
        flush=c.size * k >= _LEAST_FLUSHED and (zero_wins or any(map(_may_underflow, call.reads))),
    )
    name = f"step.{callee.name}"
    if name not in module.functions:
        f = module.function(name, schedule.STEP, ir.I32)
        f.call(callee.name, schedule.addresses(f["frame"], f["pointers"], 4))
        f.ret(0)
    return name, callee.scratch_bytes


def _may_underflow(x: Access, depth: int = 3) -> bool:
    """Whether this reads an exponential, as of a softmax, or arithmetic just after one."""
    if not isinstance(x.writer, MapNode) or not depth:
        return False
    is_tail = x.writer.kind in (Exp, Sigmoid)
    return is_tail or any(_may_underflow(each, depth - 1) for each in x.writer.operands)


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
