"""Models with one mistake each, on the line that ends in FAULT."""

import inspect
import math

import numpy as np
from correct_models import softmax

BUGS = []


def bug(severity, *specs, out=None):
    def typed(spec):
        return spec if spec is None or "[" in spec else f"float32[{spec}]"

    def register(f):
        lines, first = inspect.getsourcelines(f)
        (fault,) = [first + i for i, text in enumerate(lines) if text.rstrip().endswith("FAULT")]
        BUGS.append((f, list(map(typed, specs)), typed(out), severity, fault))
        return f

    return register


@bug("error", "n d", "h d", "h k")
def missing_transpose(x, w1, w2):
    h = np.tanh(x @ w1)  # FAULT
    return h @ w2


@bug("error", "b s d", "b s")
def mask_without_its_axis(x, keep):
    return np.sum(x * keep, axis=1)  # FAULT


@bug("error", "n d")
def keepdims_on_a_rectangle(x):
    return x / np.linalg.norm(x, axis=1)  # FAULT


@bug("error", "n")
def off_by_one(x):
    return x[1:] - x  # FAULT


@bug("error", "b s d", "b t d")
def einsum_shares_a_letter(q, k):
    return np.einsum("bsd,bsd->bs", q, k)  # FAULT


@bug("error", "n d", "m d")
def stack_for_concatenate(a, b):
    return np.stack([a, b])  # FAULT


@bug("error", "n", "n")
def two_masks(x, y):
    return np.sum(x[x > 0] * y[y > 0])  # FAULT


@bug("error", "n d", "n")
def nonzero_meets_all(x, y):
    (rows,) = np.nonzero(y)
    return x[rows].T @ y  # FAULT


@bug("error", "t b d", "d h", "h k")
def wrong_state_in_a_loop(xs, w, u):
    h = np.tanh(xs[0] @ w)
    for t in range(xs.shape[0]):
        h = np.tanh(xs[t] @ w + h @ u)  # FAULT
    return h


@bug("error", "n m")
def identity_of_the_wrong_size(a):
    return a.T @ a + np.eye(a.shape[0], dtype=a.dtype)  # FAULT


@bug("error", "n")
def one_more_than_len(x):
    return x + np.ones(len(x) + 1, x.dtype)  # FAULT


@bug("error", "b s d")
def positions_along_the_batch(x):
    return x + np.arange(x.shape[0]).astype(x.dtype)[:, None]  # FAULT


@bug("error", "n d")
def missing_axis(x):
    return x.sum(axis=1).mean(axis=1)  # FAULT


@bug("error", "n d")
def unpacks_too_many(x):
    b, s, d = x.shape  # FAULT
    return x.reshape(b * s, d)


@bug("error", "n d", "k d")
def asserts_a_coincidence(x, y):
    assert x.shape == y.shape  # FAULT
    return x + y


@bug("requirement", "b h w c")
def pooling_needs_even_sizes(x):
    return np.maximum(x[:, ::2], x[:, 1::2])  # FAULT


@bug("requirement", "b h c")
def skip_connection_after_upsampling(x):
    up = np.repeat(x[:, ::2], 2, axis=1)
    return np.concatenate([x, up], axis=-1)  # FAULT


@bug("requirement", "b d")
def uneven_split(x):
    a, b, c = np.split(x, 3, axis=1)  # FAULT
    return a * b + c


@bug("requirement", "b h w", "784 k")
def fixed_image_size(x, w):
    return x.reshape(x.shape[0], -1) @ w  # FAULT


@bug("requirement", "n d")
def fixed_batch(x):
    return x.reshape(32, x.shape[1])  # FAULT


@bug("requirement", "n d")
def tenth_row(x):
    return x[10]  # FAULT


