"""The interpreter that computes."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, Namespace, type_of
from algrad.algebra.operation import Args, Operation
from algrad.algebra.protocols import Algebra
from algrad.backends.interpreter import unboxed
from algrad.errors import AlgradError, IndexShapeError, ShapeError


class Eval(Algebra):
    """Computes on plain arrays of `xp`: NumPy, or another library that follows the Array API.

    >>> g = Eval()
    >>> float(g.norm2(g.constant([3.0, 4.0])))
    25.0
    """

    def __new__(cls, xp: Namespace = np, *_: object, **__: object) -> Eval:
        if cls is Eval and xp is not np:
            from algrad.backends.devices import Device  # a subclass, loaded only if it is needed

            return super().__new__(Device)
        return super().__new__(cls)

    def __init__(self, xp: Namespace = np) -> None:
        self.xp = xp

    def constant(self, x: Data) -> Data:
        return self.asarray(x)

    def apply(self, op: Operation, *args: Data) -> Data:
        try:
            y = op.evaluate(self.xp, *args)
        except (ValueError, IndexError) as error:
            raise explained(error, op, args) from None
        if op._ordinary:
            return y
        # A user's evaluate may have made its result with algrad.numpy.
        return tuple(map(unboxed, y)) if type(y) is tuple else unboxed(y)


def explained(error: Exception, op: Operation, args: Args) -> Exception:
    """The error that Check would give in place of the array library's, if there is one.

    The shape rule runs only after a failure, so a correct program never pays for it.
    """
    if isinstance(error, AlgradError) or type(op).infer is Operation.infer:
        return error
    try:
        op._checked_infer([type_of(x) for x in args])
    except ShapeError as clearer:
        return clearer
    return IndexShapeError(str(error)) if isinstance(error, IndexError) else error


NUMPY = Eval()
