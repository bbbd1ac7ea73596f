import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag


def test_third_order():
    g = ag.Graph()
    x, y = g.variable(1.0), g.variable(0.4)
    dx = g.gradients(x * y * y, x, higher_order=True)
    dxdy = g.gradients(dx, y, higher_order=True)
    assert_allclose([dxdy.data, g.gradients(dxdy, y)], [0.8, 2.0])


def test_a_graph_over_a_graph():
    outer = ag.Graph()
    inner, x = ag.Graph(outer), outer.variable(2.0)
    v = inner.variable(x)
    assert outer.gradients(inner.gradients(v**3, v), x) == 12


def test_a_graph_over_check_gives_shapes():
    g = ag.Graph(ag.Check())
    w, x = g.variable("float32[d k]"), g.constant("float32[n d]")
    assert repr(g.gradients(np.tanh(x @ w).sum(), w)) == "<Check float32[d k]>"


def test_trees_seeds_intermediates_and_repeats():
    g = ag.Graph()
    x, unused = g.variable([1, 2]), g.variable(5.0)
    h = x * x
    found = g.gradients(h * x, {"x": [x, x], "h": h, "unused": unused}, np.array([1.0, 10.0]))
    assert_array_equal([*found["x"], found["h"]], [[3, 120], [3, 120], [1, 20]])
    assert found["unused"] == 0 and not np.shares_memory(*found["x"])


def test_threads_may_sweep_one_graph():
    g = ag.Graph()
    x = g.variable(np.arange(5000.0))
    y = np.sum(x[1:] * x[:-1] + x[1:])
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda k: g.gradients(y, x, float(k))[7], range(64)))
    assert found == [15 * k for k in range(64)]


def test_history_lives_only_as_long_as_its_values():
    g = ag.Graph()
    y = np.exp(g.variable(np.ones(3)))
    saved, z = weakref.ref(y.payload), y.sum()
    gc.disable()
    try:
        del y
        assert saved() is not None
        del z
        assert saved() is None
    finally:
        gc.enable()


def test_what_no_rule_reads_is_not_kept():
    g = ag.Graph()
    y = g.variable(np.ones(3)) + 1
    contents, z = weakref.ref(y.payload), 2 * y + 1
    del y
    assert contents() is None and z.shape == (3,)


def test_depth_and_diamonds():
    def f(x):
        for _ in range(5000):
            x = 0.5 * x + 0.5 * x
        return x

    assert ag.grad(f)(1.0) == 1


def test_mistakes():
    g = ag.Graph()
    x = g.variable(np.ones(2))
    younger = ag.Graph()
    with pytest.raises(TypeError, match="variables"):
        g.gradients(x.sum(), g.constant(1.0))
    with pytest.raises(TypeError, match="made after"):
        g.gradients(x.sum() * younger.variable(1.0), x)
    with pytest.raises(TypeError, match="made after"):
        ag.vmap(lambda k: g.gradients(k * x.sum(), x))(np.ones(3))
    with pytest.raises(TypeError, match="instance"):
        ag.Graph(ag.Eval)
    with pytest.raises(ValueError, match="read-only"):
        x.data[0] = 5
