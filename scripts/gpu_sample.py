"""A short job on each CUDA kernel, for compute-sanitizer and the profilers."""

from typing import Any

import numpy as np

import orderengine as oe

random = np.random.default_rng(0)
tokens = oe.Dataset(random.integers(30, size=(120, 4)), random.integers(10, size=120))
features = oe.Dataset(random.normal(size=(40, 12)), random.integers(10, size=40))
embedding = oe.MLP([24, 70, 33, 10], activation="tanh", embedding=(30, 6))
JOBS = [
    ("warp", oe.MLP([12, 16, 9, 10]), features, 1),  # in registers
    *((kernel, embedding, tokens, 36) for kernel in ("warp", "block", "tiled")),
]

for kernel, net, data, batch_size in JOBS:
    orders = oe.orders.shuffled(len(data), seeds=range(3))
    recipe: dict[str, Any] = {"init": net.init(0), "optimizer": oe.Adam(), "batch_size": batch_size, "held_out": data}
    print(oe.train(net, data, orders, **recipe, backend="cuda", kernel=kernel))
