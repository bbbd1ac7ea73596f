"""Measures the errors of an entry of the sweep."""

import re
import zlib
from collections import defaultdict

import mpmath as mp
import numpy as np

import algrad as ag
from scipy_sweep.distributions import distribution_entries, vector_entries
from scipy_sweep.functions import special_entries

ENTRIES = special_entries() + distribution_entries() + vector_entries()


def exact_derivatives(entry, point, i):
    """The value and two derivatives in argument `i`, by differences with enough digits."""
    digits = 120 + 100 * round(max(abs(np.log10(abs(x))) for x in point if x) / 40)
    for dps in digits, digits + 400:
        with mp.workdps(dps):
            args = [mp.mpf(x) for x in point]
            h = min(abs(args[i]), 1) * mp.mpf(2) ** -100
            steps = [[*args[:i], args[i] + k * h, *args[i + 1 :]] for k in (-1, 0, 1)]
            low, y, high = (mp.re(entry.exact(*step)) for step in steps)
            if not mp.isfinite(low + y + high):
                return np.nan, np.nan, np.nan
            bend = high - 2 * y + low
            if abs(bend) >= abs(y) * mp.mpf(10) ** (40 - dps):
                break
    with mp.workdps(dps):
        noise = abs(y) * mp.mpf(10) ** (40 - dps)
        slope, bend = (d if abs(d) > noise else 0 for d in (high - low, bend))
        return float(y), float(slope / (2 * h)), float(bend / h**2)


def relative_error(found, wanted, floor=0.0):
    """0 where both underflow or overflow. A NaN that was found is passed on."""
    if found == wanted or max(abs(found), abs(wanted)) < 1e-200:
        return 0.0
    if abs(wanted) > 1e290 and found * np.sign(wanted) > 1e290:
        return 0.0
    if np.isnan(found) or np.isfinite(wanted):
        return abs(found - wanted) / max(abs(wanted), floor, 1e-300)
    return np.inf


@np.errstate(all="ignore")
def errors(entry, points, compiled=True):
    """For each kind of check, the triples (error, argument's position, point)."""
    # The methods of a distribution share their points, and so the cached references.
    rng = np.random.default_rng(zlib.crc32(entry.name.partition(".")[0].encode()))
    rows = [entry.draw(rng) for _ in range(points)]
    args, found = list(np.array(rows).T.copy()), defaultdict(list)
    plain, is_quantile = entry.f(*args), re.search("ppf|isf|inv$|trit?$", entry.name)

    def forward(i, *xs):
        return ag.jvp(lambda x: entry.f(*xs[:i], x, *xs[i + 1 :]), [xs[i]], [np.ones(points)])

    def total(*xs):
        y = entry.f(
            *(xs[entry.argnums.index(i)] if i in entry.argnums else x for i, x in enumerate(args))
        )
        return np.sum(y), y

    both = ag.value_and_grad(total, tuple(range(len(entry.argnums))), has_aux=True)
    runs = [f(*(args[i] for i in entry.argnums)) for f in [both, ag.jit(both)][: 1 + compiled]]
    for k, i in enumerate(entry.argnums):
        y, tangent = forward(i, *args)
        values = [y, *(run[0][1] for run in runs)]
        slopes = [tangent, *(run[1][k] for run in runs)]
        curvature = ag.grad(lambda *xs, i=i: np.sum(forward(i, *xs)[1]), i)(*args)
        for j, point in enumerate(rows):
            value, slope, bend = exact_derivatives(entry, point, i)
            # SciPy gives up at a few points, and so does the reference.
            if np.isnan(value) or np.isnan([plain[j], *(y[j] for y in values)]).all():
                continue
            # A log density is a sum of terms as large as its shapes, in SciPy too.
            floor = 1e-7 * max(10, 0, *np.abs(point[1:])) if ".logp" in entry.name else 0
            for y in values:  # it may differ from SciPy's only by being near the truth
                off = min(relative_error(y[j], wanted, floor) for wanted in (value, plain[j]))
                found["value"].append((off, i, point))
            if not (1e-300 < abs(value) < 1e300 or ".log" in entry.name):
                continue
            # Beyond these sizes, the squares and cubes on the way to a derivative overflow.
            if not is_quantile or _is_within(1e150, value):
                found["slope"] += [(relative_error(s[j], slope), i, point) for s in slopes]
            if _is_within(1e60, *point, value if is_quantile else 1):
                # Near a point of inflection, a curvature is accurate only relative to the slope.
                floor = 1e-3 * abs(slope) / max(abs(point[i]), 1)
                found["curvature"].append((relative_error(curvature[j], bend, floor), i, point))
    return found


def _is_within(size, *xs):
    return all(x == 0 or 1 / size < abs(x) < size for x in xs)
