"""A report as plain text, in a terminal's colours, and as HTML."""

from __future__ import annotations

import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING

from algrad.algebra.arraytype import ArrayType
from algrad.checks.dry.costs import Amount
from algrad.checks.dry.diagnostics import format_point
from algrad.checks.dry.memory import Largest
from algrad.errors import encodable
from algrad.shapes.limits import MAX_BITS

if TYPE_CHECKING:
    from rich.console import RenderableType

    from algrad.checks.report import Report

_MAX_ROWS, _MAX_TYPES, _SOURCE_WIDTH = 60, 3, 60
_STYLES = {"error": "red", "requirement": "blue", "warning": "yellow", "note": "dim", "ok": "green"}
_COLOURS = {
    "error": "#d73a49",
    "requirement": "#2f81f7",
    "warning": "#bf8700",
    "note": "#8b949e",
    "ok": "#2da44e",
}


def place(filename: str, lineno: int) -> str:
    """`file:line`, from the working directory if the file is in it."""
    if re.search(r"ipykernel_\d+", filename):
        return f"line {lineno}"
    return f"{filename.removeprefix(os.getcwd() + os.sep)}:{lineno}"


def summary(report: Report) -> str:
    return encodable(f"{report._title}: {_verdict(report)[1]}")


def as_text(report: Report) -> str:
    lines = [summary(report)]
    for finding in report.findings:
        lines += ["", str(finding), *(f"  {detail}" for detail in finding.details)]
    for table in (_rows(report), _modules(report), _totals(report)):
        lines += ["", *_aligned(table)] if table else []
    return encodable("\n".join(lines))


def as_rich(report: Report) -> RenderableType:
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    tone, verdict = _verdict(report)
    parts: list[RenderableType] = [
        Text.assemble((encodable(f"{report._title}: "), "bold"), (verdict, _STYLES[tone]))
    ]
    for f in report.findings:
        severity = f.severity, f"bold {_STYLES[f.severity]}"
        where = encodable(f"\n{place(f.filename, f.lineno)}: ")
        parts.append(Text.assemble(where, severity, encodable(f": {f.message}")))
        parts += [Text(encodable(f"  {detail}"), "dim") for detail in f.details]
    for rows, styles in (
        (_rows(report), ("dim", "", "cyan")),
        (_modules(report), ("", "cyan", "dim", "dim")),
        (_totals(report), ("bold", "", "dim")),
    ):
        table = Table.grid(padding=(0, 2))
        for style in styles:
            table.add_column(style=style, overflow="fold")
        for row in rows:
            table.add_row(*(Text(encodable(cell)) for cell in row))
        parts += [Text(), table] if rows else []
    return Group(*parts)


def as_html(report: Report) -> str:
    tone, verdict = _verdict(report)
    parts = [f"<div><b>{escape(report._title)}</b>: {_coloured(tone, verdict)}</div>"]
    for f in report.findings:
        details = escape("\n".join(f.details))
        parts.append(
            f'<div style="border-left:3px solid {_COLOURS[f.severity]};margin:.6em 0;'
            f'padding-left:.7em">{escape(place(f.filename, f.lineno))}: '
            f"{_coloured(f.severity, f.severity)}: {escape(f.message)}"
            f'<div style="white-space:pre-wrap;opacity:.75">{details}</div></div>'
        )
    for table in filter(None, (_rows(report), _modules(report), _totals(report))):
        cell = '<td style="text-align:left;vertical-align:top;padding:.1em 1.2em .1em 0">{}</td>'
        rows = ("".join(cell.format(escape(text)) for text in row) for row in table)
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        parts.append(f'<table style="margin:.6em 0;font:inherit">{body}</table>')
    # MathJax would take the dollar signs in a user's source for formulas.
    return f'<div class="tex2jax_ignore" style="font:.9em monospace">{"".join(parts)}</div>'


def _coloured(tone: str, text: str) -> str:
    return f'<b style="color:{_COLOURS[tone]}">{escape(text)}</b>'


def _verdict(report: Report) -> tuple[str, str]:
    counts = Counter(finding.severity for finding in report.findings)
    words = [f"{n} {severity}{'s' * (n > 1)}" for severity, n in counts.items()]
    if report.ok and not counts["warning"]:
        return "ok", f"ok, with {', '.join(words)}" if words else "ok"
    tone = "error" if counts["error"] else "warning"
    return tone, ", ".join(words + ["not checked to the end"] * (not report.complete))


