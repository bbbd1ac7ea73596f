"""Makes the `try` statements of a transformed function catch what they catch in the plain call.

Values compute as NumPy does, so `1 / x` gives an infinity where a Python float raises. A traced
program fails only after the `try` has ended. Neither matters unless a handler is waiting, so only
then does algrad pay for a check. Handlers are found in the source.
"""

from __future__ import annotations

import ast
import cmath
import linecache
import sys
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FrameType
from typing import TypeAlias

import numpy as np

from algrad.algebra import uses
from algrad.algebra.arraytype import FLOAT, Data, is_inexact
from algrad.algebra.dispatch import contents_of, is_value
from algrad.algebra.operation import Call, Elementwise, Operation
from algrad.algebra.operations.comparison import ISFINITE
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.indexing import Gather, Scatter
from algrad.algebra.operations.linalg.matrices import Stacked
from algrad.algebra.operations.reductions import All
from algrad.errors import is_users_own, user_frame
from algrad.introspection import frame_package, outer_frames

Handlers: TypeAlias = dict[int, list[frozenset[str]]]

# Under `np.errstate` or a filter of warnings, any arithmetic can raise one of these.
FLOAT_ERRORS = FloatingPointError, RuntimeWarning
# What an operation may raise for some contents and not for others. `LinAlgError` is a `ValueError`.
DATA_ERRORS = ArithmeticError, IndexError, RuntimeError, RuntimeWarning, ValueError
_INDEXED = Gather, Scatter


@dataclass
class Reruns:
    """What `jit` learns of the handlers in the function that it traces."""

    watches_floats: bool  # whether the function names one of `FLOAT_ERRORS`
    is_needed: bool = False  # whether a call whose program raises must run again, in Python


RERUNS: ContextVar[Reruns | None] = ContextVar("reruns", default=None)


def handlers_in(filename: str) -> Handlers:
    """For each line under a `try`, the names that each handler catches, from the innermost."""
    return _handlers("".join(linecache.getlines(filename)))


@lru_cache(maxsize=16)
def _handlers(source: str) -> Handlers:
    found: Handlers = {}
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return found
    for node in ast.walk(tree):  # the outer statements come first
        if isinstance(node, ast.Try):
            caught = [getattr(x.type, "elts", [x.type]) for x in node.handlers]
        elif isinstance(node, ast.With):
            calls = [x.context_expr for x in node.items if isinstance(x.context_expr, ast.Call)]
            caught = [call.args for call in calls if _name(call.func) == "suppress"]
        else:
            continue
        names = [frozenset(map(_name, kinds)) for kinds in caught]
        for line in range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1):
            found[line] = names + found.get(line, [])
    return found


def _name(kind: ast.expr | None) -> str:
    return ast.unparse(kind).rpartition(".")[2] if kind else "BaseException"


@lru_cache(maxsize=256)
def _handlers_of(code: CodeType, filename: str) -> Handlers:
    return handlers_in(filename)


def is_handled(kinds: Collection[type[Exception]], until: int = 0) -> bool:
    """Whether the user's code inside the running transforms would catch one of these here.

    The search ends short of the frame whose `id` is `until`.
    """
    inside: list[FrameType] = []
    pending: list[FrameType] = []  # outside, unless a frame of algrad follows
    for frame in outer_frames(sys._getframe(1)):
        if id(frame) == until:
            break
        if frame_package(frame) == "algrad":
            inside += pending
            pending = []
        elif frame.f_code.co_exceptiontable and is_users_own(frame):
            pending.append(frame)
    return any(
        base.__name__ in names
        for frame in inside
        for names in _handlers_of(frame.f_code, frame.f_code.co_filename).get(frame.f_lineno, ())
        for kind in kinds
        for base in kind.__mro__
    )


def guard_if_handled(reruns: Reruns, op: Operation, args: Sequence[Data], y: Data) -> None:
    """Keep a traced operation in the program, even if only its failure interests the function."""
    kinds: Sequence[type[Exception]]
    if isinstance(op, Call):
        return rerun_if_handled(DATA_ERRORS)
    if isinstance(op, Stacked):
        kinds = [np.linalg.LinAlgError]
    elif isinstance(op, _INDEXED) and any(map(_is_index, args[1:])):
        kinds = [IndexError]
    elif reruns.watches_floats and isinstance(op, Elementwise) and is_inexact(y):
        kinds = FLOAT_ERRORS
    else:
        return
    if is_handled(kinds):
        reruns.is_needed = True
        _guard_finite(y[0] if type(y) is tuple else y)


def rerun_if_handled(kinds: Collection[type[Exception]]) -> None:
    """Note that what is being traced may raise one of these when it runs."""
    if (reruns := RERUNS.get()) and not reruns.is_needed:
        reruns.is_needed = is_handled(kinds)


def _is_index(x: Data) -> bool:
    return is_value(x) and x.dtype.kind in "iu"


def _guard_finite(y: Data) -> None:
    """A call in which `y` is not finite runs in Python."""
    # A solver's own program may hold NaN, and is kept for calls that have no handler.
    if id(user_frame()) == _bottom(y).algebra.caller:
        return
    g = y.algebra
    finite = g.bind(ISFINITE, y if is_inexact(y) else g.astype(y, FLOAT))
    holds = g.bind(All(tuple(range(y.ndim))), finite) if y.shape else finite
    g.bind(Guard(FloatingPointError("a result under a `try` is not finite")), holds)


def as_python_raises(
    function: Callable[..., object], args: Sequence[Data], y: Data, *kinds: type[Exception]
) -> Data:
    """`y`, unless `function` raises one of `kinds` on these Python numbers, and that is caught."""
    if is_value(bottom := _bottom(y)):
        if RERUNS.get():
            if is_handled(kinds):
                _guard_finite(y)
        elif is_handled(kinds, until=bottom.algebra.caller):
            bottom.algebra.skips_handler = True
    elif _has_non_finite(bottom) and is_handled(kinds) and not np.isfinite(y):
        function(*(np.asarray(contents_of(x, uses.FAILURE)).item() for x in args))
    return y


def _bottom(x: Data) -> Data:
    """The contents of `x`, or else the value under it that has only a shape."""
    while is_value(x) and not x.algebra.is_abstract:
        x = x.payload
    return x


def _has_non_finite(x: object) -> bool:
    if isinstance(x, float | complex):
        return not cmath.isfinite(x)
    return isinstance(x, np.ndarray) and x.dtype.kind in "fc" and not np.isfinite(x).all()
