"""Formulas that would grow exponentially are cut short, by pins or by an error."""

import math

import numpy as np
import pytest

import algrad as ag
from algrad.shapes.sizes import Size


def sums(n):
    return " ".join(f"a{i}+b{i}" for i in range(n))


def test_a_product_below_the_limit_stays_a_formula():
    report = ag.check(np.ravel, sums(9))
    point = {f"{name}{i}": i + k for i in range(9) for k, name in enumerate("ab", 1)}
    assert not report.findings
    assert report.output.shape[0].evaluate(point) == math.prod(2 * i + 3 for i in range(9))


@pytest.mark.parametrize("f", [np.sum, np.ravel, lambda x: x])
@pytest.mark.parametrize("axes", [10, 24])
def test_a_spec_of_many_sums_is_checked_with_pins(f, axes):
    report = ag.check(f, sums(axes))
    assert report.ok and "grows too large, so it was checked only with a0 = " in str(report)


def test_bound_sizes_give_the_exact_costs():
    sizes = {f"{name}{i}": 1 for i in range(24) for name in "ab"}
    report = ag.check(np.ravel, sums(24), sizes=sizes)
    assert (report.output.shape, report.input_bytes) == ((2**24,), 8 * 2**24)


def test_a_mistake_is_still_found_past_the_limit():
    def f(x):
        return x.sum(axis=12)

    assert "error" in [finding.severity for finding in ag.check(f, sums(12)).findings]


def repeated(step, times):
    def f(x):
        for _ in range(times):
            x = step(x)
        return x

    return f


GROWING = {
    "terms": (lambda x: x[(slice(1, None),) * 24], " ".join(f"n{i}" for i in range(24))),
    "nesting": (repeated(lambda x: np.concatenate([x[::2], x[1::3]]), 100), "n"),
    "squares": (repeated(lambda x: np.outer(x, x).ravel(), 40), "a+b"),
    "bits": (repeated(lambda x: np.concatenate([x, x]), 1100), "n"),
}


@pytest.mark.parametrize("name", GROWING)
def test_a_program_that_grows_a_formula_ends_with_a_note(name):
    report = ag.check(*GROWING[name])
    assert {finding.severity for finding in report.findings} == {"note"}
    assert "too large" in str(report)


def test_a_huge_power_is_not_multiplied_out():
    assert ag.check(lambda x: x / x.shape[0] ** 10**9, "a+b").ok


def test_a_shared_formula_is_refused_only_when_it_is_read():
    s = Size.named("n") ** 0.5
    for _ in range(100):
        s = s * s + s
    with pytest.raises(OverflowError, match="more than 5000 symbols"):
        s.evaluate({"n": 1})


def test_sizes_outside_a_dry_run_are_refused():
    with pytest.raises(OverflowError, match="one name"):
        math.prod(Size.named(f"a{i}") + 1 for i in range(24))
