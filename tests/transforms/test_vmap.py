import numpy as np
import pytest
from numpy.testing import assert_array_equal

import algrad as ag

X = np.arange(6.0).reshape(2, 3)


def test_axes_are_trees_that_stop_early():
    def f(p, x):
        return {"moved": p["w"] * x + p["b"], "shared": p["b"]}

    batched = ag.vmap(f, ({"w": -1, "b": None}, 0), {"moved": 1, "shared": None})
    found = batched({"w": X, "b": 1.0}, X.T)
    assert_array_equal(found["moved"], X * X + 1)
    assert found["shared"] == 1


def test_it_is_not_a_loop():
    calls = []
    ag.vmap(ag.vmap(calls.append))(X)
    assert len(calls) == 1


def test_nested_batches_stay_apart():
    table = ag.vmap(lambda a: ag.vmap(lambda b: 10 * a + b)(X[1]))(X[0])
    assert_array_equal(table, 10 * X[0, :, None] + X[1])


def test_constants_keywords_and_empty_batches():
    assert_array_equal(ag.vmap(lambda x, *, y: (x + y, 1.0))(X[0], y=X[1]), [X.sum(0), np.ones(3)])
    assert ag.vmap(ag.grad(lambda x: np.max(x[::-1] ** 2)))(X[:0]).shape == (0, 3)


def test_each_example_indexes_and_writes_for_itself():
    def f(x, i):
        y = x.copy()
        y[i] = -x[i - 1]
        return y

    assert_array_equal(ag.vmap(f, (None, 0))(X[1], np.array([0, 2])), [[-5, 4, 5], [3, 4, -4]])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ag.vmap(np.add)(X, X.T), "one size"),
        (lambda: ag.vmap(np.add)(X, 1.0), "scalar"),
        (lambda: ag.vmap(np.sin, None)(X), "no array"),
        (lambda: ag.vmap(np.sin, (0, 0))(X), "does not fit"),
        (lambda: ag.vmap(np.sin, 2)(X), "no axis 2"),
        (lambda: ag.vmap(np.sin, 0, None)(X), "differs"),
        (lambda: ag.vmap(lambda x: x[x > 1])(X), "depends on data"),
        (lambda: ag.vmap(lambda x: x + np.ones(2))(X), r"float64\[3\]"),
        (lambda: ag.vmap(lambda x: x.__iadd__(1))(X), "argument"),
    ],
)
def test_mistakes(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()
