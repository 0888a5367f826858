"""orderengine as a contestant."""

from __future__ import annotations

from typing import Any

import numpy as np

import orderengine as oe

from .contest import Entry
from .workloads import BETAS, DECAY, EPS, MOMENTUM, AnyWorkload, Array, Inputs, Workload, batches_of


def optimizer_of(workload: AnyWorkload) -> oe.Optimizer:
    if workload.optimizer == "adamw":
        return oe.AdamW(workload.lr, BETAS, EPS, DECAY)
    if workload.optimizer == "adam":
        return oe.Adam(workload.lr, BETAS, EPS)
    return oe.SGD(workload.lr, MOMENTUM if workload.optimizer == "momentum" else 0)


def whole_call(workload: AnyWorkload, inputs: Inputs, **options: Any) -> list[Entry]:
    """Everything from NumPy arrays to `.deltas` is timed."""

    def run() -> Array:
        data = oe.Dataset(inputs.x, inputs.y)
        settings = {"init": inputs.init, "optimizer": optimizer_of(workload), "batch_size": workload.batch, **options}
        return oe.train(workload.net, data, inputs.orders, progress=False, **settings).deltas

    return [Entry("", run, np.asarray)]


def chosen_kernel(workload: AnyWorkload, inputs: Inputs) -> str:
    data, rule = oe.Dataset(inputs.x, inputs.y), optimizer_of(workload)
    settings: dict[str, Any] = {"batch_size": workload.batch, "backend": "cpu", "progress": False}
    return oe.train(workload.net, data, inputs.orders, init=inputs.init, optimizer=rule, **settings).kernel


def on_gpu(workload: Workload, inputs: Inputs, **options: Any) -> list[Entry]:
    """As for the peers, the inputs start on the GPU and the deltas stay there."""
    x, y, orders, init = map(oe.GpuArray.from_host, (inputs.x, inputs.y, inputs.orders, inputs.init))
    data = oe.Dataset(x, y)
    settings = {"init": init, "optimizer": optimizer_of(workload), "batch_size": workload.batch, **options}

    def run() -> oe.Result:
        return oe.train(workload.net, data, orders, keep_on_gpu=True, progress=False, **settings)

    def checked_deltas(result: oe.Result) -> Array:
        deltas: Any = result.deltas
        if result.backend == "triton":
            return np.asarray(deltas.cpu())
        deltas = np.asarray(deltas)
        differs = deltas.view(np.uint32) != whole_call(workload, inputs, backend="cpu")[0].run().view(np.uint32)
        if differs.any():
            raise AssertionError(f"{differs.any(axis=1).sum()} runs of the {result.kernel} kernel lack the CPU's bits")
        return np.asarray(deltas)

    return [Entry("", run, checked_deltas)]


def stepped(workload: Workload, inputs: Inputs) -> list[Entry]:
    """Making the ensemble is timed too."""
    net, optimizer, batches = workload.net, optimizer_of(workload), batches_of(workload, inputs)

    def run() -> oe.Ensemble:
        ensemble = oe.Ensemble(
            net, init=inputs.init, optimizer=optimizer, batch_size=workload.batch, runs=workload.runs
        )
        for x, y in batches:
            ensemble.step(x, y)
        return ensemble

    return [Entry("", run, lambda ensemble: ensemble.deltas)]
