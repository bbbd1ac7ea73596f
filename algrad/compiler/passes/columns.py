"""Converts an array of structures to a structure of arrays (AoS to SoA), one for each column.

Vector registers cannot be filled from rows of two or three numbers, such as points in space. Once
split, a loop runs along the long axis, and sums over a row are plain additions. Each split result
is also joined again, for whatever needs it whole; DCE removes a join that nothing needs.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.indices import Basic, Span, whole
from algrad.algebra.operation import Args, Elementwise, Operation, is_builtin
from algrad.algebra.operations.indexing import Gather, Scatter, Slice, Update
from algrad.algebra.operations.layout import Broadcast, Concat, Permute, Reshape
from algrad.algebra.operations.reductions import Max, Min, Reduction, Sum
from algrad.algebra.program import Instruction, Program, Var
from algrad.compiler.passes.builder import any_instruction
from algrad.compiler.passes.simplify import Simplifier

NARROW = 4  # columns up to which arithmetic is split
RECORD = 16  # columns up to which an array that is built or read column by column stays split
FEWEST_ROWS = 32


def split_columns(program: Program) -> Program:
    """The program with its work on many short rows done one column at a time."""

    def may_apply(x: Instruction) -> bool:
        return any(
            len(getattr(y, "shape", ())) > 1 and _fits(y, RECORD) for y in (*x.args, *x.results)
        )

    return _ColumnSplitter.rewrite(program) if any_instruction(program, may_apply) else program


class _ColumnSplitter(Simplifier):
    def __init__(self) -> None:
        super().__init__()
        self._columns: dict[Var, list[Data]] = {}
        self._splitting = False

    def apply(self, op: Operation, *args: Data) -> Data:
        rank = 0
        for x in args:
            rank = max(rank, len(getattr(x, "shape", ())))
        if rank < 2 or self._splitting or not is_builtin(op):
            return super().apply(op, *args)
        self._splitting = True  # a column is not split again
        result = self._split(op, args)
        self._splitting = False
        return super().apply(op, *args) if result is None else result

    def _split(self, op: Operation, args: Args) -> Data:
        if any(map(self._is_transposed, args)):
            return None
        if isinstance(op, Elementwise):
            return None if self.common_layout(args) else self._each(op, args)
        if isinstance(op, Sum | Max | Min) and dtype_of(args[0]).kind == "f":
            return self._reduced(op, args[0]) if _fits(args[0], NARROW) else None
        if isinstance(op, Slice) and _fits(args[0], RECORD):
            return self._sliced(op, args[0])
        if isinstance(op, Concat):
            return self._joined(op, args)
        if isinstance(op, Update) and _fits(args[0], RECORD):
            return self._updated(op, *args)
        if isinstance(op, Scatter) and op.add:
            return self._scattered(op, *args)
        return None

    def _each(self, op: Operation, args: Args) -> Data:
        of = self.infer(op, args)
        full = [x for x in args if shape_of(x) == of.shape]
        if not (
            _fits(of, NARROW) or (_fits(of, RECORD) and full and all(map(self._is_split, full)))
        ):
            return None
        rows = [[self.column(x, j) for x in args] for j in range(of.shape[-1])]
        return self._whole([self.broadcast_to(self.apply(op, *row), of.shape[:-1]) for row in rows])

    def _reduced(self, op: Reduction, x: Data) -> Data:
        last, shape = len(x.shape) - 1, self.infer(op, (x,)).shape
        columns = [self.column(x, j) for j in range(x.shape[-1])]
        rest = replace(op, axes=tuple(axis for axis in op.axes if axis != last))
        if last not in op.axes:
            return self._whole([self.apply(rest, column) for column in columns])
        combine = self.add if type(op) is Sum else self.maximum if type(op) is Max else self.minimum
        row = reduce(combine, columns)
        return self.reshape(self.apply(rest, row) if rest.axes else row, shape)

    def _sliced(self, op: Slice, x: Data) -> Data:
        """One column, or none: wider slices are taken apart by `column`, where they are used."""
        picked = _picked(op.index)
        if picked is None or len(picked) != 1 or op.index[:-1] != whole(x.shape[:-1]):
            return None
        return self.reshape(self.column(x, picked[0]), self.infer(op, (x,)).shape)

    def _joined(self, op: Concat, xs: Args) -> Data:
        of = self.infer(op, xs)
        if op.axis != of.ndim - 1 or not _fits(of, RECORD):
            return None
        result = self.record(op, xs)
        columns = [self.column(x, j) for x in xs for j in range(shape_of(x)[-1])]
        if _fits(of, NARROW) or all(shape_of(x)[-1] <= NARROW for x in xs):
            self._columns[result] = [self.astype(column, of.dtype) for column in columns]
        return result

    def _updated(self, op: Update, x: Data, v: Data) -> Data:
        picked, rows = _picked(op.index), whole(shape_of(x)[:-1])
        if picked is None or len(picked) > NARROW or op.index[:-1] != rows:
            return None
        if not (_fits(x, NARROW) or self._is_split(x) or self.made_by(x, Broadcast)):
            return None
        columns = [self.column(x, j) for j in range(shape_of(x)[-1])]
        for k, j in enumerate(picked):
            part = self.column(v, k) if isinstance(op.index[-1], Span) else v
            columns[j] = self.apply(Update(rows, add=op.add), columns[j], part)
        return self._whole(columns)

    def _scattered(self, op: Scatter, x: Data, v: Data, *indices: Data) -> Data:
        if op.axis + len(indices) != len(shape_of(x)) - 1 or not self._is_split(v):
            return None
        for j in range(shape_of(x)[-1]):
            x = self.apply(op, x, self.column(v, j), *indices, j)
        return x

    def column(self, x: Data, j: int) -> Data:
        """`x[..., j]` as broadcasting sees it, taken from as near its source as possible."""
        shape = shape_of(x)
        if len(shape) == 0 or shape[-1] == 1:
            return self.reshape(x, shape[:-1]) if shape else x
        if self._is_split(x):
            return self._columns[x][j]
        if instruction := self.made_by(x, Operation):
            op, (source, *rest) = instruction.op, instruction.args or [None]
            same = shape_of(source)[-1:] == shape[-1:]
            if type(op) is Broadcast:
                return self.broadcast_to(self.column(source, j), shape[:-1])
            if type(op) is Reshape and same and self._is_split(source):
                return self.reshape(self.column(source, j), shape[:-1])
            if type(op) is Permute and op.axes[-1] == len(shape) - 1 and self._is_split(source):
                return self.permute_dims(self.column(source, j), op.axes[:-1])
            if type(op) is Gather and op.axis + len(rest) < len(shape_of(source)):
                return self.apply(op, self.column(source, j), *rest)
            if (
                type(op) is Slice
                and (picked := _spanned(op.index))
                and not self.made_by(source, Slice)
            ):
                part = self.column(source, picked[j])
                same_rows = op.index[:-1] == whole(shape_of(part))
                return part if same_rows else self.apply(Slice(op.index[:-1]), part)
        return self.apply(Slice((*whole(shape[:-1]), j)), x)

    def _is_transposed(self, x: Data) -> bool:
        """Whether its last axis is not the last in memory, where a long one may be."""
        instruction: Data = self.made_by(x, Permute)
        return bool(instruction) and instruction.op.axes[-1] != len(x.shape) - 1

    def _is_split(self, x: Data) -> bool:
        return type(x) is Var and x in self._columns

    def _whole(self, columns: list[Data]) -> Data:
        result = self.stack(columns, axis=-1)
        if type(result) is Var:
            self._columns[result] = columns
        return result


def _fits(x: Data, widest: int) -> bool:
    shape: Data = shape_of(x)
    return len(shape) > 1 and 2 <= shape[-1] <= widest and math.prod(shape[:-1]) >= FEWEST_ROWS


def _picked(index: Basic) -> range | None:
    """The columns that an index takes."""
    last = index[-1]
    return range(last, last + 1) if isinstance(last, int) else _spanned(index)


def _spanned(index: Basic) -> range | None:
    last: Data = index[-1]
    if not isinstance(last, Span):
        return None
    start, step, length = map(int, last)
    return range(start, start + step * length, step)
