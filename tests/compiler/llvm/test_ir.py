import numpy as np
import pytest
from machine_code import elementwise, run

from algrad.compiler.llvm.ir import F32, F64, I64, Module, load, select, store


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("bounds", [(0, 5, 1), (3, 3, 1), (4, 2, 1), (1, 10, 4), (5, -1, -2)])
def test_a_loop_visits_pythons_range(bounds, constant):
    def body(f, limits, out):
        start, stop = bounds[:2] if constant else (load(limits, I64, i) for i in range(2))
        with f.loop(start, stop, bounds[2], carried=[f.constant(0)]) as loop:
            store(out, loop.index, loop.carried[0] + 1)
            loop.carry(loop.carried[0] + 1)
        store(out, loop.results[0])

    run(body, np.array(bounds), out := np.full(8, -9))
    assert out[1 : 1 + out[0]].tolist() == list(range(*bounds))


def test_carried_values_change_all_at_once():
    def fibonacci(n):
        with n.function.loop(0, n, carried=[n.like(0), n.like(1)]) as loop:
            loop.carry(loop.carried[1], loop.carried[0] + loop.carried[1])
        return loop.results[0]

    assert elementwise(fibonacci, "i8", np.array([0, 1, 2, 10])).tolist() == [0, 1, 1, 55]


@pytest.mark.parametrize("quick", [False, True])
def test_a_branch_inside_a_while_loop(quick):
    def collatz(start):
        f = start.function
        with f.loop_while(lambda n, _: n != 1, [start, start.like(0)]) as loop:
            n, steps = loop.carried
            loop.carry(*f.choose(n % 2 == 0, lambda: [n // 2], lambda: [3 * n + 1]), steps + 1)
        return loop.results[1]

    assert elementwise(collatz, "i8", np.array([1, 6, 27]), quick=quick).tolist() == [0, 8, 111]


def test_a_function_returns_from_anywhere_to_a_quick_caller():
    def through_a_call(x):
        g = x.function.module.function("clip", {"x": F64}, returns=F64)
        with g.when(g["x"] < 0, rare=True):
            g.ret(0)
        g.ret(select(g["x"] > 1, 1, g["x"]))
        return x.function.call("clip", [x], F64)

    got = elementwise(through_a_call, float, np.array([-3, 0.5, 3]), quick=True)
    assert got.tolist() == [0, 0.5, 1]


def test_constants_round_as_numpys_do_and_equal_tables_are_stored_once():
    numbers = [0.1, 1e39, -1e-46, 3.4028235e38]

    def body(f, out):
        assert f.table(numbers, F32).name == f.table(numbers, F32).name
        store(out, load(f.table(numbers, F32), F32, lanes=4))

    run(body, out := np.zeros(4, "f4"))
    with np.errstate(over="ignore"):
        assert out.tobytes() == np.float32(numbers).tobytes()


def test_misuse_is_refused():
    module = Module()
    f = module.function("f", {}, returns=I64)
    with pytest.raises(TypeError, match="must return"):
        f.ret()
    with pytest.raises(ValueError, match="already has"):
        module.function("f", {})
