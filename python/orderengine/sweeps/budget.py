"""How many runs go into a shard."""

from __future__ import annotations

import numpy as np

from .. import _convert, _native
from .._errors import BackendUnavailable
from .._execution import Execution
from .._sizes import format_size, parse_size
from . import sums
from .grid import Grid, ceil_div
from .job import Job

_DEFAULT_MEMORY = 256 * 2**20
_OPERATIONS_A_THREAD = 10**11  # a few seconds, which is then all that a crash can lose
_THREADS_A_GPU = 256
_FEWEST_RUNS_A_THREAD = 16  # fills the vectors of the kernel for tiny networks
_SHARDS_A_WORKER = 4


def bytes_a_run(job: Job) -> int:
    """With one shard in training while the one before it is measured and written."""
    problem, keep = job.problem, job.keep
    params, item = problem.net.n_params, np.dtype(problem.dtype).itemsize
    recipe = problem.recipe
    moments = (
        int(problem.settings["momentum"].any()) if recipe.optimizer == "sgd" else 2 + recipe.choices.get("centered", 0)
    )
    outputs = (2 + moments + ("patience" in problem.settings)) * params * item + 8 * (3 * problem.records + 2)
    inputs = params * (4 + item) + 8 * (2 * len(problem.axes) + 10)
    for part in problem.orders._parts:
        inputs += sum(
            rows[0].nbytes
            for rows in (part.indices, part.sequence, part.left_out)
            if rows is not None and len(rows) > 1
        )
    inputs += sum(3 * table[0].nbytes for table in recipe.tables.values() if len(table) > 1)
    one_cell = Grid((1,) * len(problem.axes), (1,) * len(problem.axes))
    encoded = 3 * sum(array.nbytes for name, array in job.shard_variables(one_cell).items() if "/" not in name)
    scratch = 32 * params if keep.mean_over else 0
    if keep.projection:
        scratch = max(scratch, 3 * item * min(params, sums.PROJECTED_COLUMNS) + 24 * keep.projection)
    return inputs + 2 * outputs + encoded + scratch


def divide(job: Job, memory: int | str | None, shard_runs: int | None, workers: int = 0) -> Grid:
    """`workers` is the number of a cluster's threads, or 0 for this process."""
    problem, each = job.problem, bytes_a_run(job)
    threads = job.place["threads"] or _native.default_threads()
    budget = max(_DEFAULT_MEMORY, each) if memory is None else parse_size(memory)
    if budget < each:
        raise MemoryError(f"memory is {format_size(budget)}, but a shard of one run needs {format_size(each)}")
    if shard_runs is not None:
        most = _convert.integer(shard_runs, "shard_runs", 1)
    else:
        if job.place["backend"] in ("cuda", "triton") or (job.place["backend"] == "auto" and _has_gpu()):
            threads = _THREADS_A_GPU
        dearest = max(problem.operations(job.data, size) for size in problem.batch_sizes)
        most = threads * max(_FEWEST_RUNS_A_THREAD, _OPERATIONS_A_THREAD // dearest)
        if workers:
            most = min(most, ceil_div(Grid(problem.shape, ()).runs, _SHARDS_A_WORKER * workers))
    if shard_runs is None or memory is not None:
        most = min(most, budget // each)
    reduced, apart = (
        problem.axes.index(name) if name in problem.axes else None for name in (job.keep.mean_over, "batch_size")
    )
    return Grid.divide(problem.shape, most, reduced, apart)


def _has_gpu() -> bool:
    try:
        with Execution("planning", "cuda") as execution:
            execution.check()
    except BackendUnavailable:
        return False
    return True
