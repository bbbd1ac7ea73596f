"""Layers that bring their input to mean 0 and variance 1, and then learn a scale and a shift."""

import copy

import numpy as np

from algrad.algebra.arraytype import Axes, Data, count, dtype_of, shape_of, type_of
from algrad.backends.plain import owner
from algrad.errors import ShapeError
from algrad.nn.arguments import check_axes, in_range, whole_number
from algrad.nn.layer import Frozen, Layer
from algrad.nn.training import Training, in_training
from algrad.nn.weights import contents
from algrad.shapes.constraints import at_most, unify


class LayerNorm(Layer):
    """Brings the last axis to mean 0 and variance 1, and then learns a scale and a shift.

    :param size: the size of the last axis.
    :param eps: added to the variance, to avoid dividing by zero.

    >>> LayerNorm(2, eps=0)(np.array([[1.0, 5.0]]))
    array([[-1.,  1.]])
    """

    def __init__(self, size: int, *, eps: float = 1e-5) -> None:
        self.weight: Data = np.ones(whole_number("size", size))
        self.bias: Data = np.zeros(size)
        self.eps = in_range("eps", eps)

    def __call__(self, x: Data) -> Data:
        check_axes(self, x, features=self.weight.shape[0])
        mean, variance = _moments(x, -1)
        return (x - mean) / np.sqrt(variance + self.eps) * self.weight + self.bias


class RMSNorm(Layer):
    """Divides each example by its root mean square over the last axis, and learns a scale.

    :param size: the size of the last axis.
    :param eps: added to the mean square, to avoid dividing by zero.

    >>> RMSNorm(2, eps=0)(np.array([[-3.0, 3.0]]))
    array([[-1.,  1.]])
    """

    def __init__(self, size: int, *, eps: float = 1e-6) -> None:
        self.weight: Data = np.ones(whole_number("size", size))
        self.eps = in_range("eps", eps)

    def __call__(self, x: Data) -> Data:
        check_axes(self, x, features=self.weight.shape[0])
        return x / np.sqrt(np.mean(np.square(x), axis=-1, keepdims=True) + self.eps) * self.weight


class BatchNorm(Layer):
    """Normalises each channel of [batch channels ...], over all the other axes.

    Called with a `Training`, it uses the batch's mean and variance, and records new running
    statistics there. Otherwise it uses the running statistics.

    :param channels: the size of the second axis.
    :param momentum: the fraction of the way that the running statistics move towards each batch's.
    :param eps: added to the variance, to avoid dividing by zero.
    """

    def __init__(self, channels: int, *, momentum: float = 0.1, eps: float = 1e-5) -> None:
        self.weight: Data = np.ones(whole_number("channels", channels))
        self.bias: Data = np.zeros(channels)
        self.running_mean, self.running_var = Frozen(np.zeros(channels)), Frozen(np.ones(channels))
        self.momentum, self.eps = in_range("momentum", momentum, below=1), in_range("eps", eps)

    def __call__(self, x: Data, training: Training | None = None) -> Data:
        shape = shape_of(x)
        if len(shape) < 2:
            raise ShapeError(f"BatchNorm needs the axes [batch channels ...], not {type_of(x)}")
        complaint = f"BatchNorm takes {{b}} channels, but its input {type_of(x)} has {{a}}"
        unify(shape[1], self.weight.shape[0], complaint)
        column = (-1, *[1] * (len(shape) - 2))
        if in_training(training):
            mean, variance = _moments(x, (0, *range(2, len(shape))))
            self._record(training, mean, variance, count((shape[0], *shape[2:])))
        else:
            mean = self.running_mean.value.reshape(column)
            variance = self.running_var.value.reshape(column)
        scale = self.weight.reshape(column) / np.sqrt(variance + self.eps)
        return (x - mean) * scale + self.bias.reshape(column)

    def _record(self, training: Training, mean: Data, variance: Data, n: Data) -> None:
        at_most(2, n, "BatchNorm needs {a} values in each channel to train, but has {b}")

        def moving_average(running: Frozen, seen: Data) -> Frozen:
            seen, old = contents(seen).reshape(-1), running.value
            new = old + self.momentum * (owner(seen).stop_gradient(seen) - old)
            return Frozen(owner(new).astype(new, dtype_of(old)))

        successor = copy.copy(training.latest(self))
        successor.running_mean = moving_average(successor.running_mean, mean)
        successor.running_var = moving_average(successor.running_var, variance * n / (n - 1))
        training.record(self, successor)


def _moments(x: Data, axes: Axes) -> tuple[Data, Data]:
    mean = np.mean(x, axis=axes, keepdims=True)
    return mean, np.mean(np.square(x - mean), axis=axes, keepdims=True)
