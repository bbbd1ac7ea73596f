"""The special functions of statistics, written inline like those of `elementary`.

Each takes F32 or F64 with any number of lanes, and gives what SciPy's does at poles, infinities
and NaN. There are no tables in memory, so no gathers.

>>> from algrad.compiler.llvm.ir import F32, Module
>>> f = Module().function("probit", {"x": (F32, 8)}, returns=(F32, 8))
>>> f.ret(FUNCTIONS["log_ndtr"](f["x"]))
>>> "br " in f.text()
False
"""

from collections.abc import Callable
from functools import partial

from algrad.compiler.llvm.registers import Register
from algrad.compiler.llvm.special import bessel, beta, error_function, gamma, information

__all__ = ["FUNCTIONS", "ULPS"]

FUNCTIONS: dict[str, Callable[..., Register]] = {
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    "erfcx": error_function.erfcx,
    "ndtr": error_function.ndtr,
    "log_ndtr": error_function.log_ndtr,
    "erfinv": error_function.erfinv,
    "erfcinv": error_function.erfcinv,
    "ndtri": error_function.ndtri,
    "gammaln": gamma.gammaln,
    "digamma": gamma.digamma,
    "trigamma": partial(gamma.polygamma, 1),
    "tetragamma": partial(gamma.polygamma, 2),
    "betaln": beta.betaln,
    "digamma_difference": partial(beta.polygamma_difference, 0),
    "trigamma_difference": partial(beta.polygamma_difference, 1),
    **{f"i{order}": partial(bessel.iv, order) for order in range(3)},
    **{f"i{order}e": partial(bessel.ive, order) for order in range(3)},
    "xlogy": information.xlogy,
    "xlog1py": information.xlog1py,
    "entr": information.entr,
    "logit": information.logit,
    "rel_entr": information.rel_entr,
    "kl_div": information.kl_div,
}

ULPS: dict[str, float] = {
    **dict.fromkeys(["erf", "xlogy", "xlog1py", "entr"], 2),
    **dict.fromkeys(["logit", "rel_entr", "kl_div"], 4),
    **dict.fromkeys(["erfc", "erfcx", "erfinv", "erfcinv", "gammaln", "digamma", "betaln"], 7),
    **dict.fromkeys(["ndtr", "log_ndtr", "ndtri", "i0", "i1", "i2", "i0e", "i1e", "i2e"], 7),
    **dict.fromkeys(["trigamma", "tetragamma", "digamma_difference", "trigamma_difference"], 12),
}
"""Bounds on the error over the whole range, in units in the last place of the true result.

They come from sampling, in both precisions, with and without FMA. Where a function has zeros that
are not factored out, the unit is that of its terms: `docs/kernels.md` lists these cases.
"""
