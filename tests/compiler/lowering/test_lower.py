import numpy as np
import pytest
from compiled import assert_compiles, routine_of

import algrad as ag
from algrad.compiler.lowering.nodes import HostCall, PointwiseNode

X = np.random.default_rng(0).normal(size=(6, 7))


def test_layout_costs_nothing():
    routine = routine_of(lambda x: np.exp(x.T[1:, None, ::-2].reshape(2, 3, 3)[0, 0]), X)
    assert [node.kind.name for node in routine.nodes] == ["exp"]


def test_filling_an_array_in_a_loop_touches_each_element_a_few_times():
    def f(x):
        y = np.ones_like(x)
        for i in range(1, len(x)):
            y[i] = y[i - 1] * x[i]
        return np.sum(y)

    x = np.linspace(0.9, 1.1, 200)
    nodes = routine_of(ag.grad(f), x).nodes
    assert sum(
        np.prod(node.domain) for node in nodes if isinstance(node, PointwiseNode)
    ) < 15 * len(x)
    assert_compiles(ag.grad(f), x)


def shifted(x):
    y = 2 * x
    y[1:] = y[:-1]
    y[:, ::-1] += y
    return y


def old_and_new(x):
    y = np.sin(x)
    row, total, whole = y[2].copy(), y.sum(0), y.copy()
    y[2] = 5
    y[[0, 0, 3], 1:] = x[:3, :-1]
    return row, total * y, whole, y, y, x


@pytest.mark.parametrize("f", [shifted, old_and_new])
def test_a_write_in_place_disturbs_no_other_value(f):
    assert_compiles(f, X)


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble, np.clongdouble])
def test_numpy_runs_dtypes_that_have_no_machine_code(dtype):
    if np.dtype(dtype) in (np.float64, np.complex128):
        pytest.skip("long double is double on this platform")

    def f(x):
        return (x.T + x.T[0]).reshape(-1), x[::2], np.sum(abs(x).astype(float) ** 2)

    x = np.abs(9 * X).astype(dtype)
    assert any(isinstance(node, HostCall) for node in routine_of(f, x).nodes)
    assert_compiles(f, x)


def test_a_loop_may_swap_repeat_and_write_into_what_it_carries():
    def f(x):
        def step(state, row):
            a, b, c, table, total, i = state
            table[i] = row * a
            return (b, a, a[::-1], table, total + c * total, i + 1), (a, row, table[0], 1.0)

        return ag.scan(step, (x[0], x[1], x[2], np.zeros_like(x), x[3] / 9, 0), x, reverse=True)

    assert_compiles(f, X)
