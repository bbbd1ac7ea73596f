import io
import sys

import numpy as np
import pytest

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
