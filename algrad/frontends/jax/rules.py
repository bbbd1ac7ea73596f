"""JAX's primitives in terms of algrad's operations. A rule takes its parameters by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

import algrad.numpy as anp
from algrad.algebra.arraytype import Data, DType, count, dtype_of, shape_of
from algrad.backends.plain import owner
from algrad.frontends.translation import windows
from algrad.numpy.operands import algebra_for_constant, iota
from algrad.scipy import special
from algrad.shapes.sizes import Shape

Rule = Callable[..., Data]  # it gives NotImplemented to leave the primitive to JAX
RULES: dict[str, Rule] = {}


def rule(function: Rule) -> Rule:
    RULES[function.__name__.rstrip("_")] = function
    return function


def _without_parameters(function: Rule) -> Rule:
    """For a primitive whose parameters are only about accuracy, dtype or sharding."""
    return lambda *xs, **_: function(*xs)


def _reduction(function: Rule) -> Rule:
    return lambda x, axes, keepdims=False, **_: function(x, tuple(axes), keepdims=keepdims)


def _running(function: Rule) -> Rule:
    def run(x: Data, axis: int, reverse: bool) -> Data:
        return np.flip(function(np.flip(x, axis), axis), axis) if reverse else function(x, axis)

    return run


def _divide(a: Data, b: Data) -> Data:
    return a / b if dtype_of(a).kind in "fc" else (a - np.fmod(a, b)) // b


_SAME_NAME = (
    "add exp exp2 expm1 log log1p sqrt cbrt square sin cos tan sinh cosh tanh asin acos atan atan2 "
    "asinh acosh atanh pow sign floor ceil real imag conj nextafter"
)
_ELEMENTWISE: dict[str, Rule] = {name: getattr(np, name) for name in _SAME_NAME.split()} | {
    "add_any": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "rem": np.fmod,
    "neg": np.negative,
    "abs": np.abs,
    "max": np.maximum,
    "min": np.minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "is_finite": np.isfinite,
    "erf": special.erf,
    "erfc": special.erfc,
    "erf_inv": special.erfinv,
    "lgamma": special.gammaln,
    "digamma": special.digamma,
    "bessel_i0e": special.i0e,
    "bessel_i1e": special.i1e,
    "logistic": lambda x: owner(x).sigmoid(x),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "complex": lambda a, b: a + 1j * b,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "stop_gradient": lambda x: owner(x).stop_gradient(x),
}
ELEMENTWISE = frozenset([*_ELEMENTWISE, "select_n"])
RULES |= {name: _without_parameters(function) for name, function in _ELEMENTWISE.items()}
# Every result is cast to the dtype that JAX gives it, so a conversion has nothing else to do.
for _name in ("convert_element_type", "copy", "name", "sharding_constraint"):
    RULES[_name] = _without_parameters(lambda x: x)
RULES |= {
    "device_put": lambda *xs, **_: xs,
    "optimization_barrier": lambda *xs: xs,
    "debug_callback": lambda *xs, **_: (),
    "debug_print": lambda *xs, **_: (),
    "dim_as_value": lambda dim: dim,
    "integer_pow": lambda x, y: x**y if y >= 0 else 1 / x**-y,
    "reduce_sum": _reduction(np.sum),
    "reduce_prod": _reduction(np.prod),
    "reduce_max": _reduction(np.max),
    "reduce_min": _reduction(np.min),
    "reduce_and": _reduction(
        lambda x, *a, **k: np.all(x, *a, **k) if x.dtype == bool else NotImplemented
    ),
    "reduce_or": _reduction(
        lambda x, *a, **k: np.any(x, *a, **k) if x.dtype == bool else NotImplemented
    ),
    "argmax": lambda x, axes, **_: np.argmax(x, *axes),
    "argmin": lambda x, axes, **_: np.argmin(x, *axes),
    "cumsum": _running(np.cumsum),
    "cumprod": _running(np.cumprod),
    "transpose": lambda x, permutation: owner(x).permute_dims(x, permutation),
    "squeeze": lambda x, dimensions: np.squeeze(x, tuple(dimensions)),
    "rev": lambda x, dimensions: np.flip(x, tuple(dimensions)),
    "concatenate": lambda *xs, dimension: owner(*xs).concat(xs, dimension),
    "stack": lambda *xs, axis: owner(*xs).stack(xs, axis),
    "unstack": lambda x, axis: np.unstack(x, axis=axis),
    "tile": lambda x, reps: anp.tile(x, reps),
    "empty": lambda shape, dtype, **_: broadcast_in_dim(np.zeros((), dtype), shape, ()),
    "cholesky": lambda x: NotImplemented if x.dtype.kind == "c" else np.linalg.cholesky(x),
}
# Functions of `jax.numpy.linalg` that are one operation here, and many primitives there.
FUNCTIONS: dict[str, Rule] = {
    "solve": np.linalg.solve,
    "inv": np.linalg.inv,
    "det": np.linalg.det,
    "slogdet": np.linalg.slogdet,
}


@rule
def round_(x: Data, rounding_method: int) -> Data:
    if rounding_method:
        return np.rint(x)
    whole = np.trunc(x)  # halves go away from zero
    return whole + np.sign(x) * (abs(x - whole) >= 0.5)


@rule
def select_n(which: Data, *cases: Data) -> Data:
    g, y = owner(which, *cases), cases[0]
    for i, case in enumerate(cases[1:], 1):
        y = g.where(which if dtype_of(which).kind == "b" else which == i, case, y)
    return y


@rule
def reshape(x: Data, new_sizes: Shape, dimensions: Sequence[int] | None, **_: Data) -> Data:
    g = algebra_for_constant(x, sizes=new_sizes)
    return g.reshape(x if dimensions is None else g.permute_dims(x, dimensions), new_sizes)


@rule
def broadcast_in_dim(x: Data, shape: Shape, broadcast_dimensions: Sequence[int], **_: Data) -> Data:
    g, sizes = algebra_for_constant(x, sizes=shape), dict(zip(broadcast_dimensions, shape_of(x)))
    x = g.reshape(x, [sizes.get(axis, 1) for axis in range(len(shape))]) if sizes else x
    return g.broadcast_to(x, shape)


@rule
def iota_(shape: Shape, dimension: int, dtype: DType, **_: Data) -> Data:
    steps = iota(shape[dimension])
    return broadcast_in_dim(owner(steps).astype(steps, dtype), shape, (dimension,))


@rule
def slice_(
    x: Data, start_indices: Shape, limit_indices: Shape, strides: Sequence[int] | None
) -> Data:
    for axis, (start, stop) in enumerate(zip(start_indices, limit_indices)):
        step = strides[axis] if strides else 1
        if (length := (stop - start + step - 1) // step) != x.shape[axis]:
            x = windows.narrow(x, axis, start, length, step)
    return x


@rule
def split(x: Data, sizes: Shape, axis: int) -> Data:
    return [windows.narrow(x, axis, i, n) for i, n in zip(accumulate(sizes, initial=0), sizes)]


@rule
def pad(x: Data, fill: Data, padding_config: Sequence[Shape]) -> Data:
    x = windows.dilate(x, [int(gap) + 1 for _, _, gap in padding_config], fill)
    return windows.pad(x, [(low, high) for low, high, _ in padding_config], fill)


@rule
def dot_general(a: Data, b: Data, dimension_numbers: Data, **_: Data) -> Data:
    (a_inner, b_inner), (a_stack, b_stack) = (map(tuple, pair) for pair in dimension_numbers)
    is_matmul = a_inner == (a.ndim - 1,) and b_inner == (max(b.ndim - 2, 0),)
    if is_matmul and (
        (not a_stack and b.ndim <= 2)
        or (a.ndim == b.ndim and a_stack == b_stack == tuple(range(a.ndim - 2)))
    ):
        return owner(a, b).matmul(a, b)
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for i, j in zip(a_inner + a_stack, b_inner + b_stack):
        right[j] = i
    rows = [i for i in left if i not in a_inner + a_stack]
    return np.einsum(a, left, b, right, [*a_stack, *rows, *(j for j in right if j >= a.ndim)])


@rule
def conv_general_dilated(
    x: Data,
    weight: Data,
    window_strides: Sequence[int],
    padding: windows.Padding,
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    dimension_numbers: Data,
    feature_group_count: int,
    batch_group_count: int,
    **_: Data,
) -> Data:
    if batch_group_count != 1:
        return NotImplemented
    g, (x_order, weight_order, y_order) = owner(x, weight), dimension_numbers
    x = windows.pad(windows.dilate(g.permute_dims(x, x_order), lhs_dilation), padding)
    y = windows.convolve(
        x, g.permute_dims(weight, weight_order), window_strides, rhs_dilation, feature_group_count
    )
    return g.permute_dims(y, [y_order.index(axis) for axis in range(y.ndim)])


def _pooling(reduce_last: Rule, neutral: float) -> Rule:
    def pool(
        x: Data,
        window_dimensions: Shape,
        window_strides: Sequence[int],
        padding: windows.Padding,
        base_dilation: Sequence[int],
        window_dilation: Sequence[int],
    ) -> Data:
        if neutral and x.dtype.kind != "f":
            return NotImplemented
        x = windows.pad(windows.dilate(x, base_dilation, neutral), padding, neutral)
        g, rank = owner(x), x.ndim
        # Going from the last axis to the first leaves the cells of a window in row-major order.
        for axis, settings in reversed(
            [*enumerate(zip(window_dimensions, window_strides, window_dilation))]
        ):
            if settings[:2] != (1, 1):
                cells = windows.windows(g.moveaxis(x, axis, -1), *([n] for n in settings))  # type: ignore[arg-type]
                x = g.moveaxis(g.moveaxis(cells, -2, axis), -1, rank)
        return reduce_last(g.reshape(x, (*x.shape[:rank], count(x.shape[rank:]))))

    return pool


RULES["reduce_window_sum"] = _pooling(lambda cells: np.sum(cells, -1), 0)
RULES["reduce_window_max"] = _pooling(windows.first_maximum, -np.inf)
RULES["reduce_window_min"] = _pooling(lambda cells: -windows.first_maximum(-cells), np.inf)


@rule
def sort(*xs: Data, dimension: int, num_keys: int, **_: Data) -> Data:
    if num_keys != 1:
        return NotImplemented
    order = np.argsort(xs[0], dimension, stable=True)
    return [np.take_along_axis(x, order, dimension) for x in xs]


@rule
def top_k(x: Data, k: int, axis: int = -1) -> Data:
    backwards = np.argsort(np.flip(x, axis), axis, stable=True)  # so that ties keep their order
    order = x.shape[axis] - 1 - windows.narrow(np.flip(backwards, axis), axis % x.ndim, 0, k)
    return np.take_along_axis(x, order, axis), order


@rule
def fft(x: Data, fft_type: Data, fft_lengths: Shape) -> Data:
    function = getattr(anp.fft, f"{fft_type.name.lower()}n")
    return function(x, fft_lengths, tuple(range(-len(fft_lengths), 0)))
