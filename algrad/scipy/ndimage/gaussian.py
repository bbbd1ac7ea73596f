"""Gaussian filters, with derivatives in the image, the width and the value beyond the edge."""

from __future__ import annotations

import operator

import numpy as np
import scipy.ndimage

from algrad.algebra.arraytype import Axes, Data, normal_axis
from algrad.algebra.dispatch import is_value
from algrad.errors import ArgumentError, NeedsDataError
from algrad.numpy.linalg.arguments import has_contents
from algrad.numpy.operands import cast, operand
from algrad.numpy.registry import implements
from algrad.scipy.convolving import convolve_valid
from algrad.scipy.ndimage.arguments import delivered, extended, in_double_precision, output_dtype

_NARROWEST = 1e-15  # `gaussian_filter` leaves an axis alone unless its sigma is more than this


def _radius(sigma: Data, truncate: float, radius: int | None) -> int:
    if radius is None:
        try:
            radius = int(cast(truncate * cast(operand(sigma), float) + 0.5, int))
        except NeedsDataError:
            raise NeedsDataError(
                "a Gaussian filter takes its radius from sigma, whose contents are unknown here",
                "Pass radius=, such as 4 times the largest sigma that you expect.",
            ) from None
    if operator.index(radius) < 0:
        raise ArgumentError(f"a filter cannot have the radius {radius}")
    return operator.index(radius)


def _kernel(sigma: Data, order: int, radius: int) -> Data:
    """A sampled Gaussian whose sum is 1, or its derivative, by the recurrence of Hermite."""
    if order < 0:
        raise ArgumentError(f"a derivative cannot have the order {order}")
    x, precision = np.arange(-radius, radius + 1.0), 1 / cast(operand(sigma), float) ** 2
    bell = np.exp(-0.5 * precision * x**2)
    previous, kernel = 0.0, bell / np.sum(bell)
    for k in range(order):
        previous, kernel = kernel, -precision * (x * kernel + k * previous)
    return kernel


def _filtered(x: Data, kernel: Data, axis: int, mode: str, cval: Data) -> Data:
    padded = extended(in_double_precision(x, cval), axis, kernel.size // 2, mode, cval)
    return convolve_valid(padded, kernel.reshape([-1 if i == axis else 1 for i in range(x.ndim)]))


@implements(scipy.ndimage.gaussian_filter1d, view=True)
def gaussian_filter1d(
    input: Data,
    sigma: Data,
    axis: int = -1,
    order: int = 0,
    output: Data = None,
    mode: str = "reflect",
    cval: Data = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Data:
    """The convolution along one axis with a Gaussian, or with its derivative of some `order`."""
    x = operand(input)
    dtype = output_dtype("gaussian_filter1d", x, output)
    kernel = _kernel(sigma, order, _radius(sigma, truncate, radius))
    return delivered(_filtered(x, kernel, normal_axis(axis, x.ndim), mode, cval), dtype, output)


def _for_each_axis(name: str, given: Data, count: int) -> list[Data]:
    items = list(given) if isinstance(given, list | tuple) or np.ndim(given) else [given] * count
    if len(items) != count:
        raise ArgumentError(f"{name} has {len(items)} entries for {count} axes")
    return items


@implements(scipy.ndimage.gaussian_filter, view=True)
def gaussian_filter(
    input: Data,
    sigma: Data,
    order: Data = 0,
    output: Data = None,
    mode: Data = "reflect",
    cval: Data = 0.0,
    truncate: float = 4.0,
    *,
    radius: Data = None,
    axes: Axes = None,
) -> Data:
    """`gaussian_filter1d` along each of the `axes`, which may each have their own settings."""
    x = operand(input)
    dtype = output_dtype("gaussian_filter", x, output)
    chosen = [normal_axis(i, x.ndim) for i in (range(x.ndim) if axes is None else np.ravel(axes))]
    if len(set(chosen)) < len(chosen):
        raise ArgumentError(f"axes repeats an axis: {axes}")
    given = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    settings = [_for_each_axis(name, each, len(chosen)) for name, each in given.items()]
    for axis, sigma, order, mode, radius in zip(chosen, *settings):
        is_wide = sigma > _NARROWEST
        if is_value(is_wide) and not has_contents(is_wide):
            reach = _radius(sigma, truncate, radius)
            kernel = _kernel(np.where(is_wide, sigma, 1), order, reach)
            x = np.where(is_wide, _filtered(x, kernel, axis, mode, cval), x)
        elif is_wide:
            kernel = _kernel(sigma, order, _radius(sigma, truncate, radius))
            x = _filtered(x, kernel, axis, mode, cval)
        x = cast(x, dtype)
    return delivered(x, dtype, output)
