"""Derivatives of QR and LU where a pivot vanishes. The columns before it still have one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic

from algrad.algebra.arraytype import V, shape_of
from algrad.algebra.operations.linalg.matrices import on_diagonal, positions, triangle
from algrad.algebra.operations.linalg.ties import nan_where, rounding_error

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Pivots(Generic[V]):
    """The diagonal of an upper triangle, by which a rule must divide.

    A pivot has vanished if it is only a rounding error beside both its row and its column. With
    `skip_last`, the rule's result does not depend on the last one, so that may be anything.
    """

    def __init__(self, g: Algebra[V], upper: V, skip_last: bool) -> None:
        self.g, (row, column) = g, positions(g, upper)
        self.needed = g.less(column, shape_of(upper)[-1] - skip_last)
        sizes = g.abs(triangle(g, g.stop_gradient(upper), lower=False))
        beside = g.minimum(g.sum(sizes, -1, keepdims=True), g.sum(sizes, -2, keepdims=True))
        diagonal = on_diagonal(g, upper)
        small = g.less_equal(sizes, g.multiply(rounding_error(upper), beside))
        vanished = _any(g, g.logical_and(g.logical_and(small, diagonal), self.needed), -1)
        # One flag for each column, which is set from the first pivot that vanishes on.
        self.lost = _any(g, g.logical_and(vanished, g.less_equal(row, column)), -2)
        unused = g.logical_or(self.lost, g.logical_not(self.needed))
        self.divisor = g.where(g.logical_and(diagonal, unused), 1, upper)

    def nan_if_nonzero(self, x: V) -> V:
        """For each matrix, NaN if a pivot has vanished and `x` is not all zero, and otherwise 0."""
        g = self.g
        factor = nan_where(g, _any(g, self.lost, -1), x)
        return g.sum(g.chain(x, factor), (-2, -1), keepdims=True)


def _any(g: Algebra[V], flags: V, axis: int) -> V:
    return g.greater(g.sum(flags, axis, keepdims=True), 0)
