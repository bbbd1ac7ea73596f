"""On JAX's arrays and an accelerator's tensors, `jit` uses that library's compiler."""

import dataclasses
import itertools

import numpy as np
import pytest
from engines import ENGINES, Jax, TorchCompile, TorchGraph
from every_case import CASES, derivatives_of
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
from algrad import nn
from algrad.algebra.operations.products import CHAIN_MATMUL
from algrad.backends.devices import Device
from algrad.checks.conformance.verdicts import assert_same
from algrad.compiler.engines import loop_reversal

pytestmark = pytest.mark.filterwarnings("error:jit runs this function")

RNG = np.random.default_rng(0)
X, A = RNG.normal(size=5), RNG.normal(size=(3, 3))
MASKED = (
    np.array([0.5, -1.0], "f4"),
    np.array([[1.0, 2.0], [np.nan, np.nan], [3.0, 1.0]], "f4"),
    np.array([True, False, True]),
)


def masked(w, x, known):
    return np.sum(np.where(known, x @ w, 0) ** 2)


def agrees(library, f, *args):
    assert_same(library().run(ag.jit(f), *args), f(*args))


# The operations that an engine computes otherwise than a library's own calls do.
OWN = "update gather scatter argmin recurrence chain_matmul sech2 solve inv cholesky eigh erf norm"
FIRST = {case.op.name: case for case in reversed(CASES)}


@ENGINES
@pytest.mark.parametrize("name", OWN.split())
def test_operations_and_their_derivatives(library, name):
    case = FIRST[name]
    agrees(library, lambda *xs: (case.op(*xs), derivatives_of(case)(*xs)), *case.args)


@ENGINES
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_extremes_are_numpys(library):
    def f(x, i):
        y = np.zeros_like(x)
        y[i] = x
        return np.linalg.norm(x), np.linalg.norm(1 / x), 7 // i, 7 % i, y

    x, i = 1e30 * X.astype("f4"), np.array([0, 2, 2, -1, 0])
    found = library().run(ag.jit(f), x, i)
    assert_allclose(found[:2], [np.linalg.norm(y.astype(float)) for y in (x, 1 / x)], 1e-6)
    assert_same(found[2:], (7 // i, 7 % i, np.float32([x[4], 0, x[2], 0, x[3]])))


def by_scan(x):
    last, ys = ag.scan(lambda h, row: (np.sin(h * x[0] + row * X[:2]), h), x[:2], x, reverse=True)
    return np.sum(last) + np.sum(ys * X[:, None])


def by_while(x):
    return np.sum(ag.while_loop(lambda y: y @ y < 99, lambda y: 1.3 * y + np.sin(x) / 9, x) ** 3)


def by_cond(x):
    return ag.cond(x[0] > 0, lambda y: np.sum(np.sqrt(y[:1]) * x), lambda y: np.log(-y[0]), x)


@ag.loops
def nested(x):
    total = 0.0
    for i in range(len(x)):
        y = x[i]
        while abs(y) < 3:
            y = 2 * y if y > 0 else 3 * y
        total += y * x[i - 1]
    return total


CONTROL = {
    "scan": ag.value_and_grad(by_scan),
    "empty scan": lambda x: ag.scan(lambda h, row: (h + row, h), x[0], x[:0]),
    "scan of a length": lambda x: ag.scan(lambda h, _: (np.sin(h), None), x, length=3)[0],
    "while": ag.value_and_grad(by_while),
    "while with no pass": lambda x: ag.grad(by_while)(100 * x),
    "cond": lambda x: (ag.grad(by_cond)(x), ag.grad(by_cond)(-x)),
    "nested": ag.value_and_grad(nested),
    "checkpoint": ag.grad(ag.checkpoint(lambda x: np.sum(np.tanh(x) ** 3))),
}


@ENGINES
@pytest.mark.parametrize("name", CONTROL)
def test_loops_and_branches(library, name):
    agrees(library, CONTROL[name], X)


@pytest.mark.parametrize(
    "f", [lambda x: ag.hvp(by_while)(x, x), lambda x: ag.vmap(ag.grad(by_while))(np.outer(X, x))]
)
def test_transforms_of_a_loops_backward_pass(f):
    agrees(Jax, f, X)


@pytest.mark.parametrize("budget", [0, 2000, 1 << 20])
def test_a_loop_is_reversed_across_every_borrow(budget, monkeypatch):
    monkeypatch.setattr(loop_reversal, "_BUDGET", budget)

    def f(x, a, n):
        return ag.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, a * np.sin(s[1])), (0, x))[1]

    slopes = ag.jit(ag.grad(f, (0, 1)))
    for n in 0, 1, 2, 3, 7, 16, 17, 255, 256, 257, 600:
        y, by_x, by_a = 1.0, 1.0, 0.0
        for _ in range(n):
            y, by_x, by_a = np.sin(y), by_x * np.cos(y), by_a * np.cos(y) + np.sin(y)
        assert_allclose(Jax().run(slopes, *np.ones(2), np.int64(n)), (by_x, by_a), 1e-11)


