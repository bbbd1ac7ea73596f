"""Exact arithmetic: against closed forms, SymPy and floats, and that it never rounds."""

import math
from fractions import Fraction as F

import numpy as np
import pytest
import sympy
from every_case import CASES, derivatives_of
from numpy.testing import assert_allclose

import algrad as ag
from algrad.algebra.trees import leaves_of, tree_map
from algrad.backends.exact.numbers import InexactError, number


def exact(x):
    return np.frompyfunc(F, 1, 1)(np.asarray(x, object))


def assert_exactly(found, expected):
    assert np.shape(found) == np.shape(expected)
    assert {type(e) for e in np.asarray(found, object).flat} <= {F}
    assert np.all(found == expected)


X = exact([F(1, 3), F(-2, 7), 5])
HILBERT = np.array([[F(1, i + j + 1) for j in range(4)] for i in range(4)])


def test_integers_stay_integers():
    g = ag.Graph(ag.Exact())
    a = g.variable(3)
    for y, slope in [(a + a * a, 7), (a**40, 40 * 3**39), (g.constant(1), 0)]:
        found = g.gradients(y, a)
        assert (type(found), found) == (int, slope)


def test_an_integer_variable_keeps_its_derivative_beside_an_integer_array():
    g = ag.Graph(ag.Exact())
    a = g.variable(3)
    assert g.gradients(np.sum(a * np.array([1, 2**62])) * a, a) == 6 * (1 + 2**62)


def test_a_whole_result_does_not_truncate_a_fractional_exponent():
    g = ag.Graph(ag.Exact())
    a = g.variable(4)
    assert g.gradients(a ** F(1, 2), a) == F(1, 4)


def test_a_fraction_gives_a_fraction():
    assert_exactly(ag.grad(lambda a: a + a * a)(F(1, 3)), F(5, 3))
    assert_exactly(ag.grad(lambda a: 2 * a)(F(1, 3)), 2)
    assert_exactly(ag.grad(lambda a: 1.0)(F(1, 3)), 0)


def test_integers_do_not_wrap_around():
    g = ag.Exact()
    assert g.square(np.array([2**40]))[0] == 2**80
    assert g.sum(np.full(4, 2**62)) == 2**64


def test_it_conforms():
    needed = "add divide maximum abs where sum max matmul getitem setitem concat"
    assert "exp" not in ag.check_algebra(ag.Exact(), operations=needed.split())


def cubes(x):
    return np.sum(x**3) / 3


def by_scan(x):
    return ag.scan(lambda total, x: (total + x**3 / 3, None), 0, x)[0]


custom = ag.custom_vjp(cubes)
custom.defvjp(lambda x: (cubes(x), x), lambda x, t: (t * x**2,))

SQUARES = {
    "grad": ag.grad(cubes),
    "jvp": lambda x: ag.jvp(lambda x: x**2 / 2, (x,), (x,))[1],
    "vjp": lambda x: ag.vjp(lambda x: 0.5 * x**2, x)[1](x)[0],
    "forward": ag.jacobian(cubes, mode="forward"),
    "reverse": ag.jacobian(cubes, mode="reverse"),
    "hessian": lambda x: ag.hessian(cubes)(x) @ x / 2,
    "hvp": lambda x: ag.hvp(cubes)(x, x / 2),
    "vmap": ag.vmap(ag.grad(cubes)),
    "jit": ag.jit(ag.grad(cubes)),
    "jit alone": ag.jit(lambda x: 0.1 * x * x * 10),
    "checkpoint": ag.grad(ag.checkpoint(cubes)),
    "scan": ag.grad(by_scan),
    "scan alone": lambda x: ag.scan(lambda _, x: (0, 0.5 * x * x * 2), 0, x)[1],
    "cond": ag.vmap(ag.grad(lambda x: ag.cond(x > 0, cubes, lambda x: x * x * x / 3, x))),
    "custom_vjp": ag.grad(custom),
    "tree": lambda x: np.array(ag.grad(lambda xs: sum(x**3 for x in xs) / 3)(list(x))),
}


@pytest.mark.parametrize("name", SQUARES)
def test_every_transform(name):
    assert_exactly(SQUARES[name](X), X * X)


MODELS = [
    lambda x: np.var(x) + np.mean(x) * np.prod(x),
    lambda x: np.sum(np.sort(np.concatenate([x, x])) * np.arange(6)) + np.median(x),
    lambda x: x[np.argmin(x) + 1] * x[[0, 0, 2]].sum() + x[x > 0].sum(),
    lambda x: np.cumsum(x) @ np.cumprod(x) + np.polyval(x, x[0]),
    lambda x: np.sum(np.convolve(x, x) ** 2) + np.einsum("i,j,j->", x, x, x),
    lambda x: np.linalg.det(np.outer(x, x) + np.diag(x)) + np.trace(np.tril(np.outer(x, x))),
    lambda x: np.sum(np.clip(x, -0.1, 1.5) * abs(x) % 0.3) + np.linalg.norm(x, 1),
    lambda x: np.sum(np.where(x < np.inf, np.floor(x) * x, 0) + np.round(x) * np.pad(x, 1)[2:]),
]


@pytest.mark.parametrize("f", MODELS)
def test_numpy_code_agrees_with_floats(f):
    for transform in ag.grad, ag.hessian:
        found = transform(f)(X)
        assert {type(e) for e in found.flat} == {F}
        assert_allclose(found.astype(float), transform(f)(X.astype(float)), atol=1e-11)


