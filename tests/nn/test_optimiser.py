"""Optimisers against their textbook sums over the whole history of gradients."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
from algrad import nn

START = np.array([1.0, -2.0, 0.5])
GRADIENTS = np.random.default_rng(0).normal(size=(5, 3))


def fading(rows, factor):
    return factor ** np.arange(len(rows))[::-1] @ rows


def adam(gs, b1=0.9, b2=0.999):
    ones = np.ones(len(gs))
    mean, square = fading(gs, b1) / fading(ones, b1), fading(gs**2, b2) / fading(ones, b2)
    return mean / (np.sqrt(square) + 1e-8)


CASES = {  # an optimiser, and its step from the gradients so far and the weights
    "sgd": (nn.SGD(0.1), lambda gs, w: 0.1 * gs[-1]),
    "decay": (nn.SGD(0.1, weight_decay=0.5), lambda gs, w: 0.1 * gs[-1] + 0.05 * w),
    "momentum": (nn.SGD(0.1, momentum=0.8), lambda gs, w: 0.1 * fading(gs, 0.8)),
    "nesterov": (
        nn.SGD(0.1, momentum=0.8, nesterov=True),
        lambda gs, w: 0.1 * (gs[-1] + 0.8 * fading(gs, 0.8)),
    ),
    "adagrad": (nn.Adagrad(0.1), lambda gs, w: 0.1 * gs[-1] / np.linalg.norm(gs, axis=0)),
    "rmsprop": (
        nn.RMSprop(0.1, alpha=0.7),
        lambda gs, w: 0.1 * gs[-1] / (np.sqrt(0.3 * fading(gs**2, 0.7)) + 1e-8),
    ),
    "adam": (nn.Adam(0.1), lambda gs, w: 0.1 * adam(gs)),
    "adamw": (
        nn.AdamW(0.1, betas=(0.5, 0.6), weight_decay=0.5),
        lambda gs, w: 0.1 * adam(gs, 0.5, 0.6) + 0.05 * w,
    ),
    "clip value": (nn.SGD(1, clip_value=0.3), lambda gs, w: np.clip(gs[-1], -0.3, 0.3)),
    "clip norm": (nn.SGD(1, clip_norm=1), lambda gs, w: gs[-1] / max(np.linalg.norm(gs[-1]), 1)),
    "cosine": (
        nn.SGD(nn.cosine_decay(1.0, 3, final=0.2)),
        lambda gs, w: [1, 0.8, 0.4, 0.2, 0.2][len(gs) - 1] * gs[-1],
    ),
    "warmup": (
        nn.SGD(nn.warmup(nn.exponential_decay(1.0, 0.5, every=2), 2)),
        lambda gs, w: [0.5, 1, 1, 1, 0.5][len(gs) - 1] * gs[-1],
    ),
}


def as_tree(v, dtype=float):
    return {"a": v[:2].astype(dtype), "b": [np.asarray(v[2], dtype), np.tanh, np.arange(2)]}


def expected(change):
    w = START
    for t in range(len(GRADIENTS)):
        w = w - change(GRADIENTS[: t + 1], w)
    return w


@pytest.mark.parametrize(("optimiser", "change"), CASES.values(), ids=CASES)
@pytest.mark.parametrize(("compiled", "dtype"), [(False, "f8"), (False, "f4"), (True, "f4")])
def test_steps_on_a_tree(optimiser, change, compiled, dtype):
    model = first = as_tree(START, dtype)
    state, step = optimiser.init(model), ag.jit(optimiser.step) if compiled else optimiser.step
    for gradient in GRADIENTS:
        model, state = step(model, as_tree(gradient, dtype), state)
    tolerance = 1e-9 if dtype == "f8" else 1e-5
    assert_allclose([*model["a"], model["b"][0]], expected(change), atol=tolerance)
    assert model["a"].dtype == model["b"][0].dtype == dtype and state["step"] == 5
    assert model["b"][1] is np.tanh and model["b"][2].tolist() == [0, 1]
    assert_array_equal(first["a"], START[:2])


@pytest.mark.parametrize(("optimiser", "change"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("explicit", [False, True])
def test_steps_on_tensors(optimiser, change, explicit):
    w = ag.tensor(START, requires_grad=True)
    state = optimiser.init(w)
    for gradient in GRADIENTS:
        (w @ gradient).backward()
        w, state = optimiser.step(w, w.grad if explicit else None, state)
    assert w.is_leaf and w.requires_grad and w.grad is None
    assert_allclose(w.data, expected(change), atol=1e-9)


def test_a_tensor_used_twice_stays_one_tensor():
    w, sgd = ag.tensor([1.0], requires_grad=True), nn.SGD(1)
    (w + 2 * w).sum().backward()
    (a, b), _ = sgd.step([w, w], None, sgd.init([w, w]))
    assert a is b and a.item() == -2


def test_frozen_weights_neither_decay_nor_count_towards_the_norm():
    model, sgd = [nn.Frozen(np.ones(1)), np.zeros(1)], nn.SGD(1, weight_decay=0.5, clip_norm=1)
    (frozen, free), _ = sgd.step(model, [nn.Frozen(np.full(1, 9.0)), np.ones(1)], sgd.init(model))
    assert (frozen.value, free) == (1, -1)


def test_clipping_survives_a_gradient_whose_square_overflows():
    w, sgd = np.zeros(2, np.float32), nn.SGD(1, clip_norm=5)
    assert_allclose(sgd.step(w, np.float32([3e30, 4e30]), sgd.init(w))[0], [-3, -4], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_clipping_takes_one_norm_over_all_gradients_and_spares_a_small_one(dtype):
    w, sgd = [np.zeros(n, dtype) for n in (1, 0, 1)], nn.SGD(1, clip_norm=10)
    huge = float(np.finfo(dtype).max) / 8
    for size, moved in (0, 0), (1, 1), (2, 2), (huge, 2):
        grads = [np.array(x, dtype) * size for x in ([3], [], [-4])]
        for step in sgd.step, ag.jit(sgd.step):
            found = np.concatenate(step(w, grads, sgd.init(w))[0])
            assert_allclose(found, [-3 * moved, 4 * moved], rtol=4 * np.finfo(dtype).eps)


def test_a_zero_gradient_in_half_precision_moves_nothing():
    w = np.ones(1, np.float16)
    assert nn.Adam().step(w, 0 * w, nn.Adam().init(w))[0] == 1


def test_complex_weights_descend():
    w, adam = np.zeros(1, complex), nn.Adam(0.5)
    gradient = ag.grad(lambda w: nn.squared_error(w, np.array([3 + 4j])))(w)
    assert_allclose(adam.step(w, gradient, adam.init(w))[0], 0.3 + 0.4j)


def test_a_step_can_be_differentiated_by_its_learning_rate():
    def after(lr):
        sgd = nn.SGD(lr, momentum=0.5)
        return np.sum(sgd.step(START, GRADIENTS[0], sgd.init(START))[0])

    assert_allclose(ag.grad(after)(0.1), -GRADIENTS[0].sum())


ADAM, MODEL = nn.Adam(), {"w": START}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.SGD(-1), "lr must be"),
        (lambda: nn.SGD(float("nan")), "lr must be"),
        (lambda: nn.Adam(MODEL), "lr must be a number"),
        (lambda: nn.Adam(nn.LayerNorm(2)), "lr must be a number"),
        (lambda: nn.Adam(betas=(0.9, 1)), "betas"),
        (lambda: nn.Adam(clip_norm=0), "clip_norm"),
        (lambda: ADAM.init([np.tanh]), "nothing to train"),
        (lambda: ADAM.step(MODEL, {"w": START[:1]}, ADAM.init(MODEL)), r"gradient of 'w' is f"),
        (lambda: ADAM.step(MODEL, {"v": START}, ADAM.init(MODEL)), "structure"),
        (lambda: ADAM.step(MODEL, MODEL, ADAM.init({"w": START[:1]})), "state of 'w'"),
        (lambda: ADAM.step(MODEL, ADAM.init(MODEL), MODEL), "structure|not the state"),
        (lambda: ADAM.step(MODEL, MODEL, nn.SGD(1).init(MODEL)), "not the state of Adam"),
        (lambda: ADAM.step(MODEL, None, ADAM.init(MODEL)), "no gradients"),
    ],
)
def test_mistakes_are_refused(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()


def test_an_optimiser_with_a_schedule_can_be_pickled():
    optimiser = pickle.loads(pickle.dumps(nn.Adam(nn.warmup(nn.cosine_decay(2.0, 10), 4))))
    assert [optimiser.lr(step) for step in (0, 9)] == [0.5, 1]


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: nn.SGD(0.1, nesterov=True), "without momentum"),
        (lambda: nn.Adam(betas=0.9), "must be a pair"),
        (lambda: nn.SGD(0.1).step([START], {"step": 0}, [START]), "not the state of SGD"),
        (lambda: nn.SGD(0.1).step([START], (1.0, [START]), {"step": 0}), "this tuple has not"),
    ],
)
def test_a_newcomers_mistakes_are_named(mistake, named):
    with pytest.raises(ValueError, match=named):
        mistake()
