"""A grown store equals the sweep made at once, whatever befalls it on the way."""

import contextlib
import errno
import itertools
import os
import pickle
import shutil
import signal
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import orderengine as oe
from orderengine.sweeps import Keep, files
from support import FIXTURES
from sweep_support import (
    DATA,
    EVERYTHING,
    HELD_OUT,
    NETS,
    ORDERS,
    arguments,
    assert_same_results,
    files_of,
    largest_change,
    slow,
    transformer_arguments,
)

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

MEANS = Keep(mean_over="order", extremes=2)
LEFT_OUT = [oe.orders.leave_out(20, lists) for lists in ([[1], [3]], [[1], [5, 6], [3]])]
SEEDS, RATES = [5, 2, 9, 4], [0.05, 0.3, 0.01]


def sized(orders=3, seeds=2, rates=1, **changes):
    rule = oe.SGD(RATES[:rates])
    sizes = {"orders": ORDERS[:orders], "init_seeds": SEEDS[:seeds], "optimizer": rule, "batch_size": 1, "keep": MEANS}
    return arguments(**sizes | changes)


def assert_grown(out, grown, **options):
    assert_same_results(oe.sweep(**grown, out=out, grow=True, **options), oe.sweep(**grown))
    status = oe.sweeps.status(out, verify=True)
    assert (status.complete, status.growing) == (True, ())


@pytest.mark.parametrize("shard_runs", [None, 4])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (sized(7), sized(11)),
        (sized(7, seeds=1), sized(8, seeds=3, rates=2)),
        (sized(init_seeds=[9, 5]), sized(init_seeds=[5, 2, 9])),
        (sized(net=NETS["narrow"]), sized(5, net=dict(reversed(NETS.items())))),
        (sized(), sized(optimizer={"adam": oe.Adam(0.01), "sgd": oe.SGD(0.05)}, batch_size=[2, 1])),
        (sized(), sized(data={"other": DATA[::-1], "same": DATA}, label_smoothing=[0.1, 0])),
        (sized(seeds=3, paired=["seed", "order"]), sized(4, seeds=4, paired=["seed", "order"])),
        (sized(keep=None), sized(keep=None) | {"orders": ORDERS[[7, 2, 0, 2, 1]]}),
        (sized(keep=None) | {"orders": LEFT_OUT[0]}, sized(keep=None) | {"orders": LEFT_OUT[1]}),
        (sized(1, seeds=1, keep=None), sized(2, seeds=1, keep=None)),
        (sized(keep=arguments()["keep"]), sized(6, 3, 2, keep=arguments()["keep"])),
    ],
    ids=[
        "orders",
        "new axes",
        "reordered",
        "net",
        "optimizer",
        "data",
        "paired",
        "orders among them",
        "longer lists",
        "one run",
        "all that is kept",
    ],
)
def test_only_the_new_cells_are_trained(before, after, shard_runs, trained, tmp_path):
    old = oe.sweep(**before, out=tmp_path, shard_runs=shard_runs).finished.size
    trained.clear()
    grown = oe.sweep(**after, out=tmp_path, grow=True, shard_runs=shard_runs)
    assert sum(cells.shape[1] for cells in trained) == grown.finished.size - old
    assert_same_results(grown, oe.sweep(**after))
    assert_same_results(tmp_path, oe.sweep(**after, out=tmp_path))


def test_a_grown_store_has_the_files_of_a_whole_one(tmp_path):
    oe.sweep(**sized(5, seeds=1), out=tmp_path / "grown")
    oe.sweep(**sized(11, 3, 2), out=tmp_path / "grown", grow=True)
    oe.sweep(**sized(11, 3, 2), out=tmp_path / "whole", grow=True)
    grown = files_of(tmp_path / "grown")
    del grown[Path("finished/growth/latest")]
    assert grown == files_of(tmp_path / "whole")


def test_values_put_among_those_of_a_mean_are_summed_anew(tmp_path):
    keep = Keep(mean_over="seed")
    oe.sweep(**sized(init_seeds=[1, 2, 3, 4, 5], keep=keep), out=tmp_path)
    assert_grown(tmp_path, sized(init_seeds=[1, 2, 7, 3, 4, 5], keep=keep))


@pytest.mark.parametrize(
    ("version", "stored"), [(1, arguments(keep=Keep(**EVERYTHING))), (2, transformer_arguments())], ids=["1", "2"]
)
def test_older_formats_grow(version, stored, tmp_path):
    zipfile.ZipFile(FIXTURES / f"sweep-v{version}.zip").extractall(tmp_path)
    more = oe.orders.shuffled(len(stored["data"]), epochs=3 - version, seeds=range(13))
    assert_grown(tmp_path, stored | {"orders": more, "init_seeds": [*stored["init_seeds"], 7]})


