"""The rest of SciPy: it works on ordinary arrays, and says so where a derivative would be lost."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps

from algrad.algebra.arraytype import Data
from algrad.algebra.errors import UnsupportedError, UsageError
from algrad.numpy.registry import WAY_OUT


def borrowed(source: object, title: str, advice: str = WAY_OUT) -> Callable[[str], Data]:
    """A `__getattr__` that finds names in one of SciPy's modules or objects, called `title`."""

    def find(name: str) -> Data:
        if name.startswith("__"):
            raise AttributeError(f"algrad.{title} has no attribute {name!r}")
        found = getattr(source, name)
        return _refusing(found, f"{title}.{name}", advice) if inspect.isroutine(found) else found

    return find


def _refusing(function: Callable[..., Data], name: str, advice: str) -> Callable[..., Data]:
    @wraps(function)
    def call(*args: Data, **options: Data) -> Data:
        try:
            return function(*args, **options)
        except (TypeError, ValueError) as error:
            # SciPy and NumPy sometimes raise an error of their own from ours.
            for cause in (error, error.__cause__):
                if isinstance(cause, UsageError) and _asked_by_scipy(cause):
                    raise UnsupportedError(f"algrad cannot see through {name}", advice) from None
            raise

    return call


def _asked_by_scipy(error: UsageError) -> bool:
    """Whether the user's line at fault is outside the call, and not in a function given to it."""
    frame, location = error.__traceback__, error.location
    while frame and location:
        if frame.tb_frame.f_code is location.code:
            return False
        frame = frame.tb_next
    return True
