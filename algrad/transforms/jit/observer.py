"""Watches which code runs while a function is traced, for what the program cannot show.

That is which attributes of objects it may read, and whether it reads a clock or a source of
entropy. Watching slows tracing down, so it is done only where one of these may matter.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType

from algrad.errors import is_users_own
from algrad.introspection import frame_module, outer_frames

CLOCKS = frozenset({"time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic", "now"})
# The names through which code may make a generator that has no seed.
UNSEEDED = frozenset(
    {"default_rng", "RandomState", "SeedSequence", "PCG64", "Random", "SystemRandom", "urandom"}
)
REFLECTION = frozenset({"__dict__", "asdict", "astuple", "attrgetter", "getattr", "vars"})


class CodeObserver:
    def __init__(self) -> None:
        self.read_entropy = self.may_have_read_clock = False
        self.names: set[str] | None = None  # the attributes that may have been read; None is all
        self._code: set[CodeType] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        if sys.getprofile() is not None:  # a profiler is running, and must not be disturbed
            self.may_have_read_clock = True
            yield
            return
        sys.setprofile(self._note)
        try:
            yield
        finally:
            sys.setprofile(None)
        names = {name for code in self._code for name in code.co_names}
        self.names = names if names.isdisjoint(REFLECTION) else None

    def _note(self, frame: FrameType, event: str, called: object) -> None:
        if event == "call":
            if is_users_own(frame):
                self._code.add(frame.f_code)
        elif event == "c_call":
            name = getattr(called, "__name__", "")
            if name == "urandom" or (name == "seed" and _is_unseeded_random(frame)):
                self.read_entropy |= not _is_importing(frame)
            elif name in CLOCKS and frame.f_code in self._code:
                self.may_have_read_clock = True


def _is_unseeded_random(frame: FrameType) -> bool:
    return frame_module(frame) == "random" and frame.f_locals.get("a", 0) is None


def traced_frames(frame: FrameType) -> Iterator[FrameType]:
    """`frame` and its callers, as far as the function that is being traced."""
    return outer_frames(frame, until="algrad.transforms.jit.tracing")


def _is_importing(frame: FrameType) -> bool:
    """Whether a module is being loaded inside the traced function. Some seed a generator then."""
    return any(x.f_code.co_name == "<module>" for x in traced_frames(frame))
