"""Weights go to a file and back with equal bits, and a spoiled file is refused."""

import json
import os
import struct
import zlib

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

import orderengine as oe
from support import FIXTURES, run_python

FIXTURE = FIXTURES / "weights-v1.safetensors"
KEY = "orderengine.weights"
NET = oe.MLP([4, 3, 2], activation="tanh", loss="mse", embedding=(5, 2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my wéights.safetensors"


SAVED = {
    "embedding": NET,
    "bare": oe.MLP([3, 1], bias=False, activation="square"),
    "a vector first": oe.Network([oe.nn.LayerNorm(3, eps=1e-3), oe.nn.Linear(3, 1)], loss="mse"),
    "transformer": oe.Transformer(5, 3, dim=4, heads=2, layers=2, tied=True, dropout=0.1),
}


@pytest.mark.parametrize("net", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("dtype", ["<f4", "<f8", ">f8"])
@pytest.mark.parametrize("seeds", [0, [0], [0, 1, 2]], ids=str)
def test_a_file_keeps_every_bit(path, net, dtype, seeds):
    weights = np.asfortranarray(net.init(seeds).astype(dtype))[..., ::-1]
    weights[..., :2] = np.nan, -0.0
    oe.save_weights(path, net, weights)
    net_again, again = oe.load_weights(os.fsencode(path))
    assert (repr(net_again), again.shape, again.flags.writeable) == (repr(net), weights.shape, True)
    assert (again.itemsize, again.astype(dtype).tobytes()) == (weights.itemsize, weights.tobytes())


def test_the_stored_file_of_version_1(path):
    net, weights = oe.load_weights(FIXTURE)
    assert (net, weights.dtype) == (NET, np.float32)
    assert weights.tolist() == (np.arange(66).reshape(2, 33) / 8 - 4).tolist()
    oe.save_weights(path, net, weights)
    assert path.read_bytes() == FIXTURE.read_bytes()


def parts_of(path):
    """A file read by the format's definition alone."""
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    entries = json.loads(content[8:start])
    header = json.loads(entries.pop("__metadata__")[KEY])
    return header, {
        name: (entry["dtype"], entry["shape"], content[start:][slice(*entry["data_offsets"])])
        for name, entry in entries.items()
    }


def test_the_format_is_as_documented():
    header, tensors = parts_of(FIXTURE)
    assert header == {
        "version": 1,
        "net": {"widths": [4, 3, 2], "activation": "tanh", "loss": "mse", "bias": True, "embedding": [5, 2]},
        "crc32": zlib.crc32(struct.pack("<66f", *(k / 8 - 4 for k in range(66)))),
    }
    assert tensors.keys() == NET.shapes.keys()
    assert tensors["layers.1.bias"] == ("F32", [2, 2], struct.pack("<4f", -0.125, 0, 4, 4.125))


def test_the_stored_file_of_version_2(path):
    stored = FIXTURES / "weights-v2.safetensors"
    header, tensors = parts_of(stored)
    attention = [
        {"kind": "layer_norm", "width": 2, "eps": 1e-5, "bias": True},
        {"kind": "attention", "dim": 2, "heads": 1, "causal": True, "bias": True, "dropout": 0},
        {"kind": "dropout", "p": 0.25},
    ]
    mixer = [
        {"kind": "rms_norm", "width": 2, "eps": 1e-6},
        {"kind": "linear", "inputs": 2, "outputs": 2, "bias": False},
        {"kind": "activation", "name": "silu"},
    ]
    layers = [
        {"kind": "embedding", "vocabulary": 3, "dim": 2},
        {"kind": "positions", "context": 2, "dim": 2},
        {"kind": "residual", "layers": attention},
        {"kind": "residual", "layers": mixer},
        {"kind": "tied_head", "bias": False},
    ]
    assert header == {
        "version": 2,
        "net": {"layers": layers, "loss": "cross_entropy"},
        "crc32": zlib.crc32(struct.pack("<88f", *(k / 8 - 4 for k in range(88)))),
    }
    assert tensors["2.0.layer_norm.bias"] == ("F32", [2, 2], struct.pack("<4f", -2.5, -2.375, 3, 3.125))
    net, weights = oe.load_weights(stored)
    assert weights.tolist() == (np.arange(88).reshape(2, 44) / 8 - 4).tolist()
    oe.save_weights(path, net, weights)
    assert path.read_bytes() == stored.read_bytes()


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ({"kind": "convolution"}, "'convolution', which this release lacks; upgrade"),
        ({"kind": "positions", "context": 2}, "dim"),
        ({"kind": "positions", "context": 2, "dim": 3}, "layers[1] (positions)"),
        ({"kind": "positions", "context": 9, "dim": 2}, "needs F32 (2, 9, 2)"),
        ("positions", "corrupt metadata"),
    ],
)
def test_a_file_with_a_wrong_layer(path, layer, cause):
    stored = FIXTURES / "weights-v2.safetensors"
    header = parts_of(stored)[0]
    header["net"]["layers"][1] = layer
    safetensors.numpy.save_file(safetensors.numpy.load_file(stored), path, {KEY: json.dumps(header)})
    assert cause in refusal_of(path)


def test_pytorch_reads_the_file(path):
    oe.save_weights(path, NET, NET.init(0))
    module = nn.ModuleDict({"embedding": nn.Embedding(5, 2), "layers": nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 2))})
    module.load_state_dict(safetensors.torch.load_file(path))
    assert parameters_to_vector(module.parameters()).tolist() == NET.init(0).tolist()


