"""One pass over the data with fixed weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from orderengine import MLP, _native
from orderengine._triton import Settings

from . import rules
from .device import Device, Examples, as_tensor
from .plan import Plan, make_plan
from .stepper import Stepper, chunk_size

_BLOCK = 256


def terms_per_example(net: MLP) -> int:
    return 1 if net.loss == "cross_entropy" else net.widths[-1]


def spoil(rows: Tensor, is_spoiled: Any) -> None:
    """Makes whole rows the one NaN that results hold."""
    rows.masked_fill_(torch.as_tensor(is_spoiled, device=rows.device)[:, None], torch.nan)


def query_plan(net: MLP, data: Examples, task: str, settings: Settings) -> Plan:
    choices = {"precision": settings.precision, "kernel": settings.kernel}
    return make_plan(
        net, min(len(data.x), _BLOCK), task, has_labels=data.has_labels, moments=int(task == "learn"), **choices
    )


def _blocks(
    net: MLP, plan: Plan, state: Sequence[Tensor], data: Examples, device: Device
) -> Iterator[tuple[int, NDArray[np.float64], Tensor]]:
    """Goes through the data. Yields the examples done, the running scores and the last block's signals."""
    count, batch, runs = len(data.x), plan.model.batch, len(state[0])
    steps = 1 if plan.model.task == "predict" else -(-count // batch)
    stepper = Stepper(plan, rules.accumulate, state, data, steps, device)
    stepper.numbers.zero_()[..., 0] = 1 / (count * terms_per_example(net))
    scores = np.zeros((runs, 2))
    for first in range(0, count, stepper.window * batch):
        steps = min(stepper.window, -(-(count - first) // batch))
        slots = torch.arange(first, first + steps * batch).view(steps, 1, batch)
        tiles = stepper.take(slots.where(slots < count, -1)).cpu().numpy()
        # In order, on the host: a library's sum may change its order with the number of runs.
        for step in np.cumsum(tiles, axis=2, dtype=np.float64)[:, :, -1]:
            scores += step
        yield min(count, first + steps * batch), scores, stepper.signals


def score(
    net: MLP, plan: Plan, weights: Tensor, data: Examples, device: Device, report: Callable[[float], object] = float
) -> NDArray[np.float64]:
    """`(2, runs)`: the mean loss and the accuracy."""
    for done, running, _ in _blocks(net, plan, [weights], data, device):
        scores = running
        report(done / len(data.x))
    answers = net.widths[-1] if net.loss == "binary_cross_entropy" else 1
    means = scores.T / len(data.x) / [[terms_per_example(net)], [answers]]
    means[1, ~np.isfinite(means[0])] = np.nan
    return np.where(np.isnan(means), np.nan, means)


def _predict(
    net: MLP, plan: Plan, weights: Tensor, data: Examples, device: Device, report: Callable[[float], object]
) -> Tensor:
    width, start = net.widths[-1], plan.stages[-1].after.values
    outputs, first = device.empty(len(weights), len(data.x), width), 0
    for done, _, signals in _blocks(net, plan, [weights], data, device):
        outputs[:, first:done] = signals[:, start : start + (done - first) * width].view(len(weights), -1, width)
        first = done
        report(done / len(data.x))
    return outputs.masked_fill_(outputs.isnan(), torch.nan)


def _gradient(
    net: MLP, plan: Plan, weights: Tensor, data: Examples, device: Device, report: Callable[[float], object]
) -> Tensor:
    sums = torch.zeros_like(weights)
    for done, running, _ in _blocks(net, plan, [weights, sums], data, device):
        scores = running
        report(done / len(data.x))
    spoil(sums, ~np.isfinite(scores[:, 0]) | ~sums.isfinite().all(dim=1).cpu().numpy())
    return sums


def query(name: str, net: MLP, weights: Any, x: Any, y: Any, settings: Settings) -> Any:
    """`evaluate`, `predict` or `gradient`, on inputs that the engine has checked."""
    device, runs = Device(settings.device, settings.stream), len(weights)
    task, compute = {"evaluate": ("score", score), "predict": ("predict", _predict), "gradient": ("learn", _gradient)}[
        name
    ]
    each_run = {"evaluate": 4, "predict": len(x) * net.widths[-1], "gradient": net.n_params}[name]
    _native.check_memory(0 if settings.keep_on_gpu else 8 * runs * each_run, "the results")
    pieces: list[Any] = []
    with device.in_use(), device.phase("evaluation", runs):
        data = device.examples(net, x, y)
        plan = query_plan(net, data, task, settings)
        size = chunk_size(plan, runs, device)
        for first in range(0, runs, size):
            rows = as_tensor(weights)[first : first + size].to(device.place, copy=task == "learn").contiguous()
            piece: Any = compute(net, plan, rows, data, device, settings.reporter(first, len(rows), runs))
            pieces.append(piece if name == "evaluate" or settings.keep_on_gpu else piece.cpu())
        if name == "evaluate":
            return np.concatenate(pieces, axis=1)
        whole = pieces[0] if len(pieces) == 1 else torch.cat(pieces)
    return whole if settings.keep_on_gpu else whole.numpy()
