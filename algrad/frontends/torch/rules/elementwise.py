"""Arithmetic, comparisons and activations, with PyTorch's dtypes and its slopes at kinks."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import BOOL, Data, check_broadcasts, dtype_of
from algrad.backends.plain import owner
from algrad.errors import ArgumentError
from algrad.frontends.torch.context import as_value, cast, drawn, floating, promoted
from algrad.frontends.torch.rules.registry import rule
from algrad.scipy import special

Function = Callable[..., Data]


def sigmoid(x: Data) -> Data:
    return owner(x).sigmoid(x)


def relu(x: Data) -> Data:
    return owner(x).relu(x)


def softplus(x: Data) -> Data:
    return np.logaddexp(x, 0)


def _erf(x: Data) -> Data:
    return cast(special.erf(x), x.dtype)


def _rounding(function: Function) -> Function:
    return lambda x: function(x) if x.dtype.kind == "f" else x


def _from(module: object, names: str) -> dict[str, Function]:
    """The functions that have PyTorch's names in `module`. Some are in `torch.special` too."""
    return {f"{name} special_{name}": getattr(module, name) for name in names.split()}


_FLOATING: dict[str, Function] = {
    **_from(np, "exp exp2 expm1 log log2 log10 log1p sqrt reciprocal deg2rad rad2deg sinc"),
    **_from(np, "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh arcsin arccos arctan"),
    **_from(special, "erf erfc erfcx erfinv digamma gammaln logit entr"),
    **_from(special, "ndtr ndtri log_ndtr i0 i0e i1 i1e"),
    "lgamma": special.gammaln,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid special_expit": sigmoid,
    "log_sigmoid": lambda x: -softplus(-x),
}
_UNARY: dict[str, Function] = {
    "neg negative": operator.neg,
    "positive": operator.pos,
    "abs absolute": abs,
    "sign sgn": np.sign,
    "square": np.square,
    "relu": relu,
    "floor": _rounding(np.floor),
    "ceil": _rounding(np.ceil),
    "round": _rounding(np.rint),
    "trunc fix": _rounding(np.trunc),
    "frac": lambda x: x - np.trunc(x),
    "bitwise_not __invert__": operator.invert,
    "conj conj_physical": np.conj,
    **_from(np, "logical_not isnan isinf isfinite isneginf isposinf signbit angle"),
}
_BINARY: dict[str, Function] = {
    "mul multiply": np.multiply,
    "floor_divide __floordiv__": np.floor_divide,
    "remainder __mod__": np.remainder,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "eq __eq__": np.equal,
    "ne not_equal __ne__": np.not_equal,
    "lt less __lt__": np.less,
    "le less_equal __le__": np.less_equal,
    "gt greater __gt__": np.greater,
    "ge greater_equal __ge__": np.greater_equal,
    "bitwise_and __and__ __rand__": np.bitwise_and,
    "bitwise_or __or__ __ror__": np.bitwise_or,
    "bitwise_xor __xor__ __rxor__": np.bitwise_xor,
    "bitwise_left_shift __lshift__": np.left_shift,
    "bitwise_right_shift __rshift__": np.right_shift,
    **_from(np, "logical_and logical_or logical_xor fmod fmax fmin"),
}
_FLOATING_BINARY: dict[str, Function] = {
    "true_divide": np.divide,
    "__rdiv__": lambda a, b: np.divide(b, a),
    "atan2 arctan2": np.arctan2,
    "xlogy special_xlogy": special.xlogy,
    **_from(np, "hypot logaddexp copysign"),
}


def _unary(function: Function, inexact: bool) -> Function:
    if inexact:
        return lambda input: cast(function(x := floating(input)), x.dtype)
    return lambda input: function(input)


def _binary(function: Function, inexact: bool) -> Function:
    return lambda input, other: function(*promoted(input, other, inexact=inexact))


for _table, _wrap, _inexact in [
    (_FLOATING, _unary, True),
    (_UNARY, _unary, False),
    (_BINARY, _binary, False),
    (_FLOATING_BINARY, _binary, True),
]:
    for _names, _function in _table.items():
        rule(_names, linted=True)(_wrap(_function, _inexact))


def _scaled(x: Data, alpha: Data) -> Data:
    return x if type(alpha) is int and alpha == 1 else np.multiply(*promoted(x, alpha))


@rule(linted=True)
def add(input: Data, other: Data, *, alpha: Data = 1) -> Data:
    a, b = promoted(input, other)
    return a + _scaled(b, alpha)


@rule("sub subtract", linted=True)
def sub(input: Data, other: Data, *, alpha: Data = 1) -> Data:
    if BOOL in (dtype_of(input), dtype_of(other)):
        raise ArgumentError("PyTorch cannot subtract booleans", "Use ~mask, or mask.float().")
    a, b = promoted(input, other)
    return a - _scaled(b, alpha)


rule("rsub __rsub__", linted=True)(lambda input, other, alpha=1: sub(other, input, alpha=alpha))
rule(linted=True, names="lerp")(lambda input, end, weight: input + weight * (end - input))
rule("addcmul")(lambda input, tensor1, tensor2, value=1: input + value * tensor1 * tensor2)
rule("addcdiv")(lambda input, tensor1, tensor2, value=1: input + value * tensor1 / tensor2)
rule("complex")(lambda real, imag: real + 1j * imag)
rule("polar")(lambda abs, angle: abs * np.cos(angle) + 1j * (abs * np.sin(angle)))
rule("real .real", "view")(lambda input: input.real)
rule("imag .imag", "view")(lambda input: input.imag)


