"""Silent mistakes: code that NumPy runs, and that its author probably did not mean.

A warning is raised where the mistake would be, and withdrawn if later code shows it was meant.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Set
from itertools import permutations
from types import FrameType

from algrad.algebra.arraytype import DType
from algrad.algebra.errors import Location
from algrad.algebra.judge import JUDGE
from algrad.algebra.operation import Elementwise
from algrad.algebra.operations.arithmetic import Subtract
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.operations.indexing import Slice
from algrad.algebra.operations.layout import Reshape
from algrad.algebra.operations.reductions import Reduction
from algrad.checks.dry.interleaving import interleaving
from algrad.checks.dry.lineage import Step, is_unit, same_shape, same_size
from algrad.checks.dry.remarks import Line, Remark, line_of

# Rules of differentiation and batching rearrange axes on purpose.
_RULES = frozenset({"sweep", "jvp", "batch", "push_forward"})
_DROP_THE_AXIS = "Drop the unit axis with [..., 0]. If every pair is meant, write [None, :]."
_KEEP_THE_AXIS = "Reduce with keepdims=True. If this is meant, add the new axis with [None]."


class Suspicions:
    def __init__(self) -> None:
        self._raised: list[Remark] = []
        self._doubts: dict[tuple[Location | None, str], Remark] = {}
        self._withdrawn: set[Remark] = set()
        self._squares: dict[Remark, Step] = {}  # each column-against-vector, and its result
        self._widenings: set[Remark] = set()
        self._spread: dict[Remark, Step] = {}  # each forgotten keepdims, and its reduction
        self._restored: set[Step] = set()  # reductions that were given their axis back somewhere
        self._widened: set[Step] = set()  # values whose precision nobody chose

    @property
    def warnings(self) -> list[Remark]:
        standing: dict[tuple[Line, str], Remark] = {}
        for remark in self._raised:
            if remark not in self._withdrawn and self._spread.get(remark) not in self._restored:
                standing.setdefault((remark.line, remark.advice), remark)
        return list(standing.values())

    def watch(self, step: Step) -> None:
        op = step.op
        if isinstance(op, Elementwise) and len(step.sources) > 1:
            self._watch_broadcast(step)
        elif isinstance(op, Slice | Reshape):
            if step.reduced and len(step.shape) > len(step.sources[0].shape) and not _is_in_rule():
                self._restored.add(step.reduced)
            if isinstance(op, Reshape) and (reason := interleaving(step)):
                self._warn(step, reason, "To reorder axes, reshape and then transpose.")
        self._watch_precision(step)

    def declare(self, step: Step, exactly: bool) -> None:
        """The caller has declared this result's shape and, if `exactly`, its dtype."""
        if exactly:
            self._withdraw(step.doubts & self._widenings)
        self._withdraw_squares(step, step.doubts)

    def _warn(self, step: Step, reason: str, advice: str) -> Remark:
        remark = Remark("warning", reason, step.location, advice)
        remark.operands = [repr(x.type) for x in step.sources]
        if not _is_in_rule():
            self._raised.append(remark)
        return remark

    def _doubt(self, step: Step, reason: str, advice: str) -> Remark:
        """A warning that travels with the value. The passes of a loop share one."""
        key = step.location, reason
        remark = self._doubts[key] = self._doubts.get(key) or self._warn(step, reason, advice)
        step.doubts |= {remark}
        return remark

    def _withdraw(self, remarks: Set[Remark]) -> None:
        if remarks and not _is_in_rule():
            self._withdrawn |= remarks

    def _watch_broadcast(self, step: Step) -> None:
        full = [x for x in step.sources if same_shape(x.shape, step.shape)]
        if step.doubts and any(other.doubts.isdisjoint(self._squares) for other in full):
            self._withdraw_squares(step, step.doubts)
        for a, b in permutations(step.sources, 2):
            if not 0 < len(b.shape) < len(a.shape):
                continue
            if not full and _is_column_against_vector(step, a, b):
                reason = f"{a.type} meets {b.type} and broadcasts to every pair, {step.type}"
                self._squares[self._doubt(step, reason, _DROP_THE_AXIS)] = step
            elif b.reduced and _is_spread_crosswise(a, b, b.reduced):
                reason = f"a reduction of {a.type} is spread along the wrong axis"
                self._spread[self._warn(step, reason, _KEEP_THE_AXIS)] = b.reduced

    def _withdraw_squares(self, step: Step, doubts: Iterable[Remark]) -> None:
        """A square of pairs was meant if it meets another, as in `a2 + b2 - 2 * a @ b.T`."""
        for remark in doubts:
            if remark in self._squares and same_shape(self._squares[remark].shape, step.shape):
                self._withdraw({remark})

    def _watch_precision(self, step: Step) -> None:
        bits = _precision(step.type.dtype)
        floats = [x for x in step.sources if _precision(x.type.dtype) and not x.type.weak]
        narrow = [x for x in floats if _precision(x.type.dtype) < bits]
        wide = [x for x in floats if _precision(x.type.dtype) >= bits]
        if isinstance(step.op, Astype) and floats:
            if not narrow:
                self._withdraw(step.doubts & self._widenings)
        elif bits and all(x in self._widened or _is_constant(x) for x in wide):
            if any(x.shape and not _is_constant(x) for x in narrow):
                before, after = narrow[0].type.dtype, step.type.dtype
                reason = f"{before} is widened to {after} here, and so is all that follows"
                advice = f"Give the other operand dtype={before}, or use a Python number."
                self._widenings.add(self._doubt(step, reason, advice))
            else:
                self._widened.add(step)


def _is_constant(step: Step) -> bool:
    return step.op is None and step.constant is not None


def _is_column_against_vector(step: Step, a: Step, b: Step) -> bool:
    """Whether [n 1] meets [n], and nothing shows that the [n n] was wanted."""
    named = JUDGE.get().named
    for j in range(-len(b.shape), 0):
        if not is_unit(a.shape[j]) or is_unit(b.shape[j]):
            continue
        for i in range(-len(a.shape), -len(b.shape)):
            if same_size(named(a.shape[i]), named(b.shape[j])):
                inserted = a.axes[j].inserted
                if not inserted:
                    return not (isinstance(b.op, Slice | Reshape) and b.sources[0] is a)
                # Targets that were reshaped to a column further up now meet flat predictions.
                return (
                    isinstance(inserted, Location)
                    and "reshape" in inserted.text
                    and line_of(inserted) != line_of(step.location)
                    and type(step.op) is Subtract
                    and not a.axes[i].marks & b.axes[j].marks
                )
    return False


def _is_spread_crosswise(a: Step, b: Step, reduction: Step) -> bool:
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


def _is_in_rule() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name in _RULES and frame.f_globals["__name__"].startswith("algrad."):
            return True
        frame = frame.f_back
    return False
