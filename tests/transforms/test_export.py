"""Exported source computes what the function does, with NumPy alone."""

import inspect
import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from every_case import CASES, derivatives_of
from formulas import SIZES, arguments, exported
from numpy.testing import assert_allclose
from random_matrix_programs import random_loss

import algrad as ag
from algrad.algebra.trees import leaves_of, tree_map
from algrad.errors import ArgumentError, NeedsDataError, UnsupportedError
from algrad.transforms.export.expressions import HELPERS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_same(found, expected):
    for got, want in zip(leaves_of(found), leaves_of(expected), strict=True):
        assert_allclose(
            got, want, rtol=1e-6 if np.result_type(want) == "f4" else 1e-10, atol=1e-12, strict=True
        )


def test_a_gradient_reads_as_one_would_write_it():
    def loss(w, X, y):
        return np.sum((X @ w - y) ** 2)

    source = ag.to_source(ag.grad(loss), "d", "n d", "n")
    assert source.endswith("    return chain_matmul(X.T, 2 * (X @ w - y))\n")


def test_numpys_own_functions_are_called_by_name():
    source = ag.to_source(lambda x: np.sin(np.exp(np.tanh(np.log(np.sqrt(x))))), "n")
    assert source.count("def ") == source.count("import ") == 1


def test_it_runs_without_algrad_or_scipy(tmp_path):
    def loss(w):
        return np.sum(w * scipy.special.erf(w)) + np.sum(
            np.linalg.eigvalsh(np.outer(w, w) + np.diag(w)) ** 2
        )

    w = np.array([0.5, -1.0, 2.0])
    (tmp_path / "model.py").write_text(ag.to_source(ag.grad(loss), w))
    script = "import sys, numpy; sys.modules.update(algrad=None, scipy=None); import model\n"
    script += f"print(*model.loss(numpy.array({w.tolist()})))"
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert_allclose(np.array(run.stdout.split(), float), ag.grad(loss)(w))


NO_SOURCE = "callback", "deferred", "eigsh", "loop_pullback", "nonzero", "sparse_solve"
# Tracing never gives the operations that the compiler makes for itself.
TRACED = [case for case in CASES if not type(case.op).__module__.startswith("algrad.compiler")]


@pytest.mark.parametrize("case", TRACED, ids=lambda case: case.op.name)
def test_every_operation_and_its_derivatives_are_exported(case):
    for f in case.op, derivatives_of(case):
        if case.op.name in NO_SOURCE or (case.op.name == "while_loop" and f is not case.op):
            with pytest.raises((UnsupportedError, NeedsDataError)):
                exported(lambda *args, f=f: f(*args), *case.args)
        else:
            function = exported(lambda *args, f=f: f(*args), *case.args)
            assert_same(function(*case.args), f(*case.args))


@pytest.mark.parametrize("seed", range(100, 130))
def test_random_gradients_with_named_sizes_work_at_any_size(seed):
    loss, specs, _ = random_loss(seed, steps=8)
    function = exported(ag.value_and_grad(loss), *specs)
    for sizes in SIZES:
        args = arguments(loss, specs, sizes).values()
        assert_same(function(*args), ag.value_and_grad(loss)(*args))


def test_zero_wins():
    def loss(w, X):
        return np.sum(np.where(np.isnan(X[:, 0]), 0, X @ w)) + np.sum(
            np.where(w > 0, np.sqrt(w), 0)
        )

    gradient = exported(ag.grad(loss), "d", "n d")
    assert gradient(np.array([4.0, -1.0]), np.array([[np.nan, np.inf], [1, 2]])).tolist() == [
        1.25,
        2,
    ]


