"""What is done with each kind of stored pickle, both by the release that made it and by the tests.

Only the public API appears here, since it must run on every release.
"""

import pickle

import numpy as np
from pickled_code import error

import algrad as ag
from algrad import nn

X = np.array([[0.1, 0.5, 0.9, 0.3], [0.8, 0.2, 0.4, 0.7], [0.6, 0.35, 0.15, 0.55]])


def layer(model, x):
    def loss(model, training=None):
        ys = model(x, training) if training else model(x)
        return sum(np.sum(np.sin(y)) for y in (ys if type(ys) is tuple else [ys]))

    # Sequential passes a Training on to just those layers that take one.
    training, outer = nn.Training(np.random.default_rng(0)), nn.Sequential(model)
    trained = loss(outer, training), training.updated(outer)
    return model(x), ag.grad(loss)(model), ag.jit(loss)(model), trained


def density(model, x):
    # SciPy computes the first, and algrad the second.
    return model(x), ag.jit(model)(x)


def optimiser(optimiser, model, state):
    for step in optimiser.step, ag.jit(optimiser.step), optimiser.step:
        model, state = step(model, ag.grad(error)(model, X), state)
    return model, state


def schedule(rate):
    return [rate(step) for step in range(12)]


def fitted(run, descent):
    return run.history, optimiser(descent, run.model, run.state)


def training(training, model):
    return model(X, training), training.updated(model)


def tensor(x):
    before = plain(x)
    if x.requires_grad:
        (x * x).sum().backward()
    return before, x, x + 1


def tensor_model(model):
    before, descent = plain(model), nn.SGD(0.1)
    error(model, X).backward()
    return before, plain(model), descent.step(model, None, descent.init(model))[0]


def call(f, *args):
    return f(*args)


def differentiate(f, *args):
    """The value and the derivatives in the last argument, in both modes."""
    *fixed, x = args

    def g(x):
        return f(*fixed, x)

    return g(x), ag.jacobian(g, mode="forward")(x), ag.jacobian(g, mode="reverse")(x)


def sharded(f):
    import dask.array

    return f(X[0], dask.array.from_array(X, chunks=(2, 4)))


def plain(x):
    """Results as dictionaries, lists, strings and numbers, which JSON can hold."""
    if isinstance(x, nn.Layer):
        return {"type": type(x).__name__, "weights": plain(nn.parameters(x))}
    if isinstance(x, ag.Tensor):
        return plain({"data": x.detach().numpy(), "grad": x.grad, "tracked": x.requires_grad})
    if isinstance(x, np.ndarray | np.generic):
        return {"dtype": x.dtype.name, "shape": list(x.shape), "items": x.ravel().tolist()}
    if isinstance(x, dict):
        return {key: plain(item) for key, item in x.items()}
    return [plain(item) for item in x] if isinstance(x, tuple | list) else x


def results(name, pickled):
    """Open the pickle called "use/case", which holds the arguments of that use."""
    return plain(globals()[name.partition("/")[0]](*pickle.loads(pickled)))
