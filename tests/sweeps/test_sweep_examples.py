"""What a sweep keeps for each example, against `train` and the queries."""

import numpy as np
import pytest
import xarray as xr

import orderengine as oe
from orderengine.sweeps import Keep
from sweep_support import DATA, HELD_OUT, NET, SEQUENCES, arguments, small_sweep, transformer_arguments

SUBSETS = oe.orders.subsets(20, keep=0.5, seeds=range(7), epochs=2)
KEEP = Keep(predictions=HELD_OUT, example_losses=DATA[:9], membership=True)


@pytest.mark.parametrize("shard_runs", [1, 5, None])
def test_each_cell_has_its_runs_outputs_losses_and_examples(shard_runs):
    results = small_sweep(orders=SUBSETS, keep=KEEP, shard_runs=shard_runs, optimizer=oe.SGD([0.05, 3]), batch_size=1)
    assert 0 < (results["diverged_at"] >= 0).mean() < 1
    for lr in (0.05, 3):
        weights = oe.train(NET, DATA, SUBSETS, init=NET.init(2), optimizer=oe.SGD(lr)).weights
        cells = results.sel(lr=lr, seed=2)
        np.testing.assert_array_equal(cells["predictions"], oe.predict(NET, weights, HELD_OUT), strict=True)
        np.testing.assert_array_equal(cells["example_losses"], oe.evaluate(NET, weights, DATA[:9], each=True).loss)
        assert cells["membership"].values.tolist() == [np.isin(range(20), row).tolist() for row in SUBSETS.to_array(1)]


def test_a_transformer_predicts_at_each_position_and_one_run_has_no_axes():
    keep = Keep(predictions=SEQUENCES, membership=True)
    results = oe.sweep(**transformer_arguments() | {"keep": keep, "init_seeds": 0, "orders": [[0, 3]]})
    assert dict(results["predictions"].sizes) == {"predicted_example": 10, "position": 3, "output": 5}
    assert np.flatnonzero(results["membership"]).tolist() == [0, 3]


def test_a_store_resumes_exports_and_refuses_other_examples(tmp_path):
    settings = {"orders": SUBSETS, "keep": KEEP, "shard_runs": 7, "out": tmp_path / "store"}
    whole = small_sweep(**settings).load()
    next(path for path in (tmp_path / "store/membership/c").rglob("*") if path.is_file()).unlink()
    assert not oe.sweeps.status(tmp_path / "store").complete
    xr.testing.assert_identical(small_sweep(**settings), whole)
    oe.sweeps.export(tmp_path / "store", tmp_path / "runs.csv")
    assert len((tmp_path / "runs.csv").read_text().splitlines()) == 1 + whole["finished"].size
    with pytest.raises(ValueError, match=r"keep\.example_losses\.x is"):
        small_sweep(**settings | {"keep": Keep(predictions=HELD_OUT, example_losses=DATA[1:10], membership=True)})


def test_what_is_kept_counts_against_memory():
    large = oe.Dataset(np.zeros((10**5, 3)), np.zeros(10**5, int))
    plain, keeping = (oe.sweeps.estimate(**arguments(keep=keep)) for keep in (Keep(), Keep(predictions=large)))
    assert keeping.disk_bytes - plain.disk_bytes == plain.runs * 8 * 10**5
    with pytest.raises(MemoryError, match="a shard of one run needs"):
        small_sweep(keep=Keep(predictions=large), memory="1 MiB")


def test_a_function_may_use_these_names_unless_they_are_kept():
    assert small_sweep(keep=Keep(function=lambda _: {"predictions": 1}))["predictions"].min() == 1
    with pytest.raises(ValueError, match="'output', but the sweep uses that"):
        small_sweep(keep=Keep(function=lambda _: {"output": 1}, predictions=DATA))


@pytest.mark.parametrize("name", ["predictions", "example_losses"])
def test_data_that_does_not_fit_is_refused_by_name(name):
    with pytest.raises(TypeError, match=f"{name} must be an orderengine.Dataset"):
        Keep(**{name: True})
    with pytest.raises(ValueError, match=name):
        small_sweep(keep=Keep(**{name: oe.Dataset(np.zeros((2, 4)), [0, 1])}))


@pytest.mark.parametrize(
    "options", [{"record_every": 3, "snapshot_at": [1, 7]}, {"record_at": [9], "snapshot_every": 4}]
)
def test_retrain_takes_records_and_snapshots(tmp_path, options):
    oe.sweep(NET, DATA, SUBSETS, optimizer=oe.SGD(0.05), out=tmp_path / "plain")
    again = oe.sweeps.retrain(tmp_path / "plain", DATA, order=3, **options)
    direct = oe.train(NET, DATA, SUBSETS[3], init=NET.init(0), optimizer=oe.SGD(0.05), **options)
    for name in ("loss", "snapshots", "weights"):
        np.testing.assert_array_equal(getattr(again, name), getattr(direct, name), strict=True)
    oe.sweep(NET, DATA, SUBSETS, optimizer=oe.SGD(0.05), stop_at_loss=0.1, out=tmp_path / "stopping")
    with pytest.raises(ValueError, match="would change where they stop"):
        oe.sweeps.retrain(tmp_path / "stopping", DATA, order=3, **options)
