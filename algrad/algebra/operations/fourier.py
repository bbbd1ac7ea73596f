"""Discrete Fourier transforms along the last axis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, DType, Namespace, V, dtype_of
from algrad.algebra.operation import Args, Flags, Linear
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Dim

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

# The `norm` that scales the inverse transform as each of these scales the direct one.
OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


@dataclass(unsafe_hash=True)
class Fft(Linear):
    """The DFT of `n` points. Its matrix is symmetric, so it is its own transpose."""

    n: Dim
    norm: str = "backward"

    def lengths(self) -> tuple[Dim, Dim]:
        """The lengths of the argument and of the result."""
        return self.n, self.n

    def scale(self, dtype: DType) -> Data:
        """The factor that `norm` puts on the plain sum, in the precision of `dtype`."""
        norm = OPPOSITE[self.norm] if isinstance(self, Ifft | Irfft) else self.norm
        n = np.finfo(dtype).dtype.type(int(self.n))
        return {"backward": n / n, "ortho": 1 / np.sqrt(n), "forward": 1 / n}[norm]

    def _check_length(self, x: ArrayType) -> None:
        unify(x.shape[-1], self.lengths()[0], f"{self.name} needs {{b}} points, not {{a}}")

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        self._check_length(x)
        return getattr(xp.fft, self.name)(x, n=self.n, norm=self.norm)

    def infer(self, x: ArrayType) -> ArrayType:
        self._check_length(x)
        given = self.lengths()[1]
        return ArrayType(
            (*x.shape[:-1], given), getattr(np.fft, self.name)(np.ones(2, x.dtype)).dtype
        )

    def transpose(self, g: Algebra[V], cotangent: V, x: V) -> V:
        return g.bind(self, cotangent)

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(self, *args)


class Ifft(Fft): ...


class Rfft(Fft):
    def lengths(self) -> tuple[Dim, Dim]:
        return self.n, self.n // 2 + 1

    def transpose(self, g: Algebra[V], cotangent: V, x: V) -> V:
        halved = g.divide(g.conj(cotangent), _multiplicities(g, self.n, cotangent))
        return g.bind(Irfft(self.n, OPPOSITE[self.norm]), halved)


class Irfft(Fft):
    def lengths(self) -> tuple[Dim, Dim]:
        return self.n // 2 + 1, self.n

    def transpose(self, g: Algebra[V], cotangent: V, x: V) -> V:
        spectrum = g.conj(g.bind(Rfft(self.n, OPPOSITE[self.norm]), cotangent))
        return g.multiply(spectrum, _multiplicities(g, self.n, cotangent))


def _multiplicities(g: Algebra[V], n: Dim, like: V) -> V:
    """How many frequencies of the whole spectrum each one of its first half stands for."""
    twice = g.multiply(g.arange(n // 2 + 1), 2)
    alone = g.logical_or(g.equal(twice, 0), g.equal(twice, n))
    return g.astype(g.where(alone, 1, 2), np.finfo(dtype_of(like)).dtype)
