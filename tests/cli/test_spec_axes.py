"""A spec gives the sweep that the same call in Python does."""

import json
from pathlib import Path

import numpy as np
import pytest

import orderengine as oe
from orderengine import nn
from orderengine.cli import main
from orderengine.cli.spec import read_spec
from sweep_support import DATA, NET, assert_same_results

ARRAYS = 'data.path = "a.npz"\n'


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("a.npz", x=DATA.x, y=DATA.y)
    np.savez("b.npz", x=DATA.x[:9], y=DATA.y[:9])
    Path("book.txt").write_text("abcab " * 9)


def read(text):
    Path("spec.toml").write_text(text)
    return read_spec(Path("spec.toml")).arguments


def test_named_sections_are_axes(capsys):
    oe.save_weights("tuned.safetensors", NET, NET.init(7))
    np.save("weights.npy", np.arange(20) / 10)
    read(
        """init_seeds = 3
        paired = ["seed", "order"]
        example_weights = "weights.npy"
        data = { path = "a.npz", plain = {}, again.scale = false }
        net = { fresh.hidden = [4], tuned.init = "tuned.safetensors" }
        orders.seeds = 3
        [optimizer]
        lr = [0.01, 0.02]
        [optimizer.heavy]
        momentum = 0.5
        [optimizer.adam]
        schedule = { shape = "cosine", warmup = 2 }
        """
    )
    assert main(["sweep", "spec.toml", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["data_sets"]["again"]["classes"] == ["0", "1"]
    rates = [0.01, 0.02]
    expected = oe.sweep(
        {"fresh": oe.MLP([3, 4, 2]), "tuned": NET},
        {"plain": DATA, "again": DATA},
        oe.orders.shuffled(20, seeds=range(3)),
        init_seeds=range(3),
        init={"fresh": None, "tuned": NET.init(7)},
        optimizer={
            "heavy": oe.SGD(rates, momentum=0.5),
            "adam": oe.Adam(rates, schedule=oe.schedules.cosine(warmup=2)),
        },
        example_weights=np.arange(20) / 10,
        paired=("seed", "order"),
    )
    assert_same_results("spec.zarr", expected)
    assert main(["predict", "spec.zarr", "b.npz"]) == 2
    assert "give one of ['plain', 'again']" in capsys.readouterr().err
    assert main(["predict", "spec.zarr", "b.npz", "--data", "again"]) == 0


def test_layers_take_their_sizes_from_those_before():
    net = read(
        ARRAYS
        + """net.layers = [
            { kind = "linear", outputs = 8 }, { kind = "gated", name = "silu" },
            { kind = "residual", layers = [{ kind = "rms_norm" }, { kind = "linear" }, { kind = "dropout", p = 0.1 }] },
            { kind = "linear", bias = false },
        ]"""
    )["net"]
    skip = nn.Residual([nn.RMSNorm(4), nn.Linear(4, 4), nn.Dropout(0.1)])
    assert net == oe.Network([nn.Linear(3, 8), nn.Gated("silu"), skip, nn.Linear(4, 2, bias=False)])


def test_a_transformer_reads_a_book():
    given = read(
        """init_scheme = "gpt2"
        data = { path = "book.txt", context = 4, every_position = true, held_out = 0.2 }
        net = { kind = "transformer", dim = 4, heads = 2, layers = 1, norm = false, tied = true }"""
    )
    assert given["net"] == oe.Transformer(5, 4, dim=4, heads=2, layers=1, norm=None, tied=True)
    assert np.array_equal(given["data"].y[:-1], given["data"].x[1:])
    assert main(["sweep", "spec.toml"]) == 0
    assert oe.sweeps.retrain("spec.zarr").held_out_loss[0, -1] == oe.sweeps.load("spec.zarr").held_out_loss


def test_a_transformer_reads_arrays_of_tokens():
    tokens = np.arange(24).reshape(8, 3) % 7
    np.savez("tokens.npz", x=tokens, y=np.where(tokens == 3, -1, tokens % 5))
    given = read('data.path = "tokens.npz"\nnet = { kind = "transformer", dim = 4, heads = 1, layers = 1 }')
    assert given["net"] == oe.Transformer(7, 3, dim=4, heads=1, layers=1, outputs=5)
    assert main(["sweep", "spec.toml"]) == 0


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('kind = "subsets", keep = 0.5, seeds = 3', oe.orders.subsets(20, keep=0.5, seeds=range(3))),
        ('kind = "leave_out", examples = [-1, [2, 3]], epochs = 2', oe.orders.leave_out(20, [-1, [2, 3]], epochs=2)),
        ('kind = "folds", k = 4, seed = 3, order_seeds = [8]', oe.orders.folds(20, 4, seed=3, order_seeds=8)),
    ],
)
def test_orders_for_retraining(table, expected):
    orders = read(f"{ARRAYS}net.hidden = []\norders = {{ {table} }}")["orders"]
    assert np.array_equal(orders.to_array(), expected.to_array())


def test_the_command_grows_a_store(capsys):
    read(ARRAYS + "init_seeds = 2\nnet.hidden = [2]")
    assert main(["sweep", "spec.toml"]) == 0
    more = read(ARRAYS + "init_seeds = 5\nnet.small.hidden = [2]\nnet.large.hidden = [9]")
    assert main(["sweep", "spec.toml"]) == 2
    assert "add --grow" in capsys.readouterr().err
    assert main(["sweep", "spec.toml", "--grow"]) == 0
    assert_same_results("spec.zarr", oe.sweep(**more))
    assert main(["predict", "spec.zarr", "b.npz"]) == 0
