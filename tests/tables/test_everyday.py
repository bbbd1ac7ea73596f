"""What people do with tables every day gives the plain call's answer, and is never refused."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from table_checks import check_program

import algrad.numpy as anp
from algrad.scipy import special, stats

FRAME = pd.DataFrame(
    {
        "a": [1.0, 2.5, -0.5, 4.0, 0.25],
        "b": [0.5, np.nan, 3.0, 1.5, -2.0],
        "n": [3, 1, 4, 1, 5],
        "flag": [True, False, True, True, False],
        "kind": ["x", "y", "x", "z", "y"],
    },
    index=list("pqrst"),
)
TABLES = {
    "df": FRAME,
    "m": FRAME[["a", "b"]],
    "s": FRAME["a"],
    "y": pd.Series([2.0, -1.0, 0.5, 3.0, 7.0], list("tqupr"), name="y"),
    "k": pd.Series([0.3, 0.9, 1.7], [2, 0, 1]),
    "c": pd.Series([2.0, 3.0], ["b", "a"]),
    "da": xr.DataArray(
        [[1.0, 2.0], [np.nan, 0.5], [3.0, -1.0]],
        {"t": [10, 20, 30], "site": ["u", "v"]},
        ("t", "site"),
        name="level",
    ),
    "obs": xr.DataArray([0.5, 1.5, 2.5], {"t": [30, 10, 40]}, "t"),
}
TABLES["ds"] = xr.Dataset({"level": TABLES["da"], "flow": ("t", [0.1, 0.2, 0.4])})

PANDAS = """
w[0] * s - y
y - s * w[0]
2 ** (w[0] * s) / (1 + abs(s))
w[0] * df.a + w[1] * df["b"] + df.n / 2
df[["a", "n"]] @ w
df[["a", "b"]].dot(w) - y
m @ np.outer(w, w)
w @ m.T
(m * w) @ c
np.ones(5) @ (m.fillna(0) * w)
s @ (w[0] * s.iloc[::-1])
s.dot(w[0] * s.values)
m * w
m * w - c
(m * w).sub(y, axis=0)
m.mul(w[0] * s, axis="index")
y.add(w[0] * s, fill_value=1.0)
(w[0] * s).rdiv(y, fill_value=2.0)
(m * w) + m.iloc[::-1, ::-1]
(w[0] * s).values - y.to_numpy()
(m * w).to_numpy()[:, 0]
df[["a", "n"]].values @ w
np.exp(w[0] * s) + np.maximum(w[1], y)
np.hypot(w[0] * s, y)
np.logaddexp(y, w[0] * s)
np.tanh(m * w)
np.maximum.accumulate(w[0] * s)
special.expit(w[0] * s) - y
stats.norm.logpdf(y, w[0] * s, w[1])
np.where(w[0] * s > 1, w[1] * s, y)
np.linalg.norm(w[0] * s) + np.dot(w[0] * s, y)
np.stack([w[0] * s, y])
anp.array([w[0] * s, y]) + anp.asarray(w[1] * s)
np.sum(w[0] * df.b) + anp.mean(w[0] * df.b) + np.std(w[1] * df.b) + np.var(s * w[0], ddof=1)
np.cumsum(w[0] * df.b)
np.clip(s, w[0], 3.0) - y
np.sum(m * w, axis=1)
(w[0] * s > 1) * y
((w[0] * s > 0) & (s < 3) | df.flag) * w[1]
(w[0] * s)[df.flag] - y
(m * w)[df.kind == "x"]
(m * w)[m > 1]
(w[0] * k)[0] + (w[1] * k).iloc[0] + (w[0] * k).loc[1] + (w[0] * s)["q"] + (w[0] * s).r
(w[0] * s).iloc[1:] - (w[1] * s).iloc[:-1]
(w[0] * s).loc["q":"s"]
(w[0] * s)[["t", "p"]]
(m * w).loc["r"]
(m * w).loc[["s", "p"], "b"]
(m * w).iloc[1:3, ::-1]
(m * w).at["r", "b"] + (m * w).iat[0, 0] + (m * w).iloc[3, 1]
(m * w).T.head(1)
(w[0] * y).sort_index().tail(3).reset_index(drop=True)
(w[0] * y).reindex(s.index)
(m * w).drop(columns="a").squeeze()
(m * w).unstack().unstack(0)
(m * w).sum() + (m * w).mean() + (m * w).var() + (m * w).std() + (m * w).sem()
(m * w).min() + (m * w).max() + (m * w).prod() + (m * w).median() + (m * w).count()
(m * w).mean(axis=1) + (m * w).sum(axis="columns", skipna=False)
(m * w).std(axis=1)
(m * w).mean(axis=None)
(w[0] * df.b).quantile(0.3) + (w[0] * df.b).var(ddof=0) + (w[0] * df.b).argmax()
(w[0] * s + df.b).corr(y) + (w[0] * s).cov(y)
df.assign(p=w[0] * df.a).mean(numeric_only=True)
(m - m.mean()) / m.std() * w
(w[0] * s).shift(1) + (w[1] * s).shift(-2, fill_value=1.0) + (w[0] * df.n).diff()
(m * w).cumsum() + (m * w).cumprod() + (m * w).cummax() + (m * w).cummin(axis=1)
(w[0] * df.b).clip(0, 1.5) + s.clip(lower=w[1]) + (w[0] * s).clip(upper=df.b)
(w[0] * s).where(w[0] * s > 1, y) + s.where(df.flag, w[1]) + s.mask(w[0] * s > 1, 0.0)
(m * w).where(m > 1, -1.0)
df.b.fillna(w[0]) + (w[1] * df.b).fillna(y) + (w[1] * df.b).isna()
(m * w).fillna({"b": w[0]}) + m.fillna(w[1])
(w[0] * df.b).groupby(df.kind).mean()
(w[0] * df.b).groupby(df.n).sum()
(w[0] * s).groupby(df.kind).transform("mean")
df.assign(r=w[0] * df.a - y).groupby("kind")["r"].var()
df.assign(p=lambda d: w[0] * d.a, q=lambda d: d.p * d.b).groupby("kind").sum()
df.assign(p=w[0] * y, q=1.0)
pd.DataFrame(index=s.index).assign(p=w[0] * y, q=w[1])
m @ (pd.Series(1.0, ["b", "a"]) * w)
pd.Series([w[0], w[1]], ["b", "a"]) * (w[0] * c)
w[0] * df.a.rolling(2).mean() + df.kind.map({"x": 1.0, "y": 2.0})
w[0] * df[df.a > 0].dropna().a
w[df.n % 2] * s
df.apply(lambda row: w[0] * row.a - row.b, axis=1).mean() + df.b.map(lambda v: v * w[1]).sum()
anp.polynomial.polynomial.polyval(s, w) - y
anp.nanmean(w[0] * df.b) + anp.flipud(w[1] * s)[0] + np.linalg.matmul(w[0] * s, s[::-1])
sum(w[0] * s) + len(w[0] * s) + isinstance(w[0] * s, pd.Series) + isinstance(m * w, pd.DataFrame)
r = w[0] * s; r += y; r[r < 1] = 0.0; r
r = w[0] * s; r["q"] = w[1]; r.iloc[3:] = [1.0, 2.0]; r.loc[["p", "r"]] = y; r
r = anp.zeros(5); r += w[0] * s; r - y
d = m * w; d["p"] = d.a * y; d["a"] += 1; d.loc[d.b > 1, "p"] = w[0]; d.iloc[0, 1] = 7.0; d
r = w[0] * s; r.index = list("tsrqp"); r.name = "z"; r - y
"""
XARRAY = """
w[0] * da - obs
obs - da * w[0]
w * da
np.sum(da * w[0]) + np.mean(w[1] * da)
(w[0] * da).mean("t") + (da * w).std("t") + (w[0] * da).max("t")
np.exp(w[0] * da).sel(site="u") + np.maximum(w[1], obs)
(w[0] * obs).data + (obs * w[1]).values + (w[0] * obs).to_numpy()
np.linalg.norm(obs * w[0]) + np.dot(w[0] * obs, obs)
np.where(obs * w[0] > 1, obs, w[1])
stats.norm.logpdf(obs, w[0] * obs, w[1])
anp.asarray(obs * w[0]) + anp.sum(obs * w[1]).data
(w[0] * da).where(da > 1, 0.0).fillna(w[1]).isel(t=slice(1, None))
(w[0] * da).shift(t=1) + (w[0] * da).diff("t") + (w[1] * da).cumsum("t")
(w[0] * da).transpose().clip(0, 2) + np.clip(w[1] * da, 0, 2) + np.nanmean(w[0] * da)
xr.DataArray(w, {"site": ["v", "u"]}, "site") * da
xr.dot(da.fillna(0), xr.DataArray(w, dims="site"))
(w[0] * ds).level + ds.flow * w[1]
w[0] * ds
(obs * w[0]) * k
"""


def lines(text):
    return text.strip().splitlines()


@pytest.mark.parametrize("source", lines(PANDAS) + lines(XARRAY))
def test_an_everyday_use_is_answered(source):
    names = {"anp": anp, "special": special, "stats": stats}
    assert check_program(source, TABLES, names) == {}


@pytest.mark.parametrize(
    "source", ["(w[0] * s)[w[0] * s > 1]", "(w[0] * df.b).dropna()", "(m * w).dropna()"]
)
def test_rows_may_be_chosen_by_tracked_contents_where_those_are_known(source):
    refusals = check_program(source, TABLES)
    assert not {"grad", "jvp"} & refusals.keys()
    assert all(".where(mask)" in str(error) for error in refusals.values())
