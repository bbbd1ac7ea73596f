"""The interpreter that computes."""

from __future__ import annotations

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data, Namespace, type_of
from algrad.algebra.operation import Args, Operation, infer_types
from algrad.algebra.protocols import Algebra
from algrad.backends.fast_path.kernels import KERNELS
from algrad.backends.interpreter import unboxed
from algrad.errors import AlgradError, IndexShapeError, ShapeError


class _OnLibrary(Algebra):
    """Hands the work to a `Device` where the array library is not NumPy."""

    _device: Algebra | None = None

    def __repr__(self) -> str:
        return repr(self._device) if self._device else super().__repr__()

    def copy(self, x: Data) -> Data:
        """The same contents, out of reach of writes to `x`."""
        return self._device.copy(x) if self._device else super().copy(x)


class Eval(_OnLibrary):
    """The algebra that computes numbers. Its values are plain arrays.

    :param xp: the library of those arrays: NumPy, or another that follows the Array API.

    >>> g = Eval()
    >>> float(g.norm2(g.constant([3.0, 4.0])))
    25.0
    """

    def __init__(self, xp: Namespace = np) -> None:
        self.xp = xp
        if xp is not np:
            self._device = hooks.library_algebra(xp)
            self.xp = vars(self._device)["xp"]

    def constant(self, x: Data) -> Data:
        return self._device.constant(x) if self._device else self.asarray(x)

    def apply(self, op: Operation, *args: Data) -> Data:
        if self._device:
            return self._device.apply(op, *args)
        try:
            kernel = KERNELS.get(type(op))
            y = kernel(op, *args) if kernel else op.evaluate(np, *args)
        except (ValueError, IndexError) as error:
            raise explained(error, op, args) from None
        if type(y) is np.ndarray or type(y) is np.float64:
            return y
        # A user's `evaluate` may have made its result with algrad.numpy, and so as a handle.
        return tuple(map(unboxed, y)) if type(y) is tuple else unboxed(y)


def explained(error: Exception, op: Operation, args: Args) -> Exception:
    """The error that Check would give in place of the array library's, if there is one.

    The shape rule runs only after a failure, so a correct program never pays for it.
    """
    if isinstance(error, AlgradError) or type(op).infer is Operation.infer:
        return error
    try:
        infer_types(op, [type_of(x) for x in args])
    except ShapeError as clearer:
        return clearer
    return IndexShapeError(str(error)) if isinstance(error, IndexError) else error


NUMPY = Eval()
