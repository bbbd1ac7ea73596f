"""Functions that bring their own derivatives. They are traced only when a program needs them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data, Namespace, type_of
from algrad.algebra.operation import Args, Call, Flags, Operation, Pullback, batch_size, or_zeros
from algrad.algebra.program import Program
from algrad.algebra.protocols import Algebra
from algrad.algebra.trees import Tree
from algrad.backends.batch import Batch
from algrad.backends.drivers import Flat, run_under, vjp_flat, vmap_flat
from algrad.backends.eval import Eval
from algrad.backends.graph.transposes import transposing
from algrad.backends.interpreter import captured_value_error
from algrad.control.staged import are_inexact, are_present, select, split, stage, unselect


@dataclass(eq=False)
class Custom(Call):
    """`primal` and the rules take an algebra first. Arguments past `arity` were captured."""

    primal: Flat = field(repr=False)
    arity: int
    label: str = field(default="", kw_only=True)  # the name of the user's function
    # How many of the first arguments the rules differentiate, if not all `arity` of them.
    differentiated: int | None = field(default=None, kw_only=True, repr=False)
    program: Program | None = field(default=None, kw_only=True)

    has_type_rule: ClassVar[bool] = False

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        return self.expand(Eval(xp), *args)

    def expand(self, g: Algebra, *args: Data) -> tuple[Data, ...]:
        return tuple((self.program.run if self.program else self.primal)(g, *args))

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        assert self.program is not None
        return tuple(self.program.output_types)

    def staged(self, args: Args) -> tuple[Operation, Args]:
        if self.program:
            return self, args
        program, captured = stage(self.primal, [type_of(x) for x in args], "jit")
        return replace(self, program=program), (*args, *captured)

    def _batched_primal(self, args: Args, batched: Flags) -> Flat:
        size = batch_size(args, batched)
        return lambda h, *xs: vmap_flat(h, self.expand, xs, batched, size)

    def _refuse_closure(self, active: Flags) -> None:
        if any(active[self.arity if self.differentiated is None else self.differentiated :]):
            raise captured_value_error(self)


@dataclass(eq=False)
class CustomVjp(Custom):
    forward: Callable[..., tuple[Args, Tree]] = field(repr=False)  # results and residuals
    backward: Callable[[Algebra, Tree, Args], Args] = field(repr=False)

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        self._refuse_closure(wanted)
        ys, residuals = self.forward(g, *args[: self.arity])
        captured = [None] * (len(args) - self.arity)

        def pullback(cotangents: Args) -> Args:
            filled = [or_zeros(g, c, y) for c, y in zip(cotangents, ys)]
            return [*self.backward(g, residuals, filled), *captured]

        return ys, pullback

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        """The backward rule is linear in its cotangents, so its own transpose is forward mode."""
        ys, pullback = self.linearize(g, args, are_present(tangents))
        zeros = [or_zeros(g, None, y) for y in ys]
        with transposing(self):
            transpose = vjp_flat(g, lambda h, *cs: pullback(cs), zeros, are_inexact(ys))[1]
        return ys, transpose(tangents)

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        size, flags = batch_size(args, batched), batched[: self.arity]

        def forward(h: Algebra, *xs: Data) -> tuple[Args, Tree]:
            layout: list[Data] = []

            def flat(b: Algebra, *example: Data) -> Args:
                ys, residuals = self.forward(b, *example)
                leaves, structure = trees.flatten(residuals)
                layout[:] = len(ys), structure
                return *ys, *leaves

            batch = Batch(h)
            inputs = [batch.wrap(x, True) if flag else x for x, flag in zip(xs, flags)]
            data, links = run_under(batch, flat, inputs)
            n, structure = layout
            ys = vmap_flat(h, lambda b, *ys: ys, data[:n], are_present(links[:n]), size)
            return ys, (data[n:], _ResidualLayout(structure, are_present(links[n:])))

        def backward(h: Algebra, residuals: Tree, cotangents: Args) -> Args:
            leaves, layout = residuals
            present: list[bool] = []

            def flat(b: Algebra, *example: Data) -> Args:
                saved, seeds = split(example, len(leaves))
                found = self.backward(b, trees.unflatten(layout.structure, saved), seeds)
                present[:] = are_present(found)
                return select(found, present)

            every = layout.batched + [True] * len(cotangents)
            found = unselect(vmap_flat(h, flat, (*leaves, *cotangents), every, size), present)
            return [c if flag or c is None else h.sum(c, 0) for c, flag in zip(found, flags)]

        primal = self._batched_primal(args, batched)
        op = replace(self, primal=primal, forward=forward, backward=backward, program=None)
        return g.bind(op, *args)


@dataclass
class _ResidualLayout:
    structure: trees.Structure
    batched: list[bool]


@dataclass(eq=False)
class CustomJvp(Custom):
    rule: Callable[[Algebra, Args, Args], tuple[Args, Args]] = field(repr=False)

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        self._refuse_closure(are_present(tangents))
        filled = [or_zeros(g, t, x) for t, x in zip(tangents, args[: self.arity])]
        return self.rule(g, args[: self.arity], filled)

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        """The rule is linear in its tangents, so reverse mode at zero gives its transpose."""

        def both(h: Algebra, *tangents: Data) -> Args:
            ys, d_ys = self.push_forward(h, args, tangents)
            return *ys, *d_ys

        zeros = [or_zeros(g, None, x) if flag else None for x, flag in zip(args, wanted)]
        with transposing(self):
            results, pullback = vjp_flat(g, both, zeros, wanted)
        n = len(results) // 2
        return results[:n], lambda cotangents: pullback([None] * n + list(cotangents))

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        size, flags = batch_size(args, batched), list(batched[: self.arity])

        def flat(b: Algebra, *example: Data) -> Args:
            ys, d_ys = self.rule(b, example[: self.arity], example[self.arity :])
            return *ys, *(or_zeros(b, t, y) for t, y in zip(d_ys, ys))

        def rule(h: Algebra, xs: Args, tangents: Args) -> tuple[Args, Args]:
            results = vmap_flat(h, flat, (*xs, *tangents), flags * 2, size)
            return results[: len(results) // 2], results[len(results) // 2 :]

        op = replace(self, primal=self._batched_primal(args, batched), rule=rule, program=None)
        return g.bind(op, *args)
