"""`algrad.numpy` as a drop-in for NumPy, and as an Array API namespace."""

import inspect
import os
import pickle
import subprocess
import sys

import array_api_strict
import numpy as np
import pytest
from numpy_calls import Call

import algrad as ag
import algrad.numpy as anp
from algrad.numpy.registry import FUNCTIONS

X = np.array([0.3, 0.7, 1.2, 1.9])
MAKERS = {
    "zeros": lambda np: np.zeros(4),
    "full": lambda np: np.full(4, 2.0),
    "array": lambda np: np.array([1.0, 2, 3, 4]),
    "copy": lambda np: np.copy(X),
    "linspace": lambda np: np.linspace(0, 1, 4),
    "eye": lambda np: np.eye(2).reshape(4),
    "tile": lambda np: np.tile(X[:2], 2),
    "zeros_like": lambda np: np.zeros_like(X),
    "exp": lambda np: np.exp(X),
    "r_": lambda np: np.r_[0.0:3, 7],
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_new_arrays_are_plain_outside_a_transform_and_writable_inside(make):
    assert type(make(anp)) is np.ndarray

    def f(x):
        y = make(anp)
        y[1:3] = x[:2] ** 2
        return y.sum()

    value, gradient = ag.value_and_grad(f)(X)
    assert value == pytest.approx(make(np)[[0, 3]].sum() + 0.58)
    np.testing.assert_allclose(gradient, [0.6, 1.4, 0, 0])


def test_asarray_of_an_ndarray_is_that_ndarray_even_inside_a_transform():
    ag.grad(lambda x: x * (anp.asarray(X) is X or pytest.fail("a copy")))(1.0)


@pytest.mark.parametrize("transform", [ag.jit, ag.vmap, lambda f: ag.vmap(ag.jit(f))])
def test_an_integer_array_takes_integers_whose_contents_are_hidden(transform):
    def f(x):
        y = anp.zeros(2, int)
        y[0] = anp.argmax(x)
        return y

    assert np.ravel(transform(f)(X[None])).tolist() == [3, 0]


def test_named_sizes_can_be_made_under_grad_under_check():
    def f(x):
        y = anp.zeros((x.size, 2))
        y[:, 0] = anp.eye(x.size) @ anp.tril(anp.outer(x, x)) @ anp.linspace(0, 1, x.size)
        return y.sum()

    report = ag.check(ag.grad(f), "n")
    assert report.ok
    assert not report.findings


def test_a_product_of_named_sizes_is_a_size():
    report = ag.check(lambda x: x.reshape(x.shape[0], anp.prod(x.shape[1:])), "n 3 h", out="n 3*h")
    assert report.ok
    assert not report.findings


def test_like_brings_a_value_to_numpy_itself():
    def f(x):
        y = np.zeros(2, like=x)
        y[0] = x[3]
        return y @ np.array([x[0], 1], like=x)

    np.testing.assert_allclose(ag.grad(f)(X), [1.9, 0, 0, 0.3])


@pytest.mark.parametrize(
    "run",
    [
        lambda x: anp.r_[x, 0, 1:3, x[0] : 1 : 3j],
        lambda x: anp.c_[x, x**2, [1, 2, 3, 4]],
        lambda x: anp.fromiter((v**2 for v in x), float, 3),
        lambda x: anp.vectorize(lambda a, b: (a * b if a > 1 else b, a))(x, b=x[:2, None]),
        lambda x: anp.vectorize(np.polyval, excluded=[0])(x, [1.0, 2.0]),
        lambda x: anp.arange(x[0], 2, x[1]),
        lambda x: anp.sum([v * v for v in x]),
    ],
)
def test_what_numpy_has_no_hook_for(run):
    Call(run, X).needing_contents().without("single_precision").check()


@pytest.mark.parametrize(
    "mapped",
    [
        lambda f: anp.vectorize(f)(X),
        lambda f: anp.apply_along_axis(f, 0, X),
        lambda f: anp.piecewise(X, [X > 1], [f, f]),
    ],
)
def test_a_function_that_is_mapped_may_capture_a_value(mapped):
    assert ag.grad(lambda a: mapped(lambda t: a * t).sum())(1.0) == pytest.approx(4.1)


@pytest.mark.parametrize(
    ("family", "name"),
    [("polynomial", "polyval"), ("chebyshev", "chebval"), ("hermite", "hermval")],
)
def test_a_series_takes_tracked_coefficients(family, name):
    evaluate = getattr(getattr(anp.polynomial, family), name)
    for run in evaluate, lambda x, c: evaluate(0.5, [c[0], 1]), lambda x, c: evaluate(X, c):
        Call(run, X, X[:3]).without("named_sizes", "single_precision").check()
    for tensor in True, False:
        Call(lambda x, c: evaluate(x, c, tensor), X[:2], X.reshape(2, 2)).without(  # noqa: B023
            "named_sizes"
        ).check()


def test_out_and_what_follows_it_may_come_by_position():
    def run(x):
        y = np.zeros_like(x)
        np.cumsum(x, 0, None, y)
        np.clip(y, 0.5, 3, y)
        return y * x.std(None, None, None, 1) + np.sum(x, 0, None, None, True)

    Call(run, X).check()


def test_ravel_follows_a_layout_that_is_known():
    Call(lambda x: np.ravel(x, "K") * x.reshape(2, 2).T.copy().flatten("A"), X).without(
        "named_sizes"
    ).check()


def test_piecewise_gives_each_function_its_own_elements():
    def f(x):
        return np.piecewise(x, [x < 1], [lambda t: t - t.mean(), np.cumsum])[::3].sum()

    np.testing.assert_array_equal(ag.grad(f)(X), [0.5, -0.5, 1, 1])


def test_vectorize_takes_its_dtype_from_the_first_result():
    rounded = anp.vectorize(lambda a: a * a if a > 1 else 0)
    value, gradient = ag.value_and_grad(lambda x: rounded(x) @ x)(X)
    assert (value, gradient.tolist()) == (rounded(X) @ X, [0, 0, 1, 3])


def test_values_make_no_array_of_objects():
    with pytest.raises(NotImplementedError, match="array of object"):
        ag.jit(lambda x: anp.array([x[0], x[1]], dtype=object))(X)


def test_a_new_array_does_not_write_through_to_its_source():
    def f(x):
        y = x * 1
        for new in np.tile(y, 1), np.roll(y, 0), np.clip(y), np.take(y[None], 0, 0), np.pad(y, 0):
            new[0] = 0
        return y.sum()

    np.testing.assert_array_equal(ag.grad(f)(X), np.ones(4))


def test_writes_pass_through_views():
    def run(x):
        y = np.zeros_like(x, shape=(2, 4), order="C")
        np.split(np.flip(y), 2, 1)[0][:] = x[:2]
        np.moveaxis(np.expand_dims(y, 0), 2, 0)[0] += x[2:]
        np.ravel(y)[1] = x[0] * x[1]
        return y

    Call(run, X).without("named_sizes").check()


@pytest.mark.parametrize(
    ("run", "named"),
    [
        (lambda x: np.histogram2d(x, x), "numpy.histogram2d"),
        (lambda x: np.quantile(x, 0.5, weights=X, method="inverted_cdf"), "weights"),
        (lambda x: np.ravel(x.reshape(2, 2).T, "K"), "order='K'"),
        (lambda x: np.pad(x, 1, print), "mode"),
        (lambda x: np.sin(x, signature="d->d"), "signature"),
        (lambda x: np.zeros_like(x, device="gpu"), "device"),
        (lambda x: np.unique(x, axis=0), "axis"),
    ],
)
def test_what_is_unsupported_is_named(run, named):
    with pytest.raises(NotImplementedError, match=rf"(?s){named}.*ag\.Operation"):
        ag.grad(run)(X)


def test_an_unsupported_function_of_constants_is_left_to_numpy():
    def f(x):
        return x[0] * np.setdiff1d(anp.linspace(0, 2, 3), ag.stop_gradient(x)).sum()

    np.testing.assert_array_equal(ag.grad(f)(X), [3, 0, 0, 0])


def test_an_unsupported_keyword_on_constants_is_left_to_numpy():
    assert ag.grad(lambda x: x * anp.unique(anp.ones((3, 2)), axis=0).sum())(1.0) == 2


def test_other_names_are_numpys_own():
    assert (anp.random, anp.errstate, anp.float32) == (np.random, np.errstate, np.float32)
    assert anp.add.identity == 0
    assert pickle.loads(pickle.dumps([anp.tanh, anp.sum])) == [anp.tanh, anp.sum]
    with pytest.raises(AttributeError):
        _ = anp.no_such_name


def test_every_implemented_function_is_exported():
    own = {f.__name__ for f in FUNCTIONS if getattr(np, f.__name__, None) is f}
    assert own <= set(anp.__all__)


def _standard(module):
    functions = {name: getattr(module, name) for name in module.__all__}
    return {n: f for n, f in functions.items() if inspect.isfunction(f) and "strict" not in n}


@pytest.mark.parametrize("extension", ["", "linalg", "fft"])
def test_the_array_api_is_there_with_all_its_keywords(extension):
    xp = ag.Graph().variable(X).__array_namespace__()
    ours, theirs = (getattr(m, extension, m) for m in (xp, array_api_strict))
    numpys_own = {"from_dlpack", "finfo", "iinfo", "isdtype", "__array_namespace_info__"}
    for name, function in _standard(theirs).items():
        assert hasattr(ours, name)
        if name in numpys_own:
            continue
        assert name in ours.__all__
        if inspect.isfunction(found := getattr(ours, name)):
            parameters = inspect.signature(function).parameters.values()
            keywords = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
            assert keywords <= set(inspect.signature(found).parameters), name


@pytest.mark.parametrize("wrap", [np.asarray, ag.Graph().variable])
def test_descending_sorts_are_stable(wrap):
    x = wrap(np.array([1.0, 3, 1, 3]))
    assert anp.argsort(x, descending=True).tolist() == [1, 3, 0, 2]
    assert anp.array_equal(anp.sort(x, descending=True), [3, 3, 1, 1])


SCIPY = """
import numpy as np, algrad as ag
from scipy import integrate, signal, special, stats

for f in (special.erf, special.softmax, stats.entropy, stats.skew, stats.gmean,
          integrate.cumulative_trapezoid, lambda x: signal.fftconvolve(x, x)):
    x, total = np.array([0.3, 0.7, 1.2, 1.9]), lambda x: np.sum(f(x) ** 2)
    differences = [(total(x + h) - total(x - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(ag.grad(total)(x), differences, 1e-5)
"""


def test_scipy_computes_through_the_array_api():
    pytest.importorskip("scipy", "1.17", reason="SciPy converted some of these functions then")
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    subprocess.run([sys.executable, "-c", SCIPY], env=environment, check=True)


def test_matvec_and_vecmat_work_on_a_numpy_that_lacks_them():
    source = """if True:
        import pickle, numpy as np
        vars(np).pop("matvec", None), vars(np).pop("vecmat", None)
        import algrad as ag, algrad.numpy as anp
        a, x = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1.0, 10.0])
        assert anp.matvec(a, x).tolist() == [21, 43]
        assert anp.vecmat([1j, 0], a).tolist() == [-1j, -2j]
        assert ag.grad(lambda x: anp.matvec(a, x).sum())(x).tolist() == [4, 6]
        assert pickle.loads(pickle.dumps(anp.vecmat)) is anp.vecmat
    """
    subprocess.run([sys.executable, "-c", source], check=True)
