"""The interpreter for JAX's arrays, which cannot be written to, and whose failures are silent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
from jax import lax

from algrad.algebra.arraytype import Data, DType, dtype_of, is_inexact, shape_of
from algrad.algebra.indices import selected_shape
from algrad.algebra.operation import Args, Operation
from algrad.algebra.operations.accumulations import Recurrence
from algrad.algebra.operations.analytic import Sech2
from algrad.algebra.operations.arithmetic import CHAIN
from algrad.algebra.operations.indexing import Gather, Scatter, Update
from algrad.algebra.operations.products import ChainMatmul
from algrad.algebra.operations.reductions import Argmax, Argmin
from algrad.algebra.operations.special.error_function import Erf, Erfc, Erfinv
from algrad.backends.devices.algebra import Device, is_on_host
from algrad.backends.devices.elementwise import Rule
from algrad.backends.devices.indexing import checked_indices, flipped, forward_key
from algrad.backends.devices.linalg import factorisations, zero_winning_matmul

_IN_BOUNDS = "promise_in_bounds"


def _update(g: Device, op: Update, x: Data, v: Data) -> Data:
    key, backwards = forward_key(op.index)
    spans = [range(n)[entry] for entry, n in zip(key, x.shape)]
    v = jnp.broadcast_to(v, selected_shape(op.index)).reshape([len(span) for span in spans])
    if not v.size:
        return x
    v = flipped(g, v, backwards)
    if op.add and is_inexact(x):  # XLA fuses a sum of padded arrays into one loop
        widths = [(s[0], n - 1 - s[-1], s.step - 1) for s, n in zip(spans, x.shape)]
        return x + lax.pad(v, -dtype_of(x).type(0), widths)
    v = g.add(x[key], v) if op.add else v
    if all(span.step == 1 for span in spans):
        return lax.dynamic_update_slice(x, v, [span[0] for span in spans])
    return x.at[key].set(v)


def _key(g: Device, op: Gather | Scatter, x: Data, indices: Args) -> tuple[Data, ...]:
    return *[slice(None)] * op.axis, *checked_indices(g, op.axis, x.shape[op.axis :], indices)


def _gather(g: Device, op: Gather, x: Data, *indices: Data) -> Data:
    return x.at[_key(g, op, x, indices)].get(mode=_IN_BOUNDS, wrap_negative_indices=False)


def _scatter(g: Device, op: Scatter, x: Data, v: Data, *indices: Data) -> Data:
    if not op.add and any(map(shape_of, indices)):  # XLA does not say which of two writes wins
        return Device.rules[Scatter](g, op, x, v, *indices)
    part = x.at[_key(g, op, x, indices)]
    return (part.add if op.add else part.set)(v, mode=_IN_BOUNDS, wrap_negative_indices=False)


def _first_extreme(g: Device, op: Argmax, x: Data) -> Data:
    """JAX cannot lower its own `argmax` of 64 bits for a `jax.jit` outside that has only 32."""
    (axis,) = op.axes
    top = (jnp.min if type(op) is Argmin else jnp.max)(x, axis, keepdims=True)
    steps = lax.broadcasted_iota(jnp.int64, x.shape, axis)
    hits = (x == top) | (x != x)
    return jnp.min(jnp.where(hits, steps, x.shape[axis]), axis, keepdims=op.keepdims)


def _recurrence(g: Device, op: Operation, a: Data, b: Data) -> Data:
    def composed(first: Args, second: Args) -> Args:
        times = partial(CHAIN.evaluate, jnp, second[0])
        return times(first[0]), times(first[1]) + second[1]

    return lax.associative_scan(composed, (a, b), axis=-1)[1]


def _product(a: Data, b: Data, axes: tuple[Data, Data] = (None, None)) -> Data:
    """The chain rule's product of `a` and `b`, each transposed first if it has `axes`."""

    def operands() -> Args:  # XLA would copy a transpose to pass it into a branch
        return [x if order is None else x.transpose(order) for x, order in zip((a, b), axes)]

    def corrected(y: Data) -> Data:
        left, right = operands()
        return zero_winning_matmul(JaxDevice(), left, right, y, jnp.float32)

    y = _matmul(*operands())
    if not is_inexact(y):
        return y
    return lax.cond(jnp.isnan(y.sum()), corrected, lambda y: y, y)


