"""A program as one graph for `torch.compile`.

The graph is recorded by `make_fx`, and its loops and branches are the operators that `torch.export`
writes. PyTorch calls both of these prototypes, so all reliance on them is in this file.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from algrad.algebra.arraytype import Data, DType, count, dtype_of, is_inexact, shape_of
from algrad.algebra.operation import Args, Operation
from algrad.algebra.operations.indexing import Scatter
from algrad.algebra.operations.linalg.eig import Eig
from algrad.algebra.operations.linalg.eigh import Eigh
from algrad.algebra.operations.linalg.solving import Pinv
from algrad.algebra.operations.linalg.svd import Svd
from algrad.algebra.operations.products import ChainMatmul
from algrad.algebra.program import Program, Var, all_instructions, programs_in
from algrad.algebra.trees import Structure
from algrad.backends.devices.algebra import Device, is_on_host
from algrad.backends.devices.indexing import flat_indices, indexed_parts
from algrad.backends.devices.linalg import chain_with_vector, factorisations, zero_winning_matmul
from algrad.compiler.engines.engine import Engine, Region
from algrad.compiler.engines.executable import Entry, Executable
from algrad.control.scan import Scan

_OPERATORS = torch.ops.higher_order
_BACKEND = "inductor"


def _chain_matmul(g: Device, op: Operation, a: Data, b: Data) -> Data:
    """`torch.cond` reads its flag on the host, so the correction is made whether needed or not."""
    if not is_inexact(a):
        return a @ b
    if 1 in (a.ndim, b.ndim):
        return chain_with_vector(g, a, b)
    flags = torch.bfloat16 if _has_fast_bfloat16(g.device) else torch.float32
    return zero_winning_matmul(g, a, b, a @ b if a.is_complex() else None, flags)


def _has_fast_bfloat16(device: Data) -> bool:
    return bool(device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8)


def _scatter(g: Device, op: Scatter, x: Data, v: Data, *indices: Data) -> Data:
    if x.dtype == torch.bool or (not op.add and any(map(shape_of, indices))):
        return Device.rules[Scatter](g, op, x, v, *indices)  # in which the last write wins
    before, sizes, after = indexed_parts(x, op.axis, indices)
    places = flat_indices(g, op.axis, sizes, indices)
    v = v.broadcast_to((*before, *places.shape, *after)).reshape(*before, places.numel(), *after)
    # Inductor 2.13 writes into a broadcast array as if all its elements were one, so it is copied.
    (rows,) = _fresh([x.reshape(*before, count(sizes), *after)])
    write = rows.index_add if op.add else rows.index_copy
    return write(op.axis, places.reshape(-1), v).reshape(x.shape)


def _solve(a: Data, b: Data) -> tuple[Data, Data]:
    lu, pivots, info = torch.linalg.lu_factor_ex(a)
    return torch.linalg.lu_solve(lu, pivots, b), info != 0


def _cholesky(a: Data) -> tuple[Data, Data]:
    low, info = torch.linalg.cholesky_ex(a)
    return torch.where(info[..., None, None] == 0, low, np.nan), info != 0


def _after_checks(g: Engine, op: Operation, a: Data) -> Data:
    """These raise by themselves, which must not hide an earlier check that has failed."""
    return Device.rules[type(op)](g, op, torch.where(g.status == 0, a, 0))


def _fresh(xs: Args) -> tuple[Data, ...]:
    """A region's results may be no views of its arguments, and must keep their strides."""
    return tuple(x.clone(memory_format=torch.contiguous_format) for x in xs)


