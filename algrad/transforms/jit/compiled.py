"""Compiled functions: traced on the first call for each set of shapes and dtypes."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import MethodType

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.locks import per_process_lock
from algrad.algebra.trees import Tree
from algrad.backends.foreign import lifting
from algrad.backends.graph.nodes import DEBUGGING, ON_DEBUGGING
from algrad.transforms.arguments import Argnums, Function
from algrad.transforms.jit.signature import Signature, static_places
from algrad.transforms.jit.tracing import Specialization
from algrad.transforms.wrappers import Wrapper

CACHED = 64  # specializations kept for each function


def jit(f: Function, static_argnums: Argnums = ()) -> Function:
    """`f` as machine code, compiled on the first call for each set of shapes and dtypes.

    `f` is traced, so it may not branch in Python on a value, and it reads the variables that it
    captures only then. Arguments at `static_argnums`, booleans and leaves that are not numbers are
    part of what is compiled. A `numpy.random.Generator` argument is drawn from on every call.

    >>> import algrad as ag, numpy as np
    >>> jit(ag.grad(lambda x: np.sum(x**2)))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    return Compiled(f, static_argnums)


class Compiled(Wrapper):
    __slots__ = ("__call__",)  # so that a repeated call can go straight into machine code
    __call__: Callable[..., Tree]

    def __init__(self, f: Function, static_argnums: Argnums) -> None:
        super().__init__(f)
        self._f, self._argnums, self._static = f, static_argnums, static_places(f, static_argnums)
        self._cache: dict[object, Specialization] = {}
        self._table_calls: Callable[..., Tree] | None = None
        self._lock = per_process_lock()
        self.__call__ = self._general = MethodType(Compiled._look_up, weakref.proxy(self))
        _ALL.add(self)

    def _look_up(self, /, *args: Tree, **options: Tree) -> Tree:
        signature = Signature(args, options, self._static)
        if signature.has_values or DEBUGGING.get():
            # Each operation is to be seen: by a transform outside, or by the debugger.
            return lifting(self._f)(*args, **options)
        if signature.has_tables:
            self._table_calls = self._table_calls or hooks.TableCalls()
            return self._table_calls(self._look_up, args, options)
        found = self._cache.get(signature.key)
        if found is None:
            found = self._specialize(signature)
        if found.entry is not None:
            self.__call__ = found.entry
        return found.call(signature)

    def _specialize(self, signature: Signature) -> Specialization:
        with self._lock():
            if signature.key in self._cache:
                return self._cache[signature.key]
            found = Specialization(self._f, signature, self._general)
            if found.reusable:
                if len(self._cache) >= CACHED:
                    del self._cache[next(iter(self._cache))]
                self._cache[signature.key] = found
            return found

    def __reduce__(self) -> Data:
        return jit, (self._f, self._argnums)

    def __repr__(self) -> str:
        return f"jit({self._f!r})"


_ALL: weakref.WeakSet[Compiled] = weakref.WeakSet()


def _disable_direct_entries() -> None:
    """Machine code does not ask whether `debug_nans` is on, so calls must pass through Python."""
    for compiled in list(_ALL):
        compiled.__call__ = compiled._general


ON_DEBUGGING.append(_disable_direct_entries)
