"""Random initial weights, scaled so that signals and gradients neither vanish nor explode.

A weight has the axes (outputs, inputs, *kernel).
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from algrad.errors import ArgumentError, UsageError

Initialiser: TypeAlias = Callable[[np.random.Generator, tuple[int, ...]], NDArray[np.floating]]


def glorot(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Uniform weights of variance `2 / (fan_in + fan_out)`, which suit tanh and linear layers.

    :param rng: the `numpy.random.Generator` to draw from.
    :param shape: `(outputs, inputs, *window)`. `fan_in` and `fan_out` are the numbers of inputs and
        outputs, each times the number of elements in the window.
    :returns: a float64 array of that shape.
    """
    bound = math.sqrt(6 / sum(_fans(shape)))
    return generator(rng).uniform(-bound, bound, shape)


def he(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Normal weights of variance `2 / fan_in`, which suit ReLU.

    :param rng: the `numpy.random.Generator` to draw from.
    :param shape: `(outputs, inputs, *window)`. `fan_in` is the number of inputs times the number of
        elements in the window.
    :returns: a float64 array of that shape.
    """
    fan_in, _ = _fans(shape)
    return generator(rng).normal(0, math.sqrt(2 / fan_in), shape)


def generator(rng: np.random.Generator) -> np.random.Generator:
    """`rng`, which must not be a seed: layers that shared one would start with equal weights."""
    if not hasattr(rng, "standard_normal"):
        raise UsageError(
            f"rng must be a numpy.random.Generator, not {rng!r}",
            "Make one with np.random.default_rng(seed), and use it throughout.",
        )
    return rng


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) < 2 or min(shape) < 1:
        raise ArgumentError(f"a weight needs positive sizes (outputs, inputs, ...), not {shape}")
    n_out, n_in, *kernel = shape
    return n_in * math.prod(kernel), n_out * math.prod(kernel)
