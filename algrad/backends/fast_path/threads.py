"""A slow function of a large array, on several threads. NumPy releases the GIL as it computes."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextvars import copy_context
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import Data

if TYPE_CHECKING:
    from concurrent.futures import Executor

PART = 2**16  # elements that a thread takes at a time
# Bytes below which one thread is quicker, since BLAS's threads keep spinning after a product.
SMALLEST = 2**22


def elementwise(function: Callable[..., Data], x: Data) -> Data:
    """`function(x)` for a floating ndarray, where `function` takes `out` as a ufunc does."""
    y, parts = np.empty_like(x), x.size // PART
    if x.nbytes < SMALLEST or not x.flags.forc or (threads := min(parts, thread_count())) < 2:
        return function(x, out=y)
    source, target, pending = x.ravel("K"), y.ravel("K"), iter(range(parts))

    def compute() -> None:
        for i in pending:  # shared, so that a slow or late thread takes fewer
            part = slice(x.size * i // parts, x.size * (i + 1) // parts)
            function(source[part], out=target[part])

    # The context carries np.errstate.
    others = [_pool().submit(copy_context().run, compute) for _ in range(threads - 1)]
    compute()
    for other in others:
        if not other.cancel():
            other.result()
    return y


def thread_count() -> int:
    """`ALGRAD_NUM_THREADS`, or else the CPUs this process may use, up to `OMP_NUM_THREADS`."""
    if asked := os.environ.get("ALGRAD_NUM_THREADS", "").strip():
        if not asked.isdecimal() or not 1 <= int(asked) <= 1024:
            raise ValueError(f"ALGRAD_NUM_THREADS is {asked!r}: set it to a number from 1 to 1024")
        return int(asked)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cpus, int(outermost) or cpus) if outermost.isdecimal() else cpus


@cache
def _pool() -> Executor:
    from concurrent.futures import ThreadPoolExecutor

    if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
        os.register_at_fork(after_in_child=_pool.cache_clear)
    return ThreadPoolExecutor(thread_count() - 1, "algrad")
