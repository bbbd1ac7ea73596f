"""The base of a pass that rewrites a program: an algebra whose values are the new variables."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args, Operation, is_builtin
from algrad.algebra.program import Inference, Instruction, Program, Var
from algrad.algebra.protocols import Algebra
from algrad.control.staged import Staged
from algrad.errors import Location


class Builder(Algebra):
    """Records each distinct operation once. A pass overrides `apply`, and calls `record`."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.definitions: dict[Var, Instruction] = {}
        self.known: dict[object, Data] = {}
        self.infer = Inference()
        self._location: Location | None = None

    @classmethod
    def rewrite(cls, program: Program) -> Program:
        """The program as this pass leaves it, without the instructions that nothing needs."""
        builder = cls()
        outputs = builder.inline(program, program.inputs)
        return pruned(Program(program.inputs, builder.instructions, outputs))

    def inline(self, program: Program, args: Args) -> list[Data]:
        values: dict[Var, Data] = dict(zip(program.inputs, args, strict=True))
        for instruction in program.instructions:
            self._location = instruction.location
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
        key = (_identity(op), *[x if type(x) is Var else _constant_key(x) for x in args])
        if (found := self.known.get(key)) is not None:
            return found
        inferred = self.infer(op, args)
        several = type(inferred) is tuple
        results = tuple(map(Var, inferred)) if several else (Var(inferred),)
        kept = self._with_rewritten_programs(op) if several and isinstance(op, Staged) else op
        instruction = Instruction(kept, args, results, several, self._location)
        self.instructions.append(instruction)
        self.definitions[results[0]] = instruction
        self.known[key] = found = results if several else results[0]
        return found

    def made_by(self, x: Data, kind: type[Operation]) -> Instruction | None:
        """The instruction that gave `x`, if its operation is of this kind."""
        instruction = self.definitions.get(x) if type(x) is Var else None
        return instruction if instruction and isinstance(instruction.op, kind) else None

    def _with_rewritten_programs(self, op: Data) -> Operation:
        held = {name: self.rewrite(x) for name, x in vars(op).items() if isinstance(x, Program)}
        return replace(op, **held)  # type: ignore[no-any-return]


def pruned(program: Program) -> Program:
    needed, kept = {x for x in program.outputs if type(x) is Var}, []
    for instruction in reversed(program.instructions):
        if not needed.isdisjoint(instruction.results):
            kept.append(instruction)
            for x in instruction.args:
                if type(x) is Var:
                    needed.add(x)
    return Program(program.inputs, kept[::-1], program.outputs)


def _identity(op: Operation) -> object:
    return op if op.__dict__ and isinstance(op, Hashable) and is_builtin(op) else id(op)


def _constant_key(x: Data) -> object:
    if isinstance(x, np.ndarray):
        return (x.dtype, x.shape, x.tobytes()) if x.size <= 128 else id(x)
    if isinstance(x, (float, int, np.generic)):
        return type(x), x or repr(x)  # 0.0 is not -0.0
    return id(x)
