"""Compiled `eigh`, `svd`, `qr` and `expm` against NumPy's and SciPy's, with their signs."""

import sys

import numpy as np
import pytest
import scipy.linalg
from compiled import program_of
from numpy import linalg as la

import algrad as ag
from algrad.backends.eval import NUMPY
from algrad.compiler.emit import host
from algrad.compiler.llvm.dense import lapack
from algrad.compiler.lowering import decompositions
from algrad.scipy.linalg import expm

needs_lapack = pytest.mark.skipif(not lapack.is_found(), reason="NumPy's LAPACK is out of reach")


@pytest.fixture
def redone(monkeypatch):
    """For each call back to NumPy, how many matrices it was given."""
    counts, original = [], host.callback

    def callback(node):
        run = original(node)

        def counted(*addresses):
            flags = host._array_at(node.where, False)(addresses[-1]) if node.where else np.inf
            counts.append(np.sum(flags))
            run(*addresses)

        return counted

    monkeypatch.setattr(host, "callback", callback)
    return counts


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def awkward(count, m, n):
    """Stacks with zeros, ties, symmetries, dependent columns and entries of all sizes."""
    rng, x = np.random.default_rng(0), normal(count, m, n)
    whole = rng.integers(-2, 3, x.shape) * 1.0
    sizes = 10 ** rng.uniform(-4, 0, (count, m, 1)) * 10 ** rng.uniform(-4, 0, (count, 1, n))
    near, scales = np.eye(m, n) + 1e-4 * x, 10 ** rng.uniform(-300, 300, (count, 1, 1))
    sparse = np.where(rng.random(x.shape) < 0.4, x, 0)
    return np.concatenate([x, whole, x * sizes, near, abs(x), sparse, x * scales])


def assert_same(f, *args, tolerance=1e-9):
    """Each matrix of each result is compared on its own scale."""
    with np.errstate(all="ignore"):
        expected = f(*args)
    for found, wanted in zip(ag.jit(f)(*args), expected, strict=True):
        axes = tuple(range(1, np.ndim(wanted)))
        scale = np.max(
            np.abs(wanted), axes, keepdims=True, where=np.isfinite(wanted), initial=1e-30
        )
        np.testing.assert_allclose(found / scale, wanted / scale, 0, tolerance, strict=True)


def eigh(a):
    return *la.eigh(a), *la.eigh(a, "U"), la.eigvalsh(a)


def svd(a):
    return *la.svd(a), *la.svd(a, full_matrices=False), la.svdvals(a)


def qr(a):
    return *la.qr(a), *la.qr(a, "complete")


def of_matrix(f, a):
    w, v = la.eigh(a)
    return v * f(w)[..., None, :] @ v.mT


def of_singular(f, a):
    u, s, vh = la.svd(a, full_matrices=False)
    return u * f(s)[..., None, :] @ vh


SQUARES = [(n, n) for n in (1, 2, 3, 4, 7)]
OBLONGS = [(3, 2), (2, 3), (4, 3), (3, 4), (9, 3), (3, 9), (1, 3), (3, 1)]


@pytest.mark.parametrize(
    ("f", "shape"),
    [(eigh, shape) for shape in SQUARES] + [(f, x) for f in (svd, qr) for x in SQUARES + OBLONGS],
)
def test_vectors_have_numpys_signs_and_bases(f, shape):
    assert_same(f, awkward(300, *shape), tolerance=1e-7)


@pytest.mark.skipif(sys.platform != "linux", reason="it is known to work only there")
def test_numpys_lapack_is_found():
    assert lapack.is_found()


@needs_lapack
@pytest.mark.parametrize(
    ("f", "shape"),
    [(eigh, (3, 3)), (eigh, (30, 30)), (eigh, (70, 70))]
    + [(f, x) for f in (svd, qr) for x in [(3, 3), (5, 2), (2, 5), (30, 21), (70, 66), (50, 90)]],
)
def test_ordinary_matrices_need_no_python(f, shape, redone):
    assert_same(f, normal(5, *shape))
    assert_same(f, normal(*shape))
    assert not redone


@pytest.mark.parametrize(
    "shape", [(2, 2), (5, 5), (17, 17), (33, 33), (8, 6), (6, 8), (13, 5), (5, 13)]
)
def test_free_signs_give_the_same_functions_of_a_matrix(shape):
    def f(a):
        square = a[..., : min(shape), : min(shape)]
        return of_matrix(lambda w: w * abs(w) ** 0.01, square), of_singular(lambda s: s**1.01, a)

    assert_same(f, awkward(6, *shape), tolerance=1e-12)


@pytest.mark.parametrize("lanes", [2, 16])
def test_other_processors_numbers_of_lanes(lanes, monkeypatch):
    monkeypatch.setattr(decompositions, "_lanes", lambda shape: lanes)
    assert_same(lambda a: (*la.eigh(a), *la.svd(a), *la.qr(a)), awkward(5, 3, 3), tolerance=1e-7)


def test_tiny_singular_values_keep_their_digits():
    a = np.triu(np.tril(normal(40, 6, 6), 1)) * 1e-8 ** np.arange(6)[:, None]
    np.testing.assert_allclose(ag.jit(la.svdvals)(a), la.svdvals(a), rtol=1e-12)


LOSSES = {
    "eigvalsh": lambda a: np.sum(np.sin(la.eigvalsh(a))),
    "function of eigh": lambda a: np.sum(of_matrix(np.sin, a) * a),
    "eigenvectors": lambda a: np.sum(np.exp(la.eigh(a)[1])),
    "svdvals": lambda a: np.sum(np.sin(la.svdvals(a))),
    "function of svd": lambda a: np.sum(of_singular(np.sin, a) * a),
    "qr": lambda a: sum(np.sum(np.sin(x)) for x in la.qr(a)),
    "expm": lambda a: np.sum(np.sin(expm(a))),
}


