"""Random numbers under `jit`. Each draw is an input of the program, made anew for every call."""

from __future__ import annotations

import copy
import gc
import pickle
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import methodcaller
from types import CodeType, FunctionType, ModuleType

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, broadcast_shapes, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.records import attributes
from algrad.backends.interpreter import unboxed
from algrad.backends.trace import Trace
from algrad.control.staged import IN_LOOP
from algrad.errors import DrawInLoopError, UnsupportedError, UsageError
from algrad.transforms.holders import is_ordinary
from algrad.transforms.jit.guards import Guards
from algrad.transforms.jit.observer import REFLECTION

_MOST_SEARCHED = 2000  # objects that a function refers to, in the search for its generators
_GENERATED = "__init__", "__repr__", "__eq__", "__hash__"


class Draws:
    """The draws that a function made from its generator arguments while it was traced."""

    def __init__(self, trace: Trace, guards: Guards) -> None:
        self._trace, self._guards = trace, guards
        self.recorded: list[tuple[Data, methodcaller]] = []  # the generator's place, and the call
        self._copies: dict[Data, np.random.Generator] = {}

    def proxy(self, place: Data, generator: np.random.Generator) -> np.random.Generator:
        """What stands for a generator. It draws from a copy, so that a guard sees real numbers."""
        record = partial(self._record, place)
        self._copies[place] = copy.deepcopy(generator)

        # A subclass, so that code which checks its argument accepts it.
        class Proxy(np.random.Generator):
            def __getattribute__(self, name: str) -> Data:
                if name.startswith("_"):
                    return super().__getattribute__(name)
                return partial(record, name)

        return Proxy(np.random.PCG64(0))

    def _record(self, generator: Data, name: str, /, *args: Data, **options: Data) -> Data:
        if IN_LOOP.get():
            raise DrawInLoopError(
                "a random draw in code that is traced once would be the same on every pass",
                "Draw before the loop, or use ag.scan.",
            )
        args, options = trees.tree_map(unboxed, (args, options))
        traced = any(map(is_value, trees.leaves_of((args, options))))
        if traced and name in _FROM_STANDARD:
            return _FROM_STANDARD[name](partial(self._record, generator), *args, **options)
        if traced or name in ("shuffle", "spawn", "bytes") or "out" in options:
            raise UnsupportedError(
                f"jit cannot repeat this call of Generator.{name}",
                "Draw with fixed parameters (random, standard_normal, permutation), and compute "
                "the rest from the result.",
            )
        args, options = trees.tree_map(self._trace.copy, (args, options))
        call = methodcaller(name, *args, **options)
        self.recorded.append((generator, call))
        return self._guards.variable(call(self._copies[generator]))


def _size(size: Data, *parameters: Data) -> Data:
    return (broadcast_shapes(*map(shape_of, parameters)) or None) if size is None else size


def _normal(draw: Data, loc: Data = 0.0, scale: Data = 1.0, size: Data = None) -> Data:
    return loc + scale * draw("standard_normal", _size(size, loc, scale))


def _uniform(draw: Data, low: Data = 0.0, high: Data = 1.0, size: Data = None) -> Data:
    return low + (high - low) * draw("random", _size(size, low, high))


def _permutation(draw: Data, x: Data, axis: int = 0) -> Data:
    return np.take(x, draw("permutation", x.shape[axis]), axis)


# With traced parameters, these give the numbers that NumPy would, from a draw that has none.
_FROM_STANDARD: dict[str, Data] = {
    "normal": _normal,
    "uniform": _uniform,
    "permutation": _permutation,
}


class Reach:
    """What some objects refer to, through the user's functions and instances."""

    def __init__(self, pending: list[object]) -> None:
        self.generators: list[object] = []
        self.objects: dict[int, object] = {}
        self._names: set[str] = set()
        # A function in an attribute is called only by code that names that attribute.
        self._held: list[tuple[str, object]] = []
        while pending and len(self.objects) < _MOST_SEARCHED:
            self._search(pending)
            takes_all = not self._names.isdisjoint(REFLECTION)
            named = (f for name, f in self._held if takes_all or name in self._names)
            pending = [f for f in named if id(f) not in self.objects]
        self.names = set(self._names)  # all that the code which may run uses
        while self._held and len(self.objects) < _MOST_SEARCHED:
            pending, self._held = [f for _, f in self._held], []
            self._search(pending)

    def _search(self, pending: list[object]) -> None:
        while pending and len(self.objects) < _MOST_SEARCHED:
            pending += self._visit(pending.pop(0))

    def _visit(self, x: object) -> list[object]:
        if x is random:  # only if it is named: other threads' libraries draw from it all the time
            self.generators.append(x)
        if id(x) in self.objects or isinstance(x, ModuleType | np.ndarray | str | int | float):
            return []
        self.objects[id(x)] = x
        if type(x) in (np.random.Generator, np.random.RandomState, random.Random):
            self.generators.append(x)
            return []
        if isinstance(x, type):
            # What a dataclass generates names every field, and calls none.
            generated = _GENERATED if hasattr(x, "__dataclass_fields__") else ()
            return [y for name, y in vars(x).items() if name not in generated and is_ordinary(x)]
        if not isinstance(x, FunctionType):
            return self._contents(x)
        found = [*gc.get_referents(*x.__closure__ or ()), x.__defaults__, x.__kwdefaults__]
        if str(x.__module__).startswith(("algrad.", "numpy.")):
            return found
        self._names.update(names := names_in(x.__code__))
        return found + [x.__globals__.get(name) for name in names]

    def _contents(self, x: Data) -> list[object]:
        is_named_tuple = isinstance(x, tuple) and hasattr(x, "_fields")
        if not (is_named_tuple or is_ordinary(type(x))) or type(x).__module__.startswith("algrad."):
            return gc.get_referents(x)[:100]
        items = dict(zip(x._fields, x)) if is_named_tuple else attributes(x)
        functions = {name: f for name, f in items.items() if type(f) is FunctionType}
        self._held += functions.items()
        return [type(x), *(y for name, y in items.items() if name not in functions)]


@contextmanager
def frozen_randomness_refused(generators: Iterable[object]) -> Iterator[None]:
    """Raise if the block draws from NumPy's global state, or from one of these generators."""

    def states() -> bytes:
        own = [random.getstate() if x is random else x for x in generators]
        return pickle.dumps((np.random.get_state(), own))

    before = states()
    yield
    if states() != before:
        raise frozen_error("global or captured state")


def frozen_error(source: str) -> UsageError:
    return UsageError(
        f"the function drew random numbers from {source} while jit traced it, so every call would "
        "get the same ones",
        "Pass a numpy.random.Generator as an argument, and draw from that.",
    )


def names_in(code: CodeType) -> list[str]:
    inner = [name for x in code.co_consts if isinstance(x, CodeType) for name in names_in(x)]
    return [*code.co_names, *inner]
