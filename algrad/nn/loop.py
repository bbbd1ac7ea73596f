"""The training loop."""

import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.trees import Tree, leaves_of, tree_map
from algrad.errors import UsageError, warn
from algrad.nn import losses
from algrad.nn.arguments import whole_number
from algrad.nn.data import count_rows
from algrad.nn.diagnosis import Loss, check_finite, explain_loss
from algrad.nn.feeding import Rows, Stream, holds_rows
from algrad.nn.initialisers import generator
from algrad.nn.optimiser import Optimiser, State
from algrad.nn.progress import progress_bar
from algrad.nn.steps import steps_for
from algrad.nn.weights import contents, in_style_of, is_on_device


class Fitted(NamedTuple):
    """What `fit` returns, as a named tuple.

    :param model: the trained model.
    :param state: the optimiser's state. Pass it to `fit` to go on.
    :param history: a dict of lists with a number for each epoch: the mean "loss", the "validation"
        loss if there are such data, and each metric.
    """

    model: Tree
    state: State
    history: dict[str, list[float]]


def fit(
    model: Tree,
    loss: Loss,
    data: Data,
    optimiser: Optimiser,
    *,
    rng: np.random.Generator,
    epochs: int = 1,
    batch_size: int = 32,
    drop_last: bool = False,
    validation: Data = None,
    state: State | None = None,
    compile: bool = True,
    progress: bool = True,
    callback: Callable[[Fitted], object] | None = None,
    metrics: Mapping[str, Loss] | None = None,
) -> Fitted:
    """Train a model by minimising a loss.

    The loss is dry-run first, so a mistake in the shapes raises before any step. A loss that is not
    finite raises `FloatingPointError`. Ctrl-C ends the run with a warning, and what has been
    trained is returned.

    :param model: a tree of arrays, which is not changed.
    :param loss: a function `loss(model, *batch)` that gives a mean over the examples. If it has a
        parameter `training`, it gets a `Training` to pass on to the model.
    :param data: a tuple of arrays with a row for each example, which are shuffled for each epoch.
        It may also be an iterable of batches, or a function that gives one for each epoch.
    :param optimiser: an `Optimiser`, such as `nn.Adam(0.01)`.
    :param rng: the `numpy.random.Generator` for shuffling, and for dropout.
    :param epochs: the number of passes over `data`.
    :param batch_size: the rows in a batch, if `data` is a tuple of arrays.
    :param drop_last: whether to leave out a last batch that has fewer rows.
    :param validation: more data, in the same form, on which the loss is evaluated after each epoch.
    :param state: the optimiser's state at the end of a run, to resume it.
    :param compile: whether to compile the whole step. Turn it off to use a debugger in the model.
    :param progress: whether to show a bar, on standard error or in a notebook.
    :param callback: called with a `Fitted` after each epoch. If it returns true, the run ends.
    :param metrics: a dict of functions like `loss`. After each epoch they are evaluated on
        `validation`, or without that on `data`.
    :returns: a `Fitted`, which unpacks as `model, state, history`.

    >>> import algrad as ag
    >>> rng, x = np.random.default_rng(0), np.linspace(-1, 1, 64)
    >>> loss = lambda slope, x, y: ag.nn.squared_error(slope * x, y)
    >>> fitted = fit(0.0, loss, (x, 3 * x), ag.nn.SGD(1.0), rng=rng, epochs=9, progress=False)
    >>> round(float(fitted.model), 3), len(fitted.history["loss"])
    (3.0, 9)
    """
    scores = _scores(loss, optimiser, validation is not None, metrics or {}, callback)
    epochs, size = whole_number("epochs", epochs, least=0), whole_number("batch_size", batch_size)
    source = partial(_source, loss, any(map(is_on_device, leaves_of(model))), size)
    scores_data = bool(scores) and validation is None
    data, rng = source(data, "data", epochs * (1 + scores_data), drop_last), generator(rng)
    held_out = data if validation is None else source(validation, "validation", epochs, False)
    state = optimiser.init(model) if state is None else state
    original, model = model, tree_map(contents, model)
    steps = steps_for(original, loss, optimiser, scores, compile)
    samples: Data = [(*x.sample(), x is data) for x in dict.fromkeys([data, held_out])]
    for warning in steps.dry_runs(model, samples):
        warnings.warn(warning, stacklevel=2)
    history: dict[str, list[float]] = {name: [] for name in ("loss", *scores)}

    def so_far() -> Fitted:
        return Fitted(tree_map(in_style_of, original, model), state, history)  # type: ignore[arg-type]

    done, steps_in_all = 0, None if data.count is None else epochs * data.count
    try:
        with progress_bar(steps_in_all, progress) as show:
            for epoch in range(epochs):
                total, seen, title = 0.0, 0, f"epoch {epoch + 1}/{epochs}"
                for i, batch in enumerate(data.epoch(rng), 1):
                    value, *updated = steps.train(model, state, rng, *batch)
                    if not math.isfinite(value):
                        event = f"the loss is {value} at {title}, batch {i}"
                        explain_loss(loss, model, batch, event)
                    (model, state), rows, done = updated, batch[0].shape[0], done + 1
                    total, seen = total + float(value) * rows, seen + rows
                    show(done, f"{title}  loss {total / seen:.4g}")
                figures = [total / seen, *(_means(steps.score, model, held_out) if scores else ())]
                for values, figure in zip(history.values(), figures):
                    values.append(figure)
                show(done, title + "".join(f"  {k} {x:.4g}" for k, x in zip(history, figures)))
                if callback and callback(so_far()):
                    break
    except KeyboardInterrupt:
        warn(f"fit was interrupted after {done} steps, and returns the model as it then was")
    check_finite(model, "training failed at its end")
    return so_far()


def _scores(
    loss: Loss, optimiser: Optimiser, validates: bool, metrics: Mapping[str, Loss], callback: object
) -> dict[str, Loss]:
    """What to evaluate after each epoch, once the arguments have been checked."""
    if not isinstance(metrics, Mapping) or not metrics.keys().isdisjoint(("loss", "validation")):
        raise UsageError(
            'metrics is a dict of functions, with names other than "loss" and "validation"',
            'Write metrics={"accuracy": lambda model, x, y: np.mean(model(x).argmax(-1) == y)}.',
        )
    for what, f in ("the loss that fit takes", loss), *(("a metric", f) for f in metrics.values()):
        if getattr(f, "__module__", None) == losses.__name__:
            raise UsageError(
                f"{what} is a function of the model and a batch",
                f"Write def loss(model, x, y): return nn.{f.__name__}(model(x), y).",
            )
    if isinstance(optimiser, type) or not hasattr(optimiser, "step"):
        raise UsageError(f"fit needs an optimiser such as nn.Adam(0.01), not {optimiser!r}")
    if callback is not None and not callable(callback):
        raise UsageError(f"callback is a function of what has been fitted, not {callback!r}")
    return {**({"validation": loss} if validates else {}), **metrics}


def _source(
    loss: Loss, on_device: bool, size: int, data: Data, name: str, passes: int, drop_last: bool
) -> Rows | Stream:
    if holds_rows(data, name, loss):
        return Rows(data, name, size, drop_last)
    return Stream(data, name, passes, on_device)


def _means(score: Loss, model: Tree, data: Rows | Stream) -> list[float]:
    parts = [(list(map(float, score(model, *batch))), count_rows(batch)) for batch in data.epoch()]
    figures, rows = zip(*parts)
    return list(map(float, np.average(figures, 0, rows)))
