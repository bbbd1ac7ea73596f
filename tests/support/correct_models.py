"""Correct models, many with code that looks like a mistake and is meant. None may draw an alarm."""

import math

import numpy as np

MODELS = []


def model(*specs, **sizes):
    """Register a model with its specs (float32 unless they say) and sizes at which it runs."""

    def register(f):
        MODELS.append((f, [s if "[" in s else f"float32[{s}]" for s in specs], sizes))
        return f

    return register


def softmax(s, axis=-1):
    e = np.exp(s - s.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


@model("n", n=5)
def pairwise_differences(x):
    column = x[:, None]
    return np.abs(column - x) + (x.reshape(-1, 1) - x) * (x[:, None] - x[None, :])


@model("n", "n", n=5)
def outer_product_by_broadcasting(u, v):
    return u[:, None] * v + np.outer(u, v) - (np.expand_dims(u, 1) - v)


@model("n d", n=5, d=3)
def rbf_kernel(x):
    squares = np.sum(x * x, axis=1)
    return np.exp(-(squares[:, None] + squares - 2 * x @ x.T))


@model("n d", "n d", n=5, d=3)
def distances_by_keepdims(x, y):
    return np.sum(x**2, axis=1, keepdims=True) + np.sum(y**2, axis=1) - 2 * x @ y.T


@model("n d", n=5, d=3)
def cosine_similarities(x):
    norms = np.linalg.norm(x, axis=1, keepdims=True)
    return (x @ x.T) / (norms * norms.T) + (x @ x.T) / (norms * np.linalg.norm(x, axis=1))


@model("d d", "d d", "d", d=4)
def bias_on_a_square_matrix(x, w, b):
    return np.tanh(x @ w + b) * b - x.mean(axis=0)


@model("n n", "n d", "d h", n=5, d=3, h=2)
def graph_convolution(a, x, w):
    a = np.abs(a) + np.eye(a.shape[0], dtype=a.dtype)
    scale = a.sum(axis=1) ** -0.5
    return np.maximum((scale[:, None] * a * scale) @ x @ w, 0)


@model("n n", n=4)
def softmax_by_transposing(s):
    e = np.exp(s.T - s.max(axis=1))
    return (e / e.sum(axis=0)).T


@model("n n", n=4)
def centred_kernel(k):
    return k - k.mean(axis=0) - k.mean(axis=1)[:, None] + k.mean()


@model("n n", n=4)
def laplacian(a):
    return np.diag(a.sum(axis=1)) - a


@model("n n", "n", "n", n=4)
def sinkhorn(cost, a, b):
    plan = np.exp(-cost)
    for _ in range(3):
        plan = plan * (a / plan.sum(axis=1))[:, None]
        plan = plan * (b / plan.sum(axis=0))
    return np.sum(plan * cost)


@model("b s d", "d 3*d", "d d", b=2, s=5, d=8)
def causal_attention(x, w, out):
    b, s, d = x.shape
    q, k, v = (t.reshape(b, s, 4, -1).transpose(0, 2, 1, 3) for t in np.split(x @ w, 3, axis=-1))
    scores = q @ k.transpose(0, 1, 3, 2) / math.sqrt(d // 4)
    scores = np.where(np.tril(np.ones((s, s), bool)), scores, -1e9)
    return (softmax(scores) @ v).transpose(0, 2, 1, 3).reshape(b, s, d) @ out


@model("b s d", "d h k", "d h k", "bool[b s]", b=2, s=5, d=6, h=3, k=4)
def attention_by_einsum(x, wq, wk, keep):
    q, k = np.einsum("bsd,dhk->bhsk", x, wq), np.einsum("btd,dhk->bhtk", x, wk)
    scores = np.einsum("bhsk,bhtk->bhst", q, k) * q.shape[-1] ** -0.5
    return softmax(np.where(keep[:, None, None, :], scores, -1e9))


@model("b 8 s k", "b 2 t k", b=2, s=5, t=3, k=4)
def grouped_queries(q, k):
    b, _, s, size = q.shape
    grouped = q.reshape(b, 2, 4, s, size) @ np.swapaxes(k, -1, -2)[:, :, None]
    return grouped.reshape(b, 8, s, -1) + q @ np.swapaxes(np.repeat(k, 4, axis=1), -1, -2)


@model("b s 2*k", "s k", b=2, s=5, k=3)
def rotary_embedding(x, angles):
    even, odd = x[..., ::2], x[..., 1::2]
    pairs = (
        even * np.cos(angles) - odd * np.sin(angles),
        even * np.sin(angles) + odd * np.cos(angles),
    )
    return np.stack(pairs, axis=-1).reshape(x.shape)


@model("b s d", b=2, s=5, d=6)
def sinusoidal_positions(x):
    _, s, d = x.shape
    angles = np.arange(s)[:, None] / 10000 ** (np.arange(0, d, 2) / d)
    return x + np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(x.dtype)


@model("b h w c", "16*c d", b=2, h=8, w=12, c=3, d=5)
def patches(x, embed):
    b, h, w, c = x.shape
    cut = x.reshape(b, h // 4, 4, w // 4, 4, c).transpose(0, 1, 3, 2, 4, 5)
    return cut.reshape(b, -1, 16 * c) @ embed


@model("b h w 4*c", b=2, h=3, w=5, c=2)
def pixel_shuffle(x):
    b, h, w, c = x.shape
    return x.reshape(b, h, w, 2, 2, c // 4).transpose(0, 1, 3, 2, 4, 5).reshape(b, 2 * h, 2 * w, -1)


@model("b 4*k h w", b=2, k=3, h=2, w=5)
def channel_shuffle_then_group_norm(x):
    b, c, h, w = x.shape
    x = x.reshape(b, 4, c // 4, h, w).swapaxes(1, 2).reshape(b, c, h, w)
    groups = x.reshape(b, 4, -1)
    return ((groups - groups.mean(-1, keepdims=True)) / groups.std(-1, keepdims=True)).reshape(
        x.shape
    )


@model("b c h w", "f c 3 3", b=2, c=3, h=6, w=8, f=4)
def convolution_and_pooling(x, k):
    b, _, h, w = x.shape
    x = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
    taps = [(x[:, :, i : i + h, j : j + w], k[:, :, i, j]) for i in range(3) for j in range(3)]
    y = sum(np.einsum("bchw,fc->bfhw", *tap) for tap in taps)
    return y.reshape(b, -1, h // 2, 2, w // 2, 2).max(axis=(3, 5)).reshape(len(y), -1)


@model("t b d", "d+h 4*h", "4*h", t=3, b=2, d=5, h=4)
def lstm(xs, w, bias):
    h = c = np.zeros((xs.shape[1], w.shape[1] // 4), xs.dtype)
    states = []
    for x in xs:
        i, f, o, g = np.split(np.concatenate([x, h], axis=1) @ w + bias, 4, axis=1)
        c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        h = np.tanh(c) / (1 + np.exp(-o))
        states.append(h)
    return np.stack(states) + xs[..., :1]


@model("n k", "int64[n]", n=5, k=3)
def cross_entropy(logits, labels):
    logp = logits - np.log(np.exp(logits).sum(axis=1))[:, None]
    hot = (labels[:, None] == np.arange(logits.shape[1])).astype(logits.dtype)
    return -logp[np.arange(len(labels)), labels].mean() - np.sum(hot * logp) / len(labels)


@model("b s d", "d k", b=2, s=5, d=3, k=4)
def flattened_tokens(x, w):
    b, s, d = x.shape
    return (x.reshape(b * s, d) @ w).reshape(b, s, -1) + x.reshape(b, np.prod(x.shape[1:]))[
        :, :1, None
    ]


@model("n d", "k d", n=6, d=3, k=2)
def k_means_step(x, centres):
    nearest = np.argmin(((x[:, None] - centres) ** 2).sum(-1), axis=1)
    members = (nearest[:, None] == np.arange(centres.shape[0])).astype(x.dtype)
    return members.T @ x / np.maximum(members.sum(axis=0), 1)[:, None]


@model("n", "n", n=6)
def masked_mean(y, weight):
    kept, rest = y[y > 0] * weight[y > 0], y[~(y > 0)]
    return np.sum(kept) / np.sum(weight) + np.sum(np.concatenate([kept, rest]) * y)


@model("h w", "h w", h=3, w=4)
def split_by_sign(x, y):
    bright = x > 0
    both = np.concatenate([x[bright] * y.ravel()[bright.ravel()], y[x <= 0]])
    return both * x.ravel()


@model("n d", "n", n=6, d=3)
def gaussian_process(x, y):
    k = np.exp(-np.sum((x[:, None, :] - x[None, :, :]) ** 2, axis=-1))
    factor = np.linalg.cholesky(k + np.eye(len(y), dtype=y.dtype))
    z = np.linalg.solve(factor, y)
    return 0.5 * z @ z + np.sum(np.log(np.diag(factor))) + 0.5 * len(y) * math.log(2 * math.pi)


@model("n 3", "n", n=5)
def gravity(position, mass):
    gaps = position[:, None] - position
    pull = mass / (np.sum(gaps**2, axis=-1) + 0.01) ** 1.5
    return np.sum(pull[..., None] * gaps, axis=1) * mass[:, None]


@model("n n", n=6)
def heat_equation(u):
    u = u.copy()
    u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u - np.roll(u, 1, axis=0)


@model("n d", n=6, d=3)
def accumulate_in_double(x):
    wide = x.astype(np.float64)
    return (x - wide.mean(axis=0)).astype(np.float32) + (x * np.ones(3)[0]).astype(x.dtype)


@model("b d", "b d", b=4, d=3)
def contrastive_loss(a, b):
    logits = a @ b.T
    by_row = np.log(np.exp(logits).sum(axis=1)) - np.diagonal(logits)
    by_column = logits - np.log(np.exp(logits).sum(axis=0))
    return by_row.mean() - np.trace(by_column)


@model("t k", "k k", "k", t=4, k=3)
def hidden_markov(emissions, transition, start):
    alpha = start + emissions[0]
    for row in emissions[1:]:
        alpha = np.log(np.sum(np.exp(alpha[:, None] + transition), axis=0)) + row
    return alpha.max()


@model("n d", "e d d", "d e", n=5, d=3, e=2)
def mixture_of_experts(x, experts, gate):
    return np.sum(softmax(x @ gate).T[..., None] * (x @ experts), axis=0)


@model("b s d", b=2, s=5, d=8)
def guarded_by_assertions(x):
    assert x.ndim == 3
    assert x.shape[-1] % 4 == 0, "the heads must divide the width"
    if x.shape[1] > 512:
        x = x[:, :512]
    return x.reshape(*x.shape[:2], 4, -1)


@model("n d", "d 1", "n 1", n=5, d=3)
def columns_throughout(x, w, y):
    return np.mean((x @ w - y) ** 2) + np.mean(((x @ w).ravel() - y[:, 0]) ** 2)


@model("n", n=8)
def spectrum(x):
    return np.abs(np.fft.fft(x)) * np.fft.fftfreq(x.shape[0]).astype(x.dtype)


@model("n d", n=6, d=3)
def correlations(x):
    z = (x - x.mean(0)) / x.std(0)
    covariance = z.T @ z / (x.shape[0] - 1)
    spread = np.sqrt(np.diag(covariance))
    return covariance / spread / spread[:, None]


@model("n n+1", n=4)
def relative_shift(scores):
    n, m = scores.shape
    return scores.reshape(m, n)[1:]  # algrad: ignore


@model("b k", "b k", b=4, k=3)
def sampled(mean, log_variance):
    noise = np.random.default_rng(0).standard_normal(mean.shape, dtype=np.float32)
    return mean + np.exp(0.5 * log_variance) * noise


@model("n", "n", n=5)
def kernel_from_a_reshaped_column(a, b):
    c = a.reshape(-1, 1)
    return np.exp(-((c - b) ** 2)) @ b


@model("n n", n=5)
def product_of_margins(t):
    return t.sum(1, keepdims=True) * t.sum(0)


@model("b t", b=5, t=7)
def shift_by_padding_and_reshaping(x):
    b, t = x.shape
    return np.pad(x, ((0, 0), (1, 0))).reshape(t + 1, b)[1:].reshape(b, t)


@model("n d", d=5, n=7)
def widened_only_to_compare(x):
    return np.where(x * np.sqrt(2) > 1, x, 0)


@model("n 2", n=5)
def overlaps_of_intervals(b):
    return np.minimum(b[:, 1:2], b[:, 1]) - np.maximum(b[:, 0:1], b[:, 0])
