"""The tables of what algrad can do with NumPy's functions, and the decorator that fills them."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np

from algrad.algebra import hooks, views
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle, is_value, snapshot
from algrad.algebra.operation import Args, Operation
from algrad.algebra.tables import has_table, is_tracked_table
from algrad.backends.plain import running
from algrad.errors import UnsupportedError, UsageError, note_refusal
from algrad.numpy.matrix_value import MatrixValue
from algrad.numpy.operands import as_writable, require_option
from algrad.shapes.quantities import Scalar

P = ParamSpec("P")
R = TypeVar("R")
Function = Callable[..., Data]

FUNCTIONS: dict[Function, Function] = {}
UFUNCS: dict[np.ufunc, Operation | Function] = {}

DEFAULT_ADVICE = "Write it with functions that are supported, or define it as an ag.Operation."
_COMMON_KEYWORDS = frozenset({"out", "like", "device"})
_ALGRAD_TYPES = Handle, Scalar, MatrixValue
_PLAIN_TYPES = frozenset({np.ndarray, float, int, bool, str, type(None), np.float64, np.float32})


def implements(
    original: Function,
    *,
    view: bool = False,
    creates: bool = False,
    calls: bool = False,
    adds: str = "",
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Register what NumPy's function `original` does to values, and make its drop-in.

    The drop-in leaves ordinary arguments to NumPy, and handles `out=`. The options are:

    - `view`: the result may share memory with an argument. Otherwise it never does.
    - `creates`: the function makes a new array, which inside a transform must accept values.
    - `calls`: the function calls the user's code, which may return values even for plain arguments.
    - `adds`: the name of a keyword that the Array API has and NumPy lacks.
    """

    def register(implementation: Callable[P, R]) -> Callable[P, R]:
        def on_values(*args: Data, **options: Data) -> Data:
            given = (*args, *options.values()) if options else args
            if "pandas" in sys.modules and has_table(given):
                return hooks.function_on_tables(original, args, options, on_values)
            shared = options and not _COMMON_KEYWORDS.isdisjoint(options)
            out = _pop_common_keywords(original, args, options) if shared else None
            try:
                y = implementation(*args, **options)
            except TypeError as error:
                if named := _positionals_from_out(original, args):
                    rest = options if out is None else options | {"out": out}
                    return on_values(*args[: -len(named)], **named, **rest)
                refusal = _signature_error(original, implementation, args, options) or error
                if not isinstance(refusal, UnsupportedError):
                    raise
                y = numpy_fallback(original, args, options, refusal)
            if out is not None:
                return write_into(out, y)
            return y if view else _unaliased(y, given)

        @wraps(implementation)
        def drop_in(*args: Data, **options: Data) -> Data:
            if involves_algrad(args) or adds in options or involves_algrad(options.values()):
                return on_values(*args, **options)
            if calls and running():
                return on_values(*args, **options)
            try:
                y = original(*args, **options)
            except ValueError:
                if not (arrays := with_own_arrays(args)):
                    raise
                return on_values(*arrays, **options)
            return as_writable(y, (*args, *options.values())) if creates else y

        FUNCTIONS[original] = on_values
        return drop_in

    return register


def with_own_arrays(args: Args) -> tuple[Data, ...]:
    """`args`, with each object replaced whose `__array__` gives a value, which NumPy refuses.

    The result is empty if there is no such object.
    """

    def own_array(x: Data) -> Data:
        method = getattr(type(x), "__array__", None)
        is_own = inspect.isfunction(method) and not is_value(x) and running()
        return y if is_own and is_value(y := x.__array__()) else x

    arrays = tuple(map(own_array, args))
    return arrays if any(x is not y for x, y in zip(args, arrays)) else ()


def involves_algrad(xs: Iterable[object]) -> bool:
    """Whether there is a value or a named size among `xs`, or in lists among them."""
    for x in xs:
        if type(x) in _PLAIN_TYPES:
            continue
        if isinstance(x, _ALGRAD_TYPES) or is_tracked_table(x):
            return True
        nested = isinstance(x, list | tuple) and not _PLAIN_TYPES.issuperset(map(type, x))
        if nested and involves_algrad(x):  # type: ignore[arg-type]
            return True
    return False


def numpy_fallback(
    function: Function, args: Args, options: dict[str, Data], refusal: Exception
) -> Data:
    """Call NumPy for what algrad lacks, or raise `refusal` if an argument is tracked."""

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
    return as_writable(function(*args, **options), (*args, *options.values()))


def write_into(out: Data, y: Data) -> Data:
    """Write `y` into `out`, and return `out`."""
    if is_value(out):
        return views.store(out, y)
    np.copyto(out, untracked(y))
    return out


def untracked(y: Data) -> Data:
    """The contents of `y`, which is to be written into an ndarray."""
    try:
        return np.asarray(y) if is_value(y) else y
    except UsageError:
        error = UsageError(
            "a tracked value cannot be written into an ndarray, by +=, out= or ufunc.at",
            "Write y = y + v, or make the array with np.zeros_like(x) or with "
            "`import algrad.numpy as np`,\n  whose np.array(y) is a writable copy of an ndarray.",
        )
        hooks.advise_on_conversion(error)
        note_refusal(error)
        raise error from None


def name_of(function: Function) -> str:
    """The public dotted name of one of NumPy's functions."""
    modules = (getattr(function, "__module__", None) or "numpy").split(".")
    return ".".join([*(m for m in modules if not m.startswith("_")), function.__name__])


def _pop_common_keywords(original: Function, args: Args, options: dict[str, Data]) -> Data:
    """Take the keywords that many functions share out of `options`, and return `out`."""
    options.pop("like", None)  # its only job was to dispatch the call here
    here = [x.device for x in args if is_value(x)]
    if (device := options.get("device")) is not None and device not in here:
        require_option(name_of(original), "device", device, None, "cpu")
    return options.pop("out", None)


def _unaliased(y: Data, args: Args) -> Data:
    """`y`, with a snapshot in place of each part that is an argument or a view."""
    if is_value(y):
        for x in args:
            if x is y:
                return snapshot(y)
        return snapshot(y) if isinstance(y.origin, views.View) else y
    return type(y)(_unaliased(part, args) for part in y) if type(y) in (tuple, list) else y


def _positionals_from_out(original: Function, args: Args) -> dict[str, Data]:
    """The positional arguments from `out` onwards, as keywords with NumPy's names."""
    try:
        names = list(inspect.signature(original).parameters)
    except ValueError:  # before NumPy 2.4, functions written in C have no signature
        return {}
    start = names.index("out") if "out" in names else len(args)
    return dict(zip(names[start:], args[start:])) if len(args) <= len(names) else {}


def _signature_error(
    original: Function, implementation: Function, args: Args, options: dict[str, Data]
) -> UnsupportedError | None:
    signature = inspect.signature(implementation)
    try:
        signature.bind(*args, **options)
    except TypeError as error:
        names = [p.name + "=" * (p.kind is p.KEYWORD_ONLY) for p in signature.parameters.values()]
        return UnsupportedError(
            f"{name_of(original)} on algrad's values: {error}",
            f"It takes {', '.join(names)}.\n  {DEFAULT_ADVICE}",
        )
    return None
