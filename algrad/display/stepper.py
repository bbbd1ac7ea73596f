"""`explain`: differentiation one step at a time, as a widget, a table and plain text."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Callable, Sequence
from html import escape
from typing import Literal

from algrad.algebra.trees import Tree
from algrad.display.console import printable
from algrad.display.files import asset, save_text
from algrad.display.folding import Shown, boxes_in, check_budget, folded
from algrad.display.notation import Math, shown_positions, summary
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
from algrad.display.tape import Fold, RecordedRun, TapeNode
from algrad.errors import ArgumentError

_MOST_LINES = 12  # of one operation's equations, or of the derivatives under the stepper
_MODES = {"reverse": (reverse_steps, GRADIENT), "forward": (forward_steps, TANGENT)}


class Explanation:
    """What `explain` returns. A notebook shows the stepper, and `print` lists the steps."""

    def __init__(
        self, tape: RecordedRun, items: list[Shown], mode: str, steps: list[ExplainedStep]
    ) -> None:
        self._tape, self._items, self._mode, self._steps = tape, items, mode, steps
        self._title = f"{mode.capitalize()} mode through {tape.title}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stepper to one HTML file, which needs no network.

        :param path: the file's name, which ends in ".html".
        """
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
            lines += [f"      {line}" for line in _lines(step)]
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        return f"{self._element()}<script>{asset('stepper.js')}</script>"

    def _ipython_display_(self) -> None:
        """Show the steps as a table, and then send a script that puts the stepper in its place.

        Export to HTML prints a script or a custom element as text if it is part of an HTML
        output, but leaves out an output that is nothing but a script.
        """
        from IPython.display import display

        name = f"algrad-steps-{uuid.uuid4().hex}"
        markup = json.dumps(self._element(replaces=name))
        # An export puts the script inside a page, where </script> in a string would end it.
        markup = markup.replace("<", "\\u003c")
        script = f'{asset("stepper.js")}element.insertAdjacentHTML("beforeend", {markup});'
        table = f'<div class="{name}">{self._table()}</div>'
        display({"text/html": table, "text/plain": repr(self)}, raw=True)
        display({"application/javascript": script}, raw=True)

    def _element(self, replaces: str = "") -> str:
        # The widget travels in an attribute, so where scripts are stripped the table is left.
        widget = escape(json.dumps(self._widget(), ensure_ascii=False, separators=(",", ":")))
        attributes = f'data-replaces="{replaces}" data-widget="{widget}"'
        return f"<algrad-stepper {attributes}>{self._table()}</algrad-stepper>"

    def _table(self) -> str:
        """The steps, in the few tags that nbconvert's sanitiser keeps: not th, tbody or br."""
        rows = [[f"<b>{as_text(text)}</b>" for text in ("step", self._title, "rule")]]
        for number, step in enumerate(self._steps):
            lines = "".join(f"<div>{as_text(line)}</div>" for line in _lines(step))
            rows.append([str(number), as_text(_heading(step)), lines])
        cells = ("".join(f'<td style="text-align: left">{x}</td>' for x in row) for row in rows)
        return f"<table {NOT_LATEX}>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"

    def _widget(self) -> dict[str, object]:
        tape, mark = self._tape, _MODES[self._mode][1]
        picture = Picture(tape, self._items)
        boxes = {node: picture.box_of(node) for node in picture.representatives.values()}
        watched = (tape.variables if self._mode == "reverse" else tape.results)[:_MOST_LINES]
        longest: dict[TapeNode, str] = {}  # each box must have room for all that it will show
        steps = []
        for step in self._steps:
            texts = {x: summary(d) for x, d in step.changes.items() if x in boxes or x in watched}
            changes = {x: f"{mark} {text}" for x, text in texts.items() if x in boxes}
            longest |= {x: max(longest.get(x, ""), text, key=len) for x, text in changes.items()}
            steps.append(
                {
                    "boxes": [picture.box_of(node) for node in step.nodes],
                    "flows": step.computes,
                    "changes": {boxes[x]: text for x, text in changes.items()},
                    "watched": {i: texts[x] for i, x in enumerate(watched) if x in texts},
                    "panel": _panel(step),
                }
            )
        return {
            "title": self._title,
            "mode": self._mode,
            "style": asset("graph.css") + asset("stepper.css"),
            "graph": picture.svg(longest, turn=False),
            "watched": [mark + node.name for node in watched],
            "steps": steps,
        }


