"""Custom rules around code that takes only real arrays."""

import math
import warnings

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import algrad as ag

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 3, 3)) + 3 * np.eye(3), RNG.normal(size=(2, 3))


def factored(a):
    return scipy.sparse.linalg.splu(scipy.sparse.csc_array(np.array(a)))


def solver(keeps_factors, runs=None):
    @ag.custom_vjp
    def solve(a, b):
        return factored(a).solve(np.array(b))

    def fwd(a, b):
        if not keeps_factors:
            return (x := solve(a, b)), (a, x)
        lu = factored(a)
        (runs if runs is not None else []).append(lu)
        return (x := lu.solve(np.array(b))), (lu, x)

    def bwd(saved, cotangent):
        lu, x = saved
        adjoint = (lu if keeps_factors else factored(lu)).solve(np.array(cotangent), "T")
        return -np.outer(adjoint, x), adjoint

    solve.defvjp(fwd, bwd)
    return solve


def loss(solve):
    return lambda a, b: np.sum(np.sin(solve(a * 2, b)))


def both(f):
    return ag.value_and_grad(f, argnums=(0, 1))


def twice(solve):
    return lambda a, b: ag.scan(lambda x, _: (solve(a, x), None), b, np.zeros(2))[0]


WAYS = {
    "jit": lambda solve: ag.jit(both(loss(solve))),
    "jit inside": lambda solve: both(ag.jit(loss(solve))),
    "scan": lambda solve: ag.jit(both(loss(twice(solve)))),
    "Jacobian": lambda solve: ag.jit(ag.jacobian(solve, argnums=(0, 1), mode="reverse")),
    "vmap": lambda solve: lambda a, b: ag.vmap(both(loss(solve)))(A + a, B + b),
    "vmap inside": lambda solve: ag.jit(both(lambda a, b: ag.vmap(solve)(A + a, B + b).sum())),
}


@pytest.mark.parametrize("keeps_factors", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_it_agrees_with_a_solve_that_algrad_can_see(way, keeps_factors):
    ours, theirs = WAYS[way](solver(keeps_factors)), WAYS[way](np.linalg.solve)
    with warnings.catch_warnings(action="error"):
        for a, b in zip(A, B):
            for x, y in zip(*(ag.algebra.trees.leaves_of(f(a, b)) for f in (ours, theirs))):
                assert_allclose(x, y, atol=1e-12)


def test_a_compiled_gradient_runs_the_solver_once():
    compiled = ag.jit(both(loss(solver(True, runs := []))))
    compiled(A[0], B[0])
    runs.clear()
    compiled(A[1], B[1])
    assert len(runs) == 1


def test_a_forward_rule():
    sine = ag.custom_jvp(lambda x: math.sin(x))
    sine.defjvp(lambda xs, ts: (math.sin(xs[0]), math.cos(xs[0]) * float(ts[0])))
    slope = ag.jit(lambda x: ag.jvp(sine, [x], [1.0])[1])
    assert_allclose([slope(0.5), slope(2.0)], np.cos([0.5, 2.0]))


@pytest.mark.parametrize("transform", [ag.hessian, lambda f: ag.jacobian(f, mode="forward")])
def test_what_the_rule_cannot_give_is_refused(transform):
    with pytest.raises(ag.UnsupportedError, match="cannot see into solve"):
        ag.jit(transform(loss(solver(False))))(A[0], B[0])


def test_a_shape_that_depends_on_contents_is_refused():
    compiled = ag.jit(ag.custom_vjp(lambda x: np.unique(np.array(x.tolist()))))
    assert_allclose(compiled(np.array([2.0, 1.0])), [1, 2])
    with pytest.raises(ag.ShapeError, match="must follow from the arguments"):
        compiled(np.array([1.0, 1.0]))


def test_the_functions_own_error_is_raised():
    with pytest.raises(RuntimeError, match="singular"):
        ag.jit(solver(False))(np.zeros((3, 3)), B[0])


def test_a_captured_value_is_not_frozen():
    def f(x, y):
        return ag.custom_vjp(lambda x: math.sin(x) * y)(x)

    with pytest.raises(TypeError, match="needs the contents"):
        ag.jit(f)(1.0, np.float64(2))
