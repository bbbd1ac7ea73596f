"""Convolution and pooling, on images with the axes [... channels height width]."""

import math
from typing import ClassVar

import numpy as np

from algrad.algebra.arraytype import Data, result_dtype, shape_of
from algrad.backends.plain import owner
from algrad.errors import ArgumentError
from algrad.nn.arguments import Pair, check_axes, pair, whole_number
from algrad.nn.dense import affine
from algrad.nn.initialisers import Initialiser, he
from algrad.nn.layer import Layer
from algrad.shapes.constraints import at_most


class Conv2d(Layer):
    """A 2-D convolution (a cross-correlation, as is usual). The border is padded with zeros.

    >>> conv = Conv2d(3, 16, 3, padding=1, stride=2, rng=np.random.default_rng(0))
    >>> conv(np.ones((5, 3, 8, 8))).shape
    (5, 16, 4, 4)
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        size: Pair,
        *,
        rng: np.random.Generator,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        bias: bool = True,
        init: Initialiser = he,
    ) -> None:
        shape = whole_number("n_out", n_out), whole_number("n_in", n_in), *pair("size", size)
        self.weight: Data = init(rng, shape)
        self.bias: Data = np.zeros(n_out, self.weight.dtype) if bias else None
        self.stride, self.dilation = pair("stride", stride), pair("dilation", dilation)
        self.padding = pair("padding", padding, least=0)

    def __call__(self, x: Data) -> Data:
        n_out, n_in, height, width = self.weight.shape
        check_axes(self, x, channels=n_in, height=None, width=None)
        # With the channels last, each window is a row of one matrix product (im2col).
        pixels = _padded(np.moveaxis(x, -3, -1), self.padding, 0)
        rows = np.concatenate(
            _window_slices(pixels, (height, width), self.stride, self.dilation), axis=-1
        )
        weight = np.moveaxis(self.weight, 1, -1).reshape(n_out, -1)
        return np.moveaxis(affine(rows, weight, self.bias), -1, -3)


class Pool2d(Layer):
    _padding_value: ClassVar[float]

    def __init__(self, size: Pair, *, stride: Pair | None = None, padding: Pair = 0) -> None:
        self.size = pair("size", size)
        self.stride = self.size if stride is None else pair("stride", stride)
        self.padding = pair("padding", padding, least=0)
        if any(2 * extra > n for extra, n in zip(self.padding, self.size)):
            raise ArgumentError(f"padding {padding} is more than half of the window {size}")

    def _windows(self, x: Data) -> Data:
        """The windows of `x`, with axes [... height window_row width window_column channels]."""
        check_axes(self, x, channels=None, height=None, width=None)
        pixels = _padded(np.moveaxis(x, -3, -1), self.padding, self._padding_value)
        *leading, height, width, channels = shape_of(pixels)
        rows, columns = self.size
        if self.stride == self.size:  # the windows tile the image, so a reshape finds them
            down, across = _output_size(height, rows, rows), _output_size(width, columns, columns)
            tiled = pixels[..., : down * rows, : across * columns, :]
            return tiled.reshape(*leading, down, rows, across, columns, channels)
        return np.stack(_window_slices(pixels, self.size, self.stride), axis=-2)[..., None, :, :, :]


class MaxPool2d(Pool2d):
    """The largest element of each window. Unless `stride` is given, windows do not overlap.

    >>> MaxPool2d(2)(np.arange(8.0).reshape(1, 2, 4))
    array([[[5., 7.]]])
    """

    _padding_value = -math.inf

    def __call__(self, x: Data) -> Data:
        return np.moveaxis(np.max(self._windows(x), axis=(-4, -2)), -1, -3)


class AvgPool2d(Pool2d):
    """The mean of each window, in which padding counts as zeros.

    >>> AvgPool2d(2)(np.arange(8.0).reshape(1, 2, 4))
    array([[[2.5, 4.5]]])
    """

    _padding_value = 0

    def __call__(self, x: Data) -> Data:
        return np.moveaxis(np.mean(self._windows(x), axis=(-4, -2)), -1, -3)


def _padded(pixels: Data, padding: tuple[int, int], fill: float) -> Data:
    if not any(padding):
        return pixels
    g, (*leading, height, width, channels), (top, left) = owner(pixels), shape_of(pixels), padding
    shape = *leading, height + 2 * top, width + 2 * left, channels
    canvas = g.full(shape, fill, result_dtype(pixels, fill))
    return g.setitem(canvas, np.s_[..., top : top + height, left : left + width, :], pixels)


def _output_size(length: Data, window: int, stride: int) -> Data:
    """The number of positions at which a window fits along an axis."""
    at_most(window, length, "a window that spans {a} pixels does not fit in an image of {b}")
    return (length - window) // stride + 1


def _window_slices(
    pixels: Data, size: tuple[int, int], stride: tuple[int, int], dilation: tuple[int, int] = (1, 1)
) -> list[Data]:
    """For each cell of the window, the pixels that pass under it as the window slides."""

    def along(axis: int) -> list[slice]:
        span, step = (size[axis] - 1) * dilation[axis] + 1, stride[axis]
        travel = (_output_size(shape_of(pixels)[axis - 3], span, step) - 1) * step
        return [slice(i, i + travel + 1, step) for i in range(0, span, dilation[axis])]

    return [pixels[..., rows, columns, :] for rows in along(0) for columns in along(1)]
