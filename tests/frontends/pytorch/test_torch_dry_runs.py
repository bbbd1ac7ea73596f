"""Dry runs of PyTorch code. A line at fault ends in a comment with the finding's severity."""

import copy
import doctest
import functools
import inspect
import json
import re
from pathlib import Path

import pytest

import algrad as ag
from algrad.checks.command import main

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

pytest_plugins = ["pytester"]
TABLE, GRU, LSTM = nn.Embedding(16, 4), nn.GRU(4, 4, batch_first=True), nn.LSTM(4, 4)


def mask_without_its_axis(x):
    return x @ x.mT + x[..., 0]  # error: seq == batch


def view_of_a_transpose(x):
    return x.transpose(1, 2).view(len(x), -1)  # error: no view


def view_of_shifted_logits(x):
    return x[:, :-1].view(-1, 4)  # error: no view


def classes_last(x):
    return F.cross_entropy(x, x.argmax(0).T)  # error: labels


def state_of_the_wrong_size(x):
    return GRU(x, x.new_zeros(1, x.size(1), 4))  # error: hidden size


def mixed_precision(x):
    return x.double() @ TABLE.weight.T  # error: one dtype


def positions(x):
    return x + TABLE(torch.arange(x.size(1)))  # requirement: seq <= 16


def pairs(x):
    return x.reshape(x.size(0), -1, 8)  # requirement: seq % 2 == 0


def asserts_a_size(x):
    assert x.shape[1] >= 32  # requirement: seq >= 32
    return x


def column_in_a_loss(x):
    return nn.MSELoss()(x[:, 0].sum(1, keepdim=True), x[:, 0, 0])  # warning: every pair


def heads_by_view(x):
    return x.view(x.size(0), 2, x.size(1), 2)  # warning: mixes up the axes


def recurrence_over_the_batch(x):
    return LSTM(x)[0]  # error: example


def batch_statistics(x):
    return F.batch_norm(x, None, None, training=True)  # note: batch normalisation


def unknown_operation(x):
    return torch.cummax(x, 1).values  # note: does not know cummax


@pytest.mark.parametrize(
    "f", [f for f in list(globals().values()) if inspect.isfunction(f) and f.__module__ == __name__]
)
def test_a_finding_stands_at_the_users_line(f):
    lines, first = inspect.getsourcelines(f)
    ((lineno, comment),) = [(first + i, s.split("# ")[1]) for i, s in enumerate(lines) if "# " in s]
    severity, words = comment.strip().split(": ")
    independent = None if severity == "warning" else "batch"
    report = ag.check(f, "batch seq 4", library="torch", independent=independent)
    finding = next(x for x in report.findings if words in x.message)
    assert (finding.filename, finding.lineno) == (__file__, lineno)
    assert finding.severity == severity
    if (point := finding.counterexample) and words != "example":
        with pytest.raises((RuntimeError, IndexError, ValueError, AssertionError)):
            f(torch.ones(point["batch"], point["seq"], 4))


def network(**options):
    features = nn.Conv2d(3, 16, 3, 2, **options), nn.BatchNorm2d(16, **options), nn.ReLU()
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10, **options)
    return nn.Sequential(nn.Sequential(*features), *head)


def test_costs_and_the_table_by_submodule():
    model, sizes = network(), {"batch": 2, "h": 21, "w": 33}
    report = ag.check(model, "batch 3 h w")
    rows = {row.name: row for row in report.modules}
    assert list(rows) == [name for name, _ in model.named_modules()]
    assert str(rows["0.0"].types) == "(float32[batch 16 (h-1)//2 (w-1)//2],)"
    assert report.parameters == rows[""].parameters == sum(w.numel() for w in model.parameters())
    with FlopCounterMode(display=False) as counter:
        y = model[0][0](torch.ones(2, 3, 21, 33))
    assert rows["0.0"].flops.evaluate(sizes) == counter.get_total_flops() + y.numel()
    assert report.peak_bytes.evaluate(sizes) == 2 * y.nbytes
    assert rows[""].flops == report.flops
    assert "  0 (Conv2d) " in str(report) and "(Conv2d)" in report._repr_html_()
    assert json.loads(report.to_json())["modules"][2]["kind"] == "Conv2d"


def test_equal_layers_are_shown_once():
    text = str(ag.check(nn.Sequential(*(nn.Linear(4, 4) for _ in range(9))), "n 4"))
    assert text.count("(Linear)") == 1 and "9 times" in text


def test_a_failure_names_its_layer():
    (finding,) = ag.check(nn.Sequential(nn.Linear(4, 5), nn.Linear(6, 2)), "n 4").findings
    assert (
        finding.message == "linear takes 6 features, but the input has 5, in Sequential.1 (Linear)"
    )


def test_a_model_on_the_meta_device_in_bfloat16():
    model = nn.TransformerEncoderLayer(2**14, 128, 2**16, device="meta", dtype=torch.bfloat16)
    report = ag.check(model, f"bfloat16[seq batch {2**14}]", independent="batch", grad=True)
    assert report.ok and not report.findings
    assert report.input_bytes.evaluate({"seq": 1, "batch": 1}) == 2 * (report.parameters + 2**14)


