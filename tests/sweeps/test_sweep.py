"""What a sweep computes, against `train` and NumPy."""

import itertools
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial.distance import pdist

import orderengine as oe
from orderengine.sweeps import Keep
from support import FIXTURES, assert_same_bits, random_data
from sweep_support import DATA, EVERYTHING, HELD_OUT, NET, ORDERS, arguments, assert_same_results, small_sweep


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("a folder") / "sweep.zarr"
    small_sweep(out=path)
    return path


@pytest.fixture(scope="module")
def results(store):
    return xr.open_zarr(store, chunks=None).load()


def test_every_cell_is_what_train_gives(results):
    assert results.delta_norm.dims == ("batch_size", "lr", "seed", "order")
    assert results.finished.all()
    for size, lr, seed in itertools.product([1, 3], [0.05, 0.3], [5, 2, 9]):
        cells = results.sel(batch_size=size, lr=lr, seed=seed)
        ends = {1: [13, 26, 40], 3: [4, 9, 14]}[size]
        settings = {"optimizer": oe.SGD(lr), "batch_size": size, "held_out": HELD_OUT, "record_at": ends}
        alone = oe.train(NET, DATA, ORDERS, init=NET.init(seed), **settings)
        assert cells.step.values.tolist() == ends
        assert_same_bits(cells.deltas.values, alone.deltas)
        assert_same_bits(cells.diverged_at.values, alone.diverged_at)
        assert_same_bits(cells.loss_curve.values, alone.loss)
        assert_same_bits(cells.held_out_accuracy_curve.values, alone.held_out_accuracy)
        np.testing.assert_array_equal(cells.held_out_loss, alone.held_out_loss[:, -1])
        np.testing.assert_array_equal(cells.final_loss, np.where(alone.diverged_at < 0, alone.loss[:, -1], np.nan))
        np.testing.assert_allclose(cells.delta_norm, np.linalg.norm(alone.deltas.astype(float), axis=1), rtol=1e-14)
        np.testing.assert_array_equal(cells.largest, np.abs(alone.deltas).max(axis=1))
        np.testing.assert_array_equal(cells.ends, alone.weights[:, [0, -1]])


def test_the_mean_and_variance_leave_out_diverged_runs(results):
    healthy = (results.diverged_at < 0).sum("order")
    assert ((healthy > 0) & (healthy < 11)).any()
    np.testing.assert_array_equal(results.delta_count, healthy)
    deltas = np.ma.masked_invalid(results.deltas.values.astype(float))
    np.testing.assert_allclose(results.delta_mean, deltas.mean(axis=3).filled(np.nan), rtol=1e-9)
    np.testing.assert_allclose(results.delta_variance, deltas.var(axis=3).filled(np.nan), rtol=1e-9)


@pytest.mark.parametrize(("rank_by", "sign"), [("held_out_loss", 1), ("held_out_accuracy", -1), ("delta_norm", 1)])
def test_the_best_and_worst_runs(rank_by, sign):
    found = small_sweep(keep=Keep(deltas=True, extremes=4, rank_by=rank_by), shard_runs=25)
    scores = found[rank_by].values.ravel()
    for end, direction in (("best", sign), ("worst", -sign)):
        expected = np.argsort(direction * scores, kind="stable")[:4]
        cell = {axis: found[f"{end}_{axis}"] for axis in found.finished.dims}
        numbers = found.finished.copy(data=np.arange(scores.size).reshape(found.finished.shape))
        assert numbers.sel(cell).values.tolist() == expected.tolist()
        np.testing.assert_array_equal(found[f"{end}_score"], scores[expected])
        np.testing.assert_array_equal(found[f"{end}_deltas"], found.deltas.sel(cell))


def test_the_best_run_trains_again(results, store):
    best = {axis: results[f"best_{axis}"][0] for axis in results.finished.dims}
    again = oe.sweeps.retrain(store, DATA, held_out=HELD_OUT, **best | {"lr": np.float32(best["lr"])})
    assert again.held_out_loss[0, -1] == results.best_score[0]


