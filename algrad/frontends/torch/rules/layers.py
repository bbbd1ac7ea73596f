"""Dense layers, normalisation and attention."""

from __future__ import annotations

import numpy as np

from algrad.algebra import views
from algrad.algebra.arraytype import Data, check_broadcasts, count
from algrad.backends.plain import owner
from algrad.frontends.torch.context import cast, dry, require_one_dtype
from algrad.frontends.torch.rules.creation import positions
from algrad.frontends.torch.rules.elementwise import dropout
from algrad.frontends.torch.rules.reductions import linalg_vector_norm, softmax
from algrad.frontends.torch.rules.registry import rule, sizes_in
from algrad.shapes.constraints import at_most, divide_exactly, unify


@rule(result="contiguous", linted=True)
def linear(input: Data, weight: Data, bias: Data = None) -> Data:
    require_one_dtype("linear", input, weight)
    at_most(1, input.ndim, "linear needs an array, not a scalar")
    unify(input.shape[-1], weight.shape[-1], "linear takes {b} features, but the input has {a}")
    y = owner(input, weight).matmul(input, weight.T)
    return y if bias is None else y + bias


@rule(result="any layout")
def bilinear(input1: Data, input2: Data, weight: Data, bias: Data = None) -> Data:
    y = np.einsum("...i,oij,...j->...o", input1, weight, input2)
    return y if bias is None else y + bias


def _moments(x: Data, axes: tuple[int, ...]) -> tuple[Data, Data, Data]:
    """The mean, the deviations from it, and the variance."""
    n = count(x.shape[axis] for axis in axes)
    mean = np.sum(x, axes, keepdims=True) / n
    centred = x - mean
    return mean, centred, np.sum(np.square(centred), axes, keepdims=True) / n


def _affine(x: Data, weight: Data, bias: Data, like: Data) -> Data:
    x = x if weight is None else x * weight
    return cast(x if bias is None else x + bias, like.dtype)


def _last_axes(name: str, x: Data, normalized_shape: Data) -> tuple[int, ...]:
    shape = sizes_in([normalized_shape])
    at_most(len(shape), x.ndim, f"{name} normalises {{a}} axes, but the input has {{b}}")
    for n, wanted in zip(x.shape[::-1], shape[::-1]):
        unify(n, wanted, f"{name} normalises a size of {{b}}, but the input has {{a}}")
    return tuple(range(x.ndim - len(shape), x.ndim))


