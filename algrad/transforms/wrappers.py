"""What a transform returns: something that looks, binds and pickles as a function does."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from types import MethodType

from algrad.algebra.trees import Tree
from algrad.errors import UsageError
from algrad.introspection import frame_module


class Wrapper:
    """Has the name and signature of the user's function `f`."""

    def __init__(self, f: Callable[..., Tree]) -> None:
        if not callable(f):
            raise UsageError(
                f"a transform takes a function, not {type(f).__name__}",
                "Write ag.grad(f)(x), and not ag.grad(f(x)).",
            )
        update_wrapper(self, f, updated=())  # type: ignore[arg-type]

    def __get__(self, instance: object, owner: object = None) -> Tree:
        return self if instance is None else MethodType(self, instance)  # type: ignore[arg-type]

    def __reduce_ex__(self, protocol: Tree) -> Tree:
        # As a decorator it has taken the name of `f`, so it is pickled by that name, as a function
        # is. But cloudpickle and dill send a script's functions whole, to another __main__.
        pickler = frame_module(sys._getframe(1))
        if self.__module__ != "__main__" or not any(x in pickler for x in ("cloudpickle", "dill")):
            name = getattr(self, "__qualname__", "")
            found: object = sys.modules.get(self.__module__)
            for part in name.split("."):
                found = getattr(found, part, None)
            if found is self:
                return name
        return super().__reduce_ex__(protocol)


class Transformed(Wrapper):
    """The `function` that `transform(f, *options, **keywords)` made."""

    def __init__(
        self,
        function: Callable[..., Tree],
        transform: Callable[..., Tree],
        f: Callable[..., Tree],
        *options: Tree,
        **keywords: Tree,
    ) -> None:
        super().__init__(f)
        self._function, self._transform, self._arguments = function, transform, (f, *options)
        self._keywords = keywords

    def __call__(self, /, *args: Tree, **options: Tree) -> Tree:
        return self._function(*args, **options)

    def __reduce__(self) -> Tree:
        transform = self._transform
        return partial(
            transform, **self._keywords
        ) if self._keywords else transform, self._arguments

    def __repr__(self) -> str:
        return f"{self._transform.__name__}({self._arguments[0]!r})"
