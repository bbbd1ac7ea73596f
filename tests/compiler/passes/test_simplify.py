import numpy as np
import pytest
from compiled import assert_compiles, assert_same, names, program_of

import algrad as ag
from algrad.backends.eval import NUMPY
from algrad.compiler.passes.checkpoints import inline_checkpoints
from algrad.compiler.passes.simplify import simplify

X = np.array([0.5, -1.5, 2.0])
EDGES = np.array([0.0, -0.0, 0.3, -2.0, 1e-200, 1e200, np.inf, -np.inf, np.nan])


def simplified(f, *args):
    return inline_checkpoints(simplify(program_of(f, *args)))


def test_a_repeated_expression_is_computed_once_and_a_dead_one_never():
    def f(x):
        np.cos(x)
        return np.sin(x) + np.sin(x)

    assert names(simplified(f, X)) == ["sin", "add"]


def test_zeros_of_either_sign_are_different_constants():
    program = simplified(lambda x: (1 / (x * 0.0), 1 / (x * -0.0)), 1.0)
    with np.errstate(divide="ignore"):
        assert program.run(NUMPY, 1.0) == [np.inf, -np.inf]


def test_the_seed_of_a_sum_is_never_spread_out():
    assert names(simplified(ag.grad(lambda x: np.sum(np.sin(x))), X)) == ["cos"]


def test_work_on_a_broadcast_array_is_done_before_the_broadcast():
    program = simplified(lambda x: np.exp(np.broadcast_to(x, (100, 3))), X)
    assert [i.results[0].shape for i in program.instructions] == [(3,), (100, 3)]


def test_a_product_with_zero_keeps_its_nan_unless_it_is_the_chain_rules():
    program = simplified(lambda x: (0 * x, x.algebra.chain(0.0, x)), EDGES)
    with np.errstate(invalid="ignore"):
        assert_same(program.run(NUMPY, EDGES), (0 * EDGES, np.zeros(9)))


@pytest.mark.parametrize("p", [0, 3, 7, 16, -1, -2, -6, 0.5, -0.5, 1.5, -2.5])
def test_small_powers_become_products_with_the_same_edges(p):
    program = simplified(lambda x: x**p, EDGES)
    assert "pow" not in names(program)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(program.run(NUMPY, EDGES)[0], EDGES**p, 1e-14)


def test_a_checkpoint_is_still_recomputed():
    def count(wrap):
        f = ag.value_and_grad(lambda x: np.sum(wrap(lambda y: np.exp(np.exp(y)))(x) ** 2))
        return names(simplified(f, X)).count("exp")

    assert (count(lambda f: f), count(ag.checkpoint)) == (2, 4)


def test_a_users_operation_is_not_mistaken_for_ours():
    class Sin(ag.Elementwise):
        def evaluate(self, xp, x):
            return 2 * x

    assert_same(ag.jit(lambda x: Sin()(x) + np.sin(x))(X), 2 * X + np.sin(X))


def test_an_array_of_small_whole_powers_needs_no_pow():
    def f(x):
        return np.vander(x, 6), x[:, None] ** np.array([-3.0, 0, 16])

    x = np.array([0.0, -0.0, -1.5, 1e30, np.inf, np.nan, 3.0])
    assert_compiles(f, x)
    assert_compiles(ag.grad(lambda x: np.sum(np.vander(x, 6))), x[:4])
    assert "pow" not in ag.stages(f, x)["fused"]