@bug("requirement", "b s d")
def heads_after_a_square_root(x):
    b, s, d = x.shape
    x = x / math.sqrt(d)
    return x.reshape(b, s, 8, d // 8)  # FAULT


@bug("requirement", "b s d", "16 d")
def table_indexed_by_arange(x, table):
    return x + table[np.arange(x.shape[1])]  # FAULT


@bug("requirement", "b s d")
def mask_of_fixed_size(x):
    s = x.shape[1]
    return x @ x.mT + np.triu(np.ones((32, 32), x.dtype))[:s, :s]  # FAULT


@bug("requirement", "b d", "d 1")
def squeezed_logits(x, w):
    logits = (x @ w).squeeze()  # FAULT
    return logits[:, None] * x


@bug("requirement", "b d", "d 1", out="b")
def squeezed_result(x, w):
    return np.squeeze(x @ w)  # FAULT


@bug("requirement", "n")
def asserts_a_multiple(x):
    assert x.shape[0] % 4 == 0  # FAULT
    return x


@bug("requirement", "n")
def asserts_a_length(x):
    assert len(x) >= 100  # FAULT
    return x


@bug("requirement", "n")
def maximum_of_nothing(x):
    return np.max(x[3:])  # FAULT


@bug("warning", "n d", "d", "n 1")
def vector_minus_column(x, w, y):
    return np.mean((x @ w - y) ** 2)  # FAULT


@bug("warning", "n d", "d 1", "n")
def weighted_by_a_vector(x, w, y):
    p = 1 / (1 + np.exp(-(x @ w + 1)))
    return -np.mean(y * np.log(p))  # FAULT


@bug("warning", "n k", "int64[n]")
def accuracy_of_every_pair(logits, labels):
    return np.mean(np.argmax(logits, axis=1, keepdims=True) == labels)  # FAULT


@bug("warning", "n k", "n k")
def half_of_the_keepdims(logits, hot):
    top = np.max(logits, axis=1, keepdims=True)
    total = np.sum(np.exp(logits - top), axis=1)
    return np.mean(top + np.log(total))  # FAULT


@bug("warning", "n d", "d", "n")
def targets_made_a_column(x, w, y):
    y = y.reshape(-1, 1)
    return np.mean((x @ w - y) ** 2)  # FAULT


@bug("warning", "n d")
def centred_along_the_wrong_axis(x):
    gram = x @ x.T
    return gram - gram.mean(axis=1)  # FAULT


@bug("warning", "n n")
def random_walk(a):
    degree = np.sqrt(a.sum(1) + 1e-6)
    return a / degree  # FAULT


@bug("warning", "d d")
def rows_normalised_as_columns(w):
    return w / np.linalg.norm(w, axis=1)  # FAULT


@bug("warning", "d d")
def standardised_crosswise(w):
    return (w - w.mean(1, keepdims=True)) / w.std(1)  # FAULT


@bug("warning", "s d", "s s")
def masked_softmax_without_keepdims(x, mask):
    scores = mask + x @ x.T
    return np.exp(scores - np.max(scores, axis=-1)) @ x  # FAULT


@bug("warning", "b h s k")
def heads_merged_without_a_transpose(x):
    b, h, s, k = x.shape
    return softmax(x).reshape(b, s, h * k)  # FAULT


@bug("warning", "b s d")
def heads_split_without_a_transpose(x):
    b, s, d = x.shape
    return x.reshape(b, 4, s, d // 4)  # FAULT


@bug("warning", "b s 4*k")
def heads_folded_into_the_batch(x):
    b, s, _ = x.shape
    return x.reshape(b * 4, s, -1)  # FAULT


@bug("warning", "b c h w")
def channels_moved_by_reshape(x):
    b, c, h, w = x.shape
    return x.reshape(b, h * w, c)  # FAULT


@bug("warning", "b h w 3")
def patches_without_a_transpose(x):
    b, h, w, _ = x.shape
    return x.reshape(b, h // 4, w // 4, 48)  # FAULT


@bug("warning", "b s d", "d k")
def unflattened_in_the_wrong_order(x, w):
    b, s, d = x.shape
    y = np.tanh(x.reshape(-1, d) @ w)
    return y.reshape(s, b, -1)  # FAULT


@bug("warning", "6 10")
def transposed_by_reshape(x):
    return x.reshape(10, 6)  # FAULT


@bug("warning", "s d")
def scaled_by_a_numpy_scalar(x):
    scores = x @ x.T / np.sqrt(x.shape[1])  # FAULT
    return softmax(scores)


@bug("warning", "n d", "int64[n]")
def divided_by_counts(x, counts):
    return x / counts[:, None]  # FAULT


@bug("warning", "n d")
def padded_with_default_zeros(x):
    return np.concatenate([x, np.zeros((1, x.shape[1]))])  # FAULT


@bug("error", "n d", "d k", out="n k")
def noise_in_double(x, w):
    h = np.tanh(x @ w)
    h = h + np.random.default_rng(0).normal(size=h.shape)  # FAULT
    return softmax(h) + x @ w


@bug("error", "n d", out="n d")
def cast_to_double(x):
    y = np.tanh(x).astype(float)  # FAULT
    return x + 2 * y


@bug("error", "b s d", "d k", out="b k")
def pooled_over_the_batch(x, w):
    pooled = np.tanh(x).mean(axis=0)  # FAULT
    return softmax(pooled @ w)


@bug("error", "b s d", "d k", out="b k")
def pooling_keeps_its_axis(x, w):
    pooled = x.mean(axis=1, keepdims=True)  # FAULT
    return softmax(pooled @ w)


@bug("error", "n d", out="n")
def summed_over_everything(x):
    total = np.sum(x**2)  # FAULT
    return np.sqrt(total + 1)


@bug("error", "n d", out="")
def loss_per_example(x):
    loss = np.mean(x**2, axis=1)  # FAULT
    return 0.5 * loss


@bug("error", "b s d", out="b s d")
def never_transposed_back(x):
    y = np.swapaxes(x, 1, 2)  # FAULT
    return softmax(y) * 2


@bug("error", "n d", out="d d")
def gram_of_the_wrong_side(x):
    gram = x @ x.T  # FAULT
    return gram / x.shape[0]


@bug("error", "n d", "n d", out="2*n d")
def joined_side_by_side(a, b):
    both = np.concatenate([a, b], axis=1)  # FAULT
    return np.tanh(both)


@bug("error", "n d", out="n d")
def drops_a_row(x):
    steps = x[1:] - x[:-1]  # FAULT
    return np.cumsum(steps, axis=0)


@bug("warning", "n d", "d", "n")
def cross_entropy_of_every_pair(x, w, y):
    p = 1 / (1 + np.exp(-x @ w[:, None]))
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))  # FAULT


@bug("warning", "n d", "d 1")
def added_to_flat_zeros(x, w):
    total = np.zeros(x.shape[0], x.dtype)
    return np.mean(total + x @ w)  # FAULT


@bug("error", "6", "6")
def mask_on_one_side_of_fixed_sizes(x, y):
    return x[y > 0] @ y  # FAULT
