"""Views, and joining, cutting and repeating."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch

import algrad.numpy as anp
from algrad.algebra import views
from algrad.algebra.arraytype import Data, count, normal_axes, normal_axis
from algrad.algebra.indices import Span, whole
from algrad.algebra.operations.indexing import Slice
from algrad.backends.plain import owner
from algrad.errors import ShapeError, UnsupportedError
from algrad.frontends.torch import layout
from algrad.frontends.torch.context import as_value, cast, dry, is_constant, promoted
from algrad.frontends.torch.rules.creation import positions
from algrad.frontends.torch.rules.registry import as_size, axes_in, rule, sizes_in
from algrad.frontends.translation import windows
from algrad.shapes.constraints import (
    at_most,
    divide_exactly,
    is_negative,
    might_be_one,
    unify,
    unknown_length,
)
from algrad.shapes.sizes import Dim, Size, total

_MOST_ELEMENTS = 2**40  # a bound on a length that nothing else bounds


@rule(result="view", linted=True)
def view(input: Data, *sizes: Data, size: Data = None, dtype: Data = None) -> Data:
    if dtype is not None or (sizes and isinstance(sizes[0], torch.dtype)):
        return NotImplemented
    return layout.reshaped(input, sizes_in(sizes or [size]), must_view=True)


@rule(result="view", linted=True)
def reshape(input: Data, *sizes: Data, shape: Data = None) -> Data:
    return layout.reshaped(input, sizes_in(sizes or [shape]))


rule("view_as", "view", True)(lambda input, other: view(input, other.shape))
rule("reshape_as", "view", True)(lambda input, other: reshape(input, other.shape))


@rule("flatten ravel", "view", linted=True)
def flatten(input: Data, start_dim: int = 0, end_dim: int = -1) -> Data:
    shape = input.shape or (1,)
    start, stop = normal_axis(start_dim, len(shape)), normal_axis(end_dim, len(shape)) + 1
    return layout.reshaped(input, (*shape[:start], count(shape[start:stop]), *shape[stop:]))


@rule(result="view", linted=True)
def unflatten(input: Data, dim: int, sizes: Data) -> Data:
    axis = normal_axis(dim, input.ndim)
    shape = *input.shape[:axis], *sizes_in([sizes]), *input.shape[axis + 1 :]
    return layout.reshaped(input, shape)


@rule(result="view", linted=True)
def unsqueeze(input: Data, dim: int) -> Data:
    axis = normal_axis(dim, input.ndim + 1)
    return layout.reshaped(input, (*input.shape[:axis], 1, *input.shape[axis:]))


@rule(result="view", linted=True)
def squeeze(input: Data, *dims: Data, dim: Data = None) -> Data:
    """Unlike NumPy's, it leaves an axis alone whose size is not 1."""
    axes = normal_axes(axes_in(dims) if dims else dim, input.ndim) if input.shape else ()
    for axis in axes:
        might_be_one(input.shape[axis])
    return layout.reshaped(input, [n for i, n in enumerate(input.shape) if i not in axes or n != 1])


@rule(result="view", linted=True)
def permute(input: Data, *order: Data, dims: Data = None) -> Data:
    return np.transpose(input, axes_in(order or [dims]))


@rule("transpose swapdims swapaxes", "view", linted=True)
def transpose(input: Data, dim0: int, dim1: int) -> Data:
    return np.swapaxes(input, dim0, dim1) if input.shape else input


@rule(result="view", linted=True)
def t(input: Data) -> Data:
    at_most(input.ndim, 2, "t() takes at most {b} axes, but there are {a}")
    return input.T


rule(".T", "view", True)(lambda input: input.T)
rule(".mT", "view", True)(lambda input: input.mT)
rule(".mH .H adjoint", "view")(
    lambda input: input.mT.conj() if input.dtype.kind == "c" else input.mT
)
rule("movedim moveaxis", "view", True)(
    lambda input, source, destination: np.moveaxis(input, source, destination)
)
rule("diagonal", "view")(
    lambda input, offset=0, dim1=0, dim2=1: np.diagonal(input, offset, dim1, dim2)
)
rule("diag")(lambda input, diagonal=0: np.diag(input, diagonal))
rule("flip")(lambda input, *order, dims=None: np.flip(input, axes_in(order or [dims])))
rule("roll")(lambda input, shifts, dims=None: np.roll(input, shifts, dims))
rule("tile", "contiguous")(
    lambda input, *times, dims=None: anp.tile(input, sizes_in(times or [dims]))
)


