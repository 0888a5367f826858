"""Processes, a cluster, and a count of what is trained."""

import multiprocessing

import distributed
import pytest

from orderengine.sweeps.job import SweepJob
from sweep_support import CLUSTER


@pytest.fixture(scope="module")
def start():
    """Starts a real process, which has its imports done already."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["orderengine.sweeps", "distributed", "pytest"])

    def run(function, *arguments, **keywords):
        process = context.Process(target=function, args=arguments, kwargs=keywords)
        process.start()
        return process

    return run


@pytest.fixture
def trained(monkeypatch):
    """The `(axes, runs)` cells of each shard that this process trains."""
    shards, train = [], SweepJob.train

    def note(job, runs, progress, *rest):
        if progress:  # the extremes are trained again without
            shards.append(runs.cells)
        return train(job, runs, progress, *rest)

    monkeypatch.setattr(SweepJob, "train", note)
    return shards


@pytest.fixture(scope="module")
def client():
    with distributed.LocalCluster(n_workers=2, **CLUSTER) as cluster, distributed.Client(cluster) as connected:
        yield connected
