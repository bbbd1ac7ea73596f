"""Layers made of other layers. Any function of one argument can be used as a layer."""

from collections.abc import Callable
from typing import Self

from algrad.algebra.arraytype import Data
from algrad.algebra.trees import Tree
from algrad.errors import ArgumentError, UsageError
from algrad.nn.layer import Layer
from algrad.nn.training import Training, call


class Combinator(Layer):
    """A layer that holds a sequence of layers, which can be indexed and sliced."""

    _unnamed = "layers"

    def __init__(self, *layers: Callable[..., Data]) -> None:
        for place, layer in enumerate(layers):
            if not callable(layer) or (isinstance(layer, type) and issubclass(layer, Layer)):
                raise UsageError(
                    f"argument {place} of {type(self).__name__} is not a layer, but {layer!r}",
                    "Give layers and functions one by one: nn.Linear(2, 3, rng=rng), np.tanh.",
                )
        self.layers = layers

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, place: int | slice) -> Self | Data:
        if not isinstance(place, slice):
            return self.layers[place]
        part = object.__new__(type(self))
        part.layers = self.layers[place]
        return part


class Sequential(Combinator):
    """Applies each layer in turn.

    :param layers: layers or plain functions. `model[i]` gives one, and a slice a shorter model.

    >>> Sequential(abs, lambda x: x + 1)(-2)
    3
    """

    def __call__(self, x: Tree, training: Training | None = None) -> Tree:
        for layer in self.layers:
            x = call(layer, x, training=training)
        return x


class Residual(Sequential):
    """A skip connection: the input plus the result of applying the layers in turn.

    :param layers: layers or plain functions, whose last result has the input's shape.

    >>> Residual(lambda x: 10 * x)(2)
    22
    """

    def __call__(self, x: Data, training: Training | None = None) -> Data:
        return x + super().__call__(x, training)


class Parallel(Combinator):
    """Layers side by side, from a tuple of inputs to a tuple of outputs.

    :param layers: a layer or a plain function for each input.

    >>> Parallel(abs, str)((-1, 2))
    (1, '2')
    """

    def __call__(self, xs: tuple[Tree, ...], training: Training | None = None) -> tuple[Tree, ...]:
        if not isinstance(xs, tuple | list) or len(xs) != len(self):
            raise ArgumentError(
                f"Parallel needs a tuple of {len(self)} inputs, one for each layer",
                "To give one input to them all, use nn.Fork.",
            )
        return tuple(call(layer, x, training=training) for layer, x in zip(self.layers, xs))


class Fork(Combinator):
    """Layers side by side on one input, giving a tuple of outputs.

    :param layers: a layer or a plain function for each output.

    >>> Fork(abs, str)(-1)
    (1, '-1')
    """

    def __call__(self, x: Tree, training: Training | None = None) -> tuple[Tree, ...]:
        return tuple(call(layer, x, training=training) for layer in self.layers)


class Using(Layer):
    """Makes a layer of a function and the weights that it needs.

    :param function: it is called as `function(x, *weights)`.
    :param weights: arrays, or trees of them, to be trained.

    >>> import numpy as np
    >>> Using(np.multiply, np.array([2.0, 3.0]))(10)
    array([20., 30.])
    """

    def __init__(self, function: Callable[..., Data], *weights: Tree) -> None:
        self.function, self.weights = function, list(weights)

    def __call__(self, x: Tree, training: Training | None = None) -> Tree:
        return call(self.function, x, *self.weights, training=training)
