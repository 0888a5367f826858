"""A job's clipping, scales, objective, dropout and early stopping, for one chunk of runs."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from orderengine._job import Job
from orderengine._optimizer_base import factor_of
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
    columns = {plan.model.clip_norm: job.optimizer.clip_norm, plan.model.smoothing: job.label_smoothing}
    columns.pop(-1, None)
    for index, scales in enumerate((job.optimizer.lr_scale, job.optimizer.decay_scale) * plan.model.has_scales):
        for name, tensor in zip(job.net.shapes, plan.tensors, strict=True):
            columns[tensor.scales + index] = factor_of(name, scales)
    if columns:
        values = np.column_stack([_each_run(column, runs) for column in columns.values()])
        stepper.arrays.signals[:, list(columns)] = torch.tensor(values).to(stepper.arrays.signals)
    if (seeds := job.dropout_seeds) is not None:
        stepper.arrays.seeds.copy_(own_rows(seeds.view(np.int64), runs))


def first_watch(job: Job, runs: int) -> Watch | None:
    """None unless the job needs one."""
    words, best = (None, None) if job.state is None else (job.state.watch, job.state.best_weights)
    if words is None and job.stops_by is None:
        return None
    if best is None and job.patience is not None:
        best = job.first_weights
    rows = None if best is None else as_tensor(best).cpu().expand(runs, -1).numpy().copy()
    return Watch._fresh(runs, rows) if words is None else Watch._from_words(np.broadcast_to(words, (runs, 4)), rows)


def judge(
    job: Job, watch: Watch, runs: slice, step: int, losses: NDArray[np.float64], alive: Any, weights: Tensor
) -> None:
    """What one record decides. A run that has lost patience gets its best weights back."""
    own = watch._select(runs)
    limits = (None if limit is None else _each_run(limit, runs) for limit in (job.patience, job.stop_at_loss))
    is_best, gives_up = own._judge(step, losses, alive, *limits)
    if own.best_weights is not None:
        own.best_weights[is_best] = weights[torch.from_numpy(is_best)].cpu()
        weights[torch.from_numpy(gives_up)] = torch.from_numpy(own.best_weights[gives_up]).to(weights)
