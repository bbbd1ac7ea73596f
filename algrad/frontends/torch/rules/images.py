"""Convolution, pooling and resampling, in one to three dimensions."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np

from algrad.algebra.arraytype import FLOAT, INT, Data, count
from algrad.backends.plain import owner
from algrad.errors import ShapeError
from algrad.frontends.torch.context import as_value, cast, dry, require_one_dtype
from algrad.frontends.torch.rules.creation import filled, positions
from algrad.frontends.torch.rules.registry import Result, as_size, each, rule
from algrad.frontends.translation import windows
from algrad.shapes.constraints import at_most, divide_exactly, unify
from algrad.shapes.sizes import Dim, Size

Function = Callable[..., Data]


def _spatial(name: str) -> Callable[[Function], Function]:
    """Register `function(rank, batch, ...)` for each rank. The batch axis is optional."""

    def register(function: Function) -> Function:
        def call(rank: int, input: Data, *args: Data, **options: Data) -> Data:
            if input.ndim - rank not in (1, 2):
                title = name.format(rank).removeprefix("functional.")
                raise ShapeError(
                    f"{title} takes {rank + 2} axes, or {rank + 1} with no batch, "
                    f"but the input has {input.ndim}"
                )
            if input.ndim == rank + 2:
                return function(rank, input, *args, **options)
            y = function(rank, input[None], *args, **options)
            return y if y is NotImplemented else y[0]

        for rank in (1, 2, 3):
            layout: Result = "any layout" if "conv" in name else "like inputs"
            rule(name.format(rank), layout, fused=True)(partial(call, rank))
        return function

    return register


def _with_bias(y: Data, bias: Data) -> Data:
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


@_spatial("conv{}d")
def conv(
    rank: int,
    x: Data,
    weight: Data,
    bias: Data = None,
    stride: Data = 1,
    padding: Data = 0,
    dilation: Data = 1,
    groups: Dim = 1,
) -> Data:
    require_one_dtype("a convolution", x, weight)
    unify(weight.ndim, x.ndim, "the weight of this convolution needs {b} axes, but has {a}")
    dilations = each(dilation, rank)
    if padding == "same":
        extra = [(n - 1) * d for n, d in zip(weight.shape[2:], dilations)]
        widths = [(n // 2, n - n // 2) for n in extra]
    else:
        widths = [(n, n) for n in each(0 if padding == "valid" else padding, rank)]
    y = windows.convolve(windows.pad(x, widths), weight, each(stride, rank), dilations, groups)
    return _with_bias(y, bias)


@_spatial("conv_transpose{}d")
def conv_transpose(
    rank: int,
    x: Data,
    weight: Data,
    bias: Data = None,
    stride: Data = 1,
    padding: Data = 0,
    output_padding: Data = 0,
    groups: Dim = 1,
    dilation: Data = 1,
) -> Data:
    require_one_dtype("a convolution", x, weight)
    (batch, channels, *space), (n_in, n_out, *window) = x.shape, weight.shape
    unify(channels, n_in, "this convolution takes {b} channels, but the input has {a}")
    width = divide_exactly(n_in, groups, "{a} channels cannot form {b} groups")
    g, strides, dilations = owner(x, weight), each(stride, rank), each(dilation, rank)
    rows = g.moveaxis(g.reshape(x, (batch, groups, channels // groups, *space)), 2, -1)
    matrices = g.reshape(weight, (groups, *[1] * (rank - 1), width, n_out * count(window)))
    cells = g.reshape(g.matmul(rows, matrices), (batch, groups, *space, n_out, *window))
    cells = g.reshape(g.moveaxis(cells, 2 + rank, 2), (batch, groups * n_out, *space, *window))
    spans = zip(space, strides, window, dilations, each(output_padding, rank))
    sizes = tuple((n - 1) * s + (k - 1) * d + 1 + extra for n, s, k, d, extra in spans)
    y = windows.overlap_add(cells, sizes, strides, dilations)
    return _with_bias(windows.pad(y, [(-n, -n) for n in each(padding, rank)]), bias)


def _pool_windows(
    x: Data, rank: int, settings: tuple[Data, ...], ceil_mode: bool, fill: Data, beyond: Data
) -> Data:
    """The windows on one last axis. Padding is `fill`, and what `ceil_mode` adds is `beyond`."""
    kernel_size, stride, padding, dilation = settings
    sizes, strides, widths, dilations = (
        each(n, rank) for n in (kernel_size, stride or kernel_size, padding, dilation)
    )
    x = windows.pad(x, [(n, n) for n in widths], fill)
    if ceil_mode:  # a last window may hang over the edge, if it starts before the padding
        spans = zip(sizes, strides, widths, dilations)
        x = windows.pad(x, [(0, min(s - 1, (k - 1) * d - p)) for k, s, p, d in spans], beyond)
    if all(k == n for k, n in zip(sizes, x.shape[2:])):
        return owner(x).reshape(x, (*x.shape[:2], *[1] * rank, count(sizes)))
    cells = windows.windows(x, sizes, [int(s) for s in strides], dilations)
    return owner(cells).reshape(cells, (*cells.shape[:-rank], count(sizes)))


@_spatial("max_pool{}d")
def max_pool(
    rank: int,
    x: Data,
    kernel_size: Data,
    stride: Data = (),
    padding: Data = 0,
    dilation: Data = 1,
    ceil_mode: bool = False,
) -> Data:
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    settings = kernel_size, stride, padding, dilation
    return windows.first_maximum(_pool_windows(x, rank, settings, ceil_mode, lowest, lowest))


@_spatial("avg_pool{}d")
def avg_pool(
    rank: int,
    x: Data,
    kernel_size: Data,
    stride: Data = (),
    padding: Data = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Data = None,
) -> Data:
    settings = kernel_size, stride, padding, 1
    cells = _pool_windows(x, rank, settings, ceil_mode, 0, 0)
    if divisor_override or dry() or (count_include_pad and not ceil_mode):
        return np.sum(cells, -1) / (divisor_override or cells.shape[-1])
    ones = filled((1, 1, *x.shape[2:]), 1, x.dtype)
    counted = _pool_windows(ones, rank, settings, ceil_mode, int(count_include_pad), 0)
    return np.sum(cells, -1) / np.sum(counted, -1)


def _adaptive(rank: int, x: Data, output_size: Data, averages: bool) -> Data:
    for axis, places in enumerate(each(output_size, rank), 2):
        n = x.shape[axis]
        if places is None or places == n:
            continue
        rows = as_value(np.moveaxis(x, axis, -1))[..., None, :]
        if places == 1:
            y = np.mean(rows, -1) if averages else windows.first_maximum(rows)
        else:
            i, j, length = positions(places)[:, None], positions(n), cast(n, INT)
            inside = (j >= i * length // places) & (j < -(-(i + 1) * length // places))
            if averages:
                y = np.sum(np.where(inside, rows, 0), -1) / cast(np.sum(inside, -1), x.dtype)
            else:
                y = windows.first_maximum(np.where(inside, rows, -np.inf))
        x = np.moveaxis(y, -1, axis)
    return x


@_spatial("adaptive_avg_pool{}d")
@_spatial("functional.adaptive_avg_pool{}d")
def adaptive_avg_pool(rank: int, x: Data, output_size: Data) -> Data:
    return _adaptive(rank, x, output_size, averages=True)


@_spatial("functional._adaptive_max_pool{}d")
@_spatial("functional.adaptive_max_pool{}d")
def adaptive_max_pool(rank: int, x: Data, output_size: Data, return_indices: bool = False) -> Data:
    return _adaptive(rank, x, output_size, averages=False)


def _scaled(n: Dim, factor: Data) -> Dim:
    if isinstance(n, Size) and isinstance(factor, int | float):
        ratio = Fraction(factor).limit_denominator(1000)
        return as_size(n * ratio.numerator // ratio.denominator)
    return as_size(math.floor(n * factor))


def _taps(
    mode: str, n: Dim, places: Dim, step: Data, align_corners: bool
) -> list[tuple[Data, Data]]:
    """The positions that each new element is taken from, and their weights."""
    i = cast(positions(places), FLOAT)
    if mode.startswith("nearest"):  # PyTorch finds these in single precision
        single = np.dtype(np.float32)
        return [(np.floor(cast(i + 0.5 * (mode != "nearest"), single) * cast(step, single)), None)]
    if align_corners:
        source = i * cast((n - 1) / (places - 1) if places != 1 else 0.0, FLOAT)
    else:
        source = (i + 0.5) * cast(step, FLOAT) - 0.5
    if mode != "bicubic":
        source = np.maximum(source, 0)
    low = np.floor(source)
    t = source - low
    if mode != "bicubic":
        return [(low, 1 - t), (low + 1, t)]
    near = [(1.25 * d - 2.25) * d * d + 1 for d in (t, 1 - t)]
    far = [-0.75 * (((d - 5) * d + 8) * d - 4) for d in (t + 1, 2 - t)]
    return [(low - 1, far[0]), (low, near[0]), (low + 1, near[1]), (low + 2, far[1])]


@rule("functional.interpolate")
def interpolate(
    input: Data,
    size: Data = None,
    scale_factor: Data = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Data:
    rank = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}.get(mode, input.ndim - 2)
    if (size is None) == (scale_factor is None) or (antialias and not dry()):
        return NotImplemented
    at_most(3, input.ndim, "interpolate needs at least {a} axes, but the input has {b}")
    unify(input.ndim, rank + 2, f"{mode} interpolation needs {{b}} axes, but the input has {{a}}")
    factors = each(scale_factor, rank)
    sizes = tuple(map(_scaled, input.shape[2:], factors)) if size is None else each(size, rank)
    unify(len(sizes), rank, "interpolate has {a} sizes for {b} axes")
    if mode == "area":
        return _adaptive(rank, input, sizes, averages=True)
    y = input
    for axis, (n, places, factor) in enumerate(zip(input.shape[2:], sizes, factors), 2):
        at_most(1, places, "interpolate cannot give a size of {b}")
        if places == n and (mode == "nearest" or factor is None):
            continue
        step = n / places if factor is None or recompute_scale_factor else 1 / factor
        step = 0.5 if mode == "nearest" and places == 2 * n else step
        terms = []
        for source, weight in _taps(mode, n, places, step, bool(align_corners)):
            term = np.take(as_value(y), np.clip(cast(source, INT), 0, cast(n - 1, INT)), axis)
            trailing = [1] * (input.ndim - 1 - axis)
            terms.append(
                term if weight is None else term * cast(weight, y.dtype).reshape(-1, *trailing)
            )
        y = sum(terms[1:], terms[0])
    return y


@rule(result="contiguous")
def pixel_shuffle(input: Data, upscale_factor: int) -> Data:
    (*batch, channels, height, width), r = input.shape, upscale_factor
    channels = divide_exactly(
        channels, r * r, "pixel_shuffle needs a multiple of {b} channels, not {a}"
    )
    blocks = np.moveaxis(input.reshape(*batch, channels, r, r, height, width), (-4, -3), (-3, -1))
    return blocks.reshape(*batch, channels, height * r, width * r)


@rule(result="contiguous")
def pixel_unshuffle(input: Data, downscale_factor: int) -> Data:
    (*batch, channels, height, width), r = input.shape, downscale_factor
    down, across = (
        divide_exactly(n, r, "pixel_unshuffle needs a multiple of {b}, not {a}")
        for n in (height, width)
    )
    blocks = np.moveaxis(input.reshape(*batch, channels, down, r, across, r), (-3, -1), (-4, -3))
    return blocks.reshape(*batch, channels * r * r, down, across)


@rule(result="contiguous")
def im2col(input: Data, kernel_size: Data, dilation: Data, padding: Data, stride: Data) -> Data:
    x = windows.pad(input, [(n, n) for n in padding])
    cells = np.moveaxis(
        windows.windows(x, tuple(kernel_size), stride, dilation), (-2, -1), (-4, -3)
    )
    return np.reshape(
        cells, (*cells.shape[:-5], count(cells.shape[-5:-2]), count(cells.shape[-2:]))
    )


@rule(result="contiguous")
def col2im(
    input: Data, output_size: Data, kernel_size: Data, dilation: Data, padding: Data, stride: Data
) -> Data:
    sizes = tuple(n + 2 * p for n, p in zip(output_size, padding))
    places = [
        (n - (k - 1) * d - 1) // s + 1 for n, k, d, s in zip(sizes, kernel_size, dilation, stride)
    ]
    unify(input.shape[-1], count(places), "fold needs {b} blocks, but the input has {a}")
    channels = divide_exactly(
        input.shape[-2], count(kernel_size), "fold needs a multiple of {b} rows, not {a}"
    )
    cells = np.moveaxis(
        input.reshape(*input.shape[:-2], channels, *kernel_size, *places), (-4, -3), (-2, -1)
    )
    return windows.pad(
        windows.overlap_add(cells, sizes, stride, dilation), [(-p, -p) for p in padding]
    )
