"""Race value-and-gradient against JAX and PyTorch on the best device that each finds.

    python benchmarks/gpu.py [--only jax|torch] [--float32] [WORKLOAD ...]

algrad runs on each library's own arrays, and so through that library's compiler. Arguments are on
the device beforehand, and each call is timed until its results are ready there. With no accelerator
the race is on the CPU, where torch.compile needs a C++ compiler. Run nothing else meanwhile.
"""

import argparse
import math
from statistics import geometric_mean
from types import SimpleNamespace

import jax
import numpy as np
import torch
import workloads
from peers import FOR_JAX, JAX_NUMPY, TorchNumpy
from speed import table
from timing import race, seconds

import algrad as ag
from algrad.compiler.engines import handoff

# Neither engine compiles "scalar" in a useful time.
WORKLOADS = {each.name: each for each in workloads.WORKLOADS if each.name != "scalar"}
NUMPY = SimpleNamespace(**vars(np), scan=ag.scan)


def loss_of(workload):
    """Long Python loops are written with `scan`, for algrad and JAX alike."""
    return FOR_JAX.get(workload.name, workload.loss)


def by_algrad(workload):
    return ag.jit(ag.value_and_grad(lambda *xs: loss_of(workload)(NUMPY, *xs)))


def on_jax(workload, arrays):
    arrays = jax.device_put(arrays)
    own = jax.jit(jax.value_and_grad(lambda *xs: loss_of(workload)(JAX_NUMPY, *xs)))

    def waiting(f):
        def run(_):
            value, gradient = f(*arrays)
            return value, gradient.block_until_ready()

        return run

    return {"algrad": waiting(by_algrad(workload)), "JAX": waiting(own)}


def on_torch(workload, arrays):
    tensors = [torch.as_tensor(x, device=TORCH_DEVICE) for x in arrays]

    def by_autograd(loss, xp=TorchNumpy()):  # noqa: B008
        def both(theta, *data):
            value = loss(xp, leaf := theta.detach().requires_grad_(), *data)
            return value.detach(), torch.autograd.grad(value, leaf)[0]

        return both

    def waiting(f):
        def run(_):
            results = f(*tensors)
            if TORCH_DEVICE.type != "cpu":
                torch.accelerator.synchronize()
            return results

        return run

    runs = {"algrad": by_algrad(workload), "PyTorch": by_autograd(workload.loss)}
    if not workload.long_loop:
        runs["torch.compile"] = by_autograd(torch.compile(workload.loss))
    return {name: waiting(f) for name, f in runs.items()}


def measure(contenders, workload, single):
    """The microseconds for a call of each contender, and the seconds for algrad's first."""
    theta, data = workload.make()
    arrays = [x.astype("f4") if single and x.dtype == "f8" else x for x in (theta, *data)]
    runs = contenders(workload, arrays)
    first = seconds(runs["algrad"], None)
    reference = ag.value_and_grad(lambda *xs: workload.loss(np, *xs))(*arrays)
    tolerance = 1e-3 if arrays[0].dtype == "f4" else 1e-7
    for name, run in runs.items():
        for got, want in zip(run(None), reference):
            error = np.max(np.abs(np.array(got.tolist()) - want))
            assert error < tolerance * np.max(np.abs(want)), f"{name} is wrong on {workload.name}"
    return {name: 1e6 * best for name, best in race(runs, None).items()}, first


def report(title, contenders, peers, names, single):
    rows = {}
    for name in names:
        times, first = measure(contenders, WORKLOADS[name], single)
        ratio = times["algrad"] / min(times.get(peer, math.inf) for peer in peers)
        rows[name] = [times["algrad"], *map(times.get, peers), ratio, first]
        print(f"{name}: {ratio:.2f} of the best peer's time", flush=True)
    print(f"\n{title}, in microseconds:")
    table(["algrad", *peers, "algrad / best peer", "first call, s"], rows)
    print(f"\nGeometric mean: {geometric_mean(row[-2] for row in rows.values()):.2f}\n")


TORCH_DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--only", choices=["jax", "torch"])
    parser.add_argument("--float32", action="store_true", help="convert the arguments to float32")
    options = parser.parse_args()
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    chosen = options.names or list(WORKLOADS), options.float32
    # PyTorch goes first, since JAX reserves most of a GPU's memory when it starts.
    if options.only != "jax":
        handoff._COMPILES_CPU_TENSORS = True
        torch.set_default_dtype(torch.float32 if options.float32 else torch.float64)
        if TORCH_DEVICE.type != "cpu":
            torch.set_default_device(TORCH_DEVICE)
        report(f"Tensors on {TORCH_DEVICE}", on_torch, ["torch.compile", "PyTorch"], *chosen)
    if options.only != "torch":
        jax.config.update("jax_default_matmul_precision", "highest")  # as algrad's default is
        report(f"JAX arrays on {jax.devices()[0].device_kind}", on_jax, ["JAX"], *chosen)
