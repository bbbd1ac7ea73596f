"""Learning rates that change. A schedule is any function of the number of steps taken so far."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.nn.arguments import in_range, whole_number

Schedule: TypeAlias = Callable[[Data], Data]


def cosine_decay(lr: float, steps: int, final: float = 0.0) -> Schedule:
    """A learning rate that falls along half a cosine wave.

    :param lr: the first rate.
    :param steps: the number of steps that the fall takes.
    :param final: the last rate, at which it then stays.
    :returns: a schedule: a function from the number of steps taken to the rate.

    >>> [float(cosine_decay(2.0, 10)(step)) for step in (0, 5, 10, 99)]
    [2.0, 1.0, 0.0, 0.0]
    """
    drop, steps = in_range("lr", lr) - in_range("final", final), whole_number("steps", steps)
    return partial(_cosine, final, drop, steps)


def exponential_decay(lr: float, factor: float, every: int = 1) -> Schedule:
    """A learning rate that falls by a fixed factor.

    :param lr: the first rate.
    :param factor: what the rate is multiplied by each time.
    :param every: the number of steps from one fall to the next.
    :returns: a schedule: a function from the number of steps taken to the rate.

    >>> [exponential_decay(8.0, 0.5, every=2)(step) for step in range(5)]
    [8.0, 8.0, 4.0, 4.0, 2.0]
    """
    lr, factor = in_range("lr", lr), in_range("factor", factor)
    every = whole_number("every", every)
    return partial(_exponential, lr, factor, every)


def warmup(lr: float | Schedule, steps: int) -> Schedule:
    """A learning rate that first rises in a straight line.

    :param lr: the rate to reach, or a schedule that starts once the rise is over.
    :param steps: the number of steps that the rise takes.
    :returns: a schedule: a function from the number of steps taken to the rate.

    >>> [float(warmup(1.0, 4)(step)) for step in range(5)]
    [0.25, 0.5, 0.75, 1.0, 1.0]
    """
    steps = whole_number("steps", steps)
    return partial(_warming, lr, steps)


def rate_at(lr: float | Schedule, step: Data) -> Data:
    return lr(step) if callable(lr) else lr


# These are top-level functions and not closures, so that an optimiser can be pickled.


def _cosine(final: float, drop: float, steps: int, step: Data) -> Data:
    return final + drop * (1 + np.cos(math.pi * np.minimum(step / steps, 1))) / 2


def _exponential(lr: float, factor: float, every: int, step: Data) -> Data:
    return lr * factor ** (step // every)


def _warming(lr: float | Schedule, steps: int, step: Data) -> Data:
    return rate_at(lr, np.maximum(step - steps, 0)) * np.minimum((step + 1) / steps, 1)
