"""Dry runs: the time and memory for a 175-billion-parameter transformer, and the predicted peak
memory of each array workload against what `tracemalloc` measures.

Run `python benchmarks/dry_run.py`, or with `large` or `peaks` for one half.
"""

import gc
import sys
import tracemalloc
from functools import partial

import numpy as np
from timing import seconds
from workloads import WORKLOADS

import algrad as ag

GPT3 = {"batch": 8, "seq": 2048, "heads": 96, "k": 128, "vocabulary": 50257, "context": 2048}
MOST_SECONDS, MOST_BYTES, TOLERANCE = 2.0, 200e6, 0.2


def layer_norm(x, gain, bias):
    centred = x - np.mean(x, axis=-1, keepdims=True)
    return centred / np.sqrt(np.mean(centred**2, axis=-1, keepdims=True) + 1e-5) * gain + bias


def softmax(scores):
    weights = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return weights / np.sum(weights, axis=-1, keepdims=True)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def block(p, x, mask):
    batch, seq, width = x.shape
    heads, k, _ = p["out"].shape
    h = layer_norm(x, *p["norm1"])
    q, key, v = (np.swapaxes((h @ w + b).reshape(batch, seq, heads, k), 1, 2) for w, b in p["qkv"])
    mixed = softmax(q @ np.swapaxes(key, 2, 3) / k**0.5 + mask) @ v
    x = x + np.swapaxes(mixed, 1, 2).reshape(x.shape) @ p["out"].reshape(width, width)
    (w1, b1), (w2, b2) = p["mlp"]
    return x + gelu(layer_norm(x, *p["norm2"]) @ w1 + b1) @ w2 + b2


def transformer_loss(p, tokens, targets, mask):
    x = p["tokens"][tokens] + p["positions"][: tokens.shape[1]]
    for layer in p["layers"]:
        x = block(layer, x, mask)
    chances = softmax(layer_norm(x, *p["norm"]) @ p["tokens"].T)
    return -np.mean(np.log(np.take_along_axis(chances, targets[..., None], axis=-1)))


def transformer_specs(depth):
    def spec(sizes):
        return f"float32[{sizes.replace('D', 'heads*k')}]"

    norm = spec("D"), spec("D")
    layer = {
        "norm1": norm,
        "qkv": [(spec("D D"), spec("D"))] * 3,
        "out": spec("heads k D"),
        "norm2": norm,
        "mlp": [(spec("D 4*D"), spec("4*D")), (spec("4*D D"), spec("D"))],
    }
    tables = {"tokens": spec("vocabulary D"), "positions": spec("context D")}
    weights = {**tables, "layers": [layer] * depth, "norm": norm}
    return weights, "int64[batch seq]", "int64[batch seq]", spec("seq seq")


def dry_run(depth):
    report = ag.check(transformer_loss, *transformer_specs(depth), sizes=GPT3, grad=True)
    assert report.ok, report
    return report.parameters, report.flops, report.peak_bytes


def seconds_for(depth):
    gc.collect()  # or this run would pay for the last one's garbage
    return seconds(dry_run, depth)


def traced_peak(function, *args):
    tracemalloc.start()
    function(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def large():
    print("layers  parameters  FLOPs      peak bytes  seconds")
    for depth in (24, 48, 96, 192):
        parameters, flops, peak = dry_run(depth)
        seconds = min(seconds_for(depth) for _ in range(2))
        print(f"{depth:6}  {parameters:10.4g}  {flops:9.4g}  {peak:10.4g}  {seconds:7.2f}")
        if depth == 96:
            quick = seconds < MOST_SECONDS
    used = traced_peak(dry_run, 96)
    print(f"the dry run of 96 layers allocates at most {used / 1e6:.0f} MB")
    return quick and used < MOST_BYTES


def peaks():
    print("workload    pass      predicted    measured  ratio")
    close = True
    for workload in (w for w in WORKLOADS if not w.long_loop):
        theta, data = workload.make()
        loss = partial(workload.loss, np)
        for name, run in (("forward", loss), ("gradient", ag.value_and_grad(loss))):
            predicted = ag.check(loss, theta, *data, grad=run is not loss).peak_bytes
            run(theta, *data)
            measured = traced_peak(run, theta, *data)
            # A few kilobytes of Python's own objects come on top of the arrays.
            counts = measured > 100_000
            close &= not counts or abs(predicted / measured - 1) <= TOLERANCE
            ratio = f"{predicted / measured:.2f}" + "  (too small to count)" * (not counts)
            print(f"{workload.name:11} {name:8} {predicted:10}  {measured:10}   {ratio}")
    return close


if __name__ == "__main__":
    halves = {"large": large, "peaks": peaks}
    holds = [halves[name]() for name in sys.argv[1:] or halves]
    sys.exit(not all(holds))
