import numpy as np
import pytest
from compiled import normal

import algrad as ag
from algrad.compiler.emit import host

scipy_linalg = ag.scipy.linalg
SIZES = [(1, 1), (2, 3), (3, 13), (4, 4), (5, 1), (12, 5), (13, 12), (40, 27), (131, 2)]


@pytest.fixture
def handed_over(monkeypatch):
    """The names of the operations that compiled code has left to NumPy."""
    names, original = [], host.callback

    def callback(node):
        run = original(node)
        return lambda *addresses: (names.append(node.op.name), run(*addresses))

    monkeypatch.setattr(host, "callback", callback)
    return names


def definite(*shape):
    x = normal(*shape, shape[-1])
    return x @ x.mT / shape[-1] + np.eye(shape[-1])


def general(*shape):
    """Well conditioned, yet in need of pivoting."""
    return np.linalg.qr(normal(*shape, shape[-1]))[0] @ definite(*shape) / 2


def from_lu(a, b):
    return (
        np.linalg.solve(a, b),
        np.linalg.solve(a.mT, b),
        np.linalg.inv(a),
        np.linalg.inv(a.mT),
        np.linalg.det(a),
        *np.linalg.slogdet(a),
        ag.grad(lambda a: np.sum(np.linalg.det(a)))(a),
    )


def from_cholesky(a, b):
    def loss(a):
        low = np.linalg.cholesky(a)
        return np.sum(np.sin(low + 1)) + np.sum(np.linalg.solve(low, b) ** 2)

    return np.linalg.cholesky(a), *ag.value_and_grad(loss)(a)


def from_triangles(a, b):
    return tuple(
        scipy_linalg.solve_triangular(a, b, trans, lower, unit, check_finite=False)
        for trans, lower, unit in np.ndindex(2, 2, 2)
    )


def assert_same(f, *args, tolerance=1e-11):
    with np.errstate(all="ignore"):
        expected = f(*args)
    for found, wanted in zip(ag.jit(f)(*args), expected, strict=True):
        scale = np.max(np.abs(wanted), where=np.isfinite(wanted), initial=0)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * scale, strict=True)


@pytest.mark.parametrize(("n", "columns"), SIZES)
def test_sizes_around_the_blocks_need_no_numpy(n, columns, handed_over):
    b = normal(n, columns)
    assert_same(from_lu, general(n), b)
    assert_same(from_cholesky, definite(n), b)
    assert_same(from_triangles, np.eye(n) + normal(n, n) / (4 * n), b)
    assert not handed_over


@pytest.mark.parametrize(
    ("left", "right", "n"),
    [
        ((1501,), (1501,), 3),
        ((3, 1), (3,), 2),
        ((3, 1), (5,), 6),
        ((257,), (), 5),
        ((), (2, 3), 5),
        ((40,), (), 14),
    ],
)
def test_stacks_broadcast(left, right, n, handed_over):
    assert_same(from_lu, general(*left, n), normal(*right, n, 2 if n < 6 else 14))
    assert_same(from_cholesky, definite(*left, n), normal(*right, n, 2))
    assert not handed_over


def test_float32_is_as_accurate_as_numpys(handed_over):
    a, b = np.float32(normal(3, 30, 30)), np.float32(normal(30, 2))
    assert_same(lambda a, b: from_lu(a, b)[:-1], a, b, tolerance=3e-7)
    assert_same(from_cholesky, np.float32(definite(3, 30)), b, tolerance=1e-4)
    assert not handed_over


def test_strided_repeated_and_constant_operands(handed_over):
    constant = general(5)

    def f(a, b):
        repeated = np.broadcast_to(a[0, :5, :5], (3, 5, 5))
        strided = from_lu(a[::-1, ::-2, 1::2], b.T[::-1])
        return *strided, *from_lu(repeated, b.T), np.linalg.solve(constant, b.T)

    assert_same(f, normal(2, 10, 10), normal(3, 5))
    assert not handed_over


