"""A sweep survives kills, full disks, twins and lost workers, and harms no one's files."""

import errno
import json
import os
import random
import shutil
import signal
import time
from pathlib import Path

import distributed
import numpy as np
import pytest
import xarray as xr

import orderengine as oe
from orderengine.cli import main
from orderengine.sweeps import Keep
from sweep_support import (
    CLUSTER,
    DATA,
    EVERYTHING,
    assert_same_results,
    files_of,
    largest_change,
    slow,
    small_sweep,
    transformer_arguments,
)

SHARDED = {"shard_runs": 11}  # 12 shards


@pytest.fixture(scope="module")
def expected():
    return small_sweep()


def struck_sweep(out, strike, at):
    """The signal comes when so many files have been written, before the last is in its place."""
    count, fsync = iter(range(10**9)), os.fsync
    os.fsync = lambda file: os.kill(os.getpid(), strike) if next(count) == at else fsync(file)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        small_sweep(out=out, **SHARDED)
    except KeyboardInterrupt:
        os._exit(130)


def assert_nothing_wrong_shows(path, expected):
    if not (path / "finished" / "zarr.json").exists():
        return
    partial = xr.open_zarr(path, chunks=None)
    for name in ("delta_norm", "deltas", "held_out_loss", "largest", "delta_mean", "best_score"):
        assert (partial[name].isnull() | (partial[name] == expected[name])).all()
    assert ((partial.diverged_at == expected.diverged_at) | ((partial.diverged_at == -2) & ~partial.finished)).all()
    assert partial.deltas.where(partial.finished).equals(expected.deltas.where(partial.finished))


@pytest.mark.parametrize("seed", [0, *slow(1, 2)])
def test_kills_at_random_writes(seed, start, expected, tmp_path):
    rng = random.Random(seed)
    # The first two strike while the store is being created.
    for at in (seed, rng.randrange(3, 50), *(rng.randrange(80) for _ in range(3))):
        strike = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT])
        process = start(struck_sweep, tmp_path, strike, at)
        process.join()
        assert process.exitcode == (-9 if strike == signal.SIGKILL else 130)
        assert_nothing_wrong_shows(tmp_path, expected)
    assert_same_results(small_sweep(out=tmp_path), expected)


def test_kills_at_random_times(start, expected, trained, tmp_path):
    rng = random.Random(0)
    for shards in (1, 4, 7):
        process = start(small_sweep, out=tmp_path, **SHARDED)
        while process.is_alive() and len(list(tmp_path.glob("finished/c/*/*/*/[0-9]"))) < shards:
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.02))
        process.kill()
        process.join()
        assert_nothing_wrong_shows(tmp_path, expected)
    status = oe.sweeps.status(tmp_path)
    assert status.finished_shards >= 7
    assert_same_results(small_sweep(out=tmp_path), expected)
    assert len(trained) == 12 - status.finished_shards