def test_a_cell_does_not_depend_on_the_other_batch_sizes():
    keep = Keep(curves=True, function=lambda run: run.loss)
    together = small_sweep(batch_size=[1, 20], keep=keep)
    for size, records in ((1, 10), (20, 2)):
        alone, part = small_sweep(batch_size=size, keep=keep), together.sel(batch_size=size)
        np.testing.assert_array_equal(part.final_loss, alone.final_loss)
        np.testing.assert_array_equal(part.loss_curve[..., -records:], alone.loss_curve)
    assert part.step.values.tolist() == [0] * 8 + [1, 2]
    assert part.loss_curve[..., :8].isnull().all()
    np.testing.assert_array_equal(together.value, together.loss_curve)


@pytest.mark.parametrize("call", [oe.sweep, oe.sweeps.estimate])
def test_a_schedule_that_larger_batches_cut_short_is_warned_of(call):
    falling = oe.SGD(0.05, schedule=np.linspace(1, 0, 20))
    message = "schedule .* batch_size 20 stops after 2 of the 20 that batch_size 2 reads"
    with pytest.warns(UserWarning, match=message) as heard:
        call(NET, DATA, ORDERS, optimizer=falling, batch_size=[2, 20])
    assert [warning.filename for warning in heard] == [__file__]


@pytest.mark.parametrize(("schedule", "sizes"), [([0.5] + [1] * 19, [2, 20]), (np.linspace(1, 0, 4), [10, 11])])
def test_a_schedule_whose_changes_all_runs_read_is_fine(schedule, sizes):
    with warnings.catch_warnings(action="error"):
        oe.sweeps.estimate(NET, DATA, ORDERS, optimizer=oe.SGD(0.05, schedule=schedule), batch_size=sizes)


def test_held_out_columns_are_matched_by_name(results, store):
    data = oe.Dataset(pd.DataFrame(DATA.x, columns=list("abc")), DATA.y)
    turned = oe.Dataset(pd.DataFrame(HELD_OUT.x, columns=list("abc"))[list("cab")], HELD_OUT.y)
    found = small_sweep(data=data, held_out=turned)
    assert_same_results(found, results)
    assert found.fingerprint == results.fingerprint
    cell = {"batch_size": 3, "lr": 0.05, "seed": 2, "order": 0}
    assert oe.sweeps.retrain(store, data, held_out=turned, **cell).held_out_loss[0, -1] == found.held_out_loss.sel(cell)


def test_seeds_label_the_runs():
    found = small_sweep(orders=oe.orders.shuffled(20, seeds=[7, 0]) + [1, 2], keep=None)  # noqa: RUF005
    assert (found.order_seed - 1).values.tolist() == [6, -1]
    assert (found.seed - 3).values.tolist() == [2, -1, 6]


def test_when_every_run_diverges():
    found = small_sweep(optimizer=oe.SGD(1e30), batch_size=1)
    assert (found.diverged_at >= 0).all()
    assert (found.delta_count == 0).all()
    assert (found.best_seed == -1).all()
    for name in ("delta_norm", "final_loss", "held_out_loss", "projection", "delta_mean", "best_deltas", "worst_score"):
        assert found[name].isnull().all()


def test_the_projection_preserves_distances():
    net = oe.MLP([30, 100, 4])  # more weights than one block of the matrix
    orders = oe.orders.shuffled(30, seeds=range(20))
    settings = {"net": net, "data": random_data(net), "orders": orders, "optimizer": oe.SGD(0.05)}
    found = oe.sweep(**settings, keep=Keep(deltas=True, projection=512))
    ratios = pdist(found.projection) / pdist(found.deltas)
    assert 0.85 < ratios.min() <= ratios.max() < 1.15
    assert abs(ratios.mean() - 1) < 0.03
    np.testing.assert_array_equal(
        oe.sweep(**settings, keep=Keep(projection=512), shard_runs=7).projection, found.projection
    )
    assert (oe.sweep(**settings, keep=Keep(projection=512, projection_seed=1)).projection != found.projection).all()


@pytest.mark.parametrize("changes", [{"shard_runs": 5}, {"shard_runs": 24, "threads": 1}, {"memory": "60 kB"}], ids=str)
def test_sharding_changes_no_bit(results, changes):
    assert_same_results(small_sweep(**changes), results)


def test_the_tree_of_the_mean_is_the_same_for_every_shard_size():
    settings = {"orders": ORDERS[0], "init_seeds": range(23), "optimizer": oe.SGD(0.05), "batch_size": 1}
    whole, *cut = (small_sweep(**settings, keep=Keep(mean_over="seed"), shard_runs=runs) for runs in (23, 1, 3, 7, 20))
    for found in cut:
        assert_same_results(found, whole)


