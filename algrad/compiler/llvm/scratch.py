"""The scratch memory that all compiled functions share.

A call borrows a block, which is an ndarray of bytes, and puts it back afterwards. While it is out
no other call can see it, so threads and calls from host callbacks get blocks of their own, and a
forked child never waits for one. A block that is too small is replaced by a larger one.
"""

import ctypes

import numpy as np

from algrad.compiler.llvm import cpython_abi as py
from algrad.compiler.llvm.ir import I32, I64, PTR, Function, Module, Register, load, offset, store

IDLE_BLOCKS = 8
"""The most blocks that are kept. Further simultaneous calls allocate and free their own."""

_BYTE = np.dtype(np.uint8)
_slots = (ctypes.c_void_p * IDLE_BLOCKS)()  # Each is null, or owns a reference to an idle block.
py.keep_forever(_slots)


def define(module: Module) -> None:
    """Add `ptr borrow(i64 bytes)`, `put_back(ptr block)` and `trim()`, which all need the GIL."""
    _borrow(module.function("borrow", {"bytes": I64}, PTR))
    _put_back(module.function("put_back", {"block": PTR}))
    f = module.function("trim", {})
    with f.loop(0, IDLE_BLOCKS) as slot:
        py.call(f, "Py_DecRef", _exchange(slot.index, f.constant(0, PTR)))


def _borrow(f: Function) -> None:
    """Return a block of at least `bytes`, or null with a MemoryError set."""
    null = f.constant(0, PTR)
    with f.loop_while(lambda i, x: (x == 0) & (i < IDLE_BLOCKS), [f.constant(0), null]) as loop:
        loop.carry(loop.carried[0] + 1, _exchange(loop.carried[0], null))
    block = loop.results[1]
    with f.when(block != 0):
        with f.when(load(load(offset(block, py.ARRAY_SHAPE), PTR), I64) >= f["bytes"]):
            f.ret(block)
        py.call(f, "Py_DecRef", block)
    # NumPy allocates it, since it asks for huge pages where they help.
    shape = f.alloca(I64)
    store(shape, f["bytes"])
    f.ret(py.new_array(py.pointer(f, _BYTE), f.constant(1, I32), shape))


def _put_back(f: Function) -> None:
    """Put the block in the first slot, and move the others along. Free any that is left over."""
    start = [f.constant(0), f["block"]]
    with f.loop_while(lambda i, x: (x != 0) & (i < IDLE_BLOCKS), start) as loop:
        loop.carry(loop.carried[0] + 1, _exchange(*loop.carried))
    with f.when(loop.results[1] != 0, rare=True):
        py.call(f, "Py_DecRef", loop.results[1])


def _exchange(slot: Register, block: Register) -> Register:
    f = slot.function
    address = offset(f.constant(ctypes.addressof(_slots), PTR), slot, PTR)
    return f.assign(f"atomicrmw xchg {address}, {block.convert(I64)} acq_rel", I64).convert(PTR)
