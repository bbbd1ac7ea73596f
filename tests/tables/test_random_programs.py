"""Random programs on awkward tables: each transform agrees with the plain call, or refuses."""

import os
import random
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from table_checks import W, check_program, function_of, weighted_sum

# In a rule, $S stands for any Series, $F a DataFrame, $X a DataArray, $N a number and $M a mask.
# The leaves that depend on w are listed apart, so that every program has a derivative.
LEAVES = {
    "S": ["s", "y", "twice", "df.a", 'df["b"]', "df.n", "k"],
    "F": ["m", "other", 'df[["a", "b", "n"]]', 'df[["b", "flag"]]'],
    "X": ["da", "obs", "da.T"],
    "N": ["0.53", "2", "-1.21"],
    "M": ["df.flag", "(s > 0.3)", '(df.kind == "x")'],
}
TRACKED = {
    "S": ["(w[0] * $S)", "($S + w[1])", "(m @ w)", "($S / w[1])"],
    "F": ["(w[0] * $F)", "(m * w)", "($F - w[1])"],
    "X": ["(w[0] * $X)", "($X + w[1])"],
    "N": ["w[0]", "w[1]"],
    "M": ["(w[0] * $S > 0.4)"],
}
CELLWISE = """
($T + $T); ($T - $T); ($T * $T); ($T / (1 + $T ** 2)); ($N * $T); ($T - $N); ($N - $T); (-$T)
abs($T); np.tanh($T); np.maximum($T, $N); np.fmin($N, $T); np.hypot($T, $T); np.subtract($T, $T)
$T.fillna($N); $T.clip($N, $N); $T.clip($N); $T.where($T > $N); $T.where($T < $N, $N)
($T * ($T > $N)); ($T % 1.3); ($T // 0.7); np.clip($T, -0.8, 0.9); $T.round(1); (1.5 ** $T)
np.round($T, 1); np.cumsum($T, 0); np.cumprod($T, 0); np.flip($T); np.transpose($T); np.squeeze($T)
"""
PANDAS = """
$T.shift(); $T.shift(-1, fill_value=$N); $T.diff(); $T.diff(-2); $T.cumsum(); $T.cumprod()
$T.cummax(); $T.cummin(skipna=False); $T.iloc[::-1]; $T.iloc[[2, 0, 2]]; $T.head(3); $T[$M]
$T.sort_index(); $T.loc[["r", "p"]]; $T.loc[$M]; $T.dropna(); $T.reindex(list("rzp")); $T[1:]
$T.add($T, fill_value=$N); $T.rsub($T); $T.mask($M, $N); $T.where($M, $T); $T.fillna($T)
$T.mul($N, fill_value=0.5); $T.reset_index(drop=True); $T.rank(); $T.sort_index().ffill()
$T.groupby(df.kind).sum(); $T.groupby(df.n).mean(); $T.groupby(level=0, sort=False).var()
$T.groupby([df.flag, df.kind]).transform("sum"); $T.astype(float); np.cumsum($T)
"""
STATISTICS = "sum mean var std min max prod median sem count"
RULES = {
    "S": CELLWISE
    + PANDAS
    + "".join(f"$F.{name}(); $F.{name}(axis=1); " for name in STATISTICS.split())
    + """
    $F.a; $F.iloc[1]; $F.loc["q"]; $F.iloc[:, -1]; ($F @ $F.sum()); ($S @ $F); $F.dot(w)
    $S.clip($S); $S.clip(upper=$S.values); ($S * $S.to_numpy()); $F.stack(); np.sum($F, axis=0)
    $F.sum(skipna=False); $F.sum(axis=1, min_count=2); $F.quantile(0.4); $S.rename("z")
    $F.assign(z=$S).z; $S.rolling(2).mean(); pd.Series($S); pd.concat([$S, $S])
    """,
    "F": CELLWISE
    + PANDAS
    + """
    ($F - $F.mean()); ($F.max() * $F); $F.sub($S, axis=0); $F.assign(z=$S); $F.assign(a=$N); $F.T
    $F[["b", "a"]]; $F.cumsum(axis=1); $F.shift(axis=1); $S.to_frame("a"); ($F.T @ $F)
    $F.where($F > 0, $S, axis=0); $F.clip($S, axis=0); $F.fillna($F.mean()); $F[$F > 0]
    pd.DataFrame({"a": $S}); pd.DataFrame([$S, $S]); ($F * $F.values); $F.dropna(how="all")
    """,
    "X": CELLWISE
    + """
    $X.mean("t"); $X.sum("site"); $X.std("t"); $X.max("t"); $X.shift(t=1); $X.diff("t")
    $X.cumsum("t"); $X.isel(t=[1, 0]); $X.sel(t=10); $X.sortby("t"); $X.T; $X.dropna("t")
    $X.rolling(t=2).mean(); $X.reindex(t=[30, 50]); xr.concat([$X, $X], "k"); $X.median("t")
    xr.where($X > 0, $X, $N); $X.weighted(abs(obs).fillna(1)).mean("t"); ($X * $X.values)
    """,
    "N": "".join(f"$S.{name}(); " for name in STATISTICS.split())
    + """
    np.sum($S); np.mean($S); np.std($S); np.max($F); np.mean($F); $S.iloc[0]; $S["q"]; $S[0]
    $F.loc["p", "a"]; $F.iloc[1, 0]; ($S @ $S); np.dot($S, $S); np.nansum($S); $S.values.sum()
    $S.corr($S); $S.cov($S); np.average($S); np.sum($X).data; $X.var().values; np.nanmax($X)
    """,
    "M": "($S > $N); ($S <= $S); ($M & $M); (~$M); $S.isna(); $S.gt($S); $S.between(-1, $N)",
}


