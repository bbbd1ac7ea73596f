"""Least squares. The derivative of a fit uses the whole Hessian, and not only `J.T @ J`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.optimize

from algrad.algebra.arraytype import FLOAT, INT, ArrayType, Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.linalg.solving import Inv, SolveTriangular
from algrad.errors import ArgumentError
from algrad.numpy.operands import cast, concrete, operand, owner
from algrad.scipy.drop_in import result_of, solver, traced
from algrad.scipy.optimize.minima import portable, vector
from algrad.scipy.optimize.results import OptimizeResult, with_derivatives
from algrad.solvers.host import COUNT, FLAG, REAL, Fields, Later, solve
from algrad.solvers.linearised import Function, dense_jacobian, is_large, value_and_slope
from algrad.solvers.optimality import as_minimum, gradient_of
from algrad.solvers.slopes import with_slope_of

_LOSSES: dict[str, Function] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.where(z <= 1, 1, z)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


class _Cost:
    """Half the sum of the loss of each squared residual."""

    def __init__(self, residuals: Function, loss: Data, f_scale: Data) -> None:
        self.residuals, self._is_linear, self._scale = residuals, loss == "linear", f_scale
        self._loss: Function = (lambda z: operand(loss(z))[0]) if callable(loss) else _LOSSES[loss]

    def _terms(self, r: Data) -> Data:
        if self._is_linear:
            return r * r / 2
        return self._scale**2 * self._loss((r / self._scale) ** 2) / 2

    def __call__(self, x: Data) -> Data:
        return self._terms(self.residuals(x)).sum()

    def jacobian(self, x: Data) -> Data:
        """That of the residuals, with each row weighted by the root of its term's curvature."""
        matrix, r = dense_jacobian(self.residuals, x), self.residuals(x)
        if self._is_linear:
            return matrix
        slopes = partial(gradient_of, lambda r: self._terms(r).sum())
        curvatures = value_and_slope(slopes, r, owner(r).full(r.shape, 1))[1]
        return np.sqrt(np.maximum(curvatures, np.finfo(float).eps))[:, None] * matrix


def _traced_model(label: str, model: Function, n: Data, jac: Data) -> tuple[Data, Data]:
    """The closure of a function of the unknowns, and what SciPy is to call in its place."""
    f = traced(label, model, [ArrayType((n,), FLOAT)])
    if not isinstance(jac, str) or jac != "cs":
        return f, f
    stepped = traced(label, model, [ArrayType((n,), np.dtype(complex))])
    return f, Later(lambda f, stepped: partial(_by_dtype, f, stepped), f=f, stepped=stepped)


def _by_dtype(real: Function, stepped: Function, x: Data) -> Data:
    return (stepped if np.iscomplexobj(x) else real)(x)


def _bounds(bounds: Data) -> tuple[Data, Data] | None:
    pair = (bounds.lb, bounds.ub) if isinstance(bounds, scipy.optimize.Bounds) else bounds
    lower, upper = map(vector, pair)
    is_free = all(not is_value(x) and np.isinf(x).all() for x in (lower, upper))
    return None if is_free else (lower, upper)


@solver(scipy.optimize.least_squares)
def least_squares(fun: Data, x0: Data, args: Data, kwargs: Data, **options: Data) -> Data:
    """As SciPy's `least_squares`. `x`, `cost`, `fun`, `grad` and a dense `jac` have derivatives."""
    x0, args, loss = operand(x0), tuple(args), options["loss"]
    of, label = ArrayType(vector(x0).shape, FLOAT), "least_squares"

    def model(x: Data) -> Data:
        return operand(fun(x, *args, **(kwargs or {})))

    f, for_scipy = _traced_model(label, model, of.shape[0], options["jac"])
    given = {"fun": for_scipy, "x0": x0, "bounds": portable(options["bounds"])}
    given["jac"] = traced(label, options["jac"], [of], args, kwargs)

    def fields() -> Fields:
        m, (n,) = f.result_type.size, of.shape
        arrays = {"x": of, "fun": of.with_shape((m,)), "grad": of}
        arrays |= {} if is_large(n) else {"jac": of.with_shape((m, n))}
        arrays |= {"cost": REAL, "optimality": REAL, "active_mask": ArrayType((n,), INT)}
        counts = dict.fromkeys(["nfev", "njev", "status"], COUNT)
        return {**arrays, **counts, "message": str, "success": FLAG}

    found = solve(label, scipy.optimize.least_squares, options | given, fields)
    cost = _Cost(lambda x: vector(f(x)), loss, options["f_scale"])
    x = as_minimum(cost, found["x"], label, found["success"], [x0], _bounds(options["bounds"]))
    formulas: dict[str, Function] = {"cost": cost, "fun": cost.residuals}
    formulas["grad"] = partial(gradient_of, cost)
    formulas |= {} if is_large(of.shape[0]) else {"jac": cost.jacobian}
    return OptimizeResult(with_derivatives(found, x, **formulas))


