import io
import sys

import numpy as np
import pytest
from rich.console import Console

import algrad as ag


@pytest.mark.parametrize(
    ("encoding", "line"),
    [("utf-8", "∇x += ∇f · y"), ("cp1252", "grad_x += grad_f * y"), ("ascii", "grad_f = 1")],
)
def test_an_explanation_prints_in_any_encoding(encoding, line, monkeypatch):
    def f(x):
        λ = np.sqrt(x) - np.tanh(x) ** 2
        y = np.sin(λ)
        return x * y

    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    print(ag.explain(f, 1.0), ag.explain(f, 1.0, mode="forward"))
    printed = stream.buffer.getvalue().decode(encoding)
    assert line in printed
    assert "\\" not in printed.replace(r"\u03bb", "")


def test_the_users_own_names_print_in_reports_errors_and_listings(monkeypatch):
    def ψ(x):
        λ = np.sin(x)
        return np.sum(λ @ λ)

    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    report = ag.check(ψ, "μ n")
    with pytest.raises(ag.ShapeError) as error:
        ag.grad(ψ)(np.ones((2, 3)))
    print(report, report.findings[0], error.value, ag.draw(ψ, np.ones(2)))
    print(ag.stages(ψ, np.ones(2)))
    Console(file=stream).print(report)
    assert stream.buffer.getvalue().count(rb"np.sum(\u03bb @ \u03bb)") >= 3
