"""Pauses Python's cycle collector while a program is compiled.

The compiler makes many small objects and few cycles, which the collector would walk again and
again. None of the user's code runs in that time, so little garbage waits.
"""

import gc
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def without_collector(function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def paused(*args: P.args, **options: P.kwargs) -> R:
        if not gc.isenabled():  # whoever turned it off turns it on
            return function(*args, **options)
        gc.disable()
        try:
            return function(*args, **options)
        finally:
            gc.enable()

    return paused
