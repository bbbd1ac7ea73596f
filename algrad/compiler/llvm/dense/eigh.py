"""Symmetric eigenproblems, by reduction to a tridiagonal and the implicit QL iteration.

The diagonal is `d`, and `e[i]` joins `d[i]` to `d[i + 1]`. The signs are those of LAPACK's
`dsyevd`.
"""

from __future__ import annotations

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
from algrad.compiler.llvm.dense.orthogonal import givens, householder, rotate, unreflect
from algrad.compiler.llvm.dense.routines import Batch, DenseRoutine, Interleaved, span
from algrad.compiler.llvm.ir import F64, Function, Register, fma, select

_MOST_SWEEPS = 30  # for one eigenvalue


class _Tridiagonal(NamedTuple):
    """The matrix, the sine that last changed each of `e`, and the rotations so far."""

    n: Register
    d: Interleaved
    e: Interleaved
    sines: Interleaved
    z: Interleaved
    rows: Register  # of `z`: 0 if only the values are wanted


@DenseRoutine
def eigh(
    f: Function,
    batch: Batch,
    n: Register,
    upper: Register,
    wanted: Register,
    single: Register,
    lanes: int,
    *,
    signed: bool,
) -> None:
    """The ascending values, and the vectors if they are `wanted`."""
    work, rows = Workspace(batch, lanes), select(wanted == VALUES, 0, n)
    a, z = work.matrix(n, n), work.matrix(n, n)
    d, e, taus, spare, order = (work.vector(n) for _ in range(5))
    doubts = Doubts(shared.loaded(work, batch, a, n, n, 1 - 2 * upper), signed)

    def as_lower(x: Interleaved, size: Register) -> Interleaved:
        """LAPACK reduces an upper triangle from its last row, which is the mirror image."""
        return pick(upper != 0, flipped(x, size), x)

    a = as_lower(as_lower(a, n).transposed, n).transposed
    _tridiagonalise(f, a, n, as_lower(d, n), as_lower(e, n - 1), taus, spare, doubts)
    e[n - 1] = 0
    t = _Tridiagonal(n, d, e, spare, z, rows)
    mirrored = _start(f, t, doubts)
    _iterate(f, t, doubts)
    _finish_pairs(f, t, mirrored, doubts)
    shared.rank(f, order, d, n, 1, wanted, single, doubts.state)
    shared.store(batch, 1, d.transposed, 1, n, order)
    with f.when(wanted != VALUES):
        unreflect(f, a.at(1), taus, n, as_lower(z, n).at(1), n - 1, n)
        shared.store(batch, 2, z, n, n, order)
    doubts.report(batch)


def _tridiagonalise(
    f: Function,
    a: Interleaved,
    n: Register,
    d: Interleaved,
    e: Interleaved,
    taus: Interleaved,
    w: Interleaved,
    doubts: Doubts,
) -> None:
    with span(f, 0, n - 1) as k:
        v, rest, size = a.at(k + 1, k), a.at(k + 1, k + 1), n - k - 1
        householder(f, v, size, e.at(k), taus.at(k), doubts.state)
        d[k], tau = a[k, k], taus[k]
        # `w = rest @ v`, from the last column back, so that an entry is set before it is added to.
        with f.loop(size - 1, -1, -1) as loop:
            j, weight = loop.index, v[loop.index]
            with f.loop(j + 1, size, carried=[rest[j, j] * weight]) as i:
                entry = rest[i.index, j]
                w[i.index] = fma(entry, weight, w[i.index])
                i.carry(fma(entry, v[i.index], i.carried[0]))
            w[j] = i.results[0]
        with f.loop(0, size, carried=[tau.like(0)]) as i:
            i.carry(fma(w[i.index], v[i.index], i.carried[0]))
        overlap = i.results[0] * (tau * -0.5)
        with f.loop(size - 1, -1, -1) as loop:
            j, weight = loop.index, v[loop.index]
            w[j] = own = fma(overlap, weight, w[j]) * -tau
            with span(f, j, size) as row:
                rest[row, j] = fma(v[row], own, fma(w[row], weight, rest[row, j]))
    d[n - 1] = a[n - 1, n - 1]


def _start(f: Function, t: _Tridiagonal, doubts: Doubts) -> Register:
    """Mirror the lanes in which LAPACK would converge at the last row, and say which they are."""
    n, d, e, sines, z, rows = t
    top, bottom = abs(d[0]), abs(d[n - 1])
    mirrored = bottom < top
    doubts.doubt((abs(top - bottom) < doubts.noise) & (n > 2).splat(d.lanes))
    with span(f, 0, n >> 1) as i:
        for x, j in (d, n - 1 - i), (e, n - 2 - i):
            near, far = x[i], x[j]
            x[i], x[j] = select(mirrored, far, near), select(mirrored, near, far)
    with span(f, 0, n) as j:
        sines[j] = doubts.is_rounded.convert(F64)
        with span(f, 0, rows) as i:
            z[i, j] = select(mirrored, (i + j == n - 1).convert(F64), (i == j).convert(F64))
    return mirrored


