"""Each published result's example shows its effect on generated data, and refuses a wrong file in one line."""

import gzip
import importlib
import itertools
import math
import struct
import subprocess
import sys

import numpy as np
import pytest

from support import ROOT

EXAMPLES = ROOT / "examples"
TRAIN_IMAGES, TRAIN_LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def refusal(module, capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        module.main(list(map(str, arguments)))
    printed = capsys.readouterr()
    assert (stop.value.code, printed.out, printed.err.count("\n")) == (2, "", 1)
    return printed.err


# Four free choices among four letters, and then a certain end.
NAMES = ["".join(letters) for letters in itertools.product("bdkl", "aeio", "mnrs", "uyéè")]
NAME_ENTROPY = 4 * math.log(4) / 5


@pytest.fixture
def names(tmp_path):
    path = tmp_path / "names.txt"
    path.write_text("\n".join(NAMES * 10), encoding="utf-8")
    return path


def test_makemore_comes_near_the_entropy_of_its_names(example, names, capsys):
    losses = example("makemore").main([str(names), "--runs", "3", "--steps", "1000"])
    every = losses["orders"] + losses["inits"]
    assert len(set(every)) == 6
    assert every == pytest.approx([NAME_ENTROPY] * 6, abs=0.03)
    assert f"over 3 orders: mean {np.mean(losses['orders']):.4f}" in capsys.readouterr().out


def test_makemore_starts_as_its_source_does(example):
    makemore = example("makemore")
    net, training, validation = makemore.split(["abcdefghijklmnopqrstuvwxyz"] * 10)
    assert (net.n_params, len(training), len(validation)) == (11_897, 8 * 27, 27)
    assert training.x[:4].tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3]]
    assert training.y[:27].tolist() == [*range(1, 27), 0]
    views = net.unflatten(np.stack([makemore.first_weights(net, seed) for seed in range(20)]))
    assert [view.std() for view in views.values()] == pytest.approx([1, 0.3043, 0.01, 0.01, 0], rel=0.04)


def test_the_interval_of_a_ratio_of_spreads_covers_the_truth(example):
    spread_ratio = example("spread").spread_ratio
    random = np.random.default_rng(0)
    _, low, high = np.transpose([spread_ratio(random.normal(0, 2, 5), random.normal(0, 1, 30)) for _ in range(1000)])
    assert [np.mean(low > 2), np.mean(high < 2)] == pytest.approx([0.025, 0.025], abs=0.015)


@pytest.mark.parametrize(
    "saved",
    [
        "\r\n".join(NAMES).encode("utf-8-sig"),
        "\r".join(NAMES).encode(),
        " \n\n".join(NAMES).replace("é", "e\u0301").encode(),
    ],
    ids=["windows", "old mac", "blank lines and loose accents"],
)
def test_names_however_they_were_saved(example, names, saved):
    names.write_bytes(saved)
    assert example("makemore").read_names(names) == NAMES


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "has 0"),
        (b"ada\n" * 9, "has 9"),
        (b"ada\nMary,F,7065\n", "line 2"),
        (b"a very long line of prose " * 3, "line 1"),
        ("ada\n".encode("utf-16"), "not UTF-8"),
        ("ada\n".encode("utf-16-le"), "UTF-8"),
        (None, "No such file"),
    ],
)
def test_a_wrong_names_file(example, capsys, tmp_path, saved, cause):
    path = tmp_path / "wrong.txt"
    if saved is not None:
        path.write_bytes(saved)
    message = refusal(example("makemore"), capsys, path)
    assert cause in message
    assert "wrong.txt" in message


def idx(values):
    values = np.asarray(values, np.uint8)
    return struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape) + values.tobytes()


@pytest.fixture
def images(tmp_path):
    """Ten noisy patterns of 6 x 6. The training set is plain, and the test set gzipped."""
    random = np.random.default_rng(0)
    patterns = random.uniform(0, 255, (10, 6, 6))
    for part, count, suffix, pack in [("train", 6000, "", bytes), ("t10k", 500, ".gz", gzip.compress)]:
        labels = np.arange(count) % 10
        pixels = random.normal(patterns[labels], 50).clip(0, 255)
        (tmp_path / f"{part}-images-idx3-ubyte{suffix}").write_bytes(pack(idx(pixels)))
        (tmp_path / f"{part}-labels-idx1-ubyte{suffix}").write_bytes(pack(idx(labels)))
    return tmp_path


def test_images_keep_their_labels(example, images):
    labels = [3, 1, 4, 0, 5, 9, 2, 6, 8, 7]
    (images / TRAIN_LABELS).write_bytes(idx(labels))
    (images / TRAIN_IMAGES).write_bytes(idx([np.full((6, 6), 25 * label) for label in labels]))
    training, _ = example("idx_images").read_images(images)
    assert training.y.tolist() == list(range(10))
    np.testing.assert_allclose(training.x, np.outer(range(10), np.full(36, 25 / 255)), rtol=1e-6)


