"""`draw`: a picture of one run of a function."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from xml.etree import ElementTree

from algrad.algebra.arraytype import Data
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.backends.graph.backward import checked_seed, pull_back
from algrad.display.console import printable
from algrad.display.files import asset, save_text
from algrad.display.folding import boxes_in, check_budget, folded
from algrad.display.notation import summary
from algrad.display.picture import Picture
from algrad.display.raster import as_png
from algrad.display.recording import record
from algrad.display.tape import RecordedRun, TapeNode

_WIDEST_SHRUNK = 1000  # pixels; a wider picture scrolls, since fitting it would shrink its text


class Drawing:
    """What `draw` returns. A notebook shows it, and `svg` is its text."""

    def __init__(self, svg: str, description: str) -> None:
        self.svg, self._description = svg, description

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to an SVG file, which follows the reader's light or dark theme.

        :param path: the file's name, which ends in ".svg".
        """
        save_text(path, self.svg, ".svg")

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, object], dict[str, object]]:
        # JupyterLab shows an SVG only in a notebook that it trusts, and otherwise takes the PNG.
        width = int(ElementTree.fromstring(self.svg).attrib["width"])
        fit = {"unconfined": width > _WIDEST_SHRUNK}
        data = {"image/svg+xml": self.svg, "image/png": as_png(self.svg, width)}
        return dict(data), {"image/svg+xml": fit, "image/png": {**fit, "width": width}}

    def __repr__(self) -> str:
        return printable(f"<Drawing of {self._description}>")


def draw(
    f: Callable[..., Tree],
    *args: Tree,
    argnums: int | Sequence[int] | None = None,
    seed: Data = None,
    max_boxes: int = 40,
) -> Drawing:
    """Draw the graph of `f(*args)`, with your variable names, shapes, values and gradients.

    :param f: the function. It really runs, so it may branch and loop on its values.
    :param args: its arguments.
    :param argnums: the positions of the arguments to follow. By default, those that hold floats.
    :param seed: a weight for each element of the result. Without it, gradients are shown only if
        the result is a real scalar.
    :param max_boxes: from 8 to 120. A run with more values than this is folded by call and by loop.
    :returns: a `Drawing`, which a notebook shows and which can be saved as SVG.

    >>> import algrad as ag, numpy as np
    >>> ag.draw(lambda x, y: x * y + np.sin(x), 2.0, 3.0)
    <Drawing of <lambda>: 5 values in 5 boxes>
    """
    check_budget(max_boxes)
    tape = record(f, args, argnums)
    items = folded(tape, max_boxes)
    picture = Picture(tape, items)
    gradients = _gradients(tape, list(picture.representatives.values()), seed)
    texts = {node: f"∇ {summary(x)}" for node, x in gradients.items()}
    count = f"{len(tape.nodes):,} values in {len(list(boxes_in(items)))} boxes"
    svg = picture.svg(texts, asset("graph.css") + asset("paper.css"))
    return Drawing(svg, f"{tape.title}: {count}")


def _gradients(tape: RecordedRun, shown: Sequence[TapeNode], seed: Data) -> dict[TapeNode, Data]:
    """One backward sweep, which keeps the gradients of the `shown` nodes alone."""
    if seed is None and [(y.type.shape, y.type.dtype.kind) for y in tape.results] != [((), "f")]:
        return {}
    result = tape.only_result()
    links = {node: node.link for node in shown if node.link is not None}
    if not links:
        return {}
    roots = [(result.link, checked_seed(NUMPY, result.type, seed))]
    return dict(zip(links, pull_back(NUMPY, roots, list(links.values()))))
