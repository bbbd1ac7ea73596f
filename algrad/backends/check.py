"""The interpreter that runs on shapes and dtypes alone."""

from __future__ import annotations

from typing import ClassVar

from algrad.algebra.arrays import as_shape
from algrad.algebra.arraytype import FLOAT, ArrayType, Data, type_of
from algrad.algebra.dispatch import is_value, new_level
from algrad.algebra.errors import NeedsDataError, ShapeError
from algrad.algebra.operation import Operation
from algrad.algebra.protocols import Algebra
from algrad.algebra.specs import parse_spec
from algrad.algebra.value import Value


class Check(Algebra):
    """Accepts exactly what `Eval` accepts, and computes only shapes and dtypes.

    >>> c = Check()
    >>> c.variable("float32[batch d]") @ c.variable("float32[d 10]")
    <Check float32[batch 10]>
    """

    _stages: ClassVar[bool] = True

    def __init__(self) -> None:
        self._level = new_level()

    def variable(self, x: Data) -> Value:
        """A value from a spec such as "float32[n d]", a shape tuple, or an array."""
        if isinstance(x, str):
            shape, dtype = parse_spec(x)
            return self._wrap(ArrayType(shape, FLOAT if dtype is None else dtype))
        if isinstance(x, tuple):
            shape = as_shape(x)
            if any(type(n) is int and n < 0 for n in shape):
                raise ShapeError(f"a size cannot be negative, as in {shape}")
            return self._wrap(ArrayType(shape, FLOAT))
        return self._wrap(type_of(self.asarray(x)))

    def constant(self, x: Data) -> Data:
        if is_value(x):
            return self.stop_gradient(x)
        return self.variable(x)

    def apply(self, op: Operation, *args: Data) -> Data:
        if op._expands_to_check:
            return op.expand(self, *args)
        result = op._checked_infer([type_of(x) for x in args])
        return tuple(map(self._wrap, result)) if isinstance(result, tuple) else self._wrap(result)

    def _wrap(self, of: ArrayType) -> Value:
        return Value(self, of, None, of.shape, of.dtype)

    def _reveal(self, value: Value, use: str, drops_derivative: bool) -> Data:
        raise NeedsDataError(
            f"{use} needs the contents of {type_of(value)}, and a dry run has only shapes",
            "Choose with np.where or ag.cond, and make arrays with algrad.numpy.",
        )
