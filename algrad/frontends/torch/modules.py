"""Follows the calls of modules: names each for the observer, and undoes what it stores."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FunctionType, MethodType, ModuleType

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from algrad.algebra.arraytype import Data, type_of
from algrad.frontends.torch.arguments import leaves
from algrad.frontends.torch.mode import MODE, Proxy, Translation, unobserved
from algrad.introspection import package_of

_SKIPPED = type, ModuleType, FunctionType, str, int, float, type(None)


class SavedState:
    """The attributes and containers that some objects reach, so that they can be put back.

    Modules are often reached through globals or closures, where a copy could not take their place.
    """

    def __init__(self) -> None:
        self._seen: dict[int, object] = {}
        self._contents: list[tuple[Data, Data]] = []
        self._classes: list[tuple[Data, type]] = []  # a lazy module changes its class

    def add(self, root: object) -> None:
        waiting: list[Data] = [root]
        while waiting:
            x = waiting.pop()
            if isinstance(x, _SKIPPED) or id(x) in self._seen:
                continue
            self._seen[id(x)] = x
            # A proxy in it shows a change under way, such as `functional_call` makes and undoes.
            if isinstance(x, dict | list | set | deque) and not _holds_proxy(x):
                self._contents.append((x, list(x.items() if isinstance(x, dict) else x)))
            if isinstance(x, dict | list | tuple | deque):
                waiting += x.values() if isinstance(x, dict) else x
            elif isinstance(x, MethodType):
                waiting.append(x.__self__)
            elif package_of(type(x).__module__) not in ("logging", "threading", "algrad"):
                self._classes.append((x, type(x)))
                waiting.append(getattr(x, "__dict__", None))

    def restore(self) -> None:
        for container, items in self._contents:
            now = list(container.items() if isinstance(container, dict) else container)
            if not _are_identical(now, items, isinstance(container, dict)):
                container.clear()
                (container.extend if isinstance(container, list | deque) else container.update)(
                    items
                )
        for x, kind in self._classes:
            if type(x) is not kind:
                x.__class__ = kind


def _holds_proxy(container: Data) -> bool:
    items = container.values() if isinstance(container, dict) else container
    return Proxy in map(type, items)


def _captured_modules(f: object) -> list[Data]:
    """The modules that a function names, whose other methods or attributes it may use."""
    if not isinstance(f, FunctionType):
        return []
    with suppress(ValueError):  # an empty cell
        found = inspect.getclosurevars(f)
        named = *found.nonlocals.values(), *found.globals.values()
        return [x for x in named if isinstance(x, torch.nn.Module)]
    return []


def _are_identical(now: list[Data], before: list[Data], are_pairs: bool) -> bool:
    if len(now) != len(before):
        return False
    if are_pairs:
        return all(a[0] is b[0] and a[1] is b[1] for a, b in zip(now, before))
    return all(a is b for a, b in zip(now, before))


def _weight_count(module: Data) -> int:
    return sum(w.numel() for w in module.parameters() if not torch.nn.parameter.is_lazy(w))


@contextmanager
def following_modules(mode: Translation, *roots: object) -> Iterator[None]:
    state, names = SavedState(), dict[int, str]()
    state.add([roots, _captured_modules(roots[0])])

    def enter(module: Data, args: Data) -> None:
        state.add(module)
        if not mode.observer.dry:
            return
        if id(module) not in names:
            prefix = "" if module is roots[0] else type(module).__name__
            for name, child in module.named_modules(prefix=prefix):
                names.setdefault(id(child), name)
        count = unobserved(_weight_count, module)
        mode.observer.enter_module(names[id(module)], type(module).__name__, count)

    def leave(module: Data, args: Data, result: Data) -> None:
        tensors = leaves(dict(result) if isinstance(result, dict) else result, torch.is_tensor)
        mode.observer.leave_module(unobserved(lambda: [type_of(mode.value_of(y)) for y in tensors]))

    def only_here(hook: Callable[..., None]) -> Callable[..., None]:
        """The hooks are global, so other threads meet them too."""
        return lambda *args: hook(*args) if MODE.get() is mode else None

    try:
        with (
            register_module_forward_pre_hook(only_here(enter)),
            register_module_forward_hook(only_here(leave), always_call=True),
        ):
            yield
    finally:
        state.restore()
