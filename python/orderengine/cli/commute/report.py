"""The figures and sentences that the table, the plot and the JSON of `commute` share."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ..._text import counted, printable
from ...analysis.intervals import CONFIDENCE, Estimate, estimate
from ...analysis.verdict import LOSS_MARGIN, ORDER_MARGIN, OVERLAP_LIMIT, Finding, Measurements, judge
from ...inputs.books import Book
from .setup import Setup

_ARM_LABELS = {
    "before": "before training",
    "AB": "A then B",
    "BA": "B then A",
    "mixed": "mixed",
    "sum": "deltas added",
    "mean": "deltas averaged",
}
_DISTANCE_LABELS = {"order": "B then A", "reshuffle": "reshuffle control", "rounding": "rounding control"}
_ORDER_ANSWERS = {
    "matters": "Order matters: these books do not commute.",
    "negligible": "These books commute: swapping them does little or no more than a reshuffle.",
    "undecided": "Undecided whether these books commute.",
}
_SUBJECTS = {"sum": "Adding the deltas", "mean": "Averaging the deltas", "mixed": "Mixing the books"}
_LOSS_ANSWERS = {
    "worse": "is worse than",
    "better": "is better than",
    "same": "is as good as",
    "undecided": "cannot yet be ranked against",
}
_OVERLAP_ANSWERS = {"low": "is below", "high": "is above", "undecided": "cannot yet be ranked against"}


class Report:
    def __init__(self, books: Sequence[Book], setup: Setup, measured: Measurements) -> None:
        self.books = dict(zip(string.ascii_uppercase, books, strict=False))
        self.given, self.reverse = ("A then B", "B then A") if len(books) == 2 else ("the order given", "its reverse")
        self.arm_labels = _ARM_LABELS | {"AB": self.given, "BA": self.reverse}
        self.distance_labels = _DISTANCE_LABELS | {"order": self.reverse}
        self.setup = setup
        self.measured = measured
        self.seeds = len(measured.delta_norm)
        self.loss = {arm: estimate(values, lowest=0) for arm, values in measured.loss.items()}
        self.book_loss = {
            letter: {arm: estimate(values[book], lowest=0) for arm, values in measured.book_loss.items()}
            for book, letter in enumerate(self.books)
        }
        self.distance = {name: estimate(values, lowest=0) for name, values in measured.distance.items()}
        self.delta_norm = estimate(measured.delta_norm, lowest=0)
        self.verdict = judge(measured)

    @property
    def headline(self) -> str:
        return _ORDER_ANSWERS[self.verdict.order.answer]

    def sentences(self) -> list[str]:
        """The verdict in words, headline first."""
        verdict = self.verdict
        if not verdict.learned:
            return [self.headline, "Training diverged or did not lower the held-out loss; try another --lr."]
        ratio = self._effect(verdict.order, ".2f", "times")
        lines = [self.headline, f"Distance between the two orders, against the larger control: {ratio}."]
        if verdict.rests_on_recency:
            gap = self._effect(verdict.recency, "+.3f", "nats")
            lines.append(f"But a book's loss when it is read first, against when it is read last: {gap}.")
        for arm, finding in verdict.against_sequential.items():
            gap = self._effect(finding, "+.3f", "nats")
            lines.append(f"{_SUBJECTS[arm]} {_LOSS_ANSWERS[finding.answer]} reading in turn: {gap}.")
        side, size = _OVERLAP_ANSWERS[verdict.overlap.answer], self._effect(verdict.overlap, ".3f", "nats")
        lines.append(f"The books' overlap {side} {OVERLAP_LIMIT}, where adding tends to start hurting: {size}.")
        if self.seeds == 1:
            lines.append("One seed gives no interval; a verdict needs --seeds 2 or more.")
        return lines

    def _effect(self, finding: Finding, style: str, unit: str) -> str:
        effect = finding.effect
        if effect.diverged or effect.mean is None:
            return f"no finite value in {effect.diverged} of {counted(self.seeds, 'seed')}"
        interval = f" ({effect.interval[0]:{style}} to {effect.interval[1]:{style}})" if effect.interval else ""
        return f"{effect.mean:{style}} {unit}{interval}"

    def as_json(self, engine: dict[str, Any]) -> dict[str, Any]:
        setup = self.setup
        estimates = {"loss": self.loss, "distance": self.distance}
        samples = {"loss": self.measured.loss, "distance": self.measured.distance}
        findings = {"order": self.verdict.order, "recency": self.verdict.recency, **self.verdict.against_sequential}
        findings["overlap"] = self.verdict.overlap
        training = {"optimizer": setup.optimizer, "n_params": setup.n_params}
        return {
            **{group: _field(values, "mean") for group, values in estimates.items()},
            "intervals": {group: _field(values, "interval") for group, values in estimates.items()},
            "diverged": {group: _field(values, "diverged") for group, values in estimates.items()},
            "book_loss": {letter: _field(values, "mean") for letter, values in self.book_loss.items()},
            "delta_norm": self.delta_norm.mean,
            "per_seed": {
                group: {name: [x if math.isfinite(x) else None for x in row.tolist()] for name, row in rows.items()}
                for group, rows in samples.items()
            },
            "verdict": {
                "text": " ".join(self.sentences()),
                "learned": self.verdict.learned,
                **{name: {"answer": found.answer, **asdict(found.effect)} for name, found in findings.items()},
            },
            "books": {
                letter: {
                    "name": printable(book.name),
                    "characters": book.length,
                    "encoding": book.encoding,
                    "encoding_guessed": book.encoding_guessed,
                    "rare_share": rare_share,
                }
                for (letter, book), rare_share in zip(self.books.items(), setup.rare_shares, strict=True)
            },
            "settings": {
                "seeds": self.seeds,
                "steps": setup.steps,
                "batch_size": setup.batch_size,
                "optimizer": setup.optimizer,
                "lr": setup.lr,
                "context": setup.context,
                "widths": setup.widths,
                "trained_characters": setup.trained_characters,
                "held_out_characters": setup.held_out_characters,
                "confidence": CONFIDENCE,
                "order_margin": ORDER_MARGIN,
                "loss_margin": LOSS_MARGIN,
                "overlap_limit": OVERLAP_LIMIT,
            },
            "engine": {key: engine[key] for key in ("version", "arithmetic_version", "isa")},
            **({"model": setup.model} if setup.model else {}),
            **({"transformer": setup.transformer | training} if setup.transformer else {}),
        }


def _field(estimates: dict[str, Estimate], field: str) -> dict[str, Any]:
    return {name: getattr(value, field) for name, value in estimates.items()}
