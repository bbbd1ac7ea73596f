"""Builds LLVM IR as text: modules, functions and control flow.

Arithmetic is in `registers`, loads and stores in `memory`; this module exports all of it.

>>> module = Module()
>>> f = module.function("norm2", {"x": PTR, "n": I64}, returns=F64)
>>> with f.loop(0, f["n"], step=4, carried=[f.constant(0, F64, lanes=4)]) as loop:
...     inside = loop.index + f.iota(4) < f["n"]
...     x = load(f["x"], F64, at=loop.index, lanes=4, mask=inside)
...     loop.carry(fma(x, x, loop.carried[0]))
>>> f.ret(reduce("add", loop.results[0]))
>>> "llvm.fmuladd.v4f64" in module.text()
True
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import overload

from algrad.compiler.llvm.elements import (
    BOOL,
    ELEMENTS,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    PTR,
    Element,
    Number,
    element_of,
)
from algrad.compiler.llvm.memory import gather, load, offset, scatter, store
from algrad.compiler.llvm.registers import (
    Operand,
    Register,
    binary,
    compare,
    fma,
    intrinsic,
    maximum,
    minimum,
    reduce,
    select,
    unify,
)
from algrad.compiler.llvm.targets import LLVM_VERSION, Target, host

__all__ = [
    "BOOL", "ELEMENTS", "F32", "F64", "I8", "I16", "I32", "I64", "PTR",
    "Element", "Function", "LoopBuilder", "Module", "Operand", "Register",
    "binary", "compare", "element_of", "fma", "gather", "intrinsic", "load", "maximum", "minimum",
    "offset", "reduce", "scatter", "select", "store", "unify",
]  # fmt: skip

Shape = Element | tuple[Element, int]
"""The type of a parameter or result: a scalar's element, or an element and a number of lanes."""


class Module:
    """Functions that are compiled together. `symbols` may give addresses to external names."""

    def __init__(self, target: Target | None = None) -> None:
        self.target = target or host()
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}
        self.symbols: dict[str, int] = {}
        self._tables: dict[str, str] = {}

    def function(
        self,
        name: str,
        parameters: Mapping[str, Shape],
        returns: Shape | None = None,
        *,
        quick: bool = False,
        noalias: bool = False,
        optimised: bool = False,
    ) -> Function:
        """Start a function.

        A `quick` one is compiled at level 0, which suits huge scalar code. An `optimised` one goes
        through LLVM's optimiser first. `noalias` promises that what is written through one pointer
        parameter is not reached through another.
        """
        if name in self.functions:
            raise ValueError(f"the module already has a function {name}")
        level = 0 if quick else 2 if optimised else 1
        self.functions[name] = Function(self, name, parameters, returns, level, noalias)
        return self.functions[name]

    def table(self, numbers: Iterable[Number], element: Element) -> str:
        """The name of a constant array. Equal arrays are stored once."""
        stored = I8 if element is BOOL else element
        items = [f"{stored} {stored.literal(element.round(number))}" for number in numbers]
        text = f"[{len(items)} x {stored}] [{', '.join(items)}]"
        return self._tables.setdefault(text, f"table.{len(self._tables)}")

    def text(self, level: int | None = None) -> str:
        """The module as LLVM reads it. With a `level`, functions of other levels are declared."""
        parts = [f'target triple = "{self.target.triple}"']
        parts += [f"@{n} = private constant {text}, align 64" for text, n in self._tables.items()]
        parts += [text for name, text in self.declarations.items() if name not in self.functions]
        parts += [
            f.text() if level in (None, f.level) else f"declare {f.signature()}"
            for f in self.functions.values()
        ]
        return "\n".join(parts)


class LoopBuilder:
    """A loop being written. `carried` are its phi nodes, and `results` their final values."""

    index: Register

    def __init__(self, carried: list[Register]) -> None:
        self.carried = carried
        self.following = carried
        self.results: list[Register] = []

    def carry(self, *values: Operand) -> None:
        """Set the values of `carried` for the next iteration."""
        self.following = [old.like(new) for old, new in zip(self.carried, values, strict=True)]


