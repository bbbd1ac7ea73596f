"""The solution of one problem. Each of its parts is a run of the stepper, made when wanted."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import FLOAT, INT, Data, shape_of, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.locks import cached_property
from algrad.algebra.operation import Args
from algrad.algebra.program import Program
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import peek
from algrad.algebra.trees import Tree
from algrad.backends.drivers import vmap_flat
from algrad.backends.eval import NUMPY
from algrad.backends.forward import Forward
from algrad.backends.graph.record import Graph
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner, running
from algrad.shapes.sizes import Dim
from algrad.solvers.implicit import as_root
from algrad.solvers.ode.control import RUNNING, Control, Cursor
from algrad.solvers.ode.flow import flow
from algrad.solvers.ode.operation import Sensitivity, TypedJob
from algrad.solvers.ode.steppers import STEPPERS, Segment, Stepper
from algrad.solvers.ode.survey import Event, TimeLog, survey
from algrad.solvers.ode.system import Problem, System, fixed
from algrad.solvers.slopes import nan_slope, with_slope_of
from algrad.solvers.sparse.dependence import fingerprint

SLOTS = 128  # in the logs of the first survey
_REMEMBERED = 16  # systems whose code is kept


class OdeOutcome(NamedTuple):
    status: Data
    end: Data  # the last time that was reached
    attempts: Data
    implicit: Data


class States(NamedTuple):
    """The rows for some times, of which the first `reached` are numbers."""

    rows: Data
    reached: Data
    outcome: OdeOutcome
    last: Data  # the state at the end of the last step
    progress: Data  # for each time: its step's size and end, and the steps and attempts so far


class Findings(NamedTuple):
    outcome: OdeOutcome
    ended_by: Data
    steps: TimeLog
    events: list[TimeLog]


@dataclass(eq=False)
class Model:
    """The equations with their method and their events. It holds no value."""

    stepper: Stepper
    events: list[Event]
    routines: dict[Hashable, TypedJob] = field(default_factory=dict)

    @property
    def is_traced(self) -> bool:
        return self.stepper.system.is_traced


@lru_cache(_REMEMBERED)
def _remembered(key: Hashable) -> list[Model]:
    return []


def model_of(method: str, system: System, events: list[Event]) -> Model:
    """The model. If it has been met before, it comes with the code that was made for it."""
    model = Model(STEPPERS[method](system), events)
    programs = [x.rates for x in (system, *(event.function for event in events))]
    if not model.is_traced:
        return model
    prints = (tuple(fingerprint(x)) for x in programs if isinstance(x, Program))
    found = _remembered((method, system.is_complex, *(x[1:] for x in events), *prints))
    found[:] = found or [model]
    return found[0]


class Solution:
    """`captured` has the parameters of each event's function."""

    def __init__(self, model: Model, problem: Problem, captured: list[list[Data]]) -> None:
        self.model, self.captured = model, captured
        # The parts are made later, when the caller may have written to its arrays.
        self.problem: Problem = trees.tree_map(lambda x: owner(x).copy(unboxed(x)), problem)

    def _run(
        self, job: Callable[..., Args], setting: Hashable, problem: Problem, *rest: Tree
    ) -> Args:
        """`job(model, control, problem, setting, *rest)`, as one operation if it can be traced."""
        model, (args, structure) = self.model, trees.flatten((problem, *rest))
        args = list(map(unboxed, args))

        def flat(g: Algebra, sensitivity: Sensitivity, xs: Args) -> Args:
            given, *others = trees.unflatten(structure, xs)
            active = trees.unflatten(structure, sensitivity.active)[0]
            control = Control(g, model.stepper, given, sensitivity.order, active)
            return job(model, control, given, setting, *others)

        plain = Sensitivity(0, (False,) * len(args))
        if not model.is_traced:
            with np.errstate(all="ignore"):
                return _untraced(flat, plain, args, job is not _survey)
        types = [type_of(x) for x in args]
        routine = model.routines.setdefault((job, setting, *types), TypedJob(flat, plain, types))
        return routine.bind(owner(*args), *args)

    def survey(self, slots: Dim) -> Findings:
        """The times of steps and events, in logs of this size."""
        found = self._run(_survey, slots, *fixed((self.problem, self.captured)))
        steps, *events = map(TimeLog, found[5::2], found[6::2])
        return Findings(OdeOutcome(*found[:4]), found[4], steps, events)

    @cached_property
    def findings(self) -> Findings:
        return self.survey(SLOTS)

    @property
    def can_end_early(self) -> bool:
        return any(event.last is not None for event in self.model.events)

    def states(self, times: Data, stop: Data = None, progress: bool = False) -> States:
        """The states at `times`, which are in the order of the run. It goes as far as `stop`."""
        stop = fixed(self.problem.end if stop is None else stop)
        rows, reached, last, *found = self._run(_states, progress, self.problem, times, stop)
        outcome = OdeOutcome(*found[:4])
        return States(self.unless_failed(outcome, rows), reached, outcome, last, found[-1])

    def event_times(self, times: Data, which: Data, happened: Data) -> Data:
        """The `times` of the events with these indices, with their derivatives."""
        outcome = self.findings.outcome
        given = times, which, happened, outcome.end, self.captured
        return self.unless_failed(outcome, self._run(_event_times, None, self.problem, *given)[0])

    def unless_failed(self, outcome: OdeOutcome, y: Data) -> Data:
        """`y`, whose derivatives are NaN after a failure."""
        return _spoiled(self.model, self.problem, outcome.status, y, trees.leaves_of(self.captured))


