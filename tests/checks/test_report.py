"""A report in each of its forms."""

import json
import pickle

import numpy as np
from rich.console import Console

import algrad as ag


def model(w, x):
    hidden = np.tanh(x @ w)  # <b>[/red]
    return {0: hidden.sum(axis=1).reshape(-1, 2)}


def test_the_table_has_each_line_with_its_type_and_flops():
    first, second = ag.check(model, "d h", "n d").lines
    assert (first.filename, first.lineno) == (__file__, model.__code__.co_firstlineno + 1)
    assert (repr(first.types), repr(first.flops)) == ("(float64[n h],)", "h*n*(2*d+1)")
    assert repr(second.types) == "(float64[n//2 2],)"


def test_text_has_numbers_beside_formulas():
    text = str(ag.check(model, "d h", "n d", sizes={"n": 1000, "d": 100, "h": 10}))
    assert text.startswith("model: ok") and "float64[n h]" in text
    assert any(line.split() == ["inputs", "808", "kB", "8*d*(h+n)"] for line in text.splitlines())


def test_an_error_shows_the_line_the_operands_and_a_way_out():
    report = ag.check(model, "h d", "n d")
    assert not report
    for part in ("hidden = np.tanh(x @ w)", "w   float64[h d]", "It fails at", "swapped"):
        assert part in "\n".join(report.findings[0].details)


def test_source_stays_text():
    report = ag.check(model, "h d", "n d")
    assert "# &lt;b&gt;" in report._repr_html_() and "# <b>" not in report._repr_html_()
    console = Console(record=True, width=200)
    console.print(report)
    assert "# <b>[/red]" in console.export_text()


def test_json():
    data = json.loads(ag.check(model, "d h", "n d", sizes={"d": 2, "h": 3}).to_json())
    assert (data["ok"], data["parameters"], data["flops"]) == (True, 6, "18*n")
    assert data["output"] == {"0": "float64[n//2 2]"}
    (finding,) = data["findings"]
    assert finding["severity"] == "requirement" and finding["counterexample"]["n"] % 2


def test_a_report_pickles():
    report = ag.check(model, "d h", "n d", grad=True)
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_a_warning_is_not_headed_by_ok():
    report = ag.check(np.subtract, "n 1", "n")
    assert report.ok and str(report).startswith("subtract: 1 warning\n")
    assert "#2da44e" not in report._repr_html_()


def test_a_failure_inside_a_sequential_names_the_layer():
    rng = np.random.default_rng(0)
    block = ag.nn.Sequential(np.tanh, ag.nn.Linear(9, 2, rng=rng))
    net = ag.nn.Sequential(ag.nn.Linear(4, 8, rng=rng), block)
    for f in net, lambda x: net(x):
        (error,) = ag.check(f, "batch 4").findings
        assert error.message.endswith(", in Sequential.layers[1].layers[1] (Linear)")
    (error,) = ag.check(ag.nn.Sequential(np.tanh, lambda x: x[0, 0, 0]), "n d").findings
    assert error.message.endswith("in Sequential.layers[1] (<lambda>)")


def test_a_failure_at_every_size_names_none():
    for f in (
        lambda x: x @ np.ones((3, 2)),
        lambda x: x.sum(2),
        lambda x: [r @ np.ones(4)[:3] for r in x],
    ):
        error = ag.check(
            f,
            "batch 4",
        ).findings[0]
        assert "It fails at every size." in error.details and error.counterexample
    assert "It fails at d = 2, n = 3." in ag.check(lambda x: x @ x, "n d").findings[0].details
    layer = ag.nn.Linear(3, 2, rng=np.random.default_rng(0))
    assert "It fails at every size." in ag.check(layer, "batch 4").findings[0].details
    report = ag.check(lambda x: np.eye(len(x)) @ np.ones(4), "n", sizes={"n": 3})
    assert "It fails at n = 3." in report.findings[0].details
