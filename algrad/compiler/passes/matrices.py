"""Prepares `expm`, `eigh` and `svd` for machine code. It runs before complex arrays are split."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, dtype_of
from algrad.algebra.operation import Operation
from algrad.algebra.operations.linalg.functions import EXPM, EXPM_FRECHET, Expm, ExpmFrechet
from algrad.algebra.operations.linalg.matrices import Stacked
from algrad.algebra.operations.linalg.spectra import Recompose, Spectral
from algrad.algebra.program import Program, Var, eliminate_dead_code
from algrad.compiler.passes.builder import Builder, any_instruction


class ComplexExpm(Stacked):
    """The real and imaginary parts of `expm`, from those of a matrix and of any direction."""

    differentiable = False

    def evaluate(self, xp: Namespace, *parts: Data) -> Data:
        whole = [np.stack(pair, -1) for pair in zip(parts[::2], parts[1::2])]
        matrices = [x.view(np.result_type(x, 1j))[..., 0] for x in whole]
        y = (EXPM_FRECHET if matrices[1:] else EXPM).evaluate(xp, *matrices)
        return y.real, y.imag

    def infer(self, first: ArrayType, *_: ArrayType) -> tuple[ArrayType, ArrayType]:
        return first, first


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
    """The program with complex exponentials in parts, and with free choices of basis marked."""
    if any_instruction(program, lambda x: type(x.op) in (Expm, ExpmFrechet, Recompose)):
        return _Preparer.rewrite(program)
    return program


class _Preparer(Builder):
    @classmethod
    def rewrite(cls, program: Program) -> Program:
        program = super().rewrite(eliminate_dead_code(program))
        steps = program.instructions
        # The gradient of a function of the values alone is the same in any basis.
        seen = {x for step in steps if type(step.op) is not Recompose for x in step.variables}
        seen.update(y for y in program.outputs if type(y) is Var)
        for step in steps:
            op = step.op
            is_real = isinstance(op, Spectral) and dtype_of(step.args[0]).kind == "f"
            if (
                isinstance(op, Spectral)
                and is_real
                and op.vectors
                and seen.isdisjoint(step.results[1:])
            ):
                step.op = Relaxed(replace(op, mode=None), "basis")
        return program

    def apply(self, op: Operation, *args: Data) -> Data:
        if type(op) not in (Expm, ExpmFrechet):
            return self.record(op, args)
        of = self.infer(op, args)
        args = tuple(self.broadcast_to(self.astype(x, of.dtype), of.shape) for x in args)
        if dtype_of(of).kind != "c":
            return self.record(op, args)
        real, imaginary = self.record(
            _COMPLEX_EXPM, [f(x) for x in args for f in (self.real, self.imag)]
        )
        return self.add(real, self.multiply(imaginary, 1j))


_COMPLEX_EXPM = ComplexExpm()
