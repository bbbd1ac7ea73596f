import array
import gc
import inspect
import math
import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag

X = np.array([0.5, -1.0, 2.0])


def test_a_gradient_has_the_form_of_its_argument():
    Pair = namedtuple("Pair", "w b")
    model = {"layer": Pair(np.float32(X), 2.0), "activation": np.tanh, "steps": 3, "unused": X}
    found = ag.grad(lambda m: m["steps"] * np.sum(m["layer"].w * X * m["layer"].b))(model)
    assert list(found) == list(model) and found["activation"] is found["steps"] is None
    assert found["layer"].w.dtype == np.float32 and found["layer"].b == 3 * X @ X
    assert_array_equal([found["layer"].w, found["unused"]], [6 * X, 0 * X])


def test_argnums_keywords_and_aux():
    def f(a, b, *, scale):
        return scale * a * b, {"sum": a + b, "note": "text"}

    (value, aux), found = ag.value_and_grad(f, (-1, 0), has_aux=True)(2, 3.0, scale=10)
    assert (value, aux, found) == (60, {"sum": 5, "note": "text"}, (20, 30))
    assert inspect.signature(ag.grad(f)) == inspect.signature(f)


def test_python_scalars_stay_weak():
    assert ag.value_and_grad(lambda s: np.sum(s * np.float32(X)))(2.0)[0].dtype == np.float32


def test_comparisons_are_plain_numpy():
    table = np.array([10.0, 20.0, 30.0])
    assert ag.grad(lambda x: x[0] * table[np.argmax(x)] if x[0] > 0 else 0.0)(X)[0] == 30


def test_gradients_share_no_memory():
    seed = np.ones(3)
    y, pullback = ag.vjp(lambda a, b: a + b, X, X)
    arrays = [X, seed, y, *pullback(seed), *pullback(seed)]
    assert all(x.flags.writeable for x in arrays)
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


@pytest.mark.parametrize("n", [3, 1000, 100_000])
def test_a_pullback_outlives_writes_to_what_it_was_made_from(n):
    x, w = np.full(n, 2.0), np.full(n, 3.0)
    y, pullback = ag.vjp(lambda x: np.exp(x * x * w), x)
    x[:] = w[:] = y[:] = 0
    assert_allclose(pullback(np.ones(n))[0], 12 * np.exp(12))


@pytest.mark.parametrize("n", [3, 1000, 100_000])
@pytest.mark.parametrize("derive", [ag.grad, lambda f: ag.grad(lambda x: ag.jvp(f, (x,), (x,))[1])])
def test_a_scratch_buffer_and_its_views_may_be_reused(n, derive):
    def f(x):
        scratch, total = np.zeros(n), 0.0
        for k in (1.0, 2.0, 2.0, 3.0):
            scratch[:] = k
            total += np.sum(x * scratch) + x @ scratch[::-1] + np.sum(np.multiply(scratch[:], x))
        return total

    assert_array_equal(derive(f)(np.ones(n)), np.full(n, 24))


@pytest.mark.parametrize("n", [3, 100_000])
def test_the_function_may_change_the_callers_array(n):
    x = np.full(n, 3.0)

    def f(v):
        y = np.sum(v * v)
        x[:] = 0
        return y

    assert_array_equal(ag.grad(f)(x), np.full(n, 6))


def test_complex_inputs_get_the_direction_of_steepest_ascent():
    assert ag.grad(lambda z: abs(z) ** 2)(1 + 2j) == 2 + 4j
    assert ag.jvp(lambda z: z * z, (1 + 2j,), (1j,))[1] == 2j - 4
    assert ag.vjp(lambda z: 1j * z, 1 + 2j)[1](1 + 0j) == (-1j,)


def test_nested_derivatives_in_threads_are_not_confused():
    def second(a):
        return ag.grad(lambda x: x * ag.grad(lambda y: x * y * y)(x))(a)

    points = np.linspace(1, 2, 200)
    with ThreadPoolExecutor(8) as pool:
        assert_allclose(list(pool.map(second, points)), 6 * points**2)