def derivatives(loss):
    def f(a):
        t = np.cos(a)
        return ag.grad(loss)(a), ag.jvp(loss, (a,), (t,))[1], ag.jvp(ag.grad(loss), (a,), (t,))[1]

    return f


@pytest.mark.parametrize("name", LOSSES)
def test_derivatives_need_no_python(name, redone):
    assert_same(derivatives(LOSSES[name]), normal(9, 3, 3))
    assert not redone or not lapack.is_found()


@pytest.mark.parametrize("name", LOSSES)
def test_gradients_of_float32_in_a_loop(name, redone):
    def total(a):
        return np.sum(ag.scan(lambda last, x: (x, LOSSES[name](x + last / 9)), a[0], a)[1])

    assert_same(ag.value_and_grad(total), np.float32(normal(5, 3, 3) / 2), tolerance=2e-4)
    assert not redone or not lapack.is_found()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", list(LOSSES)[:-2])
def test_the_conventions_at_ties_are_kept(name):
    turn = la.qr(normal(3, 3)).Q
    ties = [np.eye(3), np.diag([2.0, 2, 5]), turn * [1, 1, 5] @ turn.T, np.diag([1.0, 0, 3])]
    a = np.stack([*ties, np.zeros((3, 3)), *normal(4, 3, 3)])
    found = ag.jit(derivatives(LOSSES[name]))(a)
    # The program's NaNs are compared, since an uncompiled gradient goes on to L'Hôpital's rule.
    for got, wanted in zip(found, program_of(derivatives(LOSSES[name]), a).run(NUMPY, a)):
        np.testing.assert_allclose(got, wanted, atol=1e-9)


def test_tied_values_need_no_python_and_tied_vectors_only_for_their_own_matrices(redone):
    a = normal(50, 3, 3)
    a[[3, 41]] = np.eye(3)
    assert_same(lambda a: [ag.grad(LOSSES[name])(a) for name in ("eigvalsh", "svdvals")], a)
    assert not redone
    assert_same(lambda a: [of_matrix(np.sin, a)], a)
    assert redone == [2]


@pytest.mark.parametrize("n", [3, 60])
@pytest.mark.parametrize("f", [eigh, svd, qr, lambda a: [expm(a)]])
def test_what_is_not_finite_is_numpys_to_judge(f, n):
    def outcome(f):
        try:
            with np.errstate(all="ignore"):
                return f(a)
        except la.LinAlgError:
            return ["refused"]

    a = normal(3, n, n)
    a[1, 2, 1] = np.nan
    for found, wanted in zip(outcome(ag.jit(f)), outcome(f), strict=True):
        assert (
            found == wanted
            if isinstance(wanted, str)
            else np.allclose(found, wanted, equal_nan=True)
        )


def test_signs_that_differ_from_numpys_are_noticed(monkeypatch):
    """As if NumPy had another LAPACK, which could not be found."""
    original = la.qr
    monkeypatch.setattr(la, "qr", lambda a: tuple(-x for x in original(a)))
    monkeypatch.setattr(lapack, "is_found", lambda: False)
    monkeypatch.setattr(
        decompositions, "_has_numpys_signs", decompositions._has_numpys_signs.__wrapped__
    )
    assert "qr" in ag.stages(lambda a: tuple(original(a)), normal(9, 3, 3))["numpy"]


@pytest.mark.parametrize("n", [1, 2, 4, 7, 16, 35])
@pytest.mark.parametrize("kind", [float, complex])
def test_expm_and_its_derivative(n, kind, redone):
    x = normal(2, 2, 6, n, n)
    a, t = x[0] + 1j * x[1] if kind is complex else x[0]
    a = a * np.array([0, 1e-9, 0.1, 1, 4, 30])[:, None, None] / n**0.5
    found = ag.jit(lambda a, t: ag.jvp(expm, (a,), (t,)))(a, t)
    for *ours, matrix, direction in zip(*found, a, t):
        for got, wanted in zip(ours, scipy.linalg.expm_frechet(matrix, direction)):
            np.testing.assert_allclose(got, wanted, 0, 2e-13 * abs(wanted).max())
    assert not redone


@pytest.mark.filterwarnings("ignore:overflow")
def test_expm_of_hard_matrices():
    hard = [
        [[1, 1e8], [0, -1]],  # its norm is far greater than its powers need
        [[-1e10, 1], [0, -1]],
        [[-49, 24], [-64, 31]],
        [[-300, 1e-3], [1e-3, -200]],
        [[800, 1], [1, 0]],
        [[0, 1e300], [0, 0]],
    ]
    assert_same(lambda a: [expm(a)], np.array(hard, float), tolerance=1e-12)


def test_expm_leaves_no_transition_of_a_long_chain_impossible():
    rates = (np.eye(30, k=1) + np.eye(30, k=-1) - 2 * np.eye(30)) / 20
    assert np.all(ag.jit(expm)(rates) > 0)


def test_expm_broadcasts_a_direction_and_mixes_dtypes():
    a, t = normal(3, 3), normal(4, 3, 3)
    assert_same(lambda a, t: [ag.vmap(lambda t: ag.jvp(expm, (a,), (t,))[1])(t)], a, t)
    assert_same(lambda a: [ag.grad(lambda a: np.sum(abs(1j + expm(a))))(a)], a)
    assert_same(lambda a: [expm(a)], np.complex64(a + 1j * t), tolerance=1e-5)
