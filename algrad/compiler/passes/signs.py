"""Finds the calls of `eigh` and `svd` for which the signs of the vectors cannot affect any result.

That is so of `v * f(w) @ v.T`, of `u @ vh`, of a projector, and of their derivatives. Machine code
may then choose its own signs, which is several times quicker than getting LAPACK's.

The proof follows each sign through the program. Every vector gets a random 64-bit label, and an
element that the sign multiplies carries it. A product takes the exclusive or of its factors'
labels, and a sum needs all its terms to have the same. The signs are free if no label reaches a
result.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.operations import analytic, arithmetic, comparison, conversion, indexing, layout
from algrad.algebra.operations.linalg.ties import AcrossTies
from algrad.algebra.operations.products import Matmul
from algrad.algebra.operations.reductions import Sum
from algrad.algebra.program import Instruction, Program, Var
from algrad.backends.eval import NUMPY
from algrad.compiler.passes.builder import Builder, any_instruction
from algrad.compiler.passes.matrices import Relaxed, with_real_vectors

_MOST_LABELS = 2**24  # in one array; a longer proof is not worth its time
_PRODUCTS = arithmetic.Multiply, arithmetic.Chain
_QUOTIENTS = arithmetic.Divide, arithmetic.ChainDivide
_SUMS = arithmetic.Add, arithmetic.Subtract
_ODD = (
    *(arithmetic.Negative, comparison.Sign, analytic.Sin, analytic.Sinh, analytic.Tanh),
    *(conversion.Astype, conversion.Real, conversion.Imag, conversion.Conj),
)
_EVEN = (
    *(arithmetic.Square, comparison.Abs, comparison.Isnan, comparison.Isfinite),
    *(analytic.Cos, analytic.Cosh, analytic.Sech2),
)
_MOVES = indexing.Slice, layout.Permute, layout.Reshape, layout.Broadcast, layout.Concat


class _Signs(NamedTuple):
    """Two arrays that broadcast to a value's shape."""

    labels: Data
    is_void: Data  # whether an element is sure to be 0 or NaN, and so suits any label


class _SignMatters(Exception):
    """The proof has failed."""


def free_signs(program: Program) -> Program:
    """The program with each `eigh` and `svd` marked, if the signs of its vectors are free."""
    if any_instruction(program, with_real_vectors):
        return _Marker.rewrite(program)
    return program


class _Marker(Builder):
    @classmethod
    def rewrite(cls, program: Program) -> Program:
        program = super().rewrite(program)
        sources = {step.results[0]: step for step in program.instructions}
        for i, step in enumerate(program.instructions):
            if (op := with_real_vectors(step)) and _Proof(program, sources, i).holds():
                step.op = Relaxed(op, "signs")
        return program


