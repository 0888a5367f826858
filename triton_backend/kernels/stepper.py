"""Takes a chunk of runs through a window of steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import programs
from .device import Device, Examples
from .plan import Plan
from .programs import as_constants
from .stages.tiles import NUMBERS, Arrays

LAUNCH_OPTIONS = {"num_warps": 4, "num_stages": 3, "enable_fp_fusion": False}

_STEPS_PER_GRAPH = 8
_MOST_WINDOW_SLOTS = 1 << 23
_MOST_WINDOW_MULTIPLY_ADDS = 1e11  # so that progress and Ctrl-C get a turn


def chunk_size(plan: Plan, runs: int, device: Device) -> int:
    model = plan.model
    bytes_per_run = 4 * (model.signals + (2 + model.moments) * model.params) + 12 * model.batch
    most_programs = (2**31 - 1) // max(stage.tiles for stage in plan.stages)
    return max(1, min(runs, device.scratch_bytes() // bytes_per_run, most_programs))


class Stepper:
    """`state` is the weights and then the moments, `(runs, params)` each, which the steps change in place."""

    def __init__(
        self, plan: Plan, rule: Any, state: Sequence[Tensor], data: Examples, steps: int, device: Device
    ) -> None:
        model, runs = plan.model, len(state[0])
        by_memory = _MOST_WINDOW_SLOTS // (runs * (model.batch + NUMBERS.value))
        by_time = int(_MOST_WINDOW_MULTIPLY_ADDS / (max(runs, 128) * max(model.batch * plan.operations / 6, 1 << 16)))
        self.window = max(1, min(steps, by_memory, by_time if device.is_gpu else 4))
        self._plan, self._rule, self._runs, self._device = plan, rule, runs, device
        self._clock = device.empty(1, dtype=torch.int64)
        self._graphs: dict[int, torch.cuda.CUDAGraph] = {}
        weights, firsts, seconds, thirds = (*state, *[state[0]] * 3)[:4]  # absent moments are never touched
        self.arrays = Arrays(
            weights,
            firsts,
            seconds,
            thirds,
            signals=device.empty(runs, model.signals),
            seeds=device.empty(runs, dtype=torch.int64),
            slots=device.empty(self.window, runs, model.batch, dtype=torch.int64),
            factors=device.empty(self.window if model.has_factors else 1, runs, model.batch),
            numbers=device.empty(self.window, runs, NUMBERS.value),
            counters=device.empty(self.window, runs, dtype=torch.int64),
            scores=device.empty(self.window, runs, model.loss_tiles, 2),
            x=data.x,
            y=data.y,
            x_stride=data.x.stride(0),
            y_stride=data.y.stride(0),
        )
        if plan.kernel == "tiled" and device.is_gpu:  # compiles the kernels, which can't happen during a capture
            self.arrays.numbers.zero_()
            self._clock.zero_()
            self._launch_steps(1)

    def take(self, slots: Tensor) -> Tensor:
        """Each tile's loss and right answers, for `(steps, runs, batch)` slots. Fill in the other `arrays` first."""
        steps = len(slots)
        self.arrays.slots[:steps].copy_(slots)
        self.arrays.scores.zero_()
        if self._plan.kernel == "fused":
            programs.fused[(self._runs,)](
                steps, self._runs, self.arrays, as_constants(self._plan), self._rule, **LAUNCH_OPTIONS
            )
        else:
            self._clock.zero_()
            for size in [_STEPS_PER_GRAPH] * (steps // _STEPS_PER_GRAPH) + [1] * (steps % _STEPS_PER_GRAPH):
                self._replay(size)
        scores: Tensor = self.arrays.scores[:steps]
        return scores

    def _replay(self, steps: int) -> None:
        if not self._device.is_gpu:
            self._launch_steps(steps)
            return
        if steps not in self._graphs:
            self._graphs[steps] = torch.cuda.CUDAGraph()
            # Not torch.cuda.graph, which would also empty the caller's cache of memory.
            with torch.cuda.stream(torch.cuda.Stream()):
                self._graphs[steps].capture_begin(capture_error_mode="thread_local")
                try:
                    self._launch_steps(steps)
                finally:
                    self._graphs[steps].capture_end()
        self._graphs[steps].replay()

    def _launch_steps(self, steps: int) -> None:
        for _ in range(steps):
            for stage in self._plan.stages:
                launch = programs.tiled[(self._runs * stage.tiles,)]
                launch(
                    self._clock,
                    self._runs,
                    self.arrays,
                    as_constants(self._plan.model),
                    as_constants(stage),
                    self._rule,
                    **LAUNCH_OPTIONS,
                )
            self._clock += 1
