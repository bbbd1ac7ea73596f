"""Every operation in the package goes through the same checks. Its cases are in operation_cases."""

import numpy as np
import pytest
import scipy.special
from every_case import CASES, descendants, operations_in
from hypothesis import given, settings
from hypothesis import strategies as st
from scalar_answers import ANSWERS, answer

import algrad as ag
from algrad.algebra.arraytype import is_inexact, type_of
from algrad.algebra.operation import Call
from algrad.algebra.operations.indexing import Write
from algrad.algebra.trees import leaves_of
from algrad.checks.conformance.verdicts import assert_same, assert_same_types


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=[f"{case.op.name}_" for case in cases])


def floats_of(case):
    return [i for i, x in enumerate(case.args) if is_inexact(x)]


def has_slope(case):
    return case.order and case.op.differentiable and floats_of(case)


def test_no_operation_lacks_a_case():
    kinds, covered = operations_in(ag), {type(case.op) for case in CASES}
    families = {kind for kind in kinds if descendants(kind) & set(kinds)}
    assert [kind.name for kind in kinds if kind not in covered | families] == []


@over(CASES)
def test_eval_agrees_with_the_reference(case):
    assert_same(ag.Eval().bind(case.op, *case.args), case.reference(np, *case.args))


def is_ufunc(op):
    namesakes = (getattr(module, op.name, None) for module in (np, scipy.special))
    return isinstance(op, ag.Elementwise) and any(isinstance(f, np.ufunc) for f in namesakes)


# The reference of a ufunc is the very function that Eval calls, so it settles only the dtype.
@over([case for case in CASES if is_ufunc(case.op) or case.op.name in ANSWERS])
def test_ufuncs_agree_with_python_and_mpmath(case):
    found = ag.Eval().bind(case.op, *case.args)
    np.testing.assert_allclose(found, answer(case.op.name, *case.args), rtol=1e-12)


# Between 0.1 and 0.9, where their cases lie, these are constant or like one another.
STEPS = """floor ceil trunc rint sign signbit abs maximum minimum equal not_equal less less_equal
    greater greater_equal logical_and logical_or logical_not isnan isinf isfinite"""


@pytest.mark.parametrize("name", STEPS.split())
def test_steps_and_comparisons_at_signs_ties_and_zero(name):
    case = next(case for case in CASES if case.op.name == name)
    x = np.array([-2.5, -1.5, -1.0, -0.3, -0.0, 0.0, 0.5, 0.7, 1.0, 2.5])
    if name.startswith("is"):
        x = np.append(x, [np.nan, np.inf, -np.inf])
    args = [x, x[:, None]][: len(case.args)]
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(ag.Eval().bind(case.op, *args), answer(name, *args))


@over(CASES)
def test_conformance(case):
    ag.check_operation(case.op, *case.args, order=case.order)


# JAX takes long to compile, so it gets the first case of each operation.
@over(list({type(c.op): c for c in reversed(CASES) if c.jax and has_slope(c)}.values()))
def test_derivatives_agree_with_jax(case):
    jax = pytest.importorskip("jax")
    floats = floats_of(case)
    point = [np.asarray(case.args[i]) for i in floats]
    direction = [np.cos(7 * x) for x in point]

    def derivatives(jvp, function):
        def f(*xs):
            given = dict(zip(floats, xs))
            ys = leaves_of(function(*(given.get(i, x) for i, x in enumerate(case.args))))
            return [y for y in ys if is_inexact(y)]

        def first(*xs):
            return jvp(f, list(xs), direction)[1]

        return first if case.order == 1 else lambda *xs: jvp(first, list(xs), direction)

    with jax.enable_x64():
        theirs = derivatives(jax.jvp, lambda *xs: case.jax(jax.numpy, *xs))
        expected = jax.jit(theirs, compiler_options={"xla_backend_optimization_level": 0})(*point)
    # Conformance has shown that reverse mode agrees with forward mode.
    for got, want in zip(leaves_of(derivatives(ag.jvp, case.op)(*point)), leaves_of(expected)):
        np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-9)


DTYPES = {"f": ["f8", "f4", "i8", "c16", "?"], "c": ["c16", "c8"], "i": ["i8", "i4"], "b": ["?"]}


@st.composite
def variants(draw, case):
    """The case's arguments with other dtypes, and other sizes wherever no parameter fixes them."""
    sizes = sorted({n for x in case.args for n in np.shape(x)})
    elementwise = isinstance(case.op, ag.Elementwise)
    renamed = {n: draw(st.sampled_from([n, 1, 0, 5])) if is_free(case.op) else n for n in sizes}
    args, is_write = [], isinstance(case.op, Write)
    for x in case.args:
        x = np.asarray(x)
        shape = [renamed[n] for n in x.shape]
        if is_free(case.op) and shape and draw(st.integers(0, 3)) == 3:  # perhaps a misfit
            shape[draw(st.integers(0, len(shape) - 1))] = draw(st.integers(0, 3))
        if elementwise:
            shape = shape[draw(st.integers(0, len(shape))) :]
        dtype = draw(st.sampled_from(DTYPES[x.dtype.kind]))
        # A write is given its value in the dtype of its target.
        y = np.resize(x, shape).astype(args[0].dtype if is_write and len(args) == 1 else dtype)
        args.append(y.item() if elementwise and not shape and draw(st.booleans()) else y)
    return args


def is_free(op):
    """Whether any sizes may reach it. The others are made for the shape of their argument."""
    return not {"index", "sizes"} & set(vars(op))


def outcome(g, op, args):
    try:
        with np.errstate(all="ignore"):
            return g.bind(op, *args)
    except (ValueError, TypeError, IndexError) as error:
        return error


def takes_any_arguments(op):
    """A loop or a sparse solver is made for the types that it was given."""
    return not isinstance(op, Call) and op.name not in ("callback", "eigsh", "sparse_solve")


@over([case for case in CASES if case.args and takes_any_arguments(case.op)])
@settings(max_examples=10)
@given(data=st.data())
def test_check_predicts_what_eval_does(case, data):
    args, check = data.draw(variants(case)), ag.Check()
    actual = outcome(ag.Eval(), case.op, args)
    predicted = outcome(check, case.op, [check.variable(x) for x in args])
    if isinstance(predicted, Exception):
        assert isinstance(actual, Exception), f"only Check refuses: {predicted}"
        assert isinstance(actual, ag.ShapeError) or not isinstance(predicted, ag.ShapeError)
    elif isinstance(actual, Exception):
        # Contents alone can make a matrix singular, an index too large or a power negative.
        about_contents = isinstance(actual, np.linalg.LinAlgError | IndexError)
        assert about_contents or "negative integer powers" in str(actual), f"only Eval: {actual!r}"
    else:
        assert_same_types(predicted, actual)
        assert [y.weak for y in leaves_of(predicted)] == [
            type_of(y).weak for y in leaves_of(actual)
        ]
