"""Reverse mode on a program, with a tape for what its loops and branches must remember.

Other operations use their own `vjp`. An array that a loop only reads has one running total of
cotangents, which is passed down through the nested loops, so each read costs O(1) on the way back.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args, Flags, or_zeros
from algrad.algebra.program import Instruction, Program, Var, eliminate_dead_code
from algrad.algebra.protocols import Algebra
from algrad.backends.graph.nodes import Node
from algrad.backends.graph.sweep import Sweep, rule_terms
from algrad.backends.plain import Running
from algrad.backends.trace import Trace
from algrad.compiler.passes.tapes import residuals
from algrad.compiler.passes.tapes.analysis import (
    counter_strides,
    varied_carry,
    varied_variables,
    with_counter,
)
from algrad.compiler.passes.tapes.operations import HEIGHT, Pop, Push, Tape
from algrad.control.cond import Cond, bind_cond
from algrad.control.staged import select, split, unselect
from algrad.control.while_loop import WhileLoop, bind_while_loop
from algrad.errors import UsageError

_SMALL = 16  # elements. A loop's caller may be asked to keep an array of this size for it.
_BELOW = object()  # in a taped instruction, stands for the height of the tape before it


class Halves(NamedTuple):
    """A program and its backward pass. Each takes the tape's height first, and gives it first.

    `backward` goes on to take the seeds, the totals so far, and the inputs at `used`.
    """

    forward: Program
    backward: Program
    used: list[int]


def halves(reversal: Reversal, seeded: Flags, wanted: Flags, given: Flags, free: Flags) -> Halves:
    """The two halves of the program. `given` says which wanted inputs come with a total."""
    program, tape = reversal.program, reversal.tape
    seeds = [Var(of.with_shape(of.shape)) for of in select(program.output_types, seeded)]
    totals = [Var(x.type.with_shape(x.shape)) for x in select(program.inputs, given)]
    top, cotangents = reversal.run(seeded, seeds, wanted, unselect(totals, select(given, wanted)))
    rest = eliminate_dead_code(Program([], reversal.backward, [top, *cotangents]))
    needed = {x for step in rest.instructions for x in step.variables} & reversal.variables()
    needed |= reversal.variables().intersection(x for x in cotangents if type(x) is Var)
    saved, again = residuals.choose(
        reversal.program, needed, set(select(program.inputs, free)), reversal.stable_inputs
    )
    forward, last = reversal.forward(below := Var(HEIGHT))
    above = reversal.top
    if saved:
        forward.append(Instruction(Push(tape), [last, *saved], (last := Var(HEIGHT),)))
        pop = Pop(tape, [x.type for x in saved])
        again.insert(0, Instruction(pop, [above := Var(HEIGHT)], (reversal.top, *saved), True))
    read = needed.union(*(step.variables for step in again)).difference(saved)
    used = [i for i, x in enumerate(program.inputs) if x in read]
    inputs = [above, *seeds, *totals, *(program.inputs[i] for i in used)]
    return Halves(
        Program([below, *program.inputs], forward, [last, *program.outputs]),
        Program(inputs, again + rest.instructions, rest.outputs),
        used,
    )


class Reversal:
    """The backward pass of one program, as instructions that read the program's own variables."""

    def __init__(self, tape: Tape, program: Program, varied: Flags, stable: Flags) -> None:
        steps = [with_counter(x) if type(x.op) is WhileLoop else x for x in program.instructions]
        self.tape, self.program = tape, Program(program.inputs, steps, program.outputs)
        self.stable_inputs = set(select(program.inputs, stable))
        self._stable = residuals.recomputable(self.program, self.stable_inputs)
        varied_ones = varied_variables(self.program, varied)
        self._nodes = {x: Node(None, (), (), None, x.shape, x.dtype) for x in varied_ones}
        self._taped: dict[Instruction, Instruction] = {}
        self.top, self._g = Var(HEIGHT), Trace()  # `top` is the height where the pass starts
        self.backward, self._sweep = self._g.instructions, Sweep(self._g)

    def variables(self) -> set[Var]:
        return {*self.program.inputs, *(y for x in self.program.instructions for y in x.results)}

    @np.errstate(all="ignore")
    def run(self, seeded: Flags, seeds: Args, wanted: Flags, totals: Args) -> tuple[Var, Args]:
        """Record the pass. Return the height after it, and the totals of the wanted inputs."""
        g, inputs = self._g, select(self.program.inputs, wanted)
        with Running(g):
            self._height = g.wrap(self.top)
            self._add(select(self.program.outputs, seeded), self._values(seeds))
            self._add(inputs, self._values(totals))
            for step in reversed(self.program.instructions):
                cotangents = [self._take(y) for y in step.results]
                if any(c is not None for c in cotangents):
                    _RULES.get(type(step.op), Reversal._operation)(self, step, cotangents)
            program, captured = g.program([self._height, *map(self._total, inputs)])
        if captured:
            raise UsageError("a derivative rule uses a value that is not its argument")
        return program.outputs[0], program.outputs[1:]

    def forward(self, height: Data) -> tuple[list[Instruction], Data]:
        """The program's instructions with their loops and branches taped, and the last height."""
        steps = []
        for step in self.program.instructions:
            if taped := self._taped.get(step):
                step = replace(taped, args=[height if x is _BELOW else x for x in taped.args])
                height = step.results[0]
            steps.append(step)
        return steps, height

    def _values(self, xs: Args) -> list[Data]:
        return [self._g.wrap(x) if type(x) is Var else x for x in xs]

    def _has(self, xs: Args, among: Data) -> list[bool]:
        return [type(x) is Var and x in among for x in xs]

    def _add(self, xs: Args, terms: Args) -> None:
        for x, term, is_varied in zip(xs, terms, self._has(xs, self._nodes)):
            if is_varied and term is not None:
                self._sweep.add(self._nodes[x], term)

    def _take(self, x: Data) -> Data:
        return self._sweep.totals.pop(self._nodes.get(x), None) if type(x) is Var else None  # type: ignore[arg-type]

    def _total(self, x: Data) -> Data:
        return self._g.astype(or_zeros(self._g, self._take(x), x), x.dtype)

    def _are_stable(self, xs: Args) -> list[bool]:
        return [type(x) is not Var or x in self._stable for x in xs]

    def _operation(self, step: Instruction, cotangents: Args) -> None:
        parents = [self._nodes.get(x) if type(x) is Var else None for x in step.args]
        ys = tuple(self._values(step.results))
        node = Node(
            step.op, parents, self._values(step.args), ys if step.several else ys[0], (), None
        )
        node.pullback = None
        seed = tuple(cotangents) if step.several else cotangents[0]
        count = len(self.backward)
        self._add(step.args, rule_terms(self._g, node, seed, False))
        for made in self.backward[count:]:
            made.location = step.location

    def _tape(self, step: Instruction, op: Data, args: Args) -> None:
        self._taped[step] = replace(step, op=op, args=args, results=(Var(HEIGHT), *step.results))

    def _loop(self, step: Instruction, cotangents: Args) -> None:
        op: Data = step.op
        (first, _, fixed), n = op.parts(step.args), len(step.results)
        summed = self._has(fixed, self._nodes)
        active = varied_carry(op.body, self._has(first, self._nodes), summed)
        strides = counter_strides(op.body)
        counted = [i in strides for i in range(n)]
        is_small = [np.prod(np.shape(x)) <= _SMALL for x in fixed]
        stable = counted + [a or b for a, b in zip(is_small, self._are_stable(fixed))]
        body = Reversal(self.tape, op.body, active + summed, stable)
        given, free = [False] * n + summed, counted + [True] * len(fixed)
        forward, backward, used = halves(body, active, active + summed, given, free)
        test = Program([Var(HEIGHT), *op.test.inputs], op.test.instructions, op.test.outputs)
        self._tape(step, WhileLoop(test, forward), [_BELOW, *step.args])

        def going(h: Algebra, top: Data, counter: Data, *_: Data) -> Args:
            return [h.not_equal(counter, *self._values(select(first, counted)[:1]))]

        def back(h: Algebra, top: Data, *state: Data) -> Args:
            counters = [h.subtract(x, stride) for x, stride in zip(state, strides.values())]
            inputs = unselect(counters, counted) + self._values(fixed)
            top, *found = backward.run(h, top, *state[len(strides) :], *(inputs[i] for i in used))
            return top, *counters, *found

        seeds = [
            or_zeros(self._g, c, y) for c, y in select(list(zip(cotangents, step.results)), active)
        ]
        start = [self._height, *self._values(select(step.results, counted)), *seeds]
        start += map(self._total, select(fixed, summed))
        self._height, *found = bind_while_loop(self._g, going, back, start)
        self._add(select(first, active) + select(fixed, summed), found[len(strides) :])

    def _branch(self, step: Instruction, cotangents: Args) -> None:
        op: Data = step.op
        test, sides = step.args[0], list(split(step.args[1:], len(op.if_true.inputs)))
        varied = list(dict.fromkeys(select(step.args, self._has(step.args, self._nodes))))
        totals = {x: total for x in varied if (total := self._take(x)) is not None}
        seeded, seeds = (
            [c is not None for c in cotangents],
            [c for c in cotangents if c is not None],
        )

        def side(program: Program, args: Args) -> tuple[Program, Data]:
            wanted, stable = self._has(args, self._nodes), self._are_stable(args)
            # If an operand is given twice, its total goes in with the first.
            given = [
                flag and not any(y is x for y in args[:i])
                for i, (x, flag) in enumerate(zip(args, self._has(args, totals)))
            ]
            reversal = Reversal(self.tape, program, wanted, stable)
            forward, backward, used = halves(reversal, seeded, wanted, given, stable)

            def back(h: Algebra) -> Args:
                inputs = [
                    *(totals[x] for x in select(args, given)),
                    *self._values([args[i] for i in used]),
                ]
                top, *terms = backward.run(h, self._height, *seeds, *inputs)
                found: dict[Var, Data] = {}
                for x, term in zip(select(args, wanted), terms):
                    found[x] = h.add(found[x], term) if x in found else term
                return top, *(or_zeros(h, found.get(x, totals.get(x)), x) for x in varied)

            return forward, back

        (a, a_back), (b, b_back) = map(side, (op.if_true, op.if_false), sides)
        self._tape(step, Cond(a, b), [test, _BELOW, *sides[0], _BELOW, *sides[1]])
        (chosen,) = self._values([test])
        self._height, *found = bind_cond(self._g, chosen, a_back, b_back)
        self._add(varied, found)


_RULES: dict[type, Data] = {WhileLoop: Reversal._loop, Cond: Reversal._branch}
