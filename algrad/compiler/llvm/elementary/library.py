"""Calls to the C library's functions: slow in a loop, but one instruction to compile."""

from algrad.compiler.llvm.c_library import LIBM
from algrad.compiler.llvm.elements import F32
from algrad.compiler.llvm.memory import load, store
from algrad.compiler.llvm.registers import Operand, Register, unify


def libm(name: str, *operands: Operand) -> Register:
    """Call a function of the C library on each lane."""
    if name not in LIBM:
        raise ValueError(f"{name} is none of the C library's functions: {', '.join(sorted(LIBM))}")
    arguments = unify(*operands)
    f, element, lanes = arguments[0].function, arguments[0].element, arguments[0].lanes
    symbol = name + "f" if element is F32 else name
    if lanes == 1:
        return f.call(symbol, arguments, element)
    slots = [f.alloca(element, lanes) for _ in arguments]
    for slot, argument in zip(slots, arguments):
        store(slot, argument)
    with f.loop(0, lanes) as lane:
        scalars = [load(slot, element, lane.index) for slot in slots]
        store(slots[0], f.call(symbol, scalars, element), lane.index)
    return load(slots[0], element, lanes=lanes)
