"""A store's files: how they are written, what a failed write leaves, and what others may do to them."""

import ast
import errno
import json
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from fsspec.implementations.local import LocalFileSystem

import orderengine as oe
from orderengine.sweeps.location import Location
from support import FIXTURES
from sweep_support import DATA, NET, ORDERS, assert_same_results, files_of

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def tiny_sweep(out, **changes):
    return oe.sweep(NET, DATA, ORDERS, **{"init_seeds": [5, 2], "optimizer": oe.SGD(0.05), "out": out} | changes)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original")
    tiny_sweep(path, shard_runs=11)
    return path


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original, tmp_path / "store")


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_every_file_is_synced_before_it_has_its_name(tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync

    def note(descriptor):
        inode = os.fstat(descriptor).st_ino
        if not any(path.stat().st_ino == inode for path in tmp_path.rglob("[!.]*")):
            synced.add(inode)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)
    tiny_sweep(tmp_path)
    assert {(tmp_path / name).stat().st_ino for name in files_of(tmp_path)} <= synced


def test_zarr_is_given_no_way_to_write_to_the_disk(tmp_path, monkeypatch):
    read_only, init = [], zarr.storage.LocalStore.__init__

    def note(store, *arguments, **keywords):
        init(store, *arguments, **keywords)
        read_only.append(store.read_only)

    monkeypatch.setattr(zarr.storage.LocalStore, "__init__", note)
    tiny_sweep(tmp_path)
    assert set(read_only) == {True}


def test_zarrs_private_modules_are_not_imported():
    trees = (ast.parse(path.read_bytes()) for path in Path(oe.sweeps.__file__).parent.glob("*.py"))
    modules = {node.module or "" for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert "zarr.storage" in modules
    assert [name for name in modules if name.startswith("zarr.") and ("._" in name or ".core" in name)] == []


class Flaky(LocalFileSystem):
    """Writes in place and makes no folders, as SFTP does. The next write of `failing` keeps only its start."""

    protocol = "flaky"
    failing = None

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("flaky://"))

    def pipe_file(self, path, value, **how):
        if Flaky.failing and path == str(Flaky.failing[0]):
            super().pipe_file(path, value[: Flaky.failing[1]], **how)
            Flaky.failing = None
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        super().pipe_file(path, value, **how)


fsspec.register_implementation("flaky", Flaky, clobber=True)


@pytest.mark.parametrize(
    ("key", "kept"), [("zarr.json", 0), ("zarr.json", 900), ("problem/zarr.json", 9), ("final_loss/c/0/0", 9)]
)
def test_a_failed_write_to_a_url_is_made_good_by_the_same_call(key, kept, original, tmp_path, monkeypatch):
    monkeypatch.setattr(Flaky, "failing", (tmp_path / key, kept))
    with pytest.raises(OSError, match="No space left"):
        tiny_sweep(f"flaky://{tmp_path}", shard_runs=11)
    assert_same_results(tiny_sweep(f"flaky://{tmp_path}", shard_runs=11), original)
    assert files_of(tmp_path) == files_of(original)


@pytest.mark.parametrize("url", [False, True])
def test_only_one_of_two_racers_creates_a_store(url, tmp_path):
    files = Location.of("memory://sweeps/race" if url else tmp_path, None).open()
    for racer in (b"first", b"second"):
        files.create("zarr.json", racer)
    assert files.get("zarr.json") == b"first"


@pytest.mark.parametrize("harm", [cut, Path.unlink])
def test_a_damaged_root_is_named_and_made_again(harm, store, original):
    harm(store / "zarr.json")
    before = files_of(store)
    for read in (oe.sweeps.load, oe.sweeps.status):
        with pytest.raises(ValueError, match=r"damaged metadata: zarr\.json; run the sweep again"):
            read(store)
    with pytest.raises(ValueError, match="holds another sweep"):
        tiny_sweep(store, init_seeds=[5, 3])
    assert files_of(store) == before
    tiny_sweep(store)
    assert files_of(store) == files_of(original)


def test_other_damaged_metadata_is_named_and_made_again(store, original):
    for node in ("problem", "final_loss", "finished"):
        cut(store / node / "zarr.json")
    assert_same_results(oe.sweeps.load(store), original)
    with pytest.raises(ValueError, match=r"metadata: problem/zarr\.json, final_loss/zarr\.json, finished/zarr\.json;"):
        oe.sweeps.status(store, verify=True)
    tiny_sweep(store)
    assert files_of(store) == files_of(original)


