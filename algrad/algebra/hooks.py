"""The one place where this layer reaches those above it. Each name loads on first use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import accumulate
from threading import RLock
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

default_algebra: Callable[[Sequence[Any]], Algebra]  # for arguments that name none
array_ufunc: Callable[..., Any]  # a value's answers to NumPy's three protocols
array_function: Callable[..., Any]
array_namespace: Callable[[], Any]
html: Callable[[Any], str]  # a value, type, program or model in a notebook

_PROVIDERS = {
    "default_algebra": "algrad.backends.foreign",
    "array_ufunc": "algrad.numpy.hooks",
    "array_function": "algrad.numpy.hooks",
    "array_namespace": "algrad.numpy.hooks",
    "html": "algrad.display.cards",
}
_loading = RLock()


def load(name: str) -> ModuleType:
    """Import one of algrad's modules on first use, safely from any thread.

    Python locks a module before its package, so two threads can each hold what the other needs,
    and one is then handed a half-made module. Hence one thread at a time, and packages first.
    """
    with _loading:
        for module in accumulate(name.split("."), "{}.{}".format):
            found = import_module(module)
    return found


def __getattr__(name: str) -> object:
    if name not in _PROVIDERS:
        raise AttributeError(name)
    globals()[name] = provider = getattr(load(_PROVIDERS[name]), name)
    return provider