@rule(result="contiguous", fused=True)
def layer_norm(
    input: Data,
    normalized_shape: Data,
    weight: Data = None,
    bias: Data = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Data:
    _, centred, variance = _moments(input, _last_axes("layer_norm", input, normalized_shape))
    return _affine(centred / np.sqrt(variance + eps), weight, bias, input)


@rule()
def rms_norm(input: Data, normalized_shape: Data, weight: Data = None, eps: Data = None) -> Data:
    square = np.mean(
        np.square(input), _last_axes("rms_norm", input, normalized_shape), keepdims=True
    )
    eps = float(np.finfo(input.dtype).eps) if eps is None else eps
    return _affine(input / np.sqrt(square + eps), weight, None, input)


def _per_channel(name: str, x: Data, *vectors: Data) -> list[Data]:
    at_most(2, x.ndim, f"{name} needs at least {{a}} axes, but the input has {{b}}")
    for v in vectors:
        if v is not None:
            unify(x.shape[1], v.size, f"{name} has {{b}} channels, but the input has {{a}}")
    return [v if v is None else v.reshape(v.size, *[1] * (x.ndim - 2)) for v in vectors]


@rule("functional.group_norm group_norm", fused=True)
def group_norm(
    input: Data,
    num_groups: Data,
    weight: Data = None,
    bias: Data = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Data:
    weight, bias = _per_channel("group_norm", input, weight, bias)
    batch, channels, *space = input.shape
    width = divide_exactly(channels, num_groups, "{a} channels cannot form {b} groups")
    groups = input.reshape(batch, num_groups, width, *space)
    _, centred, variance = _moments(groups, tuple(range(2, groups.ndim)))
    return _affine((centred / np.sqrt(variance + eps)).reshape(input.shape), weight, bias, input)


def _normalised(
    name: str,
    x: Data,
    statistics: tuple[Data, ...],
    axes: tuple[int, ...] | None,
    momentum: Data,
    eps: float,
) -> Data:
    """`x` by its own moments over `axes`, which update the running ones, or else by those."""
    mean, variance, weight, bias = _per_channel(name, x, *statistics)
    if axes is None:
        return _affine((x - mean) / np.sqrt(variance + eps), weight, bias, x)
    n = count(x.shape[axis] for axis in axes)
    if type(n) is int:
        at_most(2, n, f"in training, {name} needs {{a}} values for each channel, but has {{b}}")
    mean, centred, variance = _moments(x, axes)
    if not dry():  # the same call may go on to use them
        for running, latest in zip(statistics, (mean, variance * (n / (n - 1)))):
            if running is not None:
                latest = owner(latest).stop_gradient(np.mean(latest, 0).reshape(running.shape))
                views.store(running, cast(running + momentum * (latest - running), running.dtype))
    return _affine(centred / np.sqrt(variance + eps), weight, bias, x)


@rule("functional.batch_norm", fused=True)
def batch_norm(
    input: Data,
    running_mean: Data,
    running_var: Data,
    weight: Data = None,
    bias: Data = None,
    training: bool = False,
    momentum: Data = 0.1,
    eps: float = 1e-5,
) -> Data:
    axes = (0, *range(2, input.ndim)) if training else None
    return _normalised(
        "batch_norm", input, (running_mean, running_var, weight, bias), axes, momentum, eps
    )


@rule("functional.instance_norm", fused=True)
def instance_norm(
    input: Data,
    running_mean: Data = None,
    running_var: Data = None,
    weight: Data = None,
    bias: Data = None,
    use_input_stats: bool = True,
    momentum: Data = 0.1,
    eps: float = 1e-5,
) -> Data:
    axes = tuple(range(2, input.ndim)) if use_input_stats else None
    return _normalised(
        "instance_norm", input, (running_mean, running_var, weight, bias), axes, momentum, eps
    )


@rule()
def _weight_norm(v: Data, g: Data, dim: int = 0) -> Data:
    others = [axis for axis in range(v.ndim) if axis != dim]
    return v * (g / linalg_vector_norm(v, 2, others, keepdim=True))


@rule(linted=True)
def cosine_similarity(x1: Data, x2: Data, dim: int = 1, eps: float = 1e-8) -> Data:
    a, b = (
        x / np.maximum(linalg_vector_norm(x, 2, dim, keepdim=True), eps)
        for x in np.broadcast_arrays(x1, x2)
    )
    return np.sum(a * b, dim)


@rule(linted=True)
def pairwise_distance(
    x1: Data, x2: Data, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Data:
    return linalg_vector_norm(x1 - x2 + eps, p, -1, keepdim)


@rule(result="any layout", fused=True)
def scaled_dot_product_attention(
    query: Data,
    key: Data,
    value: Data,
    attn_mask: Data = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: Data = None,
    enable_gqa: bool = False,
) -> Data:
    require_one_dtype("attention", query, key, value)
    if enable_gqa:
        times = divide_exactly(query.shape[-3], key.shape[-3], "{a} heads cannot share {b} keys")
        key, value = np.repeat(key, times, -3), np.repeat(value, times, -3)
    unify(query.shape[-1], key.shape[-1], "queries have the size {a}, but keys have {b}")
    unify(key.shape[-2], value.shape[-2], "there are {a} keys, but {b} values")
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    if is_causal:
        rows, columns = scores.shape[-2:]
        scores = np.where(positions(rows)[:, None] >= positions(columns), scores, -np.inf)
    if attn_mask is not None:
        check_broadcasts(attn_mask.shape, scores.shape, "the mask of attention")
        is_boolean = attn_mask.dtype.kind == "b"
        scores = (
            np.where(attn_mask, scores, -np.inf)
            if is_boolean
            else scores + cast(attn_mask, scores.dtype)
        )
    if attn_mask is None or dry():
        weights = softmax(scores, -1)
    else:  # a query that may see no key gets zeros
        is_blind = np.all(scores == -np.inf, -1, keepdims=True)
        weights = np.where(is_blind, 0, softmax(np.where(is_blind, 0, scores), -1))
    return dropout(weights, dropout_p, True) @ value
