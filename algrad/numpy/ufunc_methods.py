"""A ufunc's keywords, and its methods: `reduce`, `accumulate`, `reduceat`, `outer` and `at`."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from algrad.algebra import views
from algrad.algebra.arraytype import Axes, Data, dtype_of, is_weak, normal_axis, sample, type_of
from algrad.algebra.dispatch import Handle, is_value
from algrad.algebra.operation import Args, Operation
from algrad.algebra.operations import accumulations
from algrad.algebra.subscripts import entries_of
from algrad.errors import UnsupportedError
from algrad.numpy import missing, reductions
from algrad.numpy.layout import broadcast_to
from algrad.numpy.operands import (
    Casting,
    DTypeArg,
    cast,
    concrete,
    index_axis,
    operand,
    owner,
    require_option,
    weak_operand,
)
from algrad.numpy.registry import DEFAULT_ADVICE, UFUNCS, untracked, write_into
from algrad.shapes.constraints import at_most

_REDUCTIONS: dict[np.ufunc, Callable[..., Data]] = {
    np.add: reductions.sum,
    np.multiply: reductions.prod,
    np.maximum: reductions.max,
    np.minimum: reductions.min,
    np.fmax: missing.nanmax,
    np.fmin: missing.nanmin,
    np.logical_and: reductions.all,
    np.logical_or: reductions.any,
    np.logaddexp: reductions.logaddexp_reduce,
}
_ACCUMULATIONS: dict[np.ufunc, Operation] = {
    np.add: accumulations.CUMSUM,
    np.multiply: accumulations.CUMPROD,
    np.maximum: accumulations.CUMMAX,
    np.minimum: accumulations.CUMMIN,
    np.logaddexp: accumulations.CUMLOGADDEXP,
}


def apply(ufunc: np.ufunc, args: Args) -> Data:
    """The plain call, with no keywords."""
    rule = UFUNCS[ufunc]
    if len(args) == 2 and type(args[0]) is not np.ndarray and all(map(_is_python_integer, args)):
        args = [operand(x) for x in args]  # a ufunc has NumPy's integers, which wrap around
    if isinstance(rule, Operation):
        first = args[0]
        y = (first.algebra if isinstance(first, Handle) else owner(*args)).bind(rule, *args)
    else:
        y = rule(*map(weak_operand, args))
    # A ufunc gives a NumPy scalar, where an operator would keep a Python one.
    scalar = isinstance(y, Handle) and not y.shape and type(y.payload) is not np.float64
    return operand(y) if scalar else y


def _is_python_integer(x: Data) -> bool:
    return is_weak(x) and dtype_of(x).kind in "bi"


def call(
    ufunc: np.ufunc,
    *args: Data,
    out: tuple[Data, ...] | None = None,
    where: Data = True,
    dtype: DTypeArg = None,
    casting: Casting = "same_kind",
    **options: Data,
) -> Data:
    """The call with keywords. Where `where` is false and there is no `out`, the result is 0."""
    name = f"numpy.{ufunc.__name__}"
    require_option(name, "casting", casting, "same_kind", *(["unsafe"] if out is None else []))
    require_option(name, "order", options.pop("order", "K"), "K", "C")
    options.pop("subok", None)  # a value has no subclass to keep
    if dtype is not None:
        args = _cast_for(ufunc, args, dtype, casting)
    if ufunc is np.vecdot and "axis" in options:
        axis = options.pop("axis")
        args = tuple(np.moveaxis(x, axis, -1) for x in args)
    _refuse_options(name, options)
    with np.errstate(**({} if where is True else {"all": "ignore"})):  # type: ignore[arg-type]
        y = apply(ufunc, args)
    results = []
    for part, target in zip(y if ufunc.nout > 1 else (y,), out or (None,) * ufunc.nout):
        if where is not True:
            kept = dtype_of(part).type(0) if target is None else target
            part = owner(where, part, kept).where(where, part, kept)
        results.append(part if target is None else write_into(target, part))
    return tuple(results) if ufunc.nout > 1 else results[0]


def _cast_for(ufunc: np.ufunc, args: Args, dtype: DTypeArg, casting: Casting) -> tuple[Data, ...]:
    xs = [weak_operand(x) for x in args]
    kinds = [type(sample(type_of(x))) if is_weak(x) else dtype_of(x) for x in xs]
    loop = ufunc.resolve_dtypes(
        (*(np.dtype(k) if k is bool else k for k in kinds), *[None] * ufunc.nout),
        signature=(*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout),
        casting=casting,
    )
    return tuple(map(cast, xs, loop))


def reduce(
    ufunc: np.ufunc,
    array: Data,
    axis: Axes = 0,
    dtype: DTypeArg = None,
    out: tuple[Data] | None = None,
    keepdims: bool = False,
    **options: Data,
) -> Data:
    """`ufunc.reduce`: by a reduction where there is one, and otherwise slice by slice."""
    x = cast(operand(array), dtype)
    if ufunc in _REDUCTIONS:
        y = cast(_REDUCTIONS[ufunc](x, axis, keepdims=keepdims, **options), dtype)
    else:
        identity = None if ufunc.identity is None else ufunc.reduce(np.ones(0, x.dtype))
        initial = options.pop("initial", identity)
        _refuse_options(f"numpy.{ufunc.__name__}.reduce", options)
        rows, shape = reductions.flatten_axes(x, axis, keepdims)
        terms = list(np.moveaxis(rows, -1, 0))
        if initial is not None:
            terms.insert(0, broadcast_to(cast(operand(initial), x.dtype), rows.shape[:-1]))
        at_most(1, len(terms), f"{ufunc.__name__}.reduce needs an element, but there are {{b}}")
        y = functools.reduce(ufunc, terms)
        y = owner(y).copy(np.reshape(cast(y, ufunc.reduce(np.ones(1, x.dtype)).dtype), shape))
    return y if out is None else write_into(out[0], y)


def accumulate(
    ufunc: np.ufunc,
    array: Data,
    axis: int = 0,
    dtype: DTypeArg = None,
    out: tuple[Data] | None = None,
) -> Data:
    """`ufunc.accumulate`: by an accumulation where there is one, and otherwise slice by slice."""
    x = operand(array)
    dtype = ufunc.accumulate(np.ones(1, x.dtype), dtype=dtype).dtype
    g, x = owner(x), cast(x, dtype)
    if ufunc in _ACCUMULATIONS:
        y = g.moveaxis(g.bind(_ACCUMULATIONS[ufunc], g.moveaxis(x, axis, -1)), -1, axis)
    else:
        totals: list[Data] = []
        for row in np.moveaxis(x, axis, 0):
            totals.append(ufunc(totals[-1], row) if totals else row)
        y = g.stack(totals, axis) if totals else g.copy(x)
    return y if out is None else write_into(out[0], y)


def reduceat(
    ufunc: np.ufunc,
    array: Data,
    indices: Data,
    axis: int = 0,
    dtype: DTypeArg = None,
    out: tuple[Data] | None = None,
) -> Data:
    """`ufunc.reduceat`, slice by slice."""
    x, starts = operand(array), concrete(indices, "reduceat").tolist()
    axis = normal_axis(axis, x.ndim)
    ufunc.reduceat(np.ones(x.shape[axis]), starts)  # NumPy's own check of the indices
    spans = [slice(a, max(b, a + 1)) for a, b in zip(starts, [*starts[1:], x.shape[axis]])]
    parts = [ufunc.reduce(index_axis(x, axis, span), axis, dtype, keepdims=True) for span in spans]
    y = owner(x).concat(parts or [index_axis(x, axis, slice(0))], axis)
    return y if out is None else write_into(out[0], y)


def outer(ufunc: np.ufunc, a: Data, b: Data, **options: Data) -> Data:
    """`ufunc.outer`."""
    a, b = operand(a), operand(b)
    return ufunc(np.reshape(a, a.shape + (1,) * b.ndim), b, **options)


def at(ufunc: np.ufunc, a: Data, key: Data, *b: Data) -> None:
    """`ufunc.at`. Only sums can do without the contents of the indices."""
    if not is_value(a):
        ufunc.at(a, _concrete_key(ufunc, key), *map(untracked, b))
    elif ufunc in (np.add, np.subtract):
        v = weak_operand(b[0])
        views.assign(a, key, v if ufunc is np.add else -v, add=True)
    else:
        _at_in_rounds(ufunc, a, key, b)


def _concrete_key(ufunc: np.ufunc, key: Data) -> tuple[Data, ...]:
    return tuple(concrete(e, f"{ufunc.__name__}.at") if is_value(e) else e for e in entries_of(key))


def _at_in_rounds(ufunc: np.ufunc, a: Data, key: Data, b: Args) -> None:
    """`ufunc.at` in vectorised rounds: round `r` applies the `r`th occurrence of each index."""
    places = np.arange(a.size).reshape(a.shape)[_concrete_key(ufunc, key)]
    operands = [np.ravel(np.broadcast_to(operand(x), places.shape)) for x in b]
    places, result = places.ravel(), a.flatten()
    order = np.argsort(places, kind="stable")
    rounds = np.arange(order.size) - np.searchsorted(places[order], places[order])
    by_round = order[np.argsort(rounds, kind="stable")]
    for chosen in np.split(by_round, np.cumsum(np.bincount(rounds))[:-1]):
        result[places[chosen]] = ufunc(result[places[chosen]], *(x[chosen] for x in operands))
    a[...] = result.reshape(a.shape)


def _refuse_options(name: str, options: dict[str, Data]) -> None:
    if options:
        keywords = ", ".join(options)
        raise UnsupportedError(
            f"{name} on algrad's values does not take {keywords}", DEFAULT_ADVICE
        )


METHODS: dict[str, Callable[..., Data]] = {
    "__call__": call,
    "reduce": reduce,
    "accumulate": accumulate,
    "reduceat": reduceat,
    "outer": outer,
    "at": at,
}