def _rows(report: Report) -> list[Sequence[str]]:
    several = len({row.filename for row in report.lines}) > 1
    rows: list[Sequence[str]] = []
    for row in report.lines[:_MAX_ROWS]:
        where = os.path.basename(place(row.filename, row.lineno)) if several else str(row.lineno)
        source = (
            row.source
            if len(row.source) <= _SOURCE_WIDTH
            else row.source[: _SOURCE_WIDTH - 3] + "..."
        )
        rows.append((where, source, _types(row.types)))
    if (more := len(report.lines) - _MAX_ROWS) > 0:
        rows.append(("", f"and {more} more lines, in report.lines", ""))
    return rows


def _types(types: Sequence[ArrayType]) -> str:
    return ", ".join([*map(repr, types[:_MAX_TYPES]), *["..."] * (len(types) > _MAX_TYPES)])


def _modules(report: Report) -> list[Sequence[str]]:
    """The table by submodule. A run of equal layers is shown as its first one."""
    rows: list[list[str]] = []
    path: list[tuple[str, int, int]] = []  # for each depth: a name, what it is, and its row
    hidden_below, equals = math.inf, Counter[int]()
    for module in report.modules:
        if module.depth > hidden_below:
            continue
        stem, what, depth = module.name.rstrip("0123456789"), hash(repr(module[1:])), module.depth
        if stem != module.name and path[depth : depth + 1] and path[depth][:2] == (stem, what):
            equals[path[depth][2]], hidden_below = equals[path[depth][2]] + 1, depth
            continue
        path[depth:], hidden_below = [(stem, what, len(rows))], math.inf
        title = module.name.removeprefix(_parent_of(module.name, report) + ".")
        title = module.kind if title in ("", module.kind) else f"{title} ({module.kind})"
        flops = _rounded(module.flops, "") if isinstance(module.flops, int) else str(module.flops)
        amounts = _rounded(module.parameters, "") if module.parameters else "", flops
        rows.append(["  " * depth + title, _types(module.types), *amounts])
    for i, n in equals.items():
        rows[i][0] += f", {n + 1} times"
    more = [(f"and {len(rows) - _MAX_ROWS} more, in report.modules", "", "", "")]
    header = [("module", "result", "parameters", "FLOPs")] * bool(rows)
    return [*header, *rows[:_MAX_ROWS], *more * (len(rows) > _MAX_ROWS)]


def _parent_of(name: str, report: Report) -> str:
    """The longest name of a module that has run and that holds this one."""
    return max(
        (m.name for m in report.modules if name.startswith(f"{m.name}.")), key=len, default=""
    )


def _totals(report: Report) -> list[Sequence[str]]:
    if not report.ok:
        return []
    costs = report._costs
    rows: list[Sequence[str]] = [("result", repr(report.output), "")]
    rows += [("sizes", format_point(costs.sizes), "")] if costs.sizes else []
    amounts = [
        (f"parameters {costs.parameters_in}".strip(), report.parameters, costs.parameters, ""),
        ("FLOPs", costs.bound(costs.forward_flops), costs.forward_flops, ""),
        ("FLOPs with gradient", report.flops, costs.flops, ""),
        ("inputs", report.input_bytes, costs.input_bytes, "B"),
        ("peak beyond inputs", report.peak_bytes, costs.peak_formula, "B"),
    ]
    if costs.backward_flops is None:
        del amounts[2]
    for name, value, formula, unit in amounts:
        if isinstance(value, int):
            rows.append(
                (name, _rounded(value, unit), "" if isinstance(formula, int) else str(formula))
            )
        else:
            rows.append((name, _formula(value) + " bytes" * bool(unit), ""))
    return rows


def _formula(amount: Amount) -> str:
    """Which moment is the peak may depend on the sizes; show the one that most often is."""
    return f"at least {amount.formulas[0]}" if isinstance(amount, Largest) else str(amount)


def _rounded(number: int, unit: str) -> str:
    if number.bit_length() > MAX_BITS:  # too large for a float
        return f"about 2**{number.bit_length()} {unit}".strip()
    power = min((len(str(abs(number))) - 1) // 3, 8)
    if not power:
        return f"{number} {unit}".strip()
    return f"{number / 1000**power:.4g} {' kMGTPEZY'[power]}{unit}"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A cell with nothing to its right may be as long as it likes."""
    columns = range(len(rows[0]))
    widths = [max((len(row[i]) for row in rows if any(row[i + 1 :])), default=0) for i in columns]
    for row in rows:
        yield "".join(f"  {cell.ljust(width)}" for cell, width in zip(row, widths)).rstrip()
