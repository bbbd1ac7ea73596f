"""Flushes subnormal numbers to zero, in a stretch of generated code.

Some x86 processors take over a hundred cycles for each multiplication that meets one. The mode
belongs to a thread, and is put back before any other code runs on it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from algrad.compiler.llvm.ir import I32, Function, load, store

_FLUSH_TO_ZERO, _DENORMALS_ARE_ZERO = 0x8000, 0x0040  # bits of the register MXCSR


@contextmanager
def flushed(f: Function, is_wanted: bool) -> Iterator[None]:
    """The code that the block writes must not return from `f`. ARM has no such cost."""
    if not (is_wanted and f.module.target.triple.startswith("x86_64")):
        yield
        return
    saved, changed = f.alloca(I32), f.alloca(I32)
    f.call("llvm.x86.sse.stmxcsr", [saved])
    store(changed, load(saved, I32) | (_FLUSH_TO_ZERO | _DENORMALS_ARE_ZERO))
    f.call("llvm.x86.sse.ldmxcsr", [changed])
    yield
    f.call("llvm.x86.sse.ldmxcsr", [saved])