def _untraced(job: Callable[..., Args], plain: Sensitivity, args: Args, has_slopes: bool) -> Args:
    """Run in Python. What the function captures is out of sight, so only the state is probed."""
    ys = fixed(job(NUMPY, plain, fixed(args)))
    order = sum(isinstance(g, Graph | Forward) for g in running())
    if not has_slopes:
        return ys
    sources = job(NUMPY, Sensitivity(max(order, 1), (True,) * len(args)), args)
    return [with_slope_of(y, source) for y, source in zip(ys, sources)]


def _spoiled(model: Model, problem: Problem, status: Data, y: Data, others: Args) -> Data:
    if peek(status) == RUNNING:
        return y
    start, end, state, parameters, _ = problem
    if not model.is_traced:  # what the function captures shows only in its result
        parameters = [model.stepper.system(start, state, [])]
    inputs = y, start, end, state, *parameters, *others
    if not (inputs := tuple(x for x in inputs if is_value(x) and x.dtype.kind in "fc")):
        return y
    g = owner(status, *inputs)
    # The exponential gives it derivatives of every order.
    unknown = g.exp(with_slope_of(np.float64(0), nan_slope(*inputs)))
    return with_slope_of(y, g.where(status == RUNNING, y, unknown))


def _outcome(cursor: Cursor, end: Data) -> OdeOutcome:
    return OdeOutcome(cursor.status, end, cursor.attempts, cursor.implicit)


def _survey(model: Model, control: Control, _: Problem, slots: int, captured: Tree) -> Args:
    found = survey(control, model.events, captured, slots)
    logs = trees.leaves_of([found.steps, *found.events])
    return *_outcome(found.cursor, found.end), found.ended_by, *logs


def _states(
    model: Model, control: Control, problem: Problem, progress: bool, times: Data, stop: Data
) -> Args:
    def record(cursor: Cursor, segment: Segment, t: Data) -> list[Data]:
        g, y = control.g, model.stepper.interpolate(segment, t)
        parts = segment.size, cursor.time, cursor.steps, cursor.attempts, cursor.implicit
        return [y, fixed(g.stack([g.astype(x, FLOAT) for x in parts]))] if progress else [y]

    (rows, *others), reached, cursor = flow(control, problem, times, stop, record)
    if control.order:  # these steps are not those of the solution, and may fail on their own
        rows = _spoiled(model, problem, cursor.status, rows, [times])
    return rows, reached, cursor.states[0][0], *_outcome(cursor, cursor.time), *others


def _event_times(
    model: Model,
    control: Control,
    problem: Problem,
    _: None,
    times: Data,
    which: Data,
    happened: Data,
    stop: Data,
    captured: list[list[Data]],
) -> Args:
    """Each is a root of its event's function, along the dense output of its step."""
    if not control.order:
        return [times]
    g = control.g
    segments, _, cursor = flow(control, problem, times, stop, lambda _, segment, t: segment)

    def root(_: Algebra, t: Data, i: Data, is_found: Data, *segment: Data) -> Args:
        def residual(t: Data) -> Args:
            y = model.stepper.interpolate(Segment(*segment), t)
            pairs = enumerate(zip(model.events, captured))
            return [g.add_all(g.where(i == j, e.function(t, y, ps), 0.0) for j, (e, ps) in pairs)]

        return as_root(residual, [t], "solve_ivp, for an event,", is_found)

    columns = [times, g.astype(which, INT), happened & (cursor.status == RUNNING), *segments]
    if model.is_traced:
        return vmap_flat(g, root, columns, [True] * len(columns), shape_of(times)[0])
    return [g.stack([root(g, *row)[0] for row in zip(*columns)])]
