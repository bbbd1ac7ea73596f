"""The textbook's functions of whole arrays that SymPy lacks: softmax, norms, factorisations."""

from __future__ import annotations

import re
from typing import Any, ClassVar

import numpy as np
import sympy as sp
from sympy.core.cache import cacheit

from algrad.symbolic.matrix_classes import MatrixElement, OfMatrix
from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.hooks import Printer


@cacheit
def _smaller(rows: Expr, columns: Expr) -> Expr:
    """`Min` takes milliseconds, and a shape is asked for very often."""
    return sp.Min(rows, columns)


class ArrayFunction(OfMatrix):
    """A function of a matrix, with any further arguments. It prints as a call of its `title`."""

    title: ClassVar[str]
    code: ClassVar[str]  # for `lambdify`, with a field for each argument

    def __new__(cls, *args: Expr) -> Any:
        return sp.Basic.__new__(cls, *map(sp.sympify, args))

    @property
    def shown_args(self) -> tuple[Expr, ...]:
        return self.args[:1]

    def _numpycode(self, printer: Printer) -> str:
        code = re.sub(r"numpy[\w.]+", lambda name: printer._module_format(name[0]), self.code)
        return code.format(*(f"({printer._print(arg)})" for arg in self.args))


class _Statistic(ArrayFunction, sp.Expr):
    is_commutative = True
    is_number = False


class Mean(_Statistic):
    title, code = "mean", "{}.mean()"

    def _of_explicit(self, matrix: Expr) -> Expr:
        return sp.Add(*matrix) / len(matrix)


class Variance(_Statistic):
    title, code = "var", "{}.var()"
    is_nonnegative = True

    def _of_explicit(self, matrix: Expr) -> Expr:
        mean = sp.Add(*matrix) / len(matrix)
        return sp.Add(*((x - mean) ** 2 for x in matrix)) / len(matrix)


class Norm(_Statistic):
    """`Norm(x, p)` is the p-norm of all the entries, for p of 1 or 2."""

    title, code = "norm", "((abs({0}) ** {1}).sum() ** (1 / {1}))"
    is_nonnegative = True

    @property
    def shown_args(self) -> tuple[Expr, ...]:
        return self.args[: 1 if self.args[1] == 2 else 2]

    def _of_explicit(self, matrix: Expr) -> Expr:
        if self.args[1] == 1:
            return sp.Add(*map(sp.Abs, matrix))
        return sp.sqrt(sp.Add(*(x**2 for x in matrix)))


class MatrixFunction(ArrayFunction, sp.MatrixExpr):
    @property
    def shape(self) -> tuple[Expr, ...]:
        return self.args[0].shape

    def _entry(self, i: Expr, j: Expr, **_: Any) -> Expr:
        return MatrixElement(self, i, j)


class Softmax(MatrixFunction):
    """`Softmax(x, axis)`. The axis is 0 for a column, and 1 for the rows of a matrix."""

    title = "softmax"
    code = (
        "(lambda e: e / e.sum({1}, keepdims=True))"
        "((lambda z: numpy.exp(z - z.max({1}, keepdims=True)))({0}))"
    )

    def _of_explicit(self, matrix: Expr) -> Expr:
        rows = (matrix if self.args[1] else matrix.T).applyfunc(sp.exp).tolist()
        shares = sp.ImmutableMatrix([[x / sp.Add(*row) for x in row] for row in rows])
        return shares if self.args[1] else shares.T


class OneHot(MatrixFunction):
    """`OneHot(labels, k)` has a row of length `k` for each label, with a 1 in that place."""

    title, code = "onehot", "(1.0 * ({} == numpy.arange({})))"

    @property
    def shape(self) -> tuple[Expr, ...]:
        return self.args[0].rows, self.args[1]

    def _of_explicit(self, matrix: Expr) -> Expr:
        if not self.cols.is_Integer:
            return None
        return sp.ImmutableMatrix(*self.shape, lambda i, j: sp.KroneckerDelta(matrix[i], j))


class Tril(MatrixFunction):
    """`Tril(x, k)` is NumPy's `tril`."""

    title, code = "tril", "numpy.tril({}, {})"

    @property
    def shown_args(self) -> tuple[Expr, ...]:
        return self.args[: 2 if self.args[1] else 1]

    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix.lower_triangular(self.args[1])


class Triu(Tril):
    title, code = "triu", "numpy.triu({}, {})"

    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix.upper_triangular(self.args[1])


class Factor(MatrixFunction):
    """One result of a factorisation. A formula names it, by default with its `letter`."""

    letter: ClassVar[str]


class Cholesky(Factor):
    title, letter, code = "chol", "L", "numpy.linalg.cholesky({})"

    def _of_explicit(self, matrix: Expr) -> Expr:
        mirrored = matrix.lower_triangular() + matrix.lower_triangular(-1).T  # despite rounding
        return mirrored.cholesky(hermitian=False)


class SpectralFactor(Factor):
    """It has no closed form, so `doit` leaves it to NumPy, once the matrix holds only numbers."""

    decomposition: ClassVar[str]

    @property
    def factors(self) -> tuple[Expr, Expr, Expr]:
        """`U`, `s` and `V`, where the matrix is `U diag(s) V.T`."""
        raise NotImplementedError

    def _of_explicit(self, matrix: Expr) -> Expr:
        if matrix.free_symbols:
            return None
        x = sp.MatrixSymbol("x", *matrix.shape)
        return sp.ImmutableMatrix(sp.lambdify([x], self.func(x))(np.array(matrix, float)))


class Eigenvectors(SpectralFactor):
    """Those of a symmetric matrix, as columns."""

    title, letter, code = "eigenvectors", "V", "numpy.linalg.eigh({})[1]"
    decomposition = "eigh"

    @property
    def factors(self) -> tuple[Expr, Expr, Expr]:
        return Eigenvectors(*self.args), Eigenvalues(*self.args), Eigenvectors(*self.args)


class Eigenvalues(Eigenvectors):
    title, letter, code = "eigenvalues", "lam", "numpy.linalg.eigvalsh({})[:, None]"

    @property
    def shape(self) -> tuple[Expr, ...]:
        return self.args[0].rows, sp.S.One


class SingularValues(SpectralFactor):
    title, letter, code = "singular_values", "sigma", "numpy.linalg.svdvals({})[:, None]"
    decomposition = "svd"

    @property
    def factors(self) -> tuple[Expr, Expr, Expr]:
        return LeftVectors(*self.args), SingularValues(*self.args), RightVectors(*self.args)

    @property
    def shape(self) -> tuple[Expr, ...]:
        return _smaller(*self.args[0].shape), sp.S.One


class LeftVectors(SingularValues):
    title, letter = "left_vectors", "U"
    code = "numpy.linalg.svd({}, full_matrices=False)[0]"

    @property
    def shape(self) -> tuple[Expr, ...]:
        return self.args[0].rows, _smaller(*self.args[0].shape)


class RightVectors(SingularValues):
    title, letter = "right_vectors", "V"
    code = "numpy.linalg.svd({}, full_matrices=False)[2].T"

    @property
    def shape(self) -> tuple[Expr, ...]:
        return self.args[0].cols, _smaller(*self.args[0].shape)
