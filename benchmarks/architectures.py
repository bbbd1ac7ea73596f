"""Dry runs of correct models from `transformers` and `torch.nn`: how many finish, with no alarm.

    python benchmarks/architectures.py [NAME...]

Each is built from a small configuration, so nothing is downloaded. It is checked on named sizes
with `independent="batch"`, and its result's shape and its FLOPs are compared with a real call's.
"""

import re
import sys
import time
import warnings
from collections import Counter

import torch
import transformers
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import algrad as ag
from algrad.algebra.trees import leaves_of
from algrad.shapes.sizes import evaluate

SIZES = {"batch": 3, "seq": 12, "target": 7, "h": 64, "w": 96, "samples": 2000}
TOKENS, SEQUENCE, IMAGES = "int64[batch seq]", "float32[batch seq 64]", "float32[batch 3 h w]"

# The small value of each setting, under the names that different configurations give it.
SMALL = {
    128: "hidden_size d_model n_embd dim embed_dim emb_dim embedding_size pooler_hidden_size "
    "word_embed_proj_dim true_hidden_size",
    256: "intermediate_size ffn_dim d_ff n_inner encoder_ffn_dim decoder_ffn_dim hidden_dim dff "
    "moe_intermediate_size shared_expert_intermediate_size ffn_hidden_size d_inner",
    2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers "
    "num_decoder_layers num_key_value_heads num_experts_per_tok",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads num_experts "
    "decoder_attention_heads num_local_experts",
    32: "head_dim d_kv d_head",
    16: "rotary_dim",
    500: "vocab_size",
    1: "pad_token_id bos_token_id eos_token_id decoder_start_token_id",
}
DECODERS = """gpt2 llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi phi3 opt bloom falcon gptj
gpt_neox gpt_bigcode codegen mpt olmo olmo2 stablelm starcoder2 cohere granite xglm biogpt ctrl
persimmon nemotron glm helium smollm3 openai-gpt mixtral qwen2_moe olmoe mamba rwkv"""
ENCODERS = """bert roberta distilbert albert electra deberta deberta-v2 xlm-roberta mpnet ernie
roformer convbert megatron-bert modernbert layoutlm fnet nystromformer data2vec-text rembert
camembert xlm clip_text_model"""
TRANSLATORS = "t5 mt5 bart mbart marian pegasus blenderbot m2m_100"
FIXED_IMAGES = "vit deit beit clip_vision_model siglip_vision_model ijepa data2vec-vision"
STAGES = {"hidden_sizes": [32, 64], "depths": [1, 1], "num_stages": 2}
ANY_IMAGES = {
    "resnet": STAGES,
    "regnet": {**STAGES, "groups_width": 16},
    "convnext": STAGES,
    "convnextv2": STAGES,
    "mobilenet_v1": {"depth_multiplier": 0.25},
    "mobilenet_v2": {"depth_multiplier": 0.25},
    "poolformer": {"depths": [1] * 4},
    "segformer": {"depths": [1] * 4},
    "swin": {"depths": [2, 2], "num_heads": [2, 4], "embed_dim": 32, "window_size": 4},
    "dinov2": {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4},
}
SPEECH = "wav2vec2 hubert wavlm"


class First(nn.Module):
    """The first result of a model, whose inputs go by these keywords."""

    def __init__(self, model, *keywords):
        super().__init__()
        self.model, self.keywords = model, keywords

    def forward(self, *inputs):
        if self.keywords:
            return self.model(**dict(zip(self.keywords, inputs)))[0]
        return self.model(*inputs)[0]


def from_config(name, kind, *keywords, settings=None, **more):
    def make():
        default = transformers.AutoConfig.for_model(name).to_dict()
        small = {key: n for n, keys in SMALL.items() for key in keys.split() if key in default}
        config = transformers.AutoConfig.for_model(name, **(settings or small | more))
        return First(kind.from_config(config), *keywords)

    return make


def transformers_models():
    base, causal = transformers.AutoModel, transformers.AutoModelForCausalLM
    masked = "input_ids", "attention_mask"
    for name in DECODERS.split():
        yield name, from_config(name, causal), [TOKENS]
    for name in ENCODERS.split():
        yield (
            name,
            from_config(name, base, *masked[: 1 + (name != "fnet")]),
            [TOKENS] * (1 + (name != "fnet")),
        )
    for name in TRANSLATORS.split():
        make = from_config(name, base, *masked, "decoder_input_ids")
        yield name, make, [TOKENS, TOKENS, "int64[batch target]"]
    for name in FIXED_IMAGES.split():
        yield (
            name,
            from_config(name, base, image_size=64, patch_size=16),
            ["float32[batch 3 64 64]"],
        )
    for name, settings in ANY_IMAGES.items():
        yield name, from_config(name, base, settings=settings), [IMAGES]
    for name in SPEECH.split():
        yield name, from_config(name, base, conv_dim=[32] * 7), ["float32[batch samples]"]