class Inductor(Engine):
    reading_errors = (GuardOnDataDependentSymNode,)
    rules = Device.rules | {
        **factorisations(_solve, _cholesky),
        **dict.fromkeys((Eig, Eigh, Svd, Pinv), _after_checks),
        ChainMatmul: _chain_matmul,
        Scatter: _scatter,
    }

    def __init__(self, device: Data, constants: Sequence[Data]) -> None:
        super().__init__(torch, device)
        # They go to the device now. Made while the graph is recorded, they would go on every call.
        self._constants = {id(x): Device.converted(self, x) for x in constants}

    def converted(self, x: Data, dtype: DType | None = None) -> Data:
        return super().converted(self._constants.get(id(x), x), dtype)

    def branch(self, test: Data, if_true: Region, if_false: Region, operands: Args) -> Args:
        sides = (lambda *xs: _fresh(if_true(*xs))), (lambda *xs: _fresh(if_false(*xs)))
        return list(_OPERATORS.cond(test, *sides, _fresh(operands)))

    def repeat(self, step: Region, first: Args, fixed: Args) -> Args:
        regions = (lambda going, *_: going.clone()), (lambda *xs: _fresh(step(*xs)))
        return list(_OPERATORS.while_loop(*regions, _fresh(first), _fresh(fixed)))

    def scan(self, op: Scan, step: Region, first: Args, xs: Args, fixed: Args) -> Args:
        n = len(first)

        def body(*state: Data) -> Args:
            return list(_fresh(step(*state[:n], *state[n + 1 :])))

        def ordered(arrays: Args) -> Args:
            return [x.flip(0) for x in arrays] if op.reverse else arrays

        rows = self.arange(op.length), *ordered(xs)  # the operator needs at least one sequence
        ys = _OPERATORS.scan(body, list(_fresh(first)), list(_fresh(rows)), _fresh(fixed))
        return *ys[:n], *ordered(ys[n:])


class Compiled(Executable):
    def __init__(self, program: Program, nest: Structure, inputs: Args, device: Data) -> None:
        super().__init__(program, nest)
        engine, self._host = Inductor(device, _constants(program)), Device(torch, device)
        record = make_fx(
            lambda *xs: _fresh(engine.staged(program, self.errors, *xs)),
            tracing_mode="fake",
            _allow_non_fake_inputs=True,
        )
        graph = record(*(x.detach() for x in map(self._host.converted, inputs)))
        self._aliases: list[int] | None = None
        # The meta device has no kernels to compile.
        backend = "aot_eager" if device.type == "meta" else _BACKEND
        self._function = torch.compile(
            graph.forward, fullgraph=True, dynamic=False, backend=backend
        )

    def run(self, *inputs: Data) -> Args:
        tensors = [self._host.converted(x) if is_on_host(x) else x for x in inputs]
        ys = list(self._function(*tensors))
        if self._aliases is None:  # which are the same on every call
            self._aliases = _aliases(tensors, ys)
        for i in self._aliases:
            ys[i] = ys[i].clone()
        return ys

    def read(self, x: Data) -> Data:
        return None if x.is_meta else x.item()


def _aliases(inputs: Args, outputs: Args) -> list[int]:
    """The outputs that share memory with an earlier tensor. Inductor merges equal results."""
    places = [x.untyped_storage().data_ptr() for x in (*inputs, *outputs)]
    return [i for i, at in enumerate(places[len(inputs) :]) if at in places[: len(inputs) + i]]


def _operands(program: Program) -> list[Data]:
    """Every variable and constant of a program, and of those nested in it."""
    steps = list(all_instructions(program))
    programs = [program, *(x for step in steps for x in programs_in(step.op).values())]
    ends = [x for each in programs for x in (*each.inputs, *each.outputs)]
    return ends + [x for step in steps for x in (*step.args, *step.results)]


def _constants(program: Program) -> list[Data]:
    return [x for x in _operands(program) if type(x) is np.ndarray and x.ndim]


def compiled(program: Program, nest: Structure, inputs: Args, _: Entry) -> Executable | None:
    """None if the device lacks a dtype of the program. A replay then computes on the host."""
    device = next(x.device for x in inputs if isinstance(x, torch.Tensor))
    arrays = (x for x in _operands(program) if type(x) is Var or shape_of(x))
    if any(map(Device(torch, device).lacks, set(map(dtype_of, arrays)))):
        return None
    return Compiled(program, nest, inputs, device)
