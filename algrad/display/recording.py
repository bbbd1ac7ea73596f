"""Runs a function once and records every value, under the user's own variable names."""

from __future__ import annotations

import inspect
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from types import FrameType

import numpy as np
import optree

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, is_inexact, type_of
from algrad.algebra.dispatch import contents_of, is_value, refreshed
from algrad.algebra.operation import Operation
from algrad.algebra.operations.indexing import Write
from algrad.algebra.trees import Tree
from algrad.algebra.uses import Use
from algrad.backends.eval import NUMPY
from algrad.backends.graph.record import Graph
from algrad.backends.plain import Running
from algrad.display.call_stack import CallStack, name_of_constant
from algrad.display.notation import summary
from algrad.display.tape import RecordedRun, TapeNode
from algrad.errors import ArgumentError, UsageError
from algrad.transforms.arguments import Argnums, places

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_MOST_KEPT, _MOST_BYTES = 10_000, 2 * 10**9


class Recorder(Graph):
    """A graph that also keeps a list of nodes.

    If it `keeps` the contents of each, it refuses a run that is too large for that.
    """

    def __init__(self, base: FrameType, keeps: bool) -> None:
        super().__init__()
        self.nodes: list[TapeNode] = []
        self.calls = CallStack(base, self._find)
        self._keeps, self._bytes = keeps, 0
        self._known: dict[
            Hashable, tuple[TapeNode, Data]
        ] = {}  # holds the array, so its id is not reused

    def apply(self, op: Operation, *args: Data) -> Data:
        self.calls.follow(len(self.nodes))
        operands = [self.operand(x) for x in args]
        # A captured Tensor is a constant here, and its own history stays as it is.
        y = super().apply(op, *(x if self.owns(x) else contents(x) for x in args))
        if isinstance(y, bool | np.bool_):
            y = np.array(y)  # there is only one True, and this one must be told from the others
        for position, result in enumerate(y) if type(y) is tuple else [(None, y)]:
            node = self.add_node(result)
            node.op = replace(op, in_place=False) if isinstance(op, Write) else op
            node.operands, node.position = operands, position
            self.calls.place(node)
        return y

    def add_node(self, x: Data) -> TapeNode:
        data = contents(x)
        self._bytes += getattr(data, "nbytes", 0)
        if self._keeps and (len(self.nodes) == _MOST_KEPT or self._bytes > _MOST_BYTES):
            raise ArgumentError(
                f"explain keeps at most {_MOST_KEPT:,} values and {_MOST_BYTES // 10**9} GB, "
                "and this run has more",
                "Explain one part of it, or fewer passes of a loop. ag.draw takes any size.",
            )
        node = TapeNode(len(self.nodes), type_of(x), summary(data))
        node.link = x.link if self.owns(x) else None
        if node.link is None or self._keeps:
            node.data = data.copy() if isinstance(data, np.ndarray) else data
        self.nodes.append(node)
        self._known[self._key(x)] = node, data if node.link is None else None
        return node

    def operand(self, x: Data) -> TapeNode | Data:
        """The node of `x`, made now if it is a constant array. A constant scalar needs none."""
        node, data = self._find(x), contents(x)
        if node and (node.link or np.array_equal(node.data, data, equal_nan=True)):
            return node
        if not np.ndim(data):
            return data[()] if isinstance(data, np.ndarray) else data
        return self.add_constant(x)

    def add_constant(self, x: Data) -> TapeNode:
        node = self.add_node(x)
        node.name = name_of_constant(x)
        self.calls.place(node)
        return node

    def _find(self, x: Data) -> TapeNode | None:
        while (
            is_value(x) and x.algebra is not self and x.algebra.dispatch_level > self.dispatch_level
        ):
            x = x.payload  # a transform inside the function has wrapped it
        known = self._known.get(self._key(x))
        return known[0] if known else None

    def _key(self, x: Data) -> Hashable:
        if is_value(x) and x.algebra is self:
            return x.link or ("untracked", id(x.payload))
        return id(x)


def contents(x: Data) -> Data:
    """The plain array under all the layers of a value."""
    return contents_of(x, Use("a picture", is_guarded=False)) if is_value(x) else x


