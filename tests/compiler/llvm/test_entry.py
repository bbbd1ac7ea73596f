import ctypes
import gc
import pickle
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from algrad.compiler.llvm import cpython_abi, engine
from algrad.compiler.llvm.entry import ArraySpec, builtin
from algrad.compiler.llvm.ir import F64, I8, I32, I64, PTR, Module, load, store

MATRIX = ArraySpec(np.dtype("float64"), (2, 3))


def compiled(body, slots):
    """Code whose `main` is `body(f, *pointers)`, which may give the status."""
    module = Module()
    f = module.function("main", {"table": PTR}, I32)
    status = body(f, *(load(f["table"], PTR, i) for i in range(slots)))
    f.ret(0 if status is None else status)
    return engine.compile(module)


def copier(leaf, size, **options):
    def body(f, source, result):
        store(result, load(source, I8, lanes=size))

    return builtin(compiled(body, 2), [leaf], leaf, **options)


def test_outputs_are_fresh_arrays_that_own_their_data():
    run, x = copier(MATRIX, 48), np.arange(6.0).reshape(2, 3)
    first, second = run(x), run(-x)
    assert np.array_equal(first, x)
    assert np.array_equal(second, -x)
    assert first.flags.owndata
    assert first.flags.writeable


def test_read_only_and_unpickled_arrays_fit():
    x = pickle.loads(pickle.dumps(np.ones((2, 3))))
    x.flags.writeable = False
    assert np.array_equal(copier(MATRIX, 48)(x), x)


@pytest.mark.parametrize(
    "misfit",
    [
        np.ones((3, 2)),
        np.ones(6),
        np.ones((2, 3, 1)),
        np.ones((2, 3), np.float32),
        np.ones((2, 3), np.int64),
        np.ones((2, 3), object),
        np.ones((2, 3), np.dtype("float64").newbyteorder()),
        np.ones((3, 2)).T,
        np.ones((2, 6))[:, ::2],
        np.broadcast_to(1.0, (2, 3)),
        np.zeros(49, np.uint8)[1:].view(np.float64).reshape(2, 3),
        np.ma.ones((2, 3)),
        [[1.0] * 3] * 2,
        1.0,
        None,
    ],
)
def test_anything_else_is_refused(misfit):
    assert copier(MATRIX, 48)(misfit) is NotImplemented


def test_wrong_counts_and_keywords_are_refused():
    run = copier(float, 8)
    assert run() is run(1.0, 2.0) is run(x=1.0) is run(1.0, x=1.0) is NotImplemented


@pytest.mark.parametrize(
    "value",
    [
        *(-2.5, -(2**63), 2**63 - 1, -1, True, False),
        *(np.float64(0.1), np.float32(0.1), np.int32(-7), np.int64(9), np.True_, np.False_),
        *(np.uint8(200), np.complex128(1 - 2j)),
    ],
)
def test_scalars_keep_their_value_and_exact_type(value):
    run = copier(type(value), np.asarray(value).itemsize)
    assert run(value) == value
    assert type(run(value)) is type(value)
    assert run(np.asarray(value)) is NotImplemented


def test_scalars_of_a_related_type_or_too_large_are_refused():
    assert copier(float, 8)(np.float64(1)) is NotImplemented
    assert copier(int, 8)(True) is copier(int, 8)(2**63) is NotImplemented


def test_leaves_that_are_not_native_numbers_are_an_error():
    with pytest.raises(TypeError, match="native"):
        copier(ArraySpec(np.dtype(object), (1,)), 8)


def test_the_table_has_outputs_in_written_order_then_scratch_then_extras():
    def body(f, a, b, empty, c, scratch, extra):
        store(a, f.constant(1.0, F64))
        store(b, load(extra, F64))
        store(c, scratch.convert(I64) % 64)

    captured = np.array([7.0])
    nest = (
        float,
        (ArraySpec(captured.dtype, ()), None, (), (ArraySpec(captured.dtype, (0, 2)),)),
        int,
    )
    run = builtin(compiled(body, 6), [], nest, scratch_bytes=8, extras=[captured.ctypes.data])
    a, (b, none, nothing, (empty,)), c = run()
    assert (a, b, b.shape, none, nothing, empty.shape, c) == (1.0, 7.0, (), None, (), (0, 2), 0)


def test_a_thousand_arguments():
    def body(f, *_):
        with f.loop(0, 1000) as each:
            value = load(load(f["table"], PTR, each.index), F64)
            store(load(f["table"], PTR, 1999 - each.index), value)

    run = builtin(compiled(body, 0), [float] * 1000, (float,) * 1000)
    values = tuple(map(float, range(1000)))
    assert run(*values) == values[::-1]


def test_misfits_go_to_otherwise_even_through_a_slot():
    class Wrapper:
        __slots__ = ("__call__",)

    wrapper = Wrapper()
    wrapper.__call__ = copier(float, 8, otherwise=lambda *args, **named: (args, named))
    assert wrapper(1.5) == 1.5
    assert wrapper("a") == (("a",), {})
    assert wrapper(1.5, k=2) == ((1.5,), {"k": 2})


