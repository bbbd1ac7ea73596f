"""One step of each method: explicit Runge-Kutta, Rosenbrock for stiff systems, and a switch.

The stages are a loop, so that the rates are compiled once and not for each, unless they are tiny.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import FLOAT, Data, shape_of
from algrad.algebra.operation import Args
from algrad.algebra.operations.indexing import Gather, Scatter
from algrad.algebra.operations.linalg.solving import Inv
from algrad.algebra.program import Program, all_instructions
from algrad.backends.plain import owner
from algrad.errors import UsageError
from algrad.solvers.linearised import Function, dense_jacobian, value_and_slope
from algrad.solvers.ode import tableaus
from algrad.solvers.ode.system import System, fixed
from algrad.solvers.ode.tableaus import Tableau
from algrad.solvers.sparse.colouring import Colouring
from algrad.solvers.sparse.jacobian import jacobian_entries
from algrad.solvers.sparse.linearised import sparse_pattern
from algrad.solvers.sparse.methods import Direct
from algrad.solvers.sparse.operators import SparseOperator
from algrad.solvers.sparse.solve import SparseSolve

_LARGEST_DENSE = 60  # unknowns, beyond which a sparse Jacobian is solved as one
_MOST_UNROLLED = 64  # elements in all the operations of the rates
_SIGNS_OF_STIFFNESS = 15  # steps at the edge of stability, after which the method is switched


class Step(NamedTuple):
    state: list[Data]  # `y` first, and then whatever else the method carries from step to step
    stages: Data
    errors: Data  # a row for each estimate


class Segment(NamedTuple):
    """The dense output of one step."""

    start: Data
    size: Data
    state: Data
    stages: Data


class Stepper:
    """A method for one system."""

    tableau: Tableau

    def __init__(self, system: System) -> None:
        self.system = system

    @property
    def dense(self) -> Data:
        """The matrix from a step's `stages` to the coefficients of its dense output."""
        return self.tableau.dense

    def start(self, t: Data, y: Data, parameters: Args) -> list[Data]:
        """What the first step needs."""
        return [y]

    def step(self, t: Data, h: Data, state: Args, parameters: Args) -> Step:
        raise NotImplementedError

    def is_implicit(self, state: Args) -> Data:
        """Whether a step from here takes a Jacobian and a factorisation."""
        raise NotImplementedError

    def evaluations(self, attempts: Data, implicit: Data) -> Data:
        """The calls of the right-hand side in so many attempts, some of them implicit."""
        explicit = len(self.tableau.c) - 1
        return 2 + explicit * (attempts - implicit) + len(tableaus.RODAS.c) * implicit

    def error_norm(self, squares: Data) -> Data:
        """The one error that must stay below 1, from the mean square of each scaled estimate."""
        g = owner(squares)
        if not self.tableau.alternates:
            return g.sqrt(g.max(squares))
        return g.chain_divide(squares[0], g.sqrt(squares[0] + 0.01 * squares[1]))  # as in DOP853

    def interpolate(self, segment: Segment, t: Data) -> Data:
        """The state at time `t`, from the dense output of a step."""
        start, size, y, stages = segment
        x, weights = (t - start) / size, self.dense[-1]
        for i in reversed(range(len(self.dense) - 1)):
            weights = (
                self.dense[i] + (1 - x if self.tableau.alternates and i % 2 == 0 else x) * weights
            )
        return y + (t - start) * (weights @ stages)

    def _stages(self, t: Data, h: Data, y: Data, known: Args, stage: Callable[..., Data]) -> Data:
        """The matrix of stages. `stage(i, t, y, k)` gives each after those that are `known`."""
        g, (a, _, c, *_) = owner(t, h, y, *known), self.tableau

        def body(carry: tuple[Data, Data]) -> tuple[Data, Data]:
            i, k = carry
            found = stage(i, t + _row(c, i) * h, y + h * (_row(a, i) @ k), k)
            return i + 1, g.bind(Scatter(0), k, found, i)

        k = g.full((len(c) - len(known), *shape_of(y)), 0)
        first = np.int64(len(known)), g.concat([g.stack(known), k]) if known else k
        return self.system.loop(g, lambda carry: carry[0] < len(c), body, first)[1]

    def _finish(self, h: Data, y: Data, k: Data, *carried: Data) -> Step:
        return Step([y + h * (self.tableau.b @ k), *carried], k, h * (self.tableau.errors @ k))


