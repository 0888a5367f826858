"""Threads, signals, progress and memory: the engine as one part of somebody's program."""

import contextlib
import os
import pty
import signal
import subprocess
import termios
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import orderengine as oe
from support import all_outputs, assert_same_bits, python_command, random_problem, run_python

NET = oe.MLP([8, 32, 4])
PROBLEM = random_problem(NET, oe.Adam(0.001), runs=4)
ENDLESS = PROBLEM.but(orders=oe.orders.shuffled(30, epochs=10**12, seeds=range(4)))


class EnoughError(Exception):
    pass


def test_other_threads_run_during_a_call():
    # The call has no progress function, whose Python code would let go of the GIL anyway.
    script = """
        import os, threading, time

        def watch():
            start = time.process_time()
            while time.process_time() < start + 0.5:
                time.sleep(0.01)
            print("ran", flush=True)
            os._exit(0)

        threading.Thread(target=watch).start()
        train(10**12, progress=False)
    """
    assert run_python(script).stdout == "ran\n"


BIG = "big = oe.MLP([8, 512, 512, 4]); many = oe.Dataset(np.zeros((10**6, 8), 'f4'), np.zeros(10**6, int))"
LONG_CALLS = {
    "many_runs": "train(10**12, runs=64)",
    "no_progress": "train(10**12, runs=1, threads=1, progress=False)",
    "crew": "train(10**12, runs=1, threads=2, kernel='crew')",
    "reference": "train(10**12, backend='reference')",
    "one_huge_step": "oe.train(big, many, np.arange(10**6), init=big.init(0), optimizer=oe.SGD(), batch_size=10**6)",
    "held_out": "oe.train(big, data, [0], init=big.init(range(8)), optimizer=oe.SGD(), held_out=many)",
    "evaluate": "oe.evaluate(big, big.init(range(8)), many)",
    "gradient": "oe.gradient(big, big.init(range(8)), many)",
}


@contextlib.contextmanager
def started(script, **streams):
    with subprocess.Popen(python_command(script), stdout=subprocess.PIPE, text=True, **streams) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


@pytest.mark.parametrize("call", LONG_CALLS)
def test_ctrl_c_stops_a_long_call_within_a_second(call):
    # The second is counted in the calling thread's CPU time, and the clock gets a wide margin for a loaded machine.
    script = f"""
        import signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        {BIG}
        try:
            print("started", flush=True)
            start = time.thread_time()
            {LONG_CALLS[call]}
        except KeyboardInterrupt:
            print(time.thread_time() - start, train(1).diverged_at.max())
    """
    with started(script) as process:
        assert process.stdout.readline() == "started\n"
        start = time.monotonic()
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        before_signal = time.monotonic() - start
        busy, diverged_at = process.stdout.readline().split()
        assert time.monotonic() - start < before_signal + 5
    assert float(busy) < before_signal + 1
    assert diverged_at == "-1"


def test_calls_from_several_threads_give_the_same_bits(target):
    def job(rate, data):
        problem = random_problem(NET, oe.Adam(rate), steps=50).but(data=data)
        return problem.train(target, held_out=data)

    # A fresh data set, so that the threads race to convert it.
    shared, rates = oe.Dataset(PROBLEM.data.x, PROBLEM.data.y), np.linspace(0, 0.1, 12)
    expected = [job(rate, PROBLEM.data) for rate in rates]
    with target.environment(), ThreadPoolExecutor(4) as pool:
        for got, wanted in zip(pool.map(job, rates, [shared] * 12), expected, strict=True):
            assert_same_bits(got, wanted)


def test_each_thread_gets_its_own_error():
    def message(index):
        with pytest.raises(ValueError, match="orders") as error:
            PROBLEM.but(orders=[index]).train()
        return str(error.value)

    with ThreadPoolExecutor(4) as pool:
        for index, text in enumerate(pool.map(message, range(100, 300)), 100):
            assert f" is {index}," in text


DAEMONS = {
    "one_long_call": "train(10**12)",
    "calls_that_end": "[train(20).steps[0] for _ in range(10**9)]",
    "a_progress_function": "train(10**12, progress=lambda fraction: None)",
    "a_slow_progress_function": "train(10**12, progress=lambda fraction: time.sleep(0.2))",
}


@pytest.mark.parametrize("work", DAEMONS)
def test_python_can_exit_while_a_daemon_thread_trains(work):
    script = f"""
        import sys, threading, time

        class SlowExit:  # long enough that the thread asks for the GIL meanwhile
            def __del__(self, sleep=time.sleep):
                sleep(0.4)

        sys.modules["slow_exit"] = SlowExit()
        threading.Thread(target=lambda: {DAEMONS[work]}, daemon=True).start()
        time.sleep(0.2)
    """
    assert run_python(script).stderr == ""


