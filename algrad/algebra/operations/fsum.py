"""The exactly rounded sum."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import (
    FLOAT,
    ArrayType,
    Data,
    Namespace,
    V,
    shape_of,
)
from algrad.algebra.operation import Args, Flags, Linear

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Fsum(Linear):
    """`math.fsum` along the last axis."""

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        if xp is not np or not isinstance(x, np.ndarray):
            return NotImplemented
        rows = np.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])).tolist()
        return np.reshape([math.fsum(row) for row in rows], x.shape[:-1])[()]

    def infer(self, x: ArrayType) -> ArrayType:
        return ArrayType(x.shape[:-1], FLOAT)

    def transpose(self, g: Algebra[V], cotangent: V, x: V) -> V:
        return g.broadcast_to(g.expand_dims(cotangent, -1), shape_of(x))

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(self, *args)

    def expand(self, g: Algebra[V], x: V) -> V:
        # The compiler would take the expansion, and lose the digits that this sum exists to keep.
        return NotImplemented if g.is_abstract else g.sum(x, -1)


FSUM = Fsum()
