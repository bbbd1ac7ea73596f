"""Several arrays, real or complex, as the one real vector that a Jacobian needs."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, type_of
from algrad.algebra.operation import Args
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner


class Packing:
    """Arrays laid end to end as one real vector, with the imaginary parts after all the rest."""

    def __init__(self, arrays: Args) -> None:
        self.types = [type_of(x) for x in arrays]
        self.starts = np.cumsum([0, *(int(of.size) for of in self.types)])
        self.size = int(self.starts[-1])
        is_complex = np.array([of.dtype.kind == "c" for of in self.types], bool)
        # For each real number, the element that it is a part of.
        self.elements = np.append(
            np.arange(self.size), np.flatnonzero(np.repeat(is_complex, np.diff(self.starts)))
        )
        self.is_real = len(self.elements) == self.size

    def pack(self, arrays: Args) -> Data:
        g = owner(*arrays)
        flat = [g.flat(unboxed(x)) for x in arrays]
        parts = [g.real(x) for x in flat] + [g.imag(x) for x in flat if x.dtype.kind == "c"]
        return g.concat(parts) if len(parts) > 1 else parts[0]

    def unpack(self, vector: Data) -> list[Data]:
        g, arrays, imaginary = owner(vector), [], self.size
        for of, start, stop in zip(self.types, self.starts, self.starts[1:]):
            x = g.getitem(vector, slice(start, stop)) if stop - start < len(vector) else vector
            if of.dtype.kind == "c":
                x = x + 1j * vector[imaginary : imaginary + stop - start]
                imaginary += stop - start
            arrays.append(g.copy(g.astype(g.reshape(x, of.shape), of.dtype)))
        return arrays
