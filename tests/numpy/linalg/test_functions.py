"""Every function of numpy.linalg against NumPy, in every algebra."""

import numpy as np
import pytest
from numpy import linalg as la
from numpy_calls import Call
from operation_cases import complex_, signed

import algrad as ag
import algrad.numpy as anp

A, STACK, Z = (x + 6 * np.eye(4) for x in (signed(4, 4), signed(2, 4, 4), complex_(4, 4)))
TALL, WIDE, ZTALL, ZWIDE = signed(5, 3), signed(2, 3, 5), complex_(5, 3), complex_(2, 7)
V, CUBE = signed(4), signed(2, 4, 5)


def projector_of_the_rest(a):
    rest = la.qr(a, "complete").Q[:, a.shape[1] :]
    return rest @ rest.conj().T


def reconstructed(a):
    u, s, vh = la.svd(a)
    return u[..., :3] * s[..., None, :] @ vh[..., :3, :], vh.conj().mT @ vh


CALLS = [
    Call(la.solve, A, V),
    Call(la.solve, STACK, V),
    Call(la.solve, Z, CUBE),
    Call(la.solve, np.array([[2, 1], [0, 3]]), signed(2)),
    Call(la.inv, STACK),
    Call(la.inv, Z),
    Call(la.det, STACK),
    Call(la.det, Z),
    Call(la.det, signed(1, 1)),
    Call(la.slogdet, STACK),
    Call(la.slogdet, Z),
    Call(la.cholesky, STACK),
    Call(la.cholesky, Z),
    Call(la.cholesky, Z, upper=True),
    Call(la.tensorsolve, A.reshape(2, 2, 4), signed(2, 2)),
    Call(la.tensorsolve, A.reshape(4, 2, 2), signed(2, 2), axes=(0,)),
    Call(la.tensorinv, A.reshape(4, 2, 2), ind=1),
    Call(la.pinv, TALL),
    Call(la.pinv, WIDE, rtol=None),
    Call(la.pinv, ZTALL, 0.6),
    Call(la.pinv, Z, hermitian=True),
    Call(la.lstsq, TALL, signed(5)),
    Call(la.lstsq, ZTALL, signed(5, 2)),
    Call(la.lstsq, A, V, rcond=-1),
    Call(la.lstsq, WIDE[0], signed(3)).without("named_sizes"),
    Call(la.qr, TALL),
    Call(la.qr, ZTALL),
    Call(la.qr, STACK, "r"),
    Call(la.qr, ZWIDE).without("named_sizes"),
    Call(la.qr, signed(3, 2), "complete"),
    Call(projector_of_the_rest, ZTALL).without("derivatives"),
    Call(la.eigh, STACK),
    Call(la.eigh, Z),
    Call(la.eigh, Z, "U"),
    Call(la.eigh, A, "U"),
    Call(la.eigvalsh, STACK),
    Call(la.eigvalsh, Z, UPLO="U"),
    Call(la.eig, Z),
    Call(la.eig, signed(4, 4, seed=1) + np.diag([3.0, 0, 0], 1) - np.diag([3.0, 0, 0], -1)),
    Call(la.eigvals, complex_(2, 3, 3)),
    Call(la.eig, np.diag([1.0, 5, 9]) + signed(3, 3) / 4).needing_contents(),
    Call(la.svd, STACK),
    Call(la.svd, Z),
    Call(la.svd, TALL, False),
    Call(la.svd, WIDE, False),
    Call(la.svd, ZTALL, False),
    Call(la.svd, ZWIDE, False),
    Call(la.svd, complex_(2, 3), False),
    Call(la.svd, signed(2, 3)),
    Call(la.svd, TALL, compute_uv=False),
    Call(la.svd, signed(4, 4), hermitian=True),
    Call(la.svd, Z, compute_uv=False, hermitian=True),
    Call(reconstructed, TALL),
    Call(la.svdvals, ZWIDE),
    *(Call(la.norm, complex_(4), p) for p in (None, 0, 1, 3, -2, 0.5, np.inf, -np.inf)),
    *(Call(la.norm, CUBE, p, (2, 1), True) for p in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)),
    Call(la.norm, CUBE),
    Call(la.norm, CUBE, axis=1),
    Call(la.vector_norm, CUBE, axis=(0, 2), ord=3, keepdims=True),
    Call(la.vector_norm, CUBE),
    Call(la.matrix_norm, CUBE, ord=2),
    Call(la.matrix_rank, CUBE),
    Call(la.matrix_rank, V),
    Call(la.matrix_rank, TALL, 2.5),
    Call(la.matrix_rank, A, hermitian=True, rtol=0.7),
    *(Call(la.cond, STACK, p) for p in (None, -2, 1, "fro")),
    *(Call(la.matrix_power, STACK / 6, n) for n in (0, 1, 5, -2)),
    Call(la.multi_dot, [V, A, signed(4, 5), TALL, signed(3)]),
    Call(la.multi_dot, [TALL.T, TALL, TALL.T]),
    Call(la.matmul, STACK, V),
    Call(la.matrix_transpose, CUBE),
    Call(la.tensordot, CUBE, TALL, axes=1),
    Call(la.vecdot, Z, A, axis=0),
    Call(la.outer, V, signed(5)),
    Call(la.cross, TALL, signed(3)),
    Call(la.diagonal, STACK, offset=1),
    Call(la.trace, STACK),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_agrees_with_numpy(call):
    call.check()


