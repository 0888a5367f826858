"""Whatever array-like one function takes, all take, alone or in a list, and give the bits of a NumPy array."""

import inspect

import numpy as np
import pandas as pd
import pyarrow
import pytest
import scipy.sparse
import torch
import xarray as xr

import orderengine as oe
from orderengine.sweeps import Keep, functions
from orderengine.sweeps.job import SweepJob
from support import assert_same_bits, result_arrays, state_arrays

NET = oe.MLP([3, 4, 2], loss="mse")


def small(*shape, limit=2):
    """Numbers that every type holds exactly."""
    return np.random.default_rng(shape).integers(0, limit, shape)


X, Y, LABELS, WEIGHTS = small(8, 3, limit=4), small(8, 2), small(8), small(2, NET.n_params)
ORDERS, RATES, SCHEDULES = small(2, 7, limit=8), np.array([1, 2]), small(2, 7, limit=3)
DATA = oe.Dataset(X, Y)


def of_pandas(dtype):
    return lambda array: (pd.Series if array.ndim == 1 else pd.DataFrame)(array).astype(dtype)


def of_matrices(form):
    return lambda array: form(array) if array.ndim == 2 else array


def mixed_frame(array):
    kinds = ["f4", "Int64", "category", "O", "Sparse[int]"]
    frame = pd.DataFrame(array)
    return frame.astype({place: bool if frame[place].max() <= 1 else kinds[place % 5] for place in frame})


class OnlyConverts:
    def __init__(self, array):
        self._array = array

    def __array__(self, dtype=None, copy=None):
        return self._array


WHOLE_NUMBERS = {
    "tensor": torch.tensor,
    "pandas": of_pandas("i8"),
    "nullable": of_pandas("Int64"),
    "categorical": of_pandas("category"),
    "pandas on Arrow": of_pandas("int64[pyarrow]"),
    "Arrow": lambda array: pyarrow.array(array) if array.ndim == 1 else pyarrow.table(pd.DataFrame(array)),
    "xarray": xr.DataArray,
    "masked": np.ma.array,
    "only __array__": OnlyConverts,
}
FORMS = WHOLE_NUMBERS | {
    "tensor with gradient": lambda array: torch.tensor(array, dtype=torch.float32, requires_grad=True),
    "bfloat16": lambda array: torch.tensor(array).bfloat16(),
    "sparse tensor": lambda array: torch.tensor(array).to_sparse(),
    "nullable floats": of_pandas("Float32"),
    "mixed frame": of_matrices(mixed_frame),
    "column of rows": of_matrices(lambda array: pd.Series(list(array))),
    "sparse matrix": of_matrices(scipy.sparse.csr_matrix),
    "sparse array": of_matrices(scipy.sparse.coo_array),
    "dense matrix": of_matrices(lambda array: array.view(np.matrix)),
}


def alone(form):
    return lambda array: form(array) if array.ndim <= 2 else list(map(form, array))


def in_a_list(form):
    """Matrices as their rows, and vectors as their entries where the library has those."""

    def listed(array):
        if array.ndim == 3:
            return list(map(listed, array))
        if array.ndim == 2:
            return list(scipy.sparse.csr_matrix(array) if scipy.sparse.issparse(form(array)) else map(form, array))
        whole = form(array)
        return list(whole) if isinstance(whole, (torch.Tensor, xr.DataArray)) else array.tolist()

    return listed


def training(form, _):
    data, optimizer = oe.Dataset(form(X), form(Y)), oe.Adam(form(RATES), schedule=form(SCHEDULES))
    settings = {"init": form(WEIGHTS), "optimizer": optimizer, "held_out": oe.Dataset(form(X), form(LABELS))}
    return result_arrays(oe.train(NET, data, form(ORDERS), batch_size=2, **settings))


def queries(form, _):
    weights = form(WEIGHTS)
    return {
        "loss": oe.evaluate(NET, weights, DATA, dtype="float32").loss,
        "outputs": oe.predict(NET, weights, form(X), dtype="float32"),
        "gradient": oe.gradient(NET, weights, DATA, dtype="float32"),
        "hvp": oe.hvp(NET, weights, DATA, weights, dtype="float32"),
    }


