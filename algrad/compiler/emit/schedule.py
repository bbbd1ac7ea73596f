"""How a routine runs: a table with one record for each step, and a loop that calls them in turn.

A record is a function, the record's length, and for each pointer a slot of the frame and an offset
from it. The function is `i32 step(ptr frame, ptr pointers)`, and returns 0 unless it failed. A
frame holds a routine's inputs and outputs, its arena, and a null, from which constants are offsets.
The table is data, so ten thousand steps take no longer to compile than their distinct kernels.
"""

from __future__ import annotations

from collections.abc import Sequence

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.ir import I32, I64, PTR, Function, Module, Register

STEP = {"frame": PTR, "pointers": PTR}
HEADER = 2  # words in a record before its pointers


def step_function(module: Module, stem: str, quick: bool = False) -> Function:
    return module.function(f"{stem}.{len(module.functions)}", STEP, I32, quick=quick)


def addresses(frame: Register, pointers: Register, count: int) -> list[Register]:
    """The first `count` pointers of a record."""
    found = []
    for i in range(count):
        slot, offset = ir.load(pointers, I64, 2 * i), ir.load(pointers, I64, 2 * i + 1)
        found.append(ir.offset(ir.load(frame, PTR, slot), offset))
    return found


def run(f: Function, frame: Register, table: Register) -> None:
    """In `f`, run a table's steps, and return from `f` if one of them fails."""
    with f.loop_while(lambda record: ir.load(record, I64) != 0, [table]) as loop:
        (record,) = loop.carried
        status = f.call(ir.load(record, PTR), [frame, ir.offset(record, HEADER, I64)], I32)
        with f.when(status != 0, rare=True):
            f.ret(status)
        loop.carry(ir.offset(record, ir.load(record, I64, 1), I64))


def new_frame(f: Function, slots: Sequence[Register], arena: Register) -> Register:
    frame = f.alloca(PTR, len(slots) + 2)
    for i, address in enumerate([*slots, arena, f.constant(0, PTR)]):
        ir.store(frame, address, i)
    return frame