@ENGINES
def test_zero_wins_in_every_product_of_special_values(library):
    special = 0.0, 2.0, -3.0, np.inf, -np.inf, np.nan
    a = np.array(list(itertools.product(special, repeat=2)))
    with np.errstate(all="ignore"):
        terms = a[:, None] * a
        wanted = np.where((a[:, None] == 0) | (a == 0), 0, terms).sum(-1)
    products = ag.jit(
        lambda a: [CHAIN_MATMUL(a, a.T), CHAIN_MATMUL(a, a[3]), CHAIN_MATMUL(a[3], a.T)]
    )
    for found, part in zip(library().run(products, a), (wanted, wanted[3], wanted[3])):
        assert_array_equal(found, part)


@ENGINES
def test_python_branches_take_the_path_of_each_call(library):
    traced = []

    def f(x):
        traced.append(x)
        return np.sum(x[x > 0] ** 2) if x[0] > 0 else np.sum(np.sin(x))

    slope = ag.jit(ag.grad(f))
    for x in [X, -X, abs(X)] * 20:
        assert_allclose(library().run(slope, x), np.maximum(2 * x, 0) if x[0] > 0 else np.cos(x))
    assert len(traced) == 3


@ENGINES
def test_a_guard_protects_the_loop_after_it(library):
    def f(x):
        return ag.while_loop(lambda y: y < 10, lambda y: y + x, x) if x > 0 else -x

    compiled = ag.jit(f)
    assert [library().run(compiled, np.float64(x)) for x in (3, -1, 4)] == [12, 1, 12]


def checked_inside_a_loop(x):
    @ag.loops
    def f(x):
        for i in range(len(x)):
            if x[i] > 50:
                raise ValueError("too large")
            x = x * 2
        return x

    return f(x)


def picked(x, i):
    return ag.scan(lambda total, j: (total + x[j], None), 0.0, i)[0]


FAILURES = {
    "power": (np.power, [np.arange(2)] * 2, [-np.arange(2)] * 2, ValueError, "negative"),
    "raise": (checked_inside_a_loop, [X], [100 * X], ValueError, "too large"),
    "index": (picked, [X, np.array([-5, 4])], [X, np.array([5, 0])], IndexError, "with size 5"),
    "solve": (np.linalg.solve, [A, X[:3]], [0 * A, X[:3]], np.linalg.LinAlgError, "Singular"),
    "inv": (np.linalg.inv, [A], [np.ones((3, 3))], np.linalg.LinAlgError, "Singular"),
    "cholesky": (np.linalg.cholesky, [A @ A.T], [-A @ A.T], np.linalg.LinAlgError, "definite"),
}


@ENGINES
@pytest.mark.parametrize("name", FAILURES)
def test_what_fails_in_the_plain_call_fails_here(library, name):
    f, good, bad, error, message = FAILURES[name]
    compiled = ag.jit(f)
    for _ in range(2):
        assert_allclose(library().run(compiled, *good), f(*good))
        with pytest.raises(error, match=message):
            library().run(compiled, *bad)


