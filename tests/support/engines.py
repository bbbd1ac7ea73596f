"""Arrays on which `jit` hands its program to another compiler: JAX's, and PyTorch's on the CPU."""

from contextlib import ExitStack, contextmanager
from importlib import import_module
from unittest import mock

import numpy as np
import pytest
from far_arrays import Torch

from algrad.algebra.trees import tree_map


class Jax:
    """JAX as it comes, with 64 bits off, and given arrays of 64 bits all the same."""

    def __init__(self):
        self.jax = pytest.importorskip("jax")
        self.kind = self.jax.Array

    def put(self, tree):
        def moved(x):
            return self.jax.numpy.asarray(x) if isinstance(x, np.ndarray | np.generic) else x

        with self.jax.enable_x64(True):
            return tree_map(moved, tree)

    def get(self, tree):
        def moved(x):
            assert isinstance(x, self.kind), f"{x!r} left the device"
            return np.asarray(x)

        return tree_map(moved, tree)

    def run(self, f, *args):
        with self.jax.enable_x64(False):
            return self.get(f(*self.put(args)))


class TorchGraph(Torch):
    """Takes the route of an accelerator up to the generation of kernels, which is slow."""

    backend = "aot_eager"

    @contextmanager
    def sealed(self):
        with ExitStack() as stack:
            for module, name, value in (
                ("handoff", "_COMPILES_CPU_TENSORS", True),
                ("torch", "_BACKEND", self.backend),
            ):
                target = import_module(f"algrad.compiler.engines.{module}")
                stack.enter_context(mock.patch.object(target, name, value))
            yield


class TorchCompile(TorchGraph):
    backend = "inductor"


ENGINES = pytest.mark.parametrize(
    "library", [Jax, pytest.param(TorchGraph, marks=pytest.mark.torch)], ids=["jax", "torch"]
)
