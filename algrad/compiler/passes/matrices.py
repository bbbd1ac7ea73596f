"""Prepares `expm`, `eigh` and `svd` for machine code. It runs before complex arrays are split."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, dtype_of, type_of
from algrad.algebra.operation import Operation
from algrad.algebra.operations.linalg.functions import EXPM, EXPM_FRECHET, Expm, ExpmFrechet
from algrad.algebra.operations.linalg.matrices import (
    Stacked,
    lapack_dtype,
    real_dtype,
    square_stack,
)
from algrad.algebra.operations.linalg.resolvent import Resolvent
from algrad.algebra.operations.linalg.spectra import Recompose, Spectral
from algrad.algebra.program import Instruction, Program, Var
from algrad.compiler.passes.builder import Builder, any_instruction
from algrad.compiler.passes.complex.operations import Interleave

_EXPANDED, _EXPONENTIALS = (Recompose, Resolvent), (Expm, ExpmFrechet)


class ComplexExpm(Stacked):
    """The real and imaginary parts of `expm`, from those of a matrix and of any direction."""

    differentiable = False

    def evaluate(self, xp: Namespace, *parts: Data) -> Data:
        self.infer(*map(type_of, parts))
        dtype = np.result_type(lapack_dtype(*parts), 1j)
        with np.errstate(invalid="ignore"):  # an infinite part makes the whole result NaN anyway
            matrices = [np.asarray(x + 1j * y, dtype) for x, y in zip(parts[::2], parts[1::2])]
        y = (EXPM_FRECHET if matrices[1:] else EXPM).evaluate(xp, *matrices)
        return y.real, y.imag

    def infer(self, *parts: ArrayType) -> tuple[ArrayType, ...]:
        return (ArrayType(square_stack(self.name, *parts), real_dtype(lapack_dtype(*parts))),) * 2


@dataclass(unsafe_hash=True)
class Relaxed(Stacked):
    """An `eigh` or `svd` whose vectors' "signs" are free, or also their "basis" inside each tie."""

    op: Spectral
    freedom: Literal["signs", "basis"]
    differentiable = False

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        return self.op.evaluate(xp, a)

    def infer(self, a: ArrayType) -> Data:
        return self.op.infer(a)


def prepare_matrices(program: Program) -> Program:
    """The program with free bases marked, spectral rules expanded, and exponentials in parts."""
    if any_instruction(program, lambda x: type(x.op) is Recompose):
        program = _BasisMarker.rewrite(program)
    if any_instruction(program, lambda x: type(x.op) in _EXPANDED + _EXPONENTIALS):
        program = _Preparer.rewrite(program)
    return program


class _BasisMarker(Builder):
    """The gradient of a function of the values alone is the same in any basis."""

    @classmethod
    def rewrite(cls, program: Program) -> Program:
        program = super().rewrite(program)
        steps = program.instructions
        seen = {x for step in steps if type(step.op) is not Recompose for x in step.variables}
        seen.update(y for y in program.outputs if type(y) is Var)
        for step in steps:
            if (op := with_real_vectors(step)) and seen.isdisjoint(step.results[1:]):
                step.op = Relaxed(replace(op, mode=None), "basis")
        return program


def with_real_vectors(step: Instruction) -> Spectral | None:
    """The instruction's operation, if that gives real eigenvectors or singular vectors."""
    op = step.op
    if isinstance(op, Spectral) and op.vectors and dtype_of(step.args[0]).kind == "f":
        return op
    return None


class _Preparer(Builder):
    def apply(self, op: Operation, *args: Data) -> Data:
        if type(op) in _EXPANDED:
            return op.expand(self, *args)
        if type(op) not in _EXPONENTIALS:
            return self.record(op, args)
        of = self.infer(op, args)
        args = tuple(self.broadcast_to(self.astype(x, of.dtype), of.shape) for x in args)
        if of.dtype.kind != "c":
            return self.record(op, args)
        parts = [part(x) for x in args for part in (self.real, self.imag)]
        return self.record(Interleave(), self.record(_COMPLEX_EXPM, parts))


_COMPLEX_EXPM = ComplexExpm()