def explain(
    f: Callable[..., Tree],
    *args: Tree,
    mode: Literal["reverse", "forward"] = "reverse",
    argnums: int | Sequence[int] | None = None,
    seed: Tree = None,
    max_boxes: int = 120,
) -> Explanation:
    """The derivative of `f(*args)` one operation at a time: each rule, with the numbers put in.

    :param f: the function. It really runs, so it may branch and loop on its values.
    :param args: its arguments.
    :param mode: "reverse" carries gradients back from the result. "forward" carries tangents on
        from the arguments.
    :param argnums: the positions of the arguments to follow. By default, those that hold floats.
    :param seed: in reverse mode, a weight for each element of the result, which is needed unless
        that is a scalar. In forward mode, a tuple with a tangent for each argument followed. By
        default only the first element of the first one moves.
    :param max_boxes: from 8 to 120. A run with more values than this is folded as by `draw`, and
        each folded box is one step.
    :returns: an `Explanation`, which a notebook shows as a stepper and `print` as a list of steps.

    >>> import algrad as ag, numpy as np
    >>> def f(x):
    ...     y = np.sin(x)
    ...     return x * y
    >>> ag.explain(f, 1.0)
    Reverse mode through f
     0  Start at the result, and go backwards. ∇x means the derivative of f with respect to x.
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
    check_budget(max_boxes)
    tape = record(f, args, argnums, keeps=True)
    items = folded(tape, max_boxes)
    folds = {node: box for box in boxes_in(items) if isinstance(box, Fold) for node in box.nodes}
    return Explanation(tape, items, mode, _MODES[mode][0](tape, seed, folds))


def _shown(step: ExplainedStep) -> list[Equation | str]:
    """The step's equations. An operation with very many operands shows the first and the last."""
    equations = step.equations
    positions = shown_positions(
        len(equations), _MOST_LINES + 1 if step.computes else len(equations)
    )
    gap = f"… and {len(equations) - _MOST_LINES:,} more"
    return [gap if i is None else equations[i] for i in positions]


def _lines(step: ExplainedStep) -> list[str]:
    return [x if isinstance(x, str) else x.text for x in _shown(step)]


def _heading(step: ExplainedStep) -> str:
    return step.heading if isinstance(step.heading, str) else step.heading.text


def _panel(step: ExplainedStep) -> str:
    """The step as HTML and MathML."""
    if isinstance(step.heading, str):
        heading = f"<p>{as_text(step.heading)}</p>"
    else:
        heading = f"{_equation(step.heading)}<code>{as_text(step.nodes[0].source)}</code>"
    return f"<header>{heading}</header>{''.join(map(_equation, _shown(step)))}"


def _equation(equation: Equation | str) -> str:
    inside = as_text(equation) if isinstance(equation, str) else _pieces(equation)
    return f'<div class="equation">{inside}</div>'


def _pieces(equation: Equation) -> str:
    def piece(*parts: Math | str) -> str:
        markup = (x.markup if isinstance(x, Math) else f'<mo form="infix">{x}</mo>' for x in parts)
        return f'<math displaystyle="true">{"".join(markup)}</math>'

    # MathML does not break lines, so each side is an element of its own.
    first, *rest = equation.sides
    pieces = [piece(equation.left, equation.relation, first), *(piece("=", x) for x in rest)]
    if equation.total:
        pieces.append(f'<span class="total">so {_pieces(equation.total)}</span>')
    return "".join(pieces)
