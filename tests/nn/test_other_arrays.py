"""Training, evaluating and saving a model whose arrays are on another device."""

import array_api_strict as xp
import numpy as np
from numpy.testing import assert_allclose

import algrad as ag
from algrad import nn
from algrad.algebra.trees import tree_map

DEVICE = xp.Device("device1")
RNG = np.random.default_rng(0)
DATA = RNG.normal(size=(8, 3)), RNG.integers(2, size=8)
MODEL = nn.Sequential(nn.Linear(3, 2, rng=RNG), nn.BatchNorm(2), nn.relu, nn.Dropout(0.1))


def moved(tree):
    return tree_map(lambda x: xp.asarray(x, device=DEVICE) if hasattr(x, "shape") else x, tree)


def assert_same(found, expected):
    assert found.device == DEVICE
    assert_allclose(np.asarray(found.to_device(xp.Device("CPU_DEVICE"))), expected, atol=1e-7)


def loss(model, x, y, training=None):
    return nn.cross_entropy(model(x, training), y)


def test_fit_and_a_weight_file_leave_the_model_on_its_device(tmp_path):
    def fitted(model, data):
        rng, sgd = np.random.default_rng(1), nn.SGD(0.1, momentum=0.5, clip_norm=0.1)
        return nn.fit(model, loss, data, sgd, rng=rng, batch_size=4, progress=False).model

    nn.save(tmp_path / "model", fitted(*moved((MODEL, DATA))))
    model = nn.load(tmp_path / "model", moved(MODEL))
    assert_same(loss(model, *moved(DATA)), loss(fitted(MODEL, DATA), *DATA))


def test_an_uncompiled_step_keeps_device_and_precision():
    def stepped(model, data):
        model, adam = nn.astype(model, np.float32), nn.Adam(nn.warmup(0.1, 2))
        return adam.step(model, ag.grad(loss)(model, *data), adam.init(model))[0][0].weight

    weight = stepped(*moved((MODEL, DATA)))
    assert weight.dtype == xp.float32
    assert_same(weight, stepped(MODEL, DATA))
