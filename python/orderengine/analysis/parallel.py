"""Workers that each read a share of the data and merge their deltas every so often."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _convert
from .._convert import Array, Seeds
from .._data import matched
from .._network import AnyNetwork, dropout_seed_array
from .._optimizer_base import SCALES, Optimizer
from .._optimizers import SGD
from ..orders import Orders, as_orders
from .readings import lacks_steps
from .rounds import Rounds
from .scoring import require_scored
from .shelf import AnyBook, as_book
from .training import Training, require_shared

if TYPE_CHECKING:
    import xarray


def train_parallel(
    net: AnyNetwork,
    data: AnyBook,
    orders: Orders | ArrayLike,
    *,
    init: ArrayLike,
    optimizer: Optimizer,
    carry_optimizer: bool,
    workers: int | Sequence[int],
    merge_every: int | Sequence[int],
    shared_steps: int = 0,
    average_moments: bool = False,
    merge: str | Mapping[str, Any] = "mean",
    outer: SGD | None = None,
    shares: str = "interleaved",
    batch_size: int = 1,
    dropout_seeds: Seeds | None = None,
    held_out: AnyBook | None = None,
    label_smoothing: float = 0,
    example_weights: ArrayLike | None = None,
    patience: int | None = None,
    stop_at_loss: float | None = None,
    record_every: int | None = None,
    compare: bool = True,
    reader_optimizer: Optimizer | None = None,
    dtype: DTypeLike = "float32",
    backend: str = "auto",
    threads: int | None = None,
) -> xarray.Dataset:
    """Shares each run's steps among workers, and compares the outcome with one reader of the same steps.

    Args:
        orders: What one reader would read, one row a run. They are expanded in memory.
        carry_optimizer: Whether each worker keeps its momentum, moments and place in the schedule across merges.
            If not, the schedule restarts after each. Either way it counts a worker's own steps, and needs its `steps`.
        workers: How many. A sequence adds an axis to the result, which is then the frontier.
        merge_every: A worker's steps between merges. A sequence adds an axis too.
        shared_steps: One reader takes so many steps first, and the workers go on from it with the rest. With
            `carry_optimizer` they take its moments too, and its steps count in their schedule.
        average_moments: With `carry_optimizer`, each merge gives every worker the mean of their moments.
        merge: A method of `merge`, or a dict of its keywords. `"mean"` alone is FedAvg. `scale` may be one a worker.
        outer: Takes minus the merged delta as its gradient. DiLoCo is `SGD(0.7, 0.9, nesterov=True)`. Its schedule
            counts merges, and without `steps` spans them.
        shares: `"interleaved"` deals the steps out in turn; `"contiguous"` gives each worker one stretch.
        dropout_seeds: As in `train`, for the one reader. From its run's seed each worker gets masks of its own, and
            new ones whenever its optimizer starts afresh.
        held_out: What the losses are measured on; by default `data`.
        label_smoothing, example_weights: As in `train`.
        patience, stop_at_loss, record_every: As in `train`, by the loss on what is measured. The workers are judged at
            the first merge by which they have together passed each multiple of `record_every` steps.
        compare: Whether to train the one reader, for `reader_loss` and `excess`.
        reader_optimizer: The one reader's, if it is tuned apart or needs a longer schedule.

    Returns:
        For each run `weights`, `loss`, `diverged`, `reader_loss`, and `excess`, which is loss / reader_loss - 1.
        With early stopping, `stopped_at` has the steps that the workers had taken together, or -1.
    """
    given = dict(locals())
    import xarray  # noqa: PLC0415

    if shares not in ("interleaved", "contiguous"):
        raise ValueError(f"shares is {shares!r}, but must be 'interleaved' or 'contiguous'")
    if outer is not None and not (isinstance(outer, SGD) and _is_plain(require_shared(outer))):
        raise TypeError(f"outer must be an SGD without clipping or scales, got {_convert.describe(outer)}")
    factors = None if example_weights is None else _convert.matrix(example_weights, "example_weights", "n")
    training = Training.of(given, factors)
    if lacks_steps(optimizer):
        raise ValueError(
            "without steps, the schedule could span the whole order, a worker's share or the steps between two merges; "
            "give it its steps"
        )
    data = as_book(data, "data")
    scored = data if held_out is None else matched(as_book(held_out, "held_out"), data, "held_out")
    require_scored(net, scored, "data" if held_out is None else "held_out")
    counts = {name: _convert.numbers(given[name], name, booleans=False) for name in ("workers", "merge_every")}
    axes = {name: _convert.integers(values.ravel().tolist(), name, 1) for name, values in counts.items()}
    rule = {"method": merge} if isinstance(merge, str) else dict(merge)
    carries = _convert.flag(carry_optimizer, "carry_optimizer")
    averages = _convert.flag(average_moments, "average_moments")
    if averages and not carries:
        raise ValueError("average_moments needs carry_optimizer, since workers that start afresh have no moments")
    rounds = Rounds(training, data, carries, averages, rule, outer, scored)

    slots = as_orders(orders).to_array(batch_size)
    shared = _convert.integer(shared_steps, "shared_steps", 0, slots.shape[1] // batch_size)
    # Without a comparison the reader takes no step, and only checks and broadcasts the starting weights.
    seeds = dropout_seed_array(dropout_seeds)
    alone = replace(training, optimizer=reader_optimizer or optimizer)
    reader = alone.train(data, slots, init, scored, dropout_seeds=seeds, steps=None if compare else (0, 0)).weights
    start = np.broadcast_to(_convert.floats(_convert.matrix(init, "init", "P"), reader.dtype, "init"), reader.shape)
    steps = np.broadcast_to(slots, (len(start), slots.shape[1])).reshape(len(start), -1, batch_size)
    seeds = None if seeds is None else np.broadcast_to(seeds, len(start))
    beginning, span = rounds.begin(start, steps[:, :shared], seeds), range(shared, steps.shape[1])
    outcomes = [
        rounds.run(beginning, _deal(steps[:, shared:], count, shares), every, seeds, span)
        for count, every in itertools.product(*axes.values())
    ]
    weights = np.array([final for final, _ in outcomes], reader.dtype)
    shape = (*map(len, axes.values()), len(start))
    loss = training.evaluate(weights, scored).loss.reshape(shape)
    dims = (*axes, "run")
    variables: dict[str, Any] = {
        "weights": ((*dims, "parameter"), weights.reshape(*shape, -1)),
        "loss": (dims, loss),
        "diverged": (dims, ~np.isfinite(loss)),
    }
    if training.stopping:
        variables["stopped_at"] = dims, np.reshape([stopped_at for _, stopped_at in outcomes], shape)
    if compare:
        reader_loss = training.evaluate(reader, scored).loss
        variables |= {"reader_loss": ("run", reader_loss), "excess": (dims, loss / reader_loss - 1)}
    result = xarray.Dataset(variables, coords={name: list(values) for name, values in axes.items()})
    return result.squeeze([name for name, values in counts.items() if values.ndim == 0])


def _is_plain(optimizer: Optimizer) -> bool:
    return all(getattr(optimizer, name) is None for name in ("clip_norm", *SCALES))


def _deal(steps: Array, workers: int, shares: str) -> Array:
    """`(runs, steps, batch)` into `(runs, workers, steps each, batch)`, filled up with empty steps."""
    runs, count, batch = steps.shape
    dealt = np.full((runs, workers, -(-count // workers), batch), -1)
    numbers = np.arange(count)
    hands = (
        np.array_split(numbers, workers) if shares == "contiguous" else [numbers[k::workers] for k in range(workers)]
    )
    for worker, hand in enumerate(hands):
        dealt[:, worker, : len(hand)] = steps[:, hand]
    return dealt
