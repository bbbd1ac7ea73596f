"""Lineage under `vmap` as the function's author sees it: for one example, with no batch axis."""

from __future__ import annotations

from algrad.algebra.arraytype import Data, type_of
from algrad.algebra.dispatch import is_value, refreshed
from algrad.algebra.operation import Args, Operation
from algrad.checks.dry.lineage import DryPayload, LineageNode, leaf_node, trace_axes
from algrad.checks.dry.lints import Lints, is_in_rule
from algrad.errors import Location


class PerExampleLineage:
    """Keeps a second node, without the batch axes, beside each node of a whole batch."""

    def __init__(self, lints: Lints) -> None:
        self._lints = lints
        self._nodes: dict[tuple[LineageNode, int], LineageNode] = {}

    def observe_example(
        self, op: Operation, args: Args, result: Data, location: Location | None
    ) -> None:
        batched = node_under(result)
        if batched is None or is_in_rule():
            return
        node = LineageNode(type_of(result), op, list(map(self._node_of, args)), location)
        node.taints = batched.taints
        trace_axes(node)
        self._lints.watch_axes(node)
        batched.taints = node.taints
        self._nodes[batched, len(node.shape)] = node

    def _node_of(self, x: Data) -> LineageNode:
        of, batched = type_of(x), node_under(x)
        if batched is None:
            return leaf_node(of, x)
        hidden = len(batched.shape) - of.ndim
        if hidden and (batched, of.ndim) not in self._nodes:
            node = self._nodes[batched, of.ndim] = LineageNode(of)
            node.axes, node.taints = batched.axes[hidden:], batched.taints
        return self._nodes[batched, of.ndim] if hidden else batched


def node_under(x: Data) -> LineageNode | None:
    """The node under all the layers of `x`; None unless it is a value of a dry run."""
    while is_value(x):
        x = refreshed(x).payload
    return x.node if isinstance(x, DryPayload) else None
