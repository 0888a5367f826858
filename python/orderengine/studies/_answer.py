"""The short answer, worked out from the verdicts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from .._text import counted
from .books import STARTS
from .kit import Outcome

QUESTION = "Why can't a model read each book separately and add the deltas?"

_TALLY = {
    "holds": ("holds", "hold"),
    "holds in part": ("holds in part", "hold in part"),
    "doesn't hold": ("doesn't hold", "don't hold"),
    "unclear": ("is unclear", "are unclear"),
}


def short_answer(outcomes: Mapping[str, Outcome]) -> list[str]:
    """A few sentences, the most important first."""
    sentences = []
    books = outcomes.get("books")
    if books and all(f"{start}_added" in books.figures for start in STARTS):
        sentences += [_on_adding(books), books.finding]
    elif len(outcomes) == 1:
        (only,) = outcomes.values()
        return [f"The claim {_TALLY[only.verdict][0]}.", only.finding, *_against_dense(outcomes)]
    if adding := outcomes.get("adding"):
        sentences.append(f"When does adding work? {adding.finding}")
    counts = Counter(outcome.verdict for outcome in outcomes.values())
    if len(outcomes) > 1:
        *parts, last = (f"{count} {_TALLY[verdict][count > 1]}" for verdict, count in counts.most_common())
        listed = f"{', '.join(parts)} and {last}" if parts else last
        sentences.append(f"Of the {counted(len(outcomes), 'claim')} tested, {listed}.")
    return sentences + _against_dense(outcomes)


def _against_dense(outcomes: Mapping[str, Outcome]) -> list[str]:
    verdicts = {name: (one.verdict, one.on_dense.verdict) for name, one in outcomes.items() if one.on_dense}
    differences = [
        f"The claim '{name}' {_TALLY[ours][0]} on the transformer, but {_TALLY[dense][0]} on the dense network."
        for name, (ours, dense) in verdicts.items()
        if ours != dense
    ]
    return differences if differences or not verdicts else ["No verdict differs from that on a dense network."]


def _on_adding(books: Outcome) -> str:
    if books.verdict == "holds":
        return (
            "Because each book changes its reader. A delta fits the model that it was learned from, and adding two "
            "gave a worse model than reading the books in turn."
        )
    if books.verdict == "holds in part":
        worse, fine = (
            next(name for start, name in STARTS.items() if books.figures[f"{start}_added"].answer == answer)
            for answer in ("yes", "no")
        )
        return f"Sometimes it can. Adding was worse than reading in turn from {worse}, but not from {fine}."
    if books.verdict == "doesn't hold":
        return "Here it could: adding the deltas was no worse than reading the books in turn."
    return "These runs don't settle whether it can."
