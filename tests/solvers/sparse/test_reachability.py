"""The search of a dependency graph, against SciPy's shortest paths."""

import numpy as np
from numpy.testing import assert_array_equal
from scipy.sparse.csgraph import shortest_path

from algrad.solvers.sparse.reachability import DependencyGraph


def test_random_graphs_with_cycles():
    rng = np.random.default_rng(0)
    for _ in range(100):
        edges = rng.random((30, 30)) < 0.12 * rng.random()
        edges[:8] = False  # the inputs
        graph, outputs = DependencyGraph(), rng.integers(0, 30, 10)
        nodes = graph.nodes((30,))
        graph.link(*(nodes[side] for side in np.nonzero(edges)))
        found = graph.pattern(nodes[outputs], nodes[:8])
        reached = np.isfinite(shortest_path(edges))[outputs, :8]
        assert_array_equal(found.matrix(np.ones(len(found))).toarray(), reached)


def test_many_outputs_may_share_a_long_computation_on_few_inputs():
    n, graph = 50_000, DependencyGraph()
    inputs = graph.nodes((2,))
    shared = graph.nodes((), graph.nodes((n,), *inputs))
    assert len(graph.pattern(np.full(n, shared), inputs)) == 2 * n
