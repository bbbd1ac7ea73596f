"""The one rule of dispatch: the youngest algebra present interprets an operation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, TypeGuard, cast

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, DType, is_weak, type_of
from algrad.algebra.operation import Operation
from algrad.errors import NeedsDataError, UnsupportedError, UsageError
from algrad.shapes.sizes import Shape

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra
    from algrad.algebra.value import Value

new_level = count(1).__next__

_PLAIN_OPERANDS = frozenset({np.ndarray, float, int, bool, np.float64, np.float32})


class Origin:
    """Where a handle came from, where that matters to a later read or write."""

    __slots__ = ()

    def refresh(self, value: Value) -> None:
        """Bring `value` up to date before it is read."""


def _fixed(name: str, way_out: str) -> Any:
    """An attribute that an ndarray lets you set, and a value does not."""

    def refuse(*_: object) -> None:
        raise UsageError(f"the {name} of a value cannot be set", f"Write {way_out}.")

    return property(attrgetter(f"_{name}"), refuse, doc=f"The {name}, as an ndarray has it.")


class Handle:
    """What dispatch needs of a value: its owner, and the layer that the owner unwraps."""

    __slots__ = (
        "__weakref__",
        "_dtype",
        "_shape",
        "_version",
        "algebra",
        "link",
        "origin",
        "payload",
    )

    shape: Shape = _fixed("shape", "x = x.reshape(...)")
    dtype: DType = _fixed("dtype", "x = x.astype(...)")

    def __init__(self, algebra: Algebra, data: Data, link: Any, shape: Shape, dtype: DType) -> None:
        self.algebra = algebra
        self.payload = data
        self.link = link  # the owner's own: a node, a tangent; None in a constant
        self._shape = shape
        self._dtype = dtype
        self.origin: Origin | None = None
        self._version = 0

    @property
    def weak(self) -> bool:
        """Whether it stands for a Python scalar, which takes the precision of what it meets."""
        return is_weak(self.payload)


def is_value(x: object) -> TypeGuard[Value]:
    return isinstance(x, Handle)


def refreshed(value: Value) -> Value:
    if value.origin is not None:
        value.origin.refresh(value)
    return value


def snapshot(value: Value) -> Value:
    """A second handle on the present contents, which later writes to `value` do not reach."""
    refreshed(value)
    return type(value)(value.algebra, value.payload, value.link, value._shape, value._dtype)


class Dispatcher:
    """What every algebra does: `bind` finds the interpreter, and `apply` interprets."""

    # An algebra with values of its own takes a `new_level()`. The rest work on bare data.
    dispatch_level: float = 0
    is_abstract: ClassVar[bool] = False  # whether its values lack contents

    def bind(self, op: Operation, *args: Data) -> Data:
        """Apply `op` in the youngest algebra among this one and the owners of `args`."""
        top = self
        for x in args:
            if isinstance(x, Handle):
                if x.origin is not None:
                    x.origin.refresh(x)  # type: ignore[arg-type]
                if x.algebra.dispatch_level > top.dispatch_level:
                    top = x.algebra
            elif type(x) not in _PLAIN_OPERANDS and is_array_like(x):
                return self.bind(op, *map(cast("Algebra", self).asarray, args))
        return top.apply(op, *args)

    def apply(self, op: Operation, *args: Data) -> Data:
        """Interpret one operation: the only method that a new algebra must write.

        Tell operations apart by `op.name`, and leave those that you do not know to
        `super().apply`, which rewrites them in simpler ones or raises an error that names both.
        Arguments are the algebra's own values, or Python and NumPy constants.
        """
        result = op.expand(cast("Algebra", self), *args)
        if result is NotImplemented:
            raise UnsupportedError(
                f"the algebra {type(self).__name__} has no operation {op.name}",
                f"Handle op.name == {op.name!r} in its apply, or write the model without it.",
            )
        return result

    def type_of(self, x: Data) -> ArrayType:
        """The shape and dtype of a value. One that has neither attribute is a float64 scalar."""
        return type_of(x)

    def reveal(self, value: Value, use: str, drops_derivative: bool) -> Data:
        """The contents of one of this algebra's values, for a `use` such as "float(x)"."""
        raise NeedsDataError(f"{use} needs contents, which a value of {type(self).__name__} lacks")

    def export_result(self, data: Data, inputs: Sequence[Data]) -> Data:
        """A transform's result in the form that suits the foreign `inputs` that it was given."""
        return data

    def _check_write(self, value: Value) -> None:
        """Raise if `value` may not be written to."""

    def overwrite(self, value: Value, content: Value) -> None:
        value.algebra, value.payload, value.link = content.algebra, content.payload, content.link

    def close(self) -> None:
        """From now on win every dispatch, and refuse it. Open algebras then need no check."""
        self.dispatch_level = math.inf
        vars(self).update(apply=refuse_escaped, reveal=refuse_escaped)


def refuse_escaped(*_: object, **__: object) -> None:
    raise UsageError(
        "a value was used after the transform that made it had returned",
        "Return it from the function (with has_aux=True under grad); do not store it outside.",
    )


def youngest(xs: Iterable[Data], default: Algebra) -> Algebra:
    """The algebra that `bind` would choose."""
    for x in xs:
        if is_value(x) and refreshed(x).algebra.dispatch_level > default.dispatch_level:
            default = x.algebra
    return default


def is_array_like(x: object) -> bool:
    """Whether `x` is to be converted with `np.asarray`. Raises if that would change its meaning."""
    if isinstance(x, np.matrix) or (isinstance(x, np.ndarray) and hasattr(x, "mask")):
        raise UsageError(
            f"{type(x).__name__} gives operators a meaning that algrad does not follow",
            "Convert it with np.asarray, and apply any mask with np.where.",
        )
    if hasattr(x, "tocsr"):
        raise UnsupportedError(
            "algrad does not compute with sparse matrices",
            "Use .toarray(), or make the product an ag.Linear operation.",
        )
    is_sequence = isinstance(x, Sequence) and not isinstance(x, str | bytes)
    return is_sequence or isinstance(x, np.ndarray) or hasattr(x, "to_numpy")
