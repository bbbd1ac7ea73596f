"""Functions that use Python's objects and errors give the plain call's answer under transforms."""

import contextlib
import itertools
import random
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from object_programs import CONVERSIONS, READS, WRITES, State, function_of

import algrad as ag
import algrad.math
from algrad.scipy.integrate import solve_ivp
from algrad.scipy.optimize import brentq

XS = np.array([[0.6, 0.3, -0.8], [-0.7, 0.9, 0.2], [1.3, -0.4, 0.5], [-0.2, 0.1, 1.1]])
XS = np.concatenate([XS, XS[:2] + 0.01])  # the last two calls can reuse a path
NS = np.array([1, 2, 3, 2, 1, 2])

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def calls(f, shift=0.0):
    """The results of several calls that share one state."""
    state = State()
    return [f(x + shift, int(n), state) for x, n in zip(XS, NS)]


def by_jvp(f):
    return lambda x, n, state: ag.jvp(lambda x: f(x, n, state), (x,), (x,))[0]


def value_of(f):
    return lambda *args: f(*args)[0]


TRANSFORMS = [
    by_jvp,
    ag.jit,
    lambda f: value_of(ag.value_and_grad(f)),
    lambda f: value_of(ag.jit(ag.value_and_grad(f))),
]


def check_batches(f):
    def example(x, n):
        return f(x, n, State())

    want = list(map(example, XS, NS))
    assert_allclose(ag.vmap(example)(XS, NS), want)
    assert_allclose(ag.jit(ag.vmap(example))(XS, NS), want)


@pytest.mark.parametrize("step", READS + WRITES)
def test_each_step(step):
    f = function_of([step])
    assert_allclose(calls(ag.jit(f)), calls(f))
    if step in READS and "**25" not in step:  # a batch holds NumPy's integers, which would wrap
        check_batches(f)


@pytest.mark.parametrize("step", CONVERSIONS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_conversion_is_right_or_refused(step, transform):
    f = function_of([step])
    try:
        got = calls(transform(f))
    except TypeError as error:
        assert error.location is not None
    else:
        assert_allclose(got, calls(f))


@pytest.mark.parametrize("seed", range(24))
def test_random_programs(seed):
    f = function_of(random.Random(seed).choices(READS + WRITES, k=4))
    for transform in TRANSFORMS:
        assert_allclose(calls(transform(f)), calls(f), atol=1e-12)
    step = np.array([1e-7, 0, 0])
    slopes = (np.array(calls(f, step)) - calls(f, -step)) / 2e-7
    resolved = abs(slopes) < 1e4  # a steeper sine turns too fast for this step
    got = np.array(calls(ag.jit(ag.grad(f))))[:, 0]
    assert resolved.any()
    assert_allclose(got[resolved], slopes[resolved], rtol=1e-4, atol=1e-5)


def test_a_factorisation_under_try_stays_compiled():
    traces = []

    def log_det(a):
        traces.append(a)
        try:
            return 2 * np.sum(np.log(np.diag(np.linalg.cholesky(a))))
        except np.linalg.LinAlgError:
            return -np.inf

    f = ag.jit(log_det)
    assert_allclose([f(k * np.eye(2)) for k in (1.0, 2.0, 3.0)], 2 * np.log([1, 2, 3]))
    assert len(traces) == 1
    assert f(-np.eye(2)) == -np.inf
    assert_allclose(f(4 * np.eye(2)), np.log(16))
    assert len(traces) == 2


def test_a_handler_inside_a_compiled_scan():
    def count_definite(total, a):
        with contextlib.suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(a)
            total = total + 1
        return total, total

    f = ag.jit(lambda stack: ag.scan(count_definite, 0.0, stack)[0])
    assert f(np.array([1.0, 2.0, 3.0])[:, None, None] * np.eye(2)) == 3
    assert f(np.array([1.0, -2.0, 3.0])[:, None, None] * np.eye(2)) == 2


@pytest.mark.parametrize("transform", [ag.grad, lambda f: ag.jit(ag.grad(f))])
def test_a_python_float_divides_by_zero_as_python_does_for_a_handler(transform):
    def ratio(x):
        try:
            return (x * x + 3 * x) / x
        except ZeroDivisionError:
            return 3 + x

    slope = transform(ratio)
    assert [slope(2.0), slope(0.0)] == [1, 1]


def test_a_handler_around_a_solver_leaves_the_solvers_own_code_alone():
    traces, times = [], np.linspace(0, 1, 5)

    def total(k):
        traces.append(k)
        try:
            return solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], t_eval=times, rtol=1e-8).y.sum()
        except Exception:
            return 1e10

    compiled = ag.jit(total)
    assert_allclose([compiled(1.0), compiled(2.0)], np.exp(-np.outer([1, 2], times)).sum(1), 1e-5)
    assert len(traces) == 1
    assert_allclose(ag.grad(total)(1.0), -times @ np.exp(-times), 1e-4)


def test_a_solvers_error_reaches_its_handler():
    def root(a):
        try:
            return brentq(lambda x: x - a, 0, 3)
        except ValueError:
            return -a

    compiled = ag.jit(root)
    assert_allclose([compiled(a) for a in (1.0, 5.0, 2.0)], [1, -5, 2])
    assert_allclose(ag.vmap(root)(np.array([1.0, 5.0, 2.0])), [1, -5, 2])


def test_a_handler_inside_the_rates_of_an_ode():
    def end(k):
        def rates(t, y):
            try:
                return [algrad.math.sqrt(k - t)]
            except ValueError:
                return [0.0]

        return solve_ivp(rates, (0, 1), [0.0], rtol=1e-8, atol=1e-10).y[0, -1]

    compiled = ag.jit(end)
    assert_allclose(compiled(2.0), (2**1.5 - 1) * 2 / 3, 1e-6)
    assert_allclose(compiled(0.5), 0.5**1.5 * 2 / 3, 1e-5)
    value, slope = ag.value_and_grad(end)(0.5)
    assert_allclose([value, slope], [0.5**1.5 * 2 / 3, 0.5**0.5], 1e-2)


def test_a_handler_outside_the_transform_changes_nothing():
    try:
        assert ag.jit(lambda x: 1 / x)(0.0) == np.inf
    except ZeroDivisionError:
        pytest.fail("a value computes as NumPy does, unless the function itself has a handler")


def test_an_iterator_argument_is_advanced_on_every_call():
    f, ticks = ag.jit(lambda x, ticks: x * next(ticks)), itertools.count(1)
    with pytest.warns(RuntimeWarning, match="changes a count among its arguments"):
        assert [f(2.0, ticks) for _ in range(3)] == [2, 4, 6]


def test_state_that_is_not_used_leaves_a_function_compiled():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        f = function_of(["state.window.append(s); s = state.window[0]"])
        assert_allclose(calls(ag.jit(f)), calls(f))
