"""Special functions of one order. An intrinsic has no parameters, so each order is an operation."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from algrad.algebra.arraytype import Data, Namespace, dtype_of, shape_of
from algrad.algebra.operation import Args, Elementwise, Operation
from algrad.algebra.operations.special import bessel
from algrad.algebra.operations.special.gamma import (
    DIGAMMA,
    Polygamma,
    PolygammaDifference,
    Zeta,
)
from algrad.algebra.program import Var
from algrad.compiler.passes.builder import Builder


class OneOrder(Elementwise):
    """The `general` operation, with any `leading` arguments fixed."""

    general: ClassVar[Operation]
    leading: ClassVar[tuple[int, ...]] = ()
    differentiable = False

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        y = self.general(*self.leading, *args)
        return y.astype(np.result_type(*args))


class Trigamma(OneOrder):
    general = Polygamma(1)


class Tetragamma(OneOrder):
    general = Polygamma(2)


class DigammaDifference(OneOrder):
    general = PolygammaDifference(0)


class TrigammaDifference(OneOrder):
    general = PolygammaDifference(1)


class I2(OneOrder):
    general, leading = bessel.IV, (2,)


class I2e(OneOrder):
    general, leading = bessel.IVE, (2,)


_BY_ORDER: dict[type, dict[float, Operation]] = {
    Polygamma: {0: DIGAMMA, 1: Trigamma(), 2: Tetragamma()},
    PolygammaDifference: {0: DigammaDifference(), 1: TrigammaDifference()},
    Zeta: {2: Trigamma(), 3: Tetragamma()},
    bessel.Iv: {0: bessel.I0(), 1: bessel.I1(), -1: bessel.I1(), 2: I2(), -2: I2()},
    bessel.Ive: {0: bessel.I0e(), 1: bessel.I1e(), -1: bessel.I1e(), 2: I2e(), -2: I2e()},
}
WITH_ORDERS = frozenset(_BY_ORDER)


def of_one_order(g: Builder, op: Operation, args: Args) -> Data:
    """An operation of `WITH_ORDERS` by one that has an intrinsic, or None if there is none."""
    dtype = dtype_of(g.infer(op, args))
    order, *xs = (op.order, *args) if isinstance(op, Polygamma | PolygammaDifference) else args
    if dtype.kind != "f" or type(order) is Var or shape_of(order):
        return None
    if (fixed := _BY_ORDER[type(op)].get(float(order))) is None:
        return None
    y = g.apply(fixed, *(g.astype(x, dtype) for x in xs))
    if type(op) is Zeta:  # SciPy counts minus infinity among its poles.
        y = g.where(g.equal(xs[0], -np.inf), np.inf, g.divide(y, Polygamma(int(order) - 1).factor))
    return y
