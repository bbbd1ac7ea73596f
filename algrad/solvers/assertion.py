"""A check on contents that also runs in compiled code and under `vmap`."""

from __future__ import annotations

from dataclasses import dataclass, field

from algrad.algebra.arraytype import ArrayType, Data, Namespace
from algrad.algebra.operation import Elementwise
from algrad.errors import ArgumentError


@dataclass(unsafe_hash=True)
class Require(Elementwise):
    """Gives its booleans back, and raises if one is false. It runs only if its result is used."""

    reason: str
    advice: str = field(default="", repr=False)
    differentiable = False

    def evaluate(self, xp: Namespace, holds: Data) -> Data:
        if not xp.all(holds):
            raise ArgumentError(self.reason, self.advice)
        return holds

    def infer(self, holds: ArrayType) -> ArrayType:
        return holds
