import os
import subprocess
import sys

import numpy as np
import pytest

import algrad as ag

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


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_call_what_its_parent_compiled():
    f, x = ag.jit(lambda x: np.sum(np.exp(x))), np.zeros(500_000)
    assert f(x) == 500_000
    if (child := os.fork()) == 0:
        os._exit(int(f(x) != 500_000))
    assert os.waitpid(child, 0)[1] == 0
