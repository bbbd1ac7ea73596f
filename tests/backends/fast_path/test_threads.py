from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import algrad as ag
from algrad.backends.fast_path import threads

X = np.random.default_rng(0).normal(size=(301, 401))


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("ALGRAD_NUM_THREADS", "3")
    monkeypatch.setattr(threads, "SMALLEST", 2**16)
    monkeypatch.setattr(threads, "PART", 2**14)


@pytest.mark.parametrize("x", [X, X.T, X[::-1], X[:, 1:], np.float32(X), X.reshape(7, 43, -1).T])
def test_any_layout_gives_numpys_result(x):
    assert_allclose(ag.Eval().exp(x), np.exp(x), rtol=1e-6, strict=True)


def test_errstate_reaches_the_threads():
    x = np.zeros(X.size)
    x[-1] = 1e3
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        ag.Eval().exp(x)


def test_several_callers_at_once():
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(ag.grad(lambda x: np.sin(x).sum()), [X] * 8))
    assert_allclose(found, [np.cos(X)] * 8)
