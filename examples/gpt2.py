"""GPT-2 in plain NumPy: dry-run it, load distilgpt2, and take a gradient.

To run it, install huggingface_hub and tokenizers. The first run downloads 350 MB.
"""

import json
from pathlib import Path

import algrad as ag
import algrad.numpy as np


def linear(p, x):
    return x @ p["weight"] + p["bias"]


def layer_norm(p, x):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = np.mean(centred**2, axis=-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * p["weight"] + p["bias"]


def gelu(x):
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))


def attention(p, x, heads):
    batch, seq, width = x.shape
    q, k, v = (
        part.reshape(batch, seq, heads, width // heads).swapaxes(1, 2)
        for part in np.split(linear(p["c_attn"], x), 3, axis=-1)
    )
    scores = q @ k.swapaxes(2, 3) / (width // heads) ** 0.5
    scores = np.where(np.arange(seq)[:, None] >= np.arange(seq), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    mixed = (weights / weights.sum(axis=-1, keepdims=True)) @ v
    return linear(p["c_proj"], mixed.swapaxes(1, 2).reshape(batch, seq, width))


def gpt2(params, tokens, heads=12):
    """The logits of the next token, at each position of `tokens`."""
    p = params["transformer"]
    x = p["wte"]["weight"][tokens] + p["wpe"]["weight"][: tokens.shape[1]]
    for block in p["h"]:
        x = x + attention(block["attn"], layer_norm(block["ln_1"], x), heads)
        hidden = gelu(linear(block["mlp"]["c_fc"], layer_norm(block["ln_2"], x)))
        x = x + linear(block["mlp"]["c_proj"], hidden)
    return layer_norm(p["ln_f"], x) @ p["wte"]["weight"].T  # the head is tied to the embedding


def loss(params, tokens, following, heads=12):
    return ag.nn.cross_entropy(gpt2(params, tokens, heads), following)


def skeleton(config):
    """Parameters of the right shapes, which take no memory, under the keys of the weight file."""
    d = config["n_embd"]

    def blank(*shape):
        return np.broadcast_to(np.float32(0), shape)

    def layer(*shape):
        return {"weight": blank(*shape), "bias": blank(shape[-1])}

    attn = {"c_attn": layer(d, 3 * d), "c_proj": layer(d, d)}
    mlp = {"c_fc": layer(d, 4 * d), "c_proj": layer(4 * d, d)}
    blocks = [{"ln_1": layer(d), "attn": attn, "ln_2": layer(d), "mlp": mlp}] * config["n_layer"]
    wte, wpe = ({"weight": blank(config[size], d)} for size in ("vocab_size", "n_positions"))
    return {"transformer": {"wte": wte, "wpe": wpe, "h": blocks, "ln_f": layer(d)}}


def load(path, config):
    # The file also holds each block's causal mask, which `attention` makes for itself.
    return ag.nn.load(path, skeleton(config), ignore="*.attn.bias")


def main(name="distilbert/distilgpt2"):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
    print(ag.check(loss, skeleton(config), "int64[batch seq]", "int64[batch seq]", grad=True))

    params = load(hf_hub_download(name, "model.safetensors"), config)
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    text = "The derivative of a sum is the sum of the"
    tokens = np.array([tokenizer.encode(text).ids])
    print(text + tokenizer.decode([gpt2(params, tokens)[0, -1].argmax()]))
    value, grads = ag.value_and_grad(loss)(params, tokens[:, :-1], tokens[:, 1:])
    norm = np.sqrt(sum(np.sum(g**2) for g in ag.nn.parameters(grads).values()))
    print(f"loss {value:.4f}, norm of the gradient {norm:.2f}")


if __name__ == "__main__":
    main()
