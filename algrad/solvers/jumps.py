"""The jumps of an integrand that move with its parameters.

Each adds its height times its speed to the integral's derivative, and differentiating under the
integral sign misses that. A kink is a jump of the first derivative, and so adds to the second.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from algrad.algebra.arraytype import FLOAT, Data, broadcast_shapes, shape_of
from algrad.algebra.operation import Args, Elementwise, Flags, Operation, or_zeros
from algrad.algebra.operations.arithmetic import FLOOR_DIVIDE
from algrad.algebra.operations.conversion import Astype, StopGradient
from algrad.algebra.program import Instruction, Program, Var
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import peek
from algrad.backends.drivers import vjp_flat
from algrad.backends.plain import owner
from algrad.control.scan import Scan
from algrad.control.staged import select, stage
from algrad.errors import UnsupportedError
from algrad.shapes.sizes import Dim
from algrad.solvers.closure import Kernel
from algrad.solvers.hidden_jumps import (
    LEAST_OVERALL,
    bracket,
    follow_nudges,
    has_moved,
    is_at_switch,
    may_hide,
    narrowed,
    nudged,
    refusal,
)
from algrad.solvers.implicit import as_root
from algrad.solvers.quadpack import Samples
from algrad.solvers.slopes import with_slope_of
from algrad.solvers.straight_line import (
    COMPARISONS,
    DIVISIONS,
    RANKINGS,
    ROUNDINGS,
    is_switch,
    straight_line,
)

_MOST_JUMPS = 10_000
_UNDEFINED = 0.5  # stands for a level of NaN, since all others are whole numbers
ON_T, ON_PARAMETERS, ON_BOTH = 1, 2, 3  # what a variable depends on


def _margin(g: Algebra, op: Operation, *args: Data) -> tuple[Data, Data]:
    """A smooth function that passes a fixed value where `op` jumps, and a level that changes there.

    The level rounds as `op` does, so that the two change between the same pair of floats.
    """
    name, x = op.name, args[0]
    if name in ROUNDINGS or type(op) is Astype:
        return x, g.bind(op, x)
    if name in ("floor_divide", "remainder"):
        return g.divide(*args), g.bind(FLOOR_DIVIDE, *args)
    if name == "fmod":
        return g.divide(*args), np.rint((x - g.bind(op, *args)) / args[1])
    if name in COMPARISONS:
        x = g.subtract(*args)
    elif name == "searchsorted":
        x = g.subtract(g.expand_dims(g.flat(x), 1), g.flat(args[1]))
    elif name in RANKINGS:
        x = g.subtract(g.expand_dims(g.flat(x), 1), g.flat(x))
    return x, g.sign(x)


def switch_of(g: Algebra, op: Operation, args: Args) -> list[Data] | None:
    """The margins and the levels of an operation that may jump, as two vectors."""
    if not is_switch(op, args):
        return None
    return [g.astype(g.flat(x), FLOAT) for x in _margin(g, op, *args)]


def margins_of(g: Algebra, program: Program, args: Args, sources: list[int]) -> Args:
    """All the margins and all the levels of straight-line code, or nothing if it has none."""
    found = _Switches(g)
    found.run(program, args, sources)
    return [g.concat(found.margins), g.concat(found.levels)] if found.margins else []


def with_offsets(g: Algebra, program: Program, args: Args, sources: list[int], by: Data) -> Args:
    """The outputs, with each switch set as it would be if its margin were greater `by` so much."""
    return _Switches(g, by).run(program, args, sources)[0]


class _Switches:
    """Runs a program, and gathers the margins of the steps that depend on `t` and a parameter."""

    def __init__(self, g: Algebra, offsets: Data = None) -> None:
        self.g, self.margins, self.levels = g, list[Data](), list[Data]()
        self._offsets = offsets  # of the margins that are still to come

    def _offset(self, op: Operation, args: Args, size: Dim) -> Args:
        g, (x, *others) = self.g, args
        offset, self._offsets = self._offsets[:size], self._offsets[size:]
        if not isinstance(op, Elementwise) or op.name == "arctan2":
            return args
        offset = g.reshape(offset, broadcast_shapes(*map(shape_of, args)))
        is_division = op.name in DIVISIONS
        return g.add(x, g.multiply(offset, *others) if is_division else offset), *others

    def run(self, program: Program, args: Args, sources: list[int]) -> tuple[Args, list[int]]:
        values, known = dict(zip(program.inputs, args)), dict(zip(program.inputs, sources))

        def read(xs: Args) -> tuple[Args, list[int]]:
            pairs = [(values[x], known[x]) if type(x) is Var else (x, 0) for x in xs]
            return [x for x, _ in pairs], [source for _, source in pairs]

        for step in program.instructions:
            ys, found = self._step(step.op, step.several, *read(step.args))
            values.update(zip(step.results, ys))
            known.update(zip(step.results, found))
        return read(program.outputs)

    def _step(
        self, op: Operation, several: bool, args: Args, sources: list[int]
    ) -> tuple[Args, list[int]]:
        g, source = self.g, _source(op, sources)
        if source == ON_BOTH and (found := switch_of(g, op, args)):
            self.margins.append(found[0])
            self.levels.append(found[1])
            if self._offsets is not None:
                args = self._offset(op, args, shape_of(found[0])[0])
        elif source == ON_BOTH and (op.name == "discrete_quantile" or _hides_switch(op, sources)):
            raise UnsupportedError(
                f"the integrand may jump inside {op.name}, where the place cannot be found",
                "Write a scan as a Python loop, or use ag.stop_gradient on what only decides.",
            )
        y = g.bind(op, *args)
        ys = y if several else [y]
        return ys, [source] * len(ys)


def _source(op: Operation, sources: list[int]) -> int:
    source = int(np.bitwise_or.reduce([0, *sources]))
    return source & ON_T if type(op) is StopGradient else source


def suspects_in(program: Program, sources: list[int], with_kinks: bool) -> list[Instruction]:
    """The steps of straight-line code that may hide a jump which moves."""
    known, found = dict(zip(program.inputs, sources)), []
    for step in program.instructions:
        source = _source(step.op, [known[x] for x in step.variables])
        known.update(dict.fromkeys(step.results, source))
        if source == ON_BOTH and may_hide(step, with_kinks):
            found.append(step)
    return found


def switches_in(program: Program, sources: list[int]) -> Program:
    """A program of the same inputs, which gives the margins and the levels if there are any."""
    types = [x.type for x in program.inputs]
    return stage(lambda g, *args: margins_of(g, program, args, sources), types, "a solver")[0]


def _hides_switch(op: Operation, sources: list[int]) -> bool:
    """Whether `op` is a scan whose body has a step that may jump."""
    if type(op) is not Scan:
        return False
    sources = [ON_BOTH] * op.carried + sources[op.carried :]
    return bool(switches_in(straight_line(op.body), sources).outputs)


class Jumps:
    """The switches of an integrand that the `active` parameters move, and its suspect steps."""

    def __init__(self, integrand: Kernel, active: Flags) -> None:
        self._integrand, self._active = integrand, active
        program = straight_line(integrand.program)
        sources = [ON_T, *(ON_PARAMETERS * bool(flag) for flag in active)]
        # This gives the margins, and levels that stay the same between two jumps.
        self._switches = Kernel(switches_in(program, sources))
        self._suspects = suspects_in(program, sources, False)
        if self._suspects:  # a switch at a fixed place explains a jump too
            self._in_sight = Kernel(switches_in(program, [ON_BOTH, *sources[1:]]))

    def __bool__(self) -> bool:
        return bool(self._switches.program.outputs or self._suspects)

    @np.errstate(all="ignore")
    def cotangents(
        self, g: Algebra, nodes: Data, parameters: Args, height: Callable[[Data], Data]
    ) -> Args:
        """The terms for the active parameters, from the jumps of `height` between the nodes."""
        totals = [or_zeros(g, None, p) for p in select(parameters, self._active)]
        numbers = list(map(peek, parameters))
        if self._suspects and len(nodes):
            self._refuse_hidden(nodes, numbers)
        for left, right, i, t in self._located(nodes, numbers):

            def place(h: Algebra, *ps: Data, i: int = i, t: float = t) -> Args:
                def margin(t: Data) -> Data:
                    return self._switches.program.run(owner(t, *ps), t, *ps)[0][i]

                level = peek(margin(t))
                return as_root(lambda t: [margin(t) - level], [t], "quad, for a jump,", True)

            (moving,), pullback = vjp_flat(g, place, parameters, self._active)
            drop = height(with_slope_of(left, moving)) - height(with_slope_of(right, moving))
            terms = select(pullback([drop]), self._active)
            totals = [x if term is None else g.add(x, term) for x, term in zip(totals, terms)]
        return totals

    def _nudged(self, parameters: Args) -> Args:
        pairs = enumerate(zip(parameters, self._active))
        return [nudged(p, i) if flag else p for i, (p, flag) in pairs]

    def _refuse_hidden(self, nodes: Data, parameters: Args) -> None:
        others = self._nudged(parameters)
        sample, moved = (Samples(self._integrand, ps).rows for ps in (parameters, others))
        points = np.unique([*nodes[::4], nodes[-1]])
        # A mean that is weighted by area, since the largest value may be beside a pole.
        sizes = np.nan_to_num(abs(sample(points)), posinf=0)
        areas = sizes * np.gradient(points)[:, None] if len(points) > 1 else sizes
        sizes = np.nan_to_num((areas * sizes).sum(0) / areas.sum(0))
        floor, pending = LEAST_OVERALL * sizes + 1e-13 * sizes.max(), list(pairwise(points))
        for count, (left, right) in enumerate(pending):
            first = bracket(sample, left, right - left, max(abs(left), abs(right)))
            last = narrowed(sample, first, floor, _repeat)
            if not (jumps := last.jumps(floor)).any():
                continue
            is_seen = bool(self._in_sight.program.outputs) and is_at_switch(
                lambda t: self._in_sight(t, *parameters), first, last
            )
            if not is_seen and (
                not follow_nudges(self._suspects)
                or has_moved(jumps, moved(last.ends))[jumps > 0].any()
            ):
                raise refusal(
                    "the integrand of quad, or a derivative of it, jumps",
                    self._suspects,
                    "split the integral there, with the place as a limit of both parts",
                )
            if count > len(points) + 2 * _MOST_JUMPS:
                raise _too_many()
            pending += [(left, last.ends[0]), (last.ends[1], right)]

    def _located(self, nodes: Data, parameters: Args) -> Iterator[tuple[Data, Data, int, Data]]:
        """For each jump: a point on either side, which margin it is, and where that is smooth."""

        def levels(t: Data, parameters: Args = parameters) -> Data:
            return np.nan_to_num(self._switches(t, *parameters)[1], nan=_UNDEFINED)

        # A node is often a round number, where a margin may touch zero and not cross it.
        points = [*nodes[:1], *(nodes[:-1] + 0.382 * np.diff(nodes)), *nodes[-1:]]
        count, points = 0, points if self._switches.program.outputs else []
        for (left, before), (end, last) in pairwise((t, levels(t)) for t in points):
            resolution = np.spacing(max(abs(left), abs(end)))
            while not np.array_equal(before, last):
                right, after = end, last
                while right - left > resolution:
                    if np.array_equal(level := levels(middle := (left + right) / 2), before):
                        left = middle
                    else:
                        right, after = middle, level
                is_defined = (before != _UNDEFINED) & (after != _UNDEFINED)
                i = int(np.argmax((before != after) * (1 + is_defined)))
                # A margin is also undefined outside its branch, whose edge may be at a fixed place.
                others = parameters if is_defined[i] else self._nudged(parameters)
                if is_defined[i] or levels(left, others)[i] == levels(right, others)[i]:
                    # A margin such as `x - max(x)` is flat on the side where it is zero.
                    yield left, right, i, left if before[i] else right
                left, before, count = right, after, count + 1
                if count > _MOST_JUMPS:
                    raise _too_many()


def _too_many() -> UnsupportedError:
    return UnsupportedError(
        f"the integrand of quad has over {_MOST_JUMPS:,} jumps or kinks that move",
        "Smooth it, or integrate it in pieces.",
    )


def _repeat(test: Callable[[Data], Data], body: Callable[[Data], Data], state: Data) -> Data:
    while test(state):
        state = body(state)
    return state
