"""The measures that `commute` takes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from .._convert import Array
from .._data import Dataset
from .._network import AnyNetwork
from .._queries import predict
from .geometry import cosine, distance, length, ratio
from .merges import for_books, merge
from .overlaps import overlap
from .readings import Level, Reached, Reader
from .scoring import scored_counts, scored_positions
from .shelf import Shelf
from .stages import transfers
from .sums import total

Measures: TypeAlias = dict[str, tuple[tuple[str, ...], Array]]  # the seed is each one's last axis

RESHUFFLE_KEY = np.uint64(2**63)  # turns a seed into one that no other run has
_MOST_COMPARED = 2000  # held-out examples a book whose predictions are compared
_OUTPUTS_AT_ONCE = 1 << 23


def layers_of(net: AnyNetwork) -> dict[str, slice]:
    layers: dict[str, slice] = {}
    stop = 0
    for name, shape in net.shapes.items():
        layer, first, stop = name.rpartition(".")[0], stop, stop + int(np.prod(shape))
        layers[layer] = slice(layers[layer].start if layer in layers else first, stop)
    return layers


def controls_of(net: AnyNetwork) -> list[str]:
    return ["rounding", "reshuffle", *(["dropout"] if net._shape.has_dropout else [])]


@dataclass
class Experiment:
    """All measures, for some seeds. `pairs_at_once` is how many pairs of books may be held, each read both ways."""

    reader: Reader
    tails: Shelf
    levels: list[Level]
    start: Array
    seeds: Array
    pairs_at_once: int

    @property
    def net(self) -> AnyNetwork:
        return self.reader.training.net

    def measure(self, rules: dict[str, dict[str, Any]], pairs: bool, stages: bool) -> Measures:
        reader, start, readings = self.reader, self.start, np.arange(len(self.levels[0].of_reading))
        just_read = np.empty((len(readings), len(reader.shelf), len(start)))  # the loss on a book as it ends
        by_stage: list[Array] = []
        of_pairs: Measures = {}
        for depth, (level, reached) in enumerate(
            zip(self.levels, reader.read(self.levels, start, self.seeds), strict=True)
        ):
            if stages or depth == len(self.levels) - 1:
                by_stage.append(self._scores(reached.weights)[:, level.of_reading])
                fresh_loss = by_stage[-1][0, readings, level.books[level.of_reading]]
            else:
                fresh_loss = self._loss_on_own_book(reached.weights, level.books)[level.of_reading]
            just_read[readings, level.books[level.of_reading]] = fresh_loss
            if depth == 0:
                after_one = reached
            elif depth == 1 and pairs:
                of_pairs["pair_commutator"] = ("book", "other"), self._pair_gaps(after_one, reached)
        alone, finals = after_one.weights - start, reached.weights[level.of_reading]

        merged = np.reshape(
            [start + self._merge(alone, after_one.steps_taken, rule) for rule in rules.values()],
            (len(rules), *start.shape),
        ).astype(start.dtype)
        others = self._scores(np.stack([start, reader.read_mixed(start, self.seeds), *merged]))
        arms = np.concatenate([others[:, :1], by_stage[-1][:, :2], others[:, 1:]], axis=1)
        controls = [self._control(name) for name in controls_of(self.net)]
        of_arms: Measures = {
            **self._named("order_", ("order", "book"), by_stage[-1]),
            "forgetting": (("order", "book"), by_stage[-1][0] - just_read),
            **self._named("", ("arm", "book"), arms),
            **self._named("alone_", ("other", "book"), self._scores(start + alone)),
            "control_distance": (("control",), distance(controls, finals[0])),
            "additivity_gap": ((), distance(finals[0] - start, total(alone, 0))),
            "merge_distance": (("merge",), distance(merged, finals[0])),
            "book_cosine": (("book", "other"), cosine(alone[:, np.newaxis], alone)),
        }
        if self.net.loss == "cross_entropy":
            of_arms["overlap"] = (), self._overlap(alone)
        of_stages = self._of_stages(others[:, :1], by_stage) if stages else {}
        return self._between_orders(finals) | of_arms | of_pairs | of_stages

    def _overlap(self, alone: Array) -> Array:
        net, data = self.net, self.tails.data
        scored = np.flatnonzero(scored_counts(net, data))
        sample = data[scored[:: -(-len(scored) // _MOST_COMPARED)]]
        return overlap(net, self.start, alone.swapaxes(0, 1), sample, **self.reader.training.place)

    def _of_stages(self, before: Array, by_stage: list[Array]) -> Measures:
        scores = np.stack([np.broadcast_to(before, by_stage[0].shape), *by_stage], axis=2)
        readings = np.transpose([level.books[level.of_reading] for level in self.levels])
        measures = self._named("stage_", ("order", "stage", "book"), scores)
        for suffix, gains in zip(("_loss", ""), (-scores[0], *scores[1:]), strict=False):
            for way, values in zip(("backward", "forward"), transfers(gains, readings), strict=True):
                measures[f"{way}_transfer{suffix}"] = ("order",), values
        return measures

    @staticmethod
    def _named(prefix: str, dims: tuple[str, ...], scores: Array) -> Measures:
        return {prefix + name: (dims, values) for name, values in zip(("loss", "accuracy"), scores, strict=False)}

    def _control(self, name: str) -> Array:
        """The order given again, with one thing changed."""
        start, seeds, others = self.start, self.seeds, self.seeds ^ RESHUFFLE_KEY
        return self.reader.read_as_given(
            np.nextafter(start, np.array(np.inf, start.dtype)) if name == "rounding" else start,
            others if name == "reshuffle" else seeds,
            others if name == "dropout" else seeds,
        )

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
                np.stack([length(gaps[..., part]) for part in layers_of(self.net).values()], axis=1),
            ),
            "cosine": (("order",), cosine(deltas, deltas[0])),
            "diverged": (("order",), np.isnan(finals[..., 0])),
        }
        if self.tails.has_classes(self.net, self.start[:1]):
            given = self._answers(finals[0])
            shares = np.array([(self._answers(weights) != given).mean(axis=1) for weights in finals])
            measures["disagreement"] = ("order",), np.where(np.isnan(gaps[..., 0]), np.nan, shares)
        return measures

    @cached_property
    def _compared(self) -> tuple[Array, Array]:
        """Evenly spaced examples of each book, among those that are scored, and the positions at which they are."""
        net, inputs, positions = self.net, [], []
        for tail in self.tails.books:
            scored = np.flatnonzero(scored_counts(net, tail))
            chosen = scored[:: -(-len(scored) // _MOST_COMPARED)]
            sample = Dataset(np.asarray(tail.x)[chosen], np.asarray(tail.y)[chosen])
            inputs.append(sample.x)
            positions.append(scored_positions(net, sample))
        return np.concatenate(inputs), np.concatenate(positions)

    def _answers(self, weights: Array) -> Array:
        """`(seeds, answers)`."""
        net, (inputs, is_scored) = self.net, self._compared
        at_once = max(1, _OUTPUTS_AT_ONCE // (len(weights) * is_scored.shape[1] * net._shape.outputs))
        answers = []
        for first in range(0, len(inputs), at_once):
            chosen = is_scored[first : first + at_once]
            outputs = predict(
                net, weights, inputs[first : first + at_once], progress=False, **self.reader.training.place
            )
            outputs = outputs.reshape(len(weights), *chosen.shape, -1)[:, chosen]
            is_binary = net.loss == "binary_cross_entropy"
            answers.append((outputs > 0).reshape(len(weights), -1) if is_binary else outputs.argmax(axis=2))
        return np.hstack(answers)

    def _score(self, weights: Array, tail: Dataset) -> Array:
        """Along a new first axis: the loss and, if there are classes, the accuracy."""
        found = self.reader.training.evaluate(weights, tail)
        has_classes = self.tails.has_classes(self.net, self.start[:1])
        accuracy = np.full_like(found.loss, np.nan) if found.accuracy is None else found.accuracy
        return np.reshape([found.loss, accuracy][: 1 + has_classes], (-1, *weights.shape[:-1]))

    def _scores(self, weights: Array) -> Array:
        """`(loss and accuracy, models, books, seeds)`."""
        return np.stack([self._score(weights, tail) for tail in self.tails.books], axis=2)

    def _loss_on_own_book(self, weights: Array, books: Array) -> Array:
        loss = np.empty(weights.shape[:2])
        for book in np.unique(books):
            loss[books == book] = self._score(weights[books == book], self.tails.books[book])[0]
        return loss

    def _merge(self, alone: Array, steps_taken: Array, rule: dict[str, Any]) -> Array:
        books = self.reader.shelf.books
        needs = self.reader.training.merge_needs(rule.get("method"), self.start, alone, books, steps_taken.T)
        return merge(alone.swapaxes(0, 1), **needs | for_books(rule, len(books)))
