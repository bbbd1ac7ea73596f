"""Formulas are right, about as short as a textbook's, and ordinary SymPy objects."""

from functools import wraps
from inspect import signature

import numpy as np
import pytest
import sympy as sp
from every_case import CASES
from formulas import (
    SIZES,
    arguments,
    assert_right,
    lambdified,
    length,
    substituted,
    through_from_sympy,
)
from numpy.linalg import det, inv, norm, slogdet, solve
from numpy.testing import assert_allclose
from random_matrix_programs import random_loss, softmax

import algrad as ag
import algrad.numpy as anp
from algrad import grad, hessian, jacobian
from algrad.algebra.trees import leaves_of
from algrad.errors import ArgumentError, NeedsDataError, UnsupportedError, UsageError

SPECS = {
    **dict.fromkeys("abwx", "d"), **dict.fromkeys("ABC", "d d"), "W": "d k", "V": "k m",
    "X": "n d", "Y": "n k", "Z": "n m", "y": "n", "v": "k", "s": "", "T": "n d k", "p": "3",
    "labels": "int[n]", "u": "d+1",
}  # fmt: skip

n, d, k = sp.symbols("n d k", integer=True, positive=True)
M, H, Diag = sp.MatrixSymbol, sp.HadamardProduct, sp.DiagMatrix
A, B, C, W, X, Y = (
    M("A", d, d),
    M("B", d, d),
    M("C", d, d),
    M("W", d, k),
    M("X", n, d),
    M("Y", n, k),
)
a, b, w, x, y, v = *(M(name, d, 1) for name in "abwx"), M("y", n, 1), M("v", k, 1)
s, z = sp.Symbol("s"), sp.Dummy("z")


def specs_of(f):
    return [SPECS[name] for name in signature(f).parameters]


def formula_of(f):
    return ag.formula(f, *specs_of(f))


def each(body, matrix):
    return matrix.applyfunc(sp.Lambda(z, body))


def sigmoid(t):
    return 1 / (1 + np.exp(-t))


def least_squares(w, X, y):
    return np.sum((X @ w - y) ** 2)


def cross_entropy(w, X, y):
    return -np.mean(y * np.log(sigmoid(X @ w)) + (1 - y) * np.log(1 - sigmoid(X @ w)))


def gaussian(A, x, a):
    return (slogdet(A)[1] + (x - a) @ solve(A, x - a) + x.shape[0] * np.log(2 * np.pi)) / 2


SIGMA, E = 1 / (1 + sp.exp(-z)), each(sp.exp(z), X * W)
ONES = sp.OneMatrix(k, 1)
TEXTBOOK = {
    "least squares": (grad(least_squares), 2 * X.T * (X * w - y)),
    "its hessian": (hessian(least_squares), 2 * X.T * X),
    "quadratic form": (grad(lambda w, A: w @ A @ w), (A + A.T) * w),
    "bilinear form": (grad(lambda A, a, b: a @ A @ b), a * b.T),
    "ridge": (
        grad(lambda w, X, y, s: np.mean((X @ w - y) ** 2) + s * norm(w) ** 2),
        2 / n * X.T * (X * w - y) + 2 * s * w,
    ),
    "ridge estimate": (
        lambda X, y, s: solve(X.T @ X + s * anp.eye(X.shape[1]), X.T @ y),
        sp.Inverse(X.T * X + s * sp.Identity(d)) * X.T * y,
    ),
    "trace": (grad(lambda A, B, C: np.trace(A @ B @ A.T @ C)), C * A * B + C.T * A * B.T),
    "trace of an inverse": (grad(lambda A, B: np.trace(inv(A) @ B)), -A.I.T * B.T * A.I.T),
    "determinant": (grad(lambda A: det(A)), sp.Determinant(A) * A.I.T),
    "log det of a gram matrix": (grad(lambda X: np.log(det(X.T @ X))), 2 * X * sp.Inverse(X.T * X)),
    "gaussian": (grad(gaussian), (A.I.T - A.I.T * (x - a) * (x - a).T * A.I.T) / 2),
    "cross entropy": (grad(cross_entropy), X.T * (each(SIGMA, X * w) - y) / n),
    "newton's matrix": (
        hessian(cross_entropy),
        X.T * Diag(H(each(SIGMA, X * w), each(1 - SIGMA, X * w))) * X / n,
    ),
    "margins": (
        grad(lambda w, X, y: np.sum(np.logaddexp(0, -y * (X @ w)))),
        -X.T * H(y, each(1 / (1 + sp.exp(z)), H(y, X * w))),
    ),
    "softmax regression": (
        grad(lambda W, X, Y: -np.sum(Y * np.log(softmax(X @ W)))),
        X.T * (Diag(H(Y * ONES, each(1 / z, E * ONES))) * E - Y),
    ),
    "rayleigh quotient": (
        grad(lambda x, A: x @ A @ x / (x @ x)),
        ((A + A.T) * x - 2 * sp.Trace(x.T * A * x) / sp.Trace(x.T * x) * x) / sp.Trace(x.T * x),
    ),
    "two layers": (
        grad(lambda W, v, X, y: np.sum((np.tanh(X @ W) @ v - y) ** 2)),
        2 * X.T * H((each(sp.tanh(z), X * W) * v - y) * v.T, each(1 - sp.tanh(z) ** 2, X * W)),
    ),
    "relu": (
        grad(lambda W, X, Y: np.sum(np.maximum(X @ W, 0) * Y)),
        X.T * H(Y, each(sp.Heaviside(z), X * W)),
    ),
    "jacobian": (jacobian(lambda x, A: np.tanh(A @ x)), Diag(each(1 - sp.tanh(z) ** 2, A * x)) * A),
    "einsum": (grad(lambda A, X: np.einsum("nd,de,ne->", X, A, X)), X.T * X),
}


