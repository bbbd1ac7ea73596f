"""Calls the LAPACK that NumPy calls, in the way that NumPy does, but without Python.

No other copy would do: one that rounds otherwise could give a vector another sign. NumPy does not
document where its copy is. This module holds all that is assumed about that, and `is_found` is
false where the assumptions fail.
"""

from __future__ import annotations

import ctypes
from functools import cache
from importlib.util import find_spec

import numpy as np

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.lanes import ANY_BASIS, VALUES
from algrad.compiler.llvm.dense.routines import (
    Batch,
    DenseMatrix,
    DenseRoutine,
    finite,
    require,
    span,
)
from algrad.compiler.llvm.dense.ties import require_no_tie
from algrad.compiler.llvm.ir import F64, I64, PTR, Function, Operand, Register

_NAMES = "dsyevd", "dgesdd", "dgeqrf", "dorgqr"
# As NumPy's wheels spell them, then Apple's Accelerate, and then any other build.
_SPELLINGS = "scipy_{}_64_", "{}$NEWLAPACK$ILP64", "{}_64_", "scipy_{}_", "{}$NEWLAPACK", "{}_"
_STRIP = 8
_MOST_LETTERS = 2  # arguments of one routine. Fortran takes the length of each after all the rest.


@cache
def _addresses() -> dict[str, int]:
    """Looking in one of NumPy's modules finds what it is linked to, except on Windows."""
    if not np.show_config("dicts")["Build Dependencies"]["lapack"].get("found"):
        return {}  # NumPy then has a translation of its own, which threads cannot share
    if (module := find_spec("numpy.linalg.lapack_lite")) is None:
        return {}
    library = ctypes.CDLL(module.origin)
    for spelling in _SPELLINGS:
        found = {name: getattr(library, spelling.format(name), None) for name in _NAMES}
        if all(found.values()):
            return {name: ctypes.cast(found[name], ctypes.c_void_p).value or 0 for name in found}  # type: ignore[arg-type]
    return {}


def is_found() -> bool:
    return bool(_addresses())


def eigh_workspace(n: int, wanted: int) -> tuple[tuple[int, ...], int]:
    """The last options of `dsyevd`, and the words of scratch that it needs."""
    job = ord("N" if wanted == VALUES else "V")
    floats, integers = _query("dsyevd", job, ord("L"), n, 0, n, 0, None, -1, None, -1)
    return (floats, integers), n * n + floats + integers


def svd_workspace(m: int, n: int, full: bool, wanted: int) -> tuple[tuple[int, ...], int]:
    """Likewise for `dgesdd`."""
    k, job = min(m, n), ord("N" if wanted == VALUES else "A" if full else "S")
    floats, _ = _query("dgesdd", job, m, n, 0, m, 0, 0, m, 0, n if full else k, None, -1, None)
    return (floats,), m * n + (m * m + n * n if full else (m + n) * k) + 8 * k + floats


def qr_workspace(m: int, n: int, complete: bool) -> tuple[tuple[int, ...], int]:
    """Likewise for `dgeqrf`."""
    width = m if complete else n
    first = _query("dgeqrf", m, n, 0, m, 0, None, -1)[0]
    second = _query("dorgqr", m, width, n, 0, m, 0, None, -1)[0]
    return (first, second), m * width + n + max(first, second)


@DenseRoutine
def dsyevd(
    f: Function,
    batch: Batch,
    n: Register,
    upper: Register,
    wanted: Register,
    single: Register,
    floats: Register,
    integers: Register,
) -> None:
    """As `eigh.eigh`. Unless any basis will do, vectors that tie are left to NumPy."""
    a, work, indices = _parts(batch, n * n, floats)
    require(_copy(f, DenseMatrix(a, 1, n), DenseMatrix(batch.array(0), n), n, n) == 0)
    job, w = ir.select(wanted == VALUES, ord("N"), ord("V")), batch.array(1)
    triangle = ir.select(upper != 0, ord("U"), ord("L"))
    _call(f, "dsyevd", job, triangle, n, a, n, w, work, floats, indices, integers)
    with f.when(wanted > ANY_BASIS):
        require_no_tie(w, n, single, relative=True)
    with f.when(wanted != VALUES):
        f.ret(_copy(f, DenseMatrix(batch.array(2), n), DenseMatrix(a, 1, n), n, n))


