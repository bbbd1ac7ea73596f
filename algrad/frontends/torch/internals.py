"""All that the translation assumes of PyTorch beyond its documentation."""

from __future__ import annotations

import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType

import torch

from algrad.algebra.arraytype import Data
from algrad.algebra.locks import awaited_by_fork
from algrad.introspection import frame_module

# PyTorch's argument parser takes any instance of these as a size or a number. It hands the object
# to the mode unread, so a subclass needs no `node`.
SymInt, SymFloat = torch.SymInt, torch.SymFloat

# `Function.apply` tells no mode of itself. It ends in `super().apply`, which looks here first.
_FUNCTION_BASE = torch.autograd.Function.__base__
_lock, _users = awaited_by_fork(threading.RLock()), [0]


def name_of(function: Data) -> str:
    """The key of a rule: "add", "linalg_norm", ".shape", ".data=" or "functional.relu"."""
    name: str = getattr(function, "__name__", "")
    if name in ("__get__", "__set__"):
        attribute = function.__self__
        return f".{getattr(attribute, 'fget', attribute).__name__}{'=' * (name == '__set__')}"
    if function is torch.Tensor.where:  # the one method whose arguments are in another order
        return "Tensor.where"
    module = getattr(function, "__module__", None) or "torch"
    if not is_python(function):
        return name if module == "torch" or module.startswith("torch._C") else f"{module}.{name}"
    if module in ("torch._tensor", "torch.functional"):
        return name
    return f"{module.removeprefix('torch.nn.')}.{name}"


def is_python(function: Data) -> bool:
    """Whether it is written in Python, so that the calls that it makes can be translated."""
    return isinstance(function, FunctionType)


def is_from_functorch(error: BaseException) -> bool:
    """Whether it has come through `torch.vmap` or `torch.func`, which work below any mode."""
    modules = (frame_module(f) for f, _ in traceback.walk_tb(error.__traceback__))
    return any(name.startswith("torch._functorch") for name in modules)


@contextmanager
def uncompiled() -> Iterator[None]:
    """A context in which `torch.compile` does nothing. Its compiler is slow to import."""
    if "torch._dynamo" not in sys.modules:
        yield
        return
    with torch.compiler.set_stance("force_eager"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Using `torch.compile.*global hooks")
        yield


def has_setup_context(function: Data) -> bool:
    """Whether the `forward` of an `autograd.Function` leaves its context to `setup_context`."""
    return function.setup_context is not torch.autograd.Function.setup_context


@contextmanager
def intercepting_apply(handler: Callable[..., Data]) -> Iterator[None]:
    """Offer each call of an `autograd.Function` to `handler`, which may give NotImplemented."""

    def apply(cls: Data, *args: Data, **options: Data) -> Data:
        result = handler(cls, *args, **options)
        if result is NotImplemented:
            return super(_FUNCTION_BASE, cls).apply(*args, **options)
        return result

    with _lock:
        _users[0] += 1
        _FUNCTION_BASE.apply = classmethod(apply)
    try:
        yield
    finally:
        with _lock:
            _users[0] -= 1
            if not _users[0]:
                del _FUNCTION_BASE.apply
