import inspect

import numpy as np
import pytest

import algrad as ag

X = np.array([0.3, -1.2, 2.0])


class Cube(ag.Elementwise):
    def evaluate(self, xp, x):
        return x**3

    def slope(self, g, x, y):
        return 3 * x**2


class SlightlyOff(Cube):
    def slope(self, g, x, y):
        return 3.001 * x**2


class FlatSlope(Cube):
    def slope(self, g, x, y):
        return 3 * x * ag.stop_gradient(x)


class WrongForward(Cube):
    def jvp(self, g, tangents, args, y):
        return tangents[0]


@pytest.fixture(params=[None, "jax"])
def reference(request):
    if request.param:
        pytest.importorskip("jax")
    return request.param


def test_a_right_function_of_trees_passes(reference):
    def f(params, labels):
        h = np.tanh(params["w"] * X) + Cube()(params["b"])
        h[0] = h[1] * h[2]
        return {"picked": h[labels], "sign": h > 0, "z": np.exp(1j * h)}

    ag.check_gradients(f, {"w": X, "b": 0.5}, np.array([0, 0, 2]), order=2, reference=reference)


def test_it_names_the_operation_and_the_line(reference):
    def f(x):
        y = np.sin(x)
        z = SlightlyOff()(y)
        return np.sum(z * x)

    line = inspect.getsourcelines(f)[1] + 2
    with pytest.raises(AssertionError, match=rf"slightly_off has a wrong.*\n.*py:{line} +z = "):
        ag.check_gradients(f, X, reference=reference)


def test_a_fault_of_the_second_order_needs_order_2(reference):
    ag.check_gradients(FlatSlope(), X, reference=reference)
    with pytest.raises(AssertionError, match=r"(?s)flat_slope.*order 2"):
        ag.check_gradients(FlatSlope(), X, order=2, reference=reference)


def test_a_fault_in_one_mode():
    with pytest.raises(AssertionError, match=r"(?s)wrong_forward.*forward mode"):
        ag.check_gradients(WrongForward(), X)


def test_it_names_a_custom_rule(reference):
    @ag.custom_vjp
    def softplus(x):
        return np.log1p(np.exp(x))

    softplus.defvjp(lambda x: (softplus(x), x), lambda x, t: (t / (1 + np.exp(x)),))
    with pytest.raises(AssertionError, match="softplus"):
        ag.check_gradients(lambda x: np.sum(softplus(2 * x)), X, reference=reference)


@pytest.mark.parametrize(
    "wrap",
    [
        ag.checkpoint,
        ag.jit,
        ag.vmap,
        lambda f: lambda x: ag.scan(lambda c, x: (c, f(x)), 0.0, x)[1],
    ],
)
def test_it_looks_inside_other_transforms(wrap):
    with pytest.raises(AssertionError, match=r"^slightly_off"):
        ag.check_gradients(wrap(lambda x: SlightlyOff()(x)), X)


def test_a_large_slope_does_not_hide_a_small_wrong_one():
    with pytest.raises(AssertionError, match="slightly_off"):
        ag.check_gradients(lambda a, b: np.sum(1e4 * a + SlightlyOff()(b)), 0.01 * X, X)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (np.log, np.array([1e-9, 1.0, 1e9])),
        (np.exp, np.array([1e-12, 40.0])),
        (np.sin, np.float32([0.5, 2.0])),
        (lambda x: np.sin(x.astype(np.float32)), X),
        (lambda x: 1e9 + np.sin(x), X),
        (lambda x: np.sin(1e4 * x), X),
        (lambda x: np.sin(x) ** 2 + np.cos(x) ** 2 - 1, X),
        (lambda x: x**3, 0.0),
        (lambda x: x**3, 2),
        (np.abs, 1e-6),
        (lambda x: np.where(X > 0, x, -np.inf), X),
        (lambda x: np.abs(x) * x, X + 1j),
        (np.sum, np.zeros(0)),
    ],
)
def test_no_false_alarm(f, x):
    ag.check_gradients(f, x, order=2)


def test_a_kink_is_called_a_kink():
    with pytest.raises(AssertionError, match="relu is not smooth"):
        ag.check_gradients(ag.Eval().relu, np.zeros(1))


def test_a_function_that_is_not_repeatable():
    rng = np.random.default_rng(0)
    with pytest.raises(AssertionError, match="random"):
        ag.check_gradients(lambda x: x * rng.normal(), 1.0)


def test_a_function_that_is_nan_does_not_pass():
    with pytest.raises(AssertionError, match="not finite"):
        ag.check_gradients(np.log, -1.0)


@pytest.mark.parametrize(
    ("xs", "options"), [((), {}), ((X,), {"order": 0}), ((X,), {"reference": "torch"})]
)
def test_bad_arguments(xs, options):
    with pytest.raises(ValueError):
        ag.check_gradients(np.sin, *xs, **options)
