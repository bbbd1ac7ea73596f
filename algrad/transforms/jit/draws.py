"""Random numbers under `jit`. Each draw is an input of the program, made anew for every call."""

from __future__ import annotations

import copy
import pickle
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import methodcaller

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, broadcast_shapes, shape_of
from algrad.algebra.dispatch import is_value
from algrad.backends.interpreter import unboxed
from algrad.backends.trace import Trace
from algrad.control.staged import IN_LOOP
from algrad.errors import DrawInLoopError, UnsupportedError, UsageError
from algrad.transforms.jit.guards import Guards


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
        class GeneratorProxy(np.random.Generator):
            def __getattribute__(self, name: str) -> Data:
                if name.startswith("_"):
                    return super().__getattribute__(name)
                return partial(record, name)

        return GeneratorProxy(np.random.PCG64(0))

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
