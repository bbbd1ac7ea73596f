"""Other libraries' arrays give NumPy's results, and stay on their device."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from every_case import CASES, derivatives_of
from far_arrays import LIBRARIES, Strict, Torch
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
from algrad import nn
from algrad.algebra.operations.indexing import Scatter
from algrad.algebra.operations.linalg.ties import TIED, ShareTies
from algrad.checks.conformance.verdicts import assert_same

WORKLOADS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/workloads.py"))
RNG = np.random.default_rng(0)
X, A = RNG.normal(size=5), RNG.normal(size=(3, 3))
ON_ARRAYS = [case for case in CASES if any(map(np.ndim, case.args))]
AT_TIES = [case for case in CASES if case.op.name in ("untie", "across_ties")]


def agrees(library, f, *args):
    assert_same(library.run(f, *args), f(*args))


# The operations that algrad refuses on each library's arrays. All the others must work.
NOWHERE = """beta betainc betaln bitwise_count dawsn digamma ellipe ellipk erfcinv erfcx exp1 expi
    expm exprel gamma gammainc gammaincc gammaln gammasgn hyp1f1 hyp2f1 i0 i0e i1 i1e iv
    ive j0 j1 jv k0 k0e k1 k1e kv kve lambertw loggamma logm lu ndtri permutation rgamma
    solve_sylvester spacing sqrtm stdtr y0 y1 yv zeta beta_pdf betaincc boxcox boxcox1p gamma_pdf
    polygamma polygamma_difference gammaincinv gammainccinv betaincinv betainccinv stdtrit
    ndtri_exp gamma_tail_moment beta_tail_moment discrete_quantile complex_expm expm_frechet relaxed
    trigamma tetragamma digamma_difference trigamma_difference i2 i2e
    callback eigsh sparse_solve eig_as_given eigensystem linear_filter qr_pivots solve_banded"""
ONLY_IN_TORCH = "erf erfc erfinv exponent gcd lcm log_ndtr ndtr"
REFUSED = {Strict: {*NOWHERE.split(), *ONLY_IN_TORCH.split()}, Torch: set(NOWHERE.split())}
DERIVATIVE_REFUSED = {Strict: REFUSED[Strict], Torch: REFUSED[Torch] | {"log_ndtr"}}


def test_each_listed_refusal_has_a_case():
    assert set().union(*DERIVATIVE_REFUSED.values()) <= {case.op.name for case in ON_ARRAYS}


@LIBRARIES
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "case", [c for c in ON_ARRAYS if c not in AT_TIES], ids=lambda case: f"{case.op.name}_"
)
def test_every_operation_and_its_derivatives(library, case):
    for f, refused in (case.op, REFUSED), (derivatives_of(case), DERIVATIVE_REFUSED):
        if case.op.name in refused[library]:
            with pytest.raises(ag.UnsupportedError, match="has no operation"):
                library().run(f, *case.args)
        else:
            agrees(library(), f, *case.args)


def cubes(x):
    return np.sum(np.tanh(x) ** 3 * np.arange(1, 6))


def by_scan(x):
    return ag.scan(lambda h, x: (np.sin(h + x), h), 0.0, x)


custom = ag.custom_vjp(cubes)
custom.defvjp(lambda x: (cubes(x), x), lambda x, t: (t * np.cos(x),))

TRANSFORMS = {
    "value_and_grad": ag.value_and_grad(cubes),
    "jvp": lambda x: ag.jvp(cubes, (x,), (x,)),
    "vjp": lambda x: ag.vjp(np.exp, x)[1](x),
    "forward": ag.jacobian(np.cumsum, mode="forward"),
    "hessian": ag.hessian(cubes),
    "hvp": lambda x: ag.hvp(cubes)(x, x),
    "vmap": ag.vmap(ag.grad(np.sin)),
    "jit": ag.jit(ag.value_and_grad(cubes)),
    "grad of jit": ag.grad(ag.jit(cubes)),
    "checkpoint": ag.grad(ag.checkpoint(cubes)),
    "scan": by_scan,
    "jit of scan": ag.jit(ag.grad(lambda x: by_scan(x)[0])),
    "cond": ag.jit(ag.grad(lambda x: ag.cond(x[0] > 0, cubes, np.sum, x))),
    "while_loop": ag.jit(lambda x: ag.while_loop(lambda x: x @ x < 99, lambda x: 2 * x, x)),
    "custom_vjp": ag.value_and_grad(custom),
    "custom_vjp under vmap": ag.vmap(lambda s: custom(s * X)),
    "branch": ag.grad(lambda x: x[0] ** 2 if x[1] > 0 else x[2] ** 2),
    "constant": ag.value_and_grad(lambda x: 1.5),
    "jit of a constant": ag.jit(lambda x: (np.arange(3), np.ones(2), x)),
    "aux": ag.grad(lambda x: (x @ x, np.argmax(x)), has_aux=True),
    "tree": lambda x: ag.grad(lambda p: np.sum(p["a"] * p["b"]))({"a": x, "b": X}),
}


@LIBRARIES
@pytest.mark.parametrize("name", TRANSFORMS)
def test_every_transform(library, name):
    agrees(library(), TRANSFORMS[name], X)


def written(x):
    y = np.zeros_like(x)
    y[::-2] = x[:3]
    y[[1, 1, 3]] = x[2:]
    y[y < 0] *= 2
    np.add.at(y, [0, 0, -1], x[:3] ** 2)
    return y @ x


MODELS = [
    written,
    lambda x: np.sum(x[x > 0] ** 2) + x[np.argmin(x)] * x[[0, 0, -1]].sum() + x[5:].sum(),
    lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0) + (x > 0) * 3 * x + x**2 / np.arange(1, 6)),
    lambda x: np.var(x) * np.median(x) + np.sort(np.round(x) + x - ag.stop_gradient(x)) @ X,
    lambda x: np.sum(abs(np.fft.rfft(x)) ** 3) + np.convolve(x, x[:2], "same") @ x,
    lambda x: np.einsum("i,j,ij->", x, x, np.outer(x, x)) + np.sum(np.diff(np.pad(x, 2)) ** 2),
    lambda x: np.sum(np.outer(x, X)[[0, 0, 3]] ** 3) + np.sum(np.outer(x, x)[[1, 1], [2, 2]] ** 2),
    lambda x: np.linalg.det(np.outer(x, x) + np.diag([1, 1, 1, 0, 0])),
    lambda x: np.linalg.eigvalsh(np.outer(x, x) + np.diag(X)) @ X + np.linalg.norm(x),
    lambda x: np.sum(np.log(np.diag(np.linalg.cholesky(np.outer(x, x) + np.eye(5))))),
]


@LIBRARIES
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("f", MODELS)
def test_numpy_code(library, f):
    agrees(library(), ag.value_and_grad(f), X)
    agrees(library(), lambda x: ag.hvp(f)(x, x), X)


@LIBRARIES
@pytest.mark.parametrize("name", ["mlp", "attention"])
def test_the_benchmark_workloads(library, name):
    make = WORKLOADS[f"make_{name}"]
    theta, data = make() if name == "mlp" else make(2, 8, 16)
    f = ag.value_and_grad(lambda theta, *data: WORKLOADS[name](np, theta, *data))
    for transformed in f, ag.jit(f):
        assert_same(library().run(transformed, theta, *data), f(theta, *data))


LAYERS = {
    "dense": lambda: (nn.Sequential(nn.Linear(4, 3, rng=RNG), nn.relu, nn.LayerNorm(3)), (2, 4)),
    "images": lambda: (nn.Sequential(nn.Conv2d(2, 3, 3, rng=RNG), nn.MaxPool2d(2)), (2, 2, 6, 6)),
    "lstm": lambda: (nn.LSTM(4, 3, rng=RNG), (2, 3, 4)),
    "gru": lambda: (nn.GRU(4, 3, rng=RNG), (2, 3, 4)),
    "attention": lambda: (nn.MultiHeadAttention(4, 2, rng=RNG), (2, 3, 4)),
    "embedding": lambda: (nn.Embedding(3, 4, rng=RNG), None),
}


@LIBRARIES
@pytest.mark.parametrize("name", LAYERS)
def test_layers(library, name):
    model, shape = LAYERS[name]()
    x = RNG.normal(size=shape) if shape else np.array([[0, 2, 2], [1, 0, 2]])
    agrees(library(), ag.grad(lambda model, x: np.sum(np.sin(model(x)))), model, x)


@LIBRARIES
def test_a_training_step(library):
    model, optimiser = nn.Linear(3, 2, rng=RNG), nn.Adam(0.1)

    def step(model, state, x, labels):
        grads = ag.grad(lambda model: nn.cross_entropy(model(x), labels))(model)
        return optimiser.step(model, grads, state)[0]

    args = model, optimiser.init(model), A, np.array([0, 1, 1])
    assert_same(library().run(ag.jit(step), *args), step(*args))


@LIBRARIES
def test_random_draws_go_to_the_device(library):
    noisy = ag.jit(lambda x, rng: x + rng.normal(size=5))
    found = library().run(noisy, X, np.random.default_rng(1))
    assert_allclose(found, X + np.random.default_rng(1).normal(size=5))


def test_a_dry_run_reads_only_the_types():
    far = Strict()
    x = far.put(X.astype("f4"))
    with far.sealed():
        assert ag.check(lambda x: np.outer(x, x), x, out="float32[5 5]").ok


def test_a_device_without_float64():
    agrees(
        Strict("no_float64"), ag.hessian(lambda x: np.mean(np.tanh(x * 0.1) ** 2)), X.astype("f4")
    )


@LIBRARIES
def test_an_explicit_algebra(library):
    far = library()
    g = ag.Graph(ag.Eval(far.xp))
    x, unused = map(g.variable, far.put([X, A]))
    with far.sealed():
        found = g.gradients(np.sum(np.where(x > 0, x, 0) * X), [x, unused])
    assert_same(far.get(found), [np.where(X > 0, X, 0), np.zeros((3, 3))])
    everything = ag.check_algebra(ag.Eval())
    ag.check_algebra(
        ag.Eval(far.xp),
        encode=lambda x: far.put(np.asarray(x)),
        decode=far.get,
        operations=everything,
    )


@LIBRARIES
def test_results_share_no_memory(library):
    far = library()
    x = far.put(X)
    a, b = ag.grad(lambda a, b: np.sum(a + b), (0, 1))(x, x)
    y, pullback = ag.vjp(np.square, x)
    a[0] = x[1] = y[2] = 7.0
    assert_array_equal(far.get([a, b]), [[7, 1, 1, 1, 1], [1, 1, 1, 1, 1]])
    assert_allclose(far.get(pullback(b)[0]), 2 * X)


@LIBRARIES
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_scatter_keeps_each_element_to_itself(library):
    v, places = np.array([1e30, 1.0, np.nan, 2.0, np.inf, 4.0]), np.array([0, 1, 2, 1, 3, -1])
    found = library().run(Scatter(0, add=True), np.zeros(6), v, places)
    assert_array_equal(found, [1e30, 3, np.nan, np.inf, 0, 4])
    with pytest.raises((IndexError, RuntimeError)):
        library().run(Scatter(0, add=True), np.zeros(3), v, places)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_tied_eigenvalues_give_the_right_slope_or_nan():
    agrees(Strict(), ag.grad(lambda a: np.linalg.eigvalsh(a)[-1]), np.diag([1.0, 2.0, 2.0]))

    def through_vectors(a):
        w, v = np.linalg.eigh(a)
        return np.sum((v * np.exp(w)) @ v.T * A)

    assert np.isnan(Strict().run(ag.grad(through_vectors), np.eye(3))).any()


@pytest.mark.parametrize("case", AT_TIES)
def test_only_what_is_inside_a_tie_is_unknown(case):
    found, tied = Strict().run(case.op, *case.args), TIED(case.args[0])
    assert_array_equal(np.isnan(found), np.broadcast_to(tied, found.shape))
    inside = tied.any(-1, keepdims=True) & tied.any(-2, keepdims=True)
    assert_allclose(np.where(inside, 0, found), np.where(inside, 0, case.op(*case.args)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_eigenvalues_tie_on_a_device_as_they_do_on_the_host(dtype):
    gaps = 10.0 ** -np.arange(1, 18, 0.5)
    w = np.array([[0, gap, 1, 1 + gap] for gap in gaps], dtype)
    agrees(Strict(), TIED, w)
    agrees(Strict(), ShareTies(singular=True), w, w[:, ::-1] + np.arange(4, dtype=dtype))


def test_what_the_standard_lacks_is_refused_by_name():
    with pytest.raises(
        NotImplementedError, match=r"Eval\(array_api_strict\) has no operation gammaln"
    ):
        Strict().run(ag.grad(lambda x: np.sum(scipy.special.gammaln(x))), X)


def test_an_operation_that_answers_from_the_host_is_refused():
    class Hosted(ag.Elementwise):
        def evaluate(self, xp, x):
            return np.ones(x.shape)

    with pytest.raises(NotImplementedError, match="has no operation hosted"):
        Strict().run(Hosted(), X)


def test_mistakes_are_explained():
    here, there = Strict().put(X), Strict("device2").put(X)
    with pytest.raises(TypeError, match="two devices"):
        ag.grad(np.dot)(here, there)
    with pytest.raises(ag.ShapeError, match="5 is not 3"):
        ag.grad(lambda x: np.sum(x @ A))(here)


@pytest.mark.torch
def test_arrays_of_two_libraries_or_of_unknown_dtypes_are_refused():
    torch = Torch().xp
    for x, y in (Strict().put(X), torch.ones(5)), [torch.ones(5, dtype=torch.bfloat16)] * 2:
        with pytest.raises(TypeError, match="of one library, in dtypes"):
            ag.grad(np.dot)(x, y)
