"""Functions to put between layers. NumPy's own, such as `np.tanh`, can be used directly."""

import math

import numpy as np

from algrad.algebra.arraytype import Axes, Data, count, shape_of
from algrad.backends.plain import owner


def relu(x: Data) -> Data:
    """The rectified linear unit, whose slope at 0 is 0.

    :param x: an array.
    :returns: `max(x, 0)` for each element.
    """
    return owner(x).relu(x)


def leaky_relu(x: Data, slope: float = 0.01) -> Data:
    """`relu` with a small slope on the negative side.

    :param x: an array.
    :param slope: the slope on the negative side.
    :returns: `x` where it is positive, and `slope * x` elsewhere.
    """
    return np.where(x > 0, x, slope * x)


def elu(x: Data, alpha: float = 1.0) -> Data:
    """The exponential linear unit.

    :param x: an array.
    :param alpha: the result tends to `-alpha` for very negative `x`.
    :returns: `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
    """
    negative_part = np.where(x > 0, 0, x)  # so that exp cannot overflow
    return np.where(x > 0, x, alpha * np.expm1(negative_part))


def sigmoid(x: Data) -> Data:
    """The logistic function, without overflow.

    :param x: an array.
    :returns: `1 / (1 + exp(-x))` for each element.
    """
    return owner(x).sigmoid(x)


def silu(x: Data) -> Data:
    """The sigmoid linear unit, also called swish.

    :param x: an array.
    :returns: `x * sigmoid(x)` for each element.
    """
    return x * sigmoid(x)


def gelu(x: Data, approximate: bool = False) -> Data:
    """The Gaussian error linear unit.

    :param x: an array.
    :param approximate: whether to use GPT-2's approximation by `tanh`.
    :returns: each element times the standard normal distribution function at that element.
    """
    if approximate:
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    from scipy.special import erfc

    return 0.5 * x * erfc(-math.sqrt(0.5) * x)


def softplus(x: Data) -> Data:
    """A smooth `relu`, without overflow.

    :param x: an array.
    :returns: `log(1 + exp(x))` for each element.
    """
    return np.logaddexp(x, 0)


def softmax(x: Data, axis: Axes = -1) -> Data:
    """Turn scores into probabilities, without overflow.

    :param x: an array of scores.
    :param axis: the axis of the alternatives, or a tuple of axes.
    :returns: `exp(x)`, scaled to sum to 1 along `axis`.

    >>> softmax(np.array([1000.0, 1000.0]))
    array([0.5, 0.5])
    """
    weights = np.exp(minus_maximum(x, axis))
    return weights / np.sum(weights, axis=axis, keepdims=True)


def log_softmax(x: Data, axis: Axes = -1) -> Data:
    """The logarithm of `softmax`, finite where that underflows.

    :param x: an array of scores.
    :param axis: the axis of the alternatives, or a tuple of axes.
    :returns: `x - log(sum(exp(x)))`, with the sum along `axis`.
    """
    shifted = minus_maximum(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


def flatten(x: Data) -> Data:
    """Make one row of each example.

    :param x: an array whose first axis holds the examples.
    :returns: a matrix, in which all the other axes have become one.
    """
    return x.reshape(*shape_of(x)[:1], count(shape_of(x)[1:]))


def minus_maximum(x: Data, axis: Axes) -> Data:
    """`x` shifted so that `exp` cannot overflow.

    The shift cancels, but its derivative keeps the winner's slope from rounding to 0.
    """
    return x - np.max(x, axis=axis, keepdims=True)
