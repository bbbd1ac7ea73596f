"""gad's array operations, in the three interpreters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag

X = np.array([[0.3, 1.7, 0.9], [1.2, 0.4, 2.1]])

MODELS = {
    "flat": (lambda g, x: g.flat(x), X.ravel()),
    "moddims": (lambda g, x: g.moddims(x, (3, 2)), X.reshape(3, 2)),
    "tile_as": (lambda g, x: g.tile_as(x, (2, 4, 3)), np.tile(X, (2, 2, 1))),
    "sum_as": (lambda g, x: g.sum_as(g.flat(x), (2,)), X.reshape(3, 2).sum(0)),
    "constant_as": (lambda g, x: g.constant_as(g.norm2(x), (2,)), [np.sum(X * X)] * 2),
    "as_scalar": (lambda g, x: g.as_scalar(g.sum_as(x, (1, 1))), X.sum()),
    "scale": (lambda g, x: g.scale(g.dot(x, g.sin(x)), x), np.sum(X * np.sin(X)) * X),
    "add_all": (lambda g, x: g.add_all([x, x, g.log1p(x)]), 2 * X + np.log1p(X)),
    "select_argmax": (lambda g, x: g.select_argmax(x, 1, x, g.negative(x)), np.where(X > 1, X, -X)),
    "max_as": (lambda g, x: g.max_as(x, (2, 1)), [[1.7], [2.1]]),
    "argmax_as": (lambda g, x: g.argmax_as(x, (1, 3)), [[0, 1, 0], [1, 0, 1]]),
    "softmax_as": (lambda g, x: g.softmax_as(x, (1, 3)), np.exp(X) / np.exp(X).sum(0)),
    "matrix": (lambda g, x: g.matmul(g.matrix_transpose(x), x), X.T @ X),
}


@pytest.mark.parametrize("name", MODELS)
def test_one_model_three_interpreters(name):
    model, expected = MODELS[name]
    check, graph = ag.Check(), ag.Graph()
    assert_allclose(model(ag.Eval(), X), expected)
    assert_allclose(model(graph, graph.variable(X)).data, expected)
    assert model(check, check.variable(X.shape)).shape == np.shape(expected)
    ag.check_gradients(lambda x: model(ag.Eval(), x), X, order=2)


def test_softmax_does_not_overflow():
    g = ag.Eval()
    assert_array_equal(g.softmax_as(np.array([1e4, 0.0]), (1,)), [1, 0])


def test_sum_as_is_the_adjoint_of_tile_as():
    g, x, t = ag.Eval(), np.array([1.0, 2.0]), np.array([1.0, 10.0, 100.0, 1000.0])
    assert g.dot(g.tile_as(x, (4,)), t) == g.dot(x, g.sum_as(t, (2,))) == 2121.0


@pytest.mark.parametrize("algebra", [ag.Eval, ag.Check, ag.Graph])
@pytest.mark.parametrize(
    "mistake",
    [
        lambda g, x: g.moddims(x, (4, 2)),
        lambda g, x: g.tile_as(x, (3, 3)),
        lambda g, x: g.sum_as(x, (2, 2)),
        lambda g, x: g.as_scalar(x),
        lambda g, x: g.scale(x, x),
        lambda g, x: g.max_as(x, (2, 2)),
        lambda g, x: g.dot(x, g.flat(x)),
        lambda g, x: g.matmul(x, x),
        lambda g, x: g.add(x, g.matrix_transpose(x)),
        lambda g, x: g.sum(x, 2),
        lambda g, x: g.max(g.getitem(x, np.s_[:0])),
        lambda g, x: g.broadcast_to(x, (3,)),
        lambda g, x: g.concat([x, g.flat(x)]),
    ],
)
def test_every_interpreter_refuses_the_same_mistakes_at_the_users_line(algebra, mistake):
    g = algebra()
    with pytest.raises(ag.ShapeError, match=r"test_protocols.py:\d+ +lambda g, x"):
        mistake(g, g.variable(X))
