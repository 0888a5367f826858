"""States on disk. `encode` is a second writer, made from the documented format alone."""

import os
import signal
import struct
import subprocess
import time
import zlib

import numpy as np
import pytest
from hypothesis import given, settings, strategies

import orderengine as oe
from support import FIXTURES, OPTIMIZERS, assert_same_bits, python_command, random_problem, run_python

PROBLEM = random_problem(oe.MLP([3, 4, 2]), oe.Adam([0.01, 1e38, 0.1]), runs=3)
STATE = PROBLEM.train().state


def sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


def encode(state, version=1):
    arrays = [array for array in (state.weights, state.first_moment, state.second_moment) if array is not None]
    fields = version, state.arithmetic_version, state.weights.itemsize, state.family == "adam", len(arrays) - 1
    header = b"\x89OES\r\n\x1a\n" + struct.pack("<IiIHHQQ", *fields, *state.weights.shape)
    return sealed(header + b"".join(array.tobytes() for array in (state.steps_taken, state.diverged_at, *arrays)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my ètat, 1.oes"


@pytest.mark.parametrize("name", ["sgd", "momentum", "adam"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_saved_state_has_the_documented_bytes_and_trains_on(path, name, dtype):
    problem = PROBLEM.but(optimizer=OPTIMIZERS[name]([0.01, 1e38, 0.1]))
    state = problem.train(dtype=dtype, steps=(0, 3)).state
    state.save(path)
    assert path.read_bytes() == encode(state)
    resumed = problem.train(dtype=dtype, steps=(3, None), init=oe.State.load(str(path)))
    assert_same_bits(resumed.state, problem.train(dtype=dtype).state)


def encode_version_2(state, family, number):
    watch = state.watch
    moments = [array for array in (state.first_moment, state.second_moment, state.third_moment) if array is not None]
    best = [] if watch is None or watch.best_weights is None else [watch.best_weights]
    fields = 2, state.arithmetic_version, state.weights.itemsize, number, len(moments), *state.weights.shape
    header = b"\x89OES\r\n\x1a\n" + struct.pack("<IiIHHQQ16sII", *fields, family, watch is not None, len(best))
    columns = (watch.best_loss, watch.best_at, watch.stale_records, watch.stopped_at) if watch else ()
    watches = b"".join(struct.pack("<dqqq", *row) for row in zip(*columns, strict=True))
    counts = state.steps_taken.tobytes() + state.diverged_at.tobytes()
    return sealed(header + counts + watches + b"".join(array.tobytes() for array in (state.weights, *moments, *best)))


@pytest.mark.parametrize(
    ("optimizer", "number", "stopping"),
    [
        (oe.RMSprop(centered=True), 3, {"patience": 1}),
        (oe.Muon(), 4, {}),
        (oe.SGD(), 0, {"stop_at_loss": [9, 0, 0]}),
    ],
)
def test_version_2_names_the_rule_and_holds_the_watch(path, optimizer, number, stopping):
    state = PROBLEM.train(optimizer=optimizer, held_out=PROBLEM.data, record_every=1, **stopping).state
    state.save(path)
    whole = path.read_bytes()
    assert whole == encode_version_2(state, optimizer.family.encode(), number)
    assert oe.State.load(path).family == optimizer.family
    assert_same_bits(oe.State.load(path), state)
    for place in range(8, len(whole), 3):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"truncated|corrupt|newer"):
                oe.State.load(path)
    path.write_bytes(encode_version_2(state, b"shampoo", 99))
    with pytest.raises(ValueError, match="moments of 'shampoo', which this orderengine lacks; upgrade"):
        oe.State.load(path)


def test_a_file_of_format_version_1_opens_whole():
    state = oe.State.load(FIXTURES / "state-v1.oes")
    assert (state.family, state.arithmetic_version) == ("adam", 1)
    assert (state.steps_taken.tolist(), state.diverged_at.tolist()) == ([5, 7], [-1, 7])
    for index, array in enumerate((state.weights, state.first_moment, state.second_moment), 1):
        assert_same_bits(array, np.array([[0.5 * index, 0.25, 3], [np.nan] * 3], np.float32))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"PK\x03\x04" + bytes(100), "not an orderengine state file"),
        (encode(STATE).replace(b"\r\n", b"\n"), "not an orderengine state file"),
        (encode(STATE)[:20], "truncated"),
        (encode(STATE)[:-1], "truncated"),
        (encode(STATE) + b"\n", "corrupt"),
        (encode(STATE, version=3), "format version 3, newer"),
        (sealed(encode(STATE)[:40] + b"\xff" * 8 + encode(STATE)[48:-4]), "corrupt: steps_taken is -1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"{path.name}.*{message}"):
        oe.State.load(path)


def test_every_flipped_bit_and_every_cut_is_noticed(path):
    whole = encode(STATE)
    for place in range(len(whole)):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]):
            path.write_bytes(content)
            with pytest.raises(ValueError, match=path.name):
                oe.State.load(path)


@settings(max_examples=400)
@given(strategies.dictionaries(strategies.integers(8, 90), strategies.integers(0, 255), max_size=3))
def test_a_forged_file_is_refused_or_read_faithfully(path, edits):
    body = bytearray(encode(STATE)[:-4])
    for place, value in edits.items():
        body[place] = value
    path.write_bytes(sealed(body))
    try:
        outcome = encode(oe.State.load(path)) == sealed(body)
    except ValueError as refusal:
        outcome = path.name in str(refusal)
    assert outcome


def test_paths_that_cannot_be_used(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        oe.State.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        STATE.save(tmp_path / "absent" / "state")
    for use in (oe.State.load, STATE.save):
        with pytest.raises(IsADirectoryError):
            use(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    for use in (oe.State.load, STATE.save):
        with pytest.raises(ValueError, match="not a regular file"):
            use(tmp_path / "pipe")


def test_a_save_keeps_a_link_and_the_mode(path, tmp_path):
    path.write_bytes(b"old")
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    STATE.save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (encode(STATE), 0o600)


def test_a_failed_save_leaves_the_old_file_and_no_other(path):
    STATE.save(path)
    script = f"""
        import resource
        state = train(1, runs=100).state
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))
        try:
            state.save({str(path)!r})
        except OSError as error:
            print(error.errno)
    """
    assert run_python(script).stdout.split() == ["27"]
    assert list(path.parent.iterdir()) == [path]
    assert_same_bits(oe.State.load(path), STATE)


def test_a_killed_save_leaves_a_whole_file(path):
    script = f"""
        state = train(1, runs=2000).state
        while True:
            state.save({str(path)!r})
            print(flush=True)
    """
    with subprocess.Popen(python_command(script), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            for _ in range(20):  # a stopped process shows what a crash would leave
                time.sleep(0.003)
                process.send_signal(signal.SIGSTOP)
                assert len(oe.State.load(path)) == 2000
                process.send_signal(signal.SIGCONT)
        finally:
            process.kill()
    assert len(oe.State.load(path)) == 2000
