"""Arithmetic, comparisons, reductions, layout, indexing and products."""

import numpy

from algrad.algebra.indices import Span
from algrad.algebra.operations import (
    analytic,
    arithmetic,
    comparison,
    conversion,
    fsum,
    indexing,
    layout,
    products,
    reductions,
)
from algrad.algebra.operations.guard import Guard
from algrad.checks.dry.backward import UntiedMax, UntiedMin
from algrad.compiler.emit.intrinsics import Copy
from algrad.compiler.passes.pads import Pad
from operation_cases import Case, complex_, signed, uniform

X, ROW, CUBE, Z = signed(2, 3), signed(3), signed(2, 3, 4), complex_(2, 3)
MASK, INTEGERS = X > 0, numpy.array([[5, -3, 12], [0, 7, 2]])
PICKS = numpy.array([2, 0, -1, 2])
REGION = (1, Span(2, -1, 2), None, Span(0, 2, 2))
KEY = numpy.s_[1, 2:0:-1, None, ::2]


def written(np, x, key, v, add=False):
    if np is not numpy:
        return np.asarray(x).at[key].add(v) if add else np.asarray(x).at[key].set(v)
    y = x.copy()
    np.add.at(y, key, v) if add else y.__setitem__(key, v)
    return y


def named(op, *examples):
    return [Case(op, args, lambda np, *xs: getattr(np, op.name)(*xs)) for args in examples]


def reduced(kind, name, x):
    return [
        Case(kind((1,)), [x], lambda np, x: getattr(np, name)(x, 1)),
        Case(kind((0, 2), True), [x], lambda np, x: getattr(np, name)(x, (0, 2), keepdims=True)),
    ]


