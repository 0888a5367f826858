"""What only the cuda back end does: arrays on a GPU, devices and streams. The shared suite checks its arithmetic."""

import gc
import pickle

import numpy as np
import pytest

import orderengine as oe
from orderengine._execution import Execution
from support import (
    AUTO,
    CUDA,
    REFERENCE,
    Target,
    all_outputs,
    assert_same_bits,
    random_problem,
    result_arrays,
    run_python,
)

pytestmark = pytest.mark.cuda

NET = oe.MLP([6, 9, 4])
PROBLEM = random_problem(NET, oe.Adam(0.01), runs=3, gaps=0.2)


class Foreign:
    """An array of another library: it offers DLPack and nothing else."""

    def __init__(self, values):
        self._array = values if isinstance(values, oe.GpuArray) else oe.GpuArray.from_host(values)
        self.streams = []

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self._array.__dlpack__()


def on_host(result):
    return {name: np.asarray(array) for name, array in result_arrays(result).items()}


@pytest.mark.parametrize("net", [NET, oe.MLP([6, 5, 4], embedding=(7, 2))], ids=["dense", "embedding"])
@pytest.mark.parametrize(("x_type", "index_type"), [("f4", "i4"), ("f8", "i8"), ("f4", "i2")])
def test_inputs_on_the_gpu_give_the_same_bits(net, x_type, index_type):
    problem = random_problem(net, oe.Adam(0.01), runs=3, gaps=0.2)
    data = oe.Dataset(Foreign(problem.data.x.astype(x_type)), Foreign(problem.data.y.astype(index_type)))
    moved = problem.but(data=data, orders=Foreign(problem.orders.astype(index_type)), init=Foreign(problem.init))
    assert_same_bits(all_outputs(moved, AUTO, "float32"), all_outputs(problem, REFERENCE, "float32"))
    assert moved.train().backend == "cuda"
    assert set(moved.init.streams) == {1}  # the producer is asked to order its work before the default stream


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["warp", "block", "tiled"])
def test_a_full_card_has_the_bits_of_the_cpu(kernel):
    """More runs than any card holds warps, so that every team takes several, and the last wave is ragged."""
    problem = random_problem(NET, oe.Adam(0.01), runs=20_011, steps=2, gaps=0.2)
    assert_same_bits(problem.train(Target("cuda", kernel=kernel)), problem.train(Target("cpu")))


def test_results_can_stay_on_the_gpu_and_come_back_in():
    first = PROBLEM.train(keep_on_gpu=True, steps=(0, 3), snapshot_every=2)
    expected = PROBLEM.train(REFERENCE, steps=(0, 3), snapshot_every=2)
    kept = first.weights, first.deltas, first.state.second_moment, first.snapshots
    assert all(isinstance(array, oe.GpuArray) for array in kept)
    assert_same_bits(on_host(first), expected)

    runs = [2, 0, 2]
    rest = PROBLEM.but(orders=PROBLEM.orders[runs])
    assert_same_bits(
        rest.train(init=first.state[runs], steps=(3, None)),
        rest.train(REFERENCE, init=expected.state[runs], steps=(3, None)),
    )
    for query in (oe.predict, oe.gradient):
        values = query(NET, first.weights[1], PROBLEM.data, keep_on_gpu=True)
        assert isinstance(values, oe.GpuArray)
        assert_same_bits(np.asarray(values), query(NET, expected.weights[1], PROBLEM.data))
    assert_same_bits(pickle.loads(pickle.dumps(first.state)), expected.state)


def test_an_export_outlives_its_array():
    data = oe.Dataset(Foreign(PROBLEM.data.x), PROBLEM.data.y)
    gc.collect()
    other = oe.GpuArray.from_host(np.zeros_like(PROBLEM.data.x))  # would take the memory, had it been freed
    assert other.address != data.x.address
    assert_same_bits(np.asarray(data.x), PROBLEM.data.x)
    assert_same_bits(pickle.loads(pickle.dumps(data)).x, PROBLEM.data.x)


def spoiled(array, value):
    copy = np.array(array, np.result_type(array, value))
    copy.flat[7] = value
    return Foreign(copy)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: oe.Dataset(spoiled(PROBLEM.data.x, np.nan), PROBLEM.data.y), r"x\[1, 1\] is -?nan"),
        (lambda: PROBLEM.but(data=oe.Dataset(PROBLEM.data.x, spoiled(PROBLEM.data.y, 4))).train(), r"y\[7\] is 4"),
        (lambda: PROBLEM.but(orders=spoiled(PROBLEM.orders, 30)).train(), r"orders\[0, 7\] is 30"),
        (lambda: PROBLEM.but(orders=spoiled(PROBLEM.orders, 0.5)).train(), r"orders\[0, 7\] is 0.5"),
        (lambda: PROBLEM.train(Target("cpu"), init=Foreign(PROBLEM.init)), "init is on a GPU, but backend is 'cpu'"),
        (lambda: PROBLEM.train(Target("cpu"), keep_on_gpu=True), "keep_on_gpu is True, but backend is 'cpu'"),
        (lambda: PROBLEM.train(Target("cpu"), device=0), "device is 0, but backend is 'cpu'"),
        (lambda: PROBLEM.train(CUDA, dtype="float64"), "float64.*backend 'cpu'"),
        (lambda: PROBLEM.train(CUDA, kernel="lanes"), "kernel is 'lanes'.*'warp'"),
    ],
)
def test_bad_values_are_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("dtype", "message"), [("f2", "init is on a GPU and holds"), ("f8", "both must be float32")])
def test_weights_of_another_type_are_refused(dtype, message):
    with pytest.raises(TypeError, match=message):
        PROBLEM.train(init=Foreign(PROBLEM.init.astype(dtype)))


