"""What a study hands back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .measures import Measure, Verdict, judge
from .panels import Panel, draw
from .table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    """A claim, and how it fared. All text is plain text.

    Attributes:
        finding: The main figures in a sentence or two, which must stay true whatever they are.
        limits: What the study does not show.
        figures: The numbers behind the verdict.
        runs: How many networks were trained; `diverged` of them diverged.
        expected_from: Where the figures' `expected` values come from.
        notes: What the user should know of their inputs.
        command: What repeats the study. `studies.run` fills it in.
        on_dense: For a study that was run on a transformer, its outcome on a dense network. `studies.run` adds it.
    """

    claim: str
    finding: str
    method: str
    limits: str
    figures: Mapping[str, Measure]
    panels: Sequence[Panel]
    runs: int
    diverged: int
    expected_from: str = "an earlier trial with few seeds"
    notes: Sequence[str] = ()
    command: str = ""
    tables: Sequence[Table] = ()
    on_dense: Outcome | None = None

    @property
    def verdict(self) -> Verdict:
        """`holds` if every check says yes, `doesn't hold` if every one says no, and `holds in part` with some of each.

        Anything else is `unclear`, as is every outcome with a control that doesn't say yes.
        """
        return judge(self.figures.values())

    @property
    def seeds(self) -> int:
        return max((len(measure._samples) for measure in self.figures.values()), default=0)

    def plot(self) -> Figure:
        """The panels, side by side."""
        return draw(self.panels)

    def as_json(self) -> dict[str, Any]:
        """Plain values, with None where there is no number."""
        fields = ("label", "mean", "interval", "lost", "above", "below", "control", "answer", "expected")
        return {
            "verdict": self.verdict,
            "claim": self.claim,
            "finding": self.finding,
            "figures": {
                name: {field: getattr(measure, field) for field in fields} for name, measure in self.figures.items()
            },
            "seeds": self.seeds,
            "runs": int(self.runs),
            "diverged": int(self.diverged),
            "notes": list(self.notes),
            "command": self.command,
            **({"on_dense": self.on_dense.as_json()} if self.on_dense else {}),
        }
