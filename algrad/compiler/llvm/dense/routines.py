"""Matrices in memory, and functions on them that are compiled once for the whole process."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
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


@dataclass(frozen=True)
class Interleaved:
    """Matrices in memory, one in each lane. An entry is a vector, and strides count vectors.

    With one index it is the vector in its first column.
    """

    address: Register
    row: Operand
    column: Operand
    lanes: int

    def __getitem__(self, index: Operand | tuple[Operand, Operand]) -> Register:
        return ir.load(self._address(index), F64, lanes=self.lanes)

    def __setitem__(self, index: Operand | tuple[Operand, Operand], value: Operand) -> None:
        ir.store(self._address(index), self.address.function.register(value, F64, self.lanes))

    def __iter__(self) -> Iterator[Operand]:
        return iter((self.address, self.row, self.column))

    def at(self, i: Operand, j: Operand = 0) -> Interleaved:
        """The part that has this entry for its first."""
        return replace(self, address=self._address((i, j)))

    @property
    def transposed(self) -> Interleaved:
        return replace(self, row=self.column, column=self.row)

    def _address(self, index: Operand | tuple[Operand, Operand]) -> Register:
        i, j = index if isinstance(index, tuple) else (index, 0)
        return ir.offset(self.address, (i * self.row + j * self.column) * self.lanes, F64)


class Batch(NamedTuple):
    """The matrices that one call works on, each of them contiguous and after the one before."""

    arrays: Register  # a table with the address of each operand, and then of each result
    size: Register
    scratch: Register
    given_up: Register  # a boolean for each matrix, which a routine of several lanes sets

    def array(self, i: int) -> Register:
        return ir.load(self.arrays, PTR, i)


_FIELDS = {
    "DenseMatrix": (PTR, I64, I64),
    "Interleaved": (PTR, I64, I64),
    "Batch": (PTR, I64, PTR, PTR),
    "Register": (I64,),
}


class DenseRoutine:
    """A function of matrices and integers, which returns 0 unless it gives up.

    `write(f, ...)` writes its body, and calling the routine writes a call to it. It is compiled
    once for each number of lanes, which is that of its interleaved arguments unless it is given.
    """

    def __init__(self, write: Callable[..., None], **constants: Hashable) -> None:
        self._write, self._constants = write, constants
        self.name = write.__name__

    @engine.once
    def specialised(self, **constants: Hashable) -> DenseRoutine:
        """The routine with values for the keyword-only parameters of `write`."""
        return DenseRoutine(self._write, **constants)

    def __call__(
        self, f: Function, *arguments: DenseMatrix | Interleaved | Batch | Operand, lanes: int = 1
    ) -> Register:
        flat: list[Operand] = []
        for x in arguments:
            flat += x if isinstance(x, DenseMatrix | Interleaved | Batch) else [x]
            lanes = x.lanes if isinstance(x, Interleaved) else lanes
        return f.call(self.address(lanes), flat, I32)

    def address(self, lanes: int) -> int:
        return self._compiled(lanes).address(self.name)

    @engine.once
    def _compiled(self, lanes: int) -> engine.Code:
        _, *parameters = inspect.signature(self._write).parameters.values()
        parameters = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
        kinds = {p.name: p.annotation for p in parameters if p.name != "lanes"}
        flat = {f"{x}_{i}": each for x in kinds for i, each in enumerate(_FIELDS[kinds[x]])}
        f = Module().function(self.name, flat, I32)
        builders: dict[str, Callable[..., object]] = {
            "DenseMatrix": DenseMatrix,
            "Interleaved": partial(Interleaved, lanes=lanes),
            "Batch": Batch,
            "Register": lambda x: x,
        }
        arguments = {
            x: builders[kind](*(f[f"{x}_{i}"] for i in range(len(_FIELDS[kind]))))
            for x, kind in kinds.items()
        }
        self._write(f, *(arguments.get(p.name, lanes) for p in parameters), **self._constants)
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
