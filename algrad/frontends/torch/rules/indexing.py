"""Indexing, gathers and scatters."""

from __future__ import annotations

import numpy as np

import algrad.numpy as anp
from algrad.algebra import views
from algrad.algebra.arraytype import Data, count, dtype_of, normal_axis
from algrad.algebra.dispatch import is_value
from algrad.algebra.indices import with_full_slices
from algrad.algebra.operations.indexing import Gather, Scatter
from algrad.backends.plain import owner
from algrad.errors import ArgumentError
from algrad.frontends.torch import layout
from algrad.frontends.torch.context import as_value, cast, dry, is_constant
from algrad.frontends.torch.rules.creation import positions
from algrad.frontends.torch.rules.registry import rule
from algrad.frontends.translation.windows import narrow
from algrad.shapes.constraints import at_most, unify, unknown_length
from algrad.shapes.sizes import Dim, Shape, Size


def _bound(x: Data, n: Dim) -> Data:
    if not is_value(x):
        return x
    return unknown_length(n) if dry() and not is_constant(x) else int(x)


def _entry(entry: Data) -> Data:
    if isinstance(entry, list | tuple | range):
        entry = owner(*entry).asarray(entry if len(entry) else np.zeros(0, int))
    if is_value(entry) and is_constant(entry):
        entry = np.asarray(entry)
    if isinstance(entry, np.ndarray) and not entry.shape and entry.dtype.kind != "b":
        return entry.item()
    return cast(entry, np.dtype(bool)) if getattr(entry, "dtype", None) == np.uint8 else entry


def _split_key(x: Data, key: Data) -> tuple[tuple[Data, ...], tuple[Data, ...] | None]:
    """A basic index and then an advanced one. Unlike NumPy, PyTorch applies integers first."""
    is_tuple = isinstance(key, tuple) or (
        isinstance(key, list)
        and any(e is None or isinstance(e, slice | list) or is_value(e) for e in key)
    )
    entries = with_full_slices([_entry(e) for e in (key if is_tuple else [key])], x.ndim)
    basic: list[Data] = []
    advanced: list[Data] = []
    for entry in entries:
        if isinstance(entry, slice):
            n = x.shape[sum(e is not None for e in basic)]
            if entry.step is not None and entry.step < 0:
                raise ArgumentError("PyTorch has no slices with a negative step", "Use flip.")
            basic.append(slice(_bound(entry.start, n), _bound(entry.stop, n), entry.step))
        elif entry is None or type(entry) is int or isinstance(entry, Size):
            basic.append(entry)
        elif entry is not ...:
            basic += [slice(None)] * (np.ndim(entry) if dtype_of(entry).kind == "b" else 1)
            advanced.append(entry)
        advanced += [slice(None)] * (entry is None or isinstance(entry, slice))
    return (*basic, ...), tuple(advanced) if any(type(e) is not slice for e in advanced) else None


def _basic(x: Data, key: tuple[Data, ...]) -> Data:
    return x if all(type(e) is slice and e == slice(None) for e in key[:-1]) else x[key]


@rule("__getitem__", "view", linted=True)
def getitem(input: Data, key: Data) -> Data:
    basic, advanced = _split_key(input, key)
    return input[basic] if advanced is None else _basic(input, basic)[advanced]


@rule("__setitem__", "plain", linted=True)
def setitem(input: Data, key: Data, value: Data) -> None:
    basic, advanced = _split_key(input, key)
    value = cast(value, input.dtype)
    if advanced is None:
        input[basic] = value
    else:
        _basic(input, basic)[advanced] = value


@rule()
def index_put(input: Data, indices: Data, values: Data, accumulate: bool = False) -> Data:
    y = as_value(input)
    views.assign(y, tuple(map(_entry, indices)), cast(values, y.dtype), accumulate)
    return y


def _integers(name: str, index: Data) -> Data:
    if index.dtype.kind != "i":
        raise ArgumentError(
            f"{name} needs integers, not {index.dtype}",
            "Convert them with .long(), or give the dtype in the spec, as in int64[batch seq].",
        )
    return index


def take(name: str, x: Data, axis: int, index: Data) -> Data:
    return owner(x, index).bind(Gather(axis), x, _integers(name, index))


