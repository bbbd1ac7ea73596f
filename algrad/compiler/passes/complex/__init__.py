"""Splits complex arrays into real and imaginary parts, so that every later stage sees real ones.

Each split result is also interleaved again, for whatever needs it whole: the caller, an FFT or
NumPy. DCE removes the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from algrad.algebra.arraytype import (
    ArrayType,
    Data,
    DType,
    dtype_of,
    result_dtype,
    shape_of,
    type_of,
)
from algrad.algebra.operation import Args, Elementwise, Operation
from algrad.algebra.operations import arithmetic, indexing, layout
from algrad.algebra.operations.accumulations import CUMPROD, Cumprod, Cumsum, Prod
from algrad.algebra.operations.comparison import Where
from algrad.algebra.operations.conversion import AS_PYTHON, AsPython, Astype
from algrad.algebra.operations.fourier import Fft, Rfft
from algrad.algebra.operations.linalg.norm import Norm
from algrad.algebra.operations.linalg.solving import Inv, Solve
from algrad.algebra.operations.products import ChainMatmul, Matmul
from algrad.algebra.operations.reductions import Sum
from algrad.algebra.program import Instruction, Program, Var, eliminate_dead_code, programs_in
from algrad.backends.trace import traced
from algrad.compiler.passes.builder import any_instruction
from algrad.compiler.passes.complex import stockham
from algrad.compiler.passes.complex.formulas import FORMULAS, Pair
from algrad.compiler.passes.complex.operations import PARTS, Interleave, Part
from algrad.compiler.passes.simplify import LARGEST_UNROLLED_POWER, Simplifier
from algrad.compiler.passes.tapes.operations import Pop, Push
from algrad.control.checkpoint import Checkpoint
from algrad.control.cond import Cond
from algrad.control.scan import Scan
from algrad.control.while_loop import WhileLoop

_LARGEST_EMBEDDED = 64  # rows. The real form of a system takes twice the work of LAPACK's own.
_LAYOUTS = indexing.Slice, layout.Permute, layout.Reshape, layout.Broadcast


def split_complex(program: Program) -> Program:
    """The program with its complex arithmetic, loops and products done on real parts."""

    def may_apply(x: Instruction) -> bool:
        return isinstance(x.op, Fft) or any(map(_is_complex, (*x.args, *x.results)))

    if not any_instruction(program, may_apply):
        return program
    splitter = _Splitter()
    splitter.is_nested = False
    outputs = splitter.inline(program, program.inputs)
    return eliminate_dead_code(Program(program.inputs, splitter.instructions, outputs))


def _is_complex(x: Data) -> bool:
    return dtype_of(x) in PARTS


@cache
def _formula(kind: type, count: int, dtype: DType) -> Program:
    def flat(*xs: Data) -> Args:
        y = FORMULAS[kind](*map(Pair, xs[::2], xs[1::2]))
        return y if type(y) is Pair else [y]

    program = eliminate_dead_code(traced(flat, [ArrayType((), dtype)] * 2 * count)[0])
    for instruction in program.instructions:
        instruction.location = None
    return program


class _Splitter(Simplifier):
    is_nested = True  # in the body of a loop or branch

    def apply(self, op: Operation, *args: Data) -> Data:
        rule = _RULES.get(type(op))
        if rule is not None:
            of = self.infer(op, args)
            dtypes = [dtype_of(x) for x in (*args, *(of if type(of) is tuple else [of]))]
            is_extended = any(x.kind == "c" and x not in PARTS for x in dtypes)
            is_due = isinstance(op, Fft) or any(x in PARTS for x in dtypes)
            if is_due and not is_extended and (y := rule(self, op, of, *args)) is not None:
                return y
        return super().apply(op, *args)

    def parts(self, x: Data, dtype: DType) -> Pair:
        """The parts of a real or complex `x`, in the precision of the complex `dtype`."""
        if not _is_complex(x):
            return Pair(self.astype(x, PARTS[dtype]), self.full(shape_of(x), 0, PARTS[dtype]))
        whole = self.made_by(x, Interleave)
        found = whole.args if whole else [self.apply(Part(i), x) for i in (False, True)]
        return Pair(*(self.astype(part, PARTS[dtype]) for part in found))

    def whole(self, parts: Args, of: ArrayType) -> Data:
        parts = [self.broadcast_to(self.astype(x, PARTS[of.dtype]), of.shape) for x in parts]
        return self.apply(Interleave(of.weak), *parts)

    # Elementwise operations

    def _elementwise_parts(self, op: Elementwise, of: ArrayType, *args: Data) -> Data:
        dtype = result_dtype(*args)
        if type(op) is arithmetic.Pow and (y := self._constant_power(of, *args)) is not None:
            return y
        if type(op) in (arithmetic.Chain, arithmetic.ChainDivide):
            a, b = args if type(op) is not arithmetic.Chain or _is_complex(args[0]) else args[::-1]
            if not _is_complex(b):  # a derivative never chooses a branch by the sign of a zero
                b = self.astype(b, PARTS[dtype])
                return self.whole([self.apply(op, x, b) for x in self.parts(a, dtype)], of)
        operands = [part for x in args for part in self.parts(x, dtype)]
        kind: type = type(op)
        ys = self.inline(_formula(kind, len(args), PARTS[dtype]), operands)
        if _is_complex(of):
            return self.whole(ys, of)
        y = self.broadcast_to(ys[0], of.shape)
        return self.apply(AS_PYTHON, y) if of.weak else y

    def _constant_power(self, of: ArrayType, z: Data, p: Data) -> Data:
        """NumPy too multiplies for a whole power."""
        if type(p) is Var or shape_of(p) or p.imag or of.weak:
            return None
        z, n = self.astype(z, of.dtype), abs(p.real)
        if p == 0.5:
            return self.sqrt(z)
        if n not in range(1, LARGEST_UNROLLED_POWER + 1):
            return None
        y = z
        for bit in bin(int(n))[3:]:
            y = self.multiply(self.square(y), z) if bit == "1" else self.square(y)
        return self.reciprocal(y) if p.real < 0 else y

    def _converted(self, op: Elementwise, of: ArrayType, x: Data) -> Data:
        if _is_complex(of):
            return self.whole(self.parts(x, of.dtype), of)
        if of.dtype.kind == "b":
            return self.not_equal(x, 0)
        return self.astype(self.parts(x, dtype_of(x)).re, of.dtype)

    # Operations that are linear over the reals

    def _on_each_part(self, op: Operation, of: ArrayType, *args: Data, data: slice) -> Data:
        """`data` picks the arguments that hold numbers. The others are conditions or indices."""
        if not _is_complex(of) or any(map(_is_complex, args[: data.start or 0])):
            return None
        if type(op) in _LAYOUTS and type(args[0]) is Var and not self.made_by(args[0], Interleave):
            return None  # a view of the whole array, which an FFT can take as it is
        operands, parts = list(args), []
        for each in zip(*(self.parts(x, of.dtype) for x in args[data])):
            operands[data] = each
            parts.append(self.apply(op, *operands))
        return self.whole(parts, of)

    def _fourier(self, op: Fft, of: ArrayType, x: Data) -> Data:
        """Its argument is converted here, where that can be fused."""
        dtype = np.result_type(of.dtype, 1j)
        if dtype not in PARTS:
            return None
        if self.is_nested and stockham.suits(op, x):
            return stockham.transformed(self, op, self.astype(x, dtype))
        return self.record(op, [self.astype(x, PARTS[dtype] if type(op) is Rfft else dtype)])

    # Products and solves

    def _matmul(self, op: Matmul, of: ArrayType, *args: Data) -> Data:
        (a, b), times = (self.parts(x, of.dtype) for x in args), partial(self.apply, op)
        if not _is_complex(args[0]):
            return self.whole([times(a.re, part) for part in b], of)
        if not _is_complex(args[1]):
            return self.whole([times(part, b.re) for part in a], of)
        re = self.subtract(times(a.re, b.re), times(a.im, b.im))
        return self.whole([re, self.add(times(a.re, b.im), times(a.im, b.re))], of)

    def _solve(self, op: Solve | Inv, of: ArrayType, a: Data, b: Data = None) -> Data:
        """`[[A, -B], [B, A]]` acts on stacked parts as `A + iB` does on complex numbers."""
        n = int(shape_of(a)[-1])
        if not 0 < n <= _LARGEST_EMBEDDED:
            return None
        re, im = self.parts(a, of.dtype)
        rows = self.concat([re, self.negative(im)], -1), self.concat([im, re], -1)
        right = self.concat(self.parts(np.eye(n) if b is None else b, of.dtype), -2)
        x = self.apply(op if isinstance(op, Solve) else Solve(), self.concat(rows, -2), right)
        halves = slice(n), slice(n, None)
        return self.whole([self.getitem(x, (..., half, slice(None))) for half in halves], of)

    def _norm(self, op: Norm, of: ArrayType, z: Data) -> Data:
        return self.apply(op, self.abs(z))

    def _cumprod(self, op: Cumprod, of: ArrayType, z: Data) -> Data:
        """A scan along the axis, whose pass is vector code across the others."""
        if shape_of(z)[-1] < 2:
            return z
        row = ArrayType(of.shape[:-1], of.dtype)
        body = traced(lambda total, x: [total * x] * 2, [row, row])[0]
        first, rest = (self.getitem(z, (..., key)) for key in (0, slice(1, None)))
        scan = Scan(body, 1, 1, of.shape[-1] - 1)
        later = self.moveaxis(self.apply(scan, first, self.moveaxis(rest, -1, 0))[1], 0, -1)
        return self.concat([self.expand_dims(first, -1), later], -1)

    def _prod(self, op: Prod, of: ArrayType, z: Data) -> Data:
        if 0 in shape_of(z):
            return None
        running = self.apply(CUMPROD, op.as_rows(self, z)[0])
        return self.reshape(self.getitem(running, (..., -1)), of.shape)

    # Loops, branches and tapes take and give two arrays for each complex one

    def _flat(self, xs: Args) -> list[Data]:
        return [y for x in xs for y in (self.parts(x, dtype_of(x)) if _is_complex(x) else [x])]

    def _nested(self, flat: Args, types: Sequence[ArrayType]) -> tuple[Data, ...]:
        rest = iter(flat)
        return tuple(
            self.whole([next(rest), next(rest)], of) if _is_complex(of) else next(rest)
            for of in types
        )

    @classmethod
    def _on_parts(cls, program: Program) -> Program:
        builder, types = cls(), [x.type for x in program.inputs]
        inputs = list(map(Var, _part_types(types)))
        outputs = builder._flat(builder.inline(program, builder._nested(inputs, types)))
        return eliminate_dead_code(Program(inputs, builder.instructions, outputs))

    def _control(self, op: Data, of: tuple[ArrayType, ...], *args: Data) -> Data:
        changes: dict[str, Data] = {k: self._on_parts(x) for k, x in programs_in(op).items()}
        if type(op) is Scan:
            types, n = list(map(type_of, args)), op.carried
            changes["carried"] = len(_part_types(types[:n]))
            changes["sequences"] = len(_part_types(types[n : n + op.sequences]))
        return self._nested(self.emit(replace(op, **changes), self._flat(args)), of)

    def _push(self, op: Push, of: ArrayType, *args: Data) -> Data:
        return self.emit(op, self._flat(args))

    def _pop(self, op: Pop, of: tuple[ArrayType, ...], height: Data) -> Data:
        return self._nested(self.emit(replace(op, types=_part_types(op.types)), [height]), of)


def _part_types(types: Sequence[ArrayType]) -> list[ArrayType]:
    return [
        part
        for of in types
        for part in ([ArrayType(of.shape, PARTS[of.dtype])] * 2 if _is_complex(of) else [of])
    ]


def _linear(start: int | None, stop: int | None) -> Callable[..., Data]:
    return partial(_Splitter._on_each_part, data=slice(start, stop))


_RULES: dict[type, Callable[..., Data]] = {
    **dict.fromkeys(FORMULAS, _Splitter._elementwise_parts),
    **dict.fromkeys([Astype, AsPython], _Splitter._converted),
    **dict.fromkeys([*_LAYOUTS, Sum, Cumsum, indexing.Gather], _linear(0, 1)),
    **dict.fromkeys([indexing.Update, indexing.Scatter], _linear(0, 2)),
    layout.Concat: _linear(0, None),
    Where: _linear(1, None),
    **dict.fromkeys([Fft, *Fft.__subclasses__()], _Splitter._fourier),
    **dict.fromkeys([Matmul, ChainMatmul], _Splitter._matmul),
    **dict.fromkeys([Solve, Inv], _Splitter._solve),
    Norm: _Splitter._norm,
    Cumprod: _Splitter._cumprod,
    Prod: _Splitter._prod,
    **dict.fromkeys([Scan, WhileLoop, Cond, Checkpoint], _Splitter._control),
    Push: _Splitter._push,
    Pop: _Splitter._pop,
}
