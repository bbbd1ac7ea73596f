"""`sparse=`: the entries of the dense Jacobian, on a pattern that holds for every input."""

import pickle

import numpy
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
import algrad.numpy as np
from algrad.scipy import sparse, special

N = 12
POINTS = numpy.random.default_rng(0).normal(size=(40, N))
BAND = numpy.eye(N) - 2 * numpy.eye(N, k=2)
SPARSE = scipy.sparse.csr_array(BAND)
PLACES = numpy.array([3, 3, 0, -1, 5, 0])


def filled(x):
    y = np.zeros(N)
    for i in range(1, N - 1):
        y[i] = x[i - 1] * x[i + 1]
    y[PLACES] = x[:6] ** 2
    np.add.at(y, PLACES, x[6:])
    y[::5] += x[0]
    return y


@ag.custom_vjp
def straight_through(x):
    return np.round(x)


straight_through.defvjp(lambda x: (np.round(x), None), lambda _, c: (np.roll(c, 1),))


def newton(x):
    def step(state):
        y = (state[0] + (1 + x**2) / state[0]) / 2
        return y, np.max(abs(y - state[0]))

    return ag.while_loop(lambda state: state[1] > 1e-13, step, (1 + x**2, 1.0))[0]


def passed_along(x):
    """How far an element has moved depends on the input."""

    def step(state):
        return state[0] + 1, np.concatenate([np.roll(state[1][:3], 1), state[1][3:]])

    return ag.while_loop(lambda state: state[0] < 2 * abs(x[0]), step, (0, x))[1]


def counted(x):
    def step(state):
        i, y = state
        y = y.copy()
        y[i] = x[i] * x[i + 1]
        return i + 1, y

    return ag.while_loop(lambda state: state[0] < N - 1, step, (0, np.zeros_like(x)))[1]


