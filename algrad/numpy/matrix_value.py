"""What stands for an `np.matrix`, which SciPy's older sparse classes give as dense results."""

from __future__ import annotations

import numpy as np
import optree

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.trees import NAMESPACE
from algrad.errors import MemberError, UnsupportedError

_ADVICE = (
    "Make it an array first, with .A, .A1 or algrad.numpy.asarray. Or use csr_array and the\n  "
    "other sparse arrays, in place of csr_matrix."
)


class MatrixValue:
    """It can only be made an array: `*`, `**` and indexing would not mean what they do there."""

    __array_ufunc__ = None

    def __init__(self, value: Data) -> None:
        self.A, self.shape, self.dtype, self.ndim = value, value.shape, value.dtype, 2

    @property
    def A1(self) -> Data:
        return self.A.ravel()

    def __array_function__(self, function: Data, types: Data, args: Data, options: Data) -> Data:
        if function is np.ravel or (function is np.sum and len(args) == 1 and not options):
            return function(self.A, *args[1:], **options)
        return self._refuse()

    def __getattr__(self, name: str) -> Data:
        raise MemberError(f"an np.matrix with tracked entries has no .{name}", _ADVICE)

    def _refuse(self, *args: Data, **options: Data) -> Data:
        raise UnsupportedError("algrad does not compute with an np.matrix", _ADVICE)

    __array__ = __getitem__ = __neg__ = __pow__ = __eq__ = __ne__ = __bool__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rmatmul__ = _refuse


def _flatten(x: MatrixValue) -> tuple[list[Data], None]:
    return [x.A], None


def _unflatten(_: None, leaves: Data) -> Data:
    (x,) = leaves
    if type(x) is np.ndarray and x.ndim == 2:
        return x.view(np.matrix)
    return MatrixValue(x) if is_value(x) and x.ndim == 2 else x


optree.register_pytree_node(MatrixValue, _flatten, _unflatten, namespace=NAMESPACE)  # type: ignore[arg-type]
