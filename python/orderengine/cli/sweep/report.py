"""A sweep's cost, status and findings as lines of text."""

from __future__ import annotations

import datetime
from typing import TYPE_CHECKING

from ..._sizes import format_size
from ..._text import columns, counted, number, printable

if TYPE_CHECKING:
    from ...sweeps import Estimate, Findings, Score, Setting, Status

_INDENT = " " * 10


def _product(axes: dict[str, int]) -> str:
    return " x ".join(f"{size:,} {name}" for name, size in axes.items())


def _heading(out: str, axes: dict[str, int], runs: int) -> list[str]:
    return [f"store     {out}", f"runs      {runs:,}" + (f" = {_product(axes)}" if axes else "")]


def status_lines(out: str, status: Status) -> list[str]:
    growths = (
        f"growing   to {_product(each.axes)}, of which {each.finished_runs:,} are ready; --grow carries it on"
        for each in status.growing
    )
    return [
        *_heading(out, status.axes, status.runs),
        f"finished  {status.finished_runs:,}, in {status.finished_shards:,} of {counted(status.shards, 'shard')}",
        f"diverged  {status.diverged_runs:,}",
        f"state     {'complete' if status.complete else 'unfinished; running its spec carries it on'}",
        *growths,
    ]


def estimate_lines(out: str, estimate: Estimate) -> list[str]:
    seconds = estimate.seconds
    duration = f"{seconds:.1f} s" if seconds < 60 else datetime.timedelta(seconds=round(min(seconds, 1e13)))
    return [
        *_heading(out, estimate.axes, estimate.runs),
        f"shards    {estimate.shards:,}",
        f"memory    {format_size(estimate.memory_bytes)}, besides Python and the data",
        f"disk      {format_size(estimate.disk_bytes)}",
        f"time      about {duration} on this machine, from a timed sample",
    ]


def name_of(setting: Setting) -> str:
    words = (
        f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}" for name, value in setting.values.items()
    )
    return printable(", ".join(words)) or "all runs"


def guesses(found: Findings) -> dict[str, dict[str, float]]:
    """The constant guess on each data set among the best settings, by its label."""
    whose = ((f" on {each.values['data']}" if "data" in each.values else "", each) for each in found.best)
    return {printable(f"a constant guess{data}"): each.constant_guess for data, each in whose if each.constant_guess}


def findings_lines(found: Findings, any_diverged: bool) -> list[str]:
    if not found.best:
        return ["best      none, since every run diverged; try a lower optimizer.lr, or data.scale"]
    names = list(dict.fromkeys(name for setting in found.best for name in setting.scores))
    rows = [["", *names, "diverged"]]
    rows += [
        [name_of(each), *(_score(each.scores.get(name)) for name in names), f"{each.diverged:,}"] for each in found.best
    ]
    rows += [[label, *(number(guess.get(name)) for name in names), ""] for label, guess in guesses(found).items()]
    runs = found.best[0].runs
    how = f"means of {runs:,} runs, with 95% intervals over seeds and orders" if runs > 1 else "one run each"
    lines = [f"best      {len(found.best)} of {counted(found.settings, 'setting')}: {how}"]
    lines += [_INDENT + line for line in columns(rows)]
    if found.variance:
        lines.append(
            f"variance  of {found.measure}{' where it stayed finite' * any_diverged}: {_shares(found.variance)}"
        )
    if found.settings > 1 and len(found.variance_at_best) > 1:
        lines.append(f"{_INDENT}at the best setting: {_shares(found.variance_at_best)}")
    return lines


def _score(score: Score | None) -> str:
    if score is None or score.interval is None:
        return number(None if score is None else score.mean)
    return f"{number(score.mean)} ({number(score.interval[0])} to {number(score.interval[1])})"


def _shares(shares: dict[str, float]) -> str:
    return ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
