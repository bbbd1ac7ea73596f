"""The jumps of an integrand that move with its parameters.

Each adds its height times its speed to the integral's derivative, and differentiating under the
integral sign misses that. A kink is a jump of the first derivative, and so adds to the second.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from algrad.algebra.arraytype import FLOAT, Data, broadcast_shapes, dtype_of, is_inexact, shape_of
from algrad.algebra.operation import Args, Elementwise, Flags, Operation, or_zeros
from algrad.algebra.operations.arithmetic import FLOOR_DIVIDE
from algrad.algebra.operations.conversion import Astype, StopGradient
from algrad.algebra.operations.guard import Guard
from algrad.algebra.program import Program, Var
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import peek
from algrad.backends.drivers import vjp_flat
from algrad.backends.plain import owner
from algrad.control.batching import is_total
from algrad.control.checkpoint import Checkpoint
from algrad.control.cond import Cond
from algrad.control.scan import Scan
from algrad.control.staged import select, stage
from algrad.errors import UnsupportedError
from algrad.shapes.sizes import Dim
from algrad.solvers.closure import Kernel
from algrad.solvers.implicit import as_root
from algrad.solvers.slopes import with_slope_of

_MOST_JUMPS = 10_000
ON_T, ON_PARAMETERS, ON_BOTH = 1, 2, 3  # what a variable depends on


def _margin(g: Algebra, op: Operation, *args: Data) -> tuple[Data, Data] | None:
    """A smooth function that passes a fixed value where `op` jumps, and a level that changes there.

    The level rounds as `op` does, so that the two change between the same pair of floats.
    """
    name, x = op.name, args[0]
    if name in ("floor", "ceil", "trunc", "rint") or (type(op) is Astype and op.dtype.kind in "iu"):
        return x, g.bind(op, x)
    if name in ("floor_divide", "remainder"):
        return g.divide(*args), g.bind(FLOOR_DIVIDE, *args)
    if name == "fmod":
        return g.divide(*args), np.rint((x - g.bind(op, *args)) / args[1])
    if name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
        x = g.subtract(*args)
    elif name == "searchsorted":
        x = g.subtract(g.expand_dims(g.flat(x), 1), g.flat(args[1]))
    elif name in ("argmax", "argmin", "argsort"):
        x = g.subtract(g.expand_dims(g.flat(x), 1), g.flat(x))
    elif name not in ("sign", "signbit", "arctan2"):
        return None
    return x, g.sign(x)


def switch_of(g: Algebra, op: Operation, args: Args) -> list[Data] | None:
    """The margins and the levels of an operation that may jump, as two vectors."""
    is_real = all(dtype_of(x).kind != "c" for x in args) and any(map(is_inexact, args))
    found = _margin(g, op, *args) if is_real else None
    return None if found is None else [g.astype(g.flat(x), FLOAT) for x in found]


def margins_of(g: Algebra, program: Program, args: Args, sources: list[int]) -> Args:
    """All the margins and all the levels of a program, or nothing if it has none."""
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
        is_division = op.name in ("floor_divide", "remainder", "fmod")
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
        g, source = self.g, int(np.bitwise_or.reduce([0, *sources]))
        if type(op) is Guard:
            return args, sources
        if type(op) is Checkpoint:
            return self.run(op.body, args, sources)
        if type(op) is Cond and _is_safe(op):
            n = 1 + len(op.if_true.inputs)
            a, _ = self.run(op.if_true, args[1:n], sources[1:n])
            b, _ = self.run(op.if_false, args[n:], sources[n:])
            return [g.where(args[0], *pair) for pair in zip(a, b)], [source] * len(a)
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
        return ys, [source & ON_T if type(op) is StopGradient else source] * len(ys)


def switches_in(program: Program, sources: list[int]) -> Program:
    """A program of the same inputs, which gives the margins and the levels if there are any."""
    types = [x.type for x in program.inputs]
    return stage(lambda g, *args: margins_of(g, program, args, sources), types, "a solver")[0]


def _hides_switch(op: Operation, sources: list[int]) -> bool:
    """Whether `op` is a scan whose body has a step that may jump."""
    if type(op) is not Scan:
        return False
    sources = [ON_BOTH] * op.carried + sources[op.carried :]
    return bool(switches_in(op.body, sources).outputs)


def _is_safe(op: Cond) -> bool:
    """Whether both branches can run at any point, so that the tests inside them can be seen."""
    return all(
        _is_safe(step.op)
        if type(step.op) is Cond
        else type(step.op) is Guard or is_total(Program([], [step], []))
        for branch in (op.if_true, op.if_false)
        for step in branch.instructions
    )


class Jumps:
    """`switches` gives the margins, and levels that stay the same between two jumps."""

    def __init__(self, switches: Program, active: Flags) -> None:
        self._switches, self._active = Kernel(switches), active

    @classmethod
    def of(cls, integrand: Program, active: Flags) -> Jumps | None:
        """None if no step of the integrand can jump at a place that the `active` ones move."""
        program = switches_in(integrand, [ON_T, *(ON_PARAMETERS * bool(flag) for flag in active)])
        return cls(program, active) if program.outputs else None

    @np.errstate(all="ignore")
    def cotangents(
        self, g: Algebra, nodes: Data, parameters: Args, height: Callable[[Data], Data]
    ) -> Args:
        """The terms for the active parameters, from the jumps of `height` between the nodes."""
        totals = [or_zeros(g, None, p) for p in select(parameters, self._active)]
        for left, right, i, t in self._located(nodes, list(map(peek, parameters))):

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

    def _located(self, nodes: Data, parameters: Args) -> Iterator[tuple[Data, Data, int, Data]]:
        """For each jump: a point on either side, which margin it is, and where that is smooth."""

        def levels(t: Data) -> Data:
            return np.nan_to_num(self._switches(t, *parameters)[1], nan=0.5)

        # A node is often a round number, where a margin may touch zero and not cross it.
        points = [*nodes[:1], *(nodes[:-1] + 0.382 * np.diff(nodes)), *nodes[-1:]]
        count = 0
        for (left, before), (end, last) in pairwise((t, levels(t)) for t in points):
            resolution = np.spacing(max(abs(left), abs(end)))
            while not np.array_equal(before, last):
                right, after = end, last
                while right - left > resolution:
                    if np.array_equal(level := levels(middle := (left + right) / 2), before):
                        left = middle
                    else:
                        right, after = middle, level
                i = int(np.flatnonzero(before != after)[0])
                # A margin such as `x - max(x)` is flat on the side where it is zero.
                yield left, right, i, left if before[i] else right
                left, before, count = right, after, count + 1
                if count > _MOST_JUMPS:
                    raise UnsupportedError(
                        f"the integrand of quad has over {_MOST_JUMPS:,} jumps or kinks that move",
                        "Smooth it, or integrate it in pieces.",
                    )
