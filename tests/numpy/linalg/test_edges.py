"""Derivatives at singular matrices, zero norms, extreme scales and masked data."""

import itertools
import math

import numpy as np
import pytest
from numpy import linalg as la
from operation_cases import signed

import algrad as ag


def leibniz(a):
    n = len(a)
    return sum(
        (-1) ** sum(p[i] > p[j] for j in range(n) for i in range(j))
        * math.prod(a[i, p[i]] for i in range(n))
        for p in itertools.permutations(range(n))
    )


@pytest.mark.parametrize("rank", range(5))
@pytest.mark.parametrize("unit", [1, 1j])
def test_det_has_the_derivatives_of_its_polynomial_at_every_rank(rank, unit):
    a = (signed(4, rank) + unit).round() @ signed(rank, 4, seed=1).round()
    directions = signed(3, 4, 4) * unit

    def along(f, t):
        return lambda a: ag.jvp(f, (a,), (t,))[1]

    def derivatives(det):
        found, f = [], lambda a: det(a).real
        for t in directions:
            found.append(ag.grad(f)(a))
            f = along(f, t)
        return found

    np.testing.assert_allclose(derivatives(la.det), derivatives(leibniz), 1e-9, 1e-9)


@pytest.mark.parametrize("diagonal", [(1e-200, 1e-200), (1e200, 1e200), (1e-150, 0.0, 1e160)])
def test_cofactors_do_not_leave_the_range_of_floats_with_the_determinant(diagonal):
    others = [math.prod(diagonal[:i] + diagonal[i + 1 :]) for i in range(len(diagonal))]
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(ag.grad(la.det)(np.diag(diagonal)), np.diag(others), 1e-12)


@pytest.mark.parametrize("ord", [None, 1, 1.5, 3, np.inf])
def test_a_norm_has_gradient_zero_at_zero(ord):
    np.testing.assert_array_equal(ag.grad(la.norm)(np.zeros(3), ord), 0)
    assert ag.jvp(lambda x: la.norm(x, ord), (np.zeros(3),), (np.ones(3),))[1] == 0


SQUARES = [
    lambda x: 4 * (la.norm(x) / 2) ** 2,
    lambda x: la.norm(x) ** 2,
    lambda x: la.norm(x, "fro") * la.norm(x, "fro"),
    lambda x: np.sum(np.square(la.vector_norm(x, axis=0, keepdims=True))),
    lambda x: np.sum(np.power(la.norm(x, 2, axis=1), 2.0)),
]


@pytest.mark.parametrize("f", SQUARES)
def test_a_squared_norm_is_smooth_at_zero(f):
    np.testing.assert_array_equal(ag.hessian(f)(np.zeros((2, 2))).reshape(4, 4), 2 * np.eye(4))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("transform", [lambda f: f, ag.jit])
def test_a_norm_survives_where_its_powers_do_not(scale, transform):
    x = np.array([3.0, 4.0])
    for ord, axis in (2, None), (2, 0), (3, None):
        y, gradient = transform(
            ag.value_and_grad(lambda x, ord=ord, axis=axis: la.norm(x, ord, axis))
        )(scale * x)
        np.testing.assert_allclose(y, scale * la.norm(x, ord))
        np.testing.assert_allclose(gradient, (x / la.norm(x, ord)) ** (ord - 1))


def test_matrix_norms_have_the_least_subgradient():
    u, v = np.array([1.0, 2.0, 2.0]) / 3, np.array([0.6, 0.8])
    np.testing.assert_allclose(ag.grad(la.norm)(7 * np.outer(u, v), "nuc"), np.outer(u, v))
    np.testing.assert_allclose(ag.grad(la.norm)(np.eye(2), 2), np.eye(2) / 2, atol=1e-15)
    np.testing.assert_array_equal(ag.grad(la.norm)(np.zeros((2, 3)), 2), 0)


def test_pinv_of_short_rank_has_its_derivative_along_that_rank():
    def f(left, right):
        return la.pinv(left @ right), la.lstsq(left @ right, np.arange(4.0))[0]

    ag.check_gradients(f, signed(4, 2), signed(2, 3))


MASKED = [
    la.inv,
    la.det,
    la.cholesky,
    lambda a: la.slogdet(a)[1],
    lambda a: la.solve(a, np.ones(2)),
]


@pytest.mark.parametrize("f", MASKED)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_matrix_of_missing_data_that_is_not_used_has_gradient_zero(f):
    stack = np.array([[[2.0, 1.0], [1.0, 3.0]], np.full((2, 2), np.nan)])
    gradient = ag.grad(lambda a: f(a)[0].sum())(stack)
    np.testing.assert_allclose(
        gradient, [ag.grad(lambda a: f(a).sum())(stack[0]), np.zeros((2, 2))]
    )


@pytest.mark.parametrize(
    "f", [la.inv, la.det, la.cholesky, la.pinv, la.eigh, la.svd, la.qr, la.norm]
)
@pytest.mark.parametrize("shape", [(0, 0), (0, 2, 2)])
def test_empty_matrices_have_empty_gradients(f, shape):
    def total(a):
        y = f(a)
        return sum(map(np.sum, y if isinstance(y, tuple) else [y]))

    assert ag.grad(total)(np.ones(shape)).shape == shape


def test_the_upper_triangle_that_is_not_read_may_hold_anything():
    a = np.array([[4.0, np.nan], [2.0, 5.0]])
    gradient = ag.grad(lambda a: la.cholesky(a)[1, 0])(a)
    np.testing.assert_allclose(gradient, [[-0.125, 0], [0.5, 0]], atol=1e-15)
    np.testing.assert_allclose(ag.grad(lambda a: la.eigvalsh(a).sum())(a), np.eye(2), atol=1e-15)
