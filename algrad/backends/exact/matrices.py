"""Linear algebra over the rationals, by SymPy's `DomainMatrix`."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

import numpy as np
from sympy import QQ
from sympy.polys.matrices import DomainMatrix

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args, Operation
from algrad.algebra.operations.linalg.determinants import Cofactors, Det
from algrad.algebra.operations.linalg.solving import Inv, Pinv, Solve
from algrad.backends.exact.numbers import Number, simplest
from algrad.shapes.sizes import Shape


def _invertible(a: Data) -> Data:
    if not a.det():
        raise np.linalg.LinAlgError("Singular matrix")
    return a


def _cofactors(a: Data) -> Data:
    det = a.det()
    return (a.inv() * det if det else a.adjugate()).transpose()  # `adjugate` is n times slower


_FUNCTIONS: dict[type[Operation], Callable[..., Data]] = {
    Det: lambda a: a.det(),
    Inv: lambda a: _invertible(a).inv(),
    Solve: lambda a, b: _invertible(a).lu_solve(b),
    Pinv: lambda a: a.to_Matrix().pinv().to_DM(QQ),
    Cofactors: _cofactors,
}


def on_each_matrix(op: Operation, stacks: Args, shape: Shape) -> Data:
    """The operation on stacks of matrices, whose result has the given shape."""
    leading = np.broadcast_shapes(*(x.shape[:-2] for x in stacks))
    stacks = [np.broadcast_to(x, leading + x.shape[-2:]) for x in stacks]
    y = np.empty(shape, object)
    for place in np.ndindex(leading) if y.size else ():
        found = _FUNCTIONS[type(op)](*(_matrix(x[place]) for x in stacks))
        is_matrix = isinstance(found, DomainMatrix)
        y[place] = np.frompyfunc(_number, 1, 1)(found.to_list()) if is_matrix else _number(found)
    return y


def _matrix(x: Data) -> Data:
    rows = [[QQ(e.numerator, e.denominator) for e in row] for row in x]
    return DomainMatrix(rows, x.shape, QQ)


def _number(x: Data) -> Number:
    return simplest(Fraction(int(x.numerator), int(x.denominator)))
