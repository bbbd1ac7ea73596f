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
from algrad.algebra.operations.layout import Broadcast
from algrad.algebra.operations.products import MATMUL
from algrad.algebra.sizes import Shape
from algrad.backends.eval import Eval


class Hasty(Eval):
    add = operator.add
    negative = operator.neg
    multiply = chain = operator.mul
    chain_divide = operator.truediv

    def bind(self, op: Operation, *args: Data) -> Data:
        return op.evaluate(np, *args)

    def chain_matmul(self, a: Data, b: Data) -> Data:
        return MATMUL.evaluate(np, a, b)

    def broadcast_to(self, x: Data, shape: Shape) -> Data:
        return Broadcast(shape).evaluate(np, x)

    def _slice(self, x: Data, index: Basic) -> Data:
        return x[numpy_key(index)]


HASTY = Hasty()
