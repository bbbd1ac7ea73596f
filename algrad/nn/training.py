"""What a model needs only while it trains: randomness, and somewhere to put running statistics."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TypeGuard

import numpy as np
import optree

from algrad.algebra.arraytype import Data
from algrad.algebra.trees import NAMESPACE, Tree
from algrad.errors import UsageError
from algrad.nn.layer import Layer
from algrad.nn.weights import flatten_until


class Training:
    """One pass in training mode. A model that is called without one is being evaluated.

    Batch norm records its new statistics here, and the model stays as it is until you ask for the
    `updated` one. Make it inside the function that you differentiate.

    :param rng: the `numpy.random.Generator` that dropout draws from. Other layers need none.

    >>> import algrad as ag, numpy as np
    >>> model, training = ag.nn.BatchNorm(1, momentum=0.5), Training()
    >>> _ = model(np.array([[2.0], [6.0]]), training)
    >>> model.running_mean.value, training.updated(model).running_mean.value
    (array([0.]), array([2.]))
    """

    def __init__(self, rng: np.random.Generator | None = None) -> None:
        self._rng = rng
        self._records: dict[int, tuple[Layer, Layer]] = {}
        self._uses = 0
        self._is_copy = False

    @property
    def rng(self) -> np.random.Generator:
        """The generator from which layers draw."""
        if self._rng is None:
            raise UsageError(
                "a layer needs random numbers, but this Training has no generator",
                "Write nn.Training(rng), with rng an argument of the function.",
            )
        self._uses += 1
        return self._rng

    def record(self, layer: Layer, successor: Layer) -> None:
        """Note a change of state, such as new running statistics. A layer calls this.

        :param layer: the layer that is running.
        :param successor: the layer that takes its place in the updated model.
        """
        if self._is_copy:
            raise UsageError(
                "this Training came in through a transform, so what it records would be lost",
                "Pass in rng, make nn.Training(rng) inside, and return the updated model.",
            )
        self._uses += 1
        self._records[id(layer)] = layer, successor

    def latest(self, layer: Layer) -> Data:
        """The newest state of a layer that is called more than once in a pass.

        :param layer: the layer that is running.
        :returns: its last recorded successor, or else `layer` itself.
        """
        return self._records.get(id(layer), (layer, layer))[1]

    def updated(self, model: Tree) -> Tree:
        """Apply the changes that have been recorded.

        :param model: the model that was called with this `Training`.
        :returns: a new model, in which each recorded layer is replaced by its successor.
        """
        placed: set[int] = set()

        def rebuilt(tree: Tree, root: Tree = None) -> Tree:
            nodes, structure = flatten_until(
                tree, lambda x: id(x) in self._records and x is not root
            )
            return structure.unflatten(map(replaced, nodes))

        def replaced(node: Tree) -> Tree:
            if id(node) not in self._records:
                return node
            placed.add(id(node))
            return rebuilt(self.latest(node), root=self.latest(node))

        result = rebuilt(model)
        for key in self._records.keys() - placed:
            raise UsageError(
                f"a {type(self._records[key][0]).__name__} recorded an update, but is not in this "
                "model",
                "Call updated in the function that called the model, and on the same object.",
            )
        return result


def _copy_of_training(_: object, rngs: tuple[np.random.Generator | None]) -> Training:
    training = Training(*rngs)
    training._is_copy = True
    return training


# It is a tree so that jit sees its generator, and does not compile in the first draw.
optree.register_pytree_node(
    Training,  # type: ignore[arg-type]
    lambda training: ((training._rng,), None),  # type: ignore[attr-defined]
    _copy_of_training,  # type: ignore[arg-type]
    namespace=NAMESPACE,
)


def in_training(training: Training | None) -> TypeGuard[Training]:
    """Whether a layer's `training` argument is given."""
    if not isinstance(training, Training | None):
        raise UsageError(
            f"training must be an nn.Training or None, not {type(training).__name__}",
            "Write model(x, nn.Training(rng)) to train, and model(x) to evaluate.",
        )
    return training is not None


def call(function: Callable[..., Data], *args: Data, training: Training | None) -> Data:
    """`function(*args)`, with `training` too if it has a parameter of that name."""
    if in_training(training) and _takes_training(function):
        return function(*args, training=training)
    return function(*args)


def _takes_training(function: Callable[..., Data]) -> bool:
    try:
        return "training" in inspect.signature(function).parameters
    except ValueError:  # some functions written in C have no signature
        return False
