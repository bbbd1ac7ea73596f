"""The times of the steps and of the events, and the time at which the run ends, as SciPy has them.

Nothing here has a derivative.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import INT, Data, shape_of
from algrad.algebra.operations.indexing import Scatter
from algrad.backends.plain import owner
from algrad.solvers.ode.control import RUNNING, Control, Cursor
from algrad.solvers.ode.system import System, either, fixed
from algrad.solvers.scalar_roots import brent

_TOLERANCE = 4 * np.finfo(float).eps


class Event(NamedTuple):
    """`function` has one rate, whose zeros are the event. It ends the run on its `last` time."""

    function: System
    direction: float
    last: int | None


class TimeLog(NamedTuple):
    """The first of some times. The last slot always takes the overflow, so it has the latest."""

    count: Data
    times: Data

    def appended(self, t: Data, happened: Data = np.True_) -> TimeLog:
        g = owner(*self, t, happened)
        slot = g.minimum(self.count, shape_of(self.times)[0] - 1)
        times = g.bind(
            Scatter(0), self.times, g.where(happened, t, g.getitem(self.times, slot)), slot
        )
        return TimeLog(self.count + g.astype(happened, INT), times)


class Survey(NamedTuple):
    cursor: Cursor
    end: Data
    ended_by: Data  # the index of an event, or -1
    steps: TimeLog
    events: list[TimeLog]
    levels: list[Data]  # of each event's function, at the cursor


def survey(
    control: Control, events: list[Event], parameters: list[list[Data]], slots: int
) -> Survey:
    """Run to the end, or to a terminal event. Each log has so many `slots`."""
    g, system, sign, problem = control.g, control.system, control.direction, control.problem

    def level(i: int, t: Data, y: Data) -> Data:
        return fixed(events[i].function(t, y, parameters[i]))

    def going(last: Survey) -> Data:
        is_due = (sign * last.end < sign * problem.end) | (last.cursor.steps == 0)
        return is_due & (last.ended_by < 0) & (last.cursor.status == RUNNING)

    def body(last: Survey) -> Survey:
        cursor, segment = control.advance(last.cursor, problem.settings.max_attempts)
        is_running, t = (
            cursor.status == RUNNING,
            sign * g.minimum(sign * cursor.time, sign * problem.end),
        )
        y = g.where(
            t == cursor.time, cursor.states[0][0], segment.state
        )  # unless the span is empty
        levels = [level(i, t, y) for i in range(len(events))]
        crossings, end, ended_by = [], t, last.ended_by
        for i, (event, log, a, b) in enumerate(zip(events, last.events, last.levels, levels)):
            crosses = _crosses(a, b, event.direction) & is_running

            def along(t: Data, i: int = i) -> Data:
                return level(i, t, control.stepper.interpolate(segment, t))

            root = system.cond(g, crosses, lambda: _root(system, along, last.end, t), lambda: t)
            crossings.append((root, crosses))
            if event.last is not None:
                is_first = (ended_by < 0) | (sign * root < sign * end)
                ends = crosses & (log.count + 1 >= event.last) & is_first
                end, ended_by = either(ends, (root, np.int64(i)), (end, ended_by))
        logs = [
            log.appended(root, crosses & _precedes(sign * root, i, sign * end, ended_by))
            for i, (log, (root, crosses)) in enumerate(zip(last.events, crossings))
        ]
        return Survey(cursor, end, ended_by, last.steps.appended(end, is_running), logs, levels)

    empty = TimeLog(np.int64(0), g.full((slots,), 0))
    levels = [level(i, problem.start, problem.state) for i in range(len(events))]
    steps, logs = empty.appended(problem.start), [empty] * len(events)
    first = Survey(control.start(), problem.start, np.int64(-1), steps, logs, levels)
    return system.loop(g, going, body, first)


def _crosses(before: Data, after: Data, direction: float) -> Data:
    up, down = (before <= 0) & (after >= 0), (before >= 0) & (after <= 0)
    return reduce(lambda a, b: a | b, [up] * (direction >= 0) + [down] * (direction <= 0))


def _precedes(root: Data, i: int, end: Data, ended_by: Data) -> Data:
    """Whether an event counts. Of several at the very end, those after the terminal one do not."""
    return (ended_by < 0) | (root < end) | ((root == end) & (ended_by >= i))


def _root(system: System, f: Callable[[Data], Data], a: Data, b: Data) -> Data:
    """A zero of `f` between the ends of a step."""
    g = owner(a, b)
    if system.is_traced:
        root, _, _, is_found = brent(g, f, a, b, _TOLERANCE, _TOLERANCE, 200)
        return g.where(is_found, root, g.where(abs(f(a)) <= abs(f(b)), a, b))
    above = f(a) > 0
    if f(a) == 0:
        return a
    while (middle := (a + b) / 2) != a and middle != b:
        a, b = (middle, b) if (f(middle) > 0) == above else (a, middle)
    return b
