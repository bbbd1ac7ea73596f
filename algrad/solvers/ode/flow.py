"""The solution at given times. Its derivatives are those of the accepted steps, at fixed sizes.

The steps run in chunks, which end at those times or when they are full. For a derivative, the
control first plans a chunk, and then the plan is followed. The backward pass stores only each plan
and the state at its start, and follows it again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, dtype_of, is_inexact, shape_of
from algrad.algebra.operations.indexing import Gather, Scatter
from algrad.algebra.trees import Tree
from algrad.backends.plain import owner
from algrad.solvers.ode.control import RUNNING, Control, Cursor
from algrad.solvers.ode.hidden import Search
from algrad.solvers.ode.steppers import Segment
from algrad.solvers.ode.switches import Switches
from algrad.solvers.ode.system import Problem, fixed
from algrad.solvers.slopes import with_slope_of

Record: TypeAlias = Callable[[Cursor, Segment, Data], Tree]
Position: TypeAlias = tuple[Cursor, Segment]
_Plan: TypeAlias = tuple[Cursor, Tree, Data]

_SHORTEST_CHUNK, _LONGEST_CHUNK = 16, 512  # steps
_PATIENCE = 10  # times as many attempts as the state alone may have, for its derivatives


class _Run(NamedTuple):
    cursor: Cursor
    written: Data
    rows: Tree
    deadline: Data


def flow(
    control: Control, problem: Problem, times: Data, stop: Data, record: Record
) -> tuple[Tree, Data, Cursor]:
    """`record(cursor, segment, t)` for each time, how many of them were reached, and the cursor.

    The `times` are in the order of the run, which ends at the step that reaches the last of them or
    `stop`. Any that lie outside the run are extrapolated. After a failure, the other rows are NaN.
    """
    g, system, sign, (size,) = control.g, control.system, control.direction, shape_of(times)
    # With the sign folded in, every run goes forward.
    goals = g.minimum(sign * fixed(times), sign * fixed(stop))
    patience = control.settings.max_attempts * (_PATIENCE if control.order else 1)
    chunks = _Planned(control, problem) if control.order else _Chunks(control)

    def goal(i: Data) -> Data:
        return g.bind(Gather(0), goals, g.minimum(i, size - 1))

    def body(run: _Run) -> _Run:
        cursor, segment = chunks.take(run.cursor, goal(run.written), run.deadline)
        reached = g.where(cursor.status == RUNNING, sign * cursor.time, np.nan)

        def is_passed(carry: tuple[Data, Tree]) -> Data:
            return (carry[0] < size) & (goal(carry[0]) <= reached)

        def write(carry: tuple[Data, Tree]) -> tuple[Data, Tree]:
            i, rows = carry
            found = record(cursor, segment, g.bind(Gather(0), times, i))
            return i + 1, _with_row(rows, i, found)

        written, rows = system.loop(g, is_passed, write, (run.written, run.rows))
        deadline = g.where(written == run.written, run.deadline, cursor.attempts + patience)
        return _Run(cursor, written, rows, deadline)

    def unwritten(row: Data) -> Data:
        return g.full((size, *shape_of(row)), np.nan if is_inexact(row) else 0, dtype_of(row))

    cursor = chunks.start()
    rows = trees.tree_map(unwritten, record(cursor, control.blank(cursor), cursor.time))
    first = _Run(cursor, np.int64(0), rows, patience)
    last = system.loop(g, lambda x: (x.written < size) & (x.cursor.status == RUNNING), body, first)
    chunks.finish(last.cursor)
    return last.rows, last.written, fixed(last.cursor)


def _with_row(tables: Tree, i: Data, row: Tree) -> Tree:
    return trees.tree_map(lambda x, y: owner(x, y, i).bind(Scatter(0), x, y, i), tables, row)


class _Chunks:
    """Takes steps with no derivative."""

    def __init__(self, control: Control) -> None:
        self.control, self.system, self.g = control, control.system, control.g

    def start(self) -> Cursor:
        return self.control.start()

    def finish(self, last: Cursor) -> None:
        """Raise if the run has met what its derivative cannot account for."""

    def take(self, first: Cursor, goal: Data, deadline: Data) -> Position:
        """The cursor after at least one step, and the last of them."""
        return self.system.loop(
            self.g,
            lambda position: self._is_due(first, position[0], goal),
            lambda position: self.control.advance(position[0], deadline),
            (first, self.control.blank(first)),
        )

    def _is_due(self, first: Cursor, cursor: Cursor, goal: Data) -> Data:
        is_short = self.control.direction * cursor.time < goal
        return (is_short | (cursor.steps == first.steps)) & (cursor.status == RUNNING)


class _Planned(_Chunks):
    """Takes steps whose times and states have derivatives."""

    def __init__(self, control: Control, problem: Problem) -> None:
        super().__init__(control)
        self.problem, switches = problem, Switches.of(control)
        self.switches = switches if switches.may_move else None
        self.search = Search(control, switches) if switches.suspects else None
        n = shape_of(problem.state)[0]
        # A plan then takes about as much memory as the state that is stored with it.
        self.length = int(np.clip(4 * n, _SHORTEST_CHUNK, _LONGEST_CHUNK)) if type(n) is int else 1

    def start(self) -> Cursor:
        cursor, (t, _, y, parameters, _) = self.control.start(), self.problem
        state = self.control.stepper.start(t, y, parameters)
        evidence = self.search and self.search.start()
        return cursor._replace(time=t, states=[state, *cursor.states[1:]], evidence=evidence)

    def finish(self, last: Cursor) -> None:
        if self.search:
            self.search.conclude(fixed(last.evidence), fixed(last))

    def take(self, first: Cursor, goal: Data, deadline: Data) -> Position:
        cursor, plan, last = self._plan(fixed(first), goal, deadline)
        given = first.time, first.states[0], plan, cursor.steps - first.steps
        state, segment = self.system.checkpoint(self._follow, given)
        # The plan has found the same numbers, so reverse mode need not follow it on the way out.
        state = list(map(with_slope_of, cursor.states[0], state))
        start, size = map(with_slope_of, (last, cursor.time - last), segment)
        segment = segment._replace(start=start, size=size)
        return cursor._replace(states=[state, *cursor.states[1:]]), segment

    def _plan(self, first: Cursor, goal: Data, deadline: Data) -> _Plan:
        """The cursor, each step's end and any switch that it crosses, and the last one's start."""
        # The backward pass holds all the stages of one chunk, so a short run has short chunks.
        most = self.g.minimum(_SHORTEST_CHUNK + first.steps // 64, self.length)

        def going(carry: _Plan) -> Data:
            return self._is_due(first, carry[0], goal) & (carry[0].steps - first.steps < most)

        def body(carry: _Plan) -> _Plan:
            before, plan, _ = carry
            after, _ = self.control.advance(before._replace(evidence=None), deadline)
            if self.search:
                after = after._replace(evidence=self.search.step(before.evidence, before, after))
            crossing = self.switches and self.switches.crossed(before, after)
            plan = _with_row(plan, before.steps - first.steps, (after.time, crossing))
            return after, plan, before.time

        ends = self.g.full((self.length,), 0)
        plan = ends, self.switches and self.switches.blank(self.length)
        return fixed(self.system.loop(self.g, going, body, (first, plan, first.time)))

    def _follow(self, given: tuple[Data, list[Data], Tree, Data]) -> tuple[list[Data], Segment]:
        (start, first, plan, count), stepper = given, self.control.stepper
        g, parameters = owner(start, *first, count), self.problem.parameters

        def body(carry: tuple[Data, Data, list[Data], Segment]) -> Data:
            i, t, state, _ = carry
            end, crossing = trees.tree_map(lambda x: g.bind(Gather(0), x, i), fixed(plan))
            h, begun = end - t, t
            if self.switches:
                delay, state = self.switches.to_crossing(crossing, t, state, parameters)
                begun = t + delay
            found = stepper.step(begun, h, state, parameters)
            segment, state = Segment(begun, h, state[0], found.stages), found.state
            if self.switches:
                state = self.switches.back(crossing, end, delay, state, parameters)
            return i + 1, end, state, segment

        blank = fixed(Segment(start, np.float64(1), first[0], self.control.no_stages(first[0])))
        carry = self.system.loop(
            g, lambda x: x[0] < count, body, (np.int64(0), start, first, blank)
        )
        return carry[2], carry[3]
