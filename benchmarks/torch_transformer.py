"""The PyTorch peer for transformers: a process a core, each with fused AdamW and `scaled_dot_product_attention`."""

from __future__ import annotations

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.util import Finalize

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import orderengine as oe

from .contest import Entry
from .workloads import BETAS, DECAY, EPS, Array, Inputs, TransformerWorkload, make_inputs

MOST_RUNS_A_PROCESS = 4  # its time is in proportion to its runs, and hundreds would take minutes


def _loss(workload: TransformerWorkload, weights: list[Tensor], tokens: Tensor, y: Tensor) -> Tensor:
    take = iter(weights).__next__

    def norm(x: Tensor) -> Tensor:
        return functional.layer_norm(x, (workload.dim,), take(), take())

    x = functional.embedding(tokens, take()) + take()
    for _ in range(workload.layers):
        qkv = functional.linear(norm(x), take(), take()).unflatten(-1, (3, workload.heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        x = x + functional.linear(mixed, take(), take())
        hidden = functional.gelu(functional.linear(norm(x), take(), take()), approximate="tanh")
        x = x + functional.linear(hidden, take(), take())
    return functional.cross_entropy(functional.linear(norm(x), take()).flatten(0, 1), y.flatten())


@functools.cache
def _tensors(workload: TransformerWorkload) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
    inputs = make_inputs(workload)
    x, y, orders = (torch.tensor(array).long() for array in (inputs.x, inputs.y, inputs.orders))
    return [torch.tensor(value) for value in workload.net.unflatten(inputs.init).values()], x, y, orders


def _train(workload: TransformerWorkload, threads: int, runs: range) -> Array:
    torch.set_num_threads(threads)
    init, x, y, orders = _tensors(workload)
    deltas = []
    for run in runs:
        weights = [start.clone().requires_grad_() for start in init]
        optimizer = torch.optim.AdamW(weights, workload.lr, BETAS, EPS, DECAY, fused=True)
        for examples in orders[run].view(workload.steps, -1):
            _loss(workload, weights, x[examples], y[examples]).backward()
            optimizer.step()
            optimizer.zero_grad()
        deltas.append(torch.cat([(end.detach() - start).flatten() for end, start in zip(weights, init, strict=True)]))
    return torch.stack(deltas).numpy()


@functools.cache
def _process(_number: int) -> ProcessPoolExecutor:
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    Finalize(None, process.shutdown, exitpriority=100)  # a contestant's process runs no atexit functions
    return process


def process_a_core(workload: TransformerWorkload, inputs: Inputs) -> list[Entry]:
    """With fewer runs than cores, each process has several threads. The processes stay up between calls."""
    cores: int = oe.info()["threads"]
    count = min(cores, workload.runs)
    runs = min(workload.runs, MOST_RUNS_A_PROCESS * count)
    shares = [range(runs * k // count, runs * (k + 1) // count) for k in range(count)]

    def run() -> list[Array]:
        jobs = [_process(k).submit(_train, workload, cores // count, share) for k, share in enumerate(shares)]
        return [job.result() for job in jobs]

    return [Entry("", run, np.concatenate, runs / workload.runs)]
