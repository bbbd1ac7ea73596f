"""The drop-in for a solver, which is SciPy's own until a tracked value turns up.

A value may be hidden in a function's closure, so the only way to know is to watch it run.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps

import numpy as np

from algrad.algebra import trees, uses
from algrad.algebra.arraytype import FLOAT, ArrayType, Data, shape_of
from algrad.algebra.dispatch import contents_of, is_value
from algrad.algebra.tables import is_tracked_table
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.backends.steps import STEP_WATCH, StepWatch
from algrad.errors import UsageError, call_as_user
from algrad.introspection import package_of
from algrad.numpy.operands import cast, operand
from algrad.numpy.registry import Function
from algrad.solvers.closure import Closure, Untraced, closure

_PLAIN_TYPES = frozenset({np.ndarray, float, np.float64, int, bool, str, type(None)})
_FUNCTIONS = frozenset(
    {"f", "fun", "func", "fprime", "fprime2", "jac", "hess", "hessp", "Dfun", "events"}
)
_HOMES = "scipy.", "algrad.scipy."
# These hold their arguments as attributes of the same names.
_RECORDS = {
    "Bounds": ("lb", "ub", "keep_feasible"),
    "LinearConstraint": ("A", "lb", "ub", "keep_feasible"),
    "NonlinearConstraint": (
        *("fun", "lb", "ub", "jac", "hess", "keep_feasible"),
        *("finite_diff_rel_step", "finite_diff_jac_sparsity"),
    ),
}


class _Tracked(BaseException):
    """Ends SciPy's run. It is no `Exception`, so that SciPy does not catch it."""


class _Watched:
    """The user's function, which must not hand SciPy a tracked value."""

    def __init__(self, function: Function) -> None:
        self.__wrapped__ = function  # through which `curve_fit` finds the signature
        for name in "terminal", "direction":  # of an event
            if hasattr(function, name):
                setattr(self, name, _untracked(getattr(function, name)))

    def __call__(self, *args: Data, **options: Data) -> Data:
        try:
            y = self.__wrapped__(*args, **options)
        except (UsageError, ValueError) as error:
            # Given an ndarray, a function may try to write a value into one like it.
            if isinstance(error, UsageError) or isinstance(error.__cause__, UsageError):
                raise _Tracked from error
            raise
        if (watch := STEP_WATCH.get()) and watch.seen:
            raise _Tracked
        return y if type(y) in _PLAIN_TYPES else _untracked(y)


def constraint_arguments(x: object) -> dict[str, Data] | None:
    """The arguments that would make a copy of one of SciPy's bounds or constraints, or None."""
    if not str(type(x).__module__).startswith(_HOMES) or type(x).__name__ not in _RECORDS:
        return None
    return {name: getattr(x, name) for name in _RECORDS[type(x).__name__]}


def _untracked(x: Tree) -> Tree:
    """`x` with an array for each constant value in it. Raises `_Tracked` at any other value."""
    if type(x) in (list, tuple):
        return x if _PLAIN_TYPES.issuperset(map(type, x)) else type(x)(map(_untracked, x))
    if is_value(x):
        try:
            return NUMPY.copy(contents_of(x, uses.ARRAY))
        except UsageError:
            raise _Tracked from None
    if is_tracked_table(x):
        raise _Tracked
    return trees.tree_map(_untracked, x) if any(map(is_value, trees.leaves_of(x))) else x


def _watched(name: str, x: Data) -> Data:
    """An argument, for the attempt on plain numbers."""
    if type(x) in _PLAIN_TYPES or name in ("args", "kwargs"):  # only the user's function gets those
        return x
    if name in _FUNCTIONS and callable(x):
        return x if _is_compiled_or_scipys(x) else _Watched(x)
    if parts := constraint_arguments(x):
        return type(x)(**_watched("constraints", parts))
    if name == "constraints" and type(x) is dict:
        return {key: _watched(key, part) for key, part in x.items()}
    if name in ("constraints", "events") and type(x) in (list, tuple):
        return type(x)(_watched(name, part) for part in x)
    return _untracked(x)


def _is_compiled_or_scipys(x: object) -> bool:
    """Whether SciPy tells `x` by its class, as it does a C function or a Jacobian's update rule."""
    return any(
        package_of(kind.__module__) in ("ctypes", "_ctypes", "_cffi_backend")
        or str(kind.__module__).startswith(("scipy.optimize", "scipy.sparse", "scipy._lib"))
        for kind in (x if isinstance(x, type) else type(x)).__mro__
    )


def solver(original: Function) -> Callable[[Function], Function]:
    """Make the drop-in for `original` from a function of all its arguments, by name."""
    signature = inspect.signature(original)
    names = list(signature.parameters)

    def register(on_values: Function) -> Function:
        @wraps(original, ("__name__", "__qualname__"))
        def drop_in(*args: Data, **options: Data) -> Data:
            try:
                watched = [*map(_watched, names, args), *args[len(names) :]]
                named = {k: _watched(k, x) for k, x in options.items()}
                with StepWatch():
                    return call_as_user(original, watched, named)
            except _Tracked:
                bound = signature.bind(*args, **options)
            bound.apply_defaults()
            return on_values(**bound.arguments)

        drop_in.__doc__, drop_in.__module__ = on_values.__doc__, on_values.__module__
        return drop_in

    return register


def traced(
    label: str, function: Data, like: list[ArrayType], args: Data = (), kwargs: Data = None
) -> Data:
    """A function that takes arguments `like` these and then `args`, as a closure of the first.

    What is no function, such as the name of a difference scheme, stays as it is.
    """
    if not callable(function) or _is_compiled_or_scipys(function):
        return function
    args = args if isinstance(args, tuple) else (args,)
    return closure(lambda *xs: function(*xs, *args, **(kwargs or {})), like, label)


def result_of(f: Closure | Untraced, is_pair: bool = False) -> Function:
    """`f` with its result as one array. With `is_pair`, that is followed by derivatives."""
    return lambda *xs: operand(f(*xs)[0] if is_pair else f(*xs))


def unknowns(x0: Data) -> ArrayType:
    """The type of a solver's unknowns, which have double precision whatever it starts from."""
    x0 = operand(x0)
    return ArrayType(shape_of(x0), np.result_type(FLOAT, x0.dtype))


def as_real(x: Data) -> Data:
    """A number, or an array that holds one, as a float64 scalar."""
    return cast(operand(x).reshape(()), FLOAT)[()]


def is_set(x: Data) -> bool:
    """Whether an argument that may be a function is given as `True`."""
    return not callable(x) and not isinstance(x, str) and bool(x)
