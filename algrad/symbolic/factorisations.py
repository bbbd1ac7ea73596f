"""Cholesky factors, eigenvalues and singular values in index notation.

Each factor is a node. A formula is for the general case, in which no two eigenvalues or singular
values are equal, so the rules for ties do nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import sympy as sp

from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.operation import Operation, infer_types
from algrad.algebra.operations.linalg import ties
from algrad.algebra.operations.linalg.eigh import Eigh
from algrad.algebra.operations.linalg.factors import Cholesky, CholeskyPullback
from algrad.algebra.operations.linalg.matrices import half_lower, hermitian_part
from algrad.algebra.operations.linalg.solving import INV, SolveTriangular
from algrad.algebra.operations.linalg.spectra import Recompose
from algrad.algebra.operations.linalg.svd import Svd
from algrad.errors import UnsupportedError
from algrad.symbolic.contraction import NodeTable
from algrad.symbolic.fingerprints import is_symmetric, is_zero
from algrad.symbolic.index_notation import Delta, Entry, IndexSymbol
from algrad.symbolic.indexed_array import IndexedArray, axes
from algrad.symbolic.numbers import Expr, exact
from algrad.symbolic.optional_terms import OptionalTerms
from algrad.symbolic.simplify import shortest
from algrad.symbolic.step_functions import StepFunction, step
from algrad.symbolic.sympy_algebra import Rules, SympyAlgebra

_FOR_TIES = ties.Tied, ties.AcrossTies, ties.ShareTies, ties.Untie


class TriangularGradient(NamedTuple):
    """The key of the optional terms that make a symmetric gradient triangular."""

    operation: int


class Factorisations(SympyAlgebra):
    """The part of `IndexAlgebra` that has the rules for factorisations."""

    nodes: NodeTable
    optional: OptionalTerms
    applied: int  # the number of operations so far
    # For each matrix of which one triangle was read, whether it is known to be symmetric.
    were_symmetric: list[bool]
    _has_spectral_gradient = False  # after which a triangle is taken for that of a gradient

    def _factors(self, op: Operation, roles: Sequence[str], a: IndexedArray, entry: Expr) -> Data:
        types = infer_types(op, [type_of(a)])
        if len(a.shape) > 2 or a.dtype.kind == "c":
            raise UnsupportedError(
                f"a formula has {op.name} of one real matrix, but not of {type_of(a)}",
                "Take the formula for one matrix of the stack, with real entries.",
            )

        def factor(role: str, of: ArrayType) -> IndexedArray:
            y = self.nodes.derived(role, shortest(entry), axes(a.shape), axes(of.shape), real=True)
            return IndexedArray(y, of.shape, of.dtype)

        return tuple(map(factor, roles, types if isinstance(types, tuple) else [types]))

    def _mirrored(self, a: IndexedArray, upper: bool = False) -> Expr:
        """The entry of the symmetric matrix that LAPACK sees in one triangle of `a`."""
        *stack, i, j = axes(a.shape)
        self.were_symmetric.append(is_symmetric(a.entry, i, j))
        if self.were_symmetric[-1]:
            return a.entry
        gap = j - i if upper else i - j
        halves = step(gap, 0, 1, 1) * a.entry, step(gap, 1, 0, 0) * a.at([*stack, j, i])
        return self.nodes.symmetric(sp.Add(*halves), i, j)

    def _apply_cholesky(self, op: Cholesky, a: IndexedArray) -> Data:
        return self._factors(op, ["cholesky"], a, self._mirrored(a))[0]

    def _apply_eigh(self, op: Eigh, a: IndexedArray) -> Data:
        return self._factors(op, ["eigenvalues", "eigenvectors"], a, self._mirrored(a, op.upper))

    def _apply_svd(self, op: Svd, a: IndexedArray) -> Data:
        if op.full:
            raise UnsupportedError(
                "a formula has only the reduced form of svd", "Give it full_matrices=False."
            )
        return self._factors(op, ["singular values", "left vectors", "right vectors"], a, a.entry)

    def _apply_solve_triangular(
        self, op: SolveTriangular, a: IndexedArray, b: IndexedArray
    ) -> Data:
        """A Cholesky factor has zeros already where the solver does not look."""
        at = tuple(axes(a.shape)[-2:][:: 1 if op.lower else -1])
        if op.unit or not (_is_factor(a, "cholesky") and a.entry.positions == at):
            return NotImplemented
        return self.matmul(self.bind(INV, a), b)

    def _apply_cholesky_pullback(
        self, op: CholeskyPullback, low: IndexedArray, cotangent: IndexedArray
    ) -> Data:
        """`inv(L).T M inv(L)`, where `M` is made of the lower triangle of `L.T @ cotangent`."""
        i, j = axes(low.shape)[-2:]
        is_one_matrix = len(low.shape) == len(cotangent.shape) == 2 and type(i) is IndexSymbol
        if not (is_one_matrix and _is_factor(low, "cholesky") and low.entry.positions == (i, j)):
            return NotImplemented

        def matrix(entry: Expr) -> IndexedArray:
            return IndexedArray(entry, low.shape, low.dtype)

        # Of the cotangent too only that triangle counts, so its masks can go.
        entry, delta = _below_diagonal(cotangent.entry, i, j), Delta(i, j, i.size)
        dense = entry.xreplace({delta: sp.S.Zero})
        diagonal = (entry.xreplace({delta: sp.S.One}) - dense) * low.entry
        product = self.matmul(self.matrix_transpose(low), matrix(dense))
        if is_symmetric(product.entry, i, j):
            middle = product.entry / 2
        else:
            middle = hermitian_part(self, half_lower(self, product)).entry
        middle += delta * shortest(diagonal.xreplace({j: i})) / 2
        inverse = self.bind(INV, low)
        y = self.matmul(self.matmul(self.matrix_transpose(inverse), matrix(middle)), inverse)
        return matrix(self._folded(y.entry, i, j, True))

    def _folded(self, x: Expr, i: IndexSymbol, j: IndexSymbol, is_gradient: bool) -> Expr:
        """The symmetric matrix `x`, with its upper triangle added to its lower one."""
        weight = self.optional.factor(
            TriangularGradient(self.applied) if is_gradient else self.applied
        )
        if weight == 0:
            return x
        x = self.nodes.symmetric(x, i, j)
        return x * (step(i - j, 0, 1, 2) if weight == 1 else 1 + weight * step(i - j, -1, 0, 1))

    def half_lower_of_symmetric(self, condition: Expr, on: Expr, off: Expr) -> Expr:
        """`where(condition, on, off)` if it is `half_lower` of a symmetric matrix, or else None."""
        if type(condition) is not Delta:
            return None
        i, j = sorted(condition.args[:2], key=lambda p: getattr(p, "number", 0))
        if not (is_symmetric(on, i, j) and is_zero(off - step(i - j, 0, 1, 1) * 2 * on)):
            return None
        return self._folded(on, i, j, self._has_spectral_gradient)

    def _apply_without_ties(self, op: Operation, w: IndexedArray, *args: IndexedArray) -> Data:
        if not _is_factor(w, "eigenvalues", "singular values"):
            return NotImplemented
        self._has_spectral_gradient |= type(op) is ties.AcrossTies
        if type(op) is ties.ShareTies:
            return args[0]
        of = infer_types(op, [*map(type_of, (w, *args))])
        row, column = axes(of.shape)[-2:]
        identity = Delta(row, column, exact(of.shape[-1]))
        return IndexedArray(identity if type(op) is ties.Untie else sp.S.Zero, of.shape, of.dtype)

    def _apply_recompose(self, op: Operation, *args: IndexedArray) -> Data:
        self._has_spectral_gradient = True
        return NotImplemented

    _rules: ClassVar[Rules] = {
        **SympyAlgebra._rules,
        Cholesky: _apply_cholesky,
        CholeskyPullback: _apply_cholesky_pullback,
        Eigh: _apply_eigh,
        Svd: _apply_svd,
        Recompose: _apply_recompose,
        SolveTriangular: _apply_solve_triangular,
        **dict.fromkeys(_FOR_TIES, _apply_without_ties),
    }


def _is_factor(x: IndexedArray, *roles: str) -> bool:
    return type(x.entry) is Entry and x.entry.node.role in roles


def _below_diagonal(x: Expr, i: IndexSymbol, j: IndexSymbol) -> Expr:
    """An expression that equals `x` where `i >= j`."""
    steps = {}
    for mask in x.atoms(StepFunction):
        z, below, at, above = mask.args
        if (z, at) in ((i - j, above), (j - i, below)):
            steps[mask] = at
    return x.xreplace(steps)
