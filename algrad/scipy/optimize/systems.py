"""Roots and fixed points of systems of equations."""

from __future__ import annotations

import numpy as np
import scipy.optimize

from algrad.algebra.arraytype import FLOAT, ArrayType, Data
from algrad.numpy.operands import operand
from algrad.scipy.drop_in import is_set, result_of, solver, traced, unknowns
from algrad.scipy.optimize.results import OptimizeResult, with_derivatives
from algrad.scipy.optimize.scalar_roots import iterated
from algrad.solvers.host import COUNT, FLAG, Fields, solve
from algrad.solvers.implicit import as_root
from algrad.solvers.optimality import as_minimum
from algrad.solvers.sparse.methods import warn_at_user


def _minpack_fields(of: ArrayType) -> Fields:
    (n,) = of.shape
    return {"x": of, "fun": of, "nfev": COUNT, "fjac": of.with_shape((n, n)), "qtf": of}


@solver(scipy.optimize.fsolve)
def fsolve(func: Data, x0: Data, args: Data, fprime: Data, **options: Data) -> Data:
    """As SciPy's `fsolve`. Where it does not converge, the derivative is NaN.

    >>> import algrad as ag, numpy as np
    >>> ag.grad(lambda p: fsolve(lambda x: x**2 - p, [1, 1]).sum())(np.array([1.0, 4.0])).round(9)
    array([0.5 , 0.25])
    """
    x0 = operand(x0).reshape(-1)
    of = ArrayType(x0.shape, FLOAT)
    f, fprime = (traced("fsolve", each, [of], args) for each in (func, fprime))
    fields = {**_minpack_fields(of), "status": COUNT, "message": str}
    fields |= {"njev": COUNT} if fprime else {}
    found = solve("fsolve", _fsolve, dict(options, func=f, x0=x0, fprime=fprime), fields.copy)
    status, message, residual = found.pop("status"), found.pop("message"), result_of(f)
    (x,) = as_root(lambda x: [residual(x)], [found["x"]], "fsolve", status == 1, [x0])
    if not options["full_output"]:
        return x
    info = with_derivatives(found, x, fun=residual)
    info["fvec"] = info.pop("fun")
    return info.pop("x"), info, status, message


def _fsolve(full_output: bool, **options: Data) -> dict[str, Data]:
    x, info, status, message = scipy.optimize.fsolve(full_output=True, **options)
    if status != 1 and not full_output:
        if status not in (2, 3, 4, 5):
            raise TypeError(message)
        warn_at_user(message, RuntimeWarning)
    return {"x": x, "fun": info.pop("fvec"), **info, "status": status, "message": message}


@solver(scipy.optimize.root)
def root(fun: Data, x0: Data, args: Data, jac: Data, **options: Data) -> Data:
    """As SciPy's `root`. With "lm", `x` has the derivatives of a least-squares solution."""
    method, x0 = options["method"].lower(), operand(x0)
    is_minpack = method in ("hybr", "lm")
    of = unknowns(x0.reshape(-1) if is_minpack else x0)
    f, jac = (traced("root", each, [of], args) for each in (fun, jac))
    residual = result_of(f, is_minpack and is_set(jac))

    def fields() -> Fields:
        common: dict[str, Data] = {"success": FLAG, "message": str, "nfev": COUNT}
        y = operand(residual(x0))
        if method == "hybr":
            return {**_minpack_fields(of), **common, "status": COUNT}
        common |= {"x": of, "fun": ArrayType((y.size,), of.dtype)}
        common |= {} if method == "df-sane" else {"status": COUNT}
        return common if is_minpack else common | {"nit": COUNT}

    found = solve("root", scipy.optimize.root, dict(options, fun=f, x0=x0, jac=jac), fields)
    x, success = found["x"], found["success"]
    if method == "lm":
        x = as_minimum(lambda x: np.sum(residual(x) ** 2) / 2, x, "root", success, [x0])
    else:
        (x,) = as_root(lambda x: [residual(x)], [x], "root", success, [x0])
    return OptimizeResult({"method": method, **with_derivatives(found, x, fun=residual)})


@solver(scipy.optimize.fixed_point)
def fixed_point(func: Data, x0: Data, args: Data, **options: Data) -> Data:
    """As SciPy's `fixed_point`, with the point's derivatives in `args` and in captures."""
    x0 = operand(x0)
    f, of = iterated("fixed_point", func, x0, args)
    given = dict(options, func=f, x0=x0)
    found = solve("fixed_point", _fixed_point, given, {"x": of}.copy)
    return as_root(lambda x: [result_of(f)(x) - x], [found["x"]], "fixed_point", True, [x0])[0]


def _fixed_point(**options: Data) -> dict[str, Data]:
    return {"x": scipy.optimize.fixed_point(**options)}
