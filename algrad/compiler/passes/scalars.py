"""Makes one operation of each long run of scalar arithmetic.

Such a run has nothing to fuse and no buffers to plan, and those passes would be a third of the time
that it takes to compile.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from algrad.algebra.arraytype import ArrayType, Data, DType, dtype_of
from algrad.algebra.operations.indexing import Slice
from algrad.algebra.program import Instruction, Program, Var
from algrad.algebra.protocols import Algebra
from algrad.compiler.emit.intrinsics import INTRINSICS, NATIVE, operand_dtypes
from algrad.control.staged import Staged

SHORTEST = 500
LONGEST = 30_000  # each value may take a word of the stack


@dataclass(eq=False)
class Scalars(Staged):
    """A run of scalar arithmetic. `dtypes` has the operand dtypes of each of its instructions."""

    body: Program = field(repr=False)
    dtypes: list[tuple[DType, ...]] = field(repr=False)

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        return tuple(self.body.output_types)

    def expand(self, g: Algebra, *args: Data) -> tuple[Data, ...]:
        return tuple(self.body.run(g, *args))


def group_scalars(program: Program) -> Program:
    """The program with each long run of scalar arithmetic as one `Scalars` instruction."""
    pieces: list[Instruction | Scalars] = []
    run = Scalars(Program([], [], []), [])
    for instruction in program.instructions:
        op, dtypes = instruction.op, _scalar_dtypes(instruction)
        if dtypes:
            run.body.instructions.append(instruction)
            run.dtypes.append(dtypes)
            if len(run.dtypes) < LONGEST:
                continue
        elif type(op) is Slice and instruction.args[0].shape and not instruction.results[0].shape:
            pieces.append(instruction)  # an element of an array can be read ahead of the run
            continue
        pieces += [run] if len(run.dtypes) >= SHORTEST else run.body.instructions
        pieces += [] if dtypes else [instruction]
        run = Scalars(Program([], [], []), [])
    pieces += [run] if len(run.dtypes) >= SHORTEST else run.body.instructions
    if not any(isinstance(piece, Scalars) for piece in pieces):
        return program

    needed, instructions = {x for x in program.outputs if type(x) is Var}, []
    for piece in reversed(pieces):
        instructions.append(_closed(piece, needed) if isinstance(piece, Scalars) else piece)
        needed.update(instructions[-1].variables)
    return Program(program.inputs, instructions[::-1], program.outputs)


def _scalar_dtypes(instruction: Instruction) -> tuple[DType, ...] | None:
    op, y = instruction.op, instruction.results[0]
    if y.shape or type(op) not in INTRINSICS:
        return None
    for x in instruction.args:
        if (x.dtype if type(x) is Var else dtype_of(x)) not in NATIVE:
            return None
    return operand_dtypes(type(op), instruction.args, y.dtype)


def _closed(run: Scalars, needed: set[Var]) -> Instruction:
    """The run as an instruction, with what it takes from outside and what is `needed` after it."""
    body = run.body
    made = dict.fromkeys([instruction.results[0] for instruction in body.instructions])
    used = [x for each in body.instructions for x in each.args if type(x) is Var and x not in made]
    body.inputs, body.outputs = list(dict.fromkeys(used)), [y for y in made if y in needed]
    return Instruction(run, body.inputs, tuple(body.outputs), several=True)
