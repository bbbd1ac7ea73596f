"""Sums over blocks, on Dask's local scheduler and on worker processes at 127.0.0.1."""

import os
import sys
import time
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
from algrad.checks.conformance.verdicts import assert_same

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

RNG = np.random.default_rng(0)
W, X, Y = RNG.normal(size=3), RNG.normal(size=(50, 3)), RNG.normal(size=50)
GRADIENT = 2 * X.T @ (X @ W - Y)


def squares():
    """A local function, which reaches a worker by value as one from a notebook does."""
    return lambda w, x, y: np.sum((x @ w - y) ** 2)


def blocks(rows, columns=-1):
    return da.from_array(X, (rows, columns)), da.from_array(Y, (rows,))


@pytest.mark.parametrize("rows", [50, 1, 7, (1, 0, 40, 9)])
@pytest.mark.parametrize("columns", [-1, 2])
def test_any_blocks_give_the_whole_sum(rows, columns):
    value, gradient = ag.sharded(ag.value_and_grad(squares()))(W, *blocks(rows, columns))
    assert_allclose(value, np.sum((X @ W - Y) ** 2))
    assert_allclose(gradient, GRADIENT)


def test_models_are_trees():
    model = ag.nn.Sequential(ag.nn.Linear(3, 2, rng=RNG), np.tanh)
    gradient = ag.grad(lambda model, x: np.sum(model(x)))
    found = ag.sharded(gradient)(model, blocks(9)[0])
    assert_same(found, gradient(model, X))


def test_parameters_are_not_taken_for_tasks():
    count = ag.sharded(lambda params, x: {"rows": len(x), "hits": params[0](x).any()})
    assert count((np.isfinite, "x"), blocks(10)[0]) == {"rows": 50, "hits": 5}


def test_blocks_of_unknown_size():
    (x, y), gradient = blocks(10), ag.sharded(ag.grad(squares()))
    assert_allclose(gradient(W, x[y > 0], y[y > 0]), ag.grad(squares())(W, X[Y > 0], Y[Y > 0]))
    with pytest.raises(ag.ShapeError, match="line up"):
        gradient(W, x[y > 0], y[y > 1])


def test_data_need_not_fit_in_memory():
    x = da.ones((200 * 10_000, 4), chunks=(10_000, 4))
    gradient = ag.sharded(ag.grad(lambda w, x: np.sum(x @ w)))
    gradient(np.ones(4), x[:1])
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        found = gradient(np.ones(4), x.map_blocks(np.array))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, [len(x)] * 4)
    assert peak < x.nbytes / 5


def test_arrays_from_one_source_read_it_once():
    reads = []
    table = blocks(10)[0].map_blocks(lambda x: reads.append(x) or x, meta=X[:0])
    ag.sharded(squares())(W[:2], table[:, :2], table[:, 2])
    assert len(reads) == 5


@pytest.mark.parametrize(
    ("args", "error", "words"),
    [
        ((W, blocks(10)[0], blocks(25)[1]), ag.ShapeError, "block 0 has 10 rows in array 1 and 25"),
        ((W, blocks(10)[0], blocks(10)[1][:40]), ag.ShapeError, "block 4 has 10 rows .* and no"),
        ((W, X, Y), TypeError, "from_array"),
        ((W,), TypeError, "one or more"),
        (blocks(10), TypeError, "parameters first"),
    ],
)
def test_bad_arguments(args, error, words):
    with pytest.raises(error, match=words):
        ag.sharded(squares())(*args)


def test_results_that_cannot_be_added():
    x = blocks((1, 49))[0]
    with pytest.raises(ag.ShapeError, match="Sum over the rows"):
        ag.sharded(lambda w, x: x @ w)(W, x)
    with pytest.raises(TypeError, match="holds 'done'"):
        ag.sharded(lambda w, x: (1.0, "done"))(W, x)


def test_a_transform_outside_is_sent_inside():
    with pytest.raises(TypeError, match="Put it inside"):
        ag.grad(ag.sharded(squares()))(W, *blocks(10))


def test_a_function_cannot_spoil_what_other_tasks_read():
    with pytest.raises(ValueError, match="read-only"):
        ag.sharded(lambda w, x: w.fill(0))(W, blocks(10)[0])


def test_without_dask_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.array", None)
    with pytest.raises(ImportError, match=r"algrad\[dask\]"):
        ag.sharded(squares())


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


def test_each_worker_compiles_once_for_each_shape(client, tmp_path):
    log = tmp_path / "traces"

    def loss(w, x, y):
        with log.open("a") as file:
            print(os.getpid(), len(x), file=file)
        return np.sum((x @ w - y) ** 2)

    data = dask.persist(*blocks(8))
    for scale in 1, 2, 3:
        found = ag.sharded(ag.jit(ag.grad(loss)))(scale * W, *data)
        assert_allclose(found, 2 * X.T @ (scale * X @ W - Y))
    traces = log.read_text().splitlines()
    assert len(traces) == len(set(traces)) and {t.split()[1] for t in traces} == {"8", "2"}
    assert str(os.getpid()) not in {t.split()[0] for t in traces}


def test_a_worker_sees_a_change_to_what_the_function_captures(client):
    f = ag.sharded(lambda _, x: scale * len(x))
    for scale in 1, 2:
        assert f(None, blocks(10)[0]) == 50 * scale


def test_parameters_are_sent_once(client):
    x = da.ones((40, 3), chunks=(2, -1)).persist()
    distributed.wait(x)
    sent = []

    def counted():
        sent.append(None)
        return float, (2.0,)

    parameter = type("Parameter", (), {"__reduce__": lambda self: counted()})()
    assert ag.sharded(lambda w, x: w * x.sum())(parameter, x) == 2 * x.size
    assert 1 <= len(sent) <= 3  # Dask pickles a graph to name it, too; there are 20 blocks


def test_an_error_on_a_worker_names_the_mistake(client):
    with pytest.raises(ag.ShapeError, match="3 is not 2"):
        ag.sharded(ag.grad(squares()))(W[:2], *blocks(10))


@pytest.mark.parametrize(("transform", "expected"), [("jit", 12), ("grad", 6)])
def test_a_decorated_function_of_a_script_reaches_workers(client, monkeypatch, transform, expected):
    script = {"__name__": "__main__", "ag": ag}
    exec(f"@ag.{transform}\ndef total(w, x): return (w * x).sum()", script)
    monkeypatch.setattr(sys.modules["__main__"], "total", script["total"], raising=False)
    assert ag.sharded(script["total"])(2.0, da.arange(4.0, chunks=2)) == expected


def test_losing_a_worker_changes_no_bit(client, tmp_path):
    gradient, mark, last = ag.grad(squares()), tmp_path / "died", Y[-1]

    def dying(w, x, y):
        time.sleep(0.01)
        if y[-1] == last and not mark.exists():
            mark.touch()
            os._exit(1)
        return gradient(w, x, y)

    expected = ag.sharded(gradient)(W, *blocks(2))
    assert_array_equal(ag.sharded(dying)(W, *blocks(2)), expected)
    assert mark.exists()
    assert_allclose(expected, GRADIENT)
