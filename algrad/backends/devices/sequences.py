"""Operations along the last axis: running results, sorting, convolution and Fourier transforms."""

from __future__ import annotations

from typing import TYPE_CHECKING

from algrad.algebra.arraytype import INT, Data, shape_of
from algrad.algebra.operations.accumulations import Accumulation, backwards
from algrad.algebra.operations.ordering import Searchsorted, SortLike
from algrad.backends.devices.elements import Form, evaluated
from algrad.backends.devices.moves import sums_of_runs
from algrad.backends.expansions import convolution

if TYPE_CHECKING:
    from algrad.backends.devices.algebra import Device


def _by_doubling(g: Device, op: Accumulation, x: Data) -> Data:
    """After k passes, each element has taken in the 2**k up to itself."""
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
        return xp.take_along_axis(_averaged(g, t, ordered), xp.argsort(order, axis=-1), axis=-1)
    return _averaged(g, xp.take_along_axis(t, order, axis=-1), ordered)


def _averaged(g: Device, t: Data, ordered: Data) -> Data:
    """`t` with its mean over each run of equal elements in `ordered`."""
    ones = g.full(shape_of(t), 1, INT)
    so_far = g.divide(sums_of_runs(g, ordered, t), g.astype(sums_of_runs(g, ordered, ones), "f4"))
    to_come = backwards(g, sums_of_runs(g, backwards(g, ordered), ones))
    return g.xp.take_along_axis(so_far, g.arange(shape_of(t)[-1]) + to_come - 1, axis=-1)


def _searchsorted(g: Device, op: Searchsorted, rows: Data, v: Data) -> Data:
    if rows.ndim == 1:
        return g.reshape(evaluated(g, op, rows, g.flat(v)), shape_of(v))
    places = [g.bind(op, rows[i, ...], v[i, ...]) for i in range(rows.shape[0])]
    return g.stack(places) if places else v


FORMS: dict[str, Form] = {
    **dict.fromkeys(("cumsum", "cumprod", "recurrence", "sort", "argsort"), evaluated),
    **dict.fromkeys(("fft", "ifft", "rfft", "irfft"), evaluated),
    **dict.fromkeys(("cummax", "cummin", "cumlogaddexp"), _by_doubling),
    **dict.fromkeys(("convolve", "chain_convolve"), convolution),
    "sort_like": _sort_like,
    "searchsorted": _searchsorted,
}
