"""Where eigenvalues or singular values coincide, a derivative is right or NaN, never wrong.

Each function here is smooth, so central differences of plain NumPy give its derivatives.
"""

import itertools

import numpy as np
import pytest
from numpy import linalg as la
from operation_cases import complex_, signed

import algrad as ag


def hermitian(a):
    return (a + a.conj().T) / 2


def of_matrix(f):
    def function(a):
        w, v = la.eigh(hermitian(a))
        return v * f(w) @ v.conj().T

    return function


def of_singular(f):
    def function(a):
        u, s, vh = la.svd(a, full_matrices=False)
        return u * f(s) @ vh

    return function


def polar(a):
    u, _, vh = la.svd(a, full_matrices=False)
    return u @ vh


def top_component(a):
    w, v = la.eigh(hermitian(a))
    return w[-1] * np.outer(v[:, -1], v[:, -1].conj())


def tied_projector(a):
    v = la.eigh(hermitian(a))[1][:, :2]
    return v @ v.conj().T


def whitened_likelihood(a):
    w, v = la.eigh(hermitian(a))
    return v / w @ v.conj().T + np.sum(np.log(w))


def by_eig(a):
    w, v = la.eig(a)
    return v * np.exp(w) @ la.inv(v)


def spectral(values, f):
    return lambda a: f(values(a)) * np.ones(a.shape)


OF_VALUES = {
    f"{name} of {values.__name__}": spectral(values, f)
    for values in (la.eigvalsh, la.svdvals)
    for name, f in {
        "log": lambda w: np.sum(np.log(w)),
        "spread": lambda w: np.var(w) ** 2 + np.prod(w),
        "fit": lambda w: np.sum((w - 1) ** 2),
    }.items()
}
ALWAYS_RIGHT = OF_VALUES | {
    "sqrt": of_matrix(np.sqrt),
    "inverse": of_matrix(np.reciprocal),
    "singular cube": of_singular(lambda s: s**3),
    "polar": polar,
}
OTHERS = {
    "log": of_matrix(np.log),
    "singular log": of_singular(np.log),
    "likelihood": whitened_likelihood,
    "eig": by_eig,
    "eigvals": spectral(la.eigvals, lambda w: np.sum(w**3)),
}
TURN, UNITARY = la.qr(signed(3, 3)).Q, la.qr(complex_(3, 3)).Q
POINTS = {
    "identity": np.eye(3),
    "diagonal": np.diag([2.0, 2.0, 5.0]),
    "turned": TURN * [1, 1, 5] @ TURN.T,
    "complex": UNITARY * [2, 2, 5] @ UNITARY.conj().T,
}
# Weights with structure are those that could hide a missing term.
WEIGHTS = signed(3, 3, seed=2), np.ones((3, 3)), np.outer([1, 0, 0], [0, 1, 0])


def weighted(function, weights):
    return lambda a: np.sum(function(a) * weights).real


def direction(a):
    return complex_(*a.shape, seed=3) if np.iscomplexobj(a) else signed(*a.shape, seed=3)


def slopes(f, a):
    """By differences, then by reverse mode and by forward mode."""
    t, h = direction(a), 1e-5
    wanted = (f(a + h * t) - f(a - h * t)) / (2 * h)
    return wanted, np.vdot(ag.grad(f)(a), t).real, ag.jvp(f, (a,), (t,))[1]


def curvatures(f, a):
    """By differences, then by reverse and by forward mode over reverse, then over forward mode."""
    t, h = direction(a), 1e-4
    wanted = (f(a + h * t) - 2 * f(a) + f(a - h * t)) / h**2
    over_forward = slopes(lambda a: ag.jvp(f, (a,), (t,))[1], a)[1:]
    return wanted, *slopes(lambda a: np.vdot(ag.grad(f)(a), t).real, a)[1:], *over_forward


