"""NumPy's ufuncs: the table of those that are one operation, and the rest composed from them."""

from __future__ import annotations

import math

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, sample, shape_of, type_of
from algrad.algebra.operation import Operation
from algrad.algebra.operations import analytic, arithmetic, comparison, digits, elementary
from algrad.algebra.operations.products import MATMUL
from algrad.algebra.roots import mark_as_root
from algrad.numpy.operands import cast, owner
from algrad.numpy.reductions import finite_shift
from algrad.numpy.registry import UFUNCS, Function
from algrad.shapes.constraints import at_most

# Each of these implements the ufunc that has its name.
_OPERATIONS: list[Operation] = [
    *(arithmetic.ADD, arithmetic.SUBTRACT, arithmetic.NEGATIVE),
    *(arithmetic.RECIPROCAL, arithmetic.FLOOR_DIVIDE, arithmetic.REMAINDER, MATMUL),
    *(analytic.EXP, analytic.EXPM1, analytic.LOG, analytic.LOG1P, analytic.LOGADDEXP),
    *(analytic.SQRT, analytic.SIN, analytic.COS, analytic.SINH, analytic.COSH, analytic.TANH),
    *(elementary.TAN, elementary.ARCSIN, elementary.ARCCOS, elementary.ARCTAN, elementary.ARCTAN2),
    *(elementary.ARCSINH, elementary.ARCCOSH, elementary.ARCTANH),
    *(elementary.EXP2, elementary.LOG2, elementary.LOG10, elementary.CBRT),
    *(comparison.LESS, comparison.LESS_EQUAL, comparison.GREATER, comparison.GREATER_EQUAL),
    *(comparison.EQUAL, comparison.NOT_EQUAL, comparison.MAXIMUM, comparison.MINIMUM),
    *(comparison.LOGICAL_AND, comparison.LOGICAL_OR, comparison.LOGICAL_NOT),
    *(comparison.BITWISE_AND, comparison.BITWISE_OR, comparison.BITWISE_XOR),
    *(comparison.BITWISE_INVERT, comparison.ISNAN, comparison.ISINF, comparison.ISFINITE),
    *(comparison.FLOOR, digits.CEIL, digits.TRUNC, digits.RINT, digits.SIGNBIT, digits.SPACING),
    *(digits.GCD, digits.LCM, digits.LEFT_SHIFT, digits.RIGHT_SHIFT, digits.BITWISE_COUNT),
    *(digits.LDEXP, digits.NEXTAFTER, digits.FMOD),
]
UFUNCS.update({getattr(np, op.name): op for op in _OPERATIONS})


def _in_result_dtype(ufunc: np.ufunc, *args: Data) -> list[Data]:
    """The arguments in the dtype that NumPy's `ufunc` would give for them."""
    y = ufunc(*(sample(type_of(x)) for x in args))
    return [cast(x, (y[0] if ufunc.nout > 1 else y).dtype) for x in args]


def _square(x: Data) -> Data:
    return owner(x).square(cast(x, np.int8) if dtype_of(x).kind == "b" else x)


def _conjugate(x: Data) -> Data:
    g = owner(x)
    return g.copy(g.conj(*_in_result_dtype(np.conjugate, x)))


def _hypot(a: Data, b: Data) -> Data:
    g = owner(a, b)
    y = g.bind(elementary.HYPOT, a, b)
    if dtype_of(a) != dtype_of(b):
        return y
    a, b = g.copy(a), g.copy(b)
    return mark_as_root(y, y, "hypot", lambda _: g.add(g.square(a), g.square(b)))


def _ignoring_nan(extreme: np.ufunc) -> Function:
    def choose(a: Data, b: Data) -> Data:
        g = owner(a, b)
        return g.where(np.isnan(b), a, g.where(np.isnan(a), b, extreme(a, b)))

    return choose


def _copysign(a: Data, b: Data) -> Data:
    a, b = _in_result_dtype(np.copysign, a, b)
    return owner(a, b).where(np.signbit(b), -abs(a), abs(a))


def _heaviside(x: Data, at_zero: Data) -> Data:
    x, at_zero = _in_result_dtype(np.heaviside, x, at_zero)
    return owner(x, at_zero).where(x == 0, at_zero, (np.sign(x) + 1) / 2)


def _logaddexp2(a: Data, b: Data) -> Data:
    a, b = _in_result_dtype(np.logaddexp2, a, b)
    # Shift before changing the base, whose rounding would spoil the gap between two huge numbers.
    top = finite_shift(owner(a, b).stop_gradient(np.maximum(a, b)))
    return np.logaddexp((a - top) * math.log(2), (b - top) * math.log(2)) / math.log(2) + top


def _modf(x: Data) -> Data:
    (x,) = _in_result_dtype(np.modf, x)
    finite = owner(x).where(np.isinf(x), 0, x)
    return finite - np.trunc(finite), np.trunc(x)


def _frexp(x: Data) -> Data:
    (x,) = _in_result_dtype(np.frexp, x)
    exponent = owner(x).bind(digits.EXPONENT, x)
    return np.ldexp(x, -exponent), exponent


def _scaled(ufunc: np.ufunc, factor: float) -> Function:
    return lambda x: _in_result_dtype(ufunc, x)[0] * factor


def matvec(a: Data, x: Data) -> Data:
    """The product of each matrix in `a` with the matching vector in `x`."""
    g = owner(a, x)
    at_most(2, len(shape_of(a)), "matvec needs a matrix, with {a} axes, but there are {b}")
    if len(shape_of(x)) < 2:
        return g.matmul(a, x)
    return g.getitem(g.matmul(a, g.expand_dims(x, -1)), (..., 0))


def vecmat(x: Data, a: Data) -> Data:
    """The product of each vector in `x`, conjugated, with the matching matrix in `a`."""
    return matvec(np.matrix_transpose(a), owner(x).conj(x))


def _vecdot(a: Data, b: Data) -> Data:
    g = owner(a, b)
    return g.getitem(matvec(g.expand_dims(g.conj(a), -2), b), (..., 0))


UFUNCS.update(
    {
        np.multiply: lambda a, b: owner(a, b).multiply(a, b),
        np.divide: lambda a, b: owner(a, b).divide(a, b),
        np.power: lambda a, b: owner(a, b).pow(a, b),
        np.float_power: lambda a, b: np.power(*_in_result_dtype(np.float_power, a, b)),
        np.square: _square,
        np.positive: lambda x: owner(x).copy(x),
        np.absolute: lambda x: owner(x).abs(x),
        np.fabs: lambda x: abs(*_in_result_dtype(np.fabs, x)),
        np.sign: lambda x: owner(x).sign(x),
        np.conjugate: _conjugate,
        np.hypot: _hypot,
        np.fmax: _ignoring_nan(np.maximum),
        np.fmin: _ignoring_nan(np.minimum),
        np.copysign: _copysign,
        np.heaviside: _heaviside,
        np.logaddexp2: _logaddexp2,
        np.logical_xor: lambda a, b: np.logical_not(a) != np.logical_not(b),
        np.divmod: lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)),
        np.modf: _modf,
        np.frexp: _frexp,
        np.deg2rad: _scaled(np.deg2rad, math.pi / 180),
        np.radians: _scaled(np.radians, math.pi / 180),
        np.rad2deg: _scaled(np.rad2deg, 180 / math.pi),
        np.degrees: _scaled(np.degrees, 180 / math.pi),
        np.vecdot: _vecdot,
    }
)
if hasattr(np, "matvec"):  # from NumPy 2.2 on
    UFUNCS.update({np.matvec: matvec, np.vecmat: vecmat})
