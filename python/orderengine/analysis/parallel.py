"""Workers that each read a share of the data and merge their deltas every so often."""

from __future__ import annotations

import fnmatch
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _convert
from .._convert import Array, Seeds
from .._data import Dataset, matched
from .._network import AnyNetwork, dropout_seed_array
from .._optimizer_base import SCALES, Optimizer
from .._optimizers import SGD
from .._queries import evaluate
from .._state import State
from .._train import train
from ..orders import Orders, as_orders
from . import merges
from .arguments import one_number
from .dropout import further_seeds
from .noise import fisher
from .reading_setup import require_shared, stopping_keywords
from .readings import lacks_steps
from .scoring import require_scored, scored_counts, scored_slots
from .shelf import AnyBook, as_book
from .stopping import Judge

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
        merge: A method of `merge`, or a dict of its keywords. `"mean"` alone is FedAvg. `scale` may be one a worker.
        outer: Takes minus the merged delta as its gradient. DiLoCo is `SGD(0.7, 0.9, nesterov=True)`.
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
    import xarray  # noqa: PLC0415

    if shares not in ("interleaved", "contiguous"):
        raise ValueError(f"shares is {shares!r}, but must be 'interleaved' or 'contiguous'")
    if outer is not None and not (isinstance(outer, SGD) and _is_plain(require_shared(outer))):
        raise TypeError(f"outer must be an SGD without a schedule, clipping or scales, got {_convert.describe(outer)}")
    if lacks_steps(require_shared(optimizer)):
        raise ValueError(
            "without steps, the schedule could span the whole order, a worker's share or the steps between two merges; "
            "give it its steps"
        )
    stopping = stopping_keywords(record_every, patience=patience, stop_at_loss=stop_at_loss)
    if patience is not None and held_out is None:
        raise ValueError("patience counts records without a lower held-out loss, so it needs held_out")
    data = as_book(data, "data")
    scored = data if held_out is None else matched(as_book(held_out, "held_out"), data, "held_out")
    require_scored(net, scored, "data" if held_out is None else "held_out")
    given = {
        name: _convert.numbers(values, name, booleans=False)
        for name, values in (("workers", workers), ("merge_every", merge_every))
    }
    axes = {name: _convert.integers(values.ravel().tolist(), name, 1) for name, values in given.items()}
    place: dict[str, Any] = {"backend": backend, "threads": threads}
    settings: dict[str, Any] = place | {
        "optimizer": optimizer,
        "batch_size": batch_size,
        "dtype": dtype,
        "label_smoothing": one_number(label_smoothing, "label_smoothing"),
        "example_weights": None
        if example_weights is None
        else _convert.matrix(example_weights, "example_weights", "n"),
    }
    rule = {"method": merge} if isinstance(merge, str) else dict(merge)
    scheme = _Scheme(
        net, data, settings, _convert.flag(carry_optimizer, "carry_optimizer"), rule, outer, scored, stopping
    )

    slots = as_orders(orders).to_array(batch_size)
    # Without a comparison the reader takes no step, and only checks and broadcasts the starting weights.
    seeds = dropout_seed_array(dropout_seeds)
    alone: dict[str, Any] = settings | {"optimizer": reader_optimizer or optimizer, "dropout_seeds": seeds}
    alone |= stopping | {"held_out": scored} if stopping else {}
    reader = train(net, data, slots, init=init, steps=None if compare else (0, 0), **alone).weights
    start = np.broadcast_to(_convert.floats(_convert.matrix(init, "init", "P"), reader.dtype, "init"), reader.shape)
    steps = np.broadcast_to(slots, (len(start), slots.shape[1])).reshape(len(start), -1, batch_size)
    seeds = None if seeds is None else np.broadcast_to(seeds, len(start))
    cases = itertools.product(*axes.values())
    outcomes = [scheme.run(start, _deal(steps, count, shares), every, seeds, steps.shape[1]) for count, every in cases]
    weights = np.array([final for final, _ in outcomes], reader.dtype)
    shape = (*map(len, axes.values()), len(start))
    loss = evaluate(net, weights.reshape(-1, net.n_params), scored, **place).loss.reshape(shape)
    dims = (*axes, "run")
    variables: dict[str, Any] = {
        "weights": ((*dims, "parameter"), weights.reshape(*shape, -1)),
        "loss": (dims, loss),
        "diverged": (dims, ~np.isfinite(loss)),
    }
    if stopping:
        variables["stopped_at"] = dims, np.reshape([stopped_at for _, stopped_at in outcomes], shape)
    if compare:
        reader_loss = evaluate(net, reader, scored, **place).loss
        variables |= {"reader_loss": ("run", reader_loss), "excess": (dims, loss / reader_loss - 1)}
    result = xarray.Dataset(variables, coords={name: list(values) for name, values in axes.items()})
    return result.squeeze([name for name, values in given.items() if values.ndim == 0])


