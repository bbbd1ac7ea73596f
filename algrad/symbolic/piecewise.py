"""Writes a step function as SymPy's `Piecewise`, `Heaviside` or `sign`, where that is safe."""

from __future__ import annotations

import sympy as sp

from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.hooks import Printer, Typeset


def piecewise(z: Expr, below: Expr, at: Expr, above: Expr) -> Expr:
    """One of three values, by the sign of `z`."""
    if (below, at, above) == (0, sp.S.Half, 1):
        return sp.Heaviside(z)
    if (below, at, above) == (-1, 0, 1):
        return sp.sign(z)
    constant, rest = z.as_coeff_Add()
    if rest.could_extract_minus_sign():
        return piecewise(-z, above, at, below)
    if below == above:
        return sp.Piecewise((at, sp.Eq(rest, -constant)), (below, True))
    if at == below:
        return sp.Piecewise((above, rest > -constant), (below, True))
    if at == above:
        return sp.Piecewise((above, rest >= -constant), (below, True))
    return sp.Piecewise((above, rest > -constant), (below, rest < -constant), (at, True))


class Choice(Typeset, sp.Function):
    """`piecewise` for a `z` that has a `Piecewise` inside a sum or a matrix.

    SymPy lifts every `Piecewise` out of a condition, even past the index that it depends on.
    """

    @classmethod
    def eval(cls, z: Expr, below: Expr, at: Expr, above: Expr) -> Expr:
        return piecewise(z, below, at, above) if z.is_comparable and z.is_Atom else None

    def doit(self, **hints: object) -> Expr:
        z, *branches = (arg.doit(**hints) for arg in self.args)
        return (self.func if z.has(sp.Piecewise) or z.free_symbols else piecewise)(z, *branches)

    def with_argument(self, z: Expr) -> Expr:
        return piecewise(z, *self.args[1:])

    def _numpycode(self, printer: Printer) -> str:
        z = sp.Dummy("z")
        name, body, value = map(printer._print, (z, self.with_argument(z), self.args[0]))
        return f"(lambda {name}: {body})({value})"
