"""`sparse=` for Jacobians: from trees to one real vector each way, and back to sparse blocks."""

from __future__ import annotations

import numpy as np
import scipy.sparse

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data, is_inexact, type_of
from algrad.algebra.operation import Args
from algrad.algebra.sparse_protocol import is_sparse
from algrad.algebra.trees import Tree
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.control.staged import select, unselect
from algrad.errors import ShapeError, UsageError
from algrad.scipy.sparse.formats import SparseKind
from algrad.scipy.sparse.value import SparseValue
from algrad.solvers.packing import Packing
from algrad.solvers.sparse.jacobian import SparseJacobian
from algrad.solvers.sparse.matrix import SparseMatrix
from algrad.solvers.sparse.pattern import Pattern
from algrad.transforms.arguments import Function, Inputs, mark_as_argument, split_aux
from algrad.transforms.gradients import FlatFunction


class SparseBlocks:
    """Gives a sparse block for each pair of a result and an active leaf."""

    def __init__(self, mode: str, sparse: Data) -> None:
        self._mode, self._jacobian, self._given = mode, SparseJacobian(), None
        if sparse is not True:
            if np.ndim(sparse) != 2:
                raise UsageError(
                    f"sparse= takes True, False or a pattern, and not {sparse!r}",
                    "A pattern is a sparse or dense matrix, with the shape of the Jacobian.",
                )
            # A stored zero counts, so that an earlier Jacobian can serve as the pattern.
            matrix = sparse if is_sparse(sparse) else scipy.sparse.coo_array(np.asarray(sparse))
            self._given = SparseValue.of(matrix).matrix.pattern.merged[0]

    def __call__(self, run: FlatFunction) -> tuple[list[list[Data]], Tree]:
        inputs, run.f = run.inputs, _stacking_scalars(run.f, run.has_aux)
        results = run(owner(*inputs.leaves), *map(owner(*inputs.leaves).copy, inputs.leaves))
        aux, has_rows = run.aux(results), [is_inexact(y) for y in results[: run.count]]
        if not any(has_rows):
            return [[] for _ in has_rows], aux
        xs, ys = select(inputs.leaves, inputs.active), select(results, has_rows)
        rows, columns = Packing(ys), Packing(xs)
        if not (rows.is_real or columns.is_real):
            raise UsageError(
                "a function from complex numbers to complex numbers has in general no one Jacobian",
                "Take real and imaginary parts as separate arguments.",
            )
        function = _VectorFunction(run, rows, columns, has_rows)
        args, given = [columns.pack(xs), *function.parameters], self._real_pattern(rows, columns)
        whole = SparseMatrix(*self._jacobian(function, args, rows.pack(ys), self._mode, given))
        blocks = _split(_with_parts_joined(whole, rows, columns), rows, columns)
        return [row or [] for row in unselect(blocks, has_rows)], aux

    def _real_pattern(self, rows: Packing, columns: Packing) -> Pattern | None:
        given = self._given
        if given is not None and given.shape != (rows.size, columns.size):
            raise ShapeError(
                f"the Jacobian has the shape {rows.size, columns.size}, but the pattern that was "
                f"given as sparse= has {given.shape}",
                "Give it a row for each element of the result, and a column for each input.",
            )
        if given is None or (rows.is_real and columns.is_real):
            return given
        ones = given.matrix(np.ones(len(given))).tocsr()
        return Pattern.of(ones[rows.elements][:, columns.elements])


class _VectorFunction:
    """The user's function, from the packed active leaves and the `parameters` to a vector.

    The parameters are the floating leaves of the other arguments. They are passed separately so
    that the pattern does not depend on what they hold.
    """

    def __init__(
        self, run: FlatFunction, rows: Packing, columns: Packing, has_rows: list[bool]
    ) -> None:
        self._run, self._rows, self._columns, self._has_rows = run, rows, columns, has_rows
        args = [None if i in run.inputs.places else x for i, x in enumerate(run.inputs.args)]
        self._others, self._structure = trees.flatten((args, run.options))
        self._varies = [trees.is_numeric(x) and is_inexact(x) for x in self._others]
        self.parameters = [unboxed(x) for x in select(self._others, self._varies)]

    def __call__(self, x: Data, *parameters: Data) -> Data:
        inputs, given = self._run.inputs, map(mark_as_argument, map(_own, parameters), parameters)
        args, options = trees.unflatten(
            self._structure, _replaced(self._others, list(given), self._varies)
        )
        args = [old if i in inputs.places else args[i] for i, old in enumerate(inputs.args)]
        argnums = inputs.places[0] if inputs.single else inputs.places
        run = FlatFunction(self._run.f, Inputs(args, argnums), options, self._run.has_aux)
        leaves = _replaced(inputs.leaves, self._columns.unpack(x), inputs.active)
        results = [unboxed(y) for y in run(owner(x), *leaves)[: run.count]]
        ys = select(results, self._has_rows)
        if [type_of(y).shape for y in ys] != [of.shape for of in self._rows.types]:
            raise ShapeError("the function gave results of different shapes for one argument")
        return self._rows.pack(ys)


def _stacking_scalars(f: Function, has_aux: bool) -> Function:
    """`f`, with a list of numbers as one vector: that is how SciPy's solvers read such a result."""

    def stacked(*args: Tree, **options: Tree) -> Tree:
        y, aux = split_aux(f(*args, **options), has_aux)
        if (
            type(y) in (list, tuple)
            and y
            and all(trees.is_numeric(x) and not np.ndim(x) for x in y)
        ):
            y = owner(*y).stack(y)
        return (y, aux) if has_aux else y

    return stacked


def _own(x: Data) -> Data:
    return x if isinstance(x, np.ndarray) else owner(x).copy(x)


def _replaced(old: Args, new: Args, flags: list[bool]) -> list[Data]:
    return [b if flag else a for a, b, flag in zip(old, unselect(new, flags), flags)]


def _with_parts_joined(matrix: SparseMatrix, rows: Packing, columns: Packing) -> SparseMatrix:
    """The matrix with `1j` times each imaginary row or column added to its real one."""
    if rows.is_real and columns.is_real:
        return matrix
    i, j = matrix.pattern.rows, matrix.pattern.columns
    units = np.where((i >= rows.size) | (j >= columns.size), 1j, 1).astype(np.complex64)
    pattern = Pattern(rows.elements[i], columns.elements[j], (rows.size, columns.size))
    return SparseMatrix(pattern, matrix.g.multiply(matrix.entries, units))


def _split(matrix: SparseMatrix, rows: Packing, columns: Packing) -> list[list[Data]]:
    i, j = matrix.pattern.rows, matrix.pattern.columns

    def block(top: int, y: ArrayType, left: int, x: ArrayType) -> Data:
        shape = int(y.size), int(x.size)
        part = matrix.select(
            (top <= i) & (i < top + shape[0]) & (left <= j) & (j < left + shape[1])
        )
        pattern = Pattern(part.pattern.rows - top, part.pattern.columns - left, shape)
        entries = part.g.astype(part.entries, np.result_type(x.dtype, y.dtype))
        return SparseValue.ordered(SparseMatrix(pattern, entries), SparseKind("csr"))

    return [
        [block(top, y, left, x) for left, x in zip(columns.starts, columns.types)]
        for top, y in zip(rows.starts, rows.types)
    ]
