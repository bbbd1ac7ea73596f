"""The interpreter that runs on shapes and dtypes alone."""

from __future__ import annotations

from typing import ClassVar

from algrad.algebra.arrays import as_shape
from algrad.algebra.arraytype import FLOAT, ArrayType, Data, type_of
from algrad.algebra.dispatch import is_value, new_level
from algrad.algebra.operation import Operation
from algrad.algebra.protocols import Algebra
from algrad.algebra.value import Value
from algrad.errors import NeedsDataError, ShapeError
from algrad.shapes.specs import parse_spec


class Check(Algebra):
    """Accepts exactly what `Eval` accepts, and computes only shapes and dtypes.

    >>> c = Check()
    >>> c.variable("float32[batch d]") @ c.variable("float32[d 10]")
    <Check float32[batch 10]>
    """

    is_abstract: ClassVar[bool] = True

    def __init__(self) -> None:
        self.dispatch_level = new_level()

    def variable(self, x: Data) -> Value:
        """A value from a spec such as "float32[n d]", a shape tuple, or an array."""
        if isinstance(x, str):
            shape, dtype = parse_spec(x)
            return self.wrap(ArrayType(shape, FLOAT if dtype is None else dtype))
        if isinstance(x, tuple):
            shape = as_shape(x)
            if any(type(n) is int and n < 0 for n in shape):
                raise ShapeError(f"a size cannot be negative, as in {shape}")
            return self.wrap(ArrayType(shape, FLOAT))
        return self.wrap(type_of(self.asarray(x)))

    def constant(self, x: Data) -> Data:
        if is_value(x):
            return self.stop_gradient(x)
        return self.variable(x)

    def apply(self, op: Operation, *args: Data) -> Data:
        if op._expands_to_check:
            return op.expand(self, *args)
        result = op._checked_infer([type_of(x) for x in args])
        return tuple(map(self.wrap, result)) if isinstance(result, tuple) else self.wrap(result)

    def wrap(self, of: ArrayType) -> Value:
        return Value(self, of, None, of.shape, of.dtype)

    def reveal(self, value: Value, use: str, drops_derivative: bool) -> Data:
        raise NeedsDataError(
            f"{use} needs the contents of {type_of(value)}, and a dry run has only shapes",
            "Choose with np.where or ag.cond, and make arrays with algrad.numpy.",
        )
