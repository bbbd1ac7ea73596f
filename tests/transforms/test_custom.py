import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag

X = np.array([1.0, 2.0, 3.0])


def scaled(rule):
    """The identity, with `rule` as its backward pass."""
    f = ag.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, t: rule(t))
    return f


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: f,
        ag.jit,
        ag.vmap,
        ag.checkpoint,
        lambda f: lambda x: ag.scan(lambda _, x: (None, f(x)), None, x)[1],
        lambda f: lambda x: ag.cond(x[0] > 0, f, f, x),
    ],
)
def test_a_rule_survives_other_transforms(wrap):
    by_jvp = ag.custom_jvp(lambda x: x)
    by_jvp.defjvp(lambda xs, ts: (xs[0], 7 * ts[0]))
    for f in (wrap(scaled(lambda t: (7 * t,))), wrap(by_jvp)):
        for mode in ("forward", "reverse"):
            assert_array_equal(ag.jacobian(f, mode=mode)(X), 7 * np.eye(3))
            assert_array_equal(ag.jit(ag.jacobian(f, mode=mode))(X), 7 * np.eye(3))


def test_trees_defaults_and_fixed_arguments():
    def apply(function, p, shift=1.0):
        return {"y": function(p["a"] * p["b"]) + shift}

    f = ag.custom_vjp(apply, nondiff_argnums=(0,))
    f.defvjp(
        lambda function, p, shift: (apply(function, p, shift), p),
        lambda function, p, t: ({"a": t["y"] * p["b"], "b": None}, None),
    )
    assert ag.grad(lambda p: f(np.sin, p=p)["y"])({"a": 2.0, "b": 5.0}) == {"a": 5, "b": 0}


def test_a_rule_that_algrad_cannot_see_into_serves_its_own_mode():
    f = ag.custom_vjp(lambda x: np.repeat(np.asarray(x), 2))
    f.defvjp(lambda x: (f(x), None), lambda _, t: (np.asarray(t).reshape(-1, 2).sum(1),))
    assert_array_equal(ag.jacobian(f)(X), np.repeat(np.eye(3), 2, axis=0))
    ag.check_gradients(f, X)
    with pytest.raises(TypeError, match="one mode only"):
        ag.jvp(f, (X,), (X,))


def test_a_function_of_plain_floats():
    f = ag.custom_jvp(math.erf)
    f.defjvp(lambda xs, ts: (f(*xs), 2 / math.pi**0.5 * np.exp(-(xs[0] ** 2)) * ts[0]))
    assert_allclose(ag.grad(ag.grad(f))(1.0), -4 / math.pi**0.5 / math.e)


@pytest.mark.parametrize(
    "derive", [ag.grad, lambda f: ag.jit(ag.grad(f)), lambda f: ag.grad(ag.checkpoint(f))]
)
def test_a_captured_derivative_is_never_lost(derive):
    def f(x):
        times = ag.custom_vjp(lambda y: x * y)
        times.defvjp(lambda y: (x * y, None), lambda _, t: (x * t,))
        return times(x)

    with pytest.raises(TypeError, match="not its argument"):
        derive(f)(2.0)


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (ag.custom_vjp(np.sin), "defvjp"),
        (scaled(lambda t: t), "tuple of 1"),
        (scaled(lambda t: (t[1:],)), "must be like"),
        (scaled(lambda t: (t.__imul__(2),)), "read-only"),
    ],
)
def test_mistakes(f, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ag.vjp(f, X)[1](X)


def test_stop_gradient_stops_every_order():
    def f(x):
        return x * x * ag.stop_gradient({"x": x})["x"]

    assert (ag.grad(f)(3.0), ag.hessian(f)(3.0), ag.jvp(f, (3.0,), (1.0,))[1]) == (18, 6, 18)
