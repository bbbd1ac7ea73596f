"""Arrays on another device: array-api-strict's `device1` with every way out barred, and PyTorch."""

from contextlib import contextmanager
from importlib import import_module
from unittest import mock

import numpy as np
import pytest

from algrad.algebra.trees import tree_map


class Strict:
    def __init__(self, device="device1"):
        self.xp = import_module("array_api_strict")
        self.device = self.xp.Device(device)
        self.kind = type(self.xp.asarray(0))

    def put(self, tree):
        def moved(x):
            is_array = isinstance(x, np.ndarray | np.generic)
            return self.xp.asarray(np.array(x), device=self.device) if is_array else x

        return tree_map(moved, tree)

    def get(self, tree):
        """The results on the host; each must have been on the device."""

        def moved(x):
            assert isinstance(x, self.kind) and x.device == self.device, f"{x!r} left the device"
            return self.on_host(x)

        return tree_map(moved, tree)

    def on_host(self, x):
        return np.from_dlpack(x.to_device(self.xp.Device("CPU_DEVICE")))

    exits = "__array__", "__buffer__", "__dlpack__", "__float__", "__complex__", "to_device"

    @contextmanager
    def sealed(self):
        def refuse(*args, **options):
            pytest.fail("an array was copied to the host")

        with mock.patch.multiple(self.kind, **dict.fromkeys(self.exits, refuse)):
            yield

    def run(self, f, *args):
        """`f` on the device, with NumPy's arrays in and out."""
        args = self.put(args)
        with self.sealed():
            result = f(*args)
        return self.get(result)


class Torch(Strict):
    exits = "__array__", "__dlpack__", "__float__", "numpy", "tolist", "cpu"

    def __init__(self):
        self.xp = import_module("torch")
        self.device = self.xp.device("cuda:0" if self.xp.cuda.is_available() else "cpu")
        self.kind = self.xp.Tensor

    def on_host(self, x):
        return x.cpu().resolve_conj().numpy()


LIBRARIES = pytest.mark.parametrize(
    "library", [Strict, pytest.param(Torch, marks=pytest.mark.torch)], ids=["strict", "torch"]
)
