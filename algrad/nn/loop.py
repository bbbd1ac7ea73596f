"""The training loop."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.errors import ArgumentError, NonFiniteError, ShapeError, UsageError
from algrad.algebra.trees import Tree, flatten, tree_map
from algrad.backends.plain import owner
from algrad.nn.arguments import whole_number
from algrad.nn.data import batches, count_rows
from algrad.nn.dropout import Dropout
from algrad.nn.initialisers import generator
from algrad.nn.layer import Frozen
from algrad.nn.normalisation import BatchNorm
from algrad.nn.optimiser import Optimiser, State
from algrad.nn.progress import progress_bar
from algrad.nn.training import Training, call
from algrad.nn.weights import contents, flatten_until, in_style_of, parameters
from algrad.tensors import Tensor
from algrad.transforms.gradients import value_and_grad
from algrad.transforms.jit import jit

Loss = Callable[..., Data]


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
    epochs, size = whole_number("epochs", epochs, least=0), whole_number("batch_size", batch_size)
    data, held_out = (
        _arrays(data, "data"),
        () if validation is None else _arrays(validation, "validation"),
    )
    n, rng = count_rows(data), generator(rng)
    if drop_last and n < size:
        raise ArgumentError(f"with drop_last, {n} examples make no batch of {size}")
    original, model = model, tree_map(_untracked, model)
    state = optimiser.init(model) if state is None else state
    _dry_run(loss, model, data, min(size, n), trains=True)
    if not drop_last and n > size and n % size == 1:  # too few for a batch norm
        _dry_run(
            loss, model, data, 1, trains=True, advice="The last batch has 1 row: set drop_last."
        )
    if held_out:
        _dry_run(loss, model, held_out, size, trains=False)
    step, score = partial(_step, loss, optimiser), partial(call, loss, training=None)
    step, score = (jit(step), jit(score)) if compile else (step, score)
    history: dict[str, list[float]] = {"loss": [], **({"validation": []} if held_out else {})}
    per_epoch = n // size if drop_last else math.ceil(n / size)
    with progress_bar(epochs * per_epoch, progress) as show:
        for epoch in range(epochs):
            total, seen, title = 0.0, 0, f"epoch {epoch + 1}/{epochs}"
            for i, batch in enumerate(batches(*data, size=size, rng=rng, drop_last=drop_last), 1):
                value, *following = step(model, state, rng, *batch)
                if not math.isfinite(value):
                    raise _divergence(loss, model, batch, f"{value} at {title}, batch {i}")
                model, state = following
                total, seen = total + float(value) * count_rows(batch), seen + count_rows(batch)
                show(epoch * per_epoch + i, f"{title}  loss {total / seen:.4g}")
            history["loss"].append(total / seen)
            if held_out:
                history["validation"].append(_mean_loss(score, model, held_out, size))
            figures = "".join(f"  {name} {values[-1]:.4g}" for name, values in history.items())
            show((epoch + 1) * per_epoch, title + figures)
    if broken := _non_finite(parameters(model)):
        raise NonFiniteError(f"training left {broken} not finite", _GRADIENT_ADVICE)
    return Fitted(_restyled(original, model), state, history)


_GRADIENT_ADVICE = "Lower the learning rate, set clip_norm, or find the cause with ag.debug_nans."


def _step(
    loss: Loss, optimiser: Optimiser, model: Tree, state: State, rng: Data, *batch: Data
) -> tuple[Data, Tree, State]:
    def objective(model: Tree) -> tuple[Data, Tree]:
        training = Training(rng)
        return call(loss, model, *batch, training=training), training.updated(model)

    (value, model), grads = value_and_grad(objective, has_aux=True)(model)
    return value, *optimiser.step(model, grads, state)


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


def _untracked(x: Data) -> Data:
    if not isinstance(x, Tensor):
        return x
    return x.data if x.requires_grad else Frozen(x.data)


def _restyled(original: Tree, model: Tree) -> Tree:
    """The trained model, with Tensors where the original has them."""
    leaves, structure = flatten(original)
    return structure.unflatten(map(in_style_of, leaves, flatten(model)[0]))


def _dry_run(
    loss: Loss, model: Tree, data: Sequence[Data], size: int, trains: bool, advice: str = ""
) -> None:
    from algrad.checks.dry_run import check

    specs = [f"{dtype_of(x)}[batch {' '.join(map(str, shape_of(x)[1:]))}]" for x in data]
    passes: list[Training | None] = []

    def one_pass(model: Tree, *batch: Data) -> Data:
        passes.append(Training(np.random.default_rng(0)) if trains else None)
        return call(loss, model, *batch, training=passes[-1])

    report = check(one_pass, model, *specs, sizes={"batch": size})
    errors = [str(finding) for finding in report.findings if finding.severity == "error"]
    if errors:
        raise ShapeError("the dry run before training failed\n" + "\n".join(errors), advice)
    for finding in report.findings:
        if finding.severity == "warning" and not advice:
            warnings.warn(str(finding), stacklevel=3)
    if report.complete and passes[-1] is not None and passes[-1]._uses < _count_modal(model):
        warnings.warn(_NOT_TRAINING, stacklevel=3)


_NOT_TRAINING = (
    "a Dropout or BatchNorm was not told that this is training. Write "
    "`def loss(model, x, y, training=None)` and pass it on: `model(x, training)`. To keep such a "
    "layer in evaluation, wrap it in nn.Frozen."
)


def _count_modal(model: Tree) -> int:
    """How many layers behave differently in training."""
    nodes, _ = flatten_until(model, lambda node: isinstance(node, Dropout | BatchNorm | Frozen))
    return sum(isinstance(node, Dropout | BatchNorm) for node in nodes)


def _non_finite(arrays: dict[Data, Data], form: str = "{!r}") -> str:
    def is_finite(x: Data) -> bool:
        g = owner(x)
        return math.isfinite(g.sum(g.multiply(g.abs(x), 0)))

    with np.errstate(invalid="ignore"):
        names = [form.format(name) for name, x in arrays.items() if not is_finite(x)]
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")


def _divergence(loss: Loss, model: Tree, batch: Sequence[Data], event: str) -> NonFiniteError:
    reason = f"the loss became {event}"
    if broken := _non_finite(dict(enumerate(batch)), "array {}"):
        return NonFiniteError(
            f"{reason}, where {broken} of the batch is not finite", "Clean the data."
        )
    if broken := _non_finite(parameters(model)):
        return NonFiniteError(f"{reason}, since {broken} is not finite", _GRADIENT_ADVICE)
    with np.errstate(all="ignore"):  # uncompiled, a loss can say what is wrong with its input
        call(loss, model, *batch, training=Training(np.random.default_rng(0)))
    return NonFiniteError(reason, "Lower the learning rate, set clip_norm, or scale the data.")