CASES = [
    *named(arithmetic.ADD, (X, ROW), (Z, 2.5)),
    *named(arithmetic.SUBTRACT, (ROW, X)),
    *named(arithmetic.MULTIPLY, (X, signed(2, 1)), (Z, ROW), (0.5, 3.0)),
    *named(arithmetic.DIVIDE, (X, ROW), (ROW, Z)),
    *named(arithmetic.POW, (uniform(2, 3), ROW), (X, 3), (2, X), (Z, complex_(3))),
    *named(arithmetic.REMAINDER, (X, uniform(3))),
    *named(analytic.SQRT, (uniform(3),), (Z,)),
    *named(analytic.TANH, (X,), (Z,)),
    *named(comparison.ABS, (X,), (Z,)),
    *named(comparison.WHERE, (MASK, ROW, X), (MASK[0], 1.5, X)),
    *named(comparison.BITWISE_AND, (INTEGERS, INTEGERS[0])),
    *named(comparison.BITWISE_OR, (INTEGERS, 6)),
    *named(comparison.BITWISE_XOR, (MASK, MASK[0])),
    *named(comparison.BITWISE_INVERT, (INTEGERS,)),
    *named(conversion.REAL, (Z,)),
    *named(conversion.IMAG, (Z,)),
    *named(conversion.CONJ, (Z,)),
    Case(arithmetic.CHAIN, [X, ROW], lambda np, a, b: a * b),
    Case(arithmetic.CHAIN_DIVIDE, [X, ROW], lambda np, a, b: a / b),
    Case(analytic.FINITE, [X], lambda np, x: x),
    Case(analytic.GAP, [X, ROW], lambda np, a, b: a - b),
    Case(analytic.SECH2, [X], lambda np, x: 1 - np.tanh(x) ** 2),
    Case(analytic.SIGMOID, [X], lambda np, x: (1 + np.tanh(x / 2)) / 2),
    Case(comparison.RELU, [X], lambda np, x: np.maximum(x, 0)),
    Case(conversion.Astype(numpy.dtype(complex)), [X], lambda np, x: x.astype(complex)),
    Case(conversion.Astype(numpy.dtype(float)), [INTEGERS], lambda np, x: x.astype(float)),
    Case(conversion.AS_PYTHON, [numpy.int64(3)], lambda np, x: int(x), order=0),
    Case(Copy(), [X], lambda np, x: x, order=0),
    Case(Guard(ValueError()), [numpy.True_], lambda np, holds: holds),
    Case(conversion.STOP_GRADIENT, [X], lambda np, x: x, order=0),
    Case(conversion.AS_PYTHON, [X], lambda np, x: x),
    Case(conversion.AS_PYTHON, [X[0, 0]], lambda np, x: x),
    Case(fsum.FSUM, [X], lambda np, x: x.sum(-1)),
    *reduced(reductions.Sum, "sum", CUBE),
    *reduced(reductions.Max, "max", CUBE),
    *reduced(reductions.Min, "min", CUBE),
    *reduced(UntiedMax, "max", CUBE)[:1],
    *reduced(UntiedMin, "min", CUBE)[:1],
    *reduced(reductions.Any, "any", CUBE > 1),
    *reduced(reductions.All, "all", CUBE > -1),
    Case(reductions.Argmax((1,)), [CUBE], lambda np, x: np.argmax(x, 1)),
    Case(reductions.Argmin((0,), True), [X], lambda np, x: np.argmin(x, 0, keepdims=True)),
    Case(layout.Reshape((4, 6)), [CUBE], lambda np, x: x.reshape(4, 6)),
    Case(layout.Permute((2, 0, 1)), [CUBE], lambda np, x: x.transpose(2, 0, 1)),
    Case(layout.Broadcast((4, 2, 3)), [signed(2, 1)], lambda np, x: np.broadcast_to(x, (4, 2, 3))),
    Case(layout.Concat(1), [X, signed(2, 1), Z], lambda np, *xs: np.concatenate(xs, 1)),
    Case(  # the compiler's own, made after all derivatives have been taken
        Pad((Span(1, 1, 2), Span(0, 1, 3)), (4, 3)),
        [X],
        lambda np, x: np.pad(x, ((1, 1), (0, 0))),
        order=0,
    ),
    Case(layout.Arange(5), [], lambda np: np.arange(5)),
    Case(indexing.Slice(REGION), [CUBE], lambda np, x: x[KEY]),
    Case(indexing.Update(REGION), [CUBE, signed(2)], lambda np, x, v: written(np, x, KEY, v)),
    Case(
        indexing.Update(REGION, add=True),
        [CUBE, signed(2, 1, 2)],
        lambda np, x, v: written(np, x, KEY, v, add=True),
    ),
    Case(indexing.Gather(1), [CUBE, PICKS], lambda np, x, i: x[:, i]),
    Case(indexing.Gather(1), [CUBE, PICKS[:2, None], PICKS], lambda np, x, i, j: x[:, i, j]),
    Case(
        indexing.Scatter(1),
        [CUBE, signed(4, 4), PICKS],
        lambda np, x, v, i: written(np, x, numpy.s_[:, i], v),
        jax=False,  # it leaves open which of two writes to one element wins
    ),
    Case(
        indexing.Scatter(1, add=True),
        [CUBE, signed(2, 1, 4), PICKS[:2, None], PICKS],
        lambda np, x, v, i, j: written(np, x, numpy.s_[:, i, j], v, add=True),
    ),
    Case(indexing.LastWrite((3,)), [PICKS], lambda np, i: np.array([False, True, False, True])),
    Case(indexing.NONZERO, [MASK], lambda np, x: np.nonzero(x)),
    *named(
        products.MATMUL,
        (ROW, signed(3, seed=1)),
        (X, ROW),
        (ROW, CUBE),
        (Z, signed(3, 4)),
        (CUBE, signed(4)),
        (CUBE, signed(4, 5)),
        (signed(5, 1, 2, 3), CUBE),
    ),
    Case(products.CHAIN_MATMUL, [X, CUBE], lambda np, a, b: a @ b),
]
