"""The matrix exponential and its derivative, by Taylor's series with scaling and squaring.

The series needs only products, which at these sizes cost far less than the solve of a Padé form. It
is summed by the method of Paterson and Stockmeyer. The scale comes from the third and fourth
powers, as Al-Mohy and Higham advise, since the norm itself may be far greater than is needed.

A matrix has up to four real parts, side by side: real and imaginary, and the same of a derivative.
A product is then one of real matrices, once the right factor is laid out as `[[x, y], [-y, x]]` for
a complex number and `[[x, y], [0, x]]` for a derivative.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.dense.blocks import BLOCK, padded, pitch, subtract
from algrad.compiler.llvm.dense.routines import Batch, DenseMatrix, DenseRoutine, require, span
from algrad.compiler.llvm.ir import F64, Function, Operand, Register

_POWERS = 4
_DEGREE = _POWERS**2
_RADIUS = 0.7  # within which the rest of the series, and of its derivative, is below the roundoff
# Each squaring doubles the error. In a triangle, SciPy avoids that by restoring the diagonal.
_MOST_SQUARINGS_OF_A_TRIANGLE = 9
_MATRICES = _POWERS + 3  # the powers from 0 up, and two sums


@dataclass(frozen=True)
class Exponential:
    """The code for one size and kind of matrix. It gives the value, or else the derivative."""

    n: int
    is_complex: bool
    has_derivative: bool

    @property
    def parts(self) -> int:
        return (1 + self.is_complex) * (1 + self.has_derivative)

    @property
    def work(self) -> int:
        return 2 * _POWERS * self._size * self._width * self.parts

    @property
    def scratch_bytes(self) -> int:
        return (_MATRICES + self.parts) * self._size * F64.bytes

    @property
    def routine(self) -> DenseRoutine:
        return expm.specialised(code=self)

    @property
    def _width(self) -> int:
        return padded(self.n)

    @property
    def _pitch(self) -> int:
        return pitch(self.parts * self._width)

    @property
    def _size(self) -> int:
        return self._width * self._pitch

    def write(self, f: Function, batch: Batch) -> None:
        def matrix(i: Operand) -> DenseMatrix:
            return DenseMatrix(ir.offset(batch.scratch, i * self._size, F64), self._pitch)

        powers, right = [matrix(i) for i in range(_POWERS + 1)], matrix(_MATRICES)
        with span(f, 0, self._size, BLOCK) as j:
            for power in powers:
                power.set(0, j, f.constant(0, F64, BLOCK))
        is_triangle = self._load(batch, *powers[:2])
        self._lay_out(right, powers[1], f.constant(1, F64))
        with span(f, 1, _POWERS) as i:
            self._add_product(matrix(i + 1), matrix(i), right)
        squarings, scale = self._scaling(powers[3], powers[4])
        require(~is_triangle | (squarings <= _MOST_SQUARINGS_OF_A_TRIANGLE))
        scales = [scale.like(1)]
        for _ in range(_POWERS):
            scales.append(scales[-1] * scale)

        # Horner's rule in the fourth power, and then the squarings, for which the terms are all 0.
        terms = f.table(_coefficients(), F64)
        with span(f, 0, squarings + _POWERS) as step:
            total, last = (matrix(((step + i) & 1) + _POWERS + 1) for i in range(2))
            row = ir.minimum(step, _POWERS) * len(powers)
            weights = [ir.load(terms, F64, row + i) * each for i, each in enumerate(scales)]
            with span(f, 0, self._size, BLOCK) as j:
                entry = powers[-1](0, j, BLOCK) * weights[-1]
                for power, weight in zip(powers[-2::-1], weights[-2::-1]):
                    entry = ir.fma(power(0, j, BLOCK), weight, entry)
                total.set(0, j, entry)
            with f.when((step == 1) | (step >= _POWERS)):
                source = ir.select(step == 1, powers[-1].address, last.address)
                factor = ir.select(step == 1, scales[-1], 1)
                self._lay_out(right, DenseMatrix(source, self._pitch), factor)
            with f.when(step > 0):
                self._add_product(total, last, right)
        self._store(batch, matrix(((squarings + _POWERS - 1) & 1) + _POWERS + 1))

    def _load(self, batch: Batch, identity: DenseMatrix, a: DenseMatrix) -> Register:
        """Fill in the first two powers, and return whether the matrix is triangular."""
        f, n, sources = batch.size.function, self.n, list(map(batch.array, range(self.parts)))
        with f.loop(0, n, carried=[f.constant(0)]) as i:
            identity.set(i.index, i.index, 1)
            with f.loop(0, n, carried=i.carried) as j:
                entries = [ir.load(source, F64, i.index * n + j.index) for source in sources]
                for part, entry in enumerate(entries):
                    a.set(i.index, j.index + part * self._width, entry)
                used = (entries[0] != 0) | (entries[self.is_complex] != 0)
                side = ir.select(i.index < j.index, 1, ir.select(i.index > j.index, 2, 0))
                j.carry(j.carried[0] | ir.select(used, side, 0))
            i.carry(*j.results)
        return i.results[0] != 3

    def _store(self, batch: Batch, x: DenseMatrix) -> None:
        f, n = batch.size.function, self.n
        wanted = range(self.parts - 1 - self.is_complex, self.parts)
        targets = {part: batch.array(self.parts + i) for i, part in enumerate(wanted)}
        with span(f, 0, n) as i, span(f, 0, n) as j:
            for part, target in targets.items():
                ir.store(target, x(i, j + part * self._width), i * n + j)
        require(self._squared_norm(x, self.parts, 0) == 0)

    def _scaling(self, cube: DenseMatrix, fourth: DenseMatrix) -> list[Register]:
        """The number of squarings, and 2 to the power of minus that."""
        f = cube.address.function
        norms = [self._squared_norm(x, 1 + self.is_complex) for x in (cube, fourth)]
        require(norms[0] + norms[1] < math.inf)
        # With too low a degree in all, the far corners of a band's exponential would be left at 0.
        least = ((self.n + 3) // _DEGREE).bit_length()

        def is_too_large(count: Register, _: Register, third: Register, last: Register) -> Register:
            return (count < least) | (third > _RADIUS**6) | (last > _RADIUS**8)

        with f.loop_while(is_too_large, [f.constant(0), f.constant(1, F64), *norms]) as loop:
            count, scale, third, last = loop.carried
            loop.carry(count + 1, scale * 0.5, third * 0.5**6, last * 0.5**8)
        return loop.results[:2]

    def _squared_norm(self, x: DenseMatrix, parts: int, weight: float = 1) -> Register:
        """That of the first parts. With a `weight` of 0 it is 0, or NaN if they are not finite."""
        f = x.address.function
        with f.loop(0, self.n, carried=[f.constant(0, F64, BLOCK)]) as i:
            with f.loop(0, parts * self._width, BLOCK, [i.carried[0].like(0)]) as j:
                entry = x(i.index, j.index, BLOCK)
                j.carry(ir.fma(entry, entry if weight else 0, j.carried[0]))
            i.carry(i.carried[0] + j.results[0])
        return ir.reduce("add", i.results[0])

    def _lay_out(self, right: DenseMatrix, x: DenseMatrix, factor: Register) -> None:
        """Write `-factor * x` as a right factor, but for the block of zeros."""
        f, width, parts = factor.function, self._width, range(self.parts)
        derivative = self.parts // 2 * self.has_derivative
        with span(f, 0, width) as i, span(f, 0, width, BLOCK) as j:
            entries = [x(i, j + part * width, BLOCK) * -factor for part in parts]
            for row, column in ((row, column) for row in parts for column in parts):
                if not row & ~column & derivative:
                    entry = entries[row ^ column]
                    entry = -entry if row & ~column else entry
                    right.set(i + row * width, j + column * width, entry)

    def _add_product(self, total: DenseMatrix, left: DenseMatrix, right: DenseMatrix) -> None:
        f, width = total.address.function, (1 + self.is_complex) * self._width
        for start in range(0, self.parts * self._width, width):
            depth = f.constant(start + width - (self._width - self.n))
            subtract(f, total.at(0, start), left, right.at(0, start), self._width, depth, width)


@DenseRoutine
def expm(f: Function, batch: Batch, *, code: Exponential) -> None:
    code.write(f, batch)


def _coefficients() -> list[float]:
    """For each step of Horner's rule, the weights of the powers. A row of zeros follows."""
    rows = [
        [1 / math.factorial(first + i) for i in range(_POWERS + 1)]
        for first in range(0, _DEGREE, _POWERS)
    ]
    for row in rows[:-1]:
        row[-1] = 0
    return [weight for row in [*rows[::-1], [0.0] * (_POWERS + 1)] for weight in row]
