"""Stages a call on JAX's tracers, which have no contents, as in `jax.jit(ag.grad(f))`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.trees import Tree
from algrad.backends.foreign import Pullback, kind_of
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import Running
from algrad.backends.trace import Trace
from algrad.compiler.engines.handoff import Handoff
from algrad.errors import UsageError


def call_staged(function: Callable[..., Tree], args: Tree, options: Tree) -> Tree:
    """The result of `function`, whose program goes into JAX's trace as one call."""
    return _Staging().call(function, args, options)


class _Staging:
    """A trace that stays open, since a pullback that the function returns will add to it."""

    def __init__(self) -> None:
        self._trace = Trace("JAX")
        self._inputs: list[Data] = []

    def call(self, function: Callable[..., Tree], args: Tree, options: Tree) -> Tree:
        args, options = trees.tree_map(self._lifted, (args, options))
        with Running(self._trace, closes=False):
            leaves, structure = trees.flatten(trees.opened(function(*args, **options)))
        leaves = [self._wrapped(y) if isinstance(y, Pullback) else unboxed(y) for y in leaves]
        arrays = {i: y for i, y in enumerate(leaves) if is_value(y) or _is_float_array(y)}
        program, captured = self._trace.program(list(arrays.values()))
        if captured:
            raise UsageError(
                "this function has both tracers of JAX and values of an outer transform of algrad",
                "To differentiate through JAX's code, wrap all of that in ag.from_jax.",
            )
        flat = trees.flatten((0,) * len(arrays))[1]
        found = dict(zip(arrays, Handoff(program, flat)(*self._inputs)))
        return trees.unflatten(structure, [found.get(i, y) for i, y in enumerate(leaves)])

    def _lifted(self, x: Data) -> Data:
        if not kind_of(x):
            return x
        self._inputs.append(x)
        return self._trace.variable(x)

    def _wrapped(self, pullback: Pullback) -> Pullback:
        return Pullback(lambda seed: self.call(pullback, (seed,), {}))


def _is_float_array(x: Data) -> bool:
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "fc"
