import os
import subprocess
import sys

import numpy as np
import pytest
from compiled import assert_compiles

import algrad as ag
from algrad.compiler.emit import tasks

SCRIPT = """
import numpy as np, algrad as ag
x = np.random.default_rng(0).normal(size=(3000, 200))
total, columns = ag.jit(lambda x: (np.sum(np.sin(x)), np.sum(x.T @ x[:, :9], 0)))(x)
print(total.hex(), columns.tobytes().hex())
"""


def test_the_number_of_threads_changes_no_bit():
    def run(threads):
        environment = os.environ | {"ALGRAD_NUM_THREADS": threads}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)

    assert run("1") == run("3")


IN_ROUNDS = {
    "elementwise": lambda x: np.sin(x.ravel()[1:]),
    "total": lambda x: np.sum(np.sin(x.ravel()[1:])),
    "rows and columns": lambda x: (np.sum(np.sin(x), 0), np.sum(np.sin(x), 1)),
    "extremes": lambda x: (np.max(np.sin(x) - 2, 0), np.min(np.sin(x) + 2), np.all(x < 9)),
    "pairs": ag.grad(lambda x: np.sum(np.exp(-((x[:, :1] - x[:, 1]) ** 2)))),
    "scatter": ag.grad(lambda x: np.sum(np.sin(x[0][np.arange(200_000) % 77]))),
}


@pytest.mark.parametrize("name", IN_ROUNDS)
def test_a_kernel_split_into_rounds_gives_numpys_answer(name, monkeypatch):
    monkeypatch.setattr(tasks, "ROUND_WORK", 300_000)
    f, x = IN_ROUNDS[name], np.random.default_rng(0).normal(size=(1003, 211))
    emitted, emit = [], tasks._accumulating
    monkeypatch.setattr(tasks, "_accumulating", lambda k: emitted.append(k) or emit(k))
    assert_compiles(f, x, rtol=1e-9)
    assert emitted


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_call_what_its_parent_compiled():
    f, x = ag.jit(lambda x: np.sum(np.exp(x))), np.zeros(500_000)
    assert f(x) == 500_000
    if (child := os.fork()) == 0:
        os._exit(int(f(x) != 500_000))
    assert os.waitpid(child, 0)[1] == 0