def test_tasks_in_sequence_leave_only_the_last(example, images):
    accuracy = example("split_tasks").main([str(images), "--seeds", "2", "--steps", "60"])
    assert accuracy["in sequence"].mean(axis=1) == pytest.approx([0.2, 0.2], abs=0.02)
    assert accuracy["in sequence"][:, -1].min() > 0.95
    assert accuracy["mixed"].min() > 0.95


def test_influence_finds_flipped_labels(example, images):
    found = example("mislabelled").main([str(images), "--examples", "1000", "--picture", str(images / "worst.png")])
    assert min(found.values()) > 0.9
    assert (images / "worst.png").read_bytes().startswith(b"\x89PNG")


def test_label_sorted_workers_need_more_rounds(example, images):
    histories = example("fedavg").main([str(images), "--target", "0.95", "--lr", "0.1", "--rounds", "200"])
    assert min(history[-1] for seeds in histories.values() for history in seeds) >= 0.95
    assert min(map(len, histories["label-sorted"])) > 1.5 * max(map(len, histories["IID"]))


def test_a_missed_target_is_reported(example, images, capsys):
    example("fedavg").main([str(images), "--lr", "0", "--rounds", "2", "--seeds", "1"])
    assert capsys.readouterr().out.count("short of 82.0% in 2 rounds") == 2


@pytest.mark.parametrize(("is_iid", "classes"), [(True, {10}), (False, {1, 2})])
def test_workers_share_all_the_data(example, is_iid, classes):
    shares = example("fedavg").deal(60_000, is_iid, np.random.default_rng(0))
    assert shares.shape == (100, 600)
    assert sorted(shares.ravel()) == list(range(60_000))
    assert {len(set(share // 6000)) for share in shares} == classes


@pytest.mark.parametrize("script", ["split_tasks", "fedavg", "mislabelled"])
@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        (TRAIN_IMAGES, lambda old: old[:-1], "215,999 values"),
        (TRAIN_IMAGES, lambda old: old[:9], "not an IDX file of images"),
        (TRAIN_IMAGES, lambda old: b"<html>Not found</html>", "not an IDX file of images"),
        (TRAIN_IMAGES, lambda old: gzip.compress(old)[:100], "damaged gzip"),
        (TRAIN_IMAGES, lambda old: idx(np.zeros((6000, 5, 5))), "differ in size"),
        (TRAIN_LABELS, lambda old: idx(range(10)), "but 10 labels"),
        (TRAIN_LABELS, lambda old: old[:-1] + b"\x0a", "must be 0 to 9"),
    ],
)
def test_a_wrong_image_file(example, capsys, images, script, name, spoil, cause):
    (images / name).write_bytes(spoil((images / name).read_bytes()))
    assert cause in refusal(example(script), capsys, images)


@pytest.mark.parametrize("script", ["makemore", "split_tasks", "fedavg"])
def test_as_a_script_from_another_folder(script, tmp_path):
    command = [sys.executable, EXAMPLES / f"{script}.py", "absent"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "'absent'" in done.stderr


@pytest.fixture
def play(tmp_path):
    path = tmp_path / "play.txt"
    path.write_text("to be, or not to be\n" * 100)
    return path


def test_nanogpt_takes_the_steps_of_its_recipe_in_pytorch(example, play):
    weights = example("nanogpt_pytorch").main([str(play), "--steps", "4"])
    start = example("nanogpt").read_text(play)[0].init(0, "gpt2")
    gap, delta = (np.linalg.norm(weights["orderengine"] - other) for other in (weights["PyTorch"], start))
    assert gap < 1e-3 * delta


def test_nanogpt_has_its_sources_rates(example):
    rates = 1e-3 * example("nanogpt").rate_factors(2000)
    assert rates[[0, 99, 100, 1050]] == pytest.approx([1e-3 / 101, 1e-3 * 100 / 101, 1e-3, 5.5e-4])


def test_nanogpt_varies_the_order_and_the_init(example, play, capsys):
    losses = example("nanogpt").main([str(play), "--runs", "2", "--steps", "6"])
    assert len({*losses["orders"], *losses["inits"]}) == 4
    assert max(*losses["orders"], *losses["inits"]) < math.log(9)
    capsys.readouterr()
    play.write_text("too short")
    assert "has 9 characters" in refusal(example("nanogpt"), capsys, play)


def test_the_grokking_transformer_memorises_first(example, capsys):
    grokking = example("grokking")
    found = grokking.main(["--modulus", "11", "--share", "0.5", "--steps", "200"])
    assert (found["memorised"] <= 200).all()
    assert "2 of 2 runs have not grokked" in capsys.readouterr().out
    assert "--share" in refusal(grokking, capsys, "--share", 1)
    net, seen, unseen = grokking.task(113, 0.3)
    assert (net.n_params, len(seen), len(unseen)) == (226_816, 3830, 8939)