@ENGINES
def test_python_numbers_stay_pythons(library):
    far, x = library(), X.astype("f4")
    g = ag.jit(lambda x, n: x * (n * n % 7))
    for n in 3, 2**40:
        assert_same(far.run(g, x, n), x * (n * n % 7))
    f = ag.jit(lambda x, rate: (x * (1 - rate) ** 2, rate / 2, 3))
    for rate in 0.25, 0.1:

        def first(x, rate=rate):
            y, *numbers = f(x, rate)
            assert numbers == [rate / 2, 3] and list(map(type, numbers)) == [float, int]
            return y

        assert_same(far.run(first, x), x * (1 - rate) ** 2)


@ENGINES
def test_a_training_step(library):
    model, optimiser = nn.Linear(3, 2, rng=RNG), nn.Adam(0.1)

    def step(model, state, x, labels):
        grads = ag.grad(lambda model: nn.cross_entropy(nn.gelu(model(x)), labels))(model)
        return optimiser.step(model, grads, state)[0]

    agrees(library, step, model, optimiser.init(model), A, np.array([0, 1, 1]))


@ENGINES
def test_an_operation_with_effects_runs_on_every_call(library):
    calls = []

    class Logged(ag.Elementwise):
        def evaluate(self, xp, x):
            calls.append(x)
            return 2 * x

    f = ag.jit(lambda x: Logged()(x))
    with pytest.warns(RuntimeWarning, match="one operation at a time: the operation logged"):
        library().run(f, X)
    calls.clear()
    assert_allclose(library().run(f, X), 2 * X)
    assert len(calls) == 1


def primitives(jaxpr):
    from jax.extend.core import subjaxprs

    return [e.primitive.name for e in jaxpr.eqns] + [
        name for inner in subjaxprs(jaxpr) for name in primitives(inner)
    ]


@pytest.mark.parametrize(("f", "name"), [(by_scan, "scan"), (by_while, "while"), (by_cond, "cond")])
def test_jax_stages_a_gradient_with_its_own_control_flow(f, name):
    jax = Jax().jax
    with jax.enable_x64(True):
        assert name in primitives(jax.make_jaxpr(ag.grad(f))(X).jaxpr)
        assert_allclose(jax.jit(ag.grad(f))(X), ag.grad(f)(X))


def test_jit_on_jax_arrays_is_one_call_in_which_zero_wins():
    far, wanted = Jax(), ag.grad(masked)(*MASKED)
    jaxpr = far.jax.make_jaxpr(ag.jit(ag.grad(masked)))(*MASKED)
    assert [equation.primitive.name for equation in jaxpr.eqns] == ["jit"]
    for transform in far.jax.jit, ag.jit, lambda f: f:
        assert_allclose(far.run(transform(ag.grad(masked)), *MASKED), wanted, strict=True)


def test_one_compiled_function_takes_arrays_of_any_kind_in_turn():
    far, f = Jax(), ag.jit(lambda x, y=1.0: np.sum(x) * y)
    for x in [X, X[:2], X.astype("f4")] * 2:
        assert_same(far.run(f, x), np.sum(x))
        assert_same(far.run(lambda x: f(x, y=2.0), x), 2 * np.sum(x))
        assert type(f(x)) is x.dtype.type


def test_jaxs_transforms_go_through_algrads():
    far, x = Jax(), X.astype("f4")
    jax, slope = far.jax, ag.grad(lambda x: np.sum(x[np.argsort(x)] ** 3))
    assert_allclose(
        far.run(jax.jit(jax.vmap(slope)), np.outer(x, x)), 3 * np.outer(x, x) ** 2, 1e-5
    )
    assert_allclose(far.run(jax.jit(jax.jacfwd(slope)), x), np.diag(6 * x), 1e-5)
    pulled = jax.jit(lambda x: ag.vjp(np.sin, x)[1](x)[0])
    assert_allclose(far.run(pulled, x), x * np.cos(x), 1e-5)


