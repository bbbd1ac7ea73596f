import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from algrad.algebra.indices import basic_index
from algrad.compiler.lowering.views import coalesced, new_view


def elements(view):
    positions = np.indices(view.shape, sparse=True)
    return np.broadcast_to(
        view.offset + sum(i * s for i, s in zip(positions, view.strides)), view.shape
    )


@given(arrays.array_shapes(max_dims=4, max_side=4), st.data())
def test_views_pick_the_elements_that_numpy_does(shape, data):
    x, view = np.arange(np.prod(shape)).reshape(shape), new_view(np.dtype(int), shape)
    axes = tuple(data.draw(st.permutations(range(len(shape)))))
    x, view = x.transpose(axes), view.permuted(axes)
    key = np.index_exp[data.draw(arrays.basic_indices(x.shape, allow_newaxis=True))]
    x, view = np.asarray(x[key]), view.sliced(basic_index(key, x.shape))
    np.testing.assert_array_equal(elements(view), x)
    for target in (x.size,), (1, *x.shape[::-1]):
        reshaped = view.reshaped(target)
        if reshaped is None:
            assert not np.shares_memory(x.reshape(target), x)
        else:
            np.testing.assert_array_equal(elements(reshaped), x.reshape(target))


def test_axes_merge_only_where_every_operand_allows():
    assert coalesced((2, 3, 4), [(12, 4, 1), (0, 0, 1)]) == ((6, 4), [(4, 1), (0, 1)])
