"""Calls of PyTorch, as source text in `x`, `y` and `z`, with the shapes of those."""

# ruff: noqa: E501

import torch
from torch import nn
from torch.nn import functional as F

SIZES = {"b": 3, "n": 5, "d": 4, "h": 9, "w": 8}
NAMESPACE = {"torch": torch, "F": F, "nn": nn}

_UNARY = """exp exp2 expm1 sin cos tan sinh cosh tanh atan asinh sinc erf erfc sigmoid neg abs sign
square relu floor ceil round trunc frac deg2rad reciprocal isnan isfinite logical_not signbit
special.ndtr special.log_ndtr special.i0 special.i1e special.erfcx special.expit clone t flatten
sum prod mean max min amax argmax argmin var std norm logsumexp_0 tril triu diag diagonal trace
nan_to_num zeros_like ones_like argsort count_nonzero any all nansum diff diag_embed squeeze
atleast_2d linalg.norm linalg.vector_norm linalg.matrix_norm linalg.svdvals"""
_POSITIVE = "log log2 log10 log1p sqrt rsqrt lgamma digamma special.entr"
_ACTIVATIONS = """relu relu6 elu selu celu gelu silu mish softplus softsign tanhshrink hardtanh
hardswish hardsigmoid hardshrink softshrink leaky_relu logsigmoid normalize"""
_BINARY = """add sub mul div true_divide floor_divide remainder fmod maximum minimum max min fmax
atan2 hypot logaddexp copysign eq ne lt le gt ge logical_and logical_xor isclose kron inner cdist
cosine_similarity pairwise_distance"""
_REGRESSION = "mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy_with_logits"

