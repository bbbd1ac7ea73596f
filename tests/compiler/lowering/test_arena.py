from itertools import combinations, pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from algrad.compiler.lowering.arena import plan
from algrad.compiler.lowering.views import ArrayBuffer

BYTE = np.dtype("i1")


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 5000)), max_size=30))
def test_buffers_that_live_together_never_overlap(lives):
    spans = {ArrayBuffer(BYTE, size): sorted(ends) for *ends, size in lives}
    offsets, size = plan([[b for b, span in spans.items() if i in span] for i in range(10)])
    assert all(offsets[b] % 64 == 0 and offsets[b] + b.size <= size for b in spans)
    for a, b in combinations(spans, 2):
        if spans[a][0] <= spans[b][1] and spans[b][0] <= spans[a][1]:
            assert offsets[a] + a.size <= offsets[b] or offsets[b] + b.size <= offsets[a]


def test_a_chain_needs_room_for_two():
    assert plan(list(pairwise(ArrayBuffer(BYTE, 640) for _ in range(100))))[1] == 1280