@solver(scipy.optimize.curve_fit)
def curve_fit(f: Data, xdata: Data, kwargs: dict[str, Data], **options: Data) -> Data:
    """As SciPy's `curve_fit`. The parameters and their covariance have derivatives.

    >>> import algrad as ag, numpy as np
    >>> def slope(y):
    ...     return curve_fit(lambda x, a, b: a * x + b, [0, 1, 2], y)[0][0]
    >>> ag.grad(slope)(np.array([1.0, 2.0, 4.0])).round(9) + 0
    array([-0.5,  0. ,  0.5])
    """
    is_array = is_value(xdata) or isinstance(xdata, list | tuple | np.ndarray)
    xdata = cast(operand(xdata), FLOAT) if is_array else xdata
    ydata, sigma, p0 = cast(operand(options["ydata"]), FLOAT), options["sigma"], options["p0"]
    sigma = None if sigma is None else cast(operand(sigma), FLOAT)
    if options["nan_policy"] == "omit" and not options["check_finite"]:
        xdata, ydata, sigma = _without_nans(operand(xdata), ydata, sigma)
    n, jac = _count_parameters(f) if p0 is None else vector(p0).shape[0], options["jac"]
    model, for_scipy = _traced_model("curve_fit", lambda p: f(xdata, *p), n, jac)
    given = {"f": Later(_spread, function=for_scipy, n=n), "bounds": portable(options["bounds"])}
    given |= {"xdata": xdata if is_array else None, "ydata": ydata, "sigma": sigma}
    if callable(jac):
        slopes = traced("curve_fit", lambda p: jac(xdata, *p), [ArrayType((n,), FLOAT)])
        given["jac"] = Later(_spread, function=slopes, n=n)
    shapes = {"x": (n,), "pcov": (n, n), "fvec": (ydata.size,)}
    fields: Fields = {name: ArrayType(shape, FLOAT) for name, shape in shapes.items()}
    fields = {**fields, "nfev": COUNT, "message": str, "status": COUNT}
    given = kwargs | options | given | {"full_output": True}
    found = solve("curve_fit", _curve_fit, given, lambda: fields)

    weighted = _weighting(sigma)
    residuals = lambda p: weighted(vector(result_of(model)(p) - ydata))  # noqa: E731
    cost = _Cost(residuals, kwargs.get("loss", "linear"), kwargs.get("f_scale", 1.0))
    x = as_minimum(cost, found["x"], "curve_fit", True, [p0], _bounds(options["bounds"]))
    pcov = with_slope_of(found.pop("pcov"), _covariance(cost, x, options["absolute_sigma"]))
    if not options["full_output"]:
        return x, pcov
    message, status = found.pop("message"), found.pop("status")
    info = with_derivatives(found, x, fvec=residuals)
    return info.pop("x"), pcov, info, message, status


def _curve_fit(**options: Data) -> dict[str, Data]:
    x, pcov, info, message, status = scipy.optimize.curve_fit(**options)
    return {"x": x, "pcov": pcov, **info, "message": message, "status": status}


def _count_parameters(f: Callable[..., Data]) -> int:
    kinds = [p.kind for p in inspect.signature(f).parameters.values()]
    if (n := sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds) - 1) < 1:
        raise ArgumentError("Unable to determine number of fit parameters.", "Give p0.")
    return n


def _spread(function: Function, n: int) -> Callable[..., Data]:
    """A function of a vector, in the form and with the signature that `curve_fit` takes."""

    def model(_: Data, *parameters: Data) -> Data:
        return function(np.array(parameters))

    names = [inspect.Parameter(f"p{i}", inspect.Parameter.POSITIONAL_ONLY) for i in range(n + 1)]
    model.__signature__ = inspect.Signature(names)  # type: ignore[attr-defined]
    return model


def _without_nans(xdata: Data, ydata: Data, sigma: Data) -> tuple[Data, Data, Data]:
    missing = np.isnan(xdata).any(tuple(range(xdata.ndim - 1))) | np.isnan(ydata)
    kept = np.flatnonzero(~concrete(missing, "nan_policy='omit'"))
    if sigma is not None and sigma.size != 1:
        sigma = sigma[kept] if sigma.ndim == 1 else sigma[kept][:, kept]
    return xdata[..., kept], ydata[kept], sigma


def _weighting(sigma: Data) -> Function:
    """What makes residuals independent, and of variance 1."""
    if sigma is None:
        return lambda r: r
    if sigma.ndim < 2 or sigma.size == 1:
        return lambda r: r / sigma.reshape(-1)
    factor = np.linalg.cholesky(sigma)
    return lambda r: owner(factor, r).bind(SolveTriangular(), factor, r[:, None])[:, 0]


@np.errstate(all="ignore")
def _covariance(cost: _Cost, x: Data, is_absolute: bool) -> Data:
    jacobian = cost.jacobian(x)
    (m, n), g = jacobian.shape, owner(jacobian, x)
    # Columns of one length keep the inverse accurate whatever the parameters' units are.
    scales = g.stop_gradient(1 / np.sqrt((jacobian**2).sum(0)))
    scaled = jacobian * scales
    unit = g.bind(Inv(chain=True), scaled.T @ scaled) * scales * scales[:, None]
    return unit if is_absolute else unit * 2 * cost(x) / g.astype(m - n, FLOAT)
