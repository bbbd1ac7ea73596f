"""Gives a number that a solver found the derivative of a formula for it."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, is_inexact, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.conversion import WITH_SLOPE_OF
from algrad.algebra.protocols import Algebra
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner


def with_slope_of(value: Data, source: Data) -> Data:
    """`value`, with the derivatives of `source`, which has as many elements or is a scalar."""
    value, source = unboxed(value), unboxed(source)
    if not is_value(source):
        return value
    g = owner(value, source)
    source = g.reshape(source, shape_of(value)) if shape_of(source) else source
    return g.bind(WITH_SLOPE_OF, value, source)


@np.errstate(all="ignore")
def nan_slope(*xs: Data) -> Data:
    """A zero whose derivative is NaN in each element of `xs`."""
    g = owner(*xs)
    zeros = (with_slope_of(g.full(shape_of(x), 0, dtype_of(x)), x) for x in xs if is_inexact(x))
    return g.add_all([np.float64(0), *(g.real(g.sum(g.chain(x, np.nan))) for x in zeros)])


def nan_unless(g: Algebra, holds: Data, x: Data) -> Data:
    """The tangent or cotangent `x`, with NaN for whatever in it is not zero unless `holds`."""
    return g.chain(x, g.astype(g.where(holds, 1.0, np.nan), np.finfo(dtype_of(x)).dtype))