def torch_models():
    def encoder_layer(**options):
        return nn.TransformerEncoderLayer(64, 4, 128, batch_first=True, **options)

    def images(*layers):
        return lambda: nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), *layers), [IMAGES]

    def sequences(*layers):
        return lambda: nn.Sequential(nn.Linear(64, 64), *layers), [SEQUENCE]

    options = {"num_layers": 2, "bidirectional": True, "batch_first": True}
    for kind in nn.RNN, nn.GRU, nn.LSTM:
        yield kind.__name__, lambda kind=kind: First(kind(64, 64, **options)), [SEQUENCE]
    yield (
        "LSTM, time first",
        lambda: First(nn.LSTM(64, 64, proj_size=32)),
        ["float32[seq batch 64]"],
    )
    yield "GRUCell", lambda: nn.GRUCell(64, 64), ["float32[batch 64]"] * 2
    yield "Bilinear", lambda: nn.Bilinear(64, 64, 8), [SEQUENCE] * 2
    yield "Embedding", lambda: nn.Sequential(nn.Embedding(50, 64, 0), nn.Linear(64, 64)), [TOKENS]
    yield "EmbeddingBag", lambda: nn.EmbeddingBag(50, 64), [TOKENS]
    pair = ["float32[batch target 64]", SEQUENCE]
    attention = lambda: First(nn.MultiheadAttention(64, 4, batch_first=True))  # noqa: E731
    yield "MultiheadAttention", attention, [*pair, SEQUENCE, "bool[batch seq]"]
    yield (
        "TransformerEncoderLayer",
        lambda: encoder_layer(norm_first=True),
        [SEQUENCE, "bool[seq seq]"],
    )
    yield "TransformerEncoder", lambda: nn.TransformerEncoder(encoder_layer(), 2), [SEQUENCE]
    yield (
        "TransformerDecoderLayer",
        lambda: nn.TransformerDecoderLayer(64, 4, batch_first=True),
        pair,
    )
    yield "Transformer", lambda: nn.Transformer(64, 4, 1, 1, 128, batch_first=True), pair
    layers = [
        *(nn.BatchNorm2d(64), nn.InstanceNorm2d(64), nn.GroupNorm(4, 64), nn.LocalResponseNorm(3)),
        *(nn.ConvTranspose2d(64, 64, 4, 2, 1), nn.Conv2d(64, 64, 3, 2, 1, padding_mode="reflect")),
        *(nn.MaxPool2d(3, 2, ceil_mode=True), nn.AvgPool2d(2), nn.LPPool2d(2, 2), nn.Dropout2d()),
        *(nn.AdaptiveAvgPool2d(7), nn.AdaptiveMaxPool2d(1), nn.FractionalMaxPool2d(2, 8)),
        *(nn.Upsample(scale_factor=2, mode="bilinear"), nn.PixelShuffle(2), nn.PixelUnshuffle(2)),
        *(nn.Unfold(2), nn.ZeroPad2d(1), nn.ChannelShuffle(4), nn.PReLU(64), nn.Softmax2d()),
    ]
    for layer in layers:
        yield type(layer).__name__, *images(layer)
    for layer in nn.LayerNorm(64), nn.RMSNorm(64), nn.GLU(), nn.LazyLinear(64), nn.RReLU():
        yield type(layer).__name__, *sequences(layer)
    yield "weight_norm", *sequences(nn.utils.parametrizations.weight_norm(nn.Linear(64, 64)))
    yield "spectral_norm", *sequences(nn.utils.parametrizations.spectral_norm(nn.Linear(64, 64)))
    yield "Conv1d", lambda: nn.Conv1d(16, 64, 3, dilation=2), ["float32[batch 16 seq]"]
    yield "Conv3d", lambda: nn.Conv3d(3, 16, 3, 2), ["float32[batch 3 seq h w]"]


def real_call(model, specs):
    """The result at `SIZES`, and PyTorch's count of the FLOPs in products and convolutions."""
    inputs = []
    for dtype, sizes in (re.fullmatch(r"(\w+)\[(.*)]", spec).groups() for spec in specs):
        shape = [SIZES.get(n) or int(n) for n in sizes.split()]
        inputs.append(
            (torch.zeros if dtype == "bool" else torch.ones)(shape, dtype=getattr(torch, dtype))
        )
    # The counter misses the fused kernels of attention and of recurrent layers.
    with (
        sdpa_kernel(SDPBackend.MATH),
        torch.backends.mkldnn.flags(False),
        FlopCounterMode(display=False) as counter,
    ):
        return model(*inputs), counter.get_total_flops()


def verdict(model, specs):
    """One word, and the ratio of the FLOPs to PyTorch's count."""
    report = ag.check(model, *specs, independent="batch")
    alarms = [f for f in report.findings if f.severity in ("error", "warning")]
    if alarms or not report.complete:
        print(*alarms or report.findings, sep="\n")
        return "false alarm" if alarms else "unfinished", None
    notes = " ".join(f.message for f in report.findings if f.severity == "note")
    if is_pinned := "checked only with" in notes or "only the case" in notes:
        names = set(re.findall(r"\w+", " ".join(specs)))
        report = ag.check(model, *specs, sizes={k: n for k, n in SIZES.items() if k in names})
    y, flops = real_call(model, specs)
    if tuple(evaluate(n, SIZES) for n in leaves_of(report.output)[0].shape) != y.shape:
        return "wrong shape", None
    ratio = evaluate(report.flops, SIZES) / flops if flops else None
    if "not know" in notes:
        return "ok, with an unknown operation", ratio
    return "ok, for one case of the sizes" if is_pinned else "ok", ratio


def main(chosen):
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    for title, models in ("transformers", transformers_models()), ("torch.nn", torch_models()):
        verdicts, ratios = Counter(), []
        for name, make, specs in models:
            if chosen and name not in chosen and title not in chosen:
                continue
            model, start = make().eval(), time.process_time()
            word, ratio = verdict(model, specs)
            seconds = time.process_time() - start
            print(f"{name:24} {word:30} {seconds:5.1f} s  FLOPs x {ratio or 0:.2f}", flush=True)
            verdicts[word] += 1
            ratios += [ratio] if ratio else []
        close = sum(0.95 <= ratio <= 1.25 for ratio in ratios)
        print(f"{title}: {dict(verdicts)}; FLOPs within -5% and +25%: {close} of {len(ratios)}")


if __name__ == "__main__":
    main(sys.argv[1:])
