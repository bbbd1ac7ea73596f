"""Arithmetic without rounding: `numbers` for each element, `matrices` for linear algebra."""

from algrad.backends.exact.algebra import Exact, Rational

__all__ = ["Exact", "Rational"]
