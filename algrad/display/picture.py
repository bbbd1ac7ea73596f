"""A run as SVG: a box for each node or fold, with its formula, value and derivative."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

from algrad.algebra.arraytype import FLOAT, ArrayType
from algrad.display.folding import Cluster, Shown, boxes_in
from algrad.display.layout import Box, GraphLayout, Point, Rectangle, lay_out
from algrad.display.notation import TIMES
from algrad.display.tape import Fold, RecordedRun, TapeNode

NOT_LATEX = 'class="mathjax_ignore tex2jax_ignore"'  # or a notebook typesets what lies between $s

_LETTER, _LINE, _PADDING, _MARGIN = 7.25, 17, 9, 14  # in pixels, for a monospaced font of 12
_WIDEST = 900  # a picture wider than this is turned to run downwards
_LONGEST = 34  # characters of a name or a formula; the tooltip has the whole


@dataclass
class Label:
    """What one box says."""

    name: str
    formula: str = ""
    value: str = ""
    shape: str = ""
    derivative: str = ""
    style: str = ""
    tooltip: str = ""

    @property
    def size(self) -> Point:
        lines = [self.name + self.formula, f"{self.value}  {self.shape}".strip(), self.derivative]
        width = max(_columns(line) for line in lines) * _LETTER
        return max(width, 36) + 2 * _PADDING, _LINE * (3 if self.derivative else 2) + _PADDING + 2


class Picture:
    """The boxes of a tape and the arrows between them.

    Each box shows the value of one node, its representative. That of a fold is the last of its
    nodes that is used outside it.
    """

    def __init__(self, tape: RecordedRun, items: Sequence[Shown]) -> None:
        self._tape, self._items = tape, items
        self._boxes = {
            node: box
            for box in boxes_in(items)
            for node in (box.nodes if isinstance(box, Fold) else [box])
        }
        crossing = [
            (parent, node)
            for node in tape.nodes
            for parent in node.parents
            if self._boxes[parent] is not self._boxes[node]
        ]
        self._edges = list(dict.fromkeys((self._boxes[a], self._boxes[b]) for a, b in crossing))
        used_outside = {parent for parent, _ in crossing} | set(tape.results)
        self.representatives: dict[Box, TapeNode] = {
            box: node
            for node, box in self._boxes.items()
            if node is box or (node in used_outside and not node.is_input)
        }

    def box_of(self, node: TapeNode) -> int:
        """The number by which the SVG knows the box that holds `node`."""
        return _index(self._boxes[node])

    def svg(self, derivatives: Mapping[TapeNode, str], style: str = "", turn: bool = True) -> str:
        """The picture, with the text of some nodes' `derivatives` and a `style` sheet inside it."""
        labels = {box: self._label(box, derivatives) for box in boxes_in(self._items)}
        sizes = {box: label.size for box, label in labels.items()}
        layout = lay_out(self._items, sizes, self._edges, across=True)
        if turn and layout.width > _WIDEST:
            downwards = lay_out(self._items, sizes, self._edges, across=False)
            layout = min(layout, downwards, key=lambda layout: layout.width)
        width, height = round(layout.width) + 2 * _MARGIN, round(layout.height) + 2 * _MARGIN
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="algrad-graph" role="img" '
            f'width="{width}" height="{height}" viewBox="{-_MARGIN} {-_MARGIN} {width} {height}" '
            f'aria-label="The computation graph of {as_text(self._tape.title)}">'
            + (f"<style>{style}</style>" if style else "")
            + f'<rect class="paper" x="{-_MARGIN}" y="{-_MARGIN}" '
            + 'width="100%" height="100%" rx="8"/>'
            + "\n".join(_elements(layout, labels))
            + "</svg>"
        )

    def _label(self, box: Box, derivatives: Mapping[TapeNode, str]) -> Label:
        shown = self.representatives.get(box)
        label = _fold_label(box, shown) if isinstance(box, Fold) else _node_label(box)
        label.name, label.formula = _shortened(label.name), _shortened(label.formula)
        if shown is not None:
            label.shape, label.derivative = _brief(shown.type), derivatives.get(shown, "")
            label.style += " result" * (shown in self._tape.results)
        return label


