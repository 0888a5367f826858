"""What `train` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._convert import Array
from ._job import Job
from ._state import State, summary
from ._watch import Watch

Report: TypeAlias = tuple[str, str, str, int, int | None]  # as the C API's `oe_report`
Outcome: TypeAlias = tuple[dict[str, Any], Report, tuple[float, ...]]
"""What a back end gives for a job: the arrays of `oe_train_outputs` by name, its report, and its timings."""


@dataclass(slots=True)
class Timings:
    """Where the engine's time went, in seconds, under the names of its NVTX ranges.

    With several threads a phase is their mean, so the phases add up to a little less than `total`.

    Attributes:
        validation: Checking the job.
        packing: Bringing weights into the kernels' layout.
        training: The steps.
        evaluation: Of held-out data.
        copies: Of results, and to and from a GPU.
        total: The whole native call.
        operations: The useful floating-point operations of the steps' matrix products.
    """

    validation: float
    packing: float
    training: float
    evaluation: float
    copies: float
    total: float
    operations: float

    @property
    def gflops(self) -> float:
        """Useful GFLOP/s over the whole call."""
        return self.operations / self.total / 1e9 if self.total else 0.0


@dataclass(eq=False, repr=False)
class Result:
    """What `train` returns. Every array keeps its runs axis.

    Attributes:
        state: What `train` needs to carry on.
        deltas: `(runs, P)`: the final weights minus this call's starting weights.
        loss: `(runs, records)`: the mean loss of the examples read in each interval, each before its update. NaN
            for an interval with no examples, from a run's divergence on, and after it has stopped.
        steps: `(records,)`: the step of the order at which each interval ends.
        held_out_loss: `(runs, records)` at the end of each interval, or None without `held_out`. A dictionary of
            data sets adds a last axis, in its order.
        held_out_accuracy: Likewise; None for regression too, or NaN for such a set among others.
        snapshots: `(runs, snapshots, P)` weights, or None.
        snapshot_steps: `(snapshots,)`: how far into the order each snapshot was taken.
        backend, isa, kernel, threads, device: What ran. None of them changes a bit of the result.
        timings: Where the time went, and the GFLOP/s.
        held_out_names: The keys of that dictionary, or None.
    """

    state: State
    deltas: Array
    loss: NDArray[np.float64]
    steps: NDArray[np.int64]
    held_out_loss: NDArray[np.float64] | None
    held_out_accuracy: NDArray[np.float64] | None
    snapshots: Array | None
    snapshot_steps: NDArray[np.int64] | None
    backend: str
    isa: str
    kernel: str
    threads: int
    device: int | None
    timings: Timings
    held_out_names: tuple[Any, ...] | None = None

    @classmethod
    def _of(cls, job: Job, arrays: dict[str, Any], report: Report, timings: tuple[float, ...]) -> Result:
        state = State(
            arrays["weights"],
            arrays["first_moment"],
            arrays["second_moment"],
            arrays["steps_taken"],
            arrays["diverged_at"],
            job.optimizer.family,
            third_moment=arrays["third_moment"],
            watch=Watch._from_words(arrays["watch"], arrays["best_weights"]),
        )
        backend, isa, kernel, threads, device = report
        return cls(
            state,
            arrays["deltas"],
            arrays["loss"],
            job.records,
            arrays["held_out_loss"],
            arrays["held_out_accuracy"],
            arrays["snapshots"],
            job.snapshots,
            backend,
            isa,
            kernel,
            threads,
            device,
            Timings(*timings),
        )

    @property
    def weights(self) -> Array:
        """`(runs, P)` final weights, NaN for a diverged run. This is `state.weights`, not a copy."""
        return self.state.weights

    @property
    def diverged_at(self) -> NDArray[np.int64]:
        """`(runs,)`: the first step whose loss was not finite, or -1.

        It counts non-empty steps over the state's whole life. If only the final weights aren't finite, it is the
        next step.
        """
        return self.state.diverged_at

    @property
    def stopped_at(self) -> NDArray[np.int64]:
        """`(runs,)`: the step of the order at whose record the run stopped early, or -1.

        Under `patience`, its weights are those at `state.watch.best_at`.
        """
        return np.full(len(self.state), -1) if self.state.watch is None else self.state.watch.stopped_at

    @property
    def arithmetic_version(self) -> int:
        return self.state.arithmetic_version

    def __repr__(self) -> str:
        return f"Result({summary(self.state)}, {len(self.steps)} records, {self.backend}/{self.isa}/{self.kernel})"