def test_a_file_gets_the_usual_permissions(path):
    oe.save_weights(path, NET, NET.init(0))
    path.with_name("usual").touch()
    assert path.stat().st_mode == path.with_name("usual").stat().st_mode


def test_a_failed_save_keeps_the_old_file(path):
    oe.save_weights(path, NET, NET.init(0))
    for wrong in (np.zeros(32), np.zeros((0, 33)), np.zeros((2, 2, 33))):
        with pytest.raises(ValueError, match="weights has shape"):
            oe.save_weights(path, NET, wrong)
    script = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            oe.save_weights({str(path)!r}, oe.MLP([99, 99]), [0.0] * 9900)
        except OSError as error:
            print(error)
    """
    assert path.name in run_python(script).stdout
    assert list(path.parent.iterdir()) == [path]
    assert oe.load_weights(path)[1].tolist() == NET.init(0).tolist()


@pytest.mark.parametrize(("name", "error"), [("absent/file", FileNotFoundError), ("folder", IsADirectoryError)])
def test_a_wrong_path_is_named(tmp_path, name, error):
    (tmp_path / "folder").mkdir()
    for call in (oe.load_weights, lambda path: oe.save_weights(path, NET, NET.init(0))):
        with pytest.raises(error) as caught:
            call(tmp_path / name)
        assert caught.value.filename == str(tmp_path / name)


def refusal_of(path):
    with pytest.raises(ValueError, match=path.name) as caught:
        oe.load_weights(path)
    return str(caught.value)


SPOILED = {
    "version 3, but this release reads up to 2": lambda h, t: (h.clear(), h.update(version=3)),
    "version must be an integer": lambda h, t: h.update(version="1"),
    "'activation' is missing": lambda h, t: h["net"].pop("activation"),
    "swish": lambda h, t: h["net"].update(activation="swish"),
    "corrupt metadata": lambda h, t: h.update(net=[]),
    "needs F32 (2, 30000, 4)": lambda h, t: h["net"].update(widths=[4, 30000, 2]),
    "'layers.0.bias' is missing": lambda h, t: t.pop("layers.0.bias"),
    "'extra' is no part": lambda h, t: t.update(extra=np.ones(1)),
    "'layers.1.bias' is F64": lambda h, t: t.update({"layers.1.bias": np.ones((2, 2))}),
    "'layers.1.bias' is F32 (1, 2)": lambda h, t: t.update({"layers.1.bias": np.ones((1, 2), np.float32)}),
    "holds F16": lambda h, t: t.update({name: part.astype(np.float16) for name, part in t.items()}),
    "shape (0,)": lambda h, t: t.update({name: part[:0] for name, part in t.items()}),
    "shape (1, 2)": lambda h, t: t.update({name: part[None] for name, part in t.items()}),
    "checksum": lambda h, t: t.update({"layers.1.bias": np.ones((2, 2), np.float32)}),
}


@pytest.mark.parametrize("cause", SPOILED)
def test_an_inconsistent_or_newer_file(path, cause):
    header, tensors = parts_of(FIXTURE)[0], safetensors.numpy.load_file(FIXTURE)
    SPOILED[cause](header, tensors)
    safetensors.numpy.save_file(tensors, path, {KEY: json.dumps(header)})
    assert cause in refusal_of(path)


def test_foreign_files(path):
    safetensors.torch.save_file(nn.Linear(2, 2).state_dict(), path)
    assert "from_torch" in refusal_of(path)
    torch.save(nn.Linear(2, 2).state_dict(), path)
    assert "not a safetensors file" in refusal_of(path)
    safetensors.numpy.save_file({"a": np.ones(1)}, path, {KEY: "[" * 100_000})
    assert "corrupt metadata" in refusal_of(path)


def test_a_file_cut_off_anywhere(path):
    content = FIXTURE.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        assert "truncated" in refusal_of(path)


def test_a_state_file_is_sent_to_its_own_reader(path):
    oe.Ensemble(NET, init=NET.init(0), optimizer=oe.SGD()).state.save(path)
    assert "State.load" in refusal_of(path)


def test_a_mutated_file_is_refused_or_means_the_same(path):
    content, random = np.frombuffer(FIXTURE.read_bytes(), np.uint8), np.random.default_rng(0)
    net, weights = oe.load_weights(FIXTURE)
    syntax, refusals = np.frombuffer(b'0123456789 -.e,:"[]{}\\', np.uint8), []
    for trial in range(3000):
        mutated, places = content.copy(), random.integers(len(content), size=random.integers(1, 4))
        mutated[places] = random.choice(syntax if trial % 2 else 256, len(places))
        path.write_bytes(mutated.tobytes())
        try:
            net_again, again = oe.load_weights(path)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert (net_again, again.tobytes()) == (net, weights.tobytes())
    assert all(path.name in refusal for refusal in refusals)
    for cause in ("not a safetensors", "not written by", "corrupt metadata", "inconsistent", "checksum"):
        assert any(cause in refusal for refusal in refusals)
