"""Randomness and running statistics, with and without jit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
from algrad import nn

X = np.random.default_rng(0).normal(3, 2, size=(5, 2, 4))
with_and_without_jit = pytest.mark.parametrize("wrap", [lambda f: f, ag.jit], ids=["eager", "jit"])


def one_pass(model, x, rng=None):
    training = nn.Training(rng)
    return model(x, training), training.updated(model)


@with_and_without_jit
def test_dropout_draws_a_new_mask_for_each_call(wrap):
    run, rng, twin = wrap(one_pass), np.random.default_rng(1), np.random.default_rng(1)
    for _ in range(3):
        y, _ = run(nn.Dropout(0.25), X, rng)
        assert_allclose(y, X * (twin.random(X.shape) >= 0.25) / 0.75)


@with_and_without_jit
def test_the_gradient_of_dropout_uses_the_same_mask(wrap):
    def total(x, rng):
        y = nn.Dropout(0.5)(x, nn.Training(rng))
        return y.sum(), y

    x = np.ones(99, np.float32)
    gradient, y = wrap(ag.grad(total, has_aux=True))(x, np.random.default_rng(0))
    assert_array_equal(gradient, y, strict=True)
    assert y.dtype == np.float32


def test_a_training_passed_into_jit_still_draws_afresh():
    run, training = ag.jit(nn.Dropout(0.5)), nn.Training(np.random.default_rng(0))
    assert not np.array_equal(run(X, training), run(X, training))


def test_a_training_passed_into_jit_refuses_to_lose_statistics():
    with pytest.raises(TypeError, match="would be lost"):
        ag.jit(nn.BatchNorm(2))(X, nn.Training())


def test_a_training_captured_by_jit_is_refused():
    training = nn.Training(np.random.default_rng(0))
    with pytest.raises(TypeError, match="same ones"):
        ag.jit(lambda x: nn.Dropout(0.5)(x, training))(X)


@pytest.mark.parametrize("training", [True, np.random.default_rng(0), nn.Training()])
def test_dropout_says_what_it_needs(training):
    with pytest.raises(TypeError, match=r"nn\.Training\(rng\)"):
        nn.Dropout(0.5)(X, training)


@with_and_without_jit
def test_batch_norm_keeps_running_statistics(wrap):
    first = nn.Sequential(np.negative, nn.BatchNorm(2))
    run, model, mean, variance = wrap(one_pass), first, 0, 1
    for x in (X, 2 * X + 1):
        y, model = run(model, -x)
        centred = x - x.mean(axis=(0, 2), keepdims=True)
        assert_allclose(y, centred / np.sqrt(x.var(axis=(0, 2), keepdims=True) + 1e-5))
        mean = 0.9 * mean + 0.1 * x.mean(axis=(0, 2))
        variance = 0.9 * variance + 0.1 * x.var(axis=(0, 2), ddof=1)
    assert_allclose(model[1].running_mean.value, mean)
    assert_allclose(model[1].running_var.value, variance)
    assert_array_equal(first[1].running_mean.value, 0)


def test_batch_norm_differentiates_through_the_batchs_statistics():
    ag.check_gradients(lambda x: nn.BatchNorm(2)(x, nn.Training()) * X, X[::-1])


def test_batch_norm_called_twice_moves_twice():
    norm, training = nn.BatchNorm(1, momentum=0.5), nn.Training()
    for x in ([[2.0], [6.0]], [[9.0], [11.0]]):
        norm(np.array(x), training)
    assert training.updated(norm).running_mean.value == 6


def test_running_statistics_of_tensors_hold_no_history():
    _, norm = one_pass(nn.as_tensors(nn.BatchNorm(2)), ag.tensor(X, requires_grad=True))
    assert type(norm.running_mean.value) is np.ndarray
    assert_allclose(norm.running_mean.value, 0.1 * X.mean(axis=(0, 2)))


def test_a_users_stateful_layer_can_hold_another():
    class Counted(nn.Layer):
        def __init__(self, inner, calls=0):
            self.inner, self.calls = inner, np.asarray(calls)

        def __call__(self, x, training=None):
            training.record(self, Counted(self.inner, self.calls + 1))
            return self.inner(x, training)

    _, model = one_pass(Counted(nn.BatchNorm(2)), X)
    assert model.calls == 1 and model.inner.running_mean.value.all()


def test_a_frozen_batch_norm_is_evaluated():
    y, model = one_pass(nn.Sequential(nn.Frozen(nn.BatchNorm(2, eps=0))), X)
    assert_array_equal(y, X)
    assert_array_equal(model[0].value.running_mean.value, 0)


def test_an_update_for_another_model_is_not_dropped():
    training = nn.Training()
    nn.BatchNorm(2)(X, training)
    with pytest.raises(TypeError, match="not in this model"):
        training.updated(nn.BatchNorm(2))


def test_batch_norm_cannot_train_on_one_value():
    with pytest.raises(ag.ShapeError, match="2 values in each channel"):
        nn.BatchNorm(2)(np.ones((1, 2)), nn.Training())
