"""Compiled functions: traced on the first call for each set of shapes and dtypes."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from types import MethodType

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.locks import per_process_lock
from algrad.algebra.operations.guard import is_from_guard
from algrad.algebra.trees import Tree
from algrad.backends.foreign import lifting
from algrad.backends.graph.nodes import DEBUGGING, ON_DEBUGGING
from algrad.errors import AlgradError, PathVariesError, PythonIntegerError, warn
from algrad.transforms.arguments import Argnums, Function
from algrad.transforms.jit.guards import RunInPython, SideExit
from algrad.transforms.jit.objects import Watch, holds_objects
from algrad.transforms.jit.paths import CompiledPath, Miss, Paths
from algrad.transforms.jit.signature import SWAPPING, JitCall, Signature, static_places
from algrad.transforms.jit.tracing import Tracing, check_repeatable, is_setting
from algrad.transforms.wrappers import Wrapper

CACHED = 64  # signatures kept for each function
_MOST_GROWTHS = 3  # traces that made an argument grow, each of which is of no use to the next call


def jit(f: Function, static_argnums: Argnums = ()) -> Function:
    """`f` as machine code, compiled on the first call for each set of shapes and dtypes.

    To compile `f`, it is traced: run once for each path through its Python branches, while its
    operations are recorded. It reads globals and other captured variables only then, so pass what
    changes as an argument. A `numpy.random.Generator` argument is drawn from on every call.

    :param f: the function, which may be the result of other transforms.
    :param static_argnums: the positions of arguments to treat as constants. They must be hashable,
        and each new value compiles again. Booleans and strings are always treated so.
    :returns: a function with the parameters and results of `f`.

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
        self._is_bound, self._watch = holds_objects(f), Watch()
        self._cache: dict[object, Paths] = {}
        self._table_calls: Callable[..., Tree] | None = None
        self._lock, self._growths, self._has_warned = per_process_lock(), 0, False
        self._is_traceable_in_transforms = True
        self.__call__ = self._general = MethodType(Compiled._look_up, weakref.proxy(self))
        _ALL.add(self)

    def _look_up(self, /, *args: Tree, **options: Tree) -> Tree:
        try:
            return self._compiled((self._f, args, options), *args, **options)
        except RunInPython as signal:
            if signal.cause and not self._has_warned:
                self._has_warned = True
                warn(_uncompiled_message(signal.cause), signal.cause.location)
        return lifting(self._f)(*args, **options)

    def _compiled(self, roots: Sequence[object], /, *args: Tree, **options: Tree) -> Tree:
        signature = Signature(
            JitCall(self._f, args, options, self._static, self._is_bound), self._watch
        )
        if signature.must_run_in_python or DEBUGGING.get():
            raise RunInPython  # a trace outside, or the debugger, is to see each operation
        if signature.has_tables:
            self._table_calls = self._table_calls or hooks.TableCalls()
            return self._table_calls(partial(self._compiled, roots), args, options)
        if signature.is_tracked:
            return self._inside_transform(signature, roots)
        signature.check_hashable()
        return self._checked(signature, roots)

    def _inside_transform(self, signature: Signature, roots: Sequence[object]) -> Tree:
        """Values with contents allow more than placeholders do, so no refusal is final here."""
        if self._is_traceable_in_transforms and signature.unhashable is None:
            try:
                return self._checked(signature, roots)
            except (TypeError, AttributeError):  # algrad's refusals are of these two kinds
                self._is_traceable_in_transforms = False
        raise RunInPython

    def _checked(self, signature: Signature, roots: Sequence[object]) -> Tree:
        """The result, also where a guard finds that the program cannot give it."""
        try:
            return self._run(signature, roots)
        except PythonIntegerError as error:
            paths = self._cache.get(signature.key)
            if not paths or paths.cause or not _has_settings(signature):
                raise RunInPython(error) from None
            self._cache[signature.key] = Paths(error)  # so that Python does that arithmetic
            return self._checked(signature, roots)
        except Exception as error:
            if is_from_guard(error):  # the plain call raises it with the real values
                raise RunInPython from None
            raise

    def _run(self, signature: Signature, roots: Sequence[object]) -> Tree:
        paths = self._cache.get(signature.key) or Paths()
        count, result = paths.count, paths.run(signature, roots)
        if type(result) is not Miss:
            if not signature.is_tracked and (entry := paths.entry()):
                self.__call__ = entry
            return result
        self.__call__ = self._general
        with SWAPPING() if signature.state else ExitStack(), self._lock():
            if self._cache.get(signature.key, paths) is paths and paths.count == count:
                return self._extend(paths, result, signature, roots)
        return self._run(signature, roots)  # another thread has traced meanwhile

    def _extend(self, paths: Paths, miss: Miss, signature: Signature, roots: Data) -> Tree:
        """Trace this call, run its program, and keep that for later calls."""
        if self._growths > _MOST_GROWTHS:
            raise RunInPython(AlgradError("the function adds to a container among its arguments"))
        paths.charge(miss)
        if signature.state:
            self._watch.note_changes(signature.state.numbers)
        try:
            traced, cause = self._traced(signature, paths.cause)
        except PathVariesError as error:
            paths.obstacle = error.with_traceback(None)
            self._keep(signature.key, paths)
            raise RunInPython(error) from None
        self._growths += traced.effects.grows
        if cause is not paths.cause or traced.signature.key != signature.key:
            paths, miss = Paths(cause), Miss()
        if not traced.captured:
            self._keep(traced.signature.key, paths)
        elif signature.is_tracked:
            self._is_traceable_in_transforms = False  # tracing every call would only slow it down
        path = CompiledPath(traced, self._general)
        try:
            result = path.run(traced.signature, roots)
        except SideExit:  # machine code rounded a test otherwise than NumPy did
            raise RunInPython from None
        except Exception as error:
            if is_from_guard(error) or isinstance(error, IndexError | RunInPython):
                paths.attach(path, miss)
            raise
        paths.attach(path, miss)
        if not signature.is_tracked and not traced.captured and (entry := paths.entry()):
            self.__call__ = entry
        return result

    def _traced(
        self, signature: Signature, cause: AlgradError | None
    ) -> tuple[Tracing, AlgradError | None]:
        try:
            traced = Tracing(signature.call, self._watch, cause)
        except (TypeError, AttributeError, AlgradError) as error:
            whole = Signature(signature.call, self._watch.of_everything())
            if cause or not _has_settings(whole):
                raise
            reason = error if isinstance(error, AlgradError) else AlgradError(str(error))
            return self._traced(signature, reason.with_traceback(None))
        if traced.may_vary:
            check_repeatable(traced.program, Tracing(signature.call, self._watch, cause).program)
        return traced, cause

    def _keep(self, key: object, paths: Paths) -> None:
        if key not in self._cache and len(self._cache) >= CACHED:
            del self._cache[next(iter(self._cache))]
        self._cache[key] = paths

    def __reduce__(self) -> Data:
        return jit, (self._f, self._argnums)

    def __repr__(self) -> str:
        return f"jit({self._f!r})"


def _has_settings(signature: Signature) -> bool:
    return any(is_setting(signature, place) for place in signature.inputs)


def _uncompiled_message(cause: AlgradError) -> str:
    reason, advice = cause.reason, cause.advice
    if type(cause) is SideExit:
        reason += ", and calls keep taking new paths"
        advice = advice or "With @ag.loops on the function, its branches and loops are compiled."
    lines = [f"jit runs this function uncompiled: {reason}", str(cause.location or ""), advice]
    return "\n  ".join(filter(None, lines))


_ALL: weakref.WeakSet[Compiled] = weakref.WeakSet()


def _disable_direct_entries() -> None:
    """Machine code does not ask whether `debug_nans` is on, so calls must pass through Python."""
    for compiled in list(_ALL):
        compiled.__call__ = compiled._general


ON_DEBUGGING.append(_disable_direct_entries)
