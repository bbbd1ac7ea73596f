"""Lowers `eigh`, `svd`, `qr`, `expm` and the operations on ties to routines on stacks of matrices.

They work in float64. A routine may give up on some of the matrices, and NumPy then does just those.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from algrad.algebra.arraytype import BOOL, FLOAT, ArrayType, Data, dtype_of, shape_of
from algrad.algebra.operation import Args, Operation
from algrad.algebra.operations.linalg.eigh import Eigh
from algrad.algebra.operations.linalg.factors import Qr
from algrad.algebra.operations.linalg.functions import Expm, ExpmFrechet
from algrad.algebra.operations.linalg.spectra import Spectral
from algrad.algebra.operations.linalg.svd import Svd
from algrad.algebra.operations.linalg.ties import AcrossTies, OnSpectrum, ShareTies, Tied, Untie
from algrad.compiler.llvm.dense import eigh, lapack, orthogonal, svd, ties
from algrad.compiler.llvm.dense.expm import Exponential
from algrad.compiler.llvm.dense.lanes import ANY_BASIS, ANY_SIGNS, SIGNED, scratch_bytes
from algrad.compiler.llvm.dense.routines import DenseRoutine
from algrad.compiler.llvm.targets import host as processor
from algrad.compiler.lowering.dataflow import Dataflow
from algrad.compiler.lowering.nodes import Batched, DenseCall, HostCall
from algrad.compiler.lowering.views import BufferView, Sizes, new_view
from algrad.compiler.passes.matrices import ComplexExpm, Relaxed

_LARGEST_EXPONENTIAL = 256  # rows. SciPy, with the threads of BLAS, is quicker beyond.
# Rows of a square matrix, up to which it goes in a lane: of a vector that has no other matrices,
# of a pair of vectors, and of one vector, whose work then outgrows the caches.
_LARGEST_ALONE, _LARGEST_PAIRED, _LARGEST_IN_LANES = 20, 40, 80
_LARGEST_SERIAL_LAPACK = 40  # rows of a square, beyond which LAPACK may start threads of its own
# With more vectors than this, LAPACK's signs turn on its rounding in ways that cannot be foreseen.
_MOST_SIGNED = {Eigh: 4, Svd: 3}
_MOST_CALLERS = 32  # of LAPACK at one time, since OpenBLAS has buffers for only so many
_PROBES = 32
_WANTED = {"basis": ANY_BASIS, "signs": ANY_SIGNS}


def plan_of(op: Operation, args: Args) -> Batched | None:
    """How to do an operation in machine code, if that can be done."""
    if type(op) not in _PLANS or not all(
        dtype_of(x) in (np.float32, FLOAT) and 0 not in shape_of(x) for x in args
    ):
        return None
    shape: Data = shape_of(args[0])
    return _PLANS[type(op)](op, shape, dtype_of(args[0]) == np.float32, len(args))


def lower_batched(
    flow: Dataflow, plan: Batched, host: HostCall, args: list[BufferView]
) -> list[BufferView]:
    """Lower an operation by its plan, with the callback `host` for the matrices that it fails."""
    dtypes = [y.buffer.dtype for y in host.results]
    host.results = [
        new_view(t if t == BOOL else FLOAT, y.shape) for y, t in zip(host.results, dtypes)
    ]
    host.where = new_view(BOOL, args[0].shape[: -1 if isinstance(host.op, OnSpectrum) else -2])
    operands = [flow.contiguous(flow.typed(x, FLOAT)) for x in args]
    flow.call(DenseCall([], host.op, operands, [*host.results, host.where], plan=plan, host=host))
    return list(map(flow.typed, host.results, dtypes))


def _spectral(given: Spectral | Relaxed, shape: Sizes, single: bool, _: int) -> Batched | None:
    op: Data = given.op if isinstance(given, Relaxed) else given
    wanted = _WANTED[given.freedom] if isinstance(given, Relaxed) else SIGNED * op.vectors
    # LAPACK's own basis of a tie is NumPy's, unless a derivative has that turned.
    in_lapack = wanted if op.mode else min(wanted, ANY_BASIS)
    (m, n), k = shape[-2:], min(shape[-2:])
    head: Sizes
    if isinstance(op, Eigh):
        routines, head, width, weight = (eigh.eigh, lapack.dsyevd), (n, op.upper), n, 1
        workspace = partial(lapack.eigh_workspace, n, wanted)
    else:
        routines, head, weight = (svd.svd, lapack.dgesdd), (m, n, op.full), 2
        width, workspace = (
            max(m, n) if op.full else k,
            partial(lapack.svd_workspace, m, n, op.full, wanted),
        )
    work = weight * m * n * (k * (3 if wanted else 1) + 30)
    lanes = _lanes((*shape[:-2], max(m, n), width))
    scratch = scratch_bytes(max(m, n), width, 2 * weight, lanes)
    routine = routines[0].specialised(signed=wanted == SIGNED)
    plan = Batched(routine, (*head, wanted, single), work, scratch, lanes)
    if lanes and (
        wanted != SIGNED or (k <= _MOST_SIGNED[type(op)] and _has_numpys_signs(plan, op, m, n))
    ):
        return plan
    return _in_lapack(routines[1], (*head, in_lapack, single), work, shape, workspace)


def _qr(op: Qr, shape: Sizes, *_: int) -> Batched | None:
    m, n = shape[-2:]
    if m < n:
        return None
    width = m if op.complete else n
    lanes = _lanes((*shape[:-1], width))
    options, work = (m, n, op.complete), m * width * (n + 10)
    plan = Batched(orthogonal.qr, options, work, scratch_bytes(m, width, 3, lanes), lanes)
    if lanes and _has_numpys_signs(plan, op, m, n):
        return plan
    return _in_lapack(lapack.dgeqrf, options, work, shape, partial(lapack.qr_workspace, *options))


def _expm(op: Operation, shape: Sizes, _: bool, operands: int) -> Batched | None:
    is_complex = type(op) is ComplexExpm
    code = Exponential(shape[-1], is_complex, operands > 1 + is_complex)
    if shape[-1] > _LARGEST_EXPONENTIAL:
        return None
    return Batched(code.routine, (), code.work, code.scratch_bytes)


def _on_ties(op: OnSpectrum, shape: Sizes, single: bool, _: int) -> Batched:
    n, routine = shape[-1], getattr(ties, op.name)
    if isinstance(op, ShareTies):
        return Batched(routine, (n, single, op.singular), 30 * n)
    return Batched(routine, (n, single), n * (2 * n + 30))


def _lanes(shape: Sizes) -> int:
    """How many matrices to take at once, or 0 if LAPACK is quicker.

    The iterations wait on square roots, so two vectors take little longer than one.
    """
    count, size, native = math.prod(shape[:-2]), math.prod(shape[-2:]), processor().lanes(64)
    if size > (_LARGEST_IN_LANES if count > 2 else _LARGEST_ALONE) ** 2:
        return 0
    return (
        2
        if count <= 2
        else native
        if count < 4 * native or size > _LARGEST_PAIRED**2
        else 2 * native
    )


def _in_lapack(
    routine: DenseRoutine,
    options: Sizes,
    work: int,
    shape: Sizes,
    workspace: Callable[[], tuple[Sizes, int]],
) -> Batched | None:
    if not lapack.is_found():
        return None
    sizes, words = workspace()
    has_threads = math.prod(shape[-2:]) > _LARGEST_SERIAL_LAPACK**2
    return Batched(
        routine, options + sizes, work, 8 * words, 1, 1 if has_threads else _MOST_CALLERS
    )


@cache
def _has_numpys_signs(plan: Batched, op: Operation, m: int, n: int) -> bool:
    """Whether a routine agrees with NumPy on some trials. It follows the reference LAPACK, but
    NumPy may have another, or one older than 3.10."""
    a = np.random.default_rng(0).normal(size=(_PROBES, plan.lanes, m, n))[
        : -(-_PROBES // plan.lanes)
    ]
    words = [ctypes.c_int64] * (4 + len(plan.options))
    run = ctypes.CFUNCTYPE(ctypes.c_int32, *words)(plan.routine.address(plan.lanes))
    scratch, given_up = np.empty(plan.scratch_bytes, np.int8), np.empty(plan.lanes, bool)
    for batch in a:
        found = [np.empty(of.shape) for of in op.infer(ArrayType(batch.shape, FLOAT))]
        table = np.array([x.ctypes.data for x in (batch, *found)], np.int64)
        run(table.ctypes.data, plan.lanes, scratch.ctypes.data, given_up.ctypes.data, *plan.options)
        pairs = zip(found, op.evaluate(np, batch))
        if any(np.any(abs(x - y)[~given_up] > 1e-6) for x, y in pairs):
            return False
    return True


_PLANS: dict[type, Callable[..., Batched | None]] = {
    **dict.fromkeys((Eigh, Svd, Relaxed), _spectral),
    Qr: _qr,
    **dict.fromkeys((Expm, ExpmFrechet, ComplexExpm), _expm),
    **dict.fromkeys((Tied, ShareTies, Untie, AcrossTies), _on_ties),
}
BATCHED = frozenset(_PLANS)
