"""The result of `commute` as text."""

from __future__ import annotations

from ..._text import columns, counted, number, printable
from ...analysis.intervals import CONFIDENCE, Estimate
from .report import Report


def as_table(report: Report) -> str:
    shown = [*report.loss.values(), *report.distance.values()]
    any_diverged = any(value.diverged for value in shown)

    def cells(value: Estimate) -> list[str]:
        interval = " to ".join(map(number, value.interval)) if value.interval else "-"
        return [number(value.mean), interval, f"{value.diverged} of {report.seeds}" if any_diverged else ""]

    headings = [f"{CONFIDENCE:.0%} interval", "diverged" if any_diverged else ""]
    losses = [["Held-out loss (nats)", *(f"on {letter}" for letter in report.books), "mean", *headings]]
    for arm, label in report.arm_labels.items():
        by_book = [number(book[arm].mean) for book in report.book_loss.values()]
        losses.append([f"  {label}", *by_book, *cells(report.loss[arm])])
    distances = [[f"Weights' distance from {report.given}", "mean", *headings]]
    distances += [[f"  {label}", *cells(report.distance[name])] for name, label in report.distance_labels.items()]
    distances.append(["  starting weights", *cells(report.delta_norm)])
    caveat = ["Means leave out the seeds that diverged."] if any_diverged else []

    headline, *details = report.sentences()
    verdict = [f"Verdict: {headline}", *(f"  {line}" for line in details)]
    blocks = (_setup(report), columns(losses), columns(distances) + caveat, verdict)
    return "\n\n".join(map("\n".join, blocks))


def _setup(report: Report) -> list[str]:
    setup = report.setup
    lines = []
    if model := setup.model:
        lines.append(f"Model: {model['name']}{', trained by PyTorch' if model['trained_by'] == 'pytorch' else ''}")
    if sizes := setup.transformer:
        lines.append(
            "Model: a transformer of {layers} layers, dim {dim}, {heads} heads and context {context}".format(**sizes)
        )
    for (letter, book), rare_share in zip(report.books.items(), setup.rare_shares, strict=True):
        facts = [f"{book.length:,} characters"]
        if book.encoding_guessed:
            facts.append(f"encoding guessed as {book.encoding}")
        if rare_share >= 0.001:
            facts.append(f"{rare_share:.1%} rare {setup.unit}s read as one symbol")
        lines.append(f"{letter}: {printable(book.name)}, {', '.join(facts)}")
    return [
        *lines,
        f"Evened out: each book's last {setup.held_out:,} {setup.unit}s are held out, "
        f"and the {setup.trained:,} before them are read once.",
        f"{counted(report.seeds, 'seed')}, {counted(setup.steps, 'step')} a book, "
        f"{setup.optimizer} at rate {setup.lr:g}, {setup.n_params:,} weights.",
    ]
