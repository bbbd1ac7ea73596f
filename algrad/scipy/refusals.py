"""The fallback to SciPy, which works on plain arrays and raises where a derivative is lost."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial, wraps

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.backends.plain import RUNNING
from algrad.errors import UnsupportedError, UsageError
from algrad.numpy.registry import DEFAULT_ADVICE, Function


def fallback_getattr(
    source: object, title: str, advice: str = DEFAULT_ADVICE
) -> Callable[[str], Data]:
    """A `__getattr__` that finds names in one of SciPy's modules or objects, called `title`."""

    def find(name: str) -> Data:
        if name.startswith("__"):
            raise AttributeError(f"algrad.{title} has no attribute {name!r}")
        found = getattr(source, name)
        if not inspect.isroutine(found):
            return found
        # With SCIPY_ARRAY_API=1, the function around a ufunc would look here for it again.
        if isinstance(inspect.unwrap(found), np.ufunc):
            return inspect.unwrap(found)
        return _refusing(
            found, partial(UnsupportedError, f"algrad cannot see through {title}.{name}", advice)
        )

    return find


def _refusing(function: Function, refusal: Callable[[], Exception]) -> Function:
    def guarded(x: Data) -> Data:
        return (
            _refuse_tracked_results(x, refusal) if inspect.isroutine(x) or type(x) is partial else x
        )

    @wraps(function)
    def call(*args: Data, **options: Data) -> Data:
        if RUNNING.get() is not None:
            args, options = tuple(map(guarded, args)), {k: guarded(x) for k, x in options.items()}
        try:
            return function(*args, **options)
        except (TypeError, ValueError) as error:
            # SciPy and NumPy sometimes raise an error of their own from ours.
            for cause in (error, error.__cause__):
                if isinstance(cause, UsageError) and _raised_in_scipy(cause):
                    raise refusal() from None
            raise

    return call


def _refuse_tracked_results(callback: Function, refusal: Callable[[], Exception]) -> Function:
    """Wrap the user's function, so that it raises rather than return a tracked value to SciPy.

    Otherwise some solvers would swallow the error, and others be differentiated step by step.
    """

    @wraps(callback)
    def call(*args: Data, **options: Data) -> Data:
        leaves, structure = trees.flatten(callback(*args, **options))
        try:
            return trees.unflatten(
                structure, [np.array(y)[()] if is_value(y) else y for y in leaves]
            )
        except UsageError:
            raise refusal() from None

    return call


def _raised_in_scipy(error: UsageError) -> bool:
    """Whether SciPy's own code caused `error`, and not a callback that the user gave it."""
    frame, location = error.__traceback__, error.location
    while frame and location:
        if frame.tb_frame.f_code is location.code:
            return False
        frame = frame.tb_next
    return True
