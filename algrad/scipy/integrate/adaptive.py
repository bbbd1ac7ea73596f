"""Adaptive quadrature. SciPy finds the integral, and its derivatives are integrals in turn."""

from __future__ import annotations

from functools import cache

import numpy as np
import scipy.integrate

from algrad.algebra.arraytype import FLOAT, ArrayType, Data
from algrad.algebra.operations.conversion import AS_PYTHON
from algrad.numpy.operands import cast, concrete, operand, owner
from algrad.scipy.drop_in import as_real, solver
from algrad.solvers.closure import Closure
from algrad.solvers.host import COUNT, FLAG, solve
from algrad.solvers.host import REAL as SCALAR
from algrad.solvers.quadpack import Domain, Rule
from algrad.solvers.quadrature import as_integrals
from algrad.solvers.sparse.methods import warn_at_user


@solver(scipy.integrate.quad)
def quad(func: Data, args: Data, **options: Data) -> Data:
    """As SciPy's `quad`, with derivatives in the limits, in `args` and in what `func` captures.

    >>> import algrad as ag, numpy as np
    >>> def area(rate):
    ...     return quad(lambda t: np.exp(-rate * t), 0, np.inf)[0]
    >>> round(float(ag.grad(area)(2.0)), 9)
    -0.25
    """
    args, is_complex = args if isinstance(args, tuple) else (args,), options["complex_func"]

    def parts(t: Data) -> list[Data]:
        y = operand(func(t, *args))
        return [as_real(y.real), as_real(y.imag)] if is_complex else [as_real(y)]

    f = Closure.of(parts, [SCALAR], "quad")
    of = ArrayType((), np.dtype(complex if is_complex else float))
    fields = {"integral": of, "error": of, "found": FLAG, "neval": COUNT}
    found = solve("quad", _quad, options | {"f": f}, fields.copy)
    y = found["integral"]
    ys = [np.real(y), np.imag(y)] if is_complex else [y]
    ys = as_integrals(f.kernel, _rule(options), ys, found["found"], _domain(options), f.captured)
    y = ys[0] + 1j * ys[1] if is_complex else ys[0]
    details = found.get("details", [{"neval": found["neval"]}]) if options["full_output"] else []
    return owner(y).bind(AS_PYTHON, y), found["error"], *details


def _quad(f: Closure, full_output: bool, **options: Data) -> dict[str, Data]:
    is_complex = options["complex_func"]
    integrand = (lambda t: complex(*f(t))) if is_complex else (lambda t: f(t)[0])
    integral, error, *details = scipy.integrate.quad(integrand, full_output=True, **options)
    runs = [x for x in details[0].values() if type(x) is tuple] if is_complex else [details]
    messages = [run[1] for run in runs if len(run) > 1]
    for message in () if full_output else messages:
        warn_at_user(message, scipy.integrate.IntegrationWarning)
    found = {"found": not messages and np.isfinite(integral), "details": details}
    return {
        "integral": integral,
        "error": error,
        "neval": sum(x[0]["neval"] for x in runs),
        **found,
    }


def _rule(options: dict[str, Data]) -> Rule:
    def setting(name: str) -> Data:
        return concrete(options[name], f"{name} of quad").item()

    limits = {name: setting(name) for name in ("limit", "maxp1", "limlst")}
    return Rule(options["weight"], setting("epsabs"), setting("epsrel"), limits)


def _domain(options: dict[str, Data]) -> Domain:
    a, b = as_real(options["a"]), as_real(options["b"])
    if options["complex_func"] and _ignores_direction():
        a, b = np.minimum(a, b), np.maximum(a, b)
    wvar = options["wvar"] if options["weight"] else None
    wvar, points = (cast(operand(() if x is None else x), FLOAT) for x in (wvar, options["points"]))
    return Domain(a, b, wvar, owner(points).stop_gradient(points))


@cache
def _ignores_direction() -> bool:
    """Whether this release of SciPy integrates a complex function upwards, even from b to a."""
    return bool(scipy.integrate.quad(lambda t: 1.0, 1, 0, complex_func=True)[0].real > 0)
