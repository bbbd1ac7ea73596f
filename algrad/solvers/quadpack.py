"""QUADPACK on plain numbers, for an integrand whose results are arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.integrate

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args
from algrad.solvers.closure import Kernel
from algrad.solvers.packing import Packing


class Domain(NamedTuple):
    """The arrays among the arguments of `quad`. Those that were not given are empty."""

    a: Data
    b: Data
    wvar: Data
    points: Data


class Samples(dict[float, Data]):
    """The integrand's results at each point, laid out as `Packing` does.

    The integrals of all elements visit much the same points, so each point is computed once.
    """

    def __init__(self, kernel: Kernel, parameters: Args) -> None:
        self._kernel, self._parameters = kernel, parameters

    def __missing__(self, t: float) -> Data:
        ys = [np.ravel(y) for y in self._kernel(np.float64(t), *self._parameters)]
        self[t] = found = np.concatenate(
            [*map(np.real, ys), *map(np.imag, filter(np.iscomplexobj, ys))]
        )
        return found

    def rows(self, points: Data) -> Data:
        return np.array([self[t] for t in points], float)


@dataclass
class Rule:
    """The other arguments of `quad`."""

    weight: str | None
    epsabs: float
    epsrel: float
    limits: Mapping[str, int]  # on the numbers of subintervals, moments and cycles

    def weight_at(self, t: Data, domain: Domain) -> Data:
        a, b, wvar, _ = domain
        if self.weight in (None, "cauchy"):
            return 1 / (t - wvar) if self.weight else 1
        if self.weight in ("cos", "sin"):
            return (np.cos if self.weight == "cos" else np.sin)(wvar * t)
        weight = (t - a) ** wvar[0] * (b - t) ** wvar[1]
        weight = weight * np.log(t - a) if self.weight in ("alg-loga", "alg-log") else weight
        return weight * np.log(b - t) if self.weight in ("alg-logb", "alg-log") else weight

    @np.errstate(all="ignore")
    def integrate(self, kernel: Kernel, *args: Data) -> Args:
        """The integrals of the kernel's outputs, with NaN for an element that did not converge.

        Takes the domain's arrays and the parameters. Its last result is whether all are finite.
        """
        totals = self._totals(kernel, Domain(*args[:4]), Samples(kernel, args[4:]))
        return *Packing(kernel.program.output_types).unpack(totals), np.isfinite(totals).all()

    @np.errstate(all="ignore")
    def nodes(self, kernel: Kernel, *args: Data) -> Data:
        """The points, in order, at which `integrate` calls the kernel. They crowd at a jump."""
        self._totals(kernel, Domain(*args[:4]), samples := Samples(kernel, args[4:]))
        return np.sort(list(samples))

    def _totals(self, kernel: Kernel, domain: Domain, samples: Samples) -> Data:
        size = len(Packing(kernel.program.output_types).elements)
        return np.array([self._total(lambda t, i=i: samples[t][i], domain) for i in range(size)])

    def _total(self, f: Callable[..., Data], domain: Domain) -> float:
        """A derivative has units of its own, so it is asked for a relative accuracy.

        One that cancels to nothing cannot have it, and passes if its error is small in any sense.
        """
        epsrel = max(self.epsrel or 1.49e-8, 1e-13)
        is_fourier = self.weight in ("cos", "sin") and np.isinf(domain[:2]).any()
        total, error, message = self._quad(f, domain, self.epsabs if is_fourier else 0, epsrel)
        if not message or (error <= self.epsabs and "divergent" not in message):
            return total
        if "divergent" in message:  # this is also said of a sum that cancels
            scale, _, message = self._quad(lambda t: abs(f(t)), domain, self.epsabs, 1e-3)
            is_sound = not message and error <= max(self.epsabs, epsrel * abs(scale))
        else:
            scale = self._quad(lambda t: abs(f(t)), domain, self.epsabs, 1e-3)[0]
            is_sound = error <= max(epsrel, 1e-6) * abs(scale)
        return total if is_sound else np.nan

    def _quad(
        self, f: Callable[..., Data], domain: Domain, epsabs: float, epsrel: float
    ) -> tuple[float, float, str]:
        a, b, wvar, points = domain
        options = {"weight": self.weight, "wvar": wvar.tolist()} if self.weight else {}
        options |= {"points": points} if len(points) and not self.weight else {}
        total, error, _, *rest = scipy.integrate.quad(
            f, a, b, (), True, epsabs, epsrel, **options, **self.limits
        )
        return total, error, rest[0] if rest else ""
