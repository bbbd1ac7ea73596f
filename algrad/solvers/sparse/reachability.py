"""A graph of which elements are computed from which, and the inputs that each output reaches.

A node stands for a set of inputs: the union of its children's. The sets are never written out, so
`x - mean(x)` costs O(n), and a loop of unknown length is just a cycle.
"""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from algrad.algebra.arraytype import Data
from algrad.errors import ArgumentError
from algrad.solvers.sparse.pattern import Indices, Pattern, ranges

MOST_ENTRIES = 50_000_000  # in a pattern, and in the work that finds it
EMPTY = np.intp(0)  # the node that never has a child


class DependencyGraph:
    def __init__(self) -> None:
        self._size = 1
        self._edges: list[tuple[Data, Data]] = []

    def nodes(self, shape: Data, *children: Data) -> Data:
        """An array of new nodes, linked to each of the `children`."""
        start, self._size = self._size, self._size + math.prod(shape)
        new = np.arange(start, self._size).reshape(shape)
        for each in children:
            self.link(new, each)
        return new

    def link(self, parents: Data, children: Data) -> None:
        """Add edges. The arrays broadcast, so a node on an axis of size 1 gets all along it."""
        if np.shape(parents) != np.shape(children):
            parents, children = np.broadcast_arrays(parents, children)
        self._edges.append((parents, children))

    def pattern(self, outputs: Indices, inputs: Indices, most: int = MOST_ENTRIES) -> Pattern:
        """Which of the `inputs`, nodes without children, each of the `outputs` reaches."""
        outputs = self.nodes(outputs.shape, outputs)
        graph, labels, levels = _layered(self._matrix())
        outputs, inputs = labels[outputs], labels[inputs]
        # Many outputs that share one long computation make the search from the outputs large, and
        # many inputs that feed one make the other large. Both are tried on a small budget first.
        for budget in min(4 * graph.nnz + 100_000, most), most:
            if (found := _search(graph, levels, outputs, inputs, budget)) is not None:
                return found.merged[0]
            if (found := _search(graph.T.tocsr(), -levels, inputs, outputs, budget)) is not None:
                return found.T.merged[0]
            if _is_plainly_dense(graph, outputs, inputs):
                break
        raise ArgumentError(
            f"this {len(outputs)} by {len(inputs)} Jacobian is not sparse: its pattern has more "
            f"than {most:,} entries",
            "If you know a smaller pattern, pass it as sparse=. Otherwise use products with the "
            "matrix:\n  ag.jvp, ag.vjp or ag.hvp.",
        )

    def _matrix(self) -> Data:
        parents, children = (np.concatenate(side, axis=None) for side in zip(*self._edges))
        kept = children != EMPTY
        return _adjacency(parents[kept], children[kept], self._size)


def _adjacency(parents: Indices, children: Indices, size: int) -> Data:
    return scipy.sparse.csr_array((np.ones(len(parents), bool), (parents, children)), (size, size))


def _children(graph: Data, nodes: Indices) -> Data:
    starts = graph.indptr[nodes]
    return graph.indices[ranges(starts, graph.indptr[nodes + 1] - starts)]


def _distinct(x: Indices) -> Indices:
    """As `np.unique`, which is many times slower where it hashes."""
    x = np.sort(x)
    return np.concatenate([x[:1], x[1:][x[1:] != x[:-1]]])


def _layered(graph: Data) -> tuple[Data, Indices, Indices]:
    """The graph with each cycle made one node, the new number of each old node, and the levels.

    Every edge leads to a higher level, and the nodes are numbered in the order of their levels.
    """
    size, labels = connected_components(graph, connection="strong")
    parents, children = (labels[side] for side in graph.tocoo().coords)
    across = parents != children
    parents, children = parents[across], children[across]
    graph = _adjacency(parents, children, size)
    waiting = np.bincount(graph.indices, minlength=size)  # Kahn's algorithm, a level at a time
    layers = [np.flatnonzero(waiting == 0)]
    while len(below := _children(graph, layers[-1])):
        np.subtract.at(waiting, below, 1)
        layers.append(_distinct(below[waiting[below] == 0]))
    rank = np.empty(size, np.intp)
    rank[np.concatenate(layers)] = np.arange(size)
    levels = np.repeat(np.arange(len(layers)), [len(layer) for layer in layers])
    return _adjacency(rank[parents], rank[children], size), rank[labels], levels


def _is_plainly_dense(graph: Data, outputs: Indices, inputs: Indices) -> bool:
    """Whether a sample of the rows shows that a full search would only end at the limit."""
    is_input = np.bincount(inputs, minlength=graph.shape[0]) > 0
    graph = graph.astype(float)  # or each search would convert it again
    lengths = [
        is_input[breadth_first_order(graph, row, return_predecessors=False)].sum()
        for row in np.random.default_rng(0).choice(outputs, 32)
    ]
    return bool(np.median(lengths) * len(outputs) > 4 * MOST_ENTRIES)


def _search(
    graph: Data, levels: Indices, sources: Indices, targets: Indices, budget: int
) -> Pattern | None:
    """The targets that each source reaches, or None if more than `budget` pairs must be held.

    A pair of a node and a source that has reached it is one integer. It waits until all levels
    above the node's are done, so that it is followed once however many paths lead there.
    """
    width, degrees = len(sources), np.diff(graph.indptr)
    place = np.full(len(levels), -1)
    place[targets] = np.arange(len(targets))
    waiting: dict[int, list[Indices]] = defaultdict(list)
    rows, columns, held = [], [], width

    def enqueue(pairs: Indices) -> None:
        pairs.sort()
        level = levels[pairs // width]
        cuts = [0, *(np.flatnonzero(level[1:] != level[:-1]) + 1).tolist(), len(pairs)]
        for start, stop in zip(cuts, cuts[1:] if len(pairs) else ()):
            waiting[level[start]].append(pairs[start:stop])

    enqueue(sources * width + np.arange(width))
    for level in range(levels.min(), levels.max() + 1):
        if level in waiting:
            pairs = np.concatenate(waiting.pop(level))
            nodes, origins = np.divmod(_distinct(pairs), width)
            arrived, counts = place[nodes] >= 0, degrees[nodes]
            rows.append(origins[arrived])
            columns.append(place[nodes[arrived]])
            held += len(rows[-1]) + int(counts.sum()) - len(pairs)
            if held > budget:
                return None
            enqueue(_children(graph, nodes).astype(np.intp) * width + np.repeat(origins, counts))
    none = [place[:0]]
    return Pattern(
        np.concatenate(rows + none), np.concatenate(columns + none), (width, len(targets))
    )
