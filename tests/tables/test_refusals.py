"""What is refused is named, its way out works, and pandas is left as it was found."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from table_checks import W, check_program, function_of, weighted_sum

import algrad as ag
from algrad.errors import AlgradError

TABLES = {
    "df": pd.DataFrame({"a": [1.0, 2.0, 4.0], "kind": list("uvu")}, list("cab")),
    "s": pd.Series([3.0, 1.0, 2.0], list("abc")),
    "gaps": pd.Series([1.0, None], dtype="Float64"),
    "da": xr.DataArray([1.0, 2.0, 4.0], {"t": [0.0, 1.0, 2.0]}),
}


@pytest.mark.parametrize(
    ("source", "words", "way_out"),
    [
        ("(w[0] * s).rolling(2).sum()", "Series.rolling", "np.convolve((w[0] * s).values, [1, 1])"),
        ("d = df.copy(); d['p'] = w[0] * s; d", "df.assign", "df.assign(p=w[0] * s)"),
        ("d = df.copy(); d['p'] = w[0] * s.values; d", "df.assign", "df.assign(p=w[0] * s.values)"),
        ("d = df.copy(); d.a = w[0] * s; d", "df.assign", "df.assign(a=w[0] * s)"),
        ("d = df.copy(); d.a = w[0] * s.values; d", "df.assign", "df.assign(a=w[0] * s.values)"),
        ("d = df.copy(); d.loc[:, 'a'] = w[0] * s; d", "loc.__setitem__", "df.assign(a=w[0] * s)"),
        (
            "np.exp(s.map(lambda v: v * w[0]))",
            "np.stack",
            "r = s.map(lambda v: v * w[0]); np.exp(pd.Series(1.0, r.index) * np.stack(r.tolist()))",
        ),
        ("pd.Series(w, ['a', 'b'])", r"pd.Series\(1.0", "pd.Series(1.0, ['a', 'b']) * w"),
        ("pd.Series(w[0] * s)", "Series.__init__", "w[0] * s"),
        (
            "pd.DataFrame({'p': w[0] * s})",
            r"pd.DataFrame\(index=rows\)",
            "pd.DataFrame(index=s.index).assign(p=w[0] * s)",
        ),
        ("pd.DataFrame([w[0] * s])", "1.0, rows", "pd.DataFrame(1.0, [0], s.index) * w[0]"),
        ("pd.concat([w[0] * s, s])", "concat", "np.concatenate([(w[0] * s).values, s.values])"),
        ("r = s.copy(); r += w[0] * s; r", r"y = y \+ v", "s + w[0] * s"),
        ("r = s.copy(); r[:] = w[0] * s; r", "s.mask", "s.mask(s > 0, w[0] * s)"),
        ("s.corr(w[0] + s * s)", "tracked Series first", "(w[0] + s * s).corr(s)"),
        ("pd.isna(w[0] * s)", r"x.isna\(\)", "(w[0] * s).isna()"),
        ("w[0] * df", "Select the columns", "w[0] * df[['a']]"),
        ("w[0] * gaps", "pd.NA", "w[0] * gaps.astype(float)"),
        ("(w[0] * s).sum(level=0)", "sum with level=", "(w[0] * s).groupby(level=0).sum()"),
        ("(w[0] * s).fillna(0, limit=1)", "Series.fillna with", "(w[0] * s).fillna(0)"),
        ("(w[0] * s).groupby(df.kind).max()", r"groupby\(...\).max", "(w[0] * s).max()"),
        ("(w[0] * da).interp(t=0.5)", "DataArray.interp", "np.interp(0.5, da.t, (w[0] * da).data)"),
    ],
)
def test_a_refusal_has_a_name_a_line_and_a_way_out(source, words, way_out):
    f, given = function_of(source, TABLES)
    with pytest.raises(AlgradError, match=words) as caught:
        ag.grad(lambda w: weighted_sum(f(w, *given)))(W)
    assert caught.value.location.code is f.__code__
    assert "algrad.numpy" not in str(caught.value)
    assert check_program(way_out, TABLES) == {}


def test_pandas_own_errors_stay_its_own():
    s = TABLES["s"]
    with pytest.raises(KeyError):
        ag.grad(lambda w: (w * s)["z"])(1.0)
    with pytest.raises(KeyError):
        ag.grad(lambda w: w * s["z"])(1.0)
    with pytest.raises(ValueError, match="ambiguous"):
        ag.grad(lambda w: w if w * s > 0 else -w)(1.0)


def test_tracked_scalars_that_pandas_holds_as_objects_are_seen_to_be_nan():
    def f(w):
        column = pd.Series([1.0, np.nan]).map(lambda v: v * w)
        return column.count() * column.fillna(5.0).sum()

    assert ag.value_and_grad(f)(2.0) == (7, 1)


def test_a_graph_of_your_own_takes_tables():
    g = ag.Graph()
    x = g.variable(2.0)
    assert g.gradients(x * TABLES["s"], x, seed=np.ones(3)) == 6
    with pytest.raises(AlgradError, match=r"DataFrame.__matmul__.*\n.*\n.*to_numpy"):
        TABLES["df"][["a"]] @ g.variable(np.ones(1))


def test_stop_gradient_gives_a_real_table():
    def f(w):
        return w * ag.stop_gradient(w * TABLES["s"]).rolling(2).max().sum()

    assert ag.grad(f)(2.0) == 10


def test_the_libraries_are_restored_after_errors_and_threads():
    classes = [*pd.DataFrame.__mro__, *pd.Series.__mro__, *xr.DataArray.__mro__]
    classes.append(pd.core.dtypes.missing)
    before = [dict(vars(cls)) for cls in classes]
    frame = TABLES["df"][["a", "a"]]
    gradient = ag.grad(lambda w: ag.grad(lambda v: (frame @ (v * w)).sum())(w).sum())
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(gradient, [W] * 40)), [[7, 7]] * 40)
    with pytest.raises(ZeroDivisionError):
        ag.grad(lambda w: 1 / 0)(1.0)
    assert [dict(vars(cls)) for cls in classes] == before


def test_plain_tables_behave_as_ever_inside_a_transform():
    def plain():
        df, s, da = TABLES["df"].copy(), TABLES["s"], TABLES["da"].copy()
        da.values = da.values + 1
        made = df.assign(p=lambda d: d.a.clip(2), q=s.where(s > 1).fillna(0).rsub(1))
        return made, s.dot(df.a), np.mean(da), np.stack([da, da]), hasattr(da, "reshape")

    inside = []
    ag.grad(lambda w: inside.append(plain()) or w)(1.0)
    assert repr(inside[0]) == repr(plain())


def test_pandas_alone_loads_neither_xarray_nor_the_stand_ins():
    script = """
import sys, algrad as ag, pandas as pd
ag.grad(lambda x: x * x)(1.0)
assert "algrad.tables.table" not in sys.modules
assert ag.jit(ag.grad(lambda w, s: (w * s).sum()))(1.0, pd.Series([1.0, 2.0])) == 3
assert "xarray" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
