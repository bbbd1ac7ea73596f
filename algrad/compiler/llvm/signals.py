"""Lets Ctrl-C stop compiled code, by polling for signals as Python's own interpreter does.

No signal handler is changed. Python's handler only sets a flag, and `PyErr_CheckSignals` then runs
whatever the user registered. Compiled code counts its work down in a timer, and looks at the clock
only when that runs out. It takes the GIL, which may mean a wait, only once in `_INTERVAL_NS`.
"""

import ctypes
import os
import threading

from algrad.compiler.llvm import cpython_abi as py
from algrad.compiler.llvm import engine
from algrad.compiler.llvm.ir import I32, I64, PTR, Module, Register, load, store

BUDGET = 1 << 20
"""The work, roughly in scalar instructions, between two looks at the clock."""

_INTERVAL_NS = 200_000_000
WORDS = 2
_WORK_LEFT, _DEADLINE = range(WORDS)

# Only the main thread runs signal handlers. In a forked child, that is the thread that forked.
_main_thread = ctypes.c_ulong(threading.main_thread().ident or 0)
py.keep_forever(_main_thread)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        after_in_child=lambda: setattr(_main_thread, "value", threading.get_ident())
    )


def start(timer: Register) -> None:
    """Set up the `WORDS` of a timer, for one call from Python."""
    f = timer.function
    store(timer, f.constant(BUDGET), _WORK_LEFT)
    store(timer, f.constant(0), _DEADLINE)


def charge(timer: Register, work: int) -> None:
    """Count some work. If a signal handler raises, return 1 from the function being written."""
    f, left = timer.function, load(timer, I64, _WORK_LEFT) - min(work, BUDGET)
    store(timer, left, _WORK_LEFT)
    with f.when(left <= 0, rare=True), f.when(f.call(_poll().address("poll"), [timer], I32) != 0):
        f.ret(1)


@engine.once
def _poll() -> engine.Code:
    f = Module().function("poll", {"timer": PTR}, I32)
    timer, ident = f["timer"], I64 if ctypes.sizeof(_main_thread) == 8 else I32
    store(timer, f.constant(BUDGET), _WORK_LEFT)
    main = load(f.constant(ctypes.addressof(_main_thread), PTR), ident)
    now, deadline = py.monotonic_ns(f), load(timer, I64, _DEADLINE)
    with f.when(
        (now >= deadline) & (py.call(f, "PyThread_get_thread_ident", returns=ident) == main)
    ):
        store(timer, now + _INTERVAL_NS, _DEADLINE)
        with f.when(deadline != 0):  # The first look only starts the clock.
            gil = py.call(f, "PyGILState_Ensure", returns=I32)
            status = py.call(f, "PyErr_CheckSignals", returns=I32)
            py.call(f, "PyGILState_Release", gil)
            f.ret(status)
    f.ret(0)
    return engine.compile(f.module)
