"""A conversion's error says whose code it was in, and what would mend it."""

import math

import pytest

import algrad as ag

SOURCE = """
import _statistics, math, zlib, numpy as np, scipy.special, scipy.spatial.distance as distance
from scipy.interpolate import UnivariateSpline
SPLINES = [UnivariateSpline(range(5), range(5))]
TABLE, OUT = {"exp": math.exp}, np.zeros(2)

def by_math(x): return math.exp(x)
def by_numpy(x): return np.asarray(x)
def by_scipy(x): return scipy.special.logsumexp([x, 1.0])
def by_item(x): return x.item()
def by_element(x):
    y = np.zeros(2)
    y[0] = x
    return y[0]
def by_sum(x):
    y = np.zeros(2)
    y += x
    return y[0]

def in_c(x): return _statistics._normal_dist_inv_cdf(x, 0.0, 1.0)
def not_in_algrad(x): return distance.jensenshannon(x * np.ones(2), [0.5, 0.5])
def by_index(x): return SPLINES[0](x)
def by_generator(x): return np.random.default_rng(0).normal(x)
def by_buffer(x): return zlib.crc32(x)
def stored(x):
    f = TABLE["exp"]
    return f(x)
def into_a_global(x):
    OUT[0] = x
"""


def message(f, transform=ag.grad):
    with pytest.raises(TypeError) as caught:
        transform(lambda x: f(x))(0.5)
    return str(caught.value)


@pytest.mark.parametrize("way", ["math", "numpy", "scipy", "item", "element", "sum"])
def test_it_names_the_library_and_a_call_that_mends_it(library, way):
    lib = library("from lib import inner", inner=SOURCE)
    f = getattr(lib.inner, f"by_{way}")
    text = message(f)
    assert "`ag.adapt(lib)`" in text and "inner.py" in text and "called from test_advice" in text
    with ag.adapt(lib):
        assert ag.grad(f)(0.5) > 0


def test_in_ones_own_module_it_offers_both_ways():
    text = message(lambda x: math.exp(x))
    assert "ag.adapt(__name__)" in text and "algrad.math" in text and "called from" not in text


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("in_c", "_statistics._normal_dist_inv_cdf is compiled code, such as C"),
        ("not_in_algrad", "algrad has no version of distance.jensenshannon"),
        ("by_index", "algrad has no version of UnivariateSpline"),
    ],
)
def test_it_does_not_offer_adapt_where_that_would_not_help(library, name, words):
    lib = library(SOURCE)
    with ag.adapt(lib):
        adapted = message(getattr(lib, name))
    for text in adapted, message(getattr(lib, name)):
        assert words in text and "ag.adapt(" not in text and "algrad.numpy" not in text


def test_in_adapted_code_it_says_what_was_out_of_reach(library):
    lib = library(SOURCE)
    with ag.adapt(lib):
        assert "f is still the original" in message(lib.stored)
        assert "made outside the transform" in message(lib.into_a_global)
        text = message(lib.by_generator)
        assert "adapt does not" in text and "algrad.numpy" not in text


def test_compiled_code_that_wants_a_real_array_is_named(library):
    lib = library(SOURCE)
    with pytest.raises(TypeError, match="bytes-like") as caught:
        ag.grad(ag.grad(lib.by_buffer))(0.5)
    (note,) = caught.value.__notes__
    assert "zlib.crc32 is compiled code" in note