@pytest.mark.parametrize("at", [0, 20, 150, *slow(1, 60, 245)])
def test_a_full_disk(at, expected, tmp_path, monkeypatch):
    count, write = iter(range(10**9)), Path.write_bytes

    def write_until_full(path, content):
        if next(count) >= at:
            write(path, bytes(content)[: len(content) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(OSError, match="No space left"):
            small_sweep(out=tmp_path, **SHARDED)
    assert_nothing_wrong_shows(tmp_path, expected)
    with pytest.raises((ValueError, FileNotFoundError), match=r"run the sweep again|no sweep"):
        oe.sweeps.load(tmp_path)
    assert_same_results(small_sweep(out=tmp_path), expected)


def test_twins_with_different_shards_do_no_harm(start, expected, tmp_path):
    twins = [start(small_sweep, out=tmp_path / "new", shard_runs=runs) for runs in (11, 33, 8)]
    for twin in twins:
        twin.join()
    assert [twin.exitcode for twin in twins] == [0, 0, 0]
    assert_same_results(tmp_path / "new", expected)


def test_only_a_lost_chunk_is_trained_again(expected, trained, tmp_path):
    small_sweep(out=tmp_path, **SHARDED)
    before = files_of(tmp_path)
    (tmp_path / "projection/c/1/0/2/0/0").unlink()
    assert oe.sweeps.status(tmp_path).finished_runs == 121
    with pytest.raises(ValueError, match="lacks 1 of its 12 shards"):
        oe.sweeps.load(tmp_path)
    trained.clear()
    same_values = oe.Dataset(DATA.x.astype(np.float32), DATA.y.astype(np.int8))
    small_sweep(out=tmp_path, data=same_values, backend="reference")
    assert [cells.T.tolist() for cells in trained] == [[[1, 0, 2, order] for order in range(11)]]
    assert files_of(tmp_path) == before


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished")
    small_sweep(out=path)
    return path


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"optimizer": oe.SGD([0.05, 0.7])}, r"settings.lr is \[0.05, 0.3\] there, but \[0.05, 0.7\] here"),
        ({"init_seeds": [5, 9, 2]}, "settings.seed is"),
        ({"net": oe.MLP([3, 5, 2])}, 'net.activation is "square" there, but "relu" here'),
        ({"orders": oe.orders.shuffled(20, epochs=2, seeds=range(1, 12))}, "orders.0.seeds is"),
        ({"orders": oe.orders.shuffled_once(20, epochs=2, seeds=range(11))}, "orders.0.shuffle is"),
        ({"data": oe.Dataset(DATA.x + 1e-6, DATA.y)}, "data.x is"),
        ({"held_out": DATA}, "held_out.x is"),
        ({"dtype": "float64"}, "dtype is"),
        ({"keep": Keep(**EVERYTHING)}, "outputs.largest is"),
        ({"keep": Keep(**EVERYTHING, function=lambda run: largest_change(run) | {"largest": 1})}, "other values"),
        ({"keep": Keep(**EVERYTHING, projection_seed=1, function=largest_change)}, "keep.projection_seed is 0"),
    ],
)
def test_another_problem_is_refused(finished, changes, message):
    before = files_of(finished)
    with pytest.raises(ValueError, match=message):
        small_sweep(out=finished, **changes)
    assert files_of(finished) == before


def test_a_mended_function_carries_on(trained, tmp_path):
    settings = {"out": tmp_path, **SHARDED}
    with pytest.raises(ZeroDivisionError):
        small_sweep(keep=Keep(function=lambda run: 1 / (run.cell["seed"] - 9)), **settings)
    trained.clear()
    found = small_sweep(keep=Keep(function=lambda run: 1 / (run.cell["seed"] - 9 or 1)), **settings)
    assert len(trained) == 10
    assert found.value[0, 0, :, 0].values.tolist() == [-1 / 4, -1 / 7, 1]


def test_a_random_function_carries_on(tmp_path):
    first, second = (small_sweep(keep=Keep(function=lambda run: random.random()), out=tmp_path) for _ in range(2))
    assert_same_results(first, second)