def test_sums_without_their_pieces_are_trained_again(trained, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # as format 1 has them
        patch.setattr(oe.sweeps.layout, "tail_pieces", lambda grid, axis: 1)
        assert oe.sweep(**sized(7, seeds=1), out=tmp_path, shard_runs=4).attrs["format_version"] == 1
    for after, retrained in ((sized(7, seeds=2), 0), (sized(9, seeds=2), 3)):
        old = oe.sweeps.status(tmp_path).runs
        trained.clear()
        runs = oe.sweep(**after, out=tmp_path, grow=True, shard_runs=4)
        assert sum(cells.shape[1] for cells in trained) == runs.finished.size - old + retrained
        assert_same_results(runs, oe.sweep(**after))


@contextlib.contextmanager
def failing(at, how):
    """From the change of a file with this number on, `how` is called in its place."""
    count = itertools.count()

    def guarded(change):
        return lambda *given: how() if next(count) >= at else change(*given)

    with pytest.MonkeyPatch.context() as patch:
        for kind, name in itertools.product((files.Folder, files.Remote), ("put", "create", "move", "remove")):
            patch.setattr(kind, name, guarded(getattr(kind, name)))
        yield count


def full_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def killed_growth(out, sizes, at, shard_runs):
    with failing(at, lambda: os.kill(os.getpid(), signal.SIGKILL)):
        oe.sweep(**sized(**sizes), out=out, grow=True, shard_runs=shard_runs)


@pytest.mark.parametrize("stride", [13, *slow(1)])
@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_failure_at_any_change_loses_nothing(stride, scheme, tmp_path):
    before, after = (sized(*sizes, held_out=None, keep=Keep(mean_over="order")) for sizes in ((3, 1), (5, 2)))
    old, new = oe.sweep(**before), oe.sweep(**after)
    for at in itertools.count(0, stride):
        out = f"{scheme}{tmp_path}/{at}"
        oe.sweep(**before, out=out)
        with failing(at, full_disk) as changes, contextlib.suppress(OSError):
            oe.sweep(**after, out=out, grow=True)
        try:
            seen = oe.sweeps.load(out)
        except ValueError as error:
            assert "last step of growing" in str(error)  # noqa: PT017
        else:
            assert_same_results(seen, new if "seed" in seen.dims else old)
        assert_same_results(oe.sweep(**after, out=out, grow=True), new)
        if next(changes) <= at:
            break
    assert at > 50


STEPS = st.fixed_dictionaries(
    {
        "more": st.tuples(st.integers(0, 4), st.integers(0, 1), st.integers(0, 1), st.booleans()),
        "shard_runs": st.sampled_from([2, 4, 7, None]),
        "mishap": st.sampled_from([None, "kill", "full disk"]),
        "at": st.integers(0, 260),
        "on_cluster": st.booleans(),
    }
)


@pytest.mark.parametrize("examples", [5, *slow(60)])
def test_any_sequence_of_growths(examples, start, client):
    @settings(max_examples=examples, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.lists(STEPS, min_size=2, max_size=4), st.booleans())
    def check(steps, deltas):
        sizes = {"orders": 2, "seeds": 1, "rates": 1, "keep": Keep(mean_over="order", extremes=2, deltas=deltas)}
        with tempfile.TemporaryDirectory() as out:
            oe.sweep(**sized(**sizes), out=out)
            for step in steps:
                *more, nets = step["more"]
                for (axis, most), added in zip({"orders": 11, "seeds": 4, "rates": 3}.items(), more, strict=True):
                    sizes[axis] = min(most, sizes[axis] + added)
                sizes |= {"net": NETS} if nets else {}
                options = {
                    "out": out,
                    "shard_runs": step["shard_runs"],
                    "client": client if step["on_cluster"] else None,
                }
                if step["mishap"] == "kill":
                    start(killed_growth, out, sizes, step["at"], step["shard_runs"]).join()
                elif step["mishap"]:
                    with failing(step["at"], full_disk), contextlib.suppress(OSError):
                        oe.sweep(**sized(**sizes), grow=True, **options)
                else:
                    assert_grown(grown=sized(**sizes), **options)
            assert_grown(grown=sized(**sizes), **options)

    check()


def stop_past(share):
    def listen(part):
        if part > share:
            raise InterruptedError

    return listen


def test_an_abandoned_growth_gives_its_cells_to_the_next(trained, tmp_path):
    oe.sweep(**sized(4, seeds=1), out=tmp_path)
    with pytest.raises(InterruptedError):
        oe.sweep(**sized(4, seeds=4), out=tmp_path, grow=True, shard_runs=4, progress=stop_past(0.8))
    status = oe.sweeps.status(tmp_path)
    (growth,) = status.growing
    assert (status.complete, status.runs, growth.runs) == (True, 4, 16)
    assert growth.finished_runs >= 8
    trained.clear()
    oe.sweep(**sized(5, seeds=4), out=tmp_path, grow=True)
    assert sum(cells.shape[1] for cells in trained) == 20 - growth.finished_runs
    assert_grown(tmp_path, sized(5, seeds=4))


def test_an_unfinished_store_grows(tmp_path):
    with pytest.raises(InterruptedError):
        oe.sweep(**sized(7, seeds=3), out=tmp_path, shard_runs=4, progress=stop_past(0.6))
    assert_grown(tmp_path, sized(9, seeds=3))


def test_twins_grow_one_store(start, tmp_path):
    oe.sweep(**sized(), out=tmp_path)
    twins = [start(oe.sweep, **sized(9, 4, 2), out=tmp_path, grow=True, shard_runs=runs) for runs in (8, 16, 8)]
    for twin in twins:
        twin.join()
    assert [twin.exitcode for twin in twins] == [0, 0, 0]
    assert_same_results(tmp_path, oe.sweep(**sized(9, 4, 2)))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original")
    oe.sweep(**sized(keep=Keep(function=largest_change)), out=path)
    return path


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": oe.Dataset(DATA.x + 1, DATA.y)}, "data.x is"),
        ({"held_out": DATA}, "held_out.x is"),
        ({"data": {"a": HELD_OUT[[0] * 20], "b": DATA[::-1]}}, "data.x is"),
        ({"init_seeds": [5, 3, 4]}, "init_seeds has 2 there, but not here"),
        ({"init_seeds": [5, 2, 2]}, "has 2 twice"),
        ({"optimizer": oe.SGD([0.1, 0.2])}, "lr has 0.05 there"),
        ({"optimizer": oe.SGD(0.05, clip_norm=[1, 2])}, "settings.clip_norm is null there"),
        ({"orders": ORDERS[1:6]}, "every stored row must still be there"),
        ({"orders": ORDERS[:2]}, "orders has 3 rows there, but 2 here"),
        ({"net": {"a": oe.MLP([3, 2]), "b": oe.MLP([3, 5, 2])}}, "net.widths is"),
        ({"init_seeds": SEEDS[:3], "paired": ("seed", "order")}, r"paired is \[\] there"),
        ({"keep": Keep(function=largest_change, deltas=True)}, "keep.deltas is false there"),
        ({"keep": Keep(function=lambda run: largest_change(run) | {"largest": 0})}, "other values"),
        ({"grow": False}, "holds another sweep: .* grow=True"),
    ],
)
def test_what_does_not_extend_the_store_is_refused(changes, message, original):
    before = files_of(original)
    with pytest.raises(ValueError, match=message):
        oe.sweep(**sized(seeds=4, keep=Keep(function=largest_change)) | {"out": original, "grow": True} | changes)
    assert files_of(original) == before


