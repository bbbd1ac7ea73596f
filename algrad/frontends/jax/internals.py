"""All that the translation assumes of JAX beyond its documentation."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from types import CodeType

import jax
from jax.extend import core

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args
from algrad.errors import Location, is_users_file

_HOME = Path(jax.__file__).parent
_DIM = r"(?:[\w*^+\- ]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))+"
_SHAPE = re.compile(rf"(?<![\w)])\(((?:{_DIM},)+(?:{_DIM})?)\)|\w\d*\[((?:{_DIM},?)+)\]")
COMPARISON = re.compile(r"comparison '(.*?)' ([<>]=?) '(.*?)' is inconclusive")
REMAINDER = re.compile(r"(?:remainder|rest is) (mod\(.*\))")
CONCATENATION = re.compile(r"concatenating along dimension (\d+)")
MAPPED_SIZE = re.compile(rf"had size ({_DIM})[:,]")


def shapes_in(message: str) -> list[list[str]]:
    """The text of each size of each shape that one of JAX's errors shows."""
    found = (match[1] or match[2] for match in _SHAPE.finditer(message))
    return [[n for n in re.findall(_DIM, text) if n.strip()] for text in found]


def frames_of(eqn: Data) -> Iterator[tuple[CodeType, int]]:
    """The stack at which an equation was traced, from the innermost frame, with each offset."""
    traceback = eqn.source_info.traceback
    return zip(*traceback.raw_frames()) if traceback else iter(())


def location_of(eqn: Data) -> Location | None:
    found = (_location(*frame) for frame in frames_of(eqn) if is_users_file(frame[0].co_filename))
    return next(found, None)


@lru_cache(maxsize=4096)
def _location(code: CodeType, offset: int) -> Location:
    lines = (line for start, stop, line in code.co_lines() if start <= offset < stop and line)
    return Location(code, next(lines, code.co_firstlineno), offset)


def source_of(jaxpr: Data) -> tuple[str, str]:
    """The name of the function that was traced, and its file: "jax/..." if it is JAX's own."""
    name, _, place = (jaxpr.debug_info.func_src_info or "").partition(" at ")
    path = Path(place.rpartition(":")[0])
    return name, (path.relative_to(_HOME.parent) if path.is_relative_to(_HOME) else path).as_posix()


def as_function(eqn: Data) -> Callable[..., Args]:
    """One equation, as a function of JAX's arrays."""

    def call(*xs: Data) -> Args:
        ys = eqn.primitive.bind(*xs, **eqn.primitive.get_bind_params(eqn.params))
        return list(ys) if eqn.primitive.multiple_results else [ys]

    return call


def opened(jaxpr: Data) -> tuple[Data, Args]:
    """A jaxpr and its constants, since primitives hold both closed and open ones."""
    return (jaxpr.jaxpr, jaxpr.consts) if isinstance(jaxpr, core.ClosedJaxpr) else (jaxpr, ())
