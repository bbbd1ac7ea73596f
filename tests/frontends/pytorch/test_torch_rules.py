"""Each rule against PyTorch itself: in values, dtypes and gradients, and on named sizes."""

import numpy as np
import pytest

import algrad as ag
from algrad.algebra.trees import leaves_of
from algrad.shapes.sizes import evaluate

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

from torch_calls import CASES, SIZES, function, shapes  # noqa: E402

every_call = pytest.mark.parametrize(("specs", "text"), CASES, ids=[text for _, text in CASES])


def results(y):
    return list(y) if isinstance(y, tuple | list) else [y]


def arguments(specs):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes(specs)]


@every_call
def test_values_and_gradients_are_pytorchs(specs, text):
    f, arrays = function(specs, text), arguments(specs)
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    expected, converted = results(f(*tensors)), ag.from_torch(f)
    for y, wanted in zip(results(converted(*arrays)), expected, strict=True):
        tolerance = (
            1e-6
            if wanted.dtype == torch.float32 or "arange" in text or "linspace" in text
            else 1e-9
        )
        np.testing.assert_allclose(y, wanted.numpy(force=True), tolerance, tolerance, strict=True)
    if not any(y.requires_grad for y in expected) or "//" in text or "floor_divide" in text:
        return
    weights = [np.cos(np.arange(y.numel())).reshape(y.shape) for y in expected]
    total = sum((y * torch.tensor(w)).sum() for y, w in zip(expected, weights))
    wanted = torch.autograd.grad(total, tensors, materialize_grads=True)

    def loss(xs):
        return sum(np.sum(y * w) for y, w in zip(results(converted(*xs)), weights))

    for found, gradient in zip(ag.grad(loss)(arrays), wanted):
        np.testing.assert_allclose(found, gradient, 1e-6, 1e-6)


@every_call
def test_a_dry_run_gives_pytorchs_types(specs, text):
    f = function(specs, text)
    sizes = {name: n for name, n in SIZES.items() if name in specs}
    given = [f"float64[{spec}]" for spec in specs.split(",")]
    report = ag.check(
        f, *given, library="torch", sizes=sizes, assume="n >= d" if "linalg" in text else ()
    )
    assert report.ok, report
    assert not [x for x in report.findings if x.severity == "warning" or "not know" in x.message]
    expected = results(f(*map(torch.tensor, arguments(specs))))
    for of, y in zip(leaves_of(report.output), expected, strict=True):
        assert f"torch.{of.dtype}" == str(y.dtype) and of.ndim == y.ndim
        assert all("?" in str(m) or evaluate(m, sizes) == n for m, n in zip(of.shape, y.shape))
