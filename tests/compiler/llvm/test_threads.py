import ctypes
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from forks import a_child_can_start_threads

from algrad.compiler.llvm.engine import compile
from algrad.compiler.llvm.ir import I64, PTR, Module, load, offset, store
from algrad.compiler.llvm.threads import parallel_for, thread_count

TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
ROW = 7
needs_workers = pytest.mark.skipif(thread_count() == 1, reason="there is only one CPU")


class Loops:
    """Compiled loops whose tasks count their calls, or call Python."""

    def __init__(self):
        module = Module()
        task = module.function("count", {"counts": PTR, "index": I64})
        store(task["counts"], load(task["counts"], I64, task["index"]) + 1, task["index"])
        row = module.function("row", {"counts": PTR, "index": I64})
        parallel_for(row, task, offset(row["counts"], row["index"] * ROW, I64), ROW)
        callback = module.function("callback", {"function": PTR, "index": I64})
        callback.call(callback["function"], [callback["function"], callback["index"]])
        for name, body in {"flat": task, "nested": row, "python": callback}.items():
            f = module.function(name, {"context": PTR, "n": I64})
            parallel_for(f, body, f["context"], f["n"])
        self.code = compile(module)

    def counts(self, n, name="flat", repeats=1):
        counts, run = np.zeros(ROW * max(n, 0) + 1, np.int64), TASK(self.code.address(name))
        for _ in range(repeats):
            run(counts.ctypes.data, n)
        return counts

    def each(self, n, function):
        TASK(self.code.address("python"))(TASK(lambda _, index: function(index)), n)

    def meet(self):
        """The thread of each task, in a loop that can end only if every thread takes part."""
        barrier, threads = threading.Barrier(thread_count(), timeout=20), {}

        def task(index):
            barrier.wait()
            threads[index] = threading.get_native_id()

        self.each(thread_count(), task)
        return [threads[index] for index in range(thread_count())]


@pytest.fixture(scope="module")
def loops():
    return Loops()


def run_script(script, **environment):
    folders = [str(Path(__file__).parent), str(Path(__file__).parents[2] / "support")]
    prelude = f"import os, sys, time\nsys.path[:0] = {folders!r}\n"
    source = prelude + "from test_threads import *\n" + textwrap.dedent(script)
    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment}
    done = subprocess.run([sys.executable, "-c", source], env=env, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("n", [-1, 0, 1, 2, 3, 17, 1000])
def test_every_task_runs_once(loops, n):
    counts = loops.counts(n, repeats=500)
    assert (counts == 500 * (np.arange(len(counts)) < n)).all()


def test_loops_nest(loops):
    assert (loops.counts(9, "nested", repeats=50)[:-1] == 50).all()


def test_many_callers_at_once(loops):
    with ThreadPoolExecutor(4) as executor:
        for counts in executor.map(lambda _: loops.counts(64, repeats=500), range(8)):
            assert (counts[:64] == 500).all()


@needs_workers
def test_every_thread_takes_part_and_the_caller_comes_first(loops):
    threads = loops.meet()
    assert threads[0] == threading.get_native_id()
    assert len(set(threads)) == thread_count()


@needs_workers
def test_a_stalled_thread_holds_up_only_the_task_it_has(loops):
    n, done, others_done, waited = 8 * thread_count(), [], threading.Event(), []

    def task(index):
        if index == n - 8:
            waited.append(others_done.wait(20))
            return
        done.append(index)
        if len(done) == n - 1:
            others_done.set()

    loops.each(n, task)
    assert waited == [True]


def test_more_threads_than_cpus_sleep_wake_fork_and_exit():
    script = """
        loops = Loops()
        for n in [2, 5, 9, 100] * 5:
            assert (loops.counts(n, repeats=20)[:n] == 20).all()
            time.sleep(0.002)
        assert len(set(loops.meet())) == 9
        time.sleep(0.2)
        before = time.process_time()
        time.sleep(0.2)
        assert time.process_time() - before < 0.05, "idle workers must sleep"
        threading.Thread(target=loops.counts, args=(50, "flat", 10**9), daemon=True).start()
    """
    fork = """
        if (child := os.fork()) == 0:
            os._exit(len(set(loops.meet())))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    """
    run_script(script + fork if a_child_can_start_threads() else script, ALGRAD_NUM_THREADS="9")


def test_one_thread_needs_no_pool():
    run_script("assert Loops().meet() == [threading.get_native_id()]", ALGRAD_NUM_THREADS="1")


@pytest.mark.parametrize(
    ("ours", "openmp", "count"),
    [("", "", 6), ("3", "1", 3), ("8", "", 8), ("", "4,2", 4), ("", "99", 6), ("", "many", 6)],
)
def test_thread_count(monkeypatch, ours, openmp, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setenv("ALGRAD_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert thread_count.__wrapped__() == count


@pytest.mark.parametrize("setting", ["0", "-2", "two", "100000"])
def test_a_bad_thread_count_is_refused(monkeypatch, setting):
    monkeypatch.setenv("ALGRAD_NUM_THREADS", setting)
    with pytest.raises(ValueError, match="ALGRAD_NUM_THREADS"):
        thread_count.__wrapped__()
