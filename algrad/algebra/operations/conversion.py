"""Changes of dtype, the parts of a complex number, and `stop_gradient`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    ArrayType,
    Data,
    DType,
    Namespace,
    V,
    type_of,
)
from algrad.algebra.operation import Args, Elementwise, Flags

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

# Both modes cast what a rule returns to the expected dtype, keeping the real part if that dtype is
# real. So a real function of a complex argument has a complex slope s, meaning dy = Re(s dz).


@dataclass(unsafe_hash=True)
class Astype(Elementwise):
    dtype: DType
    reads = ()

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        if xp is not np:
            return xp.astype(x, getattr(xp, self.dtype.name))
        return (
            x.astype(self.dtype) if isinstance(x, np.ndarray | np.generic) else self.dtype.type(x)
        )

    def infer(self, x: ArrayType) -> ArrayType:
        return ArrayType(x.shape, self.dtype)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return t

    def expand(self, g: Algebra[V], x: V) -> V:
        """An algebra with one kind of number has no precisions to change between."""
        if self.dtype.kind != "f":
            return NotImplemented  # type: ignore[no-any-return]
        return g.where(x, 1, 0) if g.type_of(x).dtype.kind == "b" else g.constant(x)


class AsPython(Elementwise):
    """A NumPy scalar as a Python number, which has Python's arithmetic and a weak dtype.

    An array, or a scalar of a dtype that Python lacks, stays as it is.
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


class Real(Elementwise):
    reads = ()

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return t


class Imag(Elementwise):
    reads = ()

    def slope(self, g: Algebra[V], x: V, y: V) -> complex:
        return -1j


class Conj(Elementwise):
    reads = ()

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.conj(t)


class StopGradient(Elementwise):
    differentiable = False

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return x

    def expand(self, g: Algebra[V], x: V) -> V:
        return x


REAL, IMAG, CONJ, STOP_GRADIENT = Real(), Imag(), Conj(), StopGradient()
AS_PYTHON = AsPython()
