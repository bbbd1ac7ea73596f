"""Layers as trees, and the combinators."""

import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
from algrad import nn
from algrad.algebra.trees import flatten, tree_map

X = np.arange(6.0).reshape(2, 3)


class Head(nn.Layer):
    def __init__(self, n):
        self.gain, self.shift = np.full(n, 2.0), np.array(1.0)
        self.n, self.window, self.squash, self.factor = n, (0, n), np.tanh, np.sqrt(4.0)

    def __call__(self, x):
        return self.squash(x[:, slice(*self.window)].reshape(-1, self.n)) * self.gain + self.shift


def linear(n_in=3, n_out=2, seed=0):
    return nn.Linear(n_in, n_out, rng=np.random.default_rng(seed))


def test_only_arrays_are_leaves():
    assert list(nn.parameters(Head(2))) == ["gain", "shift"]
    assert len(flatten(Head(2))[0]) == 2


def test_settings_stay_static_under_jit_and_select_the_program():
    run = ag.jit(lambda head, x: head(x))
    for n in (2, 3, 2):
        assert_allclose(run(Head(n), X), 2 * np.tanh(X[:, :n]) + 1)


def test_a_gradient_is_a_layer_of_the_same_structure():
    grads = ag.grad(lambda head: head(X).sum())(Head(2))
    assert flatten(grads)[1] == flatten(Head(2))[1]
    assert_allclose(grads.gain, np.tanh(X[:, :2]).sum(axis=0))
    assert grads.shift == 4


def test_a_branch_stays_one_when_it_becomes_a_scalar():
    head = Head(2)
    head.shift = head.shift + 1
    head = tree_map(lambda x: x * 2, head)
    head.factor = 3.0
    assert nn.parameters(head)["shift"] == 4


def test_attributes_can_be_added_and_removed():
    layer = nn.Linear(3, 2, bias=False, rng=np.random.default_rng(0))
    layer.bias, layer.parts = np.ones(2), []
    layer.parts.append(Head(1))
    del layer.weight
    assert list(nn.parameters(layer)) == ["bias", "parts.0.gain", "parts.0.shift"]


@pytest.mark.parametrize("frozen", [False, True])
def test_a_dataclass_can_be_a_layer(frozen):
    @dataclass(frozen=frozen)
    class Scale(nn.Layer):
        weight: np.ndarray
        power: int

    assert ag.grad(lambda s: np.sum(s.weight**s.power))(Scale(np.array([2.0]), 3)).weight == 12


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_models_can_be_copied_and_pickled(clone):
    model = nn.Sequential(linear(), nn.relu, nn.BatchNorm(2))
    assert_array_equal(clone(model)(X), model(X))
    assert flatten(clone(model))[1] == flatten(model)[1]


def test_an_ensemble_is_a_vmap_over_stacked_models():
    models = [linear(seed=seed) for seed in range(3)]
    stacked = tree_map(lambda *xs: np.stack(xs), *models)
    assert_allclose(ag.vmap(lambda m: m(X))(stacked), [m(X) for m in models])


def test_a_model_prints_its_shapes():
    assert repr(nn.Sequential(linear(), np.tanh, nn.Residual(nn.Dropout(0.5)))) == (
        "Sequential(\n"
        "    Linear(weight=float64[2 3], bias=float64[2]),\n"
        "    tanh,\n"
        "    Residual(Dropout(rate=0.5)),\n"
        ")"
    )


def test_combinators_compose():
    model = nn.Sequential(
        nn.Fork(np.sin, nn.Residual(np.square, np.negative)),
        nn.Parallel(nn.Using(np.multiply, np.array(3.0)), abs),
        sum,
    )
    assert_allclose(model(X), 3 * np.sin(X) + abs(X - X**2))
    assert_allclose(ag.grad(lambda m: m(X).sum())(model)[1][0].weights[0], np.sin(X).sum())
    assert_allclose(model[:1](X)[0], np.sin(X))
    assert ag.check(model, "batch d").ok


def test_every_combinator_passes_training_on():
    drop = nn.Dropout(0.5)
    using = nn.Using(lambda x, inner, training=None: inner(x, training), drop)
    model = nn.Sequential(nn.Fork(drop, using), nn.Parallel(abs, nn.Residual(drop)))
    first, second = model(np.ones(400), nn.Training(np.random.default_rng(0)))
    assert set(first) == {0, 2} and set(second) == {0, 2, 6}


@pytest.mark.parametrize("mistake", [[np.tanh], nn.Linear, 3])
def test_a_combinator_refuses_what_is_not_a_layer(mistake):
    with pytest.raises(TypeError, match="argument 1 of Sequential"):
        nn.Sequential(np.tanh, mistake)


def test_parallel_does_not_take_an_array_for_a_tuple():
    with pytest.raises(ValueError, match="Fork"):
        nn.Parallel(abs, abs)(X)


def test_a_class_that_forgot_to_be_a_layer_is_not_silently_left_out(tmp_path):
    class Forgetful:
        def __init__(self):
            self.inner = linear()

        def __call__(self, x):
            return self.inner(x)

    model = nn.Sequential(linear(3, 3), Forgetful())
    for use in (nn.Adam().init, lambda model: nn.save(tmp_path / "w", model)):
        with pytest.raises(TypeError, match=r"Make Forgetful a subclass of nn\.Layer"):
            use(model)


def test_astype_reaches_frozen_arrays_and_leaves_integers():
    model = nn.astype({"norm": nn.BatchNorm(2), "ids": np.arange(2)}, np.float32)
    assert model["norm"].running_var.value.dtype == model["norm"].weight.dtype == np.float32
    assert model["ids"].dtype == np.int64
