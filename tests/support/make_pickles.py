"""Writes the pickles of the algrad that is on the path, and its results, to tests/stored.

Run it once for each release: `PYTHONPATH=<its checkout> python tests/support/make_pickles.py`.
"""

import inspect
import io
import json
import pickle
import tarfile
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pickle_uses
import pickled_code as user
from pickle_uses import X

import algrad as ag
import algrad.math
import algrad.numpy as anp
from algrad import nn
from algrad.scipy import interpolate, linalg, special, stats

STORED = Path(__file__).parents[1] / "stored"
PROTOCOL = 4  # the default of Python 3.11
RNG = np.random.default_rng(0)
NAMESPACES = """algrad algrad.nn algrad.numpy algrad.numpy.linalg algrad.numpy.fft
    algrad.scipy.special algrad.scipy.linalg algrad.scipy.stats algrad.scipy.integrate algrad.math
    algrad.scipy.optimize algrad.scipy.interpolate algrad.scipy.ndimage algrad.scipy.signal
    algrad.scipy.sparse algrad.scipy.sparse.linalg"""
# Of the top level, these are what a model or a transformed function can refer to.
TOP_LEVEL = "algrad.transforms", "algrad.tensors", "algrad.algebra.operation"
TOP_LEVEL += "algrad.frontends", "algrad.solvers"


def linear(n_in=4, n_out=4, **options):
    return nn.Linear(n_in, n_out, rng=RNG, **options)


def network():
    return nn.Sequential(linear(), nn.relu, nn.Frozen(linear()), linear(4, 2))


def layers():
    images, sequences = RNG.normal(size=(2, 2, 5, 5)), RNG.normal(size=(2, 3, 4))
    yield "Linear", linear(), X
    yield "Linear without bias", linear(bias=False), X
    yield "Linear in float32", nn.astype(linear(), "f4"), X.astype("f4")
    yield "Embedding", nn.Embedding(3, 2, rng=RNG), np.array([[0, 2, 2]])
    yield "Conv2d", nn.Conv2d(2, 3, 2, rng=RNG, stride=2, padding=1, dilation=2), images
    yield "Conv2d in groups", nn.Conv2d(2, 4, 3, rng=RNG, padding="same", groups=2), images
    yield "Conv1d", nn.Conv1d(3, 2, 2, rng=RNG, stride=2, padding=1), sequences
    yield "RMSNorm", nn.RMSNorm(4, eps=0.1), X
    for pool in nn.MaxPool2d, nn.AvgPool2d:
        model = nn.Sequential(nn.Conv2d(2, 1, 1, rng=RNG), pool(3, stride=2, padding=1), nn.flatten)
        yield pool.__name__, model, images
    yield "LSTM", nn.LSTM(4, 2, rng=RNG), sequences
    yield "GRU", nn.GRU(4, 2, rng=RNG), sequences
    yield "MultiHeadAttention", nn.MultiHeadAttention(4, 2, rng=RNG, causal=True), sequences
    yield "LayerNorm", nn.LayerNorm(4, eps=0.1), X
    norm, training = nn.BatchNorm(4, momentum=0.3, eps=0.1), nn.Training()
    norm(X, training)
    yield "BatchNorm", training.updated(norm), X
    yield "Dropout", nn.Sequential(linear(), nn.Dropout(0.25)), X
    yield "Frozen", network(), X
    yield "Residual", nn.Residual(linear(), np.tanh), X
    yield "Fork", nn.Fork(linear(), np.sin), X
    yield "Parallel", nn.Parallel(linear(), np.sin), (X, X)
    yield "Using", nn.Using(anp.multiply, X[0]), X
    yield "subclass", user.Power(X[0], 3), X
    activations = "relu leaky_relu elu sigmoid silu gelu softplus softmax log_softmax"
    functions = {
        "activations": [getattr(nn, name) for name in activations.split()],
        "numpy ufuncs": [anp.tanh, anp.square, partial(anp.maximum, 0.1), anp.add.reduce],
        "numpy functions": [anp.cumsum, anp.sort, partial(anp.mean, axis=0)],
        "numpy.linalg": [anp.linalg.norm, anp.linalg.pinv],
        "numpy.fft": [anp.fft.irfft],
        "scipy ufuncs": [special.erf, special.expit, special.ndtr],
        "scipy functions": [special.logsumexp, special.softmax, linalg.block_diag],
        "distributions": [stats.norm.logpdf, user.Likelihood(stats.t(3.0, scale=2.0))],
        "transforms": [ag.jit(nn.gelu), ag.vmap(ag.grad(user.cubes)), ag.checkpoint(linear())],
        "Operation": [user.Exponential(3.0)],
    }
    for name, each in functions.items():
        yield name, nn.Sequential(linear(), nn.Fork(*each)), X


