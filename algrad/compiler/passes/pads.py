"""For stencils: shifted copies and shifted sums become arithmetic on padded arrays.

`np.roll` copies, and the derivative of `u[1:] - u[:-1]` adds into overlapping parts of one array:
a pass over memory for each. As sums of `Pad`s they fuse with the work around them into one loop.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, count, dtype_of, shape_of
from algrad.algebra.indices import Basic, Span, numpy_key, selected_shape, whole
from algrad.algebra.operation import Args, Elementwise, Operation
from algrad.algebra.operations.arithmetic import MULTIPLY, NEGATIVE
from algrad.algebra.operations.indexing import Update
from algrad.algebra.operations.layout import Broadcast, Concat
from algrad.algebra.program import Instruction, Program, Var
from algrad.algebra.protocols import Algebra
from algrad.compiler.passes.builder import any_instruction
from algrad.compiler.passes.simplify import Simplifier
from algrad.shapes.sizes import Shape

SMALLEST, SHORTEST_ROW = 2048, 32  # elements, below which a masked load does not pay


@dataclass(unsafe_hash=True)
class Pad(Operation):
    """Its argument at `index`, a box, and around it -0.0, which changes no sum."""

    index: Basic
    shape: Shape

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        y = xp.full(self.shape, -0.0, dtype=x.dtype, device=x.device)
        y[numpy_key(self.index)] = x
        return y

    def infer(self, x: ArrayType) -> ArrayType:
        return x.with_shape(self.shape)

    def expand(self, g: Algebra, x: Data) -> Data:
        return g.bind(Update(self.index), g.full(self.shape, -0.0, dtype_of(x)), x)


def fuse_pads(program: Program) -> Program:
    """The program with large joins and shifted sums written as sums of `Pad`s."""

    def may_apply(x: Instruction) -> bool:
        return type(x.op) in (Update, Concat) and _suits(x.results[0])

    return _PadFuser.rewrite(program) if any_instruction(program, may_apply) else program


class _PadFuser(Simplifier):
    def __init__(self) -> None:
        super().__init__()
        # A pad costs a pass over the whole array. So each large pad earns a sum one thin pad.
        self._credit: dict[Var, int] = {}

    def apply(self, op: Operation, *args: Data) -> Data:
        result = None
        if type(op) is Update and op.add and _suits(args[0]):
            result = self._added(op.index, *args)
        elif type(op) is Concat and len(args) <= 3 and _suits(of := self.infer(op, args)):
            result = self._concatenated(op.axis, args, of)
        return super().apply(op, *args) if result is None else result

    def _added(self, index: Basic, x: Data, v: Data) -> Data:
        shape, part = shape_of(x), selected_shape(index)
        if part == shape or 0 in part or not all(type(e) is Span and e.step == 1 for e in index):
            return None
        credit = (
            1 if self.made_by(x, Broadcast) else self._credit.get(x, 0) if type(x) is Var else 0
        )
        share = int(count(part)) / int(count(shape))
        credit += 1 if share >= 3 / 4 else -1
        if credit < 0 or 1 / 8 < share < 3 / 4:
            return None
        result = self.add(x, self._padded(self.broadcast_to(v, part), index, shape))
        if type(result) is Var:  # and not a folded constant
            self._credit[result] = credit
        return result

    def _padded(self, v: Data, index: Basic, shape: Shape) -> Data:
        """Signs and finite factors are applied afterwards, so that several pads read one array."""
        if instruction := self.made_by(v, Elementwise):
            op, args = instruction.op, instruction.args
            arrays = [x for x in args if type(x) is Var or np.ndim(x) or not np.isfinite(x)]
            if op in (NEGATIVE, MULTIPLY) and len(arrays) == 1 and dtype_of(arrays[0]) == v.dtype:
                pad = self.apply(Pad(index, shape), arrays[0])
                return self.apply(op, *[pad if x is arrays[0] else x for x in args])
        return self.apply(Pad(index, shape), v)

    def _concatenated(self, axis: int, xs: Args, of: ArrayType) -> Data:
        largest = max(xs, key=lambda x: int(count(shape_of(x))))
        if self.made_by(largest, Elementwise) or 4 * count(shape_of(largest)) < 3 * of.size:
            return None  # what is computed can be written straight into its place
        index, start, pads = list(whole(of.shape)), 0, []
        for x in xs:
            index[axis] = Span(start, 1, length := int(shape_of(x)[axis]))
            if length:
                pads.append(self.apply(Pad(tuple(index), of.shape), self.astype(x, of.dtype)))
            start += length
        return reduce(self.add, pads)


def _suits(x: Data) -> bool:
    shape = shape_of(x)
    large = count(shape) >= SMALLEST and shape[-1] >= SHORTEST_ROW
    return large and dtype_of(x) in (np.float32, np.float64)
