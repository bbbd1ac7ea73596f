"""What the routines share that work on several matrices at once, one in each lane of a vector.

These are `qr`, `eigh` and `svd`. The sign of a vector in their results is arbitrary, and yet must
be the one that NumPy gives, so they make the choices that LAPACK makes. Where rounding could sway
one of those, they give up on that matrix.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.routines import Batch, DenseRoutine, Interleaved, span
from algrad.compiler.llvm.ir import BOOL, F64, I64, Function, Operand, Register

ROUNDOFF = 2.0**-53
# A choice is in doubt if it turns on less than this fraction of the matrix's size. That is about
# the root of the roundoff, since a step that divides by such a number magnifies all later errors.
NOISE = 2.0**-24
TINY = 1e-280  # a sum of squares below this may have lost digits to underflow
# What is wanted: no vectors; any that are right; LAPACK's but for their signs; LAPACK's.
VALUES, ANY_BASIS, ANY_SIGNS, SIGNED = range(4)
_VECTORS = 12  # that a routine may take from its scratch
_NOISE, _SIZE, _DOUBT, _FAILURE = range(4)


def scratch_bytes(m: int, n: int, matrices: int, lanes: int) -> int:
    """The size of a `Workspace` for so many matrices of `m` rows and `n` columns."""
    return (matrices * (m | 1) * n + _VECTORS * (n + 4) + 1) * lanes * F64.bytes


class Workspace:
    """Hands out parts of the scratch memory."""

    def __init__(self, batch: Batch, lanes: int) -> None:
        self._free = Interleaved(batch.scratch, 1, 0, lanes)

    def matrix(self, rows: Register, columns: Register) -> Interleaved:
        """One whose columns are contiguous. An odd stride avoids cache conflicts."""
        start, self._free = self._free, self._free.at((rows | 1) * columns)
        return Interleaved(start.address, 1, rows | 1, start.lanes)

    def vector(self, size: Operand) -> Interleaved:
        """One that has room for an entry more at each end."""
        start, self._free = self._free.at(1), self._free.at(size + 2)
        return start


class Variable:
    """A vector on the stack, for what changes in nested loops."""

    def __init__(self, initial: Register) -> None:
        self._lanes, self._address = initial.lanes, initial.function.alloca(F64, initial.lanes)
        self.set(initial)

    def __call__(self) -> Register:
        return ir.load(self._address, F64, lanes=self._lanes)

    def set(self, value: Operand, where: Register | None = None) -> None:
        value = value if where is None else ir.select(where, value, self())
        ir.store(self._address, self._address.function.register(value, F64, self._lanes))


class Doubts:
    """For each lane: whether the signs could differ from LAPACK's, and whether it has failed."""

    def __init__(self, state: Interleaved, signed: bool = True) -> None:
        """Unless the results are `signed`, no code is written for doubts."""
        self.state, self.signed = state, signed

    @property
    def size(self) -> Register:
        """Roughly the matrix's norm."""
        return self.state[_SIZE]

    @size.setter
    def size(self, value: Register) -> None:
        self.state[_SIZE] = value

    @property
    def noise(self) -> Register:
        """What rounding may have added to an entry. It is 0 for as long as nothing is rounded."""
        return self.state[_NOISE] * self.size

    @property
    def is_rounded(self) -> Register:
        return self.state[_NOISE] != 0

    def round(self, where: Register) -> None:
        self._set(_NOISE, NOISE, where)

    def doubt(self, where: Register) -> None:
        if self.signed:
            self._set(_DOUBT, 1, where)

    def fail(self, where: Register) -> None:
        self._set(_FAILURE, 1, where)

    def doubt_convergence(self, entry: Register, limit: Register, sine: Register) -> None:
        """Doubt a test of whether an entry is negligible.

        Its error is in proportion to the `sine` of the rotation that made it.
        """
        self.doubt(abs(entry - limit) < ir.fma(limit, 1e-4, sine * self.size * 1e-14))

    def doubt_cancellation(self, x: Register, term: Register, where: Register) -> None:
        """Doubt the sign of a sum that is far smaller than one of its terms."""
        self.doubt(where & (abs(x) < abs(term) * 1e-9))

    @contextmanager
    def dismissed(self, condition: Register) -> Iterator[None]:
        """Forget the doubts that arise in the body, if a scalar condition holds."""
        before = self.state[_DOUBT]
        yield
        self.state[_DOUBT] = ir.select(condition, before, self.state[_DOUBT])

    def report(self, batch: Batch) -> None:
        """Flag the matrices that are given up, and return from the routine."""
        f, lanes = batch.size.function, self.state.lanes
        if self.signed:
            self.fail(self.state[_DOUBT] != 0)
        lost = self.state[_FAILURE]
        with span(f, 0, batch.size) as lane:
            flag = ir.load(self.state.address, F64, _FAILURE * lanes + lane)
            ir.store(batch.given_up, flag.convert(BOOL), lane)
        f.ret(ir.reduce("or", lost != 0).convert(ir.I32))

    def _set(self, slot: int, value: float, where: Register) -> None:
        self.state[slot] = ir.select(where, value, self.state[slot])