def stepping(form, _):
    ensemble = oe.Ensemble(NET, init=form(WEIGHTS[::-1].copy()), optimizer=oe.Adam(), batch_size=4)
    ensemble.overwrite([0, 1], form(WEIGHTS))
    x, y, mask = form(X.reshape(2, 4, 3)), form(Y.reshape(2, 4, 2)), small(2, 4) == 0
    ensemble.step(x, y, mask=mask.tolist())
    ensemble.step(x, form(LABELS.reshape(2, 4)))
    ensemble.step(x, output_gradient=y)
    ensemble.step(form(X[:4]), form(LABELS[:4]), shared=True)
    return state_arrays(ensemble.state) | {"own": ensemble.predict(x), "shared": ensemble.predict(form(X))}


def ordering(form, _):
    joined = oe.orders.blocks([1] * 8, form(ORDERS)) + form(ORDERS)
    return {"orders": oe.orders.concatenate(joined, form(LABELS)).to_array()}


def exchanging(form, folder):
    oe.save_weights(folder / "weights", NET, form(WEIGHTS))
    arrays = {"saved": oe.load_weights(folder / "weights")[1], **NET.unflatten(form(WEIGHTS))}
    arrays["module"] = oe.from_torch(oe.to_torch(NET, form(WEIGHTS[0])))[1]
    return {name: array.astype(float) for name, array in arrays.items()}


def sweep_job(*arguments, **keywords):
    given = inspect.signature(oe.sweep).bind(*arguments, backend="cpu", threads=1, **keywords)
    given.apply_defaults()
    return SweepJob.of(given.arguments)


def sweeping(form, _):
    """The job that `sweep` and `estimate` make of their arguments, tried on its first run."""
    keep, optimizer = Keep(function=lambda run: form(X)), oe.Adam(form(RATES), schedule=form(SCHEDULES))
    job = sweep_job(NET, DATA, form(ORDERS), optimizer=optimizer, batch_size=2, keep=keep)
    result = job.train(job.design.runs(np.indices((2, 2, 2)).reshape(3, -1)), False)
    return result_arrays(result) | {"output": functions.outputs(keep.function, None)["value"].astype(float)}


@pytest.mark.parametrize("function", [training, queries, stepping, ordering, exchanging, sweeping])
@pytest.mark.parametrize("packing", [alone, in_a_list])
def test_every_function_takes_every_form(function, packing, tmp_path):
    expected = function(np.array, tmp_path)
    for name, form in FORMS.items():
        assert_same_bits(function(packing(form), tmp_path), expected, name)


def counting(form):
    orders = oe.orders.blocks(form(np.array([3, 5])), seeds=form(np.array([7, 2**60 + 1, 1])))
    net, chosen = oe.MLP(form(np.array([3, 4, 2])), loss="mse"), form(np.array([2, 0]))
    settings = {"record_at": form(np.array([2, 5])), "optimizer": oe.SGD()}
    result = oe.train(net, DATA, orders, init=net.init(form(np.array([4, 5, 6]))), **settings)
    ensemble = oe.Ensemble(net, init=result.state, optimizer=oe.SGD())
    ensemble.clone(chosen, 1)
    sweep = sweep_job(net, DATA, orders, init_seeds=chosen, optimizer=oe.SGD(), batch_size=form(np.array([1, 2])))
    picked = {"orders": orders[chosen].to_array(), "state": result.state[chosen].weights, "cloned": ensemble.weights}
    return result_arrays(result) | picked | sweep.design.first.settings


@pytest.mark.parametrize("name", WHOLE_NUMBERS)
@pytest.mark.parametrize("packing", [alone, in_a_list])
def test_seeds_sizes_and_selections_take_every_form_of_integers(name, packing):
    assert_same_bits(counting(packing(WHOLE_NUMBERS[name])), counting(np.array))


@pytest.mark.parametrize(
    "form", [torch.tensor, of_pandas("boolean"), pyarrow.array, lambda mask: list(torch.tensor(mask))]
)
def test_masks_take_every_form_of_booleans(form):
    ensemble = oe.Ensemble(NET, init=WEIGHTS, optimizer=oe.SGD())
    ensemble.step(X[:2], Y[:2], mask=form(np.array([False, True])))
    assert ensemble.state.steps_taken.tolist() == [0, 1]
    assert ensemble.state[form(np.array([False, True]))].steps_taken.tolist() == [1]


def test_a_frame_of_seeds_is_not_taken_for_its_labels():
    with pytest.raises(TypeError, match=r"seed\[0\] must be an integer"):
        NET.init(pd.DataFrame([[7, 8]]))
