"""The source of each common operation, as a person would write it in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from algrad.algebra.arraytype import Data, is_weak, shape_of
from algrad.algebra.operation import Args, Elementwise, Operation
from algrad.algebra.operations import (
    accumulations,
    analytic,
    arithmetic,
    comparison,
    conversion,
    elementary,
    fourier,
    indexing,
    layout,
    ordering,
    products,
    reductions,
)
from algrad.algebra.operations.linalg import (
    definite,
    determinants,
    factors,
    functions,
    norm,
    solving,
)
from algrad.algebra.operations.special import error_function
from algrad.algebra.operations.special.family import Special
from algrad.transforms.export.literals import literal, subscript

# Functions that the exported module defines. Each has the name of the operation that it computes.
HELPERS: dict[type[Operation], str] = {
    arithmetic.Chain: '''
def chain(a, b):
    """A product in which zero times anything is zero, as the chain rule needs."""
    with np.errstate(all="ignore"):
        return np.where((a == 0) | (b == 0), 0, a * b)[()]
''',
    arithmetic.ChainDivide: '''
def chain_divide(a, b):
    """A quotient in which zero over anything is zero, as the chain rule needs."""
    with np.errstate(all="ignore"):
        return np.where((a == 0) | np.isinf(b), 0, np.divide(a, b))[()]
''',
    products.ChainMatmul: '''
def chain_matmul(a, b):
    """A matrix product in which zero times anything is zero, as the chain rule needs."""
    with np.errstate(all="ignore"):
        y = a @ b
        if not np.isnan(y).any():
            return y
        # Sum the finite terms. A product of truth values tells whether a sum has another kind.
        finite_a, finite_b = np.isfinite(a), np.isfinite(b)
        total = np.where(finite_a, a, 0) @ np.where(finite_b, b, 0)
        if np.iscomplexobj(y):
            return np.where((~finite_a @ (b != 0)) | ((a != 0) @ ~finite_b), y, total)[()]
        for sign in (1.0, -1.0):
            c = sign * b
            infinite = ((a == np.inf) @ (c > 0)) | ((a == -np.inf) @ (c < 0))
            infinite |= ((a > 0) @ (c == np.inf)) | ((a < 0) @ (c == -np.inf))
            total = np.where(infinite, total + sign * np.inf, total)
        return np.where((np.isnan(a) @ (b != 0)) | ((a != 0) @ np.isnan(b)), y, total)[()]
''',
    error_function.Erf: """
def erf(x):
    return np.vectorize(math.erf, [np.result_type(x, 1.0)])(x)[()]
""",
    error_function.Erfc: """
def erfc(x):
    return np.vectorize(math.erfc, [np.result_type(x, 1.0)])(x)[()]
""",
    analytic.Sech2: '''
def sech2(x):
    """The slope of tanh. The textbook's 1 - tanh(x)**2 loses every digit in the tails."""
    with np.errstate(over="ignore", under="ignore"):
        return (1 / np.cosh(x)) ** 2
''',
    analytic.Sigmoid: """
def sigmoid(x):
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-1.0 * x))
""",
    analytic.Finite: '''
def finite(x):
    """NaN after an overflow, where the slope 1 / x would pass for a true zero."""
    return np.where(x == np.inf, np.nan, x)[()]
''',
    analytic.Gap: '''
def gap(a, b):
    """A difference that is zero between equal infinities."""
    with np.errstate(invalid="ignore"):
        return np.where(a == b, 0, np.subtract(a, b))[()]
