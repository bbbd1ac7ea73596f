"""algrad.scipy.linalg against SciPy, which its functions call on ordinary arrays."""

import inspect

import numpy as np
import pytest
import scipy.linalg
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


def pair_projections(a, b):
    """The phase of a complex vector of a pair is arbitrary, and these do not depend on it."""
    w, *vectors = la.eig(a, b, left=True)
    return w, [v[:, None] * v.conj() for v in vectors]


def finite_eigenvalues(a, b):
    w = la.eigvals(a, b * np.array([1, 1, 1, 0], np.int8))
    return np.sum(np.where(abs(w) < 1e4, w, 0) ** 2)


def bands(rows, n=6, seed=0):
    return signed(rows, n, seed=seed) + 0.1


SYMMETRIC, MASS = signed(4, 4, seed=1) + signed(4, 4, seed=1).T, A @ A.T / 30
CALLS = [
    Call(la.solve_banded, (1, 1), bands(3), signed(6)),
    Call(la.solve_banded, (2, 1), bands(4), signed(6, 2)),
    Call(la.solve_banded, (0, 2), complex_(3, 5), signed(5)),
    Call(la.solve_banded, (1, 1), signed(2, 3, 5), signed(2, 5, 2)),
    Call(la.solve_banded, (3, 3), bands(7, 2), signed(2)).without("named_sizes"),
    Call(la.solve_banded, (1, 1), bands(3, 1), signed(1)),
    Call(la.solve, A, V, assume_a="diagonal"),
    Call(la.solve, A, B, assume_a="tridiagonal", transposed=True),
    Call(la.solve, A, V, assume_a="banded"),
    Call(la.lstsq, signed(5, 3), signed(5), lapack_driver="gelsy"),
    Call(la.pinv, B, atol=1.5, return_rank=True),
    Call(la.pinv, Z - 6 * np.eye(4), rtol=0.4),
    Call(la.pinv, B, return_rank=True),
    Call(la.qr, signed(4, 3), mode="economic", pivoting=True),
    Call(la.qr, complex_(2, 3), False, None, "r", True),
    Call(la.svd, B, compute_uv=False, lapack_driver="gesvd"),
    Call(la.eig, Z, left=True, homogeneous_eigvals=True),
    Call(
        la.eig, SYMMETRIC, MASS, left=True
    ).needing_contents(),  # to know that the vectors are real
    Call(la.eigvals, signed(4, 4), A),
    Call(pair_projections, signed(4, 4, seed=1), Z),
    Call(finite_eigenvalues, A, signed(4, 4, seed=1)),
    Call(projections, signed(4, 4, seed=1), Z, type=2, driver="gv"),
    Call(projections, signed(4, 4, seed=1), A, type=3),
    Call(projections, A, subset_by_value=(5, 8)).needing_contents(),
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


@pytest.mark.skipif(
    "assume_a" not in inspect.signature(scipy.linalg.inv).parameters, reason="new in SciPy 1.17"
)
@pytest.mark.parametrize("structure", ["diagonal", "pos", "sym", "her", "upper triangular"])
def test_inv_reads_what_its_assumption_allows(structure):
    Call(la.inv, A, assume_a=structure, lower=structure == "sym").check()


@pytest.mark.parametrize("name", sorted(set(la.__all__) - {"eigvalsh", "logm", "sqrtm"}))
def test_the_parameters_are_scipys(name):
    ours, theirs = (
        list(inspect.signature(getattr(m, name)).parameters) for m in (la, scipy.linalg)
    )
    assert ours[: len(theirs)] == theirs


def test_a_long_banded_system_has_the_gradient_of_its_closed_form():
    # For the second difference, the sum of the solution for ones is n (n + 1) (n + 2) / 12.
    n, stencil = 100_000, np.array([[-1.0], [2.0], [-1.0]])

    def total(k):
        return np.sum(la.solve_banded((1, 1), k * stencil * np.ones(n), np.ones(n)))

    assert ag.jit(ag.grad(total))(2.0) == pytest.approx(-n * (n + 1) * (n + 2) / 48, 1e-5)


def test_the_unused_corners_of_bands_do_not_count():
    ab, b = np.stack([bands(3), bands(3, seed=1)]), signed(6)
    ab[:, 0, 0] = ab[:, 2, -1] = ab[1, 1, 3] = np.nan
    slope = ag.grad(lambda ab: np.sum(la.solve_banded((1, 1), ab, b, check_finite=False)))
    alone = slope(np.nan_to_num(ab[0]))
    assert alone[0, 0] == alone[2, -1] == 0
    np.testing.assert_allclose(ag.vmap(slope)(ab)[0], alone, 1e-12)


def test_a_singular_banded_matrix_raises_as_in_scipy():
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        ag.grad(lambda ab: la.solve_banded((1, 1), ab, V)[0])(np.zeros((3, 4)))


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