def test_one_lu_serves_a_matrix_and_its_transpose():
    assert ag.stages(from_lu, general(140), normal(140, 1))["fused"].count(" = lu(") == 1


def test_a_matrix_that_was_written_to_is_factorised_again():
    def f(a, b):
        a = 2 * a
        before = np.linalg.solve(a, b)
        a[0, 1] = 3
        low = np.linalg.cholesky(a @ a.T)
        low[0, 2] = 1
        return before, np.linalg.solve(a, b), np.linalg.solve(low, b)

    assert_same(f, general(5), normal(5))


def test_inside_a_compiled_loop(handed_over):
    def f(a, rows):
        def step(a, row):
            return a + np.outer(row, np.linalg.solve(a, row)) / 9, np.linalg.slogdet(a)[1]

        return ag.value_and_grad(lambda a: np.sum(ag.scan(step, a, rows)[1]))(a)

    assert_same(f, definite(3), normal(6, 3))
    assert not handed_over


def test_ill_conditioned_systems_have_small_residuals(handed_over):
    q, b = np.linalg.qr(normal(50, 50))[0], normal(50, 3)
    a = q * np.logspace(0, -10, 50) @ q.T
    x, low = ag.jit(lambda a, b: (np.linalg.solve(a, b), np.linalg.cholesky(a)))(a, b)
    assert np.abs(a @ x - b).max() < 1e-15 * np.abs(x).max()
    assert np.abs(low @ low.T - a).max() < 1e-15
    assert not handed_over


def outcome(f, *args):
    try:
        with np.errstate(all="ignore"):
            return f(*args)
    except np.linalg.LinAlgError:
        return "refused"


EACH = [
    np.linalg.inv,
    np.linalg.det,
    np.linalg.cholesky,
    lambda a: tuple(np.linalg.slogdet(a)),
    lambda a: np.linalg.solve(a, np.arange(len(a[0]), dtype=float)),
    lambda a: scipy_linalg.solve_triangular(
        a[1], np.arange(len(a[0]), dtype=float), check_finite=False
    ),
    ag.grad(lambda a: np.sum(np.linalg.det(a))),
    ag.grad(lambda a: np.linalg.slogdet(a)[1][0]),
    ag.grad(lambda a: np.sum(np.linalg.cholesky(a)[0])),
]


@pytest.mark.parametrize("n", [2, 3, 5])
@pytest.mark.parametrize("f", EACH)
def test_singular_and_non_finite_matrices_are_numpys_to_judge(f, n):
    rng, compiled = np.random.default_rng(0), ag.jit(f)
    troubles = [np.zeros((n, n)), -np.eye(n), 1e-80 * definite(n), 1e80 * definite(n)]
    for _ in range(60):
        x = rng.integers(-3, 4, size=(2, n, n - 1))
        troubles += x[0] @ x[0].T, x[0] @ x[1].T
    for i, j in np.ndindex(n, n):
        for bad in np.nan, np.inf:
            troubles.append(definite(n))
            troubles[-1][i, j] = bad
    for trouble in troubles:
        a = np.stack([definite(n), trouble])
        found, wanted = outcome(compiled, a), outcome(f, a)
        if isinstance(wanted, str):
            assert found == wanted
        else:
            np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-13)


def test_cofactors_are_accurate_near_a_singular_matrix(handed_over):
    u, s, vh = np.linalg.svd(normal(6, 6))
    s[-1] = 1e-9
    assert_same(lambda a: (ag.grad(np.linalg.det)(a),), u * s @ vh, tolerance=1e-13)
    assert not handed_over


def test_a_determinant_beyond_the_range_of_floats_has_a_logarithm(handed_over):
    assert_same(lambda a: tuple(np.linalg.slogdet(a)), general(2, 40) * [[[1e30]], [[1e-30]]])
    assert not handed_over


@pytest.mark.parametrize(("a", "b"), [((0, 0), (0, 2)), ((0, 3, 3), (3, 1)), ((2, 2), (2, 0))])
def test_empty(a, b):
    assert_same(from_lu, normal(*a), normal(*b))
