"""The cases of every operation, those that a ufunc's name implies included."""

import importlib
import pkgutil

import numpy as np
import operation_cases
import pytest
import scipy.special
from operation_cases import Case, uniform

import algrad as ag
from algrad.algebra import operations
from algrad.algebra.arraytype import is_inexact
from algrad.algebra.trees import leaves_of
from algrad.compiler.emit.intrinsics import Gate


def _import_modules(package):
    names = [m.name for m in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    modules = []
    for name in (name for name in names if not name.endswith("__main__")):
        try:
            modules.append(importlib.import_module(name))
        except ModuleNotFoundError as error:  # of an optional dependency
            if error.name.startswith(package.__name__):
                raise
    return modules


def descendants(cls):
    return {kind for child in cls.__subclasses__() for kind in (child, *descendants(child))}


def _ufunc_case(kind):
    """The case of an elementwise operation that is named after a ufunc."""

    def find(xp):
        special = scipy.special if xp is np else importlib.import_module("jax.scipy.special")
        return getattr(special, kind.name, None) or getattr(xp, kind.name, None)

    def reference(xp, *xs):
        return (find(xp) or pytest.skip(f"JAX has no {kind.name}"))(*xs)

    if issubclass(kind, ag.Elementwise) and isinstance(find(np), np.ufunc):
        shapes = [(2, 3), (3,), (2, 1), ()][: find(np).nin]
        return Case(kind(), [uniform(*shape) for shape in shapes], reference)


def operations_in(package):
    """The classes of operation that the package defines, and that any algebra can meet."""
    modules = {module.__name__ for module in _import_modules(package)}
    # These are made and used up inside the compiler.
    internal = "complex.operations", "panels", "tapes.operations"
    modules -= {f"algrad.compiler.passes.{name}" for name in internal}
    modules.discard("algrad.frontends.translation.library_call")  # tested with its libraries
    modules.discard("algrad.symbolic.step_functions")  # made and used up inside `formula`
    kinds = (kind for kind in descendants(ag.Operation) if kind.__module__ in modules)
    return sorted(set(kinds) - {Gate}, key=lambda kind: kind.name)


CASES = [case for module in _import_modules(operation_cases) for case in module.CASES]
_GIVEN = {type(case.op) for case in CASES}
CASES += filter(None, (_ufunc_case(k) for k in operations_in(operations) if k not in _GIVEN))


def derivatives_of(case):
    """From the arguments to the derivatives in both modes, along the arguments themselves."""
    floats = [i for i, x in enumerate(case.args) if is_inexact(x)]

    def both(*args):
        def f(*xs):
            given = dict(zip(floats, xs))
            ys = leaves_of(case.op(*(given.get(i, x) for i, x in enumerate(args))))
            return [y for y in ys if is_inexact(y)]

        xs = [args[i] for i in floats]
        ys, pullback = ag.vjp(f, *xs)
        return pullback(ys), ag.jvp(f, xs, xs)[1]

    return both if floats and case.order else case.op
