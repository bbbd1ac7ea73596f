"""Solves and eigenpairs, against SciPy's results and differences of them."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose
from sparse_checks import assert_in_every_way, assert_like_scipy, both

import algrad as ag
from algrad.scipy import sparse
from algrad.scipy.sparse import linalg

N = 8
GRID = np.linspace(0, 1, N)
P = np.array([0.9, 0.4, 1.3])
TIGHT = {"rtol": 1e-13}


def general(sp, p, unit=1):
    diagonals = [-p[0] * unit, 3 + p[1] * GRID, -np.cos(p[2] * GRID[1:])]
    return sp.diags_array(diagonals, offsets=[-1, 0, 1], shape=(N, N), format="csc")


def hermitian(sp, p, unit=1):
    A = general(sp, p, unit)
    return A + A.T.conj()


def load(p):
    return np.sin(p[2] + 5 * GRID)


def score(x):
    return np.sum(np.real((1 + 2j) * x.T * (1 + GRID)) ** 2)


DIRECT = {
    "spsolve": lambda sp, A, b: sp.linalg.spsolve(A.tocsr(), b),
    "columns": lambda sp, A, b: sp.linalg.spsolve(A, np.stack([b, b**2], 1)),
    "transposes": lambda sp, A, b: sum(sp.linalg.splu(A).solve(b, t) ** 2 for t in "NTH"),
    "factorized": lambda sp, A, b: (solve := sp.linalg.factorized(A))(solve(b)),
    "triangular": lambda sp, A, b: sp.linalg.spsolve_triangular(sp.tril(A, format="csr"), b),
}


@pytest.mark.parametrize("unit", [1, 1j])
@pytest.mark.parametrize("solve", DIRECT)
def test_direct_solves(solve, unit):
    def f(sp, p):
        return score(DIRECT[solve](sp, general(sp, p, unit), load(p)))

    assert_in_every_way(f, P, compiles=unit == 1 or solve == "spsolve")


@pytest.mark.parametrize(
    "f",
    [
        lambda sp, p: sp.linalg.spsolve(general(sp, p), load(p)[:, None]),
        lambda sp, p: sp.linalg.spsolve(general(sp, P), load(p) * 1j),
        lambda sp, p: sp.linalg.spsolve(general(sp, p), general(sp, p * p)[:, 2:5]),
        lambda sp, p: sp.linalg.inv(general(sp, p)),
        lambda sp, p: sp.linalg.spsolve_triangular(
            sp.triu(general(sp, p), format="csc"), GRID, lower=False, unit_diagonal=True
        ),
    ],
)
def test_shapes_and_classes_of_solutions(f):
    assert_like_scipy(f, P)


def test_a_factorisation_made_outside_solves_for_values():
    A = general(scipy.sparse, P)
    lu = linalg.splu(A)
    assert_allclose(ag.jit(ag.jacobian(lu.solve))(GRID), np.linalg.inv(A.toarray()))
    assert_allclose(lu.U.diagonal(), scipy.sparse.linalg.splu(A).U.diagonal())


@pytest.mark.parametrize("transform", [ag.grad, ag.hessian, lambda f: ag.jit(ag.grad(f))])
def test_one_factorisation_serves_every_solve_and_derivative(transform, monkeypatch):
    calls, splu = [], scipy.sparse.linalg.splu
    monkeypatch.setattr(
        scipy.sparse.linalg, "splu", lambda *a, **k: calls.append(1) or splu(*a, **k)
    )

    def f(p):
        u = load(p)
        for _ in range(3):
            u = linalg.spsolve(general(sparse, p), u)
        return score(u)

    transform(f)(P + 0.125)
    assert len(calls) == 1


@pytest.mark.parametrize("transform", [ag.value_and_grad, lambda f: ag.jit(ag.value_and_grad(f))])
def test_a_singular_matrix_is_reported_as_scipy_reports_it(transform):
    d = np.array([1.0, 0.0])
    with pytest.warns(scipy.sparse.linalg.MatrixRankWarning, match="exactly singular"):
        value, slope = transform(lambda d: linalg.spsolve(sparse.diags(d), np.ones(2)).sum())(d)
    assert np.isnan(value) and np.isnan(slope).all()
    with pytest.raises(RuntimeError, match="exactly singular"):
        transform(lambda d: linalg.splu(sparse.diags(d)).solve(np.ones(2)).sum())(d)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        transform(lambda d: linalg.spsolve_triangular(sparse.diags(d), np.ones(2)).sum())(d)


def test_one_singular_matrix_spoils_only_its_own_example():
    slope = ag.vmap(ag.grad(lambda d: linalg.spsolve(sparse.diags(d), np.ones(2)).sum()))
    with pytest.warns(scipy.sparse.linalg.MatrixRankWarning):
        found = slope(np.array([[1.0, 0.0], [1.0, 2.0]]))
    assert_allclose(found, [[np.nan, np.nan], [-1, -0.25]])


KRYLOV = "cg", "minres", "gmres", "lgmres", "gcrotmk", "bicg", "bicgstab", "cgs", "tfqmr"


@pytest.mark.parametrize("name", KRYLOV)
def test_krylov_solvers(name):
    def f(sp, p):
        A = (hermitian if name in ("cg", "minres") else general)(sp, p)
        return score(getattr(sp.linalg, name)(A, load(p), rtol=1e-12)[0])

    assert_in_every_way(f, P, compiles=name == "cg")


def as_operator(sp, A):
    return sp.linalg.LinearOperator(A.shape, lambda v: A @ v)


def opaque(A, **options):
    return scipy.sparse.linalg.LinearOperator(A.shape, lambda v: A @ np.asarray(v), **options)


def jacobi(sp, A):
    return sp.linalg.LinearOperator(A.shape, lambda v: v / A.diagonal(), dtype=A.dtype)


def with_ilu(sp, p):
    A = general(sp, p)
    M = sp.linalg.LinearOperator(A.shape, sp.linalg.spilu(A, 0.1).solve)
    return sp.linalg.gmres(A, load(p), M=M, restart=3, **TIGHT)


def subclassed(sp, p):
    class Blur(sp.linalg.LinearOperator):
        def _matvec(self, v):
            return 3 * v + p[0] * np.roll(v, 1)

    return sp.linalg.gmres(Blur(float, (N, N)), GRID, **TIGHT)


def combined(sp, p):
    A, B = (sp.linalg.aslinearoperator(general(sp, q)) for q in (p, P))
    return sp.linalg.gmres(A.H @ B * p[0] - B.T, A @ GRID, **TIGHT)


CONSTANT = general(scipy.sparse, P)
SYSTEMS = {
    "complex cg": lambda sp, p: sp.linalg.cg(hermitian(sp, p, 1j), load(p), **TIGHT),
    "complex gmres": lambda sp, p: sp.linalg.gmres(
        as_operator(sp, general(sp, p, 1j)), load(p), **TIGHT
    ),
    "dense": lambda sp, p: sp.linalg.gmres(general(sp, p).toarray(), load(p), **TIGHT),
    "closure alone": lambda sp, p: sp.linalg.cg(as_operator(sp, hermitian(sp, p)), GRID, **TIGHT),
    "scipy's class": lambda sp, p: sp.linalg.gmres(
        scipy.sparse.linalg.LinearOperator((N, N), lambda v: general(sp, p) @ v, dtype=float),
        GRID,
        **TIGHT,
    ),
    "opaque": lambda sp, p: sp.linalg.gmres(
        opaque(CONSTANT, rmatvec=lambda v: CONSTANT.T @ v), load(p), **TIGHT
    ),
    "opaque cg": lambda sp, p: sp.linalg.cg(opaque(CONSTANT + CONSTANT.T), load(p), **TIGHT),
    "preconditioned": lambda sp, p: sp.linalg.cg(
        A := hermitian(sp, p), load(p), load(p) / 6, M=jacobi(sp, A), **TIGHT
    ),
    "absolute": lambda sp, p: sp.linalg.cg(hermitian(sp, p), load(p), rtol=0, atol=1e-12),
    "ilu": with_ilu,
    "subclass": subclassed,
    "combined": combined,
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_operators_and_preconditioners(system):
    compiles = system in ("closure alone", "ilu", "preconditioned")
    assert_in_every_way(lambda sp, p: score(SYSTEMS[system](sp, p)[0]), P, compiles=compiles)


def test_the_accuracy_of_a_derivative_does_not_depend_on_its_scale():
    def f(p, scale):
        return scale * score(linalg.bicgstab(general(sparse, p), GRID, rtol=1e-10, atol=1e-11)[0])

    assert_allclose(ag.grad(f)(P, 1e-30) * 1e30, ag.grad(f)(P, 1.0), 1e-8)


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
def test_a_solve_that_stops_early_has_scipys_status_and_no_finite_derivative(wrap):
    steps = []

    def f(sp, p):
        x, info = sp.linalg.cg(hermitian(sp, p), GRID, maxiter=2, callback=steps.append)
        return score(x), info

    ours, theirs = both(f)
    found, slope = wrap(ag.value_and_grad(ours, has_aux=True))(P)
    assert len(steps) == 2 and np.isnan(slope).all()
    assert_allclose(found, theirs(P))


def test_an_opaque_operator_is_refused_where_it_would_lose_a_derivative():
    def hidden(p):
        A = linalg.LinearOperator((N, N), lambda v: p[0] * np.asarray(v))
        return score(linalg.cg(A, GRID)[0])

    with pytest.raises(TypeError, match="a LinearOperator does not have"):
        ag.grad(hidden)(P)
    with pytest.raises(NotImplementedError, match="rmatvec"):
        ag.grad(lambda p: score(linalg.gmres(opaque(CONSTANT), load(p))[0]))(P)
    with pytest.raises(ag.UnsupportedError, match="incomplete"):
        ag.grad(lambda p: score(linalg.spilu(general(sparse, p)).solve(GRID)))(P)


def mass(sp, p):
    return sp.diags_array([0.1, 1 + p[0] * GRID, 0.1], offsets=[-1, 0, 1], shape=(N, N)).tocsc()


MODES = {
    "smallest": lambda sp, p: sp.linalg.eigsh(hermitian(sp, p), 2, which="SA"),
    "shifted": lambda sp, p: sp.linalg.eigsh(hermitian(sp, p), 2, mass(sp, p), sigma=p[1]),
    "buckling": lambda sp, p: sp.linalg.eigsh(
        hermitian(sp, p), 2, mass(sp, p), sigma=0.5, mode="buckling"
    ),
    "complex": lambda sp, p: sp.linalg.eigsh(hermitian(sp, p, 1j), 1, which="LA"),
    "operator": lambda sp, p: sp.linalg.eigsh(as_operator(sp, hermitian(sp, p)), 2, v0=load(p)),
    "dense": lambda sp, p: sp.linalg.eigsh(hermitian(sp, p).toarray(), 1),
}


@pytest.mark.parametrize("mode", MODES)
def test_eigenpairs(mode):
    def f(sp, p):
        w, v = MODES[mode](sp, p)
        return np.sum(w**2) + 30 * np.real(GRID @ (v * v.conj()) + v[2] * v[3].conj()) @ w

    assert_in_every_way(f, P, compiles=mode in ("shifted", "operator"))


@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA"])
@pytest.mark.parametrize("sigma", [None, 0.7])
@pytest.mark.parametrize("dtype", [float, complex])
def test_eigenvalues_alone_come_in_scipys_order(which, sigma, dtype):
    def f(sp, d):
        A = sp.diags_array(d.astype(dtype), format="csc")
        return sp.linalg.eigsh(A, 4, which=which, sigma=sigma, return_eigenvectors=False)

    ours, theirs = both(f)
    d = np.array([-7.3, -5, -2.2, -0.9, -0.1, 0.3, 1.15, 2.5, 4, 6, 8.1, 9.5])
    assert_allclose(ag.vjp(ours, d)[0], theirs(d))


def test_equal_eigenvalues_share_their_derivative_and_their_vectors_have_none():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]

    def pairs(d):
        return linalg.eigsh(sparse.csr_array(turn * d @ turn.T), 2, which="SA")

    d = np.array([1.0, 1, 2, 3, 4, 5])
    assert_allclose(ag.grad(lambda d: pairs(d)[0][0])(d), [0.5, 0.5, 0, 0, 0, 0], atol=1e-12)
    assert not np.isfinite(ag.grad(lambda d: pairs(d)[1][0, 0] ** 2)(d)).any()


def test_arpacks_failure_comes_through():
    def f(d):
        return linalg.eigsh(sparse.diags(d), 1, which="SM", maxiter=1, ncv=3)[0][0]

    with pytest.raises(linalg.ArpackNoConvergence):
        ag.jit(ag.grad(f))(np.linspace(1, 2, 50))


def test_single_precision_stays_single():
    def f(d):
        A = sparse.diags_array(d)
        return linalg.spsolve(A, d**2), linalg.cg(A, d**2)[0], linalg.eigsh(A, 1)[0]

    d = np.arange(1, 5, dtype=np.float32)
    found = ag.jvp(f, [d], [d])[1]
    assert_allclose(np.concatenate(found), [*d, *d, 4], 1e-3)
    assert {x.dtype for x in found} == {d.dtype}
