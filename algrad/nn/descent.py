"""The usual variants of gradient descent, with PyTorch's formulas and defaults."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of
from algrad.backends.plain import owner
from algrad.errors import ArgumentError
from algrad.nn.arguments import in_range
from algrad.nn.optimiser import Optimiser, scalar_like
from algrad.nn.schedules import Schedule


@dataclass(frozen=True)
class SGD(Optimiser):
    """Gradient descent, with optional momentum.

    :param lr: the learning rate, or a schedule that gives one for each step.
    :param weight_decay: this multiple of the weights is added to the gradient.
    :param clip_norm: a limit on the norm of the whole gradient.
    :param clip_value: a limit on the magnitude of each element of the gradient.
    :param momentum: the velocity is the gradient plus this fraction of the last velocity. It is
        below 1.
    :param nesterov: whether to step along the gradient plus `momentum` times the new velocity, and
        not along the velocity itself.

    >>> sgd, w = SGD(0.25), np.array([1.0])
    >>> sgd.step(w, 2 * w, sgd.init(w))[0]
    array([0.5])
    """

    _: KW_ONLY
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        in_range("momentum", self.momentum, below=1)
        if self.nesterov and not self.momentum:
            raise ArgumentError("nesterov does nothing without momentum", "Add momentum=0.9.")

    @property
    def memories(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("velocity",) if self.momentum else ()

    def direction(self, gradient: Data, step: Data, /, *memories: Data) -> tuple[Data, ...]:
        if not memories:
            return (gradient,)
        velocity = self.momentum * memories[0] + gradient
        return gradient + self.momentum * velocity if self.nesterov else velocity, velocity


@dataclass(frozen=True)
class Adagrad(Optimiser):
    """Divides each gradient by the root of the sum of its squares so far.

    :param lr: the learning rate, or a schedule that gives one for each step.
    :param weight_decay: this multiple of the weights is added to the gradient.
    :param clip_norm: a limit on the norm of the whole gradient.
    :param clip_value: a limit on the magnitude of each element of the gradient.
    :param eps: added to the root, to avoid dividing by zero.
    """

    lr: float | Schedule = 0.01
    _: KW_ONLY
    eps: float = 1e-10

    memories = ("square",)

    def __post_init__(self) -> None:
        super().__post_init__()
        in_range("eps", self.eps)

    def direction(self, gradient: Data, step: Data, /, *memories: Data) -> tuple[Data, ...]:
        square = memories[0] + _squared(gradient)
        return _divide_by_root(gradient, square, self.eps), square


@dataclass(frozen=True)
class RMSprop(Optimiser):
    """Divides each gradient by the root of a moving average of its squares.

    :param lr: the learning rate, or a schedule that gives one for each step.
    :param weight_decay: this multiple of the weights is added to the gradient.
    :param clip_norm: a limit on the norm of the whole gradient.
    :param clip_value: a limit on the magnitude of each element of the gradient.
    :param alpha: the fraction of the moving average that each step keeps. It is below 1.
    :param eps: added to the root, to avoid dividing by zero.
    """

    lr: float | Schedule = 0.01
    _: KW_ONLY
    alpha: float = 0.99
    eps: float = 1e-8

    memories = ("square",)

    def __post_init__(self) -> None:
        super().__post_init__()
        in_range("alpha", self.alpha, below=1)
        in_range("eps", self.eps)

    def direction(self, gradient: Data, step: Data, /, *memories: Data) -> tuple[Data, ...]:
        square = self.alpha * memories[0] + (1 - self.alpha) * _squared(gradient)
        return _divide_by_root(gradient, square, self.eps), square


@dataclass(frozen=True)
class Adam(Optimiser):
    """RMSprop on a moving average of the gradients, with both averages corrected for bias.

    :param lr: the learning rate, or a schedule that gives one for each step.
    :param weight_decay: this multiple of the weights is added to the gradient.
    :param clip_norm: a limit on the norm of the whole gradient.
    :param clip_value: a limit on the magnitude of each element of the gradient.
    :param betas: the fractions that each step keeps of the two averages: that of the gradients, and
        that of their squares. Both are below 1.
    :param eps: added to the root of the second average, to avoid dividing by zero.

    >>> adam, w = Adam(0.1), np.zeros(2)
    >>> adam.step(w, np.array([0.5, -900.0]), adam.init(w))[0]
    array([-0.1,  0.1])
    """

    lr: float | Schedule = 0.001
    _: KW_ONLY
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    memories = ("mean", "square")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.betas, tuple | list) or len(self.betas) != 2:
            raise ArgumentError(f"betas must be a pair, such as (0.9, 0.999), not {self.betas!r}")
        for beta in self.betas:
            in_range("each of betas", beta, below=1)
        in_range("eps", self.eps)

    def direction(self, gradient: Data, step: Data, /, *memories: Data) -> tuple[Data, ...]:
        (mean, square), (beta1, beta2) = memories, self.betas
        mean = beta1 * mean + (1 - beta1) * gradient
        square = beta2 * square + (1 - beta2) * _squared(gradient)
        gain1, gain2 = (scalar_like(gradient, 1 / (1 - beta**step)) for beta in self.betas)
        return _divide_by_root(gain1 * mean, gain2 * square, self.eps), mean, square


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam whose weight decay acts on the weights directly, and stays out of the averages.

    :param lr: the learning rate, or a schedule that gives one for each step.
    :param weight_decay: each step shrinks the weights by this fraction times the learning rate.
    :param clip_norm: a limit on the norm of the whole gradient.
    :param clip_value: a limit on the magnitude of each element of the gradient.
    :param betas: the fractions that each step keeps of the two averages, as in `Adam`.
    :param eps: added to the root of the second average, to avoid dividing by zero.
    """

    _: KW_ONLY
    weight_decay: float = 0.01

    _decouples_decay = True


def _squared(x: Data) -> Data:
    return abs(x) ** 2 if dtype_of(x).kind == "c" else x * x


def _divide_by_root(x: Data, square: Data, eps: float) -> Data:
    # In half precision the usual eps would round to 0, and a gradient of 0 give NaN.
    return x / (owner(square).sqrt(square) + max(eps, float(np.finfo(dtype_of(x)).tiny)))
