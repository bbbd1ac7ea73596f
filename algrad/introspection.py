"""Reads Python's frames, classes and functions: where they come from, and what they refer to."""

from collections.abc import Container, Iterator
from contextlib import suppress
from types import CodeType, FrameType, FunctionType

# The methods through which NumPy and Python turn an object into plain numbers.
CONVERSION_METHODS = "__array__", "__complex__", "__float__"


def package_of(module: object) -> str:
    """The first part of a module's name. Some classes' `__module__` is no string, as in Cython.

    >>> package_of("scipy.sparse.linalg")
    'scipy'
    """
    return str(module).partition(".")[0]


def is_derived_from(kind: type, packages: Container[str]) -> bool:
    """Whether one of these packages defines `kind` or a base of it. None of them is imported."""
    return any(package_of(base.__module__) in packages for base in kind.__mro__)


def frame_module(frame: FrameType) -> str:
    """The name of the module whose code the frame runs. It is empty for code from `exec`."""
    return str(frame.f_globals.get("__name__", ""))


def frame_package(frame: FrameType) -> str:
    return package_of(frame.f_globals.get("__name__", ""))


def outer_frames(frame: FrameType | None, until: str | None = None) -> Iterator[FrameType]:
    """`frame` and its callers, from the innermost, short of the first in the module `until`."""
    while frame and (until is None or frame.f_globals.get("__name__") != until):
        yield frame
        frame = frame.f_back


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions and comprehensions nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def names_in(code: CodeType) -> list[str]:
    """The globals and attributes that `code`, or code nested in it, uses."""
    return [name for inner in nested_code(code) for name in inner.co_names]


def closure_of(f: FunctionType) -> dict[str, object]:
    """The variables that `f` captures, except for those that have no value yet."""
    found = {}
    for name, cell in zip(f.__code__.co_freevars, f.__closure__ or ()):
        with suppress(ValueError):
            found[name] = cell.cell_contents
    return found
