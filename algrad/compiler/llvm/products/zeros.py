"""Recomputes a tile in which a NaN arose, with zero times anything taken as zero.

That rule applies term by term, so a tile can be recomputed before it is added to anything else.
"""

from algrad.compiler.llvm.engine import Code, compile, once
from algrad.compiler.llvm.ir import (
    F64,
    I64,
    PTR,
    Element,
    Module,
    Register,
    load,
    offset,
    select,
    store,
)
from algrad.compiler.llvm.products.matrices import MatrixRef


def redo(a: MatrixRef, b: MatrixRef, c: MatrixRef, *numbers: Register) -> None:
    """Compute a `Block`, given as its fields, term by term."""
    f, name = c.address.function, f"product.redo.{a.element}"
    f.module.symbols[name] = _code(a.element).address("redo")
    f.call(name, [a.address, b.address, c.address, *a.strides, *b.strides, c.strides[0], *numbers])


@once
def _code(element: Element) -> Code:
    module = Module()
    numbers = [
        "a_row",
        "a_column",
        "b_row",
        "b_column",
        "c_row",
        "rows",
        "columns",
        "depth",
        "adds",
    ]
    f = module.function("redo", dict.fromkeys("abc", PTR) | dict.fromkeys(numbers, I64))
    a_row, a_column, b_row, b_column, c_row = f.parameters[3:8]
    with f.loop(0, f["rows"]) as row, f.loop(0, f["columns"]) as column:
        with f.loop(0, f["depth"], carried=[f.constant(0, F64)]) as term:
            x = load(f["a"], element, row.index * a_row + term.index * a_column)
            y = load(f["b"], element, term.index * b_row + column.index * b_column)
            term.carry(term.carried[0] + select((x == 0) | (y == 0), 0.0, x * y).convert(F64))
        entry = offset(f["c"], row.index * c_row + column.index, element)
        before = select(f["adds"] != 0, load(entry, element), 0.0)
        store(entry, term.results[0].convert(element) + before)
    return compile(module)
