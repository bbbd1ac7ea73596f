"""NumPy's own FFT, as C functions that machine code can call without Python or the GIL.

NumPy builds pocketfft into generalised ufuncs. Their module is private, so this is the one place
that names it. The fields of a ufunc and the signature of its loops are part of NumPy's C API.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np
from numpy.fft import _pocketfft_umath  # type: ignore[attr-defined]

from algrad.algebra.arraytype import DType
from algrad.compiler.llvm import cpython_abi, ir
from algrad.compiler.llvm.ir import I64, PTR, Operand, Register

_FUNCTIONS, _DATA = cpython_abi.HEADER + 16, cpython_abi.HEADER + 24  # in a `PyUFuncObject`


def transform(
    name: str,
    n: int,
    real: DType,
    pointers: Sequence[Register],
    sizes: Sequence[Operand],
    steps: Sequence[int],
) -> None:
    """Write a call of `np.fft`'s transform `name`, of `n` points, on a run of rows.

    The `pointers` are to the argument, a factor and the result. The `sizes` are the number of rows,
    and the lengths of an argument and a result. The `steps` are the bytes between rows for each
    pointer, and then those between the points of an argument and of a result.
    """
    if name == "rfft":
        name += "_n_odd" if n % 2 else "_n_even"
    ufunc: np.ufunc = getattr(_pocketfft_umath, name)
    which = [types[1] for types in ufunc.types].index(real.char)
    loop, data = (_entry(id(ufunc) + field, which) for field in (_FUNCTIONS, _DATA))
    f = pointers[0].function
    addresses, dimensions = f.alloca(PTR, 3), f.alloca(I64, 3)
    for i, (pointer, size) in enumerate(zip(pointers, sizes)):
        ir.store(addresses, pointer, i)
        ir.store(dimensions, f.index(size), i)
    f.call(loop, [addresses, dimensions, f.table(steps, I64), f.constant(data, PTR)])


def _entry(field: int, i: int) -> int:
    """Entry `i` of the table that a field points to, or 0 if there is no table."""
    table = ctypes.c_uint64.from_address(field).value
    return table and ctypes.c_uint64.from_address(table + 8 * i).value
