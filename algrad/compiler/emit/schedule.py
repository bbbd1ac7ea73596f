"""The schedule: a table with one entry for each step of a routine, and the loop that runs it.

An entry holds a function, its own length, and for each pointer a slot of the frame and an offset
from it. The function is `i32 step(ptr frame, ptr pointers)`, and returns 0 unless it failed. A
frame holds a routine's inputs and outputs, its arena, a null from which constants are offsets, and
the context of the call: the timer that polls for Ctrl-C, and after it the tapes.

The schedule is data, so ten thousand steps take no longer to compile than their distinct kernels.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.ir import I32, I64, PTR, Function, Module, Register
from algrad.compiler.lowering.kernels import Kernel, Pointer
from algrad.compiler.lowering.nodes import CallNode, Routine
from algrad.compiler.lowering.views import ArrayBuffer

STEP = {"frame": PTR, "pointers": PTR}
HEADER = 2  # words in an entry before its pointers
ARENA, NULL, CONTEXT = range(3)  # the slots of a frame after its inputs and outputs


Operand: TypeAlias = Pointer | int | Literal["context"]  # an integer is an address


class ControlFlow(NamedTuple):
    """A loop or branch, the schedules of its routines, and the work of one pass through them."""

    call: CallNode
    schedules: list[Schedule]
    work: int


@dataclass(eq=False)
class Schedule:
    """A routine's steps before linking, each with its pointer operands.

    A step is the name of a function, or else something that a loop or branch has inline.
    """

    routine: Routine
    entries: list[tuple[str | Kernel | CallNode | ControlFlow, list[Operand]]]
    offsets: dict[ArrayBuffer, int]
    arena_bytes: int


def step_function(module: Module, stem: str, quick: bool = False) -> Function:
    return module.function(f"{stem}.{len(module.functions)}", STEP, I32, quick=quick)


def addresses(frame: Register, pointers: Register, count: int) -> list[Register]:
    """The first `count` pointers of an entry."""
    found = []
    for i in range(count):
        slot, offset = ir.load(pointers, I64, 2 * i), ir.load(pointers, I64, 2 * i + 1)
        found.append(ir.offset(ir.load(frame, PTR, slot), offset))
    return found


def run(f: Function, frame: Register, table: Register) -> None:
    """In `f`, run a schedule's steps, and return from `f` if one of them fails."""
    with f.loop_while(lambda entry: ir.load(entry, I64) != 0, [table]) as loop:
        (entry,) = loop.carried
        status = f.call(ir.load(entry, PTR), [frame, ir.offset(entry, HEADER, I64)], I32)
        with f.when(status != 0, rare=True):
            f.ret(status)
        loop.carry(ir.offset(entry, ir.load(entry, I64, 1), I64))
