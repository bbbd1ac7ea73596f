"""Errors that name what was asked of pandas or xarray, with a way out that works for a table."""

from __future__ import annotations

import sys
from traceback import walk_stack, walk_tb
from types import FrameType, TracebackType

from algrad.algebra import hooks
from algrad.algebra.dispatch import is_value
from algrad.algebra.operators import Operators
from algrad.algebra.tables import is_table
from algrad.errors import (
    AlgradError,
    ArgumentError,
    Location,
    NeedsDataError,
    UnsupportedError,
    UsageError,
    is_users,
)
from algrad.introspection import frame_package

_LIBRARIES = "pandas", "xarray"
_CORE = "algrad.algebra.", "algrad.backends.", "algrad.checks.dry.interpreter"
_ON_ARRAYS = (
    "Do this step on the array from .to_numpy(), with NumPy's functions. If it needs no "
    "derivative,\n  do it before the tracked value comes in."
)
_ASSIGN = "Write df = df.assign(name=column)."
_MASK = "Write s = s.mask(condition, new), and for a column, df = df.assign(name=column)."
KEEP_ROWS = "Keep every row, and blank some with .where(mask): reductions skip NaN."
_WAYS_OUT = {
    **{f"DataFrame.{name}": _ASSIGN for name in ("__setitem__", "__setattr__", "insert")},
    **{f"{name}.__setitem__": _MASK for name in ("Series", "loc", "iloc")},
    **{f"{name}.__getitem__": KEEP_ROWS for name in ("Series", "DataFrame", "loc")},
    "Series.__array_ufunc__": "For a Series of tracked scalars, as from apply, first write\n"
    "  s = pd.Series(1.0, s.index) * np.stack(s.tolist()).",
    "DataFrame.__init__": "Write pd.DataFrame(index=rows).assign(name=column), or for a matrix,\n"
    "  pd.DataFrame(1.0, rows, columns) * matrix.",
    "Series.__init__": "Write pd.Series(1.0, labels) * values. A tracked Series is one already.",
    "concat": "Add columns with df.assign(name=column), or join the arrays from .to_numpy() with "
    "np.concatenate.",
    "isna": "Write x.isna().",
    "notna": "Write x.notna().",
    "Series.corr": "Put the tracked Series first: tracked.corr(other).",
    "Series.cov": "Put the tracked Series first: tracked.cov(other).",
    **{
        f"{kind}.__i{name}__": "Write y = y + v in place of y += v."
        for kind in ("Series", "DataFrame")
        for name in ("add", "sub", "mul", "truediv", "pow")
    },
}


class ArgumentWriteError(UsageError):
    """A transformed function changed a table that it was given."""


def write_refusal(kind: str) -> ArgumentWriteError:
    return ArgumentWriteError(
        f"the transformed function changes a {kind} that is its argument, and the caller would "
        "not see that",
        "Start with df = df.copy(), or write df = df.assign(name=column).",
    )


def unsupported(what: str, advice: str = _ON_ARRAYS) -> UnsupportedError:
    """The error for something that pandas does and a tracked table does not."""
    return UnsupportedError(f"pandas' {what} is not supported on tracked values", advice)


def calling_library() -> str:
    """The package whose code made the present call, through NumPy or directly."""
    frame = sys._getframe(1)
    while frame.f_back and frame_package(frame) in ("algrad", "numpy"):
        frame = frame.f_back
    return frame_package(frame)


def is_in_operator() -> bool:
    """Whether an operator of a value made the present call, and not a method of an algebra."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals["__name__"].startswith(_CORE):
        if frame.f_globals["__name__"] == Operators.__module__:
            return True
        frame = frame.f_back
    return False


def refuse_by_name() -> None:
    """Raise if it is pandas or xarray that asks for the contents of something tracked."""
    if calling_library() not in _LIBRARIES:
        return
    frames = [frame for frame, _ in walk_stack(sys._getframe())][::-1]
    name, refusal = _refusal_of(_called_by_user(frames)[0])
    if name.endswith("__setattr__"):  # pandas would swallow a TypeError, and set no column
        raise ArgumentError(refusal.reason, refusal.advice) from None
    raise refusal from None


def explained(error: BaseException, traceback: TracebackType | None) -> AlgradError | None:
    """A refusal by name, if `error` arose because pandas or xarray was given a tracked value.

    They fail in many ways on an object that they do not know, and none of these says why.
    """
    frames = [frame for frame, _ in walk_tb(traceback)]
    if not (called := _called_by_user(frames)) or (user := called[0].f_back) is None:
        return None
    if isinstance(error, AlgradError):
        is_about_tracking = isinstance(error, NeedsDataError)
    else:
        # Where algrad calls pandas, or xarray fails, the cause is in the labels.
        is_direct = is_users(user) and frame_package(called[0]) == "pandas"
        is_failure = isinstance(error, TypeError | ValueError | AttributeError | KeyError)
        is_about_tracking = is_direct and is_failure and _holds_tracked(dict(called[0].f_locals), 3)
    if not is_about_tracking:
        return None
    refusal = _refusal_of(called[0])[1]
    for frame, line in walk_tb(traceback):
        if is_users(frame):
            refusal.location = Location(frame.f_code, line, frame.f_lasti)
    return refusal


def _called_by_user(frames: list[FrameType]) -> list[FrameType]:
    """Of frames from the outermost on, those of pandas and xarray after the last of the user's."""
    last = max((i for i, frame in enumerate(frames) if is_users(frame)), default=-1)
    return [frame for frame in frames[last + 1 :] if frame_package(frame) in _LIBRARIES]


def _refusal_of(frame: FrameType) -> tuple[str, UnsupportedError]:
    """The name of the function that runs in a frame, and the error for it."""
    names = frame.f_locals
    name = names.get("name") if frame.f_code.co_name == "func" else frame.f_code.co_name
    receiver = type(names["self"]).__name__ if "self" in names else ""
    name = f"{receiver.replace('_LocIndexer', 'loc').replace('_iLocIndexer', 'iloc')}.{name}"
    name = name.removeprefix(".")
    if frame_package(frame) == "pandas":
        return name, unsupported(name, _WAYS_OUT.get(name, _ON_ARRAYS))
    advice = _ON_ARRAYS.replace(".to_numpy()", ".data")
    return name, UnsupportedError(f"xarray's {name} is not supported on tracked values", advice)


def _holds_tracked(x: object, depth: int) -> bool:
    if is_value(x) or (is_table(x) and hooks.hides_value(x)):
        return True
    parts = x.values() if type(x) is dict else x if isinstance(x, list | tuple) else ()
    return depth > 0 and any(_holds_tracked(part, depth - 1) for part in parts)
