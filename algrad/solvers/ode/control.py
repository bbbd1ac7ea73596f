"""Step size control. With no derivative in sight it is SciPy's, and takes the very same steps.

Error control on the state alone does not bound the error of its derivatives: a state at rest takes
huge steps. So when a solution is differentiated, the control also follows *probes*, which are its
first and second derivatives along one fixed, irregular direction in the inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import INT, Data, dtype_of, is_inexact, shape_of
from algrad.algebra.operation import Args, or_zeros
from algrad.algebra.protocols import Algebra
from algrad.algebra.trees import Tree
from algrad.backends.drivers import jvp_flat
from algrad.backends.plain import owner
from algrad.control.staged import stage
from algrad.errors import UnsupportedError
from algrad.solvers.hidden_jumps import phases
from algrad.solvers.ode.operation import TICK
from algrad.solvers.ode.steppers import Segment, Step, Stepper
from algrad.solvers.ode.system import Problem, either, fixed

RUNNING, STEP_TOO_SMALL, TOO_MANY_STEPS = np.int64(0), np.int64(-1), np.int64(-2)
_SAFETY, _MIN_FACTOR, _MAX_FACTOR = 0.9, 0.2, 10.0
_LEAST_STEP = 7.5 * np.finfo(float).eps  # of the time, which is about ten units in its last place
_MOST_PROBED = 2  # the highest order of derivative whose error is controlled


class Cursor(NamedTuple):
    """Where a run has got to."""

    time: Data
    size: Data  # of the next step, without its sign
    status: Data
    steps: Data
    attempts: Data
    implicit: Data  # how many of the attempts were
    states: list[list[Data]]  # the stepper's state, and then that of each probe
    evidence: Tree = None  # of hidden jumps, where they are searched for


class Control:
    """Takes accepted steps. `order` is that of the derivative, and `active` flags its inputs."""

    def __init__(
        self, g: Algebra, stepper: Stepper, problem: Problem, order: int = 0, active: Tree = None
    ) -> None:
        self.g, self.stepper, self.system = g, stepper, stepper.system
        self.problem = problem = fixed(problem)
        self.settings, self.direction, self.order = problem.settings, problem.direction, order
        # An empty span still gets one step, whose dense output has the derivatives in time.
        is_empty = problem.start == problem.end
        self.end = g.where(is_empty, problem.start + 1 + abs(problem.start), problem.end)
        inputs = [problem.state, *problem.parameters]
        flags = (
            [active.state or active.start, *active.parameters] if order else [False] * len(inputs)
        )
        self.along = [
            _irregular(g, x, i) if flag and is_inexact(x) else None
            for i, (x, flag) in enumerate(zip(inputs, flags))
        ]
        is_probed = any(flags) and self._has_forward_mode()
        self.depth = min(order, _MOST_PROBED) if is_probed else 0

    def _has_forward_mode(self) -> bool:
        """A rule that calls code which algrad cannot see into serves reverse mode only."""
        t, _, y, parameters, _ = self.problem

        def rates(_: Algebra, y: Data, *parameters: Data) -> Args:
            return [self.system(t, y, parameters)]

        def slope(h: Algebra) -> Args:
            jvp_flat(h, rates, [h.stop_gradient(y), *parameters], [y, *self.along[1:]])
            return []

        try:
            stage(slope, [], "solve_ivp") if self.system.is_traced else slope(self.g)
        except UnsupportedError:
            return False
        return True

    def start(self) -> Cursor:
        t, _, y, parameters, settings = self.problem
        zeros = or_zeros(self.g, None, y)
        seed = zeros if self.along[0] is None else self.along[0]
        seeds = [[y], [seed], [seed], [zeros]][: 2**self.depth]
        states = self._probed(lambda y, ps: self.stepper.start(t, y[0], ps), seeds, parameters)
        size = self.g.where(settings.first_step > 0, settings.first_step, self._first_size())
        none = np.int64(0)
        return fixed(Cursor(t, size, RUNNING, none, none, none, states))

    def _first_size(self) -> Data:
        """The rule of Hairer, Norsett and Wanner, as SciPy has it."""
        g, (t, _, y, parameters, settings) = self.g, self.problem
        scale, span = settings.atol + self.system.magnitudes(y) * settings.rtol, abs(self.end - t)

        def norm(x: Data) -> Data:
            return g.sqrt(self.system.mean_square(g.chain_divide(x, scale)))

        slope = fixed(self.system(t, y, parameters))
        d0, d1 = norm(y), norm(slope)
        trial = g.minimum(g.where((d0 < 1e-5) | (d1 < 1e-5), 1e-6, 0.01 * d0 / d1), span)
        h = trial * self.direction
        d2 = norm(fixed(self.system(t + h, y + h * slope, parameters)) - slope) / trial
        most = g.where(d2 > d1, d2, d1)
        fitting = g.pow(0.01 / most, 1 / (self.stepper.tableau.error_order + 1))
        fitting = g.where(most <= 1e-15, g.maximum(1e-6, trial * 1e-3), fitting)
        return g.minimum(g.minimum(100 * trial, fitting), span)

    def _probed(
        self, function: Callable[[Args, Args], Tree], states: list[list[Data]], parameters: Args
    ) -> list[Tree]:
        """`function(state, parameters)` for the first state, and its derivative for each probe."""
        if len(states) == 1:
            return [function(states[0], parameters)]
        half, structures = len(states) // 2, list[trees.Structure]()
        xs, structure = trees.flatten(states[:half])

        def flat(_: Algebra, *inputs: Data) -> Args:
            found = self._probed(
                function, trees.unflatten(structure, inputs[: len(xs)]), inputs[len(xs) :]
            )
            leaves, structures[:] = trees.leaves_of(found), [trees.flatten(found)[1]]
            return leaves

        tangents = [x if is_inexact(x) else None for x in trees.leaves_of(states[half:])]
        g = owner(*xs, *tangents, *parameters, default=self.g)
        ys, slopes = jvp_flat(g, flat, [*xs, *parameters], [*tangents, *self.along[1:]])
        slopes = [or_zeros(g, slope, y) for slope, y in zip(slopes, ys)]
        return [*structures[0].unflatten(ys), *structures[0].unflatten(slopes)]

    def advance(self, cursor: Cursor, deadline: Data) -> tuple[Cursor, Segment]:
        """The cursor after one accepted step, or with the status of a failure, and that step.

        Nothing here has a derivative. It fails if the attempts reach the `deadline`.
        """
        g, settings, before = self.g, self.settings, fixed(cursor)
        t, states = before.time, before.states
        least = g.maximum(_LEAST_STEP * abs(t), g.maximum(settings.min_step, 1e-300))
        bound, is_implicit = self._bound(t), g.astype(self.stepper.is_implicit(states[0]), INT)

        def attempt(carry: tuple[Cursor, Data]) -> tuple[Cursor, Data]:
            last, _ = carry
            following = self._following(t, last.size, bound)
            h = following - t
            found: list[Step] = fixed(
                self._probed(
                    lambda state, ps: self.stepper.step(t, h, state, ps),
                    states,
                    self.problem.parameters,
                )
            )
            error = self._error(states, found)
            factor = _SAFETY * g.pow(error, -1 / (self.stepper.tableau.error_order + 1))
            most = g.where(last.attempts > before.attempts, 1.0, _MAX_FACTOR)
            size = abs(h) * g.where(factor > _MIN_FACTOR, g.minimum(factor, most), _MIN_FACTOR)
            attempts, is_accepted = g.bind(TICK, last.attempts) + 1, error < 1
            status = g.where(attempts > deadline, TOO_MANY_STEPS, RUNNING)
            is_stuck = ~(is_accepted | ((size >= least) & (size < np.inf)))
            status = g.where(is_stuck, STEP_TOO_SMALL, status)
            steps, implicit = last.steps + g.astype(is_accepted, INT), last.implicit + is_implicit
            after = Cursor(following, size, status, steps, attempts, implicit, _states(found))
            return after, found[0].stages

        def is_pending(carry: tuple[Cursor, Data]) -> Data:
            return (carry[0].steps == before.steps) & (carry[0].status == RUNNING)

        size = g.where(before.size > settings.max_step, settings.max_step, before.size)
        first = before._replace(size=g.maximum(size, least)), self.blank(before).stages
        after, stages = self.system.loop(g, is_pending, attempt, first)
        segment = Segment(t, after.time - t, states[0][0], stages)
        # A failure leaves the cursor at the last good point.
        time, y = either(after.status == RUNNING, (after.time, after.states[0][0]), segment[::2])
        states = [[y, *after.states[0][1:]], *after.states[1:]]
        return after._replace(time=time, states=states), segment

    def blank(self, cursor: Cursor) -> Segment:
        """Something of a segment's type, for a loop to start from."""
        y = cursor.states[0][0]
        return fixed(Segment(cursor.time, np.float64(1), y, self.no_stages(y)))

    def no_stages(self, y: Data) -> Data:
        return owner(y).full((self.stepper.dense.shape[1], *shape_of(y)), 0)

    def _bound(self, t: Data) -> Data:
        """The nearest time ahead of `t` that a step must not pass."""
        g, sign = self.g, self.direction
        if shape_of(self.settings.stops) == (0,):
            return self.end
        stops = sign * self.settings.stops
        return sign * g.minimum(g.min(g.where(stops > sign * t, stops, np.inf)), sign * self.end)

    def _following(self, t: Data, size: Data, bound: Data) -> Data:
        g = self.g
        if self.order:
            # A sliver of a last step would leave only rounding in the second derivative in time.
            left = abs(bound - t)
            size = g.where((size < left) & (left < 1.01 * size), left / 2, size)
        following = t + self.direction * size
        return g.where(self.direction * (following - bound) > 0, bound, following)

    def _error(self, states: list[list[Data]], found: list[Step]) -> Data:
        """The largest scaled error, of the state and of the probes."""
        g, (rtol, atol, *_), magnitudes = self.g, self.settings, self.system.magnitudes
        norms: list[Data] = []
        for state, step in zip(states, found):
            size = g.maximum(magnitudes(state[0]), magnitudes(step.state[0]))
            scale = atol + size * rtol
            if norms:
                # A probe that is zero in exact arithmetic is rounding noise beside its neighbours.
                scale = scale + 1e-13 * g.max(size)
            squares = self.system.mean_square(g.chain_divide(step.errors, scale))
            norm = self.stepper.error_norm(squares)
            # An infinite derivative is a fact of the problem, which no smaller step would cure.
            norms.append(g.where(norm < np.inf, norm, 0.0) if norms else norm)
        return reduce(g.maximum, norms)


def _states(found: list[Step]) -> list[list[Data]]:
    """The new states. A probe that has become infinite starts again from zero."""
    first, *probes = (step.state for step in found)
    return [first, *trees.tree_map(lambda x: owner(x).where(abs(x) < np.inf, x, 0), probes)]


def _irregular(g: Algebra, x: Data, seed: int) -> Data:
    """A change of each element by about its own size, or by about 1, with irregular signs."""
    wave = g.sin(phases(g, x, seed) + 0.9)
    return g.astype((wave + g.sign(wave)) / 2 * g.maximum(g.abs(x), 1), dtype_of(x))
