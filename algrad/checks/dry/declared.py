"""Holding a result to its declared spec, and finding the operation that made it differ."""

from __future__ import annotations

from typing import NamedTuple

from algrad.algebra.arraytype import ArrayType, DType
from algrad.algebra.operation import Elementwise
from algrad.algebra.operations.layout import Permute
from algrad.algebra.operations.products import Matmul
from algrad.checks.dry.diagnostics import Diagnostic
from algrad.checks.dry.guards import GuardRecorder
from algrad.checks.dry.lineage import Step, same_shape, same_size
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

    def __init__(self, guards: GuardRecorder, fallback: Location | None) -> None:
        self.guards, self.fallback = guards, fallback
        self.new: dict[str, Dim] = {}

    def diagnostics(self, step: Step, declared: Declared) -> list[Diagnostic]:
        got = step.type
        found = []
        if len(got.shape) != len(declared.shape):
            found.append(self._remark(got, declared, _blame_rank(step, declared.shape)))
        else:
            found += self._compare_sizes(step, declared)
        if declared.dtypes and not _has_dtype(got, declared.dtypes):
            found.append(self._remark(got, declared, _blame_dtype(step)))
        return found

    def _compare_sizes(self, step: Step, declared: Declared) -> list[Diagnostic]:
        guards, facts = self.guards, self.guards.facts
        for got, wanted in zip(step.shape, declared.shape):
            if str(wanted) in names_of(wanted) - guards.premises.names:
                self.new.setdefault(str(wanted), guards.named(got))
        found = []
        for axis, (got, wanted) in enumerate(zip(step.shape, declared.shape)):
            wanted = substitute(wanted, self.new)
            if same_size(got, wanted):
                continue
            condition = Condition(guards.named(got), "==", wanted)
            here = condition.substitute(facts.values)
            coincides = guards.is_coincidence(condition, here)
            if facts.implies(condition) or (not here.names and here.holds({}) and not coincides):
                continue
            diagnostic = self._remark(step.type, declared, _blame(step, axis, wanted))
            # Only a remainder or a bound is a requirement: `k == 1` holds by luck.
            plain = all(atom.kind == "name" for atom in condition.atoms())
            if coincides or plain or not facts.allows(condition):
                return [diagnostic]
            diagnostic.severity, diagnostic.reason = (
                "requirement",
                f"needs {condition}: {diagnostic.reason}",
            )
            found.append(diagnostic)
        return found

    def _remark(self, got: ArrayType, declared: Declared, culprit: Step) -> Diagnostic:
        reason = f"the result is {got}, but it is declared {declared}"
        diagnostic = self.guards.diagnostic("error", reason, culprit.location or self.fallback)
        if culprit.op:
            diagnostic.advice = f"The difference comes from this {culprit.op.name}: {culprit.type}."
            diagnostic.operands = [repr(x.type) for x in culprit.sources]
        return diagnostic


def _has_dtype(got: ArrayType, dtypes: tuple[DType, ...]) -> bool:
    return got.dtype in dtypes or (got.weak and any(got.dtype.kind == d.kind for d in dtypes))


def _blame_dtype(step: Step) -> Step:
    """Go back for as long as the dtype was merely handed on."""
    while True:
        alike = [x for x in step.sources if x.type.dtype == step.type.dtype and not x.type.weak]
        if not any(x.op for x in alike):
            return step
        step = next(x for x in alike if x.op)


def _blame_rank(step: Step, wanted: Shape) -> Step:
    """Follow the first axis that is not wanted, or look for where a wanted one was lost."""
    pairs = enumerate(zip(step.shape, wanted))
    first = next(
        (i for i, pair in pairs if not same_size(*pair)), min(len(step.shape), len(wanted))
    )
    if len(step.shape) > len(wanted):
        return _blame(step, first, None)
    start = step
    while True:
        alike = [x for x in step.sources if len(x.shape) == len(step.shape) and x.op]
        if not alike or _drops(step, wanted[first]):
            ranks = [len(x.shape) for x in step.sources]
            return start if ranks and max(ranks) == len(step.shape) else step
        step = alike[0]


def _blame(step: Step, axis: int, wanted: Dim | None) -> Step:
    """Follow an axis back to the operation that made it, moved it or dropped the `wanted` one."""
    culprit = step
    while (step := _before_expression(step)).op:
        earlier = _source_of_axis(step, axis)
        if earlier is None or (wanted is not None and _drops(step, wanted)):
            return step
        if not same_shape(earlier[0].shape, step.shape) and not isinstance(step.op, Elementwise):
            culprit = step
        step, axis = earlier
    return culprit


def _before_expression(step: Step) -> Step:
    """The argument of a function such as `cumsum`, which moves axes inside and puts them back."""
    source = step
    while source.sources and source.location == step.location:
        source = source.sources[0]
    alike = source is not step and source.op and same_shape(source.shape, step.shape)
    return _before_expression(source) if alike and not isinstance(step.op, Elementwise) else step


def _source_of_axis(step: Step, axis: int) -> tuple[Step, int] | None:
    if isinstance(step.op, Permute) and step.op.axes[axis] != axis:
        return None
    sources = sorted(step.sources, key=lambda x: x.op is None)
    if isinstance(step.op, Elementwise):
        return next(((x, axis) for x in sources if same_shape(x.shape, step.shape)), None)
    for source in sources:
        for i, (other, size) in enumerate(zip(source.axes, source.shape)):
            if other.marks & step.axes[axis].marks and same_size(size, step.shape[axis]):
                return source, i
    return None


def _drops(step: Step, size: Dim) -> bool:
    def times(shape: Shape) -> int:
        return sum(same_size(n, size) for n in shape)

    if isinstance(step.op, Matmul) and not isinstance(size, Size):
        return False
    return any(times(x.shape) > times(step.shape) for x in step.sources[:1])
