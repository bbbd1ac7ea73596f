"""How long a finished formula looks, which decides between equal ways of writing it."""

from __future__ import annotations

import sympy as sp
from sympy.core.cache import cacheit

from algrad.symbolic.array_functions import ArrayFunction
from algrad.symbolic.matrix_classes import ElementwiseApplyFunction
from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.layout import count_free, is_name, sigmoid_argument


def shown_parts(x: Expr) -> list[Expr]:
    """The parts of `x` that are printed, each as often as it is."""
    if is_name(x) or isinstance(x, sp.Identity | sp.OneMatrix | sp.ZeroMatrix):
        return []
    if isinstance(x, ElementwiseApplyFunction):
        return [x.function.expr, *[x.expr] * count_free(x.function.expr, *x.function.variables)]
    if isinstance(x, sp.FunctionMatrix):
        return [x.lamda.expr]
    if isinstance(x, ArrayFunction):
        return list(x.shown_args)
    if isinstance(x, sp.MatrixBase):
        return list(x)
    if (u := sigmoid_argument(x)) is not None:
        return [u]
    return list(x.args[:1] if isinstance(x, sp.Inverse | sp.Sum | sp.MatrixSlice) else x.args)


@cacheit
def marks(x: Expr) -> int:
    """Roughly, the number of letters, operators and brackets in `x`."""
    if x.is_Rational:
        return 1 + (x.q != 1) + (x.p < -1)
    if not (parts := shown_parts(x)):
        return 1
    inside = sum(map(marks, parts))
    if isinstance(x, sp.Add | sp.HadamardProduct):
        minus_signs = sum(part.could_extract_minus_sign() for part in parts if x.is_Add)
        return inside + len(parts) - minus_signs
    if isinstance(x, ElementwiseApplyFunction):
        return inside + 1 - len(parts)
    if isinstance(x, sp.Mul) or (x.is_Pow and sigmoid_argument(x) is None):
        return inside
    return inside + (
        1 if isinstance(x, sp.Transpose | sp.Trace | sp.MatrixSlice | sp.HadamardPower) else 3
    )
