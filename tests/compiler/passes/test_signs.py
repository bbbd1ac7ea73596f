import numpy as np
import pytest
from compiled import assert_compiles, names, program_of

import algrad as ag
from algrad.compiler.pipeline import optimised

A = np.random.default_rng(0).normal(size=(3, 6, 6))
X = A[0, 0]

FREE = {
    "function": lambda w, v: v * np.exp(w)[..., None, :] @ v.mT,
    "projector": lambda w, v: v[..., -2:] @ v[..., -2:].mT,
    "outer product": lambda w, v: v[..., :, :1] * v[..., None, :, 0],
    "squared distance": lambda w, v: (v[..., 0] @ X) ** 2,
    "weights": lambda w, v: abs(X @ v) * w,
    "sum of products": lambda w, v: np.sum(
        v[..., None, :, :] * v[..., None, :] / w[:, None, None], -1
    ),
    "normalised": lambda w, v: v * np.sign(v[..., :1, :]),
}
BOUND = {
    "vectors": lambda w, v: v,
    "one vector": lambda w, v: v[1, :, 3],
    "sum across vectors": lambda w, v: (v @ X) ** 2,
    "untransposed": lambda w, v: v @ v,
    "two vectors": lambda w, v: v[..., 0] * v[..., 1],
    "two matrices": lambda w, v: v[0] * v[1],
    "offset": lambda w, v: (v + 1) ** 2,
    "rare branch": lambda w, v: np.where(w[..., None] > 1e9, v, v * v),
    "condition": lambda w, v: np.where(v > 0, 1.0, 2.0),
    "greatest": lambda w, v: np.max(v, -2) ** 2,
    "in a loop": lambda w, v: ag.scan(lambda total, x: (total + x, None), 0 * v[0], v)[0],
}


def is_free(f):
    return "relaxed" in names(optimised(program_of(f, A)))


@pytest.mark.parametrize("name", FREE | BOUND)
def test_signs_are_free_only_if_they_cancel(name):
    def f(a):
        return (FREE | BOUND)[name](*np.linalg.eigh(a))

    both = ag.value_and_grad(lambda a: np.sum(np.exp(f(a) / 9)))
    assert is_free(f) == is_free(both) == (name in FREE)
    assert_compiles(both, A, rtol=1e-9)


def test_left_and_right_singular_vectors_share_their_signs():
    def with_factors(f, full=False):
        return lambda a: f(*np.linalg.svd(a[..., :4], full))

    polar = with_factors(lambda u, s, vh: u @ vh)
    assert is_free(polar) and is_free(ag.grad(lambda a: np.sum(np.exp(polar(a)))))
    assert not is_free(with_factors(lambda u, s, vh: u @ vh.mT))
    assert not is_free(with_factors(lambda u, s, vh: u * u, full=True))
