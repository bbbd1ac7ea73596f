"""Linear operators, split into a fixed part and the arrays that an operation takes as arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from algrad.algebra.arraytype import ArrayType, Data, DType, Namespace, shape_of
from algrad.algebra.operation import Args, Operation, or_zeros
from algrad.algebra.program import Program
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import vjp_flat, vmap_flat
from algrad.backends.eval import NUMPY
from algrad.backends.trace import traced
from algrad.errors import UnsupportedError
from algrad.solvers.sparse.pattern import Pattern


class ScipyArgument:
    """How to make one argument of SciPy's from `arity` arrays. By default it is the one array."""

    arity = 1

    def for_scipy(self, arrays: Args, transposed: bool = False) -> Data:
        return np.array(arrays[0])[()]


class Operator(ScipyArgument):
    """An argument that is a square matrix, or acts as one."""

    def times(self, g: Algebra, arrays: Args, x: Data, transposed: bool = False) -> Data:
        """The product with the columns of `x`, in any algebra."""
        raise NotImplementedError


@dataclass(eq=False)
class SparseOperator(Operator):
    """Its one array is the entries."""

    pattern: Pattern

    def for_scipy(self, arrays: Args, transposed: bool = False) -> Data:
        matrix = self.pattern.matrix(arrays[0]).tocsc()
        return matrix.T if transposed else matrix

    def times(self, g: Algebra, arrays: Args, x: Data, transposed: bool = False) -> Data:
        return (self.pattern.T if transposed else self.pattern).times(g, arrays[0], x)


class TracedOperator(Operator):
    """A program from a vector and the values that it captured. Reverse mode gives its transpose."""

    def __init__(self, program: Program) -> None:
        self._program, self.arity = program, len(program.inputs) - 1
        self.dtype = program.output_types[0].dtype

    def _matvec(self, g: Algebra, arrays: Args, v: Data, transposed: bool) -> Data:
        if not transposed:
            return self._program.run(g, v, *arrays)[0]
        zero = or_zeros(g, None, v)
        pullback = vjp_flat(g, lambda h, u: self._program.run(h, u, *arrays), [zero], [True])[1]
        return or_zeros(g, pullback([v])[0], v)

    def for_scipy(self, arrays: Args, transposed: bool = False) -> Data:
        of = self._program.inputs[0].type

        def matvec(v: Data, transposed: bool = transposed) -> Data:
            return np.array(self._matvec(NUMPY, arrays, v.ravel().astype(of.dtype), transposed))

        def rmatvec(v: Data) -> Data:
            return matvec(v.conj(), not transposed).conj()

        return LinearOperator(of.shape * 2, matvec, rmatvec, dtype=self.dtype)

    def times(self, g: Algebra, arrays: Args, x: Data, transposed: bool = False) -> Data:
        def column(h: Algebra, v: Data) -> Args:
            return [self._matvec(h, arrays, v, transposed)]

        rows = g.matrix_transpose(x)
        return g.matrix_transpose(vmap_flat(g, column, [rows], [True], shape_of(rows)[0])[0])


@dataclass(eq=False)
class OpaqueOperator(Operator):
    """A constant `LinearOperator` that only takes ndarrays.

    Its transpose needs `rmatvec`, unless it is Hermitian.
    """

    operator: Data
    is_hermitian: bool
    arity = 0

    def for_scipy(self, arrays: Args, transposed: bool = False) -> Data:
        op = self.operator
        if not transposed:
            return op
        try:
            op.rmatvec(np.zeros(op.shape[0], op.dtype))
        except NotImplementedError:
            if not self.is_hermitian:
                raise
            return LinearOperator(op.shape, lambda v: np.conj(op @ v.conj()), dtype=op.dtype)
        return op.T


class Bound(NamedTuple):
    """An argument together with its arrays."""

    argument: ScipyArgument
    arrays: Args

    @classmethod
    def tracing(cls, matvec: Callable[[Data], Data], size: int, dtype: DType) -> Bound:
        """The operator of a function, whose arrays are the values that it captures."""
        of = ArrayType((size,), dtype)
        program, captured = traced(lambda v: [matvec(v)], [of], "a LinearOperator")
        return cls(TracedOperator(program), captured)


def for_scipy(
    arguments: Mapping[str, ScipyArgument], arrays: Args, transposed: bool = False
) -> dict[str, Data]:
    """SciPy's keyword arguments, from the arrays of all of them in a row."""
    rest = iter(arrays)
    return {
        name: each.for_scipy([next(rest) for _ in range(each.arity)], transposed)
        for name, each in arguments.items()
    }


def require_numpy(op: Operation, xp: Namespace) -> None:
    """Refuse another library's arrays, which SciPy would silently copy to the host."""
    if xp is not np:
        raise UnsupportedError(
            f"this array library has no operation {op.name}, which runs in SciPy"
        )
