"""Evaluates the rational functions whose coefficients are in `coefficients.py`."""

from algrad.compiler.llvm.elementary.polynomials import polynomial
from algrad.compiler.llvm.ir import Register, select
from algrad.compiler.llvm.special.coefficients import FITS

Quotient = tuple[Register, Register]


def fitted(name: str, x: Register) -> Register:
    """The value of a fit."""
    numerator, denominator = FITS[name, x.element]
    y = polynomial(x, numerator)
    return y / polynomial(x, denominator) if denominator[1:] else y


def quotient(name: str, x: Register) -> Quotient:
    """The numerator and the denominator of a fit."""
    numerator, denominator = FITS[name, x.element]
    return polynomial(x, numerator), polynomial(x, denominator)


def either(condition: Register, if_true: Quotient, if_false: Quotient) -> Register:
    """One of two quotients, for the price of one division."""
    numerator, denominator = (select(condition, a, b) for a, b in zip(if_true, if_false))
    return numerator / denominator
