"""Numbers for formulas: by substitution, by lambdify, and by running the function itself."""

from inspect import signature

import numpy as np
import sympy as sp

import algrad as ag
from algrad.shapes.specs import parse_spec

SIZES = {"n": 4, "d": 3, "k": 2, "m": 5}, {"n": 3, "d": 2, "k": 4, "m": 2}


def draw(spec, sizes, rng):
    """A square matrix is well conditioned; integers are positions on an axis of size k."""
    shape, dtype = parse_spec(spec)
    numbers = [n if isinstance(n, int) else n.evaluate(sizes) for n in shape]
    if dtype is not None and dtype.kind in "iu":
        return rng.integers(-sizes["k"] if dtype.kind == "i" else 0, sizes["k"], numbers)
    x = rng.uniform(-0.9, 0.9, numbers)
    if len(shape) == 2 and shape[0] == shape[1]:
        return x / 2 + 2 * np.eye(len(x))
    return x if shape else abs(x)[()]


def arguments(f, specs, sizes, seed=0):
    rng = np.random.default_rng(seed)
    return {name: draw(spec, sizes, rng) for name, spec in zip(signature(f).parameters, specs)}


def substituted(formula, sizes, arrays, dtype=float):
    values = {}
    for symbol in formula.atoms(sp.Symbol, sp.MatrixSymbol, sp.IndexedBase):
        x = (sizes | arrays).get(symbol.name)
        if x is None or isinstance(symbol, sp.Dummy):
            continue
        if isinstance(symbol, sp.MatrixSymbol):
            values[symbol] = sp.ImmutableMatrix(x)
        elif isinstance(symbol, sp.IndexedBase):
            values[symbol] = sp.ImmutableDenseNDimArray(x)
        elif not np.ndim(x):
            values[symbol] = sp.sympify(x)
    result = formula.xreplace(values).doit()
    if getattr(result, "is_Matrix", False):
        result = result.as_explicit()
    return np.array(result.tolist() if hasattr(result, "tolist") else result, dtype)


def lambdified(formula, sizes, arrays):
    columns = {name: x[:, None] if np.ndim(x) == 1 else x for name, x in arrays.items()}
    given = sizes | columns
    with np.errstate(all="ignore"):
        return np.asarray(sp.lambdify(list(given), formula)(*given.values()), float)


def length(formula):
    if isinstance(formula, sp.MatrixSymbol):
        return 1
    return 1 + sum(map(length, formula.args))


def assert_right(formula, f, specs, ways=(substituted, lambdified), sizes=SIZES):
    """The formula agrees with `f` on numbers, at each set of sizes."""
    for at in sizes:
        arrays = arguments(f, specs, at)
        expected = np.asarray(f(*arrays.values()), float)
        for way in ways:
            got = way(formula, at, arrays)
            assert got.shape == ((*expected.shape, 1) if expected.ndim == 1 else expected.shape)
            np.testing.assert_allclose(got.reshape(expected.shape), expected, rtol=1e-7, atol=1e-9)


def through_from_sympy(formula, sizes, arrays):
    given = arrays | sizes
    y = np.asarray(ag.from_sympy(formula, *given)(**given), float)
    return y[:, None] if y.ndim == 1 else y


def exported(f, *specs):
    """The function that `to_source` writes."""
    namespace = {}
    exec(source := ag.to_source(f, *specs), namespace)
    assert "algrad" not in source
    return list(namespace.values())[-1]
