"""Packing: copies a block of `b` into aligned, contiguous rows, which tiles read fastest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from algrad.compiler.llvm.ir import (
    I64,
    PTR,
    Element,
    Function,
    Operand,
    Register,
    load,
    offset,
    store,
)
from algrad.compiler.llvm.products.matrices import MatrixRef, opaque
from algrad.compiler.llvm.products.problem import ProductProblem

_PARAMETERS = {
    "source": PTR,
    "target": PTR,
    "rows": I64,
    "columns": I64,
    "row_stride": I64,
    "column_stride": I64,
    "target_stride": I64,
}


def pack(
    source: MatrixRef, p: ProductProblem, target: MatrixRef, rows: Register, columns: Register
) -> None:
    """`target[:rows, :columns] = source[:rows, :columns]`, where the source is part of `p.b`.

    The copying functions take their strides as arguments, so a module's products share them.
    """
    f, element = rows.function, source.element
    lanes, group = f.module.target.lanes(element.bits), 128 // element.bits
    vectorised = p.b.column == 1 or p.b.row == 1

    def copy(body: Callable[[Function, Element], None], *block: Operand) -> None:
        top, left, bottom, right = block
        name = f"product.{body.__name__.strip('_')}.{element}"
        if name not in f.module.functions:
            body(f.module.function(name, _PARAMETERS), element)
        corners = source.at(top, left).address, target.at(top, left).address
        f.call(name, [*corners, bottom - top, right - left, *source.strides, target.strides[0]])

    if not vectorised or p.n < lanes:
        copy(_copy_entries, 0, 0, rows, columns)
        return
    wide = columns & -lanes
    if p.b.column == 1:
        copy(_copy_rows, 0, 0, rows, wide)
    else:
        deep = rows & -group
        copy(_copy_columns, 0, 0, deep, wide)
        if deep.number is None or deep.number != rows.number:
            copy(_copy_entries, deep, 0, rows, wide)
    if p.n % lanes:
        copy(_copy_entries, 0, wide, rows, columns)


def _copy_entries(f: Function, element: Element) -> None:
    with _cells(f, element, 1, 1) as (source, target):
        store(target, load(source, element))


def _copy_rows(f: Function, element: Element) -> None:
    lanes = f.module.target.lanes(element.bits)
    with _cells(f, element, 1, lanes) as (source, target):
        store(target, load(source, element, lanes=lanes))


def _copy_columns(f: Function, element: Element) -> None:
    """Transpose squares of 128 bits a side, one in each part of a vector, where that is cheap."""
    lanes, group = f.module.target.lanes(element.bits), 128 // element.bits
    half = group // 2
    low = [s + i // 2 + i % 2 * lanes for s in range(0, lanes, group) for i in range(group)]
    high = [lane + half for lane in low]
    with _cells(f, element, group, lanes, downwards=True) as (source, target):
        parts = []
        for _ in range(lanes):
            parts.append(load(source, element, lanes=group))
            source = offset(source, f["column_stride"], element)
        vectors = [_joined(parts[j::group]) for j in range(group)]
        for _ in range(group.bit_length() - 1):
            pairs = zip(vectors[:half], vectors[half:])
            vectors = [x.shuffle(picks, y) for x, y in pairs for picks in (low, high)]
        for i, vector in enumerate(vectors):
            store(target, vector, i * f["target_stride"])


@contextmanager
def _cells(
    f: Function, element: Element, height: int, width: int, downwards: bool = False
) -> Iterator[list[Register]]:
    """Visit the block in cells of one size, by their corners in the source and in the target."""
    rows = f["rows"], height, (f["row_stride"], f["target_stride"])
    columns = f["columns"], width, (f["column_stride"], f.constant(1))
    outer, inner = (columns, rows) if downwards else (rows, columns)
    with (
        _walk([f["source"], f["target"]], element, *outer) as edges,
        _walk(edges, element, *inner) as corners,
    ):
        yield corners


@contextmanager
def _walk(
    starts: list[Register],
    element: Element,
    count: Register,
    step: int,
    strides: Sequence[Register],
) -> Iterator[list[Register]]:
    distances = [stride * step for stride in strides]
    with count.function.loop(0, count, step, starts) as loop:
        addresses = [opaque(address) for address in loop.carried]
        yield addresses
        loop.carry(*(offset(*move, element) for move in zip(addresses, distances)))


def _joined(vectors: list[Register]) -> Register:
    while len(vectors) > 1:
        vectors = [x.shuffle(range(2 * x.lanes), y) for x, y in zip(vectors[::2], vectors[1::2])]
    return vectors[0]
