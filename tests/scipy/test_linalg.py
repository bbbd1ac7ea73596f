"""algrad.scipy.linalg against SciPy, which its functions call on ordinary arrays."""

import numpy as np
import pytest
from numpy_calls import Call
from operation_cases import complex_, signed

import algrad as ag
from algrad.scipy import linalg as la

A, Z, V, B = signed(4, 4) + 6 * np.eye(4), complex_(4, 4) + 6 * np.eye(4), signed(4), signed(4, 5)


def by_cholesky(a, b, lower):
    return la.cho_solve(la.cho_factor(a, lower), b)


def by_lu(a, b, trans):
    return la.lu_factor(a), la.lu_solve(la.lu_factor(a), b, trans)


def projections(*matrices, **options):
    w, v = la.eigh(*matrices, **options)
    return w, v[:, None] * v.conj()


CALLS = [
    Call(la.solve_triangular, A, V),
    Call(la.solve_triangular, Z, B, "C", lower=True),
    Call(la.solve_triangular, Z, V, 1, unit_diagonal=True),
    Call(la.cholesky, A),
    Call(la.cholesky, Z, lower=True),
    Call(by_cholesky, A, V, True),
    Call(by_cholesky, Z, B, False),
    Call(la.solve, A, B, transposed=True),
    Call(la.solve, Z, V, assume_a="sym"),
    Call(la.solve, A, V, assume_a="her", lower=True),
    Call(la.solve, A, V, assume_a="pos"),
    Call(la.solve, A, V, assume_a="lower triangular"),
    Call(by_lu, signed(4, 4), V, 0),
    Call(by_lu, complex_(4, 4), B, 2),
    Call(la.lstsq, signed(5, 3), signed(5)),
    Call(la.pinv, B),
    Call(la.eig, Z),
    Call(la.eigvals, A),
    Call(la.inv, A),
    Call(la.det, Z),
    Call(la.norm, B, 1, 0),
    Call(la.qr, signed(3, 2)),
    Call(la.qr, signed(4, 3), mode="economic"),
    Call(la.qr, signed(4, 3), mode="r"),
    Call(la.svd, B, False),
    Call(la.svdvals, B),
    Call(la.polar, Z),
    Call(la.polar, B, "left"),
    Call(projections, A, lower=False, subset_by_index=(1, 2)),
    Call(projections, signed(4, 4, seed=1), Z),
    Call(la.eigvalsh, signed(4, 4, seed=1), A, lower=False),
    Call(la.expm, signed(2, 4, 4)),
    Call(la.expm, Z / 4),
    Call(la.sqrtm, A),
    Call(la.sqrtm, Z),
    Call(la.logm, A).without("single_precision"),
    Call(la.solve_sylvester, A, signed(5, 5), B),
    Call(la.solve_continuous_lyapunov, Z, complex_(4, 4, seed=1)),
    Call(la.block_diag, A, V, 2.0, B).without("single_precision"),
    Call(la.toeplitz, complex_(4)),
    Call(la.toeplitz, V, signed(5)),
    Call(la.circulant, V),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_agrees_with_scipy(call):
    call.check()


def test_every_function_is_compared():
    untested = set(la.__all__) - {call.function.__name__ for call in CALLS}
    assert untested == {"cho_factor", "cho_solve", "lu_factor", "lu_solve", "eigh"}  # in pairs


@pytest.mark.parametrize(("f", "slope"), [(la.expm, np.e), (la.logm, 1), (la.sqrtm, 0.5)])
@pytest.mark.parametrize("scale", [1, 1e150, 1e-150])
def test_matrix_functions_are_smooth_where_eigenvalues_coincide(f, slope, scale):
    gradient = ag.grad(lambda a: scale * np.sum(f(a) * A))(np.eye(4))
    np.testing.assert_allclose(gradient, scale * slope * A, 1e-12)


def test_a_real_matrix_may_have_a_complex_root():
    a = np.diag([4.0, -1.0])
    np.testing.assert_allclose(la.sqrtm(ag.Graph().variable(a)).data, np.diag([2, 1j]))
    assert np.isnan(ag.jit(la.sqrtm)(a)).all()


def test_check_finite_is_obeyed():
    a = ag.Graph().variable(np.array([[1.0, np.nan], [0.0, 1.0]]))
    with pytest.raises(ValueError, match="infs or NaNs"):
        la.cholesky(a, lower=True)
    np.testing.assert_array_equal(la.cholesky(a, lower=True, check_finite=False).data, np.eye(2))


@pytest.mark.parametrize("b", [V, B])
def test_a_zero_on_the_diagonal_raises_as_in_scipy(b):
    with pytest.raises(np.linalg.LinAlgError):
        la.solve_triangular(ag.Graph().variable(np.triu(A, 1)), b)


def test_a_large_triangular_system_reads_one_triangle():
    a, b = signed(130, 130) / 10 + 3 * np.eye(130), signed(130, 100)
    for lower in True, False:
        x = la.solve_triangular(ag.Graph().variable(a), b, lower=lower, unit_diagonal=lower)
        np.testing.assert_allclose(x.data, la.solve_triangular(a, b, 0, lower, lower), 1e-8, 1e-12)
