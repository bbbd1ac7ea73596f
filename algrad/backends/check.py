"""The interpreter that runs on shapes and dtypes alone."""

from __future__ import annotations

from algrad.algebra.arrays import as_shape
from algrad.algebra.arraytype import FLOAT, ArrayType, Data, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Operation, infer_types, needs_running
from algrad.algebra.value import Value
from algrad.backends.interpreter import AbstractInterpreter
from algrad.errors import ShapeError
from algrad.shapes.specs import parse_spec


class Check(AbstractInterpreter):
    """Accepts exactly what `Eval` accepts, and computes only shapes and dtypes.

    >>> c = Check()
    >>> c.variable("float32[batch d]") @ c.variable("float32[d 10]")
    <Check float32[batch 10]>
    """

    def variable(self, x: Data) -> Value:
        """Make an input that has a shape and a dtype, but no contents.

        :param x: a spec such as "float32[n d]", a tuple of sizes, or an array.
        :returns: a value of this algebra.
        """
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
        if needs_running(op):
            return op.expand(self, *args)
        result = infer_types(op, [type_of(x) for x in args])
        return tuple(map(self.wrap, result)) if isinstance(result, tuple) else self.wrap(result)
