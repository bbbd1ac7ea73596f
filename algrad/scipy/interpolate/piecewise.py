"""Piecewise polynomials, as `scipy.interpolate.PPoly` stores them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.errors import ArgumentError
from algrad.numpy.operands import index_axis
from algrad.scipy.interpolate.interpolant import (
    Interpolant,
    per_row,
    piece_of,
    real_points,
    take,
    with_points_at,
)


@dataclass(eq=False, repr=False)
class Piecewise(Interpolant):
    """`c[:, i]` has the coefficients, from the highest power, of a polynomial in `t - x[i]`."""

    c: Data
    x: Data
    extrapolate: bool | str
    axis: int
    made: type

    def __call__(self, x: Data, nu: int = 0, extrapolate: bool | str | None = None) -> Data:
        if nu < 0:
            raise ArgumentError(f"a derivative cannot have the order {nu}", "Use antiderivative.")
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        x = real_points(x, "a point to interpolate at")
        t = np.ravel(x)
        if extrapolate == "periodic":
            t, extrapolate = self.x[0] + (t - self.x[0]) % (self.x[-1] - self.x[0]), False
        piece = piece_of(self.x, t)
        y = horner(_derived(index_axis(self.c, 1, piece), nu), t - take(self.x, piece))
        if not extrapolate:
            y = np.where(per_row((t >= self.x[0]) & (t <= self.x[-1]), y), y, np.nan)
        elif nu + 1 >= self.c.shape[0]:  # a constant does not pass a NaN on
            y = np.where(per_row(np.isnan(t), y), np.nan, y)
        return with_points_at(self.axis, y, x.shape)

    def derivative(self, nu: int = 1) -> Piecewise:
        if nu < 0:
            return self.antiderivative(-nu)
        return Piecewise(_derived(self.c, nu), self.x, self.extrapolate, self.axis, self.made)

    def antiderivative(self, nu: int = 1) -> Piecewise:
        if nu <= 0:
            return self.derivative(-nu)
        c, widths = self.c, np.diff(self.x)
        for _ in range(nu):
            c = c / per_row(np.arange(c.shape[0], 0, -1), c)
            areas = horner(c, widths) * per_row(widths, c[0])
            before = np.cumulative_sum(areas[:-1], axis=0, include_initial=True)
            c = np.concatenate([c, before[None]])
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        return Piecewise(c, self.x, extrapolate, self.axis, self.made)

    def integrate(self, a: Data, b: Data, extrapolate: bool | str | None = None) -> Data:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        area, limits = self.antiderivative(), [real_points(t, "a limit") for t in (a, b)]
        if any(t.ndim for t in limits):
            raise ArgumentError("the limits of an integral must be scalars")
        if extrapolate != "periodic":
            return area(limits[1], 0, extrapolate) - area(limits[0], 0, extrapolate)
        start, end = self.x[0], self.x[-1]
        (first, a), (last, b) = (np.divmod(t - start, end - start) for t in limits)
        return (last - first) * area(end) + area(start + b, 0, True) - area(start + a, 0, True)


def horner(c: Data, t: Data) -> Data:
    """The polynomials whose coefficients lie along the first axis of `c`, at `t`."""
    y = c[0]
    for i in range(1, c.shape[0]):
        y = y * per_row(t, y) + c[i]
    return y


def _derived(c: Data, nu: int) -> Data:
    if nu == 0:
        return c
    if nu >= c.shape[0]:
        return np.zeros_like(c[:1])
    factors = [math.perm(power, nu) for power in range(c.shape[0] - 1, nu - 1, -1)]
    return c[:-nu] * per_row(np.array(factors, float), c)
