"""A minimum as a root: of the gradient, or of the Karush-Kuhn-Tucker (KKT) conditions.

The active bounds and constraints are found once, at the solution, and then held as equations.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.optimize

from algrad.algebra.arraytype import FLOAT, ArrayType, Data, dtype_of, shape_of
from algrad.algebra.operation import Args, or_zeros
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import vjp_flat, vmap_flat
from algrad.backends.plain import owner
from algrad.control.callback import Callback
from algrad.solvers.closure import traced_near
from algrad.solvers.implicit import as_root
from algrad.solvers.linearised import Function, dense_jacobian, value_and_slope

_MOST_PROBES = 64


class Limits(NamedTuple):
    """`lower <= function(x) <= upper`, where all three are vectors."""

    function: Function
    lower: Data
    upper: Data


def gradient_of(objective: Function, x: Data) -> Data:
    """The gradient of a function whose result has one element."""
    (y,), pullback = vjp_flat(owner(x), lambda _, x: [objective(x)], [x], [True])
    g = owner(x, y)
    return or_zeros(g, pullback([g.full(shape_of(y), 1, dtype_of(y))])[0], x)


def as_minimum(
    objective: Function,
    x: Data,
    label: str,
    found: Data,
    start: Args,
    bounds: tuple[Data, Data] | None = None,
    constraints: Limits | None = None,
) -> Data:
    """The vector `x`, with the derivatives of the minimum there. The rest is as for `as_root`."""
    if bounds is None and constraints is None:
        return as_root(lambda x: [gradient_of(objective, x)], [x], label, found, start)[0]
    lower, upper = bounds or (-np.inf, np.inf)
    with np.errstate(all="ignore"):
        if constraints:
            return _constrained(objective, x, label, found, start, lower, upper, constraints)
        f = _frozen(objective, x, label)
        slope = gradient_of(f, x)
        sides = _active(slope, _curvatures(f, x), x, lower, upper)

    def residual(x: Data) -> Args:
        return [_held(sides, x, lower, upper, gradient_of(objective, x))]

    return as_root(residual, [x], label, found, start)[0]


def _frozen(function: Function, x: Data, label: str) -> Function:
    """`function` near `x`, with no derivative in what it captures."""
    program, captured = traced_near(lambda _, x: [function(x)], [x], label)
    fixed = [p.algebra.stop_gradient(p) for p in captured]
    return lambda x: program.run(owner(x, *fixed), x, *fixed)[0]


def _active(force: Data, stiffness: Data, x: Data, lower: Data, upper: Data) -> tuple[Data, Data]:
    """Which elements of `x` rest on their lower limit, and which on their upper.

    Interior-point methods stop short of a limit, and by how much depends on the units. So a limit
    is active if the force towards it is more than the curvature could absorb on the way there.
    """
    g = owner(force, stiffness, x, lower, upper)
    on_lower = g.greater(force, g.chain(stiffness, g.maximum(g.subtract(x, lower), 0)))
    on_upper = g.greater(-force, g.chain(stiffness, g.maximum(g.subtract(upper, x), 0)))
    on_lower = on_lower & g.greater(lower, -np.inf) | g.equal(lower, upper)
    return on_lower, on_upper & g.less(upper, np.inf)


def _held(sides: tuple[Data, Data], x: Data, lower: Data, upper: Data, otherwise: Data) -> Data:
    """The equations that hold `x` on its active limits."""
    g = owner(*sides, x, lower, upper, otherwise)
    limit = g.where(sides[0], lower, g.where(sides[1], upper, 0))
    return g.where(sides[0] | sides[1], g.subtract(x, limit), otherwise)


def _curvatures(objective: Function, x: Data) -> Data:
    """The sizes of the Hessian's diagonal entries. Past `_MOST_PROBES` unknowns, an estimate."""
    g, (n,) = owner(x), shape_of(x)
    size = min(n, _MOST_PROBES) if type(n) is int else _MOST_PROBES
    steps = g.arange(n)
    signs = g.sign(g.cos(g.square(g.astype(steps, FLOAT))))  # so that other entries tend to cancel
    probes = g.astype(g.where(g.equal(steps % size, np.arange(size)[:, None]), signs, 0), x.dtype)

    def along(h: Algebra, probe: Data) -> Args:
        return [h.chain(probe, value_and_slope(lambda x: gradient_of(objective, x), x, probe)[1])]

    (products,) = vmap_flat(g, along, [probes], [True], size)
    return abs(owner(products).sum(products, 0))


def _constrained(
    objective: Function,
    x: Data,
    label: str,
    found: Data,
    start: Args,
    lower: Data,
    upper: Data,
    constraints: Limits,
) -> Data:
    f, c = _frozen(objective, x, label), _frozen(constraints.function, x, label)
    slope, levels, normals = gradient_of(f, x), c(x), dense_jacobian(c, x)
    args = [x, lower, upper, levels, *constraints[1:], normals, slope]
    g = owner(*args)
    op = Callback(label, _multipliers, [ArrayType(shape_of(a), FLOAT) for a in (x, levels)])
    on_bounds, multipliers = g.bind(op, *map(g.stop_gradient, args))

    def lagrangian(objective: Function, c: Function, multipliers: Data) -> Function:
        return lambda x: objective(x) - (multipliers * c(x)).sum()

    stiffness = _curvatures(lagrangian(f, c, multipliers), x)
    # A linear programme has no curvature, and there only a limit that is near can be active.
    stiffness = stiffness + g.max(abs(slope)) / (1 + g.max(abs(x)))
    along_normals = (normals**2 * stiffness).sum(1) / (normals**2).sum(1) ** 2
    bound = _active(on_bounds, stiffness, x, lower, upper)
    binding = _active(multipliers, along_normals, levels, *constraints[1:])

    def residual(x: Data, multipliers: Data) -> Args:
        slope = gradient_of(lagrangian(objective, constraints.function, multipliers), x)
        levels = constraints.function(x)
        return (
            _held(bound, x, lower, upper, slope),
            _held(binding, levels, *constraints[1:], multipliers),
        )

    multipliers = g.where(binding[0] | binding[1], multipliers, 0)
    return as_root(residual, [x, multipliers], label, found, start)[0]


def _multipliers(
    x: Data,
    lower: Data,
    upper: Data,
    levels: Data,
    least: Data,
    most: Data,
    normals: Data,
    slope: Data,
) -> Args:
    """The forces of the bounds and of the constraints that best balance the objective's `slope`.

    Each pushes away from its limit, and costs more the further off that limit is. Non-negative
    least squares then picks limits that are independent, even at a degenerate vertex.
    """
    normals = np.concatenate([np.eye(len(x)), normals])
    lengths = np.linalg.norm(normals, axis=1)
    gaps = np.array([np.append(x - lower, levels - least), np.append(upper - x, most - levels)])
    with np.errstate(all="ignore"):
        distances = np.maximum(gaps, 0) / lengths / (1 + np.abs(x).max())
    forces = np.zeros(gaps.shape)
    sides, rows = np.nonzero(np.isfinite(distances))
    columns = normals[rows].T / lengths[rows] * (1 - 2 * sides)
    matrix = np.concatenate([columns, np.diag(distances[sides, rows])])
    if rows.size and np.isfinite(matrix).all() and np.isfinite(slope).all():
        target = np.append(slope, np.zeros(len(rows)))
        forces[sides, rows] = scipy.optimize.nnls(matrix, target)[0] / lengths[rows]
    return np.split(forces[0] - forces[1], [len(x)])
