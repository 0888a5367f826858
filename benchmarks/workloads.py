"""The jobs that are timed, and the inputs that every contestant gets."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

import orderengine as oe

Array = NDArray[Any]

EXAMPLES = 4096
TARGET_EXAMPLES = 100  # the first of them, for influence
MOMENTUM = 0.9
BETAS = (0.9, 0.999)
EPS = 1e-8
DECAY = 0.01  # AdamW's


@dataclass(frozen=True)
class Workload:
    name: str
    widths: tuple[int, ...]
    batch: int
    optimizer: str  # "sgd", "momentum", "adam" or "adamw"
    runs: int
    steps: int
    activation: str = "relu"
    embedding: tuple[int, int] | None = None
    features: str = "normal"  # or "pixels", of which half are zero, or "two-hot"

    @property
    def net(self) -> oe.MLP:
        if self.features == "two-hot":
            return oe.MLP(self.widths, activation=self.activation, loss="mse", bias=False)
        return oe.MLP(self.widths, activation=self.activation, embedding=self.embedding)

    @property
    def lr(self) -> float:
        return {"sgd": 0.01, "momentum": 0.002, "adam": 0.0002, "adamw": 0.0002}[self.optimizer]

    @property
    def flops(self) -> float:
        """Of the three matrix products. Only an embedding needs the errors of the first layer's inputs."""
        weights = [inputs * outputs for inputs, outputs in itertools.pairwise(self.widths)]
        return float(
            self.runs * self.steps * self.batch * (6 * sum(weights) - (0 if self.embedding else 2 * weights[0]))
        )

    def __str__(self) -> str:
        shape = "-".join(map(str, self.widths))
        return f"{shape} {self.activation}, batch {self.batch}, {self.optimizer}, {self.runs} x {self.steps}"


WORKLOADS = (
    Workload("toy", (2, 16, 16, 2), 1, "sgd", 4096, 200),
    Workload("online", (64, 32, 32, 10), 1, "sgd", 1024, 200),
    Workload("digits", (64, 64, 64, 10), 16, "momentum", 512, 100),
    Workload("mnist1d", (40, 100, 100, 10), 100, "adam", 128, 40),
    Workload("fedavg", (784, 200, 200, 10), 10, "sgd", 32, 60),
    Workload("wide", (784, 512, 512, 10), 128, "adam", 8, 40),
    Workload("characters", (128, 128, 128, 77), 32, "sgd", 32, 200, "tanh", (77, 16)),
)
SPARSE_WORKLOADS = (
    Workload("pixels", (784, 96, 10), 1, "sgd", 32, 500, features="pixels"),
    Workload("two-hot", (62, 128, 31), 48, "adamw", 32, 150, "square", features="two-hot"),
)


@dataclass(frozen=True)
class TransformerWorkload:
    """`Transformer`'s defaults, with every position scored."""

    name: str
    vocabulary: int
    context: int
    dim: int
    heads: int
    layers: int
    batch: int
    runs: int
    steps: int
    optimizer: ClassVar = "adamw"
    lr: ClassVar = 0.0002

    @property
    def net(self) -> oe.Transformer:
        return oe.Transformer(self.vocabulary, self.context, dim=self.dim, heads=self.heads, layers=self.layers)

    @property
    def flops(self) -> float:
        """Of the matrix products, without attention's masked half."""
        position = 6 * (self.layers * (12 * self.dim + self.context + 1) + self.vocabulary) * self.dim
        return float(self.runs * self.steps * self.batch * self.context * position)

    def __str__(self) -> str:
        shape = f"vocabulary {self.vocabulary}, context {self.context}, dim {self.dim}, {self.heads} heads"
        return f"{shape}, {self.layers} layers, batch {self.batch}, {self.runs} x {self.steps}"


TRANSFORMERS = (
    TransformerWorkload("sorter", 12, 8, 16, 2, 1, 8, 512, 50),
    TransformerWorkload("grokker", 32, 3, 64, 4, 1, 64, 32, 50),
    TransformerWorkload("makemore", 27, 16, 64, 4, 4, 32, 8, 20),
    TransformerWorkload("nanogpt", 65, 64, 128, 4, 4, 12, 2, 20),
)
AnyWorkload: TypeAlias = Workload | TransformerWorkload


@dataclass(frozen=True)
class Inputs:
    x: Array
    y: Array
    orders: Array  # (runs, steps * batch)
    init: Array  # (P,), shared by all runs


def make_inputs(workload: AnyWorkload) -> Inputs:
    """Random inputs, with labels that depend on them so that there is something to learn."""
    random = np.random.default_rng(0)
    x: Array
    y: Array
    if isinstance(workload, TransformerWorkload):
        x = random.integers(workload.vocabulary, size=(EXAMPLES, workload.context), dtype=np.int32)
        y = np.maximum.accumulate(x, axis=1) // 2 + x // 2
    elif workload.features == "two-hot":
        modulus = workload.widths[-1]
        terms = random.integers(modulus, size=(EXAMPLES, 2), dtype=np.int32)
        x, y = np.eye(modulus, dtype=np.float32)[terms].reshape(EXAMPLES, -1), (terms[:, 0] + terms[:, 1]) % modulus
    else:
        x, y = _labelled_by_a_linear_teacher(workload, random)
    orders = random.integers(EXAMPLES, size=(workload.runs, workload.steps * workload.batch), dtype=np.int32)
    return Inputs(x, y, orders, workload.net.init(0))


def _labelled_by_a_linear_teacher(workload: Workload, random: np.random.Generator) -> tuple[Array, Array]:
    inputs, outputs = workload.widths[0], workload.widths[-1]
    x: Array
    features: Array
    if workload.embedding:
        x = random.integers(workload.embedding[0], size=(EXAMPLES, inputs // workload.embedding[1]), dtype=np.int32)
        features = random.standard_normal(workload.embedding)[x].reshape(EXAMPLES, inputs)
    else:
        features = x = random.standard_normal((EXAMPLES, inputs), dtype=np.float32)
    y = np.einsum("ni,io->no", features, random.standard_normal((inputs, outputs))).argmax(axis=1).astype(np.int32)
    return (np.maximum(x, 0) / 4 if workload.features == "pixels" else x), y


def batches_of(workload: Workload, inputs: Inputs) -> list[tuple[Array, Array]]:
    """Each step's `(runs, batch, ...)` inputs and labels."""
    steps = map(np.ascontiguousarray, np.split(inputs.orders, workload.steps, axis=1))
    return [(inputs.x[slots], inputs.y[slots]) for slots in steps]
