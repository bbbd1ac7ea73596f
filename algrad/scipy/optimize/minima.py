"""Minima, with their active bounds and constraints."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np
import scipy.optimize

from algrad.algebra.arraytype import FLOAT, ArrayType, Data, shape_of
from algrad.algebra.operation import Args
from algrad.algebra.sparse_protocol import is_sparse
from algrad.errors import UnsupportedError
from algrad.numpy.operands import cast, operand, owner
from algrad.scipy.drop_in import as_real, constraint_arguments, result_of, solver, traced
from algrad.scipy.optimize.results import OptimizeResult, with_derivatives
from algrad.solvers.closure import Closure
from algrad.solvers.host import COUNT, FLAG, REAL, Fields, Later, solve
from algrad.solvers.optimality import Limits, as_minimum, gradient_of

_WITHOUT_GRADIENT = "nelder-mead", "powell", "cobyla", "cobyqa", "custom"
_WITH_CONSTRAINTS = "cobyla", "cobyqa", "slsqp", "trust-constr", "custom"
_WITH_BOUNDS = "nelder-mead", "powell", "l-bfgs-b", "tnc", *_WITH_CONSTRAINTS
_COMMON: Fields = {"fun": REAL, "success": FLAG, "message": str, "nfev": COUNT}


def portable(bounds: Data) -> Data:
    """Bounds or a constraint in a form whose values `solve` can find."""
    return Later(type(bounds), **parts) if (parts := constraint_arguments(bounds)) else bounds


def vector(x: Data) -> Data:
    """`x` as a vector of float64."""
    return cast(operand(x), FLOAT).reshape(-1)


@solver(scipy.optimize.minimize)
def minimize(fun: Data, x0: Data, args: Data, constraints: Data, **options: Data) -> Data:
    """As SciPy's `minimize`. `x`, `fun` and `jac` have derivatives, with active limits held.

    >>> import algrad as ag, numpy as np
    >>> def nearest(p):
    ...     return minimize(lambda x: np.sum((x - p) ** 2), [0.5, 0.5], bounds=[(0, 1)] * 2).x
    >>> ag.jacobian(nearest)(np.array([0.25, 2.0])).round(9) + 0
    array([[1., 0.],
           [0., 0.]])
    """
    x0, bounds = operand(x0), options["bounds"]
    of, method = ArrayType(vector(x0).shape, FLOAT), _method(options["method"], bounds, constraints)
    f = traced("minimize", fun, [of], args)
    inputs = {"jac": [of], "hess": [of], "hessp": [of, of]}
    given = {key: traced("minimize", options[key], like, args) for key, like in inputs.items()}
    each = [_constraint(c, of) for c in _listed(constraints)]
    given |= {"fun": f, "x0": x0, "bounds": portable(bounds), "constraints": [c for c, _ in each]}
    found = solve("minimize", scipy.optimize.minimize, options | given, lambda: _fields(method, of))
    objective = result_of(f, options["jac"] is True)
    x = as_minimum(
        objective,
        operand(found["x"]),
        "minimize",
        found.get("success", True),
        [x0],
        _bounds(bounds) if bounds is not None and method in _WITH_BOUNDS else None,
        _joined([c for _, c in each], found["x"]) if each and method in _WITH_CONSTRAINTS else None,
    )
    slope = {"grad" if method == "trust-constr" else "jac": partial(gradient_of, objective)}
    return OptimizeResult(with_derivatives(found, x, fun=objective, **slope))


def _method(method: Data, bounds: Data, constraints: Data) -> str:
    if method is None:
        return "slsqp" if constraints else "bfgs" if bounds is None else "l-bfgs-b"
    return "custom" if callable(method) else str(method).lower()


def _fields(method: str, of: ArrayType) -> Fields:
    fields = {"x": of, **_COMMON, "status": COUNT}
    if method != "cobyla":
        fields["nit"] = COUNT
    if method not in _WITHOUT_GRADIENT:
        fields["grad" if method == "trust-constr" else "jac"] = of
    if method not in (*_WITHOUT_GRADIENT, "tnc"):
        fields["njev"] = COUNT
    if method == "bfgs":
        fields["hess_inv"] = of.with_shape(of.shape * 2)
    return fields


def _bounds(bounds: Data) -> tuple[Data, Data]:
    if isinstance(bounds, scipy.optimize.Bounds):
        return vector(bounds.lb), vector(bounds.ub)
    if not isinstance(bounds, list | tuple) and bounds.dtype != object:
        return vector(bounds[:, 0]), vector(bounds[:, 1])
    lower = [as_real(-np.inf if low is None else low) for low, _ in bounds]
    return vector(lower), vector([as_real(np.inf if high is None else high) for _, high in bounds])


def _listed(constraints: Data) -> Args:
    if constraints is None:
        return []
    return (
        [constraints]
        if isinstance(constraints, dict) or constraint_arguments(constraints)
        else constraints
    )


def _constraint(constraint: Data, of: ArrayType) -> tuple[Data, Limits]:
    """The constraint as SciPy is to get it, and as limits on a function."""
    if isinstance(constraint, Mapping):
        args = tuple(constraint.get("args", ()))
        parts = {key: traced("minimize", x, [of], args) for key, x in constraint.items()}
        parts.pop("args", None)
        upper = 0.0 if parts["type"].lower() == "eq" else np.inf
        return parts, Limits(result_of(parts["fun"]), 0.0, upper)
    parts = constraint_arguments(constraint) or {}
    if "A" in parts:
        matrix = parts["A"] if is_sparse(parts["A"]) else operand(parts["A"])
        return portable(constraint), Limits(lambda x: matrix @ x, parts["lb"], parts["ub"])
    if "fun" not in parts:
        raise UnsupportedError(
            f"minimize cannot differentiate a constraint of type {type(constraint).__name__}",
            "Give a dict, a LinearConstraint or a NonlinearConstraint.",
        )
    f = parts["fun"] = traced("minimize", parts["fun"], [of])
    parts["jac"] = traced("minimize", parts["jac"], [of])
    if isinstance(f, Closure):
        multipliers = ArrayType((f.result_type.size,), FLOAT)
        parts["hess"] = traced("minimize", parts["hess"], [of, multipliers])
    return Later(type(constraint), **parts), Limits(result_of(f), parts["lb"], parts["ub"])


def _joined(constraints: list[Limits], x: Data) -> Limits:
    def concatenated(parts: Args) -> Data:
        return owner(*parts).concat(parts)

    def levels(x: Data) -> Args:
        return [vector(c.function(x)) for c in constraints]

    shapes = list(map(shape_of, levels(x)))
    lower, upper = (
        [
            owner(limit := vector(c[side])).broadcast_to(limit, s)
            for c, s in zip(constraints, shapes)
        ]
        for side in (1, 2)
    )
    return Limits(lambda x: concatenated(levels(x)), concatenated(lower), concatenated(upper))


@solver(scipy.optimize.minimize_scalar)
def minimize_scalar(fun: Data, args: Data, **options: Data) -> Data:
    """As SciPy's `minimize_scalar`. `x` and `fun` have derivatives, and `x` may rest on a bound."""
    f, bounds = traced("minimize_scalar", fun, [REAL], args), options["bounds"]

    def fields() -> Fields:
        of = ArrayType(f.result_type.shape, FLOAT)
        status = {} if bounds is None else {"status": COUNT}
        return {**_COMMON, "x": of, "fun": of, "nit": COUNT, **status}

    def objective(x: Data) -> Data:
        return result_of(f)(x[0])

    found = solve("minimize_scalar", scipy.optimize.minimize_scalar, options | {"fun": f}, fields)
    start = [] if options["bracket"] is None else list(options["bracket"])
    limits = None if bounds is None else (vector(bounds[0]), vector(bounds[1]))
    success = found.get("success", True)
    x = as_minimum(objective, vector(found["x"]), "minimize_scalar", success, start, limits)
    shaped = x.reshape(shape_of(found["x"]))[()]
    return OptimizeResult(with_derivatives(found, shaped, fun=lambda _: objective(x)))
