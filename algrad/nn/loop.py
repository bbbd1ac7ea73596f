"""The training loop."""

import math
import warnings
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.trees import Tree, leaves_like, tree_map
from algrad.backends.foreign import lifting
from algrad.backends.plain import owner
from algrad.errors import ArgumentError, UsageError
from algrad.nn import losses
from algrad.nn.arguments import whole_number
from algrad.nn.data import batches, count_rows
from algrad.nn.diagnosis import Loss, check_finite, dry_run, explain_loss
from algrad.nn.initialisers import generator
from algrad.nn.optimiser import Optimiser, State
from algrad.nn.progress import progress_bar
from algrad.nn.training import Training, call
from algrad.nn.weights import contents, flatten_trainable, in_style_of, is_parameter
from algrad.transforms.gradients import value_and_grad
from algrad.transforms.jit import jit


class Fitted(NamedTuple):
    """What `fit` returns. `history` has each epoch's mean "loss", and "validation" if asked."""

    model: Tree
    state: State
    history: dict[str, list[float]]


def fit(
    model: Tree,
    loss: Loss,
    data: Sequence[Data],
    optimiser: Optimiser,
    *,
    rng: np.random.Generator,
    epochs: int = 1,
    batch_size: int = 32,
    drop_last: bool = False,
    validation: Sequence[Data] | None = None,
    state: State | None = None,
    compile: bool = True,
    progress: bool = True,
) -> Fitted:
    """Minimise `loss(model, *batch)`, a mean over examples, on shuffled batches of `data`.

    `data` and `validation` are tuples of arrays. The loss is dry-run first, and the whole step is
    compiled. If `loss` has a parameter `training`, it gets a `Training` to pass on to the model.
    To resume a run, pass its `state` and `rng`. A non-finite loss raises `FloatingPointError`.

    >>> import algrad as ag
    >>> rng, x = np.random.default_rng(0), np.linspace(-1, 1, 64)
    >>> loss = lambda slope, x, y: ag.nn.squared_error(slope * x, y)
    >>> fitted = fit(0.0, loss, (x, 3 * x), ag.nn.SGD(1.0), rng=rng, epochs=9, progress=False)
    >>> round(float(fitted.model), 3), len(fitted.history["loss"])
    (3.0, 9)
    """
    _check_arguments(loss, optimiser)
    epochs, size = whole_number("epochs", epochs, least=0), whole_number("batch_size", batch_size)
    data, rng = _arrays(data, "data"), generator(rng)
    held_out = () if validation is None else _arrays(validation, "validation")
    per_epoch = count_rows(data) // size if drop_last else math.ceil(count_rows(data) / size)
    if not per_epoch:
        raise ArgumentError(f"with drop_last, {count_rows(data)} examples make no batch of {size}")
    state = optimiser.init(model) if state is None else state
    original, model = model, tree_map(contents, model)
    for warning in _dry_runs(loss, model, data, held_out, size, drop_last):
        warnings.warn(warning, stacklevel=2)
    trained = [is_parameter(leaf) for leaf in flatten_trainable(original)[0]]
    compiled: Data = jit if compile else lifting
    step = compiled(partial(_step, loss, optimiser, trained))
    score = compiled(partial(call, loss, training=None))
    history: dict[str, list[float]] = {"loss": [], **({"validation": []} if held_out else {})}
    with progress_bar(epochs * per_epoch, progress) as show:
        for epoch in range(epochs):
            total, seen, title = 0.0, 0, f"epoch {epoch + 1}/{epochs}"
            for i, batch in enumerate(batches(*data, size=size, rng=rng, drop_last=drop_last), 1):
                value, *updated = step(model, state, rng, *batch)
                if not math.isfinite(value):
                    explain_loss(loss, model, batch, f"the loss is {value} at {title}, batch {i}")
                (model, state), rows = updated, batch[0].shape[0]
                total, seen = total + float(value) * rows, seen + rows
                show(epoch * per_epoch + i, f"{title}  loss {total / seen:.4g}")
            history["loss"].append(total / seen)
            if held_out:
                history["validation"].append(_mean_loss(score, model, held_out, size))
            figures = "".join(f"  {name} {values[-1]:.4g}" for name, values in history.items())
            show((epoch + 1) * per_epoch, title + figures)
    check_finite(model, "training failed at its end")
    return Fitted(tree_map(in_style_of, original, model), state, history)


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


def _check_arguments(loss: Loss, optimiser: Optimiser) -> None:
    if getattr(loss, "__module__", None) == losses.__name__:
        raise UsageError(
            "the loss that fit takes is a function of the model and a batch",
            f"Write def loss(model, x, y): return nn.{loss.__name__}(model(x), y).",
        )
    if isinstance(optimiser, type) or not hasattr(optimiser, "step"):
        raise UsageError(f"fit needs an optimiser such as nn.Adam(0.01), not {optimiser!r}")


def _dry_runs(
    loss: Loss, model: Tree, data: Sequence[Data], held_out: Sequence[Data], size: int, drop: bool
) -> list[str]:
    n = count_rows(data)
    found = dry_run(loss, model, data, min(size, n), trains=True)
    if n > size and n % size and not drop:
        advice = "It is the last, smaller batch that fails: drop_last=True leaves it out."
        dry_run(loss, model, data, n % size, trains=True, advice=advice)
    if held_out:
        found += dry_run(loss, model, held_out, min(size, count_rows(held_out)), trains=False)
    return list(dict.fromkeys(found))


def _mean_loss(score: Loss, model: Tree, data: Sequence[Data], size: int) -> float:
    parts = [float(score(model, *batch)) * count_rows(batch) for batch in batches(*data, size=size)]
    return sum(parts) / count_rows(data)


def _arrays(data: Sequence[Data], name: str) -> tuple[Data, ...]:
    if not isinstance(data, tuple | list):
        raise UsageError(f"{name} must be a tuple of arrays, such as (x, y) or (x,)")
    arrays = tuple(owner().asarray(contents(x)) for x in data)
    if not count_rows(arrays):
        raise ArgumentError(f"{name} has no examples")
    return arrays
