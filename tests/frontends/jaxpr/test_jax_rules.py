"""Each rule against JAX itself: in values, dtypes and gradients, and on named sizes."""

# ruff: noqa: E501

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import algrad as ag
from algrad.shapes.sizes import evaluate

SIZES = {"b": 2, "n": 5, "d": 4, "h": 7}
NAMESPACE = {"jax": jax, "jnp": jnp, "lax": lax, "nn": jax.nn, "special": jax.scipy.special}
# Each line is one test of several calls, since JAX compiles once for each test.
CALLS = {
    "n d": """
    jnp.exp(x), jnp.expm1(x), jnp.tanh(x), jnp.arctan2(x, 2 - x), jnp.sign(x), abs(x), x**3, x**-2
    jnp.log1p(x * x), lax.rsqrt(x * x), jnp.cbrt(x), (x * x) ** x, x % 0.3, jnp.round(x), x // 0.3
    special.erf(x), special.gammaln(x * x), special.ndtr(x), special.logsumexp(x, 1), special.i0e(x)
    nn.relu(x), nn.gelu(x), nn.silu(x), nn.softplus(x), nn.elu(x), nn.softmax(x), nn.log_softmax(x, 0)
    nn.relu(x - lax.stop_gradient(x)), nn.one_hot(x.argmax(1), 6), nn.standardize(x), jnp.clip(x, 0, 1)
    x.sum(0), x.prod(1), x.max(1, keepdims=True), x.min(), x.mean(), x.var(0), (x > 0).any(1)
    x.cumsum(0), lax.cumsum(x, 1, reverse=True), jnp.cumprod(x, 1), x.argmin(0), x / x.shape[0]
    x.T.reshape(-1), x[:, None], x[::-1], x[1:, -1], x[:, :3], x[::2], x[2, 1], jnp.tile(x, (2, 1))
    jnp.stack([x, x], 1), jnp.concatenate([x, x]), jnp.roll(x, 1, 0), jnp.tril(x), jnp.repeat(x, 2, 1)
    jnp.pad(x, ((1, 2), (0, 1))), lax.pad(x, 2.0, ((-1, 2, 1), (0, 0, 2))), *jnp.split(x, [1], 1)
    x[x.argmax(0)], x[jnp.arange(x.shape[0]), x.argmax(1)], jnp.take_along_axis(x, x.argsort(1), 1)
    jnp.take(x, 3 * x.argmax(0), 0, fill_value=2.0), x.at[3 * x.argmax(0)].get(mode='clip'), jnp.sort(x, 0), *lax.top_k(x, 2)
    x.at[1].set(2.0), x.at[:, x.argmax(1)].add(x[:, :1]), x.at[9 * x[0].argmin() + 9].set(x[0]), x.at[:2, 1:].set(x[1:3, :-1])
    lax.dynamic_slice(x, (x[0].argmax(), 9), (2, 2)), lax.dynamic_update_slice(x, x[:2], (x[0].argmax(), 0))
    jax.vmap(lambda row, i: row[i])(x, x.argmin(1)), jax.vmap(lambda row, i: row.at[i].add(row[0]))(x, x.argmin(1))
    x @ x.T, x[0] @ x.T, jnp.outer(x[0], x[1]), jnp.einsum("ij,ij->i", x, x), jnp.linalg.norm(x, axis=1)
    jnp.linalg.solve(x.T @ x, x[0]), jnp.linalg.slogdet(x.T @ x)[1], jnp.linalg.cholesky(x.T @ x)
    jnp.fft.irfft(jnp.fft.rfft(x) ** 2), abs(jnp.fft.fft2(x)), x.astype(int) // 2, x.astype("float32")
    *lax.scan(lambda c, row: (jnp.tanh(c + row), c * x[0]), x[1], x, reverse=True), jax.checkpoint(jnp.sin)(x)
    lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x), lax.switch(x[0].argmax(), [jnp.sin, jnp.cos, jnp.exp], x)
    lax.fori_loop(0, 3, lambda i, y: y * x + i, x), jax.grad(lambda y: jnp.sum(jnp.tanh(y @ x.T) ** 2))(x)
    """,
    "b h h 4, 3 2 2 6": """
    lax.conv_general_dilated(x[..., :2], y, (2, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")),
    lax.conv_general_dilated(x, y, (1, 1), "VALID", None, (2, 1), ("NHWC", "HWIO", "NHWC"), 2),
    lax.conv_transpose(x[..., :2], y, (2, 2), "SAME"), jnp.einsum("bijc,bjkc->bcik", x, x)
    lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 2, 1), (1, 2, 2, 1), "SAME"),
    lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"), nn.dot_product_attention(x, x, x)
    """,
}
CASES = [
    (specs, line.strip()) for specs, text in CALLS.items() for line in text.strip().split("\n")
]
every_call = pytest.mark.parametrize(("specs", "text"), CASES, ids=[text[:40] for _, text in CASES])


def prepared(specs, text):
    rng = np.random.default_rng(0)
    shapes = [[SIZES.get(n) or int(n) for n in spec.split()] for spec in specs.split(",")]
    f = eval(f"lambda {', '.join('xy'[: len(shapes)])}: [{text}]", NAMESPACE)
    return f, [rng.normal(size=shape) for shape in shapes]


def loss_of(f, xp):
    def loss(xs):
        ys = [y for y in f(*xs) if y.dtype.kind == "f"]
        return sum(xp.sum(y * np.cos(np.arange(y.size)).reshape(y.shape)) for y in ys)

    return loss


@every_call
def test_values_and_gradients_are_jaxs(specs, text):
    f, arrays = prepared(specs, text)
    with jax.enable_x64(True):
        expected = jax.jit(lambda xs: (f(*xs), jax.grad(loss_of(f, jnp))(xs)))(arrays)
    converted = ag.from_jax(f)
    found = *converted(*arrays), *ag.grad(loss_of(converted, np))(arrays)
    for y, wanted in zip(found, jax.tree.leaves(expected), strict=True):
        tolerance = 1e-5 if "float32" in text or "attention" in text else 1e-9
        np.testing.assert_allclose(y, np.asarray(wanted), tolerance, tolerance, strict=True)


@every_call
def test_a_dry_run_gives_jaxs_types(specs, text):
    f, arrays = prepared(specs, text)
    sizes = {name: n for name, n in SIZES.items() if name in specs}
    report = ag.check(f, *specs.split(","), library="jax", sizes=sizes)
    assert report.ok, report
    assert not [x for x in report.findings if x.severity == "warning" or "not know" in x.message]
    expected = jax.eval_shape(f, *(x.astype(np.float32) for x in arrays))
    for of, y in zip(report.output, expected, strict=True):
        assert (tuple(evaluate(n, sizes) for n in of.shape), of.dtype) == (y.shape, y.dtype)