@rule("expand broadcast_to", "view", linted=True)
def expand(input: Data, *sizes: Data, size: Data = None) -> Data:
    target = sizes_in(sizes or [size])
    at_most(input.ndim, len(target), "expand needs a size for each of {a} axes, but has {b}")
    old = (-1,) * (len(target) - input.ndim) + input.shape
    shape = tuple(m if type(n) is int and n == -1 else n for m, n in zip(old, target))
    if len(shape) == input.ndim and shape == input.shape:
        return input
    return anp.broadcast_to(_for_sizes(input, shape), shape)


def _for_sizes(x: Data, shape: Sequence[Dim]) -> Data:
    """`x` as a value of the dry run, if it is a constant that is to get named sizes."""
    g = dry()
    return g.constant(x.payload) if g and is_constant(x) and isinstance(count(shape), Size) else x


rule("expand_as", "view", True)(lambda input, other: expand(input, other.shape))


@rule(result="view")
def broadcast_tensors(*tensors: Data) -> Data:
    shape = anp.broadcast_shapes(*(x.shape for x in tensors))
    return tuple(expand(x, shape) for x in tensors)


@rule(result="view")
def meshgrid(*tensors: Data, indexing: str | None = None) -> Data:
    xs = tensors[0] if isinstance(tensors[0], tuple | list) else tensors
    return anp.meshgrid(*xs, indexing=indexing or "ij")


@rule(result="contiguous")
def repeat(input: Data, *times: Data, repeats: Data = None) -> Data:
    counts = sizes_in(times or [repeats])
    at_most(input.ndim, len(counts), "repeat needs a count for each of {a} axes, but has {b}")
    return anp.tile(input, counts)


@rule(result="contiguous")
def repeat_interleave(
    input: Data, repeats: Data, dim: int | None = None, *, output_size: Data = None
) -> Data:
    g = dry()
    if g is None or not hasattr(repeats, "algebra") or is_constant(repeats):
        return np.repeat(input, repeats, dim)
    length = unknown_length(_MOST_ELEMENTS) if output_size is None else output_size
    return np.take(input, g.arange(length), dim)


@rule("cat concat concatenate", linted=True)
def cat(tensors: Data, dim: int = 0) -> Data:
    # An empty vector joins anything, as the first state of a cache often does.
    xs = [x for x in tensors if not (x.ndim == 1 and type(x.size) is int and x.size == 0)]
    return np.concatenate(promoted(*(xs or tensors)), dim if xs else 0)


rule("stack", linted=True)(lambda tensors, dim=0: np.stack(promoted(*tensors), dim))
rule("hstack")(lambda tensors: np.hstack(promoted(*tensors)))
rule("vstack row_stack")(lambda tensors: np.vstack(promoted(*tensors)))
rule("column_stack")(lambda tensors: np.column_stack(promoted(*tensors)))


def _part(x: Data, axis: int, start: Dim, length: Dim) -> Data:
    """A view of positions that are known to be in range."""
    index = list(whole(x.shape))
    index[axis] = Span(start, 1, length)
    return views.as_view(views.Sliced, x, tuple(index), x.algebra.bind(Slice(tuple(index)), x))


@rule(result="view", linted=True)
def narrow(input: Data, dim: int, start: Data, length: Data) -> Data:
    axis, start, length = normal_axis(dim, input.ndim), as_size(start), as_size(length)
    start = start + input.shape[axis] if is_negative(start) else start
    at_most(start + length, input.shape[axis], "narrow reaches {a} on an axis of size {b}")
    return _part(input, axis, start, length)


@rule(result="view", linted=True)
def select(input: Data, dim: int, index: Data) -> Data:
    return input[(*[slice(None)] * normal_axis(dim, input.ndim), index, ...)]


@rule(result="view")
def unbind(input: Data, dim: int = 0) -> Data:
    return tuple(select(input, dim, i) for i in range(input.shape[normal_axis(dim, input.ndim)]))


