"""Spline interpolation between pixels, with derivatives in the image and the coordinates."""

from __future__ import annotations

from functools import cache, reduce

import numpy as np
import scipy.ndimage

from algrad.algebra.arraytype import Data, count
from algrad.errors import ArgumentError, UsageError
from algrad.numpy.operands import cast, operand
from algrad.numpy.registry import implements
from algrad.scipy.ndimage.arguments import (
    delivered,
    extended,
    in_double_precision,
    output_dtype,
    padding_for,
)
from algrad.scipy.signal import lfilter
from algrad.scipy.splines import Stencil, basis, tensor_product
from algrad.shapes.constraints import at_most, larger, unify
from algrad.shapes.sizes import Dim

# In two modes SciPy pads an image by this much, and treats the padding as part of it.
_MARGIN = 12
# The prefilter's response decays by at least 0.44 for each pixel, so this is below rounding.
_REACH = 48
# How the prefilter extends an image, where that is not by "mirror".
_PREFILTER_MODES = {"nearest": "reflect", "reflect": "reflect", "grid-wrap": "grid-wrap"}


@implements(scipy.ndimage.map_coordinates, view=True)
def map_coordinates(
    input: Data,
    coordinates: Data,
    output: Data = None,
    order: int = 3,
    mode: str = "constant",
    cval: Data = 0.0,
    prefilter: bool = True,
) -> Data:
    """The spline through the pixels of `input`, at points whose first axis is the image's axes."""
    image, points = operand(input), operand(coordinates)
    if order not in range(6):
        raise ArgumentError(f"the order of a spline is from 0 to 5, not {order}")
    if points.dtype.kind == "c":
        raise UsageError("map_coordinates needs real coordinates")
    at_most(2, points.ndim, "coordinates needs at least {a} axes, but has {b}")
    unify(points.shape[0], image.ndim, "there are {a} coordinates for an image with {b} axes")
    at_most(1, image.size, "map_coordinates needs a pixel, but the image has {b}")
    dtype = output_dtype("map_coordinates", image, output, only_copies=order == 0)
    padding_for(mode)
    mode = "reflect" if mode == "grid-mirror" else mode
    image, shape = in_double_precision(image, cval), points.shape[1:]
    points = cast(points, float).reshape(image.ndim, count(shape))

    margin = _MARGIN if prefilter and order > 1 and mode in ("nearest", "grid-constant") else 0
    for axis in range(image.ndim if margin else 0):
        image = extended(image, axis, margin, mode, cval)
    for axis in range(image.ndim if prefilter and order > 1 else 0):
        image = _prefiltered(image, axis, order, _PREFILTER_MODES.get(mode, "mirror"))
    if mode == "grid-constant":  # beyond one more pixel, it is the mode "nearest"
        for axis in range(image.ndim):
            image = extended(image, axis, 1, mode, cval)
        mode, margin = "nearest", margin + 1

    rows = [points[i] + margin if margin else points[i] for i in range(image.ndim)]
    masks = [_is_inside(x, n, mode) for x, n in zip(rows, image.shape)]
    stencils = [
        _stencil(np.where(mask, x, 0), n, order, mode)
        for x, mask, n in zip(rows, masks, image.shape)
    ]
    inside: Data = reduce(np.logical_and, masks)
    y: Data = np.where(inside, tensor_product(image, stencils), cval)
    if dtype.kind in "iu":  # only cval can need this
        y = np.clip(np.trunc(y + np.sign(y) / 2), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return delivered(y.reshape(shape), dtype, output)


def _weights(fraction: Data, order: int) -> Data:
    return basis(fraction, range(1 - order, order + 1))


@cache
def _denominator(order: int) -> Data:
    """The causal factor of the filter that undoes sampling a B-spline."""
    samples = _weights(np.array(0.0 if order % 2 else 0.5), order)
    poles = np.roots(np.trim_zeros(samples))
    return np.poly(poles[abs(poles) < 1])


def _prefiltered(x: Data, axis: int, order: int, mode: str) -> Data:
    """The coefficients of the B-splines that pass through `x` along an axis."""
    x = np.moveaxis(x, axis, -1)
    n, last = x.shape[-1], x.ndim - 1
    if type(n) is int and n <= _REACH:  # where SciPy's own boundaries are not quite exact
        y = x @ scipy.ndimage.spline_filter1d(np.eye(n), order, mode=mode)
    else:
        a, y = _denominator(order), extended(x, last, _REACH, mode)
        for _ in range(2):
            y = lfilter([np.sum(a)], a, y)[..., _REACH:][..., ::-1]
    return np.moveaxis(y, -1, axis)


def _is_inside(x: Data, n: Dim, mode: str) -> Data:
    """Whether a coordinate reads the image. SciPy gives `cval` for one that is not a number."""
    if mode == "constant":
        return (x >= 0) & (x <= n - 1)
    return True if mode == "nearest" else abs(x) < 2.0**52


def _stencil(x: Data, n: Dim, order: int, mode: str) -> Stencil:
    """The pixels that each coordinate reads along an axis of `n`, and their weights."""
    if mode == "nearest":
        x = np.where(x < -order - 1, -order - 1, np.where(x > n + order, n + order, x))
    elif mode == "wrap":  # in which the first pixel and the last overlap
        period = larger(n - 1, 1)
        x = np.where(x < 0, period - -x % period, np.where(x > n - 1, x % period, x))
    elif order == 0 and mode in (
        "reflect",
        "mirror",
    ):  # a reflection changes which way a half rounds
        x = _reflected(x, n, mode)
    middle = x if order % 2 else x + 0.5
    start = np.floor(np.where(np.isnan(x), 0, middle) if mode == "nearest" else middle)
    if order == 1 and mode in ("constant", "wrap"):  # the slope at the last pixel is from within
        start = np.minimum(start, larger(n - 2, 0))
    indices = cast(start, int) + (np.arange(order + 1) - order // 2)[:, None]
    if mode == "nearest":
        indices = np.clip(indices, 0, n - 1)
    elif mode == "grid-wrap":
        indices = indices % n
    else:
        indices = _reflected(indices, n, mode)
    return Stencil(indices, _weights(middle - start, order))


def _reflected(x: Data, n: Dim, mode: str) -> Data:
    """Coordinates folded into an axis: about its edges for "reflect", else about its end pixels."""
    gap = int(mode == "reflect")
    period = larger(2 * (n - 1 + gap), 1)
    folded = np.where(x < 0, -gap - x, x)
    folded = np.where(folded < 0, folded, folded % period)
    is_past = (folded >= n) | ((x < 0) & (folded > n - 1 + gap))
    return np.where(is_past, period - gap - folded, folded)
