"""How a notebook shows tensors, values, types, programs and models.

The styles are inline and take their colours from the page, so a card needs no script and no theme.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import optree

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.dispatch import is_value, refreshed
from algrad.algebra.program import Program, Var, describe
from algrad.algebra.trees import Tree
from algrad.algebra.value import Value
from algrad.display.notation import digits, shown_positions, summary
from algrad.display.picture import NOT_LATEX, as_text
from algrad.tensors import Tensor

_MOST_CELLS, _MOST_ROWS = 9, 61
_GREY, _BLUE, _ORANGE, _RED = "136,146,166", "59,130,246", "249,115,22", "240,40,74"
_CODE = "font-family: ui-monospace, Menlo, Consolas, monospace; font-size: 12px"


def html(x: Value | ArrayType | Program | Tree) -> str:
    """`x` as HTML. Anything but a value, a type or a program is shown as a model."""
    if is_value(x):
        return _value(x)
    if isinstance(x, ArrayType):
        return _card("ArrayType", _type(x))
    return _program(x) if isinstance(x, Program) else _model(x)


def _value(x: Value) -> str:
    title, about, body = f"{type(x.algebra).__name__} value", _type(type_of(x)), ""
    data: Data = x
    while is_value(data):
        data = refreshed(data).payload
    if isinstance(data, np.ndarray | np.generic | float | complex) and trees.is_numeric(data):
        body = _grid(data)
    elif not isinstance(data, ArrayType | Var):  # another algebra's numbers, such as fractions
        body = f"<pre>{as_text(str(data))}</pre>"
    if isinstance(x, Tensor):
        title = "Tensor"
        if x.requires_grad:
            about += _muted("requires grad" if x.is_leaf else "has a history")
        if x.grad is not None:
            body += f'<div style="margin: 6px 0 2px">{_muted("grad")}</div>{_grid(x.grad)}'
    return _card(title, about, body)


def _grid(data: Data) -> str:
    """The corners of an array, tinted by sign and size. Of a stack, the first matrix."""
    x = np.asarray(data)
    if not x.size:
        return ""
    first = (0,) * (x.ndim - 2)
    matrix = np.atleast_2d(x[first])
    rows, columns = (shown_positions(n, _MOST_CELLS) for n in matrix.shape)
    shown = np.abs(matrix[np.ix_(*([i for i in at if i is not None] for at in (rows, columns)))])
    largest = float(np.max(shown, initial=0, where=np.isfinite(shown))) or 1.0

    def cell(i: int | None, j: int | None) -> str:
        text, tint = "⋮" if i is None else "…", "0,0,0,0"
        if i is not None and j is not None:
            v = matrix[i, j].item()
            text, colour = digits(v), _ORANGE if v.real < 0 else _BLUE
            tint = f"{colour},{0.4 * abs(v) / largest:.2f}" if np.isfinite(v) else f"{_RED},0.7"
        style = f"padding: 2px 7px; text-align: right; background: rgba({tint})"
        return f'<td style="{style}">{text}</td>'

    table = _table("".join(cell(i, j) for j in columns) for i in rows)
    if shown.size == x.size:
        return table
    part = f"[{', '.join(map(str, first))}, :, :] shown; " if first else ""
    return table + _muted(f"{part}{x.size:,} elements: {summary(x)}")


def _program(program: Program) -> str:
    name, instructions = program.namer(), program.instructions
    rows = [_row([name(x), _muted("input"), _type(x.type)]) for x in program.inputs]
    for instruction in instructions:
        results, where = instruction.results, instruction.location
        call = f"({', '.join(map(name, instruction.args))})"
        operation = as_text(describe(instruction.op).partition("\n")[0])
        cells = [", ".join(map(name, results)), f"<b>{operation}</b>{as_text(call)}"]
        types = " ".join(_type(x.type) for x in results)
        rows.append(_row([*cells, types, _muted(where.text if where else "")]))
    rows.append(_row([_muted("return"), as_text(", ".join(map(name, program.outputs)))]))
    return _card("Program", _muted(f"{len(instructions):,} instructions"), _table(_elided(rows)))


def _model(model: Tree) -> str:
    """A row for each layer, indented under the one that holds it, with its own arrays."""
    rows = []

    def visit(path: str, layer: Tree, depth: int) -> None:
        accessors, parts, _ = optree.tree_flatten_with_accessor(
            layer, lambda x: x is not layer and callable(x), namespace=trees.NAMESPACE
        )
        named = [(at.codify("").removeprefix("."), x) for at, x in zip(accessors, parts) if at]
        arrays = [f"{_muted(n)}{_type(type_of(x))}" for n, x in named if trees.is_numeric(x)]
        kind = getattr(layer, "__name__", type(layer).__name__)
        label = f"{'&emsp;' * depth}{_muted(path) if path else ''}<b>{as_text(kind)}</b>"
        count = f"{_count(layer):,}" if _count(layer) else ""
        rows.append(_row([label, "".join(arrays)]) + f'<td style="text-align: right">{count}</td>')
        for name, x in named:
            if not trees.is_numeric(x):
                visit(name, x, depth + 1)

    visit("", model, 0)
    about = _muted(f"{_count(model):,} numbers")
    return _card("Model", about, _table(_elided(rows)))


def _count(tree: Tree) -> int:
    return sum(int(np.prod(np.shape(x))) for x in trees.leaves_of(tree) if trees.is_numeric(x))


def _type(of: ArrayType) -> str:
    """The dtype, and a chip for each axis. A named size stands out from a number."""
    chips = [
        f'<span style="padding: 1px 6px; margin-left: 3px; border-radius: 4px; background: '
        f'rgba({_GREY if isinstance(n, int) else _BLUE},0.22)">{as_text(str(n))}</span> '
        for n in of.shape
    ]
    return f'<span style="{_CODE}; white-space: nowrap">{of.dtype} {"".join(chips)}</span>'


def _muted(text: str) -> str:
    return f'<span style="{_CODE}; opacity: 0.65; margin: 0 6px">{as_text(text)}</span> '


def _row(cells: Sequence[str]) -> str:
    return "".join(f'<td style="padding: 3px 12px 3px 0; text-align: left">{x}</td>' for x in cells)


def _elided(rows: Sequence[str]) -> list[str]:
    gap = _row(["⋮", _muted(f"{len(rows) - _MOST_ROWS + 1:,} more")])
    return [gap if i is None else rows[i] for i in shown_positions(len(rows), _MOST_ROWS)]


def _table(rows: Iterable[str]) -> str:
    body = "".join(f'<tr style="background: none">{row}</tr>' for row in rows)
    style = (
        f"{_CODE}; color: inherit; border-collapse: collapse; margin: 6px 0 0; table-layout: auto"
    )
    return f'<table style="{style}">{body}</table>'


def _card(title: str, about: str, body: str = "") -> str:
    style = (
        "display: inline-block; max-width: 95%; overflow-x: auto; padding: 8px 12px; "
        "font: 13px system-ui, sans-serif; "
        f"border: 1px solid rgba({_GREY},0.35); border-radius: 8px"
    )
    heading = f'<b style="margin-right: 8px">{as_text(title)}</b>'
    return f'<div {NOT_LATEX} style="{style}">{heading} {about}{body}</div>'
