"""Discontinuities of the rates that move with the inputs, as in `if t < lag` or `if y[0] > limit`.

Steps of fixed sizes miss what such a switch adds to a derivative. So the step that crosses one
moves with it: the state flows on to the moving start of that step, and afterwards back to the fixed
end. Both flows have length zero, and change only derivatives. If the rates turn out to be smooth
there, the two cancel.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from algrad.algebra import uses
from algrad.algebra.arraytype import INT, Data, shape_of
from algrad.algebra.dispatch import contents_of
from algrad.algebra.operation import Args, Operation, or_zeros
from algrad.algebra.operations.accumulations import CUMSUM
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.indexing import Gather, Scatter
from algrad.algebra.program import Instruction, Program
from algrad.algebra.protocols import Algebra
from algrad.algebra.uses import Use
from algrad.algebra.value import Value
from algrad.backends.drivers import jvp_flat, run_under
from algrad.backends.eval import NUMPY
from algrad.backends.interpreter import Interpreter
from algrad.backends.plain import owner
from algrad.errors import UnsupportedError, UsageError, user_location
from algrad.solvers.hidden_jumps import may_hide
from algrad.solvers.jumps import (
    ON_BOTH,
    ON_PARAMETERS,
    ON_T,
    margins_of,
    suspects_in,
    switch_of,
    switches_in,
    with_offsets,
)
from algrad.solvers.ode.control import Control, Cursor
from algrad.solvers.ode.system import either, fixed
from algrad.solvers.straight_line import straight_line

_BISECTIONS = 24
_MOST_AT_ONCE = 8


class Crossing(NamedTuple):
    """The switches that one step crosses, in the first `count` places of each array."""

    count: Data
    switches: Data  # the index of each margin
    speeds: Data  # at the start of the step
    moves: Data  # over the step


_NONE = Crossing(np.int64(0), np.zeros(_MOST_AT_ONCE, INT), *np.zeros((2, _MOST_AT_ONCE)))


class Switches:
    """The switches of a traced system. Each has a margin, which is smooth, and a level."""

    def __init__(self, control: Control, program: Data = None) -> None:
        self.control, self.system, self.g = control, control.system, control.g
        self.parameters = control.problem.parameters
        self._program = program  # the rates, as straight-line code
        # A switch at a fixed time counts too, since it may coincide with one that moves.
        self._sources = [ON_BOTH, ON_BOTH, *[0] * len(self.parameters)]
        self.may_move, self.suspects = True, list[Instruction]()  # the steps that may hide a jump

    @staticmethod
    def of(control: Control) -> Switches:
        rates = control.system.rates
        if not isinstance(rates, Program):
            return _Untraced(control)
        # A kink that moves adds to the second derivative, as a jump does to the first.
        program = straight_line(rates, with_kinks := control.order > 1)
        sources = [ON_T, ON_BOTH, *(ON_PARAMETERS * (x is not None) for x in control.along[1:])]
        switches = Switches(control, program)
        switches.may_move = bool(switches_in(program, sources).outputs)
        if any(x is not None for x in control.along):
            switches.suspects = suspects_in(program, sources, with_kinks)
        return switches

    def blank(self, length: int) -> Crossing:
        return Crossing(*(self.g.full((length, *x.shape), 0, x.dtype) for x in _NONE))

    def margins(self, t: Data, y: Data, parameters: Args | None = None) -> Args:
        """The margins, and their levels."""
        args = [t, y, *(self.parameters if parameters is None else parameters)]
        return margins_of(owner(*args), self._program, args, self._sources)

    def _changes(self, t: Data, y: Data) -> Callable[[Data, Data], Data]:
        """Which levels are different at another point."""
        levels = self.margins(t, y)[1]
        return lambda t, y: _differ(levels, self.margins(t, y)[1])

    def _slopes(self, t: Data, y: Data, along: Args) -> Data:
        g = owner(t, y, *along)
        (margins,), (slopes,) = jvp_flat(
            g, lambda _, t, y, *ps: self.margins(t, y, ps)[:1], [t, y, *self.parameters], along
        )
        return or_zeros(g, slopes, margins)

    def _speeds(self, t: Data, y: Data) -> Data:
        along = [np.float64(1), self.system(t, y, self.parameters)]
        return self._slopes(t, y, along + [None] * len(self.parameters))

    def _jump(self, t: Data, y: Data, h: Data, far: Data) -> tuple[Data, Data]:
        """Whether the rates jump at the first switch on the line to `far`, and how far on it is."""
        g, changes = self.g, self._changes(t, y)

        def at(x: Data) -> tuple[Data, Data]:
            return t + x * h, g.where(x == 1, far, y + x * (far - y))

        def halve(carry: tuple[Data, Data, Data]) -> tuple[Data, Data, Data]:
            i, left, right = carry
            middle = (left + right) / 2
            return i + 1, *either(np.any(changes(*at(middle))), (left, middle), (middle, right))

        first = np.int64(0), np.float64(0), np.float64(1)
        _, left, right = self.system.loop(g, lambda x: x[0] < _BISECTIONS, halve, first)
        a, b, c, d = (fixed(self.system(*at(x), self.parameters)) for x in (0.0, left, right, 1.0))
        noise = 1e-2 * (abs(b - a) + abs(d - c)) + 1e-9 * (abs(b) + abs(c))
        is_felt = (
            abs(c - b) * abs(self.control.end - self.control.problem.start)
            > self.control.settings.atol
        )
        return np.any((abs(c - b) > noise) & is_felt), at(right)

    def crossed(self, before: Cursor, after: Cursor) -> Crossing:
        """The switches that a step crosses. Raises where the rule for them would be wrong."""
        g, t, y, h = self.g, before.time, before.states[0][0], after.time - before.time
        changes = self._changes(t, y)
        is_crossed = np.any(changes(after.time, after.states[0][0]))
        # A state that slides along a switch may be pushed back within each step.
        far = g.where(is_crossed, after.states[0][0], y + h * self.system(t, y, self.parameters))
        changed = changes(after.time, far)

        def examined() -> Crossing:
            (jumps, beyond), speeds = self._jump(t, y, h, far), self._speeds(t, y)
            moves = self.margins(after.time, far)[0] - self.margins(t, y)[0]
            heads = changed & (speeds * h * moves > 0)
            slides = np.any(heads & (speeds * self._speeds(*beyond) < 0))
            _refuse(jumps & slides, "the solution slides along a jump of the rates")
            # At a mere kink, a margin that barely moves would magnify the error of the step.
            counts = heads & is_crossed & (jumps | (abs(moves) < 10 * abs(speeds * h)))
            if len(before.states) > 1:
                probe = [None, before.states[1][0], *self.control.along[1:]]
                delays = self._slopes(t, y, probe) / speeds
                most, least = (g.max(g.where(counts, x, -np.inf)) for x in (delays, -delays))
                are_apart = most + least > 0.01 * (abs(most) + abs(least))
                are_many = g.sum(g.astype(counts, INT)) > _MOST_AT_ONCE
                reason = f"the rates jump at over {_MOST_AT_ONCE} separate switches at once"
                _refuse(jumps & are_many & are_apart, reason)
            ranks = g.bind(CUMSUM, g.astype(counts, INT))
            slots = g.expand_dims(np.arange(1, _MOST_AT_ONCE + 1), 1)
            is_in = counts & (ranks == slots) & (jumps | (slots == 1))
            columns = g.arange(shape_of(counts)[0]), speeds, moves
            taken = g.sum(g.astype(is_in, INT))
            return Crossing(taken, *(g.sum(g.where(is_in, x, 0), 1) for x in columns))

        return self.system.cond(g, np.any(changed), examined, lambda: _NONE)

    def _flowed(self, rates: Callable[[Data, Data], Data], t: Data, y: Data, delay: Data) -> Data:
        """The Taylor series of the solution, to the order of the derivative that is being taken."""

        def derivative(order: int, t: Data, y: Data) -> Data:
            slope = rates(t, y)
            if order == 1:
                return slope
            g, along = owner(t, y, slope), [np.float64(1), slope]
            found = jvp_flat(g, lambda _, *at: [derivative(order - 1, *at)], [t, y], along)[1]
            return or_zeros(g, found[0], slope)

        for k, term in enumerate([derivative(k + 1, t, y) for k in range(self.control.order)], 1):
            y = y + math.prod([delay] * k) / math.factorial(k) * term
        return y

    def _restarted(self, t: Data, y: Data, state: Args, parameters: Args) -> list[Data]:
        return [*self.control.stepper.start(t, y, parameters)[:2], *state[2:]]

    def to_crossing(
        self, crossing: Crossing, t: Data, state: list[Data], parameters: Args
    ) -> tuple[Data, list[Data]]:
        """The delay of the step's start, which is zero but for its derivatives, and that state.

        Switches that are crossed at once may yet move apart. So the state flows to each in turn,
        with the earlier ones already thrown.
        """
        g = owner(t, *state, *crossing)

        def to_next(carry: tuple[Data, Data, Data, Data]) -> tuple[Data, Data, Data, Data]:
            i, total, y, offsets = carry
            switch, speed, move = (g.bind(Gather(0), x, i) for x in crossing[1:])

            def rates(t: Data, y: Data) -> Data:
                args = [t, y, *parameters]
                return with_offsets(owner(*args), self._program, args, self._sources, offsets)[0]

            delay, there = np.float64(0), y
            for _ in range(self.control.order):  # each round of Newton's method gains an order
                margins = self.margins(t + total + delay, there, parameters)[0]
                margin = g.bind(Gather(0), margins, switch)
                delay = delay - (margin - fixed(margin)) / speed
                there = self._flowed(rates, t + total, y, delay)
            return i + 1, total + delay, there, g.bind(Scatter(0), offsets, move, switch)

        def moved() -> tuple[Data, list[Data]]:
            offsets = g.full(shape_of(self.margins(t, state[0], parameters)[0]), 0)
            first = np.int64(0), np.float64(0), state[0], offsets
            _, delay, y, _ = self.system.loop(g, lambda x: x[0] < crossing.count, to_next, first)
            return delay, self._restarted(t + delay, y, state, parameters)

        return self.system.cond(g, crossing.count > 0, moved, lambda: (np.float64(0), state))

    def back(
        self, crossing: Crossing, end: Data, delay: Data, state: list[Data], parameters: Args
    ) -> list[Data]:
        """The state at the fixed `end` of a step that was delayed."""

        def moved() -> list[Data]:
            y = self._flowed(
                lambda t, y: self.system(t, y, parameters), end + delay, state[0], -delay
            )
            return self._restarted(end, y, state, parameters)

        return self.system.cond(owner(end, delay, *state), crossing.count > 0, moved, lambda: state)


def _differ(a: Data, b: Data) -> Data:
    return (a < b) | (a > b)


def _refuse(test: Data, reason: str) -> None:
    error = UnsupportedError(
        f"{reason}, and algrad cannot differentiate that",
        "Smooth the switch, as with np.tanh. Or end the run at an event there, and start another.",
    )
    owner(test).bind(Guard(error), ~test)


class _Untraced(Switches):
    """The rule needs a time that has derivatives, so here a jump that moves is only refused."""

    def __init__(self, control: Control) -> None:
        super().__init__(control)
        self.suspects = self._watched(control.problem.start, control.problem.state).suspects

    def _changes(self, t: Data, y: Data) -> Callable[[Data, Data], Data]:
        before = self._watched(t, y).levels

        def changes(t: Data, y: Data) -> Data:
            pairs = zip_longest(before, self._watched(t, y).levels, fillvalue=np.zeros(0))
            return np.array([a.shape != b.shape or _differ(a, b).any() for a, b in pairs], bool)

        return changes

    def _watched(self, t: Data, y: Data) -> _Watch:
        watch = _Watch(NUMPY)
        run_under(
            watch, lambda _, t, y: [self.system(t, y, [])], [watch.wrap(t), watch.wrap(y, True)]
        )
        return watch

    def crossed(self, before: Cursor, after: Cursor) -> Crossing:
        t, y, end, far = before.time, before.states[0][0], after.time, after.states[0][0]
        if self._changes(t, y)(end, far).any():
            reason = "the rates jump at a moving switch, in a function that cannot be traced"
            _refuse(self._jump(t, y, end - t, far)[0], reason)
        return _NONE


class _Watch(Interpreter):
    """Gathers the levels of the switches that can move. A link marks what depends on the state."""

    def __init__(self, inner: Algebra) -> None:
        super().__init__(inner)
        self.levels: list[Data] = []
        self.suspects: list[Instruction] = []

    def apply(self, op: Operation, *args: Data) -> Data:
        data, links = self.unwrap(args)
        g, moves = owner(*data), any(links)
        if moves or any(map(_has_derivative, data)):
            if found := switch_of(g, op, data):
                self.levels.append(np.asarray(contents_of(found[1], uses.PEEK)))
            elif may_hide(step := Instruction(op, data, (), False, user_location()), False):
                self.suspects.append(step)
        y = g.bind(op, *data)
        is_linked = moves and op.differentiable and type(y) is not tuple
        return self.wrap(y, True) if is_linked else self.unlinked(y)

    def reveal(self, value: Value, use: Use) -> Data:
        return value.payload


def _has_derivative(x: Data) -> bool:
    try:
        contents_of(x, uses.ARRAY)
    except UsageError:
        return True
    return False