def test_the_users_own_arrays_stay_or_stop_it(tmp_path):
    runs = oe.sweep(**sized(), out=tmp_path)
    mine = xr.Dataset({"mine": runs.final_loss.mean("order")}, attrs={"who": "me"})
    mine.to_zarr(tmp_path, mode="a")
    (tmp_path / "notes.txt").write_text("mine")
    before = files_of(tmp_path)
    with pytest.raises(ValueError, match="your array 'mine' lies along seed"):
        oe.sweep(**sized(seeds=3), out=tmp_path, grow=True)
    assert files_of(tmp_path) == before
    grown = oe.sweep(**sized(6), out=tmp_path, grow=True)
    assert np.array_equal(grown.mine, mine.mine.values)
    assert (grown.attrs["who"], (tmp_path / "notes.txt").read_text()) == ("me", "mine")


def test_results_opened_before_a_growth_never_read_other_cells(original, tmp_path):
    out, keep = shutil.copytree(original, tmp_path / "store"), Keep(function=largest_change)
    early = oe.sweeps.load(out)
    copy = pickle.loads(pickle.dumps(early))
    oe.sweep(**sized(init_seeds=[2, 5], keep=keep), out=out, grow=True)
    for runs in (early, copy):
        with pytest.raises(OSError, match="has grown since it was opened"):
            runs.final_loss.load()
    assert oe.sweeps.retrain(out, DATA, seed=5, order=2).loss[0, -1] == oe.sweeps.load(out).final_loss[1, 2]
