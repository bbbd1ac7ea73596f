"""Singular values, by reduction to a bidiagonal and the implicit QR iteration of Demmel and Kahan.

The diagonal is `d`, and `e` is above it. The signs are those of LAPACK's `dgesdd`. Positions that
differ from lane to lane are floats, which every processor can compare.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense import lanes as shared
from algrad.compiler.llvm.dense.lanes import (
    ROUNDOFF,
    VALUES,
    Doubts,
    Variable,
    Workspace,
    any_lane,
    flipped,
    pick,
    root,
    with_sign_of,
)
from algrad.compiler.llvm.dense.orthogonal import (
    givens,
    householder,
    reflect,
    rotate,
    triangularise,
    unreflect,
)
from algrad.compiler.llvm.dense.routines import Batch, DenseRoutine, Interleaved, span
from algrad.compiler.llvm.ir import F64, I64, Function, Register, fma, select

_TOLERANCE = ROUNDOFF ** (7 / 8)  # of each singular value
_MOST_ROUNDS = 100  # for one singular value


class _Bidiagonal(NamedTuple):
    """The matrix, the sine that last changed each of `e`, and the rotations so far."""

    n: Register
    d: Interleaved
    e: Interleaved
    sines: Interleaved
    left: Interleaved
    right: Interleaved
    rows: Register  # of `left` and `right`: 0 if only the values are wanted

    def mirrored(self, condition: Register) -> _Bidiagonal:
        """Its transpose about the other diagonal, if a scalar condition holds."""
        n = self.n
        d, e, sines = (
            pick(condition, flipped(x, size), x)
            for x, size in ((self.d, n), (self.e, n - 1), (self.sines, n - 1))
        )
        left, right = (
            pick(condition, flipped(other.transposed, n).transposed, own)
            for own, other in ((self.left, self.right), (self.right, self.left))
        )
        return _Bidiagonal(n, d, e, sines, left, right, self.rows)


@DenseRoutine
def svd(
    f: Function,
    batch: Batch,
    m: Register,
    n: Register,
    full: Register,
    wanted: Register,
    single: Register,
    lanes: int,
    *,
    signed: bool,
) -> None:
    """The descending values, `u` and `v` if `wanted`, and if `full` the rest of a basis."""
    work, p, k, is_wide = Workspace(batch, lanes), ir.maximum(m, n), ir.minimum(m, n), m < n
    width = select(full != 0, p, k)
    a, r, large, small = (work.matrix(*shape) for shape in ((p, k), (k, k), (p, width), (k, k)))
    d, e, sines, qr_taus, left_taus, right_taus = (work.vector(k) for _ in range(6))
    order = work.vector(width)
    doubts = Doubts(shared.loaded(work, batch, pick(is_wide, a.transposed, a), m, n), signed)

    # As in LAPACK, a long matrix is first made square. If it is wide, that is a lower triangle.
    is_long = p >= k * 11 // 6
    with f.when(is_long):
        triangularise(f, a, p, k, r, qr_taus, doubts.state)
    b, height = pick(is_long, pick(is_wide, r.transposed, r), a), select(is_long, k, p)
    e[-1] = e[k - 1] = 0
    with span(f, 0, k) as i:
        with doubts.dismissed(is_long & ~is_wide & (i == 0)):  # the zeros of a triangle are exact
            householder(f, b.at(i, i), height - i, d.at(i), left_taus.at(i), doubts.state)
        reflect(f, b.at(i, i), left_taus.at(i), b.at(i, i + 1), height - i, k - i - 1)
        with f.when(i < k - 1):
            row, size = b.at(i, i + 1).transposed, k - i - 1
            householder(f, row, size, e.at(i), right_taus.at(i), doubts.state)
            reflect(f, row, right_taus.at(i), row.at(0, 1), size, height - i - 1)

    rows = select(wanted == VALUES, 0, k)
    with f.when(wanted != VALUES):
        shared.identity(f, large, p, width)
        shared.identity(f, small, k, k)
    u, v = pick(is_wide, small, large), pick(is_wide, large, small)
    _diagonalise(_Bidiagonal(k, d, e, sines, u, v, rows), is_wide & ~is_long, wanted, doubts)
    shared.rank(f, order, d, k, -1, wanted, single, doubts.state)
    shared.store(batch, 1, d.transposed, 1, k, order)
    with f.when(wanted != VALUES):
        swapped = is_wide & is_long
        unreflect(
            f, b, left_taus, k, pick(swapped, small, large), height, select(is_long, k, width)
        )
        unreflect(f, b.transposed.at(1), right_taus, k, pick(swapped, large, small).at(1), k - 1, k)
        with f.when(is_long):
            unreflect(f, a, qr_taus, k, large, p, width)
        shared.store(batch, 2, u, m, k, order)
        shared.store(batch, 3, v, n, k, order)
        with f.when(full != 0):
            shared.in_turn(f, order, 0, p - k)
            shared.store(batch, select(is_wide, 5, 4), large.at(0, k), p, p - k, order)
    doubts.report(batch)


def _diagonalise(x: _Bidiagonal, is_lower: Register, wanted: Register, doubts: Doubts) -> None:
    f, n, d, e = x.n.function, x.n, x.d, x.e
    with f.when(is_lower), span(f, 0, n - 1) as i:
        turns = e[i] != 0
        cosine, sine, length = givens(d[i], e[i], turns, doubts)
        doubts.round(turns)
        d[i], e[i], d[i + 1] = select(turns, length, d[i]), sine * d[i + 1], cosine * d[i + 1]
        rotate(x.left, x.rows, i, cosine, sine)
    _iterate(x, doubts)
    _finish_pairs(x, doubts)
    with span(f, 0, n) as j:
        sign, d[j] = with_sign_of(1, d[j]), abs(d[j])
        doubts.doubt(d[j] <= doubts.size * shared.NOISE)
        # The derivative at a value of exactly 0 has its own rule, so NumPy must say which are.
        doubts.fail((d[j] <= doubts.size * 1e-13) & (wanted != VALUES).splat(d.lanes))
        with span(f, 0, x.rows) as i:
            x.right[i, j] = x.right[i, j] * sign


def _iterate(x: _Bidiagonal, doubts: Doubts) -> None:
    """Sweep until the matrix falls into blocks of one or two rows."""
    f, n, d, e = x.n.function, x.n, x.d, x.e
    with f.loop(0, n - 1, carried=[abs(d[0])] * 2) as loop:
        (bound, least), i = loop.carried, loop.index
        x.sines[i] = doubts.is_rounded.convert(F64)
        bound = _next_bound(bound, e[i], d[i + 1])
        loop.carry(bound, select(bound < least, bound, least))
    floor = loop.results[1] * (_TOLERANCE / root(n.convert(F64)))
    none = floor.like(-1)
    # The block of each lane, the last one that was swept, and an entry of `e` to set to zero.
    low, high, old_low, old_high, cut, upwards = (Variable(none) for _ in range(6))

    def is_unfinished() -> Register:
        """Set the negligible entries to zero, and find the last block of three rows or more."""
        with f.loop(0, n - 1, carried=[none.like(0), d[0], none, none, none, none]) as loop:
            (start, first, *block), i = loop.carried, loop.index
            size, here = abs(e[i]), i.convert(F64)
            # This test matters only where it could pass and the relative one in `_step` fail.
            doubts.doubt_convergence(size, _greater(floor, _TOLERANCE * abs(d[i + 1])), x.sines[i])
            counts = (size > floor) & (cut() != here)
            e[i], x.sines[i] = select(counts, e[i], 0), select(counts, x.sines[i], 0)
            found = zip((start, here + 1, first, d[i + 1]), block)
            block = [select(counts & (start < here), new, old) for new, old in found]
            loop.carry(select(counts, start, here + 1), select(counts, first, d[i + 1]), *block)
        start, end, first, last = loop.results[2:]
        for variable, value in (low, start), (high, end), (cut, none):
            variable.set(value)
        # A new block converges at its smaller end.
        is_new = (end > 0) & ((start > old_high()) | (end < old_low()))
        # Lanes that go opposite ways take turns, so if signs are free, it must be far smaller.
        bias = 1 if doubts.signed else 100
        upwards.set((abs(first) * bias < abs(last)).convert(F64), where=is_new)
        doubts.doubt(is_new & (abs(abs(first) - abs(last)) < doubts.noise))
        return end > 0

    with f.loop_while(lambda k: any_lane(is_unfinished()) & (k > 0), [n * _MOST_ROUNDS]) as rounds:
        with span(f, 0, 2) as way:
            own, last = (high() > 0) & (upwards() == way.convert(F64)), (n - 1).convert(F64)
            with f.when(any_lane(own)):
                start = select(own, select(way == 0, low(), last - high()), last)
                end = select(own, select(way == 0, high(), last - low()), 0)
                found, swept = _step(x.mirrored(way != 0), start, end, doubts)
                cut.set(select(way == 0, found, last - 1 - found), where=found >= 0)
                old_low.set(low(), where=own & swept)
                old_high.set(high(), where=own & swept)
        rounds.carry(rounds.carried[0] - 1)
    doubts.fail(high() > 0)


def _next_bound(bound: Register, link: Register, diagonal: Register) -> Register:
    """A step of the recurrence whose least term estimates the least singular value."""
    return select(bound == 0, 0, abs(diagonal) * (bound / (bound + abs(link))))


def _step(x: _Bidiagonal, start: Register, end: Register, doubts: Doubts) -> tuple[Register, ...]:
    """Find an entry of each lane's block that is negligible, or -1. If no lane has one, sweep."""
    f, d, e, zero = x.n.function, x.d, x.e, start.like(0)
    first, stop = ir.reduce("min", start).convert(I64), ir.reduce("max", end).convert(I64)
    with f.loop(
        first, stop, carried=[zero, zero.like(-1), zero.like(math.inf), *[zero] * 5]
    ) as loop:
        (bound, found, least, most, top, *corner), i = loop.carried, loop.index
        here, size, above, below = i.convert(F64), abs(e[i]), abs(d[i]), abs(d[i + 1])
        inside, is_first, is_last = (start <= here) & (end > here), start == here, end == here + 1
        bound = select(is_first, above, bound)
        limit = select(is_last & (below > bound), below, bound) * _TOLERANCE
        doubts.doubt_convergence(size, select(inside, limit, -math.inf), x.sines[i])
        negligible = (
            inside & (size <= limit) & ((found < 0) | is_last & (size <= below * _TOLERANCE))
        )
        least = select(is_first, above, least)
        bound = _next_bound(bound, size, below)
        greatest = _greater(_greater(above, below), size)
        loop.carry(
            bound,
            select(negligible, here, found),
            select(inside & (bound < least), bound, least),
            select(inside & (greatest > most), greatest, most),
            select(is_first, d[i], top),
            *(select(is_last, new, old) for new, old in zip((above, size, below), corner)),
        )
    _, found, least, most, top, above, link, below = loop.results
    swept = ~any_lane(found >= 0)
    with f.when(swept):
        # The shift is the lesser value of the last two rows, unless it would spoil a tiny value.
        outer, inner = (root(fma(z, z, link * link)) for z in (above + below, above - below))
        shift = 2 * above * below / (outer + inner)
        spoils = (least * (x.n.convert(F64) * _TOLERANCE) <= most * ROUNDOFF) | (
            shift * shift < top * top * ROUNDOFF
        )
        _sweep(x, (first, stop), start, end, top, select(spoils, 0, shift), doubts)
    return found, swept.splat(start.lanes)