def loaded(
    work: Workspace, batch: Batch, a: Interleaved, m: Register, n: Register, triangle: Operand = 0
) -> Interleaved:
    """Fill `a` from the operand, and return the state of its `Doubts`.

    A `triangle` of 1 is the lower one alone, and of -1 the upper.
    """
    state = work.vector(4)
    _interleave(m.function, batch, a, m, n, triangle, state)
    return state


@DenseRoutine
def _interleave(
    f: Function,
    batch: Batch,
    a: Interleaved,
    m: Register,
    n: Register,
    triangle: Register,
    state: Interleaved,
) -> None:
    """Lanes that have no matrix repeat the last."""
    source = batch.array(0)
    starts = [ir.minimum(batch.size - 1, lane) * (m * n) for lane in range(a.lanes)]
    total = Variable(f.constant(0, F64, a.lanes))
    with span(f, 0, m) as i:
        first, stop = ir.select(triangle < 0, i, 0), ir.select(triangle > 0, i + 1, n)
        with f.loop(first, stop, carried=[total()]) as j:
            x, place = f.constant(0, F64, a.lanes), ir.offset(source, i * n + j.index, F64)
            for lane, start in enumerate(starts):
                x = x.insert(lane, ir.load(place, F64, start))
            a[i, j.index] = x
            j.carry(j.carried[0] + abs(x))
        total.set(j.results[0])
    size = total() / ir.maximum(m, n).convert(F64)
    state[_SIZE], state[_NOISE], state[_DOUBT] = size, 0, 0
    # In this range no square overflows, and LAPACK does not scale the matrix.
    state[_FAILURE] = (~((size == 0) | (size > 1e-60) & (size < 1e60))).convert(F64)


def store(
    batch: Batch, result: Operand, x: Interleaved, m: Operand, n: Operand, order: Interleaved
) -> None:
    """Write one of the batch's arrays. Column `j` of `x` becomes column `order[j]`."""
    _deinterleave(batch.size.function, batch, result, x, m, n, order)


@DenseRoutine
def _deinterleave(
    f: Function,
    batch: Batch,
    result: Register,
    x: Interleaved,
    m: Register,
    n: Register,
    order: Interleaved,
) -> None:
    target = ir.load(batch.arrays, ir.PTR, result)
    with span(f, 0, batch.size) as lane, span(f, 0, n) as j:
        column = ir.load(order.at(j).address, I64, lane)
        with span(f, 0, m) as i:
            ir.store(target, ir.load(x.at(i, j).address, F64, lane), (lane * m + i) * n + column)


@DenseRoutine
def in_turn(f: Function, order: Interleaved, first: Register, stop: Register) -> None:
    """The order that leaves these columns where they are."""
    with span(f, first, stop) as j:
        ir.store(order.at(j).address, j.splat(order.lanes))


@DenseRoutine
def rank(
    f: Function,
    order: Interleaved,
    w: Interleaved,
    n: Register,
    direction: Register,
    wanted: Register,
    single: Register,
    state: Interleaved,
) -> None:
    """The order that sorts `direction * w`.

    If the basis is `wanted`, values must not come near to a tie, in float32 if `single`.
    """
    doubts, sign = Doubts(state), direction.convert(F64)
    with f.loop(0, n, carried=[doubts.size.like(0)]) as largest:
        largest.carry(ir.maximum(largest.carried[0], abs(w[largest.index])))
    with span(f, 0, n) as j:
        own = w[j] * sign
        with f.loop(0, n, carried=[f.constant(0, I64, w.lanes), own.like(float("inf"))]) as i:
            (place, gap), other = i.carried, w[i.index] * sign
            earlier = (other < own) | (other == own) & (i.index < j).splat(w.lanes)
            distance = ir.select(i.index == j, gap, abs(other - own))
            i.carry(place + earlier.convert(I64), ir.select(distance < gap, distance, gap))
        ir.store(order.at(j).address, i.results[0])
        # This is about twice the gap at which the derivative counts float32 values as tied.
        tie = ir.fma(abs(own), 16, largest.results[0]) * (single.convert(F64) * 2.0**-20)
        is_close = i.results[1] <= ir.fma(doubts.size, NOISE, tie)
        doubts.fail(is_close & (wanted > ANY_BASIS).splat(w.lanes))
        doubts.fail(~(abs(own) < float("inf")))


@DenseRoutine
def identity(f: Function, x: Interleaved, m: Register, n: Register) -> None:
    with span(f, 0, n) as j, span(f, 0, m) as i:
        x[i, j] = (i == j).convert(F64)


def pick(condition: Register, if_true: Interleaved, if_false: Interleaved) -> Interleaved:
    """One of two views, by a scalar condition."""
    f = condition.function
    address, row, column = (
        a if a is b else ir.select(condition, f.index(a), f.index(b))
        for a, b in zip(if_true, if_false)
    )
    return Interleaved(f.index(address), row, column, if_true.lanes)


def flipped(x: Interleaved, rows: Register) -> Interleaved:
    """The view with its rows in reverse."""
    return Interleaved(x.at(rows - 1).address, -x.row, x.column, x.lanes)


def any_lane(flags: Register) -> Register:
    return ir.reduce("or", flags)


def root(x: Register) -> Register:
    return ir.intrinsic("sqrt", x)


def with_sign_of(x: Operand, y: Register) -> Register:
    return ir.intrinsic("copysign", x, y)
