"""Functions to put between layers. NumPy's own, such as `np.tanh`, can be used directly."""

import math

import numpy as np

from algrad.algebra.arraytype import Axes, Data, count, shape_of
from algrad.backends.plain import owner


def relu(x: Data) -> Data:
    """`max(x, 0)`, with slope 0 at 0."""
    return owner(x).relu(x)


def leaky_relu(x: Data, slope: float = 0.01) -> Data:
    """`x` where it is positive, and `slope * x` elsewhere."""
    return np.where(x > 0, x, slope * x)


def elu(x: Data, alpha: float = 1.0) -> Data:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    negative_part = np.where(x > 0, 0, x)  # so that exp cannot overflow
    return np.where(x > 0, x, alpha * np.expm1(negative_part))


def sigmoid(x: Data) -> Data:
    """`1 / (1 + exp(-x))`, without overflow."""
    return owner(x).sigmoid(x)


def silu(x: Data) -> Data:
    """`x * sigmoid(x)`."""
    return x * sigmoid(x)


def gelu(x: Data, approximate: bool = False) -> Data:
    """`x` times the normal distribution function, or GPT-2's approximation to that by tanh."""
    if approximate:
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    from scipy.special import erfc

    return 0.5 * x * erfc(-math.sqrt(0.5) * x)


def softplus(x: Data) -> Data:
    """`log(1 + exp(x))`, without overflow."""
    return np.logaddexp(x, 0)


def softmax(x: Data, axis: Axes = -1) -> Data:
    """`exp(x)`, scaled to sum to 1 along `axis`.

    >>> softmax(np.array([1000.0, 1000.0]))
    array([0.5, 0.5])
    """
    weights = np.exp(minus_maximum(x, axis))
    return weights / np.sum(weights, axis=axis, keepdims=True)


def log_softmax(x: Data, axis: Axes = -1) -> Data:
    """The logarithm of `softmax`, finite where that underflows."""
    shifted = minus_maximum(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


def flatten(x: Data) -> Data:
    """One row for each example: all axes but the first become one."""
    return x.reshape(*shape_of(x)[:1], count(shape_of(x)[1:]))


def minus_maximum(x: Data, axis: Axes) -> Data:
    """`x` shifted so that `exp` cannot overflow.

    The shift cancels, but its derivative keeps the winner's slope from rounding to 0.
    """
    return x - np.max(x, axis=axis, keepdims=True)