class _Proof:
    """Follows the signs of the vectors that one instruction gives."""

    def __init__(self, program: Program, sources: dict[Var, Instruction], start: int) -> None:
        self._program, self._sources, self._start = program, sources, start
        self._values, *bases = program.instructions[start].results
        shape: Data = self._values.shape
        labels = np.random.default_rng(0).integers(1, 2**63, (*shape[:-1], 1, shape[-1]))
        # The rest of a full basis has more freedom than signs, so it may not be used at all.
        self._signs = {x: _Signs(labels, np.False_) if i < 2 else None for i, x in enumerate(bases)}

    def holds(self) -> bool:
        program = self._program
        try:
            for i in range(self._start, len(program.instructions)):
                step = program.instructions[i]
                if any(x in self._signs for x in step.variables):
                    found = _Signs(*map(_compressed, self._after(step)))
                    if np.any(found.labels) or np.any(found.is_void):
                        self._signs[step.results[0]] = found
                for x in program.last_uses[i]:
                    self._signs.pop(x, None)
                if not self._signs:
                    return True
            return all(_is_unsigned(self._of(y)) for y in self._signs)
        except _SignMatters:
            return False

    def _of(self, x: Data) -> _Signs:
        if type(x) is not Var:
            return _Signs(0, np.equal(x, 0) | np.not_equal(x, x))
        if x not in self._signs:
            return _Signs(0, np.bool_(self._is_void(x)))
        if (signs := self._signs[x]) is None:
            raise _SignMatters
        return signs

    def _is_void(self, x: Data) -> bool:
        if type(x) is not Var:
            return bool(np.all(self._of(x).is_void))
        step = self._sources.get(x)
        if step is None or type(step.op) not in (*_MOVES, comparison.Where):
            return False
        return all(map(self._is_void, step.args[type(step.op) is comparison.Where :]))

    def _after(self, step: Instruction) -> _Signs:
        op: Data = step.op
        kind, args, y = type(op), step.args, step.results[0]
        xs = list(map(self._of, args))
        _require(step.several or int(y.type.size) <= _MOST_LABELS)
        if kind in _PRODUCTS:
            return _product(*xs)
        if kind in _QUOTIENTS:
            return _Signs(xs[0].labels ^ xs[1].labels * ~xs[1].is_void, xs[0].is_void)
        if kind in _SUMS:
            return _merged(*xs)
        if kind in _ODD and y.dtype.kind in "fc":
            return xs[0]
        if kind is comparison.Where and _is_unsigned(xs[0]):
            return _merged(*xs[1:])
        if kind is Sum:
            total = _summed(_full_rank(xs[0], args[0]), op.axes)
            return total if op.keepdims else _Signs(*(np.squeeze(x, op.axes) for x in total))
        if isinstance(op, Matmul):
            return _matrix_product(*map(_full_rank, xs, args))
        if kind in _MOVES:
            return _moved(op, xs, list(map(shape_of, args)))
        if kind is indexing.Gather and not any(type(x) is Var for x in args[1:]):
            return _moved(op, xs[:1], [shape_of(args[0])], *args[1:])
        if kind is indexing.Update:
            base = _Signs(0, True) if op.add else xs[0]
            placed = _moved(replace(op, add=False), [base, xs[1]], list(map(shape_of, args)))
            return _merged(xs[0], placed) if op.add else placed
        if kind is AcrossTies and args[0] is self._values:
            return _Signs(0, True)  # it is 0 unless values tie, and then NumPy gives the vectors
        _require(kind in _EVEN or all(map(_is_unsigned, xs)))
        return _Signs(0, False)


def _require(condition: Data) -> None:
    if not np.all(condition):
        raise _SignMatters


def _is_unsigned(x: _Signs) -> bool:
    return bool(np.all((x.labels == 0) | x.is_void))


def _product(a: _Signs, b: _Signs) -> _Signs:
    _require(np.broadcast(*a, *b).size <= _MOST_LABELS)
    return _Signs(a.labels ^ b.labels, a.is_void | b.is_void)


def _merged(a: _Signs, b: _Signs) -> _Signs:
    _require((a.labels == b.labels) | a.is_void | b.is_void)
    return _Signs(np.where(a.is_void, b.labels, a.labels), a.is_void & b.is_void)


def _summed(x: _Signs, axes: tuple[int, ...]) -> _Signs:
    labels = np.max(np.where(x.is_void, 0, x.labels), axes, keepdims=True, initial=0)
    _require((x.labels == labels) | x.is_void)
    return _Signs(labels, np.all(x.is_void, axes, keepdims=True))


def _matrix_product(a: _Signs, b: _Signs) -> _Signs:
    is_row, is_column = a.labels.ndim == 1, b.labels.ndim == 1
    a = _Signs(*(np.atleast_2d(x)[..., None] for x in a))
    b = _Signs(*((x[:, None] if is_column else x)[..., None, :, :] for x in b))
    dropped = (-3,) * is_row + (-2,) + (-1,) * is_column
    return _Signs(*(np.squeeze(x, dropped) for x in _summed(_product(a, b), (-2,))))


def _moved(op: Data, xs: list[_Signs], shapes: Data, *indices: Data) -> _Signs:
    """The signs after an operation that only moves elements."""
    return _Signs(
        *(NUMPY.apply(op, *map(np.broadcast_to, arrays, shapes), *indices) for arrays in zip(*xs))
    )


def _full_rank(signs: _Signs, x: Data) -> _Signs:
    return _Signs(*(np.array(each, copy=None, ndmin=len(shape_of(x))) for each in signs))


def _compressed(x: Data) -> Data:
    """An array with each axis along which it is constant cut to one element."""
    x = np.asarray(x)
    for axis in range(x.ndim):
        first = x[(slice(None),) * axis + (slice(1),)]
        if x.strides[axis] == 0 or np.all(x == first):
            x = first
    return x
