"""Reverse mode, backward half: one loop over the nodes, from the newest to the oldest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from heapq import heappop, heappush
from operator import getitem
from typing import TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.buffers import exclusive
from algrad.algebra.dispatch import is_value
from algrad.algebra.indices import numpy_key
from algrad.algebra.operation import Args, or_zeros
from algrad.algebra.operations.arithmetic import may_hold_nan
from algrad.algebra.operations.indexing import Patch, Update
from algrad.algebra.protocols import Algebra
from algrad.backends.eval import NUMPY
from algrad.backends.fast_path.sweep import HASTY
from algrad.backends.graph.nodes import DEBUGGING, Node, Part, check_finite
from algrad.backends.interpreter import unboxed
from algrad.errors import SpentError, UsageError

Seeds: TypeAlias = Sequence[tuple[Node, Data]]
Cotangents: TypeAlias = dict[Node, Data]  # a node that nothing reached is absent

_ARRAYS = frozenset({np.ndarray, np.float64, np.float32})
_LARGE = 4096  # elements, from which a sum in place repays the look at who else holds the buffer


@np.errstate(all="ignore")  # zero wins, so a NaN on the way is no news
def sweep(
    g: Algebra,
    seeds: Seeds,
    wanted: Sequence[Node] | None,
    linked: bool = False,
    passed: list[Node] | None = None,
) -> Cotangents:
    """The cotangents of the `wanted` nodes, or of all variables, computed in `g`.

    With `linked`, rules see saved values through `g.link`. Nodes whose rules ran go in `passed`.
    """
    if g is NUMPY and not DEBUGGING.get():
        try:
            found = Sweep(HASTY, linked).run(seeds, wanted, passed)
            _insist_on_numbers(found.values())
            return found
        except (_NeedsCare, ZeroDivisionError):
            pass
    return Sweep(g, linked).run(seeds, wanted, passed)


class Sweep:
    def __init__(self, g: Algebra, linked: bool = False) -> None:
        self.g, self.linked = g, linked
        self.totals: Cotangents = {}  # the sum of what has reached each node so far
        self.queue: list[tuple[int, Node]] = []

    def run(
        self, seeds: Seeds, wanted: Sequence[Node] | None, passed: list[Node] | None
    ) -> Cotangents:
        g, totals, queue, add = self.g, self.totals, self.queue, self.add
        targets = set(wanted or ())
        oldest = max([node.rank for node in targets], default=1)
        brief = not self.linked and not DEBUGGING.get()
        found: Cotangents = {}
        for node, seed in seeds:
            add(node, seed)
        while queue:
            rank, node = heappop(queue)
            if rank > oldest:
                break
            op = node.op
            if op is None or node in targets:
                if node in targets or (wanted is None and type(node) is not Part):
                    found[node] = totals[node]
                if rank == oldest:
                    break
                if op is None:
                    self._join(node, totals.pop(node))
                    continue
            parents, y = node.parents, node.y
            if brief and op._ordinary and node.args is not None:
                terms = op.vjp(g, totals.pop(node), node.args, node if y is None else y, parents)
            else:
                terms = self._pull(node, totals.pop(node))
            i = 0
            for parent in parents:
                term = terms[i]
                i += 1
                if parent is None or term is None:
                    continue
                fits = (
                    type(term) in _ARRAYS
                    and term.dtype is parent.dtype
                    and term.shape == parent.shape
                )
                if fits and parent not in totals:  # two cases of `add`, which is slow to call
                    totals[parent] = term
                    heappush(queue, (parent.rank, parent))
                elif fits and (not term.ndim or term.size < _LARGE):
                    totals[parent] = g.add(totals[parent], term)
                else:
                    add(parent, term)
                if not brief:
                    check_finite(node, totals[parent])
            terms = term = ()  # so that a later patch may find itself alone with a buffer
            if passed is not None:
                passed.append(node)
        return found

    def add(self, node: Node, term: Data) -> None:
        """Add one term to a node's cotangent."""
        totals = self.totals
        if node not in totals:
            heappush(self.queue, (node.rank, node))
        if type(term) is Patch and term.target is None:
            return self._patch(node, term)
        if getattr(term, "dtype", None) is not node.dtype or term.shape != node.shape:
            term = self._fitted(node, term)
        if node not in totals:
            totals[node] = term
        elif (
            node.shape
            and type(term) is np.ndarray
            and term.size >= _LARGE
            and self._owns_buffer(node)
        ):
            totals[node] += term
        else:
            totals[node] = self.g.add(totals[node], term)

    def _owns_buffer(self, node: Node) -> bool:
        return type(self.totals[node]) is np.ndarray and exclusive(self.totals, node, getitem)

    def _patch(self, node: Node, patch: Patch) -> None:
        g, totals, op = self.g, self.totals, patch.op
        if g is HASTY:
            if node not in totals:
                by_column = len(node.shape) == 2 and _is_by_column(patch.args[0])
                totals[node] = np.zeros(node.shape, node.dtype, "F" if by_column else "C")
                if type(op) is Update:  # to add to zeros is to write
                    totals[node][numpy_key(op.index)] = patch.args[0]
                    return
            elif not exclusive(totals, node, getitem):
                totals[node] = np.array(totals[node])
            op.write(totals[node], *patch.args)
        else:
            totals[node] = or_zeros(g, totals.get(node), node)
            op = replace(op, in_place=True) if exclusive(totals, node, getitem) else op
            totals[node] = g.bind(op, totals[node], *patch.args)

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
        if type(node) is Part:
            whole = node.whole
            if whole.args is None:
                raise _spent()
            if whole not in self.totals:
                heappush(self.queue, (whole.rank, whole))
            terms = list(self.totals.get(whole) or [None] * len(whole.y))
            before = terms[node.position]
            terms[node.position] = term if before is None else self.g.add(before, term)
            self.totals[whole] = tuple(terms)

    def _pull(self, node: Node, cotangent: Data) -> Args:
        """The terms from any rule at all, which may be the user's."""
        if self.g is not HASTY:
            return _terms(self.g, node, cotangent, self.linked)
        # Such a rule might hide a NaN, or bring in the values of another transform.
        _insist_on_numbers(cotangent if type(cotangent) is tuple else [cotangent])
        terms = _terms(NUMPY, node, cotangent, False)
        if any(map(is_value, terms)):
            raise _NeedsCare
        return terms


