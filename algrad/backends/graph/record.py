"""Reverse mode, forward half: values that remember where they came from."""

from __future__ import annotations

from collections.abc import Sequence

from algrad.algebra import trees
from algrad.algebra.arraytype import WEAK_TYPES, Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import RESULT, Args, Call, Operation, positions_read
from algrad.algebra.operations.arithmetic import Add, Divide, Multiply, Negative, Subtract
from algrad.algebra.protocols import Algebra
from algrad.algebra.trees import Tree
from algrad.algebra.value import Value
from algrad.backends.eval import NUMPY
from algrad.backends.fast_path.record import FastRecording
from algrad.backends.graph.backward import checked_seed, pull_back
from algrad.backends.graph.nodes import DEBUGGING, Node, ResultNode
from algrad.backends.interpreter import unboxed
from algrad.backends.trace import Trace
from algrad.errors import UsageError, user_location

# On scalars these are so many that finding the user's line for each would slow tracing down.
_ARITHMETIC = frozenset({Add, Divide, Multiply, Negative, Subtract})


class Graph(FastRecording):
    """The algebra that records a history, and so differentiates, to any order.

    :param inner: the algebra that computes the contents. The default is `Eval()`.

    >>> g = Graph()
    >>> x = g.variable(3.0)
    >>> slope = g.gradients(x * x * x, x, higher_order=True)
    >>> float(slope.data), float(g.gradients(slope, x))
    (27.0, 18.0)
    """

    def __init__(self, inner: Algebra = NUMPY) -> None:
        super().__init__(inner)
        if inner is NUMPY and type(self).apply is Graph.apply:
            self.fast_value_type = Value

    def variable(self, x: Data) -> Value:
        """Make an input to differentiate with respect to.

        :param x: a number, an array or a value of `inner`. Integers become float64.
        :returns: a value of this graph, which has its contents under `.data`.
        """
        # A Trace's variable is a new input of its program, which nobody would pass.
        lift = self.inner.constant if isinstance(self.inner, Trace) else self.inner.variable
        data = self._adopt(x) if is_value(x) else lift(self._own_copy(x))
        if self.inner.type_of(data).dtype.kind not in "fc":
            data = float(data) if type(data) is int else self.inner.astype(data, float)
        return new_variable(self, data)

    def link(self, saved: Data, node: Data) -> Data:
        return self.wrap(saved, node)

    def apply(self, op: Operation, *args: Data) -> Data:
        data, parents = self.unwrap(args)
        if not (op.differentiable and any(parents)):
            return self.apply_unlinked(op, args, data)
        if isinstance(op, Call):
            return self._apply_call(op, args, data, parents)
        y = self.inner.bind(op, *data)
        if type(y) is tuple:
            return self._record_several(op, parents, self._saved(args, data, parents, None), y)
        value = self.wrap(y)
        if value.dtype.kind not in "fc":
            return self.rounded(y)
        read = positions_read(op, parents)
        saved = self._saved(args, data, parents, read)
        kept = y if read is None or RESULT in read else None
        value.link = node = Node(op, parents, saved, kept, value.shape, value.dtype)
        if DEBUGGING.get() or (
            self.keeps_locations and (value.shape or type(op) not in _ARITHMETIC)
        ):
            node.location = user_location()
        return value

    def _saved(
        self, args: Args, data: list[Data], parents: list[Node | None], read: Sequence[int] | None
    ) -> Args:
        """The arguments to save for the rule. One that it does not read is saved as a type."""
        for i, parent in enumerate(parents):
            if read is None or i in read:
                if data[i] is args[i]:  # the caller's array, which may be written to later
                    data[i] = self.snapshots.take(data[i])
            elif parent is not None:
                data[i] = parent
            elif type(data[i]) not in WEAK_TYPES:
                data[i] = self.inner.type_of(data[i])
        return data

    def _apply_call(
        self, op: Call, args: Args, data: list[Data], parents: list[Node | None]
    ) -> Data:
        saved = self._saved(args, data, parents, None)
        ys, pullback = op.linearize(
            self._rule_algebra(saved), saved, [p is not None for p in parents]
        )
        self._refuse_captured(op, ys)
        return self._record_several(op, parents, saved, tuple(ys), pullback)

    def _record_several(
        self,
        op: Operation,
        parents: list[Node | None],
        saved: Args,
        ys: Args,
        pullback: Data = None,
    ) -> tuple[Data, ...]:
        node = Node(op, parents, saved, ys, (), None)
        node.pullback = pullback
        if DEBUGGING.get() or (self.keeps_locations and pullback is None):
            node.location = user_location()
        results = self.unlinked(ys)
        for i, value in enumerate(results):
            if self.owns(value) and value.dtype.kind in "fc":
                value.link = ResultNode(node, i, value.shape, value.dtype)
        return results  # type: ignore[no-any-return]

    def gradients(self, y: Data, wrt: Tree, seed: Data = None, higher_order: bool = False) -> Tree:
        """Run the backward pass. It may be run again, and from several threads.

        :param y: the value to differentiate.
        :param wrt: the variable to differentiate with respect to, or a tree of them.
        :param seed: a weight for each element of `y`. It is needed unless `y` is a real scalar.
        :param higher_order: whether the gradients get a history too, to be differentiated again.
        :returns: a tree like `wrt`. It holds values of `inner`, or with `higher_order` of this
            graph.
        """
        xs, structure = trees.flatten(wrt)
        for x in xs:
            if not self.owns(x) or x.link is None:
                raise UsageError(
                    f"gradients are with respect to this graph's variables, and {x!r} is not one",
                    "Make it with g.variable(...), and compute y from that.",
                )
        y = unboxed(self.asarray(y))
        if is_value(y) and y.algebra.dispatch_level > self.dispatch_level:
            raise UsageError(
                f"y belongs to a {type(y.algebra).__name__} that was made after this Graph",
                "Ask the graph that computed it, or make this one inside the transformed function.",
            )
        data = y.payload if self.owns(y) else y
        g = self if higher_order else self._rule_algebra([data, *(x.payload for x in xs)])
        seed = checked_seed(g, data, seed)
        if self.owns(seed) and not higher_order:
            seed = seed.payload
        roots = [(y.link, seed)] if self.owns(y) else []
        found = pull_back(g, roots, [x.link for x in xs], linked=higher_order)
        if higher_order:
            found = [self.copy(x) if self.owns(x) else self.constant(x) for x in found]
        return trees.unflatten(structure, found)


def new_variable(graph: Graph, data: Data) -> Value:
    """A variable of `graph` on floating `data`, which is not copied: nobody may write to it."""
    value = graph.wrap(data)
    value.link = Node(None, (), (), None, value.shape, value.dtype)
    return value
