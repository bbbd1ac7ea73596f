"""The base classes of algebras that have handles of their own, and so take part in dispatch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from algrad.algebra import uses
from algrad.algebra.arraytype import FLOAT, Data, type_of
from algrad.algebra.buffers import Snapshots
from algrad.algebra.dispatch import Handle, is_value, new_level, refreshed, refuse_escaped, youngest
from algrad.algebra.operation import Operation
from algrad.algebra.operations.conversion import STOP_GRADIENT
from algrad.algebra.protocols import Algebra
from algrad.algebra.uses import Use
from algrad.algebra.value import Value
from algrad.backends.steps import STEP_WATCH
from algrad.errors import DropsDerivativeError, NeedsDataError, UsageError

_NUMPY_FLOATS = frozenset(map(np.dtype, ("f4", "f8")))


class Interpreter(Algebra):
    """An algebra that runs over `inner`. Each of its values has one of `inner`'s as its payload.

    `apply` unwraps the arguments, binds the operation in `inner`, and wraps the result with a link.
    """

    value_type: type[Value] = Value

    def __init__(self, inner: Algebra) -> None:
        if not isinstance(inner, Algebra):
            raise UsageError(
                f"{type(self).__name__} runs over an algebra, not over {inner!r}",
                "Give it an instance, such as ag.Eval() or ag.Check().",
            )
        self.inner, self.keeps_locations = inner, inner.keeps_locations
        self.dispatch_level = new_level()
        self.snapshots = Snapshots()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.inner!r})"

    def constant(self, x: Data) -> Data:
        if self.owns(x):
            return self.wrap(x.payload)
        return self.wrap(self._adopt(x) if is_value(x) else self.inner.constant(self._own_copy(x)))

    def owns(self, x: Data) -> bool:
        """Whether `x` is a value of this algebra."""
        return is_value(x) and refreshed(x).algebra is self

    def _own_copy(self, x: Data) -> Data:
        return x.copy(order="K") if isinstance(x, np.ndarray) else x

    def _adopt(self, x: Value) -> Data:
        """A snapshot of an older algebra's value, to serve as a payload."""
        x = unboxed(x)
        if is_value(x) and x.algebra.dispatch_level >= self.dispatch_level:
            raise UsageError(
                f"a value of {type(x.algebra).__name__} cannot go into an older "
                f"{type(self).__name__}",
                f"Make the {type(self).__name__} after the algebra that it runs over.",
            )
        return self.copy(x) if is_value(x) else x

    def wrap(self, data: Data, link: Any = None) -> Value:
        """A value of this algebra with the given payload and link."""
        if type(data) is np.ndarray and data.dtype in _NUMPY_FLOATS:
            return self.value_type(self, data, link, data.shape, data.dtype)
        if type(data) is np.float64:
            return self.value_type(self, data, link, (), FLOAT)
        of = self.inner.type_of(data)
        return self.value_type(self, data, link, of.shape, of.dtype)

    def unlinked(self, y: Data) -> Data:
        """A result as a constant. Booleans and integers are left bare, so NumPy can use them."""
        if type(y) is tuple:
            return tuple(map(self.unlinked, y))
        value = self.wrap(y)
        stays_bare = value.dtype.kind not in "fc" and isinstance(
            y, (np.ndarray, np.generic, int, Handle)
        )
        return y if stays_bare else value

    def rounded(self, y: Data) -> Data:
        """As `unlinked`, for integers or booleans that were made from a tracked value."""
        if watch := STEP_WATCH.get():
            watch.note(self)
        return self.unlinked(y)

    def apply_unlinked(self, op: Operation, args: Sequence[Data], data: Sequence[Data]) -> Data:
        """Apply `op` to the unwrapped `data`, where the result needs no link."""
        if (watch := STEP_WATCH.get()) and op is not STOP_GRADIENT and any(self._are_linked(args)):
            watch.note(self)
        y = self.inner.bind(op, *data)
        if type(y) is np.ndarray and y.dtype.kind in "fc":
            for x in args:
                # A payload must never change, so it cannot be a view of the caller's array.
                if type(x) is np.ndarray and (
                    y is x or (y.base is not None and np.may_share_memory(x, y))
                ):
                    return self.wrap(self.snapshots.take(y))
        return self.unlinked(y)

    def _are_linked(self, args: Sequence[Data]) -> list[bool]:
        return [link is not None for link in self.unwrap(args)[1]]

    def unwrap(self, args: Sequence[Data]) -> tuple[list[Data], list[Any]]:
        """The payloads and links of `args`. Anything else stays as it is, with the link None."""
        data, links = [], []
        for x in args:
            if isinstance(x, Handle) and x.algebra is self:
                data.append(x.payload)
                links.append(x.link)
            else:
                data.append(x)
                links.append(None)
        return data, links

    def _rule_algebra(self, data: Sequence[Data]) -> Algebra:
        """The algebra to give a rule: `inner`, unless the data belongs to a younger one.

        A rule that makes an array from a named size has no argument to dispatch on.
        """
        return youngest(data, self.inner)

    def _refuse_captured(self, op: Operation, results: Sequence[Data]) -> None:
        if any(is_value(y) and y.algebra.dispatch_level >= self.dispatch_level for y in results):
            raise captured_value_error(op)

    def reveal(self, value: Value, use: Use) -> Data:
        if use.drops_derivative and value.link is not None:
            raise DropsDerivativeError(
                f"{use} would drop the derivative of {type_of(value)}",
                _WAYS_OUT.get(use, _WAYS_OUT[uses.FLOAT]),
            )
        if (watch := STEP_WATCH.get()) and value.link is not None and use in _STEPS:
            watch.note(self)
        return value.payload


