"""How the uncompiled gradient scales: memory of a long chain, time of a filling loop, start-up.

Each figure comes from a fresh process. The exit status says whether all three targets are met.
"""

import os
import subprocess
import sys
import tempfile

CHAIN = """
import resource, sys, algrad as ag
def chain(x):
    for _ in range(1_000_000):
        x = x * 1.000001
    return x
assert abs(ag.grad(chain)(1.0) / 1.000001**1_000_000 - 1) < 1e-9
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6)
"""

LOOP = """
import time, numpy as np, algrad as ag
def fill(x):
    y = np.ones_like(x)
    for i in range(1, len(x)):
        y[i] = y[i - 1] * x[i]
    return y.sum()
ag.grad(fill)(np.ones(9))
start = time.perf_counter()
ag.grad(fill)(np.ones({n}))
print((time.perf_counter() - start) / {n} * 1e6)
"""

START = """
import time, numpy as np
start = time.perf_counter()
import algrad as ag
ag.grad(lambda x: np.sum(np.sin(x)))(np.ones(3))
print(time.perf_counter() - start)
"""


def measured(script: str, repeats: int = 1) -> float:
    """The least of the numbers that the script prints. Bytecode is cached, as after an install."""
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        command = [sys.executable, "-c", script]
        return min(float(subprocess.check_output(command, env=settings)) for _ in range(repeats))


def main() -> bool:
    megabytes = measured(CHAIN)
    print(f"a chain of a million scalar operations: {megabytes:.0f} MB at the peak (target 500)")
    short, long = (measured(LOOP.format(n=n), 2) for n in (4_000, 64_000))
    print(f"y[i] = y[i-1] * x[i]: {short:.0f} us an item for 4,000, {long:.0f} us for 64,000")
    seconds = measured(START, 8)
    print(f"import algrad and a first gradient, after import numpy: {seconds:.3f} s (target 0.15)")
    return megabytes < 500 and long < 2 * short and seconds < 0.15


if __name__ == "__main__":
    sys.exit(not main())
