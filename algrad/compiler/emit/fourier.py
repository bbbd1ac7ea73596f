"""Emits an FFT as a step, whose rows are shared among the threads."""

from __future__ import annotations

import math

from algrad.algebra.operations.fourier import Fft
from algrad.compiler.emit import schedule
from algrad.compiler.emit.tasks import TASK_WORK
from algrad.compiler.llvm import ir, pocketfft
from algrad.compiler.llvm.ir import I64, PTR, Module
from algrad.compiler.llvm.products.blocks import Range, unravel
from algrad.compiler.llvm.threads import parallel_for
from algrad.compiler.lowering.nodes import CallNode
from algrad.compiler.lowering.views import coalesced

_MOST_TASKS = 8  # each makes its own plan
_GROUP = 16  # rows. pocketfft transforms a few at once, in the lanes of a vector.


def work(call: CallNode) -> int:
    """Roughly, the instructions."""
    assert isinstance(call.op, Fft)
    return 4 * call.results[0].size * int(call.op.n).bit_length()


def fourier_step(module: Module, call: CallNode, threads: bool) -> str:
    """Emit a step whose pointers are the argument and the result, and return its name.

    Each has the axes of its rows, then its points, and then its parts, of which a real one has one.
    """
    op, (x,), (y,) = call.op, call.operands, call.results
    assert isinstance(op, Fft)
    real, n = y.buffer.dtype, int(op.n)
    batch, strides = coalesced(y.shape[:-2], [x.strides[:-2], y.strides[:-2]])
    if not batch:
        batch, strides = (1,), [(0,), (0,)]
    wanted = min(_MOST_TASKS, work(call) // TASK_WORK) if threads else 1
    parts = max(1, wanted // math.prod(batch[:-1]))
    rows = min(batch[-1], -(-batch[-1] // (parts * _GROUP)) * _GROUP)
    grid = *batch[:-1], -(-batch[-1] // rows)

    f = schedule.step_function(module, op.name)
    task = module.function(f"{f.name}.task", {"context": PTR, "index": I64})
    *outer, last = unravel(task["index"], grid)
    run, element = Range.part(last, rows, batch[-1]), ir.element_of(real)
    source, target = (
        ir.offset(
            ir.load(task["context"], PTR, i),
            sum(at * step for at, step in zip([*outer, run.start], steps)),
            element,
        )
        for i, steps in enumerate(strides)
    )
    steps = strides[0][-1], 0, strides[1][-1], x.strides[-2], y.strides[-2]
    pocketfft.transform(
        op.name,
        n,
        real,
        [source, task.table([float(op.scale(real))], element), target],
        [run.length, x.shape[-2], y.shape[-2]],
        [step * real.itemsize for step in steps],
    )

    context = ir.on_stack(schedule.addresses(f["frame"], f["pointers"], 2))
    if wanted > 1:
        parallel_for(f, task, context, math.prod(grid))
    else:
        with f.loop(0, math.prod(grid)) as loop:
            f.call(task.name, [context, loop.index])
    f.ret(0)
    return f.name