def _node_label(node: TapeNode) -> Label:
    style = "input" if node.is_input else "operation" if node.op else "constant"
    label = Label(node.name, value=node.summary, style=style)
    if node.op:
        label.formula = f" = {node.expression(node.named_operands()).text}"
    label.tooltip = f"{node.name}{label.formula}\n{node.type}\n{node.source}"
    return label


def _fold_label(fold: Fold, shown: TapeNode | None) -> Label:
    operations = sum(node.op is not None and not node.position for node in fold.nodes)
    inputs = sum(node.is_input for node in fold.nodes)
    counts = (operations, "operation"), (inputs, "input")
    count = ", ".join(f"{n:,} {what}{'s' * (n > 1)}" for n, what in counts if n)
    value = f"{_shortened(shown.name)} = {shown.summary}" if shown else ""
    style = "fold" if operations else "fold input"
    return Label(fold.title, f": {count}", value, style=style, tooltip=f"{fold.title}: {count}")


def _brief(of: ArrayType) -> str:
    """A type in short, which leaves out float64 and the shape of a scalar."""
    shape = f"[{TIMES.join(map(str, of.shape))}]" if of.shape else ""
    return shape if of.dtype == FLOAT else f"{of.dtype}{shape}"


def _elements(layout: GraphLayout, labels: Mapping[Box, Label]) -> list[str]:
    frames = [_frame(x.title, at) for x, at in layout.places.items() if isinstance(x, Cluster)]
    arrows = [_arrow(_index(a), _index(b), points) for (a, b), points in layout.arrows.items()]
    return frames + arrows + [_box(_index(x), labels[x], layout.places[x]) for x in labels]


def _index(box: Box) -> int:
    return (box.nodes[0] if isinstance(box, Fold) else box).index


def _frame(title: str, at: Rectangle) -> str:
    return (
        f'<g class="frame" transform="translate({at.x:.0f} {at.y:.0f})">'
        f'<rect width="{at.width:.0f}" height="{at.height:.0f}" rx="10"/>'
        f'<text x="10" y="17">{as_text(_shortened(title))}</text></g>'
    )


def _arrow(source: int, target: int, points: Sequence[Point]) -> str:
    start, *curve, tip = (f"{x:.1f},{y:.1f}" for x, y in points)
    ends = f'data-from="{source}" data-to="{target}"'
    if not curve:
        return f'<g class="edge far" {ends}><path d="M{start}L{tip}"/></g>'
    (x0, y0), (x1, y1) = points[-2:]
    angle = math.degrees(math.atan2(y1 - y0, x1 - x0))
    return (
        f'<g class="edge" {ends}>'
        f'<path d="M{start}C{" ".join(curve)}"/>'
        f'<polygon points="0,0 -8,-3.5 -8,3.5" '
        f'transform="translate({tip}) rotate({angle:.0f})"/></g>'
    )


def _box(index: int, label: Label, at: Rectangle) -> str:
    def line(number: int, style: str, markup: str, x: float = _PADDING) -> str:
        return f'<text class="{style}" x="{x:.0f}" y="{number * _LINE + 1}">{markup}</text>'

    def alarm(text: str) -> str:
        return " alarm" * any(word in text.rpartition(" = ")[2] for word in ("nan", "inf"))

    size = f'width="{at.width:.0f}" height="{at.height:.0f}" rx="7"'
    name = f'<tspan class="name">{as_text(label.name)}</tspan>'
    parts = [
        f"<title>{'&#10;'.join(map(as_text, label.tooltip.splitlines()))}</title>",
        f'<rect class="behind" x="3" y="3" {size}/>' * ("fold" in label.style),
        f"<rect {size}/>",
        line(1, "formula", name + as_text(label.formula)),
        line(2, "value" + alarm(label.value), as_text(label.value)),
    ]
    if label.shape:
        parts.append(line(2, "shape", label.shape, at.width - _PADDING))
    if label.derivative:
        parts.append(line(3, "derivative" + alarm(label.derivative), as_text(label.derivative)))
    place = f'transform="translate({at.x:.0f} {at.y:.0f})"'
    return f'<g class="box {label.style}" data-node="{index}" {place}>{"".join(parts)}</g>'


def as_text(text: str) -> str:
    """Escape text for HTML and XML, and replace control characters, which XML cannot hold."""
    return escape("".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}…{text[1 - _LONGEST // 2 :]}"


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
