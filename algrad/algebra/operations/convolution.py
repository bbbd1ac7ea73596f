"""Convolution along the last axis. Its derivatives are convolutions too."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import (
    ArrayType,
    Data,
    Namespace,
    V,
    result_dtype,
    shape_of,
    type_of,
)
from algrad.algebra.operation import Args, Cotangents, Flags, Operation, Tangents, all_batched
from algrad.algebra.operations.accumulations import backwards, check_alike
from algrad.algebra.operations.arithmetic import may_hold_nan, with_zero_winning
from algrad.shapes.constraints import at_most
from algrad.shapes.sizes import Dim

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


@dataclass(unsafe_hash=True)
class Convolve(Operation):
    """`length` elements of the full convolution, from `start`; other axes are equal in both."""

    start: Dim
    length: Dim
    reads = (1,), (0,)

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        of = self.infer(type_of(a), type_of(b))
        if a.ndim > 1:
            rows = [self.evaluate(xp, *pair) for pair in zip(a, b)]
            return np.array(rows, of.dtype).reshape(*a.shape[:-1], self.length)
        y = self._window(a, b)
        return self._nonfinite_window(a, b) if may_hold_nan(np, y) else y

    def _window(self, a: Data, b: Data) -> Data:
        """The result, at a cost in proportion to `length` and not to the full convolution's."""
        a, b = (a, b) if len(a) >= len(b) else (b, a)
        padded = np.zeros(len(a) + 2 * len(b) - 2, a.dtype)
        padded[len(b) - 1 :][: len(a)] = a
        return np.convolve(padded[self.start :][: self.length + len(b) - 1], b, "valid")

    def _nonfinite_window(self, a: Data, b: Data) -> Data:
        """The result without the spurious NaN of a padding zero times an infinity or a NaN."""
        if np.isfinite(min(b, a, key=len)).all():
            return self._window(a, b)
        return np.convolve(a, b)[self.start :][: self.length]

    def infer(self, a: ArrayType, b: ArrayType) -> ArrayType:
        check_alike(self.name, a.shape[:-1], b.shape[:-1])
        for n in a.shape[-1], b.shape[-1]:
            at_most(1, n, "a convolution needs an element on each side, but one has {b}")
        whole = a.shape[-1] + b.shape[-1] - 1
        at_most(self.start + self.length, whole, "a convolution of {b} elements has no {a}")
        return ArrayType((*a.shape[:-1], self.length), result_dtype(a, b))

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        op = ChainConvolve(self.start, self.length)
        return g.add_all([g.bind(op, t, x) for t, x in zip(tangents, args[::-1]) if t is not None])

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        def cotangent_of(x: V, other: V) -> V:
            op = ChainConvolve(shape_of(other)[-1] - 1 - self.start, shape_of(x)[-1])
            return g.bind(op, cotangent, backwards(g, other))

        return [
            cotangent_of(x, other) if w else None for x, other, w in zip(args, args[::-1], wanted)
        ]

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(self, *all_batched(g, args, batched))


class ChainConvolve(Convolve):
    """The convolution of the chain rule, in which zero times anything is zero."""

    def _nonfinite_window(self, a: Data, b: Data) -> Data:
        return with_zero_winning(np, self._window, a, b, self._window(a, b))
