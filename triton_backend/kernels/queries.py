"""One pass over the data with fixed weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from orderengine import _native
from orderengine._execution import Execution
from orderengine._network import AnyNetwork

from . import rules
from .device import Device, Examples, as_tensor
from .plan import Plan, make_plan
from .stepper import Stepper, chunk_size

_BLOCK = 256  # rows


def terms_per_example(net: AnyNetwork) -> int:
    return 1 if net.loss == "cross_entropy" else net._shape.outputs


def spoil(rows: Tensor, is_spoiled: Any) -> None:
    """Makes whole rows the one NaN that results hold."""
    rows.masked_fill_(torch.as_tensor(is_spoiled, device=rows.device)[:, None], torch.nan)


def query_plan(net: AnyNetwork, data: Examples, task: str, call: Execution) -> Plan:
    batch = min(len(data.x), max(1, _BLOCK // (1 if net._shape.beyond_mlp is None else data.form.context)))
    form = replace(data.form, moments=int(task == "learn"))
    return make_plan(net, batch, task, form, precision=call.precision, kernel=call.kernel)


def _blocks(
    net: AnyNetwork, plan: Plan, state: Sequence[Tensor], data: Examples, device: Device
) -> Iterator[tuple[int, NDArray[np.float64], Tensor]]:
    """Goes through the data. Yields the examples done, the running scores and the last block's signals."""
    count, batch, runs = len(data.x), plan.model.batch, len(state[0])
    steps = 1 if plan.model.task == "predict" else -(-count // batch)
    stepper = Stepper(plan, rules.accumulate, state, data, steps, device)
    stepper.arrays.numbers.zero_()[..., 0] = 1 / (max(1, int(data.scored.sum())) * terms_per_example(net))
    scores = np.zeros((runs, 2))
    for first in range(0, count, stepper.window * batch):
        steps = min(stepper.window, -(-(count - first) // batch))
        slots = torch.arange(first, first + steps * batch).view(steps, 1, batch)
        tiles = stepper.take(slots.where(slots < count, -1)).cpu().numpy()
        # In order, on the host: a library's sum may change its order with the number of runs.
        for step in np.cumsum(tiles, axis=2, dtype=np.float64)[:, :, -1]:
            scores += step
        yield min(count, first + steps * batch), scores, stepper.arrays.signals


def score(
    net: AnyNetwork,
    plan: Plan,
    weights: Tensor,
    data: Examples,
    device: Device,
    report: Callable[[float], object] = float,
) -> NDArray[np.float64]:
    """`(2, runs)`: the mean loss and the accuracy."""
    for done, running, _ in _blocks(net, plan, [weights], data, device):
        scores = running
        report(done / len(data.x))
    answers = net._shape.outputs if net.loss == "binary_cross_entropy" else 1
    means = scores.T / int(data.scored.sum()) / [[terms_per_example(net)], [answers]]
    means[1, ~np.isfinite(means[0])] = np.nan
    return np.where(np.isnan(means), np.nan, means)


def _predict(
    net: AnyNetwork, plan: Plan, weights: Tensor, data: Examples, device: Device, report: Callable[[float], object]
) -> Tensor:
    width, start = plan.outputs.positions * plan.outputs.width, plan.outputs.values
    outputs, first = device.empty(len(weights), len(data.x), width), 0
    for done, _, signals in _blocks(net, plan, [weights], data, device):
        outputs[:, first:done] = signals[:, start : start + (done - first) * width].view(len(weights), -1, width)
        first = done
        report(done / len(data.x))
    outputs.masked_fill_(outputs.isnan(), torch.nan)
    return outputs.unflatten(2, (plan.outputs.positions, -1)) if net._shape.outputs_sequence else outputs


def _gradient(
    net: AnyNetwork, plan: Plan, weights: Tensor, data: Examples, device: Device, report: Callable[[float], object]
) -> Tensor:
    sums = torch.zeros_like(weights)
    for done, running, _ in _blocks(net, plan, [weights, sums], data, device):
        scores = running
        report(done / len(data.x))
    spoil(sums, ~np.isfinite(scores[:, 0]) | ~sums.isfinite().all(dim=1).cpu().numpy())
    return sums


def query(name: str, net: AnyNetwork, weights: Any, x: Any, y: Any, call: Execution) -> Any:
    """`evaluate`, `predict` or `gradient`, on inputs that the engine has checked."""
    device, runs = Device(call), len(weights)
    task, compute = {"evaluate": ("score", score), "predict": ("predict", _predict), "gradient": ("learn", _gradient)}[
        name
    ]
    outputs = net._shape.outputs * (x.shape[1] if net._shape.outputs_sequence else 1)
    each_run = {"evaluate": 4, "predict": len(x) * outputs, "gradient": net.n_params}[name]
    _native.check_memory(0 if call.keep_on_gpu else 8 * runs * each_run, "the results")
    pieces: list[Any] = []
    with device.in_use(), device.phase("evaluation", runs):
        data = device.examples(net, x, y)
        plan = query_plan(net, data, task, call)
        size = chunk_size(plan, runs, device)
        for first in range(0, runs, size):
            rows = as_tensor(weights)[first : first + size].to(device.place, copy=task == "learn").contiguous()
            piece: Any = compute(net, plan, rows, data, device, call.listener_for(first, len(rows), runs))
            pieces.append(piece if name == "evaluate" or call.keep_on_gpu else piece.cpu())
        if name == "evaluate":
            return np.concatenate(pieces, axis=1)
        whole = pieces[0] if len(pieces) == 1 else torch.cat(pieces)
    return whole if call.keep_on_gpu else whole.numpy()
