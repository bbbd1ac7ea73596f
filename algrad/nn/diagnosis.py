"""What `fit` checks before it trains, and how it explains a loss or weight that is not finite."""

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.trees import Tree
from algrad.backends.foreign import lifting
from algrad.errors import NonFiniteError, ShapeError
from algrad.nn.dropout import Dropout
from algrad.nn.layer import Frozen
from algrad.nn.normalisation import BatchNorm
from algrad.nn.training import Training, call
from algrad.nn.weights import flatten_until, parameters

Loss: TypeAlias = Callable[..., Data]

_TRAINING_NOT_PASSED = (
    "a Dropout or BatchNorm was not told that this is training. Write "
    "`def loss(model, x, y, training=None)` and pass it on: `model(x, training)`. To keep such a "
    "layer in evaluation, wrap it in nn.Frozen."
)
_GRADIENT_ADVICE = "Lower the learning rate, set clip_norm, or find the cause with ag.debug_nans."


def dry_run(
    loss: Loss, model: Tree, data: Sequence[Data], size: int, trains: bool, advice: str = ""
) -> list[str]:
    """Raise if the loss would fail on `size` rows of `data`, and otherwise give any warnings."""
    from algrad.checks.dry_run import check

    passes: list[Training | None] = []

    def one_pass(model: Tree, *batch: Data) -> Data:
        passes.append(Training(np.random.default_rng(0)) if trains else None)
        return call(loss, model, *batch, training=passes[-1])

    specs = [f"{dtype_of(x)}[batch {' '.join(map(str, shape_of(x)[1:]))}]" for x in data]
    report = check(one_pass, model, *specs, sizes={"batch": size})

    def found(severity: str) -> list[str]:
        findings = [finding for finding in report.findings if finding.severity == severity]
        return ["\n  ".join([str(finding), *finding.details]) for finding in findings]

    if found("error"):
        error = ShapeError(
            "\n".join(["the dry run before training failed", *found("error")]), advice
        )
        error.location = None  # each finding has its own location
        raise error
    training = passes[-1] if report.complete else None
    forgot = training is not None and training._uses < _count_training_layers(model)
    return found("warning") + [_TRAINING_NOT_PASSED] * forgot


def _count_training_layers(model: Tree) -> int:
    """How many layers behave differently in training."""
    nodes, _ = flatten_until(model, lambda node: isinstance(node, Dropout | BatchNorm | Frozen))
    return sum(isinstance(node, Dropout | BatchNorm) for node in nodes)


def check_finite(model: Tree, event: str) -> None:
    if broken := _non_finite(parameters(model), "{!r}"):
        raise NonFiniteError(f"{event}: the last step left {broken} not finite", _GRADIENT_ADVICE)


def explain_loss(loss: Loss, model: Tree, batch: Sequence[Data], event: str) -> NoReturn:
    """Raise the most specific error for a loss that is not finite."""
    if broken := _non_finite(dict(enumerate(batch)), "array {}"):
        raise NonFiniteError(f"{event}: {broken} of the batch is not finite", "Clean the data.")
    check_finite(model, event)
    with np.errstate(all="ignore"):  # run uncompiled, the loss may raise a clearer error itself
        call(loss, model, *batch, training=Training(np.random.default_rng(0)))
    raise NonFiniteError(event, "Lower the learning rate, set clip_norm, or scale the data.")


@lifting
def _is_finite(x: Data) -> Data:
    return np.all(np.isfinite(x))


def _non_finite(arrays: dict[Data, Data], form: str) -> str:
    names = [form.format(name) for name, x in arrays.items() if not _is_finite(x)]
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
