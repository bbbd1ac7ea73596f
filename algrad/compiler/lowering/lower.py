"""Lowers operations on values to nodes on buffers.

A write, a loop or a branch reuses its target's buffer where nothing else needs the old contents.
The other rules are in `rules.py`. Whatever has no native form becomes a host callback to NumPy.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from algrad.algebra.arraytype import Data, DType, dtype_of, is_weak, shape_of
from algrad.algebra.indices import whole
from algrad.algebra.operation import Args, Elementwise
from algrad.algebra.operations import indexing
from algrad.algebra.operations.arithmetic import ADD
from algrad.algebra.program import Instruction, Program, Var
from algrad.compiler.emit.intrinsics import INTRINSICS, NATIVE, Copy, operand_dtypes
from algrad.compiler.lowering.branches import with_carry
from algrad.compiler.lowering.dataflow import Dataflow, Picks
from algrad.compiler.lowering.decompositions import BATCHED, lower_batched, plan_of
from algrad.compiler.lowering.linalg import DENSE, Factorisations, is_dense
from algrad.compiler.lowering.nodes import CallNode, HostCall, Routine
from algrad.compiler.lowering.rules import (
    FOURIER,
    RULES,
    VIEWS,
    new_array,
    sizes_of,
    with_axis_of_parts,
)
from algrad.compiler.lowering.views import ArrayBuffer, BufferView, memory_order
from algrad.compiler.passes.complex.operations import PARTS, Interleave, Part
from algrad.compiler.passes.scalars import group_scalars
from algrad.compiler.passes.tapes.operations import Pop, Push
from algrad.control.cond import Cond
from algrad.control.scan import Scan
from algrad.control.while_loop import WhileLoop

_MOST_UNGROUPED = 3000  # instructions of a loop's body, which is compiled whole up to about there


def lower(program: Program, carried: int = 0, is_nested: bool = False) -> Routine:
    """Lower a program. In a loop or branch, the first `carried` outputs overwrite their inputs."""
    is_short_body = is_nested and len(program.instructions) < _MOST_UNGROUPED
    return Lowering(
        program if is_short_body else group_scalars(program), carried, is_nested
    ).routine()


class Lowering(Dataflow):
    """Lowers one program. It tracks liveness, to tell when a buffer may be overwritten."""

    def __init__(self, program: Program, carried: int, is_nested: bool) -> None:
        super().__init__()
        self.program, self.is_nested = program, is_nested
        self.views: dict[Var, BufferView] = {}
        self.holders: dict[ArrayBuffer, dict[Var, None]] = defaultdict(dict)  # live variables
        self.dying: list[Var] = []  # the variables that the current instruction uses last
        self.factorisations = Factorisations(self)
        for slot, x in enumerate(program.inputs):
            self._assign(x, new_array(x, slot=slot, writable=slot < carried))
        self.carry = [self.views[x] for x in program.inputs[:carried]]

    def routine(self) -> Routine:
        for instruction, dying in zip(self.program.instructions, self.program.last_uses):
            self.dying = dying
            for x, view in zip(instruction.results, self._lowered(instruction)):
                self._assign(x, view)
            for x in self.dying:
                del self.holders[self.views.pop(x).buffer][x]
        outputs = [self.view(y) for y in self.program.outputs]
        slot = len(self.program.inputs)
        for view in outputs[len(self.carry) :]:
            free = view.is_whole and view.buffer.writable and view.buffer.slot is None
            (view if free else self.copy(view)).buffer.slot = slot
            slot += 1
        self._store_carry(outputs)
        return Routine(len(self.program.inputs), slot, self.nodes, len(self.carry))

    def _store_carry(self, outputs: list[BufferView]) -> None:
        buffers = {view.buffer for view in self.carry}
        moves = [
            (target, self.copy(value) if value.buffer in buffers else value)
            for target, value in zip(self.carry, outputs)
            if not (value.buffer is target.buffer and value.is_whole)
        ]
        for target, value in moves:
            if target.buffer.dtype in NATIVE:
                self.write(target, value)
            else:
                self.copy_through_numpy(value, target)

    def view(self, x: Data, dtype: DType | None = None) -> BufferView:
        """The view of a variable or constant. A Python number is made in any `dtype` given."""
        if type(x) is Var:
            return self.views[x]
        if dtype_of(x) in PARTS:
            return self.constant(np.stack([np.real(x), np.imag(x)], -1), PARTS[dtype_of(x)])
        return self.constant(x, dtype if dtype is not None and is_weak(x) else dtype_of(x))

    def _assign(self, x: Var, view: BufferView) -> None:
        self.views[x] = view
        self.holders[view.buffer][x] = None

    def _lowered(self, instruction: Instruction) -> list[BufferView]:
        op: Any = instruction.op
        found: BufferView | list[BufferView] | None = None
        if type(op) in VIEWS:
            op = with_axis_of_parts(op) if instruction.results[0].dtype in PARTS else op
            found = VIEWS[type(op)](self, op, self.view(instruction.args[0]))
        elif isinstance(op, Elementwise):
            found = self._elementwise(op, instruction.results[0], instruction.args)
        elif type(op) in _FOR_ANY_DTYPE or (
            type(op) in _RULES
            and all(dtype_of(x) in NATIVE for x in (*instruction.args, *instruction.results))
        ):
            found = _RULES[type(op)](self, op, instruction.results[0], *instruction.args)
        elif is_dense(op, instruction.args):
            args = [self.view(x) for x in instruction.args]
            found = self.factorisations.lower(self._host(instruction), args)
        elif plan := plan_of(op, instruction.args):
            args = [self.view(x) for x in instruction.args]
            found = lower_batched(self, plan, self._host(instruction), args)
        if found is None:
            self.call(host := self._host(instruction))
            return host.results
        return found if isinstance(found, list) else [found]

    def _host(self, instruction: Instruction) -> HostCall:
        operands = [self.views[x] for x in instruction.variables]
        call = HostCall([], instruction.op, operands, list(map(new_array, instruction.results)))
        call.args, call.several = instruction.args, instruction.several
        call.location = instruction.location
        call.complex = [x.dtype in PARTS for x in (*instruction.variables, *instruction.results)]
        return call

    def _elementwise(self, op: Elementwise, y: Var, args: Args) -> BufferView | None:
        dtypes = operand_dtypes(type(op), args, y.dtype)
        if dtypes is None or any(dtype_of(x) in PARTS for x in args):
            return None
        operands = []
        for x, dtype in zip(args, dtypes):
            operands.append(self.views[x] if type(x) is Var else self.view(x, dtype))
            if operands[-1].buffer.dtype not in NATIVE:
                return None
        if op is ADD and self.carry and (total := self._accumulate_in_place(y, *args)):
            return total
        shape = sizes_of(y)
        if len(shape) < 2 or not (order := memory_order(operands, shape)):
            return self.map(type(op), operands, shape, y.dtype, dtypes)
        # Work on transposed arrays goes through them in order, and gives a transposed result.
        operands = [view.broadcast(shape).permuted(order) for view in operands]
        result = self.map(type(op), operands, operands[0].shape, y.dtype, dtypes)
        return result.permuted(tuple(map(order.index, range(len(order)))))

    def _accumulate_in_place(self, y: Var, a: Data, b: Data) -> BufferView | None:
        """Add to a loop-carried sum in place, if `y = a + b` is one."""
        for x, following in zip(self.program.inputs[: len(self.carry)], self.program.outputs):
            if following is y and x is a and x.type == y.type and x.shape and x in self.dying:
                target = self._target(a, b)
                self.write(target, self.view(b, y.dtype), "add")
                return target
        return None

    def _gather(self, op: indexing.Gather, y: Var, x: Data, *indices: Data) -> BufferView:
        source, picks = self._indexed(self.view(x), op.axis, indices)
        return self.map(Copy, [source], source.shape, y.dtype, picks=picks)

    def _update(self, op: indexing.Update, y: Var, x: Data, v: Data) -> BufferView:
        target = self._target(x, v)
        self.write(target.sliced(op.index), self.view(v, y.dtype), "add" if op.add else None)
        return target

    def _scatter(
        self, op: indexing.Scatter, y: Var, x: Data, v: Data, *indices: Data
    ) -> BufferView:
        target = self._target(x, v, *indices)
        places, picks = self._indexed(target, op.axis, indices)
        self.write(places, self.view(v, y.dtype), "add" if op.add else None, picks)
        return target

    def _indexed(self, x: BufferView, axis: int, indices: Data) -> tuple[BufferView, Picks]:
        """A view of `x` in the shape of the indexed result, and the index arrays to apply."""
        stop, middle = axis + len(indices), np.broadcast_shapes(*map(sizes_of, indices))
        shape = x.shape[:axis] + middle + x.shape[stop:]
        strides = x.strides[:axis] + (0,) * len(middle) + x.strides[stop:]
        trailing = (None,) * len(x.shape[stop:])
        views = [self.view(i).sliced((*whole(shape_of(i)), *trailing)) for i in indices]
        return BufferView(x.buffer, shape, strides, x.offset), list(
            zip(views, x.strides[axis:], x.shape[axis:])
        )

    def _target(self, x: Data, *others: Data) -> BufferView:
        """A whole buffer with the contents of `x`, which nothing else will read."""
        view = self.view(x)
        if not (view.is_whole and view.buffer.writable):
            return self.copy(view)
        spent = x in self.dying and not any(other is x for other in others)
        holders = [holder for holder in self.holders[view.buffer] if not (spent and holder is x)]
        if sum(self.views[holder].size for holder in holders) >= view.size:
            return self.copy(view)
        for holder in holders:  # these are small parts of it, so copying them is cheaper
            del self.holders[view.buffer][holder]
            self._assign(holder, self.copy(self.views[holder]))
        return view

    def _scan(self, op: Scan, _: Var, *args: Data) -> list[BufferView]:
        n = op.carried
        return self._control(op, args[:n], args[n:], [lower(op.body, n, True)])

    def _while(self, op: WhileLoop, _: Var, *args: Data) -> list[BufferView]:
        n = len(op.body.outputs)
        routines = [lower(op.test, 0, True), lower(op.body, n, True)]
        return self._control(op, args[:n], args[n:], routines)

    def _cond(self, op: Cond, _: Var, *args: Data) -> list[BufferView]:
        op, carry, rest, order = with_carry(op, args)
        routines = [lower(branch, len(carry), True) for branch in (op.if_true, op.if_false)]
        results = self._control(op, carry, rest, routines)
        return [results[order.index(i)] for i in range(len(order))]

    def _control(
        self, op: Data, first: Args, rest: Args, routines: list[Routine]
    ) -> list[BufferView]:
        """A loop or branch that overwrites the `first` operands with its first results."""
        carry = [self._target(x, *first[:i], *first[i + 1 :], *rest) for i, x in enumerate(first)]
        operands = carry + [self.contiguous(self.view(x)) for x in rest]
        results = carry + list(map(new_array, op.infer()[len(carry) :]))
        self.call(CallNode([], op, operands, results, routines))
        return results


_RULES: dict[type, Callable[..., BufferView | list[BufferView] | None]] = {
    **RULES,
    indexing.Gather: Lowering._gather,
    indexing.Update: Lowering._update,
    indexing.Scatter: Lowering._scatter,
    Scan: Lowering._scan,
    WhileLoop: Lowering._while,
    Cond: Lowering._cond,
}
_FOR_ANY_DTYPE = frozenset({Push, Pop, Scan, WhileLoop, Cond, Part, Interleave, *FOURIER})
# The classes that have a rule here. A rule may still leave some dtypes or sizes to NumPy.
LOWERED = frozenset({*VIEWS, *_RULES, *INTRINSICS, *DENSE, *BATCHED})
