"""Roots of a function of one variable. Under `jit` and `vmap` the commonest run as array code."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.optimize

from algrad.algebra.arraytype import BOOL, ArrayType, Data, broadcast_shapes, type_of
from algrad.algebra.operation import Args
from algrad.algebra.operations.conversion import AS_PYTHON
from algrad.algebra.protocols import Algebra
from algrad.numpy.operands import inexact, operand, owner
from algrad.numpy.registry import Function
from algrad.scipy.drop_in import as_real, is_set, result_of, solver, traced
from algrad.scipy.optimize.results import RootResults
from algrad.solvers import scalar_roots
from algrad.solvers.closure import Closure
from algrad.solvers.host import COUNT, FLAG, REAL, Fields, Shortcut, solve
from algrad.solvers.implicit import as_root

_BRACKETING = {"bisect": scalar_roots.bisect, "brentq": scalar_roots.brent}
_BRACKETING_DEFAULTS = {"xtol": 2e-12, "rtol": 4 * np.finfo(float).eps, "maxiter": 100}
_NEWTON_DEFAULTS = {"xtol": 1.48e-8, "rtol": 0.0, "maxiter": 50}


class result(NamedTuple):
    """What `newton` gives for an array with `full_output`, under SciPy's name for it."""

    root: Data
    converged: Data
    zero_der: Data


def iterated(label: str, function: Data, x0: Data, args: Data) -> tuple[Data, ArrayType]:
    """A function's closure, and the type of `x` once the function's result has been added to it."""
    of = type_of(inexact(x0))
    f = traced(label, function, [of], tuple(args))
    if isinstance(f, Closure):
        y = f.result_type
        shape = broadcast_shapes(of.shape, y.shape, name=label)
        if (wider := ArrayType(shape, np.result_type(of.dtype, y.dtype))) != of:
            return traced(label, function, [wider], tuple(args)), wider
    return f, of


def _fields(of: ArrayType = REAL) -> Fields:
    return {
        "root": of,
        "iterations": COUNT,
        "function_calls": COUNT,
        "converged": FLAG,
        "flag": str,
    }


def _shortcut(
    loop: Callable[..., scalar_roots.ScalarRoot], functions: Args, *numbers: Data
) -> Shortcut | None:
    """The loop, if each function that it is given is traced and has one real result."""
    if not all(f is None or _is_real_scalar(f) for f in functions):
        return None

    def run(g: Algebra) -> tuple[Data, dict[str, Data]]:
        fixed = [x if x is None else owner(x).stop_gradient(as_real(x)) for x in numbers]
        found = loop(g, *(f and partial(_real, f.frozen()) for f in functions), *fixed)
        return found.converged, {**found._asdict(), "flag": "converged"}

    return run


def _is_real_scalar(f: Data) -> bool:
    if not isinstance(f, Closure) or len(f.program.outputs) != 1:
        return False
    return f.program.inputs[0].type == REAL and f.result_type.size == 1


def _real(f: Closure, x: Data) -> Data:
    return as_real(f(x))


def _newton_shortcut(
    f: Data, fprime: Data, fprime2: Data, x0: Data, x1: Data, *limits: Data
) -> Shortcut | None:
    if fprime is None:
        return _shortcut(scalar_roots.secant, [f], x0, x1, *limits)
    return _shortcut(scalar_roots.newton, [f, fprime, fprime2], x0, *limits)


def _attached(
    label: str, f: Function, found: dict[str, Data], start: Args, has_raised: bool = False
) -> Data:
    """The root with its derivatives. With `has_raised`, a failure would not have come this far."""
    converged = np.True_ if has_raised else found["converged"]
    return as_root(lambda x: [f(x)], [found["root"]], label, converged, start)[0]


def _as_float(x: Data) -> Data:
    """SciPy's C code gives a Python float, which takes the precision of what it meets."""
    return owner(x).bind(AS_PYTHON, x)


def _bracketing(original: Function) -> Function:
    name = original.__name__

    def find(f: Data, args: Data, full_output: bool, **options: Data) -> Data:
        f = traced(name, f, [REAL], args)
        numbers = [options[key] for key in ("a", "b", "xtol", "rtol", "maxiter")]
        shortcut = _shortcut(_BRACKETING[name], [f], *numbers) if name in _BRACKETING else None
        given = {**options, "f": f, "full_output": True}
        found = solve(name, lambda **given: original(**given)[1], given, _fields, shortcut)
        x = _attached(name, result_of(f), found, numbers[:2], options["disp"])
        x = x if name == "toms748" else _as_float(x)
        return (x, RootResults({**found, "root": x, "method": name}.items())) if full_output else x

    find.__doc__ = f"As SciPy's `{name}`, with the root's derivatives in `args` and in captures."
    return solver(original)(find)