_STEPS = uses.BRANCH, uses.INT, uses.ROUND, uses.FLOOR, uses.CEIL
_WAYS_OUT = {
    uses.MASKED_ARRAY: "Use plain arrays, and apply the mask with np.where.",
    uses.SPARSE: "Import sparse from algrad.scipy. With an array of SciPy's own, write A * x "
    "and A @ x for\n  A.multiply(x) and A.dot(x). To assign to it, make it sparse.lil_array(A).",
    uses.FLOAT: "Use algrad.math or NumPy in place of math. To fill an array, make it with "
    "np.zeros_like(x) or with\n  `import algrad.numpy as np`. For the number alone, use "
    "ag.stop_gradient(x).",
    uses.ARRAY: "Write `import algrad.numpy as np` (and `algrad.scipy` for SciPy), "
    "or use np.stack and np.zeros_like,\n  and x.astype(float) for np.float64(x).\n  "
    "Code that algrad cannot see into becomes an "
    "ag.Operation. For the contents alone, use ag.stop_gradient(x).",
}


class AbstractInterpreter(Algebra):
    """An algebra whose values have a shape and a dtype, and no contents."""

    is_abstract: ClassVar[bool] = True

    def __init__(self) -> None:
        self.dispatch_level = new_level()

    def wrap(self, of: Data) -> Value:
        """A value whose payload is `of`: a type, or anything else with a shape and a dtype."""
        return Value(self, of, None, of.shape, of.dtype)

    def reveal(self, value: Value, use: Use) -> Data:
        raise NeedsDataError(
            f"{use} needs the contents of {type_of(value)}, and a dry run has only shapes",
            "Choose with np.where or ag.cond, and make arrays with algrad.numpy.",
        )


def captured_value_error(op: Operation) -> UsageError:
    return UsageError(
        f"the function in {op.name} uses a transformed value that is not its argument",
        "Pass that value in as an argument, so that the rule can account for it.",
    )


def is_staged(g: Algebra) -> bool:
    """Whether the algebra under all the layers of `g` has only shapes."""
    return g.is_abstract or (isinstance(g, Interpreter) and is_staged(g.inner))


def unboxed(x: Data) -> Data:
    """`x` after any pending writes, and as a bare ndarray if it is only a `Plain` handle on one."""
    if not isinstance(x, Value):
        return x
    level = refreshed(x).algebra.dispatch_level
    if level > PLAIN_LEVEL:
        refuse_escaped()
    return x.payload if level == PLAIN_LEVEL else x


PLAIN_LEVEL = 1e300  # above every open algebra, so `Plain` unboxes its handles before they act
