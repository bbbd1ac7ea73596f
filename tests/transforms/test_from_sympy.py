"""A SymPy expression becomes a function that every algebra can run."""

from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import algrad as ag
from algrad.errors import ArgumentError, UnsupportedError, UsageError

x, y, n = sp.symbols("x y n")
i, j = sp.symbols("i j", integer=True)
A, v = sp.MatrixSymbol("A", n, n), sp.MatrixSymbol("v", n, 1)
MATRIX, VECTOR = np.array([[2.0, 0.5], [-1.0, 3.0]]), np.array([0.3, -0.7])

UNARY = """exp log sqrt sin cos tan cot sec csc sinh cosh tanh coth sech csch asin acos atan acot
    asinh atanh sinc erf erfc erfinv gamma loggamma digamma factorial Ei Abs sign floor ceiling
    Heaviside"""


@pytest.mark.parametrize(
    "expr",
    [
        *(getattr(sp, name)(x / y) for name in UNARY.split()),
        x**y - x**-2 / 3 + sp.pi * sp.E,
        sp.atan2(x, y) + sp.Max(x, y, 0) * sp.Min(x, y) + sp.Mod(y, x) + sp.besselj(1, x),
        sp.Piecewise((x, (x > 1) & (y > 0)), (y**2, sp.Ne(x, y) | (y <= 0)), (0, True)),
        sp.Sum(x**i / (i + 1), (i, 0, 4)) + sp.Product(x + i * j, (i, 1, 2), (j, 0, 2)),
        sp.Derivative(sp.sin(x * y), x),
    ],
    ids=str,
)
def test_scalars_agree_with_sympy(expr):
    at = {x: sp.Rational(3, 10), y: sp.Rational(4, 5)}
    assert_allclose(ag.from_sympy(expr, x, y)(0.3, 0.8), float(expr.doit().subs(at)))


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (2 * A.T * v / n + v, MATRIX.T @ VECTOR + VECTOR),
        (A.I * v, np.linalg.solve(MATRIX, VECTOR)),
        (A**2 - sp.Identity(n) + sp.OneMatrix(n, n), MATRIX @ MATRIX - np.eye(2) + 1),
        (sp.Trace(A) * sp.log(sp.Determinant(A)), 5 * np.log(6.5)),
        (sp.HadamardProduct(A, A.T) * sp.DiagMatrix(v), MATRIX * MATRIX.T * VECTOR),
        ((A * v).applyfunc(sp.tanh), np.tanh(MATRIX @ VECTOR)),
        (sp.Sum(A[i, i] * v[i, 0], (i, 0, n - 1)), np.diag(MATRIX) @ VECTOR),
        (sp.FunctionMatrix(n, n, sp.Lambda((i, j), v[j, 0])), [VECTOR, VECTOR]),
        (sp.BlockMatrix([[A, v]]), np.column_stack([MATRIX, VECTOR])),
        (sp.Matrix([[v[1, 0], 1], [0, A[0, 1]]]), [[-0.7, 1], [0, 0.5]]),
        (A[1:, :], MATRIX[1:]),
    ],
    ids=str,
)
def test_matrices_agree_with_numpy(expr, expected):
    assert_allclose(ag.from_sympy(expr, "A", "v")(MATRIX, VECTOR), expected, strict=True)


def test_every_algebra_runs_it():
    f = ag.from_sympy(sp.Trace(v.T * A * v) / n)
    expected = (MATRIX + MATRIX.T) @ VECTOR / 2
    assert_allclose(ag.jit(ag.grad(f, 1))(MATRIX, VECTOR), expected)
    assert ag.check(f, "d d", "d").ok
    assert not ag.check(f, "d d", "k").ok
    assert str(ag.formula(ag.grad(f, 1), "n n", "n")) == "1/n*(A + A.T)*v"
    g = ag.Graph()
    variable = g.variable(VECTOR)
    assert_allclose(g.gradients(f(MATRIX, variable), variable), expected)
    assert ag.grad(ag.from_sympy(x**3 / 2))(Fraction(1, 3)) == Fraction(1, 6)
    assert ag.from_sympy(sp.sin(x))(y) == sp.sin(y)


def test_scalars_broadcast_and_keep_their_precision():
    result = ag.from_sympy((sp.sin(x) * y / 3, {"b": x + sp.pi}))(np.float32([1, 2]), y=3)
    assert_allclose(result[0], np.sin(np.float32([1, 2])), 1e-6, strict=True)
    assert result[1]["b"].dtype == np.float32


