"""How many runs go into a shard."""

from __future__ import annotations

import numpy as np

from .. import _convert, _native
from .._convert import Array
from .._errors import BackendUnavailable
from .._execution import Execution
from .._sizes import format_size, parse_size
from . import sums
from .grid import Grid, ceil_div
from .job import SweepJob
from .problem import Problem

_DEFAULT_MEMORY = 256 * 2**20
_OPERATIONS_A_THREAD = 10**11  # a few seconds, which is then all that a crash can lose
_THREADS_A_GPU = 256
_FEWEST_RUNS_A_THREAD = 16  # fills the vectors of the kernel for tiny networks
_SHARDS_A_WORKER = 4


def bytes_a_run(job: SweepJob) -> int:
    """With one shard in training while the one before it is measured and written."""
    return max(_bytes_a_run(job, variant.net, problem) for variant, problem in job.design.problems.items())


def _bytes_a_run(job: SweepJob, net: int, problem: Problem) -> int:
    keep, axes = job.keep, len(job.design.axes)
    params, item = problem.net.n_params, np.dtype(problem.dtype).itemsize
    recipe = problem.recipe
    moments = (
        int(problem.settings["momentum"].any()) if recipe.optimizer == "sgd" else 2 + recipe.choices.get("centered", 0)
    )
    outputs = (2 + moments + ("patience" in problem.settings)) * params * item + 8 * (3 * problem.records + 2)
    inputs = params * (4 + item) + 8 * (2 * axes + 10)
    for part in problem.orders._parts:
        inputs += sum(
            rows[0].nbytes
            for rows in (part.indices, part.sequence, part.left_out)
            if rows is not None and len(rows) > 1
        )
    inputs += sum(3 * table[0].nbytes for table in recipe.tables.values() if len(table) > 1)
    kept = (each for name, each in job.shard_variables(Grid((1,) * axes, (1,) * axes)).items() if "/" not in name)
    encoded = 3 * sum(each.nbytes for each in kept if each.share is None or each.share[1] == net)
    scratch = 32 * params if keep.mean_over else 0
    if keep.projection:
        scratch = max(scratch, 3 * item * min(params, sums.PROJECTED_COLUMNS) + 24 * keep.projection)
    return inputs + 2 * outputs + encoded + scratch


def divide(job: SweepJob, memory: int | str | None, shard_runs: int | None, workers: int = 0) -> Grid:
    """Shards have one shape, which the dearest cells settle.

    Args:
        workers: The number of a cluster's threads, or 0 for this process.
    """
    design, each = job.design, bytes_a_run(job)
    threads = job.place["threads"] or _native.default_threads()
    budget = max(_DEFAULT_MEMORY, each) if memory is None else parse_size(memory)
    if budget < each:
        raise MemoryError(f"memory is {format_size(budget)}, but a shard of one run needs {format_size(each)}")
    if shard_runs is not None:
        most = _convert.integer(shard_runs, "shard_runs", 1)
    else:
        if job.place["backend"] in ("cuda", "triton") or (job.place["backend"] == "auto" and _has_gpu()):
            threads = _THREADS_A_GPU
        dearest = max(map(job.operations, map(design.runs, design.first_cells())))
        most = threads * max(_FEWEST_RUNS_A_THREAD, _OPERATIONS_A_THREAD // dearest)
        if workers:
            most = min(most, ceil_div(Grid(design.shape, ()).runs, _SHARDS_A_WORKER * workers))
    if shard_runs is None or memory is not None:
        most = min(most, budget // each)
    return Grid.divide(design.shape, most, design.axis(job.keep.mean_over), design.apart)


def costs(job: SweepJob, grid: Grid) -> Array:
    """Roughly the operations of a run in each shard."""
    design = job.design
    operations = [float(job.operations(design.runs(cell))) for cell in design.first_cells()]
    shape = [size if axis in design.apart else 1 for axis, size in enumerate(grid.counts)]
    return np.broadcast_to(np.reshape(operations, shape), grid.counts).ravel()


def _has_gpu() -> bool:
    try:
        with Execution("planning", "cuda") as execution:
            execution.check()
    except BackendUnavailable:
        return False
    return True
