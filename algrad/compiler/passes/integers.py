"""Checks arithmetic on Python's integers, which have no bound, where machine code has 64 bits.

A failed check raises `PythonIntegerError`. `jit` then compiles the function again with its integer
arguments as constants, so that Python itself does that arithmetic.
"""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import INT, Data, is_weak
from algrad.algebra.operation import Args, Elementwise, Operation
from algrad.algebra.operations import arithmetic
from algrad.algebra.operations.comparison import Abs
from algrad.algebra.operations.guard import Guard
from algrad.algebra.program import Program, Var
from algrad.compiler.passes.builder import Builder, any_instruction
from algrad.errors import PythonIntegerError

_LARGEST = 9.2e18  # a little below 2**63, since the check is made in floating point
_SUMS = arithmetic.Add, arithmetic.Subtract
_GROWING = *_SUMS, arithmetic.Multiply, arithmetic.Square, arithmetic.Pow, arithmetic.Negative, Abs
_DIVISIONS = arithmetic.FloorDivide, arithmetic.Remainder


def check_integers(program: Program) -> Program:
    """The program with a check before each operation that could differ from Python's."""
    if not any_instruction(program, lambda x: _needs_check(x.op, x.args, x.results[0])):
        return program
    checker = _Checker()
    checker.is_nested = False
    outputs = checker.inline(program, program.inputs)
    return Program(program.inputs, checker.instructions, outputs)


def _needs_check(op: Operation, args: Args, result: Data) -> bool:
    if result.dtype.kind not in "iu" or not isinstance(op, Elementwise):
        return False
    if not any(map(_is_traced_integer, args)):
        return False
    if result.dtype != INT:  # it meets an array of a narrower dtype
        return True
    return all(map(is_weak, args)) and type(op) in (*_GROWING, *_DIVISIONS)


def _is_traced_integer(x: Data) -> bool:
    return type(x) is Var and x.weak and x.dtype.kind in "bi"


class _Checker(Builder):
    is_nested = True  # in the body of a loop or branch

    def apply(self, op: Operation, *args: Data) -> Data:
        if not isinstance(op, Elementwise) or not _needs_check(op, args, self.infer(op, args)):
            return self.record(op, args)
        # A loop's counter cannot reach the limit in any feasible time, so it goes unchecked.
        is_step = type(op) in _SUMS and any(type(x) is int and abs(x) < 1024 for x in args)
        if is_step and self.is_nested:
            return self.record(op, args)
        error = PythonIntegerError(
            "this arithmetic on Python integers overflows, divides by zero or has a negative "
            "exponent, which compiled code cannot follow",
            "Start from a float, or from an np.int64 if it is meant to wrap around.",
        )
        error.location = self.location
        self.record(Guard(error), [self._condition(op, args)])
        return self.record(op, args)

    def _condition(self, op: Operation, args: Args) -> Data:
        dtype = self.infer(op, args).dtype
        floats = [self.astype(x, float) if type(x) is Var else x for x in args]
        if dtype != INT:
            low, high, holds = float(np.iinfo(dtype).min), float(np.iinfo(dtype).max), True
            for x in (x for x, arg in zip(floats, args) if _is_traced_integer(arg)):
                inside = self.logical_and(self.less_equal(low, x), self.less_equal(x, high))
                holds = self.logical_and(holds, inside)
            return holds
        if type(op) in _DIVISIONS:
            return self.not_equal(floats[1], 0)
        fits = self.less(self.record(Abs(), [self.record(op, floats)]), _LARGEST)
        if type(op) is arithmetic.Pow:
            return self.logical_and(fits, self.less_equal(0, floats[1]))
        return fits
