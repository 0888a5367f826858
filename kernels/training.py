"""The training loop: chunks of runs go through windows of steps."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orderengine import AdamW, GpuArray, Result, State, Timings, _native
from orderengine._state import StateParts
from orderengine._triton import Job, Settings

from . import rules
from .device import Device, as_tensor
from .plan import make_plan
from .queries import query_plan, score, spoil, terms_per_example
from .stepper import Stepper, chunk_size
from .tally import Tally


def _rule_of(job: Job) -> Any:
    if job.update is not None:
        return job.update
    if job.optimizer.family == "adam":
        return rules.adamw if isinstance(job.optimizer, AdamW) else rules.adam
    return rules.nesterov if getattr(job.optimizer, "nesterov", False) and job.moments else rules.sgd


class _Trainer:
    def __init__(self, job: Job, settings: Settings, device: Device) -> None:
        self._job, self._settings, self._device = job, settings, device
        net, runs = job.net, job.runs
        with device.phase("copies", runs):
            self._data = device.examples(net, job.data.x, job.data.y)
            self._held_out = None if job.held_out is None else device.examples(net, job.held_out.x, job.held_out.y)
        choices = {"precision": settings.precision, "kernel": settings.kernel}
        self.plan = make_plan(
            net, job.batch_size, "learn", has_labels=self._data.has_labels, moments=job.moments, **choices
        )
        self.examples = 0

        snapshots = 0 if job.snapshots is None else len(job.snapshots)
        copies = 0 if settings.keep_on_gpu else 2 + job.moments + snapshots
        _native.check_memory(runs * (4 * copies * net.n_params + 24 * len(job.records) + 16), "the results")
        place = device.place if settings.keep_on_gpu else "cpu"
        self.deltas, *self.state = (
            torch.empty(runs, net.n_params, dtype=torch.float32, device=place) for _ in range(2 + job.moments)
        )
        self.snapshots = torch.empty(runs, snapshots, net.n_params, dtype=torch.float32, device=place)
        self.curves = np.empty((3, runs, len(job.records)))  # the loss, and the held-out loss and accuracy
        self.steps_taken, self.diverged_at = np.zeros(runs, np.int64), np.full(runs, -1, np.int64)
        self._start: list[Any] = [job.init, None, None]
        if isinstance(job.init, StateParts):
            *self._start, self.steps_taken[:], self.diverged_at[:] = job.init[:5]

    def train(self, runs: slice) -> None:
        job, device, size = self._job, self._device, runs.stop - runs.start
        with device.phase("packing", size):
            state = [
                rows[runs] if rows.device == device.place else device.empty(size, job.net.n_params)
                for rows in self.state
            ]
            for rows, given in zip(state, self._start, strict=False):
                rows.zero_() if given is None else rows.copy_(_rows(given, runs))
            stepper = Stepper(self.plan, _rule_of(job), state, self._data, job.stop - job.start, device)
            start = self.steps_taken[runs], self.diverged_at[runs]
            tally = Tally(job.optimizer, runs, start, job.records, terms_per_example(job.net), device.place)
        report = self._settings.reporter(runs.start, size, job.runs)

        snapshots = {} if job.snapshots is None else {step: index for index, step in enumerate(job.snapshots.tolist())}
        scored = {} if job.held_out is None else {step: index for index, step in enumerate(job.records.tolist())}
        step = job.start
        for pause in sorted({*snapshots, *scored, job.stop}):
            with device.phase("training", size):
                self._advance(stepper, tally, runs, range(step, pause), report)
            step = pause
            if step in scored:
                self._score(state[0], tally, runs, scored[step])
            if step in snapshots:
                with device.phase("copies", size):
                    self.snapshots[runs, snapshots[step]] = state[0]
                    spoil(self.snapshots[runs, snapshots[step]], _is_spoiled(state[0], tally))
        with device.phase("copies", size):
            self._finish(state, tally, runs)

    def _advance(
        self, stepper: Stepper, tally: Tally, runs: slice, steps: range, report: Callable[[float], object]
    ) -> None:
        job = self._job
        for first in steps[:: stepper.window]:
            end = min(first + stepper.window, steps.stop)
            slots = self._slots(runs, first, end)
            counts = (slots >= 0).sum(dim=2).contiguous()
            tally.plan(counts, stepper.numbers)
            tally.count(first, counts, stepper.take(slots))
            self._device.finish_work()
            report((end - job.start) / (job.stop - job.start))

    def _slots(self, runs: slice, first: int, end: int) -> Tensor:
        """`(steps, runs, batch)`, with 1 for the runs if they share one order."""
        job, batch = self._job, self._job.batch_size
        if isinstance(indices := job.orders._parts[0].indices, GpuArray):
            slots = _rows(indices, runs)[:, first * batch : end * batch].long()
            slots = torch.nn.functional.pad(slots, (0, (end - first) * batch - slots.shape[1]), value=-1)
        else:
            own = runs if job.orders.runs > 1 else slice(0, 1)
            slots = torch.from_numpy(
                job.orders._handle.window(batch, own.start, own.stop - own.start, first, end, self._settings.execution)
            ).to(self._device.place)
        # An array that was changed after it was checked must not lead outside the data.
        slots = slots.where(slots < len(job.data), -1)
        return slots.view(-1, end - first, batch).transpose(0, 1).expand(-1, runs.stop - runs.start, -1)

    def _score(self, weights: Tensor, tally: Tally, runs: slice, record: int) -> None:
        assert self._held_out is not None
        with self._device.phase("evaluation", len(weights)):
            plan = query_plan(self._job.net, self._held_out, "score", self._settings)
            size = chunk_size(plan, len(weights), self._device)
            scores = np.hstack(
                [score(self._job.net, plan, rows, self._held_out, self._device) for rows in weights.split(size)]
            )
            self.curves[1:, runs, record] = np.where(tally.diverged_at.cpu().numpy() < 0, scores, np.nan)

    def _finish(self, state: list[Tensor], tally: Tally, runs: slice) -> None:
        is_spoiled = _is_spoiled(state[0], tally)
        self.steps_taken[runs] = tally.steps_taken.cpu()
        self.diverged_at[runs] = tally.steps_taken.where(is_spoiled & (tally.diverged_at < 0), tally.diverged_at).cpu()
        self.curves[0, runs] = tally.curves.T.cpu()
        deltas = state[0] - _rows(self._start[0], runs).to(self._device.place)
        for rows, result in zip([deltas, *state], [self.deltas, *self.state], strict=True):
            spoil(rows, is_spoiled)
            result[runs] = rows
        self.examples += tally.examples


def _rows(array: Any, runs: slice) -> Tensor:
    """One row serves all runs."""
    return as_tensor(array)[runs] if len(array) > 1 else as_tensor(array)


def _is_spoiled(weights: Tensor, tally: Tally) -> Tensor:
    return (tally.diverged_at >= 0) | ~weights.isfinite().all(dim=1)


def train(job: Job, settings: Settings) -> Result:
    """`job` has been checked by the engine."""
    device = Device(settings.device, settings.stream)
    with device.in_use():
        trainer = _Trainer(job, settings, device)
        size = chunk_size(trainer.plan, job.runs, device)
        for first in range(0, job.runs, size):
            trainer.train(slice(first, min(first + size, job.runs)))

    def given_out(rows: Tensor) -> Any:
        return rows if settings.keep_on_gpu else rows.numpy()

    weights, *moments = map(given_out, trainer.state)
    first_moment, second_moment = (*moments, None, None)[:2]
    sizes = [inputs * outputs for inputs, outputs in itertools.pairwise(job.net.widths)]
    operations = trainer.examples * (6.0 * sum(sizes) - (0 if job.net.embedding else 2 * sizes[0]))
    device.seconds["validation"] = job.checked_at - job.began_at
    return Result(
        State(weights, first_moment, second_moment, trainer.steps_taken, trainer.diverged_at, job.optimizer.family),
        given_out(trainer.deltas),
        trainer.curves[0],
        job.records,
        trainer.curves[1] if job.held_out is not None else None,
        trainer.curves[2] if job.has_held_out_accuracy else None,
        given_out(trainer.snapshots) if job.snapshots is not None else None,
        job.snapshots,
        "triton",
        "cuda" if device.is_gpu else "interpreter",
        trainer.plan.kernel,
        1,
        device.number,
        Timings(**device.seconds, total=time.perf_counter() - job.began_at, operations=operations),
    )
