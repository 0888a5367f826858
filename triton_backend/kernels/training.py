"""The training loop: chunks of runs go through windows of steps."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orderengine import AdamW, GpuArray, _native
from orderengine._execution import Execution
from orderengine._job import Job, JobShape
from orderengine._result import Outcome

from . import rules
from .device import Device
from .plan import make_plan
from .queries import query_plan, score, spoil, terms_per_example
from .recipe import first_watch, judge, own_rows, set_recipe
from .stepper import Stepper, chunk_size
from .tally import Tally


def _rule_of(job: Job, moments: int) -> Any:
    if job.optimizer.family == "rmsprop":
        return rules.centred_rmsprop if moments == 3 else rules.rmsprop
    if job.optimizer.family == "lion":
        return rules.lion
    if job.optimizer.family == "adam":
        return rules.adamw if isinstance(job.optimizer, AdamW) else rules.adam
    return rules.nesterov if getattr(job.optimizer, "nesterov", False) and moments else rules.sgd


class _Trainer:
    def __init__(self, job: Job, shape: JobShape, rule: Any, call: Execution, device: Device) -> None:
        self._job, self._shape, self._rule, self._call, self._device = job, shape, rule, call, device
        net, runs = job.net, shape.runs
        with device.phase("copies", runs):
            self._data = device.examples(net, job.data.x, job.data.y)
            self._held_out = [device.examples(net, data.x, data.y) for data in job.held_out]
        form = replace(
            self._data.form,
            moments=shape.moments,
            drops=net._shape.has_dropout,
            clips=job.optimizer.clip_norm is not None,
            smooths=job.label_smoothing is not None and bool(job.label_smoothing.any()),
            has_scales=bool(job.optimizer.lr_scale or job.optimizer.decay_scale),
            has_factors=job.example_weights is not None,
        )
        self.plan = make_plan(net, job.batch_size, "learn", form, precision=call.precision, kernel=call.kernel)
        self.scored_rows = 0

        snapshots = 0 if job.snapshots is None else len(job.snapshots)
        copies = 0 if call.keep_on_gpu else 2 + shape.moments + snapshots
        _native.check_memory(
            runs * (4 * copies * net.n_params + (8 + 16 * len(job.held_out)) * len(job.records) + 16), "the results"
        )
        place = device.place if call.keep_on_gpu else "cpu"
        self.deltas, *self.state = (
            torch.empty(runs, net.n_params, dtype=torch.float32, device=place) for _ in range(2 + shape.moments)
        )
        self.snapshots = torch.empty(runs, snapshots, net.n_params, dtype=torch.float32, device=place)
        self.loss = np.empty((runs, len(job.records)))
        self.held_out = np.empty((2, *self.loss.shape, len(job.held_out)))  # the loss and the accuracy
        self.watch = first_watch(job, runs)
        self.steps_taken, self.diverged_at = np.zeros(runs, np.int64), np.full(runs, -1, np.int64)
        self._start: list[Any] = [job.init, None, None, None]
        if (state := job.state) is not None:
            self._start = [state.weights, state.first_moment, state.second_moment, state.third_moment]
            self.steps_taken[:], self.diverged_at[:] = state.steps_taken, state.diverged_at

    @property
    def operations(self) -> float:
        return self.plan.operations * self.scored_rows * len(self._job.data) / max(1, int(self._data.scored.sum()))

    def outputs(self) -> dict[str, Any]:
        """Under their names in the C API's `oe_train_outputs`."""
        job, watch = self._job, self.watch
        state = itertools.zip_longest(("weights", "first_moment", "second_moment", "third_moment"), self.state)
        tensors: dict[str, Any] = dict(
            state, deltas=self.deltas, snapshots=None if job.snapshots is None else self.snapshots
        )
        if not self._call.keep_on_gpu:
            tensors = {name: None if rows is None else rows.numpy() for name, rows in tensors.items()}
        return tensors | {
            "steps_taken": self.steps_taken,
            "diverged_at": self.diverged_at,
            "watch": None if watch is None else watch._words("watch"),
            "best_weights": None if watch is None else watch.best_weights,
            "loss": self.loss,
            "held_out_loss": self.held_out[0] if job.held_out else None,
            "held_out_accuracy": self.held_out[1] if self._shape.has_held_out_accuracy else None,
        }

    def train(self, runs: slice) -> None:
        job, device, size = self._job, self._device, runs.stop - runs.start
        with device.phase("packing", size):
            state = [
                rows[runs] if rows.device == device.place else device.empty(size, job.net.n_params)
                for rows in self.state
            ]
            for rows, given in zip(state, self._start, strict=False):
                rows.zero_() if given is None else rows.copy_(own_rows(given, runs))
            stepper = Stepper(self.plan, self._rule, state, self._data, job.stop - job.start, device)
            set_recipe(job, self.plan, stepper, runs)
            start = self.steps_taken[runs], self.diverged_at[runs]
            tally = Tally(job.optimizer, runs, start, job.records, terms_per_example(job.net), device.place)
        report = self._call.listener_for(runs.start, size, self._shape.runs)

        snapshots = {} if job.snapshots is None else {step: index for index, step in enumerate(job.snapshots.tolist())}
        scored = {step: index for index, step in enumerate(job.records.tolist()) if job.held_out or self.watch}
        step = job.start
        for pause in sorted({*snapshots, *scored, job.stop}):
            with device.phase("training", size):
                self._advance(stepper, tally, runs, range(step, pause), report)
            step = pause
            if step in scored:
                self._record(state[0], tally, runs, scored[step])
            if step in snapshots:
                with device.phase("copies", size):
                    self.snapshots[runs, snapshots[step]] = state[0]
                    spoil(self.snapshots[runs, snapshots[step]], _is_spoiled(state[0], tally))
        with device.phase("copies", size):
            self._finish(state, tally, runs)

    def _advance(
        self, stepper: Stepper, tally: Tally, runs: slice, steps: range, report: Callable[[float], object]
    ) -> None:
        job, given = self._job, self._job.example_weights
        factors = None if given is None else own_rows(given, runs).to(self._device.place, torch.float32)
        for first in steps[:: stepper.window]:
            end = min(first + stepper.window, steps.stop)
            slots = self._slots(runs, first, end)
            if self.watch is not None:
                goes_on = torch.from_numpy(self.watch.stopped_at[runs] < 0).to(slots.device)
                slots = slots.where(goes_on[:, None], -1)
            if factors is not None:
                stepper.arrays.factors[: len(slots)] = factors.expand(len(slots), slots.shape[1], -1).gather(
                    2, slots.clamp(0)
                )
            counts = (self._data.scored[slots] * (slots >= 0)).sum(dim=2).contiguous()
            tally.plan(counts, stepper.arrays)
            tally.count(first, counts, stepper.take(slots))
            self._device.finish_work()
            report((end - job.start) / (job.stop - job.start))

    def _slots(self, runs: slice, first: int, end: int) -> Tensor:
        """`(steps, runs, batch)`, with 1 for the runs if they share one order."""
        job, batch = self._job, self._job.batch_size
        if isinstance(indices := job.orders._parts[0].indices, GpuArray):
            slots = own_rows(indices, runs)[:, first * batch : end * batch].long()
            slots = torch.nn.functional.pad(slots, (0, (end - first) * batch - slots.shape[1]), value=-1)
        else:
            own = runs if job.orders.runs > 1 else slice(0, 1)
            slots = self._device.expand(job.orders, batch, own, range(first, end))
        # An array that was changed after it was checked must not lead outside the data.
        slots = slots.where(slots < len(job.data), -1)
        return slots.view(-1, end - first, batch).transpose(0, 1).expand(-1, runs.stop - runs.start, -1)

    def _record(self, weights: Tensor, tally: Tally, runs: slice, record: int) -> None:
        job, alive = self._job, tally.diverged_at.cpu().numpy() < 0
        goes_on = alive if self.watch is None else alive & (self.watch.stopped_at[runs] < 0)
        for index, data in enumerate(self._held_out):
            with self._device.phase("evaluation", len(weights)):
                plan = query_plan(job.net, data, "score", self._call)
                pieces = weights.split(chunk_size(plan, len(weights), self._device))
                scores = np.hstack([score(job.net, plan, rows, data, self._device) for rows in pieces])
                self.held_out[:, runs, record, index] = np.where(goes_on, scores, np.nan)
        if self.watch is not None and record < len(job.records) - job.unjudged_records:
            losses = self.held_out[0, runs, record, 0] if job.held_out else tally.curves[record].cpu().numpy()
            judge(job, self.watch, runs, job.records[record], losses, alive, weights)

    def _finish(self, state: list[Tensor], tally: Tally, runs: slice) -> None:
        is_spoiled = _is_spoiled(state[0], tally)
        self.steps_taken[runs] = tally.steps_taken.cpu()
        self.diverged_at[runs] = tally.steps_taken.where(is_spoiled & (tally.diverged_at < 0), tally.diverged_at).cpu()
        self.loss[runs] = tally.curves.T.cpu()
        deltas = state[0] - own_rows(self._start[0], runs).to(self._device.place)
        for rows, result in zip([deltas, *state], [self.deltas, *self.state], strict=True):
            spoil(rows, is_spoiled)
            result[runs] = rows
        self.scored_rows += tally.scored_rows


def _is_spoiled(weights: Tensor, tally: Tally) -> Tensor:
    return (tally.diverged_at >= 0) | ~weights.isfinite().all(dim=1)


def train(job: Job, shape: JobShape, call: Execution, update: Any, began_at: float) -> Outcome:
    """`job` has been checked by the engine, and its schedule is an array."""
    device = Device(call)
    device.seconds["validation"] = time.perf_counter() - began_at
    with device.in_use():
        trainer = _Trainer(job, shape, _rule_of(job, shape.moments) if update is None else update, call, device)
        size = chunk_size(trainer.plan, shape.runs, device)
        for first in range(0, shape.runs, size):
            trainer.train(slice(first, min(first + size, shape.runs)))
    report = "triton", "cuda" if device.is_gpu else "interpreter", trainer.plan.kernel, 1, device.number
    return trainer.outputs(), report, (*device.seconds.values(), time.perf_counter() - began_at, trainer.operations)
