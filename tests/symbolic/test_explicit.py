"""SymPy's scalars and matrices go through models and transforms."""

import numpy as np
import pytest
import scipy.special
import sympy as sp
from every_case import CASES
from numpy.testing import assert_allclose

import algrad as ag
from algrad.algebra.trees import leaves_of
from algrad.errors import ArgumentError, UnsupportedError, UsageError
from algrad.symbolic.numbers import exact

x, y, z = sp.symbols("x y z")
V = sp.Matrix([x, y])


def test_the_gradient_at_a_symbol_is_an_expression():
    assert ag.grad(lambda t: np.sin(t) * t**2)(x) == sp.diff(sp.sin(x) * x**2)
    assert ag.grad(ag.grad(lambda t, c: np.exp(c * t)))(x, y) == y**2 * sp.exp(x * y)


def test_the_hessian_at_a_matrix_of_symbols_is_a_matrix():
    hessian = ag.hessian(lambda v: v[0] ** 2 * np.sin(v[1]))(V)
    assert hessian == sp.hessian(x**2 * sp.sin(y), [x, y])


def test_results_come_in_the_container_that_the_arguments_came_in():
    gradient = ag.grad(lambda v: v @ v)
    assert gradient(V) == 2 * V
    assert gradient(sp.Array([x, y])) == sp.Array([2 * x, 2 * y])
    assert gradient(np.array([x, y])).tolist() == [2 * x, 2 * y]


def test_every_transform_takes_symbols():
    assert ag.jvp(np.sin, (x,), (y,)) == (sp.sin(x), y * sp.cos(x))
    assert ag.vjp(np.sin, x)[1](y) == (y * sp.cos(x),)
    assert ag.vmap(ag.grad(np.cos))(V) == -V.applyfunc(sp.sin)
    assert ag.jit(ag.grad(lambda t: t**3))(x) == 3 * x**2
    assert ag.jacobian(lambda v: v * v[::-1], mode="forward")(V) == sp.Matrix([[y, x], [y, x]])
    product = ag.grad(lambda v: ag.scan(lambda p, t: (p * t, p), 1.0, v)[0])
    assert product(sp.Matrix([x, y, z])) == sp.Matrix([y * z, x * z, x * y])


def test_a_condition_on_symbols_keeps_both_branches():
    slope = ag.grad(lambda t: ag.cond(t > 0, lambda: t**2, lambda: -t))(x)
    assert (slope.subs(x, 3), slope.subs(x, -3)) == (6, -1)


def test_a_python_branch_on_a_symbol_is_refused():
    with pytest.raises(TypeError, match="truth value"):
        ag.grad(lambda t: t if t > 0 else -t)(x)


def test_gads_style_gives_bare_expressions():
    g = ag.Symbolic()
    assert g.add(g.sigmoid(x), 0.5) == 1 / (1 + sp.exp(-x)) + sp.Rational(1, 2)
    assert g.norm2(V) == x**2 + y**2


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (0.5, sp.Rational(1, 2)),
        (np.float32(0.1), sp.Rational(1, 10)),
        (2 / 3, sp.Rational(2, 3)),
        (2 * np.pi, 2 * sp.pi),
        (np.sqrt(2 / np.pi), sp.sqrt(2 / sp.pi)),
        (-np.inf, -sp.oo),
        (0.5 + 2j, sp.Rational(1, 2) + 2 * sp.I),
        (1e-300, sp.Float(1e-300)),
    ],
)
def test_floats_become_the_numbers_that_were_meant(number, expected):
    assert exact(number) == expected


def test_recognition_moves_no_number_by_more_than_rounding():
    for number in np.random.default_rng(0).normal(size=200) * 10.0 ** np.arange(-100, 100):
        assert float(exact(number)) == pytest.approx(number, rel=1e-15, abs=0)


def test_kinks_follow_the_conventions():
    slope = ag.grad(lambda t: np.maximum(t, 0))(x)
    assert [slope.subs(x, at) for at in (-1, 0, 1)] == [0, sp.Rational(1, 2), 1]
    shares = ag.grad(np.max)(V)
    assert shares.subs({x: 1, y: 1}) == sp.Matrix([1, 1]) / 2
    assert shares.subs({x: 1, y: 2}) == sp.Matrix([0, 1])


def test_zero_wins_in_a_dropped_branch():
    slope = ag.grad(lambda t: np.where(t > 0, np.log(t), 0))(x)
    assert slope == sp.Piecewise((1 / x, x > 0), (0, True))


def test_truth_values_count_as_numbers():
    value = ag.value_and_grad(lambda v: np.sum((v > 0) * v) + np.sum((v > 0) & (v < 2)))(V)[0]
    assert value.subs({x: 1, y: 3}) == 5


