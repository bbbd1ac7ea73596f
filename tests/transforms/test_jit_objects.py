"""Dataclasses and ordinary objects as arguments: nothing that they hold may go stale."""

import copy
import random
import time
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import algrad as ag
from algrad import nn

X = np.array([1.0, -2.0, 3.0])


@dataclass(frozen=True)
class Rates:
    a: float
    b: np.ndarray
    steps: int = 2
    name: str = "rates"


def total(r):
    return sum(r.a * r.b[i] ** 2 for i in range(r.steps))


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
def test_a_dataclass_is_a_tree(wrap):
    slopes = wrap(ag.grad(total))(Rates(2.0, X))
    assert type(slopes) is Rates and slopes.a == 5 and slopes.b.tolist() == [4, -8, 0]
    made = wrap(ag.vmap(lambda a: Rates(a, a * X)))(X)
    assert_allclose(made.b, np.outer(X, X))


def test_a_dataclass_is_trained_and_saved(tmp_path):
    rates, optimiser = Rates(2.0, X), nn.SGD(0.1)
    moved, _ = optimiser.step(rates, ag.grad(total)(rates), optimiser.init(rates))
    assert (moved.a, moved.steps, moved.name) == (1.5, 2, "rates")
    assert_allclose(moved.b, [0.6, -1.2, 3])
    nn.save(tmp_path / "rates.safetensors", moved)
    assert_allclose(nn.load(tmp_path / "rates.safetensors", rates).b, moved.b)
    loss, rng = lambda r, x: np.mean((r.a * x - 3 * x) ** 2), np.random.default_rng(0)
    fitted = nn.fit(rates, loss, (X,), optimiser, rng=rng, epochs=9, progress=False)
    assert fitted.model.a == pytest.approx(3, 1e-3)


def test_equal_settings_of_different_types_have_their_own_code():
    f, x = ag.jit(lambda x, r: x * r.a), np.array([100], np.int8)
    assert f(x, Rates(1, X)).dtype == np.int8
    assert f(x, Rates(2.0, X))[0] == 200


@dataclass
class Part:
    scale: float = 2.0
    offsets: list = field(default_factory=lambda: [np.ones(3), 0.5])


class Model:
    def __init__(self):
        self.w, self.part, self.mode, self.depth = np.ones(3), Part(), "tanh", 1
        self.options = {"shift": 0.0}
        self.matrix = scipy.sparse.csr_array(np.eye(3))
        self.table = pd.DataFrame({"t": [1.0, 2.0, 4.0]})
        self.calls, self.mean = 0, np.zeros(3)

    def __call__(self, x):
        for _ in range(self.depth):
            x = getattr(np, self.mode)(self.w * x + self.options["shift"])
        self.calls += 1
        self.mean += 0.1 * (x - self.mean)
        y = self.matrix @ x * self.table["t"].to_numpy()
        return self.part.scale * y + sum(self.part.offsets) + self.mean * self.calls


CHANGES = [
    "m.w *= 1.1",
    "m.w = m.w + 0.1",
    "m.w = m.w.astype(np.float32)",
    "m.part.scale += 1",
    "m.part = Part(0.25)",
    "m.part.offsets.append(0.125)",
    "m.part.offsets[0][1] += 1",
    "m.mode = 'sin' if m.mode == 'tanh' else 'tanh'",
    "m.depth = 3 - m.depth",
    "m.options['shift'] += 0.2",
    "m.matrix.data[1] += 1",
    "m.table.loc[1, 't'] += 1",
    "m.mean[:] = 0",
    "pass",
]
WAYS = {
    "the function": ag.jit,
    "a method": lambda m: ag.jit(m.__call__),
    "an argument": lambda m: partial(ag.jit(lambda m, x: m(x)), m),
    "a static argument": lambda m: partial(ag.jit(lambda m, x: m(x), 0), m),
    "a partial": lambda m: ag.jit(partial(Model.__call__, m)),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_change_to_an_object_is_seen_and_every_write_is_made(way):
    plain, model = Model(), Model()
    compiled = WAYS[way](model)
    for change in random.Random(way).sample(CHANGES, len(CHANGES)):
        for m in plain, model:
            exec(change, {"m": m, "np": np, "Part": Part})
        assert_allclose(compiled(X), plain(X), 1e-6, err_msg=change)
        assert type(model.calls) is int and model.calls == plain.calls
        assert_allclose(model.mean, plain.mean, 1e-6)


def test_new_weights_need_no_new_trace():
    traces = []

    class Linear:
        def __init__(self, w):
            self.w = w

        @ag.jit
        def predict(self, x):
            traces.append(None)
            return self.w @ x

    assert [Linear(k * X).predict(X) for k in (1.0, 2.0, 3.0)] == [14, 28, 42]
    assert len(traces) == 1


def test_an_assignment_into_a_container_is_made_on_each_call():
    def step(state, log):
        state["n"] = state["n"] + 1
        log[0] = state.pop("old", -1.0) * state["n"]

    compiled, given = ag.jit(step), ({"n": 0.0, "old": 5.0}, [0.0])
    wanted = copy.deepcopy(given)
    for _ in range(3):
        compiled(*given), step(*wanted)
        assert given == wanted


def test_a_trace_that_fails_leaves_the_object_as_it_was():
    model = Model()
    w = model.w
    with pytest.raises(ValueError):
        ag.jit(model)(np.ones(4))
    assert model.w is w and model.calls == 0


@pytest.mark.parametrize(
    "f", [lambda x: x + np.random.default_rng().normal(), lambda x: x + time.perf_counter()]
)
def test_chance_and_clocks_are_not_frozen(f):
    with pytest.raises(TypeError, match="as an argument"):
        ag.jit(f)(X)


def test_a_seeded_generator_may_be_made_inside():
    def f(x):
        return x + np.random.default_rng(3).normal(size=3)

    assert_allclose(ag.jit(f)(X), f(X))


def test_chance_is_seen_through_an_attribute_of_what_is_captured():
    class Problem:
        def __init__(self):
            self.noise = lambda: np.random.default_rng().normal()

    problem = Problem()
    with pytest.raises(TypeError, match="without a seed"):
        ag.jit(lambda x: x + problem.noise())(X)
