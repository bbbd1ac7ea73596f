"""Runs a program on labels, and remembers the first operation that mixed or moved examples."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, is_inexact, type_of
from algrad.algebra.indices import Span
from algrad.algebra.operation import Operation, is_builtin
from algrad.algebra.operations.analytic import Exp
from algrad.algebra.operations.arithmetic import Subtract
from algrad.algebra.operations.indexing import Nonzero
from algrad.algebra.operations.reductions import Any, Max, Reduction, Sum
from algrad.algebra.program import Instruction, Program, Var
from algrad.checks.dry.diagnostics import is_ignored
from algrad.checks.dry.independence.batching import expansion, labels_by_batching
from algrad.checks.dry.independence.labels import (
    LEAKED,
    MIXED,
    SHARED,
    ZERO,
    Labels,
    LostTrack,
    check_size,
    compact,
    is_mixed,
    join,
    join_along,
    numbered,
    uniform,
    with_rank,
)
from algrad.checks.dry.independence.rules import Operand, result_labels
from algrad.control.cond import Cond
from algrad.control.scan import Scan
from algrad.control.staged import split
from algrad.control.while_loop import WhileLoop
from algrad.errors import Location
from algrad.frontends.translation.observer import BATCH_NORM
from algrad.shapes.quantities import Scalar
from algrad.shapes.sizes import Dim, Size

CONTROL = "the whole batch decides which way the code goes here, or for how long"
_MOST_CONTENTS, _MOST_PASSES = 2**14, 256


class Cause(NamedTuple):
    """The operation that mixed or moved examples."""

    order: int
    step: Instruction
    outermost: Instruction  # the step of the whole program that it is part of
    verb: str
    # Whether it took only raw inputs, a mask or one number each, as the statistics in a metric do.
    is_mild: bool = False


@dataclass(eq=False)
class Followed(Operand):
    axes: tuple[int, ...] = ()  # those whose size is that of the batch
    mixed_by: Cause | None = None
    moved_by: Cause | None = None
    is_input: bool = False


class Flow:
    """`point` has an integer for each name, and `named` recognises an integer that was pinned."""

    def __init__(
        self,
        name: str,
        point: dict[str, int],
        named: Callable[[Dim], Dim],
        excused: Collection[Var],
    ) -> None:
        self.name, self._point, self._named, self._excused = name, dict(point), named, excused
        self.notes: dict[tuple[Location | None, str], None] = {}
        self.serials: dict[Instruction, int] = {}  # the number in the run of each outermost step
        self._types: dict[ArrayType, Followed] = {}
        self._order = count()
        self._outermost: Instruction | None = None

    # Values.

    def _integer(self, size: Dim) -> int:
        if not isinstance(size, Size):
            return size
        for atom in size.atoms():
            if atom.kind == "unknown" and atom not in self._point:  # a mask keeps two in three
                self._point[atom] = -(-2 * self._integer(atom.operands[0]) // 3)
        return max(size.evaluate(self._point), 0)

    def _depends_on_batch(self, size: Dim) -> bool:
        if not isinstance(size := self._named(size), Size):
            return False
        bounds = (atom.operands[0] for atom in size.atoms() if atom.kind == "unknown")
        return self.name in size.names or any(map(self._depends_on_batch, bounds))

    def shared(self, of: ArrayType) -> Followed:
        """A new value that depends on no example."""
        if of not in self._types:
            self._types[of] = Followed(
                ArrayType(tuple(map(self._integer, of.shape)), of.dtype, of.weak),
                uniform(SHARED, of.ndim),
                has_examples=any(map(self._depends_on_batch, of.shape)),
                axes=tuple(i for i, n in enumerate(of.shape) if str(self._named(n)) == self.name),
            )
        return replace(self._types[of])

    def input(self, of: ArrayType, axis: int | None) -> Followed:
        x = self.shared(of)
        if axis is not None:
            x.labels, x.is_input, x.has_examples = numbered(x.shape, axis), True, True
        return x

    def constant(self, contents: Data) -> Followed:
        x = self.shared(type_of(contents))
        if isinstance(contents, Size):
            contents = self._integer(contents)
        return x if isinstance(contents, Scalar) else _with_contents(x, contents)

    # Programs.

    def run(self, program: Program, args: Sequence[Followed]) -> list[Followed]:
        values, shifts = dict(zip(program.inputs, args)), set(_softmax_shifts(program))

        def read(x: Data) -> Followed:
            return values[x] if type(x) is Var else self.constant(x)

        outer = self._outermost
        for step in program.instructions:
            self._outermost = outer or step
            operands = list(map(read, step.args))
            try:
                results = self._apply(step, operands)
            except LostTrack as reason:
                text = f"could not follow the examples through this {step.op.name}: {reason}"
                self.notes[step.location, text] = None
                results = [self.shared(y.type) for y in step.results]
            for var, y in zip(step.results, results):
                is_cause = y.mixed_by and y.mixed_by.step is step
                is_excused = is_cause and self._excuse(step, var, var in shifts)
                if y.moved_by and y.moved_by.step is step:
                    is_excused = is_ignored(step.location)
                values[var] = self.shared(var.type) if is_excused else y
        self._outermost = outer
        return list(map(read, program.outputs))

    def _excuse(self, step: Instruction, result: Var, is_shift: bool) -> bool:
        """Whether the step mixes examples on purpose."""
        location = step.location
        if is_ignored(location):
            return True
        in_batch_norm = location and BATCH_NORM.search(location.code.co_qualname)
        if isinstance(step.op, Reduction) and (in_batch_norm or result in self._excused):
            text = "batch normalisation in training mode lets the examples affect one another"
        elif is_shift:
            text = "this maximum is over all the examples, which is harmless only if it cancels"
        else:
            return False
        self.notes[location, text] = None
        return True

    def _apply(self, step: Instruction, args: list[Followed]) -> list[Followed]:
        op, ys = step.op, [self.shared(y.type) for y in step.results]
        if not any(x.labels.max() > SHARED for x in args):
            if (contents := self._evaluate(step, args, ys)) is not None:
                return list(map(_with_contents, ys, contents))
            if not any(x.labels.min() == ZERO for x in args) or len(ys) > 1:
                return [_with_positions(y, args) for y in ys]
        if isinstance(op, Scan):
            return self._scan(step, op, args)
        if isinstance(op, WhileLoop):
            return self._while_loop(step, op, args)
        if isinstance(op, Cond):
            return self._cond(step, op, args)
        if isinstance(op, Nonzero):
            return [self._settled(step, y, args) for y in _nonzero(args[0], ys)]
        op = self._at_point(op)
        if (labels := result_labels(op, args, ys[0].shape)) is not None:
            found: list[Labels] | None = [labels]
        elif not any(x.labels.max() > SHARED for x in args):
            return ys
        elif (found := labels_by_batching(op, args, [y.shape for y in ys])) is None:
            return self._expanded(step, args)
        for y, labels in zip(ys, found or ()):
            y.labels = labels
        if (contents := self._evaluate(step, args, ys)) is not None:  # from a mask's positions
            ys = [replace(y, contents=known) for y, known in zip(ys, contents)]
        return [self._settled(step, y, args) for y in ys]

    def _expanded(self, step: Instruction, args: list[Followed]) -> list[Followed]:
        program = expansion(step.op, [type_of(x) for x in step.args])
        if program is None:
            raise LostTrack("neither its batching rule nor its expansion shows what it does")
        for inner in program.instructions:
            is_users = inner.location and inner.location.code.co_name == "expand"
            inner.location = inner.location if is_users else step.location
        return self.run(program, args)

    def _at_point(self, op: Operation) -> Operation:
        """The operation, with integers for the named sizes among its parameters."""

        def convert(x: Data) -> Data:
            if type(x) in (tuple, Span):
                return getattr(type(x), "_make", tuple)(map(convert, x))
            return self._integer(x) if isinstance(x, Size) else x

        if not (is_builtin(op) and is_dataclass(op)):
            return op
        return replace(op, **{f.name: convert(getattr(op, f.name)) for f in fields(op) if f.init})

    def _evaluate(
        self, step: Instruction, args: list[Followed], ys: list[Followed]
    ) -> Sequence[Data] | None:
        known = all(x.contents is not None for x in args) and is_builtin(step.op)
        if known and all(math.prod(y.shape) <= _MOST_CONTENTS for y in ys):
            # The sizes are made up, so an index may well be out of range.
            with np.errstate(all="ignore"), suppress(Exception):
                copies = [np.copy(x.contents) if x.shape else x.contents for x in args]
                found = self._at_point(step.op).evaluate(np, *copies)
                found = found if step.several else [found]
                if all(np.shape(a) == y.shape for a, y in zip(found, ys)):
                    return list(found)
        return None

    def _settled(self, step: Instruction, y: Followed, args: Sequence[Followed]) -> Followed:
        """`y`, whose labels are set, with the causes of what they show."""
        y.labels = compact(y.labels)
        y.moved_by = _first(x.moved_by for x in args)
        if is_mixed(y.labels):
            leaks = [x for x in args if x.labels.max() == LEAKED] or args
            y.mixed_by = (
                _first(x.mixed_by for x in leaks) or y.moved_by or self._mixing(step, y, args)
            )
            if y.has_examples:
                y.labels = np.where(y.labels == MIXED, LEAKED, y.labels)
            elif step.location and y.mixed_by.step.location == step.location:
                # One call, such as `np.var`, has used a total on its way to another.
                y.labels = np.asarray(np.minimum(y.labels, MIXED))
        elif y.axes:
            is_moved = not any(_is_in_order(y, axis) for axis in y.axes)
            y.moved_by = (y.moved_by or self._cause(step, "moves")) if is_moved else None
        return _with_positions(y, args)

    def _cause(self, step: Instruction, verb: str, is_mild: bool = False) -> Cause:
        return Cause(next(self._order), step, self._outermost or step, verb, is_mild)

    def _mixing(self, step: Instruction, y: Followed, args: Sequence[Followed]) -> Cause:
        def is_mild(x: Followed) -> bool:
            is_total = y.type.size == 1 and (x.is_input or x.type.dtype.kind not in "fc")
            is_data = is_total or (x.is_input and isinstance(step.op, Sum))
            return is_data or math.prod(x.shape) <= self._point[self.name]

        mild = all(is_mild(x) for x in args if x.labels.max() > SHARED)
        return self._cause(step, "combines", mild)

    def _joined(self, step: Instruction, of: ArrayType, parts: Sequence[Followed]) -> Followed:
        """A value that may be, or depend on, any of `parts`."""
        y = self.shared(of)
        y.labels = with_rank(np.asarray(join(x.labels for x in parts)), of.ndim)
        return self._settled(step, y, parts)

    # Loops and branches.

    def _scan(self, step: Instruction, op: Scan, args: list[Followed]) -> list[Followed]:
        carry, xs, fixed = split(args, op.carried, op.sequences)
        length, rows = self._integer(op.length), list[list[Followed]]()
        varies = any(x.labels.shape[0] > 1 for x in xs)
        if varies and length > _MOST_PASSES:
            raise LostTrack("the loop is too long")
        if not length:
            return [*carry, *(self.shared(y.type) for y in step.results[op.carried :])]
        # Only the counter of a loop over the batch is worth the cost of unrolling.
        unrolls = varies or (self._depends_on_batch(op.length) and length <= _MOST_PASSES)
        types = [x.type for x in op.body.inputs[op.carried :]]
        for i in range(length)[:: -1 if op.reverse else 1]:
            row = [self._row(x, of, i, unrolls) for x, of in zip(xs, types)]
            new, results = split(self.run(op.body, [*carry, *row, *fixed]), op.carried)
            rows.append(results)
            if unrolls:
                carry = new
            elif not self._widen(step, carry, new):
                break
        stacks = zip(step.results[op.carried :], zip(*rows[:: -1 if op.reverse else 1]))
        return [*carry, *(self._stacked(step, y.type, parts, unrolls) for y, parts in stacks)]

    def _row(self, x: Followed, of: ArrayType, i: int, with_contents: bool) -> Followed:
        row = self.shared(of)
        row.labels = compact(np.asarray(x.labels[min(i, len(x.labels) - 1)]))
        row.contents = x.contents[i] if with_contents and x.contents is not None else None
        row.mixed_by, row.moved_by = x.mixed_by if is_mixed(row.labels) else None, x.moved_by
        return _with_positions(row, [x])

    def _stacked(
        self, step: Instruction, of: ArrayType, rows: Sequence[Followed], is_unrolled: bool
    ) -> Followed:
        if not is_unrolled:
            return self._joined(step, of, rows)
        y = self.shared(of)
        check_size([len(rows), *np.broadcast_shapes(*(x.labels.shape for x in rows))])
        y.labels = np.stack(np.broadcast_arrays(*(x.labels for x in rows)))
        return self._settled(step, y, rows)

    def _widen(self, step: Instruction, carry: list[Followed], new: Sequence[Followed]) -> bool:
        """Make `carry` stand for `new` as well. Says whether that has changed it."""
        changed = False
        for i, (old, var) in enumerate(zip(carry, step.results)):
            carry[i] = self._joined(step, var.type, [old, new[i]])
            changed |= old.contents is not None or not np.array_equal(old.labels, carry[i].labels)
        return changed

    def _while_loop(self, step: Instruction, op: WhileLoop, args: list[Followed]) -> list[Followed]:
        carry, for_test, for_body = op.parts(args)
        for _ in range(_MOST_PASSES):  # for as long as a counter decides
            (test,) = self.run(op.test, carry + for_test)
            if test.contents is None:
                break
            if not test.contents:
                return carry
            carry = self.run(op.body, carry + for_body)
        while self._widen(step, carry, self.run(op.body, carry + for_body)):
            pass
        (test,) = self.run(op.test, carry + for_test)
        if is_mixed(test.labels):
            self.note_control(step.location)
        return carry

    def _cond(self, step: Instruction, op: Cond, args: list[Followed]) -> list[Followed]:
        (test,), *sides = split(args, 1, len(op.if_true.inputs))
        if test.contents is not None:
            return self.run(op.if_true if test.contents else op.if_false, sides[not test.contents])
        pairs = zip(*map(self.run, (op.if_true, op.if_false), sides))
        if not is_mixed(test.labels):
            return [self._chosen(step, y.type, test, *pair) for y, pair in zip(step.results, pairs)]
        if is_precaution(test):
            self.note_control(step.location)
        tests = [] if is_precaution(test) else [test]
        return [self._joined(step, y.type, [*pair, *tests]) for y, pair in zip(step.results, pairs)]

    def _chosen(
        self, step: Instruction, of: ArrayType, test: Followed, a: Followed, b: Followed
    ) -> Followed:
        """One example's choice. Where the sides have equal labels, neither has written to them."""
        y, either = self.shared(of), join([a.labels, b.labels])
        y.labels = np.where(a.labels == b.labels, either, join([either, test.labels]))
        if either.max() <= SHARED:
            y.labels = with_rank(np.asarray(join([either, test.labels])), of.ndim)
        return self._settled(step, y, [a, b, test])

    def note_control(self, location: Location | None) -> None:
        if not is_ignored(location):
            self.notes[location, CONTROL] = None