def close(wanted):
    return pytest.approx(wanted, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(("name", "point"), list(itertools.product(ALWAYS_RIGHT, POINTS)))
def test_the_gradient_of_a_spectral_or_matrix_function_is_right(name, point):
    for weights in WEIGHTS:
        wanted, reverse, forward = slopes(weighted(ALWAYS_RIGHT[name], weights), POINTS[point])
        assert reverse == close(wanted)
        assert forward == close(wanted) or (np.isnan(forward) and name not in OF_VALUES)


@pytest.mark.parametrize(("name", "point"), list(itertools.product(OF_VALUES, POINTS)))
def test_the_hessian_of_a_function_of_the_values_is_right(name, point):
    wanted, reverse, forward, *others = curvatures(weighted(OF_VALUES[name], 1), POINTS[point])
    assert forward == close(wanted)
    assert all(np.isnan(x) or x == close(wanted) for x in (reverse, *others))


@pytest.mark.parametrize("name", [*OTHERS, "sqrt", "polar", "singular cube"])
@pytest.mark.parametrize("point", POINTS)
def test_what_is_not_right_is_nan(name, point):
    for weights, derivatives in itertools.product(WEIGHTS, (slopes, curvatures)):
        wanted, *found = derivatives(
            weighted((OTHERS | ALWAYS_RIGHT)[name], weights), POINTS[point]
        )
        assert all(np.isnan(x) or x == close(wanted) for x in found)


@pytest.mark.parametrize("function", [top_component, tied_projector])
@pytest.mark.parametrize(
    "a", [POINTS["diagonal"], POINTS["complex"], np.outer([1.0, 2, 3], [1, 2, 3])]
)
def test_what_does_not_look_inside_a_tie_is_right(function, a):
    f = weighted(function, WEIGHTS[0])
    wanted, reverse, _ = slopes(f, a)
    assert reverse == close(wanted)
    np.testing.assert_allclose(ag.jit(ag.grad(f))(a), ag.grad(f)(a), atol=1e-9)


def top_pair(a):
    u, s, vh = la.svd(a, full_matrices=False)
    return s[0] ** 2 * np.outer(u[:, 0], vh[0])


def top_left(a):
    u = la.svd(a).U[:, 0]
    return np.outer(u, u.conj())


def dominant(a):
    w, v = la.eig(a)
    x = v[:, np.argmax(abs(w))]
    return np.outer(x, x.conj())


def radius(a):
    return np.max(abs(la.eigvals(a)))


SKEW = signed(3, 3, seed=5) + 2 * np.eye(3)
SQUARE = [POINTS["diagonal"], POINTS["turned"], POINTS["complex"], np.outer([1.0, 2, 3], [1, 2, 3])]
OBLONG = [signed(4, 1) * signed(1, 3), complex_(3, 1) * complex_(1, 4), signed(4, 2) @ signed(2, 3)]
GENERAL = [*SQUARE[:3], SKEW * [1, 1, 3] @ la.inv(SKEW), np.ones((3, 1)) * [0.2, 0.3, 0.5]]


@pytest.mark.parametrize(
    ("function", "a"),
    [
        *itertools.product([top_component], SQUARE),
        *itertools.product([top_pair], SQUARE[:3] + OBLONG),
        *itertools.product([top_left], SQUARE + OBLONG),
        *itertools.product([dominant, radius], GENERAL),
    ],
)
def test_a_tie_that_is_not_used_leaves_second_derivatives_right(function, a):
    f = weighted(function, signed(*np.shape(function(a)), seed=2))
    wanted, *found = curvatures(f, a)
    if function is radius:  # an outer reverse mode would use both values and vectors of `eig`
        found = found[1::2]
    assert found == [close(wanted)] * len(found)


@pytest.mark.parametrize("function", [top_component, top_left, dominant])
def test_a_tie_that_is_not_used_leaves_a_compiled_hessian_right(function):
    f, a = weighted(function, WEIGHTS[0]), POINTS["turned"]
    t, h = direction(a), 1e-5
    hessian = (ag.grad(f)(a + h * t) - ag.grad(f)(a - h * t)) / (2 * h)
    for found in ag.jit(ag.hessian(f))(a), ag.hessian(ag.jit(f))(a):
        assert np.tensordot(found, t) == close(hessian)


@pytest.mark.parametrize("function", [top_left, dominant])
@pytest.mark.parametrize("a", [POINTS["turned"], signed(3, 3) + np.diag([9, 5, 2])])
def test_a_vector_outside_any_tie_has_a_third_derivative(function, a):
    f, t = weighted(function, WEIGHTS[0]), direction(a)
    wanted, *found = slopes(lambda a: np.vdot(ag.hvp(f)(a, t), t), a)
    assert found == [close(wanted)] * 2


def two_steps(a):
    return of_matrix(lambda w: np.exp(-0.3j * w))(a) @ of_matrix(lambda w: np.exp(1j * w))(a.conj())


def evolved(a):
    w, v = la.eigh(hermitian(a))
    state = v.conj().T @ complex_(3)
    return sum(abs(v @ (np.exp(-1j * time * w) * state)) ** 2 for time in (0.2, 0.7))


BY_SPLITTING = {
    "propagator": of_matrix(lambda w: np.exp(-0.3j * w)),
    "two steps": two_steps,
    "evolved": evolved,
    "singular phase": of_singular(lambda s: np.exp(1j * s)),
    **{name: OTHERS[name] for name in ("log", "singular log", "likelihood")},
}


@pytest.mark.parametrize("name", BY_SPLITTING)
@pytest.mark.parametrize("point", POINTS)
def test_the_gradient_of_any_smooth_function_of_values_and_vectors_is_right(name, point):
    for weights in *WEIGHTS, complex_(3, 3, seed=4):
        f, a = weighted(BY_SPLITTING[name], weights), POINTS[point]
        wanted, reverse, _ = slopes(f, a)
        assert reverse == pytest.approx(wanted, rel=1e-7, abs=1e-8)
    compiled = np.vdot(ag.jit(ag.grad(f))(a), direction(a)).real
    assert np.isnan(compiled) or compiled == close(wanted)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_propagator_is_right_for_a_stack_with_a_tie_at_zero(dtype):
    def f(a):
        w, v = la.eigh((a + a.conj().mT) / 2)
        return np.sum(v * np.exp(-1j * w)[:, None] @ v.conj().mT * complex_(3, 3, 3)).real

    a = np.array([UNITARY * w @ UNITARY.conj().T for w in ([0, 0, 1], [1, 2, 3], [0, 0, 0])])
    found = np.vdot(ag.grad(f)(a.astype(dtype)), direction(a)).real
    assert found == close(slopes(f, a)[0])


def test_tiny_values_that_a_function_tells_apart_are_not_taken_for_a_tie():
    f = weighted(of_matrix(lambda w: 1 + np.sqrt(w) * 1j), complex_(3, 3))
    assert np.isnan(ag.grad(f)(np.diag([1e-20, 1e-18, 1.0]))).any()


def test_a_compiled_function_is_right_or_nan_too():
    for name, weights in itertools.product(("log", "likelihood"), WEIGHTS):
        wanted = slopes(f := weighted(OTHERS[name], weights), np.eye(3))[0]
        found = np.vdot(ag.grad(ag.jit(f))(np.eye(3)), direction(np.eye(3)))
        assert np.isnan(found) or found == close(wanted)


@pytest.mark.parametrize("f", [la.eigh, la.eig, lambda a: la.svd(a)[1:]])
def test_one_vector_of_a_tie_has_no_derivative(f):
    _, *found = slopes(lambda a: f(a)[1][1].sum().real + f(a)[1][:, 1].sum().real, POINTS["turned"])
    assert np.isnan(found).all()


def test_a_defective_matrix_has_no_finite_gradient():
    jordan = np.diag([1.0, 1.0], 1)
    for a in jordan, TURN @ (jordan + np.eye(3)) @ TURN.T:
        assert np.isnan(ag.grad(lambda a: np.sum(la.eigvals(a) ** 2).real)(a)).any()


def test_the_spectral_radius_ignores_a_tie_below_it():
    gradient = ag.grad(lambda a: np.max(abs(la.eigvals(a))))(POINTS["diagonal"])
    np.testing.assert_allclose(gradient, np.diag([0, 0, 1]))


def test_a_zero_singular_value_is_right_or_nan():
    a = np.array([[2.0, 0], [0, 0], [0, 0]])
    for function in of_singular(lambda s: s), spectral(la.svdvals, lambda s: np.sum(s**2)):
        for derivatives, weights in itertools.product((slopes, curvatures), np.eye(6)):
            wanted, *found = derivatives(weighted(function, weights.reshape(3, 2)), a)
            assert all(np.isnan(x) or x == close(wanted) for x in found)


@pytest.mark.parametrize("a", [signed(4, 2), complex_(4, 2)])
@pytest.mark.parametrize("basis", [lambda a: la.svd(a).U, lambda a: la.qr(a, "complete").Q])
def test_the_rest_of_a_basis_has_the_derivative_of_its_span_alone(a, basis):
    def projector(a):
        rest = basis(a)[:, 2:]
        return rest @ rest.conj().T

    wanted, reverse, _ = slopes(weighted(projector, signed(4, 4)), a)
    assert reverse == close(wanted)
    assert np.isnan(slopes(lambda a: basis(a)[0, 3].real, a)[1:]).all()


def test_values_that_are_tiny_and_distinct_are_not_mixed():
    w, t = np.array([1e-18, 1e-16, 1.0]), signed(3, 3)

    def f(a):
        return np.sum(np.log(la.eigvalsh(a)))

    np.testing.assert_allclose(ag.grad(f)(np.diag(w)), np.diag(1 / w))
    assert ag.jvp(f, (np.diag(w),), (t,))[1] == pytest.approx(np.diag(t) @ (1 / w))
    assert np.isnan(ag.hvp(f)(np.diag(w), t)[1, 0])


def test_a_crowded_spectrum_in_single_precision_has_a_gradient():
    x = np.random.default_rng(0).normal(size=(200, 220))
    a, f = x @ x.T / 220, weighted(of_matrix(lambda w: (w + 0.01) ** -0.5), signed(200, 200))
    single, double = ag.grad(f)(a.astype("f4")), ag.grad(f)(a)
    assert la.norm(single - double) < 1e-3 * la.norm(double)
