"""Checks that an algebra agrees with NumPy on whatever it covers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args
from algrad.algebra.protocols import Algebra
from algrad.backends.eval import NUMPY
from algrad.backends.graph.record import Graph
from algrad.backends.interpreter import is_staged
from algrad.checks.conformance.verdicts import assert_close, assert_same_types, claim
from algrad.errors import ArgumentError, UnsupportedError, UsageError

Model: TypeAlias = Callable[[Algebra, Data, Data], Data]

# Binary fractions, so that every kind of number holds them exactly.
_SCALARS = 0.75, 1.5
_ARRAYS = np.array([[6, 1, 10], [3, 12, 7]]) / 8, np.array([[9, 5, 2], [11, 4, 13]]) / 8


def _unary(name: str) -> Model:
    return lambda g, x, y: getattr(g, name)(x)


def _binary(name: str) -> Model:
    return lambda g, x, y: getattr(g, name)(x, y)


def _comparison(name: str) -> Model:
    return lambda g, x, y: g.where(getattr(g, name)(x, y), x, y)


_UNARY = "negative square reciprocal exp expm1 log log1p sqrt sin cos sinh cosh tanh sigmoid"
_BINARY = "add subtract multiply divide pow logaddexp maximum minimum"
_COMPARISONS = "less less_equal greater greater_equal equal not_equal"
_ELEMENTWISE: dict[str, Model] = {
    **{name: _unary(name) for name in _UNARY.split()},
    **{name: _binary(name) for name in _BINARY.split()},
    **{name: _comparison(name) for name in _COMPARISONS.split()},
    "abs": lambda g, x, y: g.abs(g.subtract(x, y)),
    "relu": lambda g, x, y: g.relu(g.subtract(y, x)),
    "sign": lambda g, x, y: g.multiply(x, g.sign(g.subtract(x, y))),
    "where": lambda g, x, y: g.where(g.less(x, 1), y, 2),
    "stop_gradient": lambda g, x, y: g.add(x, g.stop_gradient(y)),
}
_OF_ARRAYS: dict[str, Model] = {
    "sum": lambda g, x, y: g.sum(x, 1),
    "max": lambda g, x, y: g.max(x, 0),
    "min": lambda g, x, y: g.min(x, 1, keepdims=True),
    "reshape": lambda g, x, y: g.reshape(x, (3, 2)),
    "permute_dims": lambda g, x, y: g.permute_dims(x, (1, 0)),
    "broadcast_to": lambda g, x, y: g.broadcast_to(x, (4, 2, 3)),
    "concat": lambda g, x, y: g.concat([x, y], 1),
    "getitem": lambda g, x, y: g.getitem(g.getitem(x, np.s_[:, ::-1]), np.array([1, 0, 1])),
    "setitem": lambda g, x, y: g.setitem(x, 0, g.getitem(y, 1)),
    "matmul": lambda g, x, y: g.matmul(x, g.matrix_transpose(y)),
}


def check_algebra(
    algebra: Algebra,
    *,
    encode: Callable[[Data], Data] | None = None,
    decode: Callable[[Data], Data] | None = None,
    operations: Iterable[str] = (),
    arrays: bool = True,
    tolerance: float = 1e-9,
) -> list[str]:
    """Raise `AssertionError` unless `algebra`, and `Graph(algebra)`, agree with NumPy.

    For an operation that it lacks, the algebra must raise the error that `Algebra.apply` does.

    :param algebra: an instance of `Algebra` whose values stand for real numbers.
    :param encode: a function from a float or an ndarray to a value. The default is `variable`.
    :param decode: a function from a value to a float or an ndarray. The default is `np.asarray`.
    :param operations: the names of methods that the algebra must cover, with their derivatives.
    :param arrays: False to try only scalars.
    :param tolerance: the relative error that is allowed.
    :returns: the sorted names of the methods that the algebra covers.

    >>> import algrad as ag
    >>> "matmul" in ag.check_algebra(ag.Eval())
    True
    """
    __tracebackhide__ = True
    if not isinstance(algebra, Algebra):
        raise UsageError(f"check_algebra needs an instance of ag.Algebra, not {algebra!r}")
    models = _ELEMENTWISE | _OF_ARRAYS if arrays else _ELEMENTWISE
    required = set(operations)
    if unknown := required - set(models):
        raise ArgumentError(
            f"there is no check of {min(unknown)}", f"Choose from {sorted(models)}."
        )
    trial = _Trial(algebra, encode or algebra.variable, decode or _floats, tolerance)
    covered = []
    for name, model in models.items():
        points = [_SCALARS] * (name in _ELEMENTWISE) + [_ARRAYS] * arrays
        allowed = () if name in required else (UnsupportedError,)
        with claim(f"{algebra!r} must agree with NumPy on {name}"), suppress(*allowed):
            for point in points:
                trial.compare_values(model, point)
            covered.append(name)
        with claim(f"Graph({algebra!r}) must give the derivative of {name}"), suppress(*allowed):
            for point in points if name in covered else ():
                trial.compare_gradients(model, point)
    if not covered:
        raise AssertionError(f"{algebra!r} covers no operation, not even add")
    return sorted(covered)


class _Trial:
    def __init__(
        self,
        algebra: Algebra,
        encode: Callable[[Data], Data],
        decode: Callable[[Data], Data],
        tolerance: float,
    ) -> None:
        self.algebra, self.encode, self.decode, self.tolerance = algebra, encode, decode, tolerance

    def compare_values(self, model: Model, point: Args) -> None:
        xs = [self.encode(NUMPY.copy(x)) for x in point]
        self._compare(model(self.algebra, *xs), model(NUMPY, *point))
        for x, original in zip(xs, point):  # the operation must have left them alone
            self._compare(x, original)

    def compare_gradients(self, model: Model, point: Args) -> None:
        shape = np.shape(model(NUMPY, *point))
        seed = np.arange(1.0, np.prod(shape) + 1).reshape(shape) if shape else 2.0
        ours = _gradients(self.algebra, model, [self.encode(x) for x in (*point, seed)])
        for got, expected in zip(ours, _gradients(NUMPY, model, [*point, seed])):
            self._compare(got, expected)

    def _compare(self, got: Data, expected: Data) -> None:
        if is_staged(self.algebra):
            assert_same_types(got, expected)
        else:
            assert_close(self.decode(got), expected, self.tolerance)


def _gradients(inner: Algebra, model: Model, values: Args) -> Data:
    g = Graph(inner)
    x, y = map(g.variable, values[:2])
    return g.gradients(model(g, x, y), [x, y], values[2])


def _floats(x: Data) -> Data:
    while is_value(x):
        x = x.data
    return np.asarray(x).astype(dtype_of(x))
