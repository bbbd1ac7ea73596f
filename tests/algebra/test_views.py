"""Writes, views and aliases mean what they mean in NumPy, or are refused."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
import algrad.numpy as anp

X = np.arange(1.0, 7.0).reshape(2, 3) / 4


def scalar_rebinds(x):
    s = alias = x[0, 0]
    s += x[1, 1]
    return s * alias


def indexing_a_scalar_copies_it(x):
    s = x.sum()
    a, t = s[...], s.T
    a *= s
    t += 1
    return a + 2 * s + 3 * t


def view_outlives_writes(x):
    y = x * x
    row, column = y[1], y.T[2]
    y[1, 2] = x[0, 0] * row[0]
    column *= row[:2]
    return y * row


def overlapping_shift(x):
    y = x.flatten()
    y[1:] = y[:-1]
    y[1:] *= y[:-1]
    return y


def swap_rows(x):
    y = x * x
    y[0], y[1] = y[1], y[0]  # as in NumPy, this does not swap: the right side holds views
    y[:, [0, 1]] = y[:, [1, 0]]
    return y


def repeated_writes(x):
    y = np.zeros_like(x[0])
    y[[0, 0, 2]] = x[0]
    y[[1, 1]] += x[1, :2]
    np.add.at(y, [2, 2], x[1, 1:] ** 2)
    return y


def masked_writes(x):
    y = x.copy()
    y[X > 0.6] = x[X < 1.1] ** 2
    y[y > 0.9] = x[0, 0]
    return y


def saved_then_overwritten(x):
    y = x + 1
    z = np.exp(y[0]) * y
    y[:] = 0
    return z + y


def through_a_reshape(x):
    y = x.copy()
    y.reshape(-1)[::2] *= x[1]
    return y


def created_by_the_drop_in(x):
    y = anp.zeros((2, 2))
    row = y[0]
    y[:, 1] = x[:, 0] ** 2
    row += anp.array([x[0, 1], 2.0])
    return y @ y


def complex_parts(x):
    z = x + 0j
    z.imag = x * x
    z.real[0] *= x[1]
    return z * z


@pytest.mark.parametrize(
    "f",
    [
        scalar_rebinds,
        indexing_a_scalar_copies_it,
        view_outlives_writes,
        overlapping_shift,
        swap_rows,
        repeated_writes,
        masked_writes,
        saved_then_overwritten,
        through_a_reshape,
        created_by_the_drop_in,
        complex_parts,
    ],
)
def test_the_value_is_numpys_and_the_derivative_is_that_values(f):
    assert_allclose(ag.vjp(f, X)[0], f(X))
    assert_allclose(ag.jit(f)(X), f(X))
    assert_allclose(ag.vmap(f)(np.stack([X, X / 3])), [f(X), f(X / 3)])
    ag.check_gradients(f, X, order=2)


def layout_decides(x):
    y = np.sin(x.T)
    y.ravel()[0] = 0
    return y


def into_a_broadcast(x):
    np.broadcast_to(x + 1, (2, 2, 3))[0] = 0


def complex_into_real(x):
    (x + 1)[0] = 1j * x[0]


@pytest.mark.parametrize(
    ("f", "words"),
    [(layout_decides, "layout"), (into_a_broadcast, "read-only"), (complex_into_real, "imaginary")],
)
def test_refusals(f, words):
    with pytest.raises(TypeError, match=words):
        ag.vjp(f, X)


@pytest.mark.parametrize("derive", [ag.grad, lambda f: lambda x: ag.jvp(f, (x,), (x,))[1]])
def test_filling_an_array_makes_no_copy_for_each_item(derive, monkeypatch):
    def f(x):
        y = np.ones_like(x)
        for i in range(1, 50):
            y[i] = y[i - 1] * x[i]
        return y[49]

    copies, array = [], np.array
    monkeypatch.setattr(
        np, "array", lambda x, *a, **k: copies.append(np.size(x)) or array(x, *a, **k)
    )
    assert np.sum(derive(f)(np.ones(1000))) == 49
    assert copies.count(1000) <= 4


def test_a_matrix_used_on_every_step_is_kept_once():
    w = np.eye(200)

    def f(h):
        for _ in range(200):
            h = w @ h
        return h.sum()

    tracemalloc.start()
    found = ag.grad(f)(np.ones(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, np.ones(200))
    assert peak < 5 * w.nbytes
