"""Householder's reflections and Givens's rotations, with LAPACK's signs, and QR from the former."""

from __future__ import annotations

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense import lanes as shared
from algrad.compiler.llvm.dense.lanes import TINY, Doubts, Workspace, root, with_sign_of
from algrad.compiler.llvm.dense.routines import Batch, DenseRoutine, Interleaved, span
from algrad.compiler.llvm.ir import Function, Operand, Register, fma, select


@DenseRoutine
def qr(f: Function, batch: Batch, m: Register, n: Register, complete: Register, lanes: int) -> None:
    """`q`, `r` and, if `complete`, the other columns of `q`, for a matrix that is not wide."""
    work, width = Workspace(batch, lanes), select(complete != 0, m, n)
    a, r, q = work.matrix(m, n), work.matrix(n, n), work.matrix(m, width)
    taus, order = work.vector(n), work.vector(width)
    doubts = Doubts(shared.loaded(work, batch, a, m, n))
    triangularise(f, a, m, n, r, taus, doubts.state)
    shared.identity(f, q, m, width)
    with f.loop(n - 1, -1, -1) as loop:  # the columns before `k` are still those of the identity
        k = loop.index
        reflect(f, a.at(k, k), taus.at(k), q.at(k, k), m - k, width - k)
    shared.in_turn(f, order, 0, width)
    shared.store(batch, 1, q, m, n, order)
    shared.store(batch, 2, r, n, n, order)
    with f.when(complete != 0):
        shared.store(batch, 3, q.at(0, n), m, m - n, order)
    doubts.report(batch)


@DenseRoutine
def triangularise(
    f: Function,
    a: Interleaved,
    m: Register,
    n: Register,
    r: Interleaved,
    taus: Interleaved,
    state: Interleaved,
) -> None:
    """Find `r`, and leave the reflections in the lower triangle of `a`."""
    doubts = Doubts(state)
    size = doubts.size
    with span(f, 0, n) as k:
        # The rounding errors in a column are relative to its own length.
        with f.loop(0, m, carried=[size.like(0)]) as i:
            i.carry(fma(a[i.index, k], a[i.index, k], i.carried[0]))
        doubts.size = root(i.results[0])
        with span(f, 0, n) as j:
            r[j, k] = select(j < k, a[j, k], 0)
        householder(f, a.at(k, k), m - k, r.at(k, k), taus.at(k), state)
        reflect(f, a.at(k, k), taus.at(k), a.at(k, k + 1), m - k, n - k - 1)
    doubts.size = size


@DenseRoutine
def householder(
    f: Function,
    x: Interleaved,
    n: Register,
    beta: Interleaved,
    tau: Interleaved,
    state: Interleaved,
) -> None:
    """Replace `x` by the `v` for which `I - tau v v.T` takes it to `beta` times the first axis.

    If it is on that axis already, `tau` is 0. Otherwise `beta` has the opposite sign to `x[0]`.
    """
    alpha, doubts = x[0], Doubts(state)
    x[0], beta[0], tau[0] = 1, alpha, 0
    with f.when(n <= 1):
        f.ret(0)
    with f.loop(1, n, carried=[alpha.like(0)] * 2) as loop:
        (squares, sizes), entry = loop.carried, x[loop.index]
        loop.carry(fma(entry, entry, squares), sizes + abs(entry))
    (squares, sizes), noise = loop.results, doubts.noise
    moves = sizes != 0
    doubts.fail(moves & (squares < TINY))
    # Even an exact zero is in doubt if its sign counts.
    doubts.doubt((sizes < noise) | moves & (abs(alpha) <= noise))
    doubts.round(moves)
    length = with_sign_of(root(fma(alpha, alpha, squares)), alpha)
    beta[0], tau[0] = select(moves, -length, alpha), select(moves, 1 + alpha / length, 0)
    factor = select(moves, 1 / (alpha + length), 0)
    with span(f, 1, n) as i:
        x[i] = x[i] * factor


@DenseRoutine
def reflect(
    f: Function, v: Interleaved, tau: Interleaved, x: Interleaved, m: Register, n: Register
) -> None:
    """Apply `I - tau v v.T` to `x`, two columns at a time. An odd one is done twice over."""
    factor = -tau[0]
    with span(f, 0, n, 2) as j:
        columns = x.at(0, j), x.at(0, ir.minimum(j + 1, n - 1))
        with f.loop(1, m, carried=[column[0] for column in columns]) as dots:
            dots.carry(
                *[fma(v[dots.index], c[dots.index], y) for c, y in zip(columns, dots.carried)]
            )
        weights = [factor * dot for dot in dots.results]
        with span(f, 0, m) as i:
            entries = [fma(v[i], weight, column[i]) for column, weight in zip(columns, weights)]
            for column, entry in zip(columns, entries):
                column[i] = entry


@DenseRoutine
def unreflect(
    f: Function,
    vs: Interleaved,
    taus: Interleaved,
    count: Register,
    x: Interleaved,
    m: Register,
    n: Register,
) -> None:
    """Multiply `x` by the product of the reflections in the lower triangle of `vs`."""
    with f.loop(ir.minimum(count, m - 1) - 1, -1, -1) as loop:
        k = loop.index
        reflect(f, vs.at(k, k), taus.at(k), x.at(k), m - k, n)


def givens(x: Register, y: Register, where: Register, doubts: Doubts) -> tuple[Register, ...]:
    """The cosine, sine and result of the rotation that takes `(x, y)` to the first axis.

    The cosine is positive, as it has been since LAPACK 3.10. Except `where`, nothing turns.
    """
    square = fma(x, x, y * y)
    length = with_sign_of(root(square), x)
    inverse = length * (1 / square)  # the division need not wait for the root
    cosine, sine = select(where, x * inverse, 1), select(where, y * inverse, 0)
    doubts.doubt(cosine < 16 * shared.NOISE)
    doubts.fail(where & (square < TINY))
    return cosine, sine, length


def rotate(z: Interleaved, rows: Operand, j: Register, cosine: Register, sine: Register) -> None:
    """Turn the columns `j` and `j + 1`."""
    left, right = z.at(0, j), z.at(0, j + 1)
    with span(j.function, 0, rows) as i:
        x, y = left[i], right[i]
        left[i], right[i] = fma(cosine, x, sine * y), fma(cosine, y, -(sine * x))
