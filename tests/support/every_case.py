"""The cases of every operation, those that a ufunc's name implies included."""

import importlib
import pkgutil

import numpy as np
import operation_cases
import scipy.special
from operation_cases import Case, uniform

import algrad as ag
from algrad.algebra import operations
from algrad.algebra.arraytype import is_inexact
from algrad.algebra.trees import leaves_of


def _modules(package):
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    return [importlib.import_module(module.name) for module in found]


def _named_after_ufuncs(given):
    for kind in {type(x) for module in _modules(operations) for x in vars(module).values()} - given:
        if issubclass(kind, ag.Elementwise):
            ufunc = getattr(np, kind.name, None) or getattr(scipy.special, kind.name, None)
            if isinstance(ufunc, np.ufunc):
                shapes = [(2, 3), (3,), (2, 1), ()][: ufunc.nin]
                yield Case(kind(), [uniform(*shape) for shape in shapes], None)


CASES = [case for module in _modules(operation_cases) for case in module.CASES]
CASES += sorted(_named_after_ufuncs({type(c.op) for c in CASES}), key=lambda case: case.op.name)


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
