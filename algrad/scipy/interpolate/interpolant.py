"""What the interpolators on algrad's values share."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, count
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.linalg.banded import SolveBanded
from algrad.backends.trace import Trace
from algrad.errors import ArgumentError, UnsupportedError
from algrad.numpy.linalg.arguments import bind_solver, has_contents
from algrad.numpy.operands import algebra_stack, cast, index_axis, operand, owner


class Interpolant:
    """An interpolator that is written in array code, and passes for the class that `made` it."""

    made: type

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.made

    def __getattr__(self, name: str) -> Data:
        if name[0] == "_" or name == "made" or not hasattr(self.made, name):
            raise AttributeError(f"the interpolator has no attribute {name!r}")
        raise UnsupportedError(
            f"{self.made.__name__}.{name} is not supported on algrad's values",
            "If it needs no derivative, build another interpolator from "
            "np.asarray(ag.stop_gradient(y)).",
        )

    def __repr__(self) -> str:
        return f"<{self.made.__name__} of algrad's values>"


def require(holds: Data, reason: str, advice: str = "") -> None:
    """Raise unless all of `holds` is true. Compiled code checks that each time that it runs."""
    holds = np.all(holds)
    if not has_contents(holds):
        owner(holds).bind(Guard(ArgumentError(reason, advice)), holds)
    elif not holds:
        raise ArgumentError(reason, advice)


def in_double_precision(x: Data) -> Data:
    x = operand(x)
    return cast(x, complex if x.dtype.kind == "c" else float)


def real_points(x: Data, name: str) -> Data:
    x = operand(x)
    if x.dtype.kind == "c":
        raise ArgumentError(f"{name} must be real")
    return cast(x, float)


def take(x: Data, indices: Data) -> Data:
    return index_axis(x, 0, indices)


def per_row(x: Data, like: Data) -> Data:
    """`x` with axes of size 1 at its end, so that it broadcasts along the first axes of `like`."""
    return np.reshape(x, x.shape + (1,) * (like.ndim - x.ndim))


def solve_along_rows(half_width: int, bands: Data, y: Data) -> Data:
    """`solve_banded`, for a right-hand side with any axes after its first."""
    columns = y.reshape(y.shape[0], count(y.shape[1:]))
    return bind_solver(SolveBanded(half_width, half_width), bands, columns).reshape(y.shape)


def locate(knots: Data, x: Data, side: str = "right") -> Data:
    """`np.searchsorted`, which under `jit` is a bisection that fuses with the code around it."""
    n = knots.shape[0]
    is_traced = any(isinstance(g, Trace) for z in (knots, x) for g in algebra_stack(z))
    if not (is_traced and type(n) is int and n):
        return np.searchsorted(knots, x, side)  # type: ignore[call-overload]
    found: Data = 0
    for bit in reversed(range(n.bit_length())):
        further = np.minimum(found + 2**bit, n)
        knot = take(knots, further - 1)
        found = np.where(x < knot if side == "right" else x <= knot, found, further)
    return found


def piece_of(knots: Data, x: Data, side: str = "right") -> Data:
    """The interval that is nearest to each `x`. A knot goes with the one on its `side`."""
    return np.clip(locate(knots, x, side) - 1, 0, knots.shape[0] - 2)


def with_points_at(axis: int, y: Data, shape: Data) -> Data:
    """`y`, with its first axis of points given a `shape` and moved to `axis`."""
    y = np.moveaxis(y, 0, axis)
    return y.reshape((*y.shape[:axis], *shape, *y.shape[axis + 1 :]))
