"""The operations that hold functions, as tracing makes them."""

import numpy

import algrad as ag
from algrad.algebra.arraytype import type_of
from algrad.backends.trace import traced
from algrad.compiler.passes.scalars import Scalars
from algrad.control.deferred import Deferred
from algrad.control.loop_pullback import LoopPullback
from algrad.transforms.jit.compiled_call import CompiledCall
from operation_cases import Case, signed

X, ROW = signed(2, 3), signed(3)


def case(function, args, reference):
    program, _ = traced(lambda *xs: [function(*xs)], [type_of(x) for x in args])
    (instruction,) = program.instructions
    given = dict(zip(program.inputs, args))
    return Case(instruction.op, [given[x] for x in instruction.args], reference)


def scanned(first, xs, w):
    return ag.scan(lambda h, x: (ag.Eval().sin(h * w + x), h * x), first, xs, reverse=True)[0]


def unrolled(np, first, xs, w):
    middle = np.sin(first * w + xs[1])
    return np.sin(middle * w + xs[0]), np.stack([middle * xs[0], first * xs[1]])


def halved(x, w):
    return ag.while_loop(lambda x: x > 0.4, lambda x: x * w, x)


cube_vjp, cube_jvp = ag.custom_vjp(lambda x: x**3), ag.custom_jvp(lambda x: x**3)
cube_vjp.defvjp(lambda x: (cube_vjp(x), x), lambda x, t: (3 * x * x * t,))
cube_jvp.defjvp(lambda xs, ts: (cube_jvp(*xs), 3 * xs[0] ** 2 * ts[0]))

SQUARING = Deferred(lambda g, x: [g.multiply(x, x) if x[0] else x], [type_of(ROW)])


def backward_pass():
    def f(x, w, seed):
        return ag.vjp(halved, x, w)[1](seed)

    args = numpy.array([2.0, 0.5, 0.7])
    program, _ = traced(f, [type_of(x) for x in args])
    (step,) = (x for x in program.instructions if type(x.op) is LoopPullback)
    given = dict(zip(program.inputs, args))
    return Case(
        step.op, [given[x] for x in step.args], lambda np, x, w, t: (t * w**3, 3 * t * x * w * w)
    )


CASES = [
    backward_pass(),
    Case(CompiledCall(traced(lambda x: [x * x], [type_of(ROW)])[0]), [ROW], lambda np, x: (x * x,)),
    Case(SQUARING, [ROW], lambda np, x: (x * x,)),
    case(scanned, [ROW, X, signed(3, seed=1)], unrolled),
    case(halved, [numpy.float64(2), numpy.float64(0.5)], lambda np, x, w: (x * w**3,)),
    case(
        lambda test, x: ag.cond(test, lambda x: x * x, lambda x: -x, x),
        [numpy.True_, X],
        lambda np, test, x, _: (x * x,),
    ),
    case(ag.checkpoint(lambda x, w: x * x @ w), [X, ROW], lambda np, x, w: (x * x @ w,)),
    Case(  # the compiler's own, made after all derivatives have been taken
        Scalars(traced(lambda x: [x * x], [type_of(ROW[0])])[0], [(ROW.dtype,) * 2]),
        [ROW[0]],
        lambda np, x: (x * x,),
        order=0,
    ),
    case(cube_vjp, [X], lambda np, x: (x**3,)),
    case(cube_jvp, [X], lambda np, x: (x**3,)),
]
