"""The dropout layer."""

import numpy as np

from algrad.algebra.arraytype import Data, shape_of
from algrad.nn.arguments import in_range
from algrad.nn.layer import Layer
from algrad.nn.training import Training, in_training


class Dropout(Layer):
    """In training, zeroes elements at random, and scales the rest to keep the mean.

    :param rate: the probability that an element is zeroed. It is below 1.

    >>> from algrad.nn import Training
    >>> Dropout(0.5)(np.ones(4))
    array([1., 1., 1., 1.])
    >>> Dropout(0.5)(np.ones(4), Training(np.random.default_rng(0)))
    array([2., 0., 0., 0.])
    """

    def __init__(self, rate: float) -> None:
        self.rate = in_range("rate", rate, below=1)

    def __call__(self, x: Data, training: Training | None = None) -> Data:
        if not in_training(training):
            return x
        kept = training.rng.random(shape_of(x)) >= self.rate
        return np.where(kept, x / (1 - self.rate), 0)
