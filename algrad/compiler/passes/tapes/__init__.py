"""Compiles the backward pass of a `while_loop`: the loop fills a tape, and another one empties it.

- `operations` has the two operations on a tape.
- `analysis` finds the variables that have derivatives, and the counters of loops.
- `reversal` does reverse mode on programs, through nested loops and branches.
- `residuals` chooses what a pass puts on the tape, and what the backward pass computes again.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from algrad.algebra.arraytype import Data, type_of
from algrad.algebra.operation import Call
from algrad.algebra.operations.conversion import STOP_GRADIENT
from algrad.algebra.program import Instruction, Program, Var, programs_in
from algrad.compiler.passes.builder import any_instruction
from algrad.compiler.passes.tapes.operations import Tape
from algrad.compiler.passes.tapes.reversal import Reversal
from algrad.control.loop_pullback import LoopPullback
from algrad.errors import UsageError


def reverse_loops(program: Program) -> Program:
    """The program with each `LoopPullback` as a loop. It shares its first half with the primal."""
    if not any_instruction(program, lambda x: type(x.op) is LoopPullback):
        return program
    groups: list[list[Instruction]] = []
    primals: dict[int, list[list[Instruction]]] = {}
    for step in program.instructions:
        groups.append(group := [step])
        if type(step.op) is LoopPullback:
            _expand(group, primals.get(id(step.op.loop), []))
        elif step.several:
            primals.setdefault(id(step.op), []).append(group)
    steps = [_with_nested_loops_reversed(step) for group in groups for step in group]
    return Program(program.inputs, steps, program.outputs)


def _with_nested_loops_reversed(step: Instruction) -> Instruction:
    held = programs_in(step.op) if step.several and isinstance(step.op, Call) else {}
    changed = {name: new for name, x in held.items() if (new := reverse_loops(x)) is not x}
    return replace(step, op=replace(step.op, **changed)) if changed else step  # type: ignore[type-var]


def _expand(group: list[Instruction], candidates: list[list[Instruction]]) -> None:
    """Replace the pullback in `group`, and the loop that it belongs to if that is a candidate."""
    (step,) = group
    op: Data = step.op
    args, seeds = step.args[: len(op.wanted)], step.args[len(op.wanted) :]
    shared = next(
        (x for x in candidates if len(x) == 1 and all(map(_is_same, x[0].args, args))), None
    )
    results = shared[0].results if shared else tuple(map(Var, op.loop.infer()))
    # Each argument gets a variable of its own, since each gets a cotangent of its own.
    own = [Var(type_of(x)) for x in args]
    loop = Instruction(op.loop, own, results, True, shared[0].location if shared else step.location)
    try:
        reversal = Reversal(
            Tape(), Program(own, [loop], list(results)), op.wanted, [True] * len(own)
        )
        _, cotangents = reversal.run(op.seeded, seeds, op.wanted, [None] * sum(op.wanted))
    except UsageError:  # a user's rule needs contents, so the backward pass runs in Python
        return
    forward, last = reversal.forward(np.int64(0))
    before = [*map(_copy, args, own), *forward]
    after = [_copy(last, reversal.top), *reversal.backward, *map(_copy, cotangents, step.results)]
    if shared:
        shared[:], group[:] = before, after
    else:
        group[:] = before + after


def _copy(x: Data, y: Var) -> Instruction:
    return Instruction(STOP_GRADIENT, [x], (y,))


def _is_same(a: Data, b: Data) -> bool:
    if type(a) is Var or type(b) is Var:
        return a is b
    return type_of(a) == type_of(b) and bool(np.array_equal(a, b))
