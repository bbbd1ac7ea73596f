"""A program whose backward pass runs it again, so that nothing inside it is stored."""

from __future__ import annotations

from dataclasses import dataclass

from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.operation import Args, Flags, Pullback, batch_size
from algrad.algebra.program import Program
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import Flat, jvp_flat, vjp_flat, vmap_flat
from algrad.control.batching import (
    batched_outputs,
)
from algrad.control.staged import Staged, instantiate_zeros, stage, unselect


@dataclass(eq=False)
class Checkpoint(Staged):
    body: Program

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        return tuple(self.body.output_types)

    def expand(self, g: Algebra, *args: Data) -> tuple[Data, ...]:
        return tuple(self.body.run(g, *args))

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        def pullback(cotangents: Args) -> Args:
            def back(h: Algebra, *inputs: Data) -> Args:
                found = vjp_flat(h, self.body.run, inputs, wanted)[1](cotangents)
                return instantiate_zeros(h, found, inputs, wanted)

            # This is a checkpoint too, or CSE would merge it with the first run.
            return unselect(bind_checkpoint(g, back, args), wanted)

        return g.bind(self, *args), pullback

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        return jvp_flat(g, self.body.run, args, tangents)

    def batched_results(self, batched: Flags) -> list[bool]:
        return batched_outputs(self.body, batched)

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        size, results = batch_size(args, batched), self.batched_results(batched)
        return bind_checkpoint(
            g, lambda h, *xs: vmap_flat(h, self.body.run, xs, batched, size, results), args
        )


def bind_checkpoint(g: Algebra, function: Flat, args: Args) -> tuple[Data, ...]:
    """Trace `function(algebra, *args)`, and bind it in `g` as one operation."""
    body, captured = stage(function, [type_of(x) for x in args], "checkpoint")
    return tuple(g.bind(Checkpoint(body), *args, *captured))
