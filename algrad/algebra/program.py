"""A straight-line program: what tracing records, and what the compiler reads."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.locks import cached_property
from algrad.algebra.operation import Args, Call, Operation, infer_types, is_builtin
from algrad.algebra.operations.guard import Guard
from algrad.errors import Location, encodable, located

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Var:
    """An input of a program, or a result of one instruction."""

    __slots__ = ("dtype", "key", "shape", "type", "weak")

    def __init__(self, of: ArrayType) -> None:
        self.type = of
        self.shape, self.dtype, self.weak = self.key = of.shape, of.dtype, of.weak


class Inference:
    """Type inference with a cache, since a long program repeats a few cases many times."""

    def __init__(self) -> None:
        self._answers: dict[object, Data] = {}

    def __call__(self, op: Operation, args: Args) -> Data:
        if op.__dict__ or not is_builtin(op):  # its parameters might change, or not be hashable
            return infer_types(op, [type_of(x) for x in args])
        key = op.__class__, *[x.key if type(x) is Var else _constant_kind(x) for x in args]
        if (found := self._answers.get(key)) is None:
            found = self._answers[key] = infer_types(op, [type_of(x) for x in args])
        return found


def _constant_kind(x: Data) -> object:
    return type(x) if type(x) in (float, int, np.float64, np.float32) else type_of(x)


@dataclass(slots=True, eq=False)
class Instruction:
    op: Operation
    args: Args  # each a Var or a constant
    results: tuple[Var, ...]
    several: bool = False  # whether the operation gives a tuple
    location: Location | None = None

    @property
    def variables(self) -> Iterator[Var]:
        return (x for x in self.args if type(x) is Var)


@dataclass(eq=False, repr=False)
class Program:
    inputs: list[Var]
    instructions: list[Instruction]
    outputs: list[Data]  # each a Var or a constant

    @cached_property
    def last_uses(self) -> list[list[Var]]:
        """For each instruction, the variables that nothing needs after it."""
        needed = {x for x in self.outputs if type(x) is Var}
        dying = []
        for instruction in reversed(self.instructions):
            last = []
            for x in (*instruction.args, *instruction.results):
                if type(x) is Var and x not in needed:
                    needed.add(x)
                    last.append(x)
            dying.append(last)
        return dying[::-1]

    @cached_property
    def has_effect(self) -> bool:
        return any(has_effect(instruction.op) for instruction in self.instructions)

    def run(self, g: Algebra, *args: Data) -> list[Data]:
        """The outputs, with each instruction bound in `g`."""
        values: dict[Var, Data] = dict(zip(self.inputs, args, strict=True))
        for instruction, dying in zip(self.instructions, self.last_uses):
            operands = [values[x] if type(x) is Var else x for x in instruction.args]
            if g.keeps_locations and not isinstance(instruction.op, Call):
                with located(instruction.location):
                    y = g.bind(instruction.op, *operands)
            else:
                y = g.bind(instruction.op, *operands)
            values.update(zip(instruction.results, y if instruction.several else (y,)))
            for x in dying:
                del values[x]
        return [values[x] if type(x) is Var else x for x in self.outputs]

    @property
    def output_types(self) -> list[ArrayType]:
        return [type_of(x) for x in self.outputs]

    def namer(self) -> Callable[[Data], str]:
        """A function that gives each variable a short name, and shows a constant."""
        names: dict[Var, str] = {x: f"x{i}" for i, x in enumerate(self.inputs)}

        def name(x: Data) -> str:
            if type(x) is Var:
                return names.setdefault(x, f"v{len(names) - len(self.inputs)}")
            return f"constant {type_of(x)}" if np.ndim(x) else str(x)

        return name

    def _repr_html_(self) -> str:
        return hooks.html(self)

    def __repr__(self) -> str:
        name = self.namer()
        lines = [f"program({', '.join(f'{name(x)}: {x.type}' for x in self.inputs)}):"]
        for instruction in self.instructions:
            results = ", ".join(f"{name(x)}: {x.type}" for x in instruction.results)
            args = ", ".join(map(name, instruction.args))
            lines += f"{results} = {describe(instruction.op)}({args})".splitlines()
        lines.append(f"return {', '.join(map(name, self.outputs))}")
        return encodable("\n  ".join(lines))


def eliminate_dead_code(program: Program) -> Program:
    """The program without the instructions that no output depends on (DCE)."""
    needed, kept = {x for x in program.outputs if type(x) is Var}, []
    for instruction in reversed(program.instructions):
        if not needed.isdisjoint(instruction.results) or has_effect(instruction.op):
            kept.append(instruction)
            for x in instruction.args:
                if type(x) is Var:
                    needed.add(x)
    return Program(program.inputs, kept[::-1], program.outputs)


def has_effect(op: Operation) -> bool:
    """Whether `op`, or a program that it holds, must run even if its result is not used."""
    if isinstance(op, Call):
        return any(program.has_effect for program in programs_in(op).values())
    return type(op) is Guard


def programs_in(op: Operation) -> dict[str, Program]:
    """The programs that an operation holds, by the names of their attributes."""
    return {name: x for name, x in vars(op).items() if type(x) is Program}


def all_instructions(program: Program) -> Iterator[Instruction]:
    """The instructions of a program, and of those nested in it."""
    for instruction in program.instructions:
        yield instruction
        if instruction.several and isinstance(instruction.op, Call):
            for inner in programs_in(instruction.op).values():
                yield from all_instructions(inner)


def describe(op: Operation) -> str:
    """An operation's name, with its parameters in brackets."""
    parameters = repr(op).partition("(")[2][:-1]
    return f"{op.name}[{parameters}]" if parameters else op.name


def instruction_key(op: Operation, args: Args) -> object:
    """Equal for instructions that are certain to give equal results."""
    return _identity(op), *[x if type(x) is Var else _constant_key(x) for x in args]


def _identity(op: Operation) -> object:
    return op if op.__dict__ and isinstance(op, Hashable) and is_builtin(op) else id(op)


def _constant_key(x: Data) -> object:
    if isinstance(x, np.ndarray):
        return (x.dtype, x.shape, x.tobytes()) if x.size <= 128 else id(x)
    if isinstance(x, (float, int, np.generic)):
        return type(x), x or repr(x)  # 0.0 is not -0.0
    return id(x)