def _matmul(a: Data, b: Data) -> Data:
    """XLA is slow to multiply a transposed matrix by a vector, but not a row by a matrix."""
    return (b[None] @ a.T)[0] if (a.ndim, b.ndim) == (2, 1) else a @ b


chain_product = jax.jit(_product, static_argnums=2)  # or each call would compile its branches


def _solve(a: Data, b: Data) -> tuple[Data, Data]:
    factors = jax.scipy.linalg.lu_factor(a)
    pivots = jnp.diagonal(factors[0], 0, -2, -1)
    return jax.scipy.linalg.lu_solve(factors, b), jnp.any(pivots == 0, -1)


def _cholesky(a: Data) -> tuple[Data, Data]:
    low = lax.linalg.cholesky(a, symmetrize_input=False)
    return low, jnp.isnan(low).any((-2, -1))


def _sech2(g: Device, op: Operation, x: Data) -> Data:
    if x.dtype.kind == "c":
        return op.evaluate(jnp, x)
    small = jnp.exp(-2 * abs(x))  # one exponential, where XLA's cosh takes two
    return 4 * small / jnp.square(1 + small)


def _special(g: Device, op: Operation, x: Data) -> Data:
    return NotImplemented if x.dtype.kind == "c" else getattr(jax.scipy.special, op.name)(x)


_OWN: dict[type[Operation], Rule] = {
    **factorisations(_solve, _cholesky),
    **dict.fromkeys((Argmax, Argmin), _first_extreme),
    **dict.fromkeys((Erf, Erfc, Erfinv), _special),
    Sech2: _sech2,
    Update: _update,
    Gather: _gather,
    Scatter: _scatter,
    Recurrence: _recurrence,
    ChainMatmul: lambda g, op, a, b: chain_product(a, b),
}


class JaxDevice(Device):
    """Computes in NumPy's dtypes and at their precision, where JAX by itself would lower both."""

    rules = Device.rules | _OWN

    def __init__(self) -> None:
        super().__init__(jnp)

    def track_device(self, args: Args) -> None:
        """JAX moves new arrays to where they are used, and refuses those of two devices itself."""

    def has_contents(self, x: Data) -> bool:
        return not isinstance(x, jax.core.Tracer)

    def copy(self, x: Data) -> Data:
        return x if isinstance(x, jax.Array) else super().copy(x)

    def converted(self, x: Data, dtype: DType | None = None) -> Data:
        if not is_on_host(x) and (dtype is None or dtype == x.dtype):
            return x
        with jax.enable_x64(True):
            return super().converted(x, dtype)

    def apply(self, op: Operation, *args: Data) -> Data:
        precision = jax.config.jax_default_matmul_precision or "highest"
        with jax.enable_x64(True), jax.default_matmul_precision(precision):
            return super().apply(op, *args)

    def require(self, holds: Data, error: Callable[[], Exception]) -> None:
        if self.has_contents(holds):
            super().require(holds, error)
        else:
            raise_when_run(jnp.logical_not(holds), [error()])


def raise_when_run(status: Data, errors: Sequence[Exception]) -> None:
    """Make the computation that JAX is tracing fail with `errors[status - 1]`, unless that is 0."""

    def fail(code: Data) -> None:
        if code:  # `jax.vmap` runs both branches
            raise errors[int(code) - 1].with_traceback(None)

    lax.cond(status != 0, lambda: jax.debug.callback(fail, status), lambda: None)
