"""Making tensors. Options such as `device` and `requires_grad` say nothing of the contents."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

import algrad.numpy
from algrad.algebra.arraytype import Data, DType, count, dtype_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.layout import Broadcast
from algrad.backends.plain import owner
from algrad.frontends.torch import layout
from algrad.frontends.torch.arguments import leaves
from algrad.frontends.torch.context import (
    LARGEST_CONSTANT,
    as_value,
    cast,
    common_dtype,
    default_float,
    drawn,
    dry,
    numpy_dtype,
)
from algrad.frontends.torch.rules.attributes import to
from algrad.frontends.torch.rules.registry import as_size, rule, sizes_in
from algrad.numpy.operands import algebra_for_constant, iota
from algrad.shapes.constraints import at_most, larger
from algrad.shapes.sizes import Dim, Shape, Size


def _dtype(given: Data, default: DType | None = None) -> DType:
    return (
        numpy_dtype(given) if given is not None else default_float() if default is None else default
    )


def filled(shape: Shape, fill: Data, dtype: DType) -> Data:
    for n in shape:
        at_most(0, n, "a size cannot be negative, but one is {b}")
    size, fill = count(shape), cast(fill, dtype)
    g = dry() if isinstance(size, Size) or size > LARGEST_CONSTANT else None
    y = (g or algebra_for_constant(sizes=shape)).bind(Broadcast(shape), fill)
    return y if is_value(y) else np.array(y)


def positions(n: Dim) -> Data:
    """`arange(n)`, as a value."""
    g = dry() if isinstance(n, Size) or n > LARGEST_CONSTANT else None
    return as_value(g.arange(n) if g else iota(n))


def _register(name: str, make: Callable[[Shape, DType], Data]) -> None:
    def new(*sizes: Data, size: Data = None, dtype: Data = None, **_: Data) -> Data:
        return make(sizes_in(sizes or [size]), _dtype(dtype))

    def like(input: Data, *, dtype: Data = None, **_: Data) -> Data:
        return make(input.shape, _dtype(dtype, input.dtype))

    def method(input: Data, *sizes: Data, size: Data = None, dtype: Data = None, **_: Data) -> Data:
        return make(sizes_in(sizes or [size]), _dtype(dtype, input.dtype))

    rule(name, "contiguous")(new)
    rule(f"{name}_like")(like)
    rule(f"new_{name}", "contiguous")(method)


_register("zeros", lambda shape, dtype: filled(shape, 0, dtype))
_register("empty", lambda shape, dtype: filled(shape, 0, dtype))
_register("ones", lambda shape, dtype: filled(shape, 1, dtype))
_register("rand", drawn)
_register("randn", drawn)


@rule(result="contiguous")
def full(size: Data, fill_value: Data, *, dtype: Data = None, **_: Data) -> Data:
    return filled(sizes_in([size]), fill_value, _dtype(dtype, common_dtype(fill_value)))


@rule()
def full_like(input: Data, fill_value: Data, *, dtype: Data = None, **_: Data) -> Data:
    return filled(input.shape, fill_value, _dtype(dtype, input.dtype))


@rule(result="contiguous")
def new_full(input: Data, size: Data, fill_value: Data, *, dtype: Data = None, **_: Data) -> Data:
    return filled(sizes_in([size]), fill_value, _dtype(dtype, input.dtype))


@rule(result="contiguous")
def new(input: Data, *given: Data) -> Data:
    if len(given) == 1 and isinstance(given[0], list):
        return cast(tensor(given[0]), input.dtype)
    return filled(sizes_in(given or [0]), 0, input.dtype)


rule("fill")(lambda input, value: filled(input.shape, value, input.dtype))
rule("zero")(lambda input: filled(input.shape, 0, input.dtype))


@rule("tensor scalar_tensor", "contiguous")
def tensor(data: Data, dtype: Data = None, **_: Data) -> Data:
    numbers = leaves(data, lambda x: True)
    if not all(hasattr(x, "dtype") or isinstance(x, int | float | complex) for x in numbers):
        data = numbers = list(data)  # such as a range
    wanted = _dtype(dtype, common_dtype(*numbers) if numbers else None)
    if not any(hasattr(x, "weak") for x in numbers):
        return np.array(data, wanted)

    def stacked(x: Data) -> Data:
        if not isinstance(x, list | tuple):
            return cast(layout.detached(x) if is_value(x) else x, wanted)
        items = list(map(stacked, x))
        return owner(*items).stack(items)

    return stacked(data)


@rule("as_tensor asarray", "view")
def as_tensor(data: Data, dtype: Data = None, device: Data = None) -> Data:
    return (
        to(data, dtype)
        if is_value(data)
        else layout.marked_contiguous(as_value(tensor(data, dtype)))
    )


@rule(result="contiguous")
def new_tensor(input: Data, data: Data, *, dtype: Data = None, **_: Data) -> Data:
    return cast(tensor(data, dtype or float), _dtype(dtype, input.dtype))


@rule(result="contiguous")
def arange(
    start: Data = 0, end: Data = None, step: Data = 1, *, dtype: Data = None, **_: Data
) -> Data:
    start, end = (0, start) if end is None else (start, end)
    bounds = [x.item() if is_value(x) else x for x in (start, end, step)]
    wanted = _dtype(dtype, common_dtype(*bounds))
    start, end, step = (int(x) if type(x) is float and x.is_integer() else x for x in bounds)
    if all(dtype_of(x).kind == "i" for x in (start, end, step)):
        n = larger(-((start - end) // step), 0)
    else:
        n = max(math.ceil(float(end - start) / float(step)), 0)
    y = positions(n)
    y = y if type(step) is int and step == 1 else y * cast(step, dtype_of(step))
    return cast(
        y if type(start) is int and start == 0 else y + cast(start, dtype_of(start)), wanted
    )


@rule(result="contiguous")
def linspace(start: Data, end: Data, steps: Data, *, dtype: Data = None, **_: Data) -> Data:
    n, dtype = as_size(steps), _dtype(dtype)
    start, end = (cast(x, np.dtype(float)) for x in (start, end))
    return cast(algrad.numpy.linspace(start, end, n), dtype)


@rule(result="contiguous")
def eye(n: Data, m: Data = None, *, dtype: Data = None, **_: Data) -> Data:
    return cast(positions(n)[:, None] == positions(n if m is None else m), _dtype(dtype))


@rule(result="contiguous")
def randint(*given: Data, size: Data = None, dtype: Data = int, **_: Data) -> Data:
    return drawn(sizes_in([given[-1] if size is None else size]), _dtype(dtype))


@rule(result="contiguous")
def randperm(n: Data, *, dtype: Data = int, **_: Data) -> Data:
    return drawn((as_size(n),), _dtype(dtype))


@rule("uniform normal_ bernoulli_ random exponential cauchy geometric log_normal randint_like")
def redrawn(input: Data, *settings: Data, **options: Data) -> Data:
    return drawn(input.shape, input.dtype)


@rule("bernoulli poisson _standard_gamma _sample_dirichlet")
def drawn_with(input: Data, *settings: Data, **options: Data) -> Data:
    return input * drawn(input.shape, input.dtype)


@rule()
def normal(mean: Data = 0.0, std: Data = 1.0, size: Data = None, **_: Data) -> Data:
    if size is not None:
        return drawn(sizes_in([size]), default_float())
    y = mean + std
    return y * drawn(y.shape, y.dtype)


@rule(result="contiguous")
def multinomial(input: Data, num_samples: Data, replacement: bool = False, **_: Data) -> Data:
    best = np.argmax(input, -1, keepdims=True)
    return best + drawn((*input.shape[:-1], as_size(num_samples)), best.dtype)
