"""The arguments `mode`, `cval` and `output`, which all of `ndimage` shares."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, DType
from algrad.algebra.dispatch import is_value
from algrad.errors import ArgumentError, UnsupportedError
from algrad.numpy.operands import cast, operand
from algrad.numpy.registry import write_into
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Dim

# What `np.pad` calls each mode.
_PADDINGS = {
    **dict.fromkeys(["reflect", "grid-mirror"], "symmetric"),
    **dict.fromkeys(["wrap", "grid-wrap"], "wrap"),
    **dict.fromkeys(["constant", "grid-constant"], "constant"),
    **{"mirror": "reflect", "nearest": "edge"},
}


def padding_for(mode: str) -> str:
    if mode not in _PADDINGS:
        raise ArgumentError(f"mode is one of {', '.join(_PADDINGS)}, and not {mode!r}")
    return _PADDINGS[mode]


def extended(x: Data, axis: int, width: Dim, mode: str, cval: Data = 0) -> Data:
    """`x` with `width` more elements at each end of an axis."""
    widths = [(width, width) if i == axis else (0, 0) for i in range(x.ndim)]
    options = {"constant_values": cval} if padding_for(mode) == "constant" else {}
    return np.pad(x, widths, padding_for(mode), **options)  # type: ignore[call-overload]


def in_double_precision(x: Data, cval: Data) -> Data:
    """`x` in the precision in which `ndimage` computes."""
    if operand(cval).dtype.kind == "c" != x.dtype.kind:
        raise ArgumentError("cval is complex, but the input is real")
    return cast(x, complex if x.dtype.kind == "c" else float)


def _is_array(output: Data) -> bool:
    return is_value(output) or isinstance(output, np.ndarray)


def output_dtype(name: str, x: Data, output: Data, only_copies: bool = False) -> DType:
    """The dtype of the result. It may be an integer if the function `only_copies` elements."""
    dtype = x.dtype if output is None else output.dtype if _is_array(output) else np.dtype(output)
    if dtype.kind not in "fc" and not (only_copies and dtype == x.dtype):
        raise UnsupportedError(
            f"{name} would round its result to {dtype}, which has no derivative",
            "Pass output=float, or convert the input to floats.",
        )
    if x.dtype.kind == "c" != dtype.kind:
        raise ArgumentError(f"{name} of a complex input needs a complex output, not {dtype}")
    return dtype


def delivered(y: Data, dtype: DType, output: Data) -> Data:
    """The result, which is `output` itself if that is an array, and otherwise a new one."""
    if not _is_array(output):
        return np.copy(cast(y, dtype))
    unify(output.ndim, y.ndim, "output has {a} axes, but the result has {b}")
    for sizes in zip(output.shape, y.shape):
        unify(*sizes, "output has the size {a} where the result has {b}")
    return write_into(output, cast(y, dtype))
