"""The backward pass of a `while_loop` for an engine whose arrays cannot grow, so that has no tape.

It is multilevel checkpointing. Write the number of a pass in some radix: the carry before that pass
is stored in the slot for its lowest nonzero digit. The slots then hold the carry at each prefix of
the present number. To step back over a borrow, the loop is run again from the prefix below.
Reversing n passes repeats each about log(n) / log(radix) times.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.operation import Args
from algrad.algebra.operations.arithmetic import FLOOR_DIVIDE, REMAINDER
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.indexing import Gather, Scatter
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import vjp_flat
from algrad.control.loop_pullback import LoopPullback
from algrad.control.staged import are_inexact, instantiate_zeros, split, unselect
from algrad.control.while_loop import WhileLoop, bind_while_loop
from algrad.errors import UnsupportedError

_BITS = 32  # of the number of passes
_BUDGET = (
    1 << 20
)  # bytes. Within it a larger radix is taken, which has more slots and repeats less.


class _Slots:
    """Where each pass is stored, for a carry of this many bytes."""

    def __init__(self, carried_bytes: int) -> None:
        bits = next((b for b in (8, 4, 2) if self._count(b) * carried_bytes <= _BUDGET), 1)
        self.count, self._top = self._count(bits), 2**bits - 1
        self._units = 2 ** np.arange(0, _BITS, bits, dtype=np.int64)

    @staticmethod
    def _count(bits: int) -> int:
        return 1 + _BITS // bits * ((1 << bits) - 1)

    def unit(self, g: Algebra, i: Data) -> Data:
        """The place value of the lowest nonzero digit of `i`."""
        return g.max(g.where(self._divides(g, i), self._units, 1))

    def of(self, g: Algebra, i: Data) -> Data:
        level = g.subtract(g.sum(self._divides(g, i)), 1)
        digit = g.bind(REMAINDER, g.bind(FLOOR_DIVIDE, i, self.unit(g, i)), self._top + 1)
        return g.where(g.equal(i, 0), 0, g.add(g.multiply(level, self._top), digit))

    def _divides(self, g: Algebra, i: Data) -> Data:
        return g.equal(g.bind(REMAINDER, i, self._units), 0)


def reversed_loop(op: LoopPullback, g: Algebra, *operands: Data) -> Args:
    """The results of `op`, by loops over arrays of fixed shapes."""
    loop, (args, seeds) = cast(WhileLoop, op.loop), split(operands, len(op.wanted))
    (first, for_test, fixed), summed = loop.parts(args), loop.parts(op.wanted)[2]
    n, active = len(first), are_inexact(first)
    slots = _Slots(sum(int(of.size) * of.dtype.itemsize for of in loop.infer()))

    def loaded(h: Algebra, i: Data, stacks: Args) -> Args:
        return [h.bind(Gather(0), stack, slots.of(h, i)) for stack in stacks]

    def advance(h: Algebra, i: Data, *state: Data) -> Args:
        i, carry = h.add(i, 1), loop.body.run(h, *state[:n], *fixed)
        stacks = [
            h.bind(Scatter(0), stack, x, slots.of(h, i)) for stack, x in zip(state[n:], carry)
        ]
        return i, *carry, *stacks

    def going(h: Algebra, i: Data, *state: Data) -> Args:
        return loop.test.run(h, *state[:n], *for_test)

    def back(h: Algebra, i: Data, *state: Data) -> Args:
        stacks, cotangents, totals = split(state, n, sum(active))
        start, i = h.subtract(i, slots.unit(h, i)), h.subtract(i, 1)
        rerun = [start, *loaded(h, start, stacks), *stacks]
        _, *rerun = bind_while_loop(h, lambda k, j, *_: [k.less(j, i)], advance, rerun)
        inputs, flags = rerun[:n] + fixed, active + summed
        found = vjp_flat(h, loop.body.run, inputs, flags)[1](unselect(cotangents, active))
        cotangents, terms = split(instantiate_zeros(h, found, inputs, flags), sum(active))
        return i, *rerun[n:], *cotangents, *map(h.add, totals, terms)

    stacks = [g.broadcast_to(g.astype(x, dtype_of(x)), (slots.count, *shape_of(x))) for x in first]
    passes, *state = bind_while_loop(g, going, advance, [np.int64(0), *first, *stacks])
    error = UnsupportedError(f"on a device, a loop of 2**{_BITS} passes cannot be differentiated")
    g.bind(Guard(error), g.less(passes, 2**_BITS))
    start = [passes, *state[n:], *instantiate_zeros(g, unselect(seeds, op.seeded), first, active)]
    start += instantiate_zeros(g, [None] * len(fixed), fixed, summed)
    last = bind_while_loop(g, lambda h, i, *_: [h.greater(i, 0)], back, start)
    cotangents, totals = split(last[1 + n :], sum(active))
    found = [*unselect(cotangents, active), *[None] * len(for_test), *unselect(totals, summed)]
    return instantiate_zeros(g, found, args, op.wanted)
