"""The steps of a function under `vmap`, as its author thinks of them: for one example."""

from __future__ import annotations

from algrad.algebra.arraytype import Data, type_of
from algrad.algebra.dispatch import is_value, refreshed
from algrad.algebra.operation import Args, Operation
from algrad.checks.dry.lineage import Contents, Step, first_step, trace_axes
from algrad.checks.dry.lints import Lints, is_in_rule
from algrad.errors import Location


class Examples:
    """Beside each step of a whole batch, a second without the batch's axes."""

    def __init__(self, lints: Lints) -> None:
        self._suspicions = lints
        self._steps: dict[tuple[Step, int], Step] = {}

    def witness(self, op: Operation, args: Args, result: Data, location: Location | None) -> None:
        whole = step_under(result)
        if whole is None or is_in_rule():
            return
        step = Step(type_of(result), op, list(map(self._step_of, args)), location)
        step.doubts = whole.doubts
        trace_axes(step)
        self._suspicions.watch_axes(step)
        whole.doubts = step.doubts
        self._steps[whole, len(step.shape)] = step

    def _step_of(self, x: Data) -> Step:
        of, whole = type_of(x), step_under(x)
        if whole is None:
            return first_step(of, x)
        hidden = len(whole.shape) - of.ndim
        if hidden and (whole, of.ndim) not in self._steps:
            step = self._steps[whole, of.ndim] = Step(of)
            step.axes, step.doubts = whole.axes[hidden:], whole.doubts
        return self._steps[whole, of.ndim] if hidden else whole


def step_under(x: Data) -> Step | None:
    """The step under all the layers of `x`; None unless it is a value of a dry run."""
    while is_value(x):
        x = refreshed(x).payload
    return x.step if isinstance(x, Contents) else None
