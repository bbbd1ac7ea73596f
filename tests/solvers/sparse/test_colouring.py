"""Random patterns are recovered exactly from their compressed products."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import algrad as ag
from algrad.solvers.sparse.colouring import Colouring
from algrad.solvers.sparse.pattern import Pattern


def recovered(matrix, from_left):
    colouring = Colouring(Pattern.of(scipy.sparse.csr_array(matrix)), from_left)
    right, left = colouring.seeds(float, float)
    entries = colouring.entries(ag.Eval(), right @ matrix.T, left @ matrix)
    assert_array_equal(colouring.pattern.matrix(entries).toarray(), matrix)
    return colouring.counts


@pytest.mark.parametrize("from_left", [False, True])
def test_random_matrices_with_dense_lines(from_left):
    rng = np.random.default_rng(0)
    for _ in range(100):
        m, n = rng.integers(1, 30, 2)
        density = np.add.outer(rng.random(m) ** 9, rng.random(n) ** 9) * rng.random()
        recovered(rng.integers(1, 99, (m, n)) * (rng.random((m, n)) < density) * 1.0, from_left)


def test_the_number_of_products():
    band = sum(np.eye(50, k=k) for k in (-1, 0, 1))
    assert recovered(band, True) == [3, 0]
    band[0] = band[:, 0] = 1
    assert recovered(band, False) == [50, 0]
    assert recovered(band, True) == [4, 1]
    assert recovered(np.ones((1, 50)), True) == [0, 1]
