"""The backward pass of a `while_loop`, as one operation.

It must store the passes of the loop, whose number is known only when the loop runs. The compiler
does that with a tape. Since second derivatives are symmetric, each derivative of this operation is
the backward pass of another loop, and so no tape is ever differentiated.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args, Call, Flags, Pullback
from algrad.algebra.program import all_instructions, programs_in
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import jvp_flat, vjp_flat
from algrad.control.custom import Custom
from algrad.control.deferred import Deferred, deferred_vjp
from algrad.control.scan import one_example_at_a_time
from algrad.control.staged import are_inexact, are_present, instantiate_zeros, select, unselect


@dataclass(eq=False)
class LoopPullback(Deferred):
    """Takes the arguments of `loop`, and a cotangent for each `seeded` result. Gives a cotangent
    for each `wanted` argument.
    """

    loop: Call = field(repr=False)
    wanted: list[bool] = field(repr=False)
    seeded: list[bool] = field(repr=False)

    def _parts(self, items: Args) -> tuple[list[Data], list[Data]]:
        """What belongs to the loop's arguments, and what to its results."""
        n = len(self.wanted)
        return list(items[:n]), unselect(items[n:], self.seeded)

    def _has_symmetric_derivatives(self) -> bool:
        """A user's rule need not be the derivative of anything."""
        steps = (
            x for program in programs_in(self.loop).values() for x in all_instructions(program)
        )
        return not any(isinstance(step.op, Custom) for step in steps)

    def _pushed(self, g: Algebra, xs: Args, tangents: Args) -> tuple[Args, Args]:
        ys, d_ys = jvp_flat(g, lambda h, *xs: h.bind(self.loop, *xs), xs, tangents)
        active = are_inexact(ys)
        return ys, unselect(instantiate_zeros(g, d_ys, ys, active), active)

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        """The tangent of `J.T @ c` is the gradient of `c @ (J @ dx) + dc @ y`."""
        if not self._has_symmetric_derivatives():
            return super().push_forward(g, args, tangents)
        (xs, seeds), (d_xs, d_seeds) = self._parts(args), self._parts(tangents)

        def both(h: Algebra, *xs: Data) -> Args:
            ys, d_ys = self._pushed(h, xs, d_xs)
            return *ys, *d_ys

        found = vjp_flat(g, both, xs, self.wanted)[1](d_seeds + seeds)
        return g.bind(self, *args), select(found, self.wanted)

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        """For a cotangent `w` of `J.T @ c`, this is the gradient of `c @ (J @ w)`."""
        if not self._has_symmetric_derivatives():
            return super().linearize(g, args, wanted)
        (xs, seeds), n = self._parts(args), len(self.wanted)

        def pullback(cotangents: Args) -> Args:
            directions = unselect(cotangents, self.wanted)
            d_ys, pull = vjp_flat(
                g, lambda h, *xs: self._pushed(h, xs, directions)[1], xs, wanted[:n]
            )
            return [*pull(seeds), *select(d_ys, self.seeded)]

        return g.bind(self, *args), pullback

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        return one_example_at_a_time(g, self, args, batched)


def loop_pullback(g: Algebra, loop: Call, args: Args, wanted: Flags) -> Pullback:
    def pullback(cotangents: Args) -> Args:
        seeded = are_present(cotangents)
        plain = deferred_vjp(loop, args, wanted, seeded)
        op = LoopPullback(plain.function, plain.types, loop, list(map(bool, wanted)), seeded)
        return unselect(g.bind(op, *args, *select(cotangents, seeded)), wanted)

    return pullback
