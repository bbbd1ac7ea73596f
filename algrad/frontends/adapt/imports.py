"""Follows imports for as long as anything is adapted. Those of other modules pass straight on."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType

from algrad.algebra.arraytype import Data
from algrad.algebra.call_sites import names_compared, names_imported
from algrad.backends.plain import outside_transforms
from algrad.frontends.adapt.stand_ins import ImportedFrom, stand_in_for
from algrad.frontends.drop_ins import ROOTS
from algrad.introspection import package_of


class ImportStatements:
    """Gives stand-ins to the `import` statements of adapted modules, as in a function or a cell.

    A function keeps the builtins that it was defined with, so this must replace `__import__` there.
    """

    def __init__(self, is_adapted: Callable[[FrameType], bool]) -> None:
        self._is_adapted, self._next = is_adapted, builtins.__import__
        builtins.__import__ = self

    def __call__(
        self,
        name: str,
        globals: Data = None,
        locals: Data = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Data:
        module = self._next(name, globals, locals, fromlist, level)
        if level or package_of(name) not in ROOTS:
            return module
        frame = sys._getframe(1)
        while frame.f_globals is not globals and frame.f_back:  # past any later hook
            frame = frame.f_back
        if frame.f_globals is not globals or not self._is_adapted(frame):
            return module
        # A stand-in would fail the code's own tests of identity.
        if not set(names_imported(frame)).isdisjoint(names_compared(frame.f_code)):
            return module
        return ImportedFrom(module) if fromlist else stand_in_for(module)

    def remove(self) -> None:
        """Unless another library has since wrapped this hook: then it stays, and does nothing."""
        if builtins.__import__ is self:
            builtins.__import__ = self._next


class LateModules:
    """A finder on `sys.meta_path` that reports each `wanted` module as soon as it has loaded."""

    def __init__(self, wanted: Callable[[str], bool], loaded: Callable[[ModuleType], None]) -> None:
        self._wanted, self._loaded = wanted, loaded
        # A new list, since another thread may be in the middle of the old one.
        self._old, sys.meta_path = sys.meta_path, [self, *sys.meta_path]

    def find_spec(self, name: str, path: Data, target: Data = None) -> ModuleSpec | None:
        if not self._wanted(name):
            return None
        for finder in sys.meta_path:
            if isinstance(finder, LateModules) or not hasattr(finder, "find_spec"):
                continue
            if spec := finder.find_spec(name, path, target):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self._loaded)  # type: ignore[assignment]
                return spec
        return None

    def remove(self) -> None:
        self._old[:] = [finder for finder in sys.meta_path if finder is not self]
        sys.meta_path = self._old


class _Loader:
    def __init__(self, loader: Data, loaded: Callable[[ModuleType], None]) -> None:
        self._loader, self._loaded = loader, loaded

    def __getattr__(self, name: str) -> Data:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Data) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        # A module's constants outlive the transform in which it happens to be imported.
        with outside_transforms():
            self._loader.exec_module(module)
        self._loaded(module)