def _iterate(f: Function, t: _Tridiagonal, doubts: Doubts) -> None:
    """Sweep until the matrix falls into blocks of one or two rows."""
    n, d, e, sines, _, _ = t
    last = (n - 1).convert(F64).splat(d.lanes)
    end, first_end = Variable(last), Variable(-last)

    def is_unfinished(top: Register) -> Register:
        """Set the negligible entries to zero, and find the `end` of the block at `top`."""
        with f.loop(n - 2, top - 1, -1, carried=[last]) as loop:
            i = loop.index
            square = abs(d[i] * d[i + 1]) * ROUNDOFF**2
            doubts.doubt_convergence(abs(e[i]), root(square), sines[i])
            counts = e[i] * e[i] > square
            e[i], sines[i] = select(counts, e[i], 0), select(counts, sines[i], 0)
            loop.carry(select(counts, loop.carried[0], i.convert(F64)))
        end.set(loop.results[0])
        first_end.set(end(), where=first_end() < 0)
        return end() > (top + 1).convert(F64)

    with span(f, 0, ir.maximum(n - 1, 1)) as top:
        with f.loop_while(
            lambda k: any_lane(is_unfinished(top)) & (k > 0), [f.constant(_MOST_SWEEPS)]
        ) as loop:
            active = end() > (top + 1).convert(F64)
            # If the matrix starts in several blocks, LAPACK chooses a direction for each.
            doubts.doubt(active & (first_end() < last))
            _sweep(f, t, top, select(active, end(), 0), doubts)
            loop.carry(loop.carried[0] - 1)
        doubts.fail(end() > (top + 1).convert(F64))


def _sweep(f: Function, t: _Tridiagonal, top: Register, end: Register, doubts: Doubts) -> None:
    """One QL step with Wilkinson's shift. It chases a bulge from each lane's `end` up to `top`."""
    n, d, e, sines, z, rows = t
    active, gap, link = end > 0, d[top + 1] - d[top], e[top]
    doubts.round(active)
    doubts.doubt(active & (abs(gap) < doubts.noise))
    half = gap * 0.5
    shift = d[top] - link * link / (half + with_sign_of(root(fma(half, half, link * link)), half))
    one = link.like(1)
    with f.loop(n - 2, top - 1, -1, carried=[one, one, one, link.like(0)]) as loop:
        i, (g, cosine, sine, moved) = loop.index, loop.carried
        inside, first = end > i.convert(F64), end == (i + 1).convert(F64)
        g, below = select(first, d[i + 1] - shift, g), d[i + 1] - moved
        kept = cosine * e[i]
        cosine, sine, length = givens(g, select(first, one, sine) * e[i], inside, doubts)
        e[i + 1] = select(inside & ~first, length, e[i + 1])
        sines[i] = select(inside, abs(sine), sines[i])
        r = fma(d[i] - below, sine, cosine * (kept + kept))
        d[i + 1] = fma(sine, r, below)
        rotate(z, rows, i, cosine, -sine)
        g = fma(cosine, r, -kept)
        doubts.doubt_cancellation(g, kept, inside & (i > top).splat(g.lanes))
        loop.carry(g, cosine, sine, sine * r)
    d[top], e[top] = d[top] - loop.results[3], select(active, loop.results[0], link)


def _finish_pairs(f: Function, t: _Tridiagonal, mirrored: Register, doubts: Doubts) -> None:
    """Solve each block of two rows. The value of the greater size comes first, before mirroring."""
    n, d, e, _, z, rows = t
    with span(f, 0, n - 1) as i, f.when(any_lane(e[i] != 0)):
        a, b, c = select(mirrored, d[i + 1], d[i]), e[i], select(mirrored, d[i], d[i + 1])
        paired, total, gap = b != 0, a + c, a - c
        doubts.doubt(paired & ((abs(total) < doubts.noise) | (abs(gap) < doubts.noise)))
        spread = root(square := fma(gap, gap, 4 * b * b))
        doubts.fail(paired & (square < shared.TINY))
        large = (total + select(total < 0, -spread, spread)) * 0.5
        small = fma(a, c, -(b * b)) / large
        # `(x, y)` is the vector of the value nearer to `c`. Its larger entry is positive, or on a
        # tie its first.
        divisor = gap + select(gap < 0, -spread, spread)
        tangent = -2 * b / divisor
        y = 1 / root(fma(tangent, tangent, 1))
        y = select(abs(divisor) <= abs(2 * b), y * tangent, y)
        x, is_small = y * tangent, (total < 0) ^ (gap >= 0)
        cosine = select(paired, select(is_small, -y, x), 1)
        sine = select(paired, select(is_small, x, y), 0)
        d[i] = select(paired, select(mirrored, small, large), d[i])
        d[i + 1] = select(paired, select(mirrored, large, small), d[i + 1])
        rotate(z, rows, i, cosine, select(mirrored, -sine, sine))
