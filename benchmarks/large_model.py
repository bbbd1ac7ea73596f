"""A dry run of a Llama of 70 billion parameters, and predicted memory against PyTorch's own.

python benchmarks/large_model.py
"""

import resource
import time
import warnings
import weakref

import torch
import transformers
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import algrad as ag
from algrad.algebra.trees import leaves_of


def llama(**sizes):
    return transformers.AutoModelForCausalLM.from_config(
        transformers.LlamaConfig(use_cache=False, **sizes)
    )


class PeakMemory(TorchDispatchMode):
    """The most bytes that were alive at once in tensors made inside this context."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        old = {x.untyped_storage() for x in leaves_of(args) if torch.is_tensor(x)}
        for y in filter(torch.is_tensor, leaves_of(result)):
            if y.untyped_storage() not in old:
                self.alive[y.untyped_storage()] = y.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self.alive.values()))
        return result


def memory():
    blocks = [(nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()) for _ in range(4)]
    dense = [(nn.Linear(512, 512), nn.ReLU()) for _ in range(4)]
    small = {"hidden_size": 256, "intermediate_size": 704, "num_attention_heads": 4}
    models = {
        "dense": (nn.Sequential(*sum(dense, ())), torch.ones(1024, 512)),
        "convolutional": (nn.Sequential(*sum(blocks, ())), torch.ones(8, 32, 32, 32)),
        "Llama": (llama(**small, num_hidden_layers=4, vocab_size=2000), torch.ones(4, 128).long()),
    }
    for name, (model, x) in models.items():
        ratios = []
        for grad in (False, True):
            with PeakMemory() as measured, torch.set_grad_enabled(grad):
                y = model(x)
                if grad:
                    getattr(y, "logits", y).sum().backward()
            ratios.append(ag.check(model, x, grad=grad).peak_bytes / measured.peak)
        print(
            "{}: predicted over measured peak, {:.2f} forward and {:.2f} with gradient".format(
                name, *ratios
            )
        )


def main():
    warnings.simplefilter("ignore")
    with torch.device("meta"):
        sizes = {"hidden_size": 8192, "intermediate_size": 28672, "vocab_size": 128256}
        model = llama(
            **sizes,
            num_hidden_layers=80,
            num_attention_heads=64,
            num_key_value_heads=8,
            dtype=torch.bfloat16,
        )
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for options in {}, {"independent": "batch"}, {"grad": True}:
        start = time.perf_counter()
        report = ag.check(model, "int64[batch seq]", **options)
        seconds = time.perf_counter() - start
        print(f"{report.parameters / 1e9:.1f} billion, {options}: {report.ok}, {seconds:.1f} s")
    after = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"the process peaks at {after / 1024:.0f} MB, and did at {before / 1024:.0f} MB before")
    start = time.perf_counter()
    model(torch.ones(1, 4096, dtype=torch.long, device="meta"), use_cache=True)
    print(f"one call on the meta device: {time.perf_counter() - start:.1f} s")
    memory()


if __name__ == "__main__":
    main()
