"""Runs the tasks of a compiled loop on a pool of native threads.

>>> import ctypes
>>> import numpy as np
>>> from algrad.compiler.llvm.engine import compile
>>> from algrad.compiler.llvm.ir import I64, PTR, Module, store
>>> module = Module()
>>> task = module.function("square", {"context": PTR, "index": I64})
>>> store(task["context"], task["index"] * task["index"], at=task["index"])
>>> f = module.function("squares", {"out": PTR})
>>> parallel_for(f, task, f["out"], 5)
>>> code, out = compile(module), np.zeros(5, np.int64)
>>> ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address("squares"))(out.ctypes.data)
>>> out.tolist()
[0, 1, 4, 9, 16]

This is work stealing. Each thread is dealt an equal run of consecutive tasks, always the same one,
so that loops over the same rows find them in the same cache. It takes from the front of its own
run, and then steals from the back of the others'. The caller is thread 0, so it never waits for a
task that has not begun.

Workers start with the first parallel loop of a process, and again in a forked child. They are
unknown to the interpreter, need no GIL and end with the process.

Memory ordering does not lean on x86. A run is dealt by a release store and claimed by an acquiring
compare-and-swap, which makes the task, its context and the caller's data visible to the claimant.
A task's writes reach the caller through the count of unfinished tasks, in the same way. A sleeper
sets its flag and then reads the word that it waits for, while a waker writes that word and then
reads the flag. Both sides are sequentially consistent, by a fence after dealing, so at least one
sees the other's write. The busy word is a lock, which orders all else between successive callers.
"""

import ctypes
import os
import timeit
from functools import cache

from algrad.backends.fast_path import threads
from algrad.compiler.llvm import cpython_abi
from algrad.compiler.llvm.engine import compile, once
from algrad.compiler.llvm.ir import (
    BOOL,
    I32,
    I64,
    PTR,
    Function,
    Module,
    Operand,
    Register,
    binary,
    load,
    offset,
    select,
    store,
)

__all__ = ["parallel_for", "thread_count"]

# Long enough to bridge the serial steps of a program, since waking a sleeper takes about 50 us.
SPIN_SECONDS = 150e-6

# The pool is a row of 64-bit words. Processors fetch cache lines in pairs, so words that different
# threads write are two lines apart, which avoids false sharing.
_APART = 16
_SPIN_LIMIT, _BUSY, _STARTED, _UNFINISHED, _SLOTS = 0, _APART, _APART + 1, 2 * _APART, 3 * _APART
# A thread's slot. Its run is one word: the first task in the high half, their number in the low.
_RUN, _TASK, _CONTEXT, _ASLEEP, _SEMAPHORE = range(5)
_HALF = 32
_LOW_HALF = (1 << _HALF) - 1

# CPython's portable threads and locks, all in its stable ABI.
_CPYTHON = (
    "PyGILState_Ensure",
    "PyGILState_Release",
    "PyThread_acquire_lock",
    "PyThread_allocate_lock",
    "PyThread_release_lock",
    "PyThread_start_new_thread",
)

thread_count = cache(threads.thread_count)  # The pool keeps the size that it starts with.


def parallel_for(f: Function, task: Function | str, context: Register, n_tasks: Operand) -> None:
    """In `f`, call `void task(ptr context, i64 index)` for each index below `n_tasks`.

    The calls come in any order, and have all returned when `f` goes on. While the pool is busy,
    with another caller or with an enclosing loop, `f` makes them all itself. Tasks should last a
    microsecond or more. For a result that is the same on any machine, do not let `thread_count`
    decide how a sum is cut up.
    """
    name, count = task if isinstance(task, str) else task.name, f.index(n_tasks)
    if thread_count() == 1 or (count.number is not None and count.number <= 1):
        with f.loop(0, count) as loop:
            f.call(name, [context, loop.index])
        return
    f.module.symbols["threads.run"] = _pool().run
    f.call("threads.run", [f.symbol(name), context, count])


