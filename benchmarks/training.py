"""A compiled training step on digits beside PyTorch's: `python benchmarks/training.py`.

A step is the loss, its gradient and an Adam update, in float32. Both start from the same weights,
and must reach the same loss. Times are the best of several runs. All of ours come first, since
PyTorch's threads spin for a while after a call. It fails if PyTorch is faster.
"""

import time
import timeit

import numpy as np
from sklearn.datasets import load_digits

import algrad as ag
from algrad import nn

IMAGES, LABELS = load_digits(return_X_y=True)
IMAGES = (IMAGES / 16).astype(np.float32).reshape(-1, 1, 8, 8)
CASES = [(name, batch) for name in ("mlp", "cnn") for batch in (32, 256, len(LABELS))]


def our_model(name):
    rng = np.random.default_rng(0)
    if name == "mlp":
        layers = nn.flatten, nn.Linear(64, 128, rng=rng), nn.relu, nn.Linear(128, 10, rng=rng)
    else:
        layers = (
            *(nn.Conv2d(1, 16, 3, padding=1, rng=rng), nn.relu, nn.MaxPool2d(2)),
            *(nn.Conv2d(16, 32, 3, padding=1, rng=rng), nn.relu, nn.MaxPool2d(2)),
            *(nn.flatten, nn.Linear(128, 10, rng=rng)),
        )
    return nn.astype(nn.Sequential(*layers), np.float32)


def their_model(name):
    from torch import from_numpy
    from torch.nn import Conv2d, Flatten, Linear, MaxPool2d, ReLU, Sequential

    if name == "mlp":
        model = Sequential(Flatten(), Linear(64, 128), ReLU(), Linear(128, 10))
    else:
        model = Sequential(
            *(Conv2d(1, 16, 3, padding=1), ReLU(), MaxPool2d(2)),
            *(Conv2d(16, 32, 3, padding=1), ReLU(), MaxPool2d(2)),
            *(Flatten(), Linear(128, 10)),
        )
    model.load_state_dict({k: from_numpy(x) for k, x in nn.parameters(our_model(name)).items()})
    return model


def ours(name, batch):
    adam, model, x, y = nn.Adam(1e-3), our_model(name), IMAGES[:batch], LABELS[:batch]
    state = adam.init(model)

    @ag.jit
    def step(model, state, x, y):
        loss, grads = ag.value_and_grad(lambda model: nn.cross_entropy(model(x), y))(model)
        return loss, *adam.step(model, grads, state)

    def run():
        nonlocal model, state
        loss, model, state = step(model, state, x, y)
        return float(loss)

    return run


def theirs(name, batch):
    import torch

    model, x, y = their_model(name), *map(torch.from_numpy, (IMAGES[:batch], LABELS[:batch]))
    adam = torch.optim.Adam(model.parameters(), 1e-3, fused=True)  # its fastest on a CPU

    def run():
        adam.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        adam.step()
        return loss.item()

    return run


def measure(run):
    """The seconds of the first step, the loss at the tenth, and the seconds of a later one."""
    first = timeit.timeit(run, number=1)
    start, loss = time.perf_counter(), [run() for _ in range(9)][-1]
    number = max(1, int(0.05 * 9 / (time.perf_counter() - start)))
    return first, loss, min(timeit.repeat(run, number=number, repeat=9)) / number


def main():
    results = [[measure(make(*case)) for case in CASES] for make in (ours, theirs)]
    print("model  batch  compile s  algrad ms  PyTorch ms  speed-up")
    for (name, batch), (first, loss, a), (_, their_loss, b) in zip(CASES, *results):
        print(f"{name:5}{batch:7}{first:11.2f}{a * 1e3:11.3f}{b * 1e3:12.3f}{b / a:10.1f}")
        np.testing.assert_allclose(loss, their_loss, rtol=1e-3)
    return all(a[-1] < b[-1] for a, b in zip(*results))


if __name__ == "__main__":
    raise SystemExit(not main())