def _row(table: Data, i: Data) -> Data:
    return owner(i).bind(Gather(0), table, i)


class Explicit(Stepper):
    """It carries the slope at the end of a step, which is the first stage of the next."""

    def __init__(self, tableau: Tableau, system: System) -> None:
        self.tableau, self.system = tableau, system
        self._at_end = int(np.flatnonzero(tableau.c == 1)[-1])

    def start(self, t: Data, y: Data, parameters: Args) -> list[Data]:
        return [y, self.system(t, y, parameters)]

    def step(self, t: Data, h: Data, state: Args, parameters: Args) -> Step:
        if self._is_tiny():
            return self._unrolled(t, h, state[0], state[1], parameters)
        k = self.stages(t, h, state, parameters)
        return self._finish(h, state[0], k, k[self._at_end])

    def _is_tiny(self) -> bool:
        """Whether the loop over the stages would cost about as much as the rates themselves."""
        program = self.system.rates
        if not isinstance(program, Program) or self._at_end + 1 < len(self.tableau.c):
            return False
        sizes = [y.type.size for step in all_instructions(program) for y in step.results]
        return all(type(n) is int for n in sizes) and sum(sizes) <= _MOST_UNROLLED

    def _unrolled(self, t: Data, h: Data, y: Data, slope: Data, parameters: Args) -> Step:
        g, (a, _, c, errors, *_), k = owner(t, h, y, slope), self.tableau, [slope]

        def change(weights: Data) -> Data:
            return h * g.add_all(x * stage for x, stage in zip(weights.tolist(), k) if x)

        for row, fraction in zip(a[1:], c[1:].tolist()):
            point = y + change(row)
            k.append(self.system(t + fraction * h, point, parameters))
        return Step([point, k[-1]], g.stack(k), g.stack(map(change, errors)))

    def stages(self, t: Data, h: Data, state: Args, parameters: Args) -> Data:
        y, slope, *_ = state
        return self._stages(t, h, y, [slope], lambda i, t, y, k: self.system(t, y, parameters))

    def is_implicit(self, state: Args) -> Data:
        return np.False_


