"""Decides conditions on symbolic sizes that algebra alone cannot prove."""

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
    """The default environment: it raises if a condition can never hold, and accepts the rest.

    `ag.check` installs a subclass, `GuardRecorder`, which records what it has accepted.
    """

    # Whether a mismatch of two integers goes to `require`, and does not raise at once. It must be
    # false wherever the result of a shape rule may be cached.
    sees_integer_mismatches = False

    def __init__(self) -> None:
        self.serials = count(1)  # numbers the lengths that depend on data: ?1, ?2, ...

    # Shape rules ask these.

    def proves(self, size: Size) -> bool:
        """Whether `size >= 0` is certain."""
        return size.is_nonnegative()

    def named(self, size: Dim) -> Dim:
        """`size`, or the symbolic size whose integer value was given to the user's code."""
        return size

    def require(
        self,
        condition: Condition,
        message: str,
        error: type[ShapeError],
        unless: Sequence[Condition] = (),
    ) -> bool:
        """Require `condition` or one of `unless`. Returns False if it is one of `unless`."""
        if condition.is_mistake():
            raise error(message)
        return True

    def assume_nonnegative(self, size: Size) -> bool:
        """Whether to go on as if `size >= 0`, which only tiny arrays would contradict."""
        return True

    def might_be_one(self, size: Size) -> None:
        """Note that an axis was kept which would have been dropped if `size` were 1."""

    def observe_example(self, op: Operation, args: Args, result: Value) -> None:
        """Note that `vmap` has applied `op`, with operands shaped as one example sees them."""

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
        """What an ndarray stores for `number`. An object keeps `np.prod(x.shape)` symbolic."""
        return number

    def combine(self, ufunc: np.ufunc, operands: Sequence[object], **options: object) -> object:
        """Apply `ufunc` to a mix of symbolic sizes and ndarrays."""
        raise NeedsDataError(f"{ufunc.__name__} of an ndarray and a named size", _ADVICE)


SHAPE_ENV: ContextVar[ShapeEnv] = ContextVar("shape_env", default=ShapeEnv())  # noqa: B039  (shared)
