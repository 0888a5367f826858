"""What is worked out from all shards together."""

from __future__ import annotations

import numpy as np

from .._convert import Array
from . import sums
from .grid import cells
from .job import Job
from .layout import PARTIAL, spliced
from .store import SweepStore


def write_summaries(job: Job, store: SweepStore) -> None:
    if job.keep.mean_over is not None:
        with np.errstate(all="ignore"):
            _write_moments(store, job.problem.axes.index(job.keep.mean_over))
    if job.keep.extremes:
        higher_is_better = job.rank_by == "held_out_accuracy"
        _write_extremes(job, store, "best", -1 if higher_is_better else 1)
        _write_extremes(job, store, "worst", 1 if higher_is_better else -1)


def _write_moments(store: SweepStore, axis: int) -> None:
    counts = store.grid.counts
    for rest in np.ndindex(spliced(counts, axis)):
        positions = ((*rest[:axis], place, *rest[axis:]) for place in range(counts[axis]))
        nodes = (
            sums.Moments(*(store.read(name, store.chunk(name, position)).squeeze(axis) for name in PARTIAL))
            for position in positions
        )
        runs, mean, squares = sums.join_shards(nodes)
        block = store.chunk("delta_count", rest)
        store.write("delta_mean", block, np.where(runs > 0, mean, np.nan))
        store.write("delta_variance", block, np.where(runs > 0, squares / runs, np.nan))
        store.write("delta_count", block, runs[..., 0].astype(np.int64))


def _write_extremes(job: Job, store: SweepStore, end: str, sign: int) -> None:
    """Trains the chosen runs again, which gives the same bits and spares every shard from keeping candidates."""
    problem, ranks = job.problem, store.array(f"{end}_score").shape[0]
    found_scores, found = _lowest(job, store, sign, ranks)
    deltas = np.full((ranks, problem.net.n_params), np.nan, problem.dtype)
    sizes = np.broadcast_to(problem.values(found)["batch_size"], found_scores.shape)
    for size in np.unique(sizes):
        rows = np.flatnonzero(sizes == size)
        watched = job.held_out if problem.stops_early else None
        deltas[rows] = problem.train(job.data, found[:, rows], held_out=watched, progress=False, **job.place).deltas
    store.write(f"{end}_deltas", (), deltas)
    labels = problem.values(found)
    for name, values in ({name: labels[name] for name in problem.axes} | {"score": found_scores}).items():
        blanks = np.full(ranks - len(values), np.nan if values.dtype.kind == "f" else -1).astype(values.dtype)
        store.write(f"{end}_{name}", (), np.concatenate([values, blanks]))


def _lowest(job: Job, store: SweepStore, sign: int, count: int) -> tuple[Array, Array]:
    """The scores and positions of the healthy runs with the lowest signed scores. The earlier cell wins a tie."""
    scores, positions = np.empty(0), np.empty((len(job.problem.axes), 0), np.int64)
    for block in store.grid:
        more = store.read(job.rank_by, block).ravel()
        usable = ~np.isnan(more) & (store.read("diverged_at", block).ravel() == -1)
        if len(scores) == count:
            usable &= sign * more <= sign * scores[-1]
        scores, positions = np.append(scores, more[usable]), np.hstack([positions, cells(block)[:, usable]])
        chosen = np.lexsort([*positions[::-1], sign * scores])[:count]
        scores, positions = scores[chosen], positions[:, chosen]
    return scores, positions
