"""Convolutions, on arrays with the axes [... channels length] or [... channels height width]."""

from functools import reduce
from operator import add
from typing import ClassVar

import numpy as np

from algrad.algebra.arraytype import Data, count, shape_of
from algrad.errors import ArgumentError
from algrad.nn.arguments import Sizes, check_axes, per_axis, whole_number
from algrad.nn.dense import affine
from algrad.nn.initialisers import Initialiser, he
from algrad.nn.layer import Layer
from algrad.nn.windows import padded, window_slices


class Convolution(Layer):
    _axes: ClassVar[tuple[str, ...]]
    groups = 1

    def __init__(
        self,
        n_in: int,
        n_out: int,
        size: Sizes,
        *,
        rng: np.random.Generator,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        bias: bool = True,
        init: Initialiser = he,
        groups: int = 1,
    ) -> None:
        rank, groups = len(self._axes), whole_number("groups", groups)
        if whole_number("n_in", n_in) % groups or whole_number("n_out", n_out) % groups:
            raise ArgumentError(f"{groups} groups must divide both {n_in} and {n_out} channels")
        self.weight: Data = init(rng, (n_out, n_in // groups, *per_axis("size", size, rank)))
        self.bias: Data = np.zeros(n_out, self.weight.dtype) if bias else None
        self.stride = per_axis("stride", stride, rank)
        self.dilation = per_axis("dilation", dilation, rank)
        if isinstance(padding, str) and padding not in ("same", "valid"):
            raise ArgumentError(f'padding is a number, "same" or "valid", not {padding!r}')
        if padding == "same" and max(self.stride) > 1:
            raise ArgumentError('padding="same" needs a stride of 1', "Give padding as a number.")
        padding = 0 if padding == "valid" else padding
        self.padding = (
            padding if isinstance(padding, str) else per_axis("padding", padding, rank, 0)
        )
        if groups > 1:
            self.groups = groups

    def __call__(self, x: Data) -> Data:
        n_out, n_in, *size = self.weight.shape
        check_axes(self, x, channels=n_in * self.groups, **dict.fromkeys(self._axes))
        pixels = padded(np.moveaxis(x, -1 - len(size), -1), self._margins(size), 0)
        cells = window_slices(pixels, size, self.stride, self.dilation)
        weight = np.moveaxis(self.weight, 1, -1).reshape(n_out, len(cells), n_in)
        if self.groups == 1:
            # With the channels last, each window is a row of one matrix product (im2col).
            y = affine(np.concatenate(cells, axis=-1), weight.reshape(n_out, -1), self.bias)
        else:
            y = _in_groups(cells, weight, self.groups)
            y = y if self.bias is None else y + self.bias
        return np.moveaxis(y, -1, -1 - len(size))

    def _margins(self, size: list[int]) -> list[tuple[int, int]]:
        if not isinstance(self.padding, str):
            return [(n, n) for n in self.padding]
        spans = [(n - 1) * step for n, step in zip(size, self.dilation)]
        return [(span // 2, span - span // 2) for span in spans]


def _in_groups(cells: list[Data], weight: Data, groups: int) -> Data:
    *places, _ = shape_of(cells[0])
    n_out, _, n_in = weight.shape
    if n_out == groups and n_in == 1:  # depthwise: each channel is only scaled, and never mixed
        return reduce(add, (cell * scales for cell, scales in zip(cells, weight[..., 0].T.copy())))
    rows = [np.moveaxis(cell.reshape(*places, groups, n_in), -2, 0) for cell in cells]
    tall = np.concatenate(rows, axis=-1).reshape(groups, count(tuple(places)), len(cells) * n_in)
    y = tall @ weight.reshape(groups, n_out // groups, -1).mT
    return np.moveaxis(y, 0, 1).reshape(*places, n_out)


class Conv1d(Convolution):
    """A 1-D convolution, from [... n_in length] to [... n_out new_length].

    :param n_in: the number of channels of the input.
    :param n_out: the number of channels of the output.
    :param size: the length of the window.
    :param rng: the `numpy.random.Generator` that draws the first weights.
    :param stride: the step from one window to the next.
    :param padding: the number of zeros to add at each end. "valid" means none, and "same" keeps the
        length, at a stride of 1.
    :param dilation: the step between the elements of a window.
    :param bias: whether to add a trained number to each channel of the output.
    :param init: a function of `(rng, shape)` that gives the first weights.
    :param groups: the channels are split into this many groups, which do not mix.

    >>> Conv1d(3, 8, 5, padding="same", rng=np.random.default_rng(0))(np.ones((2, 3, 40))).shape
    (2, 8, 40)
    """

    _axes = ("length",)
