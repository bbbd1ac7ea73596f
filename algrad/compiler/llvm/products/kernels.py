"""Emits a microkernel: the loops that cover one block of `c` with register tiles.

A large product calls a kernel that takes sizes and strides as arguments. Products with the same
tile then share the only code that is slow to compile. A small one has its kernel written inline.
"""

from typing import NamedTuple

from algrad.compiler.llvm.ir import I64, PTR, Register, minimum
from algrad.compiler.llvm.products import tiles, zeros
from algrad.compiler.llvm.products.matrices import MatrixRef, steps
from algrad.compiler.llvm.products.plan import ProductPlan, Tile


class Block(NamedTuple):
    """`c[:rows, :columns] = a[:rows, :depth] @ b[:depth, :columns]`, or `+=` if `adds` is not 0."""

    a: MatrixRef
    b: MatrixRef
    c: MatrixRef
    rows: Register
    columns: Register
    depth: Register
    adds: Register


class Microkernel(NamedTuple):
    """All that a kernel's code depends on, apart from its block."""

    tile: Tile
    unrolling: tiles.Unrolling
    ragged: bool  # Whether the last tile may be short of rows.
    edge: int  # The columns of a last, narrower tile.
    zero_wins: bool

    @staticmethod
    def of(plan: ProductPlan, zero_wins: bool) -> "Microkernel":
        p, tile, stride = plan.problem, plan.tile, plan.unroll * plan.tile.step
        loops = p.k > stride
        unrolling = tiles.Unrolling(stride * loops, plan.chains, p.k % stride if loops else p.k)
        ragged = plan.shares or p.m % tile.rows != 0
        return Microkernel(tile, unrolling, ragged, p.n % tile.columns, zero_wins)

    def call(self, block: Block) -> None:
        """Hand a block to this kernel's function, which is added to the module if need be."""
        (a, b, c, *numbers), f = block, block.rows.function
        traits = (*self.tile, *self.unrolling, self.edge, self.zero_wins)
        name = f"product.kernel.{a.element}." + "_".join(str(int(trait)) for trait in traits)
        if name not in f.module.functions:
            g = f.module.function(name, _PARAMETERS)
            left = MatrixRef(g["a"], a.element, (g["a_row"], g["a_column"]))
            right, result = (MatrixRef(g[x], a.element, (g[f"{x}_row"], 1)) for x in "bc")
            self.emit(Block(left, right, result, *g.parameters[-len(numbers) :]))
        strides = *a.strides, b.strides[0], c.strides[0]
        f.call(name, [a.address, b.address, c.address, *strides, *numbers])

    def emit(self, block: Block) -> None:
        """Write the loops over a block."""
        f, tile = block.rows.function, self.tile
        whole = block.columns - block.columns % tile.columns if self.edge else block.columns
        with steps(block.rows, tile.rows) as top:
            rows = minimum(block.rows - top, tile.rows) if self.ragged else f.constant(tile.rows)
            # A tile that is short of rows repeats its last row, which is harmless.
            picks = [minimum(rows - 1, i) if i else f.constant(0) for i in range(tile.rows)]
            a, c = block.a.at(top).picking(picks), block.c.at(top).picking(picks)

            def cover(tile: Tile, left: Register) -> None:
                b, columns = block.b.at(0, left), f.constant(tile.columns)
                self._tile(tile, Block(a, b, c.at(0, left), rows, columns, block.depth, block.adds))

            with steps(whole, tile.columns) as left:
                cover(tile, left)
            if self.edge:
                with f.when(whole != block.columns):
                    cover(tile._replace(columns=self.edge), whole)

    def _tile(self, tile: Tile, block: Block) -> None:
        sums = tiles.multiply(tile, self.unrolling, block.a, block.b, block.depth)

        def write() -> list[Register]:
            tiles.write(tile, sums, block.c, block.adds != 0)
            return []

        def redo() -> list[Register]:
            zeros.redo(*block)
            return []

        if self.zero_wins:
            block.rows.function.choose(tiles.any_nan(sums), redo, write, rare=True)
        else:
            write()


_PARAMETERS = (
    dict.fromkeys(["a", "b", "c"], PTR)
    | dict.fromkeys(["a_row", "a_column", "b_row", "c_row"], I64)
    | dict.fromkeys(["rows", "columns", "depth", "adds"], I64)
)
