import numpy as np
import pytest
from compiled import assert_compiles, routine_of

import algrad as ag
from algrad.compiler.emit.assembly import Assembly
from algrad.compiler.lowering.gates import gate_of
from algrad.compiler.lowering.kernels import kernel_of
from algrad.compiler.lowering.nodes import FusedLoop

X = np.ones((300, 40))


def test_a_value_and_its_gradient_take_one_pass():
    (loop,) = routine_of(ag.value_and_grad(lambda x: np.sum(np.sin(x) * np.exp(x))), X).steps
    assert len(loop.stored) == 1


def test_a_row_is_summed_before_it_is_divided_by_its_sum():
    first, second = routine_of(lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True), X).steps
    assert [node.kind.name for node in (*first.stored, *second.stored)] == ["exp", "divide"]


def test_differences_of_all_pairs_are_recomputed_and_never_stored():
    def f(centres, x):
        return np.sum(np.min(np.sum((x[:, None] - centres) ** 2, axis=2), axis=1))

    assert Assembly(routine_of(ag.grad(f), X[:20], X)).schedule.arena_bytes < 8 * 300 * 20 * 40 / 3


def test_an_unrolled_loop_has_as_many_kernels_however_long_it_is():
    def kernels(steps):
        def f(x):
            for i in range(steps):
                x = np.sin(x[::-1] + 0.37 * (i + 3)) / np.sum(x)
            return np.sum(x)

        loops = [
            s for s in routine_of(ag.grad(f), X[0]).steps if isinstance(s, FusedLoop) and s.domain
        ]
        return len({kernel_of(loop)[0] for loop in loops})

    assert kernels(10) == kernels(40) < 12


def test_a_sum_over_a_long_loop_does_not_keep_all_its_terms():
    def f(w, h):
        for _ in range(40):
            h = np.tanh(h @ w)
        return np.sum(h)

    w = np.ones((200, 200))
    arena = Assembly(routine_of(ag.grad(f), w, w[:2])).schedule.arena_bytes
    assert arena < 8 * w.nbytes


@pytest.mark.parametrize("width", [2, 9])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_gradient_of_a_minimum_of_many_skips_the_losers(width, axis):
    def cost(centres, points):
        return np.sum(np.min(np.sum((points[:, None] - centres) ** 2, 2), axis))

    rng = np.random.default_rng(0)
    centres, points = rng.normal(size=(41, width)), rng.normal(size=(70, width))
    centres[7], points[9] = centres[3], points[2]  # ties share the gradient
    for argnums in 0, 1, (0, 1):
        assert_compiles(ag.grad(cost, argnums), centres, points)
    loops = routine_of(ag.grad(cost), centres, points).steps
    assert any(gate_of(loop) for loop in loops)
