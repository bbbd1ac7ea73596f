"""Where code needs a real integer or branches on a size, the choice made is never blamed on it."""

import math

import numpy as np
import pytest

import algrad as ag
import algrad.numpy as anp

TABLE = np.ones((40, 3))


def said(report, severity):
    return [f.message for f in report.findings if f.severity == severity]


def last_integers(f, *specs, **options):
    seen = []

    def spy(x):
        seen.append((range(x.shape[0]), x.shape[0]))
        return f(x)

    report = ag.check(spy, *specs, **options)
    return report, seen[-1][1]


def test_a_pinned_name_becomes_a_real_int_and_the_report_says_so():
    report, n = last_integers(lambda x: x + np.eye(x.shape[0]), "n n")
    assert report.ok and type(n) is int and report.output.shape == (n, n)
    assert [f.severity for f in report.findings] == ["note"]
    assert f"n = {n}" in report.findings[0].message


def test_a_pin_meets_assumptions_and_requirements():
    report, n = last_integers(lambda x: x.reshape(-1, 6), "n", assume=["n > 50"])
    assert report.ok and n > 50 and n % 6 == 0
    assert said(report, "requirement")[0].startswith("needs n % 6 == 0")


def test_pins_coincide_with_nothing():
    report = ag.check(lambda x: np.zeros(x.shape), "a b c 7 5 d", sizes={"d": 11})
    assert len(set(report.output.shape)) == 6 and min(report.output.shape) > 1


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.eye(len(x)) @ np.ones(64),
        lambda x: np.ones(len(x)).reshape(-1, 37),
        lambda x: x.reshape(len(x) // 4, 4),
        lambda x: np.arange(len(x))[20] * x,
        lambda x: x.reshape((math.isqrt(len(x)),) * 2),
        lambda x: x.reshape(int(math.sqrt(x.size)), int(np.sqrt(x.size))),
        lambda x: np.stack([x[i] for i in range(len(x))]) @ np.ones(30),
        lambda x: np.stack([x[i] for i in range(len(x))])[25],
        lambda x: sum(x[i + 1] - x[i] for i in range(len(x) - 1)) + x[len(x) // 2],
        lambda x: x[: 2 ** int(math.log2(x.shape[0]))] + x,
    ],
)
def test_a_failure_that_the_pin_causes_is_no_error(f):
    report = ag.check(f, "n")
    assert report.ok, report
    for finding in report.findings:
        if finding.counterexample:
            with pytest.raises((ValueError, IndexError)):
                f(np.ones(finding.counterexample["n"]))


def test_a_failure_that_no_pin_escapes_is_neither_a_pass_nor_an_error():
    report = ag.check(lambda x: list(range(len(x)))[len(x) ** 2], "n")
    assert not report.complete and not said(report, "error")


def test_a_loop_draws_no_requirements_from_its_own_indices():
    report = ag.check(
        lambda x: sum(x[i, j] for i in range(len(x)) for j in range(x.shape[1])), "n m"
    )
    assert {f.severity for f in report.findings} == {"note"}


def test_a_loop_over_a_difference_runs():
    def slide(x, k):
        return [x[i : i + len(k)] @ k.T for i in range(x.shape[0] - k.shape[0] + 1)]

    assert said(ag.check(slide, "n d", "m e"), "error")


def test_a_slice_of_a_captured_table_bounds_the_size():
    report = ag.check(lambda x: x + TABLE[: x.shape[0]], "n 3")
    assert said(report, "requirement")[0].startswith("needs n <= 40")
    assert not ag.check(lambda x: x + TABLE[: x.shape[0]], "n 3", sizes={"n": 41}).ok


def test_a_real_number_that_only_scales_leaves_the_names():
    report = ag.check(lambda x: x / math.sqrt(x.shape[1]), "n d")
    assert (repr(report.output), repr(report.flops)) == ("float64[n d]", "d*n")


def test_algrad_numpy_needs_no_pin():
    def f(x):
        n = x.shape[0]
        y = anp.zeros((n, n))
        y[0] = x * anp.arange(n) / np.sqrt(n)
        return y + anp.eye(n)

    report = ag.check(f, "n")
    assert repr(report.output) == "float64[n n]" and not report.findings


def test_a_branch_on_a_size_is_noted_and_assume_chooses_it():
    def f(x):
        return x[:100] if x.shape[0] > 100 else x[None]

    assert "n <= 100" in said(ag.check(f, "n"), "note")[0]
    report = ag.check(f, "n", assume=["n > 200"])
    assert report.output.shape == (100,) and not report.findings


def test_a_failure_in_one_branch_is_a_requirement():
    report = ag.check(lambda x: x if x.shape[0] >= 100 else x[1:] + x, "n")
    assert report.ok and said(report, "requirement")[0].startswith("needs n >= 100")


def test_a_while_loop_on_a_size_ends():
    def halve(x):
        while x.shape[0] > 1:
            x = x[: x.shape[0] // 2]
        return x

    assert ag.check(halve, "n").ok
    assert ag.check(halve, "n", sizes={"n": 1000}).output.shape == (1,)


def test_code_that_insists_on_int_gets_one():
    def f(x):
        assert isinstance(x.shape[0], int)
        return x

    report = ag.check(f, "n d")
    assert report.ok and [x.severity for x in report.findings] == ["note"]


def test_a_handler_in_the_model_cannot_swallow_a_restart():
    def f(x):
        try:
            return x[np.arange(x.shape[0])]
        except Exception:
            return None

    assert ag.check(f, "n").output.ndim == 1


def test_a_harmless_squeeze_is_only_a_note():
    report = ag.check(lambda x, y: np.mean(np.squeeze(x) - y), "n 1", "n")
    assert [f.severity for f in report.findings] == ["note"]


def test_the_windows_of_a_loop_leave_one_note():
    report = ag.check(lambda x: sum(x[i : i + 2].sum() for i in range(50)), "n")
    assert said(report, "note") == ["the shapes shown hold where n >= 49"]

    def slide(x, k):
        return [x[i : i + k.shape[0]] @ k for i in range(x.shape[0] - k.shape[0] + 1)]

    assert {f.severity for f in ag.check(slide, "n", "m").findings} == {"note"}


@pytest.mark.parametrize("specs", [("n", "m"), ("3", "4")])
def test_a_model_that_checks_its_own_shapes_is_believed(specs):
    def f(x, y):
        if x.shape != y.shape:
            raise ValueError("no")
        return x

    assert said(ag.check(f, *specs), "error") == ["ValueError: no"]
