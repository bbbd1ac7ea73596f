"""Rebuilds a program one instruction at a time, which is how every pass works.

On the way it does common subexpression elimination (CSE) and dead code elimination (DCE).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args, Call, Elementwise, Operation
from algrad.algebra.program import (
    Inference,
    Instruction,
    Program,
    Var,
    all_instructions,
    eliminate_dead_code,
    instruction_key,
    programs_in,
)
from algrad.algebra.protocols import Algebra
from algrad.errors import Location


class Builder(Algebra):
    """An algebra whose values are the new program's variables.

    A pass overrides `apply`, and calls `record` for what it leaves as it is.
    """

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.definitions: dict[Var, Instruction] = {}
        self.known: dict[object, Data] = {}
        self.infer = Inference()
        self.location: Location | None = None

    @classmethod
    def rewrite(cls, program: Program) -> Program:
        """The program with `apply` run on each instruction, nested programs included."""
        builder = cls()
        outputs = builder.inline(program, program.inputs)
        return eliminate_dead_code(Program(program.inputs, builder.instructions, outputs))

    def inline(self, program: Program, args: Args) -> list[Data]:
        values: dict[Var, Data] = dict(zip(program.inputs, args, strict=True))
        for instruction in program.instructions:
            self.location = instruction.location or self.location
            operands = [values[x] if type(x) is Var else x for x in instruction.args]
            y = self.apply(instruction.op, *operands)
            if instruction.several:
                values.update(zip(instruction.results, y))
            else:
                values[instruction.results[0]] = y
        return [values[x] if type(x) is Var else x for x in program.outputs]

    def apply(self, op: Operation, *args: Data) -> Data:
        return self.record(op, args)

    def record(self, op: Operation, args: Args) -> Data:
        """Append an instruction, unless an equal one is there already."""
        key = instruction_key(op, args)
        if (found := self.known.get(key)) is not None:
            return found
        has_programs = isinstance(op, Call) and programs_in(op)
        self.known[key] = found = self.emit(self._rewritten(op) if has_programs else op, args)
        return found

    def emit(self, op: Operation, args: Args) -> Data:
        """Append an instruction as it is."""
        inferred = self.infer(op, args)
        several = type(inferred) is tuple
        results = tuple(map(Var, inferred)) if several else (Var(inferred),)
        instruction = Instruction(op, args, results, several, self.location)
        self.instructions.append(instruction)
        self.definitions[results[0]] = instruction
        return results if several else results[0]

    def made_by(self, x: Data, kind: type[Operation]) -> Instruction | None:
        """The instruction that gave `x`, if its operation is of this kind."""
        instruction = self.definitions.get(x) if type(x) is Var else None
        return instruction if instruction and isinstance(instruction.op, kind) else None

    def _rewritten(self, op: Data) -> Operation:
        held = {name: self.rewrite(x) for name, x in programs_in(op).items()}
        return replace(op, **held)  # type: ignore[no-any-return]


def any_instruction(program: Program, test: Callable[[Instruction], object]) -> bool:
    """Whether a pass has anything to do. Looking is far cheaper than rebuilding the program.

    Of the instructions that do one elementwise operation on real scalars, only one is shown.
    """
    return any(map(test, _distinct(program)))


_DISTINCT: WeakKeyDictionary[Program, list[Instruction]] = WeakKeyDictionary()


def _distinct(program: Program) -> list[Instruction]:
    if program in _DISTINCT:
        return _DISTINCT[program]
    found: dict[object, Instruction] = {}
    for step in all_instructions(program):
        y = step.results[0]
        is_scalar = not y.shape and y.dtype.kind == "f" and isinstance(step.op, Elementwise)
        is_real = is_scalar and not any(type(x) is Var and x.dtype.kind == "c" for x in step.args)
        found[type(step.op) if is_real else id(step)] = step
    return _DISTINCT.setdefault(program, list(found.values()))
