import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture(params=[lambda f: f, ag.jit], ids=["eager", "jit"])
def staged(request):
    return request.param


def test_scan_carries_and_stacks_trees(staged):
    def step(state, row):
        total = state["total"] + row[0] * row[1]
        return {"total": total, "n": state["n"] + 1}, (total, None)

    last, (sums, _) = staged(lambda x: ag.scan(step, {"total": 0, "n": 0}, (x, X), reverse=True))(X)
    assert last == {"total": 14, "n": 3}
    assert_array_equal(sums, [14, 13, 9])


def test_scan_of_no_steps(staged):
    def f(x):
        last, rows = ag.scan(lambda h, row: (h * row, h), x, np.zeros((0, 3)))
        assert rows.shape == (0, 3)
        return last.sum()

    assert_array_equal(staged(ag.grad(f))(X), np.ones(3))


def test_the_body_may_write_to_its_carry(staged):
    def step(y, i):
        y[i] = y[i - 1] * y[i]
        return y, y

    last, rows = staged(lambda x: ag.scan(step, x, np.arange(1, 3)))(X + 1)
    assert_array_equal([last, *rows], [[2, 6, 24], [2, 6, 4], [2, 6, 24]])
    assert_array_equal(
        staged(ag.grad(lambda x: ag.scan(step, x, np.arange(1, 3))[0][2]))(X), [6, 3, 2]
    )


def test_scan_over_a_named_length():
    x = ag.Check().variable("steps d")
    found = ag.grad(lambda x: ag.scan(lambda h, row: (h * row, h), x[0], x)[1].sum())(x)
    assert found.shape == x.shape


def root(a):
    return ag.while_loop(lambda x: abs(x * x - a) > 1e-13, lambda x: (x + a / x) / 2, a + 1)


def test_examples_leave_a_while_loop_at_different_times(staged):
    a = np.array([1.0, 4.0, 100.0])
    assert_allclose(staged(ag.vmap(ag.grad(root)))(a), 0.5 / np.sqrt(a))
    assert_allclose(staged(ag.grad(lambda a: ag.vmap(root)(a).sum()))(a), 0.5 / np.sqrt(a))


def test_a_branch_not_taken_spoils_nothing(staged):
    slope = ag.grad(lambda x: ag.cond(x > 0, np.sqrt, lambda x: 3 * x, x))
    with np.errstate(invalid="ignore"):
        assert_allclose(staged(ag.vmap(slope))(np.array([4.0, -1.0])), [0.25, 3])
    assert staged(slope)(-1.0) == 3


def test_checkpoint_stores_nothing_inside():
    def block(x):
        for _ in range(10):
            x = np.sin(x)
        return x

    def peak(block):
        tracemalloc.start()
        ag.grad(lambda x: np.sum(block(block(block(block(block(x)))))))(np.ones(20_000))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(ag.checkpoint(block))  # so that nothing is left to import
    assert peak(ag.checkpoint(block)) < 0.5 * peak(block)


def test_checkpoint_repeats_its_random_draws():
    rng = np.random.default_rng(0)
    noisy = ag.checkpoint(lambda x: np.sum(x * rng.normal(size=3)))
    value, slope = ag.value_and_grad(noisy)(X)
    assert_allclose(value, slope @ X)


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: ag.scan(lambda h, row: h, x, x), "pair"),
        (lambda x: ag.scan(lambda h, row: (h[1:], None), x, x), "shape"),
        (lambda x: ag.scan(lambda h, row: ((h, h), None), x, x), "structure"),
        (lambda x: ag.scan(lambda h, row: (h, None), x, (x, x[1:])), "one length"),
        (lambda x: ag.scan(lambda h, row: (h, None), x), "length"),
        (lambda x: ag.while_loop(lambda x: x > 0, lambda x: x - 1, x), "scalar"),
        (lambda x: ag.cond(x > 0, np.sin, np.cos, x), "scalar"),
    ],
)
def test_mistakes(staged, f, words):
    with pytest.raises((TypeError, ValueError), match=words):
        staged(f)(X)


def test_traced_branches_must_agree_in_type():
    with pytest.raises(ag.ShapeError, match="equal types"):
        ag.jit(lambda x: ag.cond(x[0] > 0, np.sum, np.sin, x))(X)
