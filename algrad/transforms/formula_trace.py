"""The trace behind `formula`. It learns the user's names, and leaves out algrad's own guards."""

from __future__ import annotations

import math
import sys
from itertools import takewhile
from types import FrameType
from typing import Self

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Operation
from algrad.algebra.operations.comparison import Equal, Where
from algrad.algebra.program import Var
from algrad.backends.trace import Trace
from algrad.errors import is_users
from algrad.introspection import frame_module, outer_frames
from algrad.symbolic.index_algebra import MOST_OPERATIONS, too_long
from algrad.symbolic.step_functions import IsLabel

_GUARDED = "algrad.nn.", "algrad.scipy."  # these give NaN for an argument that is out of range
_CHECKS_LABELS = ("algrad.nn.losses",)


class FormulaTrace(Trace):
    """A context in which to trace. It stops as soon as the program is too long for a formula."""

    def __init__(self) -> None:
        super().__init__("formula")
        self._serials: dict[Var, int] = {}
        self._names: dict[Var, tuple[int, str]] = {}  # each with the depth of its call
        self._calls: dict[FrameType, int] = {}  # each with the first serial that was made in it
        self._base: FrameType | None = None

    def __enter__(self) -> Self:
        self._base = sys._getframe(1)
        return self

    def __exit__(self, *_: object) -> None:
        self._read_names()
        self._calls, self._base = {}, None

    def variables(self) -> list[tuple[str, Var]]:
        """What the user's code has called its results, the oldest first."""
        return [(self._names[x][1], x) for x in self._serials if x in self._names]

    def apply(self, op: Operation, *args: Data) -> Data:
        if len(self.instructions) >= MOST_OPERATIONS:
            raise too_long()
        frames = list(takewhile(lambda f: f is not self._base, outer_frames(sys._getframe())))
        self._read_names()
        now = len(self._serials)
        self._calls = {f: self._calls.get(f, now) for f in reversed(frames) if is_users(f)}
        if type(op) is Where and any(map(_is_nan, args[1:])) and _is_from(_GUARDED, frames):
            valid = args[1] if _is_nan(args[2]) else args[2]
            args = args[0], valid, valid
        if type(op) is Equal and _is_from(_CHECKS_LABELS, frames):
            op = IsLabel()
        y = super().apply(op, *args)
        for result in y if isinstance(y, tuple) else [y]:
            if is_value(result):
                self._serials.setdefault(result.payload, len(self._serials))
        return y

    def _read_names(self) -> None:
        """A caller's name is preferred. A frame that has returned still has its variables."""
        for depth, (frame, start) in enumerate(self._calls.items()):
            for name, x in list(frame.f_locals.items()):
                while is_value(x):
                    x = x.payload
                is_made_here = type(x) is Var and self._serials.get(x, -1) >= start
                if is_made_here and name[0].isalpha() and depth < self._names.get(x, [math.inf])[0]:
                    self._names[x] = depth, name


def _is_nan(x: Data) -> bool:
    return not is_value(x) and not getattr(x, "shape", ()) and x != x


def _is_from(modules: tuple[str, ...], frames: list[FrameType]) -> bool:
    """Whether one of these modules, and not the user's code, asked for the operation."""
    for frame in frames:
        if is_users(frame):
            return False
        if frame_module(frame).startswith(modules):
            return True
    return False
