"""The sizes and strides of a matrix product, and the equivalent ways to state them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple


class BatchAxis(NamedTuple):
    """One batch axis: its size, and the stride of each matrix along it."""

    size: int
    a: int
    b: int
    c: int


class Strides(NamedTuple):
    """The distances, in elements, from one row and from one column of a matrix to the next."""

    row: int
    column: int

    def transposed(self) -> "Strides":
        return Strides(self.column, self.row)


@dataclass(frozen=True)
class ProductProblem:
    """`c[m n] = a[m k] @ b[k n]`, for each index of the batch axes."""

    itemsize: int
    batch: tuple[BatchAxis, ...]
    m: int
    n: int
    k: int
    a: Strides
    b: Strides
    c: Strides

    @property
    def count(self) -> int:
        """The number of matrices in `c`."""
        return math.prod(axis.size for axis in self.batch)

    def transposed(self) -> "ProductProblem":
        """`c.T = b.T @ a.T`, in which the operands change places."""
        batch = tuple(BatchAxis(axis.size, axis.b, axis.a, axis.c) for axis in self.batch)
        a, b, c = self.b.transposed(), self.a.transposed(), self.c.transposed()
        return ProductProblem(self.itemsize, batch, self.n, self.m, self.k, a, b, c)

    def simplified(self) -> "ProductProblem":
        """The same product with fewer batch axes, and a stride of 1 wherever it is never used."""
        problem = replace(self, batch=_merged(self.batch))
        problem = problem._with_stacked_rows().transposed()._with_stacked_rows().transposed()
        m, n, k = problem.m, problem.n, problem.k
        a, b, c = _tidy(problem.a, m, k), _tidy(problem.b, k, n), _tidy(problem.c, m, n)
        return replace(problem, a=a, b=b, c=c)

    def _with_stacked_rows(self) -> "ProductProblem":
        """Matrices that share one `b` and follow on from each other are one tall matrix."""
        for axis in self.batch:
            a_row, c_row = (axis.a, axis.c) if self.m == 1 else (self.a.row, self.c.row)
            if (axis.a, axis.b, axis.c) == (self.m * a_row, 0, self.m * c_row):
                others = tuple(other for other in self.batch if other is not axis)
                a, c = Strides(a_row, self.a.column), Strides(c_row, self.c.column)
                return replace(self, batch=others, m=self.m * axis.size, a=a, c=c)
        return self


def _merged(batch: tuple[BatchAxis, ...]) -> tuple[BatchAxis, ...]:
    merged: list[BatchAxis] = []
    for axis in batch:
        if merged and merged[-1][1:] == tuple(axis.size * stride for stride in axis[1:]):
            merged[-1] = axis._replace(size=merged[-1].size * axis.size)
        elif axis.size != 1:
            merged.append(axis)
    return tuple(merged)


def _tidy(strides: Strides, rows: int, columns: int) -> Strides:
    return Strides(strides.row if rows > 1 else 1, strides.column if columns > 1 else 1)