def test_results_go_straight_into_scipy():
    def f(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    assert_allclose(ag.hessian(f)(X), scipy.optimize.rosen_hess(X))
    fit = scipy.optimize.minimize(f, X, method="trust-ncg", jac=ag.grad(f), hessp=ag.hvp(f))
    assert_allclose(fit.x, 1, atol=1e-3)


@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
def test_jacobian_of_trees(mode):
    def f(a, b):
        return {"outer": a[:, None] * b["v"], "count": np.sum(a > 0)}, a + 1

    found, aux = ag.jacobian(f, (0, 1), True, mode)(X, {"v": X[:2]})
    assert found["count"] is None
    assert_array_equal(aux, X + 1)
    assert_array_equal(found["outer"][0], np.einsum("ik,j->ijk", np.eye(3), X[:2]))
    assert_array_equal(found["outer"][1]["v"], np.einsum("i,jk->ijk", X, np.eye(2)))


@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
def test_jacobian_of_empty_and_complex_arrays(mode):
    assert ag.jacobian(lambda x: x[:0], mode=mode)(X).shape == (0, 3)
    assert ag.jacobian(lambda x: x.sum() * X, mode=mode)(X[:0]).shape == (3, 0)
    assert_allclose(ag.jacobian(lambda x: (2 + 1j) * x, mode=mode)(X), (2 + 1j) * np.eye(3))


def test_debug_nans_shows_the_forward_line():
    def f(x):
        root = np.sqrt(x)
        return np.sum(root)

    with ag.debug_nans(), pytest.raises(FloatingPointError, match=r"(?s)sqrt.*root = np.sqrt"):
        ag.grad(f)(np.zeros(2))


def escape(x):
    kept = []
    ag.grad(lambda y: kept.append(y) or y * y)(2.0)
    return np.sum(x * kept[0])


def fill_ndarray(x):
    out = np.zeros(3)
    out[0] = x[0]
    return out.sum()


def add_into_ndarray(x):
    out = np.zeros(3)
    out += x
    return out.sum()


def write_to_argument(x):
    x[1:][0] = 0
    return x.sum()


def objects_holding(x):
    objects = np.empty(len(x), object)
    for i in range(len(x)):
        objects[i] = x[i]
    return objects


@pytest.mark.parametrize("combine", [np.multiply, np.matmul, lambda x, o: np.where(x > 0, x, o)])
@pytest.mark.parametrize(
    "transform",
    [
        ag.grad,
        ag.jit,
        ag.hessian,
        lambda f: lambda x: ag.jvp(f, (x,), (x,)),
        lambda f: lambda x: ag.vmap(f)(x[None]),
    ],
)
def test_every_transform_refuses_values_hidden_in_an_array_of_objects(transform, combine):
    with pytest.raises(TypeError, match="ndarray of objects"):
        transform(lambda x: np.sum(combine(x, objects_holding(x))))(X)


def test_plain_numbers_in_an_array_of_objects_are_constants():
    gradient = ag.grad(lambda x: np.sum(x * X.astype(object)))(X)
    np.testing.assert_array_equal(gradient, X, strict=True)


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (lambda x: x, ag.ShapeError, "of a scalar"),
        (lambda x: (x.sum(), 1), TypeError, "has_aux"),
        (lambda x: None, TypeError, "one scalar"),
        (lambda x: "text", TypeError, "numbers or arrays"),
        (lambda x: 1j * x.sum(), TypeError, "real"),
        (lambda x: x @ np.ones(2), ag.ShapeError, r"x @ np.ones\(2\)"),
        (lambda x: x[3], IndexError, "out of range"),
        (lambda x: math.sin(x[0]), TypeError, "drop the derivative"),
        (lambda x: np.asarray(x).sum(), TypeError, "algrad.numpy"),
        (lambda x: np.array([x[0], x[1]]).sum(), TypeError, "algrad.numpy"),
        (lambda x: x.sum().item(), TypeError, "drop the derivative"),
        (lambda x: np.sum(x * np.ma.array(X)), TypeError, "MaskedArray"),
        (lambda x: np.sum(np.ma.array(X) * x), TypeError, "numpy.ma"),
        (lambda x: np.sum(np.ma.log(x)), TypeError, "numpy.ma"),
        (lambda x: np.sum(x * objects_holding(x)), TypeError, "objects"),
        (lambda x: np.sum(np.maximum(x, scipy.sparse.eye(3))), TypeError, "sparse"),
        (lambda x: setattr(x + 1, "shape", (3, 1)), TypeError, "reshape"),
        (lambda x: setattr(x + 1, "dtype", int), TypeError, "astype"),
        (fill_ndarray, TypeError, "zeros_like"),
        (add_into_ndarray, TypeError, "ndarray"),
        (write_to_argument, TypeError, "x.copy"),
        (escape, TypeError, "had returned"),
    ],
)
def test_a_mistake_in_the_function_is_explained(f, error, words):
    with pytest.raises(error, match=words):
        ag.grad(f)(X)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ag.grad(X), "function"),
        (lambda: ag.jacobian(X), "function"),
        (lambda: ag.vmap(X), "function"),
        (lambda: ag.grad(np.sum)(np.ma.array(X)), "MaskedArray"),
        (lambda: ag.grad(np.sum, 1)(X), "argument 1"),
        (lambda: ag.grad(np.sum, "x")(X), "argnums"),
        (lambda: ag.grad(np.add, (0, 0))(1.0, 2.0), "twice"),
        (lambda: ag.grad(sum)([1, 2]), "nothing to differentiate"),
        (lambda: ag.grad(np.sum)("text"), "nothing to differentiate"),
        (lambda: ag.vjp(np.sin, X)[1](np.ones(1)), "shape"),
        (lambda: ag.vjp(np.sin, X)[1](1j * X), "complex"),
        (lambda: ag.vjp(lambda x: (x, x), X)[1](X), "structure"),
        (lambda: ag.jvp(np.sin, X, X), "two tuples"),
        (lambda: ag.jvp(np.sin, (X,), (1.0,)), "shape"),
        (lambda: ag.jvp(np.sin, (X,), (1j * X,)), "complex"),
        (lambda: ag.jacobian(np.sin, mode="sideways"), "mode"),
        (lambda: ag.jacobian(np.sin)(1j * X), "complex"),
    ],
)
def test_a_mistake_in_the_call_is_explained(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


@pytest.mark.parametrize(
    "derive",
    [
        ag.grad,
        lambda f: lambda x: ag.jvp(ag.grad(f), (x,), (x,))[0],
        lambda f: ag.grad(lambda x: ag.vmap(f)(x[None])[0]),
    ],
)
def test_a_scratch_buffer_that_is_reshaped_on_the_way(derive):
    def f(x):
        scratch, total = np.zeros(3), 0.0
        for k in (1.0, 2.0):
            scratch[:] = k
            total += np.sum(x.algebra.reshape(scratch, (3, 1)) * x) + np.sum(np.outer(x, scratch))
        return total

    assert_array_equal(derive(f)(X), [18, 18, 18])


def test_any_sequence_is_read_when_it_is_used():
    def f(x):
        weights = array.array("d", [1, 2, 3])
        y = np.sum(x * weights)
        weights[0] = 9
        return y

    assert_array_equal(ag.grad(f)(X), [1, 2, 3])


def test_transformed_functions_pickle():
    f = ag.jit(ag.vmap(ag.hessian(ag.checkpoint(ag.grad(np.sin)))))
    assert_allclose(pickle.loads(pickle.dumps(f))(X), -np.cos(X))
    assert pickle.loads(pickle.dumps(ag.hvp(np.square)))(1.0, 3.0) == 6


def test_transforms_decorate_methods():
    class Spring:
        stiffness = 3.0

        def energy(self, x):
            return self.stiffness * x * x / 2

        force = ag.grad(energy, 1)

    assert Spring().force(2.0) == 6


def test_a_matrix_that_changes_after_a_product_is_saved_as_it_was():
    def f(x):
        named, boxed = np.ones((200, 200)), (np.ones((200, 200)), x)
        y = named @ x + boxed[0] @ x + np.matmul(*boxed) + named[:] @ x + (named + 1) @ x
        named[:], boxed[0][:] = 5, 7
        return np.sum(y)

    assert_array_equal(ag.grad(f)(np.ones(200)), np.full(200, 1200))


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
@pytest.mark.parametrize("outer", [np.log, np.log1p, np.log2, np.log10, np.sqrt])
def test_an_overflow_does_not_pass_for_a_flat_slope(wrap, outer):
    def f(x):
        return np.sum(outer(1 + np.exp(x[:2]))) + np.exp(-outer(1 + np.exp(x[2])))

    with np.errstate(over="ignore"):
        gradient = wrap(ag.grad(f))(np.array([-800.0, 800.0, 800.0]))
    assert_array_equal(gradient, [0, np.nan, 0])


@pytest.mark.parametrize("order", "CF")
def test_the_slope_of_tanh_on_a_large_array_keeps_its_tails(order):
    x = np.asarray(np.linspace(-3, 3, 3000).reshape(50, 60) ** 9 / 1000, order=order) / 2
    x[0, :3] = -30, 100, 300
    x[10:] /= 10
    np.testing.assert_allclose(ag.grad(lambda x: np.sum(np.tanh(x)))(x), np.cosh(x) ** -2, 1e-14)


def test_the_hessian_of_a_product_of_tied_eigenvalues_is_the_determinants():
    def f(x):
        return np.prod(np.linalg.eigvalsh(np.stack([x[:2], x[1:]])))

    hessian = ag.hessian(f)(np.array([2.0, 0.0, 2.0]))
    np.testing.assert_allclose(hessian, [[0, 0, 1], [0, -2, 0], [1, 0, 0]], atol=1e-12)


def test_the_collector_runs_with_the_users_code_and_is_left_as_it_was_found():
    seen = []
    ag.jit(ag.grad(lambda x: seen.append(gc.isenabled()) or x))(1.0)
    assert seen == [True] and gc.isenabled()
    gc.disable()
    try:
        ag.jit(np.sin)(1.0)
        assert not gc.isenabled()
    finally:
        gc.enable()
