"""Inlines checkpoints. It runs last, since a later CSE would undo their recomputation."""

from __future__ import annotations

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Operation
from algrad.algebra.program import Program
from algrad.compiler.passes.builder import any_instruction
from algrad.compiler.passes.simplify import Simplifier
from algrad.control.checkpoint import Checkpoint


def inline_checkpoints(program: Program) -> Program:
    """The program with each checkpoint's body in its place, sharing no work with the rest."""
    if not any_instruction(program, lambda x: type(x.op) is Checkpoint):
        return program
    return _CheckpointInliner.rewrite(program)


class _CheckpointInliner(Simplifier):
    def apply(self, op: Operation, *args: Data) -> Data:
        if type(op) is not Checkpoint:
            return super().apply(op, *args)
        outer, self.known = self.known, {}
        results = tuple(self.inline(op.body, args))
        self.known = outer
        return results
