"""Derivatives at zeros, ties, tails and dropped branches, in both modes and on large arrays too."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import algrad as ag

NAN, INF = math.nan, math.inf
MISSING = np.array([[1.0, 2.0], [NAN, 5.0], [3.0, INF], [3.0, 4.0]])
KNOWN = np.array([True, False, False, True])

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SLOPES = {
    "dropped root": (lambda x: np.where(x > 0, np.sqrt(x), 3 * x), [9, -2, 0], [1 / 6, 3, 3]),
    "dropped overflow": (lambda x: np.where(x < 30, np.log1p(np.exp(x)), x), [0, 900], [0.5, 1]),
    "dropped quotient": (lambda x: np.where(x == 0, 1, np.sin(x) / x), [0], [0]),
    "dropped rows": (lambda x: np.where(KNOWN, MISSING @ x, 0), [1, 1], [4, 6]),
    "rows left out": (lambda x: np.exp(x @ MISSING.T)[KNOWN], [0, 0], [4, 6]),
    "unused infinity": (lambda x: np.sqrt(x)[1], [0, 16], [0, 0.125]),
    "losing infinity": (lambda x: np.max(np.log(x)), [0, 2], [0, 0.5]),
    "clipped logarithm": (lambda x: np.maximum(np.log(x), -5), [0, 2], [0, 0.5]),
    "power zero": (lambda x: x ** np.arange(3), [0, 0, 0], [0, 1, 0]),
    "base zero": (lambda x: 0.0**x, [2], [0]),
    "three-way tie": (np.max, [4, 1, 4, 4], [1 / 3, 0, 1 / 3, 1 / 3]),
    "tie of a pair": (lambda x: np.minimum(x[0], x[1]), [2, 2], [0.5, 0.5]),
    "kinks": (lambda x: abs(x) + ag.Eval().relu(x), [0, -3], [0, -1]),
    "tanh tail": (np.tanh, [25, -800], [4 * math.exp(-50), 0]),
    "sigmoid tail": (ag.Eval().sigmoid, [40, -800], [math.exp(-40), 0]),
    "textbook sigmoid": (lambda x: 1 / (1 + np.exp(-x)), [-800, 0], [0, 0.25]),
    "expm1 tail": (np.expm1, [-50], [math.exp(-50)]),
    "tiny ratio": (lambda x: x[0] / x[1], [1e-180, 2e-180], [5e179, -2.5e179]),
    "impossible event": (lambda x: np.logaddexp(x, -INF), [0.5], [1]),
    "huge logarithms": (lambda x: np.logaddexp(x[0], x[1]), [-1e12, -1e12], [0.5, 0.5]),
    "a true infinity": (np.sqrt, [0], [INF]),
}
CURVATURES = {
    "series patch": (lambda x: np.where(x * x < 1e-8, 1 + x * x / 6, np.expm1(x) / x), 0, 1 / 3),
    "exact fit": (lambda x: (np.exp(x) - 1) ** 2, 0, 2),
    "squared abs": (lambda x: abs(x) ** 2 + abs(x) * abs(x), 0, 4),
    "scaled abs": (lambda x: np.exp(-((abs(x) / 2) ** 2)) + 0.5 * 3 * abs(x) * abs(x), 0, 2.5),
    "scaled abs elsewhere": (lambda x: (abs(x) * x) ** 2, -2, 48),
    "scaled huge abs": (lambda x: (abs(x * 1e200) / 1e200) ** 2, 1, 2),
    "saturated tanh": (np.tanh, 750, 0),
    "zero base": (lambda x: np.array([0.0, 3.0]) ** x, 2, 9 * math.log(3) ** 2),
}


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("name", SLOPES)
def test_slopes(name, mode):
    f, x, expected = SLOPES[name]
    slope = ag.jacobian(lambda x: np.sum(f(x)), mode=mode)
    assert_allclose(slope(np.array(x, float)), expected)
    assert_allclose(ag.grad(lambda x: np.sum(f(x)))(np.array(x, float)), expected)


@pytest.mark.parametrize("name", CURVATURES)
def test_curvatures(name):
    f, x, expected = CURVATURES[name]
    for inner in ("forward", "reverse"):
        for outer in ("forward", "reverse"):
            second = ag.jacobian(ag.jacobian(lambda x: np.sum(f(x)), mode=inner), mode=outer)
            assert_allclose(second(np.float64(x)), expected)


@pytest.mark.parametrize("n", [5, 5000])
def test_a_nan_that_matters_is_not_hidden(n):
    x = np.arange(float(n))
    x[1] = NAN
    for f in (np.max, lambda x: np.sum(x * x), lambda x: x @ x, lambda x: np.sum(np.tanh(x))):
        assert not np.isfinite(ag.grad(f)(x)[1])


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2), -1])
@pytest.mark.parametrize("ties", [False, True])
def test_large_reductions(axis, ties):
    x = np.random.default_rng(0).normal(size=(130, 33, 40))
    x = np.round(x) if ties else x
    weights = np.cos(x.sum(axis))
    value, found = ag.value_and_grad(lambda x: np.sum(weights * (x.max(axis) + x.sum(axis))))(x)
    wins = x == x.max(axis, keepdims=True)
    spread = np.cos(x.sum(axis, keepdims=True))
    assert_allclose(value, np.sum(weights * (x.max(axis) + x.sum(axis))))
    assert_allclose(found, spread * (1 + wins / wins.sum(axis, keepdims=True)), atol=1e-9)


def test_large_tanh():
    x = np.linspace(-300, 300, 2001)
    assert_allclose(ag.grad(lambda x: np.tanh(x).sum())(x), np.cosh(x) ** -2, rtol=1e-13)


def test_a_rule_of_the_users_never_sees_a_nan_that_zero_should_have_beaten():
    clean = ag.custom_vjp(lambda x: x)
    clean.defvjp(lambda x: (x, None), lambda _, t: (np.nan_to_num(t),))

    def f(x):
        y = clean(x)
        return np.sum(np.where(y > 0, np.sqrt(y), 3 * y))

    assert_allclose(ag.grad(f)(np.array([-1.0, 4.0])), [3, 0.25])


@pytest.mark.parametrize(
    ("f", "order"),
    [
        (lambda x: np.sqrt(x) ** 2, 1),
        (lambda x: np.sign(x) * abs(x), 1),
        (lambda x: np.cbrt(x**3), 1),
        (lambda x: ag.Eval().relu(x) - ag.Eval().relu(-x), 1),
        (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))), 2),
        (lambda x: np.where(x == 0, 1, np.sin(x) / x), 2),
        (lambda x: np.sqrt(np.sum(x**2)) ** 2, 2),
        (lambda x: np.cos(abs(x)), 2),
    ],
)
def test_the_cases_that_the_manual_admits_to(f, order):
    assert (ag.grad if order == 1 else ag.hessian)(f)(0.0) == 0


def test_extremes_of_many_short_rows():
    x = np.random.default_rng(0).normal(size=(30, 20, 5))
    x[3, 4, 2] = np.nan
    np.testing.assert_array_equal(ag.Eval().max(x, -1), x.max(-1), strict=True)
    np.testing.assert_array_equal(ag.Eval().min(x, 2, True), x.min(2, keepdims=True), strict=True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("transform", [lambda f: f, ag.jit], ids=["eager", "jit"])
def test_zero_wins_term_by_term_in_a_matrix_product(transform, seed):
    draw = np.random.default_rng(seed).choice
    edges = [0, 0, 0, 1, -2, np.inf, -np.inf] + [np.nan] * (seed % 2)
    a, b = draw(edges, (9, 3)), draw(edges, (3, 9))
    with np.errstate(all="ignore"):
        left, right = a[:, :, None], b[None]
        expected = np.where((left == 0) | (right == 0), 0, left * right).sum(1)
        np.testing.assert_array_equal(transform(ag.Eval().chain_matmul)(a, b), expected)
