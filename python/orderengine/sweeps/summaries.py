"""What is worked out from all shards together."""

from __future__ import annotations

import numpy as np

from . import ranking, sums
from .job import SweepJob
from .layout import PARTIAL, spliced
from .store import SweepStore


def write_summaries(job: SweepJob, store: SweepStore) -> None:
    if (axis := job.design.axis(job.keep.mean_over)) is not None:
        with np.errstate(all="ignore"):
            _write_moments(store, axis)
    if job.keep.extremes:
        _write_extremes(job, store, "best")
        _write_extremes(job, store, "worst")


def _write_moments(store: SweepStore, axis: int) -> None:
    counts = store.grid.counts
    for rest in np.ndindex(spliced(counts, axis)):
        positions = [(*rest[:axis], place, *rest[axis:]) for place in range(counts[axis])]
        nodes = (sums.Moments(*(store.read_chunk(name, position) for name in PARTIAL)) for position in positions)
        runs, mean, squares = sums.join_shards(nodes)
        store.write_chunk("delta_mean", positions[0], np.where(runs > 0, mean, np.nan))
        store.write_chunk("delta_variance", positions[0], np.where(runs > 0, squares / runs, np.nan))
        store.write_chunk("delta_count", positions[0], runs.astype(np.int64))


def _write_extremes(job: SweepJob, store: SweepStore, end: str) -> None:
    """Trains the chosen runs again, which gives the same bits and spares every shard from keeping candidates."""
    design, ranks = job.design, store.array(f"{end}_score").shape[0]
    scores, found = ranking.extremes(store, design, ranks, worst=end == "worst")
    sizes = {variant.net: problem.net.n_params for variant, problem in design.problems.items()}
    deltas = {net: np.full((ranks, size), np.nan, design.first.dtype) for net, size in sizes.items()}
    for rows in design.together(found):
        runs = design.runs(found[:, rows])
        deltas[runs.variant.net][rows] = job.train(runs, False).deltas
    for net, own in deltas.items():
        store.write(store.name_for(f"{end}_deltas", net), (), own)
    labels = {name: values for name, values in design.labels(found).items() if design.coordinates[name].dims}
    for name, values in (labels | {"score": scores}).items():
        blanks = np.full(ranks - len(values), {"f": np.nan, "U": ""}.get(values.dtype.kind, -1)).astype(values.dtype)
        store.write(f"{end}_{name}", (), np.concatenate([values, blanks]))