def _is_by_column(x: Data) -> bool:
    return type(x) is np.ndarray and x.size >= 1024 and x.flags.f_contiguous


class _NeedsCare(Exception):
    """The hasty sweep met what it cannot judge."""


def _insist_on_numbers(cotangents: Iterable[Data]) -> None:
    for x in cotangents:
        if may_hold_nan(np, x):
            raise _NeedsCare


def _terms(g: Algebra, node: Node, cotangent: Data, linked: bool) -> Args:
    op, args, y = node.op, node.args, node.y
    if args is None or op is None:
        raise _spent()
    if linked:
        args, y = _linked(g, node, args)
    elif type(y) is tuple and node.pullback:
        return [unboxed(term) for term in node.pullback(cotangent)]
    y, wanted = node if y is None else y, [parent is not None for parent in node.parents]
    terms = op.vjp(g, cotangent, args, y, wanted)
    if terms is NotImplemented:
        from algrad.backends.graph.transposes import vjp_by_jvp  # which needs a sweep in turn

        return vjp_by_jvp(g, op, cotangent, args, y, wanted)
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
        g.link(y, Part(node, i, of.shape, of.dtype)) if of.dtype.kind in "fc" else y
        for i, (y, of) in enumerate(zip(node.y, types))
    )


def as_gradient(g: Algebra, found: Cotangents, node: Node) -> Data:
    """A cotangent as users get it: sharing no memory, and in the direction of steepest ascent."""
    if node not in found:
        found[node] = or_zeros(g, None, node)
    if not node.shape and type(found[node]) is np.ndarray:
        found[node] = found[node][()]
    if node.dtype.kind == "c":
        return g.conj(found[node])
    return found[node] if exclusive(found, node, getitem) else g.copy(found[node])


def _spent() -> Exception:
    return SpentError(
        "this part of the graph was freed by an earlier backward()",
        "Compute the result again, or call the first backward with retain_graph=True.",
    )
