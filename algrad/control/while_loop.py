"""A loop that runs for as long as its test holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Integral

from algrad.algebra.arraytype import ArrayType, Data, dtype_of
from algrad.algebra.operation import Args, Call, Flags, Operation, Pullback, batch_size
from algrad.algebra.operations.indexing import Scatter
from algrad.algebra.program import Program, Var, all_instructions
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import Flat, jvp_flat, vmap_flat, with_batch_axis
from algrad.control.batching import (
    any_of,
    batched_carry,
    batched_outputs,
    batched_variables,
    for_active_examples,
    run_batched,
    where_rows,
)
from algrad.control.checkpoint import bind_checkpoint
from algrad.control.cond import Cond
from algrad.control.loop_pullback import loop_pullback
from algrad.control.scan import one_example_at_a_time
from algrad.control.staged import (
    Staged,
    are_inexact,
    instantiate_zeros,
    split,
    stage_loop,
    strong_type,
    unselect,
)
from algrad.errors import ArgumentError
from algrad.shapes.sizes import Dim


@dataclass(eq=False)
class WhileLoop(Staged):
    """Takes the carried values, the further inputs of `test`, and those of `body`."""

    test: Program
    body: Program
    # The number of passes, if it is known. Only a dry run's costs use it.
    length: Dim | None = field(default=None, repr=False)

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
        return g.bind(self, *args), loop_pullback(g, self, args, wanted)

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        first, for_test, for_body = self.parts(args)
        d_first, _, d_body = self.parts(tangents)
        n, active = len(first), are_inexact(first)

        def with_tangents(h: Algebra, ys: Args, d_ys: Args) -> Args:
            return *ys, *instantiate_zeros(h, d_ys, ys, active)

        def step(h: Algebra, *state: Data) -> Args:
            d_inputs = unselect(state[n:], active) + d_body
            return with_tangents(h, *jvp_flat(h, self.body.run, (*state[:n], *for_body), d_inputs))

        def test(h: Algebra, *state: Data) -> Args:
            return self.test.run(h, *state[:n], *for_test)

        last, d_last = split(bind_while_loop(g, test, step, with_tangents(g, first, d_first)), n)
        return last, unselect(d_last, active)

    def _writes_elements(self) -> bool:
        """Whether a pass may cost far less than masking the arrays that the loop carries would."""
        writes = any(type(step.op) is Scatter for step in all_instructions(self.body))
        return writes and any(type(of.size) is not int or of.size > 64 for of in self.infer())

    def batched_results(self, batched: Flags) -> list[bool]:
        if self._writes_elements() and _parts_ways(self, batched):
            return [True] * len(self.body.outputs)
        first, for_test, for_body = self.parts(batched)
        carry = batched_carry(self.body, first, for_body)
        # If the examples stop at different times, everything that they carry differs.
        (varies,) = batched_outputs(self.test, carry + for_test)
        return [varies or flag for flag in carry]

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        """The loop runs until all examples have finished, and those that have keep their values."""
        if self._writes_elements() and _parts_ways(self, batched):
            return one_example_at_a_time(g, self, args, batched)
        size, (first, for_test, for_body) = batch_size(args, batched), self.parts(args)
        flags, (given, test_flags, body_flags) = self.batched_results(batched), self.parts(batched)
        first = [
            with_batch_axis(g, x, size) if flag and not has else x
            for x, flag, has in zip(first, flags, given)
        ]
        test_flags, body_flags = flags + test_flags, flags + body_flags
        (varies,) = batched_outputs(self.test, test_flags)

        def going(h: Algebra, carry: Args) -> Data:
            return vmap_flat(h, self.test.run, (*carry, *for_test), test_flags, size, [varies])[0]

        def step(h: Algebra, *carry: Data) -> Args:
            if not varies:
                return run_batched(h, self.body, (*carry, *for_body), body_flags, size, flags)
            mask = going(h, carry)
            safe = for_active_examples(h, self.body, mask, (*carry, *for_body), body_flags)
            ys = run_batched(h, self.body, safe, body_flags, size, flags)
            return [where_rows(h, mask, y, x) for y, x in zip(ys, carry)]

        def test(h: Algebra, *carry: Data) -> Args:
            return [any_of(h, going(h, carry)) if varies else going(h, carry)]

        return tuple(bind_while_loop(g, test, step, first))


def _parts_ways(op: Operation, batched: Flags) -> bool:
    """Whether the examples may differ in a test of this loop or branch, or of one inside it."""
    if not (isinstance(op, Call) and any(batched)):
        return False
    if type(op) is WhileLoop:
        first, for_test, for_body = op.parts(batched)
        carry = batched_carry(op.body, first, for_body)
        varies, inner = batched_outputs(op.test, carry + for_test)[0], [(op.body, carry + for_body)]
    elif type(op) is Cond:
        sides = split(batched[1:], len(op.if_true.inputs))
        varies, inner = bool(batched[0]), list(zip((op.if_true, op.if_false), sides))
    else:
        return True
    for program, flags in () if varies else inner:
        found = batched_variables(program, flags)
        for step in program.instructions:
            if _parts_ways(step.op, [type(x) is Var and x in found for x in step.args]):
                return True
    return varies


def bind_while_loop(
    g: Algebra, test: Flat, step: Flat, first: Args, every: int | None = None
) -> Args:
    """Trace `test` and `step`, which take an algebra and the carry, and bind their loop in `g`."""
    first = [g.astype(x, dtype_of(x)) for x in first]
    types = [strong_type(x) for x in first]
    (a, for_test), (b, for_body) = (stage_loop(f, types, "while_loop") for f in (test, step))
    loop, args = WhileLoop(a, b), [*first, *for_test, *for_body]
    return bind_in_chunks(g, loop, args, every) if every else list(g.bind(loop, *args))


def bind_in_chunks(g: Algebra, loop: WhileLoop, args: Args, every: int) -> Args:
    """The loop as an outer one over checkpoints, each of which makes up to `every` passes."""
    first, for_test, for_body = loop.parts(args)

    def test(h: Algebra, *carry: Data) -> Args:
        return loop.test.run(h, *carry, *for_test)

    def inner_test(h: Algebra, count: Data, *carry: Data) -> Args:
        return [h.logical_and(h.less(count, every), *test(h, *carry))]

    def inner_step(h: Algebra, count: Data, *carry: Data) -> Args:
        return h.add(count, 1), *loop.body.run(h, *carry, *for_body)

    def chunk(h: Algebra, *carry: Data) -> Args:
        return bind_while_loop(h, inner_test, inner_step, [0, *carry])[1:]

    return bind_while_loop(g, test, lambda h, *carry: bind_checkpoint(h, chunk, carry), first)


def check_every(every: object) -> None:
    if every is not None and not (isinstance(every, Integral) and int(every) > 0):
        raise ArgumentError(f"checkpoint_every is None or a number of passes, not {every!r}")