@pytest.mark.parametrize("name", TEXTBOOK)
def test_textbook_formulas_are_right_and_short(name):
    f, textbook = TEXTBOOK[name]
    formula = formula_of(f)
    assert_right(formula, f, specs_of(f))
    assert length(formula) <= 1.3 * length(textbook)


def test_the_simplest_are_equal_to_what_one_would_type():
    for name in "least squares", "its hessian", "quadratic form", "bilinear form":
        f, textbook = TEXTBOOK[name]
        assert formula_of(f) == textbook


def _written_to(X, w):
    X = X * w
    X[0], X[1:, 0] = w, 0
    return np.sum(X**3)


BEYOND_MATRICES = {
    "three axes": grad(lambda T, W: np.sum(np.tanh(T * W))),
    "summed over the third": grad(lambda W, T: np.sum(np.tanh(T * W))),
    "hessian in a matrix": hessian(lambda W, X, Y: np.sum((X @ W - Y) ** 2)),
    "hessian of a determinant": hessian(lambda A: det(A)),
    "labels": grad(
        lambda W, X, labels: np.sum(np.log(softmax(X @ W))[anp.arange(X.shape[0]), labels])
    ),
    "embedding": grad(lambda V, labels: np.sum(np.sin(V[labels]))),
    "differences": grad(lambda u: np.sum(np.diff(u) ** 4)),
    "every other": grad(lambda x: np.sum(x[::2] ** 3)),
    "entries": hessian(lambda p: p[0] ** 2 * np.sin(p[1]) + p[2]),
    "writes": grad(_written_to, 1),
    "regrouped": grad(lambda X: np.sum(X * np.sin(X.T.reshape(X.shape)))),
    "running sum": grad(lambda x: np.sum(np.cumsum(x) ** 2)),
    "product": grad(lambda x: np.prod(x)),
    "distances": grad(lambda W, X: np.sum(np.exp(-np.sum((X[:, None] - W.T) ** 2, -1)))),
    "constants": grad(lambda p: np.sum(np.sin(np.arange(6.0).reshape(2, 3) @ p))),
    "one element": lambda w: np.sum(w, keepdims=True),
    "a row": lambda X: np.mean(X, 0, keepdims=True),
    "a choice": grad(lambda s, w: ag.cond(s > 0.5, lambda: s * w @ w, lambda: np.log(s))),
    "a loop": grad(lambda s, p: ag.scan(lambda h, t: (np.sin(h * t + s), h), s, p)[0]),
    # Each of these once went wrong.
    "a step of a sum of steps": grad(
        lambda w: np.sum(np.sin((np.cumsum(w) < -0.2) * np.cumsum(w)))
    ),
    "a maximum after rounding": grad(lambda W, X: np.sum(np.max(abs(X @ W) + 0.01, 0) ** 2)),
    "the logarithm of a partial function": lambda x: np.log(np.exp(np.sqrt(x + 1) * x)),
    "a pole in a dropped branch": hessian(
        lambda s: np.where((s > 0.2) * s > 0.1, np.log((s > 0.2) * s), 0) ** 2
    ),
    "a dropped logarithm": grad(lambda x, a: np.sum(a * np.where(x > 0, np.log(x), 0))),
    "a root behind a relu": grad(lambda x, a: np.sum(a * np.sqrt(np.maximum(x, 0)))),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", BEYOND_MATRICES)
def test_where_matrix_notation_runs_out_the_formula_is_still_right(name):
    f = BEYOND_MATRICES[name]
    formula = formula_of(f)
    assert_right(formula, f, specs_of(f), [substituted, lambdified, through_from_sympy], SIZES[1:])
    assert sp.latex(formula).count("{") == sp.latex(formula).count("}") > 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_pole_that_sympy_works_out_in_a_dropped_branch_can_be_lambdified():
    loss, specs, _ = random_loss(1143, steps=5)
    f = hessian(loss)
    assert_right(ag.formula(f, *specs), f, specs, [lambdified, through_from_sympy])


def test_stacks_of_matrices_are_inverted_one_by_one():
    f = grad(lambda T: np.sum(slogdet(T.mT @ T + anp.eye(T.shape[2]))[1]))
    assert_right(formula_of(f), f, specs_of(f), sizes=[{"n": 2, "d": 3, "k": 2}])


def _numerical_gradient(f):
    @wraps(f)
    def gradient(first, *rest):
        steps = 1e-6 * np.eye(np.size(first)).reshape(-1, *np.shape(first))
        slopes = [(f(first + h, *rest) - f(first - h, *rest)) / 2e-6 for h in steps]
        return np.reshape(slopes, np.shape(first))

    return gradient


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_formulas_of_random_programs_agree_with_numerical_gradients(seed):
    loss, specs, source = random_loss(seed)
    formula, sizes = ag.formula(grad(loss), *specs), SIZES[seed % 2]
    arrays = arguments(loss, specs, sizes, seed)
    expected = _numerical_gradient(loss)(*arrays.values())
    for way in lambdified, through_from_sympy:
        got = way(formula, sizes, arrays).reshape(expected.shape)
        assert_allclose(got, expected, rtol=1e-5, atol=1e-6, err_msg=source)


NO_FORMULA = """across_ties argmax argmin argsort chain_convolve convolve
    deferred eig expm fft ifft irfft last_write logm lu nonzero permutation pinv qr
    rfft searchsorted share_ties solve_sylvester sort sort_like sqrtm tied untie while_loop
    callback eigsh sparse_solve eigensystem guard linear_filter loop_pullback
    qr_pivots solve_banded complex_expm expm_frechet"""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "case", [c for c in CASES if not isinstance(c.op, ag.Elementwise)], ids=lambda c: c.op.name
)
def test_each_operation_on_arrays_has_the_right_formula_or_is_refused(case):
    def f(*args):
        return case.op(*args)

    is_plain_matrix = np.ndim(case.args[:1]) == 3 and not any(map(np.iscomplexobj, case.args))
    if (
        case.op.name in NO_FORMULA.split()
        or (case.op.name == "scatter" and not case.op.add)
        or (case.op.name in ("cholesky", "eigh", "svd") and not is_plain_matrix)
        or (case.op.name == "svd" and case.op.full)
    ):
        with pytest.raises((UnsupportedError, NeedsDataError)):
            ag.formula(f, *case.args)
        return
    formulas = leaves_of(ag.formula(f, *case.args))
    arrays = {f"args{i}": np.asarray(x) for i, x in enumerate(case.args)}
    for formula, expected in zip(formulas, leaves_of(f(*case.args)), strict=True):
        if not any(map(np.iscomplexobj, case.args)) and np.isfinite(expected).all():
            got = lambdified(formula, {}, {name: x + 0 for name, x in arrays.items()})
            assert_allclose(got.reshape(np.shape(expected)), expected, atol=1e-9)


