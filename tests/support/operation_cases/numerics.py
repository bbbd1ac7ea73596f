"""The operations behind NumPy's accumulations, sorting, convolution and rarer ufuncs."""

import numpy as np

from algrad.algebra.operations import accumulations, digits, elementary, ordering
from algrad.algebra.operations.convolution import ChainConvolve, Convolve
from operation_cases import Case, signed, uniform

M, N = signed(2, 5), signed(2, 5, seed=1)
WHOLE, SMALL = np.array([12, 5, 40]), np.array([2, 3, 1])


def recurrence(np, a, b):
    ys = [b[..., 0]]
    for i in range(1, b.shape[-1]):
        ys.append(a[..., i] * ys[-1] + b[..., i])
    return np.stack(ys, -1)


def sinc_slope(np, x):
    return (np.cos(np.pi * x) - np.sinc(x)) / x


def sort_like(np, t, keys, undo):
    order = np.argsort(keys)
    return np.take_along_axis(t, np.argsort(order) if undo else order, -1)


CASES = [
    Case(accumulations.RECURRENCE, [M, N], recurrence),
    Case(accumulations.CUMSUM, [M], lambda np, x: np.cumsum(x, -1)),
    Case(accumulations.CUMPROD, [M], lambda np, x: np.cumprod(x, -1)),
    Case(accumulations.CUMMAX, [M], lambda np, x: np.maximum.accumulate(x, -1)),
    Case(accumulations.CUMMIN, [M], lambda np, x: np.minimum.accumulate(x, -1)),
    Case(accumulations.CUMLOGADDEXP, [M], lambda np, x: np.log(np.cumsum(np.exp(x), -1))),
    Case(accumulations.Prod((0, 2)), [signed(2, 3, 2)], lambda np, x: np.prod(x, (0, 2))),
    Case(ordering.SORT, [M], lambda np, x: np.sort(x)),
    Case(ordering.ARGSORT, [M], lambda np, x: np.argsort(x)),
    Case(ordering.SortLike(), [M, N], lambda np, t, keys: sort_like(np, t, keys, False)),
    Case(ordering.SortLike(True), [M, N], lambda np, t, keys: sort_like(np, t, keys, True)),
    Case(ordering.Searchsorted("left"), [np.sort(M[0]), N], lambda np, a, v: np.searchsorted(a, v)),
    Case(Convolve(1, 4), [signed(5), signed(3)], lambda np, a, b: np.convolve(a, b)[1:5]),
    Case(ChainConvolve(0, 7), [signed(3), signed(5)], lambda np, a, b: np.convolve(a, b)),
    Case(elementary.ARCCOSH, [1 + uniform(3)], lambda np, x: np.arccosh(x)),
    Case(elementary.ONE_MINUS_SQUARE, [M], lambda np, x: 1 - x**2),
    Case(elementary.LORENTZIAN, [M], lambda np, x: 1 / (1 + x**2)),
    Case(elementary.DIRECTION, [M, N], lambda np, a, b: np.cos(np.arctan2(b, a))),
    Case(elementary.SINC, [M], lambda np, x: np.sinc(x)),
    Case(elementary.Sinc(1), [M], sinc_slope),
    Case(digits.EXPONENT, [M], lambda np, x: np.frexp(x)[1]),
    Case(digits.LDEXP, [signed(3), SMALL], lambda np, x, n: x * 2.0**n),
    Case(digits.NEXTAFTER, [M, N], lambda np, a, b: np.nextafter(a, b), jax=False),
    Case(digits.FMOD, [3 * M, N], lambda np, a, b: np.fmod(a, b)),
    Case(digits.GCD, [WHOLE, SMALL], lambda np, a, b: np.gcd(a, b)),
    Case(digits.LCM, [WHOLE, SMALL], lambda np, a, b: np.lcm(a, b)),
    Case(digits.LEFT_SHIFT, [WHOLE, SMALL], lambda np, a, b: a << b),
    Case(digits.RIGHT_SHIFT, [WHOLE, SMALL], lambda np, a, b: a >> b),
    Case(digits.BITWISE_COUNT, [WHOLE], lambda np, a: np.bitwise_count(a)),
]
