"""Convolution along the last axis. Its derivatives are convolutions too."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, result_dtype, shape_of, type_of
from algrad.algebra.operation import Args, Flags, Operation, all_batched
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
        return self._mended(a, b) if may_hold_nan(np, y) else y

    def _window(self, a: Data, b: Data) -> Data:
        """At a cost that goes with the window's length, and not with that of the whole."""
        a, b = (a, b) if len(a) >= len(b) else (b, a)
        padded = np.zeros(len(a) + 2 * len(b) - 2, a.dtype)
        padded[len(b) - 1 :][: len(a)] = a
        return np.convolve(padded[self.start :][: self.length + len(b) - 1], b, "valid")

    def _mended(self, a: Data, b: Data) -> Data:
        """Without the NaN that comes only of the padding meeting an element that is not finite."""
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

    def jvp(self, g: Algebra, tangents: Args, args: Args, y: Data) -> Data:
        op = ChainConvolve(self.start, self.length)
        return g.add_all([g.bind(op, t, x) for t, x in zip(tangents, args[::-1]) if t is not None])

    def vjp(self, g: Algebra, cotangent: Data, args: Args, y: Data, wanted: Flags) -> Args:
        def pulled(x: Data, other: Data) -> Data:
            op = ChainConvolve(shape_of(other)[-1] - 1 - self.start, shape_of(x)[-1])
            return g.bind(op, cotangent, backwards(g, other))

        return [pulled(x, other) if w else None for x, other, w in zip(args, args[::-1], wanted)]

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        return g.bind(self, *all_batched(g, args, batched))


class ChainConvolve(Convolve):
    """The convolution of the chain rule, in which zero times anything is zero."""

    def _mended(self, a: Data, b: Data) -> Data:
        return with_zero_winning(np, self._window, a, b, self._window(a, b))
