"""Inlining, constant folding, algebraic simplification and strength reduction.

Every rule keeps NaN, infinities and the chain rule's zero. The other passes emit their instructions
through a `Simplifier` too, so that what they make is folded at once.
"""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, count, dtype_of, is_weak, shape_of, type_of
from algrad.algebra.buffers import same_bits
from algrad.algebra.indices import Basic, Span, selected_shape
from algrad.algebra.operation import Args, Elementwise, Operation, is_builtin
from algrad.algebra.operations.arithmetic import CHAIN, CHAIN_DIVIDE, DIVIDE, MULTIPLY, POW
from algrad.algebra.operations.conversion import STOP_GRADIENT, WITH_SLOPE_OF, Astype
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.indexing import Slice, Update
from algrad.algebra.operations.layout import Broadcast, Permute, Reshape
from algrad.algebra.program import Program, Var
from algrad.backends.eval import NUMPY
from algrad.compiler.passes.builder import Builder
from algrad.control.custom import Custom
from algrad.shapes.sizes import Shape

LARGEST_UNROLLED_POWER = 16
_LARGEST_FOLDED = 1024  # elements by which folding may enlarge a constant

_MOST_TILES = 8
_WITH_RULES = CHAIN, CHAIN_DIVIDE, DIVIDE, MULTIPLY, POW


def simplify(program: Program) -> Program:
    """The program with custom rules inlined, constants folded, and no repeated or dead work."""
    return Simplifier.rewrite(program)


