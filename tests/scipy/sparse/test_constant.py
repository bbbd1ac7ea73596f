"""SciPy's own sparse arrays meet values, with no change of import."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sparse_checks import CLASSES, assert_in_every_way, assert_like_scipy

import algrad as ag

DENSE = np.array([[1.0, 0, 2], [0, 0, 0], [0, -3, 4], [5, 0, 0]])
X = np.array([0.9, 0.4, 1.3])
USES = {
    "matmul": lambda A, x: A @ np.sin(x),
    "columns": lambda A, x: A @ np.outer(x, x[:2]),
    "one column": lambda A, x: A @ x[:, None],
    "from the left": lambda A, x: x @ A.T,
    "rows from the left": lambda A, x: np.outer(x[:2], x) @ A.T,
    "dot": lambda A, x: (A.tocsr() if A.format == "coo" else A).dot(x),  # COO's own never defers
    "star": lambda A, x: A * x,
    "star from the left": lambda A, x: abs(x) * A[:3] if A.format == "csr" else x[0] * A,
    "scaled": lambda A, x: A * x[0] + np.linalg.norm(x) * A,
    "divided": lambda A, x: A / x[1],
    "plus dense": lambda A, x: A + np.outer([1, 2, 3, 4], x),
    "dense minus": lambda A, x: np.outer([1, 2, 3, 4], x) - A,
    "with a tracked one": lambda A, x: A.T @ (x[0] * A) - (x[1] * A).T @ A,
}


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("use", USES)
def test_operators(name, use):
    A = getattr(scipy.sparse, name)(DENSE)
    assert_like_scipy(lambda _, x: USES[use](A, x), X)


def test_a_product_in_every_way():
    A = scipy.sparse.csr_array(DENSE * (1 + 2j))
    assert_in_every_way(lambda _, x: np.sum(abs(A @ np.exp(x)) ** 2), X)


def test_a_change_to_the_matrix_after_the_product_does_not_reach_the_gradient():
    def f(x):
        A = scipy.sparse.csr_array(DENSE)
        y = A @ x
        A.data[:], A.indices[:] = 7, 0
        return y.sum()

    assert_array_equal(ag.grad(f)(X), DENSE.sum(0))


def test_named_sizes_meet_the_shape_of_the_matrix():
    A = scipy.sparse.csr_array(DENSE)
    assert ag.check(lambda x: A @ x, "3 batch").output.shape[0] == 4
    with pytest.raises(ag.ShapeError, match="3 is not 4"):
        ag.grad(lambda x: (A @ x).sum())(np.ones(4))


def assign(A, x):
    A[0, 0] = x[0]


def scale_in_place(A, x):
    A *= x[0]
    return A


@pytest.mark.parametrize("use", [lambda A, x: A.multiply(x), assign, lambda A, x: A.setdiag(x)])
def test_methods_that_cannot_defer_say_what_to_do(use):
    with pytest.raises(TypeError, match=r"algrad\.scipy"):
        ag.grad(lambda x: use(scipy.sparse.csr_array(DENSE), x))(X)


@pytest.mark.parametrize("name", CLASSES)
def test_an_argument_of_jit_may_change_its_entries_and_its_pattern(name):
    calls = []

    def f(A, x):
        calls.append(1)
        return A @ x, 2 * A

    compiled, make = ag.jit(f), getattr(scipy.sparse, name)
    for matrix in DENSE, 3 * DENSE, DENSE[::-1], DENSE:
        y, doubled = compiled(make(matrix), X)
        assert_allclose(y, matrix @ X)
        assert type(doubled) is make
        assert_array_equal(doubled.toarray(), 2 * matrix)
    assert len(calls) == 2


def test_jit_sees_a_change_in_place_and_shares_nothing_with_its_results():
    A, compiled = scipy.sparse.csr_array(DENSE), ag.jit(lambda A: A.T)
    first = compiled(A)
    first.data[:], first.indices[:] = 0, 0
    assert_array_equal(compiled(A).toarray(), DENSE.T)
    A.data[0], A.indices[0] = 9, 1
    assert_array_equal(compiled(A).toarray(), A.T.toarray())


@pytest.mark.parametrize("change", [assign, scale_in_place, lambda A, x: A.setdiag(1)])
def test_jit_refuses_a_write_to_a_sparse_argument(change):
    with pytest.raises(TypeError, match="writes to an argument"):
        ag.jit(change)(scipy.sparse.csr_array(DENSE), X)


def test_the_gradient_in_a_sparse_array_has_its_pattern():
    A = scipy.sparse.csc_array(DENSE)
    found = ag.grad(lambda A: np.sum((A @ X) ** 2))(A)
    assert type(found) is scipy.sparse.csc_array
    assert_allclose(found.toarray(), 2 * np.outer(DENSE @ X, X) * (DENSE != 0))
    assert_allclose(ag.jvp(lambda A: A @ X, [A], [2 * A])[1], 2 * DENSE @ X)


def test_vmap_and_scan_share_a_sparse_array():
    A, xs = scipy.sparse.csr_array(DENSE[1:]), np.outer([1, 2], X)
    assert_allclose(ag.vmap(lambda A, x: A @ x)(A, xs), xs @ DENSE[1:].T)
    assert_allclose(ag.jit(ag.vmap(lambda A, x: A @ x, (None, 0)))(A, xs), xs @ DENSE[1:].T)
    found = ag.jacobian(lambda x: ag.scan(lambda y, _: (A @ y, None), x, length=3)[0])(X)
    assert_allclose(found, np.linalg.matrix_power(DENSE[1:], 3))
    with pytest.raises(ag.UnsupportedError, match="cannot be stacked"):
        ag.vmap(lambda x: x[0] * A)(xs)
