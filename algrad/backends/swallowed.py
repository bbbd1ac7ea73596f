"""Raises a refusal again if the user's code caught it by accident.

Numerical code often has `try: return exp(x)` and `except: return 1e308`. Under a transform that
handler also catches algrad's refusal to convert `x`, and the function would silently give a number
that the plain call does not. A handler that names `TypeError` expects other types, and is trusted.
"""

from __future__ import annotations

from collections.abc import Iterable

from algrad.algebra.handlers import handlers_in
from algrad.errors import AlgradError, is_users_own
from algrad.introspection import CONVERSION_METHODS


def raise_if_swallowed(refusals: Iterable[AlgradError]) -> None:
    """Check the refusals that were made while a function ran, which then returned normally."""
    for error in refusals:
        place = _caught_at(error)
        if place and _is_under_catch_all(*place):
            error.add_note(
                f"  The `try` around line {place[1]} of {place[0]} caught this error, and went on "
                "in a way that the plain call does not."
            )
            raise error


def _caught_at(error: AlgradError) -> tuple[str, int] | None:
    """The file and line of the user's code that the error went no further than."""
    if (last := error.__traceback__) is None:
        return None
    frame = last.tb_frame
    if frame.f_code.co_name in CONVERSION_METHODS:  # NumPy has put an error of its own in its place
        return error.location and (error.location.filename, error.location.lineno)
    if not is_users_own(frame):  # such as logging
        return None
    return frame.f_code.co_filename, last.tb_lineno


def _is_under_catch_all(filename: str, line: int) -> bool:
    """Whether a `TypeError` at this line goes to a handler that was not written for it."""
    for names in handlers_in(filename).get(line, ()):
        if names & {"TypeError", "NotImplementedError", "UnsupportedError"}:
            return False
        if names & {"Exception", "BaseException"}:
            return True
    return False