def test_every_function_of_numpy_is_there_and_is_compared():
    assert set(la.__all__) == set(anp.linalg.__all__)
    assert set(la.__all__) - {call.function.__name__ for call in CALLS} == {"LinAlgError"}


@pytest.mark.parametrize("f", [la.inv, la.det, la.slogdet, la.cholesky, la.eigh, la.eigvals])
@pytest.mark.parametrize("shape", [(2, 3), (3,)])
def test_what_is_not_square_raises_numpys_error_in_every_algebra(f, shape):
    for g in ag.Graph(), ag.Check():
        with pytest.raises(la.LinAlgError, match=r"needs a (square )?matrix"):
            f(g.variable(np.ones(shape)))


def test_a_dry_run_names_the_sizes_that_do_not_fit():
    c = ag.Check()
    with pytest.raises(ag.ShapeError, match="solve needs as many rows on each side, but n is not"):
        la.solve(c.variable("n n"), c.variable("m"))
    u, s, vh = la.svd(c.variable("m n"))
    assert [str(x.shape) for x in (u, s, vh)] == ["(m, m)", "(min(m,n),)", "(n, n)"]


def test_a_singular_system_raises_as_in_numpy():
    with pytest.raises(la.LinAlgError, match="Singular"):
        ag.grad(lambda a: la.solve(a, np.ones(2)).sum())(np.ones((2, 2)))


def test_lstsq_of_short_rank_has_no_residuals():
    _, residuals, rank, _ = la.lstsq(ag.Graph().variable(np.ones((3, 2))), np.arange(3.0))
    assert residuals.shape == (0,) and rank == 1


def test_lists_of_values_are_matrices_to_the_drop_in():
    assert ag.grad(lambda x: anp.linalg.det([[x, 1], [1, x]]))(3.0) == pytest.approx(6)


@pytest.mark.parametrize("dtype", [float, complex])
def test_blocked_algorithms_agree_with_the_closed_forms(dtype):
    rng, n = np.random.default_rng(0), 203
    root, weights = rng.normal(size=(2, 2, n, n)) + (
        1j * rng.normal(size=(n, n)) if dtype is complex else 0
    )
    a, b = root @ root.conj().mT + n * np.eye(n), rng.normal(size=(n, n))

    def by_cholesky(a):
        low = la.cholesky(a)
        return np.sum(np.abs(la.solve(low, b)) ** 2) + np.sum(
            np.real(low @ low.conj().mT * weights.conj())
        )

    x = la.solve(a, b)
    free = weights - x @ x.conj().mT
    both = free + free.conj().mT
    np.testing.assert_allclose(
        ag.grad(by_cholesky)(a), np.tril(both) - both * np.eye(n) / 2, atol=1e-10
    )


def gaussian_terms(a, b):
    return la.solve(a, b), la.slogdet(a), la.inv(a)


@pytest.mark.parametrize("kind", ["definite", "indefinite", "unsymmetric", "triangular"])
def test_large_matrices_agree_with_numpy_whichever_way_they_are_solved(kind):
    root = signed(140, 140) / 8
    definite = root @ root.T + 3 * np.eye(140)
    a = {
        "indefinite": -definite,
        "unsymmetric": definite + root / 4,
        "triangular": np.tril(definite),
    }.get(kind, definite)
    Call(gaussian_terms, a, signed(140)).check()
