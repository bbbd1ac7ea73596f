"""Sliding windows, over the axes just before an array's last, which holds its channels."""

from collections.abc import Sequence
from itertools import product

from algrad.algebra.arraytype import Data, result_dtype, shape_of
from algrad.backends.plain import owner
from algrad.shapes.constraints import at_most


def padded(pixels: Data, margins: Sequence[tuple[int, int]], fill: float) -> Data:
    """`margins` has, for each axis, how much to add before and after."""
    if not any(map(any, margins)):
        return pixels
    g, shape, first = owner(pixels), shape_of(pixels), -1 - len(margins)
    sizes = [n + sum(extra) for n, extra in zip(shape[first:], margins)]
    inside = [slice(before, before + n) for n, (before, _) in zip(shape[first:], margins)]
    canvas = g.full((*shape[:first], *sizes, shape[-1]), fill, result_dtype(pixels, fill))
    return g.setitem(canvas, (..., *inside, slice(None)), pixels)


def output_size(length: Data, window: int, stride: int) -> Data:
    """The number of positions at which a window fits along an axis."""
    at_most(window, length, "a window that spans {a} pixels does not fit in an image of {b}")
    return (length - window) // stride + 1


def window_slices(
    pixels: Data, size: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> list[Data]:
    """For each cell of the window, the pixels that pass under it as the window slides."""

    def along(length: Data, n: int, step: int, gap: int) -> list[slice]:
        span = (n - 1) * gap + 1
        travel = (output_size(length, span, step) - 1) * step
        return [slice(i, i + travel + 1, step) for i in range(0, span, gap)]

    axes = map(along, shape_of(pixels)[-1 - len(size) : -1], size, stride, dilation)
    return [pixels[(..., *cell, slice(None))] for cell in product(*axes)]
