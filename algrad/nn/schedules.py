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
    """Half a cosine wave from `lr` to `final`, where it stays after `steps`.

    >>> [float(cosine_decay(2.0, 10)(step)) for step in (0, 5, 10, 99)]
    [2.0, 1.0, 0.0, 0.0]
    """
    drop, steps = in_range("lr", lr) - in_range("final", final), whole_number("steps", steps)
    return partial(_cosine, final, drop, steps)


def exponential_decay(lr: float, factor: float, every: int = 1) -> Schedule:
    """`lr`, multiplied by `factor` once in `every` steps.

    >>> [exponential_decay(8.0, 0.5, every=2)(step) for step in range(5)]
    [8.0, 8.0, 4.0, 4.0, 2.0]
    """
    lr, factor = in_range("lr", lr), in_range("factor", factor)
    every = whole_number("every", every)
    return partial(_exponential, lr, factor, every)


def warmup(lr: float | Schedule, steps: int) -> Schedule:
    """A linear rise over `steps`, and then `lr`. A schedule given as `lr` starts only then.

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
