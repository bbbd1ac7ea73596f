"""One run of a function under Graph, Forward or Batch, with flat arguments and results.

The function gets the new algebra and then its arguments. Transforms add trees and checks to these,
and the rules of `scan`, `cond` and `while_loop` use them directly.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.operation import Args, Flags, Pullback
from algrad.algebra.protocols import Algebra
from algrad.backends.batch import Batch
from algrad.backends.forward import Forward
from algrad.backends.graph.backward import sweep
from algrad.backends.graph.record import Graph, new_variable
from algrad.backends.interpreter import Interpreter, unboxed
from algrad.backends.plain import Running, owner
from algrad.shapes.sizes import Dim

Flat: TypeAlias = Callable[..., Args]


def run_under(layer: Interpreter, function: Flat, inputs: Args) -> tuple[list[Data], list[Data]]:
    """The payloads and links of the function's results. The interpreter is closed afterwards."""
    with Running(layer):
        return layer.unwrap([unboxed(y) for y in function(layer, *inputs)])


def vjp_flat(g: Algebra, function: Flat, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
    """The results, and the transpose of their derivative. None stands for a zero cotangent."""
    graph = Graph(g)
    inputs = [new_variable(graph, x) if flag else x for x, flag in zip(args, wanted)]
    variables = [x.link if flag else None for x, flag in zip(inputs, wanted)]
    ys, nodes = run_under(graph, function, inputs)

    def pullback(cotangents: Args) -> Args:
        seeds = [pair for pair in zip(nodes, cotangents) if pair[0] and pair[1] is not None]
        if not seeds:
            return [None] * len(variables)
        h = owner(*cotangents, *ys, default=g)
        found = sweep(h, seeds, [node for node in variables if node])
        return [node and found.get(node) for node in variables]

    return ys, pullback


def jvp_flat(g: Algebra, function: Flat, args: Args, tangents: Args) -> tuple[Args, Args]:
    """The results and their tangents. None stands for a zero tangent."""
    forward = Forward(g)
    inputs = [x if t is None else forward.wrap(x, t) for x, t in zip(args, tangents)]
    return run_under(forward, function, inputs)


def vmap_flat(
    g: Algebra,
    function: Flat,
    args: Args,
    batched: Flags,
    size: Dim,
    results: Flags | None = None,
) -> list[Data]:
    """The results for a batch, on the first axis of each and of the `batched` arguments.

    If `results` is given, only the flagged ones get that axis. The others must not depend on it.
    """
    batch = Batch(g)
    inputs = [batch.wrap(x, True) if flag else x for x, flag in zip(args, batched)]
    ys, links = run_under(batch, function, inputs)
    triples = zip(ys, links, [True] * len(ys) if results is None else results)
    return [with_batch_axis(g, y, size) if flag and not link else y for y, link, flag in triples]


def with_batch_axis(g: Algebra, x: Data, size: Dim) -> Data:
    """`x` for each member of a batch."""
    return g.broadcast_to(x, (size, *shape_of(x)))
