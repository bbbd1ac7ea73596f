"""Sparse arrays with tracked entries give what SciPy's give."""

import pickle
import sys
from types import ModuleType

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sparse_checks import CLASSES, assert_in_every_way, assert_like_scipy

import algrad as ag
import algrad.numpy as anp
from algrad.scipy import sparse

# With a duplicate, an empty row, and positions out of order.
ROWS, COLUMNS = np.array([3, 0, 2, 0, 2, 3]), np.array([0, 2, 1, 0, 1, 3])
X = np.array([0.9, 0.4, 1.3, -0.7, 0.2, 0.6])
OTHER = np.array([[1.0, 0, 2, 0], [0, 0, 0, 7], [0, -3, 4, 0], [5, 0, 0, 0]])


def build(sp, x, name="csr_array"):
    return getattr(sp, name)(sp.coo_array((x, (ROWS, COLUMNS)), shape=(4, 4)))


METHODS = {
    "itself": lambda A, x: A,
    "transpose": lambda A, x: A.T,
    "sum of two": lambda A, x: A + A.T - scipy.sparse.coo_array(OTHER).asformat(A.format),
    "product": lambda A, x: A @ A.T,
    "star": lambda A, x: A * A.T,
    "power": lambda A, x: A.tocsr() ** 3,
    "multiply by a row": lambda A, x: A.multiply(x[:4]),
    "multiply by a constant": lambda A, x: A.tocsr().multiply(scipy.sparse.csr_array(OTHER[:1])),
    "from the left": lambda A, x: OTHER @ A + x[:4] @ A,
    "complex": lambda A, x: (A.tocsr() * (1 + 2j)).conj().imag,
    "elementwise": lambda A, x: abs(A.tocsr()).sqrt(),
    "sum": lambda A, x: A.sum(),
    "sum of rows": lambda A, x: A.sum(axis=0),
    "mean": lambda A, x: A.mean(axis=1),
    "diagonal": lambda A, x: A.diagonal(-1) + A.trace(),
    "dense": lambda A, x: A.todense(),
    "reshape": lambda A, x: A.reshape((2, 8)),
    "conversions": lambda A, x: A.tolil().todok().tocsc().todia().tobsr().tocoo(),
    "builtin sum": lambda A, x: sum([A, -A / x[0]]),
}


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("method", METHODS)
def test_methods(name, method):
    assert_like_scipy(lambda sp, x: METHODS[method](build(sp, x, name), x), X)


KEYS = [
    (2, 1),
    (1, 1),
    (-1, -1),
    2,
    np.s_[1:, ::-1],
    np.s_[:, 0],
    np.s_[1:2, :],
    np.s_[:0, :],
    [3, 0, 3],
    ([0, 2, 1], [2, 1, 1]),
    np.ix_([2, 0], [1, 2, 1]),
    np.s_[:, np.array([True, False, True, True])],
]


@pytest.mark.parametrize("name", ["csr_array", "csc_array", "csr_matrix", "lil_array"])
@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing(name, key):
    assert_like_scipy(lambda sp, x: build(sp, x, name)[key], X)


@pytest.mark.parametrize("name", ["csr_array", "csc_matrix", "lil_array"])
@pytest.mark.parametrize("key", [key for key in KEYS if str(key) != str(np.s_[:0, :])], ids=str)
@pytest.mark.parametrize("scale", [0, 1])
def test_assignment(name, key, scale):
    def f(sp, x):
        A = build(sp, x, name)
        A[key] = x[1] ** 2 if scale else 0
        A[0, 0] += x[2]
        return A.tocsr()

    assert_like_scipy(f, X)


def edited(sp, x):
    A = build(sp, x, "lil_array")
    A[1:3, 2:] = A[2:, :2] * x[0]
    A[np.ix_([0, 1], [0, 1])] += np.outer(x[:2], x[2:4])
    A[3, :] = x[2:]
    A.setdiag(x[:2], 1)
    A *= x[5]
    A += sp.eye_array(4)
    return A.tocsc()


