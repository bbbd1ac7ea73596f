"""Compares a result with its declared spec, and finds the operation that made it differ."""

from __future__ import annotations

from typing import NamedTuple

from algrad.algebra.arraytype import ArrayType, DType
from algrad.algebra.operation import Elementwise
from algrad.algebra.operations.layout import Permute
from algrad.algebra.operations.products import Matmul
from algrad.checks.dry.diagnostics import Diagnostic
from algrad.checks.dry.guards import GuardRecorder
from algrad.checks.dry.lineage import LineageNode, same_shape, same_size
from algrad.errors import Location
from algrad.shapes.conditions import Condition
from algrad.shapes.sizes import Dim, Shape, Size, names_of, substitute
from algrad.shapes.specs import format_spec


class Declared(NamedTuple):
    """A declared result. With no `dtypes` it may have any."""

    shape: Shape
    dtypes: tuple[DType, ...] = ()

    def __str__(self) -> str:
        return format_spec(self.shape, "|".join(map(str, self.dtypes)) or None)


class Comparison:
    """Compares results in turn. A name that no input has takes the first size that it meets."""

    def __init__(self, recorder: GuardRecorder, fallback: Location | None) -> None:
        self.recorder, self.fallback = recorder, fallback
        self.new: dict[str, Dim] = {}

    def diagnostics(self, node: LineageNode, declared: Declared) -> list[Diagnostic]:
        got = node.type
        found = []
        if len(got.shape) != len(declared.shape):
            found.append(self._mismatch(got, declared, _blame_rank(node, declared.shape)))
        else:
            found += self._compare_sizes(node, declared)
        if declared.dtypes and not _has_dtype(got, declared.dtypes):
            found.append(self._mismatch(got, declared, _blame_dtype(node)))
        return found

    def _compare_sizes(self, node: LineageNode, declared: Declared) -> list[Diagnostic]:
        recorder, facts = self.recorder, self.recorder.facts
        for got, wanted in zip(node.shape, declared.shape):
            if str(wanted) in names_of(wanted) - recorder.config.names:
                self.new.setdefault(str(wanted), recorder.named(got))
        found = []
        for axis, (got, wanted) in enumerate(zip(node.shape, declared.shape)):
            wanted = substitute(wanted, self.new)
            if same_size(got, wanted):
                continue
            condition = Condition(recorder.named(got), "==", wanted)
            here = condition.substitute(facts.values)
            coincides = recorder.is_coincidence(condition, here)
            if facts.implies(condition) or (not here.names and here.holds({}) and not coincides):
                continue
            diagnostic = self._mismatch(node.type, declared, _blame(node, axis, wanted))
            # Only a remainder or a bound is a requirement: `k == 1` would be a coincidence.
            plain = all(atom.kind == "name" for atom in condition.atoms())
            if coincides or plain or not facts.allows(condition):
                return [diagnostic]
            diagnostic.severity, diagnostic.reason = (
                "requirement",
                f"needs {condition}: {diagnostic.reason}",
            )
            found.append(diagnostic)
        return found

    def _mismatch(self, got: ArrayType, declared: Declared, cause: LineageNode) -> Diagnostic:
        reason = f"the result is {got}, but it is declared {declared}"
        diagnostic = self.recorder.diagnostic("error", reason, cause.location or self.fallback)
        if cause.op:
            diagnostic.advice = f"The difference comes from this {cause.op.name}: {cause.type}."
            diagnostic.operands = [repr(x.type) for x in cause.sources]
        return diagnostic


def _has_dtype(got: ArrayType, dtypes: tuple[DType, ...]) -> bool:
    return got.dtype in dtypes or (got.weak and any(got.dtype.kind == d.kind for d in dtypes))


def _blame_dtype(node: LineageNode) -> LineageNode:
    """Follow the dtype back to the operation that introduced it."""
    while True:
        alike = [x for x in node.sources if x.type.dtype == node.type.dtype and not x.type.weak]
        if not any(x.op for x in alike):
            return node
        node = next(x for x in alike if x.op)


def _blame_rank(node: LineageNode, wanted: Shape) -> LineageNode:
    """The operation that added the first unwanted axis, or that lost a wanted one."""
    pairs = enumerate(zip(node.shape, wanted))
    first = next(
        (i for i, pair in pairs if not same_size(*pair)), min(len(node.shape), len(wanted))
    )
    if len(node.shape) > len(wanted):
        return _blame(node, first, None)
    start = node
    while True:
        alike = [x for x in node.sources if len(x.shape) == len(node.shape) and x.op]
        if not alike or _drops(node, wanted[first]):
            ranks = [len(x.shape) for x in node.sources]
            return start if ranks and max(ranks) == len(node.shape) else node
        node = alike[0]


def _blame(node: LineageNode, axis: int, wanted: Dim | None) -> LineageNode:
    """Follow an axis back to the operation that made it, moved it or dropped the `wanted` one."""
    cause = node
    while (node := _before_expression(node)).op:
        earlier = _source_of_axis(node, axis)
        if earlier is None or (wanted is not None and _drops(node, wanted)):
            return node
        if not same_shape(earlier[0].shape, node.shape) and not isinstance(node.op, Elementwise):
            cause = node
        node, axis = earlier
    return cause


def _before_expression(node: LineageNode) -> LineageNode:
    """The argument of a function such as `cumsum`, which moves axes inside and puts them back."""
    source = node
    while source.sources and source.location == node.location:
        source = source.sources[0]
    alike = source is not node and source.op and same_shape(source.shape, node.shape)
    return _before_expression(source) if alike and not isinstance(node.op, Elementwise) else node


def _source_of_axis(node: LineageNode, axis: int) -> tuple[LineageNode, int] | None:
    if isinstance(node.op, Permute) and node.op.axes[axis] != axis:
        return None
    sources = sorted(node.sources, key=lambda x: x.op is None)
    if isinstance(node.op, Elementwise):
        return next(((x, axis) for x in sources if same_shape(x.shape, node.shape)), None)
    for source in sources:
        for i, (other, size) in enumerate(zip(source.axes, source.shape)):
            if other.marks & node.axes[axis].marks and same_size(size, node.shape[axis]):
                return source, i
    return None


def _drops(node: LineageNode, size: Dim) -> bool:
    """Whether the operation removes an axis of this size from its first argument."""

    def times(shape: Shape) -> int:
        return sum(same_size(n, size) for n in shape)

    if isinstance(node.op, Matmul) and not isinstance(size, Size):
        return False
    return any(times(x.shape) > times(node.shape) for x in node.sources[:1])
