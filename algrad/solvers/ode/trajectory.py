"""A solution in the layout of SciPy's result: times along the last axis, and lists of events."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import FLOAT, INT, Data, shape_of
from algrad.algebra.locks import cached_property
from algrad.algebra.questions import peek
from algrad.backends.plain import owner
from algrad.numpy.operands import cast, operand
from algrad.shapes.sizes import Dim
from algrad.solvers.ode.control import RUNNING
from algrad.solvers.ode.ragged import Ragged, Source, length_from, require_index
from algrad.solvers.ode.solution import SLOTS, Findings, OdeOutcome, Solution, States
from algrad.solvers.ode.system import fixed


def unpacked(rows: Data, is_complex: bool) -> Data:
    """States in their own dtype, from real vectors along the last axis."""
    if not is_complex:
        return rows
    parts = owner(rows).reshape(rows, (*shape_of(rows)[:-1], 2, -1))
    return parts[..., 0, :] + 1j * parts[..., 1, :]


class Trajectory:
    """Each array is computed when it is first used."""

    def __init__(self, solution: Solution, t_eval: Data = None) -> None:
        self.solution, self.problem, self.t_eval = solution, solution.problem, t_eval
        self.is_complex = solution.model.stepper.system.is_complex
        self.dtype = np.dtype(complex) if self.is_complex else FLOAT

    @cached_property
    def _run(self) -> States:
        """The states at `t_eval`, if there is one, and then at the end."""
        end = self.end if self.solution.can_end_early else self.problem.end
        times = _one(end) if self.t_eval is None else _joined(self.t_eval, _one(fixed(end)))
        return self.solution.states(times, end)

    @cached_property
    def outcome(self) -> OdeOutcome:
        return self.solution.findings.outcome if self.solution.can_end_early else self._run.outcome

    @cached_property
    def status(self) -> Data:
        """SciPy's: -1 for a failure, 1 for a terminal event, and otherwise 0."""
        g = owner(self.outcome.status)
        is_ended = self.solution.findings.ended_by >= 0 if self.solution.can_end_early else False
        return g.where(self.outcome.status == RUNNING, g.astype(g.asarray(is_ended), INT), -1)

    @cached_property
    def end(self) -> Data:
        """The time at which the run ended."""
        solution, g, end = self.solution, owner(self.outcome.end), self.problem.end
        if solution.can_end_early:
            which = solution.findings.ended_by
            moving = solution.event_times(*map(_one, (self.outcome.end, which, which >= 0)))
            end = g.where(which >= 0, moving[0], end)
        return self._checked(g.where(self.outcome.status == RUNNING, end, self.outcome.end))

    def _checked(self, x: Data) -> Data:
        return self.solution.unless_failed(self.outcome, x)

    def states(self, times: Data) -> Data:
        """A row for each of the `times`, which are in the order of the run."""
        rows = self.solution.states(self._padded(times), self.outcome.end).rows[
            : shape_of(times)[0]
        ]
        return unpacked(self._checked(rows), self.is_complex)

    def _padded(self, times: Data) -> Data:
        """Code is kept for each length, so the end is repeated up to a power of two."""
        (n,), end = shape_of(times), fixed(self.outcome.end)
        extra = _rounded_up(n) - n if type(n) is int else 1
        return _joined(times, owner(end).broadcast_to(end, (extra,))) if extra else times

    def _findings(self, slots: Dim) -> Findings:
        if type(slots) is int and slots <= SLOTS:
            return self.solution.findings
        return self.solution.survey(_rounded_up(slots))

    def samples(self) -> tuple[Data, Data]:
        """`t` and `y`."""
        if self.t_eval is None:
            return self._steps()
        rows = unpacked(self._checked(self._run.rows[:-1]), self.is_complex)
        status = peek(self.outcome.status)
        if not self.solution.can_end_early and (status is None or status == RUNNING):
            return self.t_eval, rows.T
        g, sign = owner(self.t_eval, self.outcome.end), self.problem.direction
        count = g.sum(g.astype(sign * self.t_eval <= sign * self.outcome.end, INT))
        count = g.where(self.outcome.status == RUNNING, count, g.minimum(count, self._run.reached))
        length = cache(lambda: length_from(count))

        def cut(table: Data) -> Data:
            def element(k: int) -> Data:
                require_index(k, count)
                return g.getitem(table, _one(k + count if k < 0 else np.int64(k)))

            return self._ragged(lambda: table[: length()], element, table.ndim)

        return cut(self.t_eval), cut(rows).T

    @cached_property
    def step_times(self) -> Data:
        """Those between the first and the last are constants, and have no derivative."""
        n = length_from(self.solution.findings.steps.count - 2) + 2  # a dry run knows of two
        if type(n) is int and n == 1:
            return _one(self.end)
        inner = self._findings(n).steps.times[1 : n - 1]
        return _joined(_one(self.problem.start), inner, _one(self.end))

    def _steps(self) -> tuple[Data, Data]:
        def time(k: int) -> Data:
            return None if k not in (0, -1) else _one(self.end if k else self.problem.start)

        def state(k: int) -> Data:
            if k not in (0, -1):
                return None
            y = self.problem.state
            if k:
                run = self._run
                y = owner(run.rows).where(run.reached > 0, run.rows[-1], fixed(run.last))
            return unpacked(_one(self._checked(y)), self.is_complex)

        def states() -> Data:
            is_lone = shape_of(self.step_times) == (1,)
            return state(0) if is_lone else self.states(self.step_times)

        t = self._ragged(lambda: self.step_times, time, 1)
        return t, self._ragged(states, cache(state), 2).T

    def events(self, i: int) -> tuple[Data, Data]:
        """The times of event `i`, and the states there."""

        def moving(times: Data) -> Data:
            (n,), g, padded = shape_of(times), owner(times), self._padded(times)
            places = g.arange(shape_of(padded)[0])
            return self.solution.event_times(padded, 0 * places + i, places < n)[:n]

        @cache
        def times() -> Data:
            n = length_from(self.solution.findings.events[i].count)
            found = self._findings(n).events[i].times[:n]
            return found if type(n) is int and n == 0 else moving(found)

        @cache
        def time(k: int) -> Data:
            if k < -1:
                return None
            count, log = self._findings(k + 2).events[i]
            require_index(k, count)
            g = owner(count)
            return moving(
                g.getitem(log, _one(np.int64(k) if k >= 0 else g.minimum(count, SLOTS) - 1))
            )

        def states(times: Data) -> Data:
            return times if times is None or shape_of(times) == (0,) else self.states(times)

        y = self._ragged(lambda: states(times()), cache(lambda k: states(time(k))), 2)
        return self._ragged(times, time, 1), y

    def _ragged(self, whole: Callable[[], Data], element: Callable[[int], Data], ndim: int) -> Data:
        """Times if it has one axis, and otherwise states, along the first axis."""
        return Ragged(Source(whole, element, ndim, 0), self.dtype if ndim > 1 else FLOAT)


