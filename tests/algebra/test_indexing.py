"""Any index that NumPy takes reads and writes the same elements, and any other is refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag

X = np.arange(24.0).reshape(2, 3, 4)
SHAPES = arrays.array_shapes(min_dims=0, max_dims=2, max_side=2)
ENTRIES = st.one_of(
    st.integers(-3, 3),
    st.slices(4),
    st.sampled_from([None, ..., True, False, [], [0, 1], np.int8(1)]),
    arrays.arrays(int, SHAPES, elements=st.integers(-2, 2)),
    arrays.arrays(bool, st.sampled_from([(2,), (3,), (4,), (2, 3), (3, 4)])),
)


@settings(max_examples=400)
@given(st.lists(ENTRIES, max_size=4).map(tuple))
def test_reads_and_writes(key):
    def written(x, v):
        y = x.copy()
        y[key] = v
        return y

    dry = ag.Check().variable(X)
    try:
        picked = X[key]
    except IndexError:
        for read in (lambda: ag.vjp(lambda x: x[key], X), lambda: dry[key]):
            with pytest.raises(ag.ShapeError):
                read()
        return
    y, pullback = ag.vjp(lambda x: x[key], X)
    assert_array_equal(y, picked, strict=True)
    assert dry[key].shape == picked.shape
    counts = np.bincount(picked.ravel().astype(int), minlength=24).reshape(X.shape)
    assert_array_equal(pullback(np.ones_like(y))[0], counts)

    v = -np.arange(1.0, picked.size + 1).reshape(picked.shape)
    y, pullback = ag.vjp(written, X, v)
    assert_array_equal(y, written(X, v))
    assert_array_equal(pullback(np.ones_like(X))[0], counts == 0)
    assert_array_equal(pullback(np.ones_like(X))[1], np.isin(v, y))


def test_many_short_rows():
    rng = np.random.default_rng(0)
    table, rows, weights = rng.normal(size=(7, 3)), rng.integers(-7, 7, 2000), rng.normal(size=2000)
    value, found = ag.value_and_grad(lambda t: np.sum(t[rows][:, 1:] ** 2 * weights[:, None]))(
        table
    )
    totals = np.bincount(rows % 7, weights)[:, None]
    assert_allclose(value, np.sum(table[:, 1:] ** 2 * totals))
    assert_allclose(found, 2 * table * totals * [0, 1, 1])
