"""Tables as the arguments and results of each transform."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal, assert_series_equal

import algrad as ag
from algrad.errors import AlgradError, UnsupportedError, UsageError

X = pd.Series([1.0, 2.0, 4.0], list("abc"), name="x")
Y = pd.Series([4.0, 2.0, 1.0], list("cba"))
FRAME = pd.DataFrame({"a": [1.0, 2.0, 4.0], "n": [1, 1, 2], "kind": list("uvu")}, list("abc"))
ARRAY = xr.DataArray([1.0, 2.0, 4.0], {"t": [10, 20, 30]}, name="x")


def counted(f):
    """`f` compiled, and a list that gains an item each time it is traced."""
    traces = []
    return ag.jit(lambda *args: (traces.append(None), f(*args))[1]), traces


def test_the_gradient_for_a_table_is_an_array_in_the_order_of_its_labels():
    def loss(p):
        return p["a"] * p["c"] + ((p - Y) ** 2).sum()

    for transform in (lambda f: f), ag.jit:
        gradient = transform(ag.grad(loss))(2 * X)
        assert type(gradient) is np.ndarray
        np.testing.assert_allclose(gradient, [8 + 2, 4, 2 + 8])
    np.testing.assert_allclose(ag.hessian(loss)(X), [[2, 0, 1], [0, 2, 0], [1, 0, 2]])
    np.testing.assert_allclose(ag.grad(lambda p: p["s"].var())({"s": X})["s"], X - X.mean())
    np.testing.assert_allclose(ag.grad(lambda d: d.n.sum())(FRAME[["a", "n"]]), [[0, 1]] * 3)
    np.testing.assert_allclose(ag.grad(lambda d: d.sel(t=20) ** 2)(ARRAY), [0, 4, 0])
    np.testing.assert_allclose(ag.grad(lambda n: (n**2).sum())(FRAME.n), [2, 2, 4])


@pytest.mark.parametrize("table", [X, ARRAY], ids=["pandas", "xarray"])
def test_derivatives_and_batches_of_a_table_are_arrays(table):
    def f(w):
        return w[0] * table + w[1]

    w = np.array([2.0, 1.0])
    for mode in "forward", "reverse":
        np.testing.assert_array_equal(ag.jacobian(f, mode=mode)(w), [[1, 1], [2, 1], [4, 1]])
    np.testing.assert_array_equal(ag.vmap(f)(np.eye(2)), [[1, 2, 4], [1, 1, 1]])
    np.testing.assert_array_equal(ag.vjp(f, w)[1](np.ones(3))[0], [7, 3])
    ag.check_gradients(f, w, order=2)
    assert ag.check(f, w).output.shape == (3,)
    scope = {}
    exec(ag.to_source(f, w), scope)
    np.testing.assert_array_equal(scope["f"](w), [3, 5, 9])


def test_a_dry_run_and_a_picture_see_the_labels_of_an_argument():
    assert ag.check(lambda d: d.mean(), FRAME[["a", "a"]], grad=True).output.shape == (2,)
    assert ag.check(lambda w, d: w * d.a[d.kind == "u"], "", FRAME).output.shape == (2,)
    assert ag.explain(lambda p, d: p["b"] * d.a["c"], X, FRAME)


def test_vmap_and_scan_go_through_a_series_and_refuse_a_frame():
    np.testing.assert_array_equal(ag.vmap(lambda x: 2 * x)(X), [2, 4, 8])
    assert ag.scan(lambda total, x: (total + x, None), 0.0, X)[0] == 7
    with pytest.raises(UnsupportedError, match="vmap cannot map over a DataFrame"):
        ag.vmap(lambda w, row: w * row.a)(np.ones(3), FRAME)
    with pytest.raises(UnsupportedError, match="scan cannot map over a DataFrame"):
        ag.scan(lambda total, row: (total, None), 0.0, FRAME)


@pytest.mark.parametrize("transform", [lambda f: f, ag.jit], ids=["eager", "jit"])
def test_loops_and_branches_carry_tables(transform):
    def looped(w):
        return ag.scan(lambda s, _: (s * w, s["c"]), X, length=3)

    def branched(w):
        return ag.cond(w > 0, lambda: X, lambda: 2 * X).var() * w

    def accumulated(w):
        return ag.while_loop(lambda c: c[0] < 3, lambda c: c + w * X, np.zeros(3))

    last, outputs = transform(looped)(2.0)
    assert_series_equal(last, 8 * X)
    np.testing.assert_array_equal(outputs, [4, 8, 16])
    assert transform(ag.grad(lambda w: looped(w)[0]["b"]))(2.0) == 24
    assert transform(branched)(-1.0) == pytest.approx(-4 * X.var())
    np.testing.assert_array_equal(transform(accumulated)(2.0), [4, 8, 16])
    checkpointed = ag.checkpoint(lambda s: (s - Y) ** 2)
    assert transform(ag.grad(lambda w: checkpointed(w * X).sum()))(2.0) == 42


def test_custom_rules_see_labels_and_may_reorder_them():
    reverse = ag.custom_vjp(lambda s: s * s)
    reverse.defvjp(lambda s: (s * s, s), lambda s, cotangent: ((2 * s * cotangent)[::-1],))
    forward = ag.custom_jvp(lambda s: s * s)
    forward.defjvp(lambda xs, ts: (xs[0] * xs[0], (2 * xs[0] * ts[0])[::-1]))
    for square in reverse, forward:
        assert ag.grad(lambda w, f=square: f(w * X)["c"])(1.0) == 32


def test_an_algebras_method_takes_a_table_for_its_array_as_in_the_plain_call():
    def f(w):
        return ag.Eval().multiply(w, X).var()

    assert ag.value_and_grad(f)(2.0)[0] == f(2.0)


def test_other_row_labels_and_unread_columns_compile_nothing():
    f, traces = counted(lambda w, d, y: d.assign(r=w * d.a - y))
    other = FRAME.set_axis([7, 8, 9]).assign(a=[0.5, 1.5, 2.5], kind=list("xyz"))
    for d in FRAME, other, FRAME:
        assert_frame_equal(f(2.0, d, d.a + 1), d.assign(r=d.a - 1))
    assert len(traces) == 1


def test_labels_that_were_read_select_the_program():
    f, traces = counted(lambda a, b: a - b)
    for a, b in (X, Y), (2 * X, Y), (Y, X), (X, X), (X[::-1], X[::-1]):
        assert_series_equal(f(a, b), a - b)
    assert len(traces) == 3


def test_a_column_of_text_that_was_read_selects_the_program_even_if_it_is_edited_in_place():
    f, frame = ag.jit(lambda d: d.a[d.kind == "u"].sum()), FRAME.copy()
    assert f(frame) == 5
    frame.loc["a", "kind"] = "v"
    assert f(frame) == 4


def test_a_function_that_needs_a_tables_contents_is_compiled_for_each_table():
    f, frame = ag.jit(lambda w, d: w * d.a.rolling(2).median()), FRAME.copy()
    for _ in range(2):
        assert_series_equal(f(2.0, frame), 2 * frame.a.rolling(2).median())
        frame.loc["b", "a"] = 9.0


def test_a_subclass_keeps_its_own_methods():
    class Shifted(pd.Series):
        def mean(self):
            return super().mean() + 1

    assert ag.jit(lambda w, s: w * s.mean())(2.0, Shifted([1.0, 3.0])) == 6


def test_coordinates_select_the_program_and_data_does_not():
    f, traces = counted(lambda d: d - d.sel(t=20))
    for d in ARRAY, 2 * ARRAY, ARRAY[::-1]:
        xr.testing.assert_identical(f(d), d - d.sel(t=20))
    assert len(traces) == 2


def test_no_placeholder_leaves_in_a_result():
    found = ag.jit(lambda w: {"s": pd.Series([w, 2 * w]), "d": (ARRAY * w).sum()})(2.0)
    assert_series_equal(found["s"], pd.Series([2.0, 4.0]))
    assert type(found["d"].data) is np.ndarray and found["d"] == 14


def _add_column(table):
    table["new"] = 1.0
    return 1.0


def _add_column_after_rolling(table):
    table.a.rolling(2).mean()
    return _add_column(table)


@pytest.mark.parametrize(
    ("f", "table"),
    [(_add_column, FRAME), (_add_column_after_rolling, FRAME), (_add_column, ARRAY.to_dataset())],
)
def test_a_write_to_an_argument_is_refused_every_time(f, table):
    compiled = ag.jit(f)
    for _ in range(2):
        with pytest.raises(UsageError, match="the caller would not see"):
            compiled(table)
    assert "new" not in table


@pytest.mark.parametrize("dtype", ["float32", "Float64", "Int64", "int8", "category", object])
def test_columns_of_any_dtype_that_holds_numbers(dtype):
    column = pd.Series([1, 2, 4]).astype(dtype)
    assert ag.grad(lambda w: (w * column).var())(2.0) == pytest.approx(28 / 3)


def test_single_precision_stays_single():
    single = X.astype("float32")
    found = ag.jit(lambda s: (s - s.mean()) / s.std() + s.shift().cumsum().clip(0.5))(single)
    assert found.dtype == "float32"


def test_code_that_took_a_table_for_an_array_still_runs():
    frame = FRAME[["a", "a"]]
    assert ag.grad(lambda p: p[0] * p[-1])(X).tolist() == [4, 0, 1]
    assert ag.grad(lambda w: (w * X).reshape(3, 1)[2, 0] + (w * X)[:, None].sum())(1.0) == 11
    assert ag.grad(lambda w: (w * frame).sum(axis=-1, keepdims=True)[0, 0])(1.0) == 2
    assert ag.grad(lambda w: (w[:, None] * X).sum())(np.ones(2)).tolist() == [7, 7]
    assert ag.grad(lambda w: (w * ARRAY).reshape(3, 1).sum())(1.0) == 7
    assert ag.jit(lambda d: d[:, 0].sum())(frame) == 7
    w = ag.tensor(2.0, requires_grad=True)
    (w * X)[2].backward()
    assert w.grad == 4


def test_an_array_that_redefines_ufuncs_is_refused():
    class Quantity(np.ndarray):
        def __array_ufunc__(self, ufunc, method, *args, **options):
            return NotImplemented

    with pytest.raises(AlgradError, match="Quantity gives NumPy's functions a meaning"):
        ag.grad(lambda w: np.sum(w * np.ones(2).view(Quantity)))(2.0)
