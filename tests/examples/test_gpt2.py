"""The GPT-2 example, on a tiny random model."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose
from safetensors.numpy import save_file

import algrad as ag
from algrad import nn
from algrad.algebra.trees import tree_map

example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples/gpt2.py")))
CONFIG = {"n_embd": 24, "n_layer": 2, "vocab_size": 11, "n_positions": 7}
RNG = np.random.default_rng(0)
PARAMS = tree_map(lambda x: RNG.normal(0, 0.3, x.shape), example.skeleton(CONFIG))
TOKENS, FOLLOWING = RNG.integers(11, size=(2, 3, 5))


def layer(made, **weights):
    for name, x in weights.items():
        setattr(made, name, x.T)
    return made


def test_it_is_a_transformer_of_the_librarys_layers():
    p = PARAMS["transformer"]
    x = p["wte"]["weight"][TOKENS] + p["wpe"]["weight"][:5]
    for block in p["h"]:
        attend, attn = nn.MultiHeadAttention(24, 12, causal=True, rng=RNG), block["attn"]
        layer(attend, **{f"in_proj_{name}": w for name, w in attn["c_attn"].items()})
        layer(attend.out_proj, **attn["c_proj"])
        up, down = (layer(nn.Linear(1, 1, rng=RNG), **block["mlp"][k]) for k in ("c_fc", "c_proj"))
        x = x + attend(layer(nn.LayerNorm(24), **block["ln_1"])(x))
        x = x + down(nn.gelu(up(layer(nn.LayerNorm(24), **block["ln_2"])(x)), approximate=True))
    logits = layer(nn.LayerNorm(24), **p["ln_f"])(x) @ p["wte"]["weight"].T
    assert_allclose(example.gpt2(PARAMS, TOKENS), logits, atol=1e-12)


def test_the_dry_run_finds_the_longest_sequence():
    report = ag.check(example.gpt2, example.skeleton(CONFIG), "int64[batch seq]")
    assert report.ok and str(report.output.shape) == "(batch, seq, 11)"
    assert [finding.severity for finding in report.findings] == ["requirement"]
    assert report.findings[0].counterexample["seq"] > 7


def test_the_gradient_matches_finite_differences():
    ag.check_gradients(lambda params: example.loss(params, TOKENS, FOLLOWING), PARAMS)


def test_a_file_with_mask_buffers_loads_and_stays_in_single_precision(tmp_path):
    masks = {f"transformer.h.{i}.attn.bias": np.ones((1, 1, 7, 7)) for i in range(2)}
    save_file(nn.parameters(nn.astype(PARAMS, np.float32)) | masks, tmp_path / "model")
    loss = example.loss(example.load(tmp_path / "model", CONFIG), TOKENS, FOLLOWING)
    assert loss.dtype == np.float32
    assert_allclose(loss, example.loss(PARAMS, TOKENS, FOLLOWING), rtol=1e-5)