def densities():
    shapes = {"truncnorm": (-1.0, 2.0), "pareto": (2.0, -1.0), "binom": (5, 0.3)}
    shapes |= {"betabinom": (5, 2.0, 3.0), "nbinom": (5, 0.3), "bernoulli": (0.3,), "geom": (0.3,)}
    shares = X[0] / X[0].sum()
    vectors = {
        "multivariate_normal": ((X[1], np.diag(X[2])), X),
        "multivariate_t": ((X[1], np.diag(X[2]), 3.0), X),
        "dirichlet": ((1 + X[1],), shares),
        "multinomial": ((6, shares), np.array([1, 2, 3, 0])),
    }
    for name in stats.__all__:
        family = getattr(stats, name)
        if name in vectors:
            args, x = vectors[name]
        else:
            args = shapes.get(name, (2.5, 1.5)[: family.numargs])
            x = X[0] if hasattr(family, "logpdf") else np.array([1, 1])
        yield name, nn.Sequential(user.Likelihood(family(*args))), x


SCHEDULES = {
    "cosine_decay": nn.cosine_decay(0.1, 8, final=0.01),
    "exponential_decay": nn.exponential_decay(0.1, 0.5, every=2),
    "warmup": nn.warmup(0.1, 4),
    "warmup then decay": nn.warmup(nn.cosine_decay(0.1, 6), 3),
}


def optimisers():
    each = {
        "SGD": nn.SGD(0.1),
        "SGD with momentum": nn.SGD(0.1, momentum=0.8, nesterov=True, weight_decay=0.1),
        "Adagrad": nn.Adagrad(0.1, eps=0.01, clip_value=0.05),
        "RMSprop": nn.RMSprop(0.1, alpha=0.9, eps=0.01, clip_norm=0.05),
        "Adam": nn.Adam(0.1, betas=(0.8, 0.9), eps=0.01),
        "AdamW": nn.AdamW(0.1, weight_decay=0.2, eps=0.01),
        "subclass": user.SignDescent(0.1),
    }
    each |= {name: nn.SGD(rate) for name, rate in SCHEDULES.items()}
    for name, optimiser in each.items():
        model = network()
        yield name, optimiser, *pickle_uses.optimiser(optimiser, model, optimiser.init(model))


def tensors():
    yield "constant", ag.tensor(X.astype("f4"))
    yield "integers", ag.tensor([1, 2])
    yield "leaf", ag.tensor(X, requires_grad=True)
    x = ag.tensor(X, requires_grad=True)
    yield "result", 2 * x
    (x**3).sum().backward()
    yield "with grad", x


def tensor_models():
    yield "new", nn.as_tensors(network())
    model = nn.as_tensors(network())
    user.error(model, X).backward()
    yield "with grads", model
    shared = nn.as_tensors(linear())
    yield "tied", nn.Sequential(shared, np.tanh, shared)