bisect = _bracketing(scipy.optimize.bisect)
brenth = _bracketing(scipy.optimize.brenth)
brentq = _bracketing(scipy.optimize.brentq)
ridder = _bracketing(scipy.optimize.ridder)
toms748 = _bracketing(scipy.optimize.toms748)


@solver(scipy.optimize.newton)
def newton(func: Data, args: Data, full_output: bool, **options: Data) -> Data:
    """As SciPy's `newton`. Of an array of roots, only those that failed have a derivative of NaN.

    >>> import algrad as ag
    >>> round(float(ag.grad(lambda p: newton(lambda x: x**2 - p, 1.0))(4.0)), 9)
    0.25
    """
    x0 = options["x0"] = operand(options["x0"])
    is_array = x0.size != 1
    f, of = iterated("newton", func, x0 * np.float64(1) if is_array else x0, args)
    slopes = {
        key: traced("newton", options[key], [of], tuple(args)) for key in ("fprime", "fprime2")
    }
    given = {**options, **slopes, "func": f, "full_output": True}
    if is_array:
        flags = ArrayType(of.shape, BOOL)
        fields = {"root": of, "converged": flags, "zero_der": flags}
        found = solve("newton", lambda **given: _newton(**given)._asdict(), given, fields.copy)
        x = _attached("newton", result_of(f), found, [x0])
        return result(**found | {"root": x}) if full_output else x
    numbers = [options[key] for key in ("x0", "x1", "tol", "rtol", "maxiter")]
    shortcut = _newton_shortcut(f, *slopes.values(), *numbers)
    found = solve(
        "newton", lambda **given: _newton(**given)[1], given, lambda: _fields(of), shortcut
    )
    x = _attached("newton", result_of(f), found, numbers[:2], options["disp"])
    method = "secant" if not slopes["fprime"] else "halley" if slopes["fprime2"] else "newton"
    return (x, RootResults({"method": method, **found, "root": x}.items())) if full_output else x


_newton = scipy.optimize.newton


@solver(scipy.optimize.root_scalar)
def root_scalar(f: Data, args: Data, **options: Data) -> Data:
    """As SciPy's `root_scalar`, with the root's derivatives in `args` and in captures."""
    method, bracket, x0 = _method(options), options["bracket"], options["x0"]
    is_open = method in ("newton", "halley", "secant") and x0 is not None
    is_pair = is_set(options["fprime"]) or is_set(options["fprime2"])
    args = args if isinstance(args, tuple) else (args,)
    of = type_of(inexact(x0)) if is_open else REAL
    f, of = (
        iterated("root_scalar", f, x0, args)
        if is_open and not is_pair
        else (traced("root_scalar", f, [of], args), of)
    )
    slopes = {key: traced("root_scalar", options[key], [of], args) for key in ("fprime", "fprime2")}
    given = {**options, **slopes, "f": f}
    shortcut = _root_scalar_shortcut(method, given)
    found = solve("root_scalar", scipy.optimize.root_scalar, given, lambda: _fields(of), shortcut)
    start = [x0, options["x1"], *([] if bracket is None else bracket[:2])]
    x = _attached("root_scalar", result_of(f, is_pair), found, start)
    x = x if is_open or method == "toms748" else _as_float(x)
    return RootResults({"method": method, **found, "root": x}.items())


def _method(options: dict[str, Data]) -> str:
    """The method that `root_scalar` chooses."""
    if options["method"]:
        return str(options["method"]).lower()
    if options["bracket"] is not None:
        return "brentq"
    if options["fprime2"] and (options["fprime"] or is_set(options["fprime2"])):
        return "halley"
    return "newton" if options["fprime"] or options["x1"] is None else "secant"


def _root_scalar_shortcut(method: str, given: dict[str, Data]) -> Shortcut | None:
    f, fprime, fprime2, x0 = (given[key] for key in ("f", "fprime", "fprime2", "x0"))
    defaults = _BRACKETING_DEFAULTS if method in _BRACKETING else _NEWTON_DEFAULTS
    limits = [default if given[key] is None else given[key] for key, default in defaults.items()]
    if given["options"]:
        return None
    if method in _BRACKETING and given["bracket"] is not None:
        return _shortcut(_BRACKETING[method], [f], *given["bracket"][:2], *limits)
    if x0 is not None and method == "secant":
        return _newton_shortcut(f, None, None, x0, given["x1"], *limits)
    if x0 is not None and fprime and (method == "newton" or (method == "halley" and fprime2)):
        return _newton_shortcut(
            f, fprime, fprime2 if method == "halley" else None, x0, None, *limits
        )
    return None
