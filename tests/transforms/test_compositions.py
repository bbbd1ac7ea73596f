"""Every way to write a function, under every way to differentiate it, gives the closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import algrad as ag
from algrad.algebra.arraytype import type_of
from algrad.backends.trace import traced

X = np.array([0.4, 0.9, 1.3])


def power(x):
    return x**4


with_vjp, with_jvp = ag.custom_vjp(power), ag.custom_jvp(power)
with_vjp.defvjp(lambda x: (with_vjp(x), x), lambda x, t: (4 * x**3 * t,))
with_jvp.defjvp(lambda xs, ts: (with_jvp(*xs), 4 * xs[0] ** 3 * ts[0]))


def by_scan(x):
    return ag.scan(lambda y, _: (y * x, None), x, length=3)[0]


def by_scan_of_rows(x):
    return ag.scan(lambda _, row: (None, row**4), None, np.stack([x, x]), reverse=True)[1][0]


def by_while(x):
    return ag.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] * x), (0, x))[1]


def by_cond(x):
    return ag.cond(np.sum(x) > 1, lambda y: y**3 * x, lambda y: (y * x) ** 2, x)


def by_writes(x):
    y = np.stack([x, x, x])
    y[1:] *= y[:-1]
    y[[0]] = y[1] * y[2]
    return y[0]


class OnlyVjp(ag.Operation):
    def evaluate(self, xp, x):
        return x**4

    def vjp(self, g, cotangent, args, y, wanted):
        return [4 * args[0] ** 3 * cotangent]


class OnlyJvp(ag.Operation):
    def evaluate(self, xp, x):
        return x**4

    def jvp(self, g, tangents, args, y):
        return 4 * args[0] ** 3 * tangents[0]


FORMS = {
    "plain": power,
    "jit": ag.jit(power),
    "checkpoint": ag.checkpoint(power),
    "closure_in_checkpoint": lambda x: ag.checkpoint(lambda y: y**3 * x)(x),
    "custom_vjp": with_vjp,
    "custom_jvp": with_jvp,
    "scan": by_scan,
    "scan_of_rows": by_scan_of_rows,
    "while_loop": by_while,
    "cond": by_cond,
    "writes": by_writes,
    "only_vjp": OnlyVjp(),
    "only_jvp": OnlyJvp(),
    "grad": ag.grad(lambda x: np.sum(x**5) / 5),
    "vmap": lambda x: ag.vmap(lambda y: y**3 * x)(x[None])[0],
    "scan_of_all": lambda x: ag.scan(
        lambda _, k: (None, ag.cond(k > 0, ag.checkpoint(with_vjp), by_while, x)), None, X - 1
    )[1].mean(0),
}


def reverse(f):
    return ag.grad(lambda x: np.sum(f(x)))


def forward(f):
    return lambda x: ag.jvp(f, (x,), (np.ones_like(x),))[1]


def diagonal(mode):
    return lambda f: lambda x: ag.jacobian(f, mode=mode)(x).sum(0)


def replayed(f):
    """As `jit`, but for the machine code, which would take too long for every pair."""

    def run(x):
        program, captured = traced(lambda x: [f(x)], [type_of(x)])
        return program.run(ag.Eval(), x, *captured)[0]

    return run


# Each with the number of derivatives that it takes.
TRANSFORMS = {
    "reverse": (reverse, 1),
    "forward": (forward, 1),
    "rows": (diagonal("reverse"), 1),
    "columns": (diagonal("forward"), 1),
    "vmap": (lambda f: lambda x: ag.vmap(f)(np.stack([x / 4, x]))[1], 0),
    "checkpoint": (ag.checkpoint, 0),
    "traced": (replayed, 0),
}
DERIVATIVES = [X**4, 4 * X**3, 12 * X**2]


@pytest.mark.parametrize("inner", TRANSFORMS)
@pytest.mark.parametrize("form", FORMS)
def test_pairs_of_transforms(form, inner):
    first, m = TRANSFORMS[inner]
    for name, (second, n) in TRANSFORMS.items():
        f = second(first(FORMS[form]))
        assert_allclose(f(X), DERIVATIVES[m + n], err_msg=name)
        dry = f(ag.Check().variable("float32[3]"))
        assert (dry.shape, dry.dtype) == ((3,), np.float32), name


@pytest.mark.parametrize("form", FORMS)
def test_third_order_compiled_and_batched(form):
    f = ag.jit(ag.vmap(reverse(forward(reverse(FORMS[form])))))
    assert_allclose(f(np.stack([X, X / 4])), [24 * X, 6 * X])


@pytest.mark.parametrize("form", FORMS)
def test_graph_and_tensor_styles(form):
    g = ag.Graph()
    x, t = g.variable(X), ag.tensor(X, requires_grad=True)
    slope = g.gradients(FORMS[form](x).sum(), x, higher_order=True)
    FORMS[form](t).sum().backward()
    assert_allclose(
        [slope.data, t.grad, g.gradients(slope.sum(), x)], np.take(DERIVATIVES, [1, 1, 2], 0)
    )