def test_any_back_end(results, target):
    settings = {"backend": target.backend, "batch_size": 3, "init_seeds": 2, "keep": Keep(deltas=True)}
    with target.environment():
        found = small_sweep(**settings, optimizer=oe.SGD(0.05), orders=ORDERS[:2])
    expected = results.sel(batch_size=3, seed=2, lr=0.05, order=[0, 1])
    tolerance = 1e-4 if target.backend == "triton" else 0
    for name in ("deltas", "held_out_loss"):
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=tolerance)


def test_a_single_value_adds_no_axis(tmp_path):
    one = {"init_seeds": [4], "orders": ORDERS[3], "optimizer": oe.SGD([0.05]), "batch_size": [2]}
    found = small_sweep(**one, keep=Keep(**EVERYTHING | {"mean_over": None}), out=tmp_path)
    assert found.delta_norm.dims == ()
    assert (found.seed, found.lr, found.batch_size) == (4, 0.05, 2)
    assert_same_bits(found.deltas.values, oe.sweeps.retrain(tmp_path, DATA).deltas[0])
    assert oe.sweeps.status(tmp_path).complete
    oe.sweeps.export(found, tmp_path / "one.csv")
    assert len(pd.read_csv(tmp_path / "one.csv")) == 1


@pytest.mark.parametrize(
    "orders",
    [
        np.array([[3, 1, -1, -1, -1, -1], [0, 1, 2, 3, 4, 5]]),
        oe.orders.blocks([5, 15], [[0, 0], [1, 0]], seeds=[7, 2**64 - 1]) + [1, 2],  # noqa: RUF005
        oe.orders.alternating([5, 15], 2, seeds=3)[[0, 0]],
        oe.orders.with_replacement(20, 9, seeds=[0, 1]),
    ],
    ids=["array", "blocks", "alternating", "drawn"],
)
def test_a_cell_trains_again_from_the_store(orders, tmp_path):
    schedules = np.linspace([1, 0.5], [0.1, 1], 30).T
    grid = oe.AdamW([0.01, 0.02, 0.03], betas=([0.5, 0.9], 0.99), schedule=schedules)
    settings = {"init_seeds": [2**64 - 1, 2**64 - 2], "batch_size": 2, "dtype": "float64", "keep": Keep(deltas=True)}
    found = small_sweep(orders=orders, optimizer=grid, out=tmp_path, shard_runs=12, **settings)
    assert dict(found.finished.sizes) == {"lr": 3, "beta1": 2, "schedule": 2, "seed": 2, "order": 2}
    assert found.final_loss.notnull().all()
    optimizer = oe.AdamW(0.03, betas=(0.5, 0.99), schedule=schedules[1])
    expected = oe.train(NET, DATA, orders, init=NET.init(2**64 - 2), optimizer=optimizer, batch_size=2, dtype="float64")
    for order in (0, 1):
        cell = {"lr": 0.03, "beta1": 0.5, "schedule": 1, "seed": 2**64 - 2, "order": order}
        assert_same_bits(found.deltas.sel(cell).values, expected.deltas[order])
        assert_same_bits(oe.sweeps.retrain(tmp_path, DATA, **cell).deltas[0], expected.deltas[order])


def test_retraining_refuses_other_data_and_other_cells(store):
    cell = {"batch_size": 1, "lr": 0.05, "seed": 2, "order": 0}
    with pytest.raises(ValueError, match=r"data is not what.*y is"):
        oe.sweeps.retrain(store, oe.Dataset(DATA.x, 1 - DATA.y), **cell)
    with pytest.raises(ValueError, match=r"seed is 3.*\[5, 2, 9\]"):
        oe.sweeps.retrain(store, DATA, **cell | {"seed": 3})
    with pytest.raises(TypeError, match="batch_size, lr, seed, order, got seed"):
        oe.sweeps.retrain(store, DATA, seed=2)


