"""Locks that survive a fork.

A forked child has only the thread that forked, so a lock that any other thread held would stay
locked for ever. Either the fork waits for the lock, or the child gets a new one.
"""

from __future__ import annotations

import functools
import logging  # noqa: F401  (see the end of this file)
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from threading import RLock
from typing import Any, TypeVar

Lock = AbstractContextManager[Any]
T = TypeVar("T")

_awaited: list[Lock] = []
_held: list[Lock] = []


def awaited_by_fork(lock: Lock) -> Lock:
    """Make every fork wait for a re-entrant lock, which guards what must not be left half done.

    A fork takes these locks in the order of their registration, and so must any thread that holds
    two. Users' code must not run under one, since it could be waiting for the thread that forks.
    """
    _awaited.append(lock)
    return lock


def per_process_lock() -> Callable[[], RLock]:
    """A function that returns a re-entrant lock: in a forked child, a new one.

    It suits work that a child can simply do again.
    """
    locks: dict[int, RLock] = {}
    return lambda: locks.setdefault(os.getpid(), RLock())


def cached_property(method: Callable[[Any], T]) -> functools.cached_property[T]:
    """`functools.cached_property`, without the lock that all instances share in Python 3.11."""
    descriptor = functools.cached_property(method)
    vars(descriptor)["lock"] = nullcontext()
    return descriptor


def _acquire_all() -> None:
    for lock in _awaited:  # which may grow, while this waits for an import to end
        lock.__enter__()
        _held.append(lock)


def _release_all() -> None:
    for _ in range(len(_held)):
        _held.pop().__exit__(None, None, None)


# The newest handler runs first. This one must run before logging's handler takes logging's lock,
# which an import that it waits for may need. Hence logging is imported above.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )
