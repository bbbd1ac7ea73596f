"""Every operation in the package goes through the same checks. Its cases are in operation_cases."""

import importlib
import pkgutil

import numpy as np
import operation_cases
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from operation_cases import Case, uniform

import algrad as ag
from algrad.algebra.arraytype import is_inexact, type_of
from algrad.algebra.operation import Call
from algrad.algebra.operations.indexing import Write
from algrad.algebra.trees import leaves_of
from algrad.checks.conformance.verdicts import assert_same, assert_same_types


def modules_of(package):
    names = [m.name for m in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    for name in (name for name in names if not name.endswith("__main__")):
        try:
            yield importlib.import_module(name)
        except ModuleNotFoundError as error:  # of an optional dependency
            if error.name.startswith(package.__name__):
                raise


def descendants(cls):
    return {kind for child in cls.__subclasses__() for kind in (child, *descendants(child))}


def ufunc_case(kind):
    """The case of an elementwise operation that is named after a ufunc."""

    def find(xp):
        special = scipy.special if xp is np else importlib.import_module("jax.scipy.special")
        return getattr(special, kind.name, None) or getattr(xp, kind.name, None)

    def reference(xp, *xs):
        return (find(xp) or pytest.skip(f"JAX has no {kind.name}"))(*xs)

    if issubclass(kind, ag.Elementwise) and isinstance(find(np), np.ufunc):
        shapes = [(2, 3), (3,), (2, 1), ()][: find(np).nin]
        return Case(kind(), [uniform(*shape) for shape in shapes], reference)


PACKAGE = list(modules_of(ag))
KINDS = sorted(
    (kind for kind in descendants(ag.Operation) if kind.__module__.startswith("algrad.")),
    key=lambda kind: kind.name,
)
CASES = [case for module in modules_of(operation_cases) for case in module.CASES]
CASES += filter(None, (ufunc_case(k) for k in KINDS if k not in {type(c.op) for c in CASES}))


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=[f"{case.op.name}_" for case in cases])


def floats_of(case):
    return [i for i, x in enumerate(case.args) if is_inexact(x)]


def has_slope(case):
    return case.order and case.op.differentiable and floats_of(case)


def test_no_operation_lacks_a_case():
    covered = {type(case.op) for case in CASES}
    families = {kind for kind in KINDS if descendants(kind) & set(KINDS)}
    assert [kind.name for kind in KINDS if kind not in covered | families] == []


@over(CASES)
def test_eval_agrees_with_numpy(case):
    assert_same(ag.Eval().bind(case.op, *case.args), case.reference(np, *case.args))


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


@over([case for case in CASES if case.args and not isinstance(case.op, Call)])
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