def _sweep(
    x: _Bidiagonal,
    positions: tuple[Register, Register],
    start: Register,
    end: Register,
    top: Register,
    shift: Register,
    doubts: Doubts,
) -> None:
    """One QR step, which chases a bulge from each lane's `start` down to its `end`."""
    f, d, e = x.n.function, x.d, x.e
    doubts.round(end > 0)
    lead = (abs(top) - shift) * (with_sign_of(1, top) + shift / top)
    with f.loop(*positions, carried=[lead, lead]) as loop:
        (entry, bulge), i = loop.carried, loop.index
        here, above, link, below = i.convert(F64), d[i], e[i], d[i + 1]
        inside, is_first = (start <= here) & (end > here), start == here
        entry, bulge = select(is_first, lead, entry), select(is_first, link, bulge)
        cosine, sine, length = givens(entry, bulge, inside, doubts)
        e[i - 1] = select(inside & ~is_first, length, e[i - 1])
        entry, bulge, below = fma(cosine, above, sine * link), sine * below, cosine * below
        # With no shift this is 0 on paper, and then nothing in the sweep can cancel.
        link = select(inside & (shift == 0), 0, fma(cosine, link, -(sine * above)))
        turn = cosine, sine
        cosine, sine, length = givens(entry, bulge, inside, doubts)
        d[i], d[i + 1] = select(inside, length, above), fma(cosine, below, -(sine * link))
        e[i] = entry = fma(cosine, link, sine * below)
        doubts.doubt_cancellation(entry, sine * below, inside & (end > here + 1))
        bulge, e[i + 1] = sine * e[i + 1], cosine * e[i + 1]
        x.sines[i] = select(inside, abs(turn[1]) + abs(sine), x.sines[i])
        rotate(x.right, x.rows, i, *turn)
        rotate(x.left, x.rows, i, cosine, sine)
        loop.carry(entry, bulge)


