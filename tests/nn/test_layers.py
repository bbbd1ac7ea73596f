"""Each layer against its definition, written with loops, and under every interpreter."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special, stats

import algrad as ag
from algrad import nn
from algrad.algebra.trees import tree_map


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def build(kind, *args, **options):
    """A layer with no zero bias or unit scale to hide a fault."""
    rng = np.random.default_rng(0)
    needs_rng = kind not in (nn.LayerNorm, nn.BatchNorm, nn.MaxPool2d, nn.AvgPool2d)
    layer = kind(*args, **options, **({"rng": rng} if needs_rng else {}))
    return tree_map(lambda x: x + rng.uniform(0.1, 0.3, x.shape), layer)


def linear(layer, x):
    return np.einsum("...i,oi->...o", x, layer.weight) + (0 if layer.bias is None else layer.bias)


def bordered(x, padding, fill=0.0):
    return np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)], constant_values=fill)


def conv(layer, x):
    (n_out, n_in, h, w), (dh, dw), (sh, sw) = layer.weight.shape, layer.dilation, layer.stride
    kernels = np.zeros((n_out, n_in, (h - 1) * dh + 1, (w - 1) * dw + 1))
    kernels[:, :, ::dh, ::dw] = layer.weight
    images = bordered(x, layer.padding)
    y = np.array([[signal.correlate(image, k, "valid")[0] for k in kernels] for image in images])
    return y[:, :, ::sh, ::sw] + (0 if layer.bias is None else layer.bias[:, None, None])


def pool(layer, x):
    reduce, fill = (np.max, -np.inf) if isinstance(layer, nn.MaxPool2d) else (np.mean, 0)
    windows = np.lib.stride_tricks.sliding_window_view(
        bordered(x, layer.padding, fill), layer.size, axis=(2, 3)
    )
    return reduce(windows[:, :, :: layer.stride[0], :: layer.stride[1]], axis=(4, 5))


def lstm(layer, x):
    y = np.zeros((*x.shape[:2], layer.weight_hh.shape[1]))
    for n, sequence in enumerate(x):
        h = c = np.zeros(y.shape[2])
        for t, row in enumerate(sequence):
            gates = layer.weight_ih @ row + layer.bias_ih + layer.weight_hh @ h + layer.bias_hh
            i, f, g, o = np.split(gates, 4)
            c = special.expit(f) * c + special.expit(i) * np.tanh(g)
            y[n, t] = h = special.expit(o) * np.tanh(c)
    return y


def gru(layer, x):
    y = np.zeros((*x.shape[:2], layer.weight_hh.shape[1]))
    for n, sequence in enumerate(x):
        h = np.zeros(y.shape[2])
        for t, row in enumerate(sequence):
            xr, xz, xn = np.split(layer.weight_ih @ row + layer.bias_ih, 3)
            hr, hz, hn = np.split(layer.weight_hh @ h + layer.bias_hh, 3)
            z = special.expit(xz + hz)
            y[n, t] = h = (1 - z) * np.tanh(xn + special.expit(xr + hr) * hn) + z * h
    return y


def attention(layer, x, memory=None, mask=True):
    memory = x if memory is None else memory
    weights, biases = np.split(layer.in_proj_weight, 3), np.split(layer.in_proj_bias, 3)
    q, k, v = (source @ w.T + b for source, w, b in zip((x, memory, memory), weights, biases))
    mask, mixed = np.broadcast_to(mask, (*x.shape[:2], memory.shape[1])), np.zeros_like(q)
    heads = np.split(np.arange(x.shape[2]), layer.heads)
    for n, t, head in itertools.product(range(len(x)), range(x.shape[1]), heads):
        seen = [s for s in np.flatnonzero(mask[n, t]) if s <= t or not layer.causal]
        scores = [q[n, t, head] @ k[n, s, head] / math.sqrt(len(head)) for s in seen]
        for s, share in zip(seen, special.softmax(scores) if seen else []):
            mixed[n, t, head] += share * v[n, s, head]
    return linear(layer.out_proj, mixed)


def layer_norm(layer, x):
    z = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return z * layer.weight + layer.bias


def batch_norm(layer, x):
    z = (np.moveaxis(x, 1, -1) - layer.running_mean.value) / np.sqrt(layer.running_var.value + 1e-5)
    return np.moveaxis(z * layer.weight + layer.bias, -1, 1)


IMAGES, SEQUENCES = normal(2, 3, 7, 6), normal(2, 5, 4)
CASES = {
    "linear": (build(nn.Linear, 4, 3), normal(2, 4), linear),
    "linear on sequences": (build(nn.Linear, 4, 3, bias=False), SEQUENCES, linear),
    "embedding": (
        build(nn.Embedding, 5, 3),
        np.array([[4, 0, 4], [1, 2, 4]]),
        lambda layer, x: np.eye(5)[x] @ layer.weight,
    ),
    "conv": (build(nn.Conv2d, 3, 2, 3, padding=1), IMAGES, conv),
    "conv 1x1": (build(nn.Conv2d, 3, 2, 1, bias=False), IMAGES, conv),
    "conv uneven": (
        build(nn.Conv2d, 3, 4, (2, 3), stride=(2, 3), padding=(0, 2), dilation=(3, 1)),
        IMAGES,
        conv,
    ),
    "max pool": (build(nn.MaxPool2d, (2, 3)), IMAGES, pool),
    "max pool overlapping": (build(nn.MaxPool2d, 3, stride=2, padding=1), IMAGES - 9, pool),
    "mean pool": (build(nn.AvgPool2d, 2, padding=(1, 0)), IMAGES, pool),
    "mean pool overlapping": (build(nn.AvgPool2d, (3, 2), stride=(1, 3)), IMAGES, pool),
    "lstm": (build(nn.LSTM, 4, 3), SEQUENCES, lstm),
    "gru": (build(nn.GRU, 4, 3), SEQUENCES, gru),
    "attention": (build(nn.MultiHeadAttention, 4, 2), SEQUENCES, attention),
    "causal attention": (build(nn.MultiHeadAttention, 4, 2, causal=True), SEQUENCES, attention),
    "layer norm": (build(nn.LayerNorm, 4), SEQUENCES, layer_norm),
    "batch norm": (build(nn.BatchNorm, 3), IMAGES, batch_norm),
    "batch norm on rows": (build(nn.BatchNorm, 4), normal(2, 4), batch_norm),
}
each_layer = pytest.mark.parametrize(("layer", "x", "reference"), CASES.values(), ids=CASES)


def slope(f, tree, direction, h=1e-6):
    ahead, behind = (tree_map(lambda x, v, s=s: x + s * v, tree, direction) for s in (h, -h))
    return (f(ahead) - f(behind)) / (2 * h)


@each_layer
def test_values_and_compiled_gradients_match_the_definition(layer, x, reference):
    expected = reference(layer, x)
    assert_allclose(layer(x), expected, atol=1e-12, strict=True)
    inputs, probe = (layer, x if x.dtype.kind == "f" else None), normal(*expected.shape)

    def total(run, inputs):
        return np.sum(run(inputs[0], x if inputs[1] is None else inputs[1]) * probe)

    rng = np.random.default_rng(2)
    direction = tree_map(lambda a: rng.normal(size=a.shape), inputs)
    wanted = slope(lambda inputs: total(reference, inputs), inputs, direction)
    gradient = ag.grad(lambda inputs: total(type(layer).__call__, inputs))
    for found in (gradient(inputs), ag.jit(gradient)(inputs)):
        products = []
        tree_map(lambda g, v, products=products: products.append(np.sum(g * v)), found, direction)
        assert_allclose(sum(products), wanted, rtol=1e-6)


@each_layer
def test_a_dry_run_holds_for_any_batch(layer, x, reference):
    report = ag.check(layer, f"{x.dtype}[batch {' '.join(map(str, x.shape[1:]))}]")
    assert report.ok and not report.findings
    assert list(map(str, report.output.shape)) == ["batch", *map(str, layer(x).shape[1:])]


@each_layer
def test_single_precision_stays_single(layer, x, reference):
    y = nn.astype(layer, np.float32)(nn.astype(x, np.float32))
    assert y.dtype == np.float32
    assert_allclose(y, reference(layer, x), atol=1e-4)


@each_layer
def test_an_empty_batch_and_a_single_example(layer, x, reference):
    assert layer(x[:0]).shape == (0, *layer(x).shape[1:])
    if not isinstance(layer, nn.BatchNorm):
        assert_allclose(ag.vmap(layer)(x), reference(layer, x), atol=1e-12)


@each_layer
def test_a_layer_of_tensors_computes_the_same(layer, x, reference):
    y = nn.as_tensors(layer)(ag.tensor(x))
    assert_allclose(y.detach().numpy(), reference(layer, x), atol=1e-12)


@pytest.mark.parametrize("name", ["lstm", "gru", "causal attention"])
def test_a_dry_run_holds_for_any_length(name):
    report = ag.check(CASES[name][0], "batch seq 4")
    assert report.ok and not report.findings and str(report.output.shape[1]) == "seq"


def test_a_dry_run_works_out_the_size_of_an_image():
    model = nn.Sequential(build(nn.Conv2d, 3, 2, 3, padding=1), nn.MaxPool2d(2))
    report = ag.check(model, "batch 3 2*h 2*w")
    assert report.ok and str(report.output.shape) == "(batch, 2, h, w)"


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_a_sequence_can_be_run_in_pieces(name):
    layer, x, reference = CASES[name]
    first, state = layer.run(x[:, :2])
    rest, _ = layer.run(x[:, 2:], state)
    assert_allclose(np.concatenate([first, rest], axis=1), reference(layer, x))


@pytest.mark.parametrize("name", ["attention", "causal attention"])
@pytest.mark.parametrize("shape", [(3,), (5, 3), (2, 1, 3), (2, 5, 3)])
def test_masked_attention_to_a_memory(name, shape):
    (layer, x, _), memory, mask = CASES[name], normal(2, 3, 4, seed=5), normal(*shape, seed=3) > 0
    assert_allclose(layer(x, memory, mask=mask), attention(layer, x, memory, mask), atol=1e-12)


def test_a_query_that_sees_nothing_has_a_finite_gradient():
    layer, x, _ = CASES["attention"]
    assert_array_equal(ag.grad(lambda x: layer(x, mask=np.zeros(5, bool)).sum())(x), 0)


def test_tied_maxima_share_the_gradient():
    assert_array_equal(ag.grad(lambda x: nn.MaxPool2d(2)(x).sum())(np.ones((1, 2, 2))), 0.25)


@pytest.mark.parametrize(
    ("name", "x", "message"),
    [
        ("linear", normal(2, 5), r"Linear takes 4 features, but its input float64\[2 5\] has 5"),
        ("layer norm", normal(2, 1), "LayerNorm takes 4 features"),
        ("batch norm", normal(2, 1, 4), "BatchNorm takes 3 channels"),
        ("conv", normal(2, 7, 6, 3), "Conv2d takes 3 channels"),
        ("conv", normal(7, 6), r"axes \[\.\.\. channels height width\]"),
        ("max pool", normal(1, 2, 2), "spans 3 pixels does not fit in an image of 2"),
        ("lstm", normal(4), r"axes \[\.\.\. time features\]"),
    ],
)
def test_a_wrong_input_is_named_with_the_users_line(name, x, message):
    with pytest.raises(ag.ShapeError, match=message) as caught:
        CASES[name][0](x)
    assert "test_layers.py" in str(caught.value)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: build(nn.Linear, 0, 2), "n_in must be"),
        (lambda: build(nn.Linear, 2, 2.5), "n_out must be"),
        (lambda: nn.Linear(2, 2, rng=0), "default_rng"),
        (lambda: build(nn.Conv2d, 1, 1, 3, padding=-1), "padding must be"),
        (lambda: nn.MaxPool2d(2, padding=2), "more than half"),
        (lambda: build(nn.MultiHeadAttention, 6, 4), "multiple of heads"),
        (lambda: nn.Dropout(1), "less than 1"),
        (lambda: CASES["embedding"][0](np.ones(2)), "takes integers"),
        (lambda: CASES["embedding"][0](np.array([5])), "out of range"),
        (lambda: CASES["attention"][0](SEQUENCES, mask=np.ones(5)), "True where"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


ACTIVATIONS = {
    nn.relu: lambda x: x * (x > 0),
    nn.leaky_relu: lambda x: np.maximum(x, 0.01 * x),
    nn.elu: lambda x: np.array([v if v > 0 else math.exp(v) - 1 for v in x]),
    nn.sigmoid: special.expit,
    nn.silu: lambda x: x * special.expit(x),
    nn.gelu: lambda x: x * stats.norm.cdf(x),
    nn.softplus: lambda x: -special.log_expit(-x),
    nn.softmax: special.softmax,
    nn.log_softmax: special.log_softmax,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=lambda f: f.__name__)
@pytest.mark.parametrize("x", [normal(6), np.array([-1000.0, -30.0, 30.0, 1000.0])])
def test_activations_and_their_slopes(activation, x):
    reference, v = ACTIVATIONS[activation], normal(len(x), seed=4)
    assert_allclose(activation(x), reference(x), rtol=1e-12)
    assert_allclose(ag.jvp(activation, (x,), (v,))[1], slope(reference, x, v), atol=1e-6)
    assert activation(x.astype(np.float32)).dtype == np.float32


def test_the_approximate_gelu_is_close():
    x = np.linspace(-6, 6, 99)
    assert 1e-4 < np.max(abs(nn.gelu(x, approximate=True) - x * stats.norm.cdf(x))) < 5e-4


@pytest.mark.parametrize(("init", "variance"), [(nn.glorot, 2 / (450 + 900)), (nn.he, 2 / 450)])
def test_initialisers_have_their_variance(init, variance):
    weight = init(np.random.default_rng(0), (100, 50, 3, 3))
    assert_allclose(np.mean(weight**2), variance, rtol=0.02)


def test_one_starting_state_serves_a_whole_batch():
    lstm, x = nn.LSTM(3, 2, rng=np.random.default_rng(0)), np.arange(24.0).reshape(2, 4, 3) / 24
    state = np.array([0.5, -1]), np.ones(2)
    assert_allclose(lstm.run(x, state)[0], [lstm.run(row, state)[0] for row in x])
    with pytest.raises(ValueError, match=r"a pair \(h, c\)"):
        lstm.run(x, state[0])


def test_rms_norm_keeps_the_direction_and_sets_the_size():
    x = np.array([[3.0, 4.0], [0.0, -2.0]])
    assert_allclose(nn.RMSNorm(2, eps=0)(x), np.sqrt(2) * x / [[5], [2]])
