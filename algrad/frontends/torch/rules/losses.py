"""The losses of `torch.nn.functional`. A regression's difference is linted as the user's own."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.errors import ArgumentError
from algrad.frontends.torch.context import as_value, cast, promoted
from algrad.frontends.torch.rules.elementwise import softplus
from algrad.frontends.torch.rules.indexing import picked, take
from algrad.frontends.torch.rules.reductions import log_softmax
from algrad.frontends.torch.rules.registry import rule
from algrad.scipy import special
from algrad.shapes.constraints import at_most, unify

Function = Callable[..., Data]


def _loss(function: Function) -> Function:
    """Register a loss. With one of its deprecated options, PyTorch's own code is left to run."""

    def call(
        input: Data,
        target: Data,
        *,
        size_average: Data = None,
        reduce: Data = None,
        **options: Data,
    ) -> Data:
        if size_average is not None or reduce is not None:
            return NotImplemented
        return function(input, target, **options)

    rule(f"functional.{function.__name__}", linted=True)(call)
    return function


def _reduced(losses: Data, reduction: str, weight: Data = None) -> Data:
    losses = losses if weight is None else losses * weight
    if reduction not in ("none", "mean", "sum"):
        raise ArgumentError(f"reduction is 'none', 'mean' or 'sum', not {reduction!r}")
    return losses if reduction == "none" else getattr(np, reduction)(losses)


def _difference(input: Data, target: Data) -> Data:
    return np.subtract(*promoted(input, target))


def _require_one_shape(name: str, input: Data, target: Data) -> None:
    unify(target.ndim, input.ndim, f"{name} needs a target with {{b}} axes, but it has {{a}}")
    for m, n in zip(target.shape, input.shape):
        unify(m, n, f"{name} needs a target shaped like the input, but {{a}} is not {{b}}")


@_loss
def mse_loss(input: Data, target: Data, reduction: str, weight: Data = None) -> Data:
    return (
        _reduced(np.square(_difference(input, target)), reduction)
        if weight is None
        else NotImplemented
    )


@_loss
def l1_loss(input: Data, target: Data, reduction: str, weight: Data = None) -> Data:
    return (
        _reduced(abs(_difference(input, target)), reduction) if weight is None else NotImplemented
    )


@_loss
def huber_loss(
    input: Data, target: Data, reduction: str, delta: float, weight: Data = None
) -> Data:
    error = _difference(input, target)
    losses = np.where(
        abs(error) < delta, 0.5 * np.square(error), delta * (abs(error) - 0.5 * delta)
    )
    return _reduced(losses, reduction, weight)


@_loss
def smooth_l1_loss(input: Data, target: Data, reduction: str, beta: float) -> Data:
    return (
        huber_loss(input, target, reduction, beta) / beta
        if beta
        else l1_loss(input, target, reduction)
    )


@_loss
def binary_cross_entropy(input: Data, target: Data, reduction: str, weight: Data = None) -> Data:
    _require_one_shape("binary_cross_entropy", input, target)
    log_p, log_q = np.maximum(np.log(input), -100), np.maximum(np.log1p(-input), -100)
    return _reduced((target - 1) * log_q - target * log_p, reduction, weight)


@_loss
def binary_cross_entropy_with_logits(
    input: Data, target: Data, reduction: str, weight: Data = None, pos_weight: Data = None
) -> Data:
    _require_one_shape("binary_cross_entropy_with_logits", input, target)
    positive = target if pos_weight is None else target * pos_weight
    return _reduced(positive * softplus(-input) + (1 - target) * softplus(input), reduction, weight)


@_loss
def kl_div(input: Data, target: Data, reduction: str, log_target: bool) -> Data:
    if log_target:
        losses = np.exp(target) * (target - input)
    else:
        losses = cast(special.xlogy(target, target), target.dtype) - target * input
    if reduction == "batchmean":
        return np.sum(losses) / (input.shape[0] if input.shape else 1)
    return _reduced(losses, reduction)


def _class_weights(input: Data, weight: Data) -> Data:
    classes = input.shape[input.ndim > 1]
    unify(weight.size, classes, "the loss has weights for {a} classes, but the input has {b}")
    return weight.reshape(classes, *[1] * (input.ndim - 2))


def _check_labels(input: Data, target: Data) -> None:
    at_most(1, input.ndim, "the loss needs an axis of classes, but the input is a scalar")
    wanted = input.shape[:1] + input.shape[2:] if input.ndim > 1 else ()
    unify(
        target.ndim, len(wanted), "the labels need {b} axes, one fewer than the input, but have {a}"
    )
    for m, n in zip(target.shape, wanted):
        unify(m, n, "the labels must match the input without its axis 1, but {a} is not {b}")


@_loss
def nll_loss(
    input: Data,
    target: Data,
    reduction: str,
    weight: Data,
    ignore_index: int,
    label_smoothing: float = 0.0,
) -> Data:
    _check_labels(input, target)
    axis, counted = int(input.ndim > 1), target != ignore_index
    labels = as_value(np.where(counted, target, 0))
    losses = -np.squeeze(picked(input, axis, np.expand_dims(labels, axis)), axis)
    if weight is not None:
        input = input * _class_weights(input, weight)
        weight = take("the loss", weight, 0, labels)
        losses = losses * weight
    if label_smoothing:
        losses = (1 - label_smoothing) * losses - label_smoothing * np.mean(input, axis)
    losses = np.where(counted, losses, 0)
    if reduction != "mean":
        return _reduced(losses, reduction)
    return np.sum(losses) / np.sum(
        cast(counted, losses.dtype) if weight is None else counted * weight
    )


@_loss
def cross_entropy(
    input: Data,
    target: Data,
    reduction: str,
    weight: Data,
    ignore_index: int,
    label_smoothing: float,
) -> Data:
    axis = int(input.ndim > 1)
    log_p = as_value(log_softmax(input, axis))
    if target.ndim != input.ndim or target.dtype.kind != "f":
        return nll_loss(log_p, target, reduction, weight, ignore_index, label_smoothing)
    _require_one_shape("cross_entropy with probabilities", input, target)
    if label_smoothing:
        target = (1 - label_smoothing) * target + label_smoothing / input.shape[axis]
    terms = log_p * target if weight is None else log_p * target * _class_weights(input, weight)
    return _reduced(-np.sum(terms, axis), reduction)
