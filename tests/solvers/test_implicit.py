"""`ag.implicit` against closed forms."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import algrad as ag

RNG = np.random.default_rng(0)


def cube_root(p):
    return ag.implicit(lambda x: x**3 - p, np.cbrt(ag.stop_gradient(p)))


def test_derivatives_of_any_order_in_any_mix_of_modes():
    f, expected = cube_root, 2.0
    for order, mode in enumerate(["reverse", "forward", "reverse", "forward"]):
        f, expected = ag.jacobian(f, mode=mode), expected * (1 / 3 - order) / 8
        assert f(8.0) == pytest.approx(expected)


def test_plain_numbers_come_back_as_they_are():
    assert ag.implicit(lambda x: x**3 - 8, 2.0) == 2.0


def test_the_solutions_own_derivative_is_dropped():
    assert ag.grad(lambda p: ag.implicit(lambda x: x - p, 5 * p - 4))(1.0) == 1


def test_single_precision_is_kept():
    slope = ag.vmap(ag.grad(cube_root))(np.float32([1, 8]))
    assert slope.dtype == np.float32
    assert_allclose(slope, [1 / 3, 1 / 12], 1e-6)


def test_a_tree_of_unknowns():
    a = RNG.normal(size=(3, 3))

    def largest(a):
        symmetric = a + a.T
        values, vectors = np.linalg.eigh(ag.stop_gradient(symmetric))
        return ag.implicit(
            lambda s: [symmetric @ s["v"] - s["w"] * s["v"], s["v"] @ s["v"] - 1],
            {"w": values[-1], "v": vectors[:, -1]},
        )["w"]

    expected = ag.hessian(lambda a: np.linalg.eigvalsh(a + a.T)[-1])(a)
    assert_allclose(ag.jit(ag.hessian(largest))(a), expected, atol=1e-10)


def test_a_solver_that_needs_real_arrays_compiles():
    solver = ag.custom_vjp(lambda a: scipy.linalg.sqrtm(a))

    def trace(a):
        return np.trace(ag.implicit(lambda x: x @ x - a, solver(ag.stop_gradient(a))))

    compiled = ag.jit(ag.grad(trace))
    for a in np.array([[[2, 1], [0, 3.0]], [[4, 0], [1, 1]]]):
        assert_allclose(compiled(a), np.linalg.inv(scipy.linalg.sqrtm(a)).T / 2, atol=1e-12)


def diffusion(x):
    return 3 * x - np.pad(x[1:], (0, 1)) - 0.5 * np.pad(x[:-1], (1, 0)) + x**3


def crowd(x):
    return x + np.cumsum(x) / len(x) + np.mean(x) * x


@pytest.mark.parametrize(("f", "n"), [(diffusion, 50_000), (crowd, 400), (crowd, 2500)])
def test_large_systems(f, n):
    """The inverse of `f` undoes its derivative. A dense Jacobian of the first would take 20 GB."""
    x, v, w = RNG.uniform(size=(3, n))
    y, dy = ag.jvp(f, [x], [v])

    def inverse(y):
        return ag.implicit(lambda x: f(x) - y, x)

    assert_allclose(ag.jvp(inverse, [y], [dy])[1], v, atol=1e-8)
    assert ag.grad(lambda y: inverse(y) @ w)(y) @ dy == pytest.approx(v @ w)


@pytest.mark.parametrize("n", [1, 3, 1000])
def test_a_singular_jacobian_is_an_error_at_the_users_line(n):
    def level(p):
        return ag.implicit(lambda x: x - np.roll(x, 1) - p, np.ones(n))[0]

    assert ag.jit(level)(0.0) == 1
    with pytest.raises(np.linalg.LinAlgError, match=r"(?s)singular.*np\.roll"):
        ag.grad(level)(0.0)


def test_units_do_not_make_a_system_singular():
    a = np.array([[1e-12, 2e3], [3, 1e15]])

    def solved(b):
        return ag.implicit(lambda x: a @ x - b, np.linalg.solve(a, ag.stop_gradient(b)))

    assert_allclose(ag.jacobian(solved)(np.ones(2)), np.linalg.inv(a))


def test_mistakes():
    with pytest.raises(np.linalg.LinAlgError, match="not near a root"):
        ag.grad(lambda p: ag.implicit(lambda x: x - p, 3.0))(1.0)
    with pytest.raises(ag.ShapeError, match="as many equations as unknowns"):
        ag.grad(lambda p: ag.implicit(lambda x: x.sum() - p, np.ones(2))[0])(2.0)
    with pytest.raises(TypeError, match="residual function first"):
        ag.implicit(1.0, np.sin)


def test_in_a_loop():
    def repeated(p):
        return ag.scan(lambda x, _: (cube_root(x), None), p, np.zeros(2))[0]

    assert ag.jit(ag.grad(repeated))(512.0) == pytest.approx(2 / 512 / 9)
