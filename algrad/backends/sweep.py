"""Reverse mode, backward half: one loop over the nodes, from the newest to the oldest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from heapq import heappop, heappush

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, shape_of
from algrad.algebra.buffers import exclusive
from algrad.algebra.dispatch import is_value
from algrad.algebra.errors import (
    DropsDerivativeError,
    NonFiniteError,
    SpentError,
    UnsupportedError,
    UsageError,
)
from algrad.algebra.operation import Args, Flags, Operation, or_zeros
from algrad.algebra.operations.arithmetic import ADD
from algrad.algebra.operations.indexing import Patch
from algrad.algebra.protocols import Algebra
from algrad.backends.eval import NUMPY
from algrad.backends.nodes import DEBUGGING, Node, Part


class Cotangent:
    """The sum of what has reached a node so far; None while that is nothing."""

    __slots__ = ("node", "total")

    def __init__(self, node: Node) -> None:
        self.node = node
        self.total: Data = None

    def add(self, g: Algebra, term: Data) -> None:
        if type(term) is Patch:
            if term.target is None:
                self.total = or_zeros(g, self.total, self.node)
                op = replace(term.op, in_place=True) if exclusive(self, "total") else term.op
                self.total = g.bind(op, self.total, *term.args)
                return
            op = replace(term.op, in_place=True) if exclusive(term, "target") else term.op
            term = g.bind(op, term.target, *term.args)
        node = self.node
        if getattr(term, "shape", ()) != node.shape:
            term = g.unbroadcast(term, node.shape)
        if getattr(term, "dtype", node.dtype) is not node.dtype or type(term) is float:
            term = g.astype(term, node.dtype)
        if self.total is None:
            self.total = term
        elif (
            g is NUMPY and type(term) is type(self.total) is np.ndarray and exclusive(self, "total")
        ):
            self.total += term
        else:
            self.total = g.bind(ADD, self.total, term)

    def gradient(self, g: Algebra) -> Data:
        """The total as users get it: sharing no memory, and in the direction of steepest ascent."""
        self.total = or_zeros(g, self.total, self.node)
        if self.node.dtype.kind == "c":
            return g.conj(self.total)
        return self.total if exclusive(self, "total") else g.copy(self.total)


def sweep(
    g: Algebra,
    seeds: Sequence[tuple[Node, Data]],
    wanted: Sequence[Node] | None,
    linked: bool = False,
    release: bool = False,
) -> dict[Node, Cotangent]:
    """The cotangents of the `wanted` nodes, or of all variables, computed in `g`.

    With `linked`, rules see saved values through `g.link`. With `release`, nodes drop what they
    saved as the sweep passes, and cannot be swept again.
    """
    found = {node: Cotangent(node) for node in wanted or ()}
    oldest = max(node.rank for node in found) if found else 0
    pending: dict[int, Cotangent] = {}
    queue: list[int] = []
    debugging = DEBUGGING.get()

    def reach(node: Node) -> Cotangent:
        cotangent = pending.get(node.rank)
        if cotangent is None:
            cotangent = pending[node.rank] = found.get(node) or Cotangent(node)
            heappush(queue, node.rank)
        return cotangent

    with np.errstate(all="ignore"):  # zero wins, so a NaN on the way is no news
        for node, seed in seeds:
            reach(node).add(g, seed)
        while queue and queue[0] <= oldest:
            cotangent = pending.pop(heappop(queue))
            node = cotangent.node
            if type(node) is Part:
                _add_part(g, reach(node.whole), node, cotangent.total)
            elif node.op is None:
                if wanted is None:
                    found[node] = cotangent
            elif node.rank < oldest or wanted is None:
                terms = _pull(g, node, cotangent.total, linked)
                del cotangent  # so that a patch may find itself alone with the buffer
                if release:
                    node.args = node.y = node.pullback = None
                for parent, term in zip(node.parents, terms):
                    if parent is not None and term is not None:
                        reach(parent).add(g, term)
                        if debugging:
                            _check_finite(node, pending[parent.rank].total)
                terms = term = ()
    return found


def _add_part(g: Algebra, whole: Cotangent, part: Part, term: Data) -> None:
    totals = whole.total or (None,) * len(whole.node.y or ())
    if not totals:
        raise _spent()
    i = part.position
    whole.total = (
        *totals[:i],
        term if totals[i] is None else g.add(totals[i], term),
        *totals[i + 1 :],
    )


def _pull(g: Algebra, node: Node, cotangent: Data, linked: bool) -> Args:
    op, args, y = node.op, node.args, node.y
    if args is None or op is None:
        raise _spent()
    wanted = [parent is not None for parent in node.parents]
    if linked:
        args, y = _linked(g, node, args)
    elif type(y) is tuple and node.pullback:
        return node.pullback(cotangent)
    terms = op.vjp(g, cotangent, args, node if y is None else y, wanted)
    if terms is NotImplemented:
        return _transposed_jvp(g, op, cotangent, args, node if y is None else y, wanted)
    if type(terms) not in (list, tuple) or len(terms) != len(args):
        raise UsageError(
            f"the vjp of {op.name} must return a list with one cotangent for each of its "
            f"{len(args)} arguments"
        )
    return terms


def _linked(g: Algebra, node: Node, args: Args) -> tuple[Args, Data]:
    args = [x if p is None or x is p else g.link(x, p) for x, p in zip(args, node.parents)]
    if type(node.y) is not tuple:
        return args, None if node.y is None else g.link(node.y, node)
    types = map(g.type_of, node.y)
    return args, tuple(
        g.link(y, Part(node, i, of.shape, of.dtype)) if of.dtype.kind in "fc" else y
        for i, (y, of) in enumerate(zip(node.y, types))
    )


def _transposed_jvp(
    g: Algebra, op: Operation, cotangent: Data, args: Args, y: Data, wanted: Flags
) -> Args:
    """The vjp of an operation that has only a jvp. That is linear, so its slope is itself."""
    from algrad.backends.graph import Graph  # a graph needs the sweep, and here the sweep a graph

    graph = Graph(g)
    tangents = [graph._leaf(or_zeros(g, None, x)) if w else None for x, w in zip(args, wanted)]
    with transposing(op):
        pushed = op.jvp(graph, tangents, args, y)
    if pushed is NotImplemented:
        raise op._lacks("derivative", "vjp or jvp")
    pairs = zip(pushed, cotangent) if type(y) is tuple else [(pushed, cotangent)]
    seeds = [(t._link, c) for t, c in pairs if c is not None and graph._owns(t) and t._link]
    found = sweep(g, seeds, [t._link for t in tangents if t is not None])
    return [None if t is None else found[t._link].total for t in tangents]


@contextmanager
def transposing(op: Operation) -> Iterator[None]:
    """Around a rule that is run on tracked values to derive the rule of the other mode."""
    try:
        yield
    except DropsDerivativeError as error:
        raise UnsupportedError(
            f"{op.name} has a rule for one mode only, and the other cannot be derived from it: "
            f"{error.reason}",
            "Write the rule with NumPy's functions and operators, or use only the mode that it has.",
        ) from error


def _spent() -> Exception:
    return SpentError(
        "this part of the graph was freed by an earlier backward()",
        "Compute the result again, or call the first backward with retain_graph=True.",
    )


def _check_finite(node: Node, total: Data) -> None:
    while is_value(total):
        total = total._data
    if isinstance(total, np.ndarray | np.generic | float) and not np.all(np.isfinite(total)):
        assert node.op is not None
        what = "NaN" if np.any(np.isnan(total)) else "an infinity"
        error = NonFiniteError(
            f"the derivative of {node.op.name} gave {what} in the backward pass",
            "Look at this operation's arguments: a zero, a negative number or an overflow.",
        )
        error.location = getattr(node, "location", None) or error.location
        error.operands = [_summary(x) for x in node.args or ()]
        raise error


def _summary(x: Data) -> str:
    of = ArrayType(shape_of(x), NUMPY.type_of(x).dtype)
    if isinstance(x, np.ndarray | np.generic | float | int) and of.size and of.dtype.kind != "c":
        return f"{of}, from {np.min(x):g} to {np.max(x):g}"
    return repr(of)
