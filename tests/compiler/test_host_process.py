"""Compiled code as a guest in its process: memory, forks, signals and missing support."""

import _thread
import os
import signal
import subprocess
import sys
import textwrap
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiled import assert_same
from forks import a_child_can_start_threads

import algrad as ag
from algrad.compiler.native import Native

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def run(*parts):
    source = "\n".join(map(textwrap.dedent, ("import numpy as np, algrad as ag", *parts)))
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode(errors="replace")


def with_temporaries(x):
    y = np.cumsum(np.sin(x))
    return np.sum(y * y[::-1])


def test_specializations_and_functions_share_their_scratch():
    x, f, g = np.ones(500_000), ag.jit(with_temporaries), ag.jit(lambda x: with_temporaries(-x))
    ag.jit(with_temporaries)(x)
    tracemalloc.start()
    try:
        for i in range(4):
            f(x[i:]), g(x[i:])
        assert x.nbytes < tracemalloc.get_traced_memory()[0] < 3 * x.nbytes
        del f, g
        assert tracemalloc.get_traced_memory()[0] < x.nbytes / 2
    finally:
        tracemalloc.stop()


def test_many_threads_with_different_functions_keep_their_own_temporaries():
    f, xs = ag.jit(with_temporaries), [np.linspace(0, n, 20_000 * n) for n in (1, 2, 3)]
    with ThreadPoolExecutor(12) as pool:
        assert_same(list(pool.map(f, xs * 40)), list(map(with_temporaries, xs)) * 40, 1e-9)


def test_a_host_callback_may_call_a_function_that_needs_more_scratch():
    inner, large = ag.jit(with_temporaries), np.linspace(0, 1, 50_000)

    class Scaled(ag.Operation):
        def evaluate(self, xp, x):
            return x * inner(large)

        def infer(self, x):
            return x

    def outer(x):
        y = np.cumsum(x)
        return Scaled()(y) + y[::-1]

    x = np.arange(100.0)
    assert_same(ag.jit(outer)(x), np.cumsum(x) * with_temporaries(large) + np.cumsum(x)[::-1], 1e-9)


def test_a_traceback_keeps_no_view_of_scratch_memory():
    with pytest.raises(np.linalg.LinAlgError) as raised:
        ag.jit(lambda a: np.linalg.inv(a * 0).sum())(np.ones((3, 3)))
    inside = [entry for entry in raised.traceback if "numpy" in entry.path.parts]
    assert inside
    assert not any(entry.locals for entry in inside)


def forever(x):
    return ag.while_loop(lambda x: x > 0, lambda x: x + 0.0, x)


def nested(depth):
    def step(x, _):
        return (nested(depth - 1)(x) if depth else np.sin(x)), None

    return lambda x: ag.scan(step, x, np.zeros(100 * bool(depth) + 1))[0]


ENDLESS = {
    "while_loop": forever,
    "short scans, nested": nested(8),
    "a loop in a branch in a scan": lambda x: ag.scan(
        lambda x, _: (ag.cond(x > 0, forever, lambda x: x, x), None), x, np.zeros(3)
    )[0],
    "a body that uses threads": lambda x: ag.while_loop(
        lambda v: v[0] > 0, lambda v: np.exp(-v), x * np.ones(300_000)
    )[0],
    "one fused loop": lambda x: np.sum(np.sin((v := np.arange(200_000) * x)[:, None] - v)),
}


