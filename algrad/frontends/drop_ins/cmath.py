"""The drop-in for `cmath`."""

import cmath

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.numpy.python_numbers import closeness, smooth, stepwise


def _log(z: Data, base: Data = None) -> Data:
    return np.log(z + 0j if type(z) is int else z) / (1 if base is None else np.log(base + 0j))


acos = smooth(cmath.acos, np.arccos, complex)
acosh = smooth(cmath.acosh, np.arccosh, complex)
asin = smooth(cmath.asin, np.arcsin, complex)
asinh = smooth(cmath.asinh, np.arcsinh, complex)
atan = smooth(cmath.atan, np.arctan, complex)
atanh = smooth(cmath.atanh, np.arctanh, complex)
cos = smooth(cmath.cos, np.cos, complex)
cosh = smooth(cmath.cosh, np.cosh, complex)
exp = smooth(cmath.exp, np.exp, complex)
log = smooth(cmath.log, _log, complex)
log10 = smooth(cmath.log10, np.log10, complex)
phase = smooth(cmath.phase, np.angle, complex)
polar = smooth(cmath.polar, lambda z: (abs(z), np.angle(z)), complex)
rect = smooth(cmath.rect, lambda r, phi: r * np.exp(1j * phi))
sin = smooth(cmath.sin, np.sin, complex)
sinh = smooth(cmath.sinh, np.sinh, complex)
sqrt = smooth(cmath.sqrt, np.sqrt, complex)
tan = smooth(cmath.tan, np.tan, complex)
tanh = smooth(cmath.tanh, np.tanh, complex)

isclose = stepwise(cmath.isclose, closeness(complex))
isfinite = stepwise(cmath.isfinite, np.isfinite)
isinf = stepwise(cmath.isinf, np.isinf)
isnan = stepwise(cmath.isnan, np.isnan)


def __getattr__(name: str) -> Data:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(cmath, name)
