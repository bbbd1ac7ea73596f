"""Redoes a tile in which a NaN arose, under the chain rule's law that zero times anything is zero.

That law holds term by term, so a tile can be redone before it is added to anything else.
"""

import threading
from functools import cache

from algrad.compiler.llvm.engine import Code, compile
from algrad.compiler.llvm.ir import (
    F64,
    I64,
    PTR,
    Element,
    Module,
    Operand,
    Register,
    load,
    offset,
    select,
    store,
)
from algrad.compiler.llvm.products.matrices import Matrix

_compiling = threading.Lock()


def redo(a: Matrix, b: Matrix, c: Matrix, sizes: tuple[Operand, ...], adds: Register) -> None:
    """`c = a @ b`, or `c += a @ b`, where zero wins. `sizes` are the rows, columns and depth."""
    f, name = adds.function, f"product.redo.{a.element}"
    with _compiling:
        f.module.symbols[name] = _code(a.element).address("redo")
    strides = f.table([*a.strides, *b.strides, c.strides.row], I64)
    f.call(name, [a.address, b.address, c.address, strides, *sizes, adds.convert(I64)])


@cache
def _code(element: Element) -> Code:
    module = Module()
    pointers = dict.fromkeys(["a", "b", "c", "strides"], PTR)
    f = module.function("redo", pointers | dict.fromkeys(["rows", "columns", "depth", "adds"], I64))
    a_row, a_column, b_row, b_column, c_row = (load(f["strides"], I64, i) for i in range(5))
    with f.loop(0, f["rows"]) as row, f.loop(0, f["columns"]) as column:
        with f.loop(0, f["depth"], carried=[f.constant(0, F64)]) as term:
            x = load(f["a"], element, row.index * a_row + term.index * a_column)
            y = load(f["b"], element, term.index * b_row + column.index * b_column)
            term.carry(term.carried[0] + select((x == 0) | (y == 0), 0.0, x * y).convert(F64))
        entry = offset(f["c"], row.index * c_row + column.index, element)
        store(
            entry,
            term.results[0].convert(element) + select(f["adds"] != 0, load(entry, element), 0.0),
        )
    return compile(module)
