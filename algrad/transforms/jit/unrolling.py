"""The trace that `jit` uses. It warns when it has been unrolling a Python loop for long."""

from __future__ import annotations

import ast
import linecache
import sys
import time
from contextlib import suppress
from typing import ClassVar

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Operation
from algrad.backends.trace import Trace
from algrad.errors import Location, is_users, warn
from algrad.transforms.jit.observer import traced_frames

_EVERY = 1024  # instructions between two looks at the clock
# Compiling takes about twice as long as tracing, so either limit means a wait of over two seconds.
_SECONDS, _INSTRUCTIONS = 1.5, 60_000


class JitTrace(Trace):
    is_compiled: ClassVar[bool] = True

    def __init__(self) -> None:
        super().__init__()
        self._start: float | None = time.thread_time()
        self._stacks: list[list[Location]] = []

    def apply(self, op: Operation, *args: Data) -> Data:
        if len(self.instructions) % _EVERY == _EVERY - 1 and self._start is not None:
            self._stacks.append(_user_stack())
            is_slow = time.thread_time() - self._start > _SECONDS and len(self._stacks) > 8
            if is_slow or len(self.instructions) > _INSTRUCTIONS:
                self._start = None
                self._warn()
        return super().apply(op, *args)

    def _warn(self) -> None:
        # A backward pass runs outside the loop that it belongs to, so earlier stacks count too.
        places = dict.fromkeys(at[:2] for stack in self._stacks for at in stack)
        loop = next(filter(None, (_loop_around(Location(*at, 0)) for at in places)), None)
        if loop is not None:
            warn(
                f"jit is unrolling this loop, and has {len(self.instructions):,} operations so "
                f"far, which will be slow to compile\n  {loop}\n  Decorate {loop.code.co_name} "
                "with @ag.loops to keep its loops as loops, or use ag.scan.",
                loop,
            )


def _user_stack() -> list[Location]:
    """The user's frames inside the traced function, from the outermost."""
    frames = filter(is_users, traced_frames(sys._getframe(1)))
    return [Location(frame.f_code, frame.f_lineno, 0) for frame in frames][::-1]


def _loop_around(at: Location) -> Location | None:
    """The outermost loop of its function that holds this line."""
    with suppress(SyntaxError):
        kinds = ast.For, ast.While, ast.ListComp, ast.GeneratorExp
        nodes = ast.walk(ast.parse("".join(linecache.getlines(at.filename))))
        for loop in (node for node in nodes if isinstance(node, kinds)):
            if at.code.co_firstlineno <= loop.lineno <= at.lineno <= (loop.end_lineno or 0):
                return at._replace(lineno=loop.lineno)
    return None
