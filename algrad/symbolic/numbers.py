"""Converts floating-point constants to the exact numbers that they approximate, such as 1/3."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import sympy as sp

Expr: TypeAlias = Any  # SymPy's classes are all but untyped

_LONGEST_DENOMINATOR = 10**6
_IRRATIONALS = [
    (float(unit), unit)
    for unit in (
        *(sp.pi**power for power in (1, -1, 2, sp.S.Half, -sp.S.Half)),
        *(sp.sqrt(2) * sp.pi**power for power in (0, sp.S.Half, -sp.S.Half)),
        *(sp.log(x) for x in (2, 10, sp.pi, 2 * sp.pi)),
        *(1 / sp.log(x) for x in (2, 10)),
        sp.sqrt(3),
        sp.E,
    )
]


class floor(sp.floor):
    """The floor of a size or a position, which `lambdify` must keep an integer."""

    def _numpycode(self, printer: Any) -> str:
        return "(({})//({}))".format(*map(printer._print, self.args[0].as_numer_denom()))


class Mod(sp.Mod):
    """A position that may count from the end."""

    is_position = True


def exact(x: Any) -> Expr:
    """A number or named size as a SymPy expression; a truth value is 0 or 1.

    >>> exact(0.5), exact(1 / 3), exact(np.log(2 * np.pi) / 2), exact(0.123456789)
    (1/2, 1/3, log(2*pi)/2, 0.123456789000000)
    """
    if isinstance(x, sp.Basic):
        return x
    if hasattr(x, "to_sympy"):
        formula = x.to_sympy().replace(sp.floor, floor)
        decimals = [n for n in formula.atoms(sp.Rational) if n.q > _LONGEST_DENOMINATOR]
        return formula.xreplace({n: _recognised(float(n)) for n in decimals})
    if isinstance(x, bool | np.bool_):
        return sp.Integer(int(x))
    if isinstance(x, complex | np.complexfloating):
        return exact(x.real) + sp.I * exact(x.imag)
    if isinstance(x, float | np.floating):
        return _recognised(float(str(x)))  # by its text, so that float32's 0.1 is 1/10 too
    return sp.sympify(x, strict=True)


@lru_cache(maxsize=4096)
def _recognised(x: float) -> Expr:
    if not math.isfinite(x):
        return sp.sympify(x)
    fraction = Fraction(x).limit_denominator(_LONGEST_DENOMINATOR)
    if float(fraction) == x and abs(x) < 2**53:
        return sp.Rational(fraction)
    for value, unit in _IRRATIONALS if abs(x) < 1000 else ():
        fraction = Fraction(x / value).limit_denominator(360)
        if abs(float(fraction) * value - x) <= 2 * math.ulp(x):
            return sp.Rational(fraction) * unit
    return sp.Float(x)
