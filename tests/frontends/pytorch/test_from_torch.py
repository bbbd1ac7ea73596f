"""`from_torch` under each transform, with PyTorch's own results for answers."""

import copy
import pickle
import threading

import numpy as np
import pytest

import algrad as ag

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

X = np.random.default_rng(0).normal(size=(3, 5, 4))


def agrees(f, x=X):
    def loss(x):
        y = f(x)
        return (y[0] if isinstance(y, tuple) else y).sin().sum()

    value, gradient = ag.value_and_grad(ag.from_torch(loss))(x)
    expected = loss(tensor := torch.tensor(x, requires_grad=True))
    np.testing.assert_allclose([value, ag.from_torch(loss)(x)], expected.item(), 1e-9)
    np.testing.assert_allclose(gradient, torch.autograd.grad(expected, tensor)[0], 1e-8, 1e-10)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(4, 6, 2, bidirectional=True, batch_first=True),
        lambda: nn.LSTM(4, 6, bias=False, proj_size=2),
        lambda: nn.GRU(4, 6, 2),
        lambda: nn.RNN(4, 6, nonlinearity="relu"),
        lambda: nn.Sequential(nn.Flatten(0, 1), nn.LSTMCell(4, 6)),
        lambda: nn.Sequential(nn.Flatten(0, 1), nn.GRUCell(4, 6)),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, batch_first=True),
        lambda: nn.Sequential(nn.Conv1d(5, 2, 2), nn.BatchNorm1d(2), nn.PReLU()),
        lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 2)),
    ],
)
def test_modules(make):
    torch.manual_seed(0)
    agrees(make().double())


def writes_through_views(x):
    y = torch.zeros(3, 20, dtype=x.dtype)
    row, same = y[1], y.view(3, 5, 4)
    same[:, 1:] += x[:, :-1]
    y.T[0] = 2.0
    mask = torch.zeros(3, 20, dtype=torch.bool)
    mask[0][5] = True
    return y.masked_fill(mask, 7) * row


def copies_where_pytorch_does(x):
    y = (2 * x).transpose(0, 1)
    y.reshape(-1).zero_()
    y.contiguous().zero_()
    y.transpose(0, 1).reshape(-1)[3:9].zero_()
    return y


def writes_unseen_by_autograd(x):
    y = x + 1
    with torch.no_grad():
        y[0] *= 3
        scale = x.abs().max()
    y.data.clamp_(max=2)
    return y / scale


def branches(x):
    return x.exp() if x.sum() > 0 else x * float(x.detach().std())


@pytest.mark.parametrize(
    "f", [writes_through_views, copies_where_pytorch_does, writes_unseen_by_autograd, branches]
)
def test_pytorchs_meaning_is_kept(f):
    agrees(f)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.scale = scale
        ctx.save_for_backward(y := x.tanh())
        return y

    @staticmethod
    def backward(ctx, cotangent):
        return -ctx.scale * cotangent * ctx.saved_tensors[0], None


class Round(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.round(), x.argmax()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.mark_non_differentiable(output[1])

    @staticmethod
    def backward(ctx, cotangent, _):
        return cotangent


reverse = Reverse.apply


def test_a_function_keeps_its_own_backward():
    agrees(lambda x: reverse(x, 2.0) + Round.apply(x)[0])
    f = ag.from_torch(lambda x: reverse(x, 2.0).sum())
    np.testing.assert_allclose(ag.jit(ag.grad(f))(X), -2 * np.tanh(X))
    with pytest.raises(AssertionError):
        ag.check_gradients(f, X)
    assert "apply" not in vars(torch.autograd.Function.__base__)


def test_an_unknown_operation_has_pytorchs_derivatives_to_any_order():
    def f(x):
        return torch.linalg.matrix_exp(x.view(2, 2)).prod() + torch.cummax(x, 0).values.sum()

    x, converted = X[0, 0], ag.from_torch(f)
    hessian = torch.autograd.functional.hessian(f, torch.tensor(x))
    np.testing.assert_allclose(ag.hessian(converted)(x), hessian)
    np.testing.assert_allclose(ag.jit(ag.grad(converted))(x), ag.grad(converted)(x))
    np.testing.assert_allclose(ag.vmap(converted)(X[0]), [f(row) for row in torch.tensor(X[0])])


def squared_error(w, X, y):
    return (X @ w - y).pow(2).sum()


def test_formula_and_gradient_check_of_a_loss():
    loss = ag.from_torch(squared_error)
    assert str(ag.formula(ag.grad(loss), "d", "n d", "n")) == "2*X.T*(X*w - y)"
    arguments = X[0, 0], X[1], X[2, :, 0]
    ag.check_gradients(loss, *arguments)
    assert pickle.loads(pickle.dumps(loss))(*arguments) == pytest.approx(
        squared_error(*map(torch.tensor, arguments))
    )


def test_gradient_for_the_weights_of_a_module():
    layer = nn.Linear(4, 2).double()
    weights = {name: w.numpy(force=True) for name, w in layer.named_parameters()}
    loss = ag.from_torch(lambda w, x: torch.func.functional_call(layer, w, x).square().sum())
    found = ag.grad(loss)(weights, X)
    layer(torch.tensor(X)).square().sum().backward()
    np.testing.assert_allclose(found["weight"], layer.weight.grad)
    assert type(layer.weight) is nn.Parameter


def test_neither_the_module_nor_the_arguments_change():
    module, x = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(5)), X.copy()
    before = copy.deepcopy(module.state_dict())
    ag.from_torch(module)(x)
    torch.testing.assert_close(module.state_dict(), before)
    np.testing.assert_array_equal(x, X)


def test_another_thread_runs_pytorch_as_usual():
    layer, found = nn.Linear(2, 2), []

    def f(x):
        thread = threading.Thread(target=lambda: found.append(reverse(layer(torch.ones(2)), 1.0)))
        thread.start()
        thread.join()
        return x

    ag.from_torch(f)(X)
    assert type(found[0]) is torch.Tensor and found[0].grad_fn is not None


def writes_to_an_unknown_view(x):
    y = x.clone()
    torch.hsplit(y, 5)[0].zero_()
    return y


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (nn.Dropout(), "random"),
        (lambda x: x + torch.randn_like(x), "random"),
        (lambda x: F.rrelu(x, training=True), "random"),
        (lambda x: x.bfloat16(), "bfloat16"),
        (nn.Linear(4, 4, device="meta"), "meta device"),
        (lambda x: torch.autograd.grad(x.sum(), x), "ag.grad"),
        (torch.vmap(torch.sin), "torch.vmap"),
        (torch.func.grad(torch.sum), "torch.func"),
        (lambda x: x.transpose(0, 1).view(-1), "no view"),
        (writes_to_an_unknown_view, "hsplit"),
    ],
)
def test_refusals(f, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ag.from_torch(f)(X)
