"""einsum against NumPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy_calls import Call
from operation_cases import complex_, signed

import algrad as ag

SIZES = {"i": 4, "j": 5, "k": 2, "l": 3, "B": 2}


def call(subscripts, **options):
    terms = subscripts.partition("->")[0].replace("...", "Bl").split(",")
    arrays = [signed(*(SIZES[c] for c in term), seed=i) for i, term in enumerate(terms)]
    return Call(np.einsum, subscripts, *arrays, **options)


EQUATIONS = (
    "ij,jk ji ii ii->i iji->ji iii-> ij-> i,i i,j ij,ij ij,ij->i ij,j ,i Bij,Bjk->Bki ii,ij->"
)
CALLS = [
    *map(call, EQUATIONS.split()),
    call("...ij,...j"),
    call("i...i->...i"),
    call("i,ij,jk,kl,l->", optimize=True),
    call("ij,jk,kl", optimize=["einsum_path", (1, 2), (0, 1)]),
    call("ij,jk,kl", optimize=["einsum_path", (0, 1, 2)]),
    call("ij,j", dtype=complex),
    Call(np.einsum, "...i,...i", signed(2, 1, 4), complex_(3, 4)),
    Call(np.einsum, "ij,jk", signed(4, 1), signed(3, 2)),
    Call(np.einsum, "ij,jk", signed(4, 0), signed(0, 2)),
    Call(np.einsum, signed(4, 5), [0, 27], signed(2, 5), [..., 27], [..., 0]),
    Call(np.einsum, signed(4, 5), [30, 1]),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_agrees_with_numpy(call):
    call.check()


@settings(max_examples=150)
@given(st.lists(st.text("ijklB", max_size=4), min_size=1, max_size=4), st.data())
def test_any_equation_has_numpys_value(terms, data):
    labels = data.draw(st.permutations(sorted(set("".join(terms)))))
    equation = ",".join(terms) + "->" + "".join(labels[: data.draw(st.integers(0, len(labels)))])
    arrays = [signed(*(SIZES[c] for c in term), seed=i) for i, term in enumerate(terms)]
    y = np.einsum(equation, *map(ag.Graph().variable, arrays))
    np.testing.assert_allclose(y.data, np.einsum(equation, *arrays), 1e-9, 1e-9, strict=True)


@pytest.mark.parametrize("dtype", [bool, np.int8])
def test_small_dtypes_are_kept(dtype):
    a = np.arange(6).reshape(2, 3).astype(dtype)
    for equation in "ij,kj->i", "ij,ij->i":
        got = ag.jit(np.einsum)(equation, a, a)
        np.testing.assert_array_equal(got, np.einsum(equation, a, a), strict=True)


def test_a_write_to_the_diagonal_reaches_the_matrix():
    def f(x):
        a = np.outer(x, x)
        np.einsum("ii->i", a)[:] = 3 * x
        return a.sum()

    np.testing.assert_allclose(ag.grad(f)(np.array([1.0, 2.0])), [7, 5])


def test_a_chain_is_contracted_without_a_large_intermediate():
    specs = "1000 1000", "1000 1000", "1000"
    assert ag.check(lambda *xs: np.einsum("ij,jk,k", *xs), *specs).flops < 1e7


@pytest.mark.parametrize(
    "equation",
    ["ij,ij,ij", "i,ij", "ij,jk", "ii,ij", "ij,ij->k", "ij,ij->ii", "i1,ij", "...,ij->ij"],
)
def test_what_numpy_refuses_is_refused(equation):
    a = np.ones((2, 3))
    for x in a, ag.Check().variable(a):
        with pytest.raises(ValueError):
            np.einsum(equation, x, x)
