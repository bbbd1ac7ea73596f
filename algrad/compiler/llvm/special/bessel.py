"""The modified Bessel functions of the first kind, of orders 0, 1 and 2.

Up to 8 each is a polynomial in `x**2` with positive terms. Beyond, it is `exp(x) / sqrt(x)` times a
polynomial in `1 / x`.
"""

import math

from algrad.compiler.llvm.elementary.exponential import floor, scaled_exp
from algrad.compiler.llvm.elementary.floats import FORMATS, bits, flip_sign
from algrad.compiler.llvm.ir import Register, intrinsic, minimum, select
from algrad.compiler.llvm.special.fits import fitted


def iv(order: int, x: Register) -> Register:
    """The function itself. As in SciPy, it is NaN at an infinity."""
    near, far = _pieces(order, x)
    # In two factors, the exponential does not overflow before the result does.
    root = scaled_exp(minimum(abs(x) * 0.5, FORMATS[x.element].bias * 0.6))
    return _signed(order, x, select(abs(x) <= 8, near, far * root * root + (x - x)))


def ive(order: int, x: Register) -> Register:
    """`iv(order, x) * exp(-abs(x))`."""
    near, far = _pieces(order, x)
    return _signed(order, x, select(abs(x) <= 8, near * scaled_exp(floor(-abs(x))), far))


def _pieces(order: int, x: Register) -> tuple[Register, Register]:
    """The function where `abs(x)` is small, and the scaled one where it is large."""
    size = abs(x)
    near = math.prod([size] * order, start=fitted(f"i{order} near", x * x))
    return near, fitted(f"i{order} far", 8 / size - 0.5) / intrinsic("sqrt", size)


def _signed(order: int, x: Register, y: Register) -> Register:
    return flip_sign(y, bits(x)) if order % 2 else y