EDGES = [0.0, 1.5, -2.0, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kind", HELPERS, ids=lambda kind: kind.name)
def test_each_helper_agrees_with_evaluate_at_zeros_infinities_and_nan(kind, dtype):
    namespace = {"np": np, "math": math}
    exec(HELPERS[kind], namespace)
    helper = namespace[kind.name]
    arity = len(inspect.signature(helper).parameters)
    pairs = np.array(list(itertools.product(EDGES, repeat=2)), dtype)
    if kind.name == "chain_matmul":
        twisted = pairs + 1j * np.isfinite(pairs[::-1]).astype(dtype)
        cases = [(pairs, pairs.T), (twisted, pairs.T), *itertools.product(pairs, repeat=2)]
    else:
        cases = [pairs.T[:arity], *pairs[:, :arity]]
    for args in cases:
        assert_same(np.asarray(helper(*args)), np.asarray(kind().evaluate(np, *args)))


def test_an_infinite_term_stays_infinite_beside_a_zero():
    gradient = exported(ag.grad(lambda w, x, c: np.sum(c * (x @ w))), "1", "2 1", "2")
    assert gradient(np.ones(1), np.full((2, 1), np.inf), np.array([0.0, 1.0])).tolist() == [np.inf]


def test_precision_is_kept():
    def loss(w, scale):
        return np.mean(np.tanh(scale * w) / 3) + np.sum(np.maximum(w, 0.5)) / np.float32(2)

    w = np.float32([0.1, 0.9])
    for spec in w, "float32[d]":
        assert_same(
            exported(ag.value_and_grad(loss), spec, 2.0)(w, 2.0), ag.value_and_grad(loss)(w, 2.0)
        )


def test_loops_stay_loops():
    def loss(w, xs):
        last, rows = ag.scan(lambda h, x: (np.tanh(h * w + x), h), 0.0, xs)
        return ag.cond(last > 0, lambda: last, lambda: np.sum(rows))

    source = ag.to_source(ag.grad(loss), "", "n")
    assert source.count("range(n)") == 2
    for xs in np.linspace(-1, 1, 7), np.linspace(1, -1, 4):
        assert_same(exported(ag.grad(loss), "", "n")(0.5, xs), ag.grad(loss)(0.5, xs))


def test_trees_go_in_and_come_out():
    model = ag.nn.Sequential(ag.nn.Linear(2, 3, rng=np.random.default_rng(0)), np.tanh)
    params, x = {"model": model, "it's": [2.0]}, np.ones(2)
    gradient = ag.grad(lambda p, x: np.sum(p["model"](x)) * p["it's"][0])
    found = exported(gradient, params, x)(params, x)
    assert_same(
        sorted(map(np.sum, leaves_of(found))), sorted(map(np.sum, leaves_of(gradient(params, x))))
    )
    assert isinstance(found["it's"], list)


def test_arguments_are_not_written_to_and_results_can_be():
    def f(x):
        y = x.copy()
        y[0] = 5
        z = y.copy()
        z[1] = 7
        return y, z, np.broadcast_to(x[0], 3)

    x = np.zeros(2)
    results = exported(f, x)(x)
    assert tree_map(np.ndarray.tolist, (x, *results)) == ([0, 0], [5, 0], [5, 7], [0, 0, 0])
    results[2][0] = 1


def test_names_that_would_shadow_are_changed():
    def chain(np, v1, abs):
        return (np.T @ np).sum() * v1 * v1.sum() + abs.__abs__()

    args = np.eye(2), np.ones(2), -3.0
    assert_same(exported(chain, "n n", "n", "")(*args), chain(*args))


def test_other_shapes_are_refused_by_the_exported_function():
    with pytest.raises(AssertionError):
        exported(lambda x: np.mean(x), np.ones(3))(np.ones(4))
    assert exported(lambda x: x[1::2], "2*k+1")(np.arange(5.0)).tolist() == [1, 3]


SCALE = 2.0


def _stretched(x):
    return SCALE * math.sqrt(4) * x


class Exp(ag.Elementwise):
    def __init__(self, shift):
        self.shift = shift

    def evaluate(self, xp, x: np.ndarray) -> np.ndarray:
        return _stretched(xp.exp(x)) + self.shift

    def slope(self, g, x, y):
        return y - self.shift


def test_a_users_operation_brings_its_evaluation_along():
    assert exported(ag.value_and_grad(lambda x: Exp(1.0)(x)), "")(0.0) == (5, 4)


@pytest.mark.parametrize("module", [__name__, "algrad.algebra.operations.analytic"])
def test_expand_comes_before_a_copy_wherever_an_operation_is_defined(module):
    members = {"__module__": module, "expand": lambda self, g, x: 4 * g.exp(x) + self.shift}
    op = type("Exp", (Exp,), members)(1.0)
    assert ag.to_source(lambda x: op(x), "n").endswith("return 4 * np.exp(x) + 1.0\n")


def test_what_cannot_be_exported_says_why():
    with pytest.raises(ArgumentError, match="Make that array an argument"):
        ag.to_source(lambda x: x * np.linspace(0, 1, 20_000), "")
    with pytest.raises(ArgumentError, match="tells the size"):
        ag.to_source(np.sum, "n*k")
    with pytest.raises(ArgumentError, match="cannot be called np"):
        ag.to_source(np.sum, "np")
