"""Emits a kernel as a step, split into tasks for the thread pool if it is large.

Tasks that would add to the same elements get private accumulators, which are summed in order
afterwards. The split depends on the kernel alone, so the thread count never changes a result.

A very long kernel runs in rounds, and polls for Ctrl-C between them. Each task does a part of its
share in each round.
"""

from __future__ import annotations

from typing import NamedTuple

from algrad.compiler.emit import schedule
from algrad.compiler.emit.intrinsics import identity
from algrad.compiler.emit.loops import LoopNest, outer_steps
from algrad.compiler.llvm import ir, signals
from algrad.compiler.llvm.ir import I32, I64, PTR, Function, Module, Register
from algrad.compiler.llvm.threads import parallel_for
from algrad.compiler.lowering.arena import LINE
from algrad.compiler.lowering.kernels import Kernel, Load, Place, Store, constant

TASK_WORK = 100_000  # instructions times points: a few microseconds
MOST_TASKS = 64
ROUND_WORK = 200_000_000  # about a tenth of a second on one core
_MOST_ROUNDS = 1024  # Each round adds one more term to a float32 accumulator.
_WORK_PER_PRIVATE_ELEMENT = 100
_LONGEST_OPTIMISED = 150  # instructions of scalar code; more are compiled at level 0


class PrivateAccumulator(NamedTuple):
    """Where in the step's scratch each task accumulates, in place of a store's own buffer."""

    store: Store
    start: int
    stride: int


def loop_step(module: Module, kernel: Kernel, pointers: int, threads: bool) -> tuple[str, int]:
    """Emit the step, and return its name and scratch bytes.

    Its pointers are the kernel's, the scratch and the timer.
    """
    quick = not kernel.domain and len(kernel.body) > _LONGEST_OPTIMISED
    f = schedule.step_function(module, "loop", quick)
    tasks, rounds, shared = _split(module, kernel) if threads and kernel.domain else (1, 1, [])
    context = f.alloca(PTR, 4)  # the frame, the pointers, the failure flag and the round
    failed = ir.offset(context, 2, PTR)
    ir.store(failed, f.constant(0, I32))
    scratch_bytes = 0
    if tasks == rounds == 1:
        LoopNest(f, kernel, schedule.addresses(f["frame"], f["pointers"], pointers), failed).emit()
    else:
        privates = []
        for store in shared:
            stride = -(-store.extent * store.place.dtype.itemsize // LINE) * LINE
            privates.append(PrivateAccumulator(store, scratch_bytes, stride))
            scratch_bytes += tasks * stride
        ir.store(context, f["frame"], 0)
        ir.store(context, f["pointers"], 1)
        task = _task(f, kernel, pointers, tasks, rounds, privates)
        *targets, scratch, timer = schedule.addresses(f["frame"], f["pointers"], pointers + 2)
        if rounds == 1:
            parallel_for(f, task, context, tasks)
        else:
            with f.loop(0, rounds) as loop:
                ir.store(context, loop.index, 3)
                parallel_for(f, task, context, tasks)
                signals.charge(timer, ROUND_WORK)
        for private in privates:
            _reduce_privates(targets[private.store.place.pointer], scratch, private, tasks)
    f.ret(ir.load(failed, I32))
    return f.name, scratch_bytes


def _split(module: Module, kernel: Kernel) -> tuple[int, int, list[Store]]:
    """The numbers of tasks and of rounds, and a store for each buffer that they would share."""
    stores = [x for x in kernel.body if isinstance(x, Store) and x.place.strides[0] == 0]
    if not all(x.combine for x in stores):  # the last write must win
        return 1, 1, []
    shared = list({x.place.pointer: x for x in stores}.values())
    # The last vector may overlap the one before it, so the two stay in one task.
    steps = outer_steps(kernel, module.target) // (1 if len(kernel.domain) > 1 else 2)
    affordable = kernel.work // (_WORK_PER_PRIVATE_ELEMENT * sum(x.extent for x in shared) or 1)
    tasks = max(1, min(kernel.work // TASK_WORK, MOST_TASKS, steps, affordable))
    tasks = tasks if tasks == steps else 1 << (tasks.bit_length() - 1)
    return tasks, max(1, min(kernel.work // ROUND_WORK, _MOST_ROUNDS, steps // tasks)), shared


def _task(
    step: Function,
    kernel: Kernel,
    pointers: int,
    tasks: int,
    rounds: int,
    privates: list[PrivateAccumulator],
) -> Function:
    f = step.module.function(f"{step.name}.task", {"context": PTR, "index": I64})
    frame, entry = (ir.load(f["context"], PTR, i) for i in range(2))
    *addresses, scratch = schedule.addresses(frame, entry, pointers + 1)
    this_round = ir.load(f["context"], I64, 3) if rounds > 1 else f.constant(0)
    for store, start, stride in privates:
        addresses[store.place.pointer] = ir.offset(scratch, f["index"] * stride + start)
        if rounds > 1 or not store.fresh:
            with f.when(this_round == 0):
                _clear(addresses[store.place.pointer], store)
    if rounds > 1:
        kernel = _accumulating(kernel)
    steps, part = outer_steps(kernel, f.module.target), f["index"] * rounds + this_round
    nest = LoopNest(f, kernel, addresses, ir.offset(f["context"], 2, PTR))
    nest.emit(part * steps // (tasks * rounds), (part + 1) * steps // (tasks * rounds))
    return f


def _accumulating(kernel: Kernel) -> Kernel:
    """The kernel with no shared store that overwrites what an earlier round has left."""
    body = [
        x._replace(fresh=False) if isinstance(x, Store) and x.place.strides[0] == 0 else x
        for x in kernel.body
    ]
    return Kernel(kernel.domain, tuple(body))


def _clear(target: Register, store: Store) -> None:
    assert store.combine is not None
    dtype = store.place.dtype
    body = constant(identity(store.combine, dtype), dtype), Store(Place(0, dtype, 0, (1,)), 0)
    _call_shared(Kernel((store.extent,), body), [target])


def _reduce_privates(
    target: Register, scratch: Register, private: PrivateAccumulator, tasks: int
) -> None:
    store, start, stride = private
    dtype, rank = store.place.dtype, 1 if store.extent == 1 else 2
    source = Place(1, dtype, 0, (stride // dtype.itemsize, 1)[:rank])
    total = Store(Place(0, dtype, 0, (0, 1)[:rank]), 0, store.combine, store.fresh)
    kernel = Kernel((tasks, store.extent)[:rank], (Load(source), total))
    _call_shared(kernel, [target, ir.offset(scratch, start)])


def _call_shared(kernel: Kernel, pointers: list[Register]) -> None:
    caller = pointers[0].function
    name = "".join(c if c.isalnum() else "." for c in repr(kernel).replace("-", "minus"))
    if name not in caller.module.functions:
        f = caller.module.function(name, {f"p{i}": PTR for i in range(len(pointers))})
        LoopNest(f, kernel, f.parameters).emit()
    caller.call(name, pointers)
