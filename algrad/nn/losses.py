"""Loss functions. `reduction` is "mean", "sum", or "none" for each example's own loss.

Predictions and targets never broadcast: [n 1] against [n] would compare every pair.
"""

import math
from typing import Literal, TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, is_inexact, shape_of, type_of
from algrad.algebra.dispatch import is_value
from algrad.backends.foreign import lifting
from algrad.backends.plain import owner
from algrad.errors import ArgumentError, ShapeError
from algrad.nn.activations import log_softmax, minus_maximum, softplus
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Shape

Reduction: TypeAlias = Literal["mean", "sum", "none"]


@lifting
def squared_error(predictions: Data, targets: Data, reduction: Reduction = "mean") -> Data:
    """The square of each difference.

    :param predictions: the model's outputs.
    :param targets: an array of exactly the same shape.
    :param reduction: "mean" or "sum" over all the elements, or "none".
    :returns: a scalar, or with "none" the loss of each element.

    >>> float(squared_error(np.array([1.0, 2.0]), np.array([0.0, 5.0])))
    5.0
    """
    error = np.subtract(*_as_matching_arrays("squared_error", predictions, targets))
    return _reduced(np.square(abs(error) if dtype_of(error).kind == "c" else error), reduction)


@lifting
def absolute_error(predictions: Data, targets: Data, reduction: Reduction = "mean") -> Data:
    """The absolute value of each difference.

    :param predictions: the model's outputs.
    :param targets: an array of exactly the same shape.
    :param reduction: "mean" or "sum" over all the elements, or "none".
    :returns: a scalar, or with "none" the loss of each element.
    """
    return _reduced(
        abs(np.subtract(*_as_matching_arrays("absolute_error", predictions, targets))), reduction
    )


@lifting
def binary_cross_entropy(logits: Data, targets: Data, reduction: Reduction = "mean") -> Data:
    """Minus the log-likelihood of `targets`, given probabilities `sigmoid(logits)`.

    :param logits: the model's outputs, before any sigmoid.
    :param targets: booleans, or numbers from 0 to 1, in exactly the same shape.
    :param reduction: "mean" or "sum" over all the elements, or "none".
    :returns: a scalar, or with "none" the loss of each element.

    >>> float(binary_cross_entropy(np.array([-1000.0]), np.array([True])))
    1000.0
    """
    logits, targets = _as_matching_arrays("binary_cross_entropy", logits, targets)
    g = owner(logits, targets)
    if not is_value(is_outside := (targets < 0) | (targets > 1)):
        for target in np.extract(is_outside, owner(targets).stop_gradient(targets)):
            raise ArgumentError(f"a target is a probability, from 0 to 1, but one is {target}")
    losses = g.chain(targets, softplus(-logits)) + g.chain(1 - targets, softplus(logits))
    return _reduced(losses, reduction)


@lifting
def cross_entropy(
    logits: Data, targets: Data, reduction: Reduction = "mean", *, ignore_index: int | None = None
) -> Data:
    """Minus the log-likelihood of `targets`, given probabilities `softmax(logits)`.

    :param logits: the model's outputs, before any softmax. The last axis is the class.
    :param targets: class numbers, without that axis, or probabilities, with it. A number that is no
        class raises, or in compiled code gives NaN.
    :param reduction: "mean" or "sum" over the examples, or "none".
    :param ignore_index: a class number, such as that of padding, whose targets have no loss and do
        not count in the mean.
    :returns: a scalar, or with "none" the loss of each example.

    >>> round(float(cross_entropy(np.zeros((2, 4)), np.array([3, 0]))), 4)  # log(4)
    1.3863
    """
    g = owner(logits, targets)
    logits, targets = g.asarray(logits), g.asarray(targets)
    if not shape_of(logits):
        raise ShapeError("cross_entropy needs logits with an axis of classes, not a scalar")
    if dtype_of(targets).kind in "iu" and len(shape_of(targets)) != len(shape_of(logits)):
        if ignore_index is None:
            return _reduced(_negative_log_likelihood(logits, targets), reduction)
        is_kept = targets != ignore_index
        each = np.where(is_kept, _negative_log_likelihood(logits, targets * is_kept), 0)
        if reduction != "mean":
            return _reduced(each, reduction)
        return np.sum(each) / g.astype(np.maximum(np.sum(is_kept), 1), dtype_of(each))
    if ignore_index is not None:
        raise ArgumentError("ignore_index needs targets that are class numbers")
    advice = "Give class numbers as integers without the last axis, or probabilities with it."
    _, weights = _as_matching_arrays("cross_entropy", logits, targets, advice)
    return _reduced(-np.sum(g.chain(weights, log_softmax(logits)), axis=-1), reduction)


def _negative_log_likelihood(logits: Data, labels: Data) -> Data:
    """Minus the logarithm of the probability that `softmax(logits)` gives to each label."""
    g, (*leading, classes) = owner(logits, labels), shape_of(logits)
    _check_shape("cross_entropy", logits, labels, tuple(leading))
    is_class = (labels >= 0) & (labels < classes)
    if not is_value(is_class) and isinstance(classes, int):
        for label in np.extract(np.logical_not(is_class), labels):
            raise ArgumentError(f"the classes are 0 to {classes - 1}, but a label is {label}")
    shifted = minus_maximum(logits, -1)
    is_label = g.expand_dims(labels, -1) == g.arange(classes)
    total = np.log(np.sum(np.exp(shifted), axis=-1))
    # A bad label multiplies by NaN, since a NaN that was added would not reach the gradient.
    validity = np.where(is_class, dtype_of(total).type(1), math.nan)
    return validity * total - np.sum(np.where(is_label, shifted, 0), axis=-1)


def _as_matching_arrays(
    name: str, predictions: Data, targets: Data, advice: str = ""
) -> tuple[Data, Data]:
    """Both as arrays, which must have one shape, with `targets` as floating numbers."""
    g = owner(targets)
    predictions, targets = owner(predictions).asarray(predictions), g.asarray(targets)
    _check_shape(name, predictions, targets, shape_of(predictions), advice)
    dtype = dtype_of(predictions) if is_inexact(predictions) else float
    return predictions, targets if is_inexact(targets) else g.astype(targets, dtype)


def _check_shape(name: str, outputs: Data, targets: Data, wanted: Shape, advice: str = "") -> None:
    if shape_of(targets) == wanted:
        return
    sizes = " ".join(map(str, wanted))
    complaint = f"{name} of {type_of(outputs)} needs targets [{sizes}], not {type_of(targets)}"
    if len(shape_of(targets)) != len(wanted):
        raise ShapeError(
            complaint, advice or "Add an axis with [:, None], or drop one with [:, 0]."
        )
    for n, m in zip(shape_of(targets), wanted):
        unify(n, m, complaint)


def _reduced(losses: Data, reduction: Reduction) -> Data:
    if reduction not in ("mean", "sum", "none"):
        raise ArgumentError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    return losses if reduction == "none" else getattr(np, reduction)(losses)