def test_writes():
    def f(x):
        y = np.zeros_like(x)
        y[0] = x[1] / 3
        y[[1, 2]] += x[:2] * 0.1
        return y @ x

    assert_exactly(ag.grad(f)(X), [X[1] * F(13, 30), X[0] * F(13, 30) + X[2] / 10, X[1] / 10])


def test_linear_algebra():
    inverse = exact(sympy.Matrix(HILBERT).inv().tolist())
    value, gradient = ag.value_and_grad(np.linalg.det)(HILBERT)
    assert_exactly(value, F(1, 6048000))
    assert_exactly(gradient, value * inverse.T)
    ones = np.ones(4)
    value, gradient = ag.value_and_grad(lambda a: np.linalg.solve(a, ones).sum())(HILBERT)
    assert_exactly(value, 16)
    assert_exactly(gradient, -np.outer(inverse.sum(0), inverse.sum(1)))
    assert_exactly(ag.vmap(np.linalg.inv)(np.stack([HILBERT, inverse])), [inverse, HILBERT])


def test_the_determinant_has_derivatives_at_a_singular_matrix():
    a, symbols = exact(np.arange(9).reshape(3, 3).tolist()), sympy.symbols("a:9")
    det, at = sympy.Matrix(3, 3, symbols).det(), dict(zip(symbols, range(9)))
    slopes = [int(det.diff(s).subs(at)) for s in symbols]
    assert_exactly(ag.grad(np.linalg.det)(a).ravel(), slopes)
    curvature = np.array(sympy.hessian(det, symbols).subs(at), int)
    assert_exactly(ag.hessian(np.linalg.det)(a).reshape(9, 9), curvature)
    with pytest.raises(np.linalg.LinAlgError):
        ag.jit(np.linalg.inv)(a)


def test_roots_and_special_points():
    assert_exactly(ag.grad(np.sqrt)(F(4, 9)), F(3, 4))
    assert_exactly(ag.grad(lambda x: x ** F(2, 3))(F(8)), F(1, 3))
    assert_exactly(ag.grad(np.linalg.norm)(exact([3, 4])), [F(3, 5), F(4, 5)])
    assert_exactly(ag.grad(ag.grad(ag.grad(np.tan)))(F(0)), 2)
    assert ag.Exact().sqrt(10**400) == 10**200


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (np.exp, r"exp\(1/3\)"),
        (np.sqrt, "irrational"),
        (lambda x: np.sqrt(-x), "not real"),
        (lambda x: 1 / (x - x), "divides by zero"),
        (lambda x: x * math.pi, "3.14159"),
        (lambda x: x + np.inf, "inf"),
        (lambda x: np.exp2(3 * x), "0.693"),
        (lambda x: (x * 1j).real, "1j"),
        (lambda x: x ** (10**12), "bits"),
        (lambda x: np.linalg.eigvalsh(x * np.eye(2))[0], "eigh"),
    ],
)
def test_what_is_not_exact_says_so(f, words):
    with pytest.raises(InexactError, match=rf"Exact(?s:.*){words}(?s:.*)test_exact"):
        ag.grad(lambda x: f(x))(F(1, 3))


@pytest.mark.parametrize(
    ("x", "meant"),
    [
        (0.1, F(1, 10)),
        (1 / 3, F(1, 3)),
        (1e-30, F(1, 10**30)),
        (2.0**-60, F(1, 2**60)),
        (1e23, 10**23),
    ],
)
def test_a_float_counts_as_what_it_was_written_for(x, meant):
    assert number(x) == meant


def test_measured_floats_are_refused():
    for x in np.random.default_rng(0).normal(size=(4, 25)) * [[1e-3], [1], [1e3], [1e6]]:
        with pytest.raises(InexactError):
            ag.Exact().constant(x)


def test_an_operation_of_the_user_is_exact_or_refused():
    class Halved(ag.Elementwise):
        def evaluate(self, xp, x):
            return 0.5 * xp.abs(x)

    class Rounding(ag.Elementwise):
        def evaluate(self, xp, x):
            return np.asarray(x, float)

    assert_exactly(Halved()(X), abs(X) / 2)
    with pytest.raises(InexactError, match=r"Exact .* rounding"):
        Rounding()(X)


REAL_CASES = [
    case
    for case in CASES
    if any(np.ndim(x) and x.dtype.kind == "f" for x in case.args)
    and not any(map(np.iscomplexobj, case.args))
]
EXACT = """add divide pow remainder chain relu where sum max prod cumprod cummax recurrence sort
    sort_like convolve update gather scatter matmul solve solve_triangular inv det cofactors cond"""


def test_every_operation_is_exact_or_refused():
    done = set()
    for case in REAL_CASES:
        is_float = [
            isinstance(x, np.ndarray | np.floating) and x.dtype.kind == "f" for x in case.args
        ]
        floats = [np.round(x * 1024) / 1024 if f else x for x, f in zip(case.args, is_float)]
        fractions = [exact(x) if f else x for x, f in zip(floats, is_float)]
        for f in case.op, derivatives_of(case):
            try:
                found = f(*fractions)
            except InexactError:
                break
            assert not any(isinstance(e, float) for y in leaves_of(found) for e in np.ravel(y))
            tree_map(
                lambda a, b: assert_allclose(np.array(a, float), b, atol=1e-9), found, f(*floats)
            )
        else:
            done.add(case.op.name)
    assert set(EXACT.split()) <= done
