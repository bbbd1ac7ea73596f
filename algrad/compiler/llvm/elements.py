"""The types that one lane of a register can have, and how IR spells them."""

import math
import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

Number = bool | int | float


@dataclass(frozen=True, eq=False, slots=True)
class Element:
    """A scalar type. `kind` is NumPy's letter, or `p` for pointers."""

    name: str
    kind: str
    bits: int

    def __repr__(self) -> str:
        return self.name

    @property
    def bytes(self) -> int:
        """The size in memory, where a bool takes a byte."""
        return (self.bits + 7) // 8

    def spell(self, lanes: int) -> str:
        """The IR type of a register."""
        return self.name if lanes == 1 else f"<{lanes} x {self.name}>"

    def mangle(self, lanes: int) -> str:
        """That type as it appears in the name of an intrinsic."""
        name = "p0" if self.kind == "p" else f"f{self.bits}" if self.kind == "f" else self.name
        return name if lanes == 1 else f"v{lanes}{name}"

    def round(self, number: Number) -> Number:
        """What a number becomes in this type: floats round, and integers wrap."""
        if self.kind == "f":
            if self.bits == 64:
                return float(number)
            if abs(number) >= 2.0**128 - 2.0**103:
                return math.copysign(math.inf, number)
            return float(np.float32(number))
        if self.kind == "b":
            return bool(number)
        if int(number) != number:
            raise TypeError(f"{number} is no {self.name}")
        if self.kind == "u":
            return int(number) % (1 << self.bits)
        half = 1 << (self.bits - 1)
        return (int(number) + half) % (2 * half) - half

    def literal(self, number: Number) -> str:
        """The IR constant for a number that `round` has given."""
        if self.kind == "f":
            return "0x" + struct.pack(">d", number).hex()
        if self.kind == "p":
            return f"inttoptr (i64 {number} to ptr)" if number else "null"
        is_high = self.kind == "u" and number >= 1 << (self.bits - 1)  # IR writes it as negative
        return str(int(number) - is_high * (1 << self.bits))


BOOL = Element("i1", "b", 1)
I8 = Element("i8", "i", 8)
I16 = Element("i16", "i", 16)
I32 = Element("i32", "i", 32)
I64 = Element("i64", "i", 64)
F32 = Element("float", "f", 32)
F64 = Element("double", "f", 64)
PTR = Element("ptr", "p", 64)

ELEMENTS: dict[np.dtype[np.generic], Element] = {
    np.dtype(np.bool_): BOOL,
    np.dtype(np.int8): I8,
    np.dtype(np.int16): I16,
    np.dtype(np.int32): I32,
    np.dtype(np.int64): I64,
    **{np.dtype(f"uint{bits}"): Element(f"i{bits}", "u", bits) for bits in (8, 16, 32, 64)},
    np.dtype(np.float32): F32,
    np.dtype(np.float64): F64,
}


def element_of(dtype: DTypeLike) -> Element:
    """The element for one of the dtypes in `ELEMENTS`."""
    return ELEMENTS[np.dtype(dtype)]
