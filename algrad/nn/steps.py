"""The compiled steps of `fit`. The latest are kept, so that calling `fit` again costs nothing."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, shape_of, type_of
from algrad.algebra.trees import Tree, is_numeric, leaves_like, opened, tree_map
from algrad.backends.foreign import lifting
from algrad.errors import ShapeError
from algrad.nn.diagnosis import Loss, dry_run
from algrad.nn.optimiser import Optimiser, State
from algrad.nn.training import Training, call
from algrad.nn.weights import flatten_trainable, is_on_device, is_parameter
from algrad.transforms.gradients import value_and_grad
from algrad.transforms.jit import jit
from algrad.transforms.jit.captures import captured_state

_LAST_BATCH = "It is the last, smaller batch that fails: drop_last=True leaves it out."


class Steps:
    """A step of training, and the scores of a batch."""

    def __init__(
        self,
        loss: Loss,
        optimiser: Optimiser,
        scores: Mapping[str, Loss],
        trained: list[bool],
        compile: bool,
    ) -> None:
        self.given = [loss, optimiser, dict(scores), trained, compile]
        self.key: object = None
        self._loss = loss
        self._warnings: dict[object, list[str]] = {}
        compiled: Data = jit if compile else lifting
        self.train = compiled(partial(_step, loss, optimiser, trained))
        self.score = compiled(partial(_score, dict(scores)))

    def dry_runs(self, model: Tree, samples: Sequence[tuple[Data, list[int], bool]]) -> list[str]:
        """The warnings. Each sample has arrays, its sizes of batch, and whether it is to train."""
        found = []
        for arrays, sizes, trains in samples:
            for size, advice in zip(sizes[: 1 + trains], ("", _LAST_BATCH)):
                key = size, trains, *((dtype_of(x), shape_of(x)[1:]) for x in arrays)
                if key not in self._warnings:
                    self._warnings[key] = dry_run(self._loss, model, arrays, size, trains, advice)
                found += [] if advice else self._warnings[key]
        return list(dict.fromkeys(found))


_LATEST: deque[Steps] = deque(maxlen=2)


def steps_for(
    model: Tree, loss: Loss, optimiser: Optimiser, scores: Mapping[str, Loss], compile: bool
) -> Steps:
    """Earlier steps serve only if nothing that their code can read has changed since."""
    trained = [is_parameter(leaf) for leaf in flatten_trainable(model)[0]]
    steps = Steps(loss, optimiser, scores, trained, compile)
    if not compile:
        return steps
    outline = tree_map(_outline, opened(model))
    steps.key = captured_state([*steps.given, outline])
    if steps.key is None:
        return steps
    for old in list(_LATEST):
        is_same_code = old.given[0] == loss and old.given[2] == scores
        if is_same_code and old.key == steps.key == captured_state([*old.given, outline]):
            return old
    _LATEST.append(steps)
    return steps


def _outline(leaf: Data) -> Data:
    if not (is_numeric(leaf) or is_on_device(leaf)):
        return leaf
    return f"{getattr(leaf, 'dtype', None) or np.result_type(leaf)}{tuple(np.shape(leaf))}"


def _step(
    loss: Loss,
    optimiser: Optimiser,
    trained: list[bool],
    model: Tree,
    state: State,
    rng: np.random.Generator,
    *batch: Data,
) -> tuple[Data, Tree, State]:
    """One step of training. `trained` has a flag for each leaf: whether it is to be updated."""

    def objective(model: Tree) -> tuple[Data, Tree]:
        training = Training(rng)
        return call(loss, model, *batch, training=training), training.updated(model)

    (value, model), grads = value_and_grad(objective, has_aux=True)(model)
    structure = flatten_trainable(model)[1]
    gradients = zip(leaves_like(structure, grads, "the updated model"), trained)
    grads = structure.unflatten(gradient if flag else None for gradient, flag in gradients)
    return value, *optimiser.step(model, grads, state)


def _score(scores: dict[str, Loss], model: Tree, *batch: Data) -> tuple[Data, ...]:
    figures = {name: call(f, model, *batch, training=None) for name, f in scores.items()}
    for name, figure in figures.items():
        if shape_of(figure):
            raise ShapeError(
                f"the metric {name!r} must be a scalar, but it is {type_of(figure)}",
                "Return its mean over the batch.",
            )
    return tuple(figures.values())