@rule("split split_with_sizes unsafe_split", "view")
def split(input: Data, split_size: Data, dim: int = 0) -> Data:
    axis = normal_axis(dim, input.ndim)
    n = input.shape[axis]
    if isinstance(split_size, tuple | list):
        lengths = list(map(as_size, split_size))
        unify(total(lengths), n, "the parts of split add up to {a}, but the axis has {b}")
    else:
        length = as_size(split_size)
        parts = 1 if n == length else max(int(-(-n // length)), 1)
        lengths = [length] * (parts - 1) + [n - length * (parts - 1)]
    starts = accumulate(lengths, initial=0)
    return tuple(_part(input, axis, start, length) for start, length in zip(starts, lengths))


@rule("chunk unsafe_chunk", "view")
def chunk(input: Data, chunks: Data, dim: int = 0) -> Data:
    n, chunks = input.shape[normal_axis(dim, input.ndim)], int(chunks)
    length = -(-n // chunks)
    if not isinstance(n, Size):
        return split(input, length, dim)
    last = n - length * (chunks - 1)
    if is_negative(last - 1):
        return split(input, length, dim)
    return split(input, [length] * (chunks - 1) + [last], dim)


@rule(result="view")
def tensor_split(input: Data, sections: Data, dim: int = 0) -> Data:
    return tuple(
        np.array_split(input, sections.tolist() if hasattr(sections, "tolist") else sections, dim)
    )


@rule()
def glu(input: Data, dim: int = -1) -> Data:
    half = divide_exactly(input.shape[dim], 2, "glu halves an axis, but its size is {a}")
    a, b = split(input, [half, half], dim)
    return a * owner(b).sigmoid(b)


@rule(result="view")
def unfold(input: Data, dimension: int, size: Data, step: int) -> Data:
    axis = normal_axis(dimension, input.ndim)

    def read(x: Data) -> Data:
        cells = windows.windows(np.moveaxis(x, axis, -1), (size,), (int(step),), (1,))
        return as_value(np.moveaxis(cells, -2, axis))

    return views.read_only_view(input, read)


@rule()
def as_strided(input: Data, *settings: Data, **options: Data) -> Data:
    if not dry() and input.origin is not views.CONTIGUOUS:
        raise UnsupportedError("as_strided reads the memory around a view", "Call .clone() first.")
    return NotImplemented


def _triangle(x: Data, diagonal: Data, lower: bool) -> Data:
    at_most(2, x.ndim, "a triangle needs {a} axes, but there are {b}")
    gap = positions(x.shape[-1]) - positions(x.shape[-2])[:, None]
    edge = cast(diagonal, gap.dtype)
    return owner(x, gap, edge).where(gap <= edge if lower else gap >= edge, x, x.dtype.type(0))


rule("tril")(lambda input, diagonal=0: _triangle(input, diagonal, True))
rule("triu")(lambda input, diagonal=0: _triangle(input, diagonal, False))


@rule()
def diag_embed(input: Data) -> Data:
    steps = positions(input.shape[-1])
    return np.where(steps[:, None] == steps, input[..., None, :], input.dtype.type(0))


@rule("pad")
def pad(input: Data, pad: Data, mode: str = "constant", value: Data = None) -> Data:
    sizes = sizes_in([pad])
    if len(sizes) % 2 or len(sizes) > 2 * input.ndim:
        raise ShapeError(f"{len(sizes)} widths cannot pad both ends of {input.ndim} axes or fewer")
    widths = list(zip(sizes[::2], sizes[1::2]))[::-1]
    if mode == "constant":
        return windows.pad(input, widths, value or 0)
    for axis, (before, after) in enumerate(widths, input.ndim - len(widths)):
        n = input.shape[axis]
        for width in (before, after) if mode != "replicate" else ():
            at_most(
                width + (mode == "reflect"),
                n,
                f"padding by {mode} needs a size of {{a}}, not {{b}}",
            )
        i = positions(n + before + after) - cast(before, np.dtype(int))
        last = cast(n - 1, i.dtype)
        if mode == "circular":
            i = i % (last + 1)
        else:
            i = last - abs(last - abs(i)) if mode == "reflect" else np.clip(i, 0, last)
        input = np.take(input, i, axis)
    return input


rule("constant_pad_nd")(lambda input, widths, value=0: pad(input, widths, value=value))


@rule(result="view")
def view_as_real(input: Data) -> Data:
    return views.read_only_view(input, lambda z: as_value(np.stack([z.real, z.imag], -1)))


@rule(result="view")
def view_as_complex(input: Data) -> Data:
    unify(input.shape[-1], 2, "view_as_complex needs a last axis of {b}, not {a}")
    return views.read_only_view(input, lambda x: x[..., 0] + 1j * x[..., 1])


@rule()
def diff(input: Data, n: int = 1, dim: int = -1, prepend: Data = None, append: Data = None) -> Data:
    return np.diff(cat([x for x in (prepend, input, append) if x is not None], dim), n, dim)


rule("atleast_1d", "view")(lambda input: np.atleast_1d(input))
rule("atleast_2d", "view")(lambda input: np.atleast_2d(input))