def _finish_pairs(x: _Bidiagonal, doubts: Doubts) -> None:
    """Solve each block of two rows, in a form that keeps even a tiny value accurate."""
    f, d, e = x.n.function, x.d, x.e
    with span(f, 0, x.n - 1) as i, f.when(any_lane(e[i] != 0)):
        paired, swap = e[i] != 0, abs(d[i + 1]) > abs(d[i])
        big, little = select(swap, d[i + 1], d[i]), select(swap, d[i], d[i + 1])
        gap, slope = abs(big) - abs(little), e[i] / big
        doubts.doubt(paired & (gap < doubts.noise))
        doubts.fail(paired & ~((abs(slope) < 1e15) & (abs(slope) > 1e-140)))
        minus = gap / abs(big)
        plus = 2 - minus
        outer, inner = (root(fma(z, z, slope * slope)) for z in (plus, minus))
        growth = (outer + inner) * 0.5
        tangent = (slope / (outer + plus) + slope / (inner + minus)) * fma(growth, 0.5, 0.5)
        cosine = 1 / root(fma(tangent, tangent, 1))
        right, shrink = (cosine, cosine * tangent), 1 / growth
        left = fma(right[1], slope, cosine) * shrink, little / big * right[1] * shrink
        d[i] = select(paired, big * growth, d[i])
        d[i + 1] = select(paired, little * shrink, d[i + 1])
        for basis, own, other in (x.left, left, right), (x.right, right, left):
            cosine, sine = (select(swap, a, b) for a, b in zip(other[::-1], own))
            rotate(basis, x.rows, i, select(paired, cosine, 1), select(paired, sine, 0))


def _greater(a: Register, b: Register) -> Register:
    return select(a > b, a, b)
