"""The same algorithms for tiny matrices, unrolled into registers. Each lane has its own matrix.

A function takes matrices as lists of rows, and gives a list of such matrices. Where it gives up,
a result is not finite.
"""

from __future__ import annotations

import operator
from functools import reduce

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.factors import CANCELLED, SMALLEST
from algrad.compiler.llvm.elementary.logarithm import log
from algrad.compiler.llvm.ir import Register

Rows = list[list[Register]]


def cholesky(a: Rows) -> list[Rows]:
    low = _zeros(a)
    for i, row in enumerate(low):
        for j in range(i):
            row[j] = _minus_dot(a[i][j], row[:j], low[j][:j]) / low[j][j]
        rest = _minus_dot(a[i][i], row[:i], row[:i])
        row[i] = ir.intrinsic("sqrt", _only_if(rest > CANCELLED * abs(a[i][i]) + SMALLEST, rest))
    return [low]


def pull_cholesky(low: Rows, cotangent: Rows) -> list[Rows]:
    s, y, upper = _zeros(low), _zeros(low), _transposed(low)
    for j in reversed(range(len(s))):
        for i in reversed(range(j, len(s))):
            rest = _minus_dot(cotangent[i][j], s[i][j + 1 :], upper[j][j + 1 :])
            s[i][j] = s[j][i] = rest / _finite(low[j][j])
            y[i][j] = s[i][j] * 0.5 if i == j else s[i][j]
    return [y]


def solve_triangular(a: Rows, b: Rows, lower: bool, unit: bool) -> list[Rows]:
    if not lower:
        return [solve_triangular([row[::-1] for row in a[::-1]], b[::-1], True, unit)[0][::-1]]
    columns = _transposed(b)
    for i, row in enumerate(a):
        pivot = None if unit else _finite(row[i])
        for x in columns:
            rest = _minus_dot(x[i], row[:i], x[:i])
            x[i] = rest if pivot is None else rest / pivot
    return [_transposed(columns)]


def solve(a: Rows, b: Rows) -> list[Rows]:
    upper, right, _ = _eliminated(a, b)
    return solve_triangular(upper, right, False, False)


def inv(a: Rows) -> list[Rows]:
    one = a[0][0].like
    return solve(a, [[one(int(i == j)) for j in range(len(a))] for i in range(len(a))])


def det(a: Rows) -> list[Rows]:
    upper, _, product = _eliminated(a, [[] for _ in a])
    for i, row in enumerate(upper):
        product *= row[i]
        product = _only_if(abs(product) > SMALLEST, product)
    return [[[product]]]


def slogdet(a: Rows) -> list[Rows]:
    product = det(a)[0][0][0]
    return [[[ir.intrinsic("copysign", 1, product)]], [[log(abs(product))]]]


def cofactors(a: Rows) -> list[Rows]:
    if len(a) == 2:
        return [[[a[1][1], -a[1][0]], [-a[0][1], a[0][0]]]]
    scale = det(a)[0][0][0]  # LLVM sees that this is the same elimination
    return [[[scale * x for x in row] for row in _transposed(inv(a)[0])]]


def _eliminated(a: Rows, b: Rows) -> tuple[Rows, Rows, Register]:
    """Gaussian elimination: return the upper triangle, the right side and the swaps' sign."""
    n, sign = len(a), a[0][0].like(1)
    rows = [left + right for left, right in zip(a, b)]
    for k in range(n):
        for i in range(k + 1, n):
            larger = abs(rows[i][k]) > abs(rows[k][k])
            sign = ir.select(larger, -sign, sign)
            for j in range(k, len(rows[k])):
                x, y = rows[k][j], rows[i][j]
                rows[k][j], rows[i][j] = ir.select(larger, y, x), ir.select(larger, x, y)
        top = rows[k]
        terms = reduce(operator.add, [abs(row[k]) for row in rows[: k + 1]])
        top[k] = _only_if(abs(top[k]) > CANCELLED * terms + SMALLEST, top[k])
        for row in rows[k + 1 :]:
            multiplier = -(row[k] / top[k])
            row[k + 1 :] = [ir.fma(multiplier, x, y) for x, y in zip(top[k + 1 :], row[k + 1 :])]
    return [row[:n] for row in rows], [row[n:] for row in rows], sign


def _minus_dot(x: Register, left: list[Register], right: list[Register]) -> Register:
    """`x - left @ right`."""
    for a, b in zip(left, right):
        x = ir.fma(-a, b, x)
    return x


def _only_if(condition: Register, x: Register) -> Register:
    return ir.select(condition, x, float("nan"))


def _finite(x: Register) -> Register:
    """NaN in place of an infinite divisor, which would otherwise give a harmless-looking 0."""
    return _only_if(abs(x) < float("inf"), x)


def _zeros(a: Rows) -> Rows:
    return [[x.like(0) for x in row] for row in a]


def _transposed(a: Rows) -> Rows:
    return [list(column) for column in zip(*a)]
