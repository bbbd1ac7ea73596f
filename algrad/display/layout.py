"""Places boxes, clusters and arrows with Graphviz, which is given only sizes and never text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from algrad.display.folding import Cluster, Shown
from algrad.display.tape import Fold, TapeNode

Box: TypeAlias = TapeNode | Fold
Point: TypeAlias = tuple[float, float]

_POINTS_PER_INCH = 72
_MOST_ROUTING = 1000  # layers crossed, summed over the arrows; Graphviz needs minutes for many more


class Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float


@dataclass
class GraphLayout:
    """Positions in pixels from the top left. An arrow is a cubic Bézier curve and then its tip.

    In a tangled graph, the longest arrows are not routed around the boxes, and have only two ends.
    """

    width: float
    height: float
    places: dict[Shown, Rectangle]
    arrows: dict[tuple[Box, Box], list[Point]]


def lay_out(
    items: Sequence[Shown],
    sizes: Mapping[Box, Point],
    edges: Sequence[tuple[Box, Box]],
    across: bool,
) -> GraphLayout:
    """A layered layout, running from left to right if `across`, and otherwise downwards."""
    graph = _new_graph(rankdir="LR" if across else "TB", ranksep=0.42 if across else 0.32)
    graph.graph_attr.update(nodesep=0.22, newrank="true", mclimit=0.5, nslimit=8)
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    graph.edge_attr.update(arrowsize=0.6)
    parts: dict[Shown, Any] = {}
    _add(graph, items, sizes, parts)
    routed = _worth_routing(list(sizes), edges)
    for source, target in routed:
        graph.add_edge(parts[source], parts[target])
    graph.layout("dot")
    width, height = _numbers(graph.graph_attr["bb"])[2:]

    def point(text: str) -> Point:
        x, y = _numbers(text.removeprefix("e,"))
        return x, height - y

    def place(item: Shown) -> Rectangle:
        if isinstance(item, Cluster):
            left, bottom, right, top = _numbers(parts[item].graph_attr["bb"])
            return Rectangle(left, height - top, right - left, top - bottom)
        (x, y), (w, h) = point(parts[item].attr["pos"]), sizes[item]
        return Rectangle(x - w / 2, y - h / 2, w, h)

    arrows = {edge: [point(parts[box].attr["pos"]) for box in edge] for edge in edges}
    for source, target in routed:
        tip, *curve = map(point, graph.get_edge(parts[source], parts[target]).attr["pos"].split())
        arrows[source, target] = [*curve, tip]
    return GraphLayout(width, height, {item: place(item) for item in parts}, arrows)


def _worth_routing(boxes: Sequence[Box], edges: Sequence[tuple[Box, Box]]) -> list[tuple[Box, Box]]:
    """The shortest edges, as many as can be afforded. `boxes` are in the order computed."""
    order = {box: i for i, box in enumerate(boxes)}
    layer = dict.fromkeys(boxes, 0)
    for source, target in sorted(edges, key=lambda edge: order[edge[1]]):
        layer[target] = max(layer[target], layer[source] + 1)
    spans = {(source, target): layer[target] - layer[source] for source, target in edges}
    shortest = sorted(edges, key=spans.__getitem__)
    costs = accumulate(map(spans.__getitem__, shortest))
    return [edge for edge, cost in zip(shortest, costs) if cost <= _MOST_ROUTING]


def _new_graph(**attributes: object) -> Any:
    try:
        import pygraphviz
    except ImportError as error:
        advice = "pictures need pygraphviz, which is in algrad's extra `notebooks`"
        raise ImportError(f"{advice}: pip install 'pygraphviz>=2.0.4'") from error
    return pygraphviz.AGraph(directed=True, **attributes)


def _add(
    graph: Any, items: Sequence[Shown], sizes: Mapping[Box, Point], parts: dict[Shown, Any]
) -> None:
    for item in items:
        name = str(len(parts))
        if isinstance(item, Cluster):
            # An empty table reserves room for the title; text would have Graphviz look for fonts.
            cell = f'<td width="{7 * min(len(item.title), 34)}" height="6"></td>'
            room = {"label": f'<<table border="0"><tr>{cell}</tr></table>>', "margin": 9}
            parts[item] = graph.add_subgraph(name=f"cluster{name}", **room)
            _add(parts[item], item.items, sizes, parts)
        else:
            width, height = (size / _POINTS_PER_INCH for size in sizes[item])
            graph.add_node(name, width=width, height=height)
            parts[item] = graph.get_node(name)


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]
