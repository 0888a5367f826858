"""Ten thousand calls leak no memory, thread or file handle."""

import json

import pytest

from support import run_python

# Memory is what malloc has handed out, to the byte, and what Python's own allocator has. Neither moves with the
# fragmentation that makes the resident size creep.
SCRIPT = """
import ctypes, gc, json, os, sys, threading, time

class Heap(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f allocated g h".split()]

libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Heap

def usage():
    gc.collect()
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()  # which keep attributes' names
    time.sleep(0.1)  # a joined thread stays listed for a moment
    heap = libc.mallinfo2()
    with open("/proc/self/maps") as maps:
        mappings = len(maps.readlines())  # a thread that ends unjoined leaves its stack here
    threads, files = len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))
    return np.array([heap.allocated + heap.mapped, sys.getallocatedblocks(), mappings, threads, files])

def refused(kind, call):
    def attempt():
        try:
            call()
        except kind:
            return
        raise AssertionError("the call was meant to fail")
    return attempt

def stop(fraction):
    raise InterruptedError

def live():
    ensemble = oe.Ensemble(net, init=w, optimizer=oe.Adam(), batch_size=2, **crew)
    ensemble.step(x, y)
    refused(ValueError, lambda: ensemble.step(x, y + 9))()
    ensemble.clone([0], [1])
    ensemble.optimizer = oe.AdamW()
    return ensemble.predict(x), ensemble.state, ensemble.deltas

w, few = net.init(range(2)), oe.Dataset(data.x[:4], data.y[:4])
x, y = data.x[:4].reshape(2, 2, 8), data.y[:4].reshape(2, 2)
crew = {"backend": "cpu", "kernel": "crew", "threads": 2}
state = train(1).state
state.save(folder + "/good")
with open(folder + "/good", "rb") as good, open(folder + "/bad", "wb") as bad:
    bad.write(good.read()[:-4] + bytes(4))
assert train(1, steps=(0, 1), **crew).threads == 2 == train(8, runs=32, threads=2).threads

usual = [
    lambda: train(1, steps=(0, 2), **crew),
    lambda: train(1, steps=(0, 2), held_out=few, snapshot_every=1, dtype="float64", progress=float),
    lambda: oe.train(oe.MLP(net.widths), oe.Dataset(x[0], y[0]), [0], init=state, optimizer=oe.SGD(schedule=[1] * 99)),
    lambda: oe.evaluate(net, w, few),
    lambda: oe.predict(net, w, few),
    lambda: oe.gradient(net, w, few),
    lambda: oe.hvp(net, w, few, w),
    lambda: oe.orders.blocks([2, 3], [1, 0], seeds=range(2)).to_array(),
    live,
    lambda: oe.State.load(folder + "/good"),
    refused(ValueError, lambda: oe.State.load(folder + "/bad")),
    refused(OSError, lambda: state.save(folder + "/no such folder/state")),
    refused(ValueError, lambda: oe.train(net, data, [64], init=w, optimizer=oe.SGD())),
    refused(ValueError, lambda: oe.Dataset([[np.nan]], [0])),
    refused(ValueError, lambda: oe.Ensemble(net, init=w, optimizer=oe.SGD(), kernel="none")),
    refused(MemoryError, lambda: oe.Ensemble(net, init=w[0], optimizer=oe.SGD(), runs=10**12)),
]
slow = [
    lambda: state.save(folder + "/good"),
    lambda: train(8, runs=32, threads=2),
    refused(InterruptedError, lambda: train(10**9, runs=32, threads=2, progress=stop)),
]

def growth(rounds, calls):
    def work(count):
        for index in range(count):
            for call in calls + slow * (index % 25 == 0):
                call()

    work(30)  # fills the caches of Python, NumPy and the C library
    before = usage()
    work(rounds)
    names = "bytes", "objects", "mappings", "threads", "files"
    print(json.dumps({"calls": rounds * len(calls), **dict(zip(names, (usage() - before).tolist()))}))
"""

ROUNDS = 625
# Below what any one kind of call would leak, at one smallest block or object each time.
ALLOWED = {"bytes": 32 * ROUNDS // 4, "objects": ROUNDS // 2, "mappings": 10, "threads": 0, "files": 0}


@pytest.fixture(autouse=True)
def without_thread_caches(monkeypatch):
    """glibc counts the freed blocks that it keeps for a thread as in use. They fill by chance, and up to a bound."""
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")


def leaks(folder, ending):
    growth = json.loads(run_python(f"folder = {str(folder)!r}\n{SCRIPT}\n{ending}").stdout)
    return growth["calls"], {name: growth[name] for name, most in ALLOWED.items() if growth[name] > most}


def test_ten_thousand_calls_leak_nothing(tmp_path):
    assert leaks(tmp_path, f"growth({ROUNDS}, usual)") == (10_000, {})


def test_each_kind_of_leak_would_be_seen(tmp_path):
    ending = f"""
kept, slow = [], []
def leak():
    libc.malloc(1)
    kept.append(object())
    if len(kept) % 25 == 0:
        os.open(folder + "/good", os.O_RDONLY)
        threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
growth({ROUNDS}, [leak])
"""
    assert leaks(tmp_path, ending)[1].keys() == ALLOWED.keys()
