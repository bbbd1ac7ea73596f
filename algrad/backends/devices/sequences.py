"""Rules along the last axis: cumulative results, sorting, convolution and Fourier transforms."""

from __future__ import annotations

from typing import TYPE_CHECKING

from algrad.algebra.arraytype import INT, Data, shape_of
from algrad.algebra.operations.accumulations import (
    Accumulation,
    Cumlogaddexp,
    Cummax,
    Cummin,
    Cumprod,
    Cumsum,
    Recurrence,
    backwards,
)
from algrad.algebra.operations.convolution import ChainConvolve, Convolve
from algrad.algebra.operations.fourier import Fft, Ifft, Irfft, Rfft
from algrad.algebra.operations.ordering import Argsort, Searchsorted, Sort, SortLike
from algrad.backends.devices.elementwise import Rules, evaluated
from algrad.backends.devices.indexing import segmented_cumsum
from algrad.backends.expansions import convolution

if TYPE_CHECKING:
    from algrad.backends.devices.algebra import Device


def _parallel_scan(g: Device, op: Accumulation, x: Data) -> Data:
    """Hillis and Steele's scan: after k passes, each element combines the 2**k that end at it."""
    combine, reach = getattr(g, op.ufunc.__name__), 1
    while reach < x.shape[-1]:
        x = g.concat([x[..., :reach], combine(x[..., :-reach], x[..., reach:])], -1)
        reach *= 2
    return x


def _sort_like(g: Device, op: SortLike, t: Data, keys: Data) -> Data:
    xp, keys = g.xp, g.real(keys)
    order = xp.argsort(keys, axis=-1)
    ordered = xp.take_along_axis(keys, order, axis=-1)
    if op.undo:
        return xp.take_along_axis(
            _mean_over_ties(g, t, ordered), xp.argsort(order, axis=-1), axis=-1
        )
    return _mean_over_ties(g, xp.take_along_axis(t, order, axis=-1), ordered)


def _mean_over_ties(g: Device, t: Data, ordered: Data) -> Data:
    """`t`, replaced by its mean over each run of equal elements in `ordered`."""
    ones = g.full(shape_of(t), 1, INT)
    so_far = g.divide(
        segmented_cumsum(g, ordered, t), g.astype(segmented_cumsum(g, ordered, ones), "f4")
    )
    to_come = backwards(g, segmented_cumsum(g, backwards(g, ordered), ones))
    return g.xp.take_along_axis(so_far, g.arange(shape_of(t)[-1]) + to_come - 1, axis=-1)


def _searchsorted(g: Device, op: Searchsorted, rows: Data, v: Data) -> Data:
    if rows.ndim == 1:
        return g.reshape(evaluated(g, op, rows, g.flat(v)), shape_of(v))
    places = [g.bind(op, rows[i, ...], v[i, ...]) for i in range(rows.shape[0])]
    return g.stack(places) if places else v


RULES: Rules = {
    **dict.fromkeys(
        (Cumsum, Cumprod, Recurrence, Sort, Argsort, Fft, Ifft, Rfft, Irfft), evaluated
    ),
    **dict.fromkeys((Cummax, Cummin, Cumlogaddexp), _parallel_scan),
    **dict.fromkeys((Convolve, ChainConvolve), convolution),
    SortLike: _sort_like,
    Searchsorted: _searchsorted,
}
