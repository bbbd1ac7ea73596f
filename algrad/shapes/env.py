"""The judge, who settles whatever the names of sizes leave open."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from itertools import count
from typing import TYPE_CHECKING

from algrad.errors import NeedsDataError, ShapeError

if TYPE_CHECKING:
    import numpy as np

    from algrad.algebra.operation import Args, Operation
    from algrad.algebra.value import Value
    from algrad.shapes.conditions import Condition
    from algrad.shapes.quantities import Scalar
    from algrad.shapes.sizes import Dim, Size

_ADVICE = "Give the size as an integer, or use ag.check, which tries a real one and says so."


class ShapeEnv:
    """Raises at what cannot work, and accepts what works at some sizes. `ag.check` has its own."""

    # Whether integers that do not fit come to `require`. Never where the answer may be cached.
    recovers = False

    def __init__(self) -> None:
        self.serials = count(1)  # for lengths that depend on data

    # Shape rules ask these.

    def proves(self, size: Size) -> bool:
        """Whether `size >= 0` is certain."""
        return size.is_nonnegative()

    def named(self, size: Dim) -> Dim:
        """`size`, or the named size for which the user's code was given this integer."""
        return size

    def require(
        self,
        condition: Condition,
        complaint: str,
        error: type[ShapeError],
        unless: Sequence[Condition] = (),
    ) -> bool:
        """NumPy fails without `condition` or one of `unless`. False if it is one of the latter."""
        if condition.is_mistake():
            raise error(complaint)
        return True

    def presume(self, size: Size) -> bool:
        """Whether to go on as if `size >= 0`, which only tiny arrays would contradict."""
        return True

    def might_be_one(self, size: Size) -> None:
        """An axis was kept that would have been dropped if its length were 1."""

    def witness(self, op: Operation, args: Args, result: Value) -> None:
        """`vmap` has applied `op`. Only here are its operands seen as one example has them."""

    # The user's code asks these.

    def are_equal(self, a: Size, b: Dim) -> bool:
        """The value of `a == b`, where the two are not the same polynomial."""
        return False

    def decide(self, a: Dim, relation: str, b: Dim) -> bool:
        """The value of a comparison that depends on the sizes."""
        raise NeedsDataError(f"whether {a} {relation} {b} depends on the sizes", _ADVICE)

    def integer(self, size: Size) -> int:
        """The value of `size`, where nothing but a real integer will do."""
        raise NeedsDataError(f"this needs a real integer, but {size} is a named size", _ADVICE)

    def real(self, number: Scalar) -> float:
        """The value of `number`, where nothing but a real float will do."""
        raise NeedsDataError(f"this needs a real number, but {number} has a named size", _ADVICE)

    def element(self, number: Scalar) -> object:
        """What an ndarray holds for `number`. As an object, it survives `np.prod(x.shape)`."""
        return number

    def combine(self, ufunc: np.ufunc, operands: Sequence[object], **options: object) -> object:
        """`ufunc` of named sizes and real arrays."""
        raise NeedsDataError(f"{ufunc.__name__} of an ndarray and a named size", _ADVICE)


SHAPE_ENV: ContextVar[ShapeEnv] = ContextVar("judge", default=ShapeEnv())  # noqa: B039  (shared on purpose)