def test_the_backward_pass_is_for_the_weights_that_want_one():
    model = nn.Sequential(nn.Linear(64, 64, bias=False), nn.Linear(64, 64, bias=False))
    assert ag.check(model, "1 64", grad=True).flops in range(4 * 64**2 + 3 * 64**2, 10 * 64**2 + 1)
    model[0].requires_grad_(False)
    assert ag.check(model, "8 64", grad=True).flops == 3 * 2 * 8 * 64**2


def test_a_convolution_saves_its_input_and_not_its_windows():
    model = nn.Sequential(*(nn.Conv2d(8, 8, 5, padding=2, bias=False) for _ in range(4)))
    x = torch.ones(64, 8, 32, 32)
    with FlopCounterMode(display=False) as counter:
        model(x[:1]).sum().backward()
    report = ag.check(model, x, grad=True)
    assert 4 * x.nbytes <= report.peak_bytes <= 7 * x.nbytes
    assert report.flops == pytest.approx(64 * counter.get_total_flops(), rel=0.05)


@functools.cache
def cached_scale():
    return torch.arange(4.0)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.lazy, self.seen = nn.BatchNorm1d(4), nn.LazyLinear(2), []
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.seen.append(x)
        self.total = self.total + x.sum(0)
        self.norm.weight.data.mul_(2)
        self.last = F.dropout(self.norm(x)) * cached_scale()
        return self.lazy(self.last)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda x: model(x)])
def test_the_model_is_left_as_it_was(wrap):
    model = Stateful()
    before, random_state = copy.deepcopy(model.norm.state_dict()), torch.get_rng_state()
    assert str(ag.check(wrap(model), "n 4", library="torch").output) == "float32[n 2]"
    torch.testing.assert_close(model.norm.state_dict(), before)
    assert not model.seen and not model.total.any() and not hasattr(model, "last")
    assert model.lazy.has_uninitialized_params() and torch.equal(
        random_state, torch.get_rng_state()
    )
    assert model(torch.ones(3, 4)).shape == (3, 2) and model.lazy.weight.shape == (2, 4)


@pytest.mark.parametrize(
    ("f", "output"),
    [
        (torch.rot90, "float32[d n]"),
        (lambda x: torch.linalg.qr(x)[1], "float32[min(d,n) d]"),
        (lambda x: torch.block_diag(x, x), "float32[2*n 2*d]"),
        (lambda x: torch.fft.ihfft(x), "complex64[n d//2+1]"),
    ],
)
def test_an_unknown_operation_keeps_the_names(f, output):
    report = ag.check(f, "n d", library="torch")
    assert str(report.output).replace("(d+2)//2", "d//2+1") == output
    assert [finding.severity for finding in report.findings] == ["note"]


def test_an_unknown_operation_that_fails_is_an_error():
    (finding,) = ag.check(lambda x: torch.linalg.matrix_exp(x), "3 4", library="torch").findings
    assert finding.severity == "error" and "square" in finding.message


def test_what_needs_data_stops_with_a_note():
    report = ag.check(nn.utils.rnn.pack_padded_sequence, "5 3 4", "int64[3]", library="torch")
    assert not report.complete and {f.severity for f in report.findings} == {"note"}


def test_the_library_is_told_by_a_tensor_or_else_suggested():
    def f(x):
        return torch.softmax(x, 1)

    assert str(ag.check(f, torch.empty(2, 3, device="meta")).output) == "float32[2 3]"
    assert 'library="torch"' in str(ag.check(f, "2 3"))


def test_the_example_that_opens_the_manuals_page(tmp_path, monkeypatch, capsys):
    page = Path(__file__).parents[3].joinpath("docs/dry-runs.md").read_text("utf-8")
    model, call, shown = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:3]
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "model.py").write_text(model)
    exec(compile(model + call, path, "exec"), {"ag": ag, "__name__": "model"})
    assert doctest.OutputChecker().check_output(shown, capsys.readouterr().out, doctest.ELLIPSIS)


ANNOTATED = """
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

def pool(x: Float[Tensor, "batch seq d"]) -> Float[Tensor, "batch d"]:
    return x.mean(dim=2)

class Lookup(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.table, self.out = nn.Embedding(9, width), nn.Linear(width, 2)

    def forward(self, ids: Int[Tensor, "batch seq"], scale=1) -> Float[Tensor, "batch seq 2"]:
        return self.out(self.table(ids)).mul(scale)

def plain(x):
    return x.softmax(0)
"""


def test_the_command(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "torch_model.py").write_text(ANNOTATED)
    assert main(["check", str(path)]) == 1
    out = capsys.readouterr().out
    assert (
        "torch_model.py:7: error: the result is float32[batch seq]" in out and "Lookup: ok" in out
    )
    assert main(["check", f"{path}:Lookup(8)", "--set", "scale=2", "--independent", "batch"]) == 0
    assert main(["check", f"{path}:plain", "n d", "--library", "torch"]) == 0


def test_the_pytest_plugin(pytester):
    pytester.makepyfile(torch_layers=ANNOTATED)
    pytester.runpytest_inprocess("--algrad", "torch_layers.py").assert_outcomes(passed=1, failed=1)