def residual(depth):
    def loss(x, A):
        for _ in range(depth):
            x = x + np.tanh(A @ x)
        return x @ x

    return loss


def test_a_deep_model_has_names_and_grows_with_its_depth():
    shallow, deep = (formula_of(grad(residual(depth))) for depth in (8, 32))
    assert length(deep) < 5 * length(shallow)
    assert max(map(length, deep.definitions.values())) < 120
    assert deep.free_symbols == {x, A}
    assert_right(deep, grad(residual(32)), ["d", "d d"], sizes=SIZES[1:])
    with pytest.raises(ArgumentError, match="without its names"):
        deep.doit()


def test_doit_writes_names_out():
    f = grad(residual(3))
    formula = formula_of(f)
    assert "x1 = tanh(z1) + x" in str(formula)
    assert "x1" not in str(formula.doit())
    assert_right(formula.doit(), f, specs_of(f), sizes=SIZES[1:])


def test_repeated_scalar_work_does_not_swell():
    def iterated(s):
        for _ in range(16):
            s = s * np.sin(s) + 0.5
        return s

    formula = formula_of(grad(iterated))
    assert length(formula) < 100 * 16
    assert_right(formula, grad(iterated), [""], sizes=SIZES[:1])


@pytest.mark.parametrize("step", [lambda s: 3.1 * s * (1 - s), lambda s: 0.9 * s * s])
def test_exact_coefficients_do_not_swell(step):
    def iterated(s):
        for _ in range(40):
            s = step(s)
        return s

    assert_right(formula_of(iterated), iterated, [""], [lambdified], SIZES[:1])