# For each of these the pattern is exact: every entry is not zero at one of the points.
FUNCTIONS = {
    "stencil": lambda x: np.diff(np.pad(x, 1), 2) + np.exp(x),
    "layout": lambda x: np.roll(x.reshape(3, 4).T, 1, 0) * np.tile(x[:3], (4, 1)),
    "writes": filled,
    "gather": lambda x: x[PLACES] * x[PLACES[::-1]],
    "where": lambda x: np.where(x > 0, np.roll(x, 1), x**2),
    "constant masks": lambda x: np.where(BAND[0] == 0, x, x[::-1]) + BAND[1] * x[0],
    "triangle": lambda x: np.tril(np.outer(x[:4], x[4:8])),
    "steps": lambda x: np.floor(x[::-1]) + x * ag.stop_gradient(np.roll(x, 1)),
    "reductions": lambda x: np.max(x.reshape(4, 3), 1) * special.logsumexp(x.reshape(3, 4), 0),
    "running": lambda x: np.cumsum(x.reshape(2, 6), 1) + np.cumprod(x.reshape(2, 6), 0),
    "sort": lambda x: np.sort(x.reshape(4, 3)),
    "fft": lambda x: np.fft.irfft(np.fft.rfft(x.reshape(3, 4)) ** 2),
    "convolve": lambda x: np.convolve(x[3:], x[:3], "same"),
    "dense constant": lambda x: BAND @ x**2 + x @ BAND,
    "sparse constant": lambda x: SPARSE @ x**2,
    "tracked sparse": lambda x: (sparse.diags_array(x) @ SPARSE) @ x[::-1],
    "products": lambda x: x[:6].reshape(3, 2) @ x[6:].reshape(2, 3),
    "stacked solves": lambda x: np.linalg.inv(x.reshape(3, 2, 2)),
    "chosen by value": lambda x: np.take_along_axis(
        x.reshape(4, 3), np.argmax(x.reshape(4, 3), 1)[:, None], 1
    ),
    "cond": lambda x: ag.cond(x[0] > 0, lambda x: x**2, lambda x: x[::-1], x),
    "scan": lambda x: ag.scan(lambda y, _: (y * np.roll(y, 1), y[0]), x, length=2)[0],
    "checkpoint": lambda x: ag.checkpoint(lambda x: x[1:] * x[:-1])(x),
    "newton": newton,
    "passed along": passed_along,
    "counted": counted,
    "custom rule": straight_through,
    "arrow": lambda x: np.append(x[1:] * x[0], np.sum((x - x.mean()) ** 2)),
    "complex result": lambda x: np.exp(1j * x[1:]) * x[:-1],
    "constant": lambda x: np.ones(3),
    "scalar": lambda x: x[1] * x[4],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_pattern_is_that_of_all_inputs_and_the_entries_are_the_dense_ones(name):
    f = FUNCTIONS[name]
    dense = [ag.jacobian(f, mode="forward")(x).reshape(-1, N) for x in POINTS]
    found = ag.jacobian(f, sparse=True)(numpy.zeros(N) + (name == "stacked solves") * POINTS[0])
    assert type(found) is scipy.sparse.csr_array and found.has_canonical_format
    found.data[:] = 1
    assert_array_equal(found.toarray() != 0, numpy.any(dense, 0))
    for mode in "auto", "forward", "reverse":
        for given in True, found:
            got = ag.jacobian(f, mode=mode, sparse=given)(POINTS[1])
            assert_allclose(got.toarray(), dense[1], atol=1e-12, strict=True)


@pytest.mark.parametrize("name", ["stencil", "where", "cond", "arrow", "newton", "constant"])
def test_under_jit(name):
    compiled = ag.jit(ag.jacobian(FUNCTIONS[name], sparse=True))
    for x in POINTS[:4]:
        found = compiled(x)
        assert type(found) is scipy.sparse.csr_array
        assert_allclose(found.toarray(), ag.jacobian(FUNCTIONS[name])(x), atol=1e-12)
        found.eliminate_zeros()  # SciPy's solvers change what they are given


@pytest.mark.parametrize("name", ["stencil", "gather", "dense constant", "sparse constant", "scan"])
def test_hessians(name):
    def f(x):
        return np.sum(np.sin(FUNCTIONS[name](x)))

    dense, found = ag.hessian(f)(POINTS[0]), ag.jit(ag.hessian(f, sparse=True))(POINTS[0])
    assert_allclose(found.toarray(), dense, atol=1e-12)
    assert found.nnz == numpy.count_nonzero(dense)


def test_a_dense_row_and_column_cost_a_few_products():
    n = 100_000
    x = numpy.linspace(1, 2, n)
    found = ag.jacobian(FUNCTIONS["arrow"], sparse=True)(x)
    assert found.nnz == 3 * n - 2
    assert_allclose(found[[-1]].toarray()[0], 2 * (x - x.mean()), atol=1e-12)
    assert_allclose(found[:-1, [0]].toarray()[:, 0], x[1:])
    with pytest.raises(ValueError, match='mode="auto"'):
        ag.jacobian(FUNCTIONS["arrow"], mode="forward", sparse=True)(x)


@pytest.mark.parametrize("f", [lambda x: x - x.mean(), np.cumsum])
def test_a_dense_jacobian_is_refused_before_it_is_made(f):
    with pytest.raises(ValueError, match="not sparse"):
        ag.jacobian(f, sparse=True)(numpy.ones(100_000))


def test_the_pattern_holds_whatever_the_other_arguments_are():
    def rates(t, y, *, k):
        return np.where(t > 1, y[::-1], y) + k * np.roll(y, 1)

    found = ag.jacobian(rates, 1, sparse=True)(0.0, numpy.ones(7), k=numpy.zeros(7))
    assert found.nnz == 7 * 3 - 2


def branching(x):
    return x * x[1] if x[0] > 0 else np.where(x > 0, x[::-1], x)[x > -9]


def test_a_python_branch_warns_and_each_call_is_right():
    jacobian = ag.jacobian(branching, sparse=True)
    for x in POINTS[:6]:
        with pytest.warns(UserWarning, match=r"(?s)only for the arguments.*if x\[0\] > 0"):
            found = jacobian(x)
        assert_allclose(found.toarray(), ag.jacobian(branching)(x))


def test_a_change_to_what_the_function_captures_is_seen():
    places = numpy.arange(N)
    jacobian = ag.jacobian(lambda x: x[places] ** 2, sparse=True)
    jacobian(POINTS[0])
    places[:] = places[::-1]
    assert_allclose(jacobian(POINTS[0]).toarray(), numpy.diag(2 * POINTS[0])[::-1])


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
def test_a_given_pattern_that_lacks_an_entry_is_an_error(wrap):
    pattern = ag.jacobian(FUNCTIONS["stencil"])(POINTS[0]) != 0
    pattern[5, 6] = False
    with pytest.raises(ValueError, match="outside the pattern"):
        wrap(ag.jacobian(FUNCTIONS["stencil"], sparse=pattern))(POINTS[0])
    with pytest.raises(ag.ShapeError, match=r"\(12, 12\)"):
        wrap(ag.jacobian(FUNCTIONS["stencil"], sparse=pattern[1:]))(POINTS[0])
    with pytest.raises(TypeError, match="True, False or a pattern"):
        ag.jacobian(np.sin, sparse="yes")


class InC(ag.Operation):
    def evaluate(self, xp, x):
        return numpy.diff(numpy.asarray(x))

    def vjp(self, g, cotangent, args, y, wanted):
        return [-numpy.diff(numpy.asarray(cotangent), prepend=0, append=0)]


def test_a_rule_that_needs_ndarrays_works_with_a_given_pattern():
    wanted = numpy.diff(numpy.eye(N), axis=0)
    assert_allclose(ag.jacobian(InC(), sparse=wanted)(POINTS[0]).toarray(), wanted)
    with pytest.raises(TypeError, match="pass a pattern"):
        ag.jacobian(InC(), sparse=True)(POINTS[0])


def test_trees_give_a_block_for_each_pair_of_leaves():
    def f(p, z):
        return (p["a"] * p["b"], {"count": 3, "size": abs(z[1:]) * p["b"]}), "aux"

    args = {"a": numpy.float32([[1, 2], [3, 4]]), "b": 2.0}, numpy.array([1j, 3 + 4j, 2])
    found, aux = ag.jacobian(f, (0, 1), has_aux=True, sparse=True)(*args)
    dense = ag.jacobian(f, (0, 1), has_aux=True)(*args)[0]
    assert aux == "aux" and found[1]["count"] is None
    for got, want in zip(
        ag.algebra.trees.leaves_of(found), ag.algebra.trees.leaves_of(dense), strict=True
    ):
        assert_allclose(got.toarray().ravel(), want.ravel(), 1e-6)


def test_a_sparse_jacobian_can_be_solved_with_and_differentiated():
    def newton_step(x, jacobian, solve):
        f = FUNCTIONS["stencil"]
        return np.sum(solve(jacobian(f)(x), f(x)) ** 2)

    found = ag.grad(newton_step)(
        POINTS[0], lambda f: ag.jacobian(f, sparse=True), sparse.linalg.spsolve
    )
    assert_allclose(found, ag.grad(newton_step)(POINTS[0], ag.jacobian, np.linalg.solve))


def test_it_goes_straight_into_scipy():
    def residual(x):
        return np.diff(np.pad(x, 1), 2) - np.exp(x) / 100

    jacobian = ag.jit(ag.jacobian(residual, sparse=True))
    fit = scipy.optimize.least_squares(residual, numpy.zeros(N), jacobian, gtol=1e-12)
    assert_allclose(residual(fit.x), 0, atol=1e-8)
    rates = lambda t, y: residual(y)  # noqa: E731
    jacobian = ag.jit(ag.jacobian(rates, 1, sparse=True))
    path = scipy.integrate.solve_ivp(rates, (0, 1e4), numpy.zeros(N), "BDF", jac=jacobian)
    assert_allclose(path.y[:, -1], fit.x, 1e-3)


def test_it_pickles_and_dry_runs():
    jacobian = pickle.loads(pickle.dumps(ag.jacobian(numpy.diff, sparse=True)))
    assert jacobian(POINTS[0]).nnz == 2 * N - 2
    assert ag.check(lambda x: jacobian(x) @ x, "12").output.shape == (11,)


def test_a_list_of_numbers_is_one_vector():
    found = ag.jacobian(lambda t, y: [y[0] * y[1], 1, t * y[2]], 1, sparse=True)(2.0, numpy.ones(3))
    assert_array_equal(found.toarray(), [[1, 1, 0], [0, 0, 0], [0, 0, 2]])
