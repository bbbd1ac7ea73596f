"""Losses against scikit-learn's metrics and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import metrics

import algrad as ag
from algrad import nn

RNG = np.random.default_rng(0)
LOGITS, VALUES = RNG.normal(size=(2, 6, 3))
LABELS, SOFT = np.array([0, 2, 1, 1, 0, 2]), softmax(VALUES, axis=1)
P, BITS = softmax(LOGITS, axis=1), VALUES > 0

CASES = {
    "squared": (
        nn.squared_error,
        VALUES,
        metrics.mean_squared_error(VALUES, LOGITS),
        2 * (LOGITS - VALUES) / 18,
    ),
    "absolute": (
        nn.absolute_error,
        VALUES,
        metrics.mean_absolute_error(VALUES, LOGITS),
        np.sign(LOGITS - VALUES) / 18,
    ),
    "binary": (
        nn.binary_cross_entropy,
        BITS,
        metrics.log_loss(BITS.ravel(), expit(LOGITS).ravel()),
        (expit(LOGITS) - BITS) / 18,
    ),
    "labels": (nn.cross_entropy, LABELS, metrics.log_loss(LABELS, P), (P - np.eye(3)[LABELS]) / 6),
    "one-hot integers": (
        nn.cross_entropy,
        np.eye(3, dtype=int)[LABELS],
        metrics.log_loss(LABELS, P),
        (P - np.eye(3)[LABELS]) / 6,
    ),
    "probabilities": (nn.cross_entropy, SOFT, -np.sum(SOFT * np.log(P)) / 6, (P - SOFT) / 6),
}
each_loss = pytest.mark.parametrize(("loss", "y", "value", "gradient"), CASES.values(), ids=CASES)


@each_loss
def test_value_and_gradient(loss, y, value, gradient):
    assert_allclose(loss(LOGITS, y), value)
    for f in (ag.value_and_grad(loss), ag.jit(ag.value_and_grad(loss))):
        assert_allclose(f(LOGITS, y)[0], value)
        assert_allclose(f(LOGITS, y)[1], gradient)


@each_loss
def test_reductions_precision_and_dry_run(loss, y, value, gradient):
    each = loss(LOGITS, y, "none")
    assert each.shape == ((6,) if loss is nn.cross_entropy else (6, 3))
    assert_allclose(loss(LOGITS, y, "sum"), value * each.size)
    assert loss(*nn.astype((LOGITS, y), np.float32)).dtype == np.float32
    report = ag.check(loss, "n k", f"{y.dtype}[{'n k'[: 2 * y.ndim - 1]}]")
    assert report.ok and not report.findings


@each_loss
def test_targets_do_not_broadcast(loss, y, value, gradient):
    for wrong in (y[:1], y[..., None]):
        with pytest.raises(ag.ShapeError, match="needs targets"):
            loss(LOGITS, wrong)


@pytest.mark.filterwarnings("error")
def test_extreme_logits_lose_nothing():
    binary = ag.value_and_grad(nn.binary_cross_entropy)
    assert_allclose(binary(50.0, 1.0), (np.exp(-50), -np.exp(-50)))
    assert binary(-1e30, 1.0) == (1e30, -1)
    assert binary(0.0, 1.0) == (np.log(2), -0.5)
    value, gradient = ag.value_and_grad(nn.cross_entropy)(np.array([1e30, -1e30]), 1)
    assert value == 2e30 and gradient.tolist() == [1, -1]


@pytest.mark.parametrize("target", [np.array(0), np.array([1.0, 0, 0])])
def test_a_class_can_be_ruled_out(target):
    value, gradient = ag.value_and_grad(nn.cross_entropy)(np.array([0, 0, -np.inf]), target)
    assert value == np.log(2) and gradient.tolist() == [-0.5, 0.5, 0]


def test_the_hessian_of_cross_entropy():
    hessian = ag.hessian(nn.cross_entropy)(LOGITS[0], 2)
    assert_allclose(hessian, np.diag(P[0]) - np.outer(P[0], P[0]))


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_that_is_no_class_never_gives_a_number(label):
    labels = np.array([0, label])
    with pytest.raises(ValueError, match=f"0 to 2, but a label is {label}"):
        ag.grad(nn.cross_entropy)(LOGITS[:2], labels)
    value, gradient = ag.jit(ag.value_and_grad(nn.cross_entropy))(LOGITS[:2], labels)
    assert np.isnan(value) and np.isnan(gradient[1]).all()


def test_unsigned_targets_do_not_wrap():
    assert nn.squared_error(np.array([1], np.uint8), np.array([201], np.uint8)) == 40000


def test_an_unknown_reduction_is_refused():
    with pytest.raises(ValueError, match="'max'"):
        nn.squared_error(LOGITS, VALUES, "max")


def test_losses_take_lists():
    assert nn.squared_error([1.0, 2.0], [1, 5]) == 4.5
    assert nn.cross_entropy([[0.0, 0.0]], [1]) == pytest.approx(np.log(2))


def test_labels_of_minus_one_are_refused():
    with pytest.raises(ValueError, match="from 0 to 1, but one is -1"):
        ag.grad(nn.binary_cross_entropy)(np.zeros(2), np.array([1, -1]))


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
@pytest.mark.parametrize("ignored", [-100, 0])
def test_ignored_targets_have_no_loss_and_do_not_count(wrap, ignored):
    logits = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
    labels = np.array([1, ignored, 2, ignored])
    both = wrap(ag.value_and_grad(lambda z, y: nn.cross_entropy(z, y, ignore_index=ignored)))
    value, gradient = both(logits, labels)
    wanted, slopes = ag.value_and_grad(nn.cross_entropy)(logits[::2], labels[::2])
    assert value == pytest.approx(wanted) and value.dtype == np.float32
    np.testing.assert_allclose(gradient[::2], slopes, 1e-5, 1e-7)
    assert not gradient[1::2].any() and both(logits, np.full(4, ignored))[0] == 0
