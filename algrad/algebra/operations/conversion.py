"""Changes of dtype, the parts of a complex number, and ways to cut or move a derivative."""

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
    shape_of,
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


class WithSlopeOf(Elementwise):
    """The contents of its first argument, with the derivatives of its second."""

    reads = ()

    def evaluate(self, xp: Namespace, value: Data, source: Data) -> Data:
        shape = np.broadcast_shapes(shape_of(value), shape_of(source))
        return value if shape == shape_of(value) else xp.broadcast_to(value, shape)

    def infer(self, value: ArrayType, source: ArrayType) -> ArrayType:
        shape = super().infer(value, source).shape
        return ArrayType(shape, value.dtype, value.weak and not shape)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V | None:
        return t if i else None

    def expand(self, g: Algebra[V], value: V, source: V) -> V:
        return g.broadcast_to(value, self.infer(g.type_of(value), g.type_of(source)).shape)


REAL, IMAG, CONJ, STOP_GRADIENT = Real(), Imag(), Conj(), StopGradient()
AS_PYTHON, WITH_SLOPE_OF = AsPython(), WithSlopeOf()