@pytest.mark.parametrize("key", ["seed/c/0", "momentum/c", "problem/orders_0_seeds/c/0", "final_loss/c/1/0/0/0"])
def test_a_damaged_chunk_is_named_and_mended(key, finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    assert oe.sweeps.status(tmp_path, verify=True).complete
    (tmp_path / key).write_bytes((tmp_path / key).read_bytes()[:-1] + b"?")
    with pytest.raises(ValueError, match=f"damaged chunks: {key};"):
        oe.sweeps.status(tmp_path, verify=True)
    (tmp_path / key).unlink()
    assert not oe.sweeps.status(tmp_path).complete
    with pytest.raises(ValueError, match="run the sweep again"):
        oe.sweeps.load(tmp_path)
    small_sweep(out=tmp_path)
    assert files_of(tmp_path) == files_of(finished)


def test_a_store_keeps_its_shards(finished):
    with pytest.warns(UserWarning, match="more than memory allows"):
        small_sweep(out=finished, memory="60 kB")


@pytest.mark.parametrize("version", ["format_version", "arithmetic_version"])
def test_another_version(version, tmp_path):
    small_sweep(out=tmp_path, keep=None)
    record = json.loads((tmp_path / "problem/zarr.json").read_text())
    record["attributes"][version] = 99
    (tmp_path / "problem/zarr.json").write_text(json.dumps(record))
    with pytest.raises(ValueError, match=f"{version.replace('_', ' ')} 99"):
        small_sweep(out=tmp_path, keep=None)
    if version == "arithmetic_version":
        assert oe.sweeps.load(tmp_path).finished.all()


@pytest.mark.parametrize("name", ["thesis.txt", "zarr.json", ".zgroup", "data/x.npy", "notes.partial"])
def test_a_strangers_folder_is_left_alone(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"zarr_format": 3, "node_type": "group", "attributes": {}}')
    before = files_of(tmp_path)
    for out in (tmp_path, tmp_path / name):
        with pytest.raises(OSError, match=r"no sweep|is a file"):
            small_sweep(out=out)
    assert files_of(tmp_path) == before


def test_an_fsspec_store(expected, trained):
    for _ in range(2):
        assert_same_results(small_sweep(out="memory://sweeps/one"), expected)
    assert len(trained) == 2
    assert oe.sweeps.status("memory://sweeps/one").complete


def test_workers_write_the_same_files(client, expected, trained, tmp_path):
    with distributed.get_task_stream(client) as stream:
        small_sweep(out=tmp_path / "dask", client=client, **SHARDED)
    assert not trained
    assert len({task["worker"] for task in stream.data}) == 2
    small_sweep(out=tmp_path / "local", **SHARDED)
    assert files_of(tmp_path / "dask") == files_of(tmp_path / "local")
    assert_same_results(small_sweep(client=client), expected)
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for names in plugins.values() for name in names if "orderengine" in name]


def test_workers_take_a_transformer(client):
    assert_same_results(oe.sweep(**transformer_arguments(), client=client), oe.sweep(**transformer_arguments()))


def test_the_command_takes_a_scheduler(client, trained, tmp_path):
    np.savez(tmp_path / "a.npz", x=DATA.x, y=DATA.y)
    (tmp_path / "spec.toml").write_text("init_seeds = 9\n[data]\npath = 'a.npz'\n[net]\nhidden = [2]\n")
    assert main(["sweep", str(tmp_path / "spec.toml"), "--scheduler", client.scheduler.address]) == 0
    assert not trained
    assert oe.sweeps.status(tmp_path / "spec.zarr").finished_runs == 9


def test_tasks_in_flight_are_bounded(client, tmp_path):
    counts = []

    def count(_):
        counts.append(sum(task.state != "memory" for task in list(client.cluster.scheduler.tasks.values())))

    small_sweep(out=tmp_path, client=client, keep=None, shard_runs=4, progress=count)
    assert 1 <= max(counts) <= 5


def test_an_error_on_a_worker_arrives(client, tmp_path):
    keep = Keep(function=lambda run: 1 / (run.cell["order"] - 7))
    with pytest.raises(ZeroDivisionError) as caught:
        small_sweep(out=tmp_path, client=client, keep=keep)
    assert "'order': 7" in caught.value.__notes__[0]


def test_a_killed_worker(client, expected, tmp_path):
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one(fraction):
        if fraction > 0.25 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    assert_same_results(small_sweep(out=tmp_path, client=client, progress=kill_one, **SHARDED), expected)
    assert not victims


def test_a_lost_cluster(tmp_path):
    settings = {"n_workers": 1, "set_as_default": False, **CLUSTER}
    with distributed.Client(**settings) as doomed, pytest.raises(ConnectionError, match="run the sweep again"):
        small_sweep(out=tmp_path, client=doomed, progress=lambda part: part and doomed.cluster.close(), **SHARDED)
