"""Emits a prefix scan, such as a cumulative sum, along the last of three axes.

Each result depends on the one before it, so several rows are interleaved to hide the latency. Rows
that lie next to each other in memory are also vectorised.
"""

from __future__ import annotations

from algrad.algebra.operations.accumulations import Accumulation
from algrad.compiler.emit import schedule
from algrad.compiler.emit.intrinsics import INTRINSICS, LONG, SCAN_STEPS, cost
from algrad.compiler.llvm import ir
from algrad.compiler.llvm.ir import I32, I64, PTR, Module, Register
from algrad.compiler.llvm.threads import parallel_for, thread_count
from algrad.compiler.lowering.nodes import CallNode

_INTERLEAVED = 4
_TASK_ELEMENTS = 8192


def prefix_scan_step(module: Module, call: CallNode, threads: bool) -> str:
    """Emit a step whose pointers are the operands and the result. Return its name."""
    views = call.operands + call.results
    (planes, rows, n), element = views[0].shape, ir.element_of(views[0].buffer.dtype)
    name = f"{call.op.name}.{element}{views[0].shape}{[x.strides for x in views]}"
    if name in module.functions:
        return name
    lanes = module.target.lanes(element.bits) if all(x.strides[1] == 1 for x in views) else 1
    lanes = min(lanes, 1 << (rows.bit_length() - 1))
    slow = cost(SCAN_STEPS[type(call.op)]) >= LONG
    interleaved = min(rows // lanes, 1 if slow else _INTERLEAVED)
    bands = rows // (interleaved * lanes) + bool(rows % (interleaved * lanes))
    # The last band may overlap the one before it, where both store the same numbers.
    most = 4 * thread_count() if threads else 1
    tasks = max(1, min(views[0].size // _TASK_ELEMENTS, planes * bands, most))

    f = module.function(f"{name}.task", {"context": PTR, "index": I64})
    frame, pointers = (ir.load(f["context"], PTR, i) for i in range(2))
    starts = schedule.addresses(frame, pointers, len(views))
    first, last = ((f["index"] + i) * (planes * bands) // tasks for i in range(2))
    with f.loop(first, last) as item:
        plane, band = divmod(item.index, bands)
        row = ir.minimum(band * (interleaved * lanes), rows - interleaved * lanes)
        *sources, target = (
            (
                ir.offset(start, plane * x.strides[0] + row * x.strides[1], element),
                x.strides[1],
                x.strides[2],
            )
            for start, x in zip(starts, views)
        )

        def walk(i: Register, before: list[Register]) -> list[Register]:
            results = []
            for k in range(interleaved):
                xs = [
                    ir.load(x, element, i * along + k * lanes * across, lanes)
                    for x, across, along in sources
                ]
                results.append(_next_result(call, before[k], *xs) if before else xs[-1])
                ir.store(target[0], results[k], i * target[2] + k * lanes * target[1])
            return results

        with f.loop(1, n, carried=walk(f.constant(0), [])) as loop:
            loop.carry(*walk(loop.index, loop.carried))

    step = module.function(name, schedule.STEP, I32)
    context = ir.on_stack(step.parameters)
    parallel_for(step, f, context, tasks)
    step.ret(0)
    return name


def _next_result(call: CallNode, before: Register, *xs: Register) -> Register:
    step = INTRINSICS[SCAN_STEPS[type(call.op)]].function
    return step(before, *xs) if isinstance(call.op, Accumulation) else step(xs[0], before) + xs[1]
