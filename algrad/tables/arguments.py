"""Tables as the arguments of a compiled function.

Columns of numbers are the program's inputs. Row labels and other columns select the program only if
the function read them. A function that needs more, such as `df.rolling` or the contents of a mask,
is traced again with the real tables, which are then constants of its program.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pandas as pd

from algrad.algebra import trees
from algrad.algebra.arraytype import Data
from algrad.algebra.trees import Tree
from algrad.introspection import package_of
from algrad.tables import entry, xarrays
from algrad.tables.labels import Labels, are_identical
from algrad.tables.refusals import ArgumentWriteError, write_refusal
from algrad.tables.table import PANDAS, Frame, Table, as_table, columns_of, new_table

_FEW_COLUMNS = 16  # with more, a loop for each column would make the program long


class TableCalls:
    """Makes the calls of one compiled function that have tables among their arguments."""

    def __init__(self) -> None:
        self._needs_constants = False

    def __call__(self, compiled: Callable[..., Tree], args: Tree, options: Tree) -> Tree:
        """The result of `compiled`, which is given a tree of arrays in place of each table."""
        if not self._needs_constants:
            try:
                return _TableCall(self, as_constants=False).run(compiled, args, options)
            except ArgumentWriteError:
                raise
            except (TypeError, AttributeError):  # algrad's refusals are of these two kinds
                pass
        result = _TableCall(self, as_constants=True).run(compiled, args, options)
        self._needs_constants = True
        return result


class _TableCall:
    def __init__(self, owner: TableCalls, as_constants: bool) -> None:
        self.owner, self.as_constants = owner, as_constants
        self.indexes: list[pd.Index] = []
        self.labels: list[Labels] = []
        self.watched: list[_ConstantTable | xarrays.ContainerNode] = []

    def run(self, compiled: Callable[..., Tree], args: Tree, options: Tree) -> Tree:
        args, options = trees.map_tables(self._argument, (args, options))
        result = compiled(*args, **options)
        for node in self.watched:
            if node.was_changed():
                raise write_refusal("table")
        return trees.map_tables(self._result, result)

    def _argument(self, x: Data) -> Data:
        if xarrays.is_xarray(x) and not self.as_constants:
            self.watched.append(xarrays.ContainerNode(x))
        elif self.as_constants or type(x) not in PANDAS:  # a subclass may change any method
            self.watched.append(_ConstantTable(x))
        else:
            return _with_labels(_by_column(as_table(x)), self._placed)
        return self.watched[-1]

    def _placed(self, labels: Labels) -> Labels:
        """Labels that are equal become one object, so that they align without being read."""
        index = labels.read()
        for known, placed in zip(self.indexes, self.labels):
            if are_identical(known, index):
                return placed
        self.indexes.append(index)
        self.labels.append(Labels(index, (self.owner, len(self.labels))))
        return self.labels[-1]

    def _result(self, y: Data) -> Data:
        if not isinstance(y, Table):  # a constant of the program, which the caller may change
            return y if entry.holds_value(y) else y.copy()
        y = _with_labels(y, self._current)
        return new_table(y._cells, y._rows, y._header, type(y))

    def _current(self, labels: Labels) -> Labels:
        """This call's labels, in place of those of the call that was traced."""
        if labels.place is None or labels.place[0] is not self.owner:
            return labels
        return Labels(self.indexes[labels.place[1]])


def _by_column(table: Table) -> Table:
    """pandas stores a frame by columns, so as one input it would be copied on every call."""
    if table.ndim == 1 or table.shape[1] > _FEW_COLUMNS:
        return table
    return Frame(columns_of(table), table._rows, table._header)


def _with_labels(table: Table, function: Callable[[Labels], Labels]) -> Table:
    def mapped(x: Data) -> Data:
        return function(x) if isinstance(x, Labels) else x

    cells = table._cells
    cells = list(map(mapped, cells)) if isinstance(cells, list) else mapped(cells)
    return type(table)(cells, function(table._rows), table._header)


class _ConstantTable:
    """A node with no leaves, which equals another if their tables have the same contents."""

    def __init__(self, table: Data) -> None:
        self.table, self.kind, self.lent, self.is_void = table, type(table), None, False

    def given(self, _: Sequence[Data]) -> Data:
        """The table for the function. A cache is about to keep this node, so that keeps a copy."""
        original, self.table = self.table, self.table.copy()
        # A subclass's copy may lose its class or its attributes.
        is_subclass = package_of(self.kind.__module__) not in ("pandas", "xarray")
        self.lent = original if is_subclass else original.copy()
        return self.lent

    def was_changed(self) -> bool:
        self.is_void = self.lent is not None and not _are_same(self.lent, self.table)
        self.lent = None
        return self.is_void

    def __hash__(self) -> int:
        return hash(self.kind)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _ConstantTable) or self.is_void or other.is_void:
            return False
        return self.kind is other.kind and _are_same(self.table, other.table)


def _are_same(a: Data, b: Data) -> bool:
    if xarrays.is_xarray(a):
        return bool(a.identical(b)) and xarrays.dtypes_of(a) == xarrays.dtypes_of(b)
    is_named_alike = a.ndim == 2 or a.name == b.name
    return is_named_alike and all(map(are_identical, a.axes, b.axes)) and bool(a.equals(b))


trees.register_node(_ConstantTable, lambda node: ((), node), _ConstantTable.given)
