"""Elementary functions of float registers, written inline so that a loop stays in vectors.

Each takes F32 or F64 with any number of lanes, and treats NaN, infinities, signed zeros and
denormals as C does. Only `sin` and `cos` branch, for huge arguments. There are no tables, so
no gathers.

>>> from algrad.compiler.llvm.ir import F32, Module
>>> f = Module().function("activate", {"x": (F32, 8)}, returns=(F32, 8))
>>> f.ret(FUNCTIONS["tanh"](f["x"]))
>>> "br " in f.text()
False
"""

from collections.abc import Callable

from algrad.compiler.llvm.c_library import LIBM
from algrad.compiler.llvm.elementary import exponential, hyperbolic, logarithm, trigonometric
from algrad.compiler.llvm.elementary.library import libm
from algrad.compiler.llvm.elementary.powers import power, power_of
from algrad.compiler.llvm.registers import Register

__all__ = ["FUNCTIONS", "LIBM", "ULPS", "libm", "power_of"]

FUNCTIONS: dict[str, Callable[..., Register]] = {
    "exp": exponential.exp,
    "expm1": exponential.expm1,
    "sigmoid": exponential.sigmoid,
    "log": logarithm.log,
    "log1p": logarithm.log1p,
    "logaddexp": logarithm.logaddexp,
    "pow": power,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "sinh": hyperbolic.sinh,
    "cosh": hyperbolic.cosh,
    "tanh": hyperbolic.tanh,
    "sech2": hyperbolic.sech2,
}

ULPS: dict[str, float] = {
    "exp": 1.5,
    "expm1": 3,
    "sigmoid": 3,
    "log": 1.5,
    "log1p": 2,
    "logaddexp": 4,
    "pow": 1.5,
    "sin": 2.5,
    "cos": 2.5,
    "sinh": 3,
    "cosh": 2,
    "tanh": 3,
    "sech2": 3,
}
"""Bounds on the error over the whole range, in units in the last place of the true result.

They come from sampling, in both precisions, with and without FMA. `logaddexp` shares two limits
with NumPy's: it rounds the difference of its arguments first, and where the result is nearer to
zero than the greater argument, the unit is that argument's.
"""