class Rosenbrock(Stepper):
    """Each stage is one linear solve. With no Newton iterations, a step is plain array code."""

    tableau = tableaus.RODAS

    def __init__(self, system: System) -> None:
        self.system = system
        self._colourings: list[Colouring | None] = []

    def step(self, t: Data, h: Data, state: Args, parameters: Args) -> Step:
        y = state[0]
        solve = self._solver(lambda y: self.system(t, y, parameters), y, tableaus.GAMMA * h)
        drift = self._drift(t, h, y, parameters)

        def stage(i: Data, t: Data, y: Data, k: Data) -> Data:
            total = self.system(t, y, parameters) + _row(tableaus.COUPLING, i) @ k
            return solve(total if drift is None else total + _row(tableaus.DRIFT, i) * drift)

        return self._finish(h, y, self._stages(t, h, y, [], stage))

    def is_implicit(self, state: Args) -> Data:
        return np.True_

    def _drift(self, t: Data, h: Data, y: Data, parameters: Args) -> Data:
        """`h` times the derivative of the rates in time, or None if they do not read the time."""
        program = self.system.rates
        if isinstance(program, Program) and not _reads_time(program):
            return None
        try:
            times = owner(t).reshape(t, (1,))
            slope = value_and_slope(lambda t: self.system(t[0], y, parameters), times, np.ones(1))[
                1
            ]
        except UsageError:  # the function wants the time as a plain number, so take differences
            if self.system.is_traced:
                raise
            here, near, far = (self.system(t + x * h, y, parameters) for x in (0, 1e-4, 2e-4))
            return (4 * near - 3 * here - far) / 2e-4
        return h * _finite(slope)

    def _solver(self, f: Function, y: Data, factor: Data) -> Function:
        """The function from `b` to the solution of `(1 - factor * f_y) @ k = GAMMA * b`."""
        g, (n,) = owner(y, factor), shape_of(y)
        if not self._colourings:
            is_large = type(n) is int and n > _LARGEST_DENSE
            pattern = sparse_pattern(lambda y: y + f(y), y) if is_large else None
            is_sparse = pattern is not None and len(pattern) < n * n // 4
            self._colourings.append(Colouring(pattern) if pattern and is_sparse else None)
        if (colouring := self._colourings[0]) is None:
            identity = g.astype(g.equal(g.expand_dims(g.arange(n), 1), g.arange(n)), FLOAT)
            matrix = identity - factor * _finite(dense_jacobian(f, y))
            inverse = tableaus.GAMMA * g.bind(Inv(chain=True), matrix)
            return lambda b: inverse @ b
        diagonal = (colouring.pattern.rows == colouring.pattern.columns).astype(FLOAT)
        entries = (diagonal - factor * _finite(jacobian_entries(f, y, colouring))) / tableaus.GAMMA
        op = SparseSolve(Direct(SparseOperator(colouring.pattern)), chain=True)
        return lambda b: g.bind(op, g.expand_dims(b, 1), entries)[0][:, 0]


def _reads_time(program: Program) -> bool:
    operands = (x for step in program.instructions for x in step.args)
    return any(x is program.inputs[0] for x in (*operands, *program.outputs))


def _finite(slopes: Data) -> Data:
    """An infinite slope, as of a square root at zero, is left to the error control."""
    return owner(slopes).where(abs(slopes) < np.inf, slopes, 0.0)


class Switching(Explicit):
    """Dormand-Prince steps until stability and not accuracy limits them, and then Rosenbrock's.

    It also carries the count of the signs of stiffness, by Hairer and Wanner's test.
    """

    def __init__(self, system: System) -> None:
        super().__init__(tableaus.RK45, system)
        self._stiff = Rosenbrock(system)

    @property
    def dense(self) -> Data:
        """The two methods have different stages, so a step gives the coefficients themselves."""
        return np.eye(len(self.tableau.dense))

    def start(self, t: Data, y: Data, parameters: Args) -> list[Data]:
        return [*super().start(t, y, parameters), np.int64(0)]

    def is_implicit(self, state: Args) -> Data:
        return state[2] >= _SIGNS_OF_STIFFNESS

    def step(self, t: Data, h: Data, state: Args, parameters: Args) -> Step:
        g, (y, _, signs) = owner(t, h, *state), state

        def implicit() -> Step:
            found = self._stiff.step(t, h, state, parameters)
            return Step([*found.state, *state[1:]], self._stiff.dense @ found.stages, found.errors)

        def explicit() -> Step:
            k = self.stages(t, h, state, parameters)
            # The last two stages are at one time, so they measure `h` times the top eigenvalue.
            rise, run = fixed([k[-1] - k[-2], (self.tableau.a[-1] - self.tableau.a[-2]) @ k])
            is_at_edge = g.sum(g.square(rise)) > 2 * g.sum(g.square(run))
            found = self._finish(h, y, k, k[-1], g.where(is_at_edge, signs + 1, signs * 3 // 4))
            return Step(found.state, self.tableau.dense @ k, g.concat([found.errors] * 2))

        return self.system.cond(g, self.is_implicit(state), implicit, explicit)


STEPPERS: dict[str, Callable[[System], Stepper]] = {
    "RK23": partial(Explicit, tableaus.RK23),
    "RK45": partial(Explicit, tableaus.RK45),
    "DOP853": partial(Explicit, tableaus.DOP853),
    "Rodas5P": Rosenbrock,
    "switching": Switching,
}
