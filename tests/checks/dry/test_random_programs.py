"""A dry run's promises hold on random programs, with NumPy as the judge."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import algrad as ag
from algrad.shapes.sizes import evaluate
from algrad.shapes.specs import parse_conditions, parse_spec

NAMES = "a", "b", "c"
AXES = st.sampled_from(["a", "a", "a", "b", "b", "c", "1", "2", "4", "2*a", "a+1", "a*b"])
SPECS = st.lists(AXES, min_size=1, max_size=3).map(" ".join)
BOUNDS = [None, None, 1, 2, 3, -1, -2]
SIZES = st.fixed_dictionaries({name: st.integers(1, 8) for name in NAMES})


def sliced(x, axis, key):
    return x[(slice(None),) * (axis % max(x.ndim, 1)) + (key,)]


# Each takes two earlier values and a small number.
STEPS = [
    lambda x, y, k: x + y,
    lambda x, y, k: x * np.tanh(x),
    lambda x, y, k: x @ y,
    lambda x, y, k: x @ x.T,
    lambda x, y, k: x.T,
    lambda x, y, k: np.sum(x, axis=k % 2 - 1, keepdims=k > 3),
    lambda x, y, k: np.max(x, axis=0),
    lambda x, y, k: sliced(x, k, slice(BOUNDS[k % 7], BOUNDS[k // 7 % 7])),
    lambda x, y, k: sliced(x, k, slice(BOUNDS[k % 7], None, [2, 3, -1, -2][k % 4])),
    lambda x, y, k: sliced(x, k, k % 5 - 2),
    lambda x, y, k: sliced(x, k, None),
    lambda x, y, k: x[: y.shape[0]],
    lambda x, y, k: x[: x.shape[0] // 2],
    lambda x, y, k: x.reshape(-1, k % 3 + 2),
    lambda x, y, k: x.reshape(*x.shape[:-1], 2, x.shape[-1] // 2),
    lambda x, y, k: x.reshape(y.shape),
    lambda x, y, k: np.concatenate([x, y], axis=k % 2 - 1),
    lambda x, y, k: np.stack([x, y]),
    lambda x, y, k: np.broadcast_to(x, y.shape),
    lambda x, y, k: np.split(x, 2)[1],
    lambda x, y, k: x + np.ones(y.shape[-1]),
    lambda x, y, k: x.reshape(len(x), -1),
]
PROGRAMS = st.lists(
    st.tuples(st.sampled_from(STEPS), st.integers(1, 2), st.integers(1, 3), st.integers(0, 48)),
    min_size=1,
    max_size=5,
)


def as_function(program):
    def f(*values):
        for step, i, j, k in program:
            values = (*values, step(values[-i], values[-j], k))
        return values[-1]

    return f


def shape_in_numpy(f, specs, sizes):
    shapes = [[evaluate(n, sizes) for n in parse_spec(spec)[0]] for spec in specs]
    try:
        return np.shape(f(*map(np.zeros, shapes)))
    except (ValueError, IndexError, TypeError):
        return None


def stated_conditions(report):
    """All that the report says it rests on, read back from its text; None if a size is pinned."""
    conditions = []
    for finding in report.findings:
        for opening in ("needs ", "the shapes shown hold where "):
            if finding.message.startswith(opening):
                conditions += parse_conditions(finding.message[len(opening) :].partition(":")[0])
        if "checked only with" in finding.message:
            return None
    return conditions


@settings(max_examples=120)
@given(PROGRAMS, st.lists(SPECS, min_size=3, max_size=3), st.lists(SIZES, min_size=3, max_size=3))
def test_what_a_dry_run_promises_is_what_numpy_does(program, specs, points):
    f = as_function(program)
    report = ag.check(f, *specs)
    for finding in report.findings:
        if finding.counterexample is not None:
            assert shape_in_numpy(f, specs, finding.counterexample) is None, finding
    conditions = stated_conditions(report)
    for point in points:
        sizes = {name: value for name, value in point.items() if name in "".join(specs)}
        real = shape_in_numpy(f, specs, sizes)
        if report.ok and conditions is not None and all(c.holds(sizes) for c in conditions):
            assert real == tuple(evaluate(n, sizes) for n in report.output.shape)
        bound = ag.check(f, *specs, sizes=sizes)
        if bound.ok:
            assert real == bound.output.shape
        elif real is not None:
            assert any("works only where" in x.message for x in bound.findings), bound