def test_a_device_that_does_not_exist():
    assert PROBLEM.train(device=0).device == 0
    with pytest.raises(oe.BackendUnavailable, match="device is 200"):
        PROBLEM.train(device=200)


def test_out_of_memory_leaves_the_gpu_usable():
    with pytest.raises(MemoryError, match=r"GPU could not supply 4\.0 TiB"):
        oe.GpuArray.empty(0, (2**40,))
    assert_same_bits(PROBLEM.train(CUDA), PROBLEM.train(REFERENCE))


def test_auto_stays_on_the_cpu_for_small_jobs():
    result = PROBLEM.train()
    assert (result.backend, result.device) == ("cpu", None)


def test_the_commands_on_the_cpu_leave_the_gpu_alone(tmp_path):
    """A child can use CUDA only if its parent never did."""
    books = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for book, words in zip(books, ("the quick brown fox ", "jumps over a lazy dog "), strict=True):
        book.write_text(words * 60)
    script = f"""
        import os
        from orderengine.cli import main
        assert main(["commute", *{list(map(str, books))}]) == 0
        if os.fork() == 0:
            print(train(1, backend="cuda").backend, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(script).stdout.endswith("cuda\n")


def test_a_forked_child_gets_the_cpu_or_a_reason():
    script = """
        import os
        train(1, backend="cuda")
        if os.fork() == 0:
            try:
                train(1, backend="cuda")
            except oe.BackendUnavailable as error:
                print(train(1).backend, error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(script).stdout.startswith("cpu the cuda back end can't run: this process was forked")


@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.parametrize(
    ("embeds", "name", "value"),
    [(False, "x", np.nan), (False, "x", 1e39), (False, "y", 4), (False, "y", -1), (False, "y", 0.5),
     (True, "x", 7), (True, "x", 2**32 + 1)],
)  # fmt: skip
def test_an_ensemble_refuses_a_bad_value_as_on_the_cpu(embeds, name, value, batch_size):
    net = oe.MLP([6, 5, 4], embedding=(7, 2) if embeds else None)
    good = {"x": np.ones((3, batch_size, 3 if embeds else 6), int), "y": np.ones((3, batch_size), int)}
    bad = good | {name: good[name].astype(type(value))}
    bad[name].flat[-1] = value
    but_the_last = np.arange(3) < 2
    outcomes = []
    for place, backend in ((np.asarray, "cpu"), (Foreign, "cuda")):
        ensemble = oe.Ensemble(
            net, init=net.init(range(3)), optimizer=oe.SGD(0.1), batch_size=batch_size, backend=backend
        )
        with pytest.raises(ValueError, match=rf"{name}\[2, {batch_size - 1}") as refusal:
            ensemble.step(place(bad["x"]), place(bad["y"]))
        ensemble.step(place(bad["x"]), place(bad["y"]), mask=but_the_last)
        ensemble.step(place(good["x"]), place(good["y"]))
        outcomes.append((str(refusal.value), ensemble.state))
    assert outcomes[0][0] == outcomes[1][0]
    assert_same_bits(outcomes[0][1], outcomes[1][1])


@pytest.mark.parametrize("types", [("f4", "i4"), ("f8", "i8")])
def test_an_ensemble_steps_on_arrays_on_the_gpu(types):
    ensemble = oe.Ensemble(NET, init=Foreign(PROBLEM.init), optimizer=PROBLEM.optimizer, batch_size=3)
    x, y = PROBLEM.data.x.astype(types[0]), PROBLEM.data.y.astype(types[1])
    for slots in np.array_split(PROBLEM.orders, range(3, PROBLEM.orders.shape[1], 3), axis=1):
        ensemble.step(Foreign(x[slots]), Foreign(y[slots]), mask=Foreign(slots >= 0))
    assert ensemble.backend == "cuda"
    assert_same_bits(ensemble.state, PROBLEM.train(REFERENCE).state)
    outputs = ensemble.predict(Foreign(x), keep_on_gpu=True)
    assert isinstance(outputs, oe.GpuArray)
    assert_same_bits(np.asarray(outputs), oe.predict(NET, ensemble.weights, x))
    with pytest.raises(ValueError, match="x is on GPU 0, but the ensemble is on the CPU"):
        oe.Ensemble(NET, init=NET.init(0), optimizer=oe.SGD()).step(Foreign(x[:1]), y[:1])


def test_orders_expand_into_memory_on_the_device():
    orders = oe.orders.blocks([300, 7], [[0, 1], [1, 0], [1, 1]], seeds=[3, 4, 5])
    slots = oe.GpuArray.from_host(np.zeros((2, 40 * 4), np.int64))
    with Execution("expanding", "cuda") as execution:
        orders._handle.window_on_gpu(4, 1, 2, 30, 70, execution, slots.address)
    assert_same_bits(np.asarray(slots), orders.to_array(4)[1:, 30 * 4 : 70 * 4])
