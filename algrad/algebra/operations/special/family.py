"""What the special functions share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data, Namespace, Operand, V, dtype_of, is_inexact, is_weak
from algrad.algebra.operation import Args, Elementwise, positions_read
from algrad.errors import UnsupportedError

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

Floats: TypeAlias = "np.ndarray[tuple[int, ...], np.dtype[np.float64]]"


def is_integer_array(x: object) -> bool:
    """Whether `x` must be converted as SciPy does: `x + 1` may wrap, and `log(x)` be a float16."""
    return not (is_inexact(x) or is_weak(x))


class Special(Elementwise):
    """The function of `scipy.special` that has the operation's name."""

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        from scipy import special

        y = getattr(special, self.name)(*args)
        return y if xp.__name__ == "numpy" else xp.asarray(y)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V | None:
        if len(args) > 1:
            read = positions_read(self, [k == i for k in range(len(args))])
            args = [
                g.astype(x, dtype_of(y))
                if (read is None or k in read) and is_integer_array(x)
                else x
                for k, x in enumerate(args)
            ]
        return super().push(g, i, t, args, y)

    def _no_derivative_in(self, parameter: str) -> Exception:
        return UnsupportedError(
            f"algrad has no derivative of scipy.special.{self.name} in its {parameter}",
            "Keep that argument constant, or define the derivative in an ag.Operation.",
        )


class DoublePrecision(Special):
    """A real function that SciPy lacks, which `compute` evaluates on float64 ndarrays."""

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        arrays = [np.asarray(x).astype(float, casting="safe", copy=False) for x in args]
        dtype = np.result_type(
            *(x if type(x) in (int, float) else np.asarray(x) for x in args), 1.0
        )
        with np.errstate(all="ignore"):
            y = self.compute(*arrays).astype(dtype)[()]
        return y if xp.__name__ == "numpy" else xp.asarray(y)

    def compute(self, *args: Data, **_: Data) -> Floats:
        raise NotImplementedError


class Stabilized(Elementwise):
    """`where(mask, stable, plain)`, of two forms of one function that differ only in rounding.

    A formula has no rounding, so it shows the plain form alone.
    """

    reads = (), (0,), (0,)

    def evaluate(self, xp: Namespace, mask: Data, stable: Data, plain: Data) -> Data:
        return xp.where(mask, stable, plain)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V | None:
        return g.bind(self, args[0], *((t, 0) if i == 1 else (0, t))) if i else None

    def expand(self, g: Algebra[V], mask: V, stable: V, plain: V) -> V:
        return g.where(mask, stable, plain)


STABILIZED = Stabilized()


def polynomial(g: Algebra[V], coefficients: Sequence[Operand[V]], x: Operand[V]) -> V:
    """`x * (c[0] + x * (c[1] + ...))`: a power series with no constant term."""
    *rest, last = coefficients
    y = g.multiply(x, last)
    for c in reversed(rest):
        y = g.multiply(x, g.add(c, y))
    return y