@rule(result="contiguous", linted=True)
def embedding(
    weight: Data,
    indices: Data,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Data:
    if scale_grad_by_freq and not dry():
        return NotImplemented
    y = take("embedding", weight, 0, indices)
    if padding_idx < 0 or dry():
        return y
    return np.where((indices == padding_idx)[..., None], layout.detached(as_value(y)), y)


@rule(linted=True)
def index_select(input: Data, dim: int, index: Data) -> Data:
    at_most(index.ndim, 1, "index_select needs a vector of indices, but they have {a} axes")
    return take("index_select", input, normal_axis(dim, input.ndim), np.atleast_1d(index))


def _leading(name: str, x: Data, index: Data, but: int | None) -> Data:
    """The corner of `x` that `index` covers. PyTorch does not broadcast here."""
    unify(index.ndim, x.ndim, f"{name} needs an index with {{b}} axes, but it has {{a}}")
    for axis, (wanted, n) in enumerate(zip(index.shape, x.shape)):
        if axis != but and wanted != n:
            at_most(wanted, n, f"the index of {name} has size {{a}} on axis {axis}, beyond {{b}}")
            x = narrow(x, axis, 0, wanted)
    return x


def _key_along(index: Data, axis: int, shape: Shape) -> list[Data]:
    return [
        index if k == axis else positions(n).reshape(n, *[1] * (index.ndim - 1 - k))
        for k, n in enumerate(shape)
    ]


@rule(result="contiguous")
def gather(input: Data, dim: int, index: Data, *, sparse_grad: bool = False) -> Data:
    axis = normal_axis(dim, input.ndim)
    return picked(_leading("gather", input, index, axis), axis, index)


def picked(x: Data, axis: int, index: Data) -> Data:
    """From each row along `axis`, the elements that the same row of `index` names."""
    key = _key_along(_integers("an index", index), axis, x.shape)
    return owner(x, *key).bind(Gather(0), x, *key)


@rule(result="contiguous")
def take_along_dim(input: Data, indices: Data, dim: int | None = None) -> Data:
    return np.take_along_axis(input, indices.ravel() if dim is None else indices, dim)


@rule()
def scatter(
    input: Data,
    dim: int,
    index: Data,
    src: Data = None,
    *,
    value: Data = None,
    reduce: str | None = None,
) -> Data:
    if reduce not in (None, "add"):
        return NotImplemented
    axis, src = normal_axis(dim, input.ndim), cast(value if src is None else src, input.dtype)
    _leading("scatter", input, _integers("scatter", index), axis)
    src = _leading("scatter", src, index, None) if src.shape else src
    key = _key_along(index, axis, index.shape)
    return owner(input, src, *key).bind(Scatter(0, add=bool(reduce)), input, src, *key)


rule("scatter_add")(lambda input, dim, index, src: scatter(input, dim, index, src, reduce="add"))


def _written_along(x: Data, dim: int, index: Data, v: Data, add: bool) -> Data:
    op, v = Scatter(normal_axis(dim, x.ndim), add=add), cast(v, x.dtype)
    return owner(x, v, index).bind(op, x, v, _integers("an index", index))


rule("index_add")(
    lambda input, dim, index, source, alpha=1: _written_along(
        input, dim, index, alpha * source, True
    )
)
rule("index_copy")(
    lambda input, dim, index, source: _written_along(input, dim, index, source, False)
)
rule("index_fill")(lambda input, dim, index, value: _written_along(input, dim, index, value, False))
rule("take", "contiguous")(lambda input, index: np.take(input, index))
rule("argwhere", "any layout")(lambda input: np.argwhere(input))


@rule(result="any layout")
def nonzero(input: Data, *, as_tuple: bool = False) -> Data:
    return np.nonzero(input) if as_tuple else np.argwhere(input)


@rule(result="contiguous")
def masked_select(input: Data, mask: Data) -> Data:
    x, chosen = np.broadcast_arrays(input, mask)
    return owner(x, chosen).getitem(x, chosen)


@rule()
def masked_scatter(input: Data, mask: Data, source: Data) -> Data:
    mask = np.broadcast_to(mask, input.shape)
    places = np.maximum(np.cumsum(mask) - 1, 0).reshape(input.shape)
    return np.where(mask, np.take(source, places), input)


@rule(result="contiguous")
def one_hot(tensor: Data, num_classes: Dim = -1) -> Data:
    n = int(tensor.max()) + 1 if type(num_classes) is int and num_classes < 0 else num_classes
    return cast(_integers("one_hot", tensor)[..., None] == positions(n), np.dtype(np.int64))


@rule(result="contiguous")
def unique(
    input: Data,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Data:
    if dim is not None:
        return NotImplemented
    if (g := dry()) is None or is_constant(input):
        return anp.unique(input, return_inverse=return_inverse, return_counts=return_counts)
    places = g.arange(unknown_length(count(input.shape)))
    found = [np.take(np.sort(input, None), places)]
    found += [cast(input, places.dtype)] * return_inverse + [places] * return_counts
    return tuple(found) if len(found) > 1 else found[0]


@rule(result="contiguous")
def bucketize(input: Data, boundaries: Data, *, right: bool = False) -> Data:
    return np.searchsorted(boundaries, input, "right" if right else "left")


@rule()
def isin(
    elements: Data, test_elements: Data, *, assume_unique: bool = False, invert: bool = False
) -> Data:
    found = np.any(as_value(elements)[..., None] == np.ravel(test_elements), -1)
    return ~found if invert else found
