"""Problems to train, places to train them, and comparisons."""

import contextlib
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

import orderengine as oe

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"

ACTIVATIONS = ("relu", "tanh", "gelu_tanh", "sigmoid", "square", "identity", "gelu", "silu", "leaky_relu")
LOSSES = ("cross_entropy", "mse", "binary_cross_entropy")

# One for each update rule, as a function of the rate and of keywords such as the schedule.
OPTIMIZERS = {
    "sgd": oe.SGD,
    "sgd_decay": lambda lr, **more: oe.SGD(lr, weight_decay=0.1, **more),
    "momentum": lambda lr, **more: oe.SGD(lr, momentum=0.9, **more),
    "momentum_decay": lambda lr, **more: oe.SGD(lr, momentum=0.5, weight_decay=0.1, **more),
    "nesterov": lambda lr, **more: oe.SGD(lr, momentum=0.8, nesterov=True, **more),
    "adam": oe.Adam,
    "adam_decay": lambda lr, **more: oe.Adam(lr, betas=(0.7, 0.95), eps=1e-4, weight_decay=0.1, **more),
    "adamw": lambda lr, **more: oe.AdamW(lr, weight_decay=0.2, **more),
}


@dataclass(frozen=True)
class Target:
    """A place where the engine can run, and what it takes."""

    backend: str
    isa: str = ""
    kernel: str = "auto"
    threads: int | None = None
    dtypes: tuple[str, ...] = ("float32", "float64")
    embeddings: bool = True

    def __str__(self):
        return "-".join(str(part) for part in (self.backend, self.isa, self.kernel, self.threads) if part)

    def call(self, function, *args, **keywords):
        """Call `oe.train` or a query here."""
        place = {"backend": self.backend, "kernel": self.kernel, "threads": self.threads}
        with self.environment():
            return function(*args, **place | keywords)

    @contextlib.contextmanager
    def environment(self):
        """Forces the instruction set. Hold it around threads that call at once."""
        before = os.environ.get("ORDERENGINE_ISA", "")
        os.environ["ORDERENGINE_ISA"] = self.isa
        try:
            yield
        finally:
            os.environ["ORDERENGINE_ISA"] = before

    def takes(self, net):
        if isinstance(net, oe.MLP):
            return self.embeddings or net.embedding is None
        return self.kernel != "lanes"


REFERENCE = Target("reference")
AUTO = Target("auto")
CUDA = Target("cuda", dtypes=("float32",))


@dataclass(frozen=True, eq=False)
class Problem:
    """The inputs of one call of `oe.train`."""

    net: oe.MLP
    data: oe.Dataset
    orders: object
    init: object
    optimizer: oe.Optimizer
    batch_size: int = 1
    dropout_seeds: list | None = None
    recipe: dict = field(default_factory=dict)  # keywords of train

    def but(self, **changes):
        return replace(self, **changes)

    def train(self, target=AUTO, **keywords):
        inputs = {"init": self.init, "optimizer": self.optimizer, "batch_size": self.batch_size}
        inputs["dropout_seeds"] = self.dropout_seeds
        return target.call(oe.train, self.net, self.data, self.orders, **inputs | self.recipe | keywords)

    def select(self, runs, keep=lambda values: values):
        """The same problem for a list of its runs."""

        def pick(value, name=""):
            if isinstance(value, oe.schedules.Schedule):
                return oe.schedules.Schedule(value.shape, **pick(value.settings))
            if isinstance(value, (dict, tuple)):
                return (
                    tuple(map(pick, value)) if isinstance(value, tuple) else {k: pick(v, k) for k, v in value.items()}
                )
            return keep(value[runs]) if np.ndim(value) == 1 + (name in ("schedule", "example_weights")) else value

        return self.but(
            orders=self.orders[runs],
            init=self.init[runs] if np.ndim(self.init) == 2 else self.init,
            optimizer=type(self.optimizer)(**pick(self.optimizer.__getstate__())),
            dropout_seeds=self.dropout_seeds and [self.dropout_seeds[run] for run in runs],
            recipe=pick(self.recipe),
        )


def of_run(problem, run):
    """With plain numbers in its optimizer and recipe."""
    return problem.select([run], lambda values: values[0].item() if values.ndim == 1 else values[0])