''',
}

# The expansions of these overflow, lose digits, fail at a singular matrix or unroll a loop, so
# their own spelling is a copy of `evaluate`.
_ALWAYS_COPIED = {
    *(elementary.OneMinusSquare, elementary.Lorentzian, norm.Norm, accumulations.Recurrence),
    *(accumulations.Cummax, accumulations.Cummin, accumulations.Cumlogaddexp),
    *(solving.SolveTriangular, definite.DefiniteFactor, factors.CholeskyPullback),
    determinants.Cofactors,
}

# A template is formatted with the arguments by position, and the operation's parameters by name.
_TEMPLATES: dict[type[Operation], str] = {
    arithmetic.Add: "{0} + {1}",
    arithmetic.Subtract: "{0} - {1}",
    arithmetic.Multiply: "{0} * {1}",
    arithmetic.Divide: "{0} / {1}",
    arithmetic.Pow: "{0} ** {1}",
    arithmetic.Negative: "-{0}",
    arithmetic.Square: "{0} ** 2",
    products.Matmul: "{0} @ {1}",
    comparison.Less: "{0} < {1}",
    comparison.LessEqual: "{0} <= {1}",
    comparison.Greater: "{0} > {1}",
    comparison.GreaterEqual: "{0} >= {1}",
    comparison.Equal: "{0} == {1}",
    comparison.NotEqual: "{0} != {1}",
    comparison.Relu: "np.maximum({0}, 0)",
    comparison.Abs: "abs({0})",
    error_function.Ndtr: "erfc({0} * -0.7071067811865476) / 2",
    elementary.Direction: "chain_divide({0}, np.hypot({0}, {1}))",
    conversion.StopGradient: "{0}",
    layout.Reshape: "np.reshape({0}, {shape})",
    layout.Arange: "np.arange({length})",
    accumulations.Cumsum: "np.cumsum({0}, axis=-1)",
    accumulations.Cumprod: "np.cumprod({0}, axis=-1)",
    ordering.Sort: "np.sort({0})",
    ordering.Argsort: "np.argsort({0}, stable=True)",
    solving.Solve: "np.linalg.solve({0}, {1})",
    solving.Inv: "np.linalg.inv({0})",
    solving.Pinv: "np.linalg.pinv({0}, rtol={rtol})",
    determinants.Det: "np.linalg.det({0})",
    determinants.Slogdet: "np.linalg.slogdet({0})",
    factors.Cholesky: "np.linalg.cholesky({0})",
    **{
        kind: f"np.fft.{kind.name}({{0}}, {{n}}, norm={{norm}})"
        for kind in (fourier.Fft, fourier.Ifft, fourier.Rfft, fourier.Irfft)
    },
    functions.Expm: "scipy.linalg.expm({0})",
    functions.Logm: "scipy.linalg.logm({0})",
    functions.Sqrtm: "scipy.linalg.sqrtm({0})",
    functions.SolveSylvester: "scipy.linalg.solve_sylvester({0}, {1}, {2})",
}


def has_spelling(op: Operation) -> bool:
    """Whether `op` is written as it is, and not through its `expand`."""
    tables = _TEMPLATES, _SPELLINGS, _ALWAYS_COPIED
    return any(type(op) in table for table in tables) or _function_name(op) is not None


def expression(op: Operation, args: Args, texts: Sequence[str]) -> str | None:
    """The source of `op` on the `texts` of its arguments, or None if `evaluate` must be copied."""
    kind, listed = type(op), ", ".join(texts)
    # On Python's own numbers, `/` and `**` raise or turn complex where NumPy gives inf or NaN.
    is_python = all(map(is_weak, args))
    is_root = kind is arithmetic.Pow and not any(map(shape_of, args)) and type(args[1]) is not int
    if is_root or (is_python and kind in (arithmetic.Divide, arithmetic.Pow)):
        return f"np.{op.name}({listed})" + ".item()" * is_python
    if kind in _TEMPLATES:
        parameters = {key: literal(value) for key, value in vars(op).items()}
        return _TEMPLATES[kind].format(*texts, **parameters)
    if kind in _SPELLINGS:
        return _SPELLINGS[kind](op, args, texts)
    function = _function_name(op)
    return function and f"{function}({listed})"


def _function_name(op: Operation) -> str | None:
    """The helper or library function that takes the arguments of `op` as they are, if any does."""
    kind = type(op)
    if kind in HELPERS:
        return op.name
    if kind.evaluate is Special.evaluate:
        return f"scipy.special.{op.name}"
    if kind.evaluate is Elementwise.evaluate and hasattr(np, op.name):
        return f"np.{op.name}"
    return None


def _reduction(op: reductions.Reduction, args: Args, texts: Sequence[str]) -> str:
    axis = op.axes[0] if len(op.axes) == 1 else op.axes
    options = [f"axis={axis}"] * (len(op.axes) != len(shape_of(args[0])))
    return f"np.{op.name}({', '.join([*texts, *options, *['keepdims=True'] * op.keepdims])})"


def _astype(op: conversion.Astype, args: Args, texts: Sequence[str]) -> str:
    dtype = literal(op.dtype)
    return f"{texts[0]}.astype({dtype})" if shape_of(args[0]) else f"{dtype}({texts[0]})"


def _broadcast(op: layout.Broadcast, args: Args, texts: Sequence[str]) -> str:
    """`np.full` gives an array that may be written to, which `np.broadcast_to` does not."""
    (x,), fill = args, texts[0]
    return f"np.full({literal(op.shape)}, {literal(float(x)) if type(x) is np.float64 else fill})"


def _permute(op: layout.Permute, args: Args, texts: Sequence[str]) -> str:
    *stack, rows, columns = range(len(op.axes))
    if op.axes == (*stack, columns, rows):
        return f"{texts[0]}.{'mT' if stack else 'T'}"
    return f"np.transpose({texts[0]}, {op.axes})"


def _slice(op: indexing.Slice, args: Args, texts: Sequence[str]) -> str:
    shape = shape_of(args[0])
    return f"{texts[0] if shape else f'np.asarray({texts[0]})'}[{subscript(op.index, shape)}]"


def gather_subscript(op: indexing.Gather | indexing.Scatter, indices: Sequence[str]) -> str:
    return ", ".join([*[":"] * op.axis, *indices])


_REDUCTIONS = (
    *(reductions.Sum, accumulations.Prod, reductions.Max, reductions.Min),
    *(reductions.Any, reductions.All, reductions.Argmax, reductions.Argmin),
)
_SPELLINGS: dict[type[Operation], Callable[[Data, Args, Sequence[str]], str]] = {
    **dict.fromkeys(_REDUCTIONS, _reduction),
    conversion.Astype: _astype,
    layout.Broadcast: _broadcast,
    layout.Permute: _permute,
    layout.Concat: lambda op, _, texts: f"np.concatenate([{', '.join(texts)}], axis={op.axis})",
    indexing.Slice: _slice,
    indexing.Gather: lambda op, _, texts: f"{texts[0]}[{gather_subscript(op, texts[1:])}]",
}
