import operator

import numpy as np
import pytest
from machine_code import elementwise, run

from algrad.compiler.llvm import ir
from algrad.compiler.llvm.ir import ELEMENTS, F32, F64, I32, I64, Module, element_of, load, store

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ORDERINGS = {name: getattr(operator, name) for name in ["lt", "le", "gt", "ge", "eq", "ne"]}
ARITHMETIC = {name: getattr(operator, name) for name in ["add", "sub", "mul", "floordiv", "mod"]}
BITWISE = {name: getattr(operator, name) for name in ["and_", "or_", "xor"]}
OPERATORS = {
    "f": ORDERINGS | ARITHMETIC | {"truediv": operator.truediv},
    "i": ORDERINGS | ARITHMETIC | BITWISE,
    "b": ORDERINGS | BITWISE | {"add": operator.add, "mul": operator.mul},
}
CASES = [(np.dtype(code), name) for code in "fdil?" for name in OPERATORS[np.dtype(code).kind]]


def awkward(dtype):
    if dtype.kind == "f":
        return np.array([0, -0.0, 1, -1, 0.1, 7, -7.5, 3, 1e30, np.inf, -np.inf, np.nan], dtype)
    if dtype.kind == "i":
        return np.array([0, 1, -1, 2, 7, -7, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    return np.array([False, True, True, False])


def pairs(dtype):
    return [grid.ravel() for grid in np.meshgrid(awkward(dtype), awkward(dtype))]


def assert_identical(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(expected[zeros]))


@pytest.mark.parametrize(("lanes", "quick"), [(1, True), (4, False)])
@pytest.mark.parametrize(("dtype", "name"), CASES, ids=str)
def test_operators_mean_what_numpys_do(dtype, name, lanes, quick):
    function, (x, y) = OPERATORS[dtype.kind][name], pairs(dtype)
    expected = function(x, y)
    got = elementwise(function, expected.dtype, x, y, lanes=lanes, quick=quick)
    assert_identical(got, expected)


@pytest.mark.parametrize("number", [0, 1, -1, 4, 7, -3])
@pytest.mark.parametrize("name", ARITHMETIC | BITWISE)
def test_shortcuts_for_constants_change_nothing(name, number):
    function, x = OPERATORS["i"][name], awkward(np.dtype("i8"))
    assert_identical(elementwise(lambda r: function(r, number), x.dtype, x), function(x, number))
    folded = elementwise(lambda r: function(r.like(-7), number), x.dtype, x)
    assert_identical(folded, function(np.full_like(x, -7), number))


def test_a_float_times_zero_is_not_folded():
    x = awkward(np.dtype("f8"))
    assert_identical(elementwise(lambda r: r * 0, x.dtype, x), x * 0)


@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_nan_wins_an_extreme(name):
    (x, y), ours, numpys = pairs(np.dtype("f8")), getattr(ir, name), getattr(np, name)
    np.testing.assert_array_equal(elementwise(ours, float, x, y, lanes=4), numpys(x, y))
    for number in (2.0, np.nan):
        got = elementwise(lambda r, number=number: ours(r, number), float, x)
        np.testing.assert_array_equal(got, numpys(x, number))


@pytest.mark.parametrize("source", ELEMENTS, ids=str)
@pytest.mark.parametrize("result", ELEMENTS, ids=str)
def test_convert_is_astype(source, result):
    x = np.array([0, 1, -2.75, 100.5]).astype(source)
    got = elementwise(lambda r: r.convert(element_of(result)), result, x, lanes=4)
    # NumPy leaves a negative float as an unsigned integer to the processor. Ours always wraps.
    assert_identical(got, (x.astype("i8") if np.dtype(result).kind == "u" else x).astype(result))


def test_floats_out_of_range_saturate():
    got = elementwise(lambda r: r.convert(I32), "i4", np.array([1e30, -np.inf, np.nan]))
    assert got.tolist() == [2**31 - 1, -(2**31), 0]


@pytest.mark.parametrize("lanes", [1, 2, 5, 8])
@pytest.mark.parametrize("kind", ["add", "mul", "max", "min", "and", "or"])
def test_reduce_meets_every_lane(kind, lanes):
    x, out = np.array([15, 7, -5, 6, 31, 14, -9, 46]), np.zeros(1, "i8")
    run(lambda f, x, out: store(out, ir.reduce(kind, load(x, I64, lanes=lanes))), x, out)
    ufuncs = {"mul": "multiply", "max": "maximum", "min": "minimum"}
    ufuncs |= {"add": "add", "and": "bitwise_and", "or": "bitwise_or"}
    assert out[0] == getattr(np, ufuncs[kind]).reduce(x[:lanes])


def test_lanes_are_picked_from_two_registers():
    def body(f, out):
        x, y = f.iota(4).insert(2, 9), f.vector([10, 11, 12, 13])
        store(out, x.shuffle([7, 2, 0, 4], y) + x.extract(3))

    run(body, out := np.zeros(4, "i8"))
    assert out.tolist() == [16, 12, 3, 13]


def test_types_never_mix_silently():
    f = Module().function("f", {"x": F32, "y": F64, "i": I64, "u": (F32, 4), "v": (F32, 8)})
    with pytest.raises(TypeError, match="convert it first"):
        f["x"] + f["y"]
    with pytest.raises(TypeError, match="is no i64"):
        f["i"] * 0.5
    with pytest.raises(TypeError, match="cannot fill 8 lanes"):
        f["u"] + f["v"]
    with pytest.raises(TypeError, match="no value yet"):
        bool(f["x"] > 0)
