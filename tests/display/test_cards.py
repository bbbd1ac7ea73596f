"""What a notebook shows of tensors, values, types, programs and models."""

import html
import re

import numpy as np
import pytest

import algrad as ag
from algrad.backends.trace import traced


def words(x):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", x._repr_html_())).split())


def test_a_tensor_shows_its_type_contents_and_gradient():
    x = ag.tensor([1.5, 2.0], requires_grad=True)
    (x * x).sum().backward()
    assert words(x) == "Tensor float64 2 requires grad 1.5 2 grad 3 4"


def test_a_large_tensor_shows_its_corners():
    x = ag.tensor(np.arange(2e6).reshape(2, 1000, 1000))
    assert "[0, :, :] shown; 2,000,000 elements" in words(x)
    assert len(x._repr_html_()) < 12_000


@pytest.mark.parametrize("data", [0.0, [], [np.nan, np.inf], [True], [[1j]], [-3]])
def test_any_contents_can_be_shown(data):
    assert words(ag.tensor(data)).startswith(f"Tensor {np.asarray(data).dtype}")


def test_a_shape_shows_its_named_sizes():
    assert words(ag.Check().variable("float32[batch 3]")) == "Check value float32 batch 3"
    assert words(ag.ArrayType((2, 3), np.dtype(bool))) == "ArrayType bool 2 3"


def test_a_program_shows_its_instructions_with_their_source_as_text():
    def f(x):
        return [x < 1]  # <b>&

    program, _ = traced(f, [ag.ArrayType((2,), np.dtype(float))])
    assert "v0 less (x0, 1) bool 2 return [x < 1] # <b>&" in words(program)


def test_a_model_shows_its_layers_and_their_sizes():
    class Keyed(ag.nn.Layer):
        def __init__(self):
            self.parts = {"<i>&": np.ones(5)}

    rng = np.random.default_rng(0)
    shown = words(ag.nn.Sequential(ag.nn.Linear(3, 4, rng=rng), np.tanh, ag.nn.Frozen(Keyed())))
    assert shown.startswith("Model 21 numbers Sequential")
    assert "layers[0] Linear" in shown and "tanh" in shown and "parts['<i>&'] float64 5" in shown
