"""The one rule of dispatch: the youngest algebra present interprets an operation.

This file also declares what interpreters share: the fields of a `Handle`, and the methods of a
`Dispatcher`. They are algrad's internal interface. Users override only `apply`.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, TypeGuard, cast

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import ArrayType, Data, DType, is_weak, type_of
from algrad.algebra.operation import Args, Operation
from algrad.algebra.sparse_protocol import is_sparse
from algrad.algebra.tables import is_table
from algrad.algebra.uses import COMPLEX, CONVERSIONS, FLOAT, Use
from algrad.errors import (
    DropsDerivativeError,
    NeedsDataError,
    UnsupportedError,
    UsageError,
    note_refusal,
)
from algrad.shapes.sizes import Shape

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra
    from algrad.algebra.value import Value

new_level = count(1).__next__
EPOCH = [0]
_SCALARS = frozenset({float, int, bool, np.float64, np.float32})


class Origin:
    """Where a handle came from, if a later read or write depends on it, as for a view."""

    __slots__ = ()

    def refresh(self, value: Value) -> None:
        """Bring `value` up to date before it is read."""

    def check_write(self) -> None:
        """Raise if the value may not be written to."""


def _read_only(name: str, way_out: str) -> Any:
    """A property for an attribute that an ndarray lets you set, and a value does not."""

    def refuse(*_: object) -> None:
        raise UsageError(f"the {name} of a value cannot be set", f"Write {way_out}.")

    return property(attrgetter(f"_{name}"), refuse, doc=f"The {name}, as an ndarray has it.")


class Handle:
    """A value as interpreters see it.

    `algebra` owns it. `payload` is the same array one layer down: an ndarray, a variable of a
    program, or a value of an older algebra. `link` is what the owner adds, such as a graph node or
    a tangent, and is None in a constant.
    """

    __slots__ = (
        "__weakref__",
        "_dtype",
        "_shape",
        "_version",
        "algebra",
        "epoch",
        "link",
        "origin",
        "payload",
    )

    shape: Shape = _read_only("shape", "x = x.reshape(...)")
    dtype: DType = _read_only("dtype", "x = x.astype(...)")

    def __init__(
        self, algebra: Algebra, payload: Data, link: Any, shape: Shape, dtype: DType
    ) -> None:
        self.algebra = algebra
        self.payload = payload
        self.link = link
        self.origin: Origin | None = None
        self.epoch = EPOCH[0]  # tells `ag.loops` an array made in a loop from an older one
        self._shape = shape
        self._dtype = dtype
        self._version = 0  # the number of writes to it

    @property
    def weak(self) -> bool:
        """Whether it stands for a Python scalar, which takes the precision of what it meets."""
        return is_weak(self.payload)


def is_value(x: object) -> TypeGuard[Value]:
    return isinstance(x, Handle)


def refreshed(value: Value) -> Value:
    """`value`, after it has caught up with any writes to the array that it is a view of."""
    if value.origin is not None:
        value.origin.refresh(value)
    return value


def snapshot(value: Value) -> Value:
    """A second handle on the present contents, which later writes to `value` do not reach."""
    refreshed(value)
    return type(value)(value.algebra, value.payload, value.link, value._shape, value._dtype)


def contents_of(x: Data, use: Use) -> Data:
    """What is under all the layers of `x`, if each of them allows this use."""
    try:
        while is_value(x):
            x = refreshed(x).algebra.reveal(x, use)
    except (DropsDerivativeError, NeedsDataError) as error:
        if use in CONVERSIONS:
            if "pandas" in sys.modules:
                hooks.refuse_by_name()
            hooks.advise_on_conversion(error)
        if not (x.shape and use in (FLOAT, COMPLEX)):  # which the plain call refuses too
            note_refusal(error)
        raise
    return x


class Dispatcher:
    """What every algebra does: `bind` finds the interpreter, and `apply` interprets."""

    # An algebra with handles of its own takes a `new_level()`. The others work on bare data.
    dispatch_level: float = 0
    # Whether its values have only a shape and a dtype, as in a dry run or a trace.
    is_abstract: ClassVar[bool] = False
    # Whether it, or an algebra under it, writes a program whose instructions have the user's lines.
    keeps_locations: bool = False
    # For a trace, the `id` of the user's frame that was running when it began.
    caller: int = 0
    # For a trace outside `jit`, whether it gives NaN or infinity where a handler would run.
    skips_handler: bool = False
    # Whether its values stand in for a transform's plain arguments, as `impersonation.py` explains.
    stands_in: bool = False
    # Whether its values are ordinary ndarrays, which it wraps only so that they can take writes.
    holds_ndarrays: ClassVar[bool] = False
    # Whether its values may remember their squares, as `roots.py` describes.
    remembers_roots: ClassVar[bool] = True

    def bind(self, op: Operation, *args: Data) -> Data:
        """Apply `op` in the youngest algebra among this one and the owners of `args`."""
        top = self
        for x in args:
            if isinstance(x, Handle):
                if x.origin is not None:
                    x.origin.refresh(x)  # type: ignore[arg-type]
                if x.algebra.dispatch_level > top.dispatch_level:
                    top = x.algebra
            elif type(x) is np.ndarray:
                if x.dtype.hasobject:
                    _refuse_hidden_values(x)
            elif type(x) not in _SCALARS:
                if is_sparse(x):
                    return hooks.sparse_operator(op, *args)
                if isinstance(x, np.ndarray) and (bare := _as_ndarrays(args)):
                    return op.evaluate(np, *bare)  # a subclass, which keeps its own meaning
                if is_array_like(x):
                    if is_table(x):
                        return hooks.bind_tables(self, op, args)
                    return self.bind(op, *map(cast("Algebra", self).asarray, args))
        return top.apply(op, *args)

    def apply(self, op: Operation, *args: Data) -> Data:
        """Interpret one operation: the only method that a new algebra must write.

        Leave the operations that you do not know to `super().apply`. That tries the operation's
        `expand`, then its `evaluate` on this algebra's values, and then raises an error that names
        both.

        :param op: the operation. Tell operations apart by `op.name`.
        :param args: the algebra's own values, or Python and NumPy constants.
        :returns: a value of the algebra, or a tuple of them.
        """
        for attempt in self.apply_own_rule, self.apply_expansion, self.apply_evaluation:
            if (result := attempt(op, args)) is not NotImplemented:
                return result
        raise self.refusal_of(op)

    # The four steps of `apply`. Each of the first three gives NotImplemented to pass to the next.

    def apply_own_rule(self, op: Operation, args: Args) -> Data:
        """The result by this algebra's own rule for the class of `op`."""
        return NotImplemented

    def apply_expansion(self, op: Operation, args: Args) -> Data:
        """The result by the simpler operations of `op.expand`."""
        return op.expand(cast("Algebra", self), *args)

    def apply_evaluation(self, op: Operation, args: Args) -> Data:
        """The result by `op.evaluate`, with its NumPy calls and operators sent to this algebra."""
        return hooks.evaluate_on_values(cast("Algebra", self), op, args)

    def refusal_of(self, op: Operation) -> Exception:
        """The error for an operation that none of these could interpret."""
        return UnsupportedError(
            f"the algebra {type(self).__name__} has no operation {op.name}",
            f"Handle op.name == {op.name!r} in its apply, or write the model without it.",
        )

    def type_of(self, x: Data) -> ArrayType:
        """The shape and dtype of a value. One that has neither attribute is a float64 scalar."""
        return type_of(x)

    def export_result(self, result: Data, inputs: Sequence[Data]) -> Data:
        """A transform's result, in the kind of container that the user gave as `inputs`."""
        return result

    # A handle calls these on its owner.

    def reveal(self, value: Value, use: Use) -> Data:
        """The payload of `value`, or an error if this algebra cannot allow the use."""
        raise NeedsDataError(f"{use} needs contents, which a value of {type(self).__name__} lacks")

    def check_write(self, value: Value) -> None:
        """Raise if `value` may not be written to."""

    def overwrite(self, value: Value, content: Value) -> None:
        """Point `value` at the contents of another handle."""
        value.algebra, value.payload, value.link = content.algebra, content.payload, content.link

    def close(self) -> None:
        """Make every later use of this algebra's values an error.

        A closed algebra wins every dispatch and then refuses it, so open ones need no check.
        """
        self.dispatch_level, self.stands_in = math.inf, False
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
    if is_table(x):
        return True
    if isinstance(x, np.ndarray) and type(x).__array_ufunc__ is not np.ndarray.__array_ufunc__:
        raise UnsupportedError(
            f"{type(x).__name__} gives NumPy's functions a meaning that algrad does not follow",
            "Pass its bare numbers: np.asarray(x), or for a quantity, x.to_value(unit).",
        )
    if isinstance(x, np.matrix) or (isinstance(x, np.ndarray) and hasattr(x, "mask")):
        raise UsageError(
            f"{type(x).__name__} gives operators a meaning that algrad does not follow",
            "Convert it with np.asarray, and apply any mask with np.where.",
        )
    if is_sparse(x):
        raise UnsupportedError(
            "a sparse array was given where a dense one is needed",
            "Use its operators and methods, the functions of algrad.scipy.sparse, or .toarray().",
        )
    if hasattr(x, "matvec"):
        raise UnsupportedError(
            "a LinearOperator must come before a value that multiplies it",
            "Write A * x for x * A, and A.T @ x for x @ A.",
        )
    is_sequence = isinstance(x, Sequence) and not isinstance(x, str | bytes)
    return is_sequence or isinstance(x, np.ndarray) or hasattr(x, "to_numpy")


def _as_ndarrays(args: Args) -> list[Data]:
    """The arguments without their handles, if there are some and they hold only ndarrays."""
    values = [refreshed(x) for x in args if is_value(x)]
    if not values or not all(x.algebra.holds_ndarrays for x in values):
        return []
    return [x.payload if is_value(x) else x for x in args]


def _refuse_hidden_values(objects: Data) -> None:
    if any(map(is_value, objects.flat)):
        raise UsageError(
            "a value met an ndarray of objects, which would hide its derivative",
            "Convert that with .astype(float), or join values with np.stack.",
        )
