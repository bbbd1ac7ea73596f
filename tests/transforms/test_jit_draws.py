import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import algrad as ag

X = np.array([1.0, 2.0, 3.0])
RNG = np.random.default_rng(0)


def noisy(x, rng):
    assert isinstance(rng, np.random.Generator)
    mask, level = rng.random(x.shape) > 0.5, rng.integers(10)
    return mask * rng.normal(x, 2.0) + level + rng.permutation(x) * rng.uniform(0, x)


def walk(x, rng):
    return ag.scan(lambda y, _: (y + rng.normal(), y), x, length=4)[1]


@pytest.mark.parametrize("f", [noisy, walk, ag.grad(lambda x, rng: np.sum(x**2 * rng.random(3)))])
def test_each_call_draws_what_the_plain_function_would(f):
    compiled, a, b = ag.jit(f), np.random.default_rng(1), np.random.default_rng(1)
    for _ in range(3):
        assert_allclose(compiled(X, a), f(X, b))


class Layer:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, x):
        return x + self.rng.random()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + np.random.rand(),
        lambda x: x + random.random(),
        ag.grad(lambda x: np.sum(x * RNG.random())),
        lambda x, layer=Layer(): layer(x),  # noqa: B008
    ],
)
def test_a_draw_that_would_freeze_is_refused(f):
    with pytest.raises(TypeError, match=r"Pass a numpy\.random\.Generator"):
        ag.jit(f)(X)


def test_an_object_draws_from_its_own_generator_on_each_call():
    compiled, plain = ag.jit(Layer()), Layer()
    for _ in range(3):
        assert_allclose(compiled(X), plain(X))


def test_a_draw_in_a_while_loop_is_left_to_python():
    def f(x, rng):
        return ag.while_loop(lambda y: y < 9, lambda y: y + rng.random(), x)

    with pytest.warns(RuntimeWarning, match="same on every pass"):
        assert ag.jit(f)(0.0, np.random.default_rng(1)) == f(0.0, np.random.default_rng(1))