class DenseOutput:
    """Stands for SciPy's `OdeSolution`. It stores no steps: each call takes them again."""

    def __init__(self, trajectory: Trajectory) -> None:
        self._trajectory = trajectory

    def __call__(self, t: Data) -> Data:
        t = cast(operand(t), FLOAT)
        if t.ndim > 1:
            raise ValueError("`t` must be a float or a 1-D array.")
        if not t.ndim:
            return self._trajectory.states(_one(t))[0]
        if t.shape == (0,):
            raise ValueError("`t` must not be empty.")
        order = np.argsort(fixed(t * self._trajectory.problem.direction))
        g = owner(t, order)
        return g.getitem(self._trajectory.states(g.getitem(t, order)), np.argsort(order)).T

    @property
    def ts(self) -> Data:
        return self._trajectory.step_times

    @property
    def n_segments(self) -> Dim:
        return shape_of(self.ts)[0] - 1

    @property
    def t_min(self) -> Data:
        return np.minimum(self._trajectory.problem.start, self._trajectory.end)

    @property
    def t_max(self) -> Data:
        return np.maximum(self._trajectory.problem.start, self._trajectory.end)

    def _flatten(self) -> tuple[Data, Data]:
        solution = self._trajectory.solution
        return [solution.problem, solution.captured], solution.model


trees.register_node(
    DenseOutput,
    DenseOutput._flatten,
    lambda model, parts: DenseOutput(Trajectory(Solution(model, *parts))),
)


def _one(x: Data) -> Data:
    return owner(x).expand_dims(x, 0)


def _joined(*xs: Data) -> Data:
    return owner(*xs).concat(xs)


def _rounded_up(n: Dim) -> Dim:
    return 1 << (n - 1).bit_length() if type(n) is int else n
