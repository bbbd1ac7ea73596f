"""A choice between two programs, and a loop that runs until a program says no."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from algrad.algebra.arraytype import ArrayType, Data, dtype_of, shape_of, type_of
from algrad.algebra.operation import Args, Flags, Pullback, batch_size
from algrad.algebra.program import Program
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import Flat, jvp_flat, repeated, vjp_flat, vmap_flat
from algrad.control.deferred import deferred_pullback
from algrad.control.staged import (
    Staged,
    dense,
    inexact,
    split,
    spread,
    stage,
    stage_loop,
    strong_type,
)
from algrad.errors import NeedsDataError, ShapeError


@dataclass(eq=False)
class Cond(Staged):
    """Takes a boolean, the inputs of `if_true`, and those of `if_false`."""

    if_true: Program
    if_false: Program

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        return tuple(map(strong_type, self.if_true.outputs))

    def expand(self, g: Algebra, test: Data, *args: Data) -> tuple[Data, ...]:
        try:
            branch = self._branch(bool(test))
        except NeedsDataError:
            return self._select(g, test, *args)
        return tuple(branch(g, *args))

    def _select(self, g: Algebra, test: Data, *args: Data) -> tuple[Data, ...]:
        pairs = zip(self._branch(True)(g, *args), self._branch(False)(g, *args))
        return tuple(g.where(test, a, b) for a, b in pairs)

    def _branch(self, test: bool) -> Flat:
        n = len(self.if_true.inputs)
        if test:
            return lambda h, *args: self.if_true.run(h, *args[:n])
        return lambda h, *args: self.if_false.run(h, *args[n:])

    def _either(self, g: Algebra, test: Data, run: Callable[[Algebra, Flat], Args]) -> Args:
        if_true, if_false = self._branch(True), self._branch(False)
        return branched(g, test, lambda h: run(h, if_true), lambda h: run(h, if_false))

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        def pullback(cotangents: Args) -> Args:
            def back(h: Algebra, branch: Flat) -> Args:
                found = (None, *vjp_flat(h, branch, args[1:], wanted[1:])[1](cotangents))
                return dense(h, found, args, wanted)

            return spread(self._either(g, args[0], back), wanted)

        return g.bind(self, *args), pullback

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        active = inexact(self.if_true.outputs)

        def both(h: Algebra, branch: Flat) -> Args:
            ys, d_ys = jvp_flat(h, branch, args[1:], tangents[1:])
            return *ys, *dense(h, d_ys, ys, active)

        ys, d_ys = split(self._either(g, args[0], both), len(active))
        return ys, spread(d_ys, active)

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        size = batch_size(args, batched)
        if not batched[0]:
            return tuple(
                self._either(g, args[0], lambda h, f: vmap_flat(h, f, args[1:], batched[1:], size))
            )
        return tuple(vmap_flat(g, self._select, args, batched, size))


def branched(g: Algebra, test: Data, if_true: Flat, if_false: Flat, operands: Args = ()) -> Args:
    """Trace both of `branch(algebra, *operands)`, and bind the choice between them in `g`."""
    types = [type_of(x) for x in operands]
    (a, a_captured), (b, b_captured) = (stage(f, types, "cond") for f in (if_true, if_false))
    for i, (p, q) in enumerate(zip(a.output_types, b.output_types)):
        of = strong_type(q if p.weak and q.dtype.kind in (p.dtype.kind, "f", "c") else p)
        if p.shape != q.shape or any(r.dtype != of.dtype and not r.weak for r in (p, q)):
            raise ShapeError(f"the branches of cond must give equal types, but {p} is not {q}")
        a, b = _with_output(a, i, of), _with_output(b, i, of)
    return list(g.bind(Cond(a, b), test, *operands, *a_captured, *operands, *b_captured))


def _with_output(program: Program, i: int, of: ArrayType) -> Program:
    if program.output_types[i] == of:
        return program

    def converted(h: Algebra, *args: Data) -> Args:
        ys = program.run(h, *args)
        return [h.astype(y, of.dtype) if j == i else y for j, y in enumerate(ys)]

    return stage(converted, [x.type for x in program.inputs], "cond")[0]


@dataclass(eq=False)
class WhileLoop(Staged):
    """Takes the carried values, the further inputs of `test`, and those of `body`."""

    test: Program
    body: Program

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        return tuple(map(strong_type, self.body.outputs))

    def parts(self, args: Args) -> list[list[Data]]:
        n = len(self.body.outputs)
        return list(split(args, n, len(self.test.inputs) - n))

    def expand(self, g: Algebra, *args: Data) -> tuple[Data, ...]:
        carry, for_test, for_body = self.parts(args)
        while self.test.run(g, *carry, *for_test)[0]:
            carry = self.body.run(g, *carry, *for_body)
        return tuple(carry)

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        """The backward pass stores each pass, and their number is known only when the loop runs."""
        return g.bind(self, *args), deferred_pullback(g, self, args, wanted)

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        first, for_test, for_body = self.parts(args)
        d_first, _, d_body = self.parts(tangents)
        n, active = len(first), inexact(first)

        def with_tangents(h: Algebra, ys: Args, d_ys: Args) -> Args:
            return *ys, *dense(h, d_ys, ys, active)

        def step(h: Algebra, *state: Data) -> Args:
            d_inputs = spread(state[n:], active) + d_body
            return with_tangents(h, *jvp_flat(h, self.body.run, (*state[:n], *for_body), d_inputs))

        def test(h: Algebra, *state: Data) -> Args:
            return self.test.run(h, *state[:n], *for_test)

        last, d_last = split(looped(g, test, step, with_tangents(g, first, d_first)), n)
        return last, spread(d_last, active)

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        """The loop runs until all have finished, and those that have keep their values."""
        size, (first, for_test, for_body) = batch_size(args, batched), self.parts(args)
        first_flags, test_flags, body_flags = self.parts(batched)
        first = [x if flag else repeated(g, x, size) for x, flag in zip(first, first_flags)]
        every = [True] * len(first)

        def going(h: Algebra, carry: Args) -> Data:
            return vmap_flat(h, self.test.run, (*carry, *for_test), every + test_flags, size)[0]

        def step(h: Algebra, *carry: Data) -> Args:
            mask = going(h, carry)
            ys = vmap_flat(h, self.body.run, (*carry, *for_body), every + body_flags, size)
            masks = [h.reshape(mask, (size, *[1] * len(shape_of(y)[1:]))) for y in ys]
            return list(map(h.where, masks, ys, carry))

        def test(h: Algebra, *carry: Data) -> Args:
            return [h.greater(h.sum(going(h, carry)), 0)]

        return tuple(looped(g, test, step, first))


def looped(g: Algebra, test: Flat, step: Flat, first: Args) -> Args:
    """Trace `test` and `step`, which take an algebra and the carry, and bind their loop in `g`."""
    first = [g.astype(x, dtype_of(x)) for x in first]
    types = [strong_type(x) for x in first]
    (a, for_test), (b, for_body) = (stage_loop(f, types, "while_loop") for f in (test, step))
    return list(g.bind(WhileLoop(a, b), *first, *for_test, *for_body))