def with_new_data(sp, x):
    A = build(sp, x)
    B = A.T
    A.data[1] = x[0] * abs(A).sum()
    A.data *= 2
    return B + sp.csr_array((A.data**2, A.indices, A.indptr), shape=A.shape)


BUILDERS = {
    "coordinates": lambda sp, x: sp.csc_matrix((x, (ROWS, COLUMNS))),
    "lists": lambda sp, x: sp.coo_array(([x[0], 2.0, x[1]], ([0, 1, 0], [1, 1, 1]))),
    "compressed": lambda sp, x: sp.csr_array((x, [2, 0, 2, 1, 0, 1], [0, 3, 3, 6]), shape=(3, 4)),
    "unsorted data": lambda sp, x: sp.csc_array((x, [2, 0, 2, 1, 0, 1], [0, 3, 6])).data,
    "blocks": lambda sp, x: sp.bsr_array((x.reshape(3, 1, 2), [0, 1, 1], [0, 2, 3])),
    "offsets": lambda sp, x: sp.dia_array((x.reshape(2, 3), [0, -1]), shape=(3, 3)),
    "from dense": lambda sp, x: sp.csr_array(np.outer(x - X, x)),
    "vector": lambda sp, x: sp.coo_array((x.copy(), (ROWS.copy(),))) @ build(sp, x),
    "matrix by vector": lambda sp, x: build(sp, x) @ build(sp, x)[0],
    "dtype": lambda sp, x: sp.csr_array((x, (ROWS, COLUMNS)), dtype=complex).real,
    "no entries": lambda sp, x: sp.csr_array((x[:0], ([], [])), shape=(2, 6)) @ x,
    "diags": lambda sp, x: sp.diags([x[1:], x, -1.0], [-1, 0, 2], format="csr"),
    "diags of zeros": lambda sp, x: sp.diags_array(x - X, offsets=1),
    "diags of scalars": lambda sp, x: sp.diags_array([x[0], 2], offsets=[0, 1], shape=(3, 4)),
    "diags of rows": lambda sp, x: sp.diags_array(x.reshape(2, 3), offsets=[1, -1]),
    "spdiags": lambda sp, x: sp.spdiags(x.reshape(2, 3), [0, 1], 3, 3),
    "kron": lambda sp, x: sp.kron(build(sp, x), OTHER[:2], format="csr"),
    "kron of dense": lambda sp, x: sp.kron(sp.eye(2), x.reshape(2, 3), "csc"),
    "kronsum": lambda sp, x: sp.kronsum(build(sp, x), sp.eye_array(2) * x[0]),
    "hstack": lambda sp, x: sp.hstack([build(sp, x), sp.csr_array(OTHER)]),
    "vstack": lambda sp, x: sp.vstack([build(sp, x, "coo_matrix"), x[None, :4]]),
    "bmat": lambda sp, x: sp.bmat([[build(sp, x), sp.eye(4)], [OTHER, None]], "csc"),
    "block_array": lambda sp, x: sp.block_array([[None, build(sp, x)], [sp.eye(2), None]]),
    "block_diag": lambda sp, x: sp.block_diag([build(sp, x), x.reshape(2, 3)]),
    "triangles": lambda sp, x: sp.tril(build(sp, x), -1) + sp.triu(build(sp, x), format="csc"),
    "norms": lambda sp, x: sum(sp.linalg.norm(build(sp, x), p) for p in (None, 1, np.inf)),
    "matrix_power": lambda sp, x: sp.linalg.matrix_power(build(sp, x), 2),
    "edited": edited,
    "new data": with_new_data,
}


@pytest.mark.parametrize("builder", BUILDERS)
def test_construction(builder):
    assert_like_scipy(BUILDERS[builder], X)


def assembled(sp, x):
    K = sp.lil_matrix((7, 7))
    for e, k in enumerate(x):
        K[e, e] += k**2
        K[e : e + 2, e : e + 2] += k**2 * np.array([[1, -1], [-1, 1]])
    K[0, :] = 0
    K[0, 0] = 1
    degrees = anp.asarray(K.sum(axis=1)).ravel()
    return sp.linalg.spsolve(K.tocsr(), degrees + 1).sum()


