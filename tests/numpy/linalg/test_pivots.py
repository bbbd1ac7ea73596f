"""QR and LU of a matrix with a dependent column: what comes before it has a derivative."""

import numpy as np
import pytest
from numpy import linalg as la
from operation_cases import complex_, signed

import algrad as ag
from algrad.scipy.linalg import lu_factor


def dependent(a, column, exactly):
    a = a.copy()
    a[:, column] = 0 if exactly else a[:, :column] @ np.linspace(0.3, 0.7, column)
    return a


def direction(a):
    return complex_(*a.shape, seed=3) if np.iscomplexobj(a) else signed(*a.shape, seed=3)


def scalar(part):
    return lambda a: np.sum((part(a) + 1) ** 3).real


def assert_right(part, a):
    f, t, h = scalar(part), direction(a), 1e-6
    wanted = (f(a + h * t) - f(a - h * t)) / (2 * h)
    gradients = ag.grad(f)(a), ag.jit(ag.grad(f))(a)
    found = [*(np.vdot(x, t).real for x in gradients), ag.jvp(f, (a,), (t,))[1]]
    assert found == [pytest.approx(wanted, rel=1e-6)] * 3


EXACTLY = pytest.mark.parametrize("exactly", [True, False])


@EXACTLY
@pytest.mark.parametrize("column", [1, 2])
@pytest.mark.parametrize("a", [signed(3, 3), signed(5, 3), signed(3, 4), complex_(4, 3)])
def test_earlier_columns_of_q_and_rows_of_r_have_derivatives(a, column, exactly):
    def leading(a):
        q, r = la.qr(a)
        return np.concatenate([q[:, :column].T, r[:column]], 1)

    assert_right(leading, dependent(a, column, exactly))


@EXACTLY
def test_the_last_column_of_a_real_square_q_follows_from_the_others(exactly):
    a = dependent(signed(3, 3), 2, exactly)
    assert_right(lambda a: np.stack(la.qr(a)), a)


def test_a_hessian_ignores_a_later_column_too():
    f, a = scalar(lambda a: la.qr(a).Q[:, :2]), dependent(signed(4, 3), 2, True)
    t, h = direction(a), 1e-4
    wanted = (f(a + h * t) - 2 * f(a) + f(a - h * t)) / h**2
    assert np.vdot(ag.hvp(f)(a, t), t) == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize(("column", "exactly"), [(1, True), (1, False), (2, True)])
@pytest.mark.parametrize("part", [lambda q, r: q[:, 2], np.matmul])
def test_what_needs_an_undetermined_column_is_nan(part, column, exactly):
    f, a = scalar(lambda a: part(*la.qr(a))), dependent(signed(5, 3), column, exactly)
    assert np.isnan(ag.grad(f)(a)).all() and np.isnan(ag.jvp(f, (a,), (direction(a),))[1])


def test_one_deficient_matrix_does_not_spoil_a_stack():
    a = np.array([signed(4, 3), np.zeros((4, 3))])
    found = ag.grad(lambda a: np.sum(la.qr(a).R[0] ** 2))(a)
    np.testing.assert_allclose(found, 2 * a, atol=1e-12)


def test_rows_of_very_different_scales_are_not_taken_for_dependent():
    a = signed(3, 3) * [[1], [1e-20], [1e-40]]
    found = ag.grad(lambda a: np.sum(np.log(abs(np.diag(la.qr(a).R)))))(a)
    np.testing.assert_allclose(found, la.inv(a).T, rtol=1e-8)


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@EXACTLY
def test_lu_has_derivatives_before_a_zero_pivot_and_at_the_last(exactly):
    assert_right(lambda a: lu_factor(a)[0], dependent(signed(3, 3), 2, exactly))
    a = dependent(signed(3, 3), 1, exactly)
    assert_right(lambda a: lu_factor(a)[0][0], a)
    assert np.isnan(ag.grad(lambda a: lu_factor(a)[0][2, 2])(a)).all()
