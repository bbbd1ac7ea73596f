"""Branches on data: assertions are passed, loops end, and both sides of the rest are checked."""

import numpy as np
import pytest

import algrad as ag


def said(report, severity):
    return [f for f in report.findings if f.severity == severity]


def require(ok):
    if not ok:
        raise ValueError("bad size of data")


def test_assertions_on_data_are_passed_in_silence():
    def f(x, w):
        assert np.all(np.isfinite(x)) and not np.any(x < 0)
        if (x > 9).any() or np.isnan(x).any():
            raise ValueError(f"out of range, at {x.max():.2f}")
        for i in range(9):
            require(x[0, 0] > i)
            require(not x[0, 0] * i > 100)
        return x @ w

    report = ag.check(f, "n d", "d k")
    assert repr(report.output) == "float64[n k]" and not report.findings
    (error,) = ag.check(f, "n d", "k d").findings
    assert error.lineno == f.__code__.co_firstlineno + 7


def test_assertions_use_up_no_paths():
    asserts = "".join(f"    assert x[{i}] > 0\n" for i in range(25))
    exec(f"def f(x):\n{asserts}    return x if x.sum() > 1 else -x", names := {})
    (note,) = ag.check(names["f"], "30").findings
    assert "2 paths were checked" in note.message


def test_an_assertion_on_shapes_is_not_taken_for_one_on_data():
    def after(x):
        assert x.sum() > 0
        assert x.ndim == 3

    def inside(x):
        if x.sum() > 0:
            assert x.ndim == 3
        return x

    def raised(x):
        assert x.sum() > 0
        if x.ndim != 3:
            raise ValueError("needs 3 dimensions")

    def both_raised(x):
        if x.sum() < 0:
            raise ValueError("negative")
        if x.ndim != 3:
            raise ValueError("needs 3 dimensions")

    for f in after, inside, raised, both_raised:
        (error,) = said(ag.check(f, "n d"), "error")
        assert "3" in error.details[0]


def by_break(a, x):
    for _ in range(10**6):
        new = a @ x
        if np.linalg.norm(new - x) < 1e-9:
            break
        x = new
    else:
        raise RuntimeError("no convergence")
    return x


def by_while(a, x):
    while np.abs(x).max() > 1e-9:
        x = y = a @ x
    return y


def by_float(a, x):
    error = np.inf
    while error > 1e-9:
        x, error = a @ x, float(x @ x)
    return x


def by_allclose(a, x):
    while True:
        x, old = a @ x, x
        if np.allclose(x, old):
            return x


def by_recursion(a, x):
    return x if x[0] > 0 else by_recursion(a, a @ x)


@pytest.mark.parametrize("f", [by_break, by_while, by_float, by_allclose, by_recursion])
def test_a_loop_until_convergence_ends_and_makes_a_second_pass(f):
    report = ag.check(f, "n n", "n")
    assert report.ok and repr(report.output) == "float64[n]"
    assert said(ag.check(f, "m n", "n"), "error")


@pytest.mark.parametrize("side", [True, False])
def test_a_mistake_on_either_side_is_found_with_its_path(side):
    def f(x, w):
        if x.sum() > 0:
            return x @ (w.T if side else w)
        return x @ (w if side else w.T)

    (error,) = said(ag.check(f, "n d", "d k"), "error")
    assert error.lineno == f.__code__.co_firstlineno + 3 - side
    assert any(f"finds {side}" in line for line in error.details)


def test_a_mistake_that_needs_two_branches():
    def f(x):
        y = x.T if x.sum() > 0 else x
        return y + x if x.max() < 5 else y

    assert not ag.check(f, "n d").ok


@pytest.mark.parametrize(
    "again", [lambda x: x.sum() > 1, lambda x: not x.sum() <= 1, lambda x: ~(x.sum() <= 1)]
)
def test_no_path_contradicts_itself(again):
    def f(x):
        y = x.T if x.sum() > 1 else x
        y = y.T if again(x) else y
        return (y.T if x.sum() > 2 and x.sum() < 0 else y) + x

    assert ag.check(f, "n d").ok


def test_a_branch_on_the_length_of_a_mask():
    report = ag.check(lambda x: x[x > 0].max() if x[x > 0].size else x.max(), "n")
    assert report.ok and not said(report, "requirement")


def test_a_side_that_cannot_be_checked_leaves_the_report_incomplete():
    assert not ag.check(lambda x: x if x[0] > 0 else [x][x.argmax()], "n").complete


def test_past_the_limit_each_side_is_still_checked():
    source = "def f(x, w):\n" + "".join(
        f"    x = x * 2 if x[{i}] > 0 else x @ w\n" for i in range(30)
    )
    exec(source, names := {})
    report = ag.check(names["f"], "40", "40 40")
    assert report.ok and any("more than 16 paths" in f.message for f in report.findings)


def test_a_branch_on_the_whole_batch_is_a_leak_if_the_results_differ():
    def scaled(x):
        return x / 255 if x.max() > 1 else x

    def logged(x):
        if x.max() > 1:
            print("large")
        return x

    def each(x):
        return np.stack([row / 255 if row.max() > 1 else row for row in x])

    def repaired(x):
        return np.nan_to_num(x) if np.isnan(x).any() else x

    found = [ag.check(f, "n d", independent="n").ok for f in (scaled, logged, each, repaired)]
    assert found == [False, True, True, True]
    assert ag.check(lambda x: by_break(np.eye(3), x), "3 n", independent="n").ok
