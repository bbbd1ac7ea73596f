"""Compares a small program on tables with itself under each transform."""

import re
import warnings

import numpy as np
import pandas as pd
import xarray as xr

import algrad as ag
from algrad.errors import AlgradError

W = np.array([0.71, 1.37])
DIRECTION = np.array([0.6, -0.8])


def function_of(source, tables, names=()):
    """The function of w and of the tables that `source` names. Its last statement is the result."""
    used = [name for name in tables if re.search(rf"(?<![\w.\"]){name}\b(?![\"=])", source)]
    *statements, result = source.split("; ")
    scope = {"np": np, "pd": pd, "xr": xr, **dict(names)}
    body = "".join(f"    {line}\n" for line in [*statements, f"return {result}"])
    exec(f"def f(w, {', '.join(used)}):\n{body}", scope)
    return scope["f"], [tables[name] for name in used]


def numbers(y):
    """The numbers in a result, as an array."""
    if isinstance(y, xr.Dataset):
        return np.concatenate([np.ravel(v.data) for v in y.values()])
    if isinstance(y, pd.DataFrame) and "kind" in y:
        y = y.drop(columns="kind")
    if isinstance(y, pd.Series | pd.DataFrame):
        return y.astype(float).to_numpy()
    return 1.0 * (y.data if isinstance(y, xr.DataArray) else y)


def weighted_sum(y):
    x = np.ravel(numbers(y))
    return np.sum(np.where(np.isfinite(x), x, 0.0) * np.cos(np.arange(x.size)))


def assert_same(found, expected):
    """The same kind of object, with the same labels, dtypes and numbers."""
    if isinstance(expected, pd.Series | pd.DataFrame):
        assert type(found) is type(expected)
        compare = pd.testing.assert_series_equal
        compare = compare if expected.ndim == 1 else pd.testing.assert_frame_equal
        # pandas keeps integers where no float was put in, and makes objects of booleans with gaps.
        is_floating = all(dtype.kind == "f" for dtype in pd.DataFrame(expected).dtypes)
        compare(found, expected, check_dtype=is_floating, check_freq=False, atol=1e-9)
    elif isinstance(expected, xr.DataArray | xr.Dataset):
        xr.testing.assert_allclose(found, expected, atol=1e-9)
        assert getattr(found, "name", None) == getattr(expected, "name", None)
    else:
        assert isinstance(found, np.ndarray | np.generic | int | float)
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-9)


def check_program(source, tables, names=()):
    """Assert that each transform agrees with the plain call or refuses. Returns the refusals."""
    f, given = function_of(source, tables, names)

    def loss(w, *given):
        return weighted_sum(f(w, *given))

    def close(found, expected):
        np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-6 * (1 + abs(value)))

    def eager():
        (found, aux), gradient = ag.value_and_grad(
            lambda w: (weighted_sum(y := f(w, *given)), y), has_aux=True
        )(W)
        assert_same(aux, expected)
        close([found, *gradient], [value, *slopes])

    batch = np.stack([W, 1.1 * W])
    checks = {
        "grad": eager,
        "jvp": lambda: close(
            ag.jvp(loss, (W, *given), (DIRECTION, *[None] * len(given))),
            [value, slopes @ DIRECTION],
        ),
        "vmap": lambda: close(
            ag.vmap(loss, (0, *[None] * len(given)))(batch, *given),
            [loss(w, *given) for w in batch],
        ),
        "jit captured": lambda: assert_same(ag.jit(lambda w: f(w, *given))(W), expected),
        "jit passed": lambda: assert_same(ag.jit(f)(W, *given), expected),
        "jit(grad)": lambda: close(ag.jit(ag.grad(loss))(W, *given), slopes),
    }
    refusals = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected, value = f(W, *given), loss(W, *given)
        slopes = np.array([loss(W + h, *given) - loss(W - h, *given) for h in 1e-6 * np.eye(2)])
        slopes /= 2e-6
        for name, check in checks.items():
            try:
                check()
            except AlgradError as error:
                assert "algrad.numpy" not in str(error)
                refusals[name] = error
            except Exception as error:
                error.add_note(f"under {name}: {source}")
                raise
    return refusals
