"""Matrices in memory, and functions on them that are compiled once for the whole process."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from algrad.compiler.llvm import engine, ir
from algrad.compiler.llvm.ir import F64, I32, I64, PTR, Function, Module, Operand, Register


class DenseMatrix(NamedTuple):
    """An address, and the distances in elements from one row and from one column to the next."""

    address: Register
    row: Operand
    column: Operand = 1

    def __call__(self, i: Operand, j: Operand, lanes: int = 1) -> Register:
        """An entry. Several `lanes` need columns that lie side by side."""
        return ir.load(self.at(i, j).address, F64, lanes=lanes)

    def set(self, i: Operand, j: Operand, value: Operand) -> None:
        if not isinstance(value, Register):
            value = self.address.function.constant(value, F64)
        ir.store(self.at(i, j).address, value)

    def at(self, i: Operand, j: Operand) -> DenseMatrix:
        """The part that has this entry for its first."""
        return self._replace(address=ir.offset(self.address, i * self.row + j * self.column, F64))

    @property
    def transposed(self) -> DenseMatrix:
        return DenseMatrix(self.address, self.column, self.row)

    @property
    def dense(self) -> DenseMatrix:
        """The same matrix with a column stride of 1, for callers who know that it has one."""
        return self._replace(column=1)


class DenseRoutine:
    """A function of matrices and integers, which returns 0 unless it gives up.

    `write(f, ...)` writes its body, and calling the routine writes a call to it.
    """

    def __init__(self, write: Callable[..., None]) -> None:
        self._write = write
        self.name = write.__name__

    def __call__(self, f: Function, *arguments: DenseMatrix | Operand) -> Register:
        flat = [part for x in arguments for part in (x if isinstance(x, DenseMatrix) else [x])]
        return f.call(self._compiled().address(self.name), flat, I32)

    @engine.once
    def _compiled(self) -> engine.Code:
        _, *parameters = inspect.signature(self._write).parameters.values()
        types = {
            p.name: (PTR, I64, I64) if p.annotation == "DenseMatrix" else (I64,) for p in parameters
        }
        flat = {f"{name}.{i}": each for name in types for i, each in enumerate(types[name])}
        f = Module().function(self.name, flat, I32)
        groups = [[f[f"{name}.{i}"] for i in range(len(types[name]))] for name in types]
        self._write(f, *[DenseMatrix(*group) if group[1:] else group[0] for group in groups])
        f.ret(0)
        return engine.compile(f.module)


@contextmanager
def span(f: Function, start: Operand, stop: Operand, step: int = 1) -> Iterator[Register]:
    """A loop that carries nothing, and gives its index."""
    with f.loop(start, stop, step) as loop:
        yield loop.index


def require(condition: Register) -> None:
    """Give up unless the condition holds."""
    with condition.function.when(~condition, rare=True):
        condition.function.ret(1)


def finite(x: Register) -> Register:
    """`x`, or else give up."""
    require(abs(x) < float("inf"))
    return x
