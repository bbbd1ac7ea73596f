"""Devices that lack float64, as Apple's GPUs do, and a library that fails silently, as CuPy does.

Neither is at hand, so each is simulated from what its documentation says.
"""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from far_arrays import LIBRARIES, Strict, Torch
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
from algrad import nn
from algrad.algebra.trees import leaves_of
from algrad.backends.devices import linalg

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(6, 4)).astype("f4"), np.array([3, 0, 1, 1, 2, 0])


class StrictSingle(Strict):
    exits = "__array__", "__buffer__", "__dlpack__", "to_device"  # `fit` reads its loss

    def __init__(self):
        super().__init__("no_float64")


class TorchSingle(Torch):
    exits = "__array__", "__dlpack__", "numpy", "tolist", "cpu"

    @contextmanager
    def sealed(self):
        from torch.utils._python_dispatch import TorchDispatchMode

        doubles = self.xp.float64, self.xp.complex128

        class NoDoubles(TorchDispatchMode):
            def __torch_dispatch__(self, function, types, args=(), kwargs=None):
                y = function(*args, **(kwargs or {}))
                if getattr(y, "dtype", None) in doubles:
                    raise TypeError("the MPS framework doesn't support float64")
                return y

        with super().sealed(), NoDoubles():
            yield


SINGLE = pytest.mark.parametrize(
    "library", [StrictSingle, pytest.param(TorchSingle, marks=pytest.mark.torch)]
)


def agrees(library, f, *args):
    for got, want in zip(leaves_of(library().run(f, *args)), leaves_of(f(*args)), strict=True):
        assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


LOSSES = {
    "labels": (nn.cross_entropy, LABELS),
    "probabilities": (nn.cross_entropy, nn.softmax(-X)),
    "booleans": (nn.binary_cross_entropy, X[::-1] > 0),
    "integers": (nn.squared_error, np.arange(24).reshape(6, 4)),
    "floats": (nn.absolute_error, -X),
}


@SINGLE
@pytest.mark.parametrize("name", LOSSES)
def test_a_float32_loss_needs_no_float64(library, name):
    loss, targets = LOSSES[name]
    for f in loss, ag.grad(loss), ag.jit(ag.value_and_grad(loss)):
        agrees(library, f, X, targets)


LAYERS = {
    "activations": lambda: nn.Sequential(
        nn.relu, nn.elu, nn.leaky_relu, nn.silu, nn.softplus, lambda x: nn.gelu(x, True), nn.softmax
    ),
    "norms": lambda: nn.Sequential(nn.LayerNorm(4), nn.BatchNorm(3)),
    "images": lambda: nn.Sequential(
        nn.Conv2d(2, 2, 3, padding=1, rng=RNG), nn.MaxPool2d(2, padding=1), nn.AvgPool2d(2)
    ),
    "recurrent": lambda: nn.Sequential(nn.LSTM(4, 3, rng=RNG), nn.GRU(3, 2, rng=RNG)),
    "attention": lambda: nn.MultiHeadAttention(4, 2, causal=True, rng=RNG),
}


@SINGLE
@pytest.mark.parametrize("name", LAYERS)
def test_a_float32_layer_needs_no_float64(library, name):
    f = ag.value_and_grad(lambda x, model: np.mean(np.sin(model(x))))
    agrees(library, f, X.reshape(2, 3, 4), nn.astype(LAYERS[name](), "f4"))


OPTIMISERS = [
    nn.SGD(nn.exponential_decay(0.1, 0.5), momentum=0.5, clip_norm=0.1),
    nn.AdamW(nn.warmup(nn.cosine_decay(0.1, 3), 2), clip_value=0.1),
    nn.RMSprop(lambda step: 0.01 / (1 + step)),
    nn.Adagrad(weight_decay=0.1),
]


@SINGLE
@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("optimiser", OPTIMISERS, ids=lambda x: type(x).__name__)
def test_float32_training_needs_no_float64(library, optimiser, compile):
    def loss(model, x, y, training=None):
        return nn.cross_entropy(model(x, training), y)

    def fitted(model, *data):
        options = {"epochs": 2, "batch_size": 3, "compile": compile, "progress": False}
        return nn.fit(model, loss, data, optimiser, rng=np.random.default_rng(1), **options).model

    model = nn.Sequential(nn.Linear(4, 4, bias=False, rng=RNG), nn.BatchNorm(4), nn.Dropout(0.2))
    agrees(library, fitted, nn.astype(model, "f4"), X, LABELS)


