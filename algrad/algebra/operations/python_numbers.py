"""What Python's own numbers need: `x.item()`, and the exactly rounded sum."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    ArrayType,
    Data,
    Namespace,
    V,
    shape_of,
    type_of,
)
from algrad.algebra.operation import Args, Elementwise, Flags, Linear

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Item(Elementwise):
    """A NumPy scalar as a Python one, which is weakly typed. Anything else stays as it is.

    Convert it first to the dtype of one of Python's numbers.
    """

    reads = ()

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        is_numpy = isinstance(x, np.generic | np.ndarray)
        return x.item() if is_numpy and self.infer(type_of(x)).weak else x

    def infer(self, x: ArrayType) -> ArrayType:
        is_python = not x.shape and x.dtype in (BOOL, INT, FLOAT, COMPLEX)
        return ArrayType(x.shape, x.dtype, is_python)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return t

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return args[0]

    def expand(self, g: Algebra[V], x: V) -> V:
        return x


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


ITEM, FSUM = Item(), Fsum()
