"""Reverse mode, backward half: one loop over the nodes, from the newest to the oldest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from heapq import heappop, heappush
from operator import getitem
from typing import TypeAlias

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.buffers import exclusive
from algrad.algebra.operation import Args, or_zeros
from algrad.algebra.operations.indexing import Patch
from algrad.algebra.protocols import Algebra
from algrad.backends.eval import NUMPY
from algrad.backends.graph.nodes import DEBUGGING, Node, ResultNode, check_finite
from algrad.backends.interpreter import unboxed
from algrad.errors import SpentError, UsageError, located

Seeds: TypeAlias = Sequence[tuple[Node, Data]]
Cotangents: TypeAlias = dict[Node, Data]  # a node that nothing reached is absent

LARGE = 4096  # elements, from which it pays to check whether a sum can be made in place


class Sweep:
    """One backward pass, in `g`. With `linked`, rules see saved values through `g.link`."""

    splittings: list[dict[Node, Data]] | None = None  # what `splitting.py` has found, if it ran

    def __init__(self, g: Algebra, linked: bool = False) -> None:
        self.g, self.linked = g, linked
        self.totals: Cotangents = {}  # the sum of what has reached each node so far
        self.queue: list[tuple[int, Node]] = []

    def run(
        self, seeds: Seeds, wanted: Sequence[Node] | None, passed: list[Node] | None
    ) -> Cotangents:
        """The cotangents of the `wanted` nodes, or of all variables if that is None.

        Nodes whose rules have run are appended to `passed`.
        """
        totals, queue, targets = self.totals, self.queue, set(wanted or ())
        oldest = max([node.rank for node in targets], default=1)
        found: Cotangents = {}
        self.seeds, keeps_locations = seeds, self.g.keeps_locations
        for node, seed in seeds:
            self.add(node, seed)
        # Every user of a node is newer than the node, so its total is complete when its turn comes.
        while queue:
            rank, node = heappop(queue)
            if rank > oldest:
                break
            if node.op is None or node in targets:
                if node in targets or (wanted is None and type(node) is not ResultNode):
                    found[node] = totals[node]
                if rank == oldest:
                    break
                if node.op is None:
                    self._join(node, totals.pop(node))
                    continue
            if keeps_locations and (location := getattr(node, "location", None)):
                with located(location):
                    self.propagate(node)
            else:
                self.propagate(node)
            if passed is not None:
                passed.append(node)
        return found

    def propagate(self, node: Node) -> None:
        """Run the node's derivative rule, and add each term to the cotangent of its parent."""
        cotangent = self.totals.pop(node)
        terms = rule_terms(self.g, node, cotangent, self.linked)
        if type(cotangent) is tuple and self.g is NUMPY:
            terms = hooks.terms_at_ties(self, node, cotangent, terms)
        for parent, term in zip(node.parents, terms):
            if parent is not None and term is not None:
                self.add(parent, term)
                if DEBUGGING.get():
                    check_finite(node, self.totals[parent])

    def add(self, node: Node, term: Data) -> None:
        """Add one term to a node's cotangent."""
        totals = self.totals
        if node not in totals:
            heappush(self.queue, (node.rank, node))
        if type(term) is Patch and term.target is None:
            return self.patch(node, term)
        if getattr(term, "dtype", None) is not node.dtype or term.shape != node.shape:
            term = self._fitted(node, term)
        if node not in totals:
            totals[node] = term
        elif (
            node.shape
            and type(term) is np.ndarray
            and term.size >= LARGE
            and self._owns_buffer(node)
        ):
            totals[node] += term
        else:
            totals[node] = self.g.add(totals[node], term)

    def _owns_buffer(self, node: Node) -> bool:
        return type(self.totals[node]) is np.ndarray and exclusive(self.totals, node, getitem)

    def patch(self, node: Node, patch: Patch) -> None:
        """Add a term that is zero outside a part of the array, in place if that is safe."""
        totals = self.totals
        totals[node] = or_zeros(self.g, totals.get(node), node)
        op = replace(patch.op, in_place=True) if exclusive(totals, node, getitem) else patch.op
        totals[node] = self.g.bind(op, totals[node], *patch.args)

    def _fitted(self, node: Node, term: Data) -> Data:
        """A term as an array of the node's shape and dtype."""
        g = self.g
        if type(term) is Patch:
            op = replace(term.op, in_place=True) if exclusive(term, "target") else term.op
            term = g.bind(op, term.target, *term.args)
        if getattr(term, "shape", ()) != node.shape:
            term = g.unbroadcast(term, node.shape)
        if getattr(term, "dtype", node.dtype) is not node.dtype or type(term) in (float, int):
            term = g.astype(term, node.dtype)
        return term

    def _join(self, node: Node, term: Data) -> None:
        """Put the cotangent of one of several results into the tuple of them all."""
        if type(node) is ResultNode:
            whole = node.whole
            if whole.args is None:
                raise _freed_error()
            if whole not in self.totals:
                heappush(self.queue, (whole.rank, whole))
            terms = list(self.totals.get(whole) or [None] * len(whole.y))
            before = terms[node.position]
            terms[node.position] = term if before is None else self.g.add(before, term)
            self.totals[whole] = tuple(terms)


def rule_terms(g: Algebra, node: Node, cotangent: Data, linked: bool) -> Args:
    """What the node's cotangent contributes to that of each argument."""
    op, args, y = node.op, node.args, node.y
    if args is None or op is None:
        raise _freed_error()
    if linked:
        args, y = _linked(g, node, args)
    elif type(y) is tuple and node.pullback:
        return [unboxed(term) for term in node.pullback(cotangent)]
    y, wanted = node if y is None else y, [parent is not None for parent in node.parents]
    terms = op.vjp(g, cotangent, args, y, wanted)
    if terms is NotImplemented:
        return hooks.vjp_by_jvp(g, op, cotangent, args, y, wanted)
    if type(terms) not in (list, tuple) or len(terms) != len(args):
        raise UsageError(
            f"the vjp of {op.name} must return a list with one cotangent for each of its "
            f"{len(args)} arguments"
        )
    return [unboxed(term) for term in terms]


def _linked(g: Algebra, node: Node, args: Args) -> tuple[Args, Data]:
    args = [x if p is None or x is p else g.link(x, p) for x, p in zip(args, node.parents)]
    if type(node.y) is not tuple:
        return args, None if node.y is None else g.link(node.y, node)
    types = map(g.type_of, node.y)
    return args, tuple(
        g.link(y, ResultNode(node, i, of.shape, of.dtype)) if of.dtype.kind in "fc" else y
        for i, (y, of) in enumerate(zip(node.y, types))
    )


def _freed_error() -> Exception:
    return SpentError(
        "this part of the graph was freed by an earlier backward()",
        "Compute the result again, or call the first backward with retain_graph=True.",
    )
