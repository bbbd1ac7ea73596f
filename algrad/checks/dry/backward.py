"""The backward pass of a dry run: the real `Graph` and sweep, with their copies counted."""

from __future__ import annotations

from weakref import WeakValueDictionary

from algrad.algebra.arraytype import Data, is_inexact, type_of
from algrad.algebra.buffers import Snapshots
from algrad.algebra.dispatch import is_value
from algrad.algebra.errors import UsageError
from algrad.algebra.operation import Args
from algrad.algebra.operations.layout import Broadcast
from algrad.algebra.value import Value
from algrad.backends.graph import Graph, pull_back
from algrad.backends.passes import Flat, run_under
from algrad.checks.dry.interpreter import DryRun
from algrad.checks.dry.tallies import Tally
from algrad.transforms.arguments import mark_as_argument


class CountedSnapshots(Snapshots):
    """A real graph copies each ndarray that a rule saves, once."""

    def __init__(self, run: DryRun) -> None:
        self._run = run
        self._taken: WeakValueDictionary[object, Value] = WeakValueDictionary()

    def take(self, x: Data) -> Data:
        if not getattr(x, "shape", ()):
            return super().take(x)
        if not is_value(x):
            return self._run.constant(x)
        if x.algebra is not self._run or isinstance(x._data.step.op, Broadcast):
            return super().take(x)
        copy = self._taken.get(x._data.step)
        if copy is None:
            self._taken[x._data.step] = copy = self._run.duplicate(x)
        return copy


def differentiate(run: DryRun, function: Flat, leaves: Args) -> Args:
    """The results of `function(graph, *leaves)`, after a sweep back from all that are floating."""
    graph = Graph(run)
    graph._snapshots, run.elides = CountedSnapshots(run), False
    values = [mark_as_argument(graph.variable(run.duplicate(x)), x) for x in leaves]
    variables = [x._link for x in values]
    ys, nodes = run_under(graph, function, values)
    del values
    roots = [(node, y) for node, y in zip(nodes, ys) if node is not None]
    if not any(is_value(y) and is_inexact(y) for y in ys):
        raise UsageError("grad=True needs a floating result to differentiate")
    if run.inquiry.errors:
        return ys
    run.backward = Tally()
    seeds = [(node, run.full(type_of(y).shape, 1, type_of(y).dtype)) for node, y in roots]
    pull_back(run, seeds, variables)
    return ys
