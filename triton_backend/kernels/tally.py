"""What is counted on the device for a chunk of runs: each step's numbers, losses and divergence."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from orderengine import Optimizer

from .stages.tiles import NUMBERS, Arrays

_RUNS_PER_PROGRAM = tl.constexpr(128)


@triton.jit
def _power(base: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    """base^exponent, for a base from 0 to 1 and an exponent from 1"""
    return tl.exp(tl.maximum(exponent, 1).to(tl.float64) * tl.log(base))


@triton.jit(do_not_specialize=["steps", "runs", "terms", "schedule_stride", "schedule_length"])
def plan_steps(
    steps: tl.tensor,
    runs: tl.tensor,
    terms: tl.tensor,
    counts: tl.tensor,
    tallies: tl.tensor,
    settings: tl.tensor,
    schedule: tl.tensor,
    schedule_stride: tl.tensor,
    schedule_length: tl.tensor,
    numbers: tl.tensor,
    counters: tl.tensor,
) -> None:
    """numbers and counters[step, run], from counts of scored rows and settings[:, run]: lr, decay, betas and eps"""
    run = tl.program_id(0).to(tl.int64) * _RUNS_PER_PROGRAM + tl.arange(0, _RUNS_PER_PROGRAM)
    exists, stride = run < runs, runs.to(tl.int64)
    taken, is_alive = tl.load(tallies + run, exists, 0), tl.load(tallies + stride + run, exists, 0) < 0
    lr, decay = tl.load(settings + run, exists, 0.0), tl.load(settings + stride + run, exists, 0.0)
    beta1, beta2 = tl.load(settings + 2 * stride + run, exists, 0.0), tl.load(settings + 3 * stride + run, exists, 0.0)
    eps = tl.load(settings + 4 * stride + run, exists, 0.0)
    column = tl.arange(0, NUMBERS)[None, :]
    for step in range(steps):
        cell = step * stride + run
        count = tl.load(counts + cell, exists, 0)
        factor = tl.load(schedule + run * schedule_stride + tl.minimum(taken, schedule_length - 1), exists, 0.0)
        tl.store(counters + cell, taken, exists)
        taken += (count > 0).to(tl.int64)
        scale = tl.where((count > 0) & is_alive, 1 / (tl.maximum(count, 1) * terms).to(tl.float64), 0.0)
        values = scale, lr * factor, decay, beta1, beta2, eps, 1 - _power(beta1, taken), 1 - _power(beta2, taken)
        row = tl.zeros((_RUNS_PER_PROGRAM, NUMBERS), tl.float32)
        for index in tl.static_range(NUMBERS):
            row = tl.where(column == index, values[index].to(tl.float32)[:, None], row)
        tl.store(numbers + cell[:, None] * NUMBERS + column, row, exists[:, None])


@triton.jit(do_not_specialize=["steps", "runs", "terms", "tiles"])
def count_steps(
    steps: tl.tensor,
    runs: tl.tensor,
    terms: tl.tensor,
    counts: tl.tensor,
    scores: tl.tensor,
    tiles: tl.tensor,
    closed_records: tl.tensor,
    tallies: tl.tensor,
    interval_losses: tl.tensor,
    curves: tl.tensor,
) -> None:
    """Adds scores[step, run, tile, 0] up in order, and writes curves[record, run] where a step closes a record"""
    run = tl.program_id(0).to(tl.int64) * _RUNS_PER_PROGRAM + tl.arange(0, _RUNS_PER_PROGRAM)
    exists, stride = run < runs, runs.to(tl.int64)
    taken, diverged_at = tl.load(tallies + run, exists, 0), tl.load(tallies + stride + run, exists, 0)
    in_interval, in_all = tl.load(tallies + 2 * stride + run, exists, 0), tl.load(tallies + 3 * stride + run, exists, 0)
    interval_loss = tl.load(interval_losses + run, exists, 0.0)
    tl.debug_barrier()  # several threads may load one run's tallies, and must do so before one stores them
    for step in range(steps):
        cell = step * stride + run
        loss = tl.zeros((_RUNS_PER_PROGRAM,), tl.float64)
        for tile in range(tiles):
            loss += tl.load(scores + (cell * tiles + tile) * 2, exists, 0.0).to(tl.float64)
        diverged_at = tl.where((diverged_at >= 0) | (tl.abs(loss) < float("inf")), diverged_at, taken)
        count = tl.where(diverged_at < 0, tl.load(counts + cell, exists, 0), 0)
        taken += (count > 0).to(tl.int64)
        in_interval, in_all, interval_loss = in_interval + count, in_all + count, interval_loss + loss
        record = tl.load(closed_records + step)
        if record >= 0:
            mean = interval_loss / (tl.maximum(in_interval, 1) * terms).to(tl.float64)
            has_mean = (diverged_at < 0) & (in_interval > 0)
            tl.store(curves + record * stride + run, mean, exists & has_mean)
            in_interval, interval_loss = tl.zeros_like(in_interval), tl.zeros_like(interval_loss)
    tl.store(tallies + run, taken, exists)
    tl.store(tallies + stride + run, diverged_at, exists)
    tl.store(tallies + 2 * stride + run, in_interval, exists)
    tl.store(tallies + 3 * stride + run, in_all, exists)
    tl.store(interval_losses + run, interval_loss, exists)


class Tally:
    """`start` is the chunk's `steps_taken` and `diverged_at`, and `records` the steps at which intervals end."""

    def __init__(
        self,
        optimizer: Optimizer,
        runs: slice,
        start: tuple[NDArray[np.int64], NDArray[np.int64]],
        records: NDArray[np.int64],
        terms: int,
        place: torch.device,
    ) -> None:
        size = runs.stop - runs.start

        def own(rows: NDArray[Any]) -> NDArray[Any]:
            return rows[runs] if len(rows) > 1 else rows

        betas = getattr(optimizer, "betas", None) or (getattr(optimizer, "momentum", 0), getattr(optimizer, "alpha", 0))
        settings = optimizer.lr, optimizer.weight_decay, *betas, getattr(optimizer, "eps", 0)
        rows = np.array([np.broadcast_to(own(np.atleast_1d(value)), size) for value in settings], np.float64)
        schedule = own(np.atleast_2d(1 if optimizer.schedule is None else optimizer.schedule))
        self._settings = torch.tensor(rows, device=place)
        self._schedule = torch.tensor(np.array(schedule, np.float64, order="C"), device=place).expand(size, -1)
        # Steps taken, the step of divergence, and the scored rows of this interval and of the whole call.
        self._tallies = torch.tensor(np.vstack([*start, np.zeros((2, size), np.int64)]), device=place)
        self._interval_losses = torch.zeros(size, dtype=torch.float64, device=place)
        self.curves = torch.full((len(records), size), torch.nan, dtype=torch.float64, device=place)
        self._records, self._terms, self._size = records, terms, size
        self._grid = (triton.cdiv(size, _RUNS_PER_PROGRAM.value),)

    @property
    def steps_taken(self) -> Tensor:
        return self._tallies[0]

    @property
    def diverged_at(self) -> Tensor:
        return self._tallies[1]

    @property
    def scored_rows(self) -> int:
        return int(self._tallies[3].sum())

    def plan(self, counts: Tensor, arrays: Arrays) -> None:
        """Fills the numbers and counters, for the `(steps, runs)` counts of scored rows in the next steps."""
        schedule = self._schedule, self._schedule.stride(0), self._schedule.shape[1]
        plan_steps[self._grid](
            len(counts),
            self._size,
            self._terms,
            counts,
            self._tallies,
            self._settings,
            *schedule,
            arrays.numbers,
            arrays.counters,
        )

    def count(self, first_step: int, counts: Tensor, scores: Tensor) -> None:
        records = np.arange(*np.searchsorted(self._records, [first_step, first_step + len(counts)], side="right"))
        closed = np.full(len(counts), -1, np.int64)
        closed[self._records[records] - first_step - 1] = records
        results = self._tallies, self._interval_losses, self.curves
        window = counts, scores, scores.shape[2], torch.from_numpy(closed).to(counts.device)
        count_steps[self._grid](len(counts), self._size, self._terms, *window, *results)
