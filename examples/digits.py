"""One small network on scikit-learn's digits: dry-run, checked, compiled and trained."""

import time

import numpy as np
from sklearn.datasets import load_digits

import algrad as ag
from algrad import nn


def network(rng, hidden=48):
    return nn.Sequential(nn.Linear(64, hidden, rng=rng), np.tanh, nn.Linear(hidden, 10, rng=rng))


def loss(model, images, labels):
    return nn.cross_entropy(model(images), labels)


def mistaken_loss(model, images, labels):
    hidden = np.tanh(model[0](images))
    logits = hidden @ model[2].weight + model[2].bias  # planted: no .T
    return nn.cross_entropy(logits, labels)


def main():
    rng = np.random.default_rng(0)
    images, labels = load_digits(return_X_y=True)
    images, held_out = images / 16, np.arange(len(labels)) % 5 == 0
    train, test = (images[~held_out], labels[~held_out]), (images[held_out], labels[held_out])
    model = network(rng)

    print("1. A dry run, with no data, for any batch size\n")
    x = ag.Check().variable("batch 64")
    for layer in model:
        y = layer(x)
        print(f"   {getattr(layer, '__name__', layer)!s:52} {x.shape} -> {y.shape}")
        x = y
    print(f"\n{ag.check(loss, model, 'batch 64', 'int64[batch]', grad=True)}")

    print("\n2. The same, with a planted mistake\n")
    print(ag.check(mistaken_loss, model, "batch 64", "int64[batch]"))

    print("\n3. The gradient against finite differences\n")
    ag.check_gradients(lambda model: loss(model, images[:16], labels[:16]), model)
    print("   They agree.")

    print("\n4. Training, with the whole step compiled\n", flush=True)
    start, adam = time.perf_counter(), nn.Adam(nn.cosine_decay(0.02, steps=700))
    model, _, _ = nn.fit(model, loss, train, adam, rng=rng, epochs=30, batch_size=64)
    accuracy = np.mean(model(test[0]).argmax(axis=1) == test[1])
    print(f"\n   {accuracy:.1%} right on {len(test[1])} held-out images, ", end="")
    print(f"after {time.perf_counter() - start:.1f} s of compiling and training.")
    return accuracy


if __name__ == "__main__":
    raise SystemExit(0 if main() > 0.95 else "The network did not reach 95%.")
