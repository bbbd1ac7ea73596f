"""Emits linear algebra on a stack of matrices, with a host callback for when it gives up."""

from __future__ import annotations

import math

import numpy as np

from algrad.compiler.emit import host, schedule
from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.blocks import BLOCK, PANEL, padded
from algrad.compiler.llvm.dense.routines import Batch, DenseMatrix, span
from algrad.compiler.llvm.ir import F64, I32, I64, PTR, Function, Module, Operand, Register
from algrad.compiler.llvm.threads import parallel_for, thread_count
from algrad.compiler.lowering.arena import LINE
from algrad.compiler.lowering.nodes import Batched, Blocked, DenseCall, Unrolled
from algrad.compiler.lowering.views import coalesced

_TASK_WORK = 40_000  # multiplications: a few microseconds
_OVERHEAD_PER_ROW = 100  # counted as multiplications; it dominates in small matrices


def work(node: DenseCall) -> int:
    if isinstance(node.plan, Batched):
        return _matrices(node) * node.plan.work
    if isinstance(node.plan, Unrolled):
        return 4 * sum(x.size for x in node.operands + node.results)
    return _matrices(node) * (node.plan.work + _OVERHEAD_PER_ROW * node.plan.n)


def has_threads(node: DenseCall) -> bool:
    """Whether it calls a library that has threads of its own."""
    return isinstance(node.plan, Batched) and node.plan.most_callers == 1


