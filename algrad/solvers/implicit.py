"""The implicit function theorem: where `r(x, p) = 0`, the derivative of `x` is `-r_x^-1 r_p`.

The rule is written with the solution's own operation, so it can be differentiated again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from algrad.algebra import hooks, trees
from algrad.algebra.arraytype import BOOL, Data, count, dtype_of, is_weak, shape_of, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Flags, Pullback, batch_size
from algrad.algebra.operations.comparison import ISFINITE
from algrad.algebra.operations.conversion import AS_PYTHON
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.reductions import All
from algrad.algebra.program import eliminate_dead_code
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import peek
from algrad.algebra.trees import Tree
from algrad.backends.drivers import Flat, jvp_flat, vjp_flat, vmap_flat, with_batch_axis
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.control.custom import Custom
from algrad.control.scan import one_example_at_a_time
from algrad.errors import AlgradError, Location, UsageError, user_location
from algrad.shapes.constraints import unify
from algrad.solvers.closure import traced_near
from algrad.solvers.linearised import (
    Function,
    Jacobian,
    all_of,
    is_large,
    jacobian_at,
    value_and_slope,
)
from algrad.solvers.packing import Packing
from algrad.solvers.slopes import nan_slope, nan_unless

# Halfway along Newton's step, the slope has changed by 1/4 at a double root, and by more beyond.
_MOST_BEND = 0.2


class NoDerivativeError(AlgradError, np.linalg.LinAlgError):
    """The implicit function theorem does not hold at a solution."""


@dataclass(eq=False)
class Implicit(Custom):
    """Gives back a solution `x`. Takes that, whether it was found, and the residual's parameters.

    `x` has the unknowns on its last axis, and any axes before that hold independent systems.
    """

    residual: Flat = field(repr=False)  # takes an algebra and the same arguments
    is_vouched: bool = field(repr=False)  # whether a solver tested `x`, by tolerances of its own
    location: Location | None = field(repr=False)

    @np.errstate(all="ignore")
    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        (x,), (_, found, *parameters) = g.bind(self, *args), args
        jacobian, found = self._linearised(g, x, found, parameters)
        (moved,) = jvp_flat(g, self._at(x, found), parameters, tangents[2:])[1]
        if moved is None:
            return [x], [None]
        return [x], [nan_unless(g, found, jacobian.solve(g.negative(moved)))]

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        (x,), parameters = g.bind(self, *args), args[2:]

        @np.errstate(all="ignore")
        def pullback(cotangents: Args) -> Args:
            jacobian, found = self._linearised(g, x, args[1], parameters)
            adjoint = nan_unless(g, found, jacobian.solve(g.negative(cotangents[0]), True))
            return (
                None,
                None,
                *vjp_flat(g, self._at(x, found), parameters, wanted[2:])[1]([adjoint]),
            )

        return [x], pullback

    def _at(self, x: Data, found: Data) -> Flat:
        return lambda h, *parameters: self.residual(h, x, found, *parameters)

    def _of_unknowns(self, g: Algebra, found: Data, parameters: Args) -> Function:
        ones = g.full(shape_of(found), True, BOOL)
        return lambda x: self.residual(owner(x, default=g), x, ones, *parameters)[0]

    def _linearised(
        self, g: Algebra, x: Data, found: Data, parameters: Args
    ) -> tuple[Jacobian, Data]:
        """The Jacobian, and which systems have a derivative. Raises where the theorem fails.

        A solver stops near a multiple root and not on it, and takes a jump for a root. Both show in
        how the residual changes over half of one more Newton step.
        """
        jacobian = jacobian_at(g, self._of_unknowns(g, found, parameters), x)
        f = self._of_unknowns(g, found, list(map(g.stop_gradient, parameters)))
        r = f(x := g.stop_gradient(x))
        is_finite = jacobian.is_finite & all_of(g, g.bind(ISFINITE, r))
        step = jacobian.estimate(r)
        length = _norm(g, step)
        is_regular = jacobian.is_regular & g.bind(ISFINITE, length)
        # A solver that is asked for more digits than it can get reports failure, though at a root.
        is_near = all_of(g, g.abs(step) <= 1e-5 * g.abs(x) + 1e-7 * _norm(g, x) + 1e-8)
        is_sound = (found | is_near) & is_finite & is_regular
        direction = g.chain_divide(step, length)
        halfway, slope = value_and_slope(f, g.where(is_sound, x - step / 2, x), direction)
        bend = _norm(g, jacobian.estimate(slope) - direction)
        found, bends = (found & is_finite) | (is_sound & (bend < 1e-3)), bend > _MOST_BEND
        self._require(g, ~found | (is_regular & ~bends), _SINGULAR)
        if self.is_vouched:
            misses = g.abs(jacobian.estimate(halfway - r / 2)) > _MOST_BEND * length
            is_noise = g.abs(step) <= 1e-3 * g.abs(x) + 1e-8 * _norm(g, x) + 1e-6
            self._require(g, ~(found & misses) | is_noise, _JUMPS)
        else:
            self._require(g, ~(found & (length > 1e-2 * _norm(g, x) + 1e-4)), _NO_ROOT)
        return jacobian, found

    def _require(self, g: Algebra, holds: Data, fault: tuple[str, str]) -> None:
        error = NoDerivativeError(fault[0].format(self.label), fault[1])
        error.location = self.location
        g.bind(Guard(error), g.bind(All(tuple(range(len(shape_of(holds))))), holds))

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        size = batch_size(args, batched)
        if is_large(shape_of(args[0])[-1]):
            return one_example_at_a_time(g, self, args, batched)
        x, found = (
            a if flag else with_batch_axis(g, a, size) for a, flag in zip(args, batched[:2])
        )

        def residual(h: Algebra, *xs: Data) -> Args:
            return vmap_flat(h, self.residual, xs, [True, True, *batched[2:]], size)

        return g.bind(replace(self, residual=residual, program=None), x, found, *args[2:])


_SINGULAR = (
    "the Jacobian is singular at the solution from {}, so it has no derivative",
    "Remove any unknown or equation that is redundant, and tighten a loose tolerance.\n  "
    "For an optimal value alone, evaluate the objective at ag.stop_gradient(x).",
)
_JUMPS = (
    "{} stopped at a jump of the residual, or at a kink of the objective, and not at a smooth root",
    "Smooth the function there, or state the kink as a bound or a constraint.",
)
_NO_ROOT = (
    "the solution given to {} is not near a root of the residual",
    "Check that the solver converged, and that it solved these equations with these parameters.",
)


def _norm(g: Algebra, v: Data) -> Data:
    return g.max(g.abs(v), -1, keepdims=True)


def implicit(residual: Callable[[Tree], Tree], solution: Tree) -> Tree:
    """Give the solution of an equation its derivatives, without differentiating the solver.

    They come from the implicit function theorem, and hold to any order. Asking for one raises
    `numpy.linalg.LinAlgError` if the Jacobian is singular, or if `solution` is far from a root.

    :param residual: a function of the unknowns that is zero at the solution, and has as many
        elements as they do. The derivatives are with respect to the values that it captures.
    :param solution: a number, an array or a tree of them. Find it in any way, as from parameters
        behind `stop_gradient`. A derivative that it already has is dropped.
    :returns: `solution`, with the derivatives of the root.

    >>> import algrad as ag, numpy as np
    >>> def cube_root(p):
    ...     return implicit(lambda x: x**3 - p, np.cbrt(ag.stop_gradient(p)))
    >>> float(12 * ag.grad(cube_root)(8.0)), round(float(-144 * ag.hessian(cube_root)(8.0)), 9)
    (1.0, 1.0)
    """
    if not callable(residual):
        raise UsageError(
            "implicit takes the residual function first, and then the solution",
            "Write ag.implicit(lambda x: ..., solution).",
        )
    leaves, structure = trees.flatten(trees.with_table_nodes(solution))
    if not leaves or not all(map(trees.is_numeric, leaves)):
        raise UsageError(f"the solution must be numbers or arrays, or a tree of them: {solution!r}")

    def equations(*xs: Data) -> Args:
        return trees.leaves_of(trees.without_labels(residual(structure.unflatten(xs))))

    return structure.unflatten(as_root(equations, leaves, "implicit"))


def as_root(
    residual: Callable[..., Args], xs: Args, label: str, found: Data = None, start: Args = ()
) -> list[Data]:
    """The arrays `xs`, with the derivatives of the root of `residual(*xs)`.

    Where a solver says that it has not `found` the root, they are NaN in whatever the residual
    captures and in the solver's `start`. If `found` has an element for each unknown, and each
    equation has only its own unknown, they succeed or fail one by one.
    """
    xs = [x if dtype_of(x).kind in "fc" else owner(x).astype(x, float) for x in map(unboxed, xs)]
    vector, unpack = _packed([owner(x).stop_gradient(x) if is_value(x) else x for x in xs])

    def flat(h: Algebra, x: Data) -> Args:
        r = _packed([unboxed(y) for y in residual(*unpack(x))])[0]
        message = f"{label} needs as many equations as unknowns, but there are {{a}} and {{b}}"
        unify(shape_of(r)[0], shape_of(x)[0], message)
        return [h.astype(h.reshape(r, shape_of(x)), dtype_of(x))]

    program, captured = traced_near(flat, [vector], label)
    program, parameters = eliminate_dead_code(program), [*captured, *filter(is_value, start)]
    if not parameters or shape_of(vector) == (0,):
        return unpack(vector) if any(map(is_value, xs)) else xs

    def run(h: Algebra, x: Data, _: Data, *parameters: Data) -> Args:
        (r,) = program.run(h, h.flat(x), *parameters[: len(captured)])
        return [h.reshape(r, shape_of(x))]

    g = owner(vector, found, *parameters)
    op = Implicit(_first, 0, run, found is not None, user_location(), label=label)
    x = _bind(g, op, vector, np.True_ if found is None else found, parameters)
    pairs = zip(unpack(g.flat(x)), xs)
    return [g.bind(AS_PYTHON, y) if is_weak(like) else y for y, like in pairs]


def _first(g: Algebra, x: Data, *_: Data) -> Args:
    return [x]


def _bind(g: Algebra, op: Implicit, x: Data, found: Data, parameters: Args) -> Data:
    run = op.residual
    if shape_of(found) and _is_diagonal(lambda x: run(owner(x), x, True, *parameters)[0], x, found):
        x, found = (g.reshape(each, (*shape_of(x), 1)) for each in (x, found))
        return g.bind(op, x, found, *parameters)[0]

    def spoiled(h: Algebra, x: Data, found: Data, *parameters: Data) -> Args:
        """After a failure, even a parameter that the residual ignores there may have moved `x`."""
        nan = h.astype(nan_slope(*parameters), dtype_of(x))
        return [h.add(run(h, x, found, *parameters)[0], h.where(found, 0, nan))]

    found = all_of(g, g.flat(found))
    if peek(found) is None or not peek(found):
        op = replace(op, residual=spoiled)
    return g.bind(op, x, found, *parameters)[0]


def _is_diagonal(f: Function, x: Data, found: Data) -> bool:
    (n,) = shape_of(x)
    if type(n) is not int or count(shape_of(found)) != n:
        return False
    pattern = hooks.load("algrad.solvers.sparse.linearised").sparse_pattern(f, x)
    return pattern is not None and np.array_equal(pattern.rows, pattern.columns)


def _packed(xs: Args) -> tuple[Data, Callable[[Data], list[Data]]]:
    """The arrays as one real vector, and the way back."""
    g, of = owner(*xs), type_of(xs[0])
    if len(xs) == 1 and of.dtype.kind != "c":  # this case also serves named sizes
        return g.flat(xs[0]), lambda x: [owner(x).copy(owner(x).reshape(x, of.shape))]
    packing = Packing(xs)
    return packing.pack(xs), packing.unpack
