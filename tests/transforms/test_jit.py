import gc
import inspect
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
from algrad.compiler.llvm.engine import Code
from algrad.transforms.jit import compiled as module

X = np.arange(6.0).reshape(2, 3)


@ag.jit
def doubled(x, scale=2):
    """Twice."""
    return scale * x


def halved(x):
    return x / 2


def counted(f):
    calls = []
    return ag.jit(lambda *args: calls.append(1) or f(*args)), calls


def test_one_trace_for_each_set_of_shapes_and_dtypes():
    f, traces = counted(lambda x, s: x * s)
    for x, s in [(X, 1.0), (X + 1, 2.0), (X[0], 3.0), (X, 4.0), (X.astype("f4"), 5.0), (X, 6)]:
        result = f(x, s)
        assert_array_equal(result, x * s)
        assert result.dtype == x.dtype
    assert len(traces) == 4


def test_trees_keywords_and_leaves_that_are_no_numbers():
    f = ag.jit(
        lambda p, *, flip: {
            "y": p["act"](p["x"]) * (-1 if flip else 1),
            "tag": p["tag"],
            "no": None,
        }
    )
    for act, flip in (np.sin, True), (np.cos, True), (np.cos, False):
        result = f({"x": X, "act": act, "tag": "a"}, flip=flip)
        assert_allclose(result.pop("y"), act(X) * (-1 if flip else 1))
        assert result == {"tag": "a", "no": None}


def test_static_arguments_that_python_finds_equal_are_told_apart():
    f = ag.jit(lambda x, s: 1 / (x * s), static_argnums=1)
    assert [f(np.float64(1), s) for s in (0.0, -0.0)] == [np.inf, -np.inf]
    with pytest.raises(TypeError, match="cannot be hashed"):
        f(X, [1])


def test_a_static_argument_may_be_passed_by_name():
    f = ag.jit(lambda x, n: sum(x for _ in range(n)), static_argnums=1)
    assert [f(1.0, 2), f(1.0, n=3), f(n=4, x=1.0)] == [2, 3, 4]


def test_dicts_in_different_orders_are_told_apart():
    first = ag.jit(lambda d: next(iter(d.values())))
    assert [first({"b": 1.0, "a": 2.0}), first({"a": 2.0, "b": 1.0})] == [1, 2]


def test_any_memory_layout():
    unaligned = np.frombuffer(b"_" + X.tobytes(), offset=1).reshape(2, 3)
    layouts = X[:, ::-1], X.T.copy().T, X.astype(">f8"), unaligned, np.broadcast_to(X[0], (2, 3))
    for x in (X, *layouts, np.array(3.0)):
        assert_array_equal(doubled(x), 2 * x)


def test_an_integer_too_large_for_machine_code_is_left_to_python():
    assert doubled(3) == doubled(3) == 6
    assert [doubled(2**70), doubled(2**71)] == [2**71, 2**72]


def test_results_share_memory_with_nothing():
    f, x = ag.jit(lambda x: (x, x[0], X, (y := x + 1), y)), X.copy()
    arrays = [x, X, *f(x), *f(x)]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_captured_variables_are_read_while_tracing():
    weights = np.ones(3)
    f = ag.jit(lambda x: x * weights)
    f(X)
    weights[:] = 5
    assert_array_equal(f(X), X)


def test_a_captured_value_keeps_its_derivative():
    assert ag.grad(lambda a: ag.jit(lambda x: np.sum(a * a * x))(X))(2.0) == 60


def test_many_threads():
    f, x = ag.jit(lambda x, s: np.sum(np.exp(x * s) / np.sum(np.exp(x * s))) * s), np.ones(100_000)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda i: f(x[: 99_999 + i % 2], i / 100), range(200)))
    assert_allclose(results, np.arange(200) / 100)


def test_pickles():
    assert_array_equal(pickle.loads(pickle.dumps(ag.jit(halved)))(X), X / 2)


def test_keeps_the_signature_and_works_as_a_method():
    class Model:
        @ag.jit
        def apply(self, x):
            return x + 1

    assert (str(inspect.signature(doubled)), doubled.__doc__) == ("(x, scale=2)", "Twice.")
    assert_array_equal(Model().apply(X), X + 1)


def test_the_cache_is_bounded_and_dropped_code_is_freed(monkeypatch):
    monkeypatch.setattr(module, "CACHED", 2)
    alive, load = weakref.WeakSet(), Code.__init__
    doubled(X)  # code that all functions share is loaded once and stays
    monkeypatch.setattr(Code, "__init__", lambda self, *args: alive.add(self) or load(self, *args))
    f = ag.jit(halved)
    for n in range(2, 7):
        f(np.ones(n))
    gc.collect()
    assert len(alive) == 2
    del f
    assert not alive


def test_debug_nans_sees_inside_a_function_that_has_run():
    f = ag.jit(ag.grad(np.sqrt))
    assert f(0.0) == f(0.0) == np.inf
    with ag.debug_nans(), pytest.raises(FloatingPointError, match="sqrt"):
        f(0.0)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: np.asarray(x), "algrad.numpy"),
        (lambda x: x.fill(0), "argument"),
    ],
)
def test_refusals_name_the_line_and_a_way_out(f, message):
    with pytest.raises(TypeError, match=message) as caught:
        ag.jit(f)(X)
    assert "test_jit.py" in str(caught.value)


@pytest.mark.parametrize(
    "f", [lambda x: x if x[0, 0] > 0 else -x, lambda x: x[x > 0], lambda x: X[np.argmax(x[:, 0])]]
)
def test_python_may_ask_for_contents(f):
    compiled = ag.jit(f)
    for x in X, -X, X - 2, X:
        assert_array_equal(compiled(x), f(x))


def test_stages_say_what_is_left_to_numpy():
    stages = ag.stages(lambda x: np.sum(np.sort(x + 1)), X)
    assert list(stages) == ["traced", "simplified", "split", "fused", "numpy", "llvm"]
    assert "sort" in stages["numpy"] and "test_jit.py" in stages["numpy"]
    assert "add" not in stages["numpy"]


def test_stages_name_the_line_of_a_call_to_numpy_in_a_loop_and_in_its_derivative():
    def step(h, x):
        ordered = np.sort(h * x)
        return np.exp(ordered), None

    def f(x):
        return np.sum(ag.scan(step, x, np.ones((3, 4)))[0])

    lines = ag.stages(ag.grad(f), np.ones(4))["numpy"].splitlines()
    assert len(lines) > 1 and all(line.endswith("ordered = np.sort(h * x)") for line in lines)
