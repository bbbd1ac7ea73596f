"""Searches each step for a hidden jump of the rates that moves, and refuses the derivative."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.operation import Args, or_zeros
from algrad.algebra.operations.guard import Guard
from algrad.backends.drivers import jvp_flat
from algrad.backends.plain import owner
from algrad.control.scan import bind_scan
from algrad.solvers.hidden_jumps import (
    LEAST_OVERALL,
    bracket,
    follow_nudges,
    has_moved,
    is_at_switch,
    narrowed,
    nudged,
    refusal,
)
from algrad.solvers.ode.control import RUNNING, Control, Cursor
from algrad.solvers.ode.switches import Switches
from algrad.solvers.ode.system import fixed


class Evidence(NamedTuple):
    """The largest so far, for each rate and then for each of their derivatives that matters."""

    sizes: Data
    jumps: Data


class Search:
    """A kink is a jump of the slope, so a second derivative has the slopes searched too."""

    def __init__(self, control: Control, switches: Switches) -> None:
        self.control, self.system, self.g = control, control.system, control.g
        self._switches, self._suspects = switches, switches.suspects
        self._orders = control.order if control.depth else 1

    def start(self) -> Evidence:
        zeros = self.g.full((self._orders * shape_of(self.control.problem.state)[0],), 0)
        return Evidence(zeros, zeros)

    def _sample(self, xs: Data, t: Data, h: Data, y: Data, far: Data, parameters: Args) -> Data:
        """The rates and their derivatives in time, at shares `xs` of the line from `y` to `far`."""

        def series(order: int, x: Data) -> list[Data]:
            if order == 1:
                return [self.system(t + x * h, y + x * (far - y), parameters)]
            ys, slopes = jvp_flat(owner(x), lambda _, x: series(order - 1, x), [x], [1 / h])
            return [*ys, or_zeros(self.g, slopes[-1], ys[-1])]

        def row(g: Data, x: Data) -> Args:
            return fixed([g.concat(series(self._orders, x))])

        if not self.system.is_traced:
            return np.array([row(self.g, x)[0] for x in xs])
        return bind_scan(self.g, row, [], [xs], shape_of(xs)[0], False)[0]

    def step(self, so_far: Evidence, before: Cursor, after: Cursor) -> Evidence:
        g, parameters = self.g, self.control.problem.parameters
        t, h, y, far = (
            before.time,
            after.time - before.time,
            before.states[0][0],
            after.states[0][0],
        )

        def sample(xs: Data) -> Data:
            return self._sample(xs, t, h, y, far, parameters)

        first = bracket(sample, np.float64(0), np.float64(1), abs(t / h))
        sizes = g.max(g.where(abs(first.rows) < np.inf, abs(first.rows), 0.0), 0)
        sizes = g.maximum(so_far.sizes, sizes)
        floor = LEAST_OVERALL * sizes + 1e-13 * g.max(sizes)
        last = narrowed(sample, first, floor, lambda *loop: self.system.loop(g, *loop))
        jumps = last.jumps(floor)

        def unexplained() -> Data:
            if not self.system.is_traced:  # what it captures is out of reach
                return jumps
            moves = jumps > 0
            if follow_nudges(self._suspects):
                pairs = enumerate(zip(parameters, self.control.along[1:]), 1)
                others = [p if along is None else nudged(p, i) for i, (p, along) in pairs]
                shift = nudged(y, 0) - y
                if len(before.states) > 1:  # which tells what of the state depends on the inputs
                    is_fixed = (before.states[1][0] == 0) & (after.states[1][0] == 0)
                    shift = g.where(is_fixed, 0.0, shift)
                rows = self._sample(last.ends, t, h, y + shift, far + shift, others)
                moves = has_moved(jumps, rows)
            if (seen := self._switches).margins(t, y):
                moves = moves & ~is_at_switch(
                    lambda x: seen.margins(t + x * h, y + x * (far - y)), first, last
                )
            return g.where(moves, jumps, 0.0)

        found = self.system.cond(g, np.any(jumps > 0), unexplained, lambda: jumps)
        return Evidence(sizes, g.maximum(so_far.jumps, found))

    def conclude(self, evidence: Evidence, cursor: Cursor) -> None:
        """Raise if a jump was found that the solution can feel."""
        g, (sizes, jumps) = self.g, evidence
        span, atol = (
            abs(cursor.time - self.control.problem.start),
            g.min(self.control.settings.atol),
        )
        is_felt = (jumps > LEAST_OVERALL * sizes) & (jumps * span > atol)
        error = refusal(
            "the rates jump" if self._orders == 1 else "the rates or their slopes jump",
            self._suspects,
            "end the run there, and start another with the rates of the other side",
        )
        g.bind(Guard(error), ~(np.any(is_felt) & (cursor.status == RUNNING)))