def record(
    f: Callable[..., Tree], args: Sequence[Tree], argnums: Argnums | None, keeps: bool = False
) -> RecordedRun:
    """The tape of `f(*args)`, with a name on every node."""
    if not callable(f):
        raise UsageError(
            f"the first argument must be a function, not {type(f).__name__}",
            "Pass the function and its arguments apart, as in ag.draw(f, x, y).",
        )
    recorder = Recorder(sys._getframe(), keeps)
    chosen, names = _chosen(args, argnums), _parameter_names(f, len(args))
    inputs = [
        _enter(recorder, name, x, i in chosen) for i, (name, x) in enumerate(zip(names, args))
    ]
    if not any(node.link for node in recorder.nodes):
        raise UsageError(
            "there is no number or array among the arguments to follow through the function",
            "Pass the values to run it on, as in ag.draw(f, 1.0, np.ones(3)).",
        )
    with Running(recorder):
        ys = [y for y in trees.leaves_of(f(*inputs)) if trees.is_numeric(y)]
        found = [recorder.operand(refreshed(y) if is_value(y) else y) for y in ys]
        results = [x if isinstance(x, TapeNode) else recorder.add_constant(x) for x in found]
        recorder.calls.read_names()
    title = str(getattr(f, "__name__", type(f).__name__))
    if len(results) == 1 and not results[0].name:
        # A transform keeps the name of the function that it wraps, but computes something else.
        results[0].name = "result" if title == "<lambda>" or hasattr(f, "__wrapped__") else title
    # Drop unused constant arguments. The graph does not see their use on plain arrays.
    used = {*results, *(parent for node in recorder.nodes for parent in node.parents)}
    nodes = [node for node in recorder.nodes if node in used or node.op or node.link]
    _complete_names(nodes)
    return RecordedRun(title, nodes, recorder.calls.root, results)


def _chosen(args: Sequence[Tree], argnums: Argnums | None) -> list[int]:
    """The arguments to differentiate. By default integers are left out, unless they are all."""
    if argnums is not None:
        return places(argnums, len(args))
    numbers = (filter(trees.is_numeric, map(NUMPY.asarray, trees.leaves_of(x))) for x in args)
    floating = [i for i, leaves in enumerate(numbers) if any(map(is_inexact, leaves))]
    return floating or list(range(len(args)))


def _parameter_names(f: Callable[..., Tree], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except ValueError:  # a ufunc or a builtin may have no signature
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][:count]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), None)
    return names + [f"{rest}[{i}]" if rest else "x" for i in range(count - len(names))]


def _enter(recorder: Recorder, name: str, tree: Tree, chosen: bool) -> Tree:
    """One argument as the function will get it. Each array in it is named by its path."""
    accessors, leaves, structure = optree.tree_flatten_with_accessor(
        tree, namespace=trees.NAMESPACE
    )
    for i, (accessor, leaf) in enumerate(zip(accessors, leaves)):
        leaf = NUMPY.asarray(contents(leaf))
        if not trees.is_numeric(leaf):
            continue
        leaves[i] = leaf
        if chosen and (is_inexact(leaf) or not accessor):
            leaves[i] = recorder.variable(leaf)
        elif not isinstance(leaf, np.ndarray):
            continue
        node = recorder.add_node(leaves[i])
        node.name, node.is_input = accessor.codify(name), True
    entered = trees.unflatten(structure, leaves)
    return trees.with_labels(entered, tree, lambda x: trees.is_numeric(NUMPY.asarray(x)))


def _complete_names(nodes: Sequence[TapeNode]) -> None:
    """Make names unique: unnamed nodes become v₁, v₂, …, and several called h become h₁, h₂, …"""
    given = Counter(node.name for node in nodes)
    spare = next((letter for letter in "vutsr" if letter not in given), "v")
    inputs = Counter(node.name for node in nodes if node.is_input)
    seen: Counter[str] = Counter()
    for node in nodes:
        if not node.name or (inputs if node.is_input else given)[node.name] > 1:
            stem = node.name or spare
            seen[stem] += 1
            node.name = stem + str(seen[stem]).translate(_SUBSCRIPTS)
