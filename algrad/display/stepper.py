"""`explain`: differentiation one step at a time, as a widget, a table and plain text."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from html import escape
from typing import Literal

from algrad.algebra.trees import Tree
from algrad.display.console import printable
from algrad.display.files import asset, save_text
from algrad.display.folding import folded
from algrad.display.notation import Math, summary
from algrad.display.picture import NOT_LATEX, Picture, as_text
from algrad.display.recording import record
from algrad.display.steps import (
    GRADIENT,
    TANGENT,
    Equation,
    ExplainedStep,
    forward_steps,
    reverse_steps,
)
from algrad.display.tape import RecordedRun, TapeNode
from algrad.errors import ArgumentError

_MOST_VALUES = 120
_MODES = {"reverse": (reverse_steps, GRADIENT), "forward": (forward_steps, TANGENT)}


class Explanation:
    """What `explain` returns. A notebook shows the stepper, and `print` lists the steps."""

    def __init__(self, tape: RecordedRun, mode: str, steps: list[ExplainedStep]) -> None:
        self._tape, self._mode, self._steps = tape, mode, steps
        self._title = f"{mode.capitalize()} mode through {tape.title}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stepper to one HTML file, which needs no network."""
        page = (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<meta name="color-scheme" content="light dark"><title>{as_text(self._title)}</title>'
            f'<body style="max-width: 75em; margin: 2em auto; padding: 0 1em">{self._repr_html_()}'
        )
        save_text(path, page + "</body></html>\n", ".html")

    def __repr__(self) -> str:
        lines = [self._title]
        for number, step in enumerate(self._steps):
            lines.append(f"{number:2}  {_heading(step)}")
            lines += [f"      {equation.text}" for equation in step.equations]
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        # The widget travels in an attribute, so where scripts are stripped the table is left.
        widget = escape(json.dumps(self._widget(), ensure_ascii=False, separators=(",", ":")))
        return (
            f'<algrad-stepper data-lm-suppress-shortcuts="true" data-widget="{widget}">'
            f"{self._table()}</algrad-stepper><script>{asset('stepper.js')}</script>"
        )

    def _table(self) -> str:
        left = 'style="text-align: left"'
        rows = [
            f"<tr><td>{number}</td><td {left}>{as_text(_heading(step))}</td>"
            f"<td {left}>{'<br>'.join(as_text(x.text) for x in step.equations)}</td></tr>"
            for number, step in enumerate(self._steps)
        ]
        head = f"<tr><th>step</th><th {left}>{as_text(self._title)}</th><th {left}>rule</th></tr>"
        return f"<table {NOT_LATEX}><thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>"

    def _widget(self) -> dict[str, object]:
        tape, mark = self._tape, _MODES[self._mode][1]
        changes = [
            {node: f"{mark} {summary(x)}" for node, x in step.changes.items()}
            for step in self._steps
        ]
        longest: dict[TapeNode, str] = {}  # each box must have room for all that it will show
        for node, text in (pair for change in changes for pair in change.items()):
            longest[node] = max(longest.get(node, ""), text, key=len)
        watched = tape.variables if self._mode == "reverse" else tape.results
        return {
            "title": self._title,
            "mode": self._mode,
            "style": asset("graph.css") + asset("stepper.css"),
            "graph": Picture(tape, folded(tape, len(tape.nodes))).svg(longest, turn=False),
            "watched": [[node.index, mark + node.name] for node in watched],
            "steps": [
                {
                    "nodes": [node.index for node in step.nodes],
                    "flows": not isinstance(step.heading, str),
                    "changes": {node.index: text for node, text in change.items()},
                    "panel": _panel(step),
                }
                for step, change in zip(self._steps, changes)
            ],
        }


def explain(
    f: Callable[..., Tree],
    *args: Tree,
    mode: Literal["reverse", "forward"] = "reverse",
    argnums: int | Sequence[int] | None = None,
    seed: Tree = None,
) -> Explanation:
    """The derivative of `f(*args)` one operation at a time: each rule, with the numbers put in.

    It follows the arguments in `argnums`: by default, all that hold floating numbers. In reverse
    mode, a result that is not a scalar needs a `seed` of its shape. In forward mode, `seed` is a
    tuple with a tangent for each argument followed; by default only the first element of the first
    one moves. A run may have 120 values at most.

    >>> import algrad as ag, numpy as np
    >>> def f(x):
    ...     y = np.sin(x)
    ...     return x * y
    >>> ag.explain(f, 1.0)
    Reverse mode through f
     0  Start at the result, and go backwards. ∇x is the derivative of f by x.
          ∇f = 1
     1  f = x · y = 1 · 0.8415 = 0.8415
          ∇x += ∇f · y = 1 · 0.8415 = 0.8415
          ∇y += ∇f · x = 1 · 1 = 1
     2  y = sin(x) = sin(1) = 0.8415
          ∇x += ∇y · cos(x) = 1 · cos(1) = 0.5403, so ∇x = 0.8415 + 0.5403 = 1.382
     3  One pass has given the gradient for every input.
          ∇x = 1.382
    """
    if mode not in _MODES:
        raise ArgumentError(f'mode must be "reverse" or "forward", not {mode!r}')
    tape = record(f, args, argnums, limit=_MOST_VALUES)
    return Explanation(tape, mode, _MODES[mode][0](tape, seed))


def _heading(step: ExplainedStep) -> str:
    return step.heading if isinstance(step.heading, str) else step.heading.text


def _panel(step: ExplainedStep) -> str:
    """The step as HTML and MathML."""
    if isinstance(step.heading, str):
        heading = f"<p>{as_text(step.heading)}</p>"
    else:
        heading = f"{_equation(step.heading)}<code>{as_text(step.nodes[0].source)}</code>"
    return f"<header>{heading}</header>{''.join(map(_equation, step.equations))}"


def _equation(equation: Equation) -> str:
    def piece(*parts: Math | str) -> str:
        markup = (x.markup if isinstance(x, Math) else f'<mo form="infix">{x}</mo>' for x in parts)
        return f'<math displaystyle="true">{"".join(markup)}</math>'

    # MathML does not break lines, so each side is an element of its own.
    first, *rest = equation.sides
    pieces = [piece(equation.left, equation.relation, first), *(piece("=", x) for x in rest)]
    if equation.total:
        pieces.append(f'<span class="total">so {piece(equation.left, "=", equation.total)}</span>')
    return f'<div class="equation">{"".join(pieces)}</div>'
