"""The measures that `commute` takes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from .._convert import Array
from .._data import Dataset
from .._network import MLP
from .._queries import evaluate, predict
from .geometry import cosine, distance, length, ratio
from .merges import for_books, merge
from .noise import fisher
from .readings import Level, Reached, Reader
from .shelf import Shelf, target_width
from .sums import total

Measures: TypeAlias = dict[str, tuple[tuple[str, ...], Array]]  # the seed is each one's last axis

RESHUFFLE_KEY = np.uint64(2**63)  # turns a seed into one that no other run has
_MOST_COMPARED = 2000  # held-out examples a book whose predictions are compared


def layers_of(net: MLP) -> dict[str, slice]:
    layers: dict[str, slice] = {}
    stop = 0
    for name, shape in net.shapes.items():
        layer, first, stop = name.rpartition(".")[0], stop, stop + int(np.prod(shape))
        layers[layer] = slice(layers[layer].start if layer in layers else first, stop)
    return layers


@dataclass
class Experiment:
    """All measures, for some seeds. `pairs_at_once` is how many pairs of books may be held, each read both ways."""

    reader: Reader
    tails: Shelf
    levels: list[Level]
    start: Array
    seeds: Array
    pairs_at_once: int

    def measure(self, rules: dict[str, dict[str, Any]], pairs: bool) -> Measures:
        reader, start, readings = self.reader, self.start, np.arange(len(self.levels[0].of_reading))
        just_read = np.empty((len(readings), len(reader.shelf), len(start)))  # the loss on a book as it ends
        of_pairs: Measures = {}
        for depth, (level, reached) in enumerate(
            zip(self.levels, reader.read(self.levels, start, self.seeds), strict=True)
        ):
            fresh_loss = np.empty(reached.weights.shape[:2])
            for book in np.unique(level.books):
                ends_here = level.books == book
                fresh_loss[ends_here] = self._loss(reached.weights[ends_here], self.tails.books[book])
            just_read[readings, level.books[level.of_reading]] = fresh_loss[level.of_reading]
            if depth == 0:
                after_one = reached
            elif depth == 1 and pairs:
                of_pairs["pair_commutator"] = ("book", "other"), self._pair_gaps(after_one, reached)
        alone, finals = after_one.weights - start, reached.weights[level.of_reading]
        order_loss = self._losses(finals)

        merged = np.reshape(
            [start + self._merge(alone, rule) for rule in rules.values()], (len(rules), *start.shape)
        ).astype(start.dtype)
        before, mixed, *merged_loss = self._losses(np.stack([start, reader.read_mixed(start, self.seeds), *merged]))
        nudged = np.nextafter(start, np.array(np.inf, start.dtype))
        controls = reader.read_as_given(nudged, self.seeds), reader.read_as_given(start, self.seeds ^ RESHUFFLE_KEY)
        of_arms: Measures = {
            "order_loss": (("order", "book"), order_loss),
            "forgetting": (("order", "book"), order_loss - just_read),
            "loss": (("arm", "book"), np.stack([before, *order_loss[:2], mixed, *merged_loss])),
            "alone_loss": (("other", "book"), self._losses(start + alone)),
            "control_distance": (("control",), distance(controls, finals[0])),
            "additivity_gap": ((), distance(finals[0] - start, total(alone, 0))),
            "merge_distance": (("merge",), distance(merged, finals[0])),
            "book_cosine": (("book", "other"), cosine(alone[:, np.newaxis], alone)),
        }
        return self._between_orders(finals) | of_arms | of_pairs

    def _pair_gaps(self, after_one: Reached, after_two: Reached) -> Array:
        """Pairs that begin a reading have been trained already. The others are trained a few at a time."""
        count, level = len(self.reader.shelf), self.levels[1]
        known = np.full((count, count), -1)
        known[level.parents, level.books] = np.arange(len(level.books))
        gaps = np.zeros((count, count, len(self.start)))
        pairs = np.array(np.triu_indices(count, 1))
        for at in range(0, pairs.shape[1], self.pairs_at_once):
            firsts = pairs[:, at : at + self.pairs_at_once]
            seconds = firsts[::-1]
            places = known[firsts, seconds]
            weights = after_two.weights[places]
            if (is_new := places < 0).any():
                weights[is_new] = self.reader.read_on(after_one, firsts[is_new], seconds[is_new], self.seeds).weights
            forth, back = distance(weights, self.start)
            gaps[firsts, seconds] = ratio(distance(*weights), (forth + back) / 2)
        return gaps

    def _between_orders(self, finals: Array) -> Measures:
        deltas = finals - self.start
        gaps = finals - finals[0]
        measures: Measures = {
            "delta_norm": (("order",), length(deltas)),
            "commutator": (("order",), length(gaps)),
            "relative_commutator": (("order",), ratio(length(gaps), length(deltas[0]))),
            "layer_commutator": (
                ("order", "layer"),
                np.stack([length(gaps[..., part]) for part in layers_of(self.reader.net).values()], axis=1),
            ),
            "cosine": (("order",), cosine(deltas, deltas[0])),
            "diverged": (("order",), np.isnan(finals[..., 0])),
        }
        if self.reader.net.loss != "mse" or (target_width(self.tails.books[0]) == 1 and self.reader.net.widths[-1] > 1):
            given = self._answers(finals[0])
            shares = np.array([(self._answers(weights) != given).mean(axis=1) for weights in finals])
            measures["disagreement"] = ("order",), np.where(np.isnan(gaps[..., 0]), np.nan, shares)
        return measures

    @cached_property
    def _compared(self) -> Array:
        return np.concatenate([tail.x[:: -(-len(tail) // _MOST_COMPARED)] for tail in self.tails.books])

    def _answers(self, weights: Array) -> Array:
        outputs = predict(self.reader.net, weights, self._compared, **self._place)
        is_binary = self.reader.net.loss == "binary_cross_entropy"
        return np.asarray((outputs > 0).reshape(len(weights), -1) if is_binary else outputs.argmax(axis=2))

    @property
    def _place(self) -> dict[str, Any]:
        return {
            "backend": self.reader.settings["backend"],
            "threads": self.reader.settings["threads"],
            "progress": False,
        }

    def _loss(self, weights: Array, tail: Dataset) -> Array:
        return evaluate(self.reader.net, weights.reshape(-1, weights.shape[-1]), tail, **self._place).loss.reshape(
            weights.shape[:-1]
        )

    def _losses(self, weights: Array) -> Array:
        """`(models, books, seeds)`."""
        return np.stack([self._loss(weights, tail) for tail in self.tails.books], axis=1)

    def _merge(self, alone: Array, rule: dict[str, Any]) -> Array:
        reader = self.reader
        needs: dict[str, Any] = {}
        books, threads = reader.shelf.books, reader.settings["threads"]
        if rule.get("method") == "fisher":
            needs = {
                "fisher": np.stack(
                    [
                        fisher(reader.net, self.start + delta, book, threads=threads)
                        for delta, book in zip(alone, books, strict=True)
                    ],
                    axis=1,
                )
            }
        elif rule.get("method") == "second_order":
            steps = [reader.epochs * -(-size // reader.settings["batch_size"]) for size in reader.shelf.sizes]
            needs = {
                "net": reader.net,
                "weights": self.start,
                "books": books,
                "lr": reader.settings["optimizer"].lr,
                "steps": steps,
                "threads": threads,
            }
        return merge(alone.swapaxes(0, 1), **needs | for_books(rule, len(books)))
