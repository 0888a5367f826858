"""The PyTorch peers: `torch.func.vmap` over `grad`, with an update in place."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .contest import Entry
from .workloads import BETAS, DECAY, EPS, MOMENTUM, Array, Inputs, Workload

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "sigmoid": torch.sigmoid,
    "square": torch.square,
}


def _loss(workload: Workload, weights: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
    if workload.embedding:
        x, weights = weights[0][x].flatten(1), weights[1:]
    each = len(weights) // (len(workload.widths) - 1)
    for index in range(0, len(weights), each):
        x = functional.linear(ACTIVATIONS[workload.activation](x) if index else x, *weights[index : index + each])
    if workload.features == "two-hot":
        return functional.mse_loss(x, torch.eye(x.shape[1], device=x.device)[y])
    return functional.cross_entropy(x, y)


def _update(workload: Workload, count: int, weight: Tensor, gradient: Tensor, moments: list[Tensor]) -> None:
    if workload.optimizer == "adamw":
        weight.mul_(1 - workload.lr * DECAY)
    if workload.optimizer in ("adam", "adamw"):
        first, second = moments
        first.lerp_(gradient, 1 - BETAS[0])
        second.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        root = math.sqrt(1 - BETAS[1] ** count)
        weight.addcdiv_(first, second.sqrt().add_(EPS * root), value=-workload.lr * root / (1 - BETAS[0] ** count))
        return
    if workload.optimizer == "momentum":
        gradient = torch.add(gradient, moments[0], alpha=MOMENTUM, out=moments[0])
    weight.add_(gradient, alpha=-workload.lr)


def _program(workload: Workload, inputs: Inputs, device: str) -> Callable[[], list[Tensor]]:
    init = [torch.tensor(value, device=device) for value in workload.net.unflatten(inputs.init).values()]
    x = torch.tensor(inputs.x, device=device)
    y = torch.tensor(inputs.y, device=device).long()
    steps = torch.tensor(inputs.orders, device=device).view(workload.runs, workload.steps, -1).transpose(0, 1)
    steps = steps.long().contiguous()
    gradients_of = torch.func.vmap(torch.func.grad(functools.partial(_loss, workload)))
    moment_count = {"sgd": 0, "momentum": 1}.get(workload.optimizer, 2)

    def run() -> list[Tensor]:
        weights = [start.expand(workload.runs, *start.shape).clone() for start in init]
        moments = [[torch.zeros_like(weight) for _ in range(moment_count)] for weight in weights]
        for count, examples in enumerate(steps, 1):
            gradients = gradients_of(weights, x[examples], y[examples])
            for weight, gradient, its_moments in zip(weights, gradients, moments, strict=True):
                _update(workload, count, weight, gradient, its_moments)
        return [weight.sub_(start) for weight, start in zip(weights, init, strict=True)]

    return run


def _flatten(deltas: list[Tensor]) -> Array:
    return torch.cat([delta.flatten(1) for delta in deltas], dim=1).cpu().numpy()


def vmap(workload: Workload, inputs: Inputs) -> list[Entry]:
    return [Entry("", _program(workload, inputs, "cpu"), _flatten)]


def graphed(workload: Workload, inputs: Inputs, tf32: bool = False) -> list[Entry]:
    """The whole job as one CUDA graph, so that no Python runs between steps."""
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    program = _program(workload, inputs, "cuda")
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        program()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        deltas = program()

    def run(_keeps_the_inputs_alive: object = program) -> list[Tensor]:
        graph.replay()
        torch.cuda.synchronize()
        return deltas

    return [Entry("", run, _flatten)]