CALLS = {
    "n d": [
        *(f"torch.{name}(x)".replace("_0(x", "(x, 0") for name in _UNARY.split()),
        *(f"torch.{name}(x.abs() + 1)" for name in _POSITIVE.split()),
        *(f"F.{name}(3 * x)" for name in _ACTIVATIONS.split()),
        *"""
        F.gelu(x, approximate='tanh'); F.threshold(x, 0.1, 2.0); F.softplus(x, 2, 1)
        F.elu(x.clone(), 0.5, inplace=True); F.softmin(x, 1); F.log_softmax(x, dim=0)
        x.softmax(-1); 2 ** x; x ** 3; 1 - x; 2 / x; x // 0.3; x % 0.3; -x; x.pow(2).mean(1)
        x.clamp(-0.5, 0.5); x.clamp(min=0); x.relu().clamp(min=0) + x; x.round().clamp(0, 1)
        x.sum((0, 1)); x.sum(1, keepdim=True); x.sum(axis=0, keepdims=True); x.cumsum(1)
        x.cumprod(0); x.max(1); x.min(0, keepdim=True); (x - x.detach() + x.round()).max(1)[0]
        x.var(1, unbiased=False); x.std(0, correction=0, keepdim=True); x.norm(p=1, dim=1)
        x.norm(3, 0); (x * 0).norm(dim=1); (x * 0).std(1); x.sort(1, descending=True); x.topk(2)
        x.topk(2, 0, largest=False).values; x.round().argsort(dim=0, descending=True, stable=True)
        x.view(-1); x.T.reshape(-1); x.unsqueeze(1).expand(-1, 2, -1); x.repeat(2, 1, 3)
        x.repeat_interleave(2, 0); x.tile(2); x.flip(0); x.roll(1, 1); x.narrow(1, 1, 2)
        x.select(0, -1); x.unbind(1); x.split([1, x.size(1) - 1], 1); x.chunk(2, -1)
        x.split(3); x.tensor_split(2); x.unfold(0, 2, 2); F.glu(x); x[None, ..., 1:]; x[1]; x[1, 2]
        x[[0, 2]]; x[x > 0]; x[torch.arange(x.size(0)), x.argmax(1)]; x[:, ::2]; x[x[:, 0] > 0]
        x.masked_fill(x > 0, -1e9); torch.where(x > 0, x, 0); x.where(x > 0, 2 * x)
        x.masked_select(x > 0); (x > 0).nonzero(); x.gather(1, x.argsort(1)[:2, :2])
        x.take_along_dim(x.argsort(0), 0); x.index_select(1, torch.tensor([1, 1, 0]))
        x.scatter(1, x.argmax(1, True), 2.0); x.scatter_add(0, x.argsort(0) // 2, x * x)
        x.index_add(0, torch.tensor([0, 0]), x[:2], alpha=2); x.masked_scatter(x > 0, x * x)
        x.index_put((x.argmax(0),), x[0], accumulate=True); F.one_hot(x.argmax(1), 7)
        F.embedding(x.argmax(1), x.T); F.embedding(x.argsort(1), x, padding_idx=1)
        F.pad(x, (1, 2, 0, 1), value=3.0); F.pad(x, (-1, 2)); F.pad(x, (2, 1), 'reflect')
        F.pad(x, (2, 1), 'replicate'); F.pad(x, (2, 1), 'circular'); x.float(); x.long(); x.bool()
        x.long() / 2; x.long() * 0.5; x.int() + x.long(); x.float() * x.sum(); x.long() * x.float()
        x.long().div(2, rounding_mode='trunc'); (x > 0).sum(); (x > 0) & ~(x > 1); x.long().exp()
        x.new_zeros(2, x.size(0)); x.new_full((2,), 3); torch.full_like(x, 2); x.new_tensor([1, 2])
        x * torch.arange(x.size(1)); x + torch.arange(0.0, 2 * x.size(1), 2); x / x.size(0) ** 0.5
        x * torch.linspace(0, 1, x.size(1)); x @ torch.eye(x.size(1), dtype=x.dtype)
        x * torch.tensor(x.shape[0]).sqrt(); x + torch.tensor([x.size(0), 1]).sum(); x * x.numel()
        x.type_as(x.float()); x.to('cpu', torch.float32); x.type(torch.FloatTensor); x.detach() * x
        x.data * x; torch.autograd.Variable(x) * x; x * x[0, 0].item(); torch.einsum('ij,kj->ik', x, x); torch.tensordot(x, x)
        torch.outer(x[0], x[:, 0]); x[0].dot(x[1]); x.mv(x[0]); torch.addmm(x[:, 0], x, x.T, beta=2)
        torch.linalg.inv(x.T @ x); torch.linalg.solve(x.T @ x, x[0]); torch.logdet(x.T @ x)
        torch.linalg.cholesky(x.T @ x); torch.linalg.eigvalsh(x.T @ x); torch.det(x.T @ x)
        torch.fft.irfft(torch.fft.rfft(x) ** 2, x.size(1)); torch.fft.fft2(x, norm='ortho').real
        torch.view_as_real(torch.polar(x * x, x)); torch.view_as_complex(x[:, :2].contiguous()).abs()
        torch.stack(torch.meshgrid(x[0], x[:, 0], indexing='ij')); torch.bucketize(x, x[0].sort()[0])
        F.cross_entropy(x, x.argmin(1)); F.cross_entropy(x, x.softmax(1), label_smoothing=0.1)
        F.cross_entropy(x, x.argmin(1), x[0].detach().abs(), ignore_index=1, label_smoothing=0.1)
        F.nll_loss(x, x.argmin(1), reduction='none'); F.cross_entropy(x[0], x[0].argmin())
        F.layer_norm(x, x.shape[1:], x[0], x[1]); F.rms_norm(x, x.shape[1:], x[0], 1e-3)
        F.batch_norm(x, None, None, x[0], x[1], True); F.dropout(x, 0.5, False); F.prelu(x, x[0])
        F.batch_norm(x, x[0].detach(), x[1].detach().exp()); x.clone().mul_(2).add_(x, alpha=3)
        x.clone().unsqueeze_(0); torch.add(x, 1, out=None); x.clone().masked_fill_(x > 0, 1)
        """.replace("\n", ";").split(";"),
    ],
    "n d, n d": [
        *(f"torch.{name}(x, y)" for name in _BINARY.split()),
        *(f"F.{name}(x, y)" for name in _REGRESSION.split()),
        *"""
        torch.cat([x, y, torch.tensor([])], 1); torch.stack([x, y], -1); x.lerp(y, 0.3)
        torch.addcmul(x, x, y, value=2); x.clamp(max=y); F.linear(x, y, y[:, 0]); x.abs() ** y
        F.binary_cross_entropy(x.sigmoid(), y.sigmoid(), reduction='sum')
        F.kl_div(x, y.softmax(1), reduction='batchmean'); F.kl_div(x, y, reduction='sum', log_target=True)
        F.smooth_l1_loss(x, y, beta=0.5); F.gaussian_nll_loss(x, y, 2.0)
        torch.distributions.Normal(x, y.exp(), validate_args=False).log_prob(y)
        """.replace("\n", ";").split(";"),
    ],
    "b n d, b h d": """
        x @ y.mT; x.bmm(y.transpose(1, 2)); torch.baddbmm(x[..., :1], x, y.mT, alpha=2)
        F.scaled_dot_product_attention(x, y, y); F.scaled_dot_product_attention(x, y, y, is_causal=True)
        F.scaled_dot_product_attention(x, y, y, x @ y.mT > 1.5, scale=0.3); x[0, :, [1, 2]]
        F.scaled_dot_product_attention(x.repeat(2, 1, 1)[None], y[None], y[None], enable_gqa=True)
        x.permute(2, 0, 1).flatten(1); x.movedim(0, -1); F.cross_entropy(x, x.argmin(1))
        """.replace("\n", ";").split(";"),
    "b 4 h w, 6 2 3 2": """
        F.conv2d(x[:, :2], y, y[:, 0, 0, 0], 2, 1); F.conv2d(x, y, padding='same', groups=2, dilation=(2, 1))
        F.conv2d(x[0, :2], y); F.conv1d(x[:, :2, 0], y[..., 0], stride=2); F.conv3d(x[:, None], y[:, None])
        F.conv_transpose2d(x, y[:4], None, 2, 1, 1); F.conv_transpose2d(x, y[:4], groups=2, dilation=2)
        F.conv_transpose1d(x[..., 0], y[:4, ..., 0], stride=3); F.max_pool2d(x, 2)
        F.max_pool2d(x - x.detach() + x.round(), 3, 2, 1); F.max_pool2d(x, 3, 2, ceil_mode=True)
        F.max_pool2d(x, 2, 3, 1, ceil_mode=True); F.max_pool1d(x[0], 2, 1, dilation=2); F.avg_pool2d(x, 2)
        F.avg_pool2d(x, 3, 2, 1, True); F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)
        F.avg_pool3d(x, 2); F.adaptive_avg_pool2d(x, 1); F.adaptive_avg_pool2d(x, (4, None))
        F.adaptive_max_pool2d(x, (2, 3)); F.adaptive_avg_pool1d(x[0], 3); F.lp_pool2d(x, 2, 2)
        F.interpolate(x, scale_factor=2); F.interpolate(x, (7, 13)); F.interpolate(x, (5, 3), mode='area')
        F.interpolate(x, scale_factor=1.5, mode='bilinear'); F.interpolate(x, (7, 13), mode='bicubic')
        F.interpolate(x, (7, 13), mode='bilinear', align_corners=True); F.interpolate(x, 5, mode='nearest-exact')
        F.pixel_shuffle(x, 2); F.pixel_unshuffle(x[..., :8, :], 2); F.unfold(x, (2, 3), padding=1, stride=2)
        F.fold(F.unfold(x, 2), x.shape[2:], 2); F.group_norm(x, 2, y[:4, 0, 0, 0]); F.instance_norm(x)
        F.local_response_norm(x, 2); F.pad(x, (1, 2, 2, 1), 'reflect')
        """.replace("\n", ";").split(";"),
}
CASES = [(specs, text.strip()) for specs, texts in CALLS.items() for text in texts if text.strip()]


def function(specs, text):
    return eval(f"lambda {', '.join('xyz'[: specs.count(',') + 1])}: {text}", NAMESPACE)


def shapes(specs):
    return [[SIZES.get(n) or int(n) for n in spec.split()] for spec in specs.split(",")]
