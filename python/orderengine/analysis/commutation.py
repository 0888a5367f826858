"""Reads books in many orders, mixed and apart, and measures how the outcomes differ."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _convert
from .._convert import Seeds
from .._execution import Execution, Progress
from .._network import AnyNetwork, network_handle
from .._optimizer_base import Optimizer
from .experiment import Experiment, controls_of, layers_of
from .intervals import with_bootstrap
from .merges import NEEDING_DATA, for_books, merge
from .reading_setup import progress_by_book, reader_of, starting_weights
from .readings import THEN, choose_readings, prefix_tree
from .shelf import Books, PerBook, Shelf
from .summaries import summary

if TYPE_CHECKING:
    import xarray


_BYTES_AT_ONCE = 1 << 30
_COPIES = 12  # of a run's weights, as it is trained and measured
_MOST_PAIR_RUNS = 1 << 14  # at once: a tiny network's run costs more than its weights
_FIXED_ARMS = ("before", "given", "reversed", "mixed")


def commute(
    net: AnyNetwork,
    books: Books,
    *,
    optimizer: Optimizer,
    carry_optimizer: bool,
    held_out: Books | None = None,
    seeds: Seeds = range(8),
    init: ArrayLike | None = None,
    init_scheme: str = "pytorch",
    batch_size: int = 1,
    epochs: int = 1,
    label_smoothing: float = 0,
    example_weights: PerBook | None = None,
    patience: int | None = None,
    stop_at_loss: float | None = None,
    record_every: int | None = None,
    max_orders: int = 120,
    sample_seed: int = 0,
    pairs: bool = True,
    stages: bool = False,
    merges: Sequence[str] | Mapping[str, Mapping[str, Any]] = ("sum", "mean"),
    dtype: DTypeLike = "float32",
    backend: str = "auto",
    threads: int | None = None,
    progress: Progress = None,
    verbose: bool = False,
) -> xarray.Dataset:
    """How much the order of two or more books matters. docs/analysis.md lists the variables of the result.

    Args:
        books: A list of data sets, or a dict that names them.
        carry_optimizer: Whether momentum, Adam's moments and the schedule go on from one book to the next. If not, the
            schedule restarts with each book, and without `steps` spans it. If so, a schedule needs its `steps`.
        held_out: Data for each book to be scored on; by default the books themselves.
        seeds: Each fixes the starting weights, unless `init` gives them, one shuffle of each book, and the masks
            of any dropout.
        init_scheme: As in `net.init`, for the seeds' starting weights.
        label_smoothing, example_weights: As in `train`, with a vector of weights for each book.
        patience, stop_at_loss, record_every: End the reading of a book as in `train`, by the loss on what that book is
            scored on. The run then goes on to the next. Mixed books are judged by all books' data.
        max_orders: With more orders than this, it takes the one given, its reverse and a sample by `sample_seed`.
        pairs: Whether to read every pair of books both ways, which costs nothing extra when all orders are read.
        stages: Score every book after every stage of each order, and give backward and forward transfer.
        merges: Methods of `merge`, or a dict from labels to its keywords, such as `{"half": {"scale": 0.5}}`.
        verbose: Print `analysis.summary` of the result.
    """
    given = dict(locals())
    import xarray  # noqa: PLC0415

    network_handle(net)
    shelf = Shelf(books)
    if isinstance(held_out, Mapping) and sorted(map(str, held_out)) == sorted(shelf.names):
        held_out = dict(sorted(held_out.items(), key=lambda item: shelf.names.index(str(item[0]))))
    tails = shelf if held_out is None else Shelf(held_out, "held_out", fewest=0, like=shelf.data)
    if len(tails) != len(shelf) or (isinstance(held_out, Mapping) and tails.names != shelf.names):
        raise ValueError(f"held_out has the books {tails.names}, but needs one for each of {shelf.names}")
    keys = _convert.seed_array(seeds, "seeds")
    start = starting_weights(net, init, init_scheme, keys, dtype)
    for argument, checked in (("books", shelf), ("held_out", tails)):
        checked.require_fit(net, start[:1], argument)
    readings = choose_readings(len(shelf), _convert.integer(max_orders, "max_orders", 2), sample_seed)
    reader, stages = reader_of(given, shelf, tails), _convert.flag(stages, "stages")
    rules = _merge_rules(merges, shelf, net)

    count, levels, controls = len(shelf), prefix_tree(readings), controls_of(net)
    pairs = pairs or count == 2
    widths = [len(level.books) for level in levels]
    prefixes = sum(widths) + (count * (count - 1) - widths[1] if pairs else 0)
    runs_at_once = _BYTES_AT_ONCE // (_COPIES * start[0].nbytes)
    at_once = min(max(1, runs_at_once // max(widths)), len(keys))
    pairs_at_once = max(1, min(runs_at_once, _MOST_PAIR_RUNS) // (2 * at_once))
    groups = [slice(first, first + at_once) for first in range(0, len(keys), at_once)]
    call = Execution("training", progress=progress)
    with call, np.errstate(over="ignore", invalid="ignore"):
        reader.next_progress = progress_by_book(call.listener, len(groups) * (prefixes + (1 + len(controls)) * count))
        parts = [
            Experiment(reader, tails, levels, start[group], keys[group], pairs_at_once).measure(rules, pairs, stages)
            for group in groups
        ]

    result = xarray.Dataset(
        {
            name: ((*dims, "seed"), np.concatenate([part[name][1] for part in parts], axis=-1))
            for name, (dims, _) in parts[0].items()
        },
        coords={
            "seed": keys,
            "order": [THEN.join(shelf.names[book] for book in reading) for reading in readings],
            "book": shelf.names,
            "other": shelf.names,
            "arm": [*_FIXED_ARMS, *rules],
            "merge": list(rules),
            "layer": list(layers_of(net)),
            "control": controls,
            **({"stage": np.arange(count + 1)} if stages else {}),
        },
        attrs={
            "optimizer": repr(optimizer),
            "carry_optimizer": int(carry_optimizer),
            "scored_on": "training data" if held_out is None else "held-out data",
            "prefixes_trained": prefixes,
        },
    )
    result = with_bootstrap(result)
    if verbose:
        print(summary(result))
    return result


def _merge_rules(
    merges: Sequence[str] | Mapping[str, Mapping[str, Any]], shelf: Shelf, net: AnyNetwork
) -> dict[str, dict[str, Any]]:
    """Each label's keywords for `merge`. They are tried now, so that a mistake costs no training."""
    names = [merges] if isinstance(merges, str) else merges
    rules = {label: dict(merges[label]) if isinstance(merges, Mapping) else {"method": label} for label in names}
    for label, rule in rules.items():
        if label in _FIXED_ARMS:
            raise ValueError(f"merges has the label {label!r}, which names another arm")
        tried = for_books(rule, len(shelf))
        if rule.get("method") in NEEDING_DATA:
            tried = {"scale": tried.get("scale", 1)}
        merge(np.ones((1, len(shelf), net.n_params), np.float32), **tried)
    return rules