def expression(rng, kind, depth, tracked):
    if depth:
        rule = rng.choice([r.strip() for r in re.split("[;\n]", RULES[kind]) if r.strip()])
    else:
        rule, tracked = rng.choice((TRACKED if tracked else LEAVES)[kind]), False
    first, *rest = rule.replace("$T", f"${kind}").split("$")
    chosen = rng.randrange(len(rest)) if rest else None
    for i, part in enumerate(rest):
        below = max(depth - 1, 0) if i == chosen else rng.randrange(max(depth, 1))
        is_tracked = tracked and (i == chosen or rng.random() < 0.4)
        first += expression(rng, part[0], below, is_tracked) + part[1:]
    return first


def random_tables(seed):
    rng = np.random.default_rng(seed)

    def cells(*shape):
        return np.where(rng.random(shape) < 0.15, np.nan, rng.normal(size=shape))

    def labels(text):
        return rng.permutation(list(text)).tolist()

    rows = labels("pqrst")
    df = pd.DataFrame({"a": cells(5), "b": cells(5), "n": rng.integers(-1, 3, 5)}, rows)
    df = df.assign(flag=rng.random(5) < 0.5, kind=[*labels("xxyz"), None])
    return {
        "df": df,
        "m": df[["a", "b"]],
        "other": pd.DataFrame(cells(4, 2), labels("pqru"), labels("bc")),
        "s": pd.Series(cells(5), rows, name="a"),
        "y": pd.Series(cells(5), labels("pqrsv"), name="y"),
        "twice": pd.Series(cells(5), labels("ppqrr")),
        "k": pd.Series(cells(5), rng.permutation(5)),
        "da": xr.DataArray(cells(3, 2), {"t": labels([10, 20, 30]), "site": ["u", "v"]}),
        "obs": xr.DataArray(cells(3), {"t": labels([10, 30, 40])}),
    }


def is_smooth(source, tables):
    """Whether the plain call works, and finite differences of it can be trusted."""
    f, given = function_of(source, tables)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ys = [weighted_sum(f(W + h * np.array([1.0, 0.7]), *given)) for h in (-1e-4, 0, 1e-4)]
        except Exception:
            return False
    return abs(ys[0] - 2 * ys[1] + ys[2]) < 1e-6 * (1 + abs(ys[1]))


def random_program(seed):
    rng, tables = random.Random(seed), random_tables(seed)
    while True:
        source = expression(rng, rng.choice("SSFFXN"), rng.choice([1, 2, 2, 3]), tracked=True)
        if "w" in re.findall(r"\w+", source) and is_smooth(source, tables):
            return source, tables


@pytest.mark.parametrize("first", range(0, int(os.environ.get("TABLE_PROGRAMS", 60)), 20))
def test_random_programs_agree_with_the_plain_call_or_are_refused(first):
    refusals = [check_program(*random_program(seed)) for seed in range(first, first + 20)]
    assert sum("grad" not in found for found in refusals) >= 14
