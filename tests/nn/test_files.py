"""Weight files: what survives them, and what they refuse."""

import json
import os
import signal
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import algrad as ag
from algrad import nn

GRID = np.arange(24.0).reshape(4, 6)
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "poids d'été.safetensors"


def network(seed=0, hidden=3):
    rng = np.random.default_rng(seed)
    return nn.Sequential(nn.Linear(2, hidden, rng=rng), np.tanh, nn.BatchNorm(hidden))


LAYOUTS = {
    "transposed": GRID.T,
    "strided": GRID[::2, ::-3],
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "0-d": np.array(2.5),
    "empty": np.zeros((0, 3)),
    "special": np.array([np.nan, -np.inf, -0.0]),
    **{code: GRID.astype(code) for code in "?bhilBHILefF"},
}


def test_arrays_come_back_unchanged_for_us_and_for_others(path):
    nn.save(path, LAYOUTS)
    ours = nn.load(path, {name: np.zeros(x.shape) for name, x in LAYOUTS.items()})
    for name, x in LAYOUTS.items():
        assert_array_equal(ours[name], x, strict=True)
        assert_array_equal(load_file(path)[name], x, strict=True)
        assert ours[name].flags.writeable


def test_big_endian_arrays_keep_their_values(path):
    nn.save(path, GRID.astype(">f8").T)
    assert_array_equal(nn.load(path, GRID.T), GRID.T)


def test_keys_are_readable_and_the_version_is_recorded(path):
    class Run(NamedTuple):
        model: object
        state: object

    model = nn.Sequential(nn.Frozen(network()[0]), network()[2])
    nn.save(path, Run(model, nn.SGD(1, momentum=0.5).init(model)))
    with safe_open(path, "np") as file:
        assert file.metadata() == {"algrad.format": "1"}
        assert set(file.keys()) == {
            *("model.0.weight", "model.0.bias", "model.1.weight", "model.1.bias"),
            *("model.1.running_mean", "model.1.running_var"),
            *("state.step", "state.velocity.1.weight", "state.velocity.1.bias"),
        }


def test_numbers_and_tensors_keep_their_kind(path):
    nn.save(path, [7, 0.5, True, ag.tensor(GRID, requires_grad=True), "old"])
    *numbers, w, text = nn.load(path, [0, 0.0, False, ag.zeros((4, 6), requires_grad=True), "new"])
    assert list(map(repr, numbers)) == ["7", "0.5", "True"] and text == "new"
    assert w.requires_grad and np.array_equal(w.data, GRID)


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_a_generator_carries_on_where_it_was(path, bits):
    rng, like = np.random.Generator(bits(1)), np.random.Generator(bits(2))
    rng.random(3, np.float32)
    nn.save(path, {"rng": rng})
    assert_array_equal(nn.load(path, {"rng": like})["rng"].random(4), rng.random(4))
    assert like.random() == np.random.Generator(bits(2)).random()


def test_a_version_1_file_still_loads():
    like = {"model": network(), "epoch": 0, "rng": np.random.default_rng()}
    like["state"] = nn.Adam().init(like["model"])
    run = nn.load(Path(__file__).with_name("version-1.safetensors"), like)
    assert_array_equal(run["model"][0].weight, np.float32([[0, 1], [2, 3], [4, 5]]), strict=True)
    assert_array_equal(run["model"][2].running_var.value, [1, 1, 1])
    assert run["epoch"] == 3 and run["state"]["step"] == 12
    assert run["rng"].random() == np.random.default_rng(2024).random()


def test_another_librarys_file_loads_and_extra_keys_can_be_ignored(path):
    save_file(
        {"0.weight": GRID, "0.bias": GRID[:, 0].copy(), "0.mask": GRID}, path, {"format": "pt"}
    )
    like = nn.Sequential(nn.Linear(6, 4, rng=np.random.default_rng(0)))
    assert_array_equal(nn.load(path, like, ignore="*.mask")(np.ones(6)), GRID.sum(1) + GRID[:, 0])
    with pytest.raises(ValueError, match=r"extra '0\.mask'"):
        nn.load(path, like)