def test_arrays_may_be_in_a_dataclass_or_captured():
    @dataclasses.dataclass
    class Model:
        w: object

    def slope(w, x):
        return ag.grad(lambda model: np.sum(np.sin(x @ model.w)))(Model(w)).w

    far = Jax()
    w, x = X[:3].astype("f4"), A.astype("f4")
    for f in slope, far.jax.jit(slope):
        assert_allclose(far.run(f, w, x), np.cos(x @ w) @ x, 1e-5)


def test_inside_jax_jit_a_failed_check_is_jaxs_error():
    far = Jax()
    f = far.jax.jit(ag.grad(lambda x, i: np.sum(x[i])))
    assert_array_equal(f(np.ones(3, "f4"), np.array([0, -1, 0])), [2, 0, 1])
    with pytest.raises((far.jax.errors.JaxRuntimeError, ValueError), match="out of bounds"):
        f(np.ones(3, "f4"), np.array([0, 3, 0])).block_until_ready()


def test_inside_jax_jit_a_python_branch_is_refused():
    for transform in ag.grad, ag.jit:
        with pytest.raises(TypeError, match=r"needs the contents(?s:.*)x > 0(?s:.*)ag\.cond"):
            Jax().jax.jit(transform(lambda x: x if x > 0 else -x))(1.0)


@pytest.mark.torch
def test_on_an_accelerator_zero_wins_without_a_wait():
    """The meta device has no contents, so any read of a flag fails there."""
    tensors = [x.to("meta") for x in TorchGraph().put(MASKED)]
    found = ag.jit(ag.grad(masked))(*tensors)
    assert found.is_meta and found.shape == (2,)


@pytest.mark.torch
def test_the_flags_of_a_product_are_exact_in_bfloat16(monkeypatch):
    monkeypatch.setattr("algrad.compiler.engines.torch._has_fast_bfloat16", lambda device: True)
    a, b = np.ones((2, 3000)), np.ones((3000, 3))
    a[0, 0], b[0], b[1, 2] = np.inf, (0, -1, 1), -np.inf
    found = TorchGraph().run(ag.jit(CHAIN_MATMUL), a, b)
    assert_array_equal(found, [[2999, -np.inf, np.nan], [2999, 2998, -np.inf]])


@pytest.mark.torch
def test_a_device_without_float64_replays_a_program_that_has_some(monkeypatch):
    monkeypatch.setattr(Device, "lacks", lambda self, dtype: dtype.char in "dD")
    monkeypatch.setattr("torch.compile", None)
    agrees(TorchGraph, lambda x, rate: x * (1 - rate), X.astype("f4"), 0.25)


@pytest.mark.torch
def test_inductor_compiles_products_loops_and_branches():
    def f(x, *data):
        return ag.grad(masked)(*data), ag.grad(lambda x: by_scan(x) + by_while(x) + by_cond(x))(x)

    agrees(TorchCompile, f, X, *MASKED)


@pytest.mark.torch
def test_inductor_writes_to_each_element_of_a_broadcast_array():
    def f(a, i):
        row, column = np.zeros_like(a), np.broadcast_to(a[0], a.shape).copy()
        row[i[1]], column[:, i[1]], column[0, 1:] = 2 * a[0], 7.0, a[1, :2]
        return ag.grad(lambda a: np.sum(np.sin(a[:, i])))(a)[:, :2] * 2, row + 1, column.T + 1

    agrees(TorchCompile, f, A, np.array([0, 2, 2, 1]))


@pytest.mark.torch
def test_compiled_tensors_share_no_memory():
    far = TorchCompile()
    x = far.put(X)
    with far.sealed():
        a, b, c, d = ag.jit(lambda x: (x, 2 * x, 2 * x, np.broadcast_to(x[0], 5)))(x)
    a[0] = b[1] = d[2] = 7.0
    assert_array_equal(far.get(x), X)
    assert_array_equal(far.get(c), 2 * X)
    assert_array_equal(far.get(d[:2]), X[[0, 0]])