def test_a_store_whose_shards_are_unknown_is_left_alone(store):
    cut(store / "zarr.json")
    cut(store / "finished/zarr.json")
    before = files_of(store)
    with pytest.raises(ValueError, match="has lost both"):
        tiny_sweep(store)
    assert files_of(store) == before


def test_a_strangers_damaged_root_is_left_alone(tmp_path):
    theirs = json.dumps({"attributes": {"format": "microscope"}}, indent=2)[:-5]
    (tmp_path / "zarr.json").write_text(theirs)
    with pytest.raises(FileExistsError, match="no sweep"):
        tiny_sweep(tmp_path)
    with pytest.raises(ValueError, match=r"zarr\.json that is cut short"):
        oe.sweeps.load(tmp_path)
    assert files_of(tmp_path) == {Path("zarr.json"): theirs.encode()}


ADDITIONS = {
    "bare": lambda runs: xr.Dataset({"mine": ("seed", [1.0, 2.0])}),
    "derived": lambda runs: runs.final_loss.mean("order").copy(data=[1.0, 2.0]).rename("mine"),
    "with all the rest": lambda runs: runs.assign(mine=("seed", [1.0, 2.0])),
}


@pytest.mark.parametrize("addition", ADDITIONS)
def test_an_added_array_changes_nothing_else(addition, store, tmp_path):
    before = oe.sweeps.load(store).load()
    ADDITIONS[addition](before).to_zarr(store, mode="a")
    for found in (oe.sweeps.load(store), tiny_sweep(store)):
        assert found.mine.values.tolist() == [1, 2]
        xr.testing.assert_identical(found.drop_vars("mine"), before)
    xr.testing.assert_equal(xr.open_zarr(store, chunks=None).drop_vars("mine"), before)
    oe.sweeps.export(store, tmp_path / "runs.csv")
    assert pd.read_csv(tmp_path / "runs.csv").order_seed.tolist() == [*range(11)] * 2


def test_results_may_be_written_back_where_whole_shards_diverged(tmp_path):
    settings = {"optimizer": oe.SGD([0.05, 1e30]), "held_out": DATA, "keep": oe.sweeps.Keep(deltas=True, projection=2)}
    before = tiny_sweep(tmp_path, shard_runs=22, **settings).load()
    before.assign(mine=2 * before.final_loss).to_zarr(tmp_path, mode="a")
    xr.testing.assert_identical(oe.sweeps.load(tmp_path).drop_vars("mine"), before)
    (tmp_path / "final_loss/c/0/0/0").unlink()
    assert oe.sweeps.status(tmp_path).finished_runs == 22


def test_an_added_array_outlives_a_damaged_root(store):
    ADDITIONS["bare"](None).to_zarr(store, mode="a")
    cut(store / "zarr.json")
    assert tiny_sweep(store).mine.values.tolist() == [1, 2]


@pytest.mark.parametrize("consolidated", [True, False])
def test_an_array_may_be_added_to_a_store_of_the_first_release(consolidated, tmp_path):
    zipfile.ZipFile(FIXTURES / "sweep-v1.zip").extractall(tmp_path)
    before = oe.sweeps.load(tmp_path).load()
    xr.Dataset({"mine": ("seed", np.ones(3))}).to_zarr(tmp_path, mode="a", consolidated=consolidated)
    xr.testing.assert_identical(oe.sweeps.load(tmp_path).drop_vars("mine"), before)


def test_a_copy_saved_by_xarray_is_no_sweep(original, tmp_path):
    oe.sweeps.load(original).to_zarr(tmp_path / "copy")
    assert_same_results(tmp_path / "copy", original)
    with pytest.raises(FileExistsError, match="no sweep"):
        tiny_sweep(tmp_path / "copy")


def test_lazy_results_pickled_by_the_first_release_open(original):
    """They differ from today's in the class of their store."""
    ours = f"{zarr.storage.LocalStore.__module__}\nLocalStore".encode()
    today = pickle.dumps(oe.sweeps.load(original), protocol=2)
    assert ours in today
    assert_same_results(pickle.loads(today.replace(ours, b"orderengine.sweeps.location\n_DurableStore")), original)
