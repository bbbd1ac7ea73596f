import numpy as np
import pytest
from machine_code import run

from algrad.compiler.llvm.ir import BOOL, F64, I64, gather, load, scatter, store
from algrad.compiler.llvm.targets import runnable

FAR_AWAY = 1 << 44
on_each_target = pytest.mark.parametrize("target", runnable().values(), ids=runnable())


@on_each_target
@pytest.mark.parametrize("lanes", [1, 4])
def test_masked_lanes_read_as_the_fill_and_write_nothing(target, lanes):
    def body(f, x, filled, kept):
        with f.loop(0, 8, lanes) as loop:
            inside = loop.index + f.iota(lanes) < 5
            value = load(x, F64, loop.index, lanes, mask=inside, fill=-1)
            store(filled, value, loop.index)
            store(kept, value, loop.index, mask=inside)

    run(body, np.arange(5.0), filled := np.zeros(8), kept := np.full(8, 9.0), target=target)
    assert filled.tolist() == [0, 1, 2, 3, 4, -1, -1, -1]
    assert kept.tolist() == [0, 1, 2, 3, 4, 9, 9, 9]


@on_each_target
def test_gather_and_scatter_skip_masked_positions_and_the_last_write_wins(target):
    def body(f, x, positions, gathered, scattered):
        at = load(positions, I64, lanes=4)
        store(gathered, gather(x, F64, at, mask=at < 3, fill=-1))
        scatter(scattered, f.vector([1, 2, 3, 4], F64), at, mask=at < 3)

    x, positions = np.array([10.0, 20, 30]), np.array([2, FAR_AWAY, 0, 2])
    run(body, x, positions, gathered := np.zeros(4), scattered := np.zeros(3), target=target)
    assert gathered.tolist() == [30, -1, 10, 30]
    assert scattered.tolist() == [3, 0, 4]


def test_a_bool_takes_a_byte_and_any_but_zero_is_true():
    out = np.full(5, 7, np.uint8)
    run(lambda f, x, y: store(y, load(x, BOOL, 1, lanes=4)), np.uint8([1, 0, 2, 255, 1]), out)
    assert out.tolist() == [0, 1, 1, 1, 7]