def test_a_missing_key_and_a_wrong_shape_are_named(path):
    nn.save(path, network())
    with pytest.raises(ValueError, match=r"lacks '3\.bias', '3\.weight'"):
        nn.load(path, nn.Sequential(*network(), nn.LayerNorm(3)), ignore="*")
    with pytest.raises(ValueError, match=r"'0\.weight' has the shape \(3, 2\), but \(5, 2\)"):
        nn.load(path, network(hidden=5))


def test_a_file_cut_anywhere_is_refused_by_name(path):
    nn.save(path, network())
    whole = path.read_bytes()
    for length in (0, 5, 8, 50, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"poids d'été\.safetensors is truncated"):
            nn.load(path, network())


def test_a_later_version_is_refused(path):
    save_file({"value": GRID}, path, {"algrad.format": "2"})
    with pytest.raises(ValueError, match="version '2'"):
        nn.load(path, GRID)


def test_a_dtype_that_numpy_lacks_is_refused_by_name(path):
    header = json.dumps({"w": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [0, 2]}}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + b"\x80\x3f")
    with pytest.raises(ValueError, match="'w' has the dtype F8_E4M3"):
        nn.load(path, {"w": np.zeros(2)})


def test_bfloat16_is_widened_exactly(path):
    entries = {
        "first": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]},
        "w": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [4, 16]},
        "scalar": {"dtype": "BF16", "shape": [], "data_offsets": [16, 18]},
        "empty": {"dtype": "BF16", "shape": [0], "data_offsets": [18, 18]},
    }
    header = json.dumps(entries).encode()
    body = struct.pack("<f7H", 5, 0x3F80, 0xC049, 0x7F80, 0x7FC0, 0x0001, 0x7F7F, 0x3F00)
    path.write_bytes(struct.pack("<Q", len(header)) + header + body)
    found = nn.load(path, {"first": 0.0, "w": GRID[:2, :3], "scalar": 0.0, "empty": np.zeros(0)})
    expected = np.float32([[1, -3.140625, np.inf], [np.nan, 2.0**-133, 255 * 2.0**120]])
    np.testing.assert_array_equal(found["w"], expected, strict=True)
    assert (found["first"], found["scalar"], found["empty"].shape) == (5, 0.5, (0,))
    assert found["w"].flags.writeable


@pytest.mark.parametrize("keys", [("head", "table"), ("head",), ("table",)])
def test_a_tied_weight_loads_under_either_name(path, keys):
    save_file({"head": GRID}, path, {"table": "head", "format": "pt"})
    found = nn.load(path, dict.fromkeys(keys, 0 * GRID))
    assert [x.tolist() for x in found.values()] == [GRID.tolist()] * len(keys)


def test_metadata_that_names_no_array_is_no_tie(path):
    save_file({"head": GRID}, path, {"table": "a remark"})
    with pytest.raises(ValueError, match="lacks 'table'"):
        nn.load(path, {"head": GRID, "table": GRID})


def test_a_tensor_that_is_used_twice_stays_one_unless_the_file_differs(path):
    shared = ag.tensor(0 * GRID, requires_grad=True)
    nn.save(path, [GRID, GRID, -GRID])
    a, b, c = nn.load(path, [shared] * 3)
    assert a is b and a.tolist() == GRID.tolist() and c.tolist() == (-GRID).tolist()


@pytest.mark.torch
def test_pytorchs_tied_bfloat16_model_loads(path):
    import torch
    from safetensors.torch import save_model

    theirs = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5)).bfloat16()
    theirs[1].weight = theirs[0].weight
    save_model(theirs, path)
    rng, tokens = np.random.default_rng(0), np.array([4, 0, 2])
    ours = nn.load(path, nn.Sequential(nn.Embedding(5, 3, rng=rng), nn.Linear(3, 5, rng=rng)))
    expected = theirs.float()(torch.asarray(tokens)).numpy(force=True)
    np.testing.assert_allclose(ours(tokens), expected, atol=1e-6, strict=True)


