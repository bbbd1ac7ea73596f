import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag


def leaf(*values):
    return ag.tensor(values or [1.0, 2.0], requires_grad=True)


def test_creation():
    source = np.float32([[1, 2, 3]])
    x = ag.tensor(source)
    source[0, 0] = 9
    assert (x.shape, x.ndim, x.size, x.dtype) == ((1, 3), 2, 3, np.float32)
    assert x.is_leaf and not x.requires_grad and x.grad is None
    assert_array_equal(x.data, [[1, 2, 3]])


def test_history_starts_at_requires_grad():
    x = ag.tensor([1.0, 2.0])
    before = 2 * x
    assert x.requires_grad_() is x and before.is_leaf and not before.requires_grad
    y = before * x
    assert isinstance(y, ag.Tensor) and y.requires_grad and not y.is_leaf
    y.sum().backward()
    assert_array_equal(x.grad, [2, 4])


def test_one_tensor_used_twice():
    x = leaf()
    (x + x).sum().backward()
    assert_array_equal(x.grad, [2, 2])


def test_grad_accumulates_and_can_be_set_and_added_to():
    x = leaf()
    x.grad = np.array([10.0, 20.0])
    (x * x).sum().backward()
    x.grad += 1
    assert_array_equal(x.grad, [13, 25])
    x.zero_grad()
    x.backward(np.array([3.0, 4.0]))
    assert_array_equal(x.grad, [3, 4])


def test_a_gradient_handed_out_never_changes():
    x, y, seed = leaf(), leaf(), np.ones(2)
    (x + y).backward(seed)
    first = x.grad
    (x + y).backward(seed)
    y.grad *= 5
    x.zero_grad()
    assert_array_equal([first, seed], np.ones((2, 2)))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: (2 * x).backward(),
        lambda x: (2 * x).backward(np.ones(3)),
        lambda x: (2 * x).backward(np.ones(1)),
        lambda x: setattr(x, "grad", np.ones(3)),
        lambda x: x.item(),
    ],
)
def test_wrong_shapes_are_refused(misuse):
    x = leaf()
    with pytest.raises(ag.ShapeError):
        misuse(x)
    assert x.grad is None


def test_backward_frees_the_graph_unless_asked():
    x = leaf()
    y = (x * x).sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    assert_array_equal(x.grad, [4, 8])


def test_backward_needs_a_history():
    with pytest.raises(RuntimeError, match="requires_grad"):
        ag.tensor([1.0]).sum().backward()


def test_a_leaf_is_updated_only_under_no_grad():
    x = leaf()
    y = (x * x).sum()
    with pytest.raises(TypeError, match="no_grad"):
        x -= 1
    with pytest.raises(TypeError, match="no_grad"):
        x[:1] *= 2
    with ag.no_grad():
        x -= 1
        x[0] = 5.0
        x[1:] *= 3
    assert x.is_leaf and x.requires_grad
    assert_array_equal(x.data, [5, 3])
    y.backward()  # at the values that y was computed from
    assert_array_equal(x.grad, [2, 4])


def test_a_write_under_no_grad_does_not_reach_a_detached_or_saved_value():
    x = leaf(1.0, 2.0, 3.0)
    y = np.sin(x[1:]).sum()
    with ag.no_grad():
        x[1] = 0.0
    y.backward()
    assert_allclose(x.grad, [0, np.cos(2), np.cos(3)])


def test_no_grad_nests_decorates_and_ends_on_an_error():
    x = leaf()
    with pytest.raises(KeyError), ag.no_grad(), ag.no_grad():
        raise KeyError
    assert (2 * x).requires_grad and not ag.no_grad()(lambda: 2 * x)().requires_grad


def test_no_grad_leaves_the_transforms_alone():
    with ag.no_grad():
        assert ag.grad(lambda x: x * x)(3.0) == 6


def test_conversions_that_would_drop_the_derivative():
    x = leaf(3.0)
    for convert in (np.asarray, float, ag.Tensor.numpy):
        with pytest.raises(TypeError, match="detach"):
            convert(x)
    assert x.item() == float(x.detach()) == x.detach().numpy()[0] == 3


def test_repr_shows_shape_and_state():
    x = leaf()
    assert "requires_grad" in repr(x) and "2" in repr(x)
    assert "requires_grad" not in repr(x.detach()) and "multiply" in repr(x * x)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_clone_is_a_leaf_of_its_own(clone):
    x = leaf()
    x.grad = np.ones(2)
    y = clone(x)
    (y * y).sum().backward()
    assert y.is_leaf and y.requires_grad
    assert_array_equal([x.grad, y.grad], [[1, 1], [3, 5]])


def test_threads_share_a_model():
    w = leaf()

    def work(i):
        if i % 2:
            with ag.no_grad():
                return (w * i).sum().requires_grad
        y = (w * w).sum()
        y.backward()
        return y.requires_grad

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(200))) == [True, False] * 100
    assert_array_equal(w.grad, [200, 400])


@pytest.mark.parametrize(
    ("transform", "slope"),
    [(ag.jit, 3), (ag.checkpoint, 3), (ag.vmap, 3), (lambda f: ag.grad(lambda x: f(x).sum()), 6)],
)
def test_tensors_go_through_transforms(transform, slope):
    x = leaf(1.0, 1.0)
    transform(lambda x: x**3)(x).sum().backward()
    assert_allclose(x.grad, [slope, slope])


def test_dropping_a_long_history_does_not_overflow_the_stack():
    x = y = leaf(1.0)
    for _ in range(100_000):
        y = y + x
    y.sum().backward(retain_graph=True)
    del y
    assert x.grad == 100_001


def test_a_copy_of_a_leaf_is_an_ordinary_result():
    x = leaf()
    y = x.copy()
    assert not y.is_leaf and y.grad is None
    y[0] = 0
    y.sum().backward()
    assert_array_equal(x.grad, [0, 1])


def test_nothing_made_under_no_grad_has_a_history():
    x = leaf()
    with ag.no_grad():
        made = [x.copy(), +x, x**1, x.T, x.reshape(2), x[:], x.astype(float), np.real(x) * 1]
    assert not any(y.requires_grad for y in made)


def test_zeros_and_ones():
    x = ag.zeros((2, 3), requires_grad=True)
    assert x.requires_grad and not ag.ones_like(x).requires_grad
    assert_array_equal([x.data, ag.zeros_like(x).data], np.zeros((2, 2, 3)))
    assert_array_equal([ag.ones((2, 3)).data, ag.ones_like(x).data], np.ones((2, 2, 3)))


def test_a_write_to_data_changes_the_tensor_and_not_its_history():
    x = leaf()
    y = (x * x).sum()
    x.data -= 1
    x.data[0] = 7
    (y + x.sum()).backward()
    assert_array_equal([x.data, x.grad, (2 * x).data], [[7, 1], [3, 5], [14, 2]])


def test_pytorchs_spellings_work_or_name_ours():
    x = ag.tensor(np.arange(6.0).reshape(2, 3), requires_grad=True)
    assert x.sum(dim=1, keepdim=True).tolist() == [[3], [12]]
    assert x.view(-1).shape == (6,) and x.view((3, 2)).shape == (3, 2)
    for name, ours in ("exp", r"np\.exp\(x\)"), ("unsqueeze", "expand_dims"), ("mm", "x @ y"):
        with pytest.raises(AttributeError, match=ours):
            getattr(x, name)
    with pytest.raises(TypeError, match="ddof=1"):
        x.std(dim=0)
    with pytest.raises(TypeError, match="argmax"):
        x.max(dim=0)
    assert not hasattr(x, "no_such_thing")