class Simplifier(Builder):
    """A builder that simplifies each instruction as it is emitted."""

    def apply(self, op: Operation, *args: Data) -> Data:
        if op is STOP_GRADIENT:
            return args[0]
        if op is WITH_SLOPE_OF:
            return op.expand(self, *args)
        if type(op) is Guard:
            always = type(args[0]) is not Var and args[0]
            return np.True_ if always else self.record(op, args)
        if not is_builtin(op):
            return self.record(op, args)
        if isinstance(op, Elementwise):
            result = self._elementwise(op, args)
        elif isinstance(op, Custom):
            assert op.program is not None
            result = tuple(self.inline(op.program, args))
        else:
            result = self._structural(op, args)
        return self.record(op, args) if result is None else result

    def _folded(self, op: Operation, args: Args) -> Data:
        if any(type(x) is Var for x in args) or not all(map(_is_numpy, args)):
            return None
        of = self.infer(op, args)
        if args and (type(of) is tuple or of.size > max(map(np.size, args)) + _LARGEST_FOLDED):
            return None
        with np.errstate(all="ignore"):
            return NUMPY.apply(op, *args)

    def _elementwise(self, op: Operation, args: Args) -> Data:
        constants = arrays = 0
        for x in args:
            arrays += bool(getattr(x, "shape", None))
            if arrays and self._unbroadcast(x) is not x:
                # Moving the broadcast after the operation computes each distinct element once.
                y = self.apply(op, *map(self._unbroadcast, args))
                return self.broadcast_to(y, self.infer(op, args).shape)
            constants += type(x) is not Var
        if constants == len(args):
            return self._folded(op, args)
        if type(op) is Astype and args[0].dtype == op.dtype and not args[0].weak:
            return args[0]
        if arrays and (layout := self.common_layout(args)):
            # Done before the reshape or transpose, it can join the loop that made its arguments.
            sources = [self.definitions[x].args[0] if shape_of(x) else x for x in args]
            return self.apply(layout, self.apply(op, *sources))
        if not constants or op not in _WITH_RULES:
            return None
        of = self.infer(op, args)
        result = None if of.weak or of.dtype.kind != "f" else self._with_constant(op, args, of)
        return None if result is None else self._as(result, of)

    def common_layout(self, args: Args) -> Operation | None:
        """The one reshape or transpose that made each of these arrays, from arrays of one shape."""
        found = set()
        for x in args:
            if getattr(x, "shape", None):
                instruction = self.made_by(x, Operation)
                if instruction is None or type(instruction.op) not in (Reshape, Permute):
                    return None
                found.add((instruction.op, shape_of(instruction.args[0])))
        op, source = found.pop() if len(found) == 1 else (None, ())
        return op if source else None

    def _with_constant(self, op: Operation, args: Args, of: ArrayType) -> Data:
        a, b = args
        if op in (CHAIN, MULTIPLY):
            x, constant = (a, b) if type(a) is Var else (b, a)
            number = _number(constant, of)
            if number == 1:
                return x
            if op is CHAIN and number == 0:
                return of.dtype.type(0)
            if op is CHAIN and _is_finite_nonzero(constant, of):
                return self.multiply(a, b)
        elif op is CHAIN_DIVIDE and (_is_finite_nonzero(b, of) or _is_finite_nonzero(a, of)):
            return self.divide(a, b)
        elif op is DIVIDE and (number := _number(b, of)):
            if abs(math.frexp(number)[0]) == 0.5 and 1e-30 < abs(number) < 1e30:
                return self.multiply(a, of.dtype.type(1 / number))
        elif op is POW and (number := _number(b, of)) is not None:
            return self._power(self.astype(a, of.dtype), number)
        elif op is POW and type(b) is np.ndarray and b.size <= _LARGEST_FOLDED:
            return self._powers(self.astype(a, of.dtype), b)
        return None

    def _powers(self, x: Data, exponents: Data) -> Data:
        """Small whole powers, as of `np.vander`. Each bit of an exponent picks a factor."""
        sizes = abs(exponents.astype(float))
        if not np.isin(sizes, range(LARGEST_UNROLLED_POWER + 1)).all():
            return None
        x = self.where(exponents < 0, self.divide(1, x), x) if (exponents < 0).any() else x
        y = dtype_of(x).type(1)
        for bit in range(int(sizes.max(initial=0)).bit_length()):
            y = self.multiply(y, self.where(sizes.astype(int) >> bit & 1 == 1, x, 1))
            x = self.multiply(x, x)
        return y

    def _power(self, x: Data, exponent: float) -> Data:
        """A whole or half-integer power by multiplications."""
        if abs(exponent) > LARGEST_UNROLLED_POWER or not (2 * exponent).is_integer():
            return None
        if exponent == 0:
            return dtype_of(x).type(1)
        if exponent == 0.5:
            return self.sqrt(x)  # as NumPy's ** does
        factors = []
        if not exponent.is_integer():
            x = self.where(self.equal(x, -math.inf), math.inf, self.add(x, 0.0))  # as C's pow
            root = self.sqrt(x)  # before dividing, since 1 / x overflows for a subnormal x
            factors.append(self.divide(1, root) if exponent < 0 else root)
        x = self.divide(1, x) if exponent < 0 else x
        for bit in reversed(bin(int(abs(exponent)))[2:]):
            if bit == "1":
                factors.append(x)
            x = self.multiply(x, x)
        return reduce(self.multiply, factors)

    def _structural(self, op: Operation, args: Args) -> Data:
        if isinstance(op, Broadcast):
            source = self._unbroadcast(args[0])
            return None if source is args[0] else self.broadcast_to(source, op.shape)
        if type(op) is Permute and (inner := self.made_by(args[0], Permute)):
            first: Data = inner.op
            return self.permute_dims(inner.args[0], tuple(first.axes[i] for i in op.axes))
        if type(op) is Update and op.add and (joined := self._tiled(op, *args)) is not None:
            return joined
        if isinstance(op, Reshape | Permute | Slice) and shape_of(args[0]):
            if not shape_of(source := self._unbroadcast(args[0])):
                return self.broadcast_to(source, self.infer(op, args).shape)
        elif isinstance(op, Update) and _takes_all(op.index, shape_of(args[0])):
            x, of = args[0], self.infer(op, args)
            v = self.reshape(self.broadcast_to(args[1], selected_shape(op.index)), of.shape)
            adds = op.add and _number(self._unbroadcast(x), of) != 0
            return self._as(self.add(x, v) if adds else v, of)
        return self._folded(op, args)

    def _tiled(self, op: Update, x: Data, v: Data) -> Data:
        """Zeros to which each of a few blocks is added once, as the concatenation of the blocks.

        That is the gradient of an array that was split, and its blocks can then share a loop.
        """
        shape = shape_of(x)
        blocks: list[tuple[Data, Data]] = [(op.index, v)]
        while len(blocks) < _MOST_TILES and (step := self.made_by(x, Update)):
            before: Data = step.op
            if not before.add:
                return None
            x = step.args[0]
            blocks.append((before.index, step.args[1]))
        indices: Data = [index for index, _ in blocks]
        if len(blocks) < 2 or not all(type(e) is Span and e.step == 1 for i in indices for e in i):
            return None
        cut = {k for index in indices for k, e in enumerate(index) if e.length != shape[k]}
        if len(cut) != 1 or _number(self._unbroadcast(x), type_of(x)) != 0:
            return None
        (axis,) = cut
        blocks.sort(key=lambda block: block[0][axis].start)
        spans = [index[axis] for index, _ in blocks]
        if [*(e.start for e in spans), shape[axis]] != [0, *(e.start + e.length for e in spans)]:
            return None
        parts = [self._as(v, ArrayType(selected_shape(i), dtype_of(x))) for i, v in blocks]
        return self.concat(parts, axis)

    def _unbroadcast(self, x: Data) -> Data:
        """What `x` repeats, or `x` itself."""
        if type(x) is Var:
            if x.shape and (instruction := self.made_by(x, Broadcast)):
                source = instruction.args[0]
                return self.astype(source, x.dtype) if is_weak(source) else source
        elif type(x) is np.ndarray and x.size and x.ndim:
            first = x[(0,) * x.ndim]
            if first == x[(-1,) * x.ndim] and same_bits(x, np.broadcast_to(first, x.shape)):
                return first
        return x

    def _as(self, x: Data, of: ArrayType) -> Data:
        if type(x) is Var and x.type == of:
            return x
        return self.broadcast_to(self.astype(x, of.dtype), of.shape)


def _takes_all(index: Basic, shape: Shape) -> bool:
    """Whether an index selects every element, in their order."""
    forward = all(entry.step > 0 for entry in index if isinstance(entry, Span))
    return forward and count(selected_shape(index)) == count(shape)


def _is_numpy(x: Data) -> bool:
    return isinstance(x, (float, int, np.ndarray, np.generic, complex))


def _number(x: Data, of: ArrayType) -> float | None:
    """A real constant scalar, as an operation with this result sees it."""
    if not _is_numpy(x) or shape_of(x) or of.dtype.kind != "f":
        return None
    if of.dtype == float:
        return float(x)
    with np.errstate(over="ignore"):
        return float(of.dtype.type(x))


def _is_finite_nonzero(x: Data, of: ArrayType) -> bool:
    """Whether `x` is such a constant. Zero times it is zero in plain arithmetic too."""
    if shape_of(x):
        return _is_numpy(x) and bool(np.all(np.isfinite(x) & (x != 0)))
    number = _number(x, of)
    return number is not None and 0 < abs(number) < math.inf
