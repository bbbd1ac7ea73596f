"""What all optimisers share: walking the model, clipping, weight decay and the learning rate."""

from __future__ import annotations

import textwrap
from dataclasses import KW_ONLY, dataclass
from functools import reduce
from typing import ClassVar, TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, shape_of, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.trees import Structure, Tree, leaves_like
from algrad.backends.foreign import lifting
from algrad.backends.plain import owner
from algrad.errors import ArgumentError, ShapeError, UsageError
from algrad.nn.arguments import in_range
from algrad.nn.layer import Layer
from algrad.nn.schedules import Schedule, rate_at
from algrad.nn.weights import (
    contents,
    flatten_trainable,
    in_style_of,
    is_parameter,
    names_of,
    refuse_hidden_weights,
)
from algrad.tensors import Tensor

State: TypeAlias = dict[str, Tree]


@dataclass(frozen=True)
class Optimiser:
    """A rule for turning gradients into new weights. It holds settings, and never changes.

    Each step applies `clip_value`, then `clip_norm`, and then `weight_decay`. For a rule of your
    own, write `direction` in a subclass, and name its `memories`.

    :param lr: the learning rate, or a schedule: a function of the number of steps taken.
    :param weight_decay: this multiple of the weights is added to the gradient.
    :param clip_norm: if the norm of the whole gradient is larger, it is scaled down to this.
    :param clip_value: each element of the gradient is clipped to this magnitude.

    >>> class SignDescent(Optimiser):
    ...     def direction(self, gradient, step):
    ...         return (np.sign(gradient),)
    >>> optimiser, w = SignDescent(0.5), np.zeros(2)
    >>> optimiser.step(w, np.array([-7.0, 0.1]), optimiser.init(w))[0]
    array([ 0.5, -0.5])
    """

    lr: float | Schedule
    _: KW_ONLY
    weight_decay: float = 0.0
    clip_norm: float | None = None
    clip_value: float | None = None

    #: The names of the arrays that the rule keeps for each parameter. They start as zeros.
    memories: ClassVar[tuple[str, ...]] = ()
    _decouples_decay: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not callable(self.lr) or isinstance(self.lr, Layer):  # catches PyTorch's Adam(model)
            in_range("lr", self.lr)
        in_range("weight_decay", self.weight_decay)
        for name in ("clip_norm", "clip_value"):
            if (limit := getattr(self, name)) is not None and not limit > 0:
                raise ArgumentError(f"{name} must be positive or None, not {limit}")

    def direction(self, gradient: Data, step: Data, /, *memories: Data) -> tuple[Data, ...]:
        """The rule for one array of weights, from which `lr` times the direction is subtracted.

        :param gradient: its gradient, after clipping and weight decay.
        :param step: the number of this step, from 1.
        :param memories: the arrays that the last step left, one for each name in `memories`.
        :returns: a tuple of the direction and then the new memories.
        """
        raise NotImplementedError

    @lifting
    def init(self, model: Tree) -> State:
        """Make the state for the first step.

        :param model: the tree to train.
        :returns: a dict with the number of steps, and a tree like `model` for each memory.
        """
        leaves, structure = flatten_trainable(model)
        for name, leaf in zip(names_of(structure), leaves):
            refuse_hidden_weights(name, leaf)
        if not any(map(is_parameter, leaves)):
            raise ArgumentError(
                "the model has nothing to train",
                "Parameters are floating arrays, or Tensors with requires_grad=True.",
            )
        state: State = {"step": np.zeros((), np.int64)}
        for name in self.memories:
            state[name] = structure.unflatten(
                _zeros(x) if is_parameter(x) else None for x in leaves
            )
        return state

    @lifting
    def step(self, model: Tree, grads: Tree, state: State) -> tuple[Tree, State]:
        """Take one step. The old model and state are not changed.

        :param model: the tree to train.
        :param grads: its gradient. A parameter whose gradient is None stays as it is. For a model
            of Tensors, pass None to use each one's `grad`; the new Tensors have none yet.
        :param state: what `init` or the last step gave.
        :returns: the next model and the next state.
        """
        leaves, structure = flatten_trainable(model)
        memories = self._memories_in(structure, state)
        gradients = self._clipped(_gradients(leaves, structure, grads))
        lr, step = rate_at(self.lr, state["step"]), state["step"] + 1
        tied: dict[int, Tensor] = {}
        for i, gradient in gradients.items():
            old, its_memories = leaves[i], [memory[i] for memory in memories]
            for x in its_memories:
                _check_like(old, x, "the state", structure, i)
            new, *its_memories = self._update_one(contents(old), gradient, its_memories, lr, step)
            is_tensor = isinstance(old, Tensor)
            leaves[i] = tied.setdefault(id(old), in_style_of(old, new)) if is_tensor else new
            for memory, x in zip(memories, its_memories, strict=True):
                memory[i] = x
        kept = {name: structure.unflatten(memory) for name, memory in zip(self.memories, memories)}
        return structure.unflatten(leaves), {"step": step, **kept}

    def _update_one(
        self, x: Data, gradient: Data, memories: list[Data], lr: Data, step: Data
    ) -> Data:
        if self.weight_decay and not self._decouples_decay:
            gradient = gradient + self.weight_decay * x
        direction, *memories = self.direction(gradient, step, *memories)
        if self.weight_decay and self._decouples_decay:
            direction = direction + self.weight_decay * x
        moved = x - scalar_like(x, lr) * direction
        return [owner(y).astype(y, dtype_of(x)) for y in (moved, *memories)]

    def _clipped(self, gradients: dict[int, Data]) -> dict[int, Data]:
        if (limit := self.clip_value) is not None:
            gradients = {i: np.clip(x, -limit, limit) for i, x in gradients.items()}
        if (limit := self.clip_norm) is not None and gradients:
            scale = _clipping_factor(list(gradients.values()), limit)
            gradients = {i: scalar_like(x, scale) * x for i, x in gradients.items()}
        return gradients

    def _memories_in(self, structure: Structure, state: State) -> list[list[Data]]:
        if not isinstance(state, dict) or state.keys() != {"step", *self.memories}:
            raise ArgumentError(
                f"this is not the state of {type(self).__name__}",
                "Start with state = optimiser.init(model), and call step(model, grads, state).",
            )
        return [_leaves_like_model(structure, state[name], "the state") for name in self.memories]


