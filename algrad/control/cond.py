"""A choice between two programs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from algrad.algebra.arraytype import ArrayType, Data, shape_of, type_of
from algrad.algebra.operation import Args, Flags, Pullback, batch_size
from algrad.algebra.program import Program
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import known_truth
from algrad.backends.drivers import Flat, jvp_flat, vjp_flat, vmap_flat
from algrad.control.batching import (
    any_of,
    batched_outputs,
    for_active_examples,
    is_total,
    run_batched,
    where_rows,
)
from algrad.control.staged import (
    Staged,
    are_inexact,
    instantiate_zeros,
    split,
    stage,
    strong_type,
    unselect,
)
from algrad.errors import ShapeError


@dataclass(eq=False)
class Cond(Staged):
    """Takes a boolean, the inputs of `if_true`, and those of `if_false`."""

    if_true: Program
    if_false: Program

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        return tuple(map(strong_type, self.if_true.outputs))

    def expand(self, g: Algebra, test: Data, *args: Data) -> tuple[Data, ...]:
        if (known := known_truth(test)) is None:
            return self._select(g, test, *args)
        return tuple(self._branch(known)(g, *args))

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
        return bind_cond(g, test, lambda h: run(h, if_true), lambda h: run(h, if_false))

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        def pullback(cotangents: Args) -> Args:
            def back(h: Algebra, branch: Flat) -> Args:
                found = (None, *vjp_flat(h, branch, args[1:], wanted[1:])[1](cotangents))
                return instantiate_zeros(h, found, args, wanted)

            return unselect(self._either(g, args[0], back), wanted)

        return g.bind(self, *args), pullback

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        active = are_inexact(self.if_true.outputs)

        def both(h: Algebra, branch: Flat) -> Args:
            ys, d_ys = jvp_flat(h, branch, args[1:], tangents[1:])
            return *ys, *instantiate_zeros(h, d_ys, ys, active)

        ys, d_ys = split(self._either(g, args[0], both), len(active))
        return ys, unselect(d_ys, active)

    def batched_results(self, batched: Flags) -> list[bool]:
        for_true, for_false = split(batched[1:], len(self.if_true.inputs))
        pairs = zip(
            batched_outputs(self.if_true, for_true), batched_outputs(self.if_false, for_false)
        )
        return [bool(batched[0]) or a or b for a, b in pairs]

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        test, size, results = args[0], batch_size(args, batched), self.batched_results(batched)
        if not batched[0]:

            def run(h: Algebra, branch: Flat) -> Args:
                return vmap_flat(h, branch, args[1:], batched[1:], size, results)

            return tuple(self._either(g, test, run))
        n = len(self.if_true.inputs)
        sides = (self.if_true, self.if_false), (test, g.logical_not(test))
        ys = map(partial(_run_masked, g), *sides, split(args[1:], n), split(batched[1:], n))
        return tuple(where_rows(g, test, a, b) for a, b in zip(*ys))


def _run_masked(g: Algebra, branch: Program, mask: Data, args: Args, batched: Flags) -> Args:
    """A branch's results for a batch. They are right for the examples in `mask`."""
    (size,) = shape_of(mask)

    def taken(h: Algebra) -> Args:
        safe = for_active_examples(h, branch, mask, args, batched)
        return run_batched(h, branch, safe, batched, size, [True] * len(branch.outputs))

    def skipped(h: Algebra) -> Args:
        return [h.full((size, *of.shape), 0, of.dtype) for of in branch.output_types]

    return taken(g) if is_total(branch) else bind_cond(g, any_of(g, mask), taken, skipped)


def bind_cond(g: Algebra, test: Data, if_true: Flat, if_false: Flat, operands: Args = ()) -> Args:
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