@pytest.mark.parametrize("release_gil", [False, True])
def test_nothing_leaks_on_success_failure_or_refusal(release_gil):
    code = compiled(lambda f, status: load(status, I64).convert(I32), 1)
    dtype = np.dtype("float64", copy=True)
    nest = (np.float64, (ArraySpec(dtype, (1000,)), None))
    run = builtin(code, [int], nest, index_error="row 7", release_gil=release_gil)

    def exercise():
        for _ in range(300):
            run(0), run("no")
            with pytest.raises(IndexError, match="row 7"):
                run(1)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], sys.getrefcount(dtype)

    tracemalloc.start()
    try:
        before, after = exercise(), exercise()
    finally:
        tracemalloc.stop()
    assert after[0] - before[0] < 4000
    assert after[1] == before[1]


def test_an_output_too_large_to_allocate_raises():
    run = builtin(
        compiled(lambda f: None, 0), [], (MATRIX, ArraySpec(MATRIX.dtype, (2**57,)), MATRIX)
    )
    with pytest.raises(MemoryError):
        run()


def test_an_exception_set_by_main_is_kept():
    def body(f):
        cpython_abi.call(f, "PyErr_SetNone", cpython_abi.pointer(f, ZeroDivisionError))
        return 1

    with pytest.raises(ZeroDivisionError):
        builtin(compiled(body, 0), [], None)()


def scratch_keeper(callback, **options):
    """Puts its argument in scratch, calls back, and returns what scratch then holds."""

    def body(f, x, result, scratch):
        store(scratch, load(x, I64))
        f.call(ctypes.cast(pointer, ctypes.c_void_p).value, [load(x, I64)])
        store(result, load(scratch, I64))

    pointer = ctypes.CFUNCTYPE(None, ctypes.c_int64)(callback)
    return builtin(compiled(body, 3), [int], int, scratch_bytes=8, keep=pointer, **options)


def test_a_call_within_a_call_has_its_own_scratch():
    inner = []
    run = scratch_keeper(lambda depth: depth and inner.append(run(depth - 1)))
    assert run(3) == 3
    assert inner == [0, 1, 2]


def test_threads_inside_at_once_have_their_own_scratch():
    barrier = threading.Barrier(4, timeout=60)
    run = scratch_keeper(lambda _: barrier.wait(), release_gil=True)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(40))) == list(range(40))


@pytest.mark.parametrize("release_gil", [False, True])
def test_the_gil_is_released_only_when_asked(release_gil):
    def body(f, held):
        store(held, cpython_abi.call(f, "PyGILState_Check", returns=I32))

    assert builtin(compiled(body, 1), [], np.int32, release_gil=release_gil)() == (not release_gil)


def test_scratch_is_reused_traced_and_freed_with_the_code():
    code = compiled(lambda f, where, scratch: store(where, scratch), 2)
    kept = np.ones(1)
    alive = [weakref.ref(code), weakref.ref(kept)]
    tracemalloc.start()
    try:
        run = builtin(code, [], int, scratch_bytes=10**7, keep=kept)
        del code, kept
        assert run() == run()
        assert tracemalloc.get_traced_memory()[0] > 10**7
        assert all(reference() is not None for reference in alive)
        del run
        assert tracemalloc.get_traced_memory()[0] < 10**6
        assert all(reference() is None for reference in alive)
    finally:
        tracemalloc.stop()


def test_the_offsets_are_those_of_this_interpreter_and_numpy():
    def read(instance, place, kind=ctypes.c_uint64):
        return kind.from_address(id(instance) + place).value

    x = np.ones((4, 5, 6))[:, ::2]
    assert read(x, cpython_abi.TYPE) == id(np.ndarray)
    assert read(x, cpython_abi.ARRAY_DATA) == x.ctypes.data
    assert read(x, cpython_abi.ARRAY_NDIM, ctypes.c_int) == 3
    assert (ctypes.c_int64 * 3).from_address(read(x, cpython_abi.ARRAY_SHAPE))[:] == [4, 3, 6]
    assert read(x, cpython_abi.ARRAY_DTYPE) == id(x.dtype)
    assert read(x, cpython_abi.ARRAY_FLAGS, ctypes.c_int) == x.flags.num
    for scalar in (2.5, np.float64(2.5)):
        assert read(scalar, cpython_abi.SCALAR_VALUE, ctypes.c_double) == 2.5


def test_the_slots_are_those_in_numpys_header():
    with open(f"{np.get_include()}/numpy/__multiarray_api.h") as header:
        definitions = {text.split()[0]: text for text in header.read().split("#define ")}
    for name, slot in cpython_abi.NUMPY_SLOTS.items():
        assert f"PyArray_API[{slot}]" in definitions[name]
