"""The integrals that give the incomplete gamma and beta functions derivatives in their shapes.

Differentiating `t**a` under the integral brings down `log(t)`, so these are moments of logarithms
over a tail. Each one's derivatives are others of them, so every order follows. They come from a
fixed quadrature, which takes as long at any shape; a continued fraction would take `sqrt(a)` terms.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import Data, V
from algrad.algebra.operation import Args
from algrad.algebra.operations.special.family import DoublePrecision, Floats

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

_NODES = 36
_DEPTH = 36  # the integrand is cut off once its logarithm has fallen by this much
_STRETCHES = 0.5 * 1.4 ** np.arange(8)
_BLOCK = 1024  # elements at a time, so that the nodes of all need not be held at once


@cache
def _rule() -> tuple[Floats, Floats]:
    """Gauss's nodes and weights on [0, 1], drawn towards 0, where the integrand is largest."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    u = (nodes + 1) / 2
    return u * (1 + u) / 2, weights * (1 + 2 * u) / 4


class TailMoment(DoublePrecision):
    """An integral over a distance `s` from 0 to infinity: upwards if the last argument is true.

    The weight is log-concave and is 1 at `s = 0`. It must fall from there, or rise only slightly,
    and its exponential tail must have a rate of at least 1.
    """

    def compute(self, *args: Floats) -> Floats:
        *given, upper = np.broadcast_arrays(*args)
        columns = [x.reshape(-1, 1) for x in (*given, 2 * upper - 1)]
        y = np.empty(upper.size)
        for start in range(0, upper.size, _BLOCK):
            y[start : start + _BLOCK] = self._integral(
                *(x[start : start + _BLOCK] for x in columns)
            )
        return y.reshape(upper.shape)

    def _integral(self, *columns: Floats) -> Data:
        # A parabola guesses where the weight has died away, and a few trials correct the guess.
        *args, sign = columns
        slope, curvature = self._parabola(*args)
        rate = -sign * slope / 2
        guess = _DEPTH / (rate + np.hypot(rate, np.sqrt(_DEPTH / 2 * curvature)))
        alive = self._integrand(sign * guess * _STRETCHES[:-1], *args)[0] > -_DEPTH
        length = guess * _STRETCHES[np.sum(alive, 1, keepdims=True)]
        nodes, weights = _rule()
        log_weight, factor = self._integrand(sign * length * nodes, *args)
        return length[:, 0] * (np.exp(log_weight) * factor @ weights)

    def _parabola(self, *args: Data, **_: Data) -> tuple[Data, Data]:
        """The slope of the weight's logarithm at 0, and minus its curvature."""
        raise NotImplementedError

    def _integrand(self, *args: Data, **_: Data) -> tuple[Data, Data]:
        """The weight's logarithm at a signed distance, and what the weight multiplies."""
        raise NotImplementedError


@dataclass(unsafe_hash=True)
class GammaTailMoment(TailMoment):
    """The integral of `A**power * exp(a * A + x - t)` over `log(t)`, where `A = log(t / x)`."""

    power: int

    def _parabola(self, a: Floats, x: Floats) -> tuple[Data, Data]:
        return a - x, x

    def _integrand(self, s: Floats, a: Floats, x: Floats) -> tuple[Data, Data]:
        return a * s - x * np.expm1(s), s**self.power

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V | None:
        (a, x, upper), n = args, self.power
        if i == 0:
            return g.chain(t, g.bind(GammaTailMoment(n + 1), *args))
        if i == 1:
            lower = g.multiply(n, g.bind(GammaTailMoment(n - 1), *args)) if n else _sign(g, upper)
            return g.chain(t, g.chain_divide(g.subtract(g.multiply(g.subtract(x, a), y), lower), x))
        return None


@dataclass(unsafe_hash=True)
class BetaTailMoment(TailMoment):
    """The integral of `A**i * B**j * exp(a * A + b * B)` over `logit(t)`, for `powers` i and j.

    Here `A = log(t / x)` and `B = log((1 - t) / (1 - x))`. The third argument is `logit(x)`,
    which is as precise near 1 as near 0.
    """

    powers: tuple[int, int]

    def _parabola(self, a: Floats, b: Floats, logit: Floats) -> tuple[Data, Data]:
        x, rest = 1 / (1 + np.exp(-logit)), 1 / (1 + np.exp(logit))
        return a * rest - b * x, (a + b) * x * rest

    def _integrand(self, s: Floats, a: Floats, b: Floats, logit: Floats) -> tuple[Data, Data]:
        first = -np.log1p(np.expm1(-s) / (1 + np.exp(logit)))
        second = -np.log1p(np.expm1(s) / (1 + np.exp(-logit)))
        return a * first + b * second, first ** self.powers[0] * second ** self.powers[1]

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V | None:
        def neighbour(k: int, step: int) -> V:
            first, second = self.powers
            powers = (first, second + step) if k else (first + step, second)
            return g.bind(BetaTailMoment(powers), *args)

        def slope_in_log(k: int) -> V:
            """The derivative from a unit rise in `A` or in `B` throughout."""
            scaled, n = g.multiply(args[k], y), self.powers[k]
            return g.add(scaled, g.multiply(n, neighbour(k, -1))) if n else scaled

        if i != 2:
            return g.chain(t, neighbour(i, 1)) if i < 2 else None
        x, rest = g.sigmoid(args[2]), g.sigmoid(g.negative(args[2]))
        slope = g.subtract(g.multiply(x, slope_in_log(1)), g.multiply(rest, slope_in_log(0)))
        return g.chain(t, slope if any(self.powers) else g.subtract(slope, _sign(g, args[3])))


def _sign(g: Algebra[V], upper: V) -> V:
    return g.where(upper, 1.0, -1.0)
