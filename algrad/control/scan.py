"""A loop of known length. Each of its derivatives is such a loop again."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar

from algrad.algebra.arraytype import ArrayType, Data, dtype_of, shape_of
from algrad.algebra.operation import Args, Flags, Operation, Pullback, batch_size, or_zeros
from algrad.algebra.operations.arithmetic import ADD
from algrad.algebra.operations.conversion import WITH_SLOPE_OF
from algrad.algebra.operations.products import Matmul
from algrad.algebra.program import Program, Var
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import Flat, jvp_flat, vjp_flat, with_batch_axis
from algrad.backends.plain import running
from algrad.backends.trace import Trace
from algrad.control.batching import (
    batched_carry,
    batched_outputs,
    run_batched,
)
from algrad.control.staged import (
    Staged,
    are_inexact,
    are_present,
    instantiate_zeros,
    select,
    split,
    stage_loop,
    strong_type,
    unselect,
)
from algrad.shapes.sizes import Dim

_SHORTEST_KEPT_SUM = 32  # terms in each element of a product
_MOST_KEPT = 4  # elements of products for each element of the carry, as in an LSTM or a GRU


@dataclass(eq=False)
class Scan(Staged):
    """Takes the carried values, the sequences, and values that stay fixed; `body` takes the same,
    with one row of each sequence. Gives the last carried values, and the other results stacked.
    """

    body: Program
    carried: int
    sequences: int
    length: Dim
    reverse: bool = False

    name: ClassVar[str] = "scan"

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        carry, rows = split(self.body.output_types, self.carried)
        stacks = [ArrayType((self.length, *row.shape), row.dtype) for row in rows]
        return (*map(strong_type, carry), *stacks)

    def expand(self, g: Algebra, *args: Data) -> tuple[Data, ...]:
        carry, xs, fixed = split(args, self.carried, self.sequences)
        if self.length == 0:
            empty = self.infer()[self.carried :]
            return (*carry, *(g.full(of.shape, 0, of.dtype) for of in empty))
        order, rows = slice(None, None, -1 if self.reverse else 1), []
        for i in range(self.length)[order]:
            results = self.body.run(g, *carry, *(g.getitem(x, i) for x in xs), *fixed)
            carry, row = split(results, self.carried)
            rows.append(row)
        return (*carry, *map(g.stack, zip(*rows[order])))

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        """The forward loop keeps what it carries, and the backward loop recomputes the rest.

        Compiled code also keeps the results of long matrix products.
        """
        n, products = self.carried, _worth_keeping(self.body, self.carried)
        saving = replace(self.body, outputs=[*self.body.outputs, *self.body.inputs[:n], *products])
        reusing = _reusing(self.body, products)
        first, xs, fixed = split(args, n, self.sequences)
        active = are_inexact(first)
        _, xs_wanted, fixed_wanted = split(wanted, n, self.sequences)

        def remembering(h: Algebra, *state: Data) -> Args:
            return saving.run(h, *state, *fixed)

        ys, history = split(self._like(g, remembering, first, xs), len(self.body.outputs))

        history, saved = split(history, n)

        def pullback(cotangents: Args) -> Args:
            last, rows = split(cotangents, n)
            start = instantiate_zeros(g, last, first, active)
            sums = [or_zeros(g, None, x) for x in select(fixed, fixed_wanted)]

            def back(h: Algebra, *state: Data) -> Args:
                sizes = len(start), len(sums), n + len(xs), len(saved)
                carry, totals, inputs, known, row = split(state, *sizes)
                inputs, flags = inputs + fixed, active + xs_wanted + fixed_wanted
                pull = vjp_flat(h, lambda k, *xs: reusing.run(k, *xs, *known), inputs, flags)[1]
                found = pull(unselect(carry, active) + unselect(row, are_present(rows)))
                found = instantiate_zeros(h, found, inputs, flags)
                carry, row, terms = split(found, len(start), sum(xs_wanted))
                return *carry, *map(h.add, totals, terms), *row

            sequences = history + xs + saved + select(rows, are_present(rows))
            results = bind_scan(g, back, start + sums, sequences, self.length, not self.reverse)
            carry, totals, stacks = split(results, len(start), len(sums))
            return (
                unselect(carry, active)
                + unselect(stacks, xs_wanted)
                + unselect(totals, fixed_wanted)
            )

        return ys, pullback

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        n = self.carried
        first, xs, fixed = split(args, n, self.sequences)
        d_first, d_xs, d_fixed = split(tangents, n, self.sequences)
        active = are_inexact(self.body.outputs)
        start = instantiate_zeros(g, d_first, first, active)

        def step(h: Algebra, *state: Data) -> Args:
            carry, d_carry, row, d_row = split(state, n, len(start), len(xs))
            d_inputs = unselect(d_carry, active[:n]) + unselect(d_row, are_present(d_xs)) + d_fixed
            ys, d_ys = jvp_flat(h, self.body.run, carry + row + fixed, d_inputs)
            d_ys = instantiate_zeros(h, d_ys, ys, active)
            return *ys[:n], *d_ys[: len(start)], *ys[n:], *d_ys[len(start) :]

        results = self._like(g, step, first + start, xs + select(d_xs, are_present(d_xs)))
        last, d_last, stacks, d_stacks = split(results, n, len(start), len(active) - n)
        return last + stacks, unselect(d_last + d_stacks, active)

    def batched_results(self, batched: Flags) -> list[bool]:
        n = self.carried
        carry = batched_carry(self.body, batched[:n], batched[n:])
        return carry + batched_outputs(self.body, [*carry, *batched[n:]])[n:]

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        n, size, results = self.carried, batch_size(args, batched), self.batched_results(batched)
        first, xs, fixed = split(args, n, self.sequences)
        first = [
            with_batch_axis(g, x, size) if flag and not has else x
            for x, flag, has in zip(first, results, batched)
        ]
        xs = [g.moveaxis(x, 0, 1) if flag else x for x, flag in zip(xs, batched[n:])]
        flags = [*results[:n], *batched[n:]]

        def step(h: Algebra, *state: Data) -> Args:
            return run_batched(h, self.body, (*state, *fixed), flags, size, results)

        last, stacks = split(self._like(g, step, first, xs), n)
        return (*last, *(g.moveaxis(y, 1, 0) if f else y for y, f in zip(stacks, results[n:])))

    def _like(self, g: Algebra, step: Flat, first: Args, xs: Args) -> Args:
        return bind_scan(g, step, first, xs, self.length, self.reverse)


def _worth_keeping(body: Program, carried: int) -> list[Var]:
    """The results of matrix products that cost far more to compute again than to store."""
    if not any(isinstance(h, Trace) and h.is_compiled for h in running()):
        return []
    room = _MOST_KEPT * sum(int(x.type.size) for x in body.inputs[:carried])
    found: list[Var] = []
    uses = Counter(x for step in body.instructions for x in step.variables)
    for step in body.instructions:
        if isinstance(step.op, Matmul) and int(shape_of(step.args[0])[-1]) >= _SHORTEST_KEPT_SUM:
            room -= int(step.results[0].type.size)
            found += step.results if room >= 0 else ()
        elif step.op is ADD:  # with its bias, a product takes no more room
            for x in step.variables:
                if x in found and uses[x] == 1 and x.type == step.results[0].type:
                    found[found.index(x)] = step.results[0]
    return list(dict.fromkeys(found))


def _reusing(body: Program, products: list[Var]) -> Program:
    """`body`, with a further input for each product's value. DCE then removes that product."""
    known, steps = {y: Var(y.type) for y in products}, []
    for step in body.instructions:
        if (y := step.results[0]) in known:
            steps.append(replace(step, results=(unused := Var(y.type),)))
            step = replace(step, op=WITH_SLOPE_OF, args=(known[y], unused))
        steps.append(step)
    return Program([*body.inputs, *known.values()], steps, body.outputs) if known else body


def bind_scan(g: Algebra, step: Flat, first: Args, xs: Args, length: Dim, reverse: bool) -> Args:
    """Trace `step(algebra, *carry, *rows)` once, and bind the loop over it in `g`."""
    first = [g.astype(x, dtype_of(x)) for x in first]
    rows = [ArrayType(shape_of(x)[1:], dtype_of(x)) for x in xs]
    body, captured = stage_loop(step, [*map(strong_type, first), *rows], "scan")
    op = Scan(body, len(first), len(xs), length, reverse)
    return list(g.bind(op, *first, *xs, *captured))


def one_example_at_a_time(
    g: Algebra, op: Operation, args: Args, batched: Flags
) -> tuple[Data, ...]:
    """A batching rule that scans over the examples."""

    def example(h: Algebra, *rows: Data) -> Args:
        given = unselect(rows, batched)
        return list(h.bind(op, *(row if flag else x for x, row, flag in zip(args, given, batched))))

    return tuple(bind_scan(g, example, [], select(args, batched), batch_size(args, batched), False))
