"""Python's own branches, loops, lookups and masks under `jit`, `vmap` and in a loop's body."""

import numpy as np
import pytest
from compiled import assert_same, names, program_of
from numpy.testing import assert_allclose

import algrad as ag

RATES, STEPS = {0: 10.0, 1: 20.0, 2: 5.0}, [1.0, 4.0, 9.0]
POINTS = np.array([0.5, -2.3, 0.25, 2.6, -0.5, 1.4, -2.2, 0.7])


def huber(x):
    if abs(x) < 1:
        return x * x / 2
    return abs(x) - 0.5


def halves(x):
    while abs(x) > 0.6:
        x = x / 2
    return x * x


def counted(f):
    def wrapper(*args):
        calls.append(None)
        return f(*args)

    calls = []
    return wrapper, calls


BRANCHING = {
    "if": huber,
    "min and max": lambda x: max(min(x, 1.0), -1.0) * x,
    "and, or": lambda x: (x > 0 and x * x) or np.cos(x),
    "a chain": lambda x: x**3 if -1 < x < 1 else x,
    "a guarded domain": lambda x: np.log(x) if x > 0 else 0 * x,
}
ASKING = BRANCHING | {
    "while": halves,
    "a dict": lambda x: RATES[int(abs(x))] * x,
    "a list": lambda x: STEPS[int(abs(x))] * x,
    "range": lambda x: sum(x**k for k in range(1, 2 + int(abs(x)))),
    "sorted": lambda x: sorted([x, 1 - x, x * x])[1],
    "a mask": lambda x: np.sum((y := x * POINTS)[y > 0.3] ** 2),
}


def slopes(f):
    return np.array([(f(x + 1e-6) - f(x - 1e-6)) / 2e-6 for x in POINTS + 0.01])


@pytest.mark.parametrize("name", ASKING)
def test_jit_traces_each_path_once(name):
    f, calls = counted(ASKING[name])
    both = ag.jit(ag.value_and_grad(f))
    first = [both(x) for x in POINTS + 0.01]
    assert_allclose(first, np.transpose([list(map(f, POINTS + 0.01)), slopes(f)]), 1e-6, 1e-8)
    calls.clear()
    for _ in range(4):  # by then, machine code goes from one path to the next by itself
        assert [both(x) for x in POINTS + 0.01] == first
    assert not calls


@pytest.mark.parametrize("name", ASKING)
def test_vmap_gives_each_example_its_own_path(name):
    f = ASKING[name]
    assert_allclose(ag.vmap(f)(POINTS), list(map(f, POINTS)))
    assert_allclose(ag.vmap(ag.grad(f))(POINTS + 0.01), slopes(f), 1e-6, 1e-8)


@pytest.mark.parametrize("name", BRANCHING)
def test_a_compiled_batch_and_a_scan_join_the_paths(name):
    f, calls = counted(BRANCHING[name])
    mapped = ag.jit(ag.vmap(ag.grad(f)))
    scanned = ag.jit(ag.grad(lambda x: ag.scan(lambda s, v: (s + f(v), None), 0.0, x)[0]))
    for compiled in mapped, scanned:
        assert_allclose(compiled(POINTS + 0.01), slopes(f), 1e-6, 1e-8)
        calls.clear()
        found = compiled(POINTS[::-1] + 0.01)
        assert not calls
        assert_allclose(found, slopes(f)[::-1], 1e-6, 1e-8)


@pytest.mark.filterwarnings("ignore:jit runs this function uncompiled")
@pytest.mark.parametrize("name", sorted(ASKING.keys() - BRANCHING.keys()))
def test_paths_that_cannot_be_listed_are_still_right(name):
    f = ASKING[name]
    mapped, scanned = ag.jit(ag.vmap(f)), ag.jit(lambda x: ag.scan(lambda s, v: (s, f(v)), 0, x)[1])
    for compiled in mapped, scanned:
        for x in POINTS, POINTS[::-1]:
            assert_allclose(compiled(x), list(map(f, x)))


def root(x):
    if x < 0:
        raise ValueError(f"{x:.1f} is negative")
    assert x < 100, "too large"
    return np.sqrt(x)


@pytest.mark.parametrize(
    "over",
    [
        lambda x: np.stack([root(v) for v in x]),
        ag.vmap(root),
        lambda x: ag.scan(lambda s, v: (s, root(v)), 0, x)[1],
    ],
    ids=["loop", "vmap", "scan"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_validation_raises_only_for_bad_input(over):
    compiled = ag.jit(over)
    for _ in range(2):
        assert_allclose(compiled(np.array([4.0, 9.0])), [2, 3])
        with pytest.raises(ValueError, match=r"-9\.0 is negative"):
            compiled(np.array([4.0, -9.0]))
        with pytest.raises(AssertionError, match="too large"):
            compiled(np.array([400.0, 9.0]))


def test_an_integer_may_count_a_loop_or_give_a_shape():
    f = ag.jit(lambda x, n: sum(x**k for k in range(n)) * np.ones(n))
    for n in 3, 2, 3, 0, 5:
        assert_same(f(2.0, n), np.full(n, 2.0**n - 1))


def test_a_mask_is_traced_once_for_each_count():
    f, calls = counted(lambda x: x[x > 0] * np.arange(len(x[x > 0])))
    compiled = ag.jit(f)
    for x in np.random.default_rng(0).permuted(np.tile(POINTS, (20, 1)), axis=1):
        assert_same(compiled(x), x[x > 0] * np.arange(5))
    assert len(calls) == 1


def test_a_path_that_is_always_new_is_right_and_warns_once():
    def f(x):
        return sum(v * v if v > 0 else -v for v in x)

    compiled = ag.jit(ag.grad(f))
    with pytest.warns(RuntimeWarning, match="ag.loops") as caught:
        for x in np.random.default_rng(0).normal(size=(100, 20)):
            assert_allclose(compiled(x), np.where(x > 0, 2 * x, -1))
    assert [x.lineno for x in caught] == [f.__code__.co_firstlineno + 1]
    assert sum(paths.count for paths in compiled._cache.values()) <= 12


def test_a_function_without_branches_has_no_guard():
    assert "guard" not in names(program_of(ag.grad(lambda x: np.sum(np.abs(x))), POINTS))


@pytest.mark.parametrize(
    "transform", [ag.grad, ag.hessian, lambda f: ag.jacobian(f, mode="forward"), ag.vmap]
)
def test_a_compiled_function_stays_compiled_inside_a_transform(transform):
    def plain(x):
        return huber(np.sum(np.sin(x)) / 9)

    f, calls = counted(plain)
    compiled = ag.jit(f)
    for scale in 1.0, 0.9, 0.8:
        assert_allclose(transform(compiled)(scale * POINTS), transform(plain)(scale * POINTS))
    assert len(calls) <= (1 if transform is not ag.vmap else 3)


def test_the_derivative_of_a_compiled_function_follows_its_branches():
    compiled = ag.jit(huber)
    for _ in range(3):
        assert_allclose([ag.grad(compiled)(x) for x in POINTS + 0.01], slopes(huber), 1e-6)
