"""The equations of an initial value problem, and the numbers that go with them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.operation import Args
from algrad.algebra.program import Program
from algrad.algebra.protocols import Algebra
from algrad.algebra.trees import Tree
from algrad.backends.plain import owner
from algrad.control.checkpoint import bind_checkpoint
from algrad.control.cond import bind_cond
from algrad.control.while_loop import bind_while_loop

T = TypeVar("T")


class Settings(NamedTuple):
    """What governs the steps. None of it has a derivative."""

    rtol: Data
    atol: Data
    first_step: Data = np.float64(0)  # which is then chosen
    min_step: Data = np.float64(0)
    max_step: Data = np.float64(np.inf)
    max_attempts: Data = np.int64(2**56)  # between two of the times that are asked for
    stops: Data = np.zeros(0)  # times that no step may pass over


class Problem(NamedTuple):
    start: Data
    end: Data
    state: Data  # a real vector, with any imaginary parts after all the real ones
    parameters: list[Data]
    settings: Settings

    @property
    def direction(self) -> Data:
        return owner(self.start, self.end).where(self.end < self.start, -1.0, 1.0)


class System:
    """The right-hand side `f(t, y, *parameters)`, and the control flow that can hold it.

    A program goes in traced loops. A function that could not be traced goes in Python's own.
    """

    def __init__(self, rates: Program | Callable[..., Args], is_complex: bool = False) -> None:
        self.rates, self.is_complex = rates, is_complex
        self.is_traced = isinstance(rates, Program)

    def __call__(self, t: Data, y: Data, parameters: Args) -> Data:
        if isinstance(self.rates, Program):
            return self.rates.run(owner(t, y, *parameters), t, y, *parameters)[0]
        return self.rates(t, y)[0]

    def magnitudes(self, y: Data) -> Data:
        """The absolute value of the number, real or complex, that each element is a part of."""
        if not self.is_complex:
            return abs(y)
        g = owner(y)
        moduli = g.sqrt(g.sum(g.square(g.reshape(y, (2, -1))), 0))
        return g.concat([moduli, moduli])

    def mean_square(self, x: Data) -> Data:
        """The mean of the squared magnitudes, along the last axis."""
        g = owner(x)
        return g.sum(g.square(x), -1) / shape_of(x)[-1] * (1 + self.is_complex)

    def loop(self, g: Algebra, test: Callable[[T], Data], body: Callable[[T], T], state: T) -> T:
        """`while_loop`, on a tree of arrays."""
        if not self.is_traced:
            while test(state):
                state = body(state)
            return state
        first, structure = trees.flatten(state)

        def going(_: Algebra, *xs: Data) -> Args:
            return [test(trees.unflatten(structure, xs))]

        def step(h: Algebra, *xs: Data) -> Args:
            ys = trees.leaves_of(body(trees.unflatten(structure, xs)))
            return [h.astype(y, dtype_of(x)) for y, x in zip(ys, xs)]

        last: T = trees.unflatten(structure, bind_while_loop(g, going, step, first))
        return last

    def cond(
        self, g: Algebra, test: Data, if_true: Callable[[], T], if_false: Callable[[], T]
    ) -> T:
        if not self.is_traced:
            return if_true() if test else if_false()
        structures: list[trees.Structure] = []
        a, b = (lambda _, f=f: _flat(f(), structures) for f in (if_true, if_false))
        ys = bind_cond(g, test, a, b)
        result: T = trees.unflatten(structures[0], ys)
        return result

    def checkpoint(self, function: Callable[[Tree], T], state: Tree) -> T:
        """`function(state)`, which the backward pass computes again."""
        if not self.is_traced:
            return function(state)
        xs, structure = trees.flatten(state)
        structures: list[trees.Structure] = []
        ys = bind_checkpoint(
            owner(*xs), lambda _, *xs: _flat(function(structure.unflatten(xs)), structures), xs
        )
        result: T = trees.unflatten(structures[0], ys)
        return result


def _flat(tree: Tree, structures: list[trees.Structure]) -> Args:
    leaves, structure = trees.flatten(tree)
    structures.append(structure)
    return leaves


def fixed(tree: T) -> T:
    """The same contents, with no derivatives."""
    result: T = trees.tree_map(lambda x: owner(x).stop_gradient(x), tree)
    return result


def either(test: Data, if_true: T, if_false: T) -> T:
    """`np.where`, for each array of two trees."""
    result: T = trees.tree_map(lambda a, b: owner(test, a, b).where(test, a, b), if_true, if_false)
    return result
