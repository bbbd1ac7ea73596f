"""Elementwise functions and reductions that the standard spells otherwise, or leaves out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from algrad.algebra.arraytype import Data, dtype_of
from algrad.algebra.operation import Operation
from algrad.algebra.operations.elementary import Sinc
from algrad.algebra.operations.reductions import Reduction

if TYPE_CHECKING:
    from algrad.backends.devices.algebra import Device

# From the algebra, an operation and its arguments on the device, to the result in any dtype.
Form: TypeAlias = Callable[..., Data]


def evaluated(g: Device, op: Operation, *args: Data) -> Data:
    """For an operation whose own evaluation keeps to the standard."""
    return op.evaluate(g.xp, *args)


def _named(g: Device, op: Operation, *args: Data) -> Data:
    function = getattr(g.xp, _STANDARD_NAMES.get(op.name, op.name), None)
    return function(*args) if function else g.expanded(op, *args)


def _reduced(g: Device, op: Reduction, x: Data) -> Data:
    return evaluated(g, op, x) if op.axes else x


def _sinc(g: Device, op: Sinc, x: Data) -> Data:
    if op.order:
        return evaluated(g, op, x)
    angle = g.multiply(math.pi, g.where(g.equal(x, 0), 1, x))
    return g.where(g.equal(x, 0), 1, g.divide(g.sin(angle), angle))


def _fmod(g: Device, op: Operation, a: Data, b: Data) -> Data:
    return g.xp.sign(a) * g.xp.remainder(abs(a), abs(b))


def _relative_entropy(g: Device, op: Operation, a: Data, b: Data) -> Data:
    inside = g.where(g.equal(a, 0), 0, a * g.xp.log(a / b))
    return g.where(g.logical_or(g.less(a, 0), g.less(b, 0)), math.inf, inside)


def _imag(g: Device, op: Operation, x: Data) -> Data:
    return g.xp.imag(x) if dtype_of(x).kind == "c" else g.xp.zeros_like(x)


_STANDARD_NAMES = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "rint": "round",
    "left_shift": "bitwise_left_shift",
    "right_shift": "bitwise_right_shift",
}
_SAME_NAMES = """add subtract negative multiply divide square reciprocal pow floor_divide remainder
    exp expm1 log log1p log2 log10 logaddexp sqrt hypot sin cos tan sinh cosh tanh abs sign signbit
    floor ceil trunc nextafter real conj maximum minimum where isnan isinf isfinite less less_equal
    greater greater_equal equal not_equal logical_and logical_or logical_not bitwise_and bitwise_or
    bitwise_xor bitwise_invert"""
# Used where a library has them. Names alone cannot be trusted: PyTorch's kl_div is not SciPy's.
_BEYOND_THE_STANDARD = "erf", "erfc", "erfinv", "gcd", "lcm"

FORMS: dict[str, Form] = {
    **dict.fromkeys((*_STANDARD_NAMES, *_SAME_NAMES.split(), *_BEYOND_THE_STANDARD), _named),
    **dict.fromkeys(
        ("chain", "chain_divide", "finite", "gap", "sech2", "stop_gradient"), evaluated
    ),
    **dict.fromkeys(("argmax", "argmin"), evaluated),
    **dict.fromkeys(("sum", "prod", "max", "min", "any", "all"), _reduced),
    "astype": lambda g, op, x: x,
    "imag": _imag,
    "sinc": _sinc,
    "fmod": _fmod,
    "entr": lambda g, op, x: -_relative_entropy(g, op, x, g.xp.ones_like(x)),
    "rel_entr": _relative_entropy,
    "kl_div": lambda g, op, a, b: _relative_entropy(g, op, a, b) - a + b,
    "cbrt": lambda g, op, x: g.xp.copysign(abs(x) ** (1 / 3), x),
    "ldexp": lambda g, op, x, n: x * 2.0 ** (n // 2) * 2.0 ** (n - n // 2),  # 2**n may overflow
}
