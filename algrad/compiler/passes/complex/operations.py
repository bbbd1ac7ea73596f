"""The border between complex arrays and their parts. These exist only inside the compiler."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, DType, Namespace
from algrad.algebra.operation import Operation

PARTS: dict[DType, DType] = {
    np.dtype(np.complex64): np.dtype(np.float32),
    np.dtype(np.complex128): np.dtype(np.float64),
}


@dataclass(unsafe_hash=True)
class Part(Operation):
    """The real or imaginary part. In machine code it is a view, where `real` would be a loop."""

    is_imaginary: bool

    def evaluate(self, xp: Namespace, z: Data) -> Data:
        return xp.asarray(z).imag[()] if self.is_imaginary else xp.asarray(z).real[()]

    def infer(self, z: ArrayType) -> ArrayType:
        return ArrayType(z.shape, PARTS[z.dtype])


@dataclass(unsafe_hash=True)
class Interleave(Operation):
    """A complex array from two parts of its own shape. Unlike `a + 1j * b`, it is exact."""

    weak: bool = False

    def evaluate(self, xp: Namespace, real: Data, imag: Data) -> Data:
        z = np.empty(np.shape(real), np.result_type(real, 1j))
        z.real, z.imag = real, imag
        return z.item() if self.weak else z[()]

    def infer(self, real: ArrayType, imag: ArrayType) -> ArrayType:
        return ArrayType(real.shape, np.result_type(real.dtype, 1j), self.weak)
