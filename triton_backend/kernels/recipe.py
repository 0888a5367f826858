"""A job's clipping, scales, objective, dropout and early stopping, for one chunk of runs."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from orderengine._state import StateParts
from orderengine._triton import Job
from orderengine._watch import Watch

from .device import as_tensor
from .plan import Plan
from .stepper import Stepper


def own_rows(array: Any, runs: slice) -> Tensor:
    """One row serves all runs."""
    return as_tensor(array)[runs] if len(array) > 1 else as_tensor(array)


def _each_run(values: Any, runs: slice) -> NDArray[np.float64]:
    values = np.atleast_1d(values)
    return np.array(np.broadcast_to(values[runs] if len(values) > 1 else values, runs.stop - runs.start), np.float64)


def set_recipe(job: Job, plan: Plan, stepper: Stepper, runs: slice) -> None:
    """Puts what stays the same from step to step where the stages read it."""
    columns = {plan.model.clip_norm: job.optimizer.clip_norm, plan.model.smoothing: job.parts.label_smoothing}
    columns.pop(-1, None)
    for index, scales in enumerate((job.optimizer.lr_scale, job.optimizer.decay_scale) * plan.model.has_scales):
        for name, tensor in zip(job.net.shapes, plan.tensors, strict=True):
            matching = [factor for pattern, factor in dict(scales or {}).items() if fnmatchcase(name, pattern)]
            columns[tensor.scales + index] = [1, *matching][-1]
    if columns:
        values = np.column_stack([_each_run(column, runs) for column in columns.values()])
        stepper.arrays.signals[:, list(columns)] = torch.tensor(values).to(stepper.arrays.signals)
    if (seeds := job.parts.dropout_seeds) is not None:
        stepper.arrays.seeds.copy_(own_rows(seeds.view(np.int64), runs))


def first_watch(job: Job) -> Watch | None:
    """None unless the job needs one."""
    state = job.parts.init if isinstance(job.parts.init, StateParts) else None
    words = state.watch if state else None
    best: Any = state.best_weights if state else None
    if words is None and job.parts.patience is None and job.parts.stop_at_loss is None:
        return None
    if words is None:
        words = np.array([[np.float64(np.inf).view(np.int64), -1, 0, -1]])
    if best is None and job.parts.patience is not None:
        best = state.weights if state else job.parts.init
    rows = None if best is None else as_tensor(best).cpu().expand(job.runs, -1).numpy().copy()
    return Watch._from_words(np.broadcast_to(words, (job.runs, 4)), rows)


def judge(
    job: Job, watch: Watch, runs: slice, step: int, losses: NDArray[np.float64], alive: Any, weights: Tensor
) -> None:
    """What one record decides. A run that has lost patience gets its best weights back."""
    stopped_at, best_loss, stale = watch.stopped_at[runs], watch.best_loss[runs], watch.stale_records[runs]
    is_judged = alive & (stopped_at < 0)
    if job.parts.stop_at_loss is not None:
        stopped_at[is_judged & (losses <= _each_run(job.parts.stop_at_loss, runs))] = step
    if job.parts.patience is None:
        return
    assert watch.best_weights is not None
    is_judged &= stopped_at < 0
    is_best = is_judged & (losses < best_loss)
    best_loss[is_best], watch.best_at[runs][is_best] = losses[is_best], step
    watch.best_weights[runs][is_best] = weights[torch.from_numpy(is_best)].cpu()
    stale[is_judged] += 1
    stale[is_best] = 0
    gives_up = is_judged & (stale >= _each_run(job.parts.patience, runs))
    stopped_at[gives_up] = step
    weights[torch.from_numpy(gives_up)] = torch.from_numpy(watch.best_weights[runs][gives_up]).to(weights)
