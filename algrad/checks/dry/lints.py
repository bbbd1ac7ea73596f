"""Lints: code that NumPy runs, but that its author probably did not mean.

A warning is raised where the mistake would be, and withdrawn if later code shows it was meant.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable, Set
from itertools import permutations
from types import FrameType

from algrad.algebra.arraytype import DType
from algrad.algebra.operation import Elementwise
from algrad.algebra.operations.arithmetic import Subtract
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.operations.indexing import Slice
from algrad.algebra.operations.layout import Reshape
from algrad.algebra.operations.products import Matmul
from algrad.algebra.operations.reductions import Reduction
from algrad.checks.dry.diagnostics import Diagnostic, Line, line_of
from algrad.checks.dry.interleaving import interleaving, start_of_shift
from algrad.checks.dry.lineage import LineageNode, is_unit, same_shape, same_size
from algrad.checks.dry.stack import layer_at, model_frames
from algrad.errors import Location, is_users
from algrad.shapes.env import SHAPE_ENV

# Derivative and batching rules rearrange axes on purpose, and derivative rules also choose dtypes.
_DERIVATIVE_RULES = frozenset({"sweep", "jvp", "push_forward"})
_RULES = _DERIVATIVE_RULES | {"batch"}
_DROP_THE_AXIS = "Drop the unit axis with [..., 0]. If every pair is meant, write [None, :]."
_KEEP_THE_AXIS = "Reduce with keepdims=True. If this is meant, add the new axis with [None]."


class Lints:
    """Watches each new node of a run, and keeps the warnings."""

    def __init__(self) -> None:
        self.is_muted = False  # while the operations are a library's, and not the user's
        self._raised: list[Diagnostic] = []
        self._by_site: dict[tuple[Location | None, str], Diagnostic] = {}
        self._withdrawn: set[Diagnostic] = set()
        self._squares: dict[
            Diagnostic, LineageNode
        ] = {}  # each column-against-vector, and its result
        self._columns: set[Diagnostic] = set()  # those whose column the code made itself
        self._widenings: set[Diagnostic] = set()
        self._compared: set[Diagnostic] = set()  # widenings that have ended in a comparison
        self._missing_keepdims: dict[Diagnostic, LineageNode] = {}  # each with its reduction
        self._restored: set[LineageNode] = (
            set()
        )  # reductions that were given their axis back somewhere
        self._widened: set[LineageNode] = set()  # values whose precision nobody chose

    @property
    def warnings(self) -> list[Diagnostic]:
        remaining: dict[tuple[Line, str], Diagnostic] = {}
        for diagnostic in self._raised:
            if (
                diagnostic not in self._withdrawn
                and self._missing_keepdims.get(diagnostic) not in self._restored
            ):
                remaining.setdefault((diagnostic.line, diagnostic.advice), diagnostic)
        return list(remaining.values())

    def watch(self, node: LineageNode) -> None:
        self.watch_axes(node)
        self._watch_precision(node)

    def watch_axes(self, node: LineageNode) -> None:
        op = node.op
        if isinstance(op, Elementwise) and len(node.sources) > 1:
            self._watch_broadcast(node)
        elif isinstance(op, Matmul) or (isinstance(op, Reduction) and node.shape):
            self._withdraw(node.taints & self._columns)  # the square is used as a matrix
        elif isinstance(op, Slice | Reshape):
            if node.reduced and len(node.shape) > len(node.sources[0].shape) and not is_in_rule():
                self._restored.add(node.reduced)
            if isinstance(op, Reshape) and (reason := interleaving(node)):
                if first := start_of_shift(node):
                    self._withdraw(first.taints - first.sources[0].taints)
                else:
                    self._taint(node, reason, "To reorder axes, reshape and then transpose.")

    def declare(self, node: LineageNode, exactly: bool) -> None:
        """The caller has declared this result's shape and, if `exactly`, its dtype."""
        if exactly:
            self._withdraw(node.taints & self._widenings)
        self._withdraw_squares(node, node.taints)

    def conclude(self, results: Iterable[LineageNode]) -> None:
        """Withdraw the warnings on widenings that reach the results only through comparisons."""
        self._withdraw(self._compared.difference(*(node.taints for node in results)))

    def _warn(
        self, node: LineageNode, reason: str, advice: str, rules: Set[str] = _RULES
    ) -> Diagnostic:
        diagnostic = Diagnostic("warning", reason, node.location, advice)
        diagnostic.operands = [repr(x.type) for x in node.sources]
        diagnostic.layer = layer_at(model_frames(sys._getframe()))
        if not (self.is_muted or is_in_rule(rules)):
            self._raised.append(diagnostic)
        return diagnostic

    def _taint(
        self, node: LineageNode, reason: str, advice: str, rules: Set[str] = _RULES
    ) -> Diagnostic:
        """Warn, and attach the warning to the value. The iterations of a loop share one."""
        key = node.location, reason
        if key not in self._by_site:
            self._by_site[key] = self._warn(node, reason, advice, rules)
        diagnostic = self._by_site[key]
        node.taints |= {diagnostic}
        return diagnostic

    def _withdraw(self, diagnostics: Set[Diagnostic], rules: Set[str] = _RULES) -> None:
        if diagnostics and not is_in_rule(rules):
            self._withdrawn |= diagnostics

    def _watch_broadcast(self, node: LineageNode) -> None:
        full = [x for x in node.sources if same_shape(x.shape, node.shape)]
        if node.taints and any(other.taints.isdisjoint(self._squares) for other in full):
            self._withdraw_squares(node, node.taints)
        for a, b in permutations(node.sources, 2):
            if not 0 < len(b.shape) < len(a.shape):
                continue
            if not full and _is_column_against_vector(node, a, b):
                reason = f"{a.type} meets {b.type} and broadcasts to every pair, {node.type}"
                diagnostic = self._taint(node, reason, _DROP_THE_AXIS)
                self._squares[diagnostic] = node
                if any(axis.inserted for axis in a.axes):
                    self._columns.add(diagnostic)
            elif b.reduced and _is_spread_crosswise(a, b, b.reduced):
                reason = f"a reduction of {a.type} is spread along the wrong axis"
                self._missing_keepdims[self._warn(node, reason, _KEEP_THE_AXIS)] = b.reduced

    def _withdraw_squares(self, node: LineageNode, taints: Iterable[Diagnostic]) -> None:
        """An [n n] of all pairs was meant if it meets another, as in `a2 + b2 - 2 * a @ b.T`."""
        for diagnostic in taints:
            square = self._squares.get(diagnostic)
            if square and same_shape(square.shape, node.shape[-len(square.shape) :]):
                self._withdraw({diagnostic})

    def _watch_precision(self, node: LineageNode) -> None:
        bits = _precision(node.type.dtype)
        if node.taints and node.type.dtype.kind == "b":
            self._compared |= node.taints & self._widenings
            node.taints -= self._widenings
        floats = [x for x in node.sources if _precision(x.type.dtype) and not x.type.weak]
        narrow = [x for x in floats if _precision(x.type.dtype) < bits]
        wide = [x for x in floats if _precision(x.type.dtype) >= bits]
        if isinstance(node.op, Astype) and floats:
            if not narrow:
                self._withdraw(node.taints & self._widenings, _DERIVATIVE_RULES)
        elif bits and all(x in self._widened or _is_constant(x) for x in wide):
            if any(x.shape and not _is_constant(x) for x in narrow):
                before, after = narrow[0].type.dtype, node.type.dtype
                reason = f"{before} is widened to {after} here, and so is all that follows"
                advice = f"Give the other operand dtype={before}, or use a Python number."
                self._widenings.add(self._taint(node, reason, advice, _DERIVATIVE_RULES))
            else:
                self._widened.add(node)