def calls():
    x = X[0]
    yield "grad", ag.grad(user.cubes), x
    yield "grad with options", ag.grad(user.with_aux, (0, 1), has_aux=True), x, 2.0
    yield "value_and_grad", ag.value_and_grad(user.with_aux, 1, has_aux=True), x, 2.0
    for mode in "forward", "reverse":
        yield f"jacobian {mode}", ag.jacobian(user.times, 1, mode=mode), 2.0, x
    yield "jacobian", ag.jacobian(user.with_aux, has_aux=True), x, 2.0
    yield "hessian", ag.hessian(user.scaled, (0, 1)), x, 2.0
    yield "hvp", ag.hvp(user.cubes), x, X[1]
    yield "vmap", ag.vmap(user.times, (None, 1), 1), 2.0, X
    compiled = ag.jit(user.repeated, static_argnums=1)
    compiled(x, 3)
    yield "jit after a call", compiled, x, 3
    yield "jit as a decorator", user.decorated, x
    yield "nested", ag.jit(ag.vmap(ag.grad(ag.checkpoint(user.cubes)))), X
    yield "grad of a loss", ag.jit(ag.value_and_grad(user.error)), network(), X
    yield "losses", ag.grad(nn.cross_entropy), X, np.array([0, 3, 1])
    yield "loops", ag.jit(ag.grad(ag.loops(user.running_peak, checkpoint_every=2))), x
    yield "loops as a decorator", ag.grad(user.decorated_loop), x
    yield "solvers", ag.jit(ag.grad(user.time_to_halve)), 0.7
    yield "math", ag.grad(algrad.math.erf), 0.7
    yield "sparse jacobian", partial(user.dense, ag.jacobian(user.times, 1, sparse=True)), 2.0, x
    yield "sparse hessian", partial(user.dense, ag.hessian(user.cubes, sparse=True)), x
    yield "spline", interpolate.CubicSpline(np.arange(4.0), x), X[1]
    formulas = ag.formula(ag.value_and_grad(user.evidence), "d d", "d", symmetric=["K"])
    yield "formulas", user.evaluate, formulas, {"K": np.diag(1 + x), "y": X[1]}
    yield "r_", anp.r_.__getitem__, (x, 1.0)
    yield "c_", anp.c_.__getitem__, (x, x)


def differentiables():
    reverse, forward = ag.custom_vjp(user.times, (0,)), ag.custom_jvp(user.times, (0,))
    reverse.defvjp(user.times_forward, user.times_backward)
    forward.defjvp(user.times_jvp)
    yield "custom_vjp", reverse, 2.0, X[0]
    yield "custom_jvp", forward, 2.0, X[0]
    yield "checkpoint", ag.checkpoint(user.cubes), X[0]
    yield "jit of a layer", ag.jit(network()), X[0]
    yield "Operation", user.Exponential(3.0), X[0]
    yield "scipy ufunc", special.erf, X[0]
    yield "distribution", user.Likelihood(stats.gamma(2.5)), X[0]


def sharded():
    yield "sharded", ag.sharded(ag.jit(ag.grad(user.scaled)))


def cases():
    """Each use in pickle_uses, with its named arguments. A `from_sympy` does not pickle."""
    adam = nn.Adam(0.1, eps=0.01)
    run = nn.fit(network(), user.error, (X,), adam, rng=RNG, validation=(X,), progress=False)
    noisy = nn.Sequential(nn.BatchNorm(4), nn.Dropout(0.5))
    return {
        "layer": layers(),
        "density": densities(),
        "optimiser": optimisers(),
        "schedule": SCHEDULES.items(),
        "fitted": [("Fitted", run, adam)],
        "training": [("Training", nn.Training(np.random.default_rng(1)), noisy)],
        "tensor": tensors(),
        "tensor_model": tensor_models(),
        "call": calls(),
        "differentiate": differentiables(),
        "sharded": sharded(),
    }


def pickled_names():
    """Each line has a public namespace, a module, and the names that are pickled as its own."""
    homes = {}
    for namespace in map(import_module, NAMESPACES.split()):
        for name in namespace.__all__:
            x = getattr(namespace, name)
            if not (inspect.isfunction(x) or inspect.isclass(x)):
                continue
            is_covered = x.__module__.startswith(TOP_LEVEL if namespace is ag else "algrad")
            # An alias that is another object, such as amax, does not pickle.
            if is_covered and getattr(import_module(x.__module__), x.__qualname__, None) is x:
                entry = name if name == x.__qualname__ else f"{name}={x.__qualname__}"
                homes.setdefault((namespace.__name__, x.__module__), []).append(entry)
    return [" ".join([*key, *sorted(names)]) + "\n" for key, names in sorted(homes.items())]


def main():
    files, results = {}, {}
    for use, each in cases().items():
        for case, *args in each:
            name = f"{use}/{case}"
            files[name] = pickle.dumps(args, PROTOCOL)
            results[name] = pickle_uses.results(name, files[name])
    files["results.json"] = json.dumps(results).encode()
    # Mode "x" refuses to replace what a release has stored.
    with tarfile.open(STORED / f"pickles-{ag.__version__}.tar.xz", "x:xz") as archive:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    (STORED / f"names-{ag.__version__}.txt").write_text("".join(pickled_names()))


if __name__ == "__main__":
    main()