@rule("div divide", linted=True)
def div(input: Data, other: Data, *, rounding_mode: str | None = None) -> Data:
    a, b = promoted(input, other, inexact=rounding_mode is None)
    if rounding_mode == "trunc":
        is_float = "f" in (dtype_of(a).kind, dtype_of(b).kind)
        return np.trunc(a / b) if is_float else (a - np.fmod(a, b)) // b
    return a / b if rounding_mode is None else a // b


@rule(linted=True)
def pow_(input: Data, exponent: Data) -> Data:
    return operator.pow(*promoted(input, exponent))


rule("__rpow__", linted=True)(lambda input, other: pow_(other, input))


def _chosen(condition: Data, a: Data, b: Data) -> Data:
    if dtype_of(condition).kind not in "bu":
        raise ArgumentError(f"a mask must be boolean, not {dtype_of(condition)}", "Use .bool().")
    return owner(condition, a, b).where(condition, a, b)


@rule("where", linted=True)
def where(condition: Data, input: Data = None, other: Data = None) -> Data:
    if input is None:
        return np.nonzero(condition)
    return _chosen(condition, *promoted(input, other))


rule("Tensor.where", linted=True)(lambda input, condition, other: where(condition, input, other))


@rule(linted=True)
def masked_fill(input: Data, mask: Data, value: Data) -> Data:
    return _chosen(mask, cast(value, input.dtype), input)


@rule("copy")
def copy(input: Data, src: Data, non_blocking: bool = False) -> Data:
    src = as_value(cast(src, input.dtype))
    check_broadcasts(src.shape, input.shape, "copy_")
    return np.broadcast_to(src, input.shape)


@rule("clamp clip")
def clamp(input: Data, min: Data = None, max: Data = None) -> Data:
    """At a bound, the whole slope goes to the input."""
    for bound, is_beyond in (min, np.less), (max, np.greater):
        if bound is not None:
            input, bound = promoted(input, bound)
            input = _chosen(is_beyond(input, bound), bound, input)
    return input


rule("clamp_min")(lambda input, min: clamp(input, min=min))
rule("clamp_max")(lambda input, max: clamp(input, max=max))


@rule()
def hardtanh(input: Data, min_val: float = -1.0, max_val: float = 1.0) -> Data:
    return _chosen(input <= min_val, min_val, _chosen(input >= max_val, max_val, input))


@rule()
def elu(input: Data, alpha: float = 1.0) -> Data:
    is_positive = input > 0
    return _chosen(is_positive, input, alpha * np.expm1(_chosen(is_positive, 0, input)))


rule("silu", fused=True)(lambda input: input * sigmoid(input))
rule("mish", fused=True)(lambda input: input * np.tanh(softplus(input)))
rule("selu")(lambda input: 1.0507009873554805 * elu(input, 1.6732632423543772))
rule("relu6")(lambda input: hardtanh(input, 0, 6))
rule("hardsigmoid")(lambda input: hardtanh(input + 3, 0, 6) / 6)
rule("hardswish", fused=True)(lambda input: input * hardtanh(input + 3, 0, 6) / 6)
rule("celu")(lambda input, alpha=1.0: alpha * elu(input / alpha))
rule("threshold")(lambda input, threshold, value: _chosen(input <= threshold, value, input))
rule("hardshrink")(lambda input, lambd=0.5: _chosen(abs(input) <= lambd, 0, input))
rule("softshrink")(lambda input, lambd=0.5: input - clamp(input, -lambd, lambd))


@rule()
def leaky_relu(input: Data, negative_slope: Data = 0.01) -> Data:
    return _chosen(input > 0, input, negative_slope * input)


@rule()
def prelu(input: Data, weight: Data) -> Data:
    return leaky_relu(
        input,
        weight.reshape(-1, *[1] * (input.ndim - 2)) if weight.size != 1 else weight.reshape(()),
    )


@rule(fused=True)
def gelu(input: Data, approximate: str = "none") -> Data:
    if approximate == "tanh":
        inner = math.sqrt(2 / math.pi) * (input + 0.044715 * input**3)
        return 0.5 * input * (1 + np.tanh(inner))
    return 0.5 * input * (1 + _erf(input * math.sqrt(0.5)))


@rule("softplus")
def thresholded_softplus(input: Data, beta: float = 1.0, threshold: float = 20.0) -> Data:
    return _chosen(input * beta > threshold, input, softplus(input * beta) / beta)


@rule()
def nan_to_num(input: Data, nan: Data = None, posinf: Data = None, neginf: Data = None) -> Data:
    return np.nan_to_num(input, nan=nan or 0.0, posinf=posinf, neginf=neginf)


@rule()
def isclose(
    input: Data, other: Data, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Data:
    return np.isclose(input, other, rtol, atol, equal_nan)


@rule(result="plain")
def allclose(input: Data, other: Data, *settings: Data, **options: Data) -> bool:
    return bool(np.all(isclose(input, other, *settings, **options)))


@rule(result="plain")
def equal(input: Data, other: Data) -> bool:
    return bool(input.shape == other.shape and np.all(input == other))


@rule("dropout feature_dropout alpha_dropout feature_alpha_dropout", "view")
def dropout(input: Data, p: float, train: bool) -> Data:
    return input * drawn(input.shape, input.dtype) if train and p else input
