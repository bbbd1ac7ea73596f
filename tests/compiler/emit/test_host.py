import numpy as np
import pytest
from compiled import assert_compiles

import algrad as ag


def test_numpy_runs_between_kernels_and_inside_compiled_loops():
    def f(x):
        return ag.scan(
            lambda total, row: (np.sort(total + row)[::-1], np.cumsum(row)), x[0], 2 * x.T
        )

    assert_compiles(f, np.random.default_rng(0).normal(size=(4, 4)))


def test_numpys_exception_reaches_the_caller_and_the_function_survives_it():
    inverse = ag.jit(lambda x: 2 * np.linalg.inv(x))
    with pytest.raises(np.linalg.LinAlgError):
        inverse(np.zeros((2, 2)))
    np.testing.assert_array_equal(inverse(np.eye(2)), 2 * np.eye(2))


def test_a_users_operation_may_keep_its_argument():
    seen = []

    class Spy(ag.Elementwise):
        def evaluate(self, xp, x):
            seen.append(x)
            return x

    f = ag.jit(lambda x: Spy()(2 * x) + 1)
    f(np.ones(3)), f(np.zeros(3))
    np.testing.assert_array_equal(seen[-2:], [[2, 2, 2], [0, 0, 0]])


def test_a_result_whose_shape_depends_on_data_is_refused():
    class Positives(ag.Operation):
        def evaluate(self, xp, x):
            return x[x > 0]

    with pytest.raises(ag.ShapeError, match=r"positives gave float64\[1\]"):
        ag.jit(Positives())(np.array([1.0, -1.0]))
