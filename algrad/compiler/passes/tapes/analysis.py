"""What reverse mode must know of a program: which variables have derivatives, and which count."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from algrad.algebra.arraytype import Data, is_inexact
from algrad.algebra.operation import Flags
from algrad.algebra.operations.arithmetic import ADD
from algrad.algebra.operations.conversion import AsPython, Astype
from algrad.algebra.program import Instruction, Program, Var
from algrad.compiler.passes.tapes.operations import HEIGHT
from algrad.control.cond import Cond
from algrad.control.staged import select, split
from algrad.control.while_loop import WhileLoop


def varied_variables(program: Program, inputs: Flags) -> set[Var]:
    """Activity analysis: the variables that have a derivative in the flagged inputs."""
    found = {x for x in select(program.inputs, inputs) if is_inexact(x)}
    for step in program.instructions:
        op, flags = step.op, [type(x) is Var and x in found for x in step.args]
        if not (op.differentiable and any(flags)):
            continue
        results = [True] * len(step.results)
        if type(op) is WhileLoop:
            results = varied_carry(op.body, op.parts(flags)[0], op.parts(flags)[2])
        elif type(op) is Cond:
            sides = map(
                _varied_outputs, (op.if_true, op.if_false), split(flags[1:], len(op.if_true.inputs))
            )
            results = list(map(any, zip(*sides)))
        found.update(y for y in select(step.results, results) if is_inexact(y))
    return found


def _varied_outputs(program: Program, inputs: Flags) -> list[bool]:
    found = varied_variables(program, inputs)
    return [type(y) is Var and y in found for y in program.outputs]


def varied_carry(body: Program, carry: list[bool], fixed: list[bool]) -> list[bool]:
    while True:
        after = [a or b for a, b in zip(carry, _varied_outputs(body, carry + fixed))]
        if after == carry:
            return carry
        carry = after


def counter_strides(body: Program) -> dict[int, int]:
    """The induction variables: carried integers that each pass changes by one constant stride."""
    definitions = {step.results[0]: step for step in body.instructions}

    def source(x: Data) -> Data:
        while type(x) is Var and x in definitions and type(definitions[x].op) in (Astype, AsPython):
            if x.dtype != HEIGHT.dtype:
                break
            x = definitions[x].args[0]
        return x

    strides = {}
    for i, (x, y) in enumerate(zip(body.inputs, map(source, body.outputs))):
        step = definitions.get(y) if type(y) is Var else None
        is_sum = x.type == HEIGHT and step and step.op is ADD and source(step.args[0]) is x
        stride = step.args[1] if step and is_sum else None
        if isinstance(stride, int | np.int64) and 0 < abs(int(stride)) < 1024:
            strides[i] = int(stride)
    return strides


def with_counter(step: Instruction) -> Instruction:
    """A loop that has a counter, by which its backward pass knows when to stop."""
    op: Data = step.op
    if counter_strides(op.body):
        return step
    count, following = Var(HEIGHT), Var(HEIGHT)
    test = Program([Var(HEIGHT), *op.test.inputs], op.test.instructions, op.test.outputs)
    steps = [*op.body.instructions, Instruction(ADD, [count, 1], (following,))]
    body = Program([count, *op.body.inputs], steps, [following, *op.body.outputs])
    args, results = [np.int64(0), *step.args], (Var(HEIGHT), *step.results)
    return replace(step, op=WhileLoop(test, body), args=args, results=results)
