"""Convolution and pooling, on images with the axes [... channels height width]."""

import math
from typing import ClassVar

import numpy as np

from algrad.algebra.arraytype import Data, shape_of
from algrad.errors import ArgumentError
from algrad.nn.arguments import Sizes, check_axes, per_axis
from algrad.nn.convolution import Convolution
from algrad.nn.layer import Layer
from algrad.nn.windows import output_size, padded, window_slices


class Conv2d(Convolution):
    """A 2-D convolution, from [... n_in height width] to [... n_out new_height new_width].

    As is usual in networks, it is a cross-correlation. Each of `size`, `stride`, `padding` and
    `dilation` is a pair for the height and the width, or one number for both.

    :param n_in: the number of channels of the input.
    :param n_out: the number of channels of the output.
    :param size: the size of the window.
    :param rng: the `numpy.random.Generator` that draws the first weights.
    :param stride: the step from one window to the next.
    :param padding: the number of zeros to add on each side. "valid" means none, and "same" keeps
        the image's size, at a stride of 1.
    :param dilation: the step between the elements of a window.
    :param bias: whether to add a trained number to each channel of the output.
    :param init: a function of `(rng, shape)` that gives the first weights.
    :param groups: the channels are split into this many groups, which do not mix.

    >>> conv = Conv2d(3, 16, 3, padding=1, stride=2, rng=np.random.default_rng(0))
    >>> conv(np.ones((5, 3, 8, 8))).shape
    (5, 16, 4, 4)
    """

    _axes = "height", "width"


class Pool2d(Layer):
    _padding_value: ClassVar[float]

    def __init__(self, size: Sizes, *, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        self.size = per_axis("size", size, 2)
        self.stride = self.size if stride is None else per_axis("stride", stride, 2)
        self.padding = per_axis("padding", padding, 2, least=0)
        if any(2 * extra > n for extra, n in zip(self.padding, self.size)):
            raise ArgumentError(f"padding {padding} is more than half of the window {size}")

    def _windows(self, x: Data) -> Data:
        """The windows of `x`, with axes [... height window_row width window_column channels]."""
        check_axes(self, x, channels=None, height=None, width=None)
        pixels = padded(np.moveaxis(x, -3, -1), [(n, n) for n in self.padding], self._padding_value)
        *leading, height, width, channels = shape_of(pixels)
        rows, columns = self.size
        if self.stride == self.size:  # the windows tile the image, so a reshape finds them
            down, across = output_size(height, rows, rows), output_size(width, columns, columns)
            tiled = pixels[..., : down * rows, : across * columns, :]
            return tiled.reshape(*leading, down, rows, across, columns, channels)
        cells = window_slices(pixels, self.size, self.stride, (1, 1))
        return np.stack(cells, axis=-2)[..., None, :, :, :]


class MaxPool2d(Pool2d):
    """The largest element of each window, on images with the axes [... channels height width].

    :param size: the window's height and width, or one number for both.
    :param stride: the step from one window to the next. The default is `size`, so none overlap.
    :param padding: the width of a border that never wins. It is at most half of `size`.

    >>> MaxPool2d(2)(np.arange(8.0).reshape(1, 2, 4))
    array([[[5., 7.]]])
    """

    _padding_value = -math.inf

    def __call__(self, x: Data) -> Data:
        return np.moveaxis(np.max(self._windows(x), axis=(-4, -2)), -1, -3)


class AvgPool2d(Pool2d):
    """The mean of each window, on images with the axes [... channels height width].

    :param size: the window's height and width, or one number for both.
    :param stride: the step from one window to the next. The default is `size`, so none overlap.
    :param padding: the width of a border of zeros, which count in the mean. It is at most half of
        `size`.

    >>> AvgPool2d(2)(np.arange(8.0).reshape(1, 2, 4))
    array([[[2.5, 4.5]]])
    """

    _padding_value = 0

    def __call__(self, x: Data) -> Data:
        return np.moveaxis(np.mean(self._windows(x), axis=(-4, -2)), -1, -3)
