"""The tables of what algrad can do with NumPy's functions, and the decorator that fills them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np

from algrad.algebra import views
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle, frozen, is_value
from algrad.algebra.errors import UnsupportedError, UsageError
from algrad.algebra.operation import Operation
from algrad.algebra.quantities import Scalar
from algrad.numpy.operands import created

P = ParamSpec("P")
R = TypeVar("R")
Function = Callable[..., Data]

FUNCTIONS: dict[Function, Function] = {}
UFUNCS: dict[np.ufunc, Operation | Function] = {}
LAZY_UFUNCS: list[Callable[[], object]] = []  # each adds to UFUNCS, once an unknown one is met

WAY_OUT = "Write it with functions that are supported, or define it as an ag.Operation."
_ORDINARY = frozenset({np.ndarray, float, int, bool, str, type(None), np.float64, np.float32})


def implements(
    original: Function, *, view: bool = False, creates: bool = False
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Register what NumPy's function `original` does to values, and make its drop-in.

    The drop-in leaves ordinary arguments to NumPy. `out=` is handled here. Unless the result is a
    `view`, it shares nothing with an argument. If the function `creates` arrays, then inside a
    transform they can be written to.
    """

    def register(implementation: Callable[P, R]) -> Callable[P, R]:
        def on_values(*args: Data, **options: Data) -> Data:
            out = options.pop("out", None)
            try:
                y = implementation(*args, **options)
            except TypeError:
                _check_arguments(original, implementation, args, options)
                raise
            if out is not None:
                return stored(out, y)
            return y if view else _detached(y, (*args, *options.values()))

        @wraps(implementation)
        def drop_in(*args: Data, **options: Data) -> Data:
            if involves_algrad(args) or (options and involves_algrad(options.values())):
                return on_values(*args, **options)
            y = original(*args, **options)
            return created(y, (*args, *options.values())) if creates else y

        FUNCTIONS[original] = on_values
        return drop_in

    return register


def involves_algrad(xs: Iterable[object]) -> bool:
    """Whether there is a value or a named size among `xs`, or in lists among them."""
    for x in xs:
        if type(x) in _ORDINARY:
            continue
        if isinstance(x, Handle | Scalar):
            return True
        nested = isinstance(x, list | tuple) and not _ORDINARY.issuperset(map(type, x))
        if nested and involves_algrad(x):  # type: ignore[arg-type]
            return True
    return False


def stored(out: Data, y: Data) -> Data:
    """`out`, once `y` has been written into it."""
    if is_value(out):
        return views.store(out, y)
    try:
        contents = np.asarray(y)
    except UsageError:
        raise UsageError(
            "a tracked value cannot be written into an ndarray, as += and out= would do here",
            "Write y = y + v, or make the array with np.zeros_like(x) or with "
            "`import algrad.numpy as np`.",
        ) from None
    np.copyto(out, contents)
    return out


def name_of(function: Function) -> str:
    """What the user calls one of NumPy's functions."""
    return f"{getattr(function, '__module__', None) or 'numpy'}.{function.__name__}"


def _detached(y: Data, args: tuple[Data, ...]) -> Data:
    if is_value(y):
        shared = isinstance(y._origin, views.View) or id(y) in map(id, args)
        return frozen(y) if shared else y
    return type(y)(_detached(part, args) for part in y) if type(y) in (tuple, list) else y


def _check_arguments(
    original: Function, implementation: Function, args: tuple[Data, ...], options: dict[str, Data]
) -> None:
    signature = inspect.signature(implementation)
    try:
        signature.bind(*args, **options)
    except TypeError as error:
        raise UnsupportedError(
            f"{name_of(original)} on algrad's values: {error}",
            f"It takes {', '.join(signature.parameters)}. {WAY_OUT}",
        ) from None