@SINGLE
def test_python_numbers_and_exponents_need_no_float64(library):
    agrees(library, lambda x: ag.jit(lambda x, rate: x * (1 - rate) ** 2)(x, 0.25), X)
    agrees(library, ag.jit(np.ldexp), X, LABELS[:4])


@SINGLE
def test_an_array_that_must_be_float64_is_refused_with_advice(library):
    with pytest.raises(ag.UnsupportedError, match=r"has no float64(?s:.*)nn\.astype"):
        library().run(ag.grad(lambda x: np.sum(x * np.arange(4))), X)


class LikeCupy(Strict):
    """Its `take` wraps indices, and its solvers raise only under `cupyx.errstate`."""

    def __init__(self, monkeypatch):
        super().__init__()
        xp, take, self.mode = self.xp, self.xp.take, "ignore"
        monkeypatch.setattr(xp, "take", lambda x, i, axis=0: take(x, i % x.shape[axis], axis=axis))
        for name in "solve", "inv", "cholesky":
            monkeypatch.setattr(xp.linalg, name, self.silenced(getattr(xp.linalg, name)))
        monkeypatch.setitem(sys.modules, "cupyx", SimpleNamespace(errstate=self.errstate))
        monkeypatch.setattr(linalg, "is_cupy_namespace", lambda xp: True)

    @contextmanager
    def errstate(self, *, linalg):
        before, self.mode = self.mode, linalg
        try:
            yield
        finally:
            self.mode = before

    def silenced(self, solver):
        def call(*args):
            try:
                return solver(*args)
            except np.linalg.LinAlgError:
                if self.mode == "raise":
                    raise
                return args[-1]

        return call


@pytest.fixture
def cupy(monkeypatch):
    return LikeCupy(monkeypatch)


def written(x, i):
    y = x.copy()
    y[i] = 0
    return y


def added(x, i):
    y = x.copy()
    np.add.at(y, i, 1)
    return y


INDEXING = [
    lambda x, i: x[i],
    lambda x, i: x[i, [0, 1]],
    lambda x, i: x.T[[0, 1], i],
    lambda x, i: np.take_along_axis(x, i[:, None], 0),
    lambda x, i: ag.grad(lambda x: np.sum(x[i] ** 2))(x),
    written,
    added,
]


def under_grad(f):
    return lambda x, i: ag.grad(lambda x, i: (np.sum(x), f(x, i)), has_aux=True)(x, i)[1]


@pytest.mark.parametrize("f", INDEXING)
@pytest.mark.parametrize("transform", [ag.jit, under_grad])
def test_an_index_out_of_range_raises_where_the_library_would_wrap_it(cupy, f, transform):
    assert_array_equal(cupy.run(transform(f), X, np.array([-6, 5])), f(X, np.array([-6, 5])))
    for bad in 6, -7:
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds .* with size 6"):
            cupy.run(transform(f), X, np.array([0, bad]))


@pytest.mark.parametrize(
    "f", [np.linalg.inv, np.linalg.cholesky, lambda a: np.linalg.solve(a, a[0])]
)
def test_a_solver_that_fails_raises_where_the_library_would_not(cupy, f):
    fine = np.array([[2.0, 1.0], [1.0, 2.0]])
    assert_allclose(cupy.run(ag.jit(f), fine), f(fine))
    with pytest.raises(np.linalg.LinAlgError):
        cupy.run(ag.jit(f), np.ones((2, 2)))
    assert cupy.mode == "ignore"


def assert_a_singular_matrix_may_go_unused(far):
    def f(a):
        return np.linalg.slogdet(a)[1][0] + np.linalg.det(a)[1]

    found = far.run(ag.grad(f), np.array([np.diag([2.0, 4.0]), np.ones((2, 2))]))
    assert_allclose(found, [np.diag([0.5, 0.25]), [[1, -1], [-1, 1]]], atol=1e-12)


@LIBRARIES
def test_determinants_of_singular_matrices_have_derivatives(library):
    assert_a_singular_matrix_may_go_unused(library())


def test_determinants_of_singular_matrices_have_derivatives_on_cupy_too(cupy):
    assert_a_singular_matrix_may_go_unused(cupy)


def test_eval_takes_a_library_whose_asarray_has_no_device():
    far = Strict()
    bare = SimpleNamespace(asarray=lambda a, dtype=None: far.xp.asarray(a, dtype=dtype))
    assert_array_equal(far.get(ag.Eval(bare).add(far.put(X), np.float32(1))), X + 1)
