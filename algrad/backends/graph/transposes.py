"""Derives `vjp` from `jvp` and back. Each is linear, so reverse mode gives its transpose."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args, Flags, Operation, missing_rule, or_zeros
from algrad.algebra.protocols import Algebra
from algrad.backends.graph.backward import sweep
from algrad.backends.graph.nodes import Node
from algrad.backends.graph.record import Graph, new_variable
from algrad.backends.graph.sweep import Sweep
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.errors import DropsDerivativeError, UnsupportedError


def vjp_by_jvp(
    g: Algebra, op: Operation, cotangent: Data, args: Args, y: Data, wanted: Flags
) -> Args:
    graph = Graph(g)
    tangents = [
        new_variable(graph, or_zeros(g, None, x)) if w else None for x, w in zip(args, wanted)
    ]
    with transposing(op):
        pushed = op.jvp(graph, tangents, args, y)
    if pushed is NotImplemented:
        raise missing_rule(op, "derivative", "vjp or jvp")
    triples = zip(pushed, y, cotangent) if type(y) is tuple else [(pushed, y, cotangent)]
    roots = [(fitted_tangent(graph, t, part), c) for t, part, c in triples if c is not None]
    return _pulled(graph, tangents, roots)


def jvp_by_vjp(g: Algebra, op: Operation, tangents: Args, args: Args, y: Data) -> Data:
    graph, several = Graph(g), type(y) is tuple
    cotangents = tuple(
        new_variable(graph, or_zeros(g, None, part)) if g.type_of(part).dtype.kind in "fc" else None
        for part in (y if several else [y])
    )
    wanted = [t is not None for t in tangents]
    with transposing(op):
        pulled = op.vjp(graph, cotangents if several else cotangents[0], args, y, wanted)
    if pulled is NotImplemented:
        raise missing_rule(op, "derivative", "vjp or jvp")
    roots = [
        (_fitted_term(graph, term, t), t) for term, t in zip(pulled, tangents) if t is not None
    ]
    pushed = _pulled(graph, cotangents, roots)
    return tuple(pushed) if several else pushed[0]


def fitted_tangent(g: Algebra, tangent: Data, y: Data) -> Data:
    """What a `jvp` returned, in the shape and dtype of the result."""
    if tangent is None:
        return None
    of = g.type_of(y)
    return g.astype(g.broadcast_to(unboxed(tangent), of.shape), of.dtype)


def _fitted_term(g: Algebra, term: Data, x: Data) -> Data:
    """What a `vjp` returned, in the shape and dtype of the argument."""
    if term is None:
        return None
    of, fitting = g.type_of(x), Sweep(g)
    node = Node(None, (), (), None, of.shape, of.dtype)
    fitting.add(node, term)
    return fitting.totals[node]


def _pulled(graph: Graph, inputs: Args, roots: Sequence[tuple[Data, Data]]) -> list[Data]:
    seeds = [(y.link, seed) for y, seed in roots if graph.owns(y) and y.link]
    g = owner(*(seed for _, seed in roots), default=graph.inner)
    found = sweep(g, seeds, [x.link for x in inputs if x is not None])
    return [None if x is None else found.get(x.link) for x in inputs]


@contextmanager
def transposing(op: Operation) -> Iterator[None]:
    """Explains the error if a rule cannot run on tracked values, as transposing it requires."""
    try:
        yield
    except DropsDerivativeError as error:
        raise UnsupportedError(
            f"{op.name} has a rule for one mode only, and the other cannot be derived from it: "
            f"{error.reason}",
            "Write the rule with NumPy's functions and operators, or use only its own mode.",
        ) from error
