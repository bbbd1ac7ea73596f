"""Hyperbolic functions, each from one exponential, in forms that neither cancel nor overflow."""

import math

from algrad.compiler.llvm.elementary.exponential import (
    cap,
    floor,
    scaled_exp,
    scaled_expm1,
    unless_tiny,
)
from algrad.compiler.llvm.elementary.floats import FORMATS
from algrad.compiler.llvm.registers import Register, fma, intrinsic, minimum


def sinh(x: Register) -> Register:
    """`h + h / (2h + 1)`, where `h = (e**x - 1) / 2`."""
    h = scaled_expm1(cap(abs(x)), -3) * 4
    finite = minimum(h, 1 / FORMATS[x.element].epsilon)
    return unless_tiny(x, intrinsic("copysign", h + finite / fma(finite, 2, 1), x))


def cosh(x: Register) -> Register:
    """`h + 1 / 4h`, where `h = e**x / 2`."""
    h = scaled_exp(cap(abs(x)), -1)
    return h + 0.25 / h


def tanh(x: Register) -> Register:
    """`m / (m + 2)`, where `m = e**2x - 1`."""
    saturated = math.log(32 / FORMATS[x.element].epsilon)
    m = scaled_expm1(minimum(abs(x) * 2, saturated))
    return intrinsic("copysign", m / (m + 2), x)


def sech2(x: Register) -> Register:
    """`1 / cosh(x)**2`, the slope of `tanh`: `u / (1 + u/4)**2`, where `u = 4 e**-2x`."""
    u = scaled_exp(floor(abs(x) * -2), 2)
    return u / fma(u, fma(u, 1 / 16, 1 / 2), 1)
