"""The rewrites that recurrent networks need: kept products, sunk sums and packed matrices."""

import numpy as np
import pytest
from compiled import assert_compiles, names, program_of

import algrad as ag
from algrad import nn
from algrad.compiler.pipeline import optimised

RNG = np.random.default_rng(0)


def bodies(f, *args):
    return [x.op.body for x in optimised(program_of(f, *args)).instructions if x.op.name == "scan"]


def last_state(step):
    return lambda w, xs: np.sum(ag.scan(lambda h, x: (step(w, h, x), None), xs[0], xs)[0] ** 2)


STEPS = {
    "rows": (lambda w, h, x: np.tanh(h @ w + x), (5, 8, 128)),
    "transposed": (lambda w, h, x: np.tanh(h @ w.T + x), (5, 8, 128)),
    "columns": (lambda w, h, x: np.tanh(w @ h + x), (5, 128, 8)),
    "a vector": (lambda w, h, x: np.tanh(w @ h + x), (5, 128)),
    "the input's": (lambda w, h, x: np.tanh(x @ w) * h, (5, 8, 128)),
}


@pytest.mark.parametrize("name", STEPS)
def test_the_backward_loop_has_one_product_and_no_sum_of_matrices(name):
    step, shape = STEPS[name]
    f, args = ag.grad(last_state(step)), (RNG.normal(size=(128, 128)) / 9, RNG.normal(size=shape))
    assert_compiles(f, *args, rtol=1e-10)
    backward = bodies(f, *args)[-1]
    assert sum("matmul" in x or "product" in x for x in names(backward)) <= 1
    assert (128, 128) not in [y.shape for y in backward.output_types]


def test_a_sum_that_the_loop_reads_stays_in_it():
    def f(xs):
        return ag.scan(lambda s, x: (s + x.T @ x, s[0, 0]), np.ones((40, 40)), xs)

    assert_compiles(f, RNG.normal(size=(4, 3, 40)))


def test_second_derivatives_pass_through_kept_products():
    f, w = last_state(STEPS["rows"][0]), RNG.normal(size=(128, 128)) / 9
    xs = RNG.normal(size=(4, 6, 128))
    assert_compiles(ag.grad(lambda w: np.sum(ag.grad(f)(w, xs) ** 2)), w, rtol=1e-9)
    assert_compiles(lambda w: ag.jvp(lambda w: ag.grad(f)(w, xs), (w,), (w,)), w, rtol=1e-9)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_layers_of_a_tutorials_width(kind):
    layer, x = kind(5, 128, rng=RNG), RNG.normal(size=(8, 6, 5))
    f = ag.grad(lambda layer, x: np.sum(layer(x) ** 2))
    assert_compiles(f, layer, x, rtol=1e-10)
    assert all("panel_product" in names(body) for body in bodies(f, layer, x))


@pytest.mark.parametrize("cuts", [(0, 3, 7, 10), (0, 3, 7, 9), (1, 3, 7, 10), (0, 5, 4, 10)])
def test_the_gradient_of_blocks_that_tile_an_array_or_do_not(cuts):
    def f(x):
        a, b, c, d = cuts
        return np.sum(x[:, a:b] ** 2) + np.sum(np.sin(x[:, c:d])) + 3 * np.sum(x[:, b : max(b, c)])

    assert_compiles(ag.grad(f), RNG.normal(size=(4, 10)))
