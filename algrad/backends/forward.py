"""Forward mode: each value carries its tangent along."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.operation import Args, Call, Operation, or_zeros
from algrad.algebra.protocols import Algebra
from algrad.backends.graph import Graph
from algrad.backends.layer import Layer
from algrad.backends.sweep import Cotangent, sweep, transposing


class Forward(Layer):
    """The link of a value is its tangent, with the same shape and dtype."""

    def apply(self, op: Operation, *args: Data) -> Data:
        g = self.inner
        data, tangents = self._unwrap(args)
        if not op.differentiable or all(t is None for t in tangents):
            return self._unlinked(g.bind(op, *data))
        g = self._rule_algebra(data)
        if isinstance(op, Call):
            y, tangent = map(tuple, op.push_forward(g, data, tangents))
            self._refuse_captured(op, (*y, *tangent))
        else:
            y = self.inner.bind(op, *data)
            with np.errstate(all="ignore"):
                tangent = op.jvp(g, tangents, data, y)
                if tangent is NotImplemented:
                    tangent = _transposed_vjp(g, op, tangents, data, y)
        if type(y) is tuple:
            return tuple(self._dual(g, *pair) for pair in zip(y, tangent))
        return self._dual(g, y, tangent)

    def _dual(self, g: Algebra, y: Data, tangent: Data) -> Data:
        value = self._wrap(y)
        if value.dtype.kind not in "fc":
            return y
        if tangent is not None:
            if shape_of(tangent) != value.shape:
                tangent = g.broadcast_to(tangent, value.shape)
            value._link = g.astype(tangent, value.dtype)
        return value


def _transposed_vjp(g: Algebra, op: Operation, tangents: Args, args: Args, y: Data) -> Data:
    """The jvp of an operation that has only a vjp. That is linear, so its slope is itself."""
    graph, ys = Graph(g), y if type(y) is tuple else (y,)
    cotangents = tuple(
        graph._leaf(or_zeros(g, None, y)) if g.type_of(y).dtype.kind in "fc" else None for y in ys
    )
    wanted = [t is not None for t in tangents]
    with transposing(op):
        pulled = op.vjp(graph, cotangents if type(y) is tuple else cotangents[0], args, y, wanted)
    if pulled is NotImplemented:
        raise op._lacks("derivative", "vjp or jvp")
    seeds = []
    for term, t in zip(pulled, tangents):
        if t is not None and term is not None:
            whole = Cotangent(graph._leaf(t)._link)  # fits the term to its argument
            whole.add(graph, term)
            if graph._owns(whole.total) and whole.total._link:
                seeds.append((whole.total._link, t))
    found = sweep(g, seeds, [c._link for c in cotangents if c is not None])
    pushed = tuple(None if c is None else found[c._link].total for c in cotangents)
    return pushed if type(y) is tuple else pushed[0]