@pytest.mark.torch
def test_pytorchs_tensors_are_saved_as_they_read(path):
    import torch

    z = torch.tensor([1 + 2j, 3 + 4j])
    w = torch.nn.Parameter(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
    tensors = [z.conj().imag, z.conj(), w, w.T * 2, w[0].expand(2, 2), w.sum()]
    nn.save(path, tensors)
    found = nn.load(path, [np.zeros(x.shape) for x in tensors])
    expected = [[-2, -4], [1 - 2j, 3 - 4j], [[1, 2], [3, 4]], [[2, 6], [4, 8]], [[1, 2]] * 2, 10]
    assert [x.tolist() for x in found] == expected


@pytest.mark.torch
@pytest.mark.parametrize("as_zip", [True, False])
def test_a_file_from_torch_save_is_recognised_and_the_advice_works(path, as_zip):
    import torch

    old = path.with_name("model.pt")
    torch.save(torch.nn.LayerNorm(2).state_dict(), old, _use_new_zipfile_serialization=as_zip)
    with pytest.raises(ValueError, match=r"model\.pt was written by torch\.save"):
        nn.load(old, nn.LayerNorm(2))
    nn.save(path, torch.load(old, weights_only=True))
    assert nn.load(path, nn.LayerNorm(2)).weight.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({"w": np.zeros(1, complex)}, "'w'.*complex128"),
        ({"w": np.array(["a"])}, "'w'.*str"),
        ({"w": np.array([None])}, "'w'.*object"),
        ({"w": 2**70}, "'w'.*object"),
        ({"w": np.ma.array([1.0])}, "'w'.*mask"),
        ({"a.b": GRID, "a": {"b": GRID}}, r"both be named 'a\.b'"),
        ({"__metadata__": GRID}, "__metadata__"),
        (object(), "nothing to save"),
    ],
)
def test_what_cannot_be_stored_is_refused_and_the_old_file_stays(path, tree, message):
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match=message):
        nn.save(path, tree)
    assert path.read_bytes() == b"old"


@posix
def test_a_write_that_runs_out_of_room_leaves_the_old_file_whole(path):
    import resource

    nn.save(path, GRID)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="unchanged"):
            nn.save(path, np.zeros(2**18))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert_array_equal(nn.load(path, GRID), GRID)
    assert list(path.parent.iterdir()) == [path]


def test_the_new_file_is_synced_before_it_takes_the_name(path, monkeypatch):
    def interrupt(descriptor):
        assert os.fstat(descriptor).st_size > GRID.nbytes
        raise KeyboardInterrupt

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        nn.save(path, GRID)
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]


@posix
def test_saving_keeps_permissions_and_links(path, tmp_path):
    link, ordinary = tmp_path / "latest", tmp_path / "ordinary"
    ordinary.touch()
    nn.save(path, GRID)
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    nn.save(link, -GRID)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert_array_equal(nn.load(path, GRID), -GRID)


def test_paths_that_cannot_be_used_give_pythons_errors(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        nn.load(tmp_path / "nowhere", GRID)
    with pytest.raises(FileNotFoundError, match=r"w\.safetensors"):
        nn.save(tmp_path / "nowhere" / "w.safetensors", GRID)
    with pytest.raises(OSError, match="Not a regular file"):
        nn.save(tmp_path, GRID)


def test_swapped_arguments_are_named(tmp_path):
    for function in nn.save, nn.load:
        with pytest.raises(TypeError, match="the path comes first"):
            function({"w": GRID}, tmp_path / "w.safetensors")


def test_a_random_state_is_refused_rather_than_left_out(tmp_path):
    with pytest.raises(TypeError, match="RandomState at 'rng'"):
        nn.save(tmp_path / "w.safetensors", {"w": GRID, "rng": np.random.RandomState(0)})
