"""The limits of docs/limits.md, tried with little memory and time, and those that DLPack and Triton set."""

import ctypes
import importlib.util
import json
import re

import numpy as np
import pytest
import torch

import orderengine as oe
from orderengine import _gpu, _native, _triton
from support import run_python

# The address space is capped above what the imports have taken. Running out of CPU time kills the process.
CAPPED = """
import json, resource, struct, time

with open("/proc/self/statm") as sizes:
    cap = int(sizes.read().split()[0]) * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)

def fit(net=net, data=data, orders=(0, 1), init=None, optimizer=oe.SGD(), **keywords):
    init = net.init(0) if init is None else init
    return oe.train(net, data, orders, init=init, optimizer=optimizer, backend="cpu", threads=1, **keywords)

def copies(row, count):
    return np.broadcast_to(row, (count, len(row)))

def sparse_state(runs, params):
    header = b"\\x89OES\\r\\n\\x1a\\n" + struct.pack("<3I2H2Q", 1, 1, 4, 0, 0, runs, params)
    with open(path, "wb") as file:
        file.write(header)
        file.truncate(44 + runs * (16 + 4 * params))
    return path

def outcome(expression):
    try:
        return repr(eval(expression))
    except (ValueError, MemoryError) as error:
        return f"{type(error).__name__}: {error}"

def gpt(vocabulary=2, context=2, layers=1, dim=2):
    return oe.Transformer(vocabulary, context, dim=dim, heads=1, layers=layers)

def nested(depth, repeats=1):
    layer = oe.nn.Linear(8, 8)
    for _ in range(depth):
        layer = oe.nn.Residual([layer] * repeats)
    return oe.Network([layer])

def trace(orders, **keywords):
    return oe.influence(net, data, orders, init=w, optimizer=oe.SGD(), target=data, threads=1, **keywords)

def search(books, budget):
    shelf = [data[:2]] * books
    return oe.analysis.best_order(net, shelf, target=data, budget=budget, optimizer=oe.SGD(), carry_optimizer=False)

w = net.init(0)
tokens = oe.Dataset([[0], [1]], [0, 1])
"""

