import itertools

import numpy as np
import pytest
from compiled import assert_compiles

import algrad as ag
from algrad.algebra.operations.analytic import Exp
from algrad.compiler.emit.loops import vector_width
from algrad.compiler.llvm import ir, targets
from algrad.compiler.lowering.kernels import Apply, Kernel, Load, Place

RNG = np.random.default_rng(0)


def everything(x, picks):
    y = np.zeros_like(x)
    y[..., 1:] += x[..., :-1]
    np.add.at(y, (..., picks), x)
    y[..., picks[::2]] = x[..., ::2]
    sums = [np.sum(x * x, axis) for axis in (None, 0, -1)]
    return (
        y,
        x[..., ::-1] * x[..., picks],
        sums,
        x.max(-1),
        x.min(0),
        (x > 2).any(-1),
        (x < 2).all(0),
    )


@pytest.mark.parametrize(
    "shape", [(1,), (3,), (13,), (67,), (7, 5), (3, 2, 37), (300_001,), (701, 301)]
)
def test_rows_of_any_length_in_one_task_or_many(shape):
    n = shape[-1]
    assert_compiles(everything, RNG.normal(size=shape), RNG.integers(-n, n, size=n))


@pytest.mark.parametrize("name", targets.runnable())
def test_older_processors(name, monkeypatch):
    monkeypatch.setattr(ir, "host", lambda: targets.runnable()[name])
    assert_compiles(everything, RNG.normal(size=(9, 45)).astype("f4"), RNG.integers(45, size=45))


def test_empty_arrays():
    def f(x):
        return x.sum(0), x.sum(1), x.sum(), np.exp(x), x.T @ x, x.max(1), np.concatenate([x, x])

    assert_compiles(f, np.ones((0, 3)))


def test_a_nan_anywhere_in_a_row_is_its_maximum():
    assert_compiles(lambda x: (x.max(1), x.min(0), x.max()), np.where(np.eye(38, 37), np.nan, 1.0))


def test_long_float32_sums_keep_their_digits():
    x = np.full((1_000_000, 5), 0.1, "f4")
    total, columns = ag.jit(lambda x: (x.sum(), x.sum(0)))(x)
    np.testing.assert_allclose([total / 5, *columns], 1e6 * float(x[0, 0]), 2e-7)


@pytest.mark.parametrize("n", [1, 5, 200_000])
def test_an_index_out_of_range_raises(n):
    def written(x, i):
        y = x.copy()
        y[i] = 1
        return y

    for f in map(ag.jit, [lambda x, i: x[i], written, ag.grad(lambda x, i: np.sum(x[i]))]):
        for bad in 4, -5, 2**62:
            with pytest.raises(IndexError, match="out of range"):
                f(np.ones(4), np.append(np.zeros(n - 1, int), bad))
        assert f(np.ones(4), np.zeros(n, int))[0] in (1, n)


def test_a_power_with_one_base_for_a_row():
    assert_compiles(lambda t, p: t[:, None] ** p, np.linspace(-1, 1, 11), np.arange(-3, 20, 0.5))


@pytest.mark.parametrize("features", ["", "+avx", "+avx,+avx512f"])
@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")])
def test_a_vector_is_never_longer_than_its_row(features, dtype):
    target = targets.Target("x86_64", "", features)
    for n, calls in itertools.product(range(2, 140), (0, 1, 4, 6)):
        body = Load(Place(0, dtype, 0, (n, 1))), *[Apply(Exp, (0,), (dtype,), dtype)] * calls
        assert vector_width(Kernel((1000, n), body), target) <= n


def test_a_long_body_on_rows_just_short_of_two_vectors():
    x = RNG.normal(size=(500, 15)).astype("f4")
    assert_compiles(lambda x: np.sin(np.cos(np.tanh(np.exp(x + x[0])))), x)
