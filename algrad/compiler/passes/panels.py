"""Packs a matrix into panels once, before a loop whose every pass multiplies by it.

A product reads its right factor in narrow strips. With few rows on the left, as in a recurrent
network, copying those strips together on each pass would take a tenth of the time.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.operation import Operation
from algrad.algebra.operations.layout import Permute
from algrad.algebra.operations.products import Matmul
from algrad.algebra.program import Instruction, Program, Var
from algrad.compiler.llvm.targets import host
from algrad.compiler.passes.builder import Builder, any_instruction
from algrad.compiler.passes.loops import prune
from algrad.control.scan import Scan

_FEWEST_ROWS, _MOST_ROWS = 4, 128  # on the left
_SMALLEST = 128 * 128  # elements. A smaller matrix stays in the first cache or near it.


@dataclass(unsafe_hash=True)
class PanelProduct(Operation):
    """`a @ b`, where `b[p]` holds the columns of the p-th panel. Only machine code has it."""

    product: Matmul

    def infer(self, a: ArrayType, b: ArrayType) -> ArrayType:
        return a.with_shape((a.shape[0], b.shape[0] * b.shape[2]))


def pack_panels(program: Program) -> Program:
    """The program with the large fixed matrices of each `scan` packed for its products."""
    if not any_instruction(program, lambda x: type(x.op) is Scan and _products(x.op)):
        return program
    return prune(_Packer.rewrite(program))


class _Packer(Builder):
    def apply(self, op: Operation, *args: Data) -> Data:
        if type(op) is not Scan or not (found := _products(op)):
            return self.record(op, args)
        given, steps, packed = dict(zip(op.body.inputs, args)), [], {}
        for step in op.body.instructions:
            if (key := found.get(step.results[0])) is not None:
                if key not in packed:
                    b = self.matrix_transpose(given[key[0]]) if key[1] else given[key[0]]
                    b = self.permute_dims(self.reshape(b, _by_panels(b)), (1, 0, 2))
                    packed[key] = Var(type_of(b)), b
                product: Data = step.op
                step = replace(step, op=PanelProduct(product), args=(step.args[0], packed[key][0]))
            steps.append(step)
        inputs, arrays = zip(*packed.values())
        body = Program([*op.body.inputs, *inputs], steps, op.body.outputs)
        return self.record(replace(op, body=body), [*args, *arrays])


def _products(op: Scan) -> dict[Var, tuple[Var, bool]]:
    """For each product that suits: its fixed matrix, and whether it takes that transposed."""
    fixed = {x: (x, False) for x in op.body.inputs[op.carried + op.sequences :] if x.type.ndim == 2}
    found = {}
    for step in op.body.instructions if fixed and int(op.length) > 2 else ():
        source = fixed.get(step.args[-1]) if step.args and type(step.args[-1]) is Var else None
        if source and step.op == Permute((1, 0)):
            fixed[step.results[0]] = source[0], not source[1]
        elif source and isinstance(step.op, Matmul) and _suits(step):
            found[step.results[0]] = source
    return found


def _suits(step: Instruction) -> bool:
    a, b = step.args
    if type(a) is not Var or a.type.ndim != 2 or a.dtype != b.dtype or a.dtype.kind != "f":
        return False
    _, panels, width = _by_panels(b)
    is_thin = _FEWEST_ROWS <= int(a.shape[0]) <= _MOST_ROWS
    return is_thin and b.type.size >= _SMALLEST and panels * width == b.shape[1]


def _by_panels(b: Data) -> tuple[int, int, int]:
    """A panel is as wide as the usual register tile."""
    width = host().vector_registers // 8 * host().lanes(8 * b.dtype.itemsize)
    return b.shape[0], b.shape[1] // width, width
