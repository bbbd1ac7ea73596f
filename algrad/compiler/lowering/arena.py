"""Places temporary buffers in one block, where the dead make room for others."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence

from algrad.compiler.lowering.views import Buffer

LINE = 64  # bytes in a cache line
_PAGE = 4096
_MOST_TRIED = 32  # holes, so that planning stays linear


def plan(steps: Sequence[Sequence[Buffer]]) -> tuple[dict[Buffer, int], int]:
    """From the temporaries that each step touches: their offsets, and the size of the block."""
    last = {buffer: i for i, buffers in enumerate(steps) for buffer in buffers}
    arena, offsets = Arena(), {}
    for i, buffers in enumerate(steps):
        distinct = dict.fromkeys(buffers)
        for buffer in distinct:
            if buffer not in offsets:
                offsets[buffer] = arena.take(_room(buffer))
        for buffer in distinct:
            if last[buffer] == i:
                arena.give_back(offsets[buffer], _room(buffer))
    return offsets, arena.size


def _room(buffer: Buffer) -> int:
    size = max(LINE, -(-buffer.bytes // LINE) * LINE)
    # Arrays that lie whole pages apart compete for the same sets of the cache.
    return size + 5 * LINE if size % _PAGE == 0 else size


class Arena:
    def __init__(self) -> None:
        self.size = 0
        self._holes: list[tuple[int, int]] = []  # start and stop, in order

    def take(self, size: int) -> int:
        holes = self._holes
        tried = enumerate(holes[:_MOST_TRIED])
        fits = [(stop - start, i) for i, (start, stop) in tried if stop - start >= size]
        if not fits and not (holes and holes[-1][1] == self.size):
            holes.append((self.size, self.size))
        i = min(fits)[1] if fits else len(holes) - 1
        start, stop = holes[i]
        holes[i : i + 1] = [(start + size, stop)] if start + size < stop else []
        self.size = max(self.size, start + size)
        return start

    def give_back(self, start: int, size: int) -> None:
        holes, stop = self._holes, start + size
        first = last = bisect(holes, (start, stop))
        if first and holes[first - 1][1] == start:
            first -= 1
            start = holes[first][0]
        if last < len(holes) and holes[last][0] == stop:
            stop = holes[last][1]
            last += 1
        holes[first:last] = [(start, stop)]
