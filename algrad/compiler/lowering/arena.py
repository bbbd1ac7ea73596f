"""Memory planning: packs temporaries into one arena, and reuses space by their liveness."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence

from algrad.compiler.lowering.views import ArrayBuffer

LINE = 64  # bytes in a cache line
_PAGE = 4096
_MOST_TRIED = 32  # the best fit is sought among this many holes, so planning stays linear


def plan(steps: Sequence[Sequence[ArrayBuffer]]) -> tuple[dict[ArrayBuffer, int], int]:
    """Given the temporaries that each step touches, return their offsets and the arena's size."""
    last = {buffer: i for i, buffers in enumerate(steps) for buffer in buffers}
    arena, offsets = Arena(), {}
    for i, buffers in enumerate(steps):
        distinct = dict.fromkeys(buffers)
        for buffer in distinct:
            if buffer not in offsets:
                offsets[buffer] = arena.allocate(_padded_bytes(buffer))
        for buffer in distinct:
            if last[buffer] == i:
                arena.free(offsets[buffer], _padded_bytes(buffer))
    return offsets, arena.size


def _padded_bytes(buffer: ArrayBuffer) -> int:
    size = max(LINE, -(-buffer.bytes // LINE) * LINE)
    # Arrays that lie whole pages apart compete for the same sets of the cache.
    return size + 5 * LINE if size % _PAGE == 0 else size


class Arena:
    """A best-fit allocator of offsets, which grows as needed and merges adjacent holes."""

    def __init__(self) -> None:
        self.size = 0
        self._holes: list[tuple[int, int]] = []  # start and stop, in order

    def allocate(self, size: int) -> int:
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

    def free(self, start: int, size: int) -> None:
        holes, stop = self._holes, start + size
        first = last = bisect(holes, (start, stop))
        if first and holes[first - 1][1] == start:
            first -= 1
            start = holes[first][0]
        if last < len(holes) and holes[last][0] == stop:
            stop = holes[last][1]
            last += 1
        holes[first:last] = [(start, stop)]