def is_precaution(test: Followed) -> bool:
    """Whether it asks if any example needs something, which usually only saves work."""
    step = test.mixed_by and test.mixed_by.step
    return step is not None and (isinstance(step.op, Any) or not is_inexact(step.args[0]))


def _first(causes: Iterator[Cause | None]) -> Cause | None:
    return min(filter(None, causes), key=lambda cause: cause.order, default=None)


def _with_contents(x: Followed, contents: Data) -> Followed:
    if np.size(contents) <= _MOST_CONTENTS:
        x.contents = contents
        is_index = x.has_examples and x.type.dtype.kind in "iu"
        x.has_positions = is_index and np.unique(contents).size > 1
        if x.has_examples or not np.any(contents):
            x.labels = compact(np.where(np.equal(contents, 0), ZERO, SHARED).astype(np.int32))
    return x


def _with_positions(y: Followed, args: Sequence[Followed]) -> Followed:
    y.has_positions = y.type.dtype.kind in "iu" and any(x.has_positions for x in args)
    return y


def _is_in_order(x: Followed, axis: int) -> bool:
    rows = join_along(x.labels, (i for i in range(x.labels.ndim) if i != axis))
    return bool(((rows <= SHARED) | (rows == numbered(x.shape, axis))).all())


def _nonzero(mask: Followed, ys: list[Followed]) -> list[Followed]:
    """Some positions, and the same for equal masks, so that a write puts back what a read took."""
    check_size(mask.shape)
    flat = np.linspace(0, math.prod(mask.shape) - 1, ys[0].shape[0]).astype(int)
    positions = np.unravel_index(flat, mask.shape)
    labels = np.broadcast_to(mask.labels, mask.shape)[positions]
    return [replace(y, labels=labels, contents=part) for y, part in zip(ys, positions)]


def _softmax_shifts(program: Program) -> Iterator[Var]:
    """Each `m` of `exp(x - m)` that is the maximum of all of `x`."""
    users: dict[Var, list[Instruction]] = defaultdict(list)
    for step in program.instructions:
        for x in step.variables:
            users[x].append(step)
    for step in program.instructions:
        if isinstance(step.op, Max) and len(step.op.axes) == type_of(step.args[0]).ndim:
            (x,), (m,) = step.args, step.results
            for user in users[m]:
                is_shift = isinstance(user.op, Subtract) and user.args[0] is x
                if is_shift and any(isinstance(z.op, Exp) for z in users[user.results[0]]):
                    yield m
