"""A dry run checks a copy of the model, in which stored arrays are dry, and changes nothing."""

import functools
import pickle
import random
import threading
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler

import algrad as ag
from algrad import nn

TABLE, STEPS = np.arange(12.0).reshape(4, 3), np.zeros(1)
made_later = None


def said(report):
    return [f.severity for f in report.findings]


class Kalman:
    updates = 0

    def __init__(self):
        self.x, self.P, self.H = np.zeros((4, 1)), np.eye(4), np.eye(2, 4)
        self.count, self.log, self.recent = np.zeros(1), [], deque([np.ones(2)], maxlen=2)
        self.tally, self.seen = defaultdict(int), set()
        self.rng, self.old_rng = np.random.default_rng(0), np.random.RandomState(0)

    def update(self, z):
        gain = self.P @ self.H.T @ np.linalg.inv(self.H.dot(self.P).dot(self.H.T) + np.eye(2))
        self.x = self.x + gain @ (z - self.H @ self.x)
        self.P -= gain @ self.H @ self.P
        self.count += 1 + self.rng.random() + self.old_rng.rand()
        self.log.append(z)
        self.recent.append(z)
        self.tally["calls"] += 1
        self.seen.add(1)
        self.last = z
        Kalman.updates += 1
        return self.x


class Lazy:
    def __init__(self):
        self.w = None

    def __call__(self, x):
        if self.w is None:
            self.w = np.random.randn(x.shape[1], 3) * random.random()
        return x @ self.w


def ways_to_reach(model, method):
    def as_default(x, model=model):
        return getattr(model, method)(x)

    bound, boxed = getattr(model, method), {"models": [(model,)]}
    yield bound, ()
    yield functools.partial(bound), ()
    yield getattr(type(model), method), (model,)
    yield (lambda x: bound(x)), ()
    yield (lambda x: getattr(boxed["models"][0][0], method)(x)), ()
    yield as_default, ()
    yield nn.Sequential(bound), ()
    yield ag.checkpoint(bound), ()


@pytest.mark.parametrize(
    ("kind", "method", "spec"), [(Kalman, "update", "2 1"), (Lazy, "__call__", "n d")]
)
def test_nothing_changes_however_the_model_is_reached(kind, method, spec):
    model = kind()
    before = pickle.dumps((model, random.getstate(), np.random.get_state()))
    parts = list(vars(model).values())
    for f, args in ways_to_reach(model, method):
        assert ag.check(f, *args, spec).ok
        ag.check(f, *args, "3 4 5")
        assert pickle.dumps((model, random.getstate(), np.random.get_state())) == before
        assert all(a is b for a, b in zip(parts, vars(model).values())) and not Kalman.updates


def test_a_stored_column_draws_the_warning():
    assert "warning" in said(ag.check(Kalman().update, "2"))


def test_globals_are_dry_and_are_put_back():
    def f(ids):
        global made_later
        STEPS[0] += 1
        made_later = TABLE[ids]
        return TABLE.dot(made_later.T)

    table = TABLE
    assert repr(ag.check(f, "int[n]").output) == "float64[4 n]"
    assert TABLE is table and made_later is None and STEPS[0] == 0


def test_an_interrupt_puts_everything_back():
    def f(x):
        STEPS[0] += 1
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ag.check(f, "n")
    assert type(STEPS) is np.ndarray and STEPS[0] == 0


def test_no_cache_keeps_a_dry_value():
    @functools.cache
    def doubled():
        return 2 * TABLE

    memo = {}
    assert ag.check(lambda x: memo.setdefault("last", x @ doubled()), "n 4").ok
    assert not memo and doubled()[0, 1] == 2


def test_slots_frozen_dataclasses_locks_cycles_and_markers():
    class Marker:
        def __init__(self, name):
            self.name = name

    @dataclass(frozen=True, slots=True)
    class Weights:
        w: np.ndarray

    markers = {"on": Marker("on")}

    class Model:
        def __init__(self):
            self.weights, self.lock, self.me = Weights(TABLE), threading.Lock(), self
            self.mode, self.tied = markers["on"], TABLE

        def __call__(self, ids):
            assert self.me is self and self.mode is markers["on"] and self.tied is self.weights.w
            with self.lock:
                return self.weights.w[ids]

    report = ag.check(Model(), "int[n]")
    assert report.ok and not report.findings and report.parameters == 12


def test_code_may_still_read_what_is_stored():
    class Model:
        def __init__(self):
            self.sizes, self.keep = np.array([2, 3]), np.array([True, False, True])
            self.order, self.scale = np.array([4, 0]), np.eye(2)

        def __call__(self, x):
            assert self.sizes.sum() == 5
            y = x[:, self.order] if self.sizes[0] < 3 else None
            y = y @ scipy.ndimage.uniform_filter(self.scale) @ scipy.linalg.hankel(self.scale[0])
            return y.reshape(-1, int(self.sizes[0])), x[:, :3][:, self.keep]

    report = ag.check(Model(), "n 5")
    assert repr(report.output) == "(float64[n 2], float64[n 2])" and not report.findings
    assert not ag.check(Model(), "n 4").ok


def test_stored_weights_count_and_are_differentiated():
    class Dense:
        def __init__(self):
            self.w, self.steps = np.ones((8, 3)), np.zeros(1, int)

        def forward(self, x):
            self.w *= 0.5
            return x @ self.w

        def loss(self, x):
            return self.forward(x).sum()

    report = ag.check(Dense().forward, "n 8", grad=True, sizes={"n": 10})
    assert (report.parameters, report.input_bytes) == (24, 8 * (80 + 24 + 1))
    assert report.flops >= 2 * (2 * 10 * 8 * 3)
    assert ag.check(Dense().loss, "n 8", grad=True, sizes={"n": 10}).parameters == 80


@pytest.mark.parametrize("kind", [LinearRegression, LogisticRegression, StandardScaler])
def test_an_estimator_of_scikit_learn_is_left_as_it_was(kind):
    model = kind().fit(TABLE, [0, 1, 0, 1])
    before = pickle.dumps(model)
    report = ag.check(getattr(model, "predict", None) or model.transform, "n 3")
    assert "error" not in said(report) and "warning" not in said(report)
    ag.check(model.fit, "n 5", "n")
    assert pickle.dumps(model) == before


def test_fitting_in_place_is_checked_to_the_end():
    class Regression:
        def fit(self, x, y):
            self.w = np.zeros(x.shape[1])
            self.w -= x.T @ (x @ self.w - y)
            return self

    model = Regression()
    assert ag.check(model.fit, "n d", "n").output is model and not vars(model)
    fitted = LinearRegression().fit(TABLE, np.ones(4))
    assert ag.check(fitted.predict, "n 3").ok and "error" in said(ag.check(fitted.predict, "n 5"))


def test_threads_may_check_the_same_globals():
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: ag.check(lambda i: TABLE[i], "int[n]").ok, range(20)))
    assert type(TABLE) is np.ndarray
