"""The operations on ties among sorted values. Two of them give up if there is any tie.

The first operand of each is the values. `single` says that they were float32, which ties sooner.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from algrad.algebra.operations.linalg.ties import rounding_error, tolerance
from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.routines import Batch, DenseRoutine, require, span
from algrad.compiler.llvm.ir import F64, Function, Register


@DenseRoutine
def tied(f: Function, batch: Batch, n: Register, single: Register) -> None:
    y, runs = batch.array(1), _runs(batch.array(0), n, single, relative=False)
    with runs as (start, stop), span(f, start, stop) as i, span(f, 0, n) as j:
        ir.store(y, (j >= start) & (j < stop) & (j != i), i * n + j)


@DenseRoutine
def share_ties(
    f: Function, batch: Batch, n: Register, single: Register, singular: Register
) -> None:
    w, x, y = map(batch.array, range(3))
    with _runs(w, n, single, relative=True) as (start, stop):
        with f.loop(start + 1, stop, carried=[ir.load(x, F64, start)]) as i:
            i.carry(i.carried[0] + ir.load(x, F64, i.index))
        mean = i.results[0] / (stop - start).convert(F64)
        with span(f, start, stop) as k:
            ir.store(y, mean * ((singular == 0) | (ir.load(w, F64, k) != 0)).convert(F64), k)


@DenseRoutine
def untie(f: Function, batch: Batch, n: Register, single: Register) -> None:
    _diagonal_unless_tied(batch.array(0), batch.array(2), n, single, 1)


@DenseRoutine
def across_ties(f: Function, batch: Batch, n: Register, single: Register) -> None:
    _diagonal_unless_tied(batch.array(0), batch.array(3), n, single, 0)


def require_no_tie(w: Register, n: Register, single: Register, relative: bool) -> None:
    is_close = _closeness(w, n, single, relative)
    with span(w.function, 1, n) as i:
        require(~is_close(i))


def _diagonal_unless_tied(
    w: Register, y: Register, n: Register, single: Register, diagonal: float
) -> None:
    f = w.function
    require_no_tie(w, n, single, relative=False)
    with span(f, 0, n * n) as i:
        ir.store(y, f.constant(0, F64), i)
    with span(f, 0, n) as i:
        ir.store(y, f.constant(diagonal, F64), i * (n + 1))


@contextmanager
def _runs(
    w: Register, n: Register, single: Register, relative: bool
) -> Iterator[tuple[Register, Register]]:
    """A loop over the ranges of values that tie, which may have one value."""
    f, is_close = w.function, _closeness(w, n, single, relative)
    with f.loop_while(lambda start: start < n, [f.constant(0)]) as run:
        (start,) = run.carried
        with f.loop_while(lambda i: (i < n) & is_close(ir.minimum(i, n - 1)), [start + 1]) as end:
            end.carry(end.carried[0] + 1)
        yield start, end.results[0]
        run.carry(*end.results)


def _closeness(
    w: Register, n: Register, single: Register, relative: bool
) -> Callable[[Register], Register]:
    """A test of whether a value ties with the one before it, as `clusters` has it."""
    f = w.function
    near, rounding = (
        ir.select(single != 0, f.constant(bound(np.float32(0)), F64), bound(np.float64(0)))
        for bound in (tolerance, rounding_error)
    )
    floor = f.constant(0, F64)
    if not relative:
        with f.loop(0, n, carried=[floor]) as largest:
            largest.carry(ir.maximum(largest.carried[0], abs(ir.load(w, F64, largest.index))))
        floor = largest.results[0] * rounding

    def is_close(i: Register) -> Register:
        own, before = ir.load(w, F64, i), ir.load(w, F64, ir.maximum(i - 1, 0))
        return abs(own - before) <= ir.maximum(near * abs(own), floor)

    return is_close
