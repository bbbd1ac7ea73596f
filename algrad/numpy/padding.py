"""Extending an array beyond its edges, and the windows that slide over it."""

from __future__ import annotations

import numpy as np

from algrad.algebra import views
from algrad.algebra.arrays import as_shape
from algrad.algebra.arraytype import Axes, Data, normal_axis, shape_of
from algrad.errors import ArgumentError
from algrad.numpy.creation import linspace
from algrad.numpy.joining import concatenate
from algrad.numpy.layout import broadcast_to, flip
from algrad.numpy.operands import (
    ShapeLike,
    cast,
    index_axis,
    iota,
    lift_for_size,
    operand,
    owner,
    require_option,
)
from algrad.numpy.registry import implements
from algrad.shapes.constraints import at_most
from algrad.shapes.sizes import Dim, Size

_STATISTICS = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
# Each mode's keyword, and its default.
_KEYWORDS: dict[str, dict[str, Data]] = {
    "constant": {"constant_values": 0},
    "empty": {},
    "edge": {},
    "wrap": {},
    "linear_ramp": {"end_values": 0},
    "reflect": {"reflect_type": "even"},
    "symmetric": {"reflect_type": "even"},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
}


@implements(np.pad, creates=True)
def pad(array: Data, pad_width: Data, mode: str = "constant", **kwargs: Data) -> Data:
    """`array` with more elements before and after each axis, made as `mode` says."""
    require_option("numpy.pad", "mode", mode, *_KEYWORDS)
    if surplus := kwargs.keys() - _KEYWORDS[mode].keys():
        raise ArgumentError(f"pad's mode {mode!r} does not take {', '.join(surplus)}")
    x, (setting,) = operand(array), (_KEYWORDS[mode] | kwargs).values() or [0]
    if isinstance(pad_width, dict):
        given = {normal_axis(axis, x.ndim): _pairs(w, 1)[0] for axis, w in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(x.ndim)]
    for axis, (widths, settings) in enumerate(
        zip(_pairs(pad_width, x.ndim), _pairs(setting, x.ndim))
    ):
        before, after = as_shape(widths)
        parts = [x]
        if before != 0:
            parts.insert(
                0, flip(_padding_after(flip(x, axis), axis, before, mode, settings[0]), axis)
            )
        if after != 0:
            parts.append(_padding_after(x, axis, after, mode, settings[1]))
        x = concatenate(parts, axis) if len(parts) > 1 else x
    return x


def _pairs(given: Data, rank: int) -> list[list[Data]]:
    """A setting for both ends of each axis, from one for all, for each end, or for each axis."""

    def spread(x: Data, n: int) -> list[Data]:
        items = list(x) if isinstance(x, list | tuple) or shape_of(x) else [x]
        if len(items) not in (1, n):
            raise ArgumentError(f"pad needs 1 or {n} entries in {x}")
        return items * n if len(items) == 1 else items

    nested = getattr(given, "ndim", 0) > 1 or (
        isinstance(given, list | tuple) and any(np.iterable(x) for x in given)
    )
    return [spread(pair, 2) for pair in spread(given if nested else [given], rank)]


def _padding_after(x: Data, axis: int, width: Dim, mode: str, setting: Data) -> Data:
    """The `width` elements that follow the end of an axis."""
    at_most(0, width, "pad cannot add {b} elements")
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode in ("constant", "empty"):
        return broadcast_to(cast(operand(setting), x.dtype), shape)
    at_most(1, x.shape[axis], f"pad's mode {mode!r} cannot extend an axis of size {{b}}")
    if mode == "edge":
        return broadcast_to(index_axis(x, axis, slice(-1, None)), shape)
    if mode == "linear_ramp":
        return flip(
            linspace(setting, index_axis(x, axis, -1), width, False, False, x.dtype, axis), axis
        )
    if mode in _STATISTICS:
        near = x if setting is None else index_axis(flip(x, axis), axis, slice(setting))
        y = _STATISTICS[mode](near, axis, keepdims=True)  # type: ignore[operator]
        return broadcast_to(cast(np.rint(y) if x.dtype.kind in "iu" else y, x.dtype), shape)
    return _periodic_padding(x, axis, width, mode, setting)


def _periodic_padding(x: Data, axis: int, width: Dim, mode: str, reflect_type: str) -> Data:
    n, cycle = x.shape[axis], x
    if mode != "wrap":
        require_option("numpy.pad", "reflect_type", reflect_type, "even", "odd")
        skip = int(mode == "reflect" and n != 1)
        parts = [index_axis(y, axis, slice(skip, None)) for y in (flip(x, axis), x)]
        fits = isinstance(n - width, int) and width <= n - skip
        if reflect_type == "odd":
            at_most(width, n - skip, "an odd reflection reaches {b} elements, not {a}")
            return 2 * index_axis(x, axis, slice(-1, None)) - index_axis(
                parts[0], axis, slice(width)
            )
        cycle = parts[0] if fits else concatenate(parts, axis)
    period = cycle.shape[axis]
    if isinstance(period, Size) or isinstance(width, Size) or width > period:
        return index_axis(cycle, axis, lift_for_size(iota(width, x), period) % period)
    return index_axis(cycle, axis, slice(width))


@implements(np.lib.stride_tricks.sliding_window_view, view=True)
def sliding_window_view(
    x: Data,
    window_shape: ShapeLike,
    axis: Axes = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Data:
    """A read-only view of every window; the windows' axes come last."""
    require_option("sliding_window_view", "writeable", writeable, False)
    array, widths = operand(x), as_shape(window_shape)
    axes = range(array.ndim) if axis is None else np.ravel(axis).tolist()
    if len(axes) != len(widths):
        raise ArgumentError(f"a window has {len(widths)} sizes, but slides along {len(axes)} axes")

    def windows(y: Data) -> Data:
        for width, i in zip(widths, (normal_axis(i, array.ndim) for i in axes)):
            at_most(0, width, "a window cannot have the size {b}")
            at_most(width, y.shape[i], "a window of {a} does not fit an axis of {b}")
            places = iota(y.shape[i] - width + 1, y)[:, None] + iota(width, y)
            y = owner(y).moveaxis(index_axis(y, i, places), i + 1, -1)
        return y

    return views.read_only_view(array, windows)
