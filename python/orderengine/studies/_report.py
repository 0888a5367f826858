"""One self-contained page, with its data beside it."""

from __future__ import annotations

import base64
import io
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import ARITHMETIC_VERSION, __version__
from ..analysis.intervals import samples_of
from ._answer import QUESTION, short_answer
from ._folder import write_files
from .kit import Outcome
from .kit.measures import EXPECTED_WITHIN, rounded
from .kit.panels import Panel, draw, style

PAGE = "report.html"


def write_report(outcomes: Mapping[str, Outcome], out: str | os.PathLike[str]) -> Path:
    """Writes `report.html` into the folder `out` and returns its path. `NAME.json` and `NAME.png` go beside it.

    It replaces what an earlier report left there unchanged. Any other file in the way is an `OSError`.
    """
    if (
        not isinstance(outcomes, Mapping)
        or not outcomes
        or not all(isinstance(one, Outcome) for one in outcomes.values())
    ):
        raise TypeError("outcomes must be a dict from names to outcomes, with at least one")
    files = {}
    for name, outcome in outcomes.items():
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]{0,99}", name):
            raise ValueError(f"outcomes has the name {name!r}, but a name must be letters, digits, '_' and '-'")
        files[f"{name}.json"] = json.dumps(_data(outcome), allow_nan=False, default=np.generic.item).encode()
        if outcome.panels:
            files[f"{name}.png"] = _picture(outcome.panels, format="png", dpi=130)
    write_files(out, files | {PAGE: _page(outcomes).encode(errors="backslashreplace")})
    return Path(out, PAGE)


def file_names(studies: Iterable[str]) -> list[str]:
    return [PAGE, *(f"{name}.{suffix}" for name in studies for suffix in ("json", "png"))]


def _page(outcomes: Mapping[str, Outcome]) -> str:
    import jinja2  # noqa: PLC0415

    templates = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"rounded": rounded, "image": _image}
    return templates.from_string(Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")).render(
        title=QUESTION if "books" in outcomes or len(outcomes) > 1 else next(iter(outcomes.values())).claim,
        answer=short_answer(outcomes),
        outcomes=outcomes,
        expected_within=EXPECTED_WITHIN,
        version=__version__,
        arithmetic_version=ARITHMETIC_VERSION,
    )


def _picture(panels: Iterable[Panel], **options: Any) -> bytes:
    file = io.BytesIO()
    with style():
        draw(list(panels)).savefig(file, **options)
    return file.getvalue()


def _image(panel: Panel) -> str:
    """Each panel is its own image, so that a narrow screen can stack them."""
    svg = _picture([panel], format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _data(outcome: Outcome) -> dict[str, Any]:
    return outcome.as_json() | {
        "method": outcome.method,
        "per_seed": {name: _plain(measure.values) for name, measure in outcome.figures.items()},
        "panels": [_plain(vars(panel)) for panel in outcome.panels],
        "tables": [
            {"title": table.title, "keys": dict(table.keys), "columns": _plain(table.columns)}
            for table in outcome.tables
        ],
        "engine": {"version": __version__, "arithmetic_version": ARITHMETIC_VERSION},
    }


def _plain(value: Any) -> Any:
    """Lists for arrays, and None for what isn't finite."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    try:
        array = samples_of(value, "values")
    except TypeError:  # words
        return np.asarray(value).tolist()
    if isinstance(value, bool) or getattr(value, "dtype", None) == np.dtype(bool):
        return array.astype(bool).tolist()
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()
