"""Errors that name what was asked of pandas or xarray, with a way out that works for a table."""

from __future__ import annotations

import sys
from traceback import walk_tb
from types import FrameType, TracebackType

from algrad.algebra import hooks
from algrad.algebra.dispatch import is_value
from algrad.algebra.operators import Operators
from algrad.algebra.tables import is_table
from algrad.errors import (
    AlgradError,
    DropsDerivativeError,
    Location,
    NeedsDataError,
    UnsupportedError,
    UsageError,
    is_users,
)

_CORE = "algrad.algebra.", "algrad.backends.", "algrad.checks.dry.interpreter"
_ON_ARRAYS = (
    "Do this step on the array from .to_numpy(), with NumPy's functions. If it needs no "
    "derivative,\n  do it before the tracked value comes in."
)
_ASSIGN = "Write df = df.assign(name=column)."
_WAYS_OUT = {
    "DataFrame.__setitem__": _ASSIGN,
    "DataFrame.insert": _ASSIGN,
    "DataFrame.__init__": "Write pd.DataFrame(index=rows).assign(name=column), or for a matrix,\n"
    "  pd.DataFrame(1.0, rows, columns) * matrix.",
    "Series.__init__": "Write pd.Series(1.0, labels) * values. A tracked Series is one already.",
    "Series.__setitem__": "Write s = s.mask(condition, new).",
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


class HiddenLabelsError(UsageError):
    """pandas asked for the elements of a tracked table, and would go on without its labels."""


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


def library_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def calling_library() -> str:
    """The package whose code made the present call, through NumPy or directly."""
    frame = sys._getframe(1)
    while frame.f_back and library_of(frame) in ("algrad", "numpy"):
        frame = frame.f_back
    return library_of(frame)


def is_in_operator() -> bool:
    """Whether an operator of a value made the present call, and not a method of an algebra."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals["__name__"].startswith(_CORE):
        if frame.f_globals["__name__"] == Operators.__module__:
            return True
        frame = frame.f_back
    return False


def explained(error: BaseException, traceback: TracebackType | None) -> AlgradError | None:
    """A refusal by name, if `error` arose because pandas or xarray was given a tracked value.

    They fail in many ways on an object that they do not know, and none of these says why.
    """
    frames = list(walk_tb(traceback))
    last = max((i for i, (frame, _) in enumerate(frames) if is_users(frame)), default=None)
    if last is None:
        return None
    called = [f for f, _ in frames[last + 1 :] if library_of(f) in ("pandas", "xarray")]
    if not called or not _is_about_tracking(error, frames[last + 1][0], called[0]):
        return None
    name = _name_of(called[0])
    if library_of(called[0]) == "pandas":
        refusal = unsupported(name, _WAYS_OUT.get(name, _ON_ARRAYS))
    else:
        advice = _ON_ARRAYS.replace(".to_numpy()", ".data")
        refusal = UnsupportedError(f"xarray's {name} is not supported on tracked values", advice)
    user, line = frames[last]
    refusal.location = Location(user.f_code, line, user.f_lasti)
    return refusal


def _is_about_tracking(error: BaseException, entered: FrameType, called: FrameType) -> bool:
    if isinstance(error, AlgradError):
        return isinstance(error, DropsDerivativeError | NeedsDataError | HiddenLabelsError)
    # algrad calls pandas with plain positions, so an error there is the plain call's too.
    # xarray works on values, so its errors are about their labels.
    is_failure = isinstance(error, TypeError | ValueError | AttributeError | KeyError)
    is_failure &= library_of(called) == "pandas"
    return is_failure and entered is called and _holds_tracked(dict(called.f_locals), depth=3)


def _holds_tracked(x: object, depth: int) -> bool:
    if is_value(x) or (is_table(x) and hooks.hides_value(x)):
        return True
    parts = x.values() if type(x) is dict else x if isinstance(x, list | tuple) else ()
    return depth > 0 and any(_holds_tracked(part, depth - 1) for part in parts)


def _name_of(frame: FrameType) -> str:
    name, receiver = frame.f_code.co_name, frame.f_locals.get("self")
    return name if receiver is None else f"{type(receiver).__name__}.{name}"