def test_columns_come_back_as_they_were_given():
    f = ag.from_sympy(A * v)
    assert f(MATRIX, VECTOR).shape == (2,)
    assert f(MATRIX, VECTOR[:, None]).shape == (2, 1)


def test_a_dropped_piece_gives_no_nan_to_the_gradient():
    with np.errstate(invalid="ignore"):
        assert ag.grad(ag.from_sympy(sp.Piecewise((sp.sqrt(x), x > 0), (0, True))))(-1.0) == 0


t = sp.Symbol("t")
q, r = sp.Function("q")(t), sp.Function("r")(t)


def test_coordinates_and_their_derivatives_are_parameters():
    lagrangian = ag.from_sympy(q.diff(t) ** 2 / 2 + t * sp.cos(q), q, q.diff(t), t)
    assert_allclose(ag.grad(lagrangian, (0, 1))(0.3, 2.0, 5.0), (-5 * np.sin(0.3), 2))
    assert lagrangian(q=0.0, q_dot=2.0, t=1.0) == 3
    second = ag.from_sympy(sp.Derivative(q**2, t, 2), q, q.diff(t), q.diff(t, 2))
    assert second(q=3.0, q_dot=5.0, q_ddot=7.0) == 2 * 5**2 + 2 * 3 * 7


def test_a_derivative_or_function_that_is_not_listed_is_not_taken_for_zero():
    with pytest.raises(ArgumentError, match=r"also depends on Derivative\(q\(t\), \(t, 2\)\)"):
        ag.from_sympy(q.diff(t, 2) + q, q, q.diff(t))
    with pytest.raises(ArgumentError, match=r"also depends on r\(t\)"):
        ag.from_sympy(q * r, q)
    with pytest.raises(UnsupportedError, match="list it among the symbols"):
        ag.from_sympy(q)(1.0)


@pytest.mark.parametrize("pack", [list, tuple, sp.Matrix, sp.Array, np.array])
def test_a_list_of_symbols_is_one_vector(pack):
    f = ag.from_sympy(x * q**2 * r.diff(t), pack([q, r.diff(t)]), x)
    assert_allclose(ag.jit(ag.grad(f))(np.array([3.0, 5.0]), 2.0), [60, 18])
    assert f([3.0, 5.0], 2.0) == 90
    assert_allclose(f(np.array([[3.0, 1.0], [5.0, 1.0]]), 2.0), [90, 2])
    assert ag.check(f, "2", "").ok


def test_a_matrix_of_symbols_is_one_matrix():
    entries = sp.Matrix(2, 2, sp.symbols("a:d"))
    assert ag.from_sympy(entries.det(), entries)(MATRIX) == 6.5


def test_lists_that_do_not_fit_are_named():
    with pytest.raises(ag.ShapeError, match="2 symbols needs as many numbers, not 3"):
        ag.from_sympy(x * y, [x, y])(np.ones(3))
    with pytest.raises(ag.ShapeError, match="needs an array"):
        ag.from_sympy(x * y, [x, y])(1.0)
    with pytest.raises(ArgumentError, match="do not make an array"):
        ag.from_sympy(x * y, [x, [y, n]])
    with pytest.raises(ArgumentError, match="listed twice"):
        ag.from_sympy(x * y, [x, y], x)
    for parameter in x + y, [A, v], 3:
        with pytest.raises(UsageError, match="cannot be a parameter"):
            ag.from_sympy(x * y, parameter)


def test_mistakes_are_named():
    with pytest.raises(ArgumentError, match="also depends on y"):
        ag.from_sympy(x + y, x)
    with pytest.raises(ArgumentError, match="two different symbols"):
        ag.from_sympy(x + sp.Symbol("x", real=True))
    with pytest.raises(UsageError, match="never evaluated"):
        ag.from_sympy("x + 1")
    with pytest.raises(ag.ShapeError, match="v needs an axis of size n, but 3 is not 2"):
        ag.from_sympy(A * v)(MATRIX, np.ones(3))
    for expr in sp.Integral(x * y, (y, 0, 1)), sp.Function("sin")(x), sp.exp(A):
        with pytest.raises(UnsupportedError, match="cannot compute"):
            ag.from_sympy(expr)(MATRIX)
