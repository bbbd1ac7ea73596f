"""Chebyshev economisation of power series, and Estrin's scheme to evaluate the result."""

from collections.abc import Callable, Sequence
from functools import cache

from algrad.compiler.llvm.registers import Operand, Register, fma

_EXTRA_TERMS = 8


@cache
def economise(series: Callable[[int], float], low: float, high: float, terms: int) -> list[float]:
    """The coefficients of a polynomial that is nearly the best for a series on an interval.

    A power is traded for lower ones by subtracting a Chebyshev polynomial, which is the smallest
    on the interval of all those with its leading term.

    >>> economise(lambda k: float(k == 3), -1, 1, terms=2)  # x**3 is nearest to 3x/4
    [0.0, 0.75]
    """
    count = terms + _EXTRA_TERMS
    middle, quarter = (low + high) / 2, (high - low) / 4
    monic = [[1.0], [-middle, 1.0]]
    for degree in range(2, count):
        weight = quarter**2 * (2 if degree == 2 else 1)
        rows = zip([0, *monic[-1]], [*monic[-1], 0], [*monic[-2], 0, 0])
        monic.append([raised - middle * last - weight * older for raised, last, older in rows])
    changes = [0.0] * count
    for degree in reversed(range(terms, count)):
        leading = series(degree) + changes[degree]
        for k in range(degree):
            changes[k] -= leading * monic[degree][k]
    return [series(k) + changes[k] for k in range(terms)]


def polynomial(x: Register, coefficients: Sequence[Operand]) -> Register:
    """The sum of `coefficients[k] * x**k`. Pairing the terms shortens the chain of latencies."""
    if len(coefficients) > 3:
        pairs = [fma(x, odd, even) for even, odd in zip(coefficients[::2], coefficients[1::2])]
        return polynomial(x * x, [*pairs, *coefficients[2 * len(pairs) :]])
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total