class Function:
    """A function being written; `f[name]` is a parameter. A void one needs no final `ret`."""

    def __init__(
        self,
        module: Module,
        name: str,
        parameters: Mapping[str, Shape],
        returns: Shape | None,
        level: int,
        noalias: bool,
    ) -> None:
        self.module = module
        self.name = name
        self.parameters = [Register(self, f"%{n}", *_split(s)) for n, s in parameters.items()]
        self.returns = None if returns is None else _split(returns)
        self.level = level
        self.block = "entry.0"
        self._named = dict(zip(parameters, self.parameters))
        self._noalias = noalias
        self._allocas: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def __getitem__(self, name: str) -> Register:
        return self._named[name]

    def signature(self) -> str:
        """The result, name and parameters as LLVM reads them."""
        result = "void" if self.returns is None else self.returns[0].spell(self.returns[1])
        parameters = ", ".join(
            f"ptr noalias {p.name}" if self._noalias and p.type == "ptr" else str(p)
            for p in self.parameters
        )
        return f'{result} @"{self.name}"({parameters}) nounwind'

    def text(self) -> str:
        """The definition as LLVM reads it."""
        head = f"define {self.signature()} {{\nentry.0:"
        last = "ret void" if self.returns is None else "unreachable"
        return "\n".join([head, *self._allocas, *self._lines, f"  {last}\n}}"])

    # Instructions

    def emit(self, instruction: str) -> None:
        """Append an instruction with no result. In an f-string, a register is `type %name`."""
        self._lines.append("  " + instruction)

    def assign(self, instruction: str, element: Element, lanes: int = 1) -> Register:
        """Append an instruction, and give its result."""
        name = self._fresh("%r")
        self._lines.append(f"  {name} = {instruction}")
        return Register(self, name, element, lanes)

    def _fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}.{self._count}"

    # Values

    def constant(self, number: Number, element: Element = I64, lanes: int = 1) -> Register:
        """A number in every lane. With `PTR`, an absolute address."""
        number = element.round(number)
        name = element.literal(number)
        if lanes > 1:
            item = f"{element} {name}"
            name = f"splat ({item})" if LLVM_VERSION >= 18 else f"<{', '.join([item] * lanes)}>"
        return Register(self, name, element, lanes, number)

    def vector(self, numbers: Sequence[Number], element: Element = I64) -> Register:
        """A constant with a number for each lane."""
        if len(numbers) == 1:
            return self.constant(numbers[0], element)
        items = ", ".join(f"{element} {element.literal(element.round(n))}" for n in numbers)
        return Register(self, f"<{items}>", element, len(numbers))

    def iota(self, lanes: int, element: Element = I64) -> Register:
        """0, 1, 2, ... across the lanes."""
        return self.vector(range(lanes), element)

    def register(self, value: Operand, element: Element, lanes: int = 1) -> Register:
        """A number, a scalar or a vector as a register of exactly this type."""
        if not isinstance(value, Register):
            return self.constant(value, element, lanes)
        if value.element is not element:
            raise TypeError(f"{value} is no {element}: convert it first")
        return value if value.lanes == lanes else value.splat(lanes)

    def index(self, value: Operand) -> Register:
        """A register as it is, or a Python integer as an i64."""
        return value if isinstance(value, Register) else self.constant(value)

    def symbol(self, name: str) -> Register:
        """The address of a function or table of this module."""
        return Register(self, f'@"{name}"', PTR)

    def table(self, numbers: Iterable[Number], element: Element) -> Register:
        """The address of a constant array."""
        return self.symbol(self.module.table(numbers, element))

    def alloca(self, element: Element, count: int = 1) -> Register:
        """Allocate stack memory. It is hoisted to the entry block, so it lasts the whole call."""
        name, size = self._fresh("%stack"), element.bytes * count
        self._allocas.append(f"  {name} = alloca [{size} x i8], align {64 if size >= 64 else 16}")
        return Register(self, name, PTR)

    # Calls

    @overload
    def call(self, callee: str | int | Register, arguments: Sequence[Operand]) -> None: ...
    @overload
    def call(
        self,
        callee: str | int | Register,
        arguments: Sequence[Operand],
        returns: Element,
        lanes: int = 1,
    ) -> Register: ...
    def call(
        self,
        callee: str | int | Register,
        arguments: Sequence[Operand],
        returns: Element | None = None,
        lanes: int = 1,
    ) -> Register | None:
        """Call by name (in this module, an intrinsic, or external), by address or by pointer.

        Python integers are passed as i64.
        """
        passed = [self.index(argument) for argument in arguments]
        result = "void" if returns is None else returns.spell(lanes)
        if isinstance(callee, str):
            if callee not in self.module.declarations:
                types = ", ".join(argument.type for argument in passed)
                self.module.declarations[callee] = f'declare {result} @"{callee}"({types})'
            callee = self.symbol(callee)
        text = f"call {result} {self.register(callee, PTR).name}({', '.join(map(str, passed))})"
        if returns is not None:
            return self.assign(text, returns, lanes)
        self.emit(text)
        return None

    def ret(self, value: Operand | None = None) -> None:
        """Return, from anywhere."""
        if self.returns is None:
            self.emit("ret void")
        elif value is None:
            raise TypeError(f"{self.name} must return a value")
        else:
            self.emit(f"ret {self.register(value, *self.returns)}")
        self._enter(self._fresh("dead"))

    # Control flow

    @contextmanager
    def when(self, condition: Register, rare: bool = False) -> Iterator[None]:
        """Run the body only if a scalar condition holds. A `rare` body is marked as unlikely."""
        then, after = self._fresh("then"), self._fresh("after")
        self._branch(condition, then, after, rare)
        self._enter(then)
        yield
        self.emit(f"br label %{after}")
        self._enter(after)

    def choose(
        self,
        condition: Register,
        if_true: Callable[[], Sequence[Register]],
        if_false: Callable[[], Sequence[Register]],
        rare: bool = False,
    ) -> list[Register]:
        """Run one of two branches, and give its results."""
        then, otherwise, after = self._fresh("then"), self._fresh("else"), self._fresh("after")
        self._branch(condition, then, otherwise, rare)
        arrivals = []
        for label, branch in ((then, if_true), (otherwise, if_false)):
            self._enter(label)
            arrivals.append((branch(), self.block))
            self.emit(f"br label %{after}")
        self._enter(after)
        return self._merge(*arrivals[0], *arrivals[1])

    @contextmanager
    def loop(
        self, start: Operand, stop: Operand, step: Operand = 1, carried: Sequence[Register] = ()
    ) -> Iterator[LoopBuilder]:
        """Run the body for each i64 `loop.index` in a range. A negative step is a constant."""
        start, stop, step = self.index(start), self.index(stop), self.index(step)
        relation = "gt" if (step.number or 0) < 0 else "lt"
        body, after, before = self._fresh("loop"), self._fresh("after"), self.block
        entered = compare(relation, start, stop)
        if entered.number:
            self.emit(f"br label %{body}")
        else:
            self._branch(entered, body, after)
        (index, *current), close = self._open_cycle(body, [start, *carried])
        loop = LoopBuilder(current)
        loop.index = index
        yield loop
        following, last = index + step, self.block
        close([following, *loop.following])
        self._branch(compare(relation, following, stop), body, after)
        self._enter(after)
        if entered.number:
            loop.results = loop.following
        else:
            loop.results = self._merge(carried, before, loop.following, last)

    @contextmanager
    def loop_while(
        self, condition: Callable[..., Register], carried: Sequence[Register] = ()
    ) -> Iterator[LoopBuilder]:
        """Run the body for as long as `condition(*loop.carried)` holds."""
        head, body, after = self._fresh("while"), self._fresh("do"), self._fresh("after")
        self.emit(f"br label %{head}")
        current, close = self._open_cycle(head, carried)
        self._branch(condition(*current), body, after)
        self._enter(body)
        loop = LoopBuilder(current)
        yield loop
        close(loop.following)
        self.emit(f"br label %{head}")
        self._enter(after)
        loop.results = current

    def _enter(self, label: str) -> None:
        self._lines.append(label + ":")
        self.block = label

    def _branch(self, condition: Register, then: str, otherwise: str, rare: bool = False) -> None:
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rare else ""
        self.emit(f"br {condition}, label %{then}, label %{otherwise}{weights}")

    def _merge(
        self, these: Sequence[Register], here: str, those: Sequence[Register], there: str
    ) -> list[Register]:
        return [
            self.assign(
                f"phi {a.type} [{a.name}, %{here}], [{b.name}, %{there}]", a.element, a.lanes
            )
            for a, b in zip(these, those, strict=True)
        ]

    def _open_cycle(
        self, label: str, initial: Sequence[Register]
    ) -> tuple[list[Register], Callable[[Sequence[Register]], None]]:
        """Enter a loop's first block. Its phis are finished by the function returned."""
        before = self.block
        self._enter(label)
        first = len(self._lines)
        phis = [
            self.assign(f"phi {x.type} [{x.name}, %{before}]", x.element, x.lanes) for x in initial
        ]

        def close(following: Sequence[Register]) -> None:
            for line, value in enumerate(following, first):
                self._lines[line] += f", [{value.name}, %{self.block}]"

        return phis, close


def _split(shape: Shape) -> tuple[Element, int]:
    return (shape, 1) if isinstance(shape, Element) else shape


def on_stack(words: Sequence[Register]) -> Register:
    """The address of a new array that holds these addresses or 64-bit integers."""
    array = words[0].function.alloca(PTR, len(words))
    for i, word in enumerate(words):
        store(array, word, i)
    return array
