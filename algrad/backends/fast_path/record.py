"""Records the commonest call in one function: a simple operation on one or two NumPy arrays.

It does the work of `Dispatcher.bind`, `Graph.apply` and `Eval.apply` with no loop and few calls,
because on small arrays Python's overhead costs more than the arithmetic.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from algrad.algebra.arraytype import FLOAT, ArrayType, Data, dtype_of
from algrad.algebra.operation import (
    RESULT,
    Elementwise,
    Linear,
    Operation,
    is_builtin,
    positions_read,
)
from algrad.algebra.operations.indexing import Gather, Write
from algrad.algebra.operations.products import Matmul
from algrad.algebra.operations.reductions import Extreme
from algrad.backends.eval import explained
from algrad.backends.fast_path.kernels import KERNELS
from algrad.backends.graph.nodes import DEBUGGING, Node, next_rank
from algrad.backends.interpreter import Interpreter
from algrad.errors import user_location


class _Absent:
    """The type of an argument that was not given."""


_ABSENT, _new = _Absent(), object.__new__
ARRAYS = frozenset({ndarray, np.float64, np.float32})
_BARE = ARRAYS | {float, int, _Absent}
# For a simple class: whether its rule reads the first argument, the second and the result. There
# is one row for when the first argument has a derivative, one for the second, and one for both.
SAVES: dict[type[Operation], Sequence[Sequence[bool]]] = {}


def is_simple(op: Operation) -> bool:
    """Whether `op` has one result, and a derivative rule that is known to be plain arithmetic."""
    families = Elementwise, Linear, Matmul, Extreme, Gather, Write
    return isinstance(op, families) and op.differentiable and is_builtin(op)


def _saves(op: Operation) -> Sequence[Sequence[bool]]:
    if not is_builtin(op):  # the table would keep a user's class alive
        return ()
    reads = [positions_read(op, wanted) for wanted in ((1, 0), (0, 1), (1, 1))]
    rows = [[read is None or i in read for i in (0, 1, RESULT)] for read in reads]
    return SAVES.setdefault(type(op), rows if is_simple(op) else ())


class FastRecording(Interpreter):
    """The base of `Graph`. Any call that does not qualify goes on to `Dispatcher.bind`."""

    # The class of this graph's values, or None while the fast path is off.
    fast_value_type: Data = None

    def close(self) -> None:
        super().close()
        self.fast_value_type = None

    def bind(self, op: Operation, a: Data = _ABSENT, b: Data = _ABSENT, /, *more: Data) -> Data:
        # x and y are the payloads of a and b, and p and q are their nodes.
        kind, x, y, p, q = self.fast_value_type, a, b, None, None
        if type(a) is kind:
            if a.origin is not None:
                a.origin.refresh(a)
            if a.algebra is self:
                x, p = a.payload, a.link
        elif type(a) is ndarray and a.dtype.hasobject:
            x = None
        if type(b) is kind:
            if b.origin is not None:
                b.origin.refresh(b)
            if b.algebra is self:
                y, q = b.payload, b.link
        elif type(b) is ndarray and b.dtype.hasobject:
            y = None
        if (saves := SAVES.get(type(op))) is None:
            saves = _saves(op)
        if more or not (saves and (p or q) and type(x) in _BARE and type(y) in _BARE):
            return super().bind(op, *[arg for arg in (a, b, *more) if arg is not _ABSENT])

        try:
            if kernel := KERNELS.get(type(op)):
                result = kernel(op, x) if b is _ABSENT else kernel(op, x, y)
            else:
                result = op.evaluate(np, x) if b is _ABSENT else op.evaluate(np, x, y)
        except (ValueError, IndexError) as error:
            raise explained(error, op, [x] if b is _ABSENT else [x, y]) from None
        shape, dtype = (
            (result.shape, result.dtype) if type(result) in ARRAYS else ((), dtype_of(result))
        )
        if dtype is not FLOAT and dtype.kind not in "fc":
            if dtype.kind != "O":
                return self.rounded(result)
            dtype = FLOAT

        save_x, save_y, save_result = saves[2 if p and q else 0 if p else 1]
        if not save_x or x is a:
            x = p or (self._saved_constant(x, save_x) if type(x) is ndarray else x)
        if not save_y or y is b:
            y = q or (self._saved_constant(y, save_y) if type(y) is ndarray else y)
        node = _new(Node)
        node.op, node.shape, node.dtype, node.rank = op, shape, dtype, next_rank()
        node.parents, node.args = ((p,), (x,)) if b is _ABSENT else ((p, q), (x, y))
        node.y = result if save_result else None
        if DEBUGGING.get():
            node.location = user_location()
        return kind(self, result, node, shape, dtype)

    def _saved_constant(self, x: Data, is_read: bool) -> Data:
        return self.snapshots.take(x) if is_read else ArrayType(x.shape, x.dtype)
