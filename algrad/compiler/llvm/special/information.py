"""Logarithms of probabilities, in which 0 log 0 is 0."""

import math

from algrad.compiler.llvm.elementary.floats import FORMATS, mended
from algrad.compiler.llvm.elementary.logarithm import assemble, decompose, log, log1p, with_limits
from algrad.compiler.llvm.ir import Register, fma, select


def xlogy(x: Register, y: Register) -> Register:
    """`x * log(y)`."""
    return select((x == 0) & (y == y), 0, x * log(y))


def xlog1py(x: Register, y: Register) -> Register:
    """`x * log1p(y)`."""
    return select((x == 0) & (y == y), 0, x * log1p(y))


def entr(x: Register) -> Register:
    """`-x * log(x)`."""
    return select(x < 0, -math.inf, select(x == 0, 0, -x * log(x)))


def logit(p: Register) -> Register:
    """`log(p / (1 - p))`."""
    return _log_ratio(p, 1 - p, fma(p, 2, -1))


def rel_entr(x: Register, y: Register) -> Register:
    """`x * log(x / y)`."""
    return select((x > 0) & (y > 0), x * _log_any_ratio(x, y), _on_the_edge(x, y, x))


def kl_div(x: Register, y: Register) -> Register:
    """`x * log(x / y) - x + y`."""
    return select((x > 0) & (y > 0), fma(x, _log_any_ratio(x, y), y - x), _on_the_edge(x, y, y))


def _log_any_ratio(x: Register, y: Register) -> Register:
    """`log(x / y)` of positive numbers, even where the ratio overflows or underflows."""
    ratio = x / y
    is_normal = (ratio >= 2.0 ** (1 - FORMATS[x.element].bias)) & (ratio < math.inf)
    return mended((x > 0) & (y > 0) & ~is_normal, _log_ratio(x, y, x - y), lambda: log(x) - log(y))


def _log_ratio(x: Register, y: Register, difference: Register) -> Register:
    """`log(x / y)`. Near 1 the ratio has lost digits that `x - y` still has."""
    ratio = x / y
    k, f = decompose(ratio)
    return with_limits(ratio, assemble(k, select(k == 0, difference / y, f)))


def _on_the_edge(x: Register, y: Register, at_zero: Register) -> Register:
    outside = select((x == x) & (y == y), x.like(math.inf), math.nan)
    return select((x == 0) & (y >= 0), at_zero, outside)
