"""Notices when a function turns a tracked value into a constant, as `t < p` and `floor(p)` do.

Such a step has no slope at any one `t`. Its integral over `t` has one all the same, so a solver
must not take the function for one that does not depend on `p`.
"""

from __future__ import annotations

from contextvars import ContextVar

from algrad.algebra.dispatch import Dispatcher, new_level


class StepWatch:
    """A context that learns whether an algebra older than itself has `seen` a step."""

    def __enter__(self) -> StepWatch:
        self.seen, self._level, self._token = False, new_level(), STEP_WATCH.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        STEP_WATCH.reset(self._token)

    def note(self, g: Dispatcher) -> None:
        self.seen |= g.dispatch_level < self._level


STEP_WATCH: ContextVar[StepWatch | None] = ContextVar("step_watch", default=None)
