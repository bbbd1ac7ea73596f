"""Loss and gradient of distilgpt2 beside PyTorch's: `python benchmarks/gpt2.py [CONTENDER ...]`.

Each contender runs in a process of its own, so that its peak memory is its own. Errors are against
PyTorch in float64, since its own float32 gradient is further from that than the tolerance. The text
is the start of this project's licence. It downloads the model, and fails if we are off by 1e-4.
"""

import json
import multiprocessing
import resource
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import algrad as ag

NAME, BATCH, SEQ, REPEATS, TOLERANCE = "distilbert/distilgpt2", 2, 64, 3, 1e-4
ROOT = Path(__file__).parents[1]


def with_algrad(tokens, dtype, wrap=lambda f: f):
    example = runpy.run_path(str(ROOT / "examples/gpt2.py"))
    config = json.loads(Path(hf_hub_download(NAME, "config.json")).read_text())
    params = example["load"](hf_hub_download(NAME, "model.safetensors"), config)
    params, f = ag.nn.astype(params, dtype), wrap(ag.value_and_grad(example["loss"]))
    return lambda: f(params, tokens[:, :-1], tokens[:, 1:])


def with_pytorch(tokens, dtype):
    import torch
    from transformers import GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained(NAME, dtype=dtype).eval()
    tokens = torch.from_numpy(tokens)

    def run():
        model.zero_grad()
        logits = model(tokens[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        return loss.item(), {name: p.grad.numpy() for name, p in model.named_parameters()}

    return run


REFERENCE = "pytorch64"
CONTENDERS = {
    REFERENCE: lambda tokens: with_pytorch(tokens, "float64"),
    "algrad64": lambda tokens: with_algrad(tokens, "float64"),
    "pytorch32": lambda tokens: with_pytorch(tokens, "float32"),
    "algrad32": lambda tokens: with_algrad(tokens, "float32"),
    "jit32": lambda tokens: with_algrad(tokens, "float32", ag.jit),
}


def measure(contender, tokens, folder):
    run, seconds = CONTENDERS[contender](tokens), []
    for _ in range(1 + REPEATS):
        grads, start = None, time.perf_counter()  # the last gradient goes before the next comes
        loss, grads = run()
        seconds.append(time.perf_counter() - start)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    np.savez(f"{folder}/{contender}", **ag.nn.parameters(grads))
    return float(loss), seconds[0], min(seconds[1:]), peak


def gradient_error(folder, contender):
    """The largest error in any gradient, as a fraction of that gradient's largest element."""
    with (
        np.load(f"{folder}/{contender}.npz") as found,
        np.load(f"{folder}/{REFERENCE}.npz") as true,
    ):
        assert set(found) == set(true)
        return np.max([np.max(abs(found[k] - x)) / np.max(abs(x)) for k, x in true.items()])


def main(contenders):
    tokenizer = Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json"))
    ids = tokenizer.encode((ROOT / "LICENSE").read_text()).ids
    tokens, results = np.reshape(ids[: BATCH * (SEQ + 1)], (BATCH, SEQ + 1)), {}
    with tempfile.TemporaryDirectory() as folder:
        for contender in dict.fromkeys([REFERENCE, *contenders]):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                results[contender] = pool.apply(measure, (contender, tokens, folder))
        print("           loss error  gradient error  first s  best s  peak GB")
        agree = True
        for contender, (loss, first, best, peak) in results.items():
            off = abs(loss - results[REFERENCE][0]), gradient_error(folder, contender)
            print(f"{contender:9}{off[0]:12.1e}{off[1]:16.1e}{first:9.2f}{best:8.2f}{peak:9.2f}")
            agree &= contender.startswith("pytorch") or np.max(off) < TOLERANCE
    return agree


if __name__ == "__main__":
    raise SystemExit(not main(sys.argv[1:] or CONTENDERS))