def random_data(net, examples=30, *, seed=0, soft=False):
    """Data that fits `net`: labels where its loss takes them, unless `soft` asks for targets."""
    rng = np.random.default_rng(seed)
    inputs, outputs = net.widths[0], net.widths[-1]
    if net.embedding:
        x = rng.integers(0, net.embedding[0], (examples, inputs // net.embedding[1]))
    else:
        x = rng.normal(size=(examples, inputs))
    if soft or net.loss == "binary_cross_entropy" or (net.loss == "mse" and outputs == 1):
        return oe.Dataset(x, rng.random((examples, outputs)))
    return oe.Dataset(x, rng.integers(0, outputs, examples))


def random_problem(net, optimizer=None, *, runs=2, batch_size=3, steps=6, gaps=0.0, soft=False, seed=0):
    """Runs with their own weights and orders. Above batch size 1 the last batch is short."""
    rng = np.random.default_rng([seed, 1])
    data = random_data(net, seed=seed, soft=soft)
    orders = rng.integers(0, len(data), (runs, steps * batch_size - batch_size // 2))
    orders[rng.random(orders.shape) < gaps] = -1
    return Problem(net, data, orders, net.init(range(seed, seed + runs)), optimizer or oe.SGD(0.05), batch_size)


def state_arrays(state):
    names = ("weights", "first_moment", "second_moment", "third_moment", "steps_taken", "diverged_at")
    arrays = {name: getattr(state, name) for name in names} | (vars(state.watch) if state.watch else {})
    return {name: array for name, array in arrays.items() if array is not None}


def result_arrays(result):
    """Every array of a result that has a runs axis."""
    names = ("deltas", "loss", "held_out_loss", "held_out_accuracy", "snapshots")
    records = {name: getattr(result, name) for name in names if getattr(result, name) is not None}
    return state_arrays(result.state) | records


def query_arrays(net, weights, data, target=AUTO):
    scores = target.call(oe.evaluate, net, weights, data)
    return ({} if scores.accuracy is None else {"accuracy": scores.accuracy}) | {
        "evaluated_loss": scores.loss,
        "predictions": target.call(oe.predict, net, weights, data),
        "gradient": target.call(oe.gradient, net, weights, data),
    }


def all_outputs(problem, target, dtype):
    """All that the engine can say about a problem: its training, and the queries at its final weights."""
    result = problem.train(target, dtype=dtype, held_out=problem.data, record_every=2, snapshot_every=3)
    return result_arrays(result) | query_arrays(problem.net, result.weights, problem.data, target)


def rows(arrays, runs):
    return {name: array[runs] for name, array in arrays.items()}


def assert_same_bits(actual, expected, context=""):
    """Compare the bytes of two arrays, results or dictionaries of arrays, so that NaNs and signed zeros count."""
    actual, expected = _named(actual), _named(expected)
    assert actual.keys() == expected.keys(), f"{list(actual)} is not {list(expected)} {context}"
    for name, wanted in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"{name}: type or shape differs {context}"
        if got.tobytes() != wanted.tobytes():
            bits = f"u{got.itemsize}"
            where = tuple(np.argwhere(got.view(bits) != wanted.view(bits))[0].tolist())
            raise AssertionError(f"{name}{list(where)} is {got[where]!r}, not {wanted[where]!r} {context}")


def _named(value):
    if isinstance(value, oe.Result):
        return result_arrays(value)
    if isinstance(value, oe.State):
        return state_arrays(value)
    return value if isinstance(value, dict) else {"array": value}


def count_distinct(array):
    return len({row.tobytes() for row in array})


_PRELUDE = """
import numpy as np
import orderengine as oe

net = oe.MLP([8, 32, 4])
data = oe.Dataset(np.sin(np.arange(512)).reshape(64, 8), np.arange(64) % 4)

def train(epochs, runs=4, **keywords):
    orders = oe.orders.shuffled(64, epochs=epochs, seeds=range(runs))
    return oe.train(net, data, orders, init=net.init(0), optimizer=oe.SGD(1e-3), **keywords)
"""


def python_command(script):
    """A fresh interpreter that runs `script`, in which `train(epochs)` trains a small network."""
    return [sys.executable, "-c", _PRELUDE + textwrap.dedent(script)]


def run_python(script):
    done = subprocess.run(python_command(script), capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done
