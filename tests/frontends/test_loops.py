"""`ag.loops` against the plain call, which is Python's own meaning of the same source."""

import math
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from compiled import names, program_of
from numpy.testing import assert_allclose
from random_sources import check, function_of

import algrad as ag
from algrad.algebra.program import all_instructions

X = np.array([0.3, -1.2, 0.8, 2.1, -0.4, 1.7, 0.9])
TABLE = np.linspace(1, 2, 7)


def thomas(x):
    n = len(x)
    c, d = np.zeros(n), np.zeros(n)
    c[0], d[0] = -1 / (4 + x[0]), 1.0
    for i in range(1, n):
        pivot = 4 + x[i] + c[i - 1]
        c[i], d[i] = -1 / pivot, (x[i] + d[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        d[i] -= c[i] * d[i + 1]
    return np.sum(d * d)


def newton(x):
    total = 0.0
    for mean in x:
        angle = mean
        while True:
            step = (angle - 0.5 * math.sin(angle) - mean) / (1 - 0.5 * math.cos(angle))
            angle -= step
            if abs(step) < 1e-13:
                break
        total += math.cos(angle)
    return total


def first_above(x):
    for i, v in enumerate(x):
        if v < 0:
            continue
        if v > 1:
            return i * v * v
    return x[0] ** 3


def pairs(x):
    energy = 0.0
    for i in range(len(x)):
        for j in range(i):
            energy += softened(x[i] - x[j])
    return energy


def softened(r, width=0.7):
    if abs(r) > 1.95:
        return 0.0
    return math.exp(-r * r / width)


def sorts(x):
    y = x.copy()
    for i in range(1, len(y)):
        j = i
        while j > 0 and y[j - 1] > y[j]:
            y[j - 1], y[j] = y[j], y[j - 1]
            j -= 1
    return y @ TABLE**2 + y[0] * y[1]


def histogram(x):
    bins = np.zeros(5)
    for v, weight in zip(x, TABLE):
        bins[min(int(abs(v) * 2), 4)] += weight * v
    return np.sum(bins**2)


def swaps_arrays(x):
    old, new = x.copy(), np.zeros(len(x))
    for _ in range(6):
        for i in range(1, len(x) - 1):
            new[i] = np.sin(np.sum(old[i - 1 : i + 2])) / 2
        old, new = new, old
    return np.sum(old * TABLE)


def searches(x):
    for v in x:
        if v > 2:
            found = v * v
            break
    else:
        found = np.sum(x**3)
    return found


@dataclass
class Body:
    place: float
    speed: float


def carries_a_dataclass(x):
    body = Body(0.0, 1.0)
    for force in x:
        body = Body(body.place + body.speed, body.speed + np.sin(force * body.place))
    return body.place


FUNCTIONS = [
    *(thomas, newton, first_above, pairs, sorts, histogram, swaps_arrays, searches),
    carries_a_dataclass,
]


def differences(f, x, h=1e-6):
    return np.array([(f(x + d) - f(x - d)) / (2 * h) for d in h * np.eye(len(x))])


@pytest.mark.parametrize("f", FUNCTIONS)
def test_a_function_is_traced_once_and_is_right_on_every_path(f):
    traces = []
    both = ag.jit(lambda x: traces.append(x) or ag.value_and_grad(ag.loops(f))(x))
    for x in X, -0.43 * X, X[::-1].copy():
        value, gradient = both(x)
        assert value == pytest.approx(f(x))
        assert_allclose(gradient, differences(f, x), 1e-6, 1e-7)
    assert len(traces) == 1
    assert not ag.stages(ag.grad(ag.loops(f)), X)["numpy"]


@pytest.mark.parametrize("f", [thomas, first_above, pairs, sorts])
def test_second_derivatives_and_batches(f):
    gradient = ag.jit(ag.grad(ag.loops(f)))
    assert_allclose(ag.jit(ag.hessian(ag.loops(f)))(X), differences(gradient, X), 1e-5, 1e-7)
    batch = np.stack([X, -0.43 * X])
    for mapped in ag.vmap(ag.grad(ag.loops(f))), ag.jit(ag.vmap(ag.grad(ag.loops(f)))):
        assert_allclose(mapped(batch), [gradient(x) for x in batch], atol=1e-12)


@pytest.mark.parametrize("f", FUNCTIONS)
def test_without_jit_it_runs_as_python(f):
    assert ag.loops(f)(X) == f(X)
    assert_allclose(ag.grad(ag.loops(f))(X), differences(f, X), 1e-6, 1e-7)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(10))
def test_random_sources_agree_with_the_plain_call(seed):
    check(seed, order=1 + (seed % 5 == 0))


def test_the_program_does_not_grow_with_the_number_of_passes():
    small, large = (program_of(ag.grad(ag.loops(thomas)), np.ones(n)) for n in (10, 100_000))
    assert names(small) == names(large)


def test_a_bound_may_be_an_argument():
    @ag.jit
    @ag.loops
    def power(x, n):
        y = 1.0
        for _ in range(n):
            y *= x
        return y

    assert [power(2.0, n) for n in range(-1, 100)] == [1] + [2.0**n for n in range(100)]


@pytest.mark.parametrize("every", [1, 3, 100])
def test_checkpoints_change_no_result(every):
    gradient = ag.jit(ag.grad(ag.loops(checkpoint_every=every)(thomas)))
    assert_allclose(gradient(X), differences(thomas, X), 1e-6, 1e-8)


def test_a_pickle_keeps_its_checkpoints():
    kept = ag.loops(thomas, checkpoint_every=3)
    copy = pickle.loads(pickle.dumps(kept))
    sizes = [len(list(all_instructions(program_of(f, X)))) for f in (copy, kept, ag.loops(thomas))]
    assert sizes[0] == sizes[1] > sizes[2]


@pytest.mark.parametrize("transform", [lambda f: f, ag.grad], ids=["value", "gradient"])
@pytest.mark.parametrize("is_write", [False, True])
def test_indices_are_checked_as_numpy_checks_them(transform, is_write):
    def shifted(x, by):
        y = x.copy()
        for i in range(len(x)):
            y[i + by * is_write] = 2 * x[i + by * (not is_write)]
        return np.sum(y * TABLE)

    compiled = ag.jit(transform(ag.loops(shifted)))
    assert_allclose(compiled(X, -2), transform(shifted)(X, -2))
    for by in 1, -8:
        with pytest.raises(IndexError):
            compiled(X, by)


def test_an_index_is_not_read_on_the_side_that_is_not_taken():
    @ag.loops
    def ahead(x):
        total = 0.0
        for i in range(len(x)):
            if i + 2 < len(x) and x[i + 2] > 0:
                total += x[i + 2] * x[i]
        return total

    assert_allclose(ag.jit(ag.grad(ahead))(X), differences(ahead, X), 1e-6)


def test_raise_and_assert_have_their_own_messages():
    @ag.jit
    @ag.loops
    def checked(x):
        total = 0.0
        for i, v in enumerate(x):
            assert v < 5, "too large"
            if v < -5:
                raise ValueError(f"element {i} is {v:.1f}")
            total += v
        return total

    assert checked(X) == pytest.approx(X.sum())
    with pytest.raises(AssertionError, match="too large"):
        checked(3 * X)
    with pytest.raises(ValueError, match=r"element 3 is -6\.3"):
        checked(-3 * X)


def test_a_variable_that_one_path_leaves_unbound():
    @ag.jit
    @ag.loops
    def last_large(x):
        for v in x:
            if v > 2:
                found = v
        return found

    assert last_large(X) == 2.1
    with pytest.raises(UnboundLocalError):
        last_large(X / 2)


def appends(x):
    seen = []
    for v in x:
        if v > 0:
            seen.append(v)
    return sum(seen) * len(seen)


class Tally:
    total = 0.0


def sets_an_attribute(x):
    tally = Tally()
    for v in x:
        tally.total += v * v
    return tally.total


def counts_in_a_dict(x):
    counts = {"up": 0.0, "down": 0.0}
    for v in x:
        counts["up" if v > 0 else "down"] += v
    return counts["up"] * counts["down"]


def uses_a_closure(x):
    total = 0.0

    def add(v):
        nonlocal total
        total += v * v

    for v in x:
        add(v)
    return total


def writes_through_an_alias(x):
    a, b = x.copy(), 2 * x
    for i in range(len(x)):
        c = a if x[i] > 0 else b
        c[i] = x[i] ** 2
    return np.sum(a * b)


def draws_from_an_iterator(x):
    weights, total = iter(range(100)), 0.0
    for v in x:
        total += next(weights) * v
    return total


def grows_an_array(x):
    y = x[:1]
    for v in x:
        y = np.append(y, v * y[-1])
    return np.sum(y)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [
        *(appends, sets_an_attribute, counts_in_a_dict, uses_a_closure),
        *(writes_through_an_alias, draws_from_an_iterator, grows_an_array),
    ],
)
def test_what_cannot_be_traced_once_is_left_to_python(f):
    both = ag.jit(ag.value_and_grad(ag.loops(f)))
    for x in X, -X:
        value, gradient = both(x)
        assert value == pytest.approx(f(x))
        assert_allclose(gradient, differences(f, x), 1e-6, 1e-7)


