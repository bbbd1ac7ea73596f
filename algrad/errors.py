"""Errors that show the user's line, the facts and a way out."""

import ast
import linecache
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any, NamedTuple, TypeVar

from algrad.introspection import frame_module, frame_package, package_of
from algrad.packages import NOT_BLAMED, STANDARD

T = TypeVar("T")


class Location(NamedTuple):
    """A place in the user's code."""

    code: CodeType
    lineno: int
    offset: int  # of the instruction, which tells the expression within the line

    @property
    def filename(self) -> str:
        return self.code.co_filename

    @property
    def text(self) -> str:
        return linecache.getline(self.filename, self.lineno).strip()

    def operands(self) -> list[str]:
        """The source of the two sides, where the expression here is a binary operator."""
        first, last, start, stop = next(islice(self.code.co_positions(), self.offset // 2, None))
        if first is None or start is None or first != last:
            return []
        try:
            source = linecache.getline(self.filename, first).encode()[start:stop].decode()
            node = ast.parse(source).body[0]
        except (SyntaxError, IndexError, ValueError):
            return []
        if isinstance(node, ast.AugAssign):
            return [ast.unparse(node.target), ast.unparse(node.value)]
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.BinOp):
            return [ast.unparse(node.value.left), ast.unparse(node.value.right)]
        return []

    def __str__(self) -> str:
        # IPython gives a cell a made-up file name, which means nothing to its author.
        shell = _ipython_shell()
        cell = shell and shell.compile.format_code_name(self.filename)
        place = f"{' '.join(cell)}, line " if cell else f"{os.path.basename(self.filename)}:"
        return f"{place}{self.lineno}   {self.text}".rstrip()


def _ipython_shell() -> Any:
    """IPython's shell, if this is a notebook or its console. IPython is never imported for this."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


_LOCATION: ContextVar[Location | None] = ContextVar("location", default=None)


def is_users(frame: FrameType) -> bool:
    """Whether a frame belongs to neither algrad nor a library that it works through."""
    return _is_users(frame.f_globals.get("__name__", ""))


def is_users_own(frame: FrameType) -> bool:
    """As `is_users`, but Python's standard library does not count either."""
    return is_users(frame) and frame_package(frame) not in STANDARD


@lru_cache(maxsize=1024)
def _is_users(module: str) -> bool:
    return package_of(module) not in NOT_BLAMED


@lru_cache(maxsize=4096)
def is_users_file(filename: str) -> bool:
    """As `is_users`, where only the code is left of a frame."""
    files = (getattr(sys.modules.get(name), "__file__", None) or "" for name in NOT_BLAMED)
    return not any(filename.startswith(path.removesuffix("__init__.py")) for path in files if path)


def user_frame() -> FrameType | None:
    """The innermost frame of the user's code."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not _is_users(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return frame


def user_location() -> Location | None:
    """Where the user's code is now."""
    if location := _LOCATION.get():
        return location
    frame = user_frame()
    return frame and Location(frame.f_code, frame.f_lineno, frame.f_lasti)


def last_user_location(error: BaseException) -> Location | None:
    """The innermost line of the user's code that an exception has come through."""
    location, entry = user_location(), error.__traceback__
    while entry is not None:
        if is_users(entry.tb_frame):
            location = Location(entry.tb_frame.f_code, entry.tb_lineno, entry.tb_lasti)
        entry = entry.tb_next
    return location


@contextmanager
def located(location: Location | None) -> Iterator[None]:
    """A context for operations that stand for code which has already run, at this place."""
    token = _LOCATION.set(location or _LOCATION.get())
    try:
        yield
    finally:
        _LOCATION.reset(token)


def encodable(text: str) -> str:
    """The text, with escapes for what standard output cannot encode, as in a Windows pipe."""
    if text.isascii():
        return text
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def warn(message: str, location: Location | None = None) -> None:
    """Give a `RuntimeWarning` at a line of the user's code: by default, the present one."""
    at = location or user_location()
    filename, line = (at.filename, at.lineno) if at else (__file__, 0)
    warnings.warn_explicit(message, RuntimeWarning, filename, line)


def call_as_user(function: Callable[..., T], args: Sequence[object], options: object) -> T:
    """Call from a frame that stands for the user's line, where a library points its warnings."""
    frame = user_frame() or sys._getframe(1)
    code = _calling_code(frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno or 1)
    result: T = FunctionType(code, frame.f_globals)(function, args, options)
    return result


@lru_cache(maxsize=1024)
def _calling_code(filename: str, name: str, line: int) -> CodeType:
    tree = ast.parse("lambda f, args, options: f(*args, **options)", mode="eval")
    for node in ast.walk(tree):
        vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    code: CodeType = compile(tree, filename, "eval", dont_inherit=True).co_consts[0]
    return code.replace(co_name=name, co_qualname=name)


class AlgradError(Exception):
    """What happened (`reason`), where (`location`), to what (`operands`) and what to do."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason, advice)
        self.reason, self.advice = reason, advice
        self.location = user_location()
        self.operands: Sequence[str] = ()

    def __reduce__(self) -> tuple[object, ...]:
        # Code objects do not pickle, so an error from a worker process travels as its text.
        return type(self), (str(self),), {"location": None}

    def __str__(self) -> str:
        lines = [self.reason]
        if self.location:
            lines.append(f"  {self.location}")
        names = self.location.operands() if self.location and self.operands else []
        if len(names) != len(self.operands):
            names = [f"operand {i + 1}" for i in range(len(self.operands))]
        width = max(map(len, names), default=0)
        lines += [f"    {name:{width}}   {text}" for name, text in zip(names, self.operands)]
        if self.advice:
            lines.append(f"  {self.advice}")
        return encodable("\n".join(lines))

    def _render_traceback_(self) -> list[str]:
        """What IPython prints: the user's frames, or all of them after `%xmode Verbose`."""
        formatter = _ipython_shell().InteractiveTB
        if formatter.mode == "Verbose":
            return list(formatter.structured_traceback(type(self), self, self.__traceback__))
        with _without_library_frames(self):
            lines = formatter.structured_traceback(type(self), self, self.__traceback__, 0)
        return [*lines, "algrad's own frames are hidden. To see them: %xmode Verbose, then %tb"]


@contextmanager
def _without_library_frames(error: BaseException) -> Iterator[None]:
    """A context in which an error and its causes have only the user's frames."""
    whole: dict[BaseException, TracebackType | None] = {}
    cause: BaseException | None = error
    while cause is not None and cause not in whole:
        whole[cause] = cause.__traceback__
        cause.__traceback__ = _users_part(cause.__traceback__)
        cause = cause.__cause__ or cause.__context__
    try:
        yield
    finally:
        for cause, traceback in whole.items():
            cause.__traceback__ = traceback


def _users_part(entry: TracebackType | None) -> TracebackType | None:
    entries = []
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    for kept in reversed(entries):
        module = frame_module(kept.tb_frame)
        if _is_users(module) and not module.startswith("IPython."):
            entry = TracebackType(entry, kept.tb_frame, kept.tb_lasti, kept.tb_lineno)
    return entry


# The running transform's latest refusal of each kind and place, in case one is swallowed.
REFUSALS: ContextVar[dict[object, AlgradError] | None] = ContextVar("refusals", default=None)


def note_refusal(error: AlgradError) -> None:
    """Record an error that the plain call would not have raised."""
    if (refusals := REFUSALS.get()) is not None:
        refusals[error.location, type(error)] = error


class ShapeError(AlgradError, ValueError):
    """The shapes of an operation's arguments do not fit. It is a `ValueError`.

    :param reason: what does not fit. The message adds the user's line to it.
    :param advice: a way out, which ends the message.

    >>> import algrad as ag, numpy as np
    >>> ag.Eval().matmul(np.ones((2, 3)), np.ones((2, 3)))  # doctest: +IGNORE_EXCEPTION_DETAIL
    Traceback (most recent call last):
    ShapeError: matmul needs equal inner sizes, but 3 is not 2
    """


class IndexShapeError(ShapeError, IndexError):
    """An index does not fit its array; NumPy's callers expect an IndexError."""


class UsageError(AlgradError, TypeError):
    """The code asks for something that would lose a derivative or has no meaning here."""


class ArgumentError(AlgradError, ValueError):
    """An argument has the right type and an impossible value."""


class UnsupportedError(UsageError, NotImplementedError):
    """A function, keyword or rule that algrad, or one algebra, does not have.

    It is a `TypeError` and a `NotImplementedError`. An algebra of your own raises it to refuse an
    operation.

    :param reason: what is missing. The message adds the user's line to it.
    :param advice: a way out, which ends the message.
    """

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason, advice)
        note_refusal(self)


class MemberError(AlgradError, AttributeError):
    """An attribute of ndarray that a value cannot have."""


class NoLengthError(UsageError, AttributeError):
    """A scalar was asked for its length. `len` must raise a TypeError, and `hasattr` say no."""


class PythonIntegerError(AlgradError, OverflowError):
    """Compiled code met arithmetic on Python's integers that 64 bits cannot do."""


class NeedsDataError(UsageError):
    """The code needs the contents of a value that has only a shape."""


class PathVariesError(NeedsDataError):
    """Python's next step depends on a value that differs between examples, or between passes."""


class DropsDerivativeError(UsageError):
    """The code asks for the bare contents of a value that has a derivative."""


class DrawInLoopError(PathVariesError):
    """A loop's body is traced once, so a random draw in it would be the same on every pass."""


class SpentError(AlgradError, RuntimeError):
    """A Tensor's history is gone, or was never recorded."""


class NonFiniteError(AlgradError, FloatingPointError):
    """A computation that was asked to stay finite did not."""
