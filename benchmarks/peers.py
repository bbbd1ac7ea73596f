"""Value and gradient of a workload in each library, from NumPy arrays to NumPy arrays."""

from types import SimpleNamespace

import autograd
import autograd.numpy
import jax
import numpy
import torch
import workloads

import algrad as ag

jax.config.update("jax_enable_x64", True)
torch.set_default_dtype(torch.float64)


class TorchNumpy:
    """torch under NumPy's names. It already accepts `axis` and `keepdims`."""

    max, min, cross = map(staticmethod, (torch.amax, torch.amin, torch.linalg.cross))

    @staticmethod
    def logaddexp(a, b):
        return torch.logaddexp(torch.as_tensor(a), b)

    def __getattr__(self, name):
        return getattr(torch, name)


JAX_NUMPY = SimpleNamespace(**vars(jax.numpy), scan=jax.lax.scan)


def ode_as_scan(np, x):
    def step(y, _):
        return workloads.ode_step(np, x, y), None

    return np.scan(step, 0 * x, length=workloads.ODE_STEPS)[0][-1]


def lstm_as_scan(np, theta, *data):
    params, zeros = workloads.unpack(theta, *workloads.LSTM_SHAPES), np.zeros(workloads.LSTM_H)

    def step(state, rows):
        return workloads.lstm_step(np, params, state, *rows), None

    return np.scan(step, (zeros, zeros, 0.0), data)[0][2] / len(data[0])


# JAX takes tens of seconds to compile a long Python loop, so it gets its best case: a rewrite.
FOR_JAX = {"ode": ode_as_scan, "lstm": lstm_as_scan, "scalar": None}
# It differentiates `diagonal` only along other axes than the default.
BEYOND_AUTOGRAD = {"process"}


def contenders(workload, data):
    """Functions of theta. The data are arguments too, so that no compiler can fold them."""
    eager = ag.value_and_grad(lambda *xs: workload.loss(numpy, *xs))
    compiled, tensors = ag.jit(eager), [torch.from_numpy(d) for d in data]

    def pytorch(theta, loss=workload.loss, np=TorchNumpy()):  # noqa: B008
        leaf = torch.from_numpy(theta).requires_grad_()
        value = loss(np, leaf, *tensors)
        return value.item(), torch.autograd.grad(value, leaf)[0].numpy()

    runs = {
        "jit": lambda theta: compiled(theta, *data),
        "uncompiled": lambda theta: eager(theta, *data),
        "PyTorch": pytorch,
    }
    if loss := FOR_JAX.get(workload.name, workload.loss):
        xla = jax.jit(jax.value_and_grad(lambda *xs: loss(JAX_NUMPY, *xs)))
        resident = jax.device_put(data)
        runs["JAX"] = lambda theta: tuple(map(numpy.asarray, xla(theta, *resident)))
    if not workload.long_loop:
        inductor = torch.compile(workload.loss)
        runs["torch.compile"] = lambda theta: pytorch(theta, inductor)
    if workload.name not in BEYOND_AUTOGRAD:
        hips = autograd.value_and_grad(lambda *xs: workload.loss(autograd.numpy, *xs))
        runs["autograd"] = lambda theta: hips(theta, *data)
    return runs
