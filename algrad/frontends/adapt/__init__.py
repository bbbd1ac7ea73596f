"""`adapt`, and the record of what is adapted now."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from threading import RLock
from types import FrameType, ModuleType
from typing import Self

from algrad.algebra.locks import awaited_by_fork
from algrad.errors import UsageError
from algrad.frontends.adapt.imports import ImportStatements, LateModules
from algrad.frontends.adapt.namespace import Globals, Namespace
from algrad.frontends.adapt.targets import globals_of, is_compiled, module_globals

_lock = awaited_by_fork(RLock())
_active: list[Adaptation] = []
_namespaces: dict[int, Namespace] = {}  # by the identity of their globals
_hooks: list[ImportStatements | LateModules] = []


def adapt(*targets: object) -> Adaptation:
    """Make modules take algrad's values, without editing them.

    It does what changing their imports to `algrad.numpy`, `algrad.scipy` and `algrad.math` would,
    and also serves `cmath`, `float` and `complex`. It acts at once. On ordinary numbers outside a
    transform, adapted code runs as before.

    :param targets: modules, or their names. A package includes its submodules, even those that load
        later. A function or class stands for its module. In a script or notebook, pass `__name__`.
    :returns: a context manager. The modules are restored at the end of its `with` block, or by its
        method `undo()`.

    >>> import algrad as ag, statistics
    >>> with ag.adapt(statistics):
    ...     print(ag.grad(statistics.fmean)([1.0, 2.0])[0])
    0.5
    """
    if not targets:
        raise UsageError(
            "adapt needs a module, function or class",
            "For this script or notebook, write ag.adapt(__name__).",
        )
    return Adaptation(list(map(globals_of, targets)), targets)


class Adaptation:
    """One call of `adapt`. A module is restored when the last one that covers it is undone."""

    def __init__(
        self, modules: list[Globals], targets: Iterable[object], submodules: bool = True
    ) -> None:
        self._titles = [names.get("__name__", "?") for names in modules]
        packages = [names for names in modules if submodules and "__path__" in names]
        self._packages = tuple(f"{names['__name__']}." for names in packages)
        self._held: set[int] = set()
        with _lock:
            if not _active:
                _hooks.extend([ImportStatements(is_adapted), LateModules(_is_wanted, _loaded)])
            _active.append(self)
        try:
            for names in modules:
                self._hold(names, targets)
            for name, module in list(sys.modules.items()):
                self._hold_submodule(name, module)
        except BaseException:
            self.undo()
            raise

    def undo(self) -> None:
        """Restore what this call changed. A second `undo` does nothing."""
        with _lock:
            if self not in _active:
                return
            _active.remove(self)
            for key in self._held.difference(*(other._held for other in _active)):
                _namespaces.pop(key).restore()
            while _hooks and not _active:
                _hooks.pop().remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return (
            f"<{'adapted' if self in _active else 'no longer adapted'}: {', '.join(self._titles)}>"
        )

    def _hold(self, names: Globals, targets: Iterable[object] = ()) -> None:
        with _lock:
            if self in _active:
                self._held.add(id(names))
                _namespaces.setdefault(id(names), Namespace(names)).rebind(targets)

    def _hold_submodule(self, name: str, module: object) -> None:
        if f"{name}.".startswith(self._packages) and (names := module_globals(module)):
            # Some packages list another library's module under a name of their own.
            is_own = f"{names.get('__name__')}.".startswith(self._packages)
            if is_own and not is_compiled(names):
                self._hold(names)


def is_adapted(frame: FrameType) -> bool:
    """Whether the frame runs code of an adapted module."""
    return id(frame.f_globals) in _namespaces


def _is_wanted(name: str) -> bool:
    return any(name.startswith(adaptation._packages) for adaptation in list(_active))


def _loaded(module: ModuleType) -> None:
    for adaptation in list(_active):
        adaptation._hold_submodule(module.__name__, module)
