"""The tables of what algrad can do with NumPy's functions, and the decorator that fills them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np

from algrad.algebra import views
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle, is_value, snapshot
from algrad.algebra.operation import Operation
from algrad.backends.plain import running
from algrad.errors import UnsupportedError, UsageError
from algrad.numpy.operands import created, only
from algrad.shapes.quantities import Scalar

P = ParamSpec("P")
R = TypeVar("R")
Function = Callable[..., Data]

FUNCTIONS: dict[Function, Function] = {}
UFUNCS: dict[np.ufunc, Operation | Function] = {}

WAY_OUT = "Write it with functions that are supported, or define it as an ag.Operation."
_COMMON = frozenset({"out", "like", "device"})
_OURS = Handle, Scalar
_ORDINARY = frozenset({np.ndarray, float, int, bool, str, type(None), np.float64, np.float32})


def implements(
    original: Function,
    *,
    view: bool = False,
    creates: bool = False,
    calls: bool = False,
    adds: str = "",
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Register what NumPy's function `original` does to values, and make its drop-in.

    The drop-in leaves ordinary arguments to NumPy. `out=` is handled here. Unless the result is a
    `view`, it shares nothing with an argument. If the function `creates` arrays, then inside a
    transform they can be written to. If it `calls` the user's code, that may bring in values of its
    own. `adds` names a keyword of the Array API that NumPy lacks.
    """

    def register(implementation: Callable[P, R]) -> Callable[P, R]:
        def on_values(*args: Data, **options: Data) -> Data:
            shared = options and not _COMMON.isdisjoint(options)
            out = _common_keywords(original, args, options) if shared else None
            try:
                y = implementation(*args, **options)
            except TypeError as error:
                if named := _from_out_onwards(original, args):
                    rest = options if out is None else options | {"out": out}
                    return on_values(*args[: -len(named)], **named, **rest)
                refusal = _misfit(original, implementation, args, options) or error
                if not isinstance(refusal, UnsupportedError):
                    raise
                y = on_constants(original, args, options, refusal)
            if out is not None:
                return stored(out, y)
            return y if view else _detached(y, (*args, *options.values()) if options else args)

        @wraps(implementation)
        def drop_in(*args: Data, **options: Data) -> Data:
            if involves_algrad(args) or adds in options or involves_algrad(options.values()):
                return on_values(*args, **options)
            if calls and running():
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
        if isinstance(x, _OURS):
            return True
        nested = isinstance(x, list | tuple) and not _ORDINARY.issuperset(map(type, x))
        if nested and involves_algrad(x):  # type: ignore[arg-type]
            return True
    return False


def on_constants(
    function: Function, args: Data, options: dict[str, Data], refusal: Exception
) -> Data:
    """What algrad lacks is still NumPy's to compute, if no derivative is at stake."""

    def unwrapped(x: Data) -> Data:
        if type(x) in (list, tuple):
            return type(x)(map(unwrapped, x))
        if not is_value(x):
            return x
        return np.asarray(x)[()] if views.is_scalar(x) else np.asarray(x)

    try:
        args, options = unwrapped(args), {key: unwrapped(x) for key, x in options.items()}
    except UsageError:
        raise refusal from None
    return created(function(*args, **options), (*args, *options.values()))


def stored(out: Data, y: Data) -> Data:
    """`out`, once `y` has been written into it."""
    if is_value(out):
        return views.store(out, y)
    np.copyto(out, untracked(y))
    return out


def untracked(y: Data) -> Data:
    """The contents of `y`, which is to be written into an ndarray."""
    try:
        return np.asarray(y) if is_value(y) else y
    except UsageError:
        raise UsageError(
            "a tracked value cannot be written into an ndarray, by +=, out= or ufunc.at",
            "Write y = y + v, or make the array with np.zeros_like(x) or with "
            "`import algrad.numpy as np`,\n  whose np.array(y) is a writable copy of an ndarray.",
        ) from None


def name_of(function: Function) -> str:
    """What the user calls one of NumPy's functions."""
    modules = (getattr(function, "__module__", None) or "numpy").split(".")
    return ".".join([*(m for m in modules if not m.startswith("_")), function.__name__])


def _common_keywords(original: Function, args: tuple[Data, ...], options: dict[str, Data]) -> Data:
    """Take the keywords that many functions share out of `options`, and return `out`."""
    options.pop("like", None)  # it has done its work, which is to bring the call here
    here = [x.device for x in args if is_value(x)]
    if (device := options.get("device")) is not None and device not in here:
        only(name_of(original), "device", device, None, "cpu")
    return options.pop("out", None)


def _detached(y: Data, args: tuple[Data, ...]) -> Data:
    if is_value(y):
        for x in args:
            if x is y:
                return snapshot(y)
        return snapshot(y) if isinstance(y.origin, views.View) else y
    return type(y)(_detached(part, args) for part in y) if type(y) in (tuple, list) else y


def _from_out_onwards(original: Function, args: Data) -> dict[str, Data]:
    """`out` and what follows it, where they came by position, under NumPy's names for them."""
    try:
        theirs = list(inspect.signature(original).parameters)
    except ValueError:  # before NumPy 2.4, functions written in C have no signature
        return {}
    start = theirs.index("out") if "out" in theirs else len(args)
    return dict(zip(theirs[start:], args[start:])) if len(args) <= len(theirs) else {}


def _misfit(
    original: Function, implementation: Function, args: tuple[Data, ...], options: dict[str, Data]
) -> UnsupportedError | None:
    signature = inspect.signature(implementation)
    try:
        signature.bind(*args, **options)
    except TypeError as error:
        names = [p.name + "=" * (p.kind is p.KEYWORD_ONLY) for p in signature.parameters.values()]
        return UnsupportedError(
            f"{name_of(original)} on algrad's values: {error}",
            f"It takes {', '.join(names)}.\n  {WAY_OUT}",
        )
    return None