def test_a_child_forked_during_another_threads_call_can_train():
    script = """
        import os, signal, threading, time
        expected = train(50, runs=32, threads=2).weights.tobytes()
        threading.Thread(target=lambda: train(10**12, runs=32, threads=2), daemon=True).start()
        time.sleep(0.2)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if train(50, runs=32, threads=2).weights.tobytes() == expected else 1)
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(script).stdout == "0\n"


def test_the_callers_floating_point_mode_is_ignored_and_kept(target):
    tiny = np.float32(1e-40)
    problem = random_problem(oe.MLP([3, 2], loss="mse", bias=False))
    problem = problem.but(init=problem.init * tiny, data=oe.Dataset(problem.data.x, np.zeros((30, 2))))
    expected = all_outputs(problem, target, "float32")
    assert 0 < np.abs(expected["predictions"]).max() < np.finfo(np.float32).smallest_normal
    assert torch.set_flush_denormal(True)
    try:
        got = all_outputs(problem, target, "float32")
        still_flushes = (tiny * np.float32(2)).tobytes() == bytes(4)
    finally:
        torch.set_flush_denormal(False)
    assert still_flushes
    assert_same_bits(got, expected)


def test_converting_weights_ignores_the_callers_floating_point_mode():
    net, weights = oe.MLP([1, 1], loss="mse", bias=False), np.array([1e-40])
    assert torch.set_flush_denormal(True)
    try:
        got = oe.predict(net, weights, [[1.0]], dtype="float32")
    finally:
        torch.set_flush_denormal(False)
    assert got.item() == np.float32(1e-40) != 0


def test_a_progress_function_hears_rising_fractions_and_cancels_by_raising(target):
    heard = []

    def listen(fraction):
        heard.append((fraction, threading.get_ident()))
        if len(heard) > 1 and fraction > heard[0][0]:
            raise EnoughError

    with pytest.raises(EnoughError):
        ENDLESS.train(target, progress=listen)
    fractions, threads = zip(*heard, strict=True)
    assert 0 <= fractions[0] < fractions[-1] < 1
    assert list(fractions) == sorted(fractions)
    assert set(threads) == {threading.get_ident()}


def test_a_progress_function_hears_the_end():
    heard = []
    PROBLEM.train(progress=heard.append)
    assert heard[-1] == 1


# Trains for two seconds however fast the machine is.
TWO_SECONDS = """
    import signal
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(2)
    try:
        train(10**12, threads=1, progress={})
    except KeyboardInterrupt:
        print("stopped")
"""


def on_a_terminal(script, until=None):
    """What the script writes to a terminal on its stderr, up to the end or to the text `until`."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    shown = b""
    with open(ours, "rb", buffering=0) as screen, started(script, stderr=theirs) as process:  # noqa: PTH123
        os.close(theirs)
        with contextlib.suppress(OSError):  # Linux's way to say that the other end has closed
            while not (until and until in shown) and (text := screen.read(4096)):
                shown += text
        assert until or process.wait() == 0
    return shown


def test_a_long_call_shows_a_bar_on_a_terminal():
    assert b"training   0%|" in on_a_terminal("train(10**12, threads=1)", until=b"%|")


@pytest.mark.parametrize("script", ["train(1)", TWO_SECONDS.format(False)], ids=["short_call", "switched_off"])
def test_no_bar_on_a_terminal(script):
    assert on_a_terminal(script) == b""


def test_no_bar_off_a_terminal():
    done = run_python(TWO_SECONDS.format(None))
    assert (done.stdout, done.stderr) == ("stopped\n", "")


def test_a_bar_can_be_forced_and_leaves_no_thread(capsys):
    threads = set(threading.enumerate())
    PROBLEM.train(progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "training 100%" in err
    assert set(threading.enumerate()) == threads


# Unlike getrusage, this peak is not inherited from the parent process.
PEAK = """
        def peak_megabytes():
            with open("/proc/self/status") as status:
                return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
"""


def test_memory_does_not_grow_with_the_number_of_steps():
    script = f"""{PEAK}
        net = oe.MLP([8, 4])
        train(1000, runs=2)
        before = peak_megabytes()
        result = train(50_000, runs=2)
        print(result.steps[-1], peak_megabytes() - before)
    """
    steps, growth = run_python(script).stdout.split()
    assert int(steps) == 3_200_000
    assert float(growth) < 4


def test_memory_does_not_grow_with_the_number_of_calls():
    script = f"""{PEAK}
        def work():
            fresh = oe.Dataset(np.zeros((4000, 8)), np.zeros(4000, int))
            oe.train(net, fresh, np.zeros((50, 500), "u2"), init=net.init(range(50)), optimizer=oe.Adam(), steps=(0, 1))

        for _ in range(20):
            work()
        before = peak_megabytes()
        for _ in range(300):
            work()
        print(peak_megabytes() - before)
    """
    assert float(run_python(script).stdout) < 8
