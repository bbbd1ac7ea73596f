"""Finds from an operation's batching rule along which axes it keeps elements apart.

If `vmap` of an operation is that operation again on larger arrays, then it works on each place
along the batch's axis separately. That covers sorts, FFTs, linear algebra and users' operations.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from algrad.algebra.arraytype import ArrayType, shape_of
from algrad.algebra.operation import Flags, Operation, is_builtin
from algrad.algebra.program import Instruction, Program
from algrad.backends.drivers import Flat
from algrad.checks.dry.independence.labels import (
    SHARED,
    Labels,
    Sizes,
    is_mixed,
    join,
    join_along,
)
from algrad.checks.dry.independence.rules import Operand
from algrad.control.staged import stage
from algrad.shapes.sizes import Size

_BATCH = Size.named("batch")


def labels_by_batching(
    op: Operation, args: Sequence[Operand], shapes: Sequence[Sizes]
) -> list[Labels] | None:
    """The labels of each result, or None where the batching rule does not settle them."""
    types, flags = [x.type for x in args], [x.labels.max() > SHARED for x in args]
    if type(op).batch is Operation.batch or not _batched(op, types, flags):
        return None
    parts = [x.labels for x, flag in zip(args, flags) if flag]
    lead = _leading_axes(op, types, flags, shapes)
    rows = join(join_along(x, range(lead, x.ndim)).reshape(x.shape[:lead]) for x in parts)
    if is_mixed(rows) and not any(map(is_mixed, parts)):
        if len(parts) == 1 and (found := _along_another_axis(op, types, flags, parts[0])):
            return found
        # A rule need not tell all: a user's, or that of a matrix which acts on rows of data.
        if not is_builtin(op) or (not flags[0] and parts[0].ndim - lead > 1):
            return None
    return [_laid_out(rows, 0, len(shape)) for shape in shapes]


def _laid_out(labels: Labels, axis: int, rank: int) -> Labels:
    """The labels as the axes from `axis` on, of a result of that rank."""
    sizes = (1,) * axis + labels.shape + (1,) * (rank - axis - labels.ndim)
    return np.reshape(np.maximum(labels, SHARED), sizes)


def _leading_axes(
    op: Operation, types: list[ArrayType], flags: Flags, shapes: Sequence[Sizes]
) -> int:
    """How many of the first axes are only looped over."""
    for lead in range(min(map(len, shapes))):
        fits = [of.shape[:1] == shapes[0][lead : lead + 1] for of in types]
        if not all(fit for fit, flag in zip(fits, flags) if flag):
            return lead
        for chosen in flags, fits:
            rest = [of.with_shape(of.shape[bool(flag) :]) for of, flag in zip(types, chosen)]
            if any(of.shape for of in rest) and _batched(op, rest, chosen):
                types = rest
                break
        else:
            return lead
    return min(map(len, shapes))


def _along_another_axis(
    op: Operation, types: list[ArrayType], flags: Flags, labels: Labels
) -> list[Labels] | None:
    """The labels if the rule puts a batch where these examples are, as in a solve's columns."""
    i, axis = next(i for i, flag in enumerate(flags) if flag), int(np.argmax(labels.shape))
    before, after = types[i].shape[:axis], types[i].shape[axis + 1 :]
    one = [*types[:i], types[i].with_shape((*before, 1, *after)), *types[i + 1 :]]
    step = _batched(op, one, flags)
    if not step or shape_of(step.args[i]) != (*before, _BATCH, *after):
        return None
    if not all(y.shape.count(_BATCH) == 1 for y in step.results):
        return None
    line = join_along(labels, (j for j in range(labels.ndim) if j != axis)).ravel()
    return [_laid_out(line, y.shape.index(_BATCH), len(y.shape)) for y in step.results]


def _batched(op: Operation, types: Sequence[ArrayType], flags: Flags) -> Instruction | None:
    """Where the batching rule binds `op` itself, given examples of these types."""
    whole = [of.with_shape((_BATCH, *of.shape)) if flag else of for of, flag in zip(types, flags)]
    if not _program(lambda g, *xs: g.bind(op, *xs), types):
        return None
    program = _program(lambda g, *xs: op.batch(g, xs, flags), whole)
    steps = [step for step in program.instructions if step.op == op] if program else []
    return steps[0] if len(steps) == 1 else None


def expansion(op: Operation, types: Sequence[ArrayType]) -> Program | None:
    """The simpler operations that `op` is made of, if it has any."""
    return None if type(op).expand is Operation.expand else _program(op.expand, types)


def _program(function: Flat, types: Sequence[ArrayType]) -> Program | None:
    try:
        program, captured = stage(partial(_as_tuple, function), types, "check")
    except Exception:  # a rule may refuse these types in any way, and a user's rule above all
        return None
    return None if captured or not program.outputs else program


def _as_tuple(function: Flat, *args: object) -> tuple[object, ...]:
    ys = function(*args)
    return () if ys is NotImplemented else ys if isinstance(ys, tuple) else (ys,)