def test_assembly_in_a_loop():
    assert_in_every_way(assembled, X + 2)


def test_plain_data_gives_scipys_own_objects():
    def f(x):
        made = sparse.diags_array(anp.ones(3)), sparse.lil_array((2, 2)).tocsr()
        assert [type(A) for A in made] == [scipy.sparse.dia_array, scipy.sparse.csr_array]
        return x.sum()

    ag.grad(f)(X)
    assert type(sparse.lil_matrix((2, 2))) is scipy.sparse.lil_matrix


def test_a_tracked_array_answers_questions_about_its_class():
    def f(x):
        A = build(sparse, x, "csr_matrix")
        assert sparse.issparse(A) and sparse.isspmatrix_csr(A) and isinstance(A, sparse.spmatrix)
        assert not isinstance(A, sparse.csr_array | sparse.csc_matrix | sparse.sparray)
        assert scipy.sparse.issparse(A) and isinstance(A, scipy.sparse.csr_matrix)
        assert not isinstance(A, scipy.sparse.sparray | np.ndarray)
        assert (A.nnz, A.shape, A.dtype) == (5, (4, 4), float)
        return A.sum()

    assert_allclose(ag.grad(f)(X), 1)
    assert isinstance(scipy.sparse.csr_array(OTHER), sparse.csr_array)


def after_a_write(x):
    A = build(sparse, x)
    B = A.T
    A[0, 0] = 1
    return B.sum()


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (lambda x: build(sparse, x) + 1, NotImplementedError, "nonzero scalar"),
        (lambda x: build(sparse, x) + scipy.sparse.eye(3), ValueError, "inconsistent shapes"),
        (lambda x: build(sparse, x) @ x, ValueError, "4 is not 6"),
        (lambda x: build(sparse, x)[4, 0], IndexError, "out of range"),
        (lambda x: build(sparse, x) > 0, TypeError, "depends on the entries"),
        (lambda x: build(sparse, x).nonzero(), AttributeError, "toarray"),
        (lambda x: build(sparse, x, "csr_matrix").sum(1) * x, TypeError, r"\.A1"),
        (lambda x: sparse.coo_array((x, (ROWS, COLUMNS)), (2, 2)), ValueError, "exceeds"),
        (lambda x: scipy.sparse.coo_array((x, (ROWS, COLUMNS))), TypeError, "algrad.scipy"),
        (lambda x: scipy.sparse.linalg.spsolve(build(sparse, x), X[:4]), TypeError, "algrad.scipy"),
        (lambda x: sparse.linalg.expm(build(sparse, x)), TypeError, "algrad"),
        (after_a_write, TypeError, "since been assigned to"),
    ],
)
def test_refusals(f, error, words):
    with pytest.raises(error, match=words):
        ag.grad(f)(X)


LEGACY = """
import numpy as np, scipy.sparse as sp
from scipy.sparse.linalg import spsolve

def energy(k):
    K = sp.lil_matrix((2, 2))
    K[0, 0], K[1, 1] = k
    assert isinstance(K, sp.lil_matrix)
    return np.sum(spsolve(sp.csr_matrix(K) + sp.eye(2), np.ones(2)))
"""


def test_adapted_code_needs_no_change(monkeypatch):
    monkeypatch.setitem(sys.modules, "legacy", legacy := ModuleType("legacy"))
    exec(LEGACY, vars(legacy))
    with ag.adapt(legacy):
        assert_allclose(ag.grad(legacy.energy)(np.array([1.0, 3.0])), [-1 / 4, -1 / 16])


def test_the_drop_ins_pickle():
    found = sparse.csr_array, sparse.diags, sparse.kron, sparse.linalg.cg, sparse.linalg.spsolve
    assert pickle.loads(pickle.dumps(found)) == found