def _is_plain(optimizer: Optimizer) -> bool:
    return all(getattr(optimizer, name) is None for name in ("schedule", "clip_norm", *SCALES))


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


@dataclass(frozen=True)
class _Scheme:
    net: AnyNetwork
    data: Dataset
    settings: dict[str, Any]
    carries_optimizer: bool
    rule: dict[str, Any]
    outer: SGD | None
    scored: Dataset
    stopping: dict[str, Any]

    def run(
        self, weights: Array, steps: Array, merge_every: int, dropout_seeds: Array | None, total: int
    ) -> tuple[Array, Array]:
        """The final weights, and `stopped_at`. All workers together have `total` steps."""
        runs, workers, count, _ = steps.shape
        settings, judge = dict(self.settings), Judge(weights, **self.stopping)
        if (factors := settings["example_weights"]) is not None and len(factors) > 1:
            settings["example_weights"] = np.repeat(factors, workers, axis=0)
        state: State | None = None
        velocity = np.zeros_like(weights)
        for first in range(0, count, merge_every):
            slots, spread = steps[:, :, first : first + merge_every], np.repeat(weights, workers, axis=0)
            slots = (
                np.where(judge.goes_on[:, np.newaxis, np.newaxis, np.newaxis], slots, -1) if self.stopping else slots
            )
            init = replace(state, weights=spread) if state is not None and self.carries_optimizer else spread
            restarts = 0 if self.carries_optimizer else first // merge_every
            numbers = restarts * workers + np.arange(workers)
            seeds = None if dropout_seeds is None else further_seeds(dropout_seeds[:, np.newaxis], numbers).ravel()
            order = slots.reshape(runs * workers, -1)
            result = train(self.net, self.data, order, init=init, dropout_seeds=seeds, progress=False, **settings)
            state = result.state
            with np.errstate(over="ignore", invalid="ignore"):
                step = self._merge(result.deltas.reshape(runs, workers, -1), weights, scored_slots(slots, self._counts))
                if (outer := self.outer) is not None:
                    step = step - outer.weight_decay * np.where(self._is_frozen, 0, weights)
                    velocity = outer.momentum * velocity + step
                    step = outer.lr * (step + outer.momentum * velocity if outer.nesterov else velocity)
                weights = weights + step
            if judge.is_due(done := min((first + merge_every) * workers, total)):
                place = {name: settings[name] for name in ("backend", "threads")}
                judge.record(done, weights, evaluate(self.net, weights, self.scored, progress=False, **place).loss)
                if not judge.goes_on.any():
                    break
        return np.where(judge.goes_on[:, np.newaxis], weights, judge.kept), judge.stopped_at

    @cached_property
    def _is_frozen(self) -> Array:
        """By weight."""
        scales, shapes = self.settings["optimizer"].lr_scale or {}, self.net.shapes
        factors = [
            [1, *(factor for key, factor in scales.items() if fnmatch.fnmatchcase(name, key))][-1] for name in shapes
        ]
        return np.repeat(np.equal(factors, 0), [math.prod(shape) for shape in shapes.values()])

    @cached_property
    def _counts(self) -> Array:
        return scored_counts(self.net, self.data)

    def _merge(self, deltas: Array, weights: Array, slots: Array) -> Array:
        needs_data = self.rule.get("method") in ("fisher", "second_order")
        if not needs_data and (slots >= 0).any(axis=(2, 3)).all():
            return merges.merge(deltas, **merges.for_books(self.rule, deltas.shape[1]))
        return np.stack([self._merge_one_run(*of_run) for of_run in zip(deltas, weights, slots, strict=True)])

    def _merge_one_run(self, deltas: Array, weights: Array, slots: Array) -> Array:
        """A worker that has read nothing scored has no say. Some rules look at what each of the others read."""
        has_read = np.asarray((slots >= 0).any(axis=(1, 2)))
        if not has_read.any():
            return np.zeros_like(weights)
        rule = merges.for_books(self.rule, len(deltas), has_read)
        deltas, slots, threads = deltas[has_read], slots[has_read], self.settings["threads"]
        needs: dict[str, Any] = {}
        if rule.get("method") == "fisher":
            shares = [
                fisher(self.net, weights + delta, book, threads=threads)
                for delta, book in zip(deltas, self._books(slots), strict=True)
            ]
            needs = {"fisher": np.vstack(shares)}
        elif rule.get("method") == "second_order":
            needs = {
                "net": self.net,
                "weights": weights,
                "books": self._books(slots),
                "lr": self.settings["optimizer"].lr,
                "steps": (slots >= 0).any(axis=2).sum(axis=1),
                "threads": threads,
            }
        return np.asarray(merges.merge(deltas[np.newaxis], **needs | rule)[0])

    def _books(self, slots: Array) -> list[Dataset]:
        return [Dataset(self.data.x[own[own >= 0]], self.data.y[own[own >= 0]]) for own in slots]