def _is_constant(node: LineageNode) -> bool:
    return node.is_fixed or (node.op is None and node.constant is not None)


def _is_column_against_vector(node: LineageNode, a: LineageNode, b: LineageNode) -> bool:
    """Whether [n 1] meets [n], and nothing shows that the [n n] was wanted."""
    named = SHAPE_ENV.get().named
    for j in range(-len(b.shape), 0):
        if not is_unit(a.shape[j]) or is_unit(b.shape[j]):
            continue
        for i in range(-len(a.shape), -len(b.shape)):
            if same_size(named(a.shape[i]), named(b.shape[j])):
                inserted = a.axes[j].inserted
                if not inserted:
                    return not (_are_one_column(a, b) or _are_margins(a, b))
                # Targets that were reshaped to a column further up now meet flat predictions.
                return (
                    isinstance(inserted, Location)
                    and "reshape" in inserted.text
                    and line_of(inserted) != line_of(node.location)
                    and type(node.op) is Subtract
                    and not a.axes[i].marks & b.axes[j].marks
                )
    return False


def _are_one_column(column: LineageNode, vector: LineageNode) -> bool:
    """Whether they are `a` and `a.ravel()`, or `a[:, :1]` and `a[:, 0]`."""
    if not isinstance(vector.op, Slice | Reshape):
        return False
    source = vector.sources[0]
    if (
        isinstance(column.op, Slice)
        and isinstance(vector.op, Slice)
        and column.sources[0] is source
    ):
        starts = ([getattr(x, "start", x) for x in op.index] for op in (column.op, vector.op))
        return bool(operator.eq(*starts))
    return source is column


def _are_margins(column: LineageNode, vector: LineageNode) -> bool:
    """Whether they reduce the rows and the columns of one table."""
    rows, columns = column.reduced, vector.reduced
    if not (rows and columns and rows.sources[0] is columns.sources[0]):
        return False
    assert isinstance(rows.op, Reduction) and isinstance(columns.op, Reduction)
    return rows.op.axes != columns.op.axes


def _is_spread_crosswise(a: LineageNode, b: LineageNode, reduction: LineageNode) -> bool:
    """Whether one of `b`'s axes lands on the axis of `a` that the reduction took away."""
    assert isinstance(reduction.op, Reduction)
    source = reduction.sources[0]
    gone = frozenset().union(*(source.axes[axis].marks for axis in reduction.op.axes))
    for j in range(-len(b.shape), 0):
        own, met = b.axes[j].marks, a.axes[j].marks
        if is_unit(b.shape[j]) or is_unit(a.shape[j]):
            continue
        elsewhere = any(axis.marks & own for axis in a.axes[:j])
        if elsewhere and met & (gone - own) and not met & (own - gone):
            return True
    return False


def _precision(dtype: DType) -> int:
    """The bytes in a real part; 0 for integers and booleans."""
    return dtype.itemsize // (1 + (dtype.kind == "c")) if dtype.kind in "fc" else 0


def is_in_rule(rules: Set[str] = _RULES) -> bool:
    """Whether the stack has a function named in `rules` between here and the user's code."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_users(frame):
        if frame.f_code.co_name in rules:
            return True
        frame = frame.f_back
    return False
