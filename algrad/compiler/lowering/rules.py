"""Lowers the operations that only make views or new buffers, and so need nothing of liveness."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.indices import Span, whole
from algrad.algebra.operations import accumulations, indexing, layout, products, reductions
from algrad.algebra.operations.arithmetic import Chain, Multiply
from algrad.algebra.operations.fourier import Fft, Rfft
from algrad.algebra.operations.guard import Guard
from algrad.algebra.program import Var
from algrad.compiler.emit.intrinsics import NATIVE, SCAN_STEPS, operand_dtypes
from algrad.compiler.llvm.products import worth_blas
from algrad.compiler.lowering.nodes import CallNode
from algrad.compiler.lowering.views import BufferView, Sizes, memory_order, new_view
from algrad.compiler.passes.complex.operations import PARTS, Interleave, Part
from algrad.compiler.passes.pads import Pad
from algrad.compiler.passes.panels import PanelProduct
from algrad.compiler.passes.scalars import Scalars
from algrad.compiler.passes.tapes.operations import Pop, Push

if TYPE_CHECKING:
    from algrad.compiler.lowering.lower import Lowering

_MOST_FUSED_PRODUCTS = 512  # multiplications in a matrix product that a loop's body has inline


def _reduction(flow: Lowering, op: reductions.Reduction, y: Var, x: Data) -> BufferView | None:
    return flow.reduce(_COMBINES[type(op)], flow.view(x), op.axes, y.dtype).reshaped(sizes_of(y))


def _concat(flow: Lowering, op: layout.Concat, y: Var, *xs: Data) -> BufferView:
    result, index, start = new_view(y.dtype, sizes_of(y)), list(whole(y.shape)), 0
    for x in xs:
        index[op.axis] = Span(start, 1, sizes_of(x)[op.axis])
        flow.write(result.sliced(index), flow.view(x), disjoint=True)
        start += sizes_of(x)[op.axis]
    return result


def _matmul(flow: Lowering, op: products.Matmul, y: Var, *args: Data) -> BufferView | None:
    if y.dtype.kind != "f":
        return None
    a, b = (flow.view(x) for x in args)
    a = a if len(a.shape) > 1 else a.sliced((None, *whole(a.shape)))
    b = b if len(b.shape) > 1 else b.sliced((*whole(b.shape), None))
    batch, (m, k), n = (
        np.broadcast_shapes(a.shape[:-2], b.shape[:-2]),
        a.shape[-2:],
        b.shape[-1],
    )
    if worth_blas(y.dtype, batch, m, n, k):
        return None
    a, b = (flow.typed(x, y.dtype) for x in (a, b))
    if flow.is_nested and 0 < math.prod(batch) * m * n * k <= _MOST_FUSED_PRODUCTS:
        kind = Chain if isinstance(op, products.ChainMatmul) else Multiply
        rows = a.sliced((*whole(a.shape), None))
        columns = b.sliced((*whole(b.shape[:-2]), None, *whole(b.shape[-2:])))
        terms = flow.map(kind, [rows, columns], (*batch, m, k, n), y.dtype)
        return flow.reduce("add", terms, (len(batch) + 1,), y.dtype).reshaped(sizes_of(y))
    result = new_view(y.dtype, (*batch, m, n))
    flow.call(
        CallNode([], op, [a.broadcast((*batch, m, k)), b.broadcast((*batch, k, n))], [result])
    )
    return result.reshaped(sizes_of(y))


def _panel_product(flow: Lowering, op: PanelProduct, y: Var, a: Data, b: Data) -> BufferView:
    (panels, k, width), (m, n) = sizes_of(b), sizes_of(y)
    result = new_view(y.dtype, (m, n))
    strips = BufferView(result.buffer, (panels, m, width), (width, n, 1))
    operands = [flow.view(a).broadcast((panels, m, k)), flow.view(b)]
    flow.call(CallNode([], op.product, operands, [strips]))
    return result


def _prefix_scan(
    flow: Lowering, op: accumulations.AlongLastAxis, y: Var, *args: Data
) -> BufferView | None:
    shape = sizes_of(y)
    if 0 in shape or not operand_dtypes(SCAN_STEPS[type(op)], args, y.dtype):
        return None
    # The result is laid out as its argument is, wherever that puts the last axis.
    views = [flow.view(x) for x in args]
    order = memory_order(views[-1:], shape) or tuple(range(len(shape)))
    result = new_view(y.dtype, views[-1].permuted(order).shape)
    axis = order.index(len(shape) - 1)
    sizes = math.prod(result.shape[:axis]), shape[-1], math.prod(result.shape[axis + 1 :])

    def as_rows(x: BufferView) -> BufferView:
        fitting = x.reshaped(sizes) if x.buffer.dtype == y.dtype else None
        if fitting is None:
            return as_rows(flow.copy(x, y.dtype))
        return fitting.permuted((0, 2, 1) if sizes[2] > 1 else (2, 0, 1))

    flow.call(CallNode([], op, [as_rows(x.permuted(order)) for x in views], [as_rows(result)]))
    return result.permuted(tuple(map(order.index, range(len(order)))))


def _interleave(flow: Lowering, op: Interleave, y: Var, *parts: Data) -> BufferView:
    views = [flow.view(x) for x in parts]
    order = memory_order(views, sizes_of(y)) or tuple(range(len(y.shape)))
    result = new_view(PARTS[y.dtype], (*views[0].permuted(order).shape, 2))
    for i, view in enumerate(views):
        flow.write(_part(result, i), view.permuted(order), disjoint=True)
    return result.permuted((*map(order.index, range(len(order))), len(order)))


def _fourier(flow: Lowering, op: Fft, y: Var, x: Data) -> BufferView | None:
    """The result is laid out as the argument is, so no axis is ever transposed in memory."""
    real, source = PARTS.get(y.dtype, y.dtype), flow.view(x)
    if real not in NATIVE or source.buffer.dtype != real or 0 in (*shape_of(x), *y.shape):
        return None
    if (dtype_of(x) in PARTS) == (type(op) is Rfft):  # `split_complex` converts it otherwise
        return None
    if dtype_of(x) not in PARTS:
        source = source.sliced((*whole(source.shape), None))
    last, shape = len(y.shape), (*sizes_of(y), 1 + (y.dtype in PARTS))
    order = memory_order([_part(source, 0)], sizes_of(x)) or tuple(range(last))
    result = new_view(real, tuple(shape[axis] for axis in (*order, last)))
    result = result.permuted((*map(order.index, range(last)), last))
    by_rows = (*(axis for axis in order if axis != last - 1), last - 1, last)
    flow.call(CallNode([], op, [source.permuted(by_rows)], [result.permuted(by_rows)]))
    return result if y.dtype in PARTS else _part(result, 0)


def _guard(flow: Lowering, op: Guard, y: Var, holds: Data) -> BufferView:
    flow.call(CallNode([], op, [flow.view(holds)], []))
    return flow.constant(True, y.dtype)


def _scalars(flow: Lowering, op: Scalars, _: Var, *args: Data) -> list[BufferView]:
    results = [new_view(y.dtype, ()) for y in op.body.outputs]
    flow.call(CallNode([], op, [flow.view(x) for x in args], results))
    return results


def _push(flow: Lowering, op: Push, y: Var, *args: Data) -> BufferView:
    operands, height = [flow.contiguous(flow.view(x)) for x in args], new_view(y.dtype, ())
    flow.call(CallNode([], op, operands, [height]))
    return height


def _pop(flow: Lowering, op: Pop, y: Var, height: Data) -> list[BufferView]:
    results = list(map(new_array, op.infer(y.type)))
    flow.call(CallNode([], op, [flow.view(height)], results))
    return results


def sizes_of(x: Data) -> Sizes:
    """A shape, which under `jit` holds only integers."""
    return shape_of(x)  # type: ignore[return-value]


def new_array(of: Data, **options: Data) -> BufferView:
    """Room for a value of this type. A complex one is real, with a last axis for its two parts."""
    if of.dtype in PARTS:
        return new_view(PARTS[of.dtype], (*of.shape, 2), **options)
    return new_view(of.dtype, of.shape, **options)


def _part(z: BufferView, i: int) -> BufferView:
    return z.sliced((*whole(z.shape[:-1]), i))


def with_axis_of_parts(op: Data) -> Data:
    if type(op) is indexing.Slice:
        return indexing.Slice((*op.index, Span(0, 1, 2)))
    if type(op) is layout.Permute:
        return layout.Permute((*op.axes, len(op.axes)))
    return type(op)((*op.shape, 2))


_COMBINES = {
    reductions.Sum: "add",
    reductions.Max: "max",
    reductions.Min: "min",
    reductions.Any: "or",
    reductions.All: "and",
}


VIEWS: dict[type, Callable[[Lowering, Any, BufferView], BufferView | None]] = {
    indexing.Slice: lambda flow, op, x: x.sliced(op.index),
    layout.Permute: lambda flow, op, x: x.permuted(op.axes),
    layout.Broadcast: lambda flow, op, x: x.broadcast(op.shape),
    layout.Reshape: lambda flow, op, x: x.reshaped(op.shape) or flow.copy(x).reshaped(op.shape),
}


FOURIER: list[type] = [Fft, *Fft.__subclasses__()]
RULES: dict[type, Callable[..., BufferView | list[BufferView] | None]] = {
    **dict.fromkeys(_COMBINES, _reduction),
    layout.Concat: _concat,
    Pad: lambda flow, op, y, x: flow.pad(flow.view(x), op.index, op.shape),
    products.Matmul: _matmul,
    products.ChainMatmul: _matmul,
    PanelProduct: _panel_product,
    **dict.fromkeys(SCAN_STEPS, _prefix_scan),
    Part: lambda flow, op, y, z: _part(flow.view(z), int(op.is_imaginary)),
    Interleave: _interleave,
    **dict.fromkeys(FOURIER, _fourier),
    Guard: _guard,
    Push: _push,
    Pop: _pop,
    Scalars: _scalars,
}
