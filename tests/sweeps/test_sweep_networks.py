"""Sweeps of networks other than an MLP, and the stores of format version 2 that hold them."""

import zipfile

import numpy as np
import pytest

import orderengine as oe
from orderengine import nn
from orderengine.sweeps import metadata
from support import FIXTURES, assert_same_bits
from sweep_support import (
    DATA,
    NET,
    ORDERS,
    SEQUENCES,
    TRANSFORMER,
    assert_same_results,
    transformer_arguments,
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("transformer")
    oe.sweep(**transformer_arguments(), shard_runs=4, out=path)
    return path


def test_a_cell_is_the_run_of_its_seed_with_that_seeds_masks(store):
    results, arguments = oe.sweeps.load(store), transformer_arguments()
    for seed in (5, 2):
        start, same = TRANSFORMER.init(seed, "gpt2"), {name: arguments[name] for name in ("optimizer", "batch_size")}
        runs = oe.train(TRANSFORMER, SEQUENCES, arguments["orders"], init=start, dropout_seeds=seed, **same)
        own, scores = results.sel(seed=seed), oe.evaluate(TRANSFORMER, runs.weights, arguments["held_out"])
        assert_same_bits(own.deltas.values, runs.deltas)
        assert_same_bits(own.held_out_accuracy.values, scores.accuracy)
        assert_same_bits(own.largest.values, np.abs(runs.deltas).max(axis=1).astype(float))
        assert_same_bits(oe.sweeps.retrain(store, SEQUENCES, seed=seed, order=2).deltas[0], runs.deltas[2])
    best = results.deltas.sel(seed=results.best_seed, order=results.best_order)
    assert_same_bits(results.best_deltas.values, best.values)


def test_an_estimate():
    cost = oe.sweeps.estimate(**transformer_arguments())
    assert (cost.axes, cost.shards) == ({"seed": 2, "order": 3}, 1)
    assert cost.disk_bytes > 6 * 4 * TRANSFORMER.n_params


def test_a_store_of_format_version_2_opens(store, tmp_path):
    zipfile.ZipFile(FIXTURES / "sweep-v2.zip").extractall(tmp_path)
    stored = oe.sweeps.load(tmp_path).load()
    assert stored.attrs == oe.sweeps.load(store).attrs
    assert stored.attrs["format_version"] == 2
    assert_same_bits(oe.sweeps.retrain(tmp_path, SEQUENCES, seed=2, order=1).deltas[0], stored.deltas[1, 1].values)
    (tmp_path / "finished/c/0/0").unlink()
    assert_same_results(oe.sweep(**transformer_arguments(), out=tmp_path), store)


def test_a_release_that_reads_version_1_is_told_to_upgrade(store, monkeypatch):
    monkeypatch.setattr(metadata, "FORMAT_VERSION", 1)
    with pytest.raises(ValueError, match=r"format version 2.*upgrade"):
        oe.sweeps.load(store)


@pytest.mark.parametrize(("scheme", "version"), [("pytorch", 1), ("he", 2)])
def test_an_mlp_needs_version_2_only_for_another_scheme(scheme, version, tmp_path):
    settings = {"optimizer": oe.SGD(0.01), "init_seeds": 4, "out": tmp_path}
    assert oe.sweep(NET, DATA, ORDERS, init_scheme=scheme, **settings).attrs["format_version"] == version
    run = oe.train(NET, DATA, ORDERS[3], init=NET.init(4, scheme), optimizer=oe.SGD(0.01))
    assert_same_bits(oe.sweeps.retrain(tmp_path, DATA, order=3).weights, run.weights)
    with pytest.raises(ValueError, match=f'init_scheme is "{scheme}" there, but "xavier" here'):
        oe.sweep(NET, DATA, ORDERS, init_scheme="xavier", **settings)


def test_a_network_is_rebuilt_and_another_is_refused_by_its_layer(tmp_path):
    def network(p):
        return oe.Network([nn.Linear(3, 4), nn.Residual([nn.LayerNorm(4), nn.Dropout(p)]), nn.Linear(4, 2)])

    settings = {"optimizer": oe.SGD(0.01), "init_seeds": 2**64 - 1, "out": tmp_path}
    results = oe.sweep(network(0.1), DATA, ORDERS, **settings)
    assert oe.sweeps.retrain(tmp_path, DATA, order=3).loss[0, -1] == results.final_loss[3]
    with pytest.raises(ValueError, match=r"net.layers\[1\].layers\[1\].p is 0.1 there, but 0.2 here; restore"):
        oe.sweep(network(0.2), DATA, ORDERS, **settings)


def test_an_unknown_scheme_leaves_no_store(tmp_path):
    with pytest.raises(ValueError, match="glorot"):
        oe.sweep(**transformer_arguments() | {"init_scheme": "glorot"}, out=tmp_path / "runs")
    assert not list(tmp_path.iterdir())
