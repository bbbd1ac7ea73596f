"""The memory of tapes, which grows while compiled code runs.

A tape is two words: the address of its bytes, and their number. It starts empty. After a call its
block is kept for the next one, in any function, since fresh pages cost more than filling them.
"""

import ctypes
import os

from algrad.compiler.llvm import cpython_abi as py
from algrad.compiler.llvm import engine
from algrad.compiler.llvm.ir import I32, I64, PTR, Function, Module, Register, load, offset, store
from algrad.compiler.llvm.registers import maximum, minimum

WORDS = 2
_IDLE_BLOCKS, _LARGEST_KEPT, _SMALLEST = 4, 64 << 20, 1 << 14
_HEADER = 64  # bytes before a block's contents. The first word is the block's capacity.
_MESSAGE = (
    "the backward pass of a loop needs more than half of this machine's memory, to store its "
    "passes. Give ag.while_loop or ag.loops the option checkpoint_every=1000, or check that the "
    "loop ends."
)
_idle = (ctypes.c_void_p * _IDLE_BLOCKS)()
py.keep_forever(_idle)
py.keep_forever(_MESSAGE)


def _half_of_memory() -> int:
    """Linux would promise more than it has, and later kill the process. Windows would refuse."""
    if not hasattr(os, "sysconf"):
        return 2**62
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2


limit = ctypes.c_int64(_half_of_memory())
"""The most bytes on one tape."""
py.keep_forever(limit)


def reserve(tape: Register, size: Register) -> None:
    """Make room for `size` bytes, or return 1 from the function being written, with an error."""
    f = tape.function
    with f.when(f.call(_compiled().address("grow"), [tape, size], I32) != 0):
        f.ret(1)


def release(tape: Register) -> None:
    tape.function.call(_compiled().address("release"), [tape])


def trim() -> None:
    """Free the idle blocks."""
    ctypes.PYFUNCTYPE(None)(_compiled().address("trim"))()


@engine.once
def _compiled() -> engine.Code:
    module = Module()
    _grow(module.function("grow", {"tape": PTR, "size": I64}, I32))
    _release(module.function("release", {"tape": PTR}))
    f = module.function("trim", {})
    for slot in range(_IDLE_BLOCKS):
        py.call(f, "PyMem_RawFree", _exchange(slot, f.constant(0, PTR)))
    return engine.compile(module)


def _grow(f: Function) -> None:
    tape, size, null = f["tape"], f["size"], f.constant(0, PTR)
    for slot in range(_IDLE_BLOCKS):
        with f.when(load(tape, PTR) == 0), f.when((idle := _exchange(slot, null)) != 0):
            store(tape, offset(idle, _HEADER))
            store(tape, load(idle, I64), 1)
    with f.when(size > load(tape, I64, 1)):
        most = load(f.constant(ctypes.addressof(limit), PTR), I64)
        capacity = minimum(maximum(2 * size, _SMALLEST), most)
        (old,) = f.choose(load(tape, PTR) == 0, lambda: [null], lambda: [_block(tape)])
        with f.when(size <= most):
            new = py.call(f, "PyMem_RawRealloc", old, capacity + _HEADER)
            with f.when(new != 0):
                store(new, capacity)
                store(tape, offset(new, _HEADER))
                store(tape, capacity, 1)
                f.ret(0)
        gil = py.call(f, "PyGILState_Ensure", returns=I32)
        py.call(f, "PyErr_SetObject", py.pointer(f, MemoryError), py.pointer(f, _MESSAGE))
        py.call(f, "PyGILState_Release", gil)
        f.ret(1)
    f.ret(0)


def _release(f: Function) -> None:
    with f.when(load(f["tape"], PTR) != 0):
        block = _block(f["tape"])
        for slot in range(_IDLE_BLOCKS):
            with_room = (block != 0) & (load(f["tape"], I64, 1) <= _LARGEST_KEPT)
            (block,) = f.choose(with_room, lambda: [_exchange(slot, block)], lambda: [block])  # noqa: B023
        py.call(f, "PyMem_RawFree", block)


def _block(tape: Register) -> Register:
    return offset(load(tape, PTR), -_HEADER)


def _exchange(slot: int, block: Register) -> Register:
    f = block.function
    address = f.constant(ctypes.addressof(_idle) + 8 * slot, PTR)
    return f.assign(f"atomicrmw xchg {address}, {block.convert(I64)} acq_rel", I64).convert(PTR)
