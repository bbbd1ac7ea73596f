"""Rules for elementwise functions and reductions, some of which the Array API renames or lacks."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from algrad.algebra.arraytype import Data, dtype_of
from algrad.algebra.operation import Operation
from algrad.algebra.operations import (
    analytic,
    arithmetic,
    comparison,
    conversion,
    digits,
    elementary,
    reductions,
)
from algrad.algebra.operations.accumulations import Prod
from algrad.algebra.operations.special import error_function, information

if TYPE_CHECKING:
    from algrad.backends.devices.algebra import Device

# A rule takes the algebra, the operation and its promoted arguments on the device. It gives the
# result in any dtype, or NotImplemented where the library cannot compute it.
Rule: TypeAlias = Callable[..., Data]
Rules: TypeAlias = dict[type[Operation], Rule]


def evaluated(g: Device, op: Operation, *args: Data) -> Data:
    """`op.evaluate` with the library as `xp`, or NotImplemented if that lacks a function."""
    try:
        return op.evaluate(g.xp, *args)
    except AttributeError as error:
        namespaces = g.xp, getattr(g.xp, "linalg", g.xp), getattr(g.xp, "fft", g.xp)
        if any(error.obj is namespace for namespace in namespaces):
            return NotImplemented
        raise


def _function(name: str) -> Rule:
    """The rule that calls the library's function of this name, if there is one."""
    return lambda g, op, *args: (
        getattr(g.xp, name)(*args) if hasattr(g.xp, name) else NotImplemented
    )


def _reduced(g: Device, op: reductions.Reduction, x: Data) -> Data:
    return evaluated(g, op, x) if op.axes else x


def _sinc(g: Device, op: elementary.Sinc, x: Data) -> Data:
    if op.order:
        return evaluated(g, op, x)
    angle = g.multiply(math.pi, g.where(g.equal(x, 0), 1, x))
    return g.where(g.equal(x, 0), 1, g.divide(g.sin(angle), angle))


def _whole_division(g: Device, op: Operation, a: Data, b: Data) -> Data:
    """NumPy gives 0 for an integer divided by zero. Other libraries give anything, or crash."""
    if dtype_of(b).kind not in "iu":
        return evaluated(g, op, a, b)
    return g.xp.where(b == 0, 0, evaluated(g, op, a, g.xp.where(b == 0, 1, b)))


def _pow(g: Device, op: Operation, a: Data, b: Data) -> Data:
    if dtype_of(b).kind == "i":
        message = "Integers to negative integer powers are not allowed."
        g.require(g.xp.all(b >= 0), partial(ValueError, message))
    return evaluated(g, op, a, b)


def _fmod(g: Device, op: Operation, a: Data, b: Data) -> Data:
    return g.xp.sign(a) * g.bind(arithmetic.REMAINDER, abs(a), abs(b))


def _relative_entropy(g: Device, op: Operation, a: Data, b: Data) -> Data:
    inside = g.where(g.equal(a, 0), 0, a * g.xp.log(a / b))
    return g.where(g.logical_or(g.less(a, 0), g.less(b, 0)), math.inf, inside)


def _imag(g: Device, op: Operation, x: Data) -> Data:
    return g.xp.imag(x) if dtype_of(x).kind == "c" else g.xp.zeros_like(x)


# The `evaluate` of these needs only the library's own functions and operators.
_PORTABLE = (
    *(arithmetic.Add, arithmetic.Subtract, arithmetic.Negative, arithmetic.Multiply),
    *(arithmetic.Divide, arithmetic.Chain, arithmetic.ChainDivide, arithmetic.Square),
    arithmetic.Reciprocal,
    *(analytic.Exp, analytic.Expm1, analytic.Log, analytic.Log1p, analytic.Logaddexp),
    *(analytic.Sin, analytic.Cos, analytic.Sinh, analytic.Cosh, analytic.Tanh, analytic.Sech2),
    *(analytic.Sqrt, analytic.Sigmoid, analytic.Finite, analytic.Gap),
    *(elementary.Exp2, elementary.Log2, elementary.Log10, elementary.Tan, elementary.Hypot),
    *(elementary.OneMinusSquare, elementary.Lorentzian, elementary.Direction),
    *(comparison.Less, comparison.LessEqual, comparison.Greater, comparison.GreaterEqual),
    *(comparison.Equal, comparison.NotEqual, comparison.Where, comparison.Abs, comparison.Sign),
    *(comparison.Maximum, comparison.Minimum, comparison.Floor, digits.Ceil, digits.Trunc),
    *(comparison.LogicalAnd, comparison.LogicalOr, comparison.LogicalNot),
    *(comparison.BitwiseAnd, comparison.BitwiseOr, comparison.BitwiseXor, comparison.BitwiseInvert),
    *(comparison.Isnan, comparison.Isinf, comparison.Isfinite),
    *(digits.Signbit, digits.Nextafter, digits.Gcd, digits.Lcm),
    *(conversion.Real, conversion.Conj, conversion.StopGradient),
    *(reductions.Argmax, reductions.Argmin),
)

RULES: Rules = {
    **dict.fromkeys(_PORTABLE, evaluated),
    **dict.fromkeys((reductions.Sum, Prod, reductions.Max, reductions.Min), _reduced),
    **dict.fromkeys((reductions.Any, reductions.All), _reduced),
    **dict.fromkeys((arithmetic.FloorDivide, arithmetic.Remainder), _whole_division),
    arithmetic.Pow: _pow,
    elementary.Arcsin: _function("asin"),
    elementary.Arccos: _function("acos"),
    elementary.Arctan: _function("atan"),
    elementary.Arctan2: _function("atan2"),
    elementary.Arcsinh: _function("asinh"),
    elementary.Arccosh: _function("acosh"),
    elementary.Arctanh: _function("atanh"),
    digits.Rint: _function("round"),
    digits.LeftShift: _function("bitwise_left_shift"),
    digits.RightShift: _function("bitwise_right_shift"),
    # Other names of SciPy's cannot be trusted: PyTorch's kl_div is a different function.
    error_function.Erf: _function("erf"),
    error_function.Erfc: _function("erfc"),
    error_function.Erfinv: _function("erfinv"),
    conversion.Astype: lambda g, op, x: x,  # every result is converted afterwards
    conversion.Imag: _imag,
    comparison.Relu: lambda g, op, x: g.maximum(x, 0),
    elementary.Sinc: _sinc,
    elementary.Cbrt: lambda g, op, x: g.xp.copysign(abs(x) ** (1 / 3), x),
    digits.Fmod: _fmod,
    # In two halves, since 2**n may overflow where the result does not.
    digits.Ldexp: lambda g, op, x, n: x * 2.0 ** (n // 2) * 2.0 ** (n - n // 2),
    information.Entr: lambda g, op, x: -_relative_entropy(g, op, x, g.xp.ones_like(x)),
    information.RelEntr: _relative_entropy,
    information.KlDiv: lambda g, op, a, b: _relative_entropy(g, op, a, b) - a + b,
}
