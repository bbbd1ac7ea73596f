"""Runs a program without machine code."""

from __future__ import annotations

from collections.abc import Sequence

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.program import Program
from algrad.algebra.trees import Structure
from algrad.backends.foreign import default_algebra


class Replay:
    """Runs a program operation by operation, in whichever algebra its inputs call for."""

    entry = None

    def __init__(self, program: Program, nest: Structure, captured: Sequence[Data] = ()) -> None:
        self._program, self._nest, self._captured = program, nest, captured

    def __call__(self, *inputs: Data) -> Data:
        g = default_algebra(inputs)
        ys = self._program.run(g, *inputs, *self._captured)
        return self._nest.unflatten([g.copy(y if is_value(y) else g.constant(y)) for y in ys])