@pytest.fixture
def handler():
    """Python's own handler. A job that a shell script starts in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield signal.default_int_handler
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_a_loop(name, handler):
    compiled, main = ag.jit(ENDLESS[name]), threading.get_ident()

    def is_in_machine_code():
        return sys._current_frames()[main].f_code is Native.__call__.__code__

    def interrupt():
        while not is_in_machine_code() and not done.wait(0.01):
            pass
        if not done.wait(0.05):
            _thread.interrupt_main()

    done, thread = threading.Event(), threading.Thread(target=interrupt)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            compiled(1.0)
    finally:
        done.set()
        thread.join()
    assert signal.getsignal(signal.SIGINT) is handler
    assert ag.jit(forever)(-1.0) == -1.0


def test_a_long_unrolled_loop_polls_for_signals():
    def f(x):
        for _ in range(10):
            x = np.sin(x[::-1])
        return x

    assert '@"poll"' in ag.stages(f, np.ones(2_000_000))["llvm"]
    assert '@"poll"' not in ag.stages(f, np.ones(2000))["llvm"]


@needs_fork
def test_the_users_handler_runs_in_a_loop_and_in_a_child_of_another_thread():
    run("""
        import os, signal, threading
        f, rings = ag.jit(lambda x: ag.while_loop(lambda x: x > 0, lambda x: x + 0.0, x)), []
        f(-1.0)
        def ring(*_):
            rings.append(f(-2.0))
            if len(rings) == 3:
                os._exit(7 if rings == [-2.0] * 3 else 1)
        def fork():
            if (child := os.fork()) == 0:
                signal.signal(signal.SIGALRM, ring)
                signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
                f(1.0)
            rings.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        thread = threading.Thread(target=fork)
        thread.start()
        thread.join()
        assert rings == [7]
    """)


# Each makes the other thread call `pause()` while it holds some lock or resource.
PAUSES = {
    "importing": """
        class Finder:
            def find_spec(self, name, *_):
                if name == "algrad.compiler.llvm.targets":
                    pause()
                    logging.getLogger("this takes a lock")
        sys.meta_path.insert(0, Finder())
    """,
    "inside LLVM": """
        import llvmlite.binding as llvm
        ag.jit(np.tanh)(x)
        llvm.ffi.register_lock_callback(pause, lambda: None)
    """,
    "compiling shared code": """
        from algrad.compiler.llvm import scratch
        define = scratch.define
        scratch.define = lambda module: (pause(), define(module))
    """,
    "tracing": "tracing = pause",
    "in a cached property": """
        from algrad.algebra.program import Program
        last_uses = Program.last_uses.func
        Program.last_uses.func = lambda program: (pause(), last_uses(program))[1]
    """,
    "running": "running = pause",
}


@pytest.mark.parametrize("where", PAUSES)
def test_a_child_forked_while_another_thread_works_can_compile_and_run(where):
    if not a_child_can_start_threads():
        pytest.skip("a forked child cannot start threads here")
    before = """
        import faulthandler, logging, os, sys, threading
        x, paused, forked = np.linspace(0, 1, 100_000), threading.Event(), threading.Event()
        def pause():
            if threading.current_thread().name == "other" and not paused.is_set():
                paused.set()
                forked.wait(0.5)  # which runs out if the fork waits for this thread
        tracing = running = lambda: None
        class Callback(ag.Operation):
            def evaluate(self, xp, x):
                running()
                return x
            def infer(self, x):
                return x
        @ag.jit
        def f(x):
            tracing()
            return Callback()(np.exp(x))
    """
    after = """
        thread = threading.Thread(target=f, args=(x,), name="other")
        thread.start()
        assert paused.wait(100)
        if (child := os.fork()) == 0:
            faulthandler.dump_traceback_later(100, exit=True)
            os._exit(0 if np.allclose(f(x), np.exp(x)) and ag.jit(np.cos)(0.0) == 1 else 2)
        forked.set()
        thread.join()
        assert os.waitpid(child, 0)[1] == 0
    """
    run(before, PAUSES[where], after)


OBSTACLES = {
    "no llvmlite": "sys.modules['llvmlite'] = None",
    "no JIT": """
        import llvmlite.binding as llvm
        def refuse(**options):
            raise RuntimeError("no executable memory")
        llvm.create_lljit_compiler = refuse
    """,
    "a missing symbol": """
        from algrad.compiler.emit.intrinsics import INTRINSICS, Intrinsic
        from algrad.algebra.operations.elementary import Tan
        INTRINSICS[Tan] = Intrinsic(lambda x: x.function.call("absent", [x], x.element, x.lanes))
    """,
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_without_machine_code_jit_replays_and_warns_once(obstacle):
    check = """
        x = np.array([0.25, 0.5])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for n in (1, 2):
                assert np.allclose(ag.jit(lambda x: np.tan(n * x))(x), np.tan(n * x))
        (warning,) = caught
        assert "replays the program through NumPy" in str(warning.message)
        assert warning.filename == "<string>"
    """
    run("import sys, warnings", OBSTACLES[obstacle], check)


def test_without_jitlink_programs_are_still_machine_code():
    run("""
        import warnings, llvmlite.binding as llvm
        warnings.filterwarnings("error", "jit cannot")
        create = llvm.create_lljit_compiler
        def as_on_windows(use_jit_link, **options):
            if use_jit_link:
                raise RuntimeError("no JITLink on this platform")
            return create(**options)
        llvm.create_lljit_compiler = as_on_windows
        x = np.linspace(0, 1, 100_000, dtype=np.float32)
        for f in (np.exp, np.tan, lambda x: np.hypot(x, 2)):
            assert np.allclose(ag.jit(f)(x), f(x))
    """)
