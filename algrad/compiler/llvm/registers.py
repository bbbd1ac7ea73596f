"""Typed registers, whose operators write IR, so that numerical code reads like mathematics.

Operators mean what NumPy's do. Python numbers take the type of the other operand and scalars
spread over its lanes, but two registers must have one element type: `convert` is explicit.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from algrad.compiler.llvm.elements import BOOL, ELEMENTS, I32, I64, Element, Number

if TYPE_CHECKING:
    from algrad.compiler.llvm.ir import Function

Operand: TypeAlias = "Register | Number"

_FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "ashr": operator.rshift,
}
_RIGHT_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "or": 0, "xor": 0, "shl": 0, "ashr": 0}
_LEFT_IDENTITIES = {"add": 0, "mul": 1, "or": 0, "xor": 0}


class Register:
    """A value of `lanes` elements; one lane is a scalar. A constant's `number` is not None."""

    __slots__ = ("element", "function", "lanes", "name", "number", "type")
    __array_ufunc__ = None  # So that `np.float64(2) * register` comes here.

    def __init__(
        self,
        function: Function,
        name: str,
        element: Element,
        lanes: int = 1,
        number: Number | None = None,
    ) -> None:
        self.function = function
        self.name = name
        self.element = element
        self.lanes = lanes
        self.number = number
        self.type = element.spell(lanes)

    def __repr__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a register has no value yet: use `select` or `Function.when`")

    def __hash__(self) -> int:
        return id(self)

    def like(self, value: Operand) -> Register:
        """A number or a scalar as a register of this one's type."""
        return self.function.register(value, self.element, self.lanes)

    def __add__(self, other: Operand) -> Register:
        return binary("add", self, other)

    def __radd__(self, other: Operand) -> Register:
        return binary("add", other, self)

    def __sub__(self, other: Operand) -> Register:
        return binary("sub", self, other)

    def __rsub__(self, other: Operand) -> Register:
        return binary("sub", other, self)

    def __mul__(self, other: Operand) -> Register:
        return binary("mul", self, other)

    def __rmul__(self, other: Operand) -> Register:
        return binary("mul", other, self)

    def __truediv__(self, other: Operand) -> Register:
        return binary("div", self, other)

    def __rtruediv__(self, other: Operand) -> Register:
        return binary("div", other, self)

    def __floordiv__(self, other: Operand) -> Register:
        return divmod(self, other)[0]

    def __mod__(self, other: Operand) -> Register:
        return divmod(self, other)[1]

    def __divmod__(self, other: Operand) -> tuple[Register, Register]:
        a, b = unify(self, other)
        return _divide_floats(a, b) if a.element.kind == "f" else _divide_integers(a, b)

    def __and__(self, other: Operand) -> Register:
        return binary("and", self, other)

    def __or__(self, other: Operand) -> Register:
        return binary("or", self, other)

    def __xor__(self, other: Operand) -> Register:
        return binary("xor", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __lshift__(self, count: Operand) -> Register:
        """Shift by fewer bits than the element has."""
        return binary("shl", self, count)

    def __rshift__(self, count: Operand) -> Register:
        """Shift by fewer bits than the element has, keeping any sign."""
        return binary("lshr" if self.element.kind == "u" else "ashr", self, count)

    def __invert__(self) -> Register:
        return self ^ -1

    def __neg__(self) -> Register:
        if self.element.kind != "f":
            return 0 - self
        return self.function.assign(f"fneg {self}", self.element, self.lanes)

    def __abs__(self) -> Register:
        if self.element.kind == "f":
            return intrinsic("fabs", self)
        return self if self.element.kind != "i" else select(self < 0, -self, self)

    def __lt__(self, other: Operand) -> Register:
        return compare("lt", self, other)

    def __le__(self, other: Operand) -> Register:
        return compare("le", self, other)

    def __gt__(self, other: Operand) -> Register:
        return compare("gt", self, other)

    def __ge__(self, other: Operand) -> Register:
        return compare("ge", self, other)

    def __eq__(self, other: Operand) -> Register:  # type: ignore[override]
        return compare("eq", self, other)

    def __ne__(self, other: Operand) -> Register:  # type: ignore[override]
        return compare("ne", self, other)

    def convert(self, element: Element) -> Register:
        """As `astype`. NaN becomes 0. Floats saturate a signed type, and wrap an unsigned one."""
        source, f = self.element, self.function
        if element is source:
            return self
        is_cut = source.kind == "f" and element.kind in "iu"
        if self.number is not None and not is_cut:
            return f.constant(self.number, element, self.lanes)
        if element is BOOL:
            return self != 0
        if is_cut:
            wide = element if element.kind == "i" else ELEMENTS[np.dtype(np.uint64)]
            types = f"{wide.mangle(self.lanes)}.{source.mangle(self.lanes)}"
            name = "fptosi" if element.kind == "i" else "fptoui"
            cut = f.call(f"llvm.{name}.sat.{types}", [self], wide, self.lanes)
            if element.kind == "u":
                cut = select(self < 0, self.convert(I64).convert(wide), cut)
            return cut.convert(element)
        if element.name == source.name:  # IR has one type for signed and unsigned integers
            return Register(f, self.name, element, self.lanes)
        narrower, wider = _CASTS[source.kind + element.kind.replace("u", "i")]
        return self._cast(wider if element.bits > source.bits else narrower, element, self.lanes)

    def bitcast(self, element: Element) -> Register:
        """The same bits as other elements, of which there may be more or fewer."""
        return self._cast("bitcast", element, self.lanes * self.element.bits // element.bits)

    def _cast(self, opcode: str, element: Element, lanes: int) -> Register:
        return self.function.assign(f"{opcode} {self} to {element.spell(lanes)}", element, lanes)

    def splat(self, lanes: int) -> Register:
        """This scalar in every lane. A register that has those lanes already is unchanged."""
        if lanes == self.lanes:
            return self
        if self.lanes != 1:
            raise TypeError(f"{self} cannot fill {lanes} lanes")
        f, element = self.function, self.element
        if self.number is not None:
            return f.constant(self.number, element, lanes)
        vector = element.spell(lanes)
        first = f.assign(f"insertelement {vector} poison, {self}, i32 0", element, lanes)
        spread = f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        return f.assign(spread, element, lanes)

    def shuffle(self, picks: Sequence[int], other: Register | None = None) -> Register:
        """The lanes picked from this register followed by `other`, which has the same type."""
        f = self.function
        if self.lanes == 1:
            if other is None:
                return self.splat(len(picks))
            return self.splat(2).insert(1, other).shuffle(picks)
        if len(picks) == 1:
            source = other if other is not None and picks[0] >= self.lanes else self
            return source.extract(picks[0] % self.lanes)
        second = f"{self.type} poison" if other is None else other
        text = f"shufflevector {self}, {second}, {f.vector(picks, I32)}"
        return f.assign(text, self.element, len(picks))

    def extract(self, lane: Operand) -> Register:
        """One lane, as a scalar."""
        if self.lanes == 1:
            return self
        f = self.function
        return f.assign(f"extractelement {self}, {f.index(lane)}", self.element)

    def insert(self, lane: Operand, value: Operand) -> Register:
        """A copy with one lane replaced."""
        f = self.function
        value = f.register(value, self.element)
        if self.lanes == 1:
            return value
        return f.assign(f"insertelement {self}, {value}, {f.index(lane)}", self.element, self.lanes)


# By the kinds of source and result: the opcode that narrows, and the one that widens.
_CASTS = {
    "bi": ("zext", "zext"),
    "bf": ("uitofp", "uitofp"),
    "ii": ("trunc", "sext"),
    "ui": ("trunc", "zext"),
    "uf": ("uitofp", "uitofp"),
    "if": ("sitofp", "sitofp"),
    "ff": ("fptrunc", "fpext"),
    "ip": ("inttoptr", "inttoptr"),
    "pi": ("ptrtoint", "ptrtoint"),
}


def unify(*operands: Operand) -> list[Register]:
    """The operands, of which one at least is a register, as registers of one type."""
    widest = None
    for operand in operands:
        if isinstance(operand, Register) and (widest is None or operand.lanes > widest.lanes):
            widest = operand
    if widest is None:
        raise TypeError("numbers alone have no element type: use `Function.constant`")
    return [widest.like(operand) for operand in operands]


def binary(opcode: str, left: Operand, right: Operand) -> Register:
    """An instruction by its name for integers, such as `add`, `lshr` or `udiv`."""
    if type(left) is Register and type(right) is Register and left.type == right.type:
        a, b = left, right
    else:
        a, b = unify(left, right)
    if a.element.kind == "f":
        opcode = "f" + opcode
    elif a.element is BOOL and opcode == "add":
        return a | b
    elif a.number is not None and b.number is not None and opcode in _FOLDS:
        return a.like(_FOLDS[opcode](int(a.number), int(b.number)))
    elif b.number is not None and b.number == _RIGHT_IDENTITIES.get(opcode):
        return a
    elif a.number is not None and a.number == _LEFT_IDENTITIES.get(opcode):
        return b
    elif opcode in ("mul", "and") and 0 in (a.number, b.number):
        return a.like(0)
    return a.function.assign(f"{opcode} {a}, {b.name}", a.element, a.lanes)


def compare(relation: str, left: Operand, right: Operand, unsigned: bool = False) -> Register:
    """`lt`, `le`, `gt`, `ge`, `eq` or `ne`, of which only the last holds for NaN."""
    a, b = unify(left, right)
    if a.number is not None and b.number is not None and not unsigned:
        return a.function.constant(getattr(operator, relation)(a.number, b.number), BOOL, a.lanes)
    if a.element.kind == "f":
        test = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
    elif relation in ("eq", "ne"):
        test = f"icmp {relation}"
    else:
        test = f"icmp {'s' if a.element.kind == 'i' and not unsigned else 'u'}{relation}"
    return a.function.assign(f"{test} {a}, {b.name}", BOOL, a.lanes)


def select(condition: Register, if_true: Operand, if_false: Operand) -> Register:
    """As `np.where`. Two Python integers give an i64."""
    if isinstance(if_true, int) and isinstance(if_false, int):
        if_true = condition.function.constant(if_true, I64)
    a, b = unify(if_true, if_false)
    if condition.lanes > 1:
        a, b = a.splat(condition.lanes), b.splat(condition.lanes)
    if condition.number is not None:
        return a if condition.number else b
    return a.function.assign(f"select {condition}, {a}, {b}", a.element, a.lanes)


def intrinsic(name: str, *operands: Operand) -> Register:
    """An LLVM intrinsic whose operands and result have one type: `sqrt`, `floor`, `copysign`."""
    arguments = unify(*operands)
    x = arguments[0]
    return x.function.call(
        f"llvm.{name}.{x.element.mangle(x.lanes)}", arguments, x.element, x.lanes
    )


def fma(a: Operand, b: Operand, c: Operand) -> Register:
    """`a * b + c`, rounded once if the target `has_fma`."""
    a, b, c = unify(a, b, c)
    return intrinsic("fmuladd", a, b, c) if a.element.kind == "f" else a * b + c


def maximum(left: Operand, right: Operand) -> Register:
    """As `np.maximum`: NaN wins."""
    return _extreme("gt", left, right)


def minimum(left: Operand, right: Operand) -> Register:
    """As `np.minimum`: NaN wins."""
    return _extreme("lt", left, right)


def _extreme(relation: str, left: Operand, right: Operand) -> Register:
    a, b = unify(left, right)
    if b.number is not None and b.number == b.number:
        a, b = b, a
    winner = select(compare(relation, a, b), a, b)  # One instruction, which gives b for any NaN.
    return select(a != a, a, winner) if a.element.kind == "f" else winner


REDUCTIONS: dict[str, Callable[[Register, Register], Register]] = {
    "add": operator.add,
    "mul": operator.mul,
    "max": maximum,
    "min": minimum,
    "and": operator.and_,
    "or": operator.or_,
}


def reduce(kind: str, x: Register) -> Register:
    """Combine the lanes by one of `REDUCTIONS`, half against half."""
    if x.lanes == 1:
        return x
    if x.element is BOOL:
        name = "and" if kind in ("and", "mul", "min") else "or"
        return x.function.call(f"llvm.vector.reduce.{name}.{BOOL.mangle(x.lanes)}", [x], BOOL)
    combine, half = REDUCTIONS[kind], x.lanes // 2
    total = reduce(kind, combine(x.shuffle(range(half)), x.shuffle(range(half, 2 * half))))
    return combine(total, x.extract(x.lanes - 1)) if x.lanes % 2 else total


def _divide_integers(a: Register, b: Register) -> tuple[Register, Register]:
    if a.element.kind == "u":
        safe = select(b == 0, 1, b)
        quotient = binary("udiv", a, safe)
        return select(b == 0, 0, quotient), a - quotient * safe
    if b.number is not None and (divisor := int(b.number)) > 0:
        if a.number is not None:
            return a.like(a.number // divisor), a.like(a.number % divisor)
        if divisor.bit_count() == 1:
            return a >> (divisor.bit_length() - 1), a & (divisor - 1)
        sign = a >> (a.element.bits - 1)
        quotient = binary("udiv", a ^ sign, b) ^ sign
        return quotient, a - quotient * b
    traps = (b == 0) | (b == -1)
    safe = select(traps, 1, b)
    quotient = binary("sdiv", a, safe)
    rest = a - quotient * safe
    overshot = (rest != 0) & ((rest ^ b) < 0)
    quotient = select(overshot, quotient - 1, quotient)
    return select(traps, a * b, quotient), select(overshot, rest + b, rest)


def _divide_floats(a: Register, b: Register) -> tuple[Register, Register]:
    rest = binary("rem", a, b)
    overshot = (rest != 0) & ((rest < 0) ^ (b < 0))
    near = (a - rest) / b
    near = select(overshot, near - 1, near)
    quotient = intrinsic("floor", near)
    quotient = select(near - quotient > 0.5, quotient + 1, quotient)
    quotient = select(near == 0, intrinsic("copysign", 0, a / b), quotient)
    rest = select(rest == 0, intrinsic("copysign", 0, b), select(overshot, rest + b, rest))
    return select(b == 0, a / b, quotient), rest
