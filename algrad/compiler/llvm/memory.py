"""Loads and stores. Positions count elements, and a bool takes one byte, as in NumPy.

A masked lane touches no memory, and reads as `fill`.
"""

from algrad.compiler.llvm.elements import BOOL, I8, I32, PTR, Element
from algrad.compiler.llvm.registers import Operand, Register, select


def offset(pointer: Register, at: Operand, element: Element = I8) -> Register:
    """The address `at` elements further on. A vector of positions gives a vector of pointers."""
    f = pointer.function
    at = f.index(at)
    if at.number == 0 and at.lanes == 1:
        return pointer
    text = f"getelementptr {I8 if element is BOOL else element}, {pointer}, {at}"
    return f.assign(text, PTR, max(pointer.lanes, at.lanes))


def load(
    pointer: Register,
    element: Element,
    at: Operand = 0,
    lanes: int = 1,
    mask: Register | None = None,
    fill: Operand = 0,
) -> Register:
    """`pointer[at : at + lanes]`."""
    return _read(offset(pointer, at, element), element, lanes, mask, fill)


def gather(
    pointer: Register,
    element: Element,
    at: Register,
    mask: Register | None = None,
    fill: Operand = 0,
) -> Register:
    """`pointer[at]`, for a vector of positions."""
    return _read(offset(pointer, at, element), element, at.lanes, mask, fill)


def store(
    pointer: Register, value: Register, at: Operand = 0, mask: Register | None = None
) -> None:
    """`pointer[at : at + lanes] = value`."""
    _write(offset(pointer, at, value.element), value, mask)


def scatter(pointer: Register, value: Register, at: Register, mask: Register | None = None) -> None:
    """`pointer[at] = value`, for a vector of positions. The last of equal positions wins."""
    _write(offset(pointer, at, value.element), value.splat(at.lanes), mask)


def _read(
    address: Register, element: Element, lanes: int, mask: Register | None, fill: Operand
) -> Register:
    f = address.function
    if element is BOOL:
        value = _read(address, I8, lanes, mask, 0) != 0
        return value if mask is None else select(mask, value, fill)
    if mask is None and address.lanes == 1:
        text = f"load {element.spell(lanes)}, {address}, align {element.bytes}"
        return f.assign(text, element, lanes)
    filled = f.register(fill, element, lanes)
    if mask is not None and lanes == 1:
        return f.choose(mask, lambda: [load(address, element)], lambda: [filled])[0]
    name = "load" if address.lanes == 1 else "gather"
    name = f"llvm.masked.{name}.{element.mangle(lanes)}.{PTR.mangle(address.lanes)}"
    return f.call(name, [*_access(address, filled, mask), filled], element, lanes)


def _write(address: Register, value: Register, mask: Register | None) -> None:
    f = address.function
    if value.element is BOOL:
        value = value.convert(I8)
    if mask is None and address.lanes == 1:
        f.emit(f"store {value}, {address}, align {value.element.bytes}")
    elif mask is not None and value.lanes == 1:
        with f.when(mask):
            store(address, value)
    else:
        name = "store" if address.lanes == 1 else "scatter"
        name = f"llvm.masked.{name}.{value.element.mangle(value.lanes)}.{PTR.mangle(address.lanes)}"
        f.call(name, [value, *_access(address, value, mask)])


def _access(address: Register, value: Register, mask: Register | None) -> list[Register]:
    """The address, alignment and mask, as every masked intrinsic takes them."""
    f = address.function
    active = f.register(True if mask is None else mask, BOOL, value.lanes)
    return [address, f.constant(value.element.bytes, I32), active]
