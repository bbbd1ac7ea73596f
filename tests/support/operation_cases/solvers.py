"""The operations behind roots, integrals and ODEs.

Most give back a number that a solver found, so differences of them say nothing of their rules.
tests/solvers and tests/scipy check those.
"""

import numpy as np

import algrad as ag
from algrad.algebra.arraytype import type_of
from algrad.algebra.operations.conversion import WithSlopeOf
from algrad.backends.trace import traced
from algrad.control.callback import Callback
from algrad.scipy.integrate import quad
from algrad.solvers.ode.operation import TICK, Integration, Sensitivity, TypedJob
from operation_cases import Case, signed

ROW = signed(3)
CUBE = TypedJob(lambda g, _, xs: [xs[0] ** 3], Sensitivity(0, (False,)), [type_of(ROW)])


def case(name, function, x):
    """The operation of that name in the function's trace, with the arguments that reach it."""
    program, _ = traced(lambda x: [function(x)], [type_of(x)])
    known = {id(program.inputs[0]): x}
    for step in program.instructions:
        args = [known.get(id(arg), arg) for arg in step.args]
        if step.op.name == name:
            return Case(step.op, args, lambda np, first, *_: (first,), order=0)
        y = step.op(*args)
        known.update(zip(map(id, step.results), y if step.several else [y]))


CASES = [
    Case(Integration(CUBE.run, 1, CUBE), [ROW], lambda np, x: (x**3,)),
    Case(TICK, [np.arange(3)], lambda np, x: x),
    Case(Callback("f", lambda x: [x * x], [type_of(ROW)]), [ROW], lambda np, x: (x * x,), order=0),
    Case(WithSlopeOf(), [signed(2, 3), ROW], lambda np, x, _: x, order=0),
    case("implicit", lambda p: ag.implicit(lambda x: x - p, ROW), ROW),
    case("integral", lambda p: quad(lambda t: np.exp(p * t), 0, 1)[0], ROW[0]),
]