SIZE = r"MemoryError: {} would take [\d.]+ [MGTPE]iB of memory, but only [\d.]+ [MG]iB is available"
OUTCOMES = {
    "oe.MLP([2**24] * 1025).n_params": str(1024 * (2**48 + 2**24)),
    "oe.MLP([2, 2**24 + 1])": r"ValueError: widths\[1\] is 16777217, but must be at most 16777216",
    "fit(oe.MLP([8] + [2] * 1023 + [4])).diverged_at.tolist()": r"\[-1\]",
    "oe.MLP([2] * 1026)": "ValueError: widths has 1026 entries.* 1025",
    "oe.MLP([2, 2], embedding=(2**31 - 1, 2)).n_params": str(2 * (2**31 - 1) + 6),
    "oe.MLP([2, 2], embedding=(2**31, 2))": "ValueError: .*vocabulary is 2147483648, but must be at most 2147483647",
    "oe.orders.shuffled(2**48, seeds=0).n_steps()": str(2**48),
    "oe.orders.shuffled(2**48 + 1, seeds=0)": f"ValueError: n is {2**48 + 1}, but must be at most {2**48}",
    "oe.orders.sequential(2**30, epochs=2**30).n_steps()": str(2**60),
    "oe.orders.sequential(2**30, epochs=2**30 + 1).n_steps()": r"ValueError: orders have .* at most 2\^60.*",
    "fit(batch_size=2**60).state.steps_taken.tolist()": r"\[1\]",
    "fit(batch_size=2**60 + 1)": f"ValueError: batch_size is .* at most {2**60}",
    "oe.train(net, data, [0], init=w, optimizer=oe.SGD(), threads=2**16 + 1)": "ValueError: threads is .* 65536",
    "fit(init=copies(w, 2**31))": "ValueError: init has 2147483648 runs, but a call takes at most 2147483647",
    "fit(orders=np.empty((2**50, 0), 'i1'))": "ValueError: orders has .* runs, but a call takes at most 2147483647",
    "fit(init=copies(w, 2**31 - 1))": SIZE.format("the results"),
    "fit(init=copies(w, 2**31 - 1), orders=[0, -1], optimizer=oe.SGD(schedule=[1]))": SIZE.format("the results"),
    "len(gpt(layers=256).layers)": "516",
    "gpt(layers=257)": "ValueError: layers is 257, but must be at most 256",
    "gpt(context=2**16).shapes['1.positions.weight']": r"\(65536, 2\)",
    "gpt(context=2**16 + 1)": "ValueError: .*context is 65537, but must be at most 65536",
    "gpt(vocabulary=2**31)": "ValueError: .*vocabulary is 2147483648, but must be at most 2147483647",
    "gpt(vocabulary=2**24 + 1)": "ValueError: .* is 16777217, but must be at most 16777216",
    "oe.Network([oe.nn.Linear(1, 1)] * 4096).n_params": "8192",
    "oe.Network([oe.nn.Linear(1, 1)] * 4097)": "ValueError: the number of layers.* at most 4096",
    "nested(16).n_params": "72",
    "nested(17)": "ValueError: .*residuals nest at most 16 deep",
    "nested(10_000)": "ValueError: .*residuals nest at most 16 deep",
    "nested(16, repeats=10)": "ValueError: the number of layers.* at most 4096",
    "trace(oe.orders.sequential(64, epochs=2**40))": SIZE.format(".*"),
    "trace(oe.orders.sequential(64, epochs=4), memory=1)": "MemoryError: memory is 1 byte, but going back .*",
    "search(1000, 10**5)": SIZE.format("a search among 1000 books"),
    # These would fit in a large machine, but not under the cap.
    "gpt(vocabulary=2**24, dim=16).init(0)": SIZE.format("the weights"),
    "fit(gpt(context=2**16), oe.Dataset([[0] * 2**16] * 2, [0, 1]))": SIZE.format("the threads' scratch"),
    "fit(gpt(2**20, 2**9), oe.Dataset([[0] * 2**9] * 2, [[1] * 2**9] * 2))": SIZE.format("the threads' scratch"),
    "trace(oe.orders.sequential(64, epochs=2**21))": SIZE.format(".*"),
    "oe.MLP([2**15, 2**14]).init(0)": SIZE.format("the weights"),
    "oe.orders.shuffled(64, seeds=range(2**28))": SIZE.format("seeds"),
    "oe.orders.shuffled(2**28, seeds=0).to_array()": SIZE.format("the orders' array"),
    "fit(orders=oe.orders.with_replacement(64, 2**28, seeds=0), batch_size=2**28)": SIZE.format("the threads' scratch"),
    "fit(orders=oe.orders.sequential(64, epochs=2**14), snapshot_every=1)": SIZE.format("the results"),
    "oe.predict(net, copies(w, 2**21), data)": SIZE.format("the predictions"),
    "oe.Ensemble(net, init=w, optimizer=oe.SGD(), runs=2**21)": SIZE.format(".*"),
    "oe.State.load(sparse_state(2**10, 2**19))": SIZE.format("a state"),
    # Rows of one number are padded to a whole vector, so the scratch is many times the weights.
    "fit(oe.MLP([1, 2], embedding=(2**25, 1)), tokens, init=np.zeros(2**25 + 4, 'f4'))": SIZE.format(
        "the threads' scratch"
    ),
    "oe.predict(oe.Network([oe.nn.Embedding(2, 1)] + [oe.nn.Linear(1, 1)] * 99), [0] * 200, [[0] * 2**16])": (
        SIZE.format("the threads' scratch")
    ),
    "fit().diverged_at.tolist()": r"\[-1\]",  # after all those refusals
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("limits") / "state")
    script = f"path = {path!r}\n{CAPPED}\nprint(json.dumps({{text: outcome(text) for text in {list(OUTCOMES)!r}}}))"
    return json.loads(run_python(script).stdout)


@pytest.mark.parametrize("expression", OUTCOMES)
def test_at_a_limit_it_works_and_past_it_the_refusal_is_clear(outcomes, expression):
    assert re.fullmatch(OUTCOMES[expression], outcomes[expression]), outcomes[expression]


class VersionedOnly:
    """Poses as an array on a GPU, from a library that has dropped DLPack's unversioned form."""

    def __init__(self, tensor):
        self._tensor = tensor

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None, max_version=None):
        if max_version is None:
            raise BufferError
        capsule = self._tensor.__dlpack__(max_version=max_version)
        assert "dltensor_versioned" in repr(capsule)
        return capsule


def test_versioned_dlpack_comes_in_and_a_copy_on_the_host_goes_out(monkeypatch):
    monkeypatch.setattr(_native, "gpu_copy", lambda _, to, source, size: ctypes.memmove(to, source, size))
    array = _gpu.on_gpu(VersionedOnly(torch.arange(12, dtype=torch.float32).view(3, 4)[:, 1:3]), "x")
    assert (array.shape, array.row_stride, array.dtype) == ((3, 2), 4, np.float32)
    assert torch.from_dlpack(array.__dlpack__(dl_device=(1, 0))).tolist() == [[1, 2], [5, 6], [9, 10]]
    for request in ({"dl_device": (1, 0), "copy": False}, {"dl_device": (2, 7)}):
        with pytest.raises(BufferError, match="can only be copied to the host"):
            array.__dlpack__(**request)


def test_triton_refuses_a_gpu_that_is_too_old_for_it(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name)
    monkeypatch.setattr(_triton, "_gpu_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", [(7, 5), (8, 0)].__getitem__)
    _triton.require_available(1)
    with pytest.raises(oe.BackendUnavailable, match=r"compute capability 7\.5, but Triton needs 8\.0"):
        _triton.require_available(0)
