"""Bad input is refused before any work, by name and position."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import orderengine as oe
from support import assert_same_bits

NET = oe.MLP([2, 4, 3])
TOKEN_NET = oe.MLP([4, 3], embedding=(5, 2))
X = np.arange(12.0).reshape(6, 2) / 12
Y = np.arange(6) % 3
DATA = oe.Dataset(X, Y)
INIT = NET.init(0)


def refused(kind, *fragments):
    """Expects an error whose message holds the fragments, in order."""
    return pytest.raises(kind, match=".*".join(map(re.escape, fragments)))


def train(net=NET, data=DATA, orders=(0, 1, 2, 3), **changes):
    defaults = {"init": net.init(0) if isinstance(net, oe.MLP) else INIT, "optimizer": oe.SGD(0.1)}
    return oe.train(net, data, orders, **defaults | changes)


def spoiled(array, position, value):
    copy = np.array(array, dtype=np.asarray(value).dtype)
    copy[position] = value
    return copy


# Each is beyond any range below. The large ones are in range once they wrap in 32 or 64 bits.
BAD_NUMBERS = [6, -2, 1.5, -0.5, np.nan, np.inf, 2**31, 2**32 + 1, 2**32 - 1, -(2**32), np.uint64(2**64 - 1), 1e300]
BAD_NUMBERS += [np.uint32(2**32 - 1), np.uint8(255), np.float32(0.25)]


@pytest.mark.parametrize("value", BAD_NUMBERS, ids=repr)
class TestNumbersThatIndex:
    def test_in_orders(self, value):
        orders = spoiled(np.zeros((2, 4)), (1, 2), value)
        with refused(ValueError, "orders[1, 2] is "):
            train(orders=orders)
        with refused(ValueError, "orders[1, 2] is "):
            train(orders=oe.orders.sequential(3) + orders)

    def test_in_labels(self, value):
        with refused(ValueError, "y[4] is "):
            train(data=oe.Dataset(X, spoiled(Y, 4, value)))

    def test_in_token_ids(self, value):
        with refused(ValueError, "x[3, 1] is "):
            train(TOKEN_NET, oe.Dataset(spoiled(np.zeros((6, 2)), (3, 1), value), Y))

    def test_in_a_sequence_of_books(self, value):
        with refused(ValueError, "sequence[1, 0] is "):
            oe.orders.blocks([3, 3], spoiled(np.zeros((2, 2)), (1, 0), value))


@pytest.mark.parametrize("query", [oe.evaluate, oe.gradient])
@pytest.mark.parametrize("label", [-1, 3])
def test_labels_just_out_of_range(query, label):
    with refused(ValueError, f"y[5] is {label}", "from 0 to 2"):
        query(NET, INIT, oe.Dataset(X, spoiled(Y, 5, label)))


@pytest.mark.parametrize("token", [-1, 5])
def test_tokens_just_out_of_range(token):
    with refused(ValueError, f"x[0, 1] is {token}", "from 0 to 4"):
        oe.predict(TOKEN_NET, TOKEN_NET.init(0), [[0, token]])


def test_an_index_too_large_for_any_integer_type():
    with refused(ValueError, "orders[0, 1] is "):
        train(orders=[0, 2**64])


@pytest.mark.parametrize("convert", [list, np.array, torch.tensor])
def test_a_mask_is_no_order(convert):
    with refused(TypeError, "orders", "boolean"):
        train(orders=convert([True, False, True]))
    with refused(TypeError, "sequence", "boolean"):
        oe.orders.blocks([3, 3], convert([True, False]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.longdouble])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_data_that_is_not_finite(value, dtype):
    with refused(ValueError, "x[4, 1] is ", "finite"):
        oe.Dataset(spoiled(X, (4, 1), dtype(value)), Y)
    with refused(ValueError, "y[2, 0] is ", "finite"):
        oe.Dataset(X, spoiled(X, (2, 0), dtype(value)))
    with refused(ValueError, "x[4, 1] is ", "finite"):
        oe.predict(NET, INIT, spoiled(X, (4, 1), dtype(value)))


def test_numbers_that_overflow_float32():
    huge, net = spoiled(X, (4, 1), -1e39), oe.MLP([2, 2], loss="mse")
    with refused(ValueError, "x[4, 1] is -1e+39", "float32"):
        train(data=oe.Dataset(huge, Y))
    with refused(ValueError, "y[4, 1] is -1e+39", "float32"):
        train(net, oe.Dataset(X, huge))
    with refused(ValueError, "held_out.x[4, 1] is -1e+39", "float32"):
        train(held_out=oe.Dataset(huge, Y))
    with refused(ValueError, "init[0, 3] is 1e+39", "float32"):
        train(init=spoiled(INIT, 3, 1e39))
    assert train(data=oe.Dataset(huge, Y), orders=[4], dtype="float64").diverged_at == -1


@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy"])
@pytest.mark.parametrize("value", [-1.0, 1.5])
def test_targets_that_are_no_probabilities(loss, value):
    with refused(ValueError, "y[3, 0] is ", "from 0 to 1"):
        train(oe.MLP([2, 2], loss=loss), oe.Dataset(X, spoiled(X, (3, 0), value)))


@pytest.mark.parametrize(
    ("x", "y", "kind", "fragments"),
    [
        (np.zeros((0, 2)), [], ValueError, ["x has no examples"]),
        ([], [], ValueError, ["x has no examples"]),
        (np.zeros((6, 0)), Y, ValueError, ["x has shape (6, 0)"]),
        (X[:, 0], Y, ValueError, ["x has shape (6,)", "(n, features)"]),
        (np.zeros((6, 2, 2)), Y, ValueError, ["x has shape (6, 2, 2)"]),
        (X, Y[:5], ValueError, ["y has 5 examples", "x has 6"]),
        (X, 1, ValueError, ["y has shape ()"]),
        (X, np.zeros((6, 1, 1)), ValueError, ["y has shape (6, 1, 1)"]),
        ([[1, 2], [3]], [0, 1], ValueError, ["x must be a rectangular array"]),
        ([[1, None]], [0], TypeError, ["x[0, 1]", "None"]),
        ([[1, 10**400]], [0], ValueError, ["x[0, 1]", "overflows"]),
        (np.array([[1, np.complex128(1j)]], object), [0], TypeError, ["x[0, 1]", "real number"]),
        (np.array([[1, np.str_("cat")]], object), [0], TypeError, ["x[0, 1]", "real number"]),
        (X, None, TypeError, ["y must", "None"]),
        (X, list("abcabc"), TypeError, ["y must hold real numbers"]),
        (pd.DataFrame({"age": Y, "city": list("abcabc")}), Y, TypeError, ["x['city'][0]", "str 'a'"]),
        (pd.DataFrame({"age": Y, "day": pd.to_datetime(Y)}), Y, TypeError, ["x['day'] must hold real numbers"]),
        (pd.DataFrame({"age": Y, "place": list(X)}), Y, ValueError, ["x['place'] holds arrays"]),
        (pd.DataFrame({"age": pd.array([1, None], "Int64")}), [0, 1], ValueError, ["x[1, 0] is nan"]),
        (X, pd.Categorical(list("abcabc")), TypeError, ["y[0] must be a real number", "'a'"]),
        (list(np.ma.masked_equal(X, 0.25)), Y, ValueError, ["x[1][1] is masked"]),
        (scipy.sparse.coo_array((10**9, 10**6)), Y, MemoryError, ["a dense copy of x"]),
        (X + 1j, Y, TypeError, ["x must hold real numbers", "complex"]),
        (np.ma.masked_equal(X, 0.25), Y, ValueError, ["x[1, 1] is masked"]),
        (torch.zeros(6, 2, device="meta"), Y, TypeError, ["x must", "CPU memory"]),
    ],
)
def test_data_of_the_wrong_shape_or_type(x, y, kind, fragments):
    with refused(kind, *fragments):
        oe.Dataset(x, y)


@pytest.mark.parametrize(
    ("changes", "kind", "fragments"),
    [
        ({"net": [2, 4, 3]}, TypeError, ["net must be", "MLP", "list"]),
        ({"net": oe.MLP([3, 3])}, ValueError, ["x has shape (6, 2)", "3 features"]),
        ({"net": oe.MLP([6, 3], embedding=(5, 2))}, ValueError, ["x has shape (6, 2)", "3 tokens"]),
        ({"net": oe.MLP([2, 3], loss="binary_cross_entropy")}, ValueError, ["y has shape (6,)", "(6, 3)"]),
        ({"data": (X, Y)}, TypeError, ["data must be", "Dataset", "tuple"]),
        ({"data": oe.Dataset(X, X)}, ValueError, ["y has shape (6, 2)", "(6, 3)", "(6,) labels"]),
        ({"data": oe.Dataset(X, X[:, 1:])}, ValueError, ["y[0, 0] is 0.08", "a label must be a whole number"]),
        ({"held_out": (X, Y)}, TypeError, ["held_out must be", "Dataset"]),
        ({"held_out": oe.Dataset(X, Y + 1)}, ValueError, ["held_out.y[2] is 3"]),
        ({"held_out": oe.Dataset(X[:, :1], Y)}, ValueError, ["held_out.x has shape (6, 1)"]),
        ({"orders": oe.orders.sequential(7)}, ValueError, ["orders cover 7 examples", "data has 6"]),
        ({"orders": oe.orders.blocks([4, 4], [0])}, ValueError, ["orders cover 8 examples"]),
        ({"orders": np.zeros((2, 2, 2), int)}, ValueError, ["orders has shape (2, 2, 2)"]),
        ({"orders": np.zeros((0, 4), int)}, ValueError, ["orders has 0 runs"]),
        ({"orders": 3}, ValueError, ["orders has shape ()"]),
        ({"orders": None}, TypeError, ["orders", "None"]),
        ({"orders": [[0, 1], [2]]}, ValueError, ["orders must be a rectangular array"]),
        ({"orders": [oe.orders.sequential(3)] * 2}, TypeError, ["orders", "to_array"]),
        ({"init": INIT[1:]}, ValueError, ["init has shape", "26", "27"]),
        ({"init": NET.init(range(2)).T}, ValueError, ["init has shape (27, 2)"]),
        ({"init": np.zeros((0, 27))}, ValueError, ["init has shape (0, 27)"]),
        ({"init": 0}, ValueError, ["init has shape ()"]),
        ({"init": NET.unflatten(INIT)}, TypeError, ["init", "dict"]),
        ({"optimizer": "adam"}, TypeError, ["optimizer must be", "'adam'"]),
        ({"optimizer": oe.SGD}, TypeError, ["optimizer must be"]),
        ({"optimizer": oe.SGD(0.1, schedule=[1, 1, 1])}, ValueError, ["schedule has 3 steps", "needs 4"]),
        ({"batch_size": 0}, ValueError, ["batch_size is 0", "at least 1"]),
        ({"batch_size": -1}, ValueError, ["batch_size is -1"]),
        ({"batch_size": 2**64}, ValueError, ["batch_size is ", "at most"]),
        ({"batch_size": 2.0}, TypeError, ["batch_size must be an integer", "2.0"]),
        ({"batch_size": None}, TypeError, ["batch_size must be an integer"]),
        ({"dtype": "float16"}, ValueError, ["dtype is 'float16'", "'float32' or 'float64'"]),
        ({"dtype": None}, ValueError, ["dtype is None"]),
        ({"dtype": torch.float32}, ValueError, ["dtype is torch.float32"]),
        ({"dtype": "float32,,"}, ValueError, ["dtype is 'float32,,'"]),
        ({"backend": "gpu"}, ValueError, ["backend is 'gpu'", "'cpu'"]),
        ({"backend": None}, TypeError, ["backend must be"]),
        ({"backend": "cpu", "kernel": "fast"}, ValueError, ["kernel is 'fast'", "'tiles'"]),
        ({"threads": 0}, ValueError, ["threads is 0"]),
        ({"threads": -1}, ValueError, ["threads is -1"]),
        ({"threads": 2**32 + 1}, ValueError, ["threads is ", "at most"]),
        ({"progress": "yes"}, TypeError, ["progress must be"]),
        ({"steps": 3}, TypeError, ["steps must be the pair"]),
        ({"steps": range(1, 3)}, TypeError, ["steps must be the pair"]),
        ({"steps": (-1, 2)}, ValueError, ["steps[0] is -1"]),
        ({"steps": (3, 2)}, ValueError, ["steps[1] is 2", "at least 3"]),
        ({"steps": (0, 5)}, ValueError, ["steps[1] is 5", "at most 4"]),
        ({"record_every": 0}, ValueError, ["record_every is 0"]),
        ({"record_at": [2, 2]}, ValueError, ["record_at[1] is 2", "rise"]),
        ({"record_at": [0]}, ValueError, ["record_at[0] is 0"]),
        ({"record_at": [1, 5]}, ValueError, ["record_at[1] is 5"]),
        ({"record_at": 2}, TypeError, ["record_at must be a sequence"]),
        ({"record_at": [1], "record_every": 1}, ValueError, ["record_every and record_at"]),
        ({"snapshot_every": 0.5}, TypeError, ["snapshot_every must be an integer"]),
        ({"snapshot_at": [0], "steps": (1, 4)}, ValueError, ["snapshot_at[0] is 0"]),
        ({"snapshot_at": [3, 1]}, ValueError, ["snapshot_at[1] is 1"]),
    ],
)
def test_arguments_of_train(changes, kind, fragments):
    with refused(kind, *fragments):
        train(**changes)


@pytest.mark.parametrize("query", [oe.evaluate, oe.predict, oe.gradient])
def test_arguments_of_queries(query):
    with refused(ValueError, "weights has shape", "26", "27"):
        query(NET, INIT[1:], DATA)
    with refused(ValueError, "x has shape (6, 1)", "2 features"):
        query(NET, INIT, oe.Dataset(X[:, :1], Y))
    with refused(TypeError, "net must be"):
        query(INIT, NET, DATA)
    for mistake in (train(), train().state):
        with refused(TypeError, "weights", type(mistake).__name__):
            query(NET, mistake, DATA)


def test_mismatched_counts_of_runs():
    three = oe.orders.shuffled(6, seeds=range(3))
    with refused(ValueError, "init has 2 runs", "orders has 3"):
        train(orders=three, init=NET.init(range(2)))
    with refused(ValueError, "lr has 2 runs", "orders has 3"):
        train(orders=three, optimizer=oe.SGD([0.1, 0.2]))
    with refused(ValueError, "schedule has 2 runs", "init has 3"):
        train(init=NET.init(range(3)), optimizer=oe.SGD(schedule=np.ones((2, 4))))
    with refused(ValueError, "momentum has 3 runs", "lr has 2"):
        train(optimizer=oe.SGD([0.1, 0.2], momentum=[0, 0.5, 0.9]))
    with refused(ValueError, "sequence has 2 runs", "seeds has 3"):
        oe.orders.blocks([3, 3], [[0], [1]], seeds=range(3))
    with refused(ValueError, "orders has 2 runs", "seeds has 3"):
        oe.orders.concatenate(three, np.zeros((2, 1), int))


@pytest.mark.parametrize("value", [-0.1, np.nan, np.inf])
@pytest.mark.parametrize(
    ("make", "name"),
    [(oe.SGD, name) for name in ("lr", "momentum", "weight_decay")]
    + [(make, name) for make in (oe.Adam, oe.AdamW) for name in ("lr", "eps", "weight_decay")],
)
def test_negative_or_nan_rates(make, name, value):
    with refused(ValueError, f"{name} is {value}"):
        make(**{name: value})
    with refused(ValueError, f"{name}[1] is {value}"):
        make(**{name: [0.1, value]})


@pytest.mark.parametrize(
    ("settings", "kind", "fragments"),
    [
        ({"lr": "0.1"}, TypeError, ["lr must hold real numbers, got the text '0.1'"]),
        ({"schedule": "cosine"}, TypeError, ["schedule must be one such as", "'cosine'"]),
        ({"lr": None}, TypeError, ["lr", "None"]),
        ({"lr": []}, ValueError, ["lr has 0 runs"]),
        ({"lr": [[0.1], [0.2]]}, ValueError, ["lr has shape (2, 1)"]),
        ({"betas": (1, 0.9)}, ValueError, ["betas[0] is 1", "below 1"]),
        ({"betas": (0.9, [0.9, -1])}, ValueError, ["betas[1][1] is -1"]),
        ({"betas": 0.9}, TypeError, ["betas must be the pair"]),
        ({"betas": [(0.9, 0.99)] * 3}, ValueError, ["betas must be the pair"]),
        ({"schedule": [1, -1]}, ValueError, ["schedule[1] is -1"]),
        ({"schedule": [[1, 1], [np.nan, 1]]}, ValueError, ["schedule[1, 0] is nan"]),
        ({"schedule": []}, ValueError, ["schedule has shape", "at least one step"]),
        ({"schedule": 0.5}, ValueError, ["schedule has shape ()"]),
        ({"schedule": lambda step: 1}, TypeError, ["schedule", "function"]),
    ],
)
def test_arguments_of_optimizers(settings, kind, fragments):
    with refused(kind, *fragments):
        oe.Adam(**settings)


def test_the_base_class_is_no_optimizer():
    with refused(TypeError, "SGD, Adam or AdamW"):
        train(optimizer=oe.Optimizer())


def test_a_schedule_must_cover_the_non_empty_steps_of_the_states_whole_life():
    optimizer = oe.SGD(0.1, schedule=[1, 1, 1])
    state = train(orders=[[0, -1, -1, -1], [0, -1, 1, 2]], optimizer=optimizer).state
    assert train(orders=[[0, 1], [-1, -1]], init=state, optimizer=optimizer).state.steps_taken.tolist() == [3, 3]
    with refused(ValueError, "schedule has 3 steps", "run 1 needs 4"):
        train(orders=[0], init=state, optimizer=optimizer)


def test_a_state_that_cannot_be_carried_on():
    adam = oe.Adam()
    result = train(optimizer=adam)
    with refused(TypeError, "init is a Result", ".state"):
        train(init=result, optimizer=adam)
    with refused(ValueError, "adam", "SGD", "state.weights"):
        train(init=result.state)
    with refused(ValueError, "float32 state", "dtype"):
        train(init=result.state, optimizer=adam, dtype="float64")
    with refused(ValueError, "the state has shape (1, 27)"):
        train(oe.MLP([2, 3]), init=result.state, optimizer=adam)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("first_moment", np.zeros((2, 27), np.float32)),
        ("first_moment", np.zeros((1, 27))),
        ("first_moment", None),
        ("second_moment", np.zeros((1, 5), np.float32)),
        ("second_moment", None),
        ("steps_taken", np.array([-1])),
        ("steps_taken", np.array([1, 1])),
        ("steps_taken", np.array([1.5])),
        ("steps_taken", [1.5]),
        ("steps_taken", None),
        ("diverged_at", np.array([-2])),
        ("diverged_at", np.array([np.nan])),
    ],
)
def test_a_state_put_together_wrongly(field, value):
    state = dataclasses.replace(train(optimizer=oe.Adam()).state, **{field: value})
    with refused((TypeError, ValueError), field):
        train(init=state, optimizer=oe.Adam())


@pytest.mark.parametrize("selection", [2, [0, -3], [True], 0.5, (0, 1), [], slice(0, 0), [[0, 1]], None], ids=str)
def test_selections_of_runs(selection):
    for runs in (train(init=NET.init(range(2))).state, oe.orders.shuffled(6, seeds=range(2))):
        with pytest.raises((IndexError, TypeError, ValueError), match=r"index|indices|select"):
            runs[selection]


@pytest.mark.parametrize(
    ("widths", "settings", "kind", "fragments"),
    [
        ([4], {}, ValueError, ["widths has 1 entries"]),
        (4, {}, TypeError, ["widths must be a sequence"]),
        ({4, 8, 2}, {}, TypeError, ["widths must be a sequence", "set"]),
        ([4, 0, 2], {}, ValueError, ["widths[1] is 0"]),
        ([4, 2.5], {}, TypeError, ["widths[1] must be an integer"]),
        ([4, 2**32 + 2], {}, ValueError, ["widths[1] is 4294967298"]),
        ([4, 2], {"activation": "swish"}, ValueError, ["activation is 'swish'", "'gelu_tanh'"]),
        ([4, 2], {"activation": torch.relu}, TypeError, ["activation must be a name"]),
        ([4, 2], {"loss": "l1"}, ValueError, ["loss is 'l1'", "'mse'"]),
        ([4, 2], {"bias": "no"}, TypeError, ["bias must be True or False"]),
        ([4, 2], {"embedding": 10}, TypeError, ["embedding must be"]),
        ([4, 2], {"embedding": (10, 2, 2)}, ValueError, ["embedding is", "(vocabulary, dim)"]),
        ([4, 2], {"embedding": (0, 2)}, ValueError, ["embedding[0] is 0"]),
        ([4, 2], {"embedding": (2**32 + 5, 2)}, ValueError, ["vocabulary is 4294967301"]),
        ([4, 2], {"embedding": (10, 3)}, ValueError, ["widths[0] is 4", "dim, 3"]),
    ],
)
def test_arguments_of_networks(widths, settings, kind, fragments):
    with refused(kind, *fragments):
        oe.MLP(widths, **settings)


@pytest.mark.parametrize(
    ("seeds", "kind", "fragment"),
    [
        (-1, ValueError, " is -1"),
        (2**64, ValueError, " is 18446744073709551616"),
        ([0, -1], ValueError, "[1] is -1"),
        (np.array([0, -1]), ValueError, "[1] is -1"),
        (range(1, -2, -1), ValueError, "[2] is -1"),
        ([], ValueError, " is empty"),
        (range(0), ValueError, " is empty"),
        (None, TypeError, " must be an integer"),
        (0.5, TypeError, " must be an integer"),
        (np.arange(2.0), TypeError, "[0] must be an integer"),
        ({3, 8}, TypeError, " must be a sequence"),
        ("12", TypeError, " must be a sequence"),
    ],
)
def test_seeds(seeds, kind, fragment):
    with refused(kind, "seed" + fragment):
        NET.init(seeds)
    with refused(kind, "seeds" + fragment):
        oe.orders.shuffled(6, seeds=seeds)


@pytest.mark.parametrize(
    ("call", "kind", "fragments"),
    [
        (lambda: oe.orders.sequential(0), ValueError, ["n is 0"]),
        (lambda: oe.orders.shuffled(DATA, seeds=0), TypeError, ["n must be an integer", "Dataset"]),
        (lambda: oe.orders.shuffled(6, epochs=0, seeds=0), ValueError, ["epochs is 0"]),
        (lambda: oe.orders.shuffled(6, epochs=0.5, seeds=0), TypeError, ["epochs must be an integer"]),
        (lambda: oe.orders.shuffled(6, seeds=0, first_epoch=-1), ValueError, ["first_epoch is -1"]),
        (lambda: oe.orders.with_replacement(6, 0, seeds=0), ValueError, ["length is 0"]),
        (lambda: oe.orders.blocks([3, 0]), ValueError, ["sizes[1] is 0"]),
        (lambda: oe.orders.blocks([]), ValueError, ["sizes is empty"]),
        (lambda: oe.orders.blocks({0: 3, 1: 3}), TypeError, ["sizes must be a sequence", "dict"]),
        (lambda: oe.orders.blocks([3, 3], []), ValueError, ["sequence"]),
        (lambda: oe.orders.blocks([3, 3], [0, 2]), ValueError, ["sequence[0, 1] is 2", "from 0 to 1"]),
        (lambda: oe.orders.alternating([3, 3], 0), ValueError, ["block_length is 0"]),
        (oe.orders.concatenate, ValueError, ["orders is empty"]),
        (lambda: oe.orders.concatenate([]), ValueError, ["orders is empty"]),
        (lambda: oe.orders.sequential(6).to_array(0), ValueError, ["batch_size is 0"]),
        (lambda: oe.orders.sequential(2**40, epochs=2**40).n_steps(), ValueError, ["orders have", "slots"]),
        (lambda: np.asarray(oe.orders.sequential(6)), TypeError, ["to_array(batch_size)"]),
    ],
)
def test_arguments_of_orders(call, kind, fragments):
    with refused(kind, *fragments):
        call()


def endless(runs=1):
    return oe.orders.shuffled(6, epochs=10**13, seeds=range(runs))


@pytest.mark.parametrize(
    "call",
    [
        lambda: train(oe.MLP([2, 10**6, 3]), orders=endless(10**6)),
        lambda: train(orders=endless(), snapshot_every=1),
        lambda: train(orders=endless(), record_at=range(1, 10**13)),
        lambda: train(orders=endless(10**6), record_every=10**7 * 6),
        lambda: train(orders=oe.orders.with_replacement(6, 10**14, seeds=0), batch_size=10**14),
        lambda: endless().to_array(),
        lambda: endless(10**15),
        lambda: endless(2**64),
        lambda: oe.MLP([10**7, 10**7]).init(0),
        lambda: oe.Dataset(np.broadcast_to(0.0, (10**7, 10**7)), Y),
        lambda: oe.predict(NET, np.broadcast_to(INIT, (10**13, 27)), DATA),
        lambda: oe.gradient(NET, np.broadcast_to(INIT, (10**13, 27)), DATA),
        lambda: oe.evaluate(NET, np.broadcast_to(INIT, (10**13, 27)), DATA),
    ],
)
def test_a_job_too_big_for_memory(call):
    with pytest.raises(MemoryError, match=r"\d ?[KMGTPEZ]i?B"):
        call()


def test_a_fault_at_the_very_end_is_found_before_any_work():
    heard = []
    with refused(ValueError, "orders[0, 0] is 6"):
        train(orders=oe.orders.concatenate(endless(), [6]), progress=heard.append)
    assert not heard


def test_a_refusal_leaves_the_engine_as_it_was():
    before = train()
    with refused(ValueError, "y[2] is 2"):
        train(oe.MLP([2, 2]))
    assert_same_bits(train(), before)


def test_the_lanes_kernel_takes_no_embedding():
    with refused(ValueError, "kernel is 'lanes'", "embedding"):
        train(TOKEN_NET, oe.Dataset(np.zeros((6, 2), int), Y), backend="cpu", kernel="lanes")