def test_too_many_operations_are_refused_before_the_function_ends():
    def endless(s):
        while True:
            s = np.sin(s)

    with pytest.raises(ArgumentError, match="2,000 operations"):
        ag.formula(endless, "")


def test_subs_takes_symbols_that_the_user_makes():
    formula = formula_of(TEXTBOOK["ridge"][0])
    assert formula.subs({s: 0, n: 2}).doit() == (X.T * (X * w - y)).subs(n, 2)


def test_trees_are_named_by_their_keys_and_arrays_describe_themselves():
    def loss(params, x, activation):
        return np.sum(activation(x @ params["W"] + params["biases"][0]))

    specs = {"W": np.ones((3, 2)), "biases": ["2"]}
    gradient = ag.formula(grad(loss), specs, "3", np.exp)
    assert {str(symbol) for symbol in gradient["W"].free_symbols} == {"W", "x", "params_biases_0"}
    assert gradient["biases"][0].shape == (2, 1)


def test_names_never_collide():
    def loss(n, i, z1):
        return residual(5)(n * i, z1)

    formula = ag.formula(grad(loss), "n", "n", "n n")
    assert {str(symbol) for symbol in formula.free_symbols} == {"n_", "i", "z1"}
    assert "z1" not in map(str, formula.definitions)


@pytest.mark.parametrize(
    ("f", "specs", "error", "words"),
    [
        (least_squares, ["d"], UsageError, "1 specs do not fit"),
        (least_squares, ["k", "n d", "n"], ag.ShapeError, "d is not k"),
        (lambda A: np.linalg.eigvals(A), ["d d"], UnsupportedError, "no operation eig"),
        (lambda T: np.linalg.eigvalsh(T), ["n d d"], UnsupportedError, "one real matrix"),
        (lambda X: np.linalg.svd(X), ["n d"], UnsupportedError, "full_matrices=False"),
        (lambda x: sum(x[i] for i in range(len(x))), ["d"], NeedsDataError, "place of a loop"),
        (lambda x: x * (len(x) > 100), ["d"], NeedsDataError, "depends on the sizes"),
        (lambda x: x * np.linspace(0, 1, 200), ["200"], ArgumentError, "an argument"),
        (
            lambda s: ag.while_loop(lambda c: c < 3, lambda c: 2 * c, s),
            [""],
            NeedsDataError,
            "a formula cannot follow a while_loop whose end depends on symbols",
        ),
        (
            grad(lambda s: ag.while_loop(lambda c: c < 3, lambda c: 2 * c, s)),
            [""],
            NeedsDataError,
            "a formula cannot follow a while_loop whose end depends on symbols",
        ),
        (lambda x: ag.scan(lambda c, t: (c * t, c), 1.0, x), ["d"], NeedsDataError, "has d steps"),
        (lambda s: s if s > 0 else -s, [""], NeedsDataError, r"np\.where"),
    ],
)
def test_what_has_no_formula_says_why(f, specs, error, words):
    with pytest.raises(error, match=words):
        ag.formula(f, *specs)
