"""Gradients at tied eigenvalues and singular values, by L'Hôpital's rule.

Inside a tie, the textbook divides a difference of cotangents by a gap, and both are 0. Where the
rule cannot tell their ratio from the cotangents alone, this differentiates the backward pass as
the tied values move apart. The graph holds all that this needs, so the function does not run again.
"""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Call
from algrad.algebra.operations.linalg.resolvent import Resolvent
from algrad.algebra.operations.linalg.spectra import Recompose, Spectral
from algrad.algebra.operations.linalg.ties import Splitting, clusters, splitting_direction
from algrad.backends.eval import NUMPY
from algrad.backends.forward import Forward
from algrad.backends.graph.nodes import Node, ResultNode
from algrad.backends.graph.sweep import Seeds, Sweep
from algrad.backends.graph.transposes import jvp_by_vjp
from algrad.errors import AlgradError

# A call's functions would have to run again. The others are parts of a first derivative, which
# take the ties as fixed, and so do not show what happens as they split.
_OBSTACLES = Call, Recompose, Resolvent


def terms_at_ties(sweep: Sweep, node: Node, cotangent: Args, terms: Args) -> Args:
    """The `terms` from the rule of `node`, or better ones if a tie has made them NaN."""
    op = node.op
    if not (isinstance(op, Spectral) and _has_ties(node) and _only_ties_fail(cotangent, terms)):
        return terms
    if sweep.splittings is None:
        try:  # two directions must agree, or the function is not smooth
            sweep.splittings = [_splittings(sweep.seeds, seed) for seed in (0, 1)]
        except AlgradError:  # from a user's rule that cannot be differentiated
            sweep.splittings = []
    found = [splittings[node] for splittings in sweep.splittings if node in splittings]
    if not found or node.args is None:
        return terms
    return op.vjp(NUMPY, cotangent, node.args, node.y, [True], found)


def _has_ties(node: Node) -> bool:
    if not (isinstance(node.op, Spectral) and node.op.vectors and node.op.mode == "reverse"):
        return False
    return type(node.y[0]) is np.ndarray and any(clusters(node.y[0]))


def _only_ties_fail(cotangent: Args, terms: Args) -> bool:
    if cotangent[0] is None or any(map(is_value, [*cotangent, *terms])):
        return False
    return bool(np.isnan(terms[0]).any()) and any(c is not None for c in cotangent[1:])


def _splittings(seeds: Seeds, seed: int) -> dict[Node, Splitting]:
    """For each decomposition with ties, how its cotangents change as all the ties split."""
    tangents, directions = _push_forward(seeds, np.random.default_rng(seed))
    if not directions:
        return {}
    g = _SavedTangents(tangents)
    found = _DownstreamSweep(g).run(seeds, list(directions), None)
    return {
        node: Splitting(directions[node], [g.unwrap([c])[1][0] for c in cotangent])
        for node, cotangent in found.items()
    }


def _push_forward(
    seeds: Seeds, rng: np.random.Generator
) -> tuple[dict[Node, Data], dict[Node, Data]]:
    """The tangent of each node that a decomposition with ties leads to, and of those values."""
    tangents: dict[Node, Data] = {}
    directions: dict[Node, Data] = {}
    for node in _oldest_first(seeds):
        if node.op is None or node.args is None:
            continue
        given = [_tangent(tangents, parent) for parent in node.parents]
        if any(_whole(parent) in tangents for parent in node.parents):
            if isinstance(node.op, _OBSTACLES):
                return {}, {}
            y = node if node.y is None else node.y
            moves = any(t is not None for t in given)
            tangents[node] = jvp_by_vjp(NUMPY, node.op, given, node.args, y) if moves else None
        elif _has_ties(node):
            directions[node] = splitting_direction(node.y[0], rng)
            tangents[node] = directions[node], *[None] * (len(node.y) - 1)
    return tangents, directions


def _oldest_first(seeds: Seeds) -> list[Node]:
    found, stack = set(), [_whole(node) for node, _ in seeds]
    while stack:
        if (node := stack.pop()) is not None and node not in found:
            found.add(node)
            stack += map(_whole, node.parents)
    return sorted(found, key=lambda node: -node.rank)


def _whole(node: Node | None) -> Node | None:
    return node.whole if type(node) is ResultNode else node


def _tangent(tangents: dict[Node, Data], node: Node | None) -> Data:
    found = tangents.get(_whole(node))  # type: ignore[arg-type]
    return found[node.position] if type(node) is ResultNode and found is not None else found


class _SavedTangents(Forward):
    """Forward mode over a backward pass, in which each saved value has its node's tangent."""

    def __init__(self, tangents: dict[Node, Data]) -> None:
        super().__init__(NUMPY)
        self.tangents = tangents

    def link(self, saved: Data, node: Data) -> Data:
        return self.wrap(saved, _tangent(self.tangents, node))


class _DownstreamSweep(Sweep):
    """A backward pass through only the nodes that the decompositions lead to."""

    def __init__(self, g: _SavedTangents) -> None:
        super().__init__(g, linked=True)
        self.downstream = g.tangents

    def add(self, node: Node, term: Data) -> None:
        if _whole(node) in self.downstream:
            super().add(node, term)

    def propagate(self, node: Node) -> None:
        if any(_whole(parent) in self.downstream for parent in node.parents):
            super().propagate(node)
