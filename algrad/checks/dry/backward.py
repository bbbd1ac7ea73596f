"""The backward pass of a dry run: the real `Graph` and sweep, with their copies counted."""

from __future__ import annotations

from weakref import WeakValueDictionary

from algrad.algebra.arraytype import Data, count, is_inexact, type_of
from algrad.algebra.buffers import Snapshots
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Flags, Operation
from algrad.algebra.operations.layout import Broadcast
from algrad.algebra.operations.reductions import Extreme, Max, Min
from algrad.algebra.protocols import Algebra
from algrad.algebra.value import Value
from algrad.backends.drivers import Flat, run_under
from algrad.backends.fast_path.vjps import LONG_ROW, to_winners
from algrad.backends.graph.backward import pull_back
from algrad.backends.graph.record import Graph
from algrad.checks.dry.interpreter import DryRun
from algrad.checks.dry.line_stats import LineStats
from algrad.errors import UsageError
from algrad.shapes.sizes import substitute
from algrad.transforms.arguments import mark_as_argument


class CountedSnapshots(Snapshots):
    """Counts the copy that a real graph makes of each saved array, except of a temporary one."""

    def __init__(self, run: DryRun) -> None:
        self._run = run
        self._taken: WeakValueDictionary[object, Value] = WeakValueDictionary()

    def take(self, x: Data) -> Data:
        if not getattr(x, "shape", ()):
            return super().take(x)
        if not is_value(x):
            return self._run.constant(x)
        if x.algebra is not self._run or isinstance(x.payload.node.op, Broadcast):
            return super().take(x)
        copy = self._taken.get(x.payload.node)
        if copy is None:
            self._taken[x.payload.node] = copy = self._run.duplicate(x)
        return copy


class Untied(Extreme):
    """`max` or `min` as it runs on data without ties: a long row's VJP touches only its winner."""

    def vjp(self, g: Algebra, cotangent: Data, args: Args, y: Data, wanted: Flags) -> Args:
        (x,) = args
        if is_value(x) and isinstance(run := x.algebra, DryRun):
            length = substitute(count(x.shape[i] for i in self.axes), run.recorder.facts.values)
            if not isinstance(length, int) or length >= LONG_ROW:
                run.equal(x, run.reshape(y, self.kept_shape(x)))
                places = [run.arange(count(y.shape)) for _ in x.shape]
                return (to_winners(self, g, cotangent, x, places),)
        return super().vjp(g, cotangent, args, y, wanted)


class UntiedMax(Untied, Max):
    name = "max"


class UntiedMin(Untied, Min):
    name = "min"


class CountedGraph(Graph):
    """A graph over a dry run, which allocates just as a graph over NumPy would."""

    def __init__(self, run: DryRun) -> None:
        super().__init__(run)
        self.snapshots = CountedSnapshots(run)

    def apply(self, op: Operation, *args: Data) -> Data:
        if isinstance(op, Max | Min):
            op = (UntiedMax if isinstance(op, Max) else UntiedMin)(op.axes, op.keepdims)
        return super().apply(op, *args)


def differentiate(run: DryRun, function: Flat, leaves: Args, copies: bool) -> Args:
    """The results of `function(graph, *leaves)`, after a sweep back from all that are floating.

    Over NumPy a graph `copies` what it saves, in case of a write. PyTorch and JAX do not.
    """
    graph, run.elides = CountedGraph(run), False
    graph.snapshots = graph.snapshots if copies else Snapshots()
    values = [
        mark_as_argument(graph.variable(run.duplicate(x) if copies else x), x) for x in leaves
    ]
    variables = [x.link for x in values]
    ys, nodes = run_under(graph, function, values)
    del values
    roots = [(node, y) for node, y in zip(nodes, ys) if node is not None]
    if not any(is_value(y) and is_inexact(y) for y in ys):
        raise UsageError("grad=True needs a floating result to differentiate")
    if run.recorder.errors:
        return ys
    run.backward = LineStats()
    seeds = [(node, run.full(type_of(y).shape, 1, type_of(y).dtype)) for node, y in roots]
    pull_back(run, seeds, variables)
    return ys
