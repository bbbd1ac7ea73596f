"""A first try at the backward pass, with NumPy's plain arithmetic.

Zero wins in the chain rule, but that matters only where plain arithmetic gives NaN. So this sweep
computes without checking, and gives up if a NaN comes out. The general sweep then runs instead,
which means that a user's derivative rule may run twice.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from heapq import heappush

import numpy as np

from algrad.algebra.arraytype import Data, count
from algrad.algebra.buffers import exclusive
from algrad.algebra.dispatch import is_value
from algrad.algebra.indices import numpy_key
from algrad.algebra.operation import Args
from algrad.algebra.operations.arithmetic import may_hold_nan
from algrad.algebra.operations.indexing import Patch, Update
from algrad.backends.eval import NUMPY, Eval
from algrad.backends.fast_path import kernels
from algrad.backends.fast_path.record import ARRAYS, SAVES, is_simple
from algrad.backends.fast_path.vjps import VJPS
from algrad.backends.graph.nodes import Node
from algrad.backends.graph.sweep import LARGE, Cotangents, Seeds, Sweep, rule_terms
from algrad.shapes.sizes import Shape


def optimistic_sweep(
    seeds: Seeds, wanted: Sequence[Node] | None, passed: list[Node] | None
) -> Cotangents | None:
    """What `Sweep.run` gives on NumPy, or None if that must run after all."""
    try:
        found = OptimisticSweep(UNCHECKED).run(seeds, wanted, passed)
        _give_up_at_nan(found.values())
    except (_GiveUp, ZeroDivisionError):
        return None
    return found


class Unchecked(Eval):
    """NumPy with no dispatch, no checks, and plain products in the chain rule."""

    add: Data = operator.add
    negative: Data = operator.neg
    multiply: Data = operator.mul
    chain: Data = operator.mul
    chain_divide: Data = operator.truediv
    chain_matmul: Data = staticmethod(kernels.flushed_product)
    bind: Data = staticmethod(kernels.evaluate)

    def broadcast_to(self, x: Data, shape: Data) -> Data:
        """Filling a small array is quicker than making a view."""
        if count(shape) > 4096:
            return np.broadcast_to(x, shape)
        y = np.empty(shape, getattr(x, "dtype", type(x)))
        y[...] = x
        return y

    def unbroadcast(self, x: Data, shape: Shape) -> Data:
        return super().unbroadcast(x, shape) if shape else np.add.reduce(x, None)

    def reshape(self, x: Data, shape: Data) -> Data:
        return np.asarray(x).reshape(shape)

    def expand_dims(self, x: Data, axis: int) -> Data:
        return (
            x[..., None] if axis == -1 and type(x) is np.ndarray else super().expand_dims(x, axis)
        )

    def matrix_transpose(self, x: Data) -> Data:
        return x.mT


UNCHECKED = Unchecked()


class OptimisticSweep(Sweep):
    def propagate(self, node: Node) -> None:
        op: Data = node.op
        totals, parents, args = self.totals, node.parents, node.args
        y = node if node.y is None else node.y
        if args is None or not (SAVES.get(type(op)) or is_simple(op)):
            terms = self._checked_terms(node)
        elif rule := VJPS.get(type(op)):
            terms = rule(op, UNCHECKED, totals.pop(node), args, y, parents)
        else:
            terms = op.vjp(UNCHECKED, totals.pop(node), args, y, parents)
        i = 0  # a counter is quicker than `zip`
        for parent in parents:
            term = terms[i]
            i += 1
            if parent is None or term is None:
                continue
            # The first two branches are the commonest cases of `add`, without the call.
            fits = (
                type(term) in ARRAYS and term.dtype is parent.dtype and term.shape == parent.shape
            )
            if fits and parent not in totals:
                totals[parent] = term
                heappush(self.queue, (parent.rank, parent))
            elif fits and (not term.ndim or term.size < LARGE):
                totals[parent] = totals[parent] + term
            else:
                self.add(parent, term)

    def _checked_terms(self, node: Node) -> Args:
        """The terms from a rule that might hide a NaN, or bring in another transform's values."""
        cotangent = self.totals.pop(node)
        _give_up_at_nan(cotangent if type(cotangent) is tuple else [cotangent])
        terms = rule_terms(NUMPY, node, cotangent, False)
        if any(map(is_value, terms)):
            raise _GiveUp
        return terms

    def patch(self, node: Node, patch: Patch) -> None:
        totals, op = self.totals, patch.op
        if node not in totals:
            by_column = len(node.shape) == 2 and _is_column_major(patch.args[0])
            totals[node] = np.zeros(node.shape, node.dtype, "F" if by_column else "C")
            if type(op) is Update:  # adding to zeros is the same as writing
                totals[node][numpy_key(op.index)] = patch.args[0]
                return
        elif not exclusive(totals, node, operator.getitem):
            totals[node] = np.array(totals[node])
        if type(op) is Update:
            op.write(totals[node], *patch.args)
        else:
            kernels.evaluate(replace(op, in_place=True), totals[node], *patch.args)


def _is_column_major(x: Data) -> bool:
    return type(x) is np.ndarray and x.size >= 1024 and x.flags.f_contiguous


class _GiveUp(Exception):
    """The optimistic sweep cannot vouch for its result."""


def _give_up_at_nan(cotangents: Iterable[Data]) -> None:
    for x in cotangents:
        if may_hold_nan(np, x):
            raise _GiveUp
