"""Dry runs of JAX code, and `from_jax` under each transform."""

import inspect
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxtyping import Array, Float

import algrad as ag
from algrad.checks.annotations import annotated_functions

TABLE = jnp.ones((16, 4))


def bias_on_the_wrong_axis(x):
    return x[..., 0] + x[0, :, :1]  # error: seq == batch


def product(x):
    return x[..., 0] @ x[..., 1]  # error: seq == batch


def joined(x):
    return jnp.concatenate([x, x.swapaxes(0, 1)], 2)  # error: seq == batch


def mapped(x):
    return jax.vmap(jnp.add)(x[:, 0], x[0])  # error: seq == batch


def wrong_width(x):
    return x @ TABLE  # error: contracting


def positions(x):
    return x + TABLE[: x.shape[1]]  # requirement: seq <= 16


def pairs(x):
    return x.reshape(x.shape[0], -1, 8)  # requirement: seq % 2 == 0


def halves(x):
    return jnp.split(x, 2, 1)  # requirement: seq % 2 == 0


def asserts_a_size(x):
    assert x.shape[1] >= 32  # requirement: seq >= 32
    return x


@jax.jit
def column(x):
    return x[:, 0].sum(1, keepdims=True) - x[:, 0, 0]  # warning: every pair


def chosen_for_every_pair(x):
    return jnp.where(x[:, 0, 0] > 0, x[:, 1].sum(1, keepdims=True), 0)  # warning: every pair


def reduced_crosswise(x):
    return (square := x[0] @ x[0].T) / square.sum(1)  # warning: wrong axis


def scaled(x):
    return x * x.shape[1] ** -0.5  # note: only with seq


def unknown_operation(x):
    return jnp.linalg.eigh(x.mT @ x)[0]  # note: does not know eigh


@pytest.mark.parametrize(
    "f", [f for f in list(globals().values()) if callable(f) and f.__module__ == __name__]
)
def test_a_finding_stands_at_the_users_line(f):
    lines, first = inspect.getsourcelines(f)
    ((lineno, comment),) = [(first + i, s.split("# ")[1]) for i, s in enumerate(lines) if "# " in s]
    severity, words = comment.strip().split(": ")
    finding = next(
        x for x in ag.check(f, "batch seq 4", library="jax").findings if words in x.message
    )
    assert (finding.severity, finding.filename, finding.lineno) == (severity, __file__, lineno)
    if point := finding.counterexample:
        with pytest.raises((TypeError, ValueError, AssertionError)):
            jax.eval_shape(f, jnp.ones((point["batch"], point["seq"], 4)))


def test_a_cached_trace_does_not_move_a_finding():
    jax.jit(jax.nn.softmax, static_argnums=1)(jnp.ones((2, 3)), 0)

    def f(x):
        y = jnp.where(x > 0, x, 0)
        return jax.nn.softmax(y, 0)

    (finding,) = ag.check(f, "batch d", library="jax", independent="batch").findings
    assert finding.lineno == f.__code__.co_firstlineno + 2


@jax.tree_util.register_dataclass
@dataclass
class Layer:
    w: jax.Array

    def __call__(self, x, key):
        keep = jax.random.bernoulli(jax.random.split(key)[0], 0.5, x.shape)
        return jnp.where(keep, x, 0) @ self.w


def test_a_model_that_is_a_tree_with_no_weights_yet():
    model = jax.eval_shape(lambda: Layer(jnp.ones((2**16, 2**16), jnp.bfloat16)))
    specs = f"bfloat16[batch {2**16}]", jax.random.key(0)
    for report in (
        ag.check(model, *specs, library="jax", independent="batch"),
        ag.check(Layer.__call__, model, *specs, library="jax", grad=True),
    ):
        assert not report.findings and report.parameters == 2**32
        assert str(report.output) == f"float16[batch {2**16}]"


def test_a_scan_is_counted_for_its_named_length():
    def run(w, xs):
        return jax.lax.scan(lambda h, x: (h @ w + x, None), xs[0], xs)[0]

    report = ag.check(run, "d d", "steps d", library="jax")
    assert report.flops.evaluate({"d": 10, "steps": 1000}) == 1000 * 210


def pool(x: Float[Array, "batch seq d"]) -> Float[Array, "batch d"]:  # noqa: F722
    return x.at[0].set(0).mean(2)


pool_each = jax.vmap(pool)


def test_annotations_tell_the_library():
    assert "the result is float32[batch seq]" in ag.check(pool).findings[0].message
    module = type(inspect)(__name__)
    vars(module).update(pool=pool, pool_each=pool_each)
    assert list(annotated_functions(module)) == ["pool"]


X = np.random.default_rng(0).normal(size=(5, 4))


def squared_error(w, X, y):
    return jnp.sum((X @ w - y) ** 2)


def test_formula_pictures_and_gradient_check_of_a_loss():
    loss, arguments = ag.from_jax(squared_error), (X[0], X, X[:, 0])
    assert str(ag.formula(ag.grad(loss), "d", "n d", "n")) == "2*X.T*(X*w - y)"
    ag.check_gradients(loss, *arguments)
    assert "<svg" in ag.draw(loss, *arguments)._repr_svg_()
    assert "X @ w" in ag.explain(loss, *arguments)._repr_html_()


def test_precision_follows_the_arguments():
    f = ag.from_jax(lambda x: x * jnp.ones(4))
    assert (f(X).dtype, f(X.astype("f")).dtype, f(2.0).dtype) == ("d", "f", "d")
    assert not jax.config.jax_enable_x64


@jax.custom_vjp
def reverse(x, scale):
    return jnp.tanh(x)


reverse.defvjp(lambda x, scale: (reverse(x, scale), scale), lambda scale, c: (-scale * c, None))


@jax.custom_jvp
def rounded(x):
    return jnp.round(x)


rounded.defjvp(lambda xs, ts: (rounded(*xs), ts[0] * xs[0]))


def test_custom_rules_are_kept():
    f = ag.from_jax(lambda x: jnp.sum(reverse(x, 3.0) + rounded(x)))
    np.testing.assert_allclose(ag.grad(f)(X), X - 3)
    np.testing.assert_allclose(ag.jit(ag.vmap(ag.grad(f)))(X), X - 3)
    with pytest.raises(AssertionError):
        ag.check_gradients(f, X)


def test_an_unknown_primitive_has_jaxs_derivatives_to_any_order():
    def f(x):
        return jnp.prod(jax.lax.cumlogsumexp(x))

    with jax.enable_x64(True):
        expected = jax.jit(jax.hessian(f))(X[0, :2])
    np.testing.assert_allclose(ag.hessian(ag.from_jax(f))(X[0, :2]), expected)


def test_a_key_gives_jaxs_draws():
    def f(x, key):
        return x * jax.random.uniform(key, x.shape)

    x, key = X.astype("f"), jax.random.key(1)
    for given in key, np.asarray(jax.random.key_data(key)):
        np.testing.assert_allclose(ag.from_jax(f)(x, given), f(x, key), 1e-6)
