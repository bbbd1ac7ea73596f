"""Reductions, running sums, softmax and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import Data, count, normal_axes, normal_axis
from algrad.backends.plain import owner
from algrad.errors import ArgumentError
from algrad.frontends.torch.context import as_value, cast, dry, floating, numpy_dtype, promoted
from algrad.frontends.torch.rules.registry import as_size, named_results, rule
from algrad.frontends.translation.windows import narrow
from algrad.scipy import special
from algrad.shapes.constraints import at_most, larger


def _axes(x: Data, dim: Data) -> tuple[int, ...]:
    """An empty list of axes means all of them, and a scalar accepts 0 and -1."""
    return normal_axes(None if dim in ((), []) or not x.shape else dim, x.ndim)


def _typed(x: Data, dtype: Data) -> Data:
    if dtype is not None:
        return cast(x, numpy_dtype(dtype))
    return cast(x, np.dtype(np.int64)) if x.dtype.kind == "u" else x


def _reduction(function: Callable[..., Data]) -> Callable[..., Data]:
    def reduce(input: Data, dim: Data = None, keepdim: bool = False, *, dtype: Data = None) -> Data:
        return function(_typed(input, dtype), _axes(input, dim), keepdims=keepdim)

    return reduce


def _mean(x: Data, axes: tuple[int, ...], keepdims: bool) -> Data:
    if x.dtype.kind not in "fc":
        raise ArgumentError(f"mean needs floating numbers, not {x.dtype}", "Use .float().mean().")
    return np.mean(x, axes, keepdims=keepdims)


for _names, _function in {
    "sum": np.sum,
    "prod": np.prod,
    "mean": _mean,
    "amax": np.max,
    "amin": np.min,
    "all": np.all,
    "any": np.any,
    "nansum": np.nansum,
    "nanmean": np.nanmean,
    "count_nonzero": np.count_nonzero,
    "logsumexp special_logsumexp": lambda x, axes, keepdims: special.logsumexp(
        floating(x), axes, keepdims=keepdims
    ),
}.items():
    rule(_names, linted=True)(_reduction(_function))  # type: ignore[arg-type]

rule("argmax", linted=True)(
    lambda input, dim=None, keepdim=False: np.argmax(input, dim, keepdims=keepdim)
)
rule("argmin", linted=True)(
    lambda input, dim=None, keepdim=False: np.argmin(input, dim, keepdims=keepdim)
)
rule("cumsum")(
    lambda input, dim, dtype=None: np.cumsum(
        _typed(input, dtype), dim, dtype and numpy_dtype(dtype)
    )
)
rule("cumprod")(
    lambda input, dim, dtype=None: np.cumprod(
        _typed(input, dtype), dim, dtype and numpy_dtype(dtype)
    )
)


def _extreme(name: str) -> Callable[..., Data]:
    def extreme(input: Data, dim: Data = None, keepdim: bool = False, other: Data = None) -> Data:
        if other is not None or hasattr(dim, "algebra"):
            return getattr(np, f"{name}imum")(*promoted(input, dim if other is None else other))
        if dim is None:
            return getattr(np, name)(input)
        best = getattr(np, name)(input, dim, keepdims=keepdim)
        index = getattr(np, f"arg{name}")(input, dim, keepdims=True)
        if input.dtype.kind == "f" and not dry():  # the first of several ties gets the whole slope
            best = np.take_along_axis(input, index, dim).reshape(best.shape)
        return named_results(name, best, index.reshape(best.shape))

    return extreme


rule("max", linted=True)(_extreme("max"))
rule("min", linted=True)(_extreme("min"))


@rule(linted=True)
def var(
    input: Data,
    dim: Data = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: Data = None,
) -> Data:
    dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
    axes = _axes(input, dim)
    correction = int(unbiased is not False) if correction is None else correction
    centred = input - np.mean(input, axes, keepdims=True)
    squares = np.square(abs(centred) if input.dtype.kind == "c" else centred)
    n = count(input.shape[axis] for axis in axes)
    return np.sum(squares, axes, keepdims=keepdim) / larger(n - correction, 0)


@rule(linted=True)
def std(input: Data, *settings: Data, **options: Data) -> Data:
    return _root(var(input, *settings, **options))


def _root(x: Data, p: float = 2) -> Data:
    """The `p`th root, with PyTorch's slope of 0 at 0."""
    if dry():
        return x ** (1 / p)
    is_zero = x == 0
    return np.where(is_zero, x.dtype.type(0), np.where(is_zero, x.dtype.type(1), x) ** (1 / p))


@rule(linted=True)
def linalg_vector_norm(
    x: Data, ord: Data = 2, dim: Data = None, keepdim: bool = False, *, dtype: Data = None
) -> Data:
    x, axes = _typed(x, dtype), _axes(x, dim)
    if ord == 2:
        return np.linalg.vector_norm(x, axis=axes, keepdims=keepdim)
    if ord in (0, 1, math.inf, -math.inf):
        return cast(np.linalg.vector_norm(x, axis=axes, keepdims=keepdim, ord=ord), abs(x).dtype)
    return _root(np.sum(abs(x) ** ord, axes, keepdims=keepdim), ord)


@rule(linted=True)
def norm(
    input: Data, p: Data = "fro", dim: Data = None, keepdim: bool = False, dtype: Data = None
) -> Data:
    if p == "nuc":
        return NotImplemented
    return linalg_vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


@rule(linted=True)
def linalg_norm(
    input: Data, ord: Data = None, dim: Data = None, keepdim: bool = False, *, dtype: Data = None
) -> Data:
    if ord is None or len(_axes(input, dim)) == 1:
        return norm(input, ord, dim, keepdim, dtype)
    return np.linalg.norm(_typed(input, dtype), ord, _axes(input, dim), keepdim)


def _shifted(x: Data, dim: int) -> Data:
    top = np.max(x, _axes(x, dim), keepdims=True)
    return x - owner(top).stop_gradient(top)


@rule("softmax special_softmax", "contiguous")
def softmax(input: Data, dim: int, dtype: Data = None) -> Data:
    weights = np.exp(_shifted(_typed(input, dtype), dim))
    return weights / np.sum(weights, _axes(input, dim), keepdims=True)


@rule("log_softmax special_log_softmax", "contiguous")
def log_softmax(input: Data, dim: int, dtype: Data = None) -> Data:
    shifted = _shifted(_typed(input, dtype), dim)
    return shifted - np.log(np.sum(np.exp(shifted), _axes(input, dim), keepdims=True))


@rule()
def argsort(input: Data, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Data:
    if not descending:
        return np.argsort(input, dim, stable=True)
    # Sorting the reversed array and reversing the result keeps ties in their order.
    order = as_value(np.flip(np.argsort(np.flip(input, dim), dim, stable=True), dim))
    return cast(input.shape[dim] - 1, order.dtype) - order


@rule()
def sort(input: Data, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Data:
    order = argsort(input, dim, descending)
    return named_results("sort", np.take_along_axis(input, order, dim), order)


@rule()
def topk(input: Data, k: Data, dim: int = -1, largest: bool = True, sorted: bool = True) -> Data:
    axis, k = normal_axis(dim, input.ndim), as_size(k)
    at_most(k, input.shape[axis], "topk takes {a} elements from an axis of {b}")
    order = narrow(argsort(input, dim, largest), axis, 0, k)
    return named_results("topk", np.take_along_axis(input, order, axis), order)
