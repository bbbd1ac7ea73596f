"""Decomposes norms, `prod`, `argmax` and the search for one number into operations that fuse."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, count, dtype_of, shape_of
from algrad.algebra.operation import Args, Operation
from algrad.algebra.operations.accumulations import CUMPROD, Prod
from algrad.algebra.operations.indexing import Gather
from algrad.algebra.operations.linalg import definite
from algrad.algebra.operations.linalg.norm import Norm
from algrad.algebra.operations.ordering import Searchsorted
from algrad.algebra.operations.reductions import Argmax, Argmin
from algrad.algebra.program import Program
from algrad.compiler.passes.builder import any_instruction
from algrad.compiler.passes.orders import WITH_ORDERS, of_one_order
from algrad.compiler.passes.simplify import Simplifier

LARGEST_FACTORISED = 512  # rows. LAPACK, with its threads, draws level at about 700 on two cores.
_MOST_UNROLLED_FACTORS = 4
_WITH_FACTOR = definite.SolveWithFactor, definite.InvWithFactor, definite.SlogdetWithFactor


def decompose(program: Program) -> Program:
    """The program with each of the `DECOMPOSED` operations replaced, where its dtype allows."""
    if not any_instruction(program, lambda x: type(x.op) in DECOMPOSED or _is_lookup(x.op, x.args)):
        return program
    return _Decomposer.rewrite(program)


def _is_lookup(op: Operation, args: Args) -> bool:
    """Whether it searches for one float, as `np.interp` does in a loop, where a call is slow."""
    if type(op) is not Searchsorted or any(dtype_of(x) != np.float64 for x in args):
        return False
    return (
        len(shape_of(args[0])) == 1 and count(shape_of(args[1])) == 1 and shape_of(args[0]) != (0,)
    )


class _Decomposer(Simplifier):
    def apply(self, op: Operation, *args: Data) -> Data:
        if isinstance(op, Searchsorted) and _is_lookup(op, args):
            return self.reshape(self._search(op, *args), shape_of(args[1]))
        if type(op) in _WITH_FACTOR and int(shape_of(args[0])[-1]) <= LARGEST_FACTORISED:
            return op.expand(self, *args)  # machine code shares a factor of its own
        if type(op) in WITH_ORDERS and (y := of_one_order(self, op, args)) is not None:
            return y
        rule = _RULES.get(type(op))
        if rule and dtype_of(args[0]) in (np.float32, np.float64) and 0 not in shape_of(args[0]):
            return self.reshape(rule(self, op, args[0]), self.infer(op, args).shape)
        return super().apply(op, *args)

    def _norm(self, op: Norm, x: Data) -> Data:
        """Scaled by a power of two where the squares would overflow or vanish."""
        limits, top = np.finfo(dtype_of(x)), self.max(self.abs(x), op.axes, keepdims=True)
        large, shift = (
            2.0 ** (limits.maxexp // 4),
            limits.dtype.type(2.0 ** (limits.maxexp * 3 // 4)),
        )
        up = self.where(self.less(top, 1 / large), shift, 1)
        scale = self.where(self.greater(top, large), 1 / shift, up)
        squares = self.sum(self.square(self.multiply(x, scale)), op.axes, keepdims=True)
        return self.divide(self.sqrt(squares), scale)

    def _first_extreme(self, op: Argmax, x: Data) -> Data:
        """The first position that holds the extreme, or a NaN."""
        top = (self.min if type(op) is Argmin else self.max)(x, op.axes, keepdims=True)
        n, *after = shape_of(x)[op.axes[0] :]
        steps = self.reshape(self.arange(n), (n, *[1] * len(after)))
        hits = self.logical_or(self.equal(x, top), self.not_equal(x, x))
        return self.min(self.where(hits, steps, n), op.axes)

    def _search(self, op: Searchsorted, row: Data, v: Data) -> Data:
        """A binary search with no branches. NaN sorts last."""
        n, v, place = int(shape_of(row)[0]), self.reshape(v, ()), np.int64(0)
        for power in reversed(range(n.bit_length())):
            further = self.minimum(self.add(place, 1 << power), n)
            x = self.apply(Gather(0), row, self.subtract(further, 1))
            if op.side == "right":
                passes = self.logical_or(self.less_equal(x, v), self.not_equal(v, v))
            else:
                passes = self.logical_and(self.logical_not(self.less_equal(v, x)), self.equal(x, x))
            place = self.where(passes, further, place)
        return place

    def _product(self, op: Prod, x: Data) -> Data:
        """The last of the running products, or for a few factors a plain multiplication."""
        rows = op.as_rows(self, x)[0]
        if int(shape_of(rows)[-1]) <= _MOST_UNROLLED_FACTORS:
            return op.expand(self, x)
        return self.getitem(self.apply(CUMPROD, rows), (..., -1))


_RULES: dict[type, Data] = {
    Norm: _Decomposer._norm,
    Prod: _Decomposer._product,
    Argmax: _Decomposer._first_extreme,
    Argmin: _Decomposer._first_extreme,
}
DECOMPOSED = frozenset({*_RULES, *_WITH_FACTOR, *WITH_ORDERS, definite.DefiniteFactor})