def test_a_long_loop_that_is_unrolled_says_why():
    with pytest.warns(RuntimeWarning, match=r"cannot keep this loop.*tally\.total") as caught:
        assert ag.jit(ag.loops(sets_an_attribute))(np.ones(100)) == 100
    assert caught[0].lineno == sets_an_attribute.__code__.co_firstlineno + 2


def test_a_dry_run_takes_named_sizes():
    report = ag.check(ag.loops(pairs), "n")
    assert report.ok and str(report.output) == "float64[]"

    @ag.loops
    def mismatched(x, w):
        total = 0.0
        for row in x:
            if row[0] > 0:
                total += row @ w
        return total

    assert ag.check(mismatched, "n d", "d").ok
    assert not ag.check(mismatched, "n 3", "4").ok


def test_it_finds_the_source_of_a_cell():
    f = function_of("def f(x):\n    while x < 100:\n        x = x * x\n    return x\n")
    assert ag.jit(ag.grad(ag.loops(f)))(4.0) == 4 * 4**3


def test_without_source_it_says_so():
    exec("def f(x):\n    return 2 * x", space := {})
    assert ag.loops(space["f"])(1.0) == 2
    with pytest.raises(ag.UnsupportedError, match="needs the source of f"):
        ag.jit(ag.loops(space["f"]))(1.0)


def test_a_file_that_has_been_edited_is_not_trusted(library):
    lib = library("def f(x):\n    return 2 * x\n")
    with open(lib.__file__, "w") as file:
        file.write("def f(x):\n    return 3 * x\n")
    with pytest.raises(ag.UnsupportedError, match="has changed since it was loaded"):
        ag.jit(ag.loops(lib.f))(1.0)


def test_plain_jit_names_a_loop_that_it_unrolls_at_length(monkeypatch):
    monkeypatch.setattr("algrad.transforms.jit.unrolling._INSTRUCTIONS", 1000)

    def slow(x):
        for _ in range(1100):
            x = x + 1
        return x

    with pytest.warns(RuntimeWarning, match="Decorate slow with @ag.loops") as caught:
        assert ag.jit(slow)(0.0) == 1100
    assert caught[0].lineno == slow.__code__.co_firstlineno + 1