def dense_step(module: Module, node: DenseCall, threads: bool) -> tuple[str, int]:
    """Emit the step, and return its name and scratch bytes.

    Its pointers are the operands, the results, the scratch, and then the host callback's.
    """
    plan, views = node.plan, node.operands + node.results
    # Items are independent, so the number of tasks never changes a result.
    most = 4 * thread_count() if threads else 1
    if isinstance(plan, Batched) and plan.most_callers:
        most = min(most, plan.most_callers)
    tasks = max(1, min(work(node) // _TASK_WORK, _items(node), most))
    passed = len(host.passed(node.host)) if node.host else 0
    layout = plan[1:], node.op.name, [(x.shape, x.strides) for x in views], tasks, passed
    name = f"{type(plan).__name__}.{plan.name}{layout}"
    if name not in module.functions:
        f = module.function(name, schedule.STEP, I32)
        context = ir.on_stack([f["frame"], f["pointers"], f.constant(0)])
        parallel_for(f, _task(f, node, tasks), context, tasks)
        if node.host:
            with f.when(ir.load(context, I64, 2) != 0, rare=True):
                rest = ir.offset(f["pointers"], 2 * (len(views) + 1), I64)
                f.ret(f.call(host.host_step(module, passed), [f["frame"], rest], I32))
        f.ret(0)
    return name, tasks * _scratch_bytes(plan)


def _task(step: Function, node: DenseCall, tasks: int) -> Function:
    f = step.module.function(f"{step.name}.task", {"context": PTR, "index": I64})
    frame, pointers = (ir.load(f["context"], PTR, i) for i in range(2))
    *starts, scratch = schedule.addresses(frame, pointers, len(node.operands + node.results) + 1)
    plan, count, index = node.plan, _items(node), f["index"]
    with span(f, index * count // tasks, (index + 1) * count // tasks) as item:
        own = ir.offset(scratch, index * _scratch_bytes(plan))
        if isinstance(plan, Unrolled):
            failed = _unrolled(node, plan, starts, item)
        elif isinstance(plan, Blocked):
            failed = _blocked(node, plan, starts, own, item)
        else:
            failed = _batched(node, plan, starts, own, item)
        with f.when(failed, rare=True):
            ir.store(f["context"], f.constant(1), 2)
            if not isinstance(plan, Batched):  # NumPy will do the whole stack again
                f.ret()
    return f


def _batched(
    node: DenseCall, plan: Batched, starts: list[Register], scratch: Register, item: Register
) -> Register:
    """Emit one item, which is a matrix for each lane. Return whether any of them failed."""
    f, count, first = item.function, _matrices(node), item * plan.lanes
    *arrays, flags = (
        ir.offset(start, first * (x.size // count * x.buffer.dtype.itemsize))
        for start, x in zip(starts, node.operands + node.results)
    )
    table = ir.on_stack(arrays)
    batch = Batch(table, ir.minimum(count - first, plan.lanes), scratch, flags)
    failed = plan.routine(f, batch, *plan.options, lanes=plan.lanes) != 0
    if plan.lanes == 1:
        ir.store(flags, failed)
    return failed


def _blocked(
    node: DenseCall, plan: Blocked, starts: list[Register], scratch: Register, item: Register
) -> Register:
    """Emit one item, which is one panel of one matrix. Return whether it failed."""
    matrix, panel = divmod(item, _panels(plan))
    arguments: list[DenseMatrix | Operand] = [*_matrices_at(node, starts, matrix)]
    arguments += [DenseMatrix(scratch, plan.pitch), plan.n] if plan.pitch else [plan.n]
    if plan.columns:
        arguments += panel * PANEL, ir.minimum(plan.columns - panel * PANEL, PANEL)
    return plan.routine(item.function, *arguments, *plan.options) != 0


def _unrolled(node: DenseCall, plan: Unrolled, starts: list[Register], item: Register) -> Register:
    """Emit one item, with a matrix in each lane. The last item may overlap the one before."""
    lanes, f = _lanes(node), item.function
    first = ir.minimum(item * lanes, _matrices(node) - lanes)
    stacks = list(zip(*(_matrices_at(node, starts, first + lane) for lane in range(lanes))))

    def entry(stack: tuple[DenseMatrix, ...], i: int, j: int) -> Register:
        x = stack[0](i, j).splat(lanes)
        for lane in range(1, lanes):
            x = x.insert(lane, stack[lane](i, j))
        return x

    operands = [
        [[entry(stack, i, j) for j in range(x.shape[-1])] for i in range(x.shape[-2])]
        for stack, x in zip(stacks, node.operands)
    ]
    zero = f.constant(0, F64, lanes)  # or NaN, once a result is not finite
    for stack, rows in zip(stacks[len(operands) :], plan.formula(*operands, *plan.options)):
        for i, j in np.ndindex(len(rows), len(rows[0])):
            zero = ir.fma(rows[i][j], 0, zero)
            for lane, matrix in enumerate(stack):
                matrix.set(i, j, rows[i][j].extract(lane))
    return ir.reduce("or", zero != 0)


def _matrices_at(node: DenseCall, starts: list[Register], position: Register) -> list[DenseMatrix]:
    views = node.operands + node.results
    sizes, strides = coalesced(views[0].shape[:-2], [x.strides[:-2] for x in views])
    for axis in reversed(range(len(sizes))):
        position, i = divmod(position, sizes[axis]) if axis else (position, position)
        starts = [ir.offset(x, i * each[axis], F64) for x, each in zip(starts, strides)]
    return [DenseMatrix(start, *x.strides[-2:]) for start, x in zip(starts, views)]


def _items(node: DenseCall) -> int:
    if isinstance(node.plan, Batched):
        return -(-_matrices(node) // node.plan.lanes)
    if isinstance(node.plan, Unrolled):
        return -(-_matrices(node) // _lanes(node))
    return _matrices(node) * _panels(node.plan)


def _matrices(node: DenseCall) -> int:
    if isinstance(node.plan, Batched):
        return node.results[-1].size
    return math.prod(node.results[0].shape[:-2])


def _lanes(node: DenseCall) -> int:
    return BLOCK if _matrices(node) >= 2 * BLOCK else 1


def _panels(plan: Blocked) -> int:
    return -(-plan.columns // PANEL) or 1


def _scratch_bytes(plan: Batched | Blocked | Unrolled) -> int:
    """The scratch of one task. A gap keeps threads off each other's cache lines."""
    if isinstance(plan, Batched):
        return plan.scratch_bytes and (plan.scratch_bytes // LINE + 2) * LINE
    if isinstance(plan, Unrolled) or not plan.pitch:
        return 0
    return padded(plan.n) * plan.pitch * F64.bytes + 2 * LINE
