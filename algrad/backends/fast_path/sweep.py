"""NumPy with nothing in between, for a first try at the backward pass.

Zero wins in the chain rule only where plain arithmetic gives NaN. So the sweep first computes
without looking, and starts again with care if a NaN comes out.
"""

from __future__ import annotations

import operator

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.indices import Basic, numpy_key
from algrad.algebra.operation import Operation
from algrad.algebra.operations.layout import broadcast
from algrad.algebra.operations.products import MATMUL
from algrad.backends.eval import Eval
from algrad.shapes.sizes import Shape


class Hasty(Eval):
    add: Data = operator.add
    negative: Data = operator.neg
    multiply: Data = operator.mul
    chain: Data = operator.mul
    chain_divide: Data = operator.truediv
    broadcast_to: Data = staticmethod(broadcast)

    def bind(self, op: Operation, *args: Data) -> Data:
        return op.evaluate(np, *args)

    def chain_matmul(self, a: Data, b: Data) -> Data:
        return MATMUL.evaluate(np, a, b)

    def unbroadcast(self, x: Data, shape: Shape) -> Data:
        return super().unbroadcast(x, shape) if shape else np.add.reduce(x, None)

    def reshape(self, x: Data, shape: Data) -> Data:
        return np.asarray(x).reshape(shape)

    def expand_dims(self, x: Data, axis: int) -> Data:
        return (
            x[..., None] if axis == -1 and type(x) is np.ndarray else super().expand_dims(x, axis)
        )

    def matrix_transpose(self, x: Data) -> Data:
        return x.mT

    def _slice(self, x: Data, index: Basic) -> Data:
        return x[numpy_key(index)]


HASTY = Hasty()

# glibc returns freed memory to the system at once, until it has seen a block of this size freed
# (see M_MMAP_THRESHOLD in mallopt(3)). Each pass would then fault its arrays in page by page, which
# can take as long again as the arithmetic. The block is never touched, so this costs nothing.
np.empty(32_000_000, np.uint8)