def scalar_like(x: Data, scalar: Data) -> Data:
    """`scalar` in a form that does not promote the dtype of `x` when multiplied by it."""
    return scalar.astype(np.finfo(dtype_of(x)).dtype) if is_value(scalar) else float(scalar)


def _clipping_factor(gradients: list[Data], limit: float) -> Data:
    """`min(1, limit / norm)`, for the norm of all the gradients together.

    Gradients that need clipping may overflow when squared, so they are divided by the largest
    element first. Double precision would do as well, but some devices have none.
    """
    sizes = [abs(x) for x in gradients]
    sizes = [owner(x).astype(x, np.promote_types(dtype_of(x), np.float32)) for x in sizes]
    unit = reduce(np.maximum, [np.max(x, initial=0) for x in sizes], limit)
    unit = owner(unit).stop_gradient(unit)
    norm = np.sqrt(sum(np.sum(np.square(x / unit)) for x in sizes))
    return limit / unit / np.maximum(norm, limit / unit)


def _zeros(x: Data) -> Data:
    g = owner(contents(x))
    return g.copy(g.full(shape_of(x), 0, dtype_of(x)))


def _leaves_like_model(structure: Structure, tree: Tree, what: str) -> list[Data]:
    try:
        return leaves_like(structure, tree, what)
    except ArgumentError as error:  # its message would print the whole model
        raise ArgumentError(
            f"{what} must have the structure of the model, and this {type(tree).__name__} has not",
            f"{textwrap.shorten(error.advice, 200)}\n  "
            "Use what ag.grad and optimiser.init give for this same model.",
        ) from None


def _gradients(leaves: list[Data], structure: Structure, grads: Tree) -> dict[int, Data]:
    """The gradient of each parameter that has one, by its place among the leaves."""
    if grads is None:
        found = [leaf.grad if isinstance(leaf, Tensor) else None for leaf in leaves]
        if all(x is None for x in found):
            raise UsageError(
                "there are no gradients to step with",
                "Pass those from ag.grad, or with Tensors call loss.backward() first.",
            )
    else:
        found = _leaves_like_model(structure, grads, "the gradients")
    places = [i for i, x in enumerate(found) if x is not None and is_parameter(leaves[i])]
    for i in places:
        _check_like(leaves[i], found[i], "the gradient", structure, i)
    return {i: contents(found[i]) for i in places}


def _check_like(parameter: Data, x: Data, what: str, structure: Structure, place: int) -> None:
    if x is None or shape_of(x) != shape_of(parameter):
        raise ShapeError(
            f"{what} of {names_of(structure)[place]!r} is {x if x is None else type_of(x)}, but "
            f"the parameter is {type_of(parameter)}"
        )
