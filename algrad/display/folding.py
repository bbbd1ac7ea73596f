"""Fitting a run of any length into a few boxes, by folding calls and loops."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from algrad.display.notation import TIMES
from algrad.display.tape import Fold, Group, Item, RecordedRun, TapeNode
from algrad.errors import ArgumentError

_BOXES = range(8, 121)  # more boxes are slow to lay out and hard to read
_FEWEST_PASSES = 4  # a loop with fewer passes is not worth folding
_MOST_ITEMS = 8  # in one group, so that opening it never adds many boxes


@dataclass(eq=False)
class Cluster:
    """An unfolded call, drawn as a border around what it computed."""

    title: str
    items: list[Shown]


Shown: TypeAlias = TapeNode | Fold | Cluster


def check_budget(max_boxes: int) -> None:
    if max_boxes not in _BOXES:
        raise ArgumentError(
            f"max_boxes must be from {_BOXES[0]} to {_BOXES[-1]}, not {max_boxes!r}"
        )


def folded(tape: RecordedRun, budget: int) -> list[Shown]:
    """The run in at most `budget` boxes, with the outermost groups opened first."""
    fits = len(tape.nodes) <= budget
    inputs, body = [node for node in tape.nodes if node.is_input], tape.body
    if not fits and len(inputs) > budget // 3:
        # Too many to list, such as a model's weights: each goes with the first step that uses it.
        unused = dict.fromkeys(inputs)
        body = _with_inputs(body, unused)
        inputs = list(unused)
    while len(body.items) == 1 and isinstance(body.items[0], Group):
        body = body.items[0]
    roots: list[Item] = [Group("", list(inputs)), Group("", body.items)]
    opened: dict[Group, Sequence[Item]] = {}
    queue, count = deque(roots), len(roots)
    while queue:
        group = queue.popleft()
        if isinstance(group, Group):
            items = group.items if fits else _in_chunks(_without_repetition(group.items))
            if fits or count + len(items) - 1 <= budget:
                opened[group], count = items, count + len(items) - 1
                # A stretch with no title is part of its parent's level.
                queue.extendleft(x for x in items if isinstance(x, Group) and not x.title)
                queue.extend(x for x in items if isinstance(x, Group) and x.title)
    return list(_shown(roots, opened))


def boxes_in(items: Sequence[Shown]) -> Iterator[TapeNode | Fold]:
    for item in items:
        yield from boxes_in(item.items) if isinstance(item, Cluster) else [item]


def _with_inputs(group: Group, unused: dict[TapeNode, None]) -> Group:
    """`group` with each input just before its first use. Those inputs leave `unused`."""
    items: list[Item] = []
    for item in group.items:
        for parent in item.parents if isinstance(item, TapeNode) else ():
            if parent in unused:
                del unused[parent]
                items.append(parent)
        items.append(_with_inputs(item, unused) if isinstance(item, Group) else item)
    return Group(group.title, items, group.site)


def _shown(items: Sequence[Item], opened: dict[Group, Sequence[Item]]) -> Iterator[Shown]:
    for item in items:
        if not isinstance(item, Group):
            yield item
            continue
        nodes = list(_nodes_in([item]))
        if len(nodes) <= 1:
            yield from nodes
        elif item not in opened:
            ends = [node for node in nodes if node.op] or nodes
            span = " … ".join(dict.fromkeys([ends[0].name, ends[-1].name]))
            yield Fold(item.title or span, nodes)
        elif item.title and sum(x.op is not None for x in nodes) > 1:
            yield Cluster(item.title, list(_shown(opened[item], opened)))
        else:
            yield from _shown(opened[item], opened)


def _nodes_in(items: Sequence[Item]) -> Iterator[TapeNode]:
    for item in items:
        if isinstance(item, TapeNode):
            yield item
        else:
            yield from item.nodes if isinstance(item, Fold) else _nodes_in(item.items)


def _key(item: Item) -> tuple[object, ...] | None:
    """A key that the same item has in every pass of a loop, or None if it has none."""
    if isinstance(item, Fold) or item.site is None:
        return None
    if isinstance(item, Group):
        return item.site, item.title
    return (item.site, type(item.op), item.position) if item.op else None


def _without_repetition(items: Sequence[Item]) -> list[Item]:
    """The items, with each loop cut down to its first pass, its last, and one box between."""
    keys = [_key(item) for item in items]
    counts, last = Counter(keys), {key: i for i, key in enumerate(keys)}
    kept: list[Item] = []
    start = 0
    while start < len(items):
        key = keys[start]
        if key is None or counts[key] < _FEWEST_PASSES:
            kept.append(items[start])
            start += 1
            continue
        # The loop ends once none of its keys occurs again.
        stop = at = start
        while at <= stop:
            stop = max(stop, last[keys[at]] if keys[at] else at)
            at += 1
        passes = [i for i in range(start, at) if keys[i] == key]
        if len(passes) < _FEWEST_PASSES:
            kept += items[start:at]
        else:
            middle = list(_nodes_in(items[passes[1] : passes[-1]]))
            kept += _without_repetition(items[start : passes[1]])
            kept.append(Fold(f"repeated {len(passes) - 2}{TIMES}", middle))
            kept += _without_repetition(items[passes[-1] : at])
        start = at
    return kept


def _in_chunks(items: list[Item]) -> list[Item]:
    if len(items) <= _MOST_ITEMS:
        return items
    size = -(-len(items) // _MOST_ITEMS)
    chunks = (items[i : i + size] for i in range(0, len(items), size))
    return [Group("", chunk) if len(chunk) > 1 else chunk[0] for chunk in chunks]