def test_results_are_lazy(tmp_path):
    found = small_sweep(out=tmp_path, keep=Keep(deltas=True))
    (tmp_path / "deltas/c/0/0/0/0/0").unlink()
    assert found.deltas[0, 0, 0].isnull().all()
    assert oe.sweeps.load(tmp_path, unfinished=True, chunks={}).deltas.chunks is not None


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"init_seeds": [1, 2, 1]}, ValueError, "init_seeds has 1 twice"),
        ({"batch_size": []}, ValueError, "batch_size is empty"),
        ({"batch_size": [1, 0]}, ValueError, r"batch_size\[1\] is 0"),
        ({"optimizer": "sgd"}, TypeError, "optimizer must be"),
        ({"optimizer": oe.SGD(schedule=np.ones(20)), "batch_size": [3, 1]}, ValueError, "schedule"),
        ({"orders": [[0, 1], [2, 20]]}, ValueError, r"orders\[1, 1\] is 20"),
        ({"orders": np.zeros((2, 0), int)}, ValueError, "no steps"),
        ({"keep": ["deltas"]}, TypeError, "keep must be"),
        ({"keep": Keep(mean_over="orders")}, ValueError, "lr, seed, order"),
        ({"keep": Keep(extremes=1, rank_by="loss")}, ValueError, "final_loss"),
        ({"keep": Keep(function=lambda run: {"=1+1": 0})}, ValueError, "a name is"),
        ({"keep": Keep(function=lambda run: {"seed": 0})}, ValueError, "the sweep uses that"),
        ({"keep": Keep(function=lambda run: "text")}, TypeError, "real numbers"),
        ({"memory": "lots"}, ValueError, "512 MiB"),
        ({"memory": 100}, MemoryError, "one run needs"),
        ({"backend": "gpu"}, ValueError, "gpu"),
        ({"client": "tcp://somewhere"}, TypeError, "distributed.Client"),
        ({"progress": "yes"}, TypeError, "progress"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(changes, kind, message, tmp_path):
    with pytest.raises(kind, match=message):
        small_sweep(**changes, out=tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_grid_has_its_values_checked():
    with pytest.raises(ValueError, match=r"momentum\[1\] is -1"):
        oe.SGD([0.1, 0.2, 0.3], momentum=[0, -1])


def test_a_function_must_keep_its_shape():
    with pytest.raises(ValueError, match=r"\(2,\).*'order': 1.*\(1,\)"):
        small_sweep(keep=Keep(function=lambda run: np.zeros(run.cell["order"] + 1)))


def test_too_much_for_memory_asks_for_a_store():
    orders = oe.orders.shuffled(20, seeds=range(10**6))
    with pytest.raises(MemoryError, match="without out="):
        small_sweep(orders=orders, init_seeds=range(10**6))


def test_progress_rises_to_one():
    heard = []
    small_sweep(keep=None, shard_runs=33, progress=heard.append)
    assert heard == sorted(heard)
    assert {0, 40 / 164, 80 / 164, 122 / 164, 1} <= {round(164 * part, 9) / 164 for part in heard}  # in slots read


def test_an_estimate_counts_what_the_sweep_writes(results):
    estimate = oe.sweeps.estimate(**arguments(keep=Keep(deltas=True), shard_runs=33))
    assert (estimate.runs, estimate.shards, estimate.axes) == (132, 4, dict(results.finished.sizes))
    assert estimate.disk_bytes == sum(array.nbytes for array in small_sweep(keep=Keep(deltas=True)).data_vars.values())
    assert estimate.seconds > 0
    assert oe.sweeps.estimate(**arguments(memory="60 kB")).memory_bytes <= 60_000


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_export_has_a_row_for_each_run(results, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(oe.sweeps.tables, "_ROWS_AT_ONCE", 25)
    path = tmp_path / f"runs{suffix}"
    oe.sweeps.export(results, path)
    table = pd.read_csv(path, engine="pyarrow") if suffix == ".csv" else pd.read_parquet(path)
    names = ["delta_norm", "diverged_at", "final_loss", "finished", "held_out_accuracy", "held_out_loss", "largest"]
    expected = results[names].to_dataframe(results.finished.dims).reset_index()
    pd.testing.assert_frame_equal(
        table, expected[[*results.finished.dims, "order_seed", *names]], check_dtype=False, check_exact=True
    )


def test_export_takes_a_selection_or_a_store(results, store, tmp_path):
    oe.sweeps.export(results[["final_loss"]].sel(seed=2, order=0), tmp_path / "some.csv")
    assert pd.read_csv(tmp_path / "some.csv").columns.tolist() == ["batch_size", "lr", "final_loss"]
    oe.sweeps.export(store, tmp_path / "all.csv")
    assert len(pd.read_csv(tmp_path / "all.csv")) == 132


def exported(results, folder):
    oe.sweeps.export(results, folder / "runs.parquet")
    return pd.read_parquet(folder / "runs.parquet")


@pytest.mark.parametrize("data_vars", ["all", "different"])
def test_export_takes_sweeps_joined_along_a_new_axis(results, data_vars, tmp_path):
    other = results.assign(final_loss=results.final_loss + 1).assign_coords(order_seed=results.order_seed + 50)
    how = {"data_vars": data_vars, "coords": "different", "compat": "equals"}
    table = exported(xr.concat([results, other], pd.Index(["old", "new"], name="data"), **how), tmp_path)
    parts = [exported(results, tmp_path).assign(data="old"), exported(other, tmp_path).assign(data="new")]
    expected = pd.concat(parts, ignore_index=True)
    pd.testing.assert_frame_equal(table, expected[["data", *expected.columns[:-1]]])


def test_export_takes_joined_outputs_and_picked_runs(results, tmp_path):
    outputs = results[["largest", "ends", "deltas"]]
    table = exported(xr.concat([outputs, -outputs], "trial", data_vars="all"), tmp_path)
    assert table.columns.tolist() == ["trial", "batch_size", "lr", "seed", "order", "order_seed", "largest"]
    np.testing.assert_array_equal(table.largest, np.append(results.largest, -results.largest))
    best = results.held_out_loss.sel({axis: results[f"best_{axis}"] for axis in results.finished.dims})
    table = exported(best, tmp_path)
    np.testing.assert_array_equal(table.held_out_loss, results.best_score)
    np.testing.assert_array_equal(table.seed, results.best_seed)
    table = exported(results.final_loss.stack(run=results.finished.dims), tmp_path)
    pd.testing.assert_frame_equal(table, exported(results.final_loss, tmp_path), check_like=True)


def test_export_says_what_it_lacks(results, tmp_path):
    with pytest.raises(ValueError, match="no runs, since its axis 'seed' is empty"):
        exported(results.isel(seed=[]), tmp_path)
    with pytest.raises(ValueError, match="no variable with one number a run, among deltas, ends"):
        exported(results[["deltas", "ends"]], tmp_path)


def test_exported_text_is_no_formula(results, tmp_path):
    oe.sweeps.export(results.assign_coords(lr=["=1+1", " @low"]).rename(largest="+x"), tmp_path / "runs.csv")
    table = pd.read_csv(tmp_path / "runs.csv")
    assert set(table["lr"]) == {"'=1+1", "' @low"}
    assert "'+x" in table


def test_a_store_of_format_version_1_opens(results, tmp_path):
    zipfile.ZipFile(FIXTURES / "sweep-v1.zip").extractall(tmp_path)
    stored = oe.sweeps.load(tmp_path)
    assert stored.attrs["format_version"] == 1
    assert set(stored.variables) == set(results.variables) - {"largest", "ends"}
    assert oe.sweeps.status(tmp_path).finished_runs == 132
    assert_same_results(stored, results.drop_vars(["largest", "ends"]))
    again = oe.sweeps.retrain(tmp_path, DATA, batch_size=3, lr=0.05, seed=9, order=10)
    assert_same_bits(again.deltas[0], stored.deltas[1, 0, 2, 10].values)
    (tmp_path / "finished/c/1/0/0/0").unlink()
    assert_same_results(small_sweep(keep=Keep(**EVERYTHING), out=tmp_path), results.drop_vars(["largest", "ends"]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("hidden", [1, 2, 7, 300])
def test_a_norms_squares_are_folded_in_half(hidden, dtype):
    runs = small_sweep(net=oe.MLP([3, hidden, 2]), optimizer=oe.SGD(0.01), dtype=dtype, keep=Keep(deltas=True))
    squares = list(np.square(runs.deltas.values.T, dtype=float))
    while half := len(squares) // 2:
        squares = [low + high for low, high in zip(squares[:half], squares[-half:], strict=True)] + squares[half:-half]
    assert_same_bits(runs.delta_norm.values, np.sqrt(squares[0]).T.copy())
