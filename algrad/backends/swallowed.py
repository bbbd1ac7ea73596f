"""Raises a refusal again if the user's code caught it by accident.

Numerical code often has `try: return exp(x)` and `except: return 1e308`. Under a transform that
handler also catches algrad's refusal to convert `x`, and the function would silently give a number
that the plain call does not. A handler that names `TypeError` expects other types, and is trusted.
"""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterable
from functools import lru_cache

from algrad.errors import AlgradError, is_users
from algrad.introspection import CONVERSION_METHODS, frame_package
from algrad.packages import STANDARD


def raise_if_swallowed(refusals: Iterable[AlgradError]) -> None:
    """Check the refusals that were made while a function ran, which then returned normally."""
    for error in refusals:
        place = _caught_at(error)
        if place and place[1] in _lines_under_catch_all("".join(linecache.getlines(place[0]))):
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
    if not is_users(frame) or frame_package(frame) in STANDARD:  # such as logging
        return None
    return frame.f_code.co_filename, last.tb_lineno


@lru_cache(maxsize=16)
def _lines_under_catch_all(source: str) -> set[int]:
    """The lines at which a `TypeError` goes to a handler that was not written for it."""
    lines: set[int] = set()
    try:
        statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Try)]
    except (SyntaxError, ValueError):
        return lines
    for statement in statements:  # the outer ones come first, and the inner ones overrule them
        body = range(statement.body[0].lineno, (statement.body[-1].end_lineno or 0) + 1)
        for handler in statement.handlers:
            kinds = getattr(handler.type, "elts", [handler.type])
            names = {
                ast.unparse(kind).rpartition(".")[2] if kind else "Exception" for kind in kinds
            }
            if names & {"TypeError", "NotImplementedError", "UnsupportedError"}:
                lines.difference_update(body)
                break
            if names & {"Exception", "BaseException"}:
                lines.update(body)
                break
    return lines
