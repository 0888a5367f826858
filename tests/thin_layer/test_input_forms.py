"""Inputs may be lists, arrays of any type and layout, or CPU tensors, and are never written to."""

import copy

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

import orderengine as oe
from support import assert_same_bits, query_arrays, random_problem, result_arrays, state_arrays

DENSE = oe.MLP([3, 4, 2], loss="mse")
EMBEDDED = oe.MLP([6, 2], embedding=(4, 2))


def small(shape, limit):
    """Numbers that every type holds exactly."""
    return np.random.default_rng(0).integers(0, limit, shape).astype(np.float32)


def outputs(net, form):
    """The results when every array is given in this form."""
    x, y = form(small((8, 3), 4)), form(small((8, 2) if net is DENSE else (8,), 2))
    init, orders = form(small((2, net.n_params), 2)), form(small((2, 7), 8))
    lr, schedule = form(np.float32([1, 2])), form(small((2, 4), 3))
    data, optimizer = oe.Dataset(x, y), oe.Adam(lr, schedule=schedule)
    result = oe.train(net, data, orders, init=init, optimizer=optimizer, batch_size=2)
    assert np.isfinite(result.weights).all()
    return result_arrays(result) | {
        "predictions": oe.predict(net, init, x, dtype="float32"),
        "gradient": oe.gradient(net, init, data, dtype="float32"),
        "books": oe.orders.blocks([1] * 8, orders).to_array(),
    }


def read_only(array):
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def record_field(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "q", "f2", "f8", "g", ">i2", ">i8", ">f4", ">f8", "O"]
LAYOUTS = {
    "list": np.ndarray.tolist,
    "list_of_arrays": list,
    "fortran": np.asfortranarray,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "reversed_rows": lambda array: array[::-1].copy()[::-1],
    "spaced_rows": lambda array: np.repeat(array, 2, axis=0)[::2],
    "spaced_columns": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "part_of_longer_rows": lambda array: np.concatenate([array, array + 99], axis=-1)[..., : array.shape[-1]],
    "read_only": read_only,
    "unaligned": unaligned,
    "record_field": record_field,
    "nothing_masked": np.ma.array,
    "memoryview": memoryview,
}
TENSORS = {
    "float32": torch.tensor,
    "int64": lambda array: torch.tensor(array).long(),
    "bfloat16": lambda array: torch.tensor(array).bfloat16(),
    "with_gradient": lambda array: torch.tensor(array, requires_grad=True),
    "transposed": lambda array: torch.tensor(array.T.copy()).t(),
}


@pytest.mark.parametrize("net", [DENSE, EMBEDDED], ids=["dense", "embedded"])
class TestEveryFormGivesTheSameBits:
    @pytest.mark.parametrize("dtype", TYPES)
    def test_types(self, net, dtype):
        assert_same_bits(outputs(net, lambda array: array.astype(dtype)), outputs(net, np.array))

    @pytest.mark.parametrize("layout", LAYOUTS)
    def test_layouts(self, net, layout):
        for dtype in ("f4", "f8", "i4", "i8"):  # the engine reads some of these in place
            got = outputs(net, lambda array, dtype=dtype: LAYOUTS[layout](array.astype(dtype)))
            assert_same_bits(got, outputs(net, np.array), dtype)

    @pytest.mark.parametrize("tensor", TENSORS)
    def test_tensors(self, net, tensor):
        assert_same_bits(outputs(net, TENSORS[tensor]), outputs(net, np.array))


def test_booleans_are_zeros_and_ones():
    x, y, weights = small((8, 3), 2), small((8, 2), 2), DENSE.init(0)
    got = query_arrays(DENSE, weights, oe.Dataset(x.astype(bool), y.astype(bool)))
    assert_same_bits(got, query_arrays(DENSE, weights, oe.Dataset(x, y)))


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
def test_labels_may_be_a_column(loss):
    problem = random_problem(oe.MLP([3, 4, 2], loss=loss))
    x, labels = problem.data.x, small(len(problem.data), 2).astype(int)
    column, vector = oe.Dataset(x, labels[:, np.newaxis]), oe.Dataset(x, labels)
    assert column.y.shape == (len(x), 1)
    assert_same_bits(*(problem.but(data=data).train(held_out=data) for data in (column, vector)))
    assert_same_bits(*(query_arrays(problem.net, problem.init, data) for data in (column, vector)))


def test_a_column_is_a_target_for_one_output():
    net, x, y = oe.MLP([3, 1], loss="mse", bias=False), small((8, 3), 4), small((8, 1), 5)
    scores = oe.evaluate(net, np.ones(3), oe.Dataset(x, y))
    assert scores.loss[0] == np.mean((x.sum(axis=1, keepdims=True) - y) ** 2)
    assert scores.accuracy is None


def test_broadcast_rows(target):
    problem = random_problem(DENSE, runs=1)
    views = {"init": np.broadcast_to(problem.init, (3, 26)), "orders": np.broadcast_to(problem.orders, (3, 17))}
    copies = {name: view.copy() for name, view in views.items()}
    assert_same_bits(problem.but(**views).train(target), problem.but(**copies).train(target))


@pytest.mark.parametrize("dtype", ["u1", "i4", "f4", "f8"])
@pytest.mark.parametrize("net", [DENSE, EMBEDDED], ids=["dense", "embedded"])
def test_overlapping_windows_of_a_text(embedding_target, net, dtype):
    text = small(90, 2).astype(dtype)
    for stride in (1, 2):
        x, y = sliding_window_view(text[:-1], 3)[::stride], text[3::stride]
        windows, plain = (random_problem(net).but(data=oe.Dataset(form, y)) for form in (x, x.copy()))
        assert windows.data.x.strides == x.strides
        assert_same_bits(windows.train(embedding_target), plain.train(embedding_target))


def test_inputs_are_never_written_to(target):
    problem = random_problem(DENSE, oe.Adam(0.1), gaps=0.4)
    state = problem.train(target).state
    given = state_arrays(state) | {"init": problem.init, "orders": problem.orders, "x": problem.data.x}
    before = copy.deepcopy(given)
    results = [
        problem.train(target),
        problem.train(target, init=state),
        problem.train(target, init=state, steps=(0, 0)),
    ]
    query_arrays(DENSE, problem.init, problem.data, target)
    assert_same_bits(given, before)
    for result in results:
        assert not any(np.shares_memory(a, b) for a in result_arrays(result).values() for b in given.values())


def test_later_changes_to_an_array_do_not_reach_what_was_made_from_it():
    x, y, lr, seeds = small((8, 3), 4), small((8, 2), 2), np.array([0.01, 0.02]), np.array([1, 2], np.uint64)
    problem = random_problem(DENSE, oe.SGD(lr)).but(data=oe.Dataset(x, y), orders=oe.orders.shuffled(8, seeds=seeds))
    before = problem.train()
    for array in (x, y, lr, seeds):
        array[...] = 7
    assert_same_bits(problem.train(), before)


def test_numpy_scalars_serve_as_integers_and_flags():
    net = oe.MLP(np.array([3, 4, 2], np.uint8), loss=np.str_("mse"), bias=np.True_)
    problem = random_problem(net, oe.SGD(np.float32(0.125)))
    keywords = {"batch_size": np.int8(3), "threads": np.int64(1), "steps": np.array([1, 5]), "dtype": np.float32}
    got = problem.train(record_at=np.array([2, 4]), progress=np.False_, **keywords)
    assert net == DENSE
    assert_same_bits(got, random_problem(DENSE, oe.SGD(0.125)).train(steps=(1, 5), record_every=2))
