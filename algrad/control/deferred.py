"""A function that cannot be traced. A program keeps it whole, and calls it on real arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from algrad.algebra.arraytype import ArrayType, Data
from algrad.algebra.operation import Args, Call, Flags, Operation, Pullback, batch_size
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import Flat, jvp_flat, vjp_flat
from algrad.control.staged import (
    Staged,
    are_inexact,
    are_present,
    instantiate_zeros,
    select,
    strong_type,
    unselect,
)


@dataclass(eq=False)
class Deferred(Staged):
    """`function` takes an algebra first, captures no value, and gives results of the `types`."""

    function: Flat = field(repr=False)
    types: Sequence[ArrayType] = field(repr=False)

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        return tuple(self.types)

    def expand(self, g: Algebra, *args: Data) -> tuple[Data, ...]:
        return tuple(self.function(g, *args))

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        def pullback(cotangents: Args) -> Args:
            op = deferred_vjp(self, args, wanted, seeded := are_present(cotangents))
            return unselect(g.bind(op, *args, *select(cotangents, seeded)), wanted)

        return g.bind(self, *args), pullback

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        n, active, present = len(args), are_inexact(self.types), are_present(tangents)

        def both(h: Algebra, *xs: Data) -> Args:
            ys, d_ys = jvp_flat(h, self.expand, xs[:n], unselect(xs[n:], present))
            return *ys, *instantiate_zeros(h, d_ys, ys, active)

        op = Deferred(both, [*self.types, *select(self.types, active)])
        results = g.bind(op, *args, *select(tangents, present))
        return results[: len(active)], unselect(results[len(active) :], active)

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        types = [of.with_shape((batch_size(args, batched), *of.shape)) for of in self.types]
        return g.bind(Deferred(lambda h, *xs: Operation.batch(self, h, xs, batched), types), *args)


def deferred_vjp(op: Call, args: Args, wanted: Flags, seeded: Flags) -> Deferred:
    """The operation that runs `op` again under a Graph, once its arguments have contents."""
    n = len(args)

    def back(h: Algebra, *xs: Data) -> Args:
        found = vjp_flat(h, op.expand, xs[:n], wanted)[1](unselect(xs[n:], seeded))
        return instantiate_zeros(h, found, xs, wanted)

    return Deferred(back, [strong_type(x) for x in select(args, wanted)])
