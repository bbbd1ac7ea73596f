"""Runs a function on a batch whose examples may take different paths through its Python code.

With contents at hand, the batch is split by Python's answers, and each group runs by itself. So an
example meets only the code that a loop would have run for it. Without contents, every path is
traced and the paths are joined.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data, shape_of, type_of
from algrad.algebra.dispatch import contents_of, is_value
from algrad.algebra.operation import Args, Flags
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import deciding_part
from algrad.algebra.uses import Use
from algrad.algebra.value import Value
from algrad.backends.batch import Batch
from algrad.backends.drivers import Flat, run_under, with_batch_axis
from algrad.backends.interpreter import is_staged
from algrad.backends.plain import owner
from algrad.control.paths import all_paths
from algrad.control.staged import select, stage_loop, unselect
from algrad.errors import ShapeError, UsageError
from algrad.transforms.arguments import mark_as_argument

Results: TypeAlias = tuple[list[Data], list[Data]]  # and for each, whether it has the batch axis

_GROUPING = Use("grouping the examples of vmap by the path that they take")


class _Diverged(BaseException):
    """Ends a run. It is no `Exception`, so that the user's code does not catch it."""


class _BatchRun:
    """One run on a batch. If the examples disagree, it ends early, with `groups` of them."""

    def __init__(self, g: Algebra, function: Flat, args: Args, batched: Flags) -> None:
        self.groups: list[Data] | None = None
        batch = Batch(g)
        batch.oracle = self._answer
        inputs = [_entering(batch, x, flag) for x, flag in zip(args, batched)]
        try:
            self.results = run_under(batch, function, inputs)
        except (Exception, _Diverged):  # code in C may have put an error of its own in its place
            if self.groups is None:
                raise
        finally:
            batch.oracle = None
        if batch.has_failed and self.groups is None and not is_staged(g):
            # The function caught the error, and sent every example to its handler.
            size = int(shape_of(select(args, batched)[0])[0])
            self.groups = np.array_split(np.arange(size), 2) if size > 1 else None

    def _answer(self, value: Value, use: Use) -> Data:
        g, size = owner(value.payload), shape_of(value.payload)[0]
        self.groups = []
        if not is_staged(g) and size != 0:
            parts = np.asarray(contents_of(deciding_part(g, value.payload, use), _GROUPING))
            rows = parts.reshape(size, -1)
            labels = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
            if not labels.any():
                self.groups = None
                return g.getitem(value.payload, 0)
            ends = np.cumsum(np.bincount(labels))
            self.groups = np.split(np.argsort(labels, kind="stable"), ends[:-1])
        raise _Diverged


def run_on_batch(g: Algebra, function: Flat, args: Args, batched: Flags) -> Results:
    """Run `function(algebra, *args)`, where the `batched` arguments have the batch axis first."""
    first = _BatchRun(g, function, args, batched)
    if first.groups is None:
        return first.results
    if not first.groups:
        return _traced(g, function, args, batched)
    pending, finished = first.groups[::-1], []
    while pending:
        members = pending.pop()
        part = [g.getitem(x, members) if flag else x for x, flag in zip(args, batched)]
        run = _BatchRun(g, function, part, batched)
        if run.groups is None:
            finished.append((members, run.results))
        elif not run.groups:
            return _traced(g, function, args, batched)
        else:
            pending += [members[group] for group in reversed(run.groups)]
    return _merged(g, finished)


def _entering(batch: Batch, x: Data, is_batched: object) -> Data:
    if is_batched:
        value = batch.wrap(x, True)
        return mark_as_argument(value, value)
    # As a value, a shared array can be indexed by a batched one.
    is_shared_array = type(x) is np.ndarray and x.ndim and trees.is_numeric(x)
    return mark_as_argument(batch.wrap(x), x) if is_shared_array else x


def _merged(g: Algebra, finished: list[tuple[Data, Results]]) -> Results:
    """The results of all groups, in the order of the batch."""
    groups = [members for members, _ in finished]
    order = np.argsort(np.concatenate(groups))
    ys, links = [], []
    for column in zip(*(zip(*results) for _, results in finished)):
        first, h = column[0][0], owner(*(y for y, _ in column), default=g)
        is_shared = all(not link and _is_same(y, first) for y, link in column)
        if not (is_shared or all(trees.is_numeric(y) for y, _ in column)):
            raise _differing_error(first)
        if not is_shared:
            pairs = zip(column, groups)
            parts = [y if link else with_batch_axis(h, y, len(m)) for (y, link), m in pairs]
            if len(shapes := {shape_of(y)[1:] for y in parts}) > 1:
                raise ShapeError(
                    "under vmap every example must give a result of one shape, but there are "
                    + " and ".join(map(str, sorted(shapes)[:2]))
                )
            first = h.getitem(h.concat(parts), order)
        ys.append(first)
        links.append(not is_shared)
    return ys, links


def _traced(g: Algebra, function: Flat, args: Args, batched: Flags) -> Results:
    """Trace every path for one example, and run the program on the batch."""
    inputs = [bool(flag or (trees.is_numeric(x) and shape_of(x))) for x, flag in zip(args, batched)]
    types = [
        ArrayType(shape_of(x)[1:], type_of(x).dtype) if flag else type_of(x)
        for x, flag in select(list(zip(args, batched)), inputs)
    ]
    others: list[Data] = []

    def example(h: Algebra, *values: Data) -> Args:
        given = unselect([mark_as_argument(x, x) for x in values], inputs)
        ys = function(h, *[x if v is None else v for x, v in zip(args, given)])
        rest = [None if trees.is_numeric(y) else y for y in ys]
        if others and not all(map(_is_same, rest, others)):
            raise _differing_error(next(y for y in rest + others if y is not None))
        others[:] = rest
        return [y for y in ys if trees.is_numeric(y)]

    program, captured = stage_loop(all_paths(example), types, "vmap")

    def replay(h: Algebra, *values: Data) -> Args:
        ys = iter(program.run(h, *select(values, inputs), *captured))
        return [next(ys) if other is None else other for other in others]

    return _BatchRun(g, replay, args, batched).results


def _is_same(a: Data, b: Data) -> bool:
    if is_value(a) or is_value(b):
        return a is b
    return a is b or (type(a) is type(b) and bool(np.array_equal(a, b)))


def _differing_error(y: object) -> UsageError:
    return UsageError(
        f"under vmap only numbers can differ between the examples' results, and {y!r} does",
        "Return a number that stands for it.",
    )
