"""Whole models: each planted bug is found at its line, and no correct model draws an alarm."""

import numpy as np
import pytest
from correct_models import MODELS
from planted_bugs import BUGS

import algrad as ag
from algrad.shapes.sizes import evaluate
from algrad.shapes.specs import parse_spec


def arrays(specs, sizes):
    rng = np.random.default_rng(0)
    for shape, dtype in map(parse_spec, specs):
        shape = [evaluate(n, sizes) for n in shape]
        yield (rng.normal(size=shape) if dtype.kind == "f" else rng.integers(2, size=shape)).astype(
            dtype
        )


def alarms(report):
    return [str(f) for f in report.findings if f.severity in ("error", "warning")]


def named(cases):
    return [pytest.param(*case, id=case[0].__name__) for case in cases]


@pytest.mark.parametrize(("f", "specs", "sizes"), named(MODELS))
def test_a_correct_model_draws_no_alarm(f, specs, sizes):
    inputs = list(arrays(specs, sizes))
    want = f(*inputs)
    general = ag.check(f, *specs, grad=True)
    assert general.ok and not alarms(general), general
    for report in (ag.check(f, *specs, sizes=sizes), ag.check(f, *inputs)):
        assert report.ok and not alarms(report), report
        assert (report.output.shape, report.output.dtype) == (want.shape, want.dtype)


@pytest.mark.parametrize(("f", "specs", "out", "severity", "fault"), named(BUGS))
def test_a_planted_bug_is_found_at_its_line(f, specs, out, severity, fault):
    report = ag.check(f, *specs, out=out)
    assert (severity, fault) in [(x.severity, x.lineno) for x in report.findings], report
    assert len(alarms(report)) <= 1, report
    for finding in report.findings:
        if finding.severity in ("error", "requirement") and out is None and severity != "warning":
            assert not ag.check(f, *specs, sizes=finding.counterexample).ok
            if "data" not in finding.message:
                with pytest.raises((ValueError, IndexError, AssertionError)):
                    f(*arrays(specs, finding.counterexample))


def batched(specs):
    return [spec.replace("[", "[examples ") for spec in specs]


@pytest.mark.parametrize(("f", "specs", "sizes"), named(MODELS))
def test_a_correct_model_draws_no_alarm_under_vmap(f, specs, sizes):
    assert not alarms(ag.check(ag.vmap(f), *batched(specs)))


@pytest.mark.parametrize(
    ("f", "specs", "out", "severity", "fault"), named(b for b in BUGS if b[3] == "warning")
)
def test_a_silent_mistake_is_found_under_vmap_and_jvp(f, specs, out, severity, fault):
    def pushed(x, *rest):
        return ag.jvp(lambda x: f(x, *rest), (x,), (x,))

    for report in (ag.check(ag.vmap(f), *batched(specs)), ag.check(pushed, *specs)):
        assert [x.lineno for x in report.findings if x.severity == "warning"] == [fault], report
