"""Runs every operation in every interpreter, and compares each answer with Eval's.

`docs/supported.py` writes its table of operations from `row_of`, so the table says what ran.
"""

from fractions import Fraction

import numpy as np
import sympy as sp
from every_case import CASES
from far_arrays import Strict
from formulas import exported, substituted
from numpy.testing import assert_allclose

import algrad as ag
from algrad.algebra.arraytype import is_inexact, type_of
from algrad.algebra.operations.linalg.ties import AcrossTies, Untie
from algrad.algebra.trees import leaves_of
from algrad.backends.foreign import lifting
from algrad.errors import NeedsDataError

REFUSALS = ag.UnsupportedError, NeedsDataError

# Tracing never gives the operations that the compiler and the dry run make for themselves.
_PUBLIC = [c for c in CASES if type(c.op).__module__.split(".")[1] in ("algebra", "control")]
KINDS = sorted({type(case.op) for case in _PUBLIC}, key=lambda kind: kind.name)


def _as_numbers(y):
    def number(e):
        return complex(bool(e)) if isinstance(e, sp.logic.boolalg.Boolean) else complex(e)

    y = np.asarray(y)
    return np.vectorize(number, [complex])(y) if y.dtype == object else y


def assert_agrees(found, op, args, dtypes=True):
    for got, want in zip(leaves_of(found), leaves_of(op(*args)), strict=True):
        got, want = _as_numbers(got), np.asarray(want)
        assert got.shape == want.shape and (got.dtype == want.dtype or not dtypes)
        assert_allclose(got + 0.0, want + 0.0, 1e-8, 1e-11)


def _is_float_array(x):
    return isinstance(x, np.ndarray | np.generic) and is_inexact(x)


def _of_floats(op, args):
    """`op` as a function of its floating arrays, or of all arguments if none is, and those."""
    places = [i for i, x in enumerate(args) if _is_float_array(x)] or range(len(args))

    def f(*xs):
        given = dict(zip(places, xs))
        return op(*(given.get(i, x) for i, x in enumerate(args)))

    return f, [args[i] for i in places]


def _differentiated(mode):
    def run(op, args):
        # A factor of 1 gives the transform something to follow, even in an operation on integers.
        def f(one):
            ys = leaves_of(op(*(x * one if _is_float_array(x) else x for x in args)))
            return [y for y in ys if is_inexact(y)] + [one], ys

        assert_agrees(mode(f), op, args)

    return run


def _reverse(f):
    floats, pullback, results = ag.vjp(f, np.float64(1), has_aux=True)
    pullback(floats)
    return results


def _forward(f):
    return ag.jvp(f, [np.float64(1)], [np.float64(1)])[0][1]


def evaluated(op, args):
    assert_agrees(ag.Eval().bind(op, *args), op, args)


def checked(op, args):
    g = ag.Check()
    found = g.bind(op, *(g.constant(x) if isinstance(x, np.ndarray) else x for x in args))
    for got, want in zip(leaves_of(found), leaves_of(op(*args)), strict=True):
        assert type_of(got).dtype == type_of(want).dtype
        for n, m in zip(type_of(got).shape, np.shape(want), strict=True):
            assert n == m or not isinstance(n, int)  # a size that depends on contents is a name


def batched(op, args):
    f, xs = _of_floats(op, args)
    ys = ag.vmap(lambda _, *xs: f(*xs))(np.zeros(2), *(np.stack([x, x]) for x in xs))
    for i in range(2):
        assert_agrees([y[i] for y in leaves_of(ys)], op, args)


def compiled(op, args):
    def f(*xs):
        return op(*xs)

    assert_agrees(ag.jit(f)(*args), op, args)
    return "NumPy" if ag.stages(f, *args)["numpy"] else None


def exactly(op, args):
    args = [np.round(x * 1024) / 1024 if _is_float_array(x) else x for x in args]
    g = ag.Exact()
    try:
        found = g.bind(op, *map(g.constant, args))
    except ArithmeticError as error:
        if "rational" in str(error):  # it has a rule, and these arguments do not suit it
            return "if rational"
        raise
    for y in leaves_of(found):
        assert all(isinstance(e, int | Fraction | np.integer | np.bool_) for e in np.ravel(y))
    assert_agrees(found, op, args, dtypes=False)


def symbolically(op, args):
    as_sympy = np.frompyfunc(sp.sympify, 1, 1)
    xs = [as_sympy(np.asarray(x, object)) if is_inexact(x) else x for x in args]
    assert_agrees(ag.Symbolic().bind(op, *xs), op, args, dtypes=False)


def as_formula(op, args):
    f, xs = _of_floats(op, args)
    names = [f"x{i}" for i in range(len(xs))]
    named = eval(f"lambda {', '.join(names)}: f({', '.join(names)})", {"f": f})
    formulas = ag.formula(named, *xs)
    formulas = formulas if isinstance(formulas, tuple | list) else [formulas]
    given = {name: x * 1 for name, x in zip(names, xs)}  # SymPy's matrices hold no booleans
    found = [
        substituted(sp.sympify(formula), {}, given, complex).reshape(np.shape(y))
        for formula, y in zip(formulas, leaves_of(op(*args)), strict=True)
    ]
    assert_agrees(found, op, args, dtypes=False)


def on_device(op, args):
    xs = args if any(map(np.ndim, args)) else map(np.asarray, args)
    found = Strict().run(lifting(lambda first, *xs: first.algebra.bind(op, *xs)), np.zeros(1), *xs)
    if isinstance(op, AcrossTies | Untie):  # test_devices.py checks where these give NaN
        return "partly"
    assert_agrees(found, op, args)


def as_source(op, args):
    assert_agrees(exported(lambda *xs: op(*xs), *args)(*args), op, args)


# Each raises one of REFUSALS, or checks the answer. It may return a word to show in place of "yes".
INTERPRETERS = {
    "Eval": evaluated,
    "Check": checked,
    "grad": _differentiated(_reverse),
    "jvp": _differentiated(_forward),
    "vmap": batched,
    "jit": compiled,
    "Exact": exactly,
    "Symbolic": symbolically,
    "formula": as_formula,
    "device": on_device,
    "to_source": as_source,
}


def outcome(interpreter, op, args):
    with np.errstate(all="ignore"):
        try:
            return INTERPRETERS[interpreter](op, args) or "yes"
        except REFUSALS:
            return "no"


def row_of(kind):
    """The line of the table for a class of operation, which is about real arguments."""
    cases = [(case.op, case.args) for case in CASES if type(case.op) is kind]
    complex_ = [(op, args) for op, args in cases if any(map(np.iscomplexobj, args))]
    real = [(op, args) for op, args in cases if not any(map(np.iscomplexobj, args))]
    real = real or [(op, list(map(_real_part, args))) for op, args in cases]
    cells = []
    for interpreter in INTERPRETERS:
        for case in complex_:  # any answer is checked, though the table does not show it
            outcome(interpreter, *case)
        found = {outcome(interpreter, *case) for case in real}
        if "if rational" in found:
            found.discard("yes")
        cells.append(found.pop() if len(found) == 1 else "partly")
    return f"| `{kind.name}` | {' | '.join(cells)} |"


def _real_part(x):
    return x.real.copy() if np.iscomplexobj(x) else x