class _Pool:
    """The words that the threads share, and the code that they run."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._words = (ctypes.c_int64 * (_SLOTS + _APART * (size + 1)))()
        self._address = -(-ctypes.addressof(self._words) // (8 * _APART)) * 8 * _APART
        self._module = Module()
        for name in _CPYTHON:
            self._module.symbols[name] = cpython_abi.address(name)
        for define in (self._wait, self._wake, self._help, self._work, self._start, self._run):
            define()
        self._code = compile(self._module, level=0)  # Its time goes on atomics at any level.
        self.run = self._code.address("run")
        self._spin_limit = self._measure_spin_limit()
        self.reset()

    def reset(self) -> None:
        """Forget every worker and loop, as a forked child must."""
        ctypes.memset(self._words, 0, ctypes.sizeof(self._words))
        ctypes.c_int64.from_address(self._address + 8 * _SPIN_LIMIT).value = self._spin_limit

    def _measure_spin_limit(self) -> int:
        # A pause lasts from 1 to 160 cycles, depending on the processor.
        spin, spins = ctypes.PYFUNCTYPE(None, ctypes.c_int64)(self._code.address("spin")), 2000
        seconds = min(timeit.repeat(lambda: spin(spins), number=1, repeat=3))
        return int(spins * SPIN_SECONDS / max(seconds, 1e-6))

    def _word(self, f: Function, at: Operand) -> Register:
        return offset(f.constant(self._address, PTR), at, I64)

    def _slot(self, f: Function, thread: Operand, word: int = _RUN) -> Register:
        return self._word(f, f.index(thread) * _APART + (_SLOTS + word))

    def _wait(self) -> None:
        """Spin and then sleep, until the low half of `word` is zero or is not, as `empty` says."""
        f = self._module.function("spin", {"times": I64})
        with f.loop(0, f["times"]):
            _pause(f)

        f = self._module.function("wait", {"thread": I64, "word": PTR, "empty": I64})
        asleep, limit = self._slot(f, f["thread"], _ASLEEP), load(self._word(f, _SPIN_LIMIT), I64)

        def waiting(*_: Register) -> Register:
            return ((_atomic_load(f["word"]) & _LOW_HALF) == 0).convert(I64) != f["empty"]

        with f.loop_while(waiting, [f.constant(0)]) as loop:
            _pause(f)
            (spins,) = loop.carried
            with f.when(spins == limit):
                _atomic_rmw("xchg", asleep, 1)
                # A waker that clears the flag releases the semaphore once, so this thread must
                # acquire it, unless it clears the flag itself first.
                (blocks,) = f.choose(
                    waiting(),
                    lambda: [f.constant(1, BOOL)],
                    lambda: [_atomic_rmw("xchg", asleep, 0) == 0],
                )
                with f.when(blocks):
                    _acquire(load(asleep, PTR, at=_SEMAPHORE - _ASLEEP))
            loop.carry(select(spins == limit, 0, spins + 1))

    def _wake(self) -> None:
        f = self._module.function("wake", {"thread": I64})
        asleep = self._slot(f, f["thread"], _ASLEEP)
        with f.when(_atomic_load(asleep) != 0), f.when(_atomic_rmw("xchg", asleep, 0) != 0):
            f.call("PyThread_release_lock", [load(asleep, PTR, at=_SEMAPHORE - _ASLEEP)])

    def _help(self) -> None:
        """Wake two more threads, which spreads that cost, and run whatever can be claimed."""
        f = self._module.function("help", {"thread": I64})
        with f.loop(2 * f["thread"] + 1, 2 * f["thread"] + 3) as child:
            other = child.index
            with (
                f.when(other < self.size),
                f.when(_atomic_load(self._slot(f, other)) & _LOW_HALF != 0),
            ):
                f.call("wake", [other])
        with f.loop(0, self.size) as turn:
            slot = self._slot(f, binary("urem", f["thread"] + turn.index, self.size))
            finished = _drain(slot, from_front=turn.index == 0)
            with f.when(finished > 0):
                unfinished = _atomic_rmw("sub", self._word(f, _UNFINISHED), finished)
                with f.when(unfinished == finished):
                    f.call("wake", [0])

    def _work(self) -> None:
        f = self._module.function("work", {"thread": I64})
        with f.loop_while(lambda: f.constant(1, BOOL)):
            f.call("wait", [f["thread"], self._slot(f, f["thread"]), 0])
            f.call("help", [f["thread"]])

    def _start(self) -> None:
        """Start the workers. If one fails to start, the others steal its tasks."""
        f = self._module.function("start", {})
        gil = f.call("PyGILState_Ensure", [], I32)  # A new thread's stack size is read under it.
        with f.loop(0, self.size) as thread:
            semaphore = f.call("PyThread_allocate_lock", [], PTR)
            _acquire(semaphore)
            store(self._slot(f, thread.index, _SEMAPHORE), semaphore)
            with f.when(thread.index > 0):
                f.call("PyThread_start_new_thread", [f.symbol("work"), thread.index])
        f.call("PyGILState_Release", [gil])
        store(self._word(f, _STARTED), f.constant(1))

    def _run(self) -> None:
        f = self._module.function("run", {"task": PTR, "context": PTR, "count": I64})
        count, busy, unfinished = f["count"], self._word(f, _BUSY), self._word(f, _UNFINISHED)
        with f.when((count > 1) & (count <= _LOW_HALF)), f.when(_atomic_rmw("xchg", busy, 1) == 0):
            with f.when(load(self._word(f, _STARTED), I64) == 0):
                f.call("start", [])
            _release_store(unfinished, count)
            self._deal(f, count)
            f.call("help", [0])
            f.call("wait", [0, unfinished, 1])
            _release_store(busy, f.constant(0))
            f.ret()
        with f.loop(0, count) as loop:
            f.call(f["task"], [f["context"], loop.index])

    def _deal(self, f: Function, count: Register) -> None:
        # From the last thread down, so that each finds work for those that it wakes.
        threads = select(count < self.size, count, self.size)
        with f.loop(threads - 1, -1, step=-1, carried=[count]) as thread:
            slot, first = self._slot(f, thread.index), binary("udiv", count * thread.index, threads)
            store(slot, f["task"], at=_TASK)
            store(slot, f["context"], at=_CONTEXT)
            _release_store(slot, (first << _HALF) | (thread.carried[0] - first))
            thread.carry(first)
        f.emit("fence seq_cst")


@once
def _pool() -> _Pool:
    pool = _Pool(thread_count())
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=pool.reset)
    return pool


def _drain(slot: Register, from_front: Register) -> Register:
    """Claim and run a slot's tasks one by one, and give their number."""
    f = slot.function
    with f.loop_while(
        lambda run, _: run & _LOW_HALF != 0, [_atomic_load(slot), f.constant(0)]
    ) as loop:
        run, finished = loop.carried
        claimed = _compare_and_swap(slot, run, run + select(from_front, _LOW_HALF, -1))
        with f.when(claimed):
            # Read the task only after the claim, which keeps the loop from being replaced.
            first = binary("lshr", run, _HALF)
            index = select(from_front, first, first + (run & _LOW_HALF) - 1)
            f.call(load(slot, PTR, at=_TASK), [load(slot, PTR, at=_CONTEXT), index])
        loop.carry(_atomic_load(slot), finished + claimed.convert(I64))
    return loop.results[1]