def test_linear_algebra():
    A = sp.Matrix([[x, 1], [y, z]])
    assert ag.grad(np.linalg.det)(A) == A.cofactor_matrix()
    slope = ag.grad(lambda a: np.linalg.solve(a, np.ones(2))[0])(A)
    assert sp.simplify(slope[0, 0] - sp.diff(A.solve(sp.ones(2, 1))[0], x)) == 0


def test_complex_expressions_are_conjugated():
    a, b = sp.symbols("a b", real=True)
    assert sp.expand(ag.grad(lambda w: abs(w) ** 2)(a + sp.I * b)) == 2 * a + 2 * sp.I * b


def test_a_complex_value_that_happens_to_be_real_keeps_its_derivative():
    assert ag.grad(lambda t: np.imag(np.exp(1j * t)))(sp.Integer(0)) == 1


def test_it_passes_the_conformance_kit():
    assert {"matmul", "max", "relu", "setitem"} <= set(ag.check_algebra(ag.Symbolic()))


# These have no closed form, or are about the bits of a number, which a symbol does not have.
NO_FORM = """across_ties argmax argmin argsort chain_convolve convolve eig eigh expm fft
    ifft irfft logm lu nextafter pinv qr rfft searchsorted share_ties solve_sylvester sort
    sort_like spacing sqrtm svd tied untie complex_expm expm_frechet relaxed
    callback eigsh sparse_solve eigensystem linear_filter qr_pivots solve_banded"""


def _as_sympy(array):
    if np.asarray(array).dtype.kind not in "fc":
        return array
    return np.frompyfunc(sp.sympify, 1, 1)(np.asarray(array, object))


def _as_numbers(array):
    def number(e):
        return complex(bool(e)) if isinstance(e, sp.logic.boolalg.Boolean) else complex(e)

    return np.vectorize(number, [complex])(np.asarray(array, object))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op.name)
def test_each_operation_agrees_with_numpy_or_is_listed_as_refused(case):
    args = list(map(_as_sympy, case.args))
    if case.op.name in NO_FORM.split():
        with pytest.raises(UnsupportedError, match=r"Symbolic|symbols"):
            ag.Symbolic().bind(case.op, *args)
        return
    with np.errstate(all="ignore"):
        expected = leaves_of(case.op(*case.args))
    found = leaves_of(ag.Symbolic().bind(case.op, *args))
    for got, want in zip(found, expected, strict=True):
        is_defined = np.isfinite(want)
        assert_allclose(
            _as_numbers(np.where(is_defined, got, 0)), np.where(is_defined, want, 0), 1e-8, 1e-12
        )


def test_special_functions_stay_whole():
    assert ag.value_and_grad(scipy.special.erf)(x) == (sp.erf(x), sp.erf(x).diff())


class Softplus(ag.Elementwise):
    def evaluate(self, xp, x):
        return xp.logaddexp(0.0, x)

    def slope(self, g, x, y):
        return g.sigmoid(x)


class Exp(ag.Elementwise):
    """Opaque, and with the name of a built-in operation."""

    def evaluate(self, xp, x):
        return 2 * np.exp(np.asarray(x, float))

    def slope(self, g, x, y):
        return y


def test_a_users_operation_is_seen_through_or_else_named():
    assert ag.value_and_grad(Softplus())(x)[0] == sp.log(1 + sp.exp(x))
    slope = ag.grad(Exp())(x)
    assert float(slope.subs(x, 1).evalf()) == pytest.approx(2 * np.e)
    assert sp.lambdify(x, slope)(1.0) == pytest.approx(2 * np.e)


def test_what_is_too_large_is_refused():
    def swelling(t):
        for _ in range(60):
            t = t * np.sin(t) + 1
        return t

    with pytest.raises(ArgumentError, match=r"ag\.formula"):
        ag.grad(swelling)(x)
    with pytest.raises(ArgumentError, match="10,000 elements"):
        ag.grad(lambda t: np.sum(t * np.ones((1000, 1000))))(x)
    with pytest.raises(ArgumentError, match="up to 6 rows"):
        ag.grad(lambda t: np.linalg.det(t * np.eye(7)))(x)
    with pytest.raises(UsageError, match="named sizes"):
        ag.grad(np.sum)(sp.MatrixSymbol("A", x, x))


@pytest.mark.parametrize("module", [__name__, "algrad.algebra.operations.analytic"])
def test_an_operation_means_the_same_wherever_it_is_defined(module):
    softplus, opaque = (
        type(kind.__name__, (kind,), {"__module__": module})() for kind in (Softplus, Exp)
    )
    assert ag.Symbolic().bind(softplus, x) == sp.log(1 + sp.exp(x))
    assert ag.formula(lambda x: softplus(x), "") == sp.log(1 + sp.exp(x))
    assert sp.lambdify(x, ag.formula(lambda x: opaque(x), ""))(1.0) == pytest.approx(2 * np.e)
