"""Graph's short cut for most of all calls: an ordinary operation on one or two NumPy arrays.

It does what `Dispatcher.bind`, `Graph.apply` and `Eval.apply` do together, in one function with no
loop, since on small arrays Python's own calls cost more than the arithmetic.
"""

from __future__ import annotations

import numpy as np
from numpy import ndarray

from algrad.algebra.arraytype import FLOAT, ArrayType, Data, dtype_of
from algrad.algebra.operation import Operation
from algrad.backends.eval import explained
from algrad.backends.graph.nodes import DEBUGGING, Node, next_rank
from algrad.backends.interpreter import Interpreter
from algrad.errors import UsageError, user_location


class _Absent:
    """The type of an argument that was not given."""


_ABSENT, _new = _Absent(), object.__new__
_ARRAYS = frozenset({ndarray, np.float64, np.float32})
_BARE = _ARRAYS | {float, int, _Absent}


class Direct(Interpreter):
    _direct: Data = None  # the type of its values, for as long as it may cut short

    def close(self) -> None:
        super().close()
        self._direct = None

    def bind(self, op: Operation, a: Data = _ABSENT, b: Data = _ABSENT, /, *more: Data) -> Data:
        kind, x, y, p, q = self._direct, a, b, None, None
        if type(a) is kind:
            if a.origin is not None:
                a.origin.refresh(a)
            if a.algebra is self:
                x, p = a.payload, a.link
        if type(b) is kind:
            if b.origin is not None:
                b.origin.refresh(b)
            if b.algebra is self:
                y, q = b.payload, b.link
        keeps = op._keeps
        if more or not (keeps and (p or q) and type(x) in _BARE and type(y) in _BARE):
            return super().bind(op, *[arg for arg in (a, b, *more) if arg is not _ABSENT])

        try:
            result = op.evaluate(np, x) if b is _ABSENT else op.evaluate(np, x, y)
        except (ValueError, IndexError) as error:
            raise explained(error, op, [x] if b is _ABSENT else [x, y]) from None
        shape, dtype = (
            (result.shape, result.dtype) if type(result) in _ARRAYS else ((), dtype_of(result))
        )
        if dtype is not FLOAT and dtype.kind not in "fc":
            if dtype.kind == "O":
                raise UsageError(
                    "a value met an ndarray of objects, which would hide its derivative",
                    "Convert that with .astype(float), or join values with np.stack.",
                )
            return self.unlinked(result)

        keep_x, keep_y, keep_result = keeps[2 if p and q else 0 if p else 1]
        if not keep_x or x is a:
            x = p or (self._of_constant(x, keep_x) if type(x) is ndarray else x)
        if not keep_y or y is b:
            y = q or (self._of_constant(y, keep_y) if type(y) is ndarray else y)
        node = _new(Node)
        node.op, node.shape, node.dtype, node.rank = op, shape, dtype, next_rank()
        node.parents, node.args = ((p,), (x,)) if b is _ABSENT else ((p, q), (x, y))
        node.y = result if keep_result else None
        if DEBUGGING.get():
            node.location = user_location()
        value = _new(kind)
        value.algebra, value.payload, value.link = self, result, node
        value._shape, value._dtype = shape, dtype
        value.origin, value._version = None, 0
        return value

    def _of_constant(self, x: Data, is_read: bool) -> Data:
        return self.snapshots.take(x) if is_read else ArrayType(x.shape, x.dtype)
