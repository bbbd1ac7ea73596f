"""Makes the plain numbers in a program into one more input, so that its code serves other numbers.

A fit may solve the same equations for many subjects, each with a dose of its own in a closure.
"""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import FLOAT, ArrayType, Data, dtype_of, shape_of
from algrad.algebra.operation import Args
from algrad.algebra.operations.arithmetic import Pow
from algrad.algebra.program import Instruction, Program, Var, all_instructions
from algrad.algebra.protocols import Algebra
from algrad.control.cond import Cond, bind_cond
from algrad.control.staged import split, stage

_LARGEST_MATRIX = 3600  # elements. The zeros of a larger one may be what makes a Jacobian sparse.


def without_constants(program: Program) -> tuple[Program, list[Data]]:
    """The program with a further input, and the vector to pass for it, if it has any constants."""
    places, parts, size = {}, [], 0
    for step in all_instructions(program):
        for i, x in enumerate(step.args):
            if _may_vary(step, i):
                places[step, i] = slice(size, size := size + np.size(x))
                parts.append(np.ravel(x))
    if not parts:
        return program, []

    def replay(g: Algebra, body: Program, args: Args, numbers: Data) -> Args:
        values = dict(zip(body.inputs, args))

        def read(step: Instruction, i: int) -> Data:
            if type(x := step.args[i]) is Var:
                return values[x]
            return g.reshape(numbers[places[step, i]], shape_of(x)) if (step, i) in places else x

        for step in body.instructions:
            op, xs = step.op, [read(step, i) for i in range(len(step.args))]
            if type(op) is Cond:
                sides = zip((op.if_true, op.if_false), split(xs[1:], len(op.if_true.inputs)))
                a, b = (lambda h, side=side: replay(h, side[0], side[1], numbers) for side in sides)
                y = bind_cond(g, xs[0], a, b)
            else:
                y = g.bind(op, *xs)
            values.update(zip(step.results, y if step.several else [y]))
        return [values[y] if type(y) is Var else y for y in body.outputs]

    types = [*(x.type for x in program.inputs), ArrayType((size,), FLOAT)]
    general = stage(lambda g, *xs: replay(g, program, xs[:-1], xs[-1]), types, "solve_ivp")[0]
    return general, [np.concatenate(parts)]


def _may_vary(step: Instruction, i: int) -> bool:
    """An exponent stays, for the compiler's sake. So does what a float64 would widen."""
    x, y = step.args[i], step.results[0]
    if type(x) is Var or dtype_of(x) != FLOAT or step.several or (type(step.op) is Pow and i):
        return False
    is_wide = y.dtype in (FLOAT, complex, bool) and not y.weak
    return is_wide and (np.ndim(x) < 2 or np.size(x) <= _LARGEST_MATRIX)