def _atomic_load(word: Register) -> Register:
    return word.function.assign(f"load atomic i64, {word} seq_cst, align 8", I64)


def _release_store(word: Register, value: Register) -> None:
    word.function.emit(f"store atomic {value}, {word} release, align 8")


def _atomic_rmw(operation: str, word: Register, operand: Operand) -> Register:
    """Change a word atomically, and give what it held."""
    f = word.function
    return f.assign(f"atomicrmw {operation} {word}, {f.index(operand)} seq_cst", I64)


def _compare_and_swap(word: Register, expected: Register, value: Register) -> Register:
    """Write a word if it holds what is expected, and give whether it did."""
    f = word.function
    pair = f.assign(f"cmpxchg {word}, {expected}, {value} seq_cst seq_cst", I64)
    return f.assign(f"extractvalue {{i64, i1}} {pair.name}, 1", BOOL)


def _acquire(lock: Register) -> None:
    lock.function.call("PyThread_acquire_lock", [lock, lock.function.constant(1, I32)])


def _pause(f: Function) -> None:
    if f.module.target.is_arm:
        f.call("llvm.aarch64.isb", [f.constant(15, I32)])  # `yield` does nothing on most cores.
    elif f.module.target.has("sse2"):
        f.call("llvm.x86.sse2.pause", [])
    else:
        f.emit("fence seq_cst")