@DenseRoutine
def dgesdd(
    f: Function,
    batch: Batch,
    m: Register,
    n: Register,
    full: Register,
    wanted: Register,
    single: Register,
    floats: Register,
) -> None:
    """As `svd.svd`. Unless any basis will do, ties and values of 0 are left to NumPy."""
    k, s = ir.minimum(m, n), batch.array(1)
    left, right = ir.select(full != 0, m, k), ir.select(full != 0, n, k)
    a, u, vh, indices, work = _parts(batch, m * n, m * left, n * right, 8 * k)
    require(_copy(f, DenseMatrix(a, 1, m), DenseMatrix(batch.array(0), n), m, n) == 0)
    job = ir.select(wanted == VALUES, ord("N"), ir.select(full != 0, ord("A"), ord("S")))
    _call(f, "dgesdd", job, m, n, a, m, s, u, m, vh, right, work, floats, indices)
    with f.when(wanted > ANY_BASIS):
        require_no_tie(s, k, single, relative=True)
        require(ir.load(s, F64, k - 1) > 0)
    with f.when(wanted != VALUES):
        for i, (basis, rows) in enumerate([(DenseMatrix(u, 1, m), m), (DenseMatrix(vh, right), n)]):
            require(_copy(f, DenseMatrix(batch.array(2 + i), k), basis, rows, k) == 0)
            with f.when(full != 0):
                _copy(f, DenseMatrix(batch.array(4 + i), rows - k), basis.at(0, k), rows, rows - k)


@DenseRoutine
def dgeqrf(
    f: Function,
    batch: Batch,
    m: Register,
    n: Register,
    complete: Register,
    first: Register,
    second: Register,
) -> None:
    """As `orthogonal.qr`."""
    width, r = ir.select(complete != 0, m, n), DenseMatrix(batch.array(2), n)
    a, taus, work = _parts(batch, m * width, n)
    q = DenseMatrix(a, 1, m)
    require(_copy(f, q, DenseMatrix(batch.array(0), n), m, n) == 0)
    _call(f, "dgeqrf", m, n, a, m, taus, work, first)
    with span(f, 0, n) as i, span(f, 0, n) as j:
        r.set(i, j, ir.select(j < i, 0, q(i, j)))
    _call(f, "dorgqr", m, width, n, a, m, taus, work, second)
    require(_copy(f, DenseMatrix(batch.array(1), n), q, m, n) == 0)
    with f.when(complete != 0):
        _copy(f, DenseMatrix(batch.array(3), m - n), q.at(0, n), m, m - n)


@DenseRoutine
def _copy(f: Function, target: DenseMatrix, source: DenseMatrix, m: Register, n: Register) -> None:
    """It gives up at an entry that is not finite. A strip of rows at a time stays in the cache."""
    with span(f, 0, m, _STRIP) as top:
        bottom = ir.minimum(top + _STRIP, m)
        with span(f, 0, n) as j, span(f, top, bottom) as i:
            target.set(i, j, finite(source(i, j)))


def _parts(batch: Batch, *sizes: Register) -> list[Register]:
    """The addresses of arrays of these sizes in the scratch, and of what follows them."""
    found = [batch.scratch]
    for size in sizes:
        found.append(ir.offset(found[-1], size, F64))
    return found


def _call(f: Function, name: str, *arguments: Operand) -> None:
    """Call a routine, and give up if it does.

    Each integer and letter goes in a word of 64 bits, whose first bytes serve for any narrower
    type.
    """
    passed = []
    for x in map(f.index, (*arguments, 0)):
        passed.append(x if x.element is PTR else f.alloca(I64))
        if x.element is not PTR:
            ir.store(passed[-1], x)
    f.call(_addresses()[name], [*passed, *[1] * _MOST_LETTERS])
    require(ir.load(passed[-1], I64) == 0)


def _query(name: str, *arguments: int | None) -> tuple[int, ...]:
    """Ask a routine for the sizes of its arrays of floats and of integers, given here as None."""
    work = ctypes.c_double(), ctypes.c_int64()
    arrays = iter(work)
    words = [next(arrays) if x is None else ctypes.c_int64(x) for x in (*arguments, 0)]
    types = [ctypes.c_void_p] * len(words) + [ctypes.c_size_t] * _MOST_LETTERS
    ctypes.CFUNCTYPE(None, *types)(_addresses()[name])(
        *map(ctypes.addressof, words), *[1] * _MOST_LETTERS
    )
    return tuple(max(int(x.value), 1) for x in work)
